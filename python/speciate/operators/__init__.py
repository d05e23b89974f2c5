"""Parts for your own genetic algorithm: NumPy in and out, Rust underneath, inputs never changed.

Random operators take `rng`: a seed, a NumPy generator or None. In a loop pass one generator, since
the same seed makes the same draws on every call. Results do not depend on `n_threads`.
"""

from speciate.operators._genetic import (
    crossover,
    mutate,
    polynomial_mutation,
    select,
    simulated_binary_crossover,
)

__all__ = ["crossover", "mutate", "polynomial_mutation", "select", "simulated_binary_crossover"]
