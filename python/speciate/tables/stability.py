"""Bootstrap stability of each cluster (Hennig, 2007)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.fit import solve_problem
from speciate.tables.membership import sum_by_cluster

_MAX_CLUSTERS = 100
_MIN_RESAMPLES = 5
_MAX_RESAMPLES = 20
_SAMPLE_ROWS = 2_000
_MIN_SAMPLE_ROWS_PER_CLUSTER = 30
#: The target for n_resamples * n_rows * n_coordinates * k, which limits the run time.
_WORK_BUDGET = 2e7


def bootstrap_stability(
    problem: Problem,
    values: FloatArray,
    weights: FloatArray | None,
    centres: FloatArray,
    labels: NDArray[np.int32],
    seed: int,
) -> list[float | None]:
    """Return each cluster's mean Jaccard similarity to its best match in bootstrap refits.

    The result is None for an empty cluster, and for all clusters if there are too many.
    """
    k = len(centres)
    if k > _MAX_CLUSTERS:
        return [None] * k
    rng = np.random.default_rng(seed)
    labels = labels if weights is None else np.where(weights > 0, labels, -1)
    sizes = sum_by_cluster(labels, k)

    # Sample a large table, favouring small clusters, and weight each row by 1 / sampling rate.
    min_rates = _MIN_SAMPLE_ROWS_PER_CLUSTER / np.maximum(sizes, 1)
    rates = np.minimum(np.maximum(_SAMPLE_ROWS / sizes.sum(), min_rates), 1)
    row_rates = np.append(rates, 0).astype(np.float32)[labels]  # Label -1 gets the rate 0.
    rows = np.flatnonzero(rng.random(len(labels), np.float32) < row_rates)
    values, labels = values[rows], labels[rows]
    weights = (1 if weights is None else weights[rows]) / rates[labels]
    sample = problem.with_rows(values, None).rows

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
