"""Reading a table's columns by name, as numbers, Booleans, categories or vectors."""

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
from speciate._labels import normalise_name
from speciate._messages import listed, option_name
from speciate._validation import FloatArray
from speciate._vectors import as_vector_column, stack_vectors
from speciate.io.arrays import distinct_cells
from speciate.io.cells import is_missing
from speciate.io.table import Table

BOOLEAN_WORDS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0}  # These identify a Boolean column.
_BOOLEAN_CELLS = BOOLEAN_WORDS | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}  # Also accepted.
_MISSING_ONLY_IF_NUMERIC = ("none", "error")  # In a text column, these are ordinary categories.


def canonical_text(cell: str) -> str:
    """Return a cell in a standard form for comparisons: " Red" gives "red", "1.0" gives "1"."""
    if parsed := read_number(cell, "."):  # "." is the decimal mark.
        number, symbol = parsed  # The symbol is a currency or percent sign.
        # From 2**53 on, different integers can round to the same float.
        if symbol is None and abs(number) < 2**53:
            return repr(number).removesuffix(".0")
    return normalise_name(cell)


@dataclass(frozen=True)
class MissingValueRule:
    """The user's changes to which values count as missing. The field names are saved in models.

    An entry of the form `column=value` applies only to that column.
    """

    also: tuple[str, ...] = ()  # Extra values that count as missing (the `gaps` option).
    never: tuple[str, ...] = ()  # Values that are not missing (`not_gaps`), unless in `also`.

    @classmethod
    def from_values(cls, also: Iterable[object], never: Iterable[object]) -> "MissingValueRule":
        """Build a rule from the values (text or numbers) that are `also` and `never` missing."""
        return cls(
            tuple(canonical_text(str(value)) for value in also),
            tuple(canonical_text(str(value)) for value in never),
        )

    def for_column(self, name: str) -> "MissingValueRule":
        """Return the rule for one column: for "age", the entry "age=0" becomes plain "0"."""
        prefix = f"{normalise_name(name)}="
        return MissingValueRule.from_values(
            [entry.removeprefix(prefix) for entry in self.also],
            [entry.removeprefix(prefix) for entry in self.never],
        )

    def is_missing(self, cell: str, in_text_column: bool = False) -> bool:
        """Return whether a cell is a missing value. Infinity is invalid input, not missing."""
        text = canonical_text(cell)
        if text in self.also:  # The user's extra missing values. `never` holds their exceptions.
            return True
        if text in self.never or (in_text_column and text in _MISSING_ONLY_IF_NUMERIC):
            return False
        return is_missing(cell) and "inf" not in text

    def filter_codes(self, codes: Iterable[float]) -> tuple[float, ...]:
        """Return the missing-value `codes`, without those that the user declared to be data."""
        return tuple(code for code in codes if canonical_text(str(code)) not in self.never)


class CategoricalColumn(NamedTuple):
    """A column that has been read as categories."""

    names: list[str]  # The categories, most frequent first.
    indices: NDArray[np.int32]  # Each row's index in `names`, or -1 if its value is missing.


@dataclass(frozen=True)
class ColumnReader:
    """Reads the columns of `table`, and uses `rule` to decide which values are missing."""

    table: Table
    rule: MissingValueRule
    advice: str = "Correct the cell."  # Appended to the error for a cell that is not a number.

    def check_rule(self) -> None:
        """Raise a ValueError if a missing-value entry such as "age=0" names an unknown column."""
        for entry in (*self.rule.also, *self.rule.never):  # Values declared missing, or not.
            if re.match(r"\w[^=]*=", entry):
                column_name, _, _ = entry.rpartition("=")
                self.table.select([column_name])  # Called only for its error.

    def column_index(self, name: str) -> int:
        """Return the index of the column with this name. If none matches exactly, ignore case."""
        names = self.table.names
        if name in names:
            return names.index(name)
        normalised = list(map(normalise_name, names))
        if normalised.count(normalise_name(name)) != 1:
            raise ValueError(
                f"{self.table.source} has no column {name!r}, which the model needs. "
                f"Its columns are {listed(names)}."
            )
        return normalised.index(normalise_name(name))

    def numbers(self, name: str) -> FloatArray:
        """Return a column as floats, with NaN where missing. Other text raises a ValueError."""
        index = self.column_index(name)
        rule = self.rule.for_column(name)
        sample = self.table.samples[index]
        if sample and all(normalise_name(cell) in BOOLEAN_WORDS for cell in sample):
            return self.booleans(name)
        values = self.table.column_numbers(index, rule.is_missing, self.advice)
        for entry in rule.also:  # The user's extra missing values may be numbers, such as 0.
            if parsed := read_number(entry, "."):  # "." is the decimal mark.
                missing_number, _symbol = parsed
                values[values == missing_number] = math.nan
        return values

    def booleans(self, name: str) -> FloatArray:
        """Return a column of TRUE and FALSE as 1 and 0, with NaN where missing."""
        cells, cell_of_row = distinct_cells(self.table.columns[self.column_index(name)])
        rule = self.rule.for_column(name)
        for index, cell in enumerate(cells):
            if canonical_text(cell) not in _BOOLEAN_CELLS and not rule.is_missing(cell):
                row = self.table.row_numbers[int(np.argmax(cell_of_row == index))]
                raise ValueError(
                    f"{self.table.source} has {cell[:40]!r} in row {row} of column {name!r}, but "
                    "TRUE or FALSE was expected."
                )
        values = np.array([_BOOLEAN_CELLS.get(canonical_text(cell), math.nan) for cell in cells])
        return values[cell_of_row]

    @cached_property
    def vector_columns(self) -> dict[int, pa.ChunkedArray]:
        """The columns that hold a list of numbers in each cell, by column index."""
        columns = map(as_vector_column, self.table.columns)
        return {index: column for index, column in enumerate(columns) if column is not None}

    def vectors(self, name: str, width: int) -> NDArray[Any]:
        """Return a vector column with shape (n_rows, width). One NaN makes its whole row NaN."""
        table, index = self.table, self.column_index(name)
        if table.columns[index].null_count == table.n_rows:
            return np.full((table.n_rows, width), np.nan, np.float32)
        where = f"Column {name!r}"
        if index not in self.vector_columns:
            raise ValueError(f"{where} must contain vectors (lists of numbers), but it does not.")
        matrix = stack_vectors(self.vector_columns[index], width, where, table.row_numbers)
        is_incomplete = ~np.isfinite(matrix).all(axis=1)
        if not is_incomplete.any():
            return matrix
        has_infinity = np.isinf(matrix).any(axis=1)
        if has_infinity.any():
            row = table.row_numbers[int(has_infinity.argmax())]
            raise ValueError(f"{where} contains infinity in row {row}. All values must be finite.")
        return np.where(is_incomplete[:, None], np.nan, matrix)

    def weights(self, name: str) -> FloatArray:
        """Return a column as row weights, which must be non-negative and not all zero."""
        table, index = self.table, self.column_index(name)
        unusable = f"Column {name!r} cannot be used for {option_name('weights')}"
        try:
            values = self.numbers(name)
        except ValueError:
            if table.samples[index] and index not in table.numeric_columns:
                raise ValueError(
                    f"{unusable}, because it holds text. Choose a numeric column."
                ) from None
            raise
        is_invalid = ~(values >= 0)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            problem = "a missing value" if np.isnan(values[row]) else "a negative value"
            raise ValueError(f"{unusable}, because row {table.row_numbers[row]} has {problem}.")
        if not values.any():
            raise ValueError(f"{unusable}, because all its values are 0.")
        return values

    def categories(self, name: str) -> CategoricalColumn:
        """Return a column as categories, by `canonical_text`, with index -1 for a missing cell."""
        cells, cell_of_row = distinct_cells(self.table.columns[self.column_index(name)])
        cell_counts = np.bincount(cell_of_row, minlength=len(cells))
        rule = self.rule.for_column(name)
        keys = [
            None if rule.is_missing(cell, in_text_column=True) else canonical_text(cell)
            for cell in cells
        ]
        spellings: dict[str, str] = {}  # A category is named by its most frequent spelling.
        counts: dict[str, int] = {}
        for index in np.argsort(-cell_counts, kind="stable").tolist():
            if (key := keys[index]) is not None:
                spellings.setdefault(key, cells[index].strip())
                counts[key] = counts.get(key, 0) + cell_counts[index]
        by_frequency = sorted(counts, key=lambda key: (-counts[key], key))
        ranks = {key: rank for rank, key in enumerate(by_frequency)}
        cell_ranks = np.array([-1 if key is None else ranks[key] for key in keys], np.int32)
        return CategoricalColumn([spellings[key] for key in by_frequency], cell_ranks[cell_of_row])
