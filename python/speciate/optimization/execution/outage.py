"""Detecting an outage: the objective fails everywhere, as when a licence server is down.

Many failures in a row may also mean that the search has entered a region where the objective
fails. To distinguish the two, points that succeeded earlier are evaluated again as checks.
"""

import math

from speciate.optimization.goal.observation import Observation
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, RecordedEvaluation

#: This many failures in a row trigger checks. It doubles after each false alarm, to `MAX_STREAK`.
INITIAL_STREAK = 10
MAX_STREAK = 40
#: This many failures in a row trigger checks if they use up the budget.
END_OF_BUDGET_STREAK = 5
#: The accepted probability that all checks fail by chance, when there is no outage.
FALSE_OUTAGE_PROBABILITY = 1e-3
MIN_CHECKS = 3
MAX_CHECKS = 12


class OutageDetector:
    """Counts consecutive failures, schedules checks, and decides whether there is an outage.

    Attributes
    ----------
    cause : a sentence that describes the outage, or None if none has been detected.
    suspect_failures : the numbers of the failed evaluations that an outage may have caused.
    """

    def __init__(self, journaled: JournaledOptimizer) -> None:
        self.cause: str | None = None
        self.suspect_failures: list[int] = []
        self._journaled = journaled
        self._streak_limit = INITIAL_STREAK
        self._queued_checks: list[RecordedEvaluation] = []
        self._running_check: RecordedEvaluation | None = None

    @property
    def blocks_new_points(self) -> bool:
        """Whether an outage is being checked or is confirmed, so that no new point should start."""
        return bool(self._queued_checks or self._running_check or self.cause)

    def observe(self, number: int, outcome: Observation, n_workers: int) -> None:
        """Count a new point's outcome, and schedule checks after too many failures in a row."""
        if outcome.failure is not None:
            self.suspect_failures.append(number)
        elif not self.blocks_new_points:  # A success during checks may predate the outage.
            self.suspect_failures.clear()
        if self._journaled.n_evaluations >= self._journaled.max_evals:
            limit = END_OF_BUDGET_STREAK
        else:  # Failures tend to finish sooner than successes, so more workers give longer streaks.
            limit = self._streak_limit + min(n_workers - 1, MAX_STREAK)
        if len(self.suspect_failures) >= limit and not self.blocks_new_points:
            self._schedule_checks(self._journaled.successes())

    def _schedule_checks(self, successes: list[RecordedEvaluation]) -> None:
        """Queue n of the best points, with failure_rate ** n <= FALSE_OUTAGE_PROBABILITY."""
        if not successes:
            return
        n_earlier = self._journaled.n_evaluations - len(self.suspect_failures)
        # Laplace's rule of succession, applied to the evaluations before this streak.
        failure_rate = (max(n_earlier - len(successes), 0) + 1) / (n_earlier + 2)
        n_checks = math.ceil(math.log(FALSE_OUTAGE_PROBABILITY, failure_rate))
        n_checks = min(max(n_checks, MIN_CHECKS), MAX_CHECKS)
        # A poor value may be a penalty that the objective returns without running its simulator.
        best = sorted(successes, key=lambda record: record.outcome.value)[:n_checks]
        self._queued_checks = [best[index % len(best)] for index in range(n_checks)]

    def next_check(self) -> RecordedEvaluation | None:
        """Return the next point to evaluate again, if there is one. Checks run one at a time."""
        if self._running_check or self.cause or not self._queued_checks:
            return None
        self._running_check = self._queued_checks.pop(0)
        return self._running_check

    def observe_check(self, outcome: Observation) -> None:
        """Record a check. One success rules out an outage, and the last failure confirms it."""
        assert self._running_check is not None
        check = Check.of(self._running_check, outcome)
        self._running_check = None
        self._journaled.add_check(check)
        if self.cause:
            return
        if check.outcome.failure is None:
            self._queued_checks, self.suspect_failures = [], []
            self._streak_limit = min(2 * self._streak_limit, MAX_STREAK)
        elif not self._queued_checks:
            failure = check.outcome.failure.removesuffix(".")
            self.cause = f"Points that succeeded earlier now fail: {failure}."
