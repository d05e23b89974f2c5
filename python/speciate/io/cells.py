"""What counts as a number in a cell, for one cell and for a whole column."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speciate._validation import FloatArray

_SPACES = " \u00a0\u202f'\u2019"  # and apostrophes: all of them group thousands
_MINUS = "\u2212"
_SYMBOLS = "%$€£¥"


def _number_pattern(decimal: str) -> str:
    """Return a pattern that both Python's and Arrow's regular expressions accept."""
    group = "," if decimal == "." else "."
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+{_MINUS}]?{digits}(?:[eE][-+]?[0-9]+|D[-+][0-9]+)?"


#: The whole of a number, by decimal mark.
NUMBER = {mark: _number_pattern(mark) for mark in ".,"}
_ANY_NUMBER = re.compile(
    rf"\s*-?[{_SYMBOLS}]?\s?(?:{NUMBER['.']}|{NUMBER[',']})\s?[{_SYMBOLS}]?\s*"
)
_ONLY = {mark: re.compile(pattern).fullmatch for mark, pattern in NUMBER.items()}
_MISSING = re.compile(
    r"\s*(|[-?.*\u2013\u2014]+|n/?a|n\.[ad]\.?|[-+]?(nan|inf|infinity)|null|none|missing|error"
    r"|#[a-z/0]+[!?]|#n/?[av])\s*",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Say whether a cell is empty, or one of the usual ways to write that there is no value."""
    return _MISSING.fullmatch(cell) is not None


def decimal_mark_shown(cell: str) -> str | None:
    """Return the decimal mark that a cell proves: '2,5' proves one, while '2,500' does not."""
    bare = cell.strip().strip(_SYMBOLS).strip()
    point, comma = bool(_ONLY["."](bare)), bool(_ONLY[","](bare))
    return None if point == comma else "." if point else ","


def is_text(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are stored as text."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are stored as numbers."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(column.type) for test in tests)


def as_text(cells: pa.Array) -> pa.Array:
    """Return cells of any type as text, with nothing for a null."""
    try:
        cells = cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes, lists and the like
        cells = pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.fill_null("") if cells.null_count else cells


def raw_bytes(text: pa.Array) -> pa.Buffer:
    """Return the bytes of all text cells, end to end, without a copy."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    bounds = np.frombuffer(offsets, np.int32 if pa.types.is_string(text.type) else np.int64)
    start, stop = int(bounds[text.offset]), int(bounds[text.offset + len(text)])
    return data.slice(start, stop - start)


def parse_numbers(cells: pa.Array, decimal: str, symbol: str = "") -> FloatArray:
    """Return cells as floats, with NaN for each that is no number. All must bear `symbol`."""
    if not is_text(cells):
        return _floats(cells.cast(pa.float64(), safe=False))
    if not symbol:
        # Plain numbers, the usual case, need no regular expression.
        with suppress(pa.ArrowInvalid):
            characters = bytes(raw_bytes(cells))
            plain = _swap_marks(cells) if decimal == "," else cells
            plain = pc.ascii_trim_whitespace(plain) if b" " in characters else plain
            return _floats(cast_to_floats(plain))
    else:
        cells = pc.if_else(pc.match_substring(cells, symbol), cells, None)
        cells = pc.replace_substring(cells, symbol, "", max_replacements=1)
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, f"^{NUMBER[decimal]}$"), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_SPACES}]", "")
    for old, new in ((",", "."), (_MINUS, "-"), ("D", "e")):
        cells = pc.replace_substring(cells, old, new)
    return _floats(cells.cast(pa.float64()))


def cast_to_floats(text: pa.Array) -> pa.Array:
    """Convert plainly written numbers, or raise `ArrowInvalid`."""
    text[:8].cast(pa.float64())  # failing is slow, so fail on few cells
    return text.cast(pa.float64())


def _swap_marks(text: pa.Array) -> pa.Array:
    """Exchange commas and points, in all the cells' bytes at once."""
    validity, offsets, data = text.buffers()
    swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(
        text.type, len(text), [validity, offsets, swapped], offset=text.offset
    )


def shared_symbol(cells: list[str]) -> str:
    """Return the currency or percent sign that most cells bear, if there is one."""
    text = "".join(cells)
    return next((sign for sign in _SYMBOLS if 2 * text.count(sign) > len(cells)), "")


def _floats(array: pa.Array) -> FloatArray:
    # `to_numpy` imports pandas, which takes longer than a small job does.
    if array.null_count:
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return np.asarray(np.from_dlpack(array), np.float64)
