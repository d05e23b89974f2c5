"""The default search from end to end: draw a coreset, evolve, finish on all rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import Seed, draw_seed, native_array, require_finite
from speciate.clustering.data.directions import at_unit_length
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset, make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.evolution import evolve
from speciate.clustering.search.gaps import refill_and_search
from speciate.clustering.search.lloyd import finish
from speciate.clustering.search.numbering import order_after
from speciate.clustering.search.sizes import SizeLimits

_FEW_ROWS = 2_000


def find_clusters(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    effort: str = "normal",
    max_time: float | None = None,
    scale: str | Scaling | None = None,
    metric: str = "euclidean",
    size_min: Any = None,
    size_max: Any = None,
    init: Any = None,
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> Clustering:
    """Cluster a NumPy, sparse or Dask array. The parameters are those of `GeneticKMeans`."""
    budgets, seed = Effort.named(effort), draw_seed("random_state", random_state)
    with Progress(max_time, verbose) as progress:
        problem = Problem.of(X, sample_weight, n_clusters, scale, n_threads, metric)
        k = int(n_clusters)
        init = None if init is None else _checked_init(init, k, problem)
        if size_min is None and size_max is None:
            return search_from(problem, k, budgets, seed, progress, init)
        limits = SizeLimits(problem, k, size_min, size_max)
        free = search_from(problem, k, budgets, seed, Progress(max_time and max_time / 5), init)
        return limits.impose(free, init, budgets, seed, progress)


def search_from(
    problem: Problem, k: int, effort: Effort, seed: int, progress: Progress, init: Any = None
) -> Clustering:
    """Do the work of `find_clusters` on a checked problem."""
    coreset = make_coreset(problem, k, effort, seed, progress)
    # The first generation cannot be cut short at once, so it gets an early deadline.
    seconds = progress.remaining(0.6 * coreset.time_share)
    # A centre outside the rows' box is no nearer to any row than its projection onto the box.
    is_kept = init is None or problem.encoding.cosine
    start = init if is_kept else np.clip(init, problem.columns.low, problem.columns.high)
    population = coreset.start(k, effort.population_size, seed, start, seconds)
    return run_search(problem, population, coreset, k, effort, progress, start)


def run_search(
    problem: Problem,
    population: Population,
    coreset: Coreset,
    k: int,
    effort: Effort,
    progress: Progress,
    init: Any = None,
) -> Clustering:
    """Evolve a first generation, and finish its best member on the rows of `problem`."""
    # Guessed cells repay less of a search than true ones do.
    part = effort.scaled(0.6) if problem.columns.has_gaps else effort
    reason = evolve(population, coreset, k, part, progress)
    points = coreset.polished_centres(population, progress)
    if population.is_wide and coreset.complete and not population.is_unresolved():
        # Its moves have gained what Lloyd's passes could, at a fraction of their cost.
        effort = replace(effort, finish_passes=0)
    if problem.columns.has_gaps:
        if effort.refills:
            points = refill_and_search(coreset, points, k, effort, progress)
        if problem.rows.n_rows <= _FEW_ROWS:  # Then passes are cheap, and run until none moves.
            effort = replace(effort, finish_tolerance=effort.finish_tolerance / 1e4)
    final = finish(problem, points, k, effort, progress)
    # A coreset or narrow numbers can lead away from a start that is better on all the rows.
    is_rough = population.is_wide or not coreset.complete
    if init is not None and is_rough and problem.assign(init).inertia < final.inertia:
        final = finish(problem, init, k, effort, progress)
    if init is not None:
        order = order_after(init, final.centres.points, problem.scaling)
        if (order != np.arange(k)).any():
            final = problem.assign(final.centres.points[order])
    history = progress.close_history(float(problem.scaling.inertia(final.inertia)))
    return problem.conclude(final, reason, history)


def descend(problem: Problem, points: Any, effort: Effort) -> Clustering:
    """Return the local optimum that Lloyd's method reaches from `points`, with no search."""
    progress = Progress()
    final = finish(problem, points, len(points), effort, progress)
    progress.record(1, float(problem.scaling.inertia(final.inertia)), 1.0)
    return problem.conclude(final, "converged", progress.history)


def _checked_init(init: Any, k: int, problem: Problem) -> Any:
    shape = k, problem.rows.n_columns
    if isinstance(init, str) or callable(init):
        raise ValueError(f"init must be None or an array of centres, not {init!r}")
    centres = native_array("init", init)
    if centres.shape != shape:
        raise ValueError(
            f"init must have shape (n_clusters, columns) = {shape}, not {centres.shape}"
        )
    require_finite("init", centres)
    return at_unit_length(centres, problem.rows.n_threads) if problem.encoding.cosine else centres
