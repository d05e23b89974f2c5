"""A program's results beyond one number: several by name, and a table to match a measured one."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.output import STDOUT, ResultReader
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.outcome import Outcome

# A program's last step may fall short of a measured time by this share of its range, by rounding.
_ROUNDING = 1e-6


def _likely_mistake(cause: str) -> WrongKindError:
    """Return the error for a run that ended well without its result, as one that gave up may."""
    error = WrongKindError(cause)
    error.patience = 3
    return error


@dataclass(frozen=True)
class TableReader:
    """Reads the program's `columns` from a `file`, at the `places` of its column `abscissa`."""

    file: str | None
    columns: dict[str, str]
    """For each measured column, the program's."""
    abscissa: str | None
    places: FloatArray
    is_needed: Any
    """Which of them have a measurement."""
    note: str
    """How the measured table was read."""

    def read(self, folder: Path) -> dict[str, FloatArray]:
        """Return the predictions, with NaN beyond the ends of the program's table."""
        from speciate.io import read_table

        path = folder / (self.file or STDOUT)
        if not path.is_file():
            raise EvaluationError(f"the program did not write {path}")
        try:
            table = read_table(path)
        except ValueError as error:
            raise EvaluationError(str(error)) from None
        try:
            wanted = [*self.columns.values(), *([self.abscissa] if self.abscissa else [])]
            indices = [table.select([name])[0] for name in wanted]
        except ValueError as error:
            kind = WrongKindError if table.number_columns else EvaluationError
            raise kind(str(error)) from None
        try:
            cells = table.numbers(indices, allow_missing=True).T
        except ValueError as error:
            raise EvaluationError(str(error)) from None
        if self.abscissa:
            return dict(
                zip(self.columns, self._interpolated(cells[-1], cells[:-1], path), strict=True)
            )
        if table.n_rows != len(self.places):
            raise _likely_mistake(
                f"{path} has {table.n_rows:,} rows for {len(self.places):,} measured ones; "
                "name an x under [measured] to interpolate"
            )
        return dict(zip(self.columns, cells, strict=True))

    def _interpolated(self, x: FloatArray, curves: FloatArray, path: Path) -> list[FloatArray]:
        x, curves = (x[::-1], curves[:, ::-1]) if x[0] > x[-1] else (x, curves)
        if not (np.diff(x) >= 0).all():
            raise EvaluationError(
                f"{self.abscissa} in {path} must only rise or only fall, with no gap"
            )
        slack = _ROUNDING * (x[-1] - x[0])
        is_inside = (self.places >= x[0] - slack) & (self.places <= x[-1] + slack)
        if (beyond := self.places[self.is_needed & ~is_inside]).size:
            raise _likely_mistake(
                f"{self.abscissa} in {path} runs from {x[0]:g} to {x[-1]:g}, but there is a "
                f"measurement at {beyond[0]:g}"
            )
        return [np.where(is_inside, np.interp(self.places, x, curve), math.nan) for curve in curves]


@dataclass(frozen=True)
class Results:
    """All that is read of one run. Without a `main` reader, the goals are among the `named`."""

    main: ResultReader | TableReader | None
    named: dict[str, ResultReader]

    @property
    def files(self) -> set[str]:
        """Those that the program writes."""
        return {each.file for each in (self.main, *self.named.values()) if each and each.file}

    @property
    def description(self) -> str:
        """Where the results are found, as a journal compares it."""

        def where(reader: Any) -> tuple[str | None, str | None]:
            pattern = getattr(reader, "pattern", None)
            return reader and reader.file, pattern and pattern.pattern

        named = "".join(f" {name}: {where(each)!r}" for name, each in self.named.items())
        return repr(where(self.main)) + named

    def read(self, folder: Path) -> Outcome:
        """Return the run's result, with the named ones as its notes."""
        info = {}
        for name, reader in self.named.items():
            try:
                (info[name],) = reader.read(folder)
            except EvaluationError as error:
                raise _likely_mistake(f"the result {name} was not found: {error}") from None
        value: Any = self.main and self.main.read(folder)
        return Outcome(value, info=info)
