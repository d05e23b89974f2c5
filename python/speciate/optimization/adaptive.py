"""The default search."""

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.search import Generation, Outcome, Setup


class AdaptiveSearch:
    """Steps around the best point, with a length that follows their success."""

    def __init__(self, setup: Setup) -> None:
        self.generations: list[Generation] = []
        self._rng = np.random.default_rng(setup.seed)
        self._best = np.full(setup.space.dimension, 0.5) if setup.start is None else setup.start
        self._value, self._step, self._count = np.inf, 0.3, 0
        self._size = setup.population_size or 10

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next point."""
        return np.clip(self._best + self._step * self._rng.normal(size=len(self._best)), 0, 1)

    def observe(self, ticket: int | None, outcome: Outcome) -> None:
        """Take one outcome."""
        better = outcome.value < self._value
        if better:
            self._best, self._value = outcome.unit, outcome.value
        self._step = min(0.5, self._step * (1.5 if better else 0.9)) if self._step > 1e-12 else 0.3
        self._count += outcome.fresh
        if self._count == self._size:
            self._count = 0
            self.generations.append(Generation(0.0, self._size, self._size))
