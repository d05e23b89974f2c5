"""Detecting setup mistakes and outages early, before they waste the evaluation budget."""

import math
import re
import warnings

from speciate._messages import in_command
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, RecordedEvaluation

#: A run gives up if this many evaluations fail before any succeeds. If 80% of the search space
#: fails, that happens by chance in about one run in 30.
MAX_INITIAL_FAILURES = 15
INITIAL_STREAK = 10  # This many failures in a row trigger the checks for an outage.
MAX_STREAK = 40  # The streak that is needed doubles after each false alarm, up to this length.
END_OF_BUDGET_STREAK = 5  # The streak that is needed if it uses up the budget.
FALSE_OUTAGE_PROBABILITY = 1e-3  # The accepted probability that all checks fail by chance.
MIN_CHECKS = 3
MAX_CHECKS = 12


def find_format_error(failures: list[Observation]) -> Exception | None:
    """Return the error to raise if the initial failures show that results have the wrong format.

    A `WrongKindError` (a wrong type or shape) is conclusive at once if its `max_repeats` is 1, and
    otherwise after that many failures, all with one cause.
    """
    error = failures[-1].error
    if not isinstance(error, WrongKindError):
        return None
    # A program's failure names the evaluation's numbered folder, so the number is removed.
    causes = {re.sub(r"[\\/]\d+", "", outcome.failure or "") for outcome in failures}
    if error.max_repeats > 1 and (len(causes) > 1 or len(failures) < error.max_repeats):
        return None
    if not error.advice:
        return error
    return WrongKindError(f"{str(error).removesuffix('.')}. {error.advice} {_start_advice()}")


def all_failed_error(first: Observation, n_failures: int) -> Exception:
    """Return the error to raise if every evaluation failed: the objective's own, if it raised."""
    note = f"All of the first {n_failures} evaluations failed."
    if n_failures == 1:
        note = "The only evaluation failed."
    if first.failure == "the result is NaN":
        note += " Check the data for NaN."
    note += f" {_start_advice()}"
    if first.error is None or isinstance(first.error, EvaluationError):
        return EvaluationError(f"{note} The first failure was: {first.failure}")
    first.error.add_note(note)
    return first.error


def _start_advice() -> str:
    how = "with each parameter's start key" if in_command() else "as x0"
    return f"If the objective works only in part of the bounds, give a working point {how}."


def warn_if_constraints_are_slow(constraint_seconds: float, objective_seconds: float) -> bool:
    """Warn, or raise an error, if constraints seem to run a simulation. Return True if warned."""
    if constraint_seconds < max(0.001, objective_seconds / 2):  # Below 1 ms, they are fast enough.
        return False
    message = (
        f"The constraints take {constraint_seconds:.2g} s per call, and the objective takes "
        f"{objective_seconds:.2g} s. Constraints must be fast, because they are called up to "
        "hundreds of times per evaluation. If they need the simulation, return them from the "
        "objective instead, as Outcome(value, constraints=[...])."
    )
    if constraint_seconds >= 0.1:  # Hundreds of such calls would stall the run, so it is an error.
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)
    return True


class OutageDetector:
    """Detects an outage: the objective fails everywhere, as when a licence server is down.

    Many failures in a row may also mean that the search has entered a region where the objective
    fails. To distinguish the two, points that succeeded earlier are evaluated again as checks.
    """

    def __init__(self, journaled: JournaledOptimizer) -> None:
        """Watch for an outage, in which even the points that succeeded earlier fail."""
        self.cause: str | None = None  # A sentence that describes the outage, once it is confirmed.
        self.suspect_failures: list[int] = []  # The numbers of the latest failures in a row.
        self._journaled = journaled
        self._streak_limit = INITIAL_STREAK  # This many failures in a row start the checks.
        self._queued_checks: list[RecordedEvaluation] = []  # Earlier successes, to be repeated.
        self._running_check: RecordedEvaluation | None = None

    @property
    def blocks_new_points(self) -> bool:
        """Whether an outage is being checked or is confirmed, so that no new point should start."""
        return bool(self._queued_checks or self._running_check or self.cause)

    def observe(self, number: int, outcome: Observation, n_workers: int) -> None:
        """Count failures in a row. After too many, queue earlier successes to repeat as checks."""
        if outcome.failure is not None:
            self.suspect_failures.append(number)
        elif not self.blocks_new_points:  # A success during checks may predate the outage.
            self.suspect_failures.clear()
        if self._journaled.n_evaluations >= self._journaled.max_evals:
            limit = END_OF_BUDGET_STREAK  # Fewer failures suffice, since no more can follow.
        else:  # Failures tend to finish sooner than successes, so more workers give longer streaks.
            limit = self._streak_limit + min(n_workers - 1, MAX_STREAK)
        if len(self.suspect_failures) >= limit and not self.blocks_new_points:
            self._schedule_checks(self._journaled.successes())

    def _schedule_checks(self, successes: list[RecordedEvaluation]) -> None:
        """Queue the best of `successes` to be evaluated again. If all fail, there is an outage."""
        if not successes:
            return
        n_earlier = self._journaled.n_evaluations - len(self.suspect_failures)
        # Laplace's rule of succession, applied to the evaluations before this streak.
        failure_rate = (max(n_earlier - len(successes), 0) + 1) / (n_earlier + 2)
        # Take enough checks that all of them are unlikely to fail by chance.
        n_checks = math.ceil(math.log(FALSE_OUTAGE_PROBABILITY, failure_rate))
        n_checks = min(max(n_checks, MIN_CHECKS), MAX_CHECKS)
        # A poor value may be a penalty that the objective returns without running its simulator.
        best = sorted(successes, key=lambda record: record.outcome.value)[:n_checks]
        self._queued_checks = [best[index % len(best)] for index in range(n_checks)]

    def next_check(self) -> RecordedEvaluation | None:
        """Return an earlier success to repeat as a test for an outage, or None if none is due."""
        if self._running_check or self.cause or not self._queued_checks:  # One runs at a time.
            return None
        self._running_check = self._queued_checks.pop(0)
        return self._running_check

    def observe_check(self, outcome: Observation) -> None:
        """Record the repeat of an earlier success. There is an outage only if all repeats fail."""
        assert self._running_check is not None
        check = Check.of(self._running_check, outcome)
        self._running_check = None
        self._journaled.add_check(check)
        if self.cause:  # The outage is already confirmed.
            return
        if check.outcome.failure is None:  # A false alarm, so the next needs more failures.
            self._queued_checks, self.suspect_failures = [], []
            self._streak_limit = min(2 * self._streak_limit, MAX_STREAK)
        elif not self._queued_checks:
            failure = check.outcome.failure.removesuffix(".")
            self.cause = f"Points that succeeded earlier now fail: {failure}."
