"""The assignment step of k-means: label each row, and accumulate totals for each cluster."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block, Labels
from speciate.clustering.data.rows import RowResults, Rows
from speciate.clustering.kmeans.centres import DISTANCE_OVERFLOWS, Centres


class ClusterTotals(NamedTuple):
    """Totals for each of the k clusters. Distances are squared, and in internal units."""

    weights: FloatArray
    inertia: FloatArray
    farthest_distance: FloatArray
    farthest_row: NDArray[np.uintp]
    means: FloatArray  # (k, n_columns), in the data's units; (k, 0) unless they were requested
    cell_weights: FloatArray  # the weight behind each entry of `means`; (k, 1) if none is missing
    labels: list[Labels]  # one array for each block; empty for Dask input


class Assignment(NamedTuple):
    """The result of assigning every row to its nearest centre."""

    rows: Rows
    centres: Centres
    totals: ClusterTotals

    @property
    def inertia(self) -> float:
        """The weighted sum of squared distances, in internal units."""
        return float(self.totals.inertia.sum())

    def labels(self) -> RowResults:
        """Return the cluster of each row. For Dask input the result is lazy."""
        if self.rows.is_lazy:
            return self.centres.nearest(self.rows)
        parts = self.totals.labels
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def assign(
    rows: Rows, centres: Centres, with_means: bool = False, has_missing: bool = False
) -> Assignment:
    """Assign each row to its nearest centre, in one pass. With `has_missing`, means skip NaN."""
    keep_labels = not rows.is_lazy  # Labels of Dask rows are computed later, on demand.
    task = partial(_assign_block, centres, with_means, has_missing, keep_labels)
    return Assignment(rows, centres, rows.reduce(task, _merge_totals))


def _assign_block(
    centres: Centres, with_means: bool, has_missing: bool, keep_labels: bool, block: Block
) -> ClusterTotals:
    """Assign a block's rows to their nearest centres, and return the totals of each cluster."""
    labels = np.empty(block.values.shape[0], np.int32)
    weights, inertia, max_distance, farthest_row, means, cell_weights = core.assign(
        centres.for_rust(block), block.weights, labels, with_means, has_missing, block.n_threads
    )
    if not math.isfinite(inertia.sum()):
        block.raise_not_finite(DISTANCE_OVERFLOWS)
    farthest_row += block.start  # each cluster's farthest row, as an index into all the rows
    means = means.reshape(len(weights), means.size // len(weights))
    # The weight behind each entry of `means` is the cluster's, unless values are missing.
    cell_weights = cell_weights.reshape(means.shape) if cell_weights.size else weights[:, None]
    kept = [block.unlabel_blank_rows(labels)] if keep_labels else []
    return ClusterTotals(weights, inertia, max_distance, farthest_row, means, cell_weights, kept)


def _merge_totals(first: ClusterTotals, second: ClusterTotals) -> ClusterTotals:
    """Combine the totals of two consecutive blocks. `cell_weights` weight each entry of `means`."""
    cell_weights = first.cell_weights + second.cell_weights
    second_fraction = second.cell_weights / np.where(cell_weights > 0, cell_weights, 1)
    means = first.means + second_fraction * (second.means - first.means)
    is_second_farther = second.farthest_distance > first.farthest_distance
    return ClusterTotals(
        first.weights + second.weights,
        first.inertia + second.inertia,
        np.where(is_second_farther, second.farthest_distance, first.farthest_distance),
        np.where(is_second_farther, second.farthest_row, first.farthest_row),
        np.where(second_fraction == 1, second.means, means),
        cell_weights,
        first.labels + second.labels,  # joins two lists of arrays
    )
