"""Cells as a file holds them, and the way from rows of text to columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from speciate.io.layout import Layout, Row, is_blank, is_comment

_CELLS_AT_ONCE = 200_000


@dataclass
class Grid:
    """What each format's reader returns. Column cell `i` is in row `first_data_row + i`."""

    layout: Layout
    columns: list[pa.ChunkedArray]
    facts: list[str] = field(default_factory=list)  # how the file was understood, for the user
    delimiter: str | None = None
    mixed: Sequence[int] = ()  # a sheet's columns of numbers and other cells, stored as text
    has_empty_rows: bool = True  # False where a row without values is missing data, not a gap


def columns_from_rows(rows: Iterable[Row], layout: Layout) -> list[pa.ChunkedArray]:
    """Turn the rows from the first data row on into columns. Comments become empty rows."""
    width = layout.width

    def regular(number: int, row: Row) -> Row:
        if is_comment(row, width) or is_blank(row):
            return [""] * width
        if any(map(str.strip, row[width:])):
            raise ValueError(
                f"row {number} has {len(row)} cells where the other rows have {width}; "
                "a cell that holds the separator needs quotes"
            )
        return row[:width] + [""] * (width - len(row))

    regulars = (
        row if len(row) == width and "#" not in row[0] else regular(number, row)
        for number, row in enumerate(rows, layout.first_data_row + 1)
    )
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(islice(regulars, max(_CELLS_AT_ONCE // width, 1000))):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def without_top(rows: Sequence[Row], skip_rows: int) -> list[Row]:
    """Return the rows with the first `skip_rows` emptied, so that the rest keep their numbers."""
    return [[] if at < skip_rows else row for at, row in enumerate(rows)]
