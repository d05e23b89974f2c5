"""The stopping rule for `tol` and `confidence`, which tests local convergence only."""

import math
from statistics import NormalDist

from speciate.optimization.history import History

REQUIRED_GENERATIONS = 3  # A genetic search must pass the test in this many consecutive ones.
INTERVAL_INFLATION = 3  # The surrogate's uncalibrated intervals are too narrow by this factor.


def normal_quantile(confidence: float) -> float:
    """Return the z-score of a one-sided confidence bound, or 0 if that is negative."""
    return max(0.0, NormalDist().inv_cdf(confidence))


def required_steps(confidence: float, dimension: int) -> int:
    """Return the number of consecutive steps for which the bound on the improvement must hold.

    If each step refutes a false bound with probability p = 2 / (dimension + 3), this is the
    smallest n with (1 - p)^n <= 1 - confidence, and at least 2.
    """
    return max(2, math.ceil(math.log1p(-confidence) / math.log1p(-2 / (dimension + 3))))


class GenerationStop:
    """A genetic search's stopping rule: the observed and the predicted improvement are small."""

    def __init__(
        self, history: History, tolerances: tuple[float, float], confidence: float
    ) -> None:
        self._history, (self._tol, self._rtol) = history, tolerances
        self._quantile = INTERVAL_INFLATION * normal_quantile(confidence)
        self._n_passes, self._previous_best = 0, math.inf

    def test_generation(self) -> bool:
        """Test the generation that has just finished, and return whether the search may stop."""
        if self._history.best is None:
            return False
        value = self._history.best.outcome.value
        tolerance = self._tol + self._rtol * abs(value)
        has_stalled = self._previous_best - value <= tolerance
        gain = self._history.archive.remaining_gain(self._quantile) if has_stalled else None
        self._n_passes = self._n_passes + 1 if gain is not None and gain <= tolerance else 0
        self._previous_best = value
        return self._n_passes >= REQUIRED_GENERATIONS
