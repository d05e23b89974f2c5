"""Telling an outage from a region that fails, by evaluating points that have worked."""

import math

from speciate.optimization.goal.observation import Observation
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, Record

# So many failures in a row call for a check. Each that passes doubles the number, up to the last.
FIRST_STREAK, LAST_STREAK = 10, 40
# And so many, if they end the budget.
FINAL_STREAK = 5
# Failures may come by chance, so checks must fail until that is this unlikely to be the cause.
CHANCE = 1e-3
FEWEST_CHECKS, MOST_CHECKS = 3, 12


class OutageWatch:
    """Follows one call's outcomes.

    Attributes
    ----------
    cause : why the objective is taken to be out of order, once that is certain.
    suspects : the numbers of the failures that an outage may have caused.
    """

    def __init__(self, journaled: JournaledOptimizer) -> None:
        self._journaled, self._streak = journaled, FIRST_STREAK
        self.cause: str | None = None
        self.suspects: list[int] = []
        self._to_check: list[Record] = []
        self._checking: Record | None = None

    @property
    def is_in_doubt(self) -> bool:
        """Whether no new point should be spent just now."""
        return bool(self._to_check or self._checking or self.cause)

    def observe(self, number: int, outcome: Observation, n_workers: int) -> None:
        """Take the outcome of a new point."""
        if outcome.failure is not None:
            self.suspects.append(number)
        elif not self.is_in_doubt:  # Or it may have begun before the outage did.
            self.suspects.clear()
        # Failures tend to end sooner than successes, so more workers make longer streaks.
        streak = self._streak + min(n_workers - 1, LAST_STREAK)
        is_last = self._journaled.n_evaluations >= self._journaled.max_evals
        is_long = len(self.suspects) >= (FINAL_STREAK if is_last else streak)
        if is_long and not self.is_in_doubt and (known := self._journaled.successes()):
            tried = self._journaled.n_evaluations - len(self.suspects)
            share = (max(tried - len(known), 0) + 1) / (tried + 2)
            count = min(max(math.ceil(math.log(CHANCE, share)), FEWEST_CHECKS), MOST_CHECKS)
            # A poor value may be a penalty, for which the simulator was never called.
            known.sort(key=lambda each: each.outcome.value)
            self._to_check = (known[:count] * count)[:count]

    def next_check(self) -> Record | None:
        """Return the point to evaluate again, if one is due."""
        if self._checking or self.cause or not self._to_check:
            return None
        self._checking = self._to_check.pop(0)
        return self._checking

    def observe_check(self, outcome: Observation) -> None:
        """Take the outcome of the point that `next_check` gave."""
        assert self._checking is not None
        check, self._checking = Check.of(self._checking, outcome), None
        self._journaled.add_check(check)
        if check.outcome.failure is None and not self.cause:
            self._to_check, self.suspects = [], []
            self._streak = min(2 * self._streak, LAST_STREAK)
        elif not self._to_check:
            self.cause = self.cause or f"points that had worked fail now ({check.outcome.failure})"
