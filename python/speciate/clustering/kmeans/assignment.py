"""The assignment step: give each row to a cluster, and sum up the clusters.

A fit's `labels_` and `inertia_` come from here. `predict` does not: it asks `Centres`, row by row.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.data.rows import Rows
from speciate.clustering.kmeans.centres import TOO_FAR, Centres


class ClusterTotals(NamedTuple):
    """What one pass learns about each cluster. Distances are squared, in the kernels' space."""

    weights: FloatArray
    inertia: FloatArray
    farthest_distance: FloatArray
    farthest_row: NDArray[np.uintp]
    means: FloatArray
    """In the user's units; without columns unless asked for."""
    cell_weights: FloatArray
    """The weight behind each of the means; one column stands for all if there are no gaps."""
    labels: list[NDArray[np.int32]]
    """An array a block; none where the rows are lazy."""


class Assignment(NamedTuple):
    """Rows that have been shared out among centres."""

    rows: Rows
    centres: Centres
    totals: ClusterTotals

    @property
    def inertia(self) -> float:
        """The weighted sum of squared distances, in the kernels' space."""
        return float(self.totals.inertia.sum())

    def labels(self) -> Any:
        """Return each row's cluster; lazily where the rows are lazy."""
        if self.rows.lazy:
            return self.centres.nearest(self.rows)
        parts = self.totals.labels
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def assign(
    rows: Rows, centres: Centres, with_means: bool = False, with_gaps: bool = False
) -> Assignment:
    """Give each row to its nearest centre, in one pass. Means need to know of any gaps."""
    task = partial(_assign_block, centres=centres, means=(with_means, with_gaps), lazy=rows.lazy)
    return Assignment(rows, centres, rows.reduce(task, _merge))


def _assign_block(
    block: Block, centres: Centres, means: tuple[bool, bool], lazy: bool
) -> ClusterTotals:
    labels = np.empty(block.values.shape[0], np.int32)
    weights, inertia, distance, row, found, cells = core.assign(
        centres.paired_with(block), block.weights, labels, *means, block.n_threads
    )
    if not math.isfinite(inertia.sum()):
        block.refuse_values(TOO_FAR)
    row += block.start
    labels = block.without_blanks(labels)
    found = found.reshape(len(weights), found.size // len(weights))
    cells = cells.reshape(found.shape) if cells.size else weights[:, None]
    return ClusterTotals(weights, inertia, distance, row, found, cells, [] if lazy else [labels])


def _merge(first: ClusterTotals, second: ClusterTotals) -> ClusterTotals:
    cells = first.cell_weights + second.cell_weights
    share = second.cell_weights / np.where(cells > 0, cells, 1)
    farther = second.farthest_distance > first.farthest_distance
    return ClusterTotals(
        first.weights + second.weights,
        first.inertia + second.inertia,
        np.where(farther, second.farthest_distance, first.farthest_distance),
        np.where(farther, second.farthest_row, first.farthest_row),
        np.where(share == 1, second.means, first.means + share * (second.means - first.means)),
        cells,
        first.labels + second.labels,
    )
