"""A table in memory. It keeps the cells as they were written, and parses numbers on request."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._messages import counted
from speciate._validation import FloatArray
from speciate.io.arrays import cell_text, distinct_cells, from_numpy, is_numeric, is_text
from speciate.io.cells import is_missing, is_number, majority_symbol, parse_numbers
from speciate.io.names import select_names


def sample_cells(column: pa.ChunkedArray, n_columns: int) -> list[str]:
    """Return four evenly spaced runs of cells, as text: shorter if the table has many columns."""
    block_size = min(max(10_000 // n_columns, 5), 50)  # the number of cells in a run
    if len(column) <= 4 * block_size:
        cells = column.to_pylist()
    else:
        starts = [(len(column) - block_size) * block // 3 for block in range(4)]
        cells = [cell for start in starts for cell in column.slice(start, block_size).to_pylist()]
    return list(map(cell_text, cells))


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of cells. Methods identify rows and columns by their indices, from 0."""

    source: str  #: The table's name in messages, usually its path.
    names: list[str]  #: Unique column names. An unnamed column gets a name such as "column 3".
    written_names: list[str]  #: The names as in the file, which may be empty or repeated.
    written_units: list[str]  #: The units as in the file, or empty strings if it has none.
    columns: list[pa.ChunkedArray] = field(repr=False)
    decimals: list[str]  #: Each column's decimal mark: ".", ",", or "?" if it is ambiguous.
    row_numbers: range | NDArray[np.intp] = field(repr=False)  #: From 1 in a file, 0 in a frame.
    delimiter: str | None = None  #: None unless the table comes from a text file.
    mixed: frozenset[int] = frozenset()  #: Sheet columns of numbers and text, stored as text.
    categorical: frozenset[int] = frozenset()  #: Columns that the format declares categorical.
    quoted: frozenset[int] = frozenset()  #: Quoted columns, in a file with unquoted numbers.
    index: frozenset[int] = frozenset()  #: Columns that pandas saved as its index.
    metadata: dict[bytes, bytes] | None = field(default=None, repr=False)  #: From a Parquet file.
    description: str = ""  #: One line that reports the detected layout. Empty for a data frame.
    # Advice for error messages. It is stored because the threads that parse columns cannot detect
    # how the caller spells options.
    decimal_advice: str = " Convert the column to a numeric type first."
    header_advice: str = ""

    @property
    def n_rows(self) -> int:
        """The number of data rows."""
        return len(self.row_numbers)

    @cached_property
    def units(self) -> list[str]:
        """Each column's unit without brackets. It is empty if the file has no unit, or a dash."""
        return [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip("-") for cell in self.written_units]

    @cached_property
    def samples(self) -> list[list[str]]:
        """For each column, a sample of its non-missing cells, or [] if it is not stored as text."""
        return [
            [cell for cell in sample_cells(column, len(self.columns)) if not is_missing(cell)]
            if is_text(column)
            else []
            for column in self.columns
        ]

    @cached_property
    def numeric_columns(self) -> list[int]:
        """The numeric columns: those in which at least half of the sampled cells are numbers."""
        return [index for index in range(len(self.columns)) if self._is_mostly_numbers(index)]

    def _is_mostly_numbers(self, index: int) -> bool:
        column, sample = self.columns[index], self.samples[index]
        if not is_text(column):
            return is_numeric(column) and bool(column.null_count < len(column))
        if not sample:  # All sampled cells are missing, so look for a number in the whole column.
            return bool(np.isfinite(self.lenient_numbers(index, self.n_rows)).any())
        return 2 * sum(map(is_number, sample)) >= len(sample)

    def row(self, index: int) -> list[str]:
        """Return a row's cells as text. A float such as 3.0 becomes "3"."""
        cells = (column[index].as_py() for column in self.columns)
        return [
            str(cell).removesuffix(".0") if isinstance(cell, float) else cell_text(cell)
            for cell in cells
        ]

    def select(self, wanted: Sequence[str]) -> list[int]:
        """Return the indices of columns given by name, in any letter case, or by number from 1."""
        return select_names(self.source, self.names, wanted)

    def numbers(self, indices: Sequence[int], *, allow_missing: bool = False) -> FloatArray:
        """Parse columns into an array of shape (n_rows, len(indices)), in parallel.

        A cell that is not a finite number raises a ValueError. With `allow_missing`, missing
        values such as an empty cell or "n/a" become NaN instead.
        """
        values = np.empty((self.n_rows, len(indices)))
        may_be_nan = is_missing if allow_missing else None

        def parse_column(position: int, index: int) -> None:
            values[:, position] = self.column_numbers(index, may_be_nan)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(parse_column, range(len(indices)), indices))
        return values

    def column_numbers(
        self, index: int, may_be_nan: Callable[[str], bool] | None, advice: str = ""
    ) -> FloatArray:
        """Parse one column, and raise a ValueError at the first cell that is not a finite number.

        Such a cell becomes NaN instead if `may_be_nan` is true for its text. `advice` is a
        sentence to append to the error message.
        """
        self._check_parsable(index)
        values = self.lenient_numbers(index, self.n_rows)
        bad_rows = np.flatnonzero(~np.isfinite(values))
        values[bad_rows] = np.nan
        if bad_rows.size and may_be_nan:
            cells, cell_indices = distinct_cells(self.columns[index].take(from_numpy(bad_rows)))
            is_allowed = np.array(list(map(may_be_nan, cells)))
            bad_rows = bad_rows[~is_allowed[cell_indices]]
        if bad_rows.size:
            message = self._bad_cell_message(int(bad_rows[0]), index, len(bad_rows) - 1)
            raise ValueError(f"{message} {advice.strip()}".rstrip())
        return values

    def lenient_numbers(self, index: int, n_rows: int) -> FloatArray:
        """Parse the first `n_rows` cells of a numeric column, with NaN for any invalid cell."""
        decimal = "," if self.decimals[index] == "," else "."  # "?" (ambiguous) becomes "."
        symbol = majority_symbol(self.samples[index])  # the column's currency or percent symbol
        values = np.empty(min(n_rows, self.n_rows))
        start = 0
        for chunk in self.columns[index][:n_rows].chunks:
            values[start : start + len(chunk)] = parse_numbers(chunk, decimal, symbol)
            start += len(chunk)
        return values

    def _check_parsable(self, index: int) -> None:
        """Raise a ValueError if a column has an unsuitable type or an ambiguous decimal mark."""
        column = self.columns[index]
        subject = f"{self.source} has a column {self.names[index]!r} that"
        if not (is_text(column) or is_numeric(column) or column.type in (pa.bool_(), pa.null())):
            raise ValueError(f"{subject} contains {column.type} values, not numbers.")
        if self.decimals[index] == "?":  # the decimal mark could not be detected
            example = column.filter(pc.match_substring_regex(column, r"\d[.,]\d"))[0].as_py()
            mark = "comma" if "," in example else "point"
            raise ValueError(
                f"{subject} has numbers such as {example.strip()!r}, in which the {mark} could be "
                f"a decimal mark or a thousands separator.{self.decimal_advice}"
            )

    def _bad_cell_message(self, row: int, index: int, n_more: int) -> str:
        """Describe a cell that cannot be parsed. The column has `n_more` other such cells."""
        cell = cell_text(self.columns[index][row].as_py()).strip()
        if not cell:
            problem = "is empty"
        elif is_number(cell):
            problem = f"contains {cell[:40]!r}, which does not fit the column's number format"
        else:
            problem = f"contains {cell[:40]!r}, which is not a finite number"
        if n_more:
            problem += f" (the column has {counted(n_more, 'more invalid cell')})"
        location = f"row {self.row_numbers[row]}, column {self.names[index]!r}"
        could_be_header = cell and row == 0 and is_text(self.columns[index])
        advice = self.header_advice if could_be_header else ""
        if is_number(cell):
            advice = self.decimal_advice  # a number, but perhaps with the other decimal mark
        return f"{self.source} has an invalid cell: {location} {problem}.{advice}"
