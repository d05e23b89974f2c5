"""The one way from a user's columns to `Rows`, in a fit and in a prediction, and back again."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray, thread_count
from speciate.clustering.data.block import WIDENED
from speciate.clustering.data.directions import UNIT
from speciate.clustering.data.rows import LocalRows, Rows
from speciate.clustering.data.scaling import (
    ColumnStatistics,
    Scaling,
    find_scaling,
    measure_columns,
)

MAX_COLUMNS = 2**31 - 1
# The types that are computed with in float32: that, float16, int8 and uint8.
_NARROW = f"f{WIDENED}"
_NO_WEIGHT = "sample_weight must have at least one value that is not zero"
_NO_DIRECTION = "no row has a direction: each is all zeros or has no weight"


class Encoding(NamedTuple):
    """What a fit learns about the columns, and applies again to new rows."""

    dtype: np.dtype[Any]
    """The precision of the rows and the centres."""
    scaling: Scaling
    cosine: bool = False
    """Whether rows and centres are directions."""

    @classmethod
    def learn(
        cls,
        X: Any,
        weights: Any,
        scale: str | Scaling | None,
        n_threads: int | None,
        cosine: bool = False,
    ) -> tuple["Encoding", Rows, ColumnStatistics]:
        """Return the encoding of a `checked_array`, its rows, and what one pass found in them."""
        rows = _open_rows(X, weights, n_threads, X.dtype.char in _NARROW, cosine)
        columns = measure_columns(rows, _NO_DIRECTION if cosine else _NO_WEIGHT)
        if cosine:
            scale = Scaling(np.zeros(rows.n_columns), np.ones(rows.n_columns), UNIT)
        scaling = scale if isinstance(scale, Scaling) else find_scaling(rows, columns, scale)
        return cls(rows.dtype, scaling, cosine), rows, columns

    def encode(self, X: Any, weights: Any, n_threads: int | None) -> Rows:
        """Return new rows. They stay float32 only if the fit's rows were too."""
        single = X.dtype.char in _NARROW and self.dtype.char == "f"
        return _open_rows(checked_array(X), weights, n_threads, single, self.cosine)

    def decode(self, centres: FloatArray) -> NDArray[Any]:
        """Return centres as the user gets them."""
        return centres.astype(self.dtype)


def is_dask_array(X: Any) -> bool:
    """Whether `X` is a Dask array, asked without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def checked_array(X: Any) -> Any:
    """Check the shape and type of a NumPy, sparse or Dask array. Values are checked when read."""
    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but its shape is {X.shape}")
    if X.dtype.kind not in "fiub":
        raise ValueError(f"X must hold real numbers, but its type is {X.dtype}")
    X = _with_known_shape(X)
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns")
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {X.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    return X


def _with_known_shape(array: Any) -> Any:
    """Count the rows of chunks whose size Dask does not know yet, as after a filter."""
    is_unknown = is_dask_array(array) and np.isnan(array.shape).any()
    return array.copy().compute_chunk_sizes() if is_unknown else array


def _open_rows(X: Any, weights: Any, n_threads: int | None, single: bool, cosine: bool) -> Rows:
    dtype = np.dtype(np.float32 if single else np.float64)
    arguments = X, _one_weight_a_row(weights, X.shape[0]), thread_count(n_threads), dtype, cosine
    if not is_dask_array(X):
        return LocalRows(*arguments)
    from speciate.clustering.data.dask_rows import DaskRows

    return DaskRows(*arguments)


def _one_weight_a_row(weights: Any, n_rows: int) -> Any:
    if weights is None:
        return None
    if is_dask_array(weights):
        weights = _with_known_shape(weights)
    else:
        weights = np.asanyarray(weights)
        weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    return weights
