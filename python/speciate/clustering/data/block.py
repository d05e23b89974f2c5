"""A block of consecutive rows in the layout that Rust reads, and helpers for matrices."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, native_array

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix
    from typing_extensions import TypeIs

SparseMatrix: TypeAlias = "csr_array[Any] | csr_matrix[Any]"
#: Dense or sparse rows in memory, of shape (n_rows, n_columns).
Matrix: TypeAlias = "NDArray[Any] | SparseMatrix"
#: A cluster index for each row. It is -1 for a row that is not clustered.
Labels: TypeAlias = NDArray[np.int32]

#: The NumPy type codes of float16, int8 and uint8, which are converted to float32.
SMALL_TYPE_CODES = "ebB"
#: The search for an invalid value reads this many values at a time, to limit its memory.
_VALUES_PER_SCAN = 2**22


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive dense or CSR rows, with their sample weights."""

    values: Any
    """A C-ordered array or a CSR matrix, of shape (n_rows, n_columns)."""
    weights: FloatArray | None
    start: int
    """The index of the block's first row in the whole data set."""
    n_threads: int | None
    blank: NDArray[np.bool_] | None = None
    """Marks the rows that cannot be clustered: all NaN, or all zero under the cosine metric."""

    @classmethod
    def from_matrix(
        cls,
        values: Matrix,
        weights: ArrayLike | None,
        start: int,
        n_threads: int | None,
        dtype: DTypeLike,
    ) -> "Block":
        """Convert rows to `dtype` and to the layout that Rust reads. Copy them only if needed."""
        if is_sparse(values):
            values = _canonical_csr(values, dtype)
        elif values.dtype.char in SMALL_TYPE_CODES and np.dtype(dtype) == np.float32:
            source = native_array("X", values, values.dtype.char).reshape(-1)
            if source.dtype.kind == "f":
                source = source.view(np.uint16)  # Rust takes float16 as its raw bits.
            values = np.empty(values.shape, np.float32)
            core.to_float32(source, values.reshape(-1), n_threads)
        else:
            values = native_array("X", values, dtype)
        return cls(values, None if weights is None else checked_weights(weights), start, n_threads)

    def unlabel_blank_rows(self, labels: Labels) -> Labels:
        """Set the label of each row that cannot be clustered to -1, in place."""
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


def concatenate_blocks(first: Block, second: Block) -> Block:
    """Return one block with the rows and weights of both."""
    weights = None
    if first.weights is not None and second.weights is not None:
        weights = np.concatenate([first.weights, second.weights])
    return Block(stack_rows(first.values, second.values), weights, first.start, first.n_threads)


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


def _canonical_csr(values: SparseMatrix, dtype: DTypeLike) -> SparseMatrix:
    """Return a CSR matrix with sorted indices and no duplicates, without changing `values`."""
    matrix = values.tocsr().astype(np.dtype(dtype), copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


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
