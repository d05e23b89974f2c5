"""The weighted rows on which the population evolves: all of them, or a sample."""

import timeit
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.data.block import densified
from speciate.clustering.data.rows import LocalRows, Rows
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
    given: LocalRows
    """The rows as the user gave them: maybe sparse, or with gaps."""
    rows: LocalRows
    """The same with the gaps filled."""
    complete: bool
    """Whether these are all the rows, with no gap."""
    suits_wide: bool
    """Whether the search for wide rows is tried first."""
    time_share: float
    """The share of `max_time` by which the search must leave room for the finish."""

    @property
    def is_sample(self) -> bool:
        """Whether some rows are left out."""
        return self.rows.n_rows < self.problem.rows.n_rows

    def own_problem(self) -> Problem:
        """Return the problem of clustering just these rows, as the user gave them."""
        return self.problem.on(self.given.whole.values, self.given.weights)

    def refilled(self, filling: FloatArray, k: int) -> "Coreset":
        """Return these rows with their gaps taken from `filling`."""
        return _prepared(self.own_problem(), self.given, False, k, filling)

    def start(
        self, k: int, size: int, seed: int, init: Any = None, seconds: float | None = None
    ) -> Population:
        """Return the first generation of `size` members; the first one starts from `init`."""
        rows, factor = self.rows, self.problem.scaling.factor
        init = None if init is None else np.ascontiguousarray(init, np.float64)
        start = k, size, seed, init, seconds, rows.n_threads
        if self.suits_wide:
            mean = self.problem.columns.mean
            # A narrow cone of directions is as good as flat, and loses fewer digits if centred.
            is_spherical = self.problem.encoding.cosine and (mean * mean).sum() < _NARROW_CONE
            blocks, origin = (
                (block.native for block in rows.blocks()),
                None if is_spherical else mean,
            )
            population = Population.wide(blocks, rows.weights, origin, factor, start)
            # Tight clusters far apart need differences, and there bounds work well.
            is_too_large = rows.sparse and rows.n_rows * rows.n_columns > _MAX_VALUES
            if is_too_large or not population.is_unresolved():
                return population
        values = np.ascontiguousarray(densified(rows.whole.values))
        return Population(values, rows.weights, factor, start)

    def best_centres(self, population: Population) -> FloatArray:
        """Return the best member's centres in the user's units."""
        return population.best_centres().reshape(-1, self.rows.n_columns)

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
    if rows.n_rows > 2 * size:
        sample = _sample_by_importance(problem, k, size, seed, progress)
        return _prepared(problem, problem.on(sample.values, sample.weights).rows, False, k)
    coreset = _prepared(problem, rows, True, k)
    if progress.max_time is None or not (coreset.complete and coreset.suits_wide):
        return coreset
    # Labelling wide rows takes about as long as finding their centres does.
    share = 1 - _pass_seconds(problem, coreset.rows, k) / progress.max_time
    return replace(coreset, time_share=min(max(share, 0.3), 0.95))


def _pass_seconds(problem: Problem, rows: LocalRows, k: int) -> float:
    """Return the time of a pass over `rows`, judged by the quicker of two over a few."""
    first = next(rows.blocks()).values
    few = problem.on(first[: max(rows.n_rows // 64, 512)], None)
    centres = few.centres(densified(first[np.arange(k) % first.shape[0]]))
    seconds = min(timeit.repeat(lambda: centres.nearest(few.rows), number=1, repeat=2))
    return seconds * rows.n_rows / few.rows.n_rows


def _prepared(
    problem: Problem, rows: Rows, is_all: bool, k: int, filling: FloatArray | None = None
) -> Coreset:
    """Return rows as the search needs them. Gaps get `filling`, or else a first guess."""
    given, is_wide = rows.in_memory(), _is_wide(rows.n_rows, rows.n_columns, k)
    if not problem.columns.has_gaps:
        return Coreset(problem, given, given, is_all, is_wide, 1.0 if is_all else 0.5)
    source, weights = given.whole.values, given.weights
    is_gap = np.isnan(source)
    if not (is_kept := ~is_gap.all(axis=1)).all() and is_kept.any():
        source, is_gap = source[is_kept], is_gap[is_kept]
        weights = None if weights is None else weights[is_kept]
    values = (
        filled(source, problem.columns)
        if filling is None
        else np.where(is_gap, filling.astype(source.dtype), source)
    )
    given, whole = (problem.on(each, weights).rows.in_memory() for each in (source, values))
    return Coreset(problem, given, whole, False, is_wide, 0.5)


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
    few = problem.on(pilot.values, pilot.weights)
    rough = _prepared(problem, few.rows, False, _PILOT_CLUSTERS)
    population = rough.start(min(k, _PILOT_CLUSTERS), 1, seed, seconds=progress.remaining(0.25))
    centres = problem.centres(rough.best_centres(population))
    fit = few.assign(centres.points)
    # Any row that a pilot without error has missed must be kept, hence the tiny floor.
    spread = float((problem.columns.variance * problem.scaling.factor**2).sum())
    inertia = max(fit.inertia, 1e-30 * weight * spread, 1e-200)
    share = np.maximum(fit.totals.weights, pilot.floor)
    importance = Importance(centres, 0.5 / (len(share) * share) + 0.5 / weight, 1 / inertia)
    return draw_sample(rows, size, 2.0, seed + 1, importance)
