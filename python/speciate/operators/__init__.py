"""Operators for your own genetic algorithm. They take NumPy arrays and never modify them.

Random operators take `rng`: a seed, a NumPy generator or None. In a loop, pass a generator, because
a seed gives the same random numbers on every call. Results do not depend on `n_threads`.
"""

from speciate.operators import _genetic, _similarity
from speciate.operators._genetic import *  # noqa: F403
from speciate.operators._similarity import *  # noqa: F403

__all__: list[str] = []
__all__ += _genetic.__all__
__all__ += _similarity.__all__
