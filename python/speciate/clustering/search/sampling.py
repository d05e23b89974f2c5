"""Priority sampling of rows (Duffield, Lund and Thorup, 2007).

A row's priority is its importance divided by a uniform random number. A sample keeps the rows
whose priority is above a threshold, so the samples of separate blocks can be merged.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import clustering as core
from speciate._validation import FloatArray, aligned
from speciate.clustering.data.block import Block, Matrix, is_sparse, stack_rows
from speciate.clustering.data.rows import Rows
from speciate.clustering.kmeans.centres import Centres


class Importance(NamedTuple):
    """Defines a row's importance: weight * (base[cluster] + per_distance * squared distance)."""

    centres: Centres
    base: FloatArray
    per_distance: float


@dataclass(frozen=True, slots=True)
class PrioritySample:
    """The rows whose priority is above `threshold`."""

    values: Matrix
    original_weights: FloatArray
    importance: FloatArray
    priority: FloatArray
    threshold: float

    @property
    def weights(self) -> FloatArray:
        """Weights that make a sum over the sample an unbiased estimate of the sum over all rows."""
        return self.original_weights * np.maximum(1, self.threshold / self.importance)


def draw_sample(
    rows: Rows, size: int, total_importance: float, seed: int, importance: Importance | None = None
) -> PrioritySample:
    """Draw a priority sample of about `size` rows, and at most 1.5 * `size`.

    A row is drawn if its priority, importance / uniform(0, 1), exceeds a threshold. By default,
    a row's importance is its weight. `total_importance` estimates the sum over all rows.
    """
    max_size = size * 3 // 2
    task = partial(_sample_block, seed, total_importance / size, max_size, importance)
    sample: PrioritySample = rows.reduce(task, partial(_merge_samples, max_size))
    return sample


def _sample_block(
    seed: int, threshold: float, max_size: int, importance: Importance | None, block: Block
) -> PrioritySample:
    """Keep up to `max_size` rows whose priority (importance / uniform) exceeds `threshold`."""
    rust_importance = None
    if importance is not None:
        centres, base, per_distance = importance
        rust_importance = centres.for_rust(block), aligned(base), per_distance
    settings = seed % 2**64, block.start, threshold
    drawn, importances, priority = core.draw_sample(
        block.values.shape[0], block.weights, rust_importance, settings, block.n_threads
    )
    kept, threshold = _highest_priorities(priority, threshold, max_size)
    rows = drawn[kept].astype(np.intp)
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    values = block.values[rows] if is_sparse(block.values) else block.values.take(rows, axis=0)
    return PrioritySample(values, weights, importances[kept], priority[kept], threshold)


def _merge_samples(max_size: int, first: PrioritySample, second: PrioritySample) -> PrioritySample:
    """Combine the samples of two blocks, and keep at most `max_size` rows of highest priority."""
    priority = np.concatenate([first.priority, second.priority])
    threshold = max(first.threshold, second.threshold)
    kept, threshold = _highest_priorities(priority, threshold, max_size)
    return PrioritySample(
        stack_rows(first.values, second.values)[kept],
        np.concatenate([first.original_weights, second.original_weights])[kept],
        np.concatenate([first.importance, second.importance])[kept],
        priority[kept],
        threshold,
    )


def _highest_priorities(
    priority: FloatArray, threshold: float, max_size: int
) -> tuple[NDArray[np.intp], float]:
    """Raise `threshold` until at most `max_size` priorities exceed it. Return their indices too."""
    if len(priority) > max_size:
        threshold = max(threshold, float(np.partition(priority, -max_size - 1)[-max_size - 1]))
    return np.flatnonzero(priority > threshold), threshold
