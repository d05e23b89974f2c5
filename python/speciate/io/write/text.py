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

_CELLS_A_BATCH = 2**18
_FORMULA = r"^\s*[-=+@]\s*\S"


def write_text(path: Path, cells: pa.Table, top: Sequence[Sequence[str]], delimiter: str) -> None:
    """Write UTF-8, with the rows of `top` first, quoting and escaping only what needs it."""

    def lines(part: pa.Table) -> memoryview:
        columns = [_escaped(column.combine_chunks(), delimiter) for column in part.columns]
        columns[-1] = _joined(columns[-1], _scalar("\n"))
        return raw_bytes(_joined(*columns, between=delimiter))

    heading = "".join(
        delimiter.join(_escaped(from_strings(row), delimiter).to_pylist()) + "\n" for row in top
    )
    is_ascii = heading.isascii() and all(
        bytes(raw_bytes(chunk)).isascii()
        for column in filter(is_text, cells.columns)
        for chunk in column.chunks
    )
    step = max(_CELLS_A_BATCH // cells.num_columns, 1024)
    parts = (cells.slice(start, step) for start in range(0, cells.num_rows, step))
    with path.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        # Without the mark, Excel takes UTF-8 for the local code page.
        file.write((b"" if is_ascii else codecs.BOM_UTF8) + heading.encode())
        file.writelines(pool.map(lines, parts))


def _escaped(cells: pa.Array, delimiter: str) -> pa.Array:
    text = as_text(cells)
    if is_numeric(cells):
        return text
    # One look at a column's bytes spares most columns the regular expressions.
    characters = bytes(raw_bytes(text))
    if any(sign in characters for sign in b"=+-@"):
        text = _without_formulas(text)
    if any(special in characters for special in f'{delimiter}"\r\n'.encode()):
        quoted = _joined(_scalar('"'), pc.replace_substring(text, '"', '""'), _scalar('"'))
        text = pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
    return text


def _without_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that starts like a formula and is no number."""
    is_suspect = to_numpy(pc.match_substring_regex(text, _FORMULA), bool)
    for decimal, symbol in product(".,", (None, *SYMBOLS)):
        if not is_suspect.any():
            return text
        is_suspect &= np.isnan(parse_numbers(text, decimal, symbol))
    return pc.if_else(from_numpy(is_suspect), _joined(_scalar("'"), text), text)


def _scalar(text: str) -> pa.Scalar:
    return from_strings([text])[0]


def _joined(*parts: pa.Array | pa.Scalar, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, _scalar(between))
