"""Detecting setup mistakes and outages early, before they waste the evaluation budget."""

import math
import re
import warnings
from collections.abc import Iterator

from speciate._messages import in_command
from speciate.optimization.execution.evaluate import EvaluationError, OutageError
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.recheck import Check, Repeat
from speciate.optimization.state import State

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
    if first.error is None or isinstance(first.error, EvaluationError):
        # The cause comes first, because it often shows that the bounds are not at fault.
        cause = str(first.failure).removesuffix(".")
        return EvaluationError(f"{note} The first failure was: {cause}. {_start_advice()}")
    first.error.add_note(f"{note} {_start_advice()}")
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

    def __init__(self, max_evals: int) -> None:
        self.is_suspected = False  # While this is set, no new point should start.
        self.cause: str | None = None  # A sentence that describes the outage, once it is confirmed.
        self.failed_ids: list[int] = []  # The latest failures in a row.
        self._max_evals, self._streak_limit = max_evals, INITIAL_STREAK

    def observe(self, trial_id: int, outcome: Observation, state: State, n_workers: int) -> None:
        """Count the failures in a row, and suspect an outage if there are too many."""
        if outcome.failure is None:
            if not self.is_suspected:  # A success during the checks may predate the outage.
                self.failed_ids.clear()
            return
        self.failed_ids.append(trial_id)
        # Failures tend to finish sooner than successes, so more workers give longer streaks.
        limit = self._streak_limit + min(n_workers - 1, MAX_STREAK)
        if state.n_results >= self._max_evals:
            limit = END_OF_BUDGET_STREAK
        if len(self.failed_ids) >= limit and state.n_successes:
            self.is_suspected = True
        if isinstance(outcome.error, OutageError):  # such as an edited script
            self.is_suspected, self.cause = True, outcome.failure

    def investigate(self, state: State, repeat: Repeat) -> Iterator[Check]:
        """Repeat earlier successes, and yield the checks. If all fail, there is an outage."""
        successes = [entry for entry in state.history.successes() if entry.id is not None]
        successes = successes or [entry for entry in state.history.listed if entry.is_outdated]
        if not successes:
            self.is_suspected = False
            return
        n_earlier = state.n_results - len(self.failed_ids)
        # Laplace's rule of succession, applied to the evaluations before this streak.
        failure_rate = (max(n_earlier - len(successes), 0) + 1) / (n_earlier + 2)
        # Take enough checks that all of them are unlikely to fail by chance.
        n_checks = math.ceil(math.log(FALSE_OUTAGE_PROBABILITY, failure_rate))
        # A poor value may be a penalty that the objective returns without running its simulator.
        successes.sort(key=lambda entry: entry.outcome.value)
        for index in range(min(max(n_checks, MIN_CHECKS), MAX_CHECKS)):
            (check,) = repeat([successes[index % len(successes)]])
            yield check
            if self.cause:  # A result that arrived meanwhile has confirmed the outage.
                return
            if check.outcome.failure is None:  # A false alarm, so the next needs more failures.
                self.is_suspected, self.failed_ids = False, []
                self._streak_limit = min(2 * self._streak_limit, MAX_STREAK)
                return
            failure = check.outcome.failure.removesuffix(".")
        self.cause = f"Points that succeeded earlier now fail: {failure}."
