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
    if type(X) is np.ndarray:  # as `.values` gives a column
        if X.dtype.kind != "O" or X.ndim != 1:
            return None
        import pandas as pd

        X = pd.Series(X)
    is_lazy = is_dask_frame(X)
    if hasattr(X, "iloc") or is_lazy:
        if all(dtype.kind != "O" for dtype in np.atleast_1d(X.dtypes)):
            return None
    elif not hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__arrow_c_array__"):
        return None
    from speciate._vectors import unnested  # Arrow is slow to load.

    if not is_lazy:
        return unnested(X)
    from dask.delayed import delayed

    # Only the cells say how long the vectors are.
    firsts = (delayed(_first_row)(part).compute() for part in _partitions(X))
    if (first := next((row for row in firsts if row is not None), None)) is None:
        return None
    return lazy_rows(X, first.size, np.result_type(first, np.float32), _vectors)


def lazy_rows(X: Any, width: int, dtype: Any, convert: Any = None) -> Any:
    """Return a Dask frame as an array with a chunk for each partition, so that labels fit it."""
    import dask.array
    from dask.delayed import delayed

    lazy: Any = dask.array
    parts, convert = _partitions(X), delayed(convert or _numbers)
    heights = lazy.compute(*map(delayed(len), parts))
    return lazy.concatenate(
        [
            lazy.from_delayed(convert(part, width, dtype), (height, width), dtype)
            for part, height in zip(parts, heights, strict=True)
        ]
    )


def _partitions(X: Any) -> Any:
    # This reads only the columns that are used. Full optimisation would also merge partitions.
    return X.simplify().to_delayed(optimize_graph=False)


def _numbers(partition: Any, _width: int, dtype: Any) -> Any:
    return partition.to_numpy(dtype, na_value=np.nan)


def _first_row(partition: Any) -> Any:
    rows = vector_rows(partition)
    return None if rows is None else rows[0].copy()


def _vectors(partition: Any, width: int, dtype: Any) -> Any:
    if (rows := vector_rows(partition)) is None:
        return np.full((len(partition), width), np.nan, dtype)
    if rows.shape[1] != width:
        raise ValueError(f"X holds vectors of {width} and of {rows.shape[1]} values")
    return rows.astype(dtype, copy=False)
