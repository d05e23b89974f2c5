"""Fitness, selection, crossover and mutation of real vectors."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import clustering, genetic
from speciate._population import round_up
from speciate._validation import (
    FloatArray,
    Seed,
    check_choice,
    check_integer,
    check_real,
    draw_seed,
    native_array,
    require_finite,
    thread_count,
)
from speciate.clustering.data.block import checked_weights

__all__ = [
    "crossover",
    "fitness",
    "mutate",
    "polynomial_mutation",
    "select",
    "simulated_binary_crossover",
]

_MAX_SELECTED = 10**9
_MAX_TOURNAMENT_SIZE = 1000
_MAX_GENES_CHECKED = 100_000  # With more, only the offspring are checked for NaN, to save time.
_MIN_FLOAT32_INERTIA = 1e-24  # A lower inertia may have lost precision to underflow.


def fitness(
    X: ArrayLike,
    population: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> FloatArray:
    """Return 1 / inertia for each chromosome, where a chromosome is a set of k cluster centres.

    The inertia is the sum of squared distances from the rows of `X` to their nearest centres. An
    inertia of zero gives infinite fitness, which `select` accepts.

    Parameters
    ----------
    X : shape (n, d). It is not scaled, so scale it first if its columns have different units.
    population : shape (p, k, d). Distances are computed in float32 only if both arrays are float32.
    sample_weight : shape (n,). The weight of each row of `X`.
    """
    dtype = np.float32 if _is_float32(X) and _is_float32(population) else np.float64
    rows, centres = native_array("X", X, dtype), native_array("population", population, dtype)
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"X must be 2-D and not empty, but its shape is {rows.shape}.")
    if centres.ndim != 3 or centres.shape[1] == 0 or centres.shape[2] != rows.shape[1]:
        raise ValueError(
            f"population must have shape (chromosomes, centres, {rows.shape[1]}) to match X, "
            f"but its shape is {centres.shape}."
        )
    require_finite("population", centres)
    weights = None if sample_weight is None else checked_weights(sample_weight)
    if weights is not None and weights.shape != (len(rows),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {len(rows)} rows.")
    genes = centres.reshape(len(centres), math.prod(centres.shape[1:]))
    inertia = clustering.population_inertia(rows, weights, genes, thread_count(n_threads))
    if not len(inertia):
        return inertia
    # On a small array this is much faster than `min` and `max`. Both values are NaN if any is NaN.
    lowest, highest = inertia[inertia.argmin()], inertia[inertia.argmax()]
    if lowest > _MIN_FLOAT32_INERTIA and highest < math.inf:
        return np.reciprocal(inertia)
    require_finite("X", rows)
    if dtype is np.float32:  # The squares may have overflowed or underflowed, so use float64.
        return fitness(rows.astype(np.float64), centres, sample_weight=weights, n_threads=n_threads)
    if not math.isfinite(highest):
        raise ValueError("The sum of squared distances overflows. Scale X and population down.")
    with np.errstate(divide="ignore", over="ignore"):
        return np.reciprocal(inertia)


def select(
    fitness: ArrayLike,
    method: Literal["roulette", "tournament", "rank"] = "roulette",
    *,
    size: int | None = None,
    tournament_size: int = 2,
    rng: Seed = None,
    n_threads: int | None = None,
) -> NDArray[np.intp]:
    """Return the indices of the selected individuals. Higher fitness is better.

    Parameters
    ----------
    fitness : one value for each individual. To minimise a cost, pass its negative.
    method : "roulette" is Nopiah et al.'s modified roulette. It draws one uniform number `u`, and
        selects each individual with `fitness > u * max(fitness)` once. The fittest is always
        selected, the count varies, and no fitness may be negative. "tournament" and "rank" draw
        with replacement. In "rank", the probability of the i-th worst is proportional to i.
    size : the number of draws for "tournament" and "rank". The default is `len(fitness)`.
    tournament_size : the number of individuals that compete in each tournament.
    """
    check_choice("method", method, ("roulette", "tournament", "rank"))
    values = native_array("fitness", fitness)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"fitness must be 1-D and not empty, but its shape is {values.shape}.")
    seed, n_threads = draw_seed("rng", rng), thread_count(n_threads)
    if method == "roulette":
        if size is not None:
            raise ValueError("size can be used only with method='tournament' or method='rank'.")
        return genetic.modified_roulette(values, seed).view(np.intp)
    count = len(values) if size is None else check_integer("size", size, 0, _MAX_SELECTED)
    chosen = np.empty(count, np.uintp)
    if method == "rank":
        genetic.rank(values, chosen, seed, n_threads)
    else:
        n_entrants = check_integer("tournament_size", tournament_size, 1, _MAX_TOURNAMENT_SIZE)
        genetic.tournament(values, n_entrants, chosen, seed, n_threads)
    return chosen.view(np.intp)


def crossover(
    population: ArrayLike, rate: float = 0.4, rng: Seed = None, *, n_threads: int | None = None
) -> NDArray[np.floating[Any]]:
    """Return `ceil(rate * p)` children of Nopiah et al.'s two-point crossover.

    Two different random parents swap the genes between two random points, both inclusive. Their
    two children are consecutive rows of the result.

    Parameters
    ----------
    population : shape (p, ...). A chromosome's genes are its values in C order.
    rate : the number of children as a fraction of the population, from 0 to 1.
    """
    return _make_offspring(genetic.two_point_crossover, population, rate, rng, n_threads)


def mutate(
    population: ArrayLike, rate: float = 0.1, rng: Seed = None, *, n_threads: int | None = None
) -> NDArray[np.floating[Any]]:
    """Return `ceil(rate * p)` mutants, made by Nopiah et al.'s mutation (Eq. 3).

    A mutant is a copy of a random parent with one random gene changed from `v` to `v ± (a + b) v`,
    where `a` and `b` are uniform in [0, 1). A gene that is zero moves by `a + b` times its largest
    absolute value in the population, or by `a + b` if it is zero in every chromosome.

    Parameters
    ----------
    population : shape (p, ...).
    rate : the number of mutants as a fraction of the population, from 0 to 1.
    """
    return _make_offspring(genetic.proportional_mutation, population, rate, rng, n_threads)


def simulated_binary_crossover(
    parents: ArrayLike,
    bounds: ArrayLike,
    rate: float = 0.9,
    *,
    eta: float = 15.0,
    rng: Seed = None,
    n_threads: int | None = None,
) -> FloatArray:
    """Return one child for each parent, by Deb and Agrawal's bounded simulated binary crossover.

    Parameters
    ----------
    parents : shape (p, ...), within the bounds. Rows 0 and 1 are a pair, then 2 and 3, and so on.
        If p is odd, the last row is copied.
    bounds : one `(low, high)` pair for all genes, or one pair for each gene.
    rate : the probability that a pair is crossed. About half of its genes are then crossed.
    eta : the distribution index. A larger value keeps the children closer to their parents.
    """
    genes = _as_population("parents", parents)
    return _vary(genetic.simulated_binary_crossover, genes, bounds, rate, eta, rng, n_threads)


def polynomial_mutation(
    population: ArrayLike,
    bounds: ArrayLike,
    rate: float | None = None,
    *,
    eta: float = 20.0,
    rng: Seed = None,
    n_threads: int | None = None,
) -> FloatArray:
    """Return a copy of the population after Deb's bounded polynomial mutation.

    Parameters
    ----------
    population : shape (p, ...), within the bounds.
    bounds : one `(low, high)` pair for all genes, or one pair for each gene.
    rate : the probability that a gene changes. The default is 1 / the number of genes.
    eta : the distribution index. A larger value gives smaller steps.
    """
    chromosomes = _as_population("population", population)
    rate = 1 / chromosomes[0].size if rate is None else rate
    return _vary(genetic.polynomial_mutation, chromosomes, bounds, rate, eta, rng, n_threads)


def _make_offspring(
    operator: Callable[[FloatArray, FloatArray, int, int | None], None],
    population: ArrayLike,
    rate: float,
    rng: Seed,
    n_threads: int | None,
) -> NDArray[np.floating[Any]]:
    """Return `ceil(rate * len(population))` new chromosomes, which the Rust `operator` fills."""
    parents = _as_population("population", population, _MAX_GENES_CHECKED)
    count = round_up(check_real("rate", rate, 0, 1) * len(parents))
    rows = parents.reshape(len(parents), -1)
    offspring = np.empty((count, rows.shape[1]))
    operator(rows, offspring, draw_seed("rng", rng), thread_count(n_threads))
    if parents.size > _MAX_GENES_CHECKED and not np.isfinite(offspring).all():
        require_finite("population", parents)  # A large population was not checked above.
    shaped = offspring.reshape(count, *parents.shape[1:])
    return shaped.astype(np.float32) if _is_float32(population) else shaped


def _vary(
    operator: Callable[[FloatArray, FloatArray, float, float, int, int | None], None],
    chromosomes: FloatArray,
    bounds: ArrayLike,
    rate: float,
    eta: float,
    rng: Seed,
    n_threads: int | None,
) -> FloatArray:
    """Return a copy of `chromosomes` after a Rust crossover or mutation within `bounds`."""
    intervals = native_array("bounds", bounds)
    full_shape = (*chromosomes.shape[1:], 2)  # a (low, high) pair for each gene
    if intervals.ndim == 0 or intervals.shape != full_shape[-intervals.ndim :]:
        raise ValueError(f"bounds must have shape (2,) or {full_shape}, not {intervals.shape}.")
    low_high = np.empty((2, *full_shape[:-1]))
    low_high[0], low_high[1] = intervals[..., 0], intervals[..., 1]
    offspring = chromosomes.copy()
    rate, eta = check_real("rate", rate, 0, 1), check_real("eta", eta, 0)
    seed, n_threads = draw_seed("rng", rng), thread_count(n_threads)
    rows = offspring.reshape(len(offspring), -1)
    operator(rows, low_high.reshape(2, -1), rate, eta, seed, n_threads)
    return offspring


def _as_population(name: str, population: ArrayLike, max_checked: float = math.inf) -> FloatArray:
    """Validate a population. Look for NaN and infinity only up to a size of `max_checked`."""
    array = native_array(name, population)
    if array.ndim < 2 or array.size == 0:
        raise ValueError(
            f"{name} must have shape (individuals, genes, ...) and not be empty, "
            f"but its shape is {array.shape}."
        )
    if array.size <= max_checked:
        require_finite(name, array)
    return array


def _is_float32(values: ArrayLike) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.char == "f"
