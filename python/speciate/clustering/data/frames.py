"""Frames that scikit-learn cannot convert: those with columns of vectors, and Dask's."""

import sys
from typing import Any

import numpy as np


def is_dask_frame(X: Any) -> bool:
    """Whether `X` is a Dask DataFrame or Series, asked without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame | module.Series)


def vector_rows(X: Any) -> Any:
    """Return a frame or a column that holds vectors as an array, lazy for Dask. Otherwise None."""
    is_lazy = is_dask_frame(X)
    if hasattr(X, "iloc") or is_lazy:
        if all(dtype.kind != "O" for dtype in np.atleast_1d(X.dtypes)):
            return None
    elif not hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__arrow_c_array__"):
        return None
    from speciate._vectors import unnested  # Arrow is slow to load.

    if not is_lazy:
        return unnested(X)
    import dask.array
    from dask.delayed import delayed

    # Only the cells say how long the vectors are.
    heights, lazy = X.map_partitions(len).compute().tolist(), dask.array
    parts = [pair for pair in zip(X.to_delayed(), heights, strict=True) if pair[1]]
    if not parts or (first := delayed(_first_row)(parts[0][0]).compute()) is None:
        return None
    dtype = np.result_type(first, np.float32)
    return lazy.concatenate(  # type: ignore[no-untyped-call]
        [
            lazy.from_delayed(delayed(_like)(part, first.size, dtype), (height, first.size), dtype)  # type: ignore[no-untyped-call]
            for part, height in parts
        ]
    )


def _first_row(partition: Any) -> Any:
    rows = vector_rows(partition)
    return None if rows is None else rows[0].copy()


def _like(partition: Any, width: int, dtype: Any) -> Any:
    if (rows := vector_rows(partition)) is None:
        return np.full((len(partition), width), np.nan, dtype)
    if rows.shape[1] != width:
        raise ValueError(f"X holds vectors of {width} and of {rows.shape[1]} values")
    return rows.astype(dtype, copy=False)
