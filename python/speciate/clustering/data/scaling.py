"""The scaled space in which distances are measured, found in one pass over the rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block, is_sparse
from speciate.clustering.data.rows import Rows

SCALES = (None, "max", "range", "standard")
# A column that varies by fewer units of its last place is a constant and its rounding errors.
_ROUNDING = {"d": 64, "f": 4}


class Scaling(NamedTuple):
    """Kernels see `(row - origin) * factor`, and their distances times `unit` are the user's.

    Without a `scale`, `unit` is a power of two near the data's spread: it changes no digit, and
    keeps the squares of very large or small values within float32.
    """

    origin: FloatArray
    factor: FloatArray
    unit: float

    def apply(self, points: Any) -> FloatArray:
        """Map points in the user's units to the kernels' space."""
        scaled: FloatArray = (points - self.origin) * self.factor
        return scaled

    def restore(self, points: FloatArray) -> FloatArray:
        """Map points in the kernels' space back to the user's units."""
        return points / self.factor + self.origin

    def inertia(self, of_kernels: Any) -> Any:
        """Convert a sum of squares in the kernels' space to the one that users see."""
        return of_kernels * self.unit * self.unit


class ColumnStatistics(NamedTuple):
    """The total weight of the rows, and each column's statistics over cells that have weight."""

    weight: float
    has_gaps: bool
    gap_weights: FloatArray
    low: FloatArray
    high: FloatArray
    mean: FloatArray
    variance: FloatArray


def measure_columns(rows: Rows, if_weightless: str) -> ColumnStatistics:
    """Read all rows once, refusing infinity, empty columns and weights that are all zero."""
    columns = rows.reduce(_measure, _merge)
    if columns.weight == 0:
        raise ValueError(if_weightless)
    if (is_empty := columns.low > columns.high).any():
        raise ValueError(f"column {is_empty.argmax()} of X holds nothing but NaN: leave it out")
    return columns


def find_scaling(rows: Rows, columns: ColumnStatistics, scale: str | None) -> Scaling:
    """Return the scaling that `scale` names. A constant column is left out of all distances."""
    spread = columns.high - columns.low
    origin: Any = 0.0
    unit = 1.0
    if scale is None:
        limit = np.finfo(rows.dtype).maxexp - 8
        divisor: Any = 2.0 ** min(max(math.frexp(spread.max())[1], -limit), limit)
        unit = divisor
    elif scale == "max":
        divisor = np.maximum(columns.high, -columns.low)
    elif scale == "range":
        origin, divisor = columns.low, spread
    else:
        origin, divisor = columns.mean, np.sqrt(columns.variance)
    precision, size = np.finfo(rows.dtype), np.maximum(columns.high, -columns.low)
    if scale is not None:
        is_noise = (spread > 0) & (spread <= _ROUNDING[rows.dtype.char] * precision.eps * size)
        divisor = np.where(is_noise, size, divisor)
    origin = np.where(spread > 0, origin, columns.low).astype(rows.dtype)
    divisor = np.where((spread > 0) & (divisor > precision.tiny), divisor, unit)
    return Scaling(origin.astype(np.float64), 1 / divisor, unit)


def _measure(block: Block) -> ColumnStatistics:
    if is_sparse(block.values):
        columns = _measure_sparse(block)
    else:
        *whole, by_column = core.column_statistics(block.values, block.weights, block.n_threads)
        columns = ColumnStatistics._make([*whole, *by_column])
    total = columns.weight * float(columns.variance.max()) * len(columns.variance)
    if not (math.isfinite(total) and np.isfinite(columns.mean).all()):
        block.refuse_values("X or sample_weight is too large: the sum of squares overflows")
    return columns


@np.errstate(all="ignore")
def _measure_sparse(block: Block) -> ColumnStatistics:
    matrix = block.values
    n_rows, n_columns = matrix.shape
    weights = np.ones(n_rows) if block.weights is None else block.weights
    indices, values = matrix.indices.astype(np.intp), matrix.data.astype(np.float64, copy=False)
    weight, shares = weights.sum(), np.repeat(weights, np.diff(matrix.indptr))
    mean = np.bincount(indices, values * shares, n_columns) / (weight or 1)
    offsets = values - mean[indices]
    offsets *= offsets
    offsets *= shares
    zeros = np.maximum(weight - np.bincount(indices, shares, n_columns), 0)
    squares = np.bincount(indices, offsets, n_columns) + zeros * mean**2
    if not weights.all():
        indices, values = indices[shares > 0], values[shares > 0]
    has_zero = np.bincount(indices, minlength=n_columns) < np.count_nonzero(weights)
    low, high = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(low, indices, values)
    np.maximum.at(high, indices, values)
    variance = squares / (weight or 1)
    return ColumnStatistics(float(weight), False, np.zeros(n_columns), low, high, mean, variance)


def _merge(first: ColumnStatistics, second: ColumnStatistics) -> ColumnStatistics:
    weight = first.weight + second.weight
    gap_weights = first.gap_weights + second.gap_weights
    observed = weight - gap_weights
    share = (second.weight - second.gap_weights) / np.where(observed > 0, observed, 1)
    shift = second.mean - first.mean
    return ColumnStatistics(
        weight,
        first.has_gaps or second.has_gaps,
        gap_weights,
        np.minimum(first.low, second.low),
        np.maximum(first.high, second.high),
        first.mean + share * shift,
        (1 - share) * (first.variance + share * shift**2) + share * second.variance,
    )
