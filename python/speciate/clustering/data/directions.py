"""Normalisation for the cosine metric. For unit vectors, |x - y|^2 / 2 = 1 - cos(x, y)."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._messages import option
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block, Matrix, is_sparse

METRICS = ("euclidean", "cosine")


def normalise_rows(block: Block) -> Block:
    """Normalise each row to length 1. Mark rows of all zeros or all NaN `blank`, with weight 0."""
    values = block.values
    norms = _row_norms(values, block.n_threads)
    nonfinite_rows = np.flatnonzero(~np.isfinite(norms))
    for row in nonfinite_rows:
        if is_sparse(values) or not np.isnan(values[row]).all():
            raise ValueError(
                f"Row {block.start + row} contains NaN or infinity, "
                f"but {option('metric', 'cosine')} needs finite values."
            )
    norms[nonfinite_rows] = 0
    is_blank = norms == 0
    norms[is_blank] = 1
    # Embeddings are often normalised already, and then need no copy.
    if nonfinite_rows.size or abs(norms - 1).max() > 8 * np.finfo(values.dtype).eps:
        if is_sparse(values):
            values = values.copy()
            values.data /= np.repeat(norms, np.diff(values.indptr))
        else:
            normalised = np.empty(values.shape, values.dtype)
            core.divide_rows(values, norms, normalised.reshape(-1), block.n_threads)
            normalised[nonfinite_rows] = 0
            values = normalised
    weights = np.where(is_blank, 0.0, 1.0 if block.weights is None else block.weights)
    return replace(block, values=values, weights=weights, blank=is_blank)


def normalise_centres(centres: NDArray[Any], n_threads: int | None) -> FloatArray:
    """Return the centres scaled to length 1. A centre of all zeros becomes (1, 0, ..., 0)."""
    norms = _row_norms(np.ascontiguousarray(centres), n_threads)
    normalised: FloatArray = centres / np.where(norms > 0, norms, 1)[:, None]
    normalised[norms == 0, 0] = 1
    return normalised


def _row_norms(values: Matrix, n_threads: int | None) -> FloatArray:
    if not is_sparse(values):
        return core.row_norms(values, n_threads)
    norms = np.zeros(values.shape[0])
    has_entries = np.diff(values.indptr) > 0
    with np.errstate(all="ignore"):
        magnitudes = abs(values.data.astype(np.float64))
        norms[has_entries] = np.hypot.reduceat(magnitudes, values.indptr[:-1][has_entries])
    return norms
