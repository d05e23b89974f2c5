"""Columns whose cells are vectors, which is how Parquet, polars and pandas store embeddings."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

#: At least 8 numbers in square brackets. Shorter lists in text are usually tags or intervals.
_VECTOR_TEXT = re.compile(r"\s*\[\s*([-+.\de]+[,\s]+){7,}[-+.\de]+\s*\]\s*", re.IGNORECASE)


class CommonLength(NamedTuple):
    """The most common length of a column's vectors, and the fraction of them that have it."""

    length: int
    fraction: float


def as_vector_column(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return a column of vectors as an Arrow list column, or None for any other column.

    The vectors may be tensors, lists of numbers, or text such as "[0.1 0.2 ...]".
    """
    dtype, types = column.type, pa.types
    if isinstance(dtype, pa.FixedShapeTensorType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], dtype.storage_type)
    if types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype):
        is_numeric = types.is_floating(dtype.value_type) or types.is_integer(dtype.value_type)
        return column if is_numeric else None
    is_text = types.is_string(dtype) or types.is_large_string(dtype)
    first_text = next(filter(None, column[:20].to_pylist()), "") if is_text else ""
    if not _VECTOR_TEXT.fullmatch(first_text):
        return None
    cells = pc.utf8_trim(column, "[] \r\n")
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        return pc.split_pattern_regex(cells, r"[,\s]+").cast(pa.list_(pa.float32()))
    except pa.ArrowInvalid as error:
        raise ValueError(f"A column of vectors has a non-numeric value: {error}.") from None


def most_common_length(column: pa.ChunkedArray) -> CommonLength:
    """Return the non-empty vectors' most common length and the fraction that have it, or zeros."""
    lengths = _vector_lengths(column)
    distinct, counts = np.unique(lengths[lengths > 0], return_counts=True)
    if not distinct.size:
        return CommonLength(0, 0.0)
    return CommonLength(int(distinct[counts.argmax()]), counts.max() / counts.sum())


def _vector_lengths(column: pa.ChunkedArray) -> NDArray[np.integer[Any]]:
    return np.asarray(pc.list_value_length(column).fill_null(0).to_numpy())


def stack_vectors(
    column: pa.ChunkedArray, width: int, label: str, row_numbers: Sequence[int] | NDArray[Any]
) -> NDArray[Any]:
    """Stack vectors into an array of shape (n_rows, width). An empty vector becomes a row of NaN.

    An error message uses `label` for the column, and `row_numbers` for its rows.
    """
    lengths = _vector_lengths(column)
    has_wrong_length = (lengths != width) & (lengths > 0)
    if has_wrong_length.any():
        row = int(has_wrong_length.argmax())
        raise ValueError(
            f"{label} needs vectors of {width} values, "
            f"but row {row_numbers[row]} has {lengths[row]}."
        )
    flat_chunks = (chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks)
    parts = [values.reshape(-1, width) for values in flat_chunks]
    if lengths.all():
        return parts[0] if len(parts) == 1 else np.concatenate(parts)  # one chunk needs no copy
    matrix = np.full((len(column), width), np.nan, np.result_type(*parts, np.float16))
    matrix[lengths > 0] = np.concatenate(parts)
    return matrix


def expand_vector_columns(frame: Any) -> NDArray[Any] | None:
    """Convert a frame or a column to a matrix, with one column for each component of a vector.

    `frame` may come from pandas, polars or Arrow. Return None if it has no column of vectors.
    """
    if hasattr(frame, "iloc"):  # pandas
        # Look for vectors first, because Arrow cannot convert every pandas column.
        named_series = [(frame.name, frame)] if frame.ndim == 1 else list(frame.items())
        if not any(_starts_with_vector(series) for _, series in named_series):
            return None
        columns = [(name, pa.table([pa.array(series)], [""])[0]) for name, series in named_series]
    elif hasattr(frame, "columns"):  # a polars or Arrow table
        table = pa.table(frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    else:
        columns = [(getattr(frame, "name", ""), pa.chunked_array(frame))]
    vector_columns = [as_vector_column(column) for _, column in columns]
    if all(vectors is None for vectors in vector_columns):
        return None
    parts = []
    for (name, column), vectors in zip(columns, vector_columns, strict=True):
        label = f"Column {name!r}" if name else "X"
        if vectors is None:
            parts.append(column.to_numpy()[:, None])
        elif width := most_common_length(vectors).length:
            parts.append(stack_vectors(vectors, width, label, range(len(column))))
        else:
            raise ValueError(f"{label} contains only empty vectors.")
        if parts[-1].dtype.kind not in "fiub":  # floats, integers or Booleans
            raise ValueError(f"{label} contains neither numbers nor vectors. Remove it.")
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _starts_with_vector(series: Any) -> bool:
    """Say whether the first non-missing cell of a pandas Series is a list, a tuple or an array."""
    if series.dtype.kind != "O":  # Only a column of objects can hold vectors.
        return False
    return any(isinstance(cell, list | tuple | np.ndarray) for cell in series.dropna()[:1])
