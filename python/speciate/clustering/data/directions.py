"""Rows as directions. Between rows of length 1, half the squared distance is 1 - cosine."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from speciate._core import clustering as core
from speciate.clustering.data.block import Block, is_sparse

METRICS = ("euclidean", "cosine")
#: The `Scaling.unit` that halves squared distances.
UNIT = math.sqrt(0.5)


def directions(block: Block) -> Block:
    """Return the rows at length 1. Rows of zeros, or of nothing but NaN, get no weight."""
    values, lengths = block.values, _lengths(block.values, block.n_threads)
    for row in (unknown := np.flatnonzero(~np.isfinite(lengths))):
        if is_sparse(values) or not np.isnan(values[row]).all():
            where = f"row {block.start + row} holds NaN or infinity"
            raise ValueError(f'{where}, and metric="cosine" needs whole rows')
    lengths[unknown] = 0
    blank = lengths == 0
    lengths[blank] = 1
    # Embeddings often come at length 1, and then need no copy.
    if unknown.size or abs(lengths - 1).max() > 8 * np.finfo(values.dtype).eps:
        if is_sparse(values):
            values = values.copy()
            values.data /= np.repeat(lengths, np.diff(values.indptr))
        else:
            values = np.empty(values.shape, values.dtype)
            core.divide(block.values, lengths, values.reshape(-1), block.n_threads)
            values[unknown] = 0
    weights = np.where(blank, 0.0, 1.0 if block.weights is None else block.weights)
    return replace(block, values=values, weights=weights, blank=blank)


def at_unit_length(points: Any, n_threads: int | None) -> Any:
    """Return centres at length 1. One with no direction gets the first column's."""
    lengths = _lengths(np.ascontiguousarray(points), n_threads)
    points = points / np.where(lengths > 0, lengths, 1)[:, None]
    points[lengths == 0, 0] = 1
    return points


def _lengths(values: Any, n_threads: int | None) -> Any:
    if not is_sparse(values):
        return core.lengths(values, n_threads)
    lengths, is_used = np.zeros(values.shape[0]), np.diff(values.indptr) > 0
    with np.errstate(all="ignore"):
        sizes = abs(values.data.astype(np.float64))
        lengths[is_used] = np.hypot.reduceat(sizes, values.indptr[:-1][is_used])
    return lengths
