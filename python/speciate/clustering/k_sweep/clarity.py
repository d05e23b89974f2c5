"""Tests of whether clusters are clear: real groups in the data, and not an arbitrary division."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.data.block import one_blas_thread
from speciate.clustering.k_sweep.silhouette import mean_silhouettes, systematic_sample
from speciate.clustering.k_sweep.valleys import (
    MIN_EMPTY_DEPTH,
    Partition,
    empty_space_depth,
    valley_depth,
)

#: The silhouette must exceed that of the reference data by at least this much.
_SILHOUETTE_MARGIN = 0.02
_BASE_SAMPLE_ROWS = 1_000
_SAMPLE_ROWS_PER_CLUSTER = 40
#: An SVD cannot be interrupted, so it is limited to this many values.
_MAX_SVD_VALUES = 2**20
#: A column with fewer distinct values is treated as categorical, and not as rounded numbers.
_MIN_NUMERIC_LEVELS = 4
#: A cluster with fewer rows in the sample is too small for the shuffling test.
_MIN_CLUSTER_ROWS = 4
_MIN_VALLEY_DEPTH = 1.5  # in standard errors
_N_SHUFFLES = 4
#: One column separates two centres if it accounts for this fraction of their squared distance.
_SINGLE_COLUMN_FRACTION = 0.85


class Clarity(NamedTuple):
    """Whether the clusters of a partition are clear, and why."""

    is_clear: bool
    reason: str
    """A sentence for the user."""
    separating_columns: tuple[int, ...]
    """The columns that separate adjacent clusters, if a single column separates every pair."""


def assess_clarity(
    partition: Partition,
    source_columns: NDArray[np.intp],
    has_distant_ties: bool,
    seed: int,
    n_threads: int | None,
) -> Clarity:
    """Decide whether the clusters of `partition` are clear.

    A high silhouette is not enough: low-dimensional noise, long tails and discrete columns all
    give one. The clusters must have empty space between them, or beat data without clusters.

    `source_columns` maps each column to its input column; one-hot columns share one, for example.
    `has_distant_ties` says that very different values of k have about the same silhouette.
    """
    rng = np.random.default_rng(seed)
    k, weights = len(partition.centres), partition.weights
    effective_size = round(weights.sum() ** 2 / np.square(weights).sum())  # by Kish's formula
    size = min(max(_BASE_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k), effective_size)
    rows = _impute_from_nearest_row(partition.rows[systematic_sample(weights, size, rng)], rng)
    sample = _assign_to_centres(rows, partition.centres)
    columns = _find_separating_columns(partition, source_columns)
    passes_shuffling = len(set(source_columns)) == 1 or _beats_shuffled_columns(
        sample, source_columns, rng, n_threads
    )
    references = _cluster_reference_data(rows, k, rng, n_threads)
    reference_score = max(_silhouette(reference, n_threads) for reference in references)

    # Jitter discrete columns, so that the spaces between their values do not count as valleys.
    # Categorical columns are exempt if the shuffling test shows that the columns are related.
    steps = _rounding_steps(rows, _MIN_NUMERIC_LEVELS if passes_shuffling else 2)
    jittered = partition._replace(rows=_jitter(partition.rows, steps, rng))
    has_tiny_cluster = np.bincount(sample.labels, minlength=k).min() < _MIN_CLUSTER_ROWS
    # In many dimensions, a small sample shows some empty space by chance.
    min_depth = MIN_EMPTY_DEPTH + max(map(empty_space_depth, references))
    can_trust_empty_space = passes_shuffling or columns or has_tiny_cluster
    if can_trust_empty_space and empty_space_depth(jittered) > min_depth:
        return Clarity(True, "There is nearly empty space between the clusters.", columns)

    min_score = reference_score + _SILHOUETTE_MARGIN
    sampling_error = 0.6 / math.sqrt(size)  # of the silhouette
    if _silhouette(sample, n_threads) <= min_score + sampling_error:
        reason = (
            f"Reference data without clusters score similarly or higher: {reference_score:.2f}."
        )
        return Clarity(False, reason, columns)
    if not (passes_shuffling or columns):
        reason = "However, the rows cluster about as well after each column is shuffled."
        return Clarity(False, reason, columns)
    jittered = _assign_to_centres(_jitter(rows, steps, rng), partition.centres)
    min_depth = _MIN_VALLEY_DEPTH + max(0, *map(valley_depth, references))
    if valley_depth(jittered) <= min_depth or _silhouette(jittered, n_threads) <= min_score:
        reason = "However, the density of the rows does not drop between the clusters."
        return Clarity(False, reason, columns)
    if has_distant_ties:
        return Clarity(False, "However, very different values of k score about as well.", columns)
    reason = f"Reference data without clusters score only {reference_score:.2f}."
    return Clarity(True, reason, columns)


def _impute_from_nearest_row(rows: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Copy each missing value from the nearest row that has one. Means would add false clusters."""
    is_observed = ~np.isnan(rows)
    if is_observed.all():
        return rows
    mask, values = is_observed.astype(np.float64), np.where(is_observed, rows, 0)
    with one_blas_thread():
        # The mean squared difference of each pair of rows, over the columns that both have.
        squares = np.square(values) @ mask.T
        n_shared = mask @ mask.T
        tie_breakers = 1e-9 * rng.random(len(rows))
        distances = squares + squares.T - 2 * values @ values.T + tie_breakers
        distances /= np.maximum(n_shared, 1e-9)
    for column in np.flatnonzero(~is_observed.all(axis=0) & is_observed.any(axis=0)):
        donors = np.flatnonzero(is_observed[:, column])
        is_missing = ~is_observed[:, column]
        nearest_donors = donors[distances[is_missing][:, donors].argmin(axis=1)]
        values[is_missing, column] = rows[nearest_donors, column]
    return values


def _assign_to_centres(rows: FloatArray, centres: FloatArray) -> Partition:
    """Return the partition in which each row has weight 1 and belongs to its nearest centre."""
    with one_blas_thread():
        squared_norms = np.einsum("ij,ij->i", centres, centres)
        batches = np.array_split(rows, 1 + len(rows) // _BASE_SAMPLE_ROWS)
        labels = [(squared_norms - 2 * batch @ centres.T).argmin(axis=1) for batch in batches]
    return Partition(rows, np.ones(len(rows)), np.concatenate(labels), centres)


def _silhouette(partition: Partition, n_threads: int | None) -> float:
    (score,) = mean_silhouettes(partition.rows, partition.weights, [partition.labels], n_threads)
    return float(score)


def _quick_kmeans(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> Population:
    """Return a population of two k-means solutions after one short generation."""
    seed = int(rng.integers(2**63))
    population = Population(rows, None, np.ones(rows.shape[1]), (k, 2, seed, None, None, n_threads))
    population.breed(20 * rows.size, None)
    return population


def _cluster_reference_data(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> list[Partition]:
    """Run k-means on uniform and on normal random data, which have no real clusters.

    Their axes are stretched in the same proportions as the principal components of `rows`.
    """
    subset = rows[: min(_BASE_SAMPLE_ROWS, max(30, _MAX_SVD_VALUES // rows.shape[1]))]
    with one_blas_thread():
        singular_values = np.linalg.svd(subset - subset.mean(axis=0), compute_uv=False)
    axis_scales = singular_values / (singular_values[0] or 1) + 1e-9
    shape = len(rows), len(axis_scales)
    partitions = []
    for reference in rng.random(shape) * axis_scales, rng.standard_normal(shape) * axis_scales:
        centres = _quick_kmeans(reference, k, rng, n_threads).best_centres()
        partitions.append(_assign_to_centres(reference, centres.reshape(-1, len(axis_scales))))
    return partitions


def _beats_shuffled_columns(
    sample: Partition,
    source_columns: NDArray[np.intp],
    rng: np.random.Generator,
    n_threads: int | None,
) -> bool:
    """Say whether the inertia is clearly lower than after shuffling each column independently."""
    rows, k = sample.rows, len(sample.centres)
    # Columns that come from the same input column form a group, and are shuffled together.
    _, groups = np.unique(source_columns, return_inverse=True)
    original_order = np.tile(np.arange(len(rows))[:, None], (1, groups.max() + 1))

    def inertia(row_order: NDArray[np.intp]) -> float:
        reordered = np.ascontiguousarray(np.take_along_axis(rows, row_order[:, groups], axis=0))
        return _quick_kmeans(reordered, k, rng, n_threads).best_inertia()

    shuffled = [inertia(rng.permuted(original_order, axis=0)) for _ in range(_N_SHUFFLES)]
    margin = max(4 * np.std(shuffled, ddof=1), np.mean(shuffled) / math.sqrt(len(rows)))
    return bool(inertia(original_order) < np.mean(shuffled) - margin)


def _find_separating_columns(
    partition: Partition, source_columns: NDArray[np.intp]
) -> tuple[int, ...]:
    """Return the input columns that each separate a pair of adjacent clusters by themselves.

    Return () if any pair needs several columns, or if there is only one input column.
    """
    if len(set(source_columns)) <= 1:
        return ()
    columns = set()
    observed_fraction = (~np.isnan(partition.rows)).mean(axis=0)
    for first, second in partition.spanning_tree():
        squared_differences = np.square(partition.centres[first] - partition.centres[second])
        contributions = np.bincount(source_columns, squared_differences * observed_fraction)
        if contributions.max() < _SINGLE_COLUMN_FRACTION * contributions.sum():
            return ()
        columns.add(int(contributions.argmax()))
    return tuple(sorted(columns))


def _rounding_steps(rows: FloatArray, min_levels: int) -> FloatArray:
    """Return each column's smallest spacing of values, or 0 if it has under `min_levels` values."""
    spacings = np.diff(np.sort(rows, axis=0), axis=0)
    steps = np.where(spacings > 0, spacings, np.inf).min(axis=0, initial=np.inf)
    n_levels = np.count_nonzero(spacings, axis=0) + 1
    return np.where(n_levels >= min_levels, steps, 0)


def _jitter(rows: FloatArray, steps: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Add uniform noise of up to half a rounding step in either direction, to undo rounding."""
    return rows + (rng.random(rows.shape) - 0.5) * steps
