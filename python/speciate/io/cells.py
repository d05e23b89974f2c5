"""What a cell holds: a number, a gap or a word. rust/cells.rs has the ways to write a number."""

import re

import numpy as np
import pyarrow as pa

from speciate._core.cells import read_number, read_numbers
from speciate._validation import FloatArray
from speciate.io.arrays import is_text, text_buffers, to_numpy

SYMBOLS = "%$€£¥"
_MISSING = re.compile(
    r"\s*(|[-?.*:\u2013\u2014\u2026]+|n/?a|n\.[ad]\.?|[-+]?(nan|inf|infinity)|null|none|missing|error"
    r"|[(\[][a-z]{1,2}[)\]]|<na>|nat|\\n|#[a-z/0]+[!?]|#n/?[av])\s*",
    re.IGNORECASE,
)
#: Above a table this numbers a column or a note. Among numbers it is a negative one.
_NUMBERED = re.compile(r"\s*\(\d{1,2}\)\s*")


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return bool(read_number(cell, ".") or read_number(cell, ",")) and not _NUMBERED.fullmatch(cell)


def is_missing(cell: str) -> bool:
    """Say whether a cell is empty, or one of the usual ways to write that there is no value."""
    return _MISSING.fullmatch(cell) is not None


def decimal_mark_shown(cell: str) -> str | None:
    """Return the decimal mark that a cell proves: '2,5' proves one, while '2,500' does not."""
    point, comma = bool(read_number(cell, ".")), bool(read_number(cell, ","))
    return None if point == comma else "." if point else ","


def parse_numbers(cells: pa.Array, decimal: str, symbol: str | None = None) -> FloatArray:
    """Return cells as floats, with NaN for each that is no number or bears another symbol."""
    if not is_text(cells):
        return to_numpy(cells, np.float64, np.nan)
    values, (text, offsets) = np.empty(len(cells)), text_buffers(cells)
    read_numbers(text, offsets.astype(np.int64), decimal, symbol, values)
    if cells.null_count:
        values[to_numpy(cells.is_null(), bool)] = np.nan
    return values


def shared_symbol(cells: list[str]) -> str | None:
    """Return the currency or percent sign that most cells bear, if there is one."""
    text = "".join(cells)
    return next((sign for sign in SYMBOLS if 2 * text.count(sign) > len(cells)), None)
