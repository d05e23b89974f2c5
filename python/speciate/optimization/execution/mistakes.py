"""Mistakes that show in the first evaluations, said before more are spent."""

import re
import warnings

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation

# Where four fifths of the box fail, one run in thirty would give up wrongly.
MAX_FIRST_FAILURES = 15
# Constraints that take about as long as the objective are warned of from the first number of
# seconds on, and refused from the second.
SLOW_CONSTRAINTS, SIMULATED_CONSTRAINTS = 0.001, 0.1

_ELSEWHERE = "If only part of the box works, start at a point that does."


def plain_mistake(failures: list[Observation]) -> Exception | None:
    """Return the error to raise if a run's first outcomes, all failures, need no further try."""
    error = failures[-1].error
    if not isinstance(error, WrongKindError):
        return None
    # A program's failures name their run's folder.
    are_alike = len({re.sub(r"[\\/]\d+", "", each.failure or "") for each in failures}) == 1
    if error.patience > 1 and not (are_alike and len(failures) >= error.patience):
        return None
    return WrongKindError(f"{error}. {error.advice} {_ELSEWHERE}") if error.advice else error


def nothing_worked(first: Observation, count: int) -> Exception:
    """Return the error to raise when all evaluations failed: the user's own, if there is one."""
    which = f"All of the first {count} evaluations" if count > 1 else "The only evaluation"
    note = f"{which} failed. {_ELSEWHERE}"
    if first.failure == "the result is NaN":
        note = f"{which} failed. Look for NaN in the data. {_ELSEWHERE}"
    if first.error is None or isinstance(first.error, EvaluationError):
        return EvaluationError(f"{note} The first: {first.failure}")
    first.error.add_note(note)
    return first.error


def slow_constraints(seconds: float, objective_seconds: float) -> bool:
    """Return whether the constraints seem to run the simulation, and warn or refuse if so."""
    if seconds < max(SLOW_CONSTRAINTS, objective_seconds / 2):
        return False
    said = (
        f"The constraints take {seconds:.2g} s and the objective {objective_seconds:.2g} s, yet "
        "constraints are called up to hundreds of times for each evaluation, outside max_evals. "
        "If they run the simulation, return them from the objective instead, as "
        "Outcome(value, constraints=[...])."
    )
    if seconds >= SIMULATED_CONSTRAINTS:
        raise ValueError(said)
    warnings.warn(said, stacklevel=2)
    return True
