"""A Dask array as rows: tasks run where the chunks lie, and their results merge on the workers."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import DTypeLike

from speciate.clustering.data.block import Block, densified, is_sparse, joined
from speciate.clustering.data.rows import LocalRows, Result, read_block


class DaskRows:
    """Every pass is an ordinary Dask graph, so the scheduler redoes the work of a lost worker."""

    lazy = True

    def __init__(
        self, X: Any, weights: Any, n_threads: int | None, dtype: np.dtype[Any], cosine: bool
    ) -> None:
        self.n_rows, self.n_columns = X.shape
        self.dtype = dtype
        self.sparse = is_sparse(X._meta)
        self.n_threads = n_threads
        self._array = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        heights = self._array.chunks[0]
        # Dask already runs a task on each of a worker's threads.
        threads = n_threads or (1 if len(heights) > 1 else None)
        starts = accumulate(heights, initial=0)
        self._blocks = []
        for chunk, start, height in zip(
            self._array.to_delayed()[:, 0], starts, heights, strict=False
        ):
            if height:
                some = None if weights is None else weights[start : start + height]
                self._blocks.append((chunk, some, start, threads, dtype, cosine))

    def _results(self, task: Callable[[Block], Any]) -> list[Any]:
        # One key for the task, so that its centres travel once to a worker and not once a chunk.
        shared = delayed([task], traverse=False)
        return [delayed(_visit)(shared, *block) for block in self._blocks]

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """See `Rows.reduce`."""
        parts = self._results(task)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            parts = [delayed(merge)(*pair) for pair in pairs] + parts[len(parts) // 2 * 2 :]
        result: Result = parts[0].compute()
        return result

    def rowwise(self, task: Callable[[Block], Any], dtype: DTypeLike, *width: int) -> Any:
        """See `Rows.rowwise`. The result is lazy, with the chunks of the rows."""
        results = iter(self._results(task))
        lazy: Any = da
        return lazy.concatenate(
            [
                lazy.from_delayed(next(results), (height, *width), dtype)
                if height
                else lazy.empty((0, *width), dtype=dtype)
                for height in self._array.chunks[0]
            ]
        )

    def take(self, indices: Any) -> Any:
        """See `Rows.take`."""
        return np.asarray(densified(self._array[indices].compute()), self.dtype)

    def in_memory(self) -> LocalRows:
        """See `Rows.in_memory`."""
        whole = self.reduce(lambda block: block, joined)
        return LocalRows(whole.values, whole.weights, self.n_threads, self.dtype)


def _visit(task: list[Callable[[Block], Any]], *block: Any) -> Any:
    return task[0](read_block(*block))
