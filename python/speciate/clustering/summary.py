"""The dense, weighted rows on which the population evolves: all of them, or a summary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate._core import clustering as core
from speciate._validation import FloatArray
from speciate.clustering.block import Block, is_sparse
from speciate.clustering.effort import Effort
from speciate.clustering.problem import Problem
from speciate.clustering.progress import Progress
from speciate.clustering.projection import Projection
from speciate.clustering.rows import LocalRows
from speciate.clustering.sampling import Importance, Sample, draw_sample

# The search holds its rows twice in float32, so these take about 400 MB at the most.
_MAX_VALUES = 2**25
_MAX_DENSE_COLUMNS = 256
_PILOT_ROWS = 2_000
_PILOT_CLUSTERS = 16


@dataclass(frozen=True, slots=True)
class Summary:
    """Rows for the search, in the user's units unless they are projected."""

    values: Any
    weights: FloatArray | None
    complete: bool
    """Whether these are all the rows, with all their columns."""
    problem: Problem
    projection: Projection | None = None

    def start(
        self, k: int, size: int, seed: int, init: Any = None, seconds: float | None = None
    ) -> core.Population:
        """Return the first generation of `size` members; the first one starts from `init`."""
        factor = self.problem.scaling.factor
        if self.projection is not None:
            factor = np.ones(self.values.shape[1])
            init = None if init is None else self.projection.project(init)
        init = None if init is None else np.ascontiguousarray(init, np.float64)
        threads = self.problem.rows.n_threads
        return core.Population(
            self.values, self.weights, factor, k, size, seed, init, seconds, threads
        )

    def best_centres(self, population: core.Population) -> FloatArray:
        """Return the best member's centres in the user's units."""
        points = population.best_centres().reshape(-1, self.values.shape[1])
        return points if self.projection is None else self.projection.restore(points)


def summarise(problem: Problem, k: int, effort: Effort, seed: int, progress: Progress) -> Summary:
    """Return all the rows if they are few, and otherwise a sample that keeps the rare, far ones."""
    rows = problem.rows
    size = max(effort.min_rows, effort.rows_per_cluster * k)
    size = max(min(size, _MAX_VALUES // 2 // min(rows.n_columns, 1024)), 4 * k)
    complete = rows.n_rows <= 2 * size
    if complete:
        whole = rows.reduce(lambda block: block, _join)
        values, weights = whole.values, whole.weights
    else:
        sample = _sample_by_importance(problem, k, size, seed, progress)
        values, weights = sample.values, sample.weights
    return _made_dense(Summary(values, weights, complete, problem), k, seed)


def _made_dense(summary: Summary, k: int, seed: int) -> Summary:
    values, problem = summary.values, summary.problem
    if not is_sparse(values):
        return summary
    if values.shape[1] <= _MAX_DENSE_COLUMNS or values.shape[0] * values.shape[1] <= 2**20:
        return Summary(values.toarray(order="C"), summary.weights, summary.complete, problem)
    projection = Projection.of(values, summary.weights, problem.scaling, k, seed)
    return Summary(projection.project(values), summary.weights, False, problem, projection)


def _sample_by_importance(
    problem: Problem, k: int, size: int, seed: int, progress: Progress
) -> Sample:
    """Half of the sample goes by the distance to rough centres, and half evenly to their clusters."""
    rows, weight = problem.rows, problem.columns.weight
    if progress.is_late(0.25):
        return draw_sample(rows, size, weight, seed)
    pilot = draw_sample(rows, _PILOT_ROWS, weight, seed)
    rough = _made_dense(Summary(pilot.values, pilot.weights, False, problem), _PILOT_CLUSTERS, seed)
    centres = problem.centres(rough.best_centres(rough.start(min(k, _PILOT_CLUSTERS), 1, seed)))
    totals = centres.totals(LocalRows(pilot.values, pilot.weights, rows.n_threads, rows.dtype))
    # Any row that a pilot without error has missed must be kept, hence the tiny floor.
    spread = float((problem.columns.variance * problem.scaling.factor**2).sum())
    inertia = max(float(totals.inertia.sum()), 1e-30 * weight * spread, 1e-200)
    share = np.maximum(totals.weights, pilot.floor)
    importance = Importance(centres, 0.5 / (len(share) * share) + 0.5 / weight, 1 / inertia)
    return draw_sample(rows, size, 2.0, seed + 1, importance)


def _join(first: Block, second: Block) -> Block:
    stack: Any = np.vstack
    if is_sparse(first.values):
        from scipy.sparse import vstack as stack
    weights = None
    if first.weights is not None and second.weights is not None:
        weights = np.concatenate([first.weights, second.weights])
    return Block(stack([first.values, second.values]), weights, first.start, first.n_threads)
