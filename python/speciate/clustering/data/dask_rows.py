"""The rows of a Dask array. Tasks run on the workers that hold the chunks."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import ArrayLike, DTypeLike, NDArray

from speciate.clustering.data.block import Block, is_sparse, stack_rows, to_dense
from speciate.clustering.data.rows import DaskArray, LocalRows, Result, read_block


class DaskRows:
    """The `Rows` of a Dask array. A pass is an ordinary graph, so it survives a lost worker."""

    is_lazy = True

    def __init__(
        self,
        X: DaskArray,
        weights: "NDArray[Any] | DaskArray | None",
        n_threads: int | None,
        dtype: np.dtype[Any],
        cosine: bool,
    ) -> None:
        self.n_rows, self.n_columns = X.shape
        self.dtype = dtype
        self.is_sparse = is_sparse(X._meta)
        self.n_threads = n_threads
        self._array = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X  # chunks of whole rows
        chunks, sizes = self._array.to_delayed()[:, 0], self._array.chunks[0]
        # Dask runs a task on each of a worker's threads, so by default a task uses one thread.
        threads = n_threads or (1 if len(sizes) > 1 else None)
        self._read_block_arguments = []
        for chunk, start, size in zip(chunks, accumulate(sizes, initial=0), sizes, strict=False):
            if size:
                chunk_weights = None if weights is None else weights[start : start + size]
                arguments = chunk, chunk_weights, start, threads, dtype, cosine
                self._read_block_arguments.append(arguments)

    def _delayed_results(self, task: Callable[[Block], object]) -> list[Any]:
        """Return the delayed result of `task` for each non-empty chunk."""
        # As one node of the graph, the task and any arrays it holds are sent once to each worker.
        shared = delayed([task], traverse=False)
        return [delayed(_run_task)(shared, *arguments) for arguments in self._read_block_arguments]

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Run `task` on every non-empty chunk, and merge the results in pairs on the workers."""
        parts = self._delayed_results(task)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            unpaired = parts[-1:] if len(parts) % 2 else []
            parts = [delayed(merge)(*pair) for pair in pairs] + unpaired
        result: Result = parts[0].compute()
        return result

    def map_blocks(
        self, task: Callable[[Block], ArrayLike | None], dtype: DTypeLike, *width: int
    ) -> DaskArray:
        """Return the results of `task` as a lazy array with the same row chunks as the input."""
        results = iter(self._delayed_results(task))
        untyped_da: Any = da
        chunks = []
        for size in self._array.chunks[0]:
            if size:
                chunks.append(untyped_da.from_delayed(next(results), (size, *width), dtype))
            else:
                chunks.append(untyped_da.empty((0, *width), dtype=dtype))
        return untyped_da.concatenate(chunks)

    def take(self, indices: NDArray[np.intp]) -> NDArray[Any]:
        """Return the rows at `indices` as a dense array."""
        return np.asarray(to_dense(self._array[indices].compute()), self.dtype)

    def in_memory(self) -> LocalRows:
        """Compute all the rows, and gather them in this process."""
        gathered = self.reduce(lambda block: block, _concatenate_blocks)
        return LocalRows(gathered.values, gathered.weights, self.n_threads, self.dtype)


def _concatenate_blocks(first: Block, second: Block) -> Block:
    weights = None
    if first.weights is not None and second.weights is not None:
        weights = np.concatenate([first.weights, second.weights])
    return Block(stack_rows(first.values, second.values), weights, first.start, first.n_threads)


def _run_task(task_in_list: list[Callable[[Block], Result]], *read_block_arguments: Any) -> Result:
    """Read one chunk as a block, and run the task on it. This runs on a worker."""
    (task,) = task_in_list
    return task(read_block(*read_block_arguments))
