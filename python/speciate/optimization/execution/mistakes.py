"""Detecting mistakes in the user's setup from the first evaluations, before more are spent."""

import re
import warnings

from speciate._messages import in_command
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation

#: A run gives up if this many evaluations fail before any succeeds. If 80% of the search space
#: fails, that happens by chance in about one run in 30.
MAX_INITIAL_FAILURES = 15
#: Constraint functions that are about as slow as the objective cause a warning from this time on.
SLOW_CONSTRAINTS_WARNING_SECONDS = 0.001
#: Such constraint functions cause an error from this time on.
SLOW_CONSTRAINTS_ERROR_SECONDS = 0.1


def find_format_error(failures: list[Observation]) -> Exception | None:
    """Return the error to raise if the initial failures show that results have the wrong format.

    A `WrongKindError` is conclusive after `error.max_repeats` failures, all with one cause.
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
    if n_failures > 1:
        note = f"All of the first {n_failures} evaluations failed."
    else:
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
    if constraint_seconds < max(SLOW_CONSTRAINTS_WARNING_SECONDS, objective_seconds / 2):
        return False
    message = (
        f"The constraints take {constraint_seconds:.2g} s per call, and the objective takes "
        f"{objective_seconds:.2g} s. Constraints must be fast, because they are called up to "
        "hundreds of times per evaluation. If they need the simulation, return them from the "
        "objective instead, as Outcome(value, constraints=[...])."
    )
    if constraint_seconds >= SLOW_CONSTRAINTS_ERROR_SECONDS:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)
    return True
