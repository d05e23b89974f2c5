"""A block: consecutive rows in this process's memory, in the layout that Rust reads."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, native_array

#: The codes of float16, int8 and uint8.
WIDENED = "ebB"


@dataclass(frozen=True, slots=True)
class Block:
    """Dense or CSR rows with their weights; `start` is the first one's place among all rows."""

    values: Any
    weights: FloatArray | None
    start: int
    n_threads: int | None
    blank: Any = None
    """Which rows have no direction, if directions are clustered."""

    @classmethod
    def of(
        cls, values: Any, weights: Any, start: int, n_threads: int | None, dtype: DTypeLike
    ) -> "Block":
        """Bring rows of any layout into shape, copying only what must change."""
        if is_sparse(values):
            values = _native_csr(values, dtype)
        elif values.dtype.char in WIDENED and np.dtype(dtype) == np.float32:
            stored = native_array("X", values, values.dtype.char).reshape(-1)
            values = np.empty(values.shape, np.float32)
            bits = stored.view(np.uint16) if stored.dtype.kind == "f" else stored
            core.widen(bits, values.reshape(-1), n_threads)
        else:
            values = native_array("X", values, dtype)
        return cls(values, None if weights is None else checked_weights(weights), start, n_threads)

    def without_blanks(self, labels: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return `labels`, with -1 for each row that has no direction."""
        if self.blank is not None:
            labels[self.blank] = -1
        return labels

    @property
    def native(self) -> Any:
        """The rows as the kernels take them."""
        if not is_sparse(self.values):
            return self.values
        matrix = self.values
        columns = native_array("X", matrix.indices, np.int32)
        return native_array("X", matrix.data, matrix.dtype), columns, matrix.indptr.astype(np.int64)

    def refuse_values(self, otherwise: str) -> NoReturn:
        """Explain a result that is not finite: name the first infinity, or NaN if sparse."""
        sparse = is_sparse(self.values)
        flat = self.values.data if sparse else self.values.reshape(-1)
        for first in range(0, len(flat), 2**22):
            some = flat[first : first + 2**22]
            bad = np.flatnonzero(~np.isfinite(some) if sparse else np.isinf(some))
            if bad.size:
                place = first + int(bad[0])
                row, column = divmod(place, self.values.shape[1])
                if sparse:
                    row = int(np.searchsorted(self.values.indptr, place, side="right")) - 1
                    column = self.values.indices[place]
                what = "NaN" if np.isnan(flat[place]) else "infinity"
                hint = "; a sparse matrix can have no gaps" * (what == "NaN")
                place_name = f"row {self.start + row}, column {column}"
                raise ValueError(f"X contains {what} in {place_name}{hint}")
        raise ValueError(otherwise)


def is_sparse(values: Any) -> bool:
    """Whether `values` is a SciPy sparse matrix, asked without importing SciPy."""
    return hasattr(values, "tocsr")


def densified(values: Any) -> Any:
    """Return a few rows, dense or sparse, as a dense array."""
    return values.toarray() if is_sparse(values) else values


def stacked(first: Any, second: Any) -> Any:
    """Return the rows of `first` above those of `second`, both dense or both sparse."""
    if not is_sparse(first):
        return np.vstack([first, second])
    from scipy.sparse import vstack

    return vstack([first, second], format="csr")


def joined(first: Block, second: Block) -> Block:
    """Return one block with the rows of both."""
    both: Any = first.weights, second.weights
    weights = None if first.weights is None else np.concatenate(both)
    return Block(stacked(first.values, second.values), weights, first.start, first.n_threads)


def checked_weights(weights: Any) -> FloatArray:
    """Return the weights as Rust reads them, refusing any that is negative or not finite."""
    array = native_array("sample_weight", weights)
    if array.size and not (array.min() >= 0 and array.max() < np.inf):
        bad = array[~((array >= 0) & (array < np.inf))][0]
        raise ValueError(f"sample_weight must be finite and not negative, but it holds {bad}")
    return array


def _native_csr(values: Any, dtype: DTypeLike) -> Any:
    matrix = values.tocsr().astype(dtype, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
