"""What `tol` and `confidence` ask of a search. The stop claims local convergence only."""

import math
from statistics import NormalDist

from speciate.optimization.history import History

# A method that works in whole generations must pass the model's test in this many in a row.
SUSTAINED_GENERATIONS = 3
# Nominal intervals are too narrow by about this factor where nothing calibrates them.
WIDENING = 3


def quantile(confidence: float) -> float:
    """Return the number of standard deviations that a one-sided bound needs."""
    return max(0.0, NormalDist().inv_cdf(confidence))


def window(confidence: float, dimension: int) -> int:
    """Return for how many steps in a row the bound must hold.

    If each step exposed a false bound with probability 2 / (dimension + 3), a false bound would
    last this long with probability 1 - confidence.
    """
    return max(2, math.ceil(math.log1p(-confidence) / math.log1p(-2 / (dimension + 3))))


class GenerationStop:
    """The stop of a genetic search, from a model of the evaluations near its best point."""

    def __init__(
        self, history: History, tolerances: tuple[float, float], confidence: float
    ) -> None:
        self._history, self._tolerances = history, tolerances
        self._quantile = WIDENING * quantile(confidence)
        self._generation = self._passes = 0
        self._value = math.inf

    def is_met(self, generation: int) -> bool:
        """Return whether the stop holds, testing once a generation."""
        if generation > self._generation and (best := self._history.best):
            tol = self._tolerances[0] + self._tolerances[1] * abs(best.outcome.value)
            settled = self._value - best.outcome.value <= tol
            gain = self._history.archive.remaining_gain(self._quantile) if settled else None
            self._passes = self._passes + 1 if gain is not None and gain <= tol else 0
            self._generation, self._value = generation, best.outcome.value
        return self._passes >= SUSTAINED_GENERATIONS
