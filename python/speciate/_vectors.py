"""Columns whose cells are vectors, as Parquet, polars and pandas hold embeddings."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def holds_vectors(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are lists of numbers."""
    kind, types = column.type, pa.types
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(
        is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))
    )


def common_length(column: pa.ChunkedArray) -> int | None:
    """Return the length that all of a column's vectors have, if they have one."""
    ends = pc.min_max(pc.list_value_length(column)).as_py()
    return ends["min"] if ends["min"] and ends["min"] == ends["max"] else None


def matrix_of(column: pa.ChunkedArray, name: str, where: str = "") -> NDArray[Any]:
    """Return a row for each vector, with NaN for what is missing. One whole chunk is not copied."""
    if (width := common_length(column)) is None:
        lengths = pc.list_value_length(column).drop_null().unique().to_pylist()[:2]
        found = (
            f"vectors of {' and of '.join(map(str, lengths))} values" if lengths else "no vector"
        )
        raise ValueError(f"{where}column {name!r} holds {found}; all must have one length")
    parts = [chunk.flatten().to_numpy(False).reshape(-1, width) for chunk in column.chunks]
    if not column.null_count:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    matrix = np.full((len(column), width), np.nan, np.result_type(*parts, np.float16))
    matrix[column.is_valid().to_numpy()] = np.concatenate(parts)
    return matrix


def unnested(frame: Any) -> NDArray[Any] | None:
    """Return a frame or a column with each vector's values side by side, or None if it has none."""
    if hasattr(frame, "iloc"):  # pandas, whose columns need not all suit Arrow
        cells = [(frame.name, frame)] if frame.ndim == 1 else list(frame.items())
        firsts = (each.dropna()[:1] for _, each in cells if each.dtype.kind == "O")
        if not any(isinstance(cell, list | tuple | np.ndarray) for each in firsts for cell in each):
            return None
        columns = [
            (name, pa.chunked_array(pa.table([pa.array(each)], [""])[0])) for name, each in cells
        ]
    elif hasattr(frame, "columns"):
        table = pa.table(frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    else:
        columns = [(getattr(frame, "name", ""), pa.chunked_array(frame))]
    if not any(holds_vectors(column) for _, column in columns):
        return None
    parts = []
    for name, column in columns:
        part = matrix_of(column, name) if holds_vectors(column) else column.to_numpy()[:, None]
        if part.dtype.kind not in "fiub":
            raise ValueError(f"column {name!r} holds neither numbers nor vectors: leave it out")
        parts.append(part)
    return parts[0] if len(parts) == 1 else np.hstack(parts)
