"""Each row's final cluster, and its stability. The label -1 marks a row that has no cluster."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.kmeans.assignment import assign
from speciate.clustering.kmeans.centres import Centres
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.fit import solve_problem
from speciate.tables.encoding import TrainingData

_MAX_BOOTSTRAP_CLUSTERS = 100
_MIN_RESAMPLES = 5
_MAX_RESAMPLES = 20
_SAMPLE_ROWS = 2_000
_MIN_SAMPLE_ROWS_PER_CLUSTER = 30
_WORK_BUDGET = 2e7  # The target for n_resamples * n_rows * n_coordinates * k, to limit run time.


class Membership(NamedTuple):
    """Each row's cluster and distance to its centre, and each cluster's totals."""

    centres: FloatArray  # Shape (k, n_coordinates), unscaled.
    labels: NDArray[np.int32]
    squared_distances: FloatArray
    weights: FloatArray  # Shape (k,): the total weight of the cluster's rows.
    observed_weights: FloatArray  # The same for each coordinate, without its missing values.
    inertia: FloatArray  # Shape (k,).


def sum_by_cluster(
    labels: NDArray[np.int32], k: int, values: FloatArray | None = None
) -> NDArray[Any]:
    """Sum `values` over the rows of each of `k` clusters, or count them. Skip -1 (no cluster)."""
    return np.bincount(labels + 1, values, k + 1)[1:]


def assign_to_nearest(data: TrainingData, points: FloatArray) -> Membership:
    """Return each row's nearest centre in `points`, and each cluster's weight and inertia."""
    problem = data.problem
    centres = Centres(points, problem.scaling)
    has_missing = problem.columns.has_missing
    # `with_means` also gives `cell_weights`: each cluster's weight of non-missing cells by column.
    totals = assign(problem.rows, centres, with_means=has_missing, has_missing=has_missing).totals
    rows = Block(data.encoded.values, weights=None, start=0, n_threads=problem.rows.n_threads)
    labels, squared = centres.nearest_with_squared_distances(rows)
    return Membership(points, labels, squared, totals.weights, totals.cell_weights, totals.inertia)


def assign_to_labels(
    data: TrainingData, centres: FloatArray, labels: NDArray[np.int32]
) -> Membership:
    """Return row distances and cluster totals for fixed `labels`, as set under size limits."""
    values, factor = data.encoded.values, data.problem.scaling.factor
    k, n_coordinates = centres.shape
    weights = np.ones(len(values)) if data.row_weights is None else data.row_weights
    squared = np.zeros(len(values))
    observed = np.empty(centres.shape)  # Each cluster's weight of non-missing cells, by column.
    for column in range(n_coordinates):
        offsets = (values[:, column] - centres[labels, column]) * factor[column]
        squared += np.nan_to_num(np.square(offsets))
        observed[:, column] = sum_by_cluster(labels, k, weights * ~np.isnan(offsets))
    totals = sum_by_cluster(labels, k, weights)
    inertia = sum_by_cluster(labels, k, weights * squared)
    return Membership(centres, labels, squared, totals, observed, inertia)


def bootstrap_stability(
    data: TrainingData, membership: Membership, seed: int
) -> list[float | None]:
    """Return each cluster's mean Jaccard similarity to its best match in bootstrap refits.

    See Hennig (2007). The result is None for an empty cluster, and for all clusters if k is large.
    """
    problem, values, weights = data.problem, data.encoded.values, data.row_weights
    centres, labels = membership.centres, membership.labels
    k = len(centres)
    if k > _MAX_BOOTSTRAP_CLUSTERS:
        return [None] * k
    rng = np.random.default_rng(seed)
    labels = labels if weights is None else np.where(weights > 0, labels, -1)  # -1 is no cluster.
    sizes = sum_by_cluster(labels, k)

    # Sample a large table, favouring small clusters, and weight each row by 1 / sampling rate.
    min_rates = _MIN_SAMPLE_ROWS_PER_CLUSTER / np.maximum(sizes, 1)
    rates = np.minimum(np.maximum(_SAMPLE_ROWS / sizes.sum(), min_rates), 1)
    row_rates = np.append(rates, 0).astype(np.float32)[labels]  # Label -1 gets the rate 0.
    rows = np.flatnonzero(rng.random(len(labels), np.float32) < row_rates)
    values, labels = values[rows], labels[rows]
    weights = (1 if weights is None else weights[rows]) / rates[labels]
    sample = problem.with_rows(values, weights=None).rows

    effort = replace(Effort.named("fast"), imputation_rounds=0, max_lloyd_iterations=8)
    n_resamples = int(np.clip(_WORK_BUDGET / (values.size * k), _MIN_RESAMPLES, _MAX_RESAMPLES))
    jaccard_sums = np.zeros(k)
    for _ in range(n_resamples):
        n_draws = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
        resample = problem.with_rows(values[n_draws > 0], (weights * n_draws)[n_draws > 0])
        refit = solve_problem(resample, k, effort, int(rng.integers(2**63)), Progress(), centres)
        refit_labels = problem.centres(refit.cluster_centers_).nearest(sample)
        overlap = np.bincount(labels * k + refit_labels, weights, k * k).reshape(k, k)
        union = overlap.sum(axis=1, keepdims=True) + overlap.sum(axis=0) - overlap
        jaccard_sums += (overlap / np.where(union > 0, union, 1)).max(axis=1)
    means = jaccard_sums / n_resamples
    return [float(mean) if size else None for mean, size in zip(means, sizes, strict=True)]
