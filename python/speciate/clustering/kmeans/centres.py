"""Centres, and the distances from rows to them: all that `predict` and `transform` need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, aligned
from speciate.clustering.data.block import Block
from speciate.clustering.data.rows import Rows
from speciate.clustering.data.scaling import Scaling

TOO_FAR = "X holds values so far from the centres that their squared distance overflows"


@dataclass(frozen=True, slots=True)
class Centres:
    """Centres in the user's units and the scaling under which rows are nearest to them."""

    points: FloatArray
    scaling: Scaling

    def nearest(self, rows: Rows) -> Any:
        """Return each row's nearest centre."""
        return rows.rowwise(self._block_nearest, np.int32)

    def distances(self, rows: Rows) -> Any:
        """Return the distance from each row to every centre: in the scaled space, or 1 - cosine."""
        return rows.rowwise(self._block_distances, rows.dtype, len(self.points))

    def paired_with(self, block: Block) -> Any:
        """Return the first argument of the kernels."""
        # Arrays that have travelled to a Dask worker may arrive misaligned.
        arrays = self.points, self.scaling.origin, self.scaling.factor
        return block.native, *map(aligned, arrays)

    def nearest_with_squares(self, block: Block) -> tuple[NDArray[np.int32], FloatArray]:
        """Return each row's nearest centre, and its squared distance in the kernels' space."""
        squares = np.empty(block.values.shape[0])
        return self._block_nearest(block, squares), squares

    def _block_nearest(self, block: Block, squares: FloatArray | None = None) -> NDArray[np.int32]:
        labels = np.empty(block.values.shape[0], np.int32)
        squares = np.empty(0) if squares is None else squares
        if not core.label(self.paired_with(block), labels, squares, block.n_threads):
            block.refuse_values(TOO_FAR)
        return block.without_blanks(labels)

    def _block_distances(self, block: Block) -> Any:
        distances = np.empty((block.values.shape[0], len(self.points)), block.values.dtype)
        pairing = self.paired_with(block)
        if not core.transform(pairing, self.scaling.unit, distances.reshape(-1), block.n_threads):
            block.refuse_values(TOO_FAR)
        if block.blank is not None:
            distances *= distances
            distances[block.blank] = 1
        return distances
