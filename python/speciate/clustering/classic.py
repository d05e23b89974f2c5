"""Nopiah et al.'s genetic clustering. docs/methods/classic.md says how the paper is read."""

import math
import sys
import warnings
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from speciate._core import clustering, genetic
from speciate._population import population_limit, round_up
from speciate._validation import (
    FloatArray,
    Seed,
    draw_seed,
    positive_number,
    real_number,
    whole_number,
)
from speciate.clustering.data.block import densified, is_sparse
from speciate.clustering.data.encoding import is_dask_array
from speciate.clustering.estimator import CentreEstimator
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress

MAX_GENERATIONS = 10**7
MAX_POPULATION = 10**6
MAX_POPULATION_VALUES = 2**25
MAX_DATA_VALUES = 2**28
# A sparse matrix is scored faster as a dense one while that is small, or not many times larger.
_SMALL_DENSE_VALUES = 2**20
_DENSE_GROWTH = 8


class ClassicGeneticKMeans(CentreEstimator):
    """K-means clustering by the genetic algorithm of Nopiah et al., for any k and dimension.

    A chromosome is k centres end to end. Each generation evaluates all chromosomes, keeps some by
    a modified roulette, and adds offspring by two-point crossover and mutation. There is no local
    search, so `GeneticKMeans` finds better centres sooner; use this to study or repeat the paper.

    Parameters
    ----------
    n_clusters : the number of centres.
    population_size : P_0, the size of the first generation.
    crossover_rate, mutation_rate : r_c and r_m, each from 0 to 1.
    population_coefficient : C_p in `population_limit`, which no generation exceeds. None lifts
        the limit.
    max_generations : how many generations are evaluated.
    scale : None, "max" (the paper's: divide by the largest magnitude), "range" or "standard".
    random_state : a seed or a NumPy generator. A seed gives one result at any `n_threads`.
    n_threads : by default, every core that this process may use.
    proportional_offspring : count offspring from the survivors and not from P_0. Without a limit
        the population then grows exponentially.
    verbose : show a progress bar on standard error.

    Attributes
    ----------
    cluster_centers_ : shape (k, columns), in the units of `X`.
    labels_ : each row's nearest centre.
    inertia_ : the weighted sum of squared distances to those centres, in the scaled space.
    n_iter_ : the number of generations.
    stop_reason_ : "max_generations"; "exact" when every row lies on a centre; or "memory" when a
        population without a limit would have outgrown the safe size.
    history_ : arrays with an entry a generation: "population_size", "best_inertia" and "seconds"
        (cumulative).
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

    def _as_array(self, X: Any, reset: bool) -> Any:
        X = super()._as_array(X, reset)
        if isinstance(X, np.ndarray) and X.size and np.isnan(X.min()):
            row, column = np.argwhere(np.isnan(X))[0]
            raise ValueError(
                f"X contains NaN in row {row}, column {column}; the classic method takes no gaps, "
                "but GeneticKMeans does"
            )
        return X

    def _search(self, X: Any, sample_weight: Any) -> Clustering:
        whole_number("max_generations", self.max_generations, 1, MAX_GENERATIONS)
        rng = np.random.default_rng(draw_seed("random_state", self.random_state))
        X = _in_memory(X)
        problem = Problem.of(X, sample_weight, self.n_clusters, self.scale, self.n_threads)
        plan = self._plan(self.n_clusters * X.shape[1])
        rows, weights = _rows_that_count(X, sample_weight)

        if (few := _distinct_rows(rows, self.n_clusters)) is not None:
            # Random centres never land exactly on the rows, where the fitness is infinite.
            centres, stop_reason = np.resize(few, (self.n_clusters, X.shape[1])), "exact"
            history = {"population_size": [1], "best_inertia": [0.0], "seconds": [0.0]}
        else:
            best, stop_reason, history = self._evolve(problem, rows, weights, plan, rng)
            centres = problem.scaling.restore(best)
        found = problem.conclude(problem.assign(centres), stop_reason, history)
        _warn_of_shortfalls(found, plan)
        return found

    def _plan(self, n_genes: int) -> "_Plan":
        first = whole_number("population_size", self.population_size, 1, MAX_POPULATION)
        rates = _Rates(
            real_number("crossover_rate", self.crossover_rate, 0, 1),
            real_number("mutation_rate", self.mutation_rate, 0, 1),
        )
        if not isinstance(self.proportional_offspring, bool | np.bool_):
            raise ValueError(
                f"proportional_offspring must be True or False, not {self.proportional_offspring!r}"
            )
        safe_size = min(MAX_POPULATION, MAX_POPULATION_VALUES // n_genes)
        limit = None
        if self.population_coefficient is not None:
            coefficient = positive_number("population_coefficient", self.population_coefficient)
            limit = population_limit(first, rates.crossover, rates.mutation, coefficient)
        if (limit or first) > safe_size:
            raise ValueError(
                f"{limit or first:,.9g} chromosomes of {n_genes:,} genes are too many: the limit "
                f"is {safe_size:,}. Lower population_size, population_coefficient or n_clusters"
            )
        limit = limit or sys.maxsize // 2
        parents = rates.most_parents(min(limit, 8 * safe_size))
        if parents == 0:
            raise ValueError(
                f"a population limit of {limit} leaves no room for offspring: "
                "raise population_coefficient or population_size"
            )
        if self.proportional_offspring:
            return _Plan(min(first, limit), parents, rates, None, safe_size)
        offspring = rates.offspring(min(first, parents))
        return _Plan(min(first, limit), limit - sum(offspring), rates, offspring, safe_size)

    def _evolve(
        self,
        problem: Problem,
        rows: Any,
        weights: FloatArray | None,
        plan: "_Plan",
        rng: np.random.Generator,
    ) -> tuple[FloatArray, str, dict[str, Any]]:
        """Return the fittest centres in the scaled space, why the run ended, and its history."""
        scaling, n_threads = problem.scaling, problem.rows.n_threads
        score = _scorer(problem, rows, weights)
        low, high = scaling.apply(problem.columns.low), scaling.apply(problem.columns.high)
        population = rng.uniform(low, high, (plan.first_size, self.n_clusters, len(low)))
        population = population.reshape(plan.first_size, -1)
        n_genes, seed = population.shape[1], int(rng.integers(2**63))
        stop_reason = "max_generations"
        with Progress(verbose=self.verbose) as progress:
            for generation in range(self.max_generations):
                stream = seed + 2 * generation
                inertias = score(population)
                genes, inertia = genetic.classic_survive(population, inertias, plan.room, stream)
                survivors = genes.reshape(-1, n_genes)
                done = (generation + 1) / self.max_generations
                progress.record(len(population), scaling.inertia(inertia), done)
                children, mutants = plan.offspring or plan.rates.offspring(len(survivors))
                next_size = len(survivors) + children + mutants
                if next_size > plan.safe_size:
                    stop_reason = "memory"
                    break
                population = np.empty((next_size, n_genes))
                genetic.classic_breed(survivors, children, population, stream + 1, n_threads)
        return survivors[0].reshape(self.n_clusters, -1), stop_reason, progress.history


@dataclass(frozen=True)
class _Rates:
    """The paper's r_c and r_m."""

    crossover: float
    mutation: float

    def offspring(self, n_parents: int) -> tuple[int, int]:
        """Return the numbers of children and of mutants, counted as the paper derives Eq. 5."""
        children = round_up(self.crossover * n_parents)
        return children, round_up(self.mutation * (n_parents + children))

    def most_parents(self, limit: int) -> int:
        """Return the most parents that stay within `limit` together with their offspring."""
        return bisect_right(range(1, limit + 1), limit, key=lambda n: n + sum(self.offspring(n)))


@dataclass(frozen=True)
class _Plan:
    first_size: int
    room: int
    """The most survivors that leave their offspring a place under P_max."""
    rates: _Rates
    offspring: tuple[int, int] | None
    """Children and mutants a generation, or None if they follow the number of survivors."""
    safe_size: int


def _in_memory(X: Any) -> Any:
    """Return `X` in the form that is scored, since every generation reads all of it."""
    if is_dask_array(X):
        raise ValueError("the classic method takes no Dask array: compute it, or use GeneticKMeans")
    n_values = X.shape[0] * X.shape[1]
    if is_sparse(X):
        worth_it = n_values <= min(max(_SMALL_DENSE_VALUES, _DENSE_GROWTH * X.nnz), MAX_DATA_VALUES)
        return X.toarray() if worth_it else X.tocsr()
    if n_values > MAX_DATA_VALUES:
        raise ValueError(
            f"X of shape {X.shape} is over the classic method's limit of {MAX_DATA_VALUES:,} "
            "values: use GeneticKMeans"
        )
    return X


def _scorer(
    problem: Problem, rows: Any, weights: FloatArray | None
) -> Callable[[FloatArray], FloatArray]:
    """Return a function from a population to its inertias, both in the scaled space."""
    scaling, n_threads = problem.scaling, problem.rows.n_threads
    if not is_sparse(rows):
        data = np.ascontiguousarray(scaling.apply(rows), np.float64)
        return lambda genes: clustering.population_inertia(data, weights, genes, n_threads)

    def inertia(chromosome: FloatArray) -> float:
        centres = scaling.restore(chromosome.reshape(-1, rows.shape[1]))
        try:
            return problem.assign(centres).inertia
        except ValueError:  # The rows have been checked, so this is a mutant that overflows.
            return math.inf

    return lambda genes: np.array([inertia(chromosome) for chromosome in genes])


def _rows_that_count(X: Any, sample_weight: Any) -> tuple[Any, FloatArray | None]:
    if sample_weight is None:
        return X, None
    weights = np.full(X.shape[0], np.asarray(sample_weight), np.float64)
    return (X, weights) if weights.all() else (X[weights > 0], weights[weights > 0])


def _distinct_rows(rows: Any, most: int) -> Any:
    """Return the distinct rows, or None as soon as there are more than `most`."""
    n_rows, n_columns = rows.shape
    distinct, start, length = np.empty((0, n_columns), rows.dtype), 0, 2 * most
    while start < n_rows:
        some = densified(rows[start : start + length])
        distinct = np.unique(np.concatenate([distinct, some]), axis=0)
        if len(distinct) > most:
            return None
        start, length = start + length, max(length, min(2 * length, 2**20 // n_columns))
    return distinct


def _warn_of_shortfalls(found: Clustering, plan: _Plan) -> None:
    if found.stop_reason_ == "memory":
        message = (
            f"stopped after {found.n_iter_:,} generations, before the population passed "
            f"{plan.safe_size:,} chromosomes: set population_coefficient to limit it"
        )
        warnings.warn(message, ConvergenceWarning, 4)
    wanted, used = len(found.cluster_centers_), np.count_nonzero(np.bincount(found.labels_))
    if used < wanted and found.stop_reason_ != "exact":
        message = (
            f"only {used} of the {wanted} centres are nearest to any row: "
            "raise max_generations, or use GeneticKMeans, which leaves no cluster empty"
        )
        warnings.warn(message, ConvergenceWarning, 4)
