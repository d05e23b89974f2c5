"""A table that has been read: its cells as the user wrote them, and their values as numbers."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.arrays import distinct_cells, from_numpy, is_numeric, is_text
from speciate.io.cells import is_missing, is_number, parse_numbers, shared_symbol
from speciate.io.names import select_names

_SAMPLE_CELLS = 200


def spread_sample(column: pa.ChunkedArray, n_columns: int) -> list[str]:
    """Return some of a column's cells as text, from its start to its end; fewer in a wide table."""
    run = min(max(10_000 // n_columns, 5), _SAMPLE_CELLS // 4)
    if len(column) <= 4 * run:
        cells = column.to_pylist()
    else:
        starts = [(len(column) - run) * third // 3 for third in range(4)]
        cells = [cell for start in starts for cell in column.slice(start, run).to_pylist()]
    return ["" if cell is None else str(cell) for cell in cells]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of cells. Methods take and return columns' indices, from zero."""

    source: str  #: what messages call it
    names: list[str]  #: distinct; a column without one is "column 3"
    written_names: list[str]  #: as in the file, so maybe empty or repeated
    written_units: list[str]  #: as in the file; empty strings if it has no row of units
    columns: list[pa.ChunkedArray] = field(repr=False)
    decimals: list[str]  #: each column's decimal mark; "?" where the cells allow both
    row_numbers: range | NDArray[np.intp] = field(repr=False)  #: in a file, from 1
    delimiter: str | None = None  #: None unless the file is text
    mixed: frozenset[int] = frozenset()  #: a sheet's columns of numbers and words, stored as text
    categorical: frozenset[int] = frozenset()  #: those that the format says hold categories
    quoted: frozenset[int] = frozenset()  #: those in quotes, in a file whose numbers are bare
    index: frozenset[int] = frozenset()  #: those that pandas saved as its index
    metadata: dict[bytes, bytes] | None = field(default=None, repr=False)  #: a Parquet file's
    description: str = ""  #: one line that tells the user how the file was understood

    @property
    def n_rows(self) -> int:
        """The number of rows of data."""
        return len(self.row_numbers)

    @cached_property
    def units(self) -> list[str]:
        """Each column's unit without brackets; empty where there is none, or a dash."""
        return [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip("-") for cell in self.written_units]

    @cached_property
    def samples(self) -> list[list[str]]:
        """Some filled cells of each column that is stored as text."""
        return [
            [cell for cell in spread_sample(column, len(self.columns)) if not is_missing(cell)]
            if is_text(column)
            else []
            for column in self.columns
        ]

    @cached_property
    def number_columns(self) -> list[int]:
        """The columns in which at least half of the filled cells are numbers."""
        return [index for index in range(len(self.columns)) if self._holds_numbers(index)]

    def _holds_numbers(self, index: int) -> bool:
        column, sample = self.columns[index], self.samples[index]
        if not is_text(column):
            return is_numeric(column) and bool(column.null_count < len(column))
        if not sample:  # so sparse that the sample missed its cells
            return bool(np.isfinite(self.lenient_numbers(index, self.n_rows)).any())
        return 2 * sum(map(is_number, sample)) >= len(sample)

    def row(self, place: int) -> list[str]:
        """Return a row's cells as text."""
        cells = (column[place].as_py() for column in self.columns)
        return [
            "" if cell is None else str(cell).removesuffix(".0" * isinstance(cell, float))
            for cell in cells
        ]

    def select(self, wanted: Sequence[str]) -> list[int]:
        """Return the columns that a user asked for, by name in any letter case or by number."""
        return select_names(self.source, self.names, wanted)

    def numbers(self, indices: Sequence[int], *, allow_missing: bool = False) -> FloatArray:
        """Return columns as an array of shape (rows, columns), or name the first bad cell.

        With `allow_missing`, empty cells and marks such as n/a become NaN; words still fail.
        """
        values = np.empty((self.n_rows, len(indices)))

        def fill(place: int) -> None:
            values[:, place] = self.column_numbers(
                indices[place], is_missing if allow_missing else None
            )

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(fill, range(len(indices))))
        return values

    def column_numbers(
        self, index: int, is_gap: Callable[[str], bool] | None, advice: str = ""
    ) -> FloatArray:
        """Return a column with NaN for each cell that `is_gap`, or name its first bad cell."""
        self._check_readable(index)
        values = self.lenient_numbers(index, self.n_rows)
        rows = np.flatnonzero(~np.isfinite(values))
        values[rows] = np.nan
        if rows.size and is_gap:
            words, places = distinct_cells(self.columns[index].take(from_numpy(rows)))
            rows = rows[~np.array(list(map(is_gap, words)))[places]]
        if rows.size:
            raise ValueError(self._bad_cell(int(rows[0]), index, len(rows) - 1) + advice)
        return values

    def lenient_numbers(self, index: int, n_rows: int) -> FloatArray:
        """Return the start of a number column, with NaN for each cell that is no number."""
        decimal = "," if self.decimals[index] == "," else "."
        symbol, chunks = shared_symbol(self.samples[index]), self.columns[index][:n_rows].chunks
        values, start = np.empty(min(n_rows, self.n_rows)), 0
        for chunk in chunks:
            values[start : start + len(chunk)] = parse_numbers(chunk, decimal, symbol)
            start += len(chunk)
        return values

    def _check_readable(self, index: int) -> None:
        column, where = self.columns[index], f"{self.source}: column {self.names[index]!r}"
        if not (is_text(column) or is_numeric(column) or column.type in (pa.bool_(), pa.null())):
            raise ValueError(f"{where} holds {column.type} values, not numbers")
        if self.decimals[index] == "?":
            example = column.filter(pc.match_substring_regex(column, r"\d[.,]\d"))[0].as_py()
            raise ValueError(
                f"{where} has numbers such as {example.strip()!r}, where the "
                f"{'comma' if ',' in example else 'point'} may mark decimals or thousands; "
                + ("add --decimal , or --decimal ." if self.description else "convert them first")
            )

    def _bad_cell(self, row: int, index: int, n_others: int) -> str:
        value = self.columns[index][row].as_py()
        cell = "" if value is None else str(value).strip()
        fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        if cell and is_number(cell):
            fault = f"holds {cell[:40]!r}, which is not written like the column's other numbers"
        others = f" (and {n_others:,} more like it)" if n_others else ""
        place = f"row {self.row_numbers[row]}, column {self.names[index]!r}"
        may_be_heading = cell and not row and self.description and is_text(self.columns[index])
        hint = "; if that row is not data, see --skip-rows and --header" if may_be_heading else ""
        return f"{self.source}: {place} {fault}{others}{hint}"
