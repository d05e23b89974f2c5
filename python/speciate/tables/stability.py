"""How well each cluster survives when the rows are drawn again (Hennig, 2007)."""

from dataclasses import replace
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.fit import search_from

MOST_CLUSTERS = 100
_RESAMPLES = 20
_ROWS, _ROWS_OF_EACH_CLUSTER = 2_000, 30
# Wide rows and many clusters get fewer resamples, down to a quarter.
_MOST_STEPS = 2e7


def stabilities(
    problem: Problem,
    values: FloatArray,
    weights: FloatArray | None,
    centres: FloatArray,
    labels: Any,
    seed: int,
) -> list[float | None]:
    """Return each cluster's mean Jaccard similarity to its best match in fits of resampled rows.

    A large table stands as a weighted sample of its rows, in which small clusters are kept whole.
    """
    rng, k = np.random.default_rng(seed), len(centres)
    if k > MOST_CLUSTERS:
        return [None] * k
    labels = labels if weights is None else np.where(weights > 0, labels, -1)
    sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
    chances = np.minimum(
        np.maximum(_ROWS / sizes.sum(), _ROWS_OF_EACH_CLUSTER / np.maximum(sizes, 1)), 1
    )
    rows = np.flatnonzero(
        rng.random(len(labels), np.float32) < np.append(chances, 0).astype(np.float32)[labels]
    )
    values, labels = values[rows], labels[rows]
    weights = (1 if weights is None else weights[rows]) / chances[labels]
    sample = problem.on(values, None).rows
    effort = replace(Effort.named("fast"), refills=0, finish_passes=8)
    count = int(np.clip(_MOST_STEPS / (values.size * k), _RESAMPLES / 4, _RESAMPLES))
    total = np.zeros(k)
    for _ in range(count):
        drawn = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
        again = problem.on(values[drawn > 0], (weights * drawn)[drawn > 0])
        found = search_from(again, k, effort, int(rng.integers(2**63)), Progress(), centres)
        others = problem.centres(found.cluster_centers_).nearest(sample)
        both = np.bincount(labels * k + others, weights, k * k).reshape(k, k)
        either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
        total += (both / np.where(either > 0, either, 1)).max(axis=1)
    return [
        float(share) if size else None for share, size in zip(total / count, sizes, strict=True)
    ]
