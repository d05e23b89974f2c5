"""Convert between Arrow and NumPy arrays without importing pandas, which is slow to load."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def is_text(column: pa.ChunkedArray) -> bool:
    """Return whether a column has a string type."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Return whether a column has an integer, floating-point or decimal type."""
    type_tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(has_type(column.type) for has_type in type_tests)


def to_numpy(cells: pa.Array | pa.ChunkedArray, dtype: DTypeLike, null: float = 0) -> NDArray[Any]:
    """Copy Arrow numbers or Booleans to NumPy, without importing pandas. Nulls become `null`."""
    storage = np.dtype(np.uint8 if dtype is bool else dtype)  # Arrow packs Booleans into bits
    cells = cells.cast(pa.from_numpy_dtype(storage), safe=False)
    values = np.empty(len(cells), storage)
    start = 0
    for chunk in filter(len, getattr(cells, "chunks", [cells])):
        target = values[start : start + len(chunk)]
        _, data = chunk.buffers()
        target[:] = np.frombuffer(data, storage, len(chunk), chunk.offset * storage.itemsize)
        if chunk.null_count:
            target[to_numpy(chunk.is_null(), bool)] = null
        start += len(chunk)
    return np.asarray(values.view(dtype))


def from_numpy(values: NDArray[Any], is_null: NDArray[np.bool_] | None = None) -> pa.Array:
    """Convert a numeric or Boolean NumPy array to an Arrow array, with nulls where `is_null`."""

    def to_buffer(array: NDArray[Any]) -> pa.Buffer:
        if array.dtype == bool:
            return pa.py_buffer(np.packbits(array, bitorder="little"))
        return pa.py_buffer(np.ascontiguousarray(array))

    validity = None if is_null is None else to_buffer(~is_null)
    buffers = [validity, to_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(cells: Sequence[str]) -> pa.Array:
    """Convert strings to an Arrow array. `pa.array` would import pandas, which is slow to load."""
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]  # None: no nulls
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def text_buffers(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Return a string array's bytes and offsets. Cell i is `bytes[offsets[i] : offsets[i + 1]]`."""
    _, offset_buffer, data = text.buffers()
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    offsets = np.frombuffer(offset_buffer, np.int32 if pa.types.is_string(text.type) else np.int64)
    return np.frombuffer(data or b"", np.uint8), offsets[text.offset :][: len(text) + 1]


def raw_bytes(text: pa.Array) -> memoryview:
    """Return the concatenated bytes of all cells of a string array, without copying them."""
    data, offsets = text_buffers(text)
    return data[offsets[0] : offsets[-1]].data


def cell_text(cell: object) -> str:
    """Return a cell's Python value as a string. None becomes the empty string."""
    return "" if cell is None else str(cell)


def as_text(cells: pa.Array) -> pa.Array:
    """Convert an array of any type to a string array. Nulls become empty strings."""
    # Arrow would cast a duration to a number without a unit, and cannot cast lists or raw bytes.
    if not pa.types.is_duration(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = cells.cast(pa.string())
            return text.fill_null(from_strings([""])[0]) if text.null_count else text
    return from_strings(list(map(cell_text, cells.to_pylist())))


def distinct_cells(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """Return a column's distinct cells as strings, and for each row its index in that list."""
    text = pa.chunked_array([as_text(chunk) for chunk in column.chunks], pa.string())
    chunks = text.dictionary_encode().chunks  # all chunks share one dictionary
    indices = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks], pa.int32()), np.int32)
    return (chunks[-1].dictionary.to_pylist() if chunks else []), indices
