"""Data frames that scikit-learn cannot convert: Dask frames, and frames with columns of vectors.

The frames come from pandas, polars, Arrow or Dask. They are recognised by their attributes,
without importing those libraries, so they are typed as `Any`.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from speciate.clustering.data.rows import DaskArray


def is_dask_frame(X: object) -> bool:
    """Say whether `X` is a Dask DataFrame or Series, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame | module.Series)


def vector_rows(X: Any) -> Any:
    """Expand cells that hold vectors to a 2-D array (lazy for Dask). Return None if X has none."""
    if type(X) is np.ndarray:  # `series.values` is a 1-D array of objects.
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
    from speciate._vectors import expand_vector_columns  # Arrow is slow to import.

    if not is_lazy:
        return expand_vector_columns(X)
    from dask.delayed import delayed

    # Dask's metadata does not give the length of the vectors, so read one of them.
    for partition in _partitions(X):
        row = delayed(_first_vector_row)(partition).compute()
        if row is not None:
            return dask_frame_to_array(X, row.size, np.result_type(row, np.float32), _read_vectors)
    return None


def _read_numbers(partition: Any, _n_columns: int, dtype: DTypeLike) -> NDArray[Any]:
    """Convert a partition with numeric columns to an array, with NaN for missing values."""
    return np.asarray(partition.to_numpy(dtype, na_value=np.nan))


def _read_vectors(partition: Any, n_columns: int, dtype: DTypeLike) -> NDArray[Any]:
    """Convert a partition with columns of vectors to an array. Without vectors, it is all NaN."""
    rows: NDArray[Any] | None = vector_rows(partition)
    if rows is None:
        return np.full((len(partition), n_columns), np.nan, dtype)
    if rows.shape[1] != n_columns:
        raise ValueError(
            f"All vectors in X must have the same length, but got {n_columns} and {rows.shape[1]}."
        )
    return rows.astype(dtype, copy=False)


def dask_frame_to_array(
    frame: Any,
    n_columns: int,
    dtype: DTypeLike,
    read_partition: Callable[[Any, int, DTypeLike], NDArray[Any]] = _read_numbers,
) -> DaskArray:
    """Return a Dask array with one chunk for each partition, so that labels align with `frame`."""
    import dask.array
    from dask.delayed import delayed

    da: Any = dask.array
    partitions, read = _partitions(frame), delayed(read_partition)
    sizes = da.compute(*map(delayed(len), partitions))
    chunks = []
    for partition, size in zip(partitions, sizes, strict=True):
        chunks.append(da.from_delayed(read(partition, n_columns, dtype), (size, n_columns), dtype))
    return da.concatenate(chunks)


def _partitions(frame: Any) -> Any:
    """Return the partitions of a Dask frame as delayed pandas objects."""
    # `simplify` avoids reading unused columns. Full optimisation would also merge partitions.
    return frame.simplify().to_delayed(optimize_graph=False)


def _first_vector_row(partition: Any) -> NDArray[Any] | None:
    rows = vector_rows(partition)
    return None if rows is None else rows[0].copy()
