"""Classify cells as numbers, missing values or text. The number parser is in rust/cells.rs."""

import re

import numpy as np
import pyarrow as pa

from speciate._core.cells import read_number, read_numbers
from speciate._validation import FloatArray
from speciate.io.arrays import is_text, text_buffers, to_numpy

SYMBOLS = "%$€£¥"
_MISSING_VALUE = re.compile(
    r"\s*(|[-?.*:\u2013\u2014\u2026]+|n/?a|n\.[ad]\.?|[-+]?(nan|inf|infinity)|null|none|missing|error"
    r"|[(\[][a-z]{1,2}[)\]]|<na>|nat|\\n|#[a-z/0]+[!?]|#n/?[av])\s*",
    re.IGNORECASE,
)
#: A label such as "(1)" for a column or a footnote. In a numeric column it is parsed as -1.
_NUMBER_LABEL = re.compile(r"\s*\(\d{1,2}\)\s*")


def is_number(cell: str) -> bool:
    """Return whether a cell is a number with either decimal mark. A label such as "(1)" is not."""
    can_parse = bool(read_number(cell, ".") or read_number(cell, ","))
    return can_parse and not _NUMBER_LABEL.fullmatch(cell)


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, or a common marker for a missing value, such as "n/a"."""
    return _MISSING_VALUE.fullmatch(cell) is not None


def unambiguous_decimal_mark(cell: str) -> str | None:
    """Return a cell's decimal mark if only one is possible: "," for "2,5", but None for "2,500"."""
    parses_with_point = bool(read_number(cell, "."))
    if parses_with_point == bool(read_number(cell, ",")):
        return None
    return "." if parses_with_point else ","


def parse_numbers(cells: pa.Array, decimal: str, symbol: str | None = None) -> FloatArray:
    """Convert cells to floats, with NaN for non-numbers. `decimal` is the mark, "." or ",".

    `symbol` is the column's currency or percent symbol. A cell with another symbol gives NaN.
    """
    if not is_text(cells):
        return to_numpy(cells, np.float64, null=np.nan)
    values = np.empty(len(cells))
    text, offsets = text_buffers(cells)
    read_numbers(text, offsets.astype(np.int64), decimal, symbol, values)  # fills `values`
    if cells.null_count:
        values[to_numpy(cells.is_null(), bool)] = np.nan
    return values


def majority_symbol(cells: list[str]) -> str | None:
    """Return the currency or percent symbol that more than half of the cells have, if any."""
    text = "".join(cells)
    return next((symbol for symbol in SYMBOLS if 2 * text.count(symbol) > len(cells)), None)
