"""The final assignment of rows to clusters. The label -1 marks a row that has no cluster."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.kmeans.assignment import Assignment, assign
from speciate.clustering.kmeans.centres import Centres
from speciate.clustering.kmeans.problem import Problem


class Membership(NamedTuple):
    """The centres and per-cluster totals, and each row's cluster and distance to its centre."""

    assignment: Assignment
    labels: NDArray[np.int32]
    squared_distances: FloatArray


def sum_by_cluster(
    labels: NDArray[np.int32], k: int, values: FloatArray | None = None
) -> NDArray[Any]:
    """Sum `values` over the rows of each of `k` clusters, or count the rows. Skip the label -1."""
    return np.bincount(labels + 1, values, k + 1)[1:]


def assign_to_nearest(problem: Problem, values: FloatArray, points: FloatArray) -> Membership:
    """Assign each row of `values` to the nearest of the centres in `points`."""
    centres = Centres(points.astype(np.float64), problem.scaling)
    has_missing = problem.columns.has_missing
    assignment = assign(problem.rows, centres, has_missing, has_missing)
    rows = Block(values, None, 0, problem.rows.n_threads)
    return Membership(assignment, *centres.nearest_with_squared_distances(rows))


def assign_to_labels(
    nearest: Assignment, values: FloatArray, weights: FloatArray | None, labels: NDArray[np.int32]
) -> Membership:
    """Recompute the totals and distances for `labels` that need not be the nearest centres."""
    points, factor = nearest.centres.points, nearest.centres.scaling.factor
    k, n_coordinates = points.shape
    weights = np.ones(len(values)) if weights is None else weights
    squared_distances = np.zeros(len(values))
    observed_weights = np.empty(points.shape)
    for column in range(n_coordinates):
        offsets = (values[:, column] - points[labels, column]) * factor[column]
        squared_distances += np.nan_to_num(np.square(offsets))
        observed_weights[:, column] = sum_by_cluster(labels, k, weights * ~np.isnan(offsets))
    totals = nearest.totals._replace(
        weights=sum_by_cluster(labels, k, weights),
        inertia=sum_by_cluster(labels, k, weights * squared_distances),
        cell_weights=observed_weights,
    )
    return Membership(nearest._replace(totals=totals), labels, squared_distances)
