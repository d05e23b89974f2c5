"""A table's columns by name, as numbers, truth values or categories, with their gaps."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speciate._core.cells import read_number
from speciate._labels import folded
from speciate._messages import listed
from speciate._validation import FloatArray
from speciate._vectors import matrix_of, vectors_in
from speciate.io.arrays import distinct_cells
from speciate.io.cells import is_missing
from speciate.io.table import Table

TRUTH = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0}
_ANY_TRUTH = TRUTH | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}
#: Among numbers these mean that there is none. Among words they are words.
_WORDS = ("none", "error")


def key_of(cell: str) -> str:
    """Return what a cell says, whatever its letter case, its spaces or the form of its number."""
    number = read_number(cell, ".")
    is_exact = number is not None and number[1] is None and abs(number[0]) < 2**53
    return repr(number[0]).removesuffix(".0") if number and is_exact else folded(cell)


@dataclass(frozen=True)
class GapRule:
    """What the user adds to the usual spellings and codes of a gap, and takes from them.

    An entry `column=value` holds for that column alone.
    """

    also: tuple[str, ...] = ()
    never: tuple[str, ...] = ()

    @classmethod
    def of(cls, also: Iterable[object], never: Iterable[object]) -> "GapRule":
        """Return the rule for values that are given as text or as numbers."""
        return cls(*(tuple(key_of(str(value)) for value in values) for values in (also, never)))

    def for_column(self, name: str) -> "GapRule":
        """Return the rule with the entries for this column as plain values."""
        start = f"{folded(name)}="
        return GapRule.of(
            *([each.removeprefix(start) for each in part] for part in (self.also, self.never))
        )

    def is_gap(self, cell: str, among_words: bool = False) -> bool:
        """Say whether a cell is a gap. Infinity is a fault, and none."""
        key = key_of(cell)
        if key in self.also or key in self.never:
            return key in self.also
        return is_missing(cell) and "inf" not in key and not (among_words and key in _WORDS)

    def codes(self, found: Iterable[float]) -> tuple[float, ...]:
        """Return those of the `found` codes that the user has not ruled out."""
        return tuple(code for code in found if key_of(str(code)) not in self.never)

    @cached_property
    def numbers(self) -> list[float]:
        """The numbers that the user has called gaps."""
        return [number[0] for cell in self.also if (number := read_number(cell, "."))]


class Levels(NamedTuple):
    """A column's categories, commonest first, and each row's place among them or -1 for a gap."""

    names: list[str]
    places: NDArray[np.int32]


@dataclass(frozen=True)
class Source:
    """A table and the rule for its gaps."""

    table: Table
    rule: GapRule

    def check_rule(self) -> None:
        """Refuse an entry of the rule for a column that the table lacks."""
        for entry in (*self.rule.also, *self.rule.never):
            if re.match(r"\w[^=]*=", entry):
                self.table.select([entry.rpartition("=")[0]])

    def find(self, name: str) -> int:
        """Return the column with this name, in any letter case."""
        names = self.table.names
        alike = [at for at, other in enumerate(names) if folded(other) == folded(name)]
        if name not in names and len(alike) != 1:
            raise ValueError(
                f"{self.table.source} has no column {name!r}, which the model needs; "
                f"its columns are {listed(names)}"
            )
        return names.index(name) if name in names else alike[0]

    def numbers(self, name: str) -> FloatArray:
        """Return a column with NaN for its gaps, or name the first cell that is neither."""
        at, rule = self.find(name), self.rule.for_column(name)
        if (sample := self.table.samples[at]) and all(folded(cell) in TRUTH for cell in sample):
            return self.truths(name)
        values = self.table.column_numbers(
            at,
            rule.is_gap,
            "; correct it, or see --gap and --exclude (in Python, gaps and exclude)",
        )
        if rule.numbers:
            values[np.isin(values, rule.numbers)] = math.nan
        return values

    def truths(self, name: str) -> FloatArray:
        """Return a column of TRUE and FALSE as 1 and 0."""
        cells, places = distinct_cells(self.table.columns[self.find(name)])
        for place, cell in enumerate(cells):
            if key_of(cell) not in _ANY_TRUTH and not self.rule.for_column(name).is_gap(cell):
                row = self.table.row_numbers[int(np.argmax(places == place))]
                where = f"{self.table.source}: row {row}, column {name!r}"
                raise ValueError(f"{where} holds {cell[:40]!r}, which is neither TRUE nor FALSE")
        return np.array([_ANY_TRUTH.get(key_of(cell), math.nan) for cell in cells])[places]

    @cached_property
    def vector_columns(self) -> dict[int, pa.ChunkedArray]:
        """Those that hold lists of numbers, by position."""
        found = enumerate(map(vectors_in, self.table.columns))
        return {at: column for at, column in found if column is not None}

    def vectors(self, name: str, width: int) -> NDArray[Any]:
        """Return a column of vectors as rows. A vector that lacks a value is a gap as a whole."""
        where, at, n_rows = f"{self.table.source}: ", self.find(name), self.table.n_rows
        if self.table.columns[at].null_count == n_rows:
            return np.full((n_rows, width), np.nan, np.float32)
        if (column := self.vector_columns.get(at)) is None:
            raise ValueError(f"{where}column {name!r} holds no vectors")
        cells = matrix_of(column, width, f"{where}column {name!r}", self.table.row_numbers)
        if (is_bad := ~np.isfinite(cells).all(axis=1)).any():
            if (is_infinite := np.isinf(cells).any(axis=1)).any():
                row = self.table.row_numbers[int(is_infinite.argmax())]
                raise ValueError(f"{where}row {row}, column {name!r} holds infinity")
            cells = np.where(is_bad[:, None], np.nan, cells)
        return cells

    def weights(self, name: str) -> FloatArray:
        """Return a column as the rows' weights, or name the first cell that is none."""
        values = self.numbers(name)
        if (is_bad := ~(values >= 0)).any() or not values.any():
            row = self.table.row_numbers[int(is_bad.argmax())]
            fault = f"row {row} has a gap or less than 0" if is_bad.any() else "all are 0"
            raise ValueError(f"{self.table.source}: column {name!r} cannot be the weights: {fault}")
        return values

    def levels(self, name: str) -> Levels:
        """Return a column as categories. Cells that differ only in how they are written are one."""
        cells, places = distinct_cells(self.table.columns[self.find(name)])
        counts = np.bincount(places, minlength=len(cells))
        rule = self.rule.for_column(name)
        keys = [None if rule.is_gap(cell, among_words=True) else key_of(cell) for cell in cells]
        spellings, totals = dict[str, str](), dict[str, int]()
        for at in np.argsort(-counts, kind="stable").tolist():
            if (key := keys[at]) is not None:
                spellings.setdefault(key, cells[at].strip())
                totals[key] = totals.get(key, 0) + counts[at]
        order = {
            key: at for at, key in enumerate(sorted(totals, key=lambda key: (-totals[key], key)))
        }
        ranks = np.array([-1 if key is None else order[key] for key in keys], np.int32)
        return Levels([spellings[key] for key in order], ranks[places])
