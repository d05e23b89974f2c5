"""Split a text table's rows of data into columns.

Arrow reads whatever is regular, on all cores. The `csv` module, fifteen times slower, reads the
stretches with comments, short rows or odd quoting, which Arrow would refuse or misread.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO, TextIOWrapper
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from speciate.io.arrays import from_strings
from speciate.io.cells import is_number
from speciate.io.read.dialect import ALIGNED, WIDELY_ALIGNED, split_lines
from speciate.io.read.layout import Row, is_blank, is_comment

_BLOCK = 2**20
_CELLS_AT_ONCE = 50_000
_COMMENT = re.compile(rb"\n[ \t]*#")
#: A cell that starts with a quote, but is no quoted cell within its line.
_STRAY_QUOTE = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\n]|"")*+"(?![^\t\r\n]))')
_UNUSED_CHARACTER = "\x1f"


class RemarkError(Exception):
    """An aligned row goes on in words, which need a column of their own."""


@dataclass(frozen=True)
class Body:
    """Whole lines of UTF-8, from `start` up to `stop`, the first of which is row `first_row`."""

    data: bytes
    start: int
    stop: int
    first_row: int
    delimiter: str
    width: int
    has_remarks: bool = False

    @property
    def _view(self) -> memoryview:
        return memoryview(self.data)[self.start : self.stop]

    def _holds(self, text: str) -> bool:
        return self.data.find(text.encode(), self.start, self.stop) >= 0

    def count_lines(self) -> int:
        """Count the lines, several times as fast as `bytes.count` would."""
        codes = np.frombuffer(self._view, np.uint8)
        blocks = (codes[start : start + _BLOCK] for start in range(0, len(codes), _BLOCK))
        ends = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
        return ends + (not self.data.endswith(b"\n", self.start, self.stop))

    def columns(self) -> list[pa.ChunkedArray]:
        """Return the cells as text, one for each row. A comment becomes an empty row."""
        if self._suits_arrow() and (columns := self._read_with_arrow()):
            return columns
        if self._has_stray_quotes() and (columns := self._split("\t", self.width, quote=False)):
            return columns
        # A line break may be inside quotes, so text with any is not cut up.
        is_divisible = self.stop - self.start > 2 * _BLOCK and not self._holds('"')
        parts = self._read_in_blocks() if is_divisible else self._read_with_csv()
        by_column = zip(*parts, strict=True)
        columns = [pa.chunked_array(chunks, pa.string()) for chunks in by_column]
        return columns or [pa.chunked_array([], pa.string())] * self.width

    def _has_stray_quotes(self) -> bool:
        """Say whether quotes are text like any other, as the standard for tabs has it."""
        is_candidate = self.delimiter == "\t" and self.width > 1 and self._holds('"')
        return is_candidate and bool(_STRAY_QUOTE.search(self.data, self.start, self.stop))

    def _suits_arrow(self) -> bool:
        if self.has_remarks or self.delimiter == WIDELY_ALIGNED or not self.delimiter.isascii():
            return False
        if self._holds("#") and _COMMENT.search(self.data, max(self.start - 1, 0), self.stop):
            return False
        if not self._holds('"'):
            return True
        follows_space = self.delimiter == ALIGNED or self._holds(f'{self.delimiter} "')
        return not follows_space and self.data.count(b'"', self.start, self.stop) % 2 == 0

    def _read_with_arrow(self) -> list[pa.ChunkedArray] | None:
        """Return the columns, or None unless each line is one whole row."""
        if self.delimiter != ALIGNED:
            return self._split(self.delimiter, self.width)
        # Single spaces, as `numpy.savetxt` writes them, need no second pass.
        is_padded = self._holds("\t") or b"  " in bytes(self._view[:_BLOCK])
        if not is_padded and (columns := self._split(ALIGNED, self.width)):
            return columns
        if not (lines := self._split(_UNUSED_CHARACTER, 1)):
            return None
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines[0]))
        widths = pc.min_max(pc.list_value_length(rows)).as_py()
        if widths != {"min": self.width, "max": self.width}:
            return None
        return [pc.list_flatten(pc.list_slice(rows, at, at + 1)) for at in range(self.width)]

    def _split(
        self, delimiter: str, width: int, quote: bool = True
    ) -> list[pa.ChunkedArray] | None:
        types = dict.fromkeys(map(str, range(width)), pa.string())
        block_size = max(_BLOCK, 2**14 * width)
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(self._view),
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, quote_char=quote and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        has_swallowed_lines = self._holds('"') and table.num_rows != self.count_lines()
        return None if has_swallowed_lines else list(table.columns)

    def _read_in_blocks(self) -> Iterator[list[pa.Array]]:
        start, row = self.start, self.first_row
        while start < self.stop:
            stop = self.data.find(b"\n", start + _BLOCK, self.stop) + 1 or self.stop
            block = replace(self, start=start, stop=stop, first_row=row)
            columns = block._suits_arrow() and block._read_with_arrow()
            if columns:
                yield [cells.combine_chunks() for cells in columns]
            else:
                yield from block._read_with_csv()
            start, row = stop, row + block.count_lines()

    def _read_with_csv(self) -> Iterator[list[pa.Array]]:
        rows = self._rows()
        while batch := list(islice(rows, max(_CELLS_AT_ONCE // self.width, 500))):
            yield [from_strings(cells) for cells in zip(*batch, strict=True)]

    def _rows(self) -> Iterator[Row]:
        lines = TextIOWrapper(BytesIO(self._view), encoding="utf-8")
        number = self.first_row
        try:
            for row in split_lines(lines, self.delimiter, strict=True):
                is_plain = len(row) == self.width and "#" not in row[0]
                row = row if is_plain else self._fitted(row, number)
                yield [*row[: self.width], " ".join(row[self.width :])] if self.has_remarks else row
                number += 1
        except csv.Error:
            raise ValueError(f'row {number} has a quote (") that is not closed properly') from None

    def _fitted(self, row: Row, number: int) -> Row:
        if is_comment(row, self.width) or is_blank(row):
            return [""] * self.width
        if not is_blank(extra := row[self.width :]):
            # Tabs that were typed to line the columns up.
            if self.delimiter == "\t" and len(filled := list(filter(None, row))) == self.width:
                return filled
            is_remark = is_number(row[self.width - 1]) and not any(map(is_number, extra))
            if self.delimiter == ALIGNED and is_remark and self.width > 1:
                if self.has_remarks:
                    return row
                raise RemarkError
            raise ValueError(
                f"row {number} has {len(row)} cells where the other rows have {self.width}; "
                "quote any cell that holds the separator, or see --skip-rows"
            )
        return row[: self.width] + [""] * (self.width - len(row))
