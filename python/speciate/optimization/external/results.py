"""Reading all of a program's results: the main one, named ones, and a table of predictions."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speciate._messages import command_spelling, counted
from speciate._validation import FloatArray
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.output import STDOUT, ResultReader
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.outcome import Outcome

#: A measured x may lie outside the program's x range by this fraction of it, to allow for rounding.
_RANGE_TOLERANCE = 1e-6


def _probable_setup_error(message: str) -> WrongKindError:
    """Return an error that stops the optimisation if the first three evaluations all raise it."""
    error = WrongKindError(message)
    error.max_repeats = 3
    return error


@dataclass(frozen=True)
class PredictionReader:
    """Reads the table that a program wrote, and aligns its rows with the measured table's."""

    file: str | None
    columns: dict[str, str]
    """Maps the name of each measured column to the name of the program's column."""
    x_column: str | None
    """The program's column to interpolate on. Without it, rows are matched by position."""
    measured_x: FloatArray
    """The x of each measured row, or its index if there is no `x_column`. Shape (n_rows,)."""
    has_measurement: NDArray[np.bool_]
    """Whether each measured row has at least one value that is not missing. Shape (n_rows,)."""
    measured_description: str
    """The detected layout of the measured table, for the user."""

    def read(self, folder: Path) -> dict[str, FloatArray]:
        """Return the predictions for each measured column, with one value per measured row."""
        path = folder / (self.file or STDOUT)
        # A worker process does not know that it serves the command, which has no reading options.
        with command_spelling({}):
            values = self._read_columns(path)
        if self.x_column:
            curves = self._interpolate(values[-1], values[:-1], path)
            return dict(zip(self.columns, curves, strict=True))
        if values.shape[1] != len(self.measured_x):
            raise _probable_setup_error(
                f"The output {path} has {counted(values.shape[1], 'row')}, but the measured table "
                f"has {len(self.measured_x):,}. To interpolate, name a column as x in [measured]."
            )
        return dict(zip(self.columns, values, strict=True))

    def _read_columns(self, path: Path) -> FloatArray:
        """Return the program's `columns`, then any `x_column`, with shape (n_columns, n_rows)."""
        from speciate.io import read_table

        if not path.is_file():
            raise EvaluationError(f"The program did not write {path}.")
        names = [*self.columns.values(), self.x_column] if self.x_column else self.columns.values()
        try:
            # This runs in a worker process, which does not know that its caller is the command.
            with command_spelling({}):
                table = read_table(path)
        except ValueError as error:
            raise EvaluationError(str(error)) from None
        try:
            indices = [table.select([name])[0] for name in names]
        except ValueError as error:
            # If a numeric table lacks a column, its name is wrong and every evaluation will fail.
            error_type = WrongKindError if table.numeric_columns else EvaluationError
            raise error_type(str(error)) from None
        try:
            return table.numbers(indices, allow_missing=True).T
        except ValueError as error:
            raise EvaluationError(str(error)) from None

    def _interpolate(self, x: FloatArray, curves: FloatArray, path: Path) -> list[FloatArray]:
        """Interpolate `curves`, shape (n_curves, len(x)), at `measured_x`. Outside x, give NaN."""
        if x[0] > x[-1]:
            x, curves = x[::-1], curves[:, ::-1]
        if not (np.diff(x) >= 0).all():
            raise EvaluationError(
                f"The column {self.x_column} in {path} must be in increasing or decreasing order, "
                "with no missing values."
            )
        slack = _RANGE_TOLERANCE * (x[-1] - x[0])
        in_range = (self.measured_x >= x[0] - slack) & (self.measured_x <= x[-1] + slack)
        uncovered = self.measured_x[self.has_measurement & ~in_range]
        if uncovered.size:
            raise _probable_setup_error(
                f"The column {self.x_column} in {path} covers {x[0]:g} to {x[-1]:g}, but there is "
                f"a measurement at {uncovered[0]:g}. The program must cover every measurement."
            )
        return [np.where(in_range, np.interp(self.measured_x, x, y), math.nan) for y in curves]


@dataclass(frozen=True)
class OutputReaders:
    """The readers for one evaluation's output. `main` is None if the goals are `named` results."""

    main: ResultReader | PredictionReader | None
    named: dict[str, ResultReader]

    @property
    def files(self) -> set[str]:
        """The files that the program is expected to write."""
        readers = (self.main, *self.named.values())
        return {reader.file for reader in readers if reader and reader.file}

    @property
    def fingerprint(self) -> str:
        """Each reader's file and pattern. Journals store this text, so it must never change."""

        def describe(reader: ResultReader | PredictionReader | None) -> str:
            pattern = reader.pattern if isinstance(reader, ResultReader) else None
            return repr((reader.file if reader else None, pattern.pattern if pattern else None))

        named = "".join(f" {name}: {describe(reader)}" for name, reader in self.named.items())
        return describe(self.main) + named

    def read(self, folder: Path) -> Outcome:
        """Return the main result from an evaluation's folder, with the named results as `info`."""
        info = {}
        for name, reader in self.named.items():
            try:
                (info[name],) = reader.read(folder)
            except EvaluationError as error:
                raise _probable_setup_error(f"The result {name} was not found. {error}") from None
        return Outcome(self.main.read(folder) if self.main else None, info=info)
