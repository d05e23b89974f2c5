"""A block of consecutive rows in the layout that Rust reads, and helpers for matrices."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, native_array

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix
    from typing_extensions import TypeIs

SparseMatrix: TypeAlias = "csr_array[Any] | csr_matrix[Any]"
Matrix: TypeAlias = "NDArray[Any] | SparseMatrix"  # in memory, of shape (n_rows, n_columns)
Labels: TypeAlias = NDArray[np.int32]  # each row's cluster, or -1 if the row is not clustered

_VALUES_PER_SCAN = 2**22  # limits the memory of the search for an invalid value


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive dense or CSR rows, with their sample weights."""

    values: Any  # a C-ordered array or a CSR matrix, of shape (n_rows, n_columns)
    weights: FloatArray | None
    start: int  # the index of the block's first row in the whole data set
    n_threads: int | None
    blank: NDArray[np.bool_] | None = None  # rows not to cluster: all NaN, or (cosine) all zero

    def unlabel_blank_rows(self, labels: Labels) -> Labels:
        """Label `blank` rows (all missing, or all zero for cosine) -1, for no cluster, in place."""
        if self.blank is not None:
            labels[self.blank] = -1
        return labels

    def for_rust(self) -> "core._Rows":
        """Return the dense array, or the (data, indices, indptr) of the CSR matrix."""
        matrix: Matrix = self.values
        if not is_sparse(matrix):
            return matrix
        indices = native_array("X", matrix.indices, np.int32)
        return native_array("X", matrix.data, matrix.dtype), indices, matrix.indptr.astype(np.int64)

    def raise_not_finite(self, overflow_message: str) -> NoReturn:
        """Raise a ValueError that explains why a result computed from this block is not finite.

        It gives the position of the first infinity, or of the first NaN in a sparse matrix. If
        there is none, the cause is an overflow, and the error has `overflow_message`.
        """
        matrix: Matrix = self.values
        flat = matrix.data if is_sparse(matrix) else matrix.reshape(-1)
        for offset in range(0, len(flat), _VALUES_PER_SCAN):
            part = flat[offset : offset + _VALUES_PER_SCAN]
            invalid = np.flatnonzero(~np.isfinite(part) if is_sparse(matrix) else np.isinf(part))
            if not invalid.size:
                continue
            index = offset + int(invalid[0])
            row, column = divmod(index, matrix.shape[1])
            if is_sparse(matrix):
                row = int(np.searchsorted(matrix.indptr, index, side="right")) - 1
                column = matrix.indices[index]
            position = f"row {self.start + row}, column {column}"
            if np.isnan(flat[index]):
                raise ValueError(
                    f"X contains NaN in {position}. A sparse matrix cannot have missing values."
                )
            raise ValueError(f"The data contain infinity in {position}. Remove or replace it.")
        raise ValueError(overflow_message)


def checked_weights(weights: ArrayLike) -> FloatArray:
    """Return sample weights as a float64 array. Reject any that is negative or not finite."""
    array = native_array("sample_weight", weights)
    if array.size and not (array.min() >= 0 and array.max() < np.inf):
        invalid = array[~((array >= 0) & (array < np.inf))][0]
        raise ValueError(f"sample_weight must be finite and non-negative, but contains {invalid}.")
    return array


def is_sparse(values: object) -> "TypeIs[SparseMatrix]":
    """Say whether `values` is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(values, "tocsr")


def to_dense(values: Matrix) -> NDArray[Any]:
    """Return dense or sparse rows as a dense array."""
    return values.toarray() if is_sparse(values) else values


def stack_rows(first: Matrix, second: Matrix) -> Matrix:
    """Stack two dense arrays, or two sparse matrices, vertically."""
    both: list[Any] = [first, second]
    if not is_sparse(first):
        return np.vstack(both)
    from scipy.sparse import vstack

    return vstack(both, format="csr")


def one_blas_thread() -> AbstractContextManager[object]:
    """Return a context in which BLAS uses one thread, so that matrix products are reproducible.

    The rounding of BLAS depends on its thread count, and its idle threads waste processor time.
    """
    limiter: AbstractContextManager[object] = _thread_controller().limit(limits=1, user_api="blas")
    return limiter


@cache
def _thread_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
