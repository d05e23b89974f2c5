"""Cluster centres, and the distances from rows to them, as `predict` and `transform` need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, aligned
from speciate.clustering.data.block import Block, Labels
from speciate.clustering.data.rows import LocalRows, RowResults, Rows
from speciate.clustering.data.scaling import Scaling

DISTANCE_OVERFLOWS = (
    "Some rows are so far from the centres that their squared distance overflows. "
    "Remove extreme values, or rescale the data."
)


@dataclass(frozen=True, slots=True)
class Centres:
    """Cluster centres, with the scaling that defines the distances to them."""

    points: FloatArray  # (k, n_columns), in the data's units
    scaling: Scaling

    def nearest(self, rows: Rows) -> RowResults:
        """Return the index of each row's nearest centre."""
        return rows.map_blocks(self._label_block, np.int32)

    def distances(self, rows: Rows) -> RowResults:
        """Return distances of shape (n_rows, k): Euclidean after scaling, or 1 - cosine."""
        return rows.map_blocks(self._block_distances, rows.dtype, len(self.points))

    def nearest_with_squared_distances(self, block: Block) -> tuple[Labels, FloatArray]:
        """Return each row's nearest centre, and its squared distance in internal units."""
        squared_distances = np.empty(block.values.shape[0])
        return self._label_block(block, squared_distances), squared_distances

    def for_rust(self, block: Block) -> "core._RowsAndCentres":
        """Return the tuple (rows, centres, origin, factor) that Rust's distance functions take."""
        # Arrays that were sent to a Dask worker may arrive misaligned.
        origin, factor = aligned(self.scaling.origin), aligned(self.scaling.factor)
        return block.for_rust(), aligned(self.points), origin, factor

    def _label_block(self, block: Block, squared_distances: FloatArray | None = None) -> Labels:
        """Return each row's nearest centre. Fill `squared_distances` too, if it is passed."""
        labels = np.empty(block.values.shape[0], np.int32)
        output = np.empty(0) if squared_distances is None else squared_distances  # empty: skip
        is_finite = core.label(self.for_rust(block), labels, output, block.n_threads)
        if not is_finite:
            block.raise_not_finite(DISTANCE_OVERFLOWS)
        return block.unlabel_blank_rows(labels)

    def _block_distances(self, block: Block) -> NDArray[Any]:
        """Return each row's distance to every centre. For cosine, a `blank` (zero) row gets 1."""
        distances = np.empty((block.values.shape[0], len(self.points)), block.values.dtype)
        output = distances.reshape(-1)
        is_finite = core.transform(self.for_rust(block), self.scaling.unit, output, block.n_threads)
        if not is_finite:
            block.raise_not_finite(DISTANCE_OVERFLOWS)
        if block.blank is not None:  # The metric is cosine, and Rust returned sqrt(1 - cosine).
            distances *= distances
            distances[block.blank] = 1
        return distances


def match_centres(old: NDArray[Any], new: NDArray[Any], scaling: Scaling) -> NDArray[np.intp]:
    """Return an `order` such that `new[order[i]]` is the centre that corresponds to `old[i]`.

    The matching is greedy: each round pairs the centres that are mutual nearest neighbours.
    """

    def nearest(points: FloatArray, candidates: FloatArray) -> Labels:
        rows = LocalRows(points, weights=None, n_threads=None, dtype=np.dtype(np.float64))
        return np.asarray(Centres(candidates, scaling).nearest(rows))

    old, new = old.astype(np.float64), new.astype(np.float64)
    order = np.empty(len(old), np.intp)
    unmatched_old, unmatched_new = np.arange(len(old)), np.arange(len(new))
    for _ in range(50):  # Only nearly equal centres need more rounds, and then any order will do.
        if not unmatched_old.size:
            break
        nearest_new = nearest(old[unmatched_old], new[unmatched_new])
        nearest_old = nearest(new[unmatched_new], old[unmatched_old])
        is_mutual = nearest_old[nearest_new] == np.arange(len(unmatched_old))
        order[unmatched_old[is_mutual]] = unmatched_new[nearest_new[is_mutual]]
        unmatched_old = unmatched_old[~is_mutual]
        unmatched_new = np.delete(unmatched_new, nearest_new[is_mutual])
    order[unmatched_old] = unmatched_new
    return order
