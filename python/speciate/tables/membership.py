"""A search's clusters in their final order, and where each row stands in them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.kmeans.assignment import Assignment, assign
from speciate.clustering.kmeans.centres import Centres
from speciate.clustering.kmeans.problem import Problem

Membership = tuple[Assignment, NDArray[np.int32], FloatArray]


def by_size(found: Any, weights: FloatArray | None) -> NDArray[np.intp]:
    """Return the clusters from the largest down."""
    points = found.cluster_centers_
    sizes = np.bincount(found.labels_ + 1, weights, len(points) + 1)[1:]
    return np.lexsort([*points.T[::-1], -sizes])


def nearest(problem: Problem, values: FloatArray, points: Any) -> Membership:
    """Return the clusters' totals, and each row's nearest centre and squared distance."""
    centres, has_gaps = (
        Centres(points.astype(np.float64), problem.scaling),
        problem.columns.has_gaps,
    )
    rows = Block(values, None, 0, problem.rows.n_threads)
    return assign(problem.rows, centres, has_gaps, has_gaps), *centres.nearest_with_squares(rows)


def as_labelled(
    final: Assignment, values: FloatArray, weights: FloatArray | None, labels: NDArray[np.int32]
) -> Membership:
    """Return the same for `labels` that size limits have kept from being the nearest."""
    points, factor = final.centres.points, final.centres.scaling.factor
    weights = np.ones(len(values)) if weights is None else weights

    def sums(each: Any) -> Any:
        return np.bincount(labels + 1, weights * each, len(points) + 1)[1:]

    squares, cells = np.zeros(len(values)), np.empty(points.shape)
    for at in range(points.shape[1]):
        offsets = (values[:, at] - points[labels, at]) * factor[at]
        squares += np.nan_to_num(np.square(offsets))
        cells[:, at] = sums(~np.isnan(offsets))
    totals = final.totals._replace(weights=sums(1), inertia=sums(squares), cell_weights=cells)
    return final._replace(totals=totals), labels, squares
