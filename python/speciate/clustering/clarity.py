"""Whether clusters are in the data, or only cut out of one cloud."""

import math
from typing import Any

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.projection import one_blas_thread
from speciate.clustering.summary import Summary

_MIN_ROWS = 1_000
_ROWS_PER_CLUSTER = 40


def judge_clusters(
    summary: Summary, centres: FloatArray, score: float, seed: int
) -> tuple[bool, str]:
    """Return whether the search's `centres`, of silhouette `score`, are clear clusters, and why.

    K-means scores well on any cloud of few dimensions, so the score must beat such a cloud's.
    It scores well on a long tail too, so the rows must also thin out between the clusters.
    """
    rng = np.random.default_rng(seed)
    centres = centres.reshape(-1, summary.values.shape[1])
    k, origin = len(centres), centres.mean(axis=0)
    rows = (
        _some_rows(summary, max(_MIN_ROWS, _ROWS_PER_CLUSTER * k), rng) - origin
    ) * summary.factor
    reference = _featureless_score(rows, k, rng, summary.problem.rows.n_threads)
    # A score varies by about this much between samples of one cloud.
    margin = 0.02 + 0.6 / math.sqrt(len(rows))
    scores = f"the best k, {k}, scores {score:.2f}"
    if score <= reference + margin:
        reason = f"against {reference:.2f} on a featureless cloud"
    elif not _has_valleys(rows, (centres - origin) * summary.factor):
        reason = "but the rows do not thin out between its clusters"
    else:
        return (
            True,
            f"The clusters are clear: {scores}, against {reference:.2f} on a featureless cloud.",
        )
    return False, f"The data show no clear clusters: {scores}, {reason}."


def _some_rows(summary: Summary, most: int, rng: np.random.Generator) -> Any:
    """Up to `most` rows of equal weight, by systematic sampling in a random order."""
    order = rng.permutation(len(summary.values))
    ends = np.cumsum(np.ones(len(order)) if summary.weights is None else summary.weights[order])
    # Weights that are counts may stand for more rows than there are.
    size = min(most, max(len(order), int(ends[-1])))
    return summary.values[order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]]


def _featureless_score(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> float:
    """The better score of k clusters on a uniform and on a normal cloud of the rows' covariance."""
    some = rows[:_MIN_ROWS]
    with one_blas_thread():
        spreads = np.linalg.svd(some - some.mean(axis=0), compute_uv=False)
    factor, shape = spreads / (spreads[0] or 1) + 1e-9, (len(rows), len(spreads))
    seed = int(rng.integers(2**63))
    return max(
        Population(cloud, None, factor, k, 2, seed, None, None, n_threads).best_silhouette()
        for cloud in (rng.random(shape), rng.standard_normal(shape))
    )


def _has_valleys(rows: FloatArray, centres: FloatArray) -> bool:
    """Whether fewer rows lie halfway between neighbouring centres than around the emptier one."""
    with one_blas_thread():
        norms = np.einsum("ij,ij->i", centres, centres)
        pieces = np.array_split(rows, 1 + len(rows) // _MIN_ROWS)
        labels = np.concatenate([(norms - 2 * some @ centres.T).argmin(axis=1) for some in pieces])
    pairs = set()
    for own, centre in enumerate(centres):
        gaps = np.square(centres - centre).sum(axis=1)
        gaps[gaps == 0] = np.inf
        pairs.add(tuple(sorted((own, int(gaps.argmin())))))
    valley = peak = 0
    for first, second in pairs:
        line = centres[second] - centres[first]
        along = ((rows[np.isin(labels, (first, second))] - centres[first]) * line).sum(axis=1)
        counts = np.histogram(along / (line @ line or 1), np.array([-1, 1, 2, 4, 5, 7]) / 6)[0]
        valley, peak = valley + counts[2], peak + min(counts[0], counts[4])
    return peak - valley > 1.5 * math.sqrt(peak + valley)
