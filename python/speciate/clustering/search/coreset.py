"""The dense, weighted rows on which the population evolves: all of them, or a sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import FloatArray, aligned
from speciate.clustering.data.block import Block, is_sparse, stacked
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.filling import filled
from speciate.clustering.search.projection import Projection, project
from speciate.clustering.search.sampling import Importance, Sample, draw_sample

# The search holds its rows twice more in float32, so these take about 500 MB at the most.
_MAX_VALUES = 2**25
# Data are searched in a projection when they have more columns than this,
_WIDE = 160
# and a pass would take more multiplications than this, or a dense copy more values than this.
_SLOW_PASS = 2**27
_LARGE_COPY = 2**20
# Preparing a coreset cannot be cut short, so under `max_time` it is kept to a small part of that.
_VALUES_A_SECOND = 2e7
_PILOT_ROWS = 2_000
_PILOT_CLUSTERS = 16


@dataclass(frozen=True, slots=True)
class Coreset:
    """Rows for the search, in the user's units unless they are projected."""

    problem: Problem
    source: Any
    """The rows as the user gave them: maybe sparse, or with gaps."""
    values: Any
    weights: FloatArray | None
    complete: bool
    """Whether these are all the rows, with all their columns and no gap."""
    projection: Projection | None = None
    unprojected: "Coreset | None" = None
    """The complete, dense rows behind a projection."""

    @property
    def time_share(self) -> float:
        """The share of `max_time` by which the search must leave room for the finish."""
        return 1.0 if self.complete else 0.5

    @property
    def is_sample(self) -> bool:
        """Whether some rows are left out."""
        return bool(self.values.shape[0] < self.problem.rows.n_rows)

    @property
    def factor(self) -> FloatArray:
        """What scales each column of `values`."""
        projected = self.projection is not None
        return np.ones(self.values.shape[1]) if projected else self.problem.scaling.factor

    def own_problem(self) -> Problem:
        """Return the problem of clustering just these rows, as the user gave them."""
        return self.problem.on(self.source, self.weights)

    def refilled(self, filling: FloatArray, k: int, seed: int) -> "Coreset":
        """Return these rows with their gaps taken from `filling`."""
        return _prepared(self.own_problem(), self.source, self.weights, False, k, seed, filling)

    def start(
        self, k: int, size: int, seed: int, init: Any = None, seconds: float | None = None
    ) -> Population:
        """Return the first generation of `size` members; the first one starts from `init`."""
        if init is not None:
            init = init if self.projection is None else self.projection.project(init)
            init = np.ascontiguousarray(init, np.float64)
        values, threads = aligned(self.values), self.problem.rows.n_threads
        weights = None if self.weights is None else aligned(self.weights)
        return Population(values, weights, self.factor, k, size, seed, init, seconds, threads)

    def best_centres(self, population: Population) -> FloatArray:
        """Return the best member's centres in the user's units."""
        points = population.best_centres().reshape(-1, self.values.shape[1])
        return points if self.projection is None else self.projection.restore(points)

    def polished_centres(
        self, population: Population, effort: Effort, progress: Progress
    ) -> FloatArray:
        """Return the best centres: at an exact local optimum, if all the rows are at hand."""
        if progress.is_late():
            return self.best_centres(population)
        if self.unprojected is not None and effort.polish_wide:
            points = self.best_centres(population)
            whole = self.unprojected.start(len(points), 1, 0, points, progress.remaining())
            return self.unprojected.best_centres(whole)
        if self.complete:
            population.polish(progress.remaining())
        return self.best_centres(population)


def make_coreset(
    problem: Problem, k: int, effort: Effort, seed: int, progress: Progress
) -> Coreset:
    """Return all the rows if they are few, and otherwise a sample that keeps the rare, far ones."""
    rows = problem.rows
    row_size = min(rows.n_columns, _WIDE) if rows.sparse else rows.n_columns
    size = max(effort.min_rows, effort.rows_per_cluster * k)
    # Beside passes over very many rows a larger coreset costs little, and it saves some of them.
    size = min(max(size, rows.n_rows // 32), 4 * size)
    if progress.max_time is not None:
        row_cost = (row_size + 32) * (1 + min(k, 2_000) / 400)
        size = min(size, int(min(progress.max_time, 1e6) * _VALUES_A_SECOND / row_cost))
    size = max(min(size, _MAX_VALUES // 2 // row_size), 4 * k, 100)
    if rows.n_rows <= 2 * size:
        whole = rows.reduce(lambda block: block, _join)
        return _prepared(problem, whole.values, whole.weights, True, k, seed)
    sample = _sample_by_importance(problem, k, size, seed, progress)
    return _prepared(problem, sample.values, sample.weights, False, k, seed)


def _prepared(
    problem: Problem,
    source: Any,
    weights: FloatArray | None,
    is_all: bool,
    k: int,
    seed: int,
    filling: FloatArray | None = None,
) -> Coreset:
    """Return rows as the search needs them. Gaps get `filling`, or else a first guess."""
    if not problem.columns.has_gaps:
        return _narrowed(Coreset(problem, source, source, weights, is_all), k, seed)
    is_gap = np.isnan(source)
    if not (is_kept := ~is_gap.all(axis=1)).all() and is_kept.any():
        source, is_gap = source[is_kept], is_gap[is_kept]
        weights = None if weights is None else weights[is_kept]
    values = (
        filled(source, problem.columns)
        if filling is None
        else np.where(is_gap, filling.astype(source.dtype), source)
    )
    return _narrowed(Coreset(problem, source, values, weights, False), k, seed)


def _narrowed(coreset: Coreset, k: int, seed: int) -> Coreset:
    """Project wide rows, and make the others dense."""
    values, problem, sparse = coreset.values, coreset.problem, is_sparse(coreset.values)
    n_values = values.shape[0] * values.shape[1]
    if values.shape[1] <= _WIDE or (
        n_values * k <= _SLOW_PASS and not (sparse and n_values > _LARGE_COPY)
    ):
        return replace(coreset, values=values.toarray(order="C")) if sparse else coreset
    # The means of k clusters span fewer than k directions.
    width = min(max(32, min(k + 8, 96)), max(values.shape[0] // 2, 1))
    projected = project(problem, values, coreset.weights, width, seed)
    if projected is None:
        return coreset
    projection, coordinates = projected
    unprojected = coreset if coreset.complete and not sparse else None
    return Coreset(
        problem, coreset.source, coordinates, coreset.weights, False, projection, unprojected
    )


def _sample_by_importance(
    problem: Problem, k: int, size: int, seed: int, progress: Progress
) -> Sample:
    """Half of the sample goes by distance to rough centres, the rest by their clusters' sizes."""
    rows, weight = problem.rows, problem.columns.weight
    pilot = draw_sample(rows, min(_PILOT_ROWS, max(size // 4, 100)), weight, seed)
    if progress.is_late() and len(pilot.priority) >= k:
        return pilot
    rough = _prepared(problem, pilot.values, pilot.weights, False, _PILOT_CLUSTERS, seed)
    population = rough.start(min(k, _PILOT_CLUSTERS), 1, seed, seconds=progress.remaining(0.25))
    centres = problem.centres(rough.best_centres(population))
    fit = problem.on(pilot.values, pilot.weights).assign(centres.points)
    # Any row that a pilot without error has missed must be kept, hence the tiny floor.
    spread = float((problem.columns.variance * problem.scaling.factor**2).sum())
    inertia = max(fit.inertia, 1e-30 * weight * spread, 1e-200)
    share = np.maximum(fit.totals.weights, pilot.floor)
    importance = Importance(centres, 0.5 / (len(share) * share) + 0.5 / weight, 1 / inertia)
    return draw_sample(rows, size, 2.0, seed + 1, importance)


def _join(first: Block, second: Block) -> Block:
    weights = None
    if first.weights is not None and second.weights is not None:
        weights = np.concatenate([first.weights, second.weights])
    return Block(stacked(first.values, second.values), weights, first.start, first.n_threads)
