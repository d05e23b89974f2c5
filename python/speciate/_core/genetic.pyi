import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray

__all__ = [
    "classic_breed",
    "classic_survive",
    "modified_roulette",
    "polynomial_mutation",
    "proportional_mutation",
    "rank",
    "simulated_binary_crossover",
    "tournament",
    "two_point_crossover",
]

def modified_roulette(fitness: FloatArray, seed: int) -> NDArray[np.uintp]: ...
def tournament(
    fitness: FloatArray, size: int, chosen: NDArray[np.uintp], seed: int, n_threads: int | None
) -> None: ...
def rank(
    fitness: FloatArray, chosen: NDArray[np.uintp], seed: int, n_threads: int | None
) -> None: ...
def two_point_crossover(
    parents: FloatArray, offspring: FloatArray, seed: int, n_threads: int | None
) -> None: ...
def proportional_mutation(
    parents: FloatArray, offspring: FloatArray, seed: int, n_threads: int | None
) -> None: ...
def simulated_binary_crossover(
    population: FloatArray,
    bounds: FloatArray,
    rate: float,
    eta: float,
    seed: int,
    n_threads: int | None,
) -> None: ...
def polynomial_mutation(
    population: FloatArray,
    bounds: FloatArray,
    rate: float,
    eta: float,
    seed: int,
    n_threads: int | None,
) -> None: ...
def classic_survive(
    population: FloatArray, inertia: FloatArray, max_survivors: int, seed: int
) -> tuple[FloatArray, float]: ...
def classic_breed(
    survivors: FloatArray, n_children: int, next: FloatArray, seed: int, n_threads: int | None
) -> None: ...
