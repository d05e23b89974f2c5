"""All the rows of a data set, wherever they lie, as blocks that tasks visit."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from speciate.clustering.data.block import WIDENED, Block, densified, is_sparse
from speciate.clustering.data.directions import directions

Result = TypeVar("Result")

# A large array that the kernels cannot read as it is gets converted this many values at a time,
_CONVERTED_VALUES = 2**22
# in whole pages of the search for wide rows.
_PAGE = 64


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

    def in_memory(self) -> "LocalRows":
        """Return all the rows in this process."""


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
        self.n_rows: int = X.shape[0]
        self.n_columns: int = X.shape[1]
        self.dtype = dtype
        self.sparse = is_sparse(X)
        self.n_threads = n_threads
        self._given = X, weights
        # A converted copy of all rows could take more memory than there is.
        is_native = (
            not self.sparse and X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned
        )
        is_copied = (
            cosine or X.dtype.char in WIDENED or (isinstance(X, np.memmap) and not is_native)
        )
        self._piecewise = is_copied and not self.sparse and X.size > _CONVERTED_VALUES

    @cached_property
    def whole(self) -> Block:
        """All the rows as one block, which may be a copy."""
        return read_block(*self._given, 0, self.n_threads, self.dtype, self._cosine)

    @cached_property
    def weights(self) -> Any:
        """The weights of `whole`, for which the rows are not copied."""
        if not self._piecewise:
            return self.whole.weights
        is_weighted = self._cosine or self._given[1] is not None
        return self.rowwise(lambda block: block.weights, np.float64) if is_weighted else None

    def in_memory(self) -> "LocalRows":
        """See `Rows.in_memory`."""
        return self

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in order."""
        if not self._piecewise:
            yield self.whole
            return
        values, weights = self._given
        height = (_CONVERTED_VALUES // self.n_columns // _PAGE + 1) * _PAGE
        for start in range(0, self.n_rows, height):
            rows = slice(start, start + height)
            some = None if weights is None else weights[rows]
            yield read_block(values[rows], some, start, self.n_threads, self.dtype, self._cosine)

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """See `Rows.reduce`. Results merge as in a tree, since a merge may copy both."""
        stack: list[Result] = []
        for count, block in enumerate(self.blocks(), 1):
            stack.append(task(block))
            while len(stack) > count.bit_count():
                stack[-2:] = [merge(*stack[-2:])]
        while len(stack) > 1:
            stack[-2:] = [merge(*stack[-2:])]
        return stack[0]

    def rowwise(self, task: Callable[[Block], Any], dtype: DTypeLike, *width: int) -> Any:
        """See `Rows.rowwise`."""
        if not self._piecewise:
            return task(self.whole)
        stacked = np.empty((self.n_rows, *width), dtype)
        for block in self.blocks():
            stacked[block.start : block.start + len(block.values)] = task(block)
        return stacked

    def take(self, indices: Any) -> Any:
        """See `Rows.take`."""
        values = self._given[0] if self._piecewise else self.whole.values
        return np.asarray(densified(values[indices]), self.dtype)


def read_block(
    values: Any, weights: Any, start: int, n_threads: int | None, dtype: DTypeLike, cosine: bool
) -> Block:
    """Return a user's rows as tasks get them."""
    block = Block.of(values, weights, start, n_threads, dtype)
    return directions(block) if cosine else block
