"""Split the data rows of a text table into columns.

Arrow's CSV reader parses regular text, on all cores. Python's `csv` module is 15 times slower, and
parses only the blocks that Arrow would reject or misread: comments, short rows and unusual quoting.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO, TextIOWrapper
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from speciate._messages import option
from speciate.io.arrays import from_strings
from speciate.io.cells import is_number
from speciate.io.read.dialect import TWO_SPACES, WHITESPACE, split_lines
from speciate.io.read.layout import Row, has_content, is_blank, reading_advice

_BLOCK_BYTES = 2**20
_COMMENT_LINE = re.compile(rb"\n[ \t]*#")
#: A tab-separated cell that starts with a quote, but does not end with a closing one on its line.
_STRAY_QUOTE = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\n]|"")*+"(?![^\t\r\n]))')
_Columns: TypeAlias = list[pa.ChunkedArray]


class TrailingTextError(Exception):
    """A space-separated row has text after its last number, so the table needs an extra column."""


@dataclass(frozen=True)
class TextBody:
    """The data rows of a text table: the complete UTF-8 lines in `data[start:stop]`."""

    data: bytes
    start: int
    stop: int
    first_row_number: int  #: In the file, from 1.
    delimiter: str
    width: int  #: The number of cells in a row.
    has_trailing_text: bool = False  #: Whether to put text after the last cell in an extra column.

    @property
    def _view(self) -> memoryview:
        return memoryview(self.data)[self.start : self.stop]

    def _contains(self, text: str) -> bool:
        return self.data.find(text.encode(), self.start, self.stop) >= 0

    def count_lines(self) -> int:
        """Count the lines. NumPy does this several times as fast as `bytes.count`."""
        codes = np.frombuffer(self._view, np.uint8)
        blocks = (codes[i : i + _BLOCK_BYTES] for i in range(0, len(codes), _BLOCK_BYTES))
        n_newlines = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
        return n_newlines if self.data.endswith(b"\n", self.start, self.stop) else n_newlines + 1

    def read_columns(self) -> _Columns:
        """Split the rows into columns of text. A comment line becomes a row of empty cells."""
        if columns := self._try_arrow():  # the fast way, for regular text
            return columns
        # The TSV standard has no quoting, so a stray quote may be an ordinary character.
        is_tsv_with_quotes = self.delimiter == "\t" and self.width > 1 and self._contains('"')
        if is_tsv_with_quotes and _STRAY_QUOTE.search(self.data, self.start, self.stop):
            columns = self._run_arrow(delimiter="\t", width=self.width, quote=False)
            if columns:
                return columns
        # A line break may be inside a quoted cell, so text with quotes is not cut into blocks.
        can_use_blocks = self.stop - self.start > 2 * _BLOCK_BYTES and not self._contains('"')
        batches = self._read_in_blocks() if can_use_blocks else self._read_with_csv()
        columns = [pa.chunked_array(chunks, pa.string()) for chunks in zip(*batches, strict=True)]
        return columns or [pa.chunked_array([], pa.string())] * self.width

    def _can_use_arrow(self) -> bool:
        """Return False if Arrow's CSV reader would misread the delimiter, a comment or a quote."""
        if self.has_trailing_text or self.delimiter == TWO_SPACES or not self.delimiter.isascii():
            return False
        previous_newline = max(self.start - 1, 0)
        if self._contains("#") and _COMMENT_LINE.search(self.data, previous_newline, self.stop):
            return False
        if not self._contains('"'):
            return True
        if self.delimiter == WHITESPACE or self._contains(f'{self.delimiter} "'):
            return False  # Arrow ignores a quote that follows a space
        return self.data.count(b'"', self.start, self.stop) % 2 == 0  # every quote is closed

    def _try_arrow(self) -> _Columns:
        """Split the rows with Arrow. Return [] if the text is too irregular for Arrow."""
        if not self._can_use_arrow():
            return []
        if self.delimiter != WHITESPACE:
            return self._run_arrow(self.delimiter, self.width)
        # Cells between single spaces, as `numpy.savetxt` writes them, can be parsed directly.
        is_padded = self._contains("\t") or b"  " in bytes(self._view[:_BLOCK_BYTES])
        if not is_padded and (columns := self._run_arrow(WHITESPACE, self.width)):
            return columns
        # Otherwise read whole lines, and split each line at runs of whitespace.
        if not (lines := self._run_arrow("\x1f", width=1)):  # a delimiter that text does not use
            return []
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines[0]))
        widths = pc.min_max(pc.list_value_length(rows)).as_py()
        if widths != {"min": self.width, "max": self.width}:
            return []
        return [pc.list_flatten(pc.list_slice(rows, i, i + 1)) for i in range(self.width)]

    def _run_arrow(self, delimiter: str, width: int, quote: str | bool = '"') -> _Columns:
        """Split the lines into text columns with Arrow. Return [] unless all have `width` cells."""
        types = dict.fromkeys(map(str, range(width)), pa.string())
        block_size = max(_BLOCK_BYTES, 2**14 * width)  # a block must hold many rows
        try:
            table = read_csv(
                pa.py_buffer(self._view),
                ReadOptions(column_names=list(types), block_size=block_size),
                ParseOptions(delimiter=delimiter, quote_char=quote, ignore_empty_lines=False),
                ConvertOptions(column_types=types, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return []
        has_multiline_cell = self._contains('"') and table.num_rows != self.count_lines()
        return [] if has_multiline_cell else list(table.columns)

    def _read_in_blocks(self) -> Iterator[list[pa.Array]]:
        """Yield the columns of about 1 MiB of lines at a time, using Arrow wherever it works."""
        start, row_number = self.start, self.first_row_number
        while start < self.stop:
            newline = self.data.find(b"\n", start + _BLOCK_BYTES, self.stop)
            stop = newline + 1 if newline >= 0 else self.stop  # find gives -1 if there is none
            block = replace(self, start=start, stop=stop, first_row_number=row_number)
            if columns := block._try_arrow():
                yield [column.combine_chunks() for column in columns]
            else:
                yield from block._read_with_csv()
            start = stop
            row_number += block.count_lines()

    def _read_with_csv(self) -> Iterator[list[pa.Array]]:
        """Yield the columns of one batch of rows at a time, using the `csv` module."""
        rows = self._csv_rows()
        while batch := list(islice(rows, max(50_000 // self.width, 500))):  # about 50,000 cells
            yield [from_strings(cells) for cells in zip(*batch, strict=True)]

    def _csv_rows(self) -> Iterator[Row]:
        """Yield rows of equal length, split by the `csv` module."""
        lines = TextIOWrapper(BytesIO(self._view), encoding="utf-8")
        row_number = self.first_row_number
        try:
            for row in split_lines(lines, self.delimiter, strict=True):
                if len(row) != self.width or "#" in row[0]:  # irregular, or maybe a comment
                    row = self._fit_to_width(row, row_number)
                if self.has_trailing_text:
                    row = [*row[: self.width], " ".join(row[self.width :])]
                yield row
                row_number += 1
        except csv.Error as error:
            message = f'Row {row_number} has a quote (") that is not closed properly. Correct it.'
            if "field limit" in str(error):
                message = (
                    f"Row {row_number} has a cell of over {csv.field_size_limit():,} characters, "
                    'or a quote (") that is never closed. Shorten the cell, or close the quote.'
                )
            raise ValueError(message) from None

    def _fit_to_width(self, row: Row, row_number: int) -> Row:
        """Pad or trim a row to the table's width, or blank a comment. Never drop a filled cell."""
        if not has_content(row, self.width):
            return [""] * self.width
        extra = row[self.width :]
        if is_blank(extra):
            return row[: self.width] + [""] * (self.width - len(row))
        filled = list(filter(None, row))
        if self.delimiter == "\t" and len(filled) == self.width:
            return filled  # the extra tabs only align the columns
        is_trailing_text = is_number(row[self.width - 1]) and not any(map(is_number, extra))
        if self.delimiter == WHITESPACE and is_trailing_text and self.width > 1:
            if self.has_trailing_text:
                return row  # the caller joins the extra words into one cell
            raise TrailingTextError  # makes `read_text` retry with a column for that text
        raise ValueError(
            f"Row {row_number} has {len(row)} cells, but the other rows have {self.width}. "
            "Put quotes around any cell that contains the delimiter."
            + reading_advice(f"To ignore rows above the table, pass {option('skip_rows')}.")
        )
