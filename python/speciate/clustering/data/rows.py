"""The rows of a data set, which are processed block by block."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, native_array
from speciate.clustering.data.block import Block, Matrix, checked_weights, is_sparse, to_dense
from speciate.clustering.data.directions import normalise_rows

Result = TypeVar("Result")
DaskArray: TypeAlias = Any  # Dask is optional and mostly untyped.
InputArray: TypeAlias = "Matrix | DaskArray"  # the data to cluster, of shape (n_rows, n_columns)
RowResults: TypeAlias = Any  # one entry for each row: a lazy array for Dask input, otherwise NumPy

SMALL_TYPE_CODES = "ebB"  # the NumPy codes of float16, int8 and uint8, which are read as float32
_VALUES_PER_BLOCK = 2**22  # the approximate size of a block, if an array is converted in blocks
_ROWS_PER_PAGE = 64  # Rust's search for many columns needs blocks of a multiple of this many rows.


class Rows(Protocol):
    """Rows in memory, in a memory-mapped file or in a Dask array."""

    n_rows: int
    n_columns: int
    dtype: np.dtype[Any]
    n_threads: int | None
    is_sparse: bool
    is_lazy: bool  # true for Dask, where `map_blocks` returns an array that is not yet computed

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Run `task` on every non-empty block, and merge the results in row order."""

    def map_blocks(
        self, task: Callable[[Block], ArrayLike | None], dtype: DTypeLike, *width: int
    ) -> RowResults:
        """Run `task` on every block, and stack the results to the shape (n_rows, *width)."""

    def take(self, indices: NDArray[np.intp]) -> NDArray[Any]:
        """Return the rows at `indices` as a dense array."""

    def in_memory(self) -> "LocalRows":
        """Return all the rows, gathered in this process."""


class LocalRows:
    """The `Rows` of a dense array, a memory-mapped array or a sparse matrix."""

    is_lazy = False

    def __init__(
        self,
        X: Matrix,
        weights: FloatArray | None,
        n_threads: int | None,
        dtype: np.dtype[Any],
        cosine: bool = False,
    ) -> None:
        self.n_rows: int = X.shape[0]
        self.n_columns: int = X.shape[1]
        self.dtype = dtype
        self.is_sparse = is_sparse(X)
        self.n_threads = n_threads
        self._raw_values = X
        self._raw_weights = weights
        self._cosine = cosine
        # A converted copy of a large array might not fit in memory, so it is made block by block.
        self._is_blockwise = False
        if not is_sparse(X) and X.size > _VALUES_PER_BLOCK:
            is_ready_for_rust = X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned
            is_converted_file = isinstance(X, np.memmap) and not is_ready_for_rust
            self._is_blockwise = cosine or X.dtype.char in SMALL_TYPE_CODES or is_converted_file

    @cached_property
    def single_block(self) -> Block:
        """All the rows as one block, which may be a converted copy."""
        values, weights = self._raw_values, self._raw_weights
        return read_block(values, weights, 0, self.n_threads, self.dtype, self._cosine)

    @cached_property
    def weights(self) -> FloatArray | None:
        """The row weights, or None if all are 1. For cosine, a row with no direction has 0."""
        if not self._is_blockwise:
            return self.single_block.weights
        is_weighted = self._cosine or self._raw_weights is not None
        return self.map_blocks(lambda block: block.weights, np.float64) if is_weighted else None

    def in_memory(self) -> "LocalRows":
        """Return these rows, which are in this process already."""
        return self

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks in row order."""
        if not self._is_blockwise:
            yield self.single_block
            return
        # Rust's search for many columns stores rows in pages, so a block must hold whole pages.
        block_rows = (_VALUES_PER_BLOCK // self.n_columns // _ROWS_PER_PAGE + 1) * _ROWS_PER_PAGE
        for start in range(0, self.n_rows, block_rows):
            rows = slice(start, start + block_rows)
            values = self._raw_values[rows]
            weights = None if self._raw_weights is None else self._raw_weights[rows]
            yield read_block(values, weights, start, self.n_threads, self.dtype, self._cosine)

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Run `task` on every block, and merge the results in a binary tree to limit copying."""
        stack: list[Result] = []
        for n_blocks, block in enumerate(self.blocks(), 1):
            stack.append(task(block))
            # Keep one partial result for each 1 bit of the count, as a binary counter does.
            while len(stack) > n_blocks.bit_count():
                stack[-2:] = [merge(*stack[-2:])]
        while len(stack) > 1:
            stack[-2:] = [merge(*stack[-2:])]
        return stack[0]

    def map_blocks(
        self, task: Callable[[Block], ArrayLike | None], dtype: DTypeLike, *width: int
    ) -> RowResults:
        """Run `task` on every block, and stack the results to the shape (n_rows, *width)."""
        if not self._is_blockwise:
            return task(self.single_block)
        results = np.empty((self.n_rows, *width), dtype)
        for block in self.blocks():
            results[block.start : block.start + block.values.shape[0]] = task(block)
        return results

    def take(self, indices: NDArray[np.intp]) -> NDArray[Any]:
        """Return the rows at `indices` as a dense array."""
        values = self._raw_values if self._is_blockwise else self.single_block.values
        return np.asarray(to_dense(values[indices]), self.dtype)


def read_block(
    values: Matrix,
    weights: ArrayLike | None,
    start: int,
    n_threads: int | None,
    dtype: DTypeLike,
    cosine: bool,
) -> Block:
    """Convert rows to `dtype` and Rust's layout, copying only if needed. Normalise if `cosine`."""
    if is_sparse(values):
        values = values.tocsr().astype(np.dtype(dtype), copy=False)
        if not values.has_canonical_format:  # Rust needs sorted indices without duplicates.
            values = values.copy()
            values.sum_duplicates()
    elif values.dtype.char in SMALL_TYPE_CODES and np.dtype(dtype) == np.float32:
        source = native_array("X", values, values.dtype.char).reshape(-1)
        if source.dtype.kind == "f":
            source = source.view(np.uint16)  # Rust takes float16 as its raw bits.
        values = np.empty(values.shape, np.float32)
        core.to_float32(source, values.reshape(-1), n_threads)  # from float16, int8 or uint8
    else:
        values = native_array("X", values, dtype)
    block = Block(values, None if weights is None else checked_weights(weights), start, n_threads)
    return normalise_rows(block) if cosine else block
