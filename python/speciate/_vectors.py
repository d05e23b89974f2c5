"""Columns whose cells are vectors, as Parquet, polars and pandas hold embeddings."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Shorter lists in text are more often tags or intervals.
_WRITTEN = re.compile(r"\s*\[\s*([-+.\de]+[,\s]+){7,}[-+.\de]+\s*\]\s*", re.IGNORECASE)


def vectors_in(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return a column as lists of numbers, if it holds those or their text, as pandas writes it."""
    kind, types = column.type, pa.types
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        is_numeric = types.is_floating(kind.value_type) or types.is_integer(kind.value_type)
        return column if is_numeric else None
    is_text = types.is_string(kind) or types.is_large_string(kind)
    first = next(filter(None, column[:20].to_pylist()), "") if is_text else ""
    if not _WRITTEN.fullmatch(first):
        return None
    cells = pc.utf8_trim(column, "[] \r\n")
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        return pc.split_pattern_regex(cells, r"[,\s]+").cast(pa.list_(pa.float32()))
    except pa.ArrowInvalid as error:
        raise ValueError(f"a column of vectors holds something else too ({error})") from None


def usual_length(column: pa.ChunkedArray) -> tuple[int, float]:
    """Return the commonest length of the vectors that are not empty, and their share."""
    lengths = _lengths(column)
    found, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return (int(found[counts.argmax()]), counts.max() / counts.sum()) if found.size else (0, 0.0)


def _lengths(column: pa.ChunkedArray) -> NDArray[Any]:
    return np.asarray(pc.list_value_length(column).fill_null(0).to_numpy())


def matrix_of(column: pa.ChunkedArray, width: int, what: str, rows: Any) -> NDArray[Any]:
    """Return a row for each vector, with NaN for an empty one. One whole chunk is not copied.

    An error calls the column `what`, and gives its rows the numbers `rows`.
    """
    lengths = _lengths(column)
    if (is_odd := (lengths != width) & (lengths > 0)).any():
        at = int(is_odd.argmax())
        raise ValueError(
            f"{what} needs vectors of {width} values, but row {rows[at]} has {lengths[at]}"
        )
    parts = [chunk.flatten().to_numpy(False).reshape(-1, width) for chunk in column.chunks]
    if lengths.all():
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    matrix = np.full((len(column), width), np.nan, np.result_type(*parts, np.float16))
    matrix[lengths > 0] = np.concatenate(parts)
    return matrix


def unnested(frame: Any) -> NDArray[Any] | None:
    """Return a frame or a column with each vector's values side by side, or None if it has none."""
    if hasattr(frame, "iloc"):  # pandas, whose columns need not all suit Arrow
        cells = [(frame.name, frame)] if frame.ndim == 1 else list(frame.items())
        firsts = (each.dropna()[:1] for _, each in cells if each.dtype.kind == "O")
        if not any(isinstance(cell, list | tuple | np.ndarray) for each in firsts for cell in each):
            return None
        columns = [(name, pa.table([pa.array(each)], [""])[0]) for name, each in cells]
    elif hasattr(frame, "columns"):
        table = pa.table(frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    else:
        columns = [(getattr(frame, "name", ""), pa.chunked_array(frame))]
    found = [vectors_in(column) for _, column in columns]
    if all(vectors is None for vectors in found):
        return None
    parts = []
    for (name, column), vectors in zip(columns, found, strict=True):
        what = f"column {name!r}" if name else "X"
        if vectors is None:
            parts.append(column.to_numpy()[:, None])
        elif width := usual_length(vectors)[0]:
            parts.append(matrix_of(vectors, width, what, range(len(column))))
        else:
            raise ValueError(f"{what} holds only empty vectors")
        if parts[-1].dtype.kind not in "fiub":
            raise ValueError(f"{what} holds neither numbers nor vectors: leave it out")
    return parts[0] if len(parts) == 1 else np.hstack(parts)
