"""The coreset on which the population evolves: all the rows, or a weighted sample of them.

Rust has two searches without size limits. The standard search skips distances by geometric bounds.
The wide search uses matrix products, and is for rows with so many columns that bounds do not help.
"""

import timeit
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.data.block import one_blas_thread, to_dense
from speciate.clustering.data.rows import LocalRows, Rows
from speciate.clustering.data.scaling import ColumnStatistics
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.sampling import Importance, PrioritySample, draw_sample

_MAX_VALUES = 2**25  # in a coreset: about 500 MB, as the standard search keeps two float32 copies
_MAX_WIDE_VALUES = 2**28  # The wide search keeps only one 16-bit copy.
# Preparing a coreset cannot be interrupted, so its size is limited for each second of `max_time`.
_VALUES_PER_SECOND = 2e7
_WIDE_VALUES_PER_SECOND = 3e8
_VERY_WIDE_COLUMNS = 160
_MAX_PILOT_CLUSTERS = 16
_RIDGE_PENALTY = 0.1


@dataclass(frozen=True, slots=True)
class Coreset:
    """The rows on which the population evolves, in the data's units."""

    problem: Problem
    original_rows: LocalRows  # before imputation
    rows: LocalRows  # with any missing values imputed
    prefers_wide_search: bool  # the search by matrix products, for many columns
    is_exact: bool  # whether `rows` are all the rows of the problem, with no imputed values
    time_fraction: float  # of `max_time`, for the search; the rest is for passes over all rows

    def as_problem(self) -> Problem:
        """Return the problem of clustering only the coreset's rows, before imputation."""
        rows = self.original_rows
        return self.problem.with_rows(rows.single_block.values, rows.weights)

    def imputed_from(self, estimates: FloatArray, k: int) -> "Coreset":
        """Return a copy that takes its missing values from `estimates`, of the rows' shape."""
        return _build_coreset(self.as_problem(), self.original_rows, k, estimates=estimates)

    def initial_population(
        self,
        k: int,
        size: int,
        seed: int,
        init: NDArray[Any] | None = None,
        seconds: float | None = None,
    ) -> Population:
        """Create `size` solutions of k centres within `seconds`. The first starts from `init`."""
        rows, factor = self.rows, self.problem.scaling.factor
        init = None if init is None else np.ascontiguousarray(init, np.float64)
        settings = k, size, seed, init, seconds, rows.n_threads
        if self.prefers_wide_search:  # for many columns; it keeps only one solution
            mean = self.problem.columns.mean
            # Without an origin, Rust runs spherical k-means. Unit rows in nearly one direction
            # lie almost on a plane, so for them centred Euclidean k-means is more accurate.
            is_spread_out = (mean * mean).sum() < 0.8  # It is 1 if all unit rows are equal.
            origin = None if self.problem.encoding.cosine and is_spread_out else mean
            blocks = (block.for_rust() for block in rows.blocks())
            population = Population.wide(blocks, rows.weights, origin, factor, settings)
            # If rounding error hides the inertia, as with tight clusters that are far apart,
            # use the standard search instead. That search needs a dense copy of the rows.
            is_too_large = rows.is_sparse and rows.n_rows * rows.n_columns > _MAX_VALUES
            if is_too_large or not population.needs_more_precision():
                return population
        values = np.ascontiguousarray(to_dense(rows.single_block.values))
        return Population(values, rows.weights, factor, settings)

    def best_centres(self, population: Population) -> FloatArray:
        """Return the centres of the best solution, of shape (k, n_columns), in the data's units."""
        return population.best_centres().reshape(-1, self.rows.n_columns)


def make_coreset(
    problem: Problem, k: int, effort: Effort, seed: int, progress: Progress
) -> Coreset:
    """Return all the rows if they are few. Otherwise return a sample, which keeps the outliers."""
    size = _sample_size(problem.rows, k, effort, progress.max_time)
    if problem.rows.n_rows > 2 * size:
        sample = _sample_by_importance(problem, k, size, seed, progress)
        return _build_coreset(problem, problem.with_rows(sample.values, sample.weights).rows, k)
    coreset = _build_coreset(problem, problem.rows, k, has_all_rows=True)
    if progress.max_time is None or not (coreset.is_exact and coreset.prefers_wide_search):
        return coreset
    # With many columns, the final labelling can take as long as the search, so leave time for it.
    fraction = 1 - _estimate_labelling_seconds(problem, coreset.rows, k) / progress.max_time
    return replace(coreset, time_fraction=min(max(fraction, 0.3), 0.95))  # the search's share


def _sample_size(rows: Rows, k: int, effort: Effort, max_time: float | None) -> int:
    """Return the number of rows to sample for a coreset, within the limits of memory and time."""
    values_per_row = min(rows.n_columns, _VERY_WIDE_COLUMNS) if rows.is_sparse else rows.n_columns
    size = effort.coreset_rows(k)
    values_per_second, max_values = _VALUES_PER_SECOND, _MAX_VALUES
    if _prefers_wide_search(min(rows.n_rows, 2 * size), rows.n_columns, k):
        # The search for many columns is cheap per row, and its means need many rows to be accurate.
        size = max(size, Effort.named("normal").coreset_rows(k))
        values_per_second, max_values = _WIDE_VALUES_PER_SECOND, _MAX_WIDE_VALUES
    # With very many rows, a larger coreset is relatively cheap and saves some final passes.
    size = min(max(size, rows.n_rows // 32), 4 * size)
    if max_time is not None:
        cost_per_row = (values_per_row + 32) * (1 + min(k, 2_000) / 400)  # as a count of values
        size = min(size, int(min(max_time, 1e6) * values_per_second / cost_per_row))
    return max(min(size, max_values // 2 // values_per_row), 4 * k, 100)


def _prefers_wide_search(n_rows: int, n_columns: int, k: int) -> bool:
    """Say whether, for so many columns, matrix products beat pruning by triangle inequality."""
    n_values = n_rows * n_columns
    is_pass_slow = n_columns >= 64 and n_values * k > 2**27  # multiplications in one pass
    return is_pass_slow or (n_columns > _VERY_WIDE_COLUMNS and n_values > 2**20)


def _estimate_labelling_seconds(problem: Problem, rows: LocalRows, k: int) -> float:
    """Estimate the time to label all `rows`, by timing a small subset with k arbitrary centres."""
    first_block = next(rows.blocks()).values
    subset = problem.with_rows(first_block[: max(rows.n_rows // 64, 512)], weights=None)
    centres = subset.centres(to_dense(first_block[np.arange(k) % first_block.shape[0]]))
    seconds = min(timeit.repeat(lambda: centres.nearest(subset.rows), number=1, repeat=2))
    return seconds * rows.n_rows / subset.rows.n_rows


def _sample_by_importance(
    problem: Problem, k: int, size: int, seed: int, progress: Progress
) -> PrioritySample:
    """Draw about `size` rows, preferring outliers and the rows of small clusters.

    A small pilot sample is clustered first. A row is then drawn in proportion to its importance,
    weight * (base[cluster] + d^2 / inertia), where d is its distance to the nearest pilot centre.
    """
    rows, total_weight = problem.rows, problem.columns.total_weight
    pilot = draw_sample(rows, min(2_000, max(size // 4, 100)), total_weight, seed)
    if progress.is_out_of_time() and len(pilot.priority) >= k:
        return pilot
    pilot_problem = problem.with_rows(pilot.values, pilot.weights)
    pilot_coreset = _build_coreset(problem, pilot_problem.rows, _MAX_PILOT_CLUSTERS)
    pilot_k, seconds = min(k, _MAX_PILOT_CLUSTERS), progress.seconds_left(fraction=0.25)
    population = pilot_coreset.initial_population(pilot_k, size=1, seed=seed, seconds=seconds)
    centres = problem.centres(pilot_coreset.best_centres(population))
    assignment = pilot_problem.assign(centres.points)
    # If the pilot's inertia is zero, the tiny lower bound selects every row that is off a centre.
    total_variance = float((problem.columns.variance * problem.scaling.factor**2).sum())
    inertia = max(assignment.inertia, 1e-30 * total_weight * total_variance, 1e-200)
    cluster_weights = np.maximum(assignment.totals.weights, pilot.threshold)  # never zero
    base = 0.5 / (len(cluster_weights) * cluster_weights) + 0.5 / total_weight
    # The base terms and the distance terms each sum to about 1, so the total importance is 2.
    return draw_sample(rows, size, 2.0, seed + 1, Importance(centres, base, 1 / inertia))


def _build_coreset(
    problem: Problem,
    rows: Rows,
    k: int,
    has_all_rows: bool = False,
    estimates: FloatArray | None = None,
) -> Coreset:
    """Make a coreset of `rows`. Missing values come from `estimates`, or else from regression."""
    original = rows.in_memory()
    is_wide = _prefers_wide_search(rows.n_rows, rows.n_columns, k)
    # A search on sampled or imputed rows gets half of the time limit. The rest is for refinement.
    if not problem.columns.has_missing:
        time_fraction = 1.0 if has_all_rows else 0.5
        return Coreset(problem, original, original, is_wide, has_all_rows, time_fraction)
    values, weights = original.single_block.values, original.weights
    is_missing = np.isnan(values)
    has_data = ~is_missing.all(axis=1)
    if has_data.any() and not has_data.all():
        values, is_missing = values[has_data], is_missing[has_data]
        weights = None if weights is None else weights[has_data]
    if estimates is None:
        estimates = _estimate_by_regression(values, is_missing, problem.columns)
    imputed_values = np.where(is_missing, estimates.astype(values.dtype), values)
    original = problem.with_rows(values, weights).rows.in_memory()
    imputed = problem.with_rows(imputed_values, weights).rows.in_memory()
    return Coreset(problem, original, imputed, is_wide, is_exact=False, time_fraction=0.5)


def _estimate_by_regression(
    values: NDArray[Any], is_missing: NDArray[np.bool_], columns: ColumnStatistics
) -> FloatArray:
    """Estimate each missing value from the rest of its row, by ridge regression.

    Imputing the column means would pile rows up in the middle, where they would attract centres.
    """
    std = np.sqrt(np.where(columns.variance > 0, columns.variance, 1))
    z_scores = np.where(is_missing, 0, (values - columns.mean) / std)
    # With many columns, keep the means, because regression would cost more than the search.
    n_rounds = 2 if values.shape[1] <= 100 else 0
    with one_blas_thread():
        for _ in range(n_rounds):
            covariance = z_scores.T @ z_scores / len(values)
            np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 1) + _RIDGE_PENALTY)
            precision = np.linalg.inv(covariance)
            for column in np.flatnonzero(is_missing.any(axis=0)):
                # The conditional mean of a Gaussian: z_j - (P z)_j / P_jj, for precision matrix P.
                rows = np.flatnonzero(is_missing[:, column])
                coefficients = precision[column] / precision[column, column]
                z_scores[rows, column] -= z_scores[rows] @ coefficients
    estimates: FloatArray = np.clip(z_scores * std + columns.mean, columns.low, columns.high)
    return estimates
