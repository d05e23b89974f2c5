"""Write delimited text. Arrow's own writer quotes every text cell, so `5` would become `"5"`."""

import codecs
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speciate.io.arrays import (
    as_text,
    from_numpy,
    from_strings,
    is_numeric,
    is_text,
    raw_bytes,
    to_numpy,
)
from speciate.io.cells import SYMBOLS, parse_numbers

_CELLS_PER_BATCH = 2**18
_FORMULA_START = r"^\s*[-=+@]\s*\S"


def write_text(
    path: Path, cells: pa.Table, header: Sequence[Sequence[str]], delimiter: str
) -> None:
    """Write the `header` rows and then the cells, in UTF-8. Cells are quoted only where needed."""

    def format_rows(batch: pa.Table) -> memoryview:
        columns = [_format_cells(column.combine_chunks(), delimiter) for column in batch.columns]
        columns[-1] = _concatenate(columns[-1], _scalar("\n"))
        return raw_bytes(_concatenate(*columns, separator=delimiter))

    header_text = "".join(
        delimiter.join(_format_cells(from_strings(row), delimiter).to_pylist()) + "\n"
        for row in header
    )
    is_ascii = header_text.isascii() and all(
        bytes(raw_bytes(chunk)).isascii()
        for column in filter(is_text, cells.columns)
        for chunk in column.chunks
    )
    batch_rows = max(_CELLS_PER_BATCH // cells.num_columns, 1024)
    batches = (cells.slice(start, batch_rows) for start in range(0, cells.num_rows, batch_rows))
    with path.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        # Without a byte-order mark, Excel decodes the file with the local code page.
        file.write((b"" if is_ascii else codecs.BOM_UTF8) + header_text.encode())
        file.writelines(pool.map(format_rows, batches))


def _format_cells(cells: pa.Array, delimiter: str) -> pa.Array:
    """Convert cells to text. Escape formulas, and quote the cells that have special characters."""
    text = as_text(cells)
    if is_numeric(cells):
        return text
    # Search the raw bytes first, which avoids the slower regular expressions for most columns.
    characters = bytes(raw_bytes(text))
    if any(sign in characters for sign in b"=+-@"):
        text = _escape_formulas(text)
    if any(special in characters for special in f'{delimiter}"\r\n'.encode()):
        quoted = _concatenate(_scalar('"'), pc.replace_substring(text, '"', '""'), _scalar('"'))
        text = pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
    return text


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that starts with =, +, - or @ and is not a number."""
    is_formula = to_numpy(pc.match_substring_regex(text, _FORMULA_START), bool)
    for decimal, symbol in product(".,", (None, *SYMBOLS)):
        if not is_formula.any():
            return text
        is_formula &= np.isnan(parse_numbers(text, decimal, symbol))
    return pc.if_else(from_numpy(is_formula), _concatenate(_scalar("'"), text), text)


def _scalar(text: str) -> pa.Scalar:
    """Return a string as an Arrow scalar. `pa.scalar` would import pandas, which is slow."""
    return from_strings([text])[0]


def _concatenate(*parts: pa.Array | pa.Scalar, separator: str = "") -> pa.Array:
    """Concatenate string arrays and scalars element by element."""
    return pc.binary_join_element_wise(*parts, _scalar(separator))
