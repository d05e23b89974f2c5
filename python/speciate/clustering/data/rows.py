"""All the rows of a data set, wherever they lie, as blocks that tasks visit."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from speciate.clustering.data.block import Block, densified, is_sparse
from speciate.clustering.data.directions import directions

Result = TypeVar("Result")

# A memory-mapped array of another type or order is converted this many values at a time.
_CONVERTED_VALUES = 2**23


class Rows(Protocol):
    """Rows in memory, in a mapped file or on a Dask cluster."""

    n_rows: int
    n_columns: int
    dtype: np.dtype[Any]
    n_threads: int | None
    sparse: bool
    lazy: bool
    """Whether results with an entry a row stay where the rows lie, not yet computed."""

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Run `task` on every block that has rows, and merge the results in the rows' order."""

    def rowwise(self, task: Callable[[Block], Any], dtype: DTypeLike, *width: int) -> Any:
        """Stack the arrays, with an entry or `width` of them a row, that `task` gives."""

    def take(self, indices: Any) -> Any:
        """Return a few rows as a dense array."""


class LocalRows:
    """A dense array, a memory-mapped one or a sparse matrix."""

    lazy = False

    def __init__(
        self,
        X: Any,
        weights: Any,
        n_threads: int | None,
        dtype: np.dtype[Any],
        cosine: bool = False,
    ) -> None:
        self._cosine = cosine
        self.n_rows, self.n_columns = X.shape
        self.dtype = dtype
        self.sparse = is_sparse(X)
        self.n_threads = n_threads
        # Converting a mapped file whole could take more memory than there is.
        self._piecewise = isinstance(X, np.memmap) and not (
            X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned
        )
        self._whole = (
            Block(X, weights, 0, n_threads)
            if self._piecewise
            else read_block(X, weights, 0, n_threads, dtype, cosine)
        )

    def _blocks(self) -> Iterator[Block]:
        if not self._piecewise:
            yield self._whole
            return
        values, weights = self._whole.values, self._whole.weights
        height = max(1, _CONVERTED_VALUES // self.n_columns)
        for start in range(0, self.n_rows, height):
            rows = slice(start, start + height)
            some = None if weights is None else weights[rows]
            yield read_block(values[rows], some, start, self.n_threads, self.dtype, self._cosine)

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """See `Rows.reduce`."""
        return reduce(merge, map(task, self._blocks()))

    def rowwise(self, task: Callable[[Block], Any], dtype: DTypeLike, *width: int) -> Any:
        """See `Rows.rowwise`."""
        if not self._piecewise:
            return task(self._whole)
        stacked = np.empty((self.n_rows, *width), dtype)
        for block in self._blocks():
            stacked[block.start : block.start + len(block.values)] = task(block)
        return stacked

    def take(self, indices: Any) -> Any:
        """See `Rows.take`."""
        return np.asarray(densified(self._whole.values[indices]), self.dtype)


def read_block(
    values: Any, weights: Any, start: int, n_threads: int | None, dtype: DTypeLike, cosine: bool
) -> Block:
    """Return a user's rows as tasks get them."""
    block = Block.of(values, weights, start, n_threads, dtype)
    return directions(block) if cosine else block
