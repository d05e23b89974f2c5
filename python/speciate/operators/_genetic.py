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
    draw_seed,
    native_array,
    one_of,
    real_number,
    require_finite,
    thread_count,
    whole_number,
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

MAX_SELECTED = 10**9
MAX_TOURNAMENT = 1000
# Of more genes, only those that are bred from are checked: reading all would take most of the time.
_MOST_GENES_CHECKED = 100_000
_SINGLE_UNDERFLOW = 1e-24


def fitness(
    X: ArrayLike,
    population: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> FloatArray:
    """Return, for each chromosome, 1 / the sum of squared distances to its nearest centres.

    A sum of zero gives infinity, which `select` accepts.

    Parameters
    ----------
    X : shape (n, d), used as given: scale it first if its columns differ in units.
    population : shape (p, k, d). The work is in float32 only if both arrays are float32.
    sample_weight : a weight for each row of `X`.
    """
    dtype = np.float32 if _is_single(X) and _is_single(population) else np.float64
    rows, centres = native_array("X", X, dtype), native_array("population", population, dtype)
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"X must be 2-D and not empty, but its shape is {rows.shape}")
    if centres.ndim != 3 or centres.shape[1] == 0 or centres.shape[2] != rows.shape[1]:
        raise ValueError(
            f"population must have shape (chromosomes, centres, {rows.shape[1]}) to match X, "
            f"not {centres.shape}"
        )
    require_finite("population", centres)
    weights = None if sample_weight is None else checked_weights(sample_weight)
    if weights is not None and weights.shape != (len(rows),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {len(rows)} rows")
    genes = centres.reshape(len(centres), math.prod(centres.shape[1:]))
    inertia = clustering.population_inertia(rows, weights, genes, thread_count(n_threads))
    if not len(inertia):
        return inertia
    # On a small array these take a fraction of the time of `min` and `max`. Both find a NaN.
    lowest, highest = inertia[inertia.argmin()], inertia[inertia.argmax()]
    if lowest > _SINGLE_UNDERFLOW and highest < math.inf:
        return np.reciprocal(inertia)
    require_finite("X", rows)
    if dtype is np.float32:  # The squares may have left its range.
        return fitness(rows.astype(np.float64), centres, sample_weight=weights, n_threads=n_threads)
    if not highest < math.inf:
        raise ValueError("the values are too large: a sum of squares overflows")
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
    fitness : one value for each individual. Negate a cost.
    method : "roulette" is Nopiah et al.'s modified roulette. It draws one uniform `u` and keeps,
        once each, those with `fitness > u * max(fitness)`, so the fittest always survives and the
        count varies. It needs fitness of zero or more. "tournament" and "rank" draw with
        replacement and take any sign. In "rank" the chance of the i-th worst is proportional to i.
    size : how many "tournament" and "rank" draw; by default as many as there are individuals.
    tournament_size : how many individuals compete for each place.
    """
    one_of("method", method, ("roulette", "tournament", "rank"))
    values = native_array("fitness", fitness)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"fitness must be 1-D and not empty, but its shape is {values.shape}")
    seed, n_threads = draw_seed("rng", rng), thread_count(n_threads)
    if method == "roulette":
        if size is not None:
            raise ValueError("size needs method='tournament' or 'rank': the roulette sets its own")
        return genetic.modified_roulette(values, seed).view(np.intp)
    count = len(values) if size is None else whole_number("size", size, 0, MAX_SELECTED)
    chosen = np.empty(count, np.uintp)
    if method == "rank":
        genetic.rank(values, chosen, seed, n_threads)
    else:
        entrants = whole_number("tournament_size", tournament_size, 1, MAX_TOURNAMENT)
        genetic.tournament(values, entrants, chosen, seed, n_threads)
    return chosen.view(np.intp)


def crossover(
    population: ArrayLike, rate: float = 0.4, rng: Seed = None, *, n_threads: int | None = None
) -> NDArray[np.floating[Any]]:
    """Return `ceil(rate * p)` children of Nopiah et al.'s two-point crossover.

    Two different random parents swap the genes between two random points, both inclusive, which
    gives two consecutive children.

    Parameters
    ----------
    population : shape (p, ...). A chromosome's genes are its values in C order.
    rate : the number of children as a share of the population, from 0 to 1.
    """
    return _breed(genetic.two_point_crossover, population, rate, rng, n_threads)


def mutate(
    population: ArrayLike, rate: float = 0.1, rng: Seed = None, *, n_threads: int | None = None
) -> NDArray[np.floating[Any]]:
    """Return `ceil(rate * p)` mutants by Nopiah et al.'s Eq. 3.

    Each is a copy of a random parent with one random gene changed from `v` to `v ± (a + b) v`, for
    uniform `a` and `b`. A gene at zero moves by `a + b` times that gene's largest magnitude in the
    population, or times 1 if that is zero too.

    Parameters
    ----------
    population : shape (p, ...).
    rate : the number of mutants as a share of the population, from 0 to 1.
    """
    return _breed(genetic.proportional_mutation, population, rate, rng, n_threads)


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
    parents : shape (p, ...), within the bounds. Rows 0 and 1 are a pair, then 2 and 3, and so on;
        an odd last row is copied.
    bounds : one `(low, high)` for all genes, or one for each.
    rate : the probability that a pair crosses. It then does so in about half of its genes.
    eta : the distribution index; larger keeps children nearer their parents.
    """
    chromosomes = _chromosomes("parents", parents)
    return _vary(genetic.simulated_binary_crossover, chromosomes, bounds, rate, eta, rng, n_threads)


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
    bounds : one `(low, high)` for all genes, or one for each.
    rate : the probability that a gene changes; by default one over the number of genes.
    eta : the distribution index; larger makes smaller steps.
    """
    chromosomes = _chromosomes("population", population)
    rate = 1 / chromosomes[0].size if rate is None else rate
    return _vary(genetic.polynomial_mutation, chromosomes, bounds, rate, eta, rng, n_threads)


def _breed(
    operator: Callable[[FloatArray, FloatArray, int, int | None], None],
    population: ArrayLike,
    rate: float,
    rng: Seed,
    n_threads: int | None,
) -> NDArray[np.floating[Any]]:
    parents = _chromosomes("population", population, _MOST_GENES_CHECKED)
    count = round_up(real_number("rate", rate, 0, 1) * len(parents))
    rows = parents.reshape(len(parents), -1)
    offspring = np.empty((count, rows.shape[1]))
    operator(rows, offspring, draw_seed("rng", rng), thread_count(n_threads))
    if parents.size > _MOST_GENES_CHECKED and not np.isfinite(offspring).all():
        require_finite("population", parents)
    shaped = offspring.reshape(count, *parents.shape[1:])
    return shaped.astype(np.float32) if _is_single(population) else shaped


def _vary(
    operator: Callable[[FloatArray, FloatArray, float, float, int, int | None], None],
    chromosomes: FloatArray,
    bounds: ArrayLike,
    rate: float,
    eta: float,
    rng: Seed,
    n_threads: int | None,
) -> FloatArray:
    intervals = native_array("bounds", bounds)
    wanted = (*chromosomes.shape[1:], 2)
    if intervals.ndim == 0 or intervals.shape != wanted[-intervals.ndim :]:
        raise ValueError(f"bounds must have shape (2,) or {wanted}, not {intervals.shape}")
    ends = np.empty((2, *wanted[:-1]))
    ends[0], ends[1] = intervals[..., 0], intervals[..., 1]
    offspring = chromosomes.copy()
    operator(
        offspring.reshape(len(offspring), -1),
        ends.reshape(2, -1),
        real_number("rate", rate, 0, 1),
        real_number("eta", eta, 0),
        draw_seed("rng", rng),
        thread_count(n_threads),
    )
    return offspring


def _chromosomes(name: str, population: ArrayLike, most_checked: float = math.inf) -> FloatArray:
    array = native_array(name, population)
    if array.ndim < 2 or array.size == 0:
        raise ValueError(
            f"{name} must have shape (individuals, genes, ...) and not be empty, "
            f"but its shape is {array.shape}"
        )
    if array.size <= most_checked:
        require_finite(name, array)
    return array


def _is_single(values: ArrayLike) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.char == "f"
