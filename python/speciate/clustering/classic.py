"""The genetic k-means of Nopiah et al., as docs/methods/classic.md interprets the paper."""

import math
import sys
import warnings
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from speciate._core import clustering, genetic
from speciate._messages import has_option, in_command, option_name
from speciate._population import population_limit, round_up
from speciate._validation import (
    FloatArray,
    Seed,
    check_integer,
    check_positive,
    check_real,
    draw_seed,
)
from speciate.clustering.data.block import Matrix, is_sparse, to_dense
from speciate.clustering.data.encoding import is_dask_array
from speciate.clustering.data.rows import InputArray
from speciate.clustering.estimator import CentreEstimator
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import History, Progress

MAX_GENERATIONS = 10**7
MAX_POPULATION = 10**6
MAX_POPULATION_VALUES = 2**25
MAX_DATA_VALUES = 2**28
_SMALL_DENSE_VALUES = 2**20

#: Maps genes (one chromosome per row) to inertias. Both are in the internal units of `Scaling`.
_InertiaFunction: TypeAlias = Callable[[FloatArray], FloatArray]


class _PopulationPlan(NamedTuple):
    """The numbers of chromosomes in the generations of a run."""

    initial_size: int
    max_survivors: int  # leaves room for the offspring within the population limit P_max
    count_offspring: Callable[[int], tuple[int, int]]  # n_survivors -> (n_children, n_mutants)
    memory_limit: int  # the largest population that is allowed in memory


class ClassicGeneticKMeans(CentreEstimator):
    """K-means clustering by the genetic algorithm of Nopiah et al., for any k and dimension.

    A chromosome is the k centres, concatenated. Each generation evaluates all chromosomes, selects
    survivors by a modified roulette, and adds offspring by two-point crossover and mutation. Use
    this class to study or reproduce the paper. `GeneticKMeans` finds better centres in less time.

    Parameters
    ----------
    n_clusters : the number of clusters.
    population_size : P_0, the size of the first generation.
    crossover_rate, mutation_rate : r_c and r_m, each from 0 to 1.
    population_coefficient : C_p in `population_limit`, which gives the maximum size of a
        generation. None removes the limit.
    max_generations : the number of generations to evaluate.
    scale : None, "max" (divide by the largest magnitude, as in the paper), "range" or "standard".
    random_state : a seed or a NumPy generator. The result does not depend on `n_threads`.
    n_threads : the number of threads. By default, all available cores.
    proportional_offspring : whether the number of offspring is proportional to the number of
        survivors, instead of to P_0. Without a limit, the population then grows exponentially.
    verbose : whether to show a progress bar on standard error.

    Attributes
    ----------
    cluster_centers_ : shape (n_clusters, n_features), in the units of `X`.
    labels_ : the nearest centre of each row.
    inertia_ : the weighted sum of squared distances to those centres, after scaling.
    n_iter_ : the number of generations.
    stop_reason_ : "max_generations"; "exact" if every row lies on a centre; or "memory" if a
        population without a limit would have become too large for memory.
    history_ : the arrays "population_size", "best_inertia" and "seconds" (cumulative), with one
        entry for each generation.
    """

    def __init__(
        self,
        n_clusters: int = 3,
        population_size: int = 20,
        crossover_rate: float = 0.4,
        mutation_rate: float = 0.1,
        population_coefficient: float | None = 2.0,
        max_generations: int = 1000,
        scale: str | None = "max",
        random_state: Seed = None,
        n_threads: int | None = None,
        *,
        proportional_offspring: bool = False,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.population_size = population_size
        self.crossover_rate = crossover_rate
        self.mutation_rate = mutation_rate
        self.population_coefficient = population_coefficient
        self.max_generations = max_generations
        self.scale = scale
        self.random_state = random_state
        self.n_threads = n_threads
        self.proportional_offspring = proportional_offspring
        self.verbose = verbose

    def _validate_input(self, X: Any, reset: bool) -> InputArray:
        """Validate `X` as the base class does, and also reject missing values."""
        array = super()._validate_input(X, reset)
        if isinstance(array, np.ndarray) and array.size and np.isnan(array.min()):
            row, column = np.argwhere(np.isnan(array))[0]
            raise ValueError(
                f"The data contain NaN in row {row}, column {column}, but the classic method "
                f"does not support missing values. Drop or fill them."
            )
        return array

    def _search(self, X: InputArray, sample_weight: ArrayLike | None) -> Clustering:
        """Validate the parameters, run the genetic algorithm, and return the fittest solution."""
        check_integer(option_name("max_generations"), self.max_generations, 1, MAX_GENERATIONS)
        seed = draw_seed("random_state", self.random_state)
        X = _in_memory_matrix(X)
        problem = Problem.from_data(X, sample_weight, self.n_clusters, self.scale, self.n_threads)
        plan = self._plan_population(n_genes=self.n_clusters * X.shape[1])
        rows, weights = X, None
        if sample_weight is not None:
            weights = np.full(X.shape[0], np.asarray(sample_weight), np.float64)
            if not weights.all():
                rows, weights = X[weights > 0], weights[weights > 0]

        distinct_rows = _distinct_rows_if_few(rows, self.n_clusters)
        if distinct_rows is not None:
            # The optimum has a centre on every row, which random centres would never hit exactly.
            centres = np.resize(distinct_rows, (self.n_clusters, X.shape[1]))
            stop_reason = "exact"
            history: History = {"population_size": [1], "best_inertia": [0.0], "seconds": [0.0]}
        else:
            evaluate = _make_inertia_function(problem, rows, weights)
            centres, stop_reason, history = self._evolve(problem, evaluate, plan, seed)
        result = problem.finalise(problem.assign(centres), stop_reason, history)
        _warn_if_not_converged(result, plan.memory_limit)
        return result

    def _plan_population(self, n_genes: int) -> _PopulationPlan:
        """Validate the parameters, and plan the numbers of survivors, children and mutants."""
        p_0 = check_integer(option_name("population_size"), self.population_size, 1, MAX_POPULATION)
        r_c = check_real(option_name("crossover_rate"), self.crossover_rate, 0, 1)
        r_m = check_real(option_name("mutation_rate"), self.mutation_rate, 0, 1)
        proportional = self.proportional_offspring
        if not isinstance(proportional, bool | np.bool_):
            raise ValueError(f"proportional_offspring must be True or False, not {proportional!r}.")
        if self.population_coefficient is None:
            p_max = sys.maxsize // 2  # no limit
            planned_size = p_0
        else:
            c_p = check_positive(option_name("population_coefficient"), self.population_coefficient)
            p_max = planned_size = population_limit(p_0, r_c, r_m, c_p)  # the maximum size
        memory_limit = min(MAX_POPULATION, MAX_POPULATION_VALUES // n_genes)
        if planned_size > memory_limit:
            raise ValueError(
                f"A population of {planned_size:,.9g} is too large: with {n_genes:,} genes per "
                f"chromosome, the maximum is {memory_limit:,}."
                + _advice("Lower", "population_size", "population_coefficient", "n_clusters")
            )

        def offspring(n_parents: int) -> tuple[int, int]:
            n_children = round_up(r_c * n_parents)
            return n_children, round_up(r_m * (n_parents + n_children))  # children and mutants

        # Find the largest number of parents that, with their offspring, is at most `limit`.
        limit = min(p_max, 8 * memory_limit)  # bounds the search if there is no P_max
        max_parents = bisect_right(range(1, limit + 1), limit, key=lambda n: n + sum(offspring(n)))
        if max_parents == 0:
            raise ValueError(
                f"A population limit of {p_max} leaves no room for offspring."
                + _advice("Raise", "population_coefficient", "population_size")
            )
        initial_size = min(p_0, p_max)
        if proportional:
            return _PopulationPlan(initial_size, max_parents, offspring, memory_limit)
        fixed = offspring(min(p_0, max_parents))
        return _PopulationPlan(initial_size, p_max - sum(fixed), lambda _: fixed, memory_limit)

    def _evolve(
        self, problem: Problem, evaluate: _InertiaFunction, plan: _PopulationPlan, seed: int
    ) -> tuple[FloatArray, str, History]:
        """Run the generations. Return the fittest centres, the stop reason and the history."""
        scaling, n_threads = problem.scaling, problem.rows.n_threads
        rng = np.random.default_rng(seed)
        low, high = scaling.transform(problem.columns.low), scaling.transform(problem.columns.high)
        population = rng.uniform(low, high, (plan.initial_size, self.n_clusters, len(low)))
        population = population.reshape(plan.initial_size, -1)
        n_genes = population.shape[1]
        base_seed = int(rng.integers(2**63))
        stop_reason = "max_generations"
        with Progress(verbose=self.verbose) as progress:
            for generation in range(self.max_generations):
                seed = base_seed + 2 * generation  # Selection uses `seed`, and breeding `seed + 1`.
                genes, best_inertia = genetic.classic_survive(
                    population, evaluate(population), plan.max_survivors, seed
                )
                survivors = genes.reshape(-1, n_genes)  # The fittest comes first.
                fraction_done = (generation + 1) / self.max_generations
                best_inertia = scaling.reported_inertia(best_inertia)
                progress.record_generation(len(population), best_inertia, fraction_done)
                n_children, n_mutants = plan.count_offspring(len(survivors))
                next_size = len(survivors) + n_children + n_mutants
                if next_size > plan.memory_limit:
                    stop_reason = "memory"
                    break
                population = np.empty((next_size, n_genes))
                genetic.classic_breed(survivors, n_children, population, seed + 1, n_threads)
        centres = scaling.inverse_transform(survivors[0].reshape(self.n_clusters, -1))
        return centres, stop_reason, progress.history


def _in_memory_matrix(X: InputArray) -> Matrix:
    """Return `X` as a dense or CSR matrix. Reject data too large to read in every generation."""
    if is_dask_array(X):
        raise ValueError(
            "The classic method does not support Dask arrays. Compute X, or use GeneticKMeans."
        )
    n_values = X.shape[0] * X.shape[1]
    if is_sparse(X):
        # Dense rows are evaluated faster, so make a dense copy unless it is large and mostly zeros.
        max_dense_values = min(max(_SMALL_DENSE_VALUES, 8 * X.nnz), MAX_DATA_VALUES)
        return X.toarray() if n_values <= max_dense_values else X.tocsr()
    if n_values > MAX_DATA_VALUES:
        raise ValueError(
            f"The data have {n_values:,} values, but the classic method supports at most "
            f"{MAX_DATA_VALUES:,}.{_default_method_advice()}"
        )
    return X


def _make_inertia_function(
    problem: Problem, rows: Matrix, weights: FloatArray | None
) -> _InertiaFunction:
    """Return a function that computes the k-means inertia of `rows` for each chromosome."""
    scaling, n_threads = problem.scaling, problem.rows.n_threads
    if not is_sparse(rows):
        data = np.ascontiguousarray(scaling.transform(rows), np.float64)
        return lambda genes: clustering.population_inertia(data, weights, genes, n_threads)

    def sparse_inertia(chromosome: FloatArray) -> float:
        centres = scaling.inverse_transform(chromosome.reshape(-1, rows.shape[1]))
        try:
            return problem.assign(centres).inertia
        except ValueError:  # The rows are valid, so a mutated centre has caused an overflow.
            return math.inf

    return lambda genes: np.array([sparse_inertia(chromosome) for chromosome in genes])


def _distinct_rows_if_few(rows: Matrix, max_count: int) -> NDArray[Any] | None:
    """Return the distinct rows, or None as soon as more than `max_count` have been found."""
    n_rows, n_columns = rows.shape
    distinct = np.empty((0, n_columns), rows.dtype)
    start, batch_size = 0, 2 * max_count
    while start < n_rows:
        batch = to_dense(rows[start : start + batch_size])
        distinct = np.unique(np.concatenate([distinct, batch]), axis=0)
        if len(distinct) > max_count:
            return None
        start += batch_size
        batch_size = max(batch_size, min(2 * batch_size, 2**20 // n_columns))  # up to 2^20 values
    return distinct


def _warn_if_not_converged(result: Clustering, memory_limit: int) -> None:
    if result.stop_reason_ == "memory":
        message = (
            f"The run stopped after {result.n_iter_:,} generations, because the population would "
            f"have exceeded the memory limit of {memory_limit:,} chromosomes."
        )
        if not in_command():
            message += " Set population_coefficient to limit the size of the population."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    k, n_used = len(result.cluster_centers_), np.count_nonzero(np.bincount(result.labels_))
    if n_used < k and result.stop_reason_ != "exact":  # "exact": at most k distinct rows
        message = (
            f"Only {n_used} of the {k} centres are nearest to any row, so the other clusters are "
            f"empty.{_advice('Raise', 'max_generations')}{_default_method_advice()}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _advice(verb: str, *names: str) -> str:
    """Return a sentence such as " Raise a or b.", naming only the options that the caller has."""
    options = [option_name(name) for name in names if has_option(name)]
    return f" {verb} {' or '.join(options)}." if options else ""


def _default_method_advice() -> str:
    """Return a sentence that suggests `GeneticKMeans` or, in a command, omitting --classic."""
    if in_command():
        return _advice("Consider omitting", "classic")
    return " Consider using GeneticKMeans instead."
