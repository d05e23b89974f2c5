"""The mean silhouette, as scikit-learn defines it, of several partitions of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block, is_sparse
from speciate.clustering.data.scaling import Scaling

# Past this many steps, a sample of the rows is scored, each against all: about 0.3 s on one core.
_MOST_STEPS = 2e9
_FEWEST_SCORED = 1_000
_HASHED_COLUMNS = 512


def scaled_rows(values: Any, scaling: Scaling) -> Any:
    """Return rows whose plain distances are those of `values`. Only many columns stay sparse."""
    if not is_sparse(values):
        return scaling.apply(values)
    from scipy.sparse import csr_array

    used, columns = np.unique(values.indices, return_inverse=True)
    cells = values.data * scaling.factor[values.indices]
    rows = csr_array((cells, columns, values.indptr), (values.shape[0], max(len(used), 1)))
    return rows if len(used) > _HASHED_COLUMNS else rows.toarray()


def hashed(rows: Any) -> FloatArray:
    """Return dense rows with nearly the same distances."""
    if not is_sparse(rows):
        return np.asarray(rows)
    entries, rng, (n, d) = rows.tocoo(), np.random.default_rng(0), rows.shape
    cells = entries.data * rng.choice([-1, 1], d)[entries.col]
    places = entries.row.astype(np.intp) * _HASHED_COLUMNS
    places += rng.integers(_HASHED_COLUMNS, size=d)[entries.col]
    return np.bincount(places, cells, n * _HASHED_COLUMNS).reshape(n, -1).astype(np.float64)


def mean_silhouettes(
    rows: Any, weights: FloatArray, partitions: Sequence[Any], n_threads: int | None
) -> FloatArray:
    """Return each partition's score. With gaps, distances are scikit-learn's "nan_euclidean"."""
    n_rows, n_columns = rows.shape
    steps_a_row = rows.size + n_rows * (len(partitions) + 8)
    most = max(int(_MOST_STEPS / steps_a_row), _FEWEST_SCORED)
    scored = np.arange(n_rows)
    shares: Any = weights
    if n_rows > most:
        scored, shares = np.unique(
            even_sample(weights, most, np.random.default_rng(0)), return_counts=True
        )
    labels = np.array(partitions, np.uint32)
    native = Block.of(rows, None, 0, n_threads, np.float64).native
    scores = core.silhouettes(
        native, n_columns, weights, labels, scored.astype(np.uintp), n_threads
    )
    return np.asarray(np.average(scores.reshape(len(scored), -1), axis=0, weights=shares))


def even_sample(weights: FloatArray, size: int, rng: np.random.Generator) -> Any:
    """Return `size` rows that stand for equal weights, by systematic sampling in a random order."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order])
    return order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
