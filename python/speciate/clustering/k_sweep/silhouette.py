"""The mean silhouette, as scikit-learn defines it, of several partitions of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import is_sparse
from speciate.clustering.data.scaling import Scaling

# Past this many steps, a sample of the rows is scored, each against all: about 0.3 s on one core.
_MOST_STEPS = 2e9
_FEWEST_SCORED = 1_000
# Sparse rows are hashed into so many columns, which nearly keeps their distances.
_HASHED_COLUMNS = 512


def scaled_rows(values: Any, scaling: Scaling) -> FloatArray:
    """Return dense rows whose plain distances are those of `values` under `scaling`."""
    if not is_sparse(values):
        return scaling.apply(values)
    entries = values.tocoo()
    used, columns = np.unique(entries.col, return_inverse=True)
    cells, width = entries.data * scaling.factor[entries.col], max(len(used), 1)
    if width > _HASHED_COLUMNS:
        rng, width = np.random.default_rng(0), _HASHED_COLUMNS
        cells *= rng.choice([-1, 1], len(used))[columns]
        columns = rng.integers(width, size=len(used))[columns]
    places = entries.row.astype(np.intp) * width + columns
    return np.bincount(places, cells, values.shape[0] * width).reshape(-1, width).astype(np.float64)


def mean_silhouettes(
    rows: FloatArray, weights: FloatArray, partitions: Sequence[Any], n_threads: int | None
) -> FloatArray:
    """Return each partition's score. With gaps, distances are scikit-learn's "nan_euclidean"."""
    steps_a_row = len(rows) * (rows.shape[1] + len(partitions) + 8)
    most = max(int(_MOST_STEPS / steps_a_row), _FEWEST_SCORED)
    scored = np.arange(len(rows))
    shares: Any = weights
    if len(rows) > most:
        scored, shares = np.unique(
            even_sample(weights, most, np.random.default_rng(0)), return_counts=True
        )
    labels = np.array(partitions, np.uint32)
    scores = core.silhouettes(rows, weights, labels, scored.astype(np.uintp), n_threads)
    return np.asarray(np.average(scores.reshape(len(scored), -1), axis=0, weights=shares))


def even_sample(weights: FloatArray, size: int, rng: np.random.Generator) -> Any:
    """Return `size` rows that stand for equal weights, by systematic sampling in a random order."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order])
    return order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
