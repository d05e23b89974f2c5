"""Checks of the input array, and its conversion to `Rows` for fitting and for prediction."""

import math
import sys
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._validation import thread_count
from speciate.clustering.data.rows import SMALL_TYPE_CODES, DaskArray, InputArray, LocalRows, Rows
from speciate.clustering.data.scaling import ColumnStatistics, Scaling, fit_scaling, measure_columns

MAX_COLUMNS = 2**31 - 1
_FLOAT32_TYPE_CODES = f"f{SMALL_TYPE_CODES}"  # Inputs of all other types are clustered in float64.


class Encoding(NamedTuple):
    """The preprocessing that a fit learns, and that prediction applies again to new rows."""

    dtype: np.dtype[Any]  # of the rows and the centres: float32 or float64
    scaling: Scaling
    cosine: bool = False  # whether rows and centres are normalised to length 1

    @classmethod
    def learn(
        cls,
        X: InputArray,
        weights: ArrayLike | None,
        scale: str | Scaling | None,
        n_threads: int | None,
        cosine: bool = False,
    ) -> tuple["Encoding", Rows, ColumnStatistics]:
        """Learn the dtype and scaling in one pass. Also return the rows and column statistics."""
        rows = _open_rows(X, weights, n_threads, X.dtype.char in _FLOAT32_TYPE_CODES, cosine)
        columns = measure_columns(rows, cosine)
        if cosine:  # Report distances times sqrt(0.5), as |x - c|^2 / 2 = 1 - cosine at length 1.
            scale = Scaling(np.zeros(rows.n_columns), np.ones(rows.n_columns), math.sqrt(0.5))
        scaling = scale if isinstance(scale, Scaling) else fit_scaling(rows, columns, scale)
        return cls(rows.dtype, scaling, cosine), rows, columns

    def encode(self, X: InputArray, weights: ArrayLike | None, n_threads: int | None) -> Rows:
        """Check new data and return their rows. They use float32 only if the fit did too."""
        use_float32 = X.dtype.char in _FLOAT32_TYPE_CODES and self.dtype.char == "f"
        return _open_rows(checked_array(X), weights, n_threads, use_float32, self.cosine)


def is_dask_array(X: object) -> TypeGuard[DaskArray]:
    """Say whether `X` is a Dask array, without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def checked_array(X: InputArray) -> InputArray:
    """Check the shape and dtype of `X`, and return it. Its values are checked when read."""
    if X.ndim != 2:
        raise ValueError(f"X must be 2-dimensional, but its shape is {X.shape}.")
    if X.dtype.kind not in "fiub":  # floats, integers or Booleans
        raise ValueError(f"X must contain real numbers, but its dtype is {X.dtype}.")
    if is_dask_array(X):
        X = _with_known_shape(X)
    if 0 in X.shape:
        raise ValueError(f"The data are empty, with {X.shape[0]} rows and {X.shape[1]} columns.")
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {X.shape[1]:,} columns, but the maximum is {MAX_COLUMNS:,}.")
    return X


def _with_known_shape(array: DaskArray) -> DaskArray:
    """Compute the chunk sizes of a Dask array if they are unknown, as they are after a filter."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _open_rows(
    X: InputArray, weights: ArrayLike | None, n_threads: int | None, use_float32: bool, cosine: bool
) -> Rows:
    """Wrap `X` and its weights in `DaskRows` or `LocalRows`, without reading any values."""
    dtype = np.dtype(np.float32 if use_float32 else np.float64)
    row_weights = None if weights is None else _broadcast_weights(weights, X.shape[0])
    if not is_dask_array(X):
        return LocalRows(X, row_weights, thread_count(n_threads), dtype, cosine)
    from speciate.clustering.data.dask_rows import DaskRows

    return DaskRows(X, row_weights, thread_count(n_threads), dtype, cosine)


def _broadcast_weights(weights: ArrayLike, n_rows: int) -> "NDArray[Any] | DaskArray":
    """Return sample weights of shape (n_rows,). A scalar is repeated for every row."""
    if is_dask_array(weights):
        array = _with_known_shape(weights)
    else:
        array = np.asanyarray(weights)
        array = np.full(n_rows, array) if array.ndim == 0 else array
    if array.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {array.shape}, but X has {n_rows} rows.")
    return array
