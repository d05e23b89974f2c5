"""Rows as directions. Between rows of length 1, half the squared distance is 1 - cosine."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from speciate.clustering.data.block import Block, is_sparse

METRICS = ("euclidean", "cosine")
#: The `Scaling.unit` that halves squared distances.
UNIT = math.sqrt(0.5)


def directions(block: Block) -> Block:
    """Return the rows at length 1. Rows of zeros get no weight."""
    values, lengths = block.values, _lengths(block.values)
    if not np.isfinite(lengths).all():
        row = block.start + int(np.isfinite(lengths).argmin())
        raise ValueError(f'row {row} holds NaN or infinity, and metric="cosine" needs whole rows')
    blank = lengths == 0
    lengths[blank] = 1
    # Embeddings often come at length 1, and then need no copy.
    if abs(lengths - 1).max() > 8 * np.finfo(values.dtype).eps:
        if is_sparse(values):
            values = values.copy()
            values.data /= np.repeat(lengths, np.diff(values.indptr))
        else:
            values = values / lengths.astype(values.dtype)[:, None]
    weights = np.where(blank, 0.0, 1.0 if block.weights is None else block.weights)
    return replace(block, values=values, weights=weights, blank=blank)


def at_unit_length(points: Any) -> Any:
    """Return centres at length 1. One with no direction gets the first column's."""
    lengths = _lengths(points)
    points = points / np.where(lengths > 0, lengths, 1)[:, None]
    points[lengths == 0, 0] = 1
    return points


@np.errstate(all="ignore")
def _lengths(values: Any) -> Any:
    if is_sparse(values):
        lengths, is_used = np.zeros(values.shape[0]), np.diff(values.indptr) > 0
        sizes = abs(values.data.astype(np.float64))
        lengths[is_used] = np.hypot.reduceat(sizes, values.indptr[:-1][is_used])
        return lengths
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values), dtype=np.float64)
    # Squares overflow and underflow long before lengths do.
    is_extreme = ~((lengths > 1e-15) & (lengths < 1e15))
    lengths[is_extreme] = np.hypot.reduce(abs(values[is_extreme].astype(np.float64)), axis=1)
    return lengths
