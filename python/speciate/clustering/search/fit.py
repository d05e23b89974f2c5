"""The default search: draw a coreset, evolve a population on it, and refine on all the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core.clustering import Population
from speciate._messages import option_name
from speciate._validation import FloatArray, Seed, draw_seed, native_array, require_finite
from speciate.clustering.data.directions import normalise_centres
from speciate.clustering.data.rows import InputArray
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.centres import match_centres
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset, make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.evolution import evolve
from speciate.clustering.search.lloyd import refine_centres
from speciate.clustering.search.sizes import SizeLimitedSearch


def find_clusters(
    X: InputArray,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    effort: str = "normal",
    max_time: float | None = None,
    scale: str | Scaling | None = None,
    metric: str = "euclidean",
    size_min: ArrayLike | None = None,
    size_max: ArrayLike | None = None,
    init: ArrayLike | None = None,
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> Clustering:
    """Cluster a NumPy, sparse or Dask array. The parameters are those of `GeneticKMeans`."""
    budgets = Effort.named(effort)
    seed = draw_seed("random_state", random_state)
    with Progress(max_time, verbose) as progress:
        problem = Problem.from_data(X, sample_weight, n_clusters, scale, n_threads, metric)
        k = int(n_clusters)
        centres = None if init is None else _checked_init(init, k, problem)
        if size_min is None and size_max is None:
            return solve_problem(problem, k, budgets, seed, progress, centres)
        limited_search = SizeLimitedSearch(problem, k, size_min, size_max)
        # First cluster without the size limits, in a fifth of the time.
        first_progress = Progress(None if max_time is None else max_time / 5)
        unconstrained = solve_problem(problem, k, budgets, seed, first_progress, centres)
        return limited_search.run(unconstrained, centres, budgets, seed, progress)


def solve_problem(
    problem: Problem,
    k: int,
    effort: Effort,
    seed: int,
    progress: Progress,
    init: NDArray[Any] | None = None,
) -> Clustering:
    """Cluster a validated problem without size limits, starting from the centres `init` if any."""
    coreset = make_coreset(problem, k, effort, seed, progress)
    # Creating the population cannot stop immediately, so it gets only 60% of the search's time.
    seconds = progress.seconds_left(0.6 * coreset.time_fraction)
    if init is not None and not problem.encoding.cosine:
        # Clipping a centre to the bounding box of the rows never moves it away from any row.
        init = np.clip(init, problem.columns.low, problem.columns.high)
    population = coreset.initial_population(k, effort.population_size, seed, init, seconds)
    return evolve_and_refine(problem, population, coreset, k, effort, progress, init)


def evolve_and_refine(
    problem: Problem,
    population: Population,
    coreset: Coreset,
    k: int,
    effort: Effort,
    progress: Progress,
    init: NDArray[Any] | None = None,
) -> Clustering:
    """Evolve a population on the coreset, and refine its best solution on the rows of `problem`.

    The coreset `is_exact` if it is neither sampled nor imputed. The population `is_wide` if it uses
    the search for many columns. The result follows the order of the starting centres `init`.
    """
    has_missing = problem.columns.has_missing
    # With imputed values a long search gains less, so use 60% of the budget.
    search_effort = effort.scaled(0.6) if has_missing else effort
    stop_reason = evolve(population, coreset, k, search_effort, progress)
    if coreset.is_exact and not progress.is_out_of_time():
        population.polish(progress.seconds_left())  # local search, to a local optimum
    centres = coreset.best_centres(population)

    if population.is_wide and coreset.is_exact and not population.needs_more_precision():
        # The wide search ended with Hartigan moves on all rows, so Lloyd steps gain little.
        effort = replace(effort, max_lloyd_iterations=0)
    if has_missing and effort.imputation_rounds:
        centres = _reimpute_and_search(coreset, centres, k, effort, progress)
    if has_missing and problem.rows.n_rows <= 2_000:  # So few rows are cheap to converge fully.
        effort = replace(effort, finish_tolerance=effort.finish_tolerance / 1e4)
    final = refine_centres(problem, centres, k, effort, progress)

    if init is not None:
        # A search on sampled, imputed or (if wide) rounded rows can end worse than `init`.
        is_approximate = population.is_wide or not coreset.is_exact
        if is_approximate and problem.assign(init).inertia < final.inertia:
            final = refine_centres(problem, init, k, effort, progress)
        order = match_centres(init, final.centres.points, problem.scaling)
        if (order != np.arange(k)).any():
            final = problem.assign(final.centres.points[order])
    history = progress.final_history(problem.scaling.reported_inertia(final.inertia))
    return problem.finalise(final, stop_reason, history)


def _reimpute_and_search(
    coreset: Coreset, centres: FloatArray, k: int, effort: Effort, progress: Progress
) -> FloatArray:
    """Improve centres on data with missing values, as in k-POD (Chi, Chi and Baraniuk, 2016).

    Each round imputes every row from its own centre, and runs a short search on the imputed rows.
    Their inertia equals that of the observed values at the current centres, and is an upper bound
    on it elsewhere. So any gain on the imputed rows is also a gain on the observed values.
    """
    problem = coreset.as_problem()
    search_effort = effort.scaled(0.25)
    lloyd_effort = replace(effort, finish_tolerance=max(effort.finish_tolerance, 3e-4))
    best = refine_centres(problem, centres, k, lloyd_effort, Progress())
    for seed in range(effort.imputation_rounds):
        if progress.is_out_of_time(coreset.time_fraction):
            break
        centres = best.centres.points
        imputed = coreset.imputed_from(centres[best.labels()], k)
        seconds = progress.seconds_left()
        population = imputed.initial_population(k, effort.population_size, seed, centres, seconds)
        evolve(population, imputed, k, search_effort, Progress())
        centres = imputed.best_centres(population)
        candidate = refine_centres(problem, centres, k, lloyd_effort, Progress())
        gain = 1 - candidate.inertia / (best.inertia or 1)
        if gain > 0:
            best = candidate
        if gain < effort.min_gain:
            break
    return best.centres.points


def lloyd_only(problem: Problem, centres: FloatArray, effort: Effort) -> Clustering:
    """Return the local optimum that Lloyd iterations reach from `centres`, with no search."""
    progress = Progress()
    final = refine_centres(problem, centres, len(centres), effort, progress)
    progress.record_generation(1, problem.scaling.reported_inertia(final.inertia), fraction_done=1)
    return problem.finalise(final, "converged", progress.history)  # one generation of one solution


def _checked_init(init: ArrayLike, k: int, problem: Problem) -> FloatArray:
    name, shape = option_name("init"), (k, problem.rows.n_columns)
    if isinstance(init, str) or callable(init):
        raise ValueError(f"{name} must be None or an array of centres, but got {init!r}.")
    centres = native_array(name, init)
    if centres.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, a row per centre, not {centres.shape}.")
    require_finite(name, centres)
    if problem.encoding.cosine:
        return normalise_centres(centres, problem.rows.n_threads)
    return centres
