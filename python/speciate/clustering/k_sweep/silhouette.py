"""The mean silhouette, as scikit-learn defines it, for several partitions of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.data.block import Matrix, is_sparse
from speciate.clustering.data.rows import read_block
from speciate.clustering.data.scaling import Scaling

_MAX_OPERATIONS = 2e9  # about 0.3 s on one core; above it, only a sample of the rows is scored
_HASHED_COLUMNS = 512


def scale_rows(values: Matrix, scaling: Scaling) -> Matrix:
    """Apply the column `scaling`, so that Euclidean distances are those that k-means minimised.

    Sparse rows are not shifted and lose their unused columns. They become dense if few are left.
    """
    if not is_sparse(values):
        return scaling.transform(values)
    from scipy.sparse import csr_array

    used_columns, indices = np.unique(values.indices, return_inverse=True)
    data = values.data * scaling.factor[values.indices]
    rows = csr_array((data, indices, values.indptr), (values.shape[0], max(len(used_columns), 1)))
    return rows if len(used_columns) > _HASHED_COLUMNS else rows.toarray()


def hash_to_dense(rows: Matrix) -> FloatArray:
    """Make sparse rows dense by signed feature hashing, which roughly preserves distances."""
    if not is_sparse(rows):
        return np.asarray(rows)
    n_rows, n_columns = rows.shape
    entries = rows.tocoo()
    rng = np.random.default_rng(0)
    signed_data = entries.data * rng.choice([-1, 1], n_columns)[entries.col]
    flat_indices = entries.row.astype(np.intp) * _HASHED_COLUMNS
    flat_indices += rng.integers(_HASHED_COLUMNS, size=n_columns)[entries.col]
    sums = np.bincount(flat_indices, signed_data, n_rows * _HASHED_COLUMNS)
    return sums.reshape(n_rows, -1).astype(np.float64)


def mean_silhouettes(
    rows: Matrix, weights: FloatArray, labelings: Sequence[NDArray[Any]], n_threads: int | None
) -> FloatArray:
    """Return the weighted mean silhouette of `rows` for each array of labels in `labelings`.

    With missing values, the distances are scikit-learn's "nan_euclidean".
    """
    n_rows, n_columns = rows.shape
    operations_per_row = rows.size + n_rows * (len(labelings) + 8)
    max_scored = max(int(_MAX_OPERATIONS / operations_per_row), 1_000)
    scored_rows = np.arange(n_rows)
    scored_weights: NDArray[Any] = weights
    if n_rows > max_scored:
        sample = systematic_sample(weights, max_scored, np.random.default_rng(0))
        scored_rows, scored_weights = np.unique(sample, return_counts=True)
    labels = np.array(labelings, np.uint32)
    block = read_block(rows, None, start=0, n_threads=n_threads, dtype=np.float64, cosine=False)
    scores = core.silhouettes(
        block.for_rust(), n_columns, weights, labels, scored_rows.astype(np.uintp), n_threads
    ).reshape(len(scored_rows), -1)
    return np.asarray(np.average(scores, axis=0, weights=scored_weights))


def systematic_sample(weights: FloatArray, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw `size` row indices in proportion to `weights`, by shuffled systematic sampling."""
    order = rng.permutation(len(weights))
    cumulative = np.cumsum(weights[order])
    targets = (np.arange(size) + 0.5) * cumulative[-1] / size
    return np.asarray(order[np.searchsorted(cumulative, targets)])
