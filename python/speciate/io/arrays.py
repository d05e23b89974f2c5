"""Between Arrow's arrays and NumPy's. Arrow's own ways import pandas, which is slow to load."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def is_text(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are stored as text."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are stored as numbers."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(column.type) for test in tests)


def to_numpy(cells: pa.Array | pa.ChunkedArray, dtype: Any, null: float = 0) -> NDArray[Any]:
    """Return numbers or truth values as a new array of `dtype`, with `null` for each null."""
    stored = np.dtype(np.uint8 if dtype is bool else dtype)
    values, start = np.empty(len(cells), stored), 0
    cells = cells.cast(pa.from_numpy_dtype(stored), safe=False)
    for chunk in filter(len, getattr(cells, "chunks", [cells])):
        part = values[start : start + len(chunk)]
        part[:] = np.frombuffer(
            chunk.buffers()[1], stored, len(chunk), chunk.offset * stored.itemsize
        )
        if chunk.null_count:
            part[to_numpy(chunk.is_null(), bool)] = null
        start += len(chunk)
    return np.asarray(values.view(dtype))


def from_numpy(values: NDArray[Any], is_null: NDArray[np.bool_] | None = None) -> pa.Array:
    """Return numbers or truth values as Arrow's array."""

    def packed(array: NDArray[Any]) -> pa.Buffer:
        is_bits = array.dtype == bool
        return pa.py_buffer(
            np.packbits(array, bitorder="little") if is_bits else np.ascontiguousarray(array)
        )

    validity = None if is_null is None else packed(~is_null)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [validity, packed(values)]
    )


def from_strings(cells: Sequence[str]) -> pa.Array:
    """Return text as Arrow's array."""
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def text_buffers(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Return the bytes of text cells, and the offsets in them at which the cells start and end."""
    _, offsets, data = text.buffers()
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    ends = np.frombuffer(offsets, np.int32 if pa.types.is_string(text.type) else np.int64)
    return np.frombuffer(data or b"", np.uint8), ends[text.offset :][: len(text) + 1]


def raw_bytes(text: pa.Array) -> memoryview:
    """Return the bytes of all text cells, end to end, without a copy."""
    data, offsets = text_buffers(text)
    return data[offsets[0] : offsets[-1]].data


def as_text(cells: pa.Array) -> pa.Array:
    """Return cells of any type as text, with nothing for a null."""
    try:
        if pa.types.is_duration(cells.type):  # which Arrow would give as a bare count
            raise pa.ArrowInvalid
        cells = cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes, lists and the like
        cells = from_strings(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.fill_null(from_strings([""])[0]) if cells.null_count else cells


def distinct_cells(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """Return a column's distinct cells as text, and which of them each row holds."""
    text = pa.chunked_array([as_text(chunk) for chunk in column.chunks], pa.string())
    chunks = text.dictionary_encode().chunks  # which share one dictionary
    places = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks], pa.int32()), np.int32)
    return chunks[-1].dictionary.to_pylist() if chunks else [], places
