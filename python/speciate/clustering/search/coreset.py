"""The weighted rows on which the population evolves: all of them, or a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import FloatArray, aligned
from speciate.clustering.data.block import Block, densified, is_sparse, joined
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.filling import filled
from speciate.clustering.search.sampling import Importance, Sample, draw_sample

# The search holds its rows twice more in float32, so these take about 500 MB at the most.
_MAX_VALUES = 2**25
# The search for wide rows holds them once more, in 16 bits.
_MAX_WIDE_VALUES = 2**28
# It takes rows of this many columns, if a pass would take more multiplications than this,
_WIDE = 64
_SLOW_PASS = 2**27
# or with so many that bounds rule out no centre, if a dense copy would take more values than this.
_VERY_WIDE = 160
_LARGE_COPY = 2**20
# Preparing a coreset cannot be cut short, so under `max_time` it is kept to a small part of that.
_VALUES_A_SECOND = 2e7
_WIDE_VALUES_A_SECOND = 3e8
_NARROW_CONE = 0.8
_PILOT_ROWS = 2_000
_PILOT_CLUSTERS = 16


@dataclass(frozen=True, slots=True)
class Coreset:
    """Rows for the search, in the user's units."""

    problem: Problem
    source: Any
    """The rows as the user gave them: maybe sparse, or with gaps."""
    values: Any
    weights: FloatArray | None
    complete: bool
    """Whether these are all the rows, with no gap."""
    is_wide: bool
    """Whether the search for wide rows takes them. No other takes sparse ones."""

    @property
    def time_share(self) -> float:
        """The share of `max_time` by which the search must leave room for the finish."""
        return (0.75 if self.is_wide else 1.0) if self.complete else 0.5

    @property
    def is_sample(self) -> bool:
        """Whether some rows are left out."""
        return bool(self.values.shape[0] < self.problem.rows.n_rows)

    def own_problem(self) -> Problem:
        """Return the problem of clustering just these rows, as the user gave them."""
        return self.problem.on(self.source, self.weights)

    def refilled(self, filling: FloatArray, k: int) -> "Coreset":
        """Return these rows with their gaps taken from `filling`."""
        return _prepared(self.own_problem(), self.source, self.weights, False, k, filling)

    def start(
        self, k: int, size: int, seed: int, init: Any = None, seconds: float | None = None
    ) -> Population:
        """Return the first generation of `size` members; the first one starts from `init`."""
        init = None if init is None else np.ascontiguousarray(init, np.float64)
        weights = None if self.weights is None else aligned(self.weights)
        factor, threads = self.problem.scaling.factor, self.problem.rows.n_threads
        if self.is_wide:
            rows = Block.of(self.values, None, 0, threads, self.values.dtype).native
            mean = self.problem.columns.mean
            # A narrow cone of directions is as good as flat, and loses fewer digits if centred.
            is_spherical = self.problem.encoding.cosine and (mean * mean).sum() < _NARROW_CONE
            scaling = None if is_spherical else mean, factor
            population = Population.wide(rows, weights, scaling, k, seed, init, seconds, threads)
            # Tight clusters far apart need differences, and there bounds work well.
            n_values = self.values.shape[0] * self.values.shape[1]
            if not population.is_unresolved() or (
                is_sparse(self.values) and n_values > _MAX_VALUES
            ):
                return population
        values = aligned(np.ascontiguousarray(densified(self.values)))
        return Population(values, weights, factor, k, size, seed, init, seconds, threads)

    def best_centres(self, population: Population) -> FloatArray:
        """Return the best member's centres in the user's units."""
        return population.best_centres().reshape(-1, self.values.shape[1])

    def polished_centres(self, population: Population, progress: Progress) -> FloatArray:
        """Return the best centres: at a local optimum, if all the rows are at hand."""
        if self.complete and not progress.is_late():
            population.polish(progress.remaining())
        return self.best_centres(population)


def make_coreset(
    problem: Problem, k: int, effort: Effort, seed: int, progress: Progress
) -> Coreset:
    """Return all the rows if they are few, and otherwise a sample that keeps the rare, far ones."""
    rows = problem.rows
    row_size = min(rows.n_columns, _VERY_WIDE) if rows.sparse else rows.n_columns
    size = max(effort.min_rows, effort.rows_per_cluster * k)
    rate, most = _VALUES_A_SECOND, _MAX_VALUES
    if _is_wide(min(rows.n_rows, 2 * size), rows.n_columns, k):
        # Rows cost this search little, and a mean in many columns needs many of them.
        size = max(size, Effort().min_rows, Effort().rows_per_cluster * k)
        rate, most = _WIDE_VALUES_A_SECOND, _MAX_WIDE_VALUES
    # Beside passes over very many rows a larger coreset costs little, and it saves some of them.
    size = min(max(size, rows.n_rows // 32), 4 * size)
    if progress.max_time is not None:
        row_cost = (row_size + 32) * (1 + min(k, 2_000) / 400)
        size = min(size, int(min(progress.max_time, 1e6) * rate / row_cost))
    size = max(min(size, most // 2 // row_size), 4 * k, 100)
    if rows.n_rows <= 2 * size:
        whole = rows.reduce(lambda block: block, joined)
        return _prepared(problem, whole.values, whole.weights, True, k)
    sample = _sample_by_importance(problem, k, size, seed, progress)
    return _prepared(problem, sample.values, sample.weights, False, k)


def _prepared(
    problem: Problem,
    source: Any,
    weights: FloatArray | None,
    is_all: bool,
    k: int,
    filling: FloatArray | None = None,
) -> Coreset:
    """Return rows as the search needs them. Gaps get `filling`, or else a first guess."""
    is_wide = _is_wide(source.shape[0], source.shape[1], k)
    if not problem.columns.has_gaps:
        return Coreset(problem, source, source, weights, is_all, is_wide)
    is_gap = np.isnan(source)
    if not (is_kept := ~is_gap.all(axis=1)).all() and is_kept.any():
        source, is_gap = source[is_kept], is_gap[is_kept]
        weights = None if weights is None else weights[is_kept]
    values = (
        filled(source, problem.columns)
        if filling is None
        else np.where(is_gap, filling.astype(source.dtype), source)
    )
    return Coreset(problem, source, values, weights, False, is_wide)


def _is_wide(n_rows: int, n_columns: int, k: int) -> bool:
    n_values = n_rows * n_columns
    is_slow = n_columns >= _WIDE and n_values * k > _SLOW_PASS
    return is_slow or (n_columns > _VERY_WIDE and n_values > _LARGE_COPY)


def _sample_by_importance(
    problem: Problem, k: int, size: int, seed: int, progress: Progress
) -> Sample:
    """Half of the sample goes by distance to rough centres, the rest by their clusters' sizes."""
    rows, weight = problem.rows, problem.columns.weight
    pilot = draw_sample(rows, min(_PILOT_ROWS, max(size // 4, 100)), weight, seed)
    if progress.is_late() and len(pilot.priority) >= k:
        return pilot
    rough = _prepared(problem, pilot.values, pilot.weights, False, _PILOT_CLUSTERS)
    population = rough.start(min(k, _PILOT_CLUSTERS), 1, seed, seconds=progress.remaining(0.25))
    centres = problem.centres(rough.best_centres(population))
    fit = problem.on(pilot.values, pilot.weights).assign(centres.points)
    # Any row that a pilot without error has missed must be kept, hence the tiny floor.
    spread = float((problem.columns.variance * problem.scaling.factor**2).sum())
    inertia = max(fit.inertia, 1e-30 * weight * spread, 1e-200)
    share = np.maximum(fit.totals.weights, pilot.floor)
    importance = Importance(centres, 0.5 / (len(share) * share) + 0.5 / weight, 1 / inertia)
    return draw_sample(rows, size, 2.0, seed + 1, importance)
