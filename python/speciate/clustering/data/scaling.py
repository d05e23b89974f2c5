"""Column statistics, and the scaling of the columns that is derived from them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block, SparseMatrix, is_sparse
from speciate.clustering.data.rows import Rows

SCALES = (None, "max", "range", "standard")


class Scaling(NamedTuple):
    """The map from the data's units to the internal units of Rust: `(row - origin) * factor`.

    The distances that users see are the internal ones times `unit`. With `scale=None`, `unit` is a
    power of two near the range of the data. Dividing by it is exact, and keeps the squares of very
    large or very small values within the range of float32.
    """

    origin: FloatArray
    factor: FloatArray
    unit: float

    def transform(self, points: NDArray[Any]) -> FloatArray:
        """Convert points from the data's units to internal units."""
        scaled: FloatArray = (points - self.origin) * self.factor
        return scaled

    def inverse_transform(self, points: FloatArray) -> FloatArray:
        """Convert points from internal units back to the data's units."""
        return points / self.factor + self.origin

    def reported_inertia(self, internal_inertia: float) -> float:
        """Convert an inertia in internal units to the value that users see."""
        return float(internal_inertia * self.unit * self.unit)


class ColumnStatistics(NamedTuple):
    """Weighted statistics of each column, which ignore missing values and rows of zero weight."""

    total_weight: float
    has_missing: bool
    missing_weight: FloatArray  # for each column, the total weight of the rows where it is missing
    low: FloatArray
    high: FloatArray
    mean: FloatArray
    variance: FloatArray


def measure_columns(rows: Rows, cosine: bool) -> ColumnStatistics:
    """Compute the statistics in one pass. Reject infinity, empty columns and all-zero weights."""
    columns = rows.reduce(_measure_block, _merge_statistics)
    if columns.total_weight == 0 and cosine:
        raise ValueError(
            "The cosine metric needs a row with a direction, "
            "but every row is all zeros, is missing or has zero weight."
        )
    if columns.total_weight == 0:
        raise ValueError("sample_weight must have at least one value that is not zero.")
    is_empty = columns.low > columns.high  # Without values, low is +inf and high is -inf.
    if is_empty.any():
        raise ValueError(
            f"Column {is_empty.argmax()} (counting from 0) contains only NaN, "
            "apart from any rows of zero weight. Remove the column."
        )
    return columns


def fit_scaling(rows: Rows, columns: ColumnStatistics, scale: str | None) -> Scaling:
    """Return the map (row - origin) / divisor for `scale`. Constant columns are shifted to zero."""
    precision = np.finfo(rows.dtype)
    ranges = columns.high - columns.low
    magnitudes = np.maximum(columns.high, -columns.low)
    origin: float | FloatArray = 0.0
    divisor: float | FloatArray
    unit = 1.0  # the factor from scaled distances to the distances that users see
    if scale is None:  # One power of two keeps squares in range. Results are multiplied back by it.
        max_exponent = precision.maxexp - 8  # leaves a margin against overflow
        _, exponent = math.frexp(ranges.max())
        divisor = unit = 2.0 ** min(max(exponent, -max_exponent), max_exponent)
    elif scale == "max":
        divisor = magnitudes
    elif scale == "range":
        origin, divisor = columns.low, ranges
    else:
        origin, divisor = columns.mean, np.sqrt(columns.variance)
    if scale is not None:
        # Do not magnify a column that varies only by rounding error.
        max_ulps = 4 if rows.dtype == np.float32 else 64
        rounding_error = max_ulps * precision.eps * magnitudes
        divisor = np.where((ranges > 0) & (ranges <= rounding_error), magnitudes, divisor)
    origins = np.where(ranges > 0, origin, columns.low).astype(rows.dtype)
    divisors = np.where((ranges > 0) & (divisor > precision.tiny), divisor, unit)
    return Scaling(origins.astype(np.float64), 1 / divisors, unit)


def _measure_block(block: Block) -> ColumnStatistics:
    """Return the column statistics of one block. Raise a ValueError if they are not finite."""
    if is_sparse(block.values):
        columns = _measure_sparse(block.values, block.weights)
    else:
        total_weight, has_missing, per_column = core.column_statistics(
            block.values, block.weights, block.n_threads
        )
        columns = ColumnStatistics(total_weight, has_missing, *per_column)
    inertia_bound = columns.total_weight * float(columns.variance.max()) * len(columns.variance)
    if not (math.isfinite(inertia_bound) and np.isfinite(columns.mean).all()):
        block.raise_not_finite(
            "The values or their weights are too large: the sum of squares overflows. Rescale them."
        )
    return columns


@np.errstate(all="ignore")
def _measure_sparse(matrix: SparseMatrix, weights: FloatArray | None) -> ColumnStatistics:
    """Return the column statistics of a CSR matrix, counting the zeros that it does not store."""
    n_rows, n_columns = matrix.shape
    weights = np.ones(n_rows) if weights is None else weights
    total = weights.sum()
    indices, values = matrix.indices.astype(np.intp), matrix.data.astype(np.float64, copy=False)
    entry_weights = np.repeat(weights, np.diff(matrix.indptr))
    mean = np.bincount(indices, values * entry_weights, n_columns) / (total or 1)
    squared_deviations = values - mean[indices]
    squared_deviations *= squared_deviations
    squared_deviations *= entry_weights
    weight_of_zeros = np.maximum(total - np.bincount(indices, entry_weights, n_columns), 0)
    sum_of_squares = np.bincount(indices, squared_deviations, n_columns) + weight_of_zeros * mean**2
    variance = sum_of_squares / (total or 1)
    if not weights.all():
        indices, values = indices[entry_weights > 0], values[entry_weights > 0]
    has_zero = np.bincount(indices, minlength=n_columns) < np.count_nonzero(weights)
    low, high = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(low, indices, values)
    np.maximum.at(high, indices, values)
    has_missing, missing_weight = False, np.zeros(n_columns)  # Sparse data cannot hold NaN.
    return ColumnStatistics(float(total), has_missing, missing_weight, low, high, mean, variance)


def _merge_statistics(first: ColumnStatistics, second: ColumnStatistics) -> ColumnStatistics:
    """Combine the statistics of two blocks, by the pairwise update of mean and variance."""
    total_weight = first.total_weight + second.total_weight
    missing_weight = first.missing_weight + second.missing_weight
    observed = total_weight - missing_weight
    # For each column, the fraction of the observed weight that is in the second block.
    fraction = (second.total_weight - second.missing_weight) / np.where(observed > 0, observed, 1)
    shift = second.mean - first.mean
    return ColumnStatistics(
        total_weight,
        first.has_missing or second.has_missing,
        missing_weight,
        np.minimum(first.low, second.low),
        np.maximum(first.high, second.high),
        first.mean + fraction * shift,
        (1 - fraction) * (first.variance + fraction * shift**2) + fraction * second.variance,
    )
