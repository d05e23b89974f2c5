"""Cells as a file holds them, before they are tidied into a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from speciate.io.read.layout import Layout


@dataclass
class Grid:
    """What each format's reader returns. Column cell `i` is in row `first_data_row + i`."""

    layout: Layout
    columns: list[pa.ChunkedArray]
    facts: list[str] = field(default_factory=list)  # how the file was understood, for the user
    delimiter: str | None = None
    mixed: Sequence[int] = ()  # a sheet's columns of numbers and other cells, stored as text
    categorical: Sequence[int] = ()  # these four are as in `Table`
    quoted: Sequence[int] = ()
    index: Sequence[int] = ()
    metadata: dict[bytes, bytes] | None = None
    has_empty_rows: bool = True  # False where a row without values is missing data, not a gap
