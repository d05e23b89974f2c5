"""Notes on a result's best point: active bounds and constraints, nearby failures, and ties.

Each `describe_` function returns text for the result's message, or "" if it has nothing to report.
"""

from itertools import product

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History
from speciate.optimization.space import Row

#: Two values count as equal if their relative difference is below this.
EQUAL_RTOL = 1e-6
#: A fitted parameter counts as on a bound if it is within this many standard errors of it.
BOUND_STDERR_FRACTION = 1e-3
#: A constraint is active if its margin is below this fraction of its typical magnitude.
ACTIVE_FRACTION = 1e-4
#: A point is near the best point if each of its parameters is within this relative distance.
NEARBY_FRACTION = 0.03
MIN_NEARBY_FAILURES = 3
MAX_VIOLATIONS_LISTED = 5


def tie_threshold(best: float, values: FloatArray) -> float:
    """Return the highest objective value that counts as equal to `best`.

    The tolerance is relative to `best`, or to the spread of `values` if `best` is nearly zero.
    """
    spread = float(np.nanquantile(values, 0.9) - best)
    return best + EQUAL_RTOL * max(abs(best), EQUAL_RTOL * spread)


def find_active_bounds(
    history: History, row: Row, tie_value: float, stderr: FloatArray
) -> dict[int, str]:
    """Map the index of each parameter of the best point `row` that is on a bound to that side.

    A parameter very near a bound counts too, if the distance is negligible beside its standard
    error, or if a feasible point on that bound has a value of at most `tie_value`.
    """
    tolerances = np.where(np.isfinite(stderr), BOUND_STDERR_FRACTION * stderr, 0)
    sides = history.space.active_bounds(row, tolerances)
    spans = np.ptp([evaluation.row for evaluation in history.evaluations], axis=0)
    for evaluation in history.evaluations:
        if evaluation.outcome.value <= tie_value and evaluation.is_feasible:
            for index, side in history.space.active_bounds(evaluation.row).items():
                if abs(evaluation.row[index] - row[index]) <= EQUAL_RTOL * min(spans[index], 1):
                    sides[index] = side
    return dict(sorted(sides.items()))


def describe_feasible_boundary(constraints: Constraints, history: History, row: Row) -> str:
    """Report if a tiny step from the best point `row` violates one of the cheap `constraints`."""
    if not constraints:
        return ""
    space = history.space
    for axis, sign in product(space.free_reals.values(), (-1, 1)):
        moved = space.to_unit(row)
        moved[axis] *= 1 + sign * 10 * EQUAL_RTOL
        if constraints.violation(space.from_unit(space.grid.snap(moved))):
            return "The best point is on the boundary of the feasible region."
    return ""


def describe_nearby_failures(history: History, row: Row) -> str:
    """Report if several evaluations near the best point `row` failed."""
    evaluations = history.evaluations
    rows = np.array([evaluation.row for evaluation in evaluations])
    has_failed = np.array([evaluation.outcome.failure is not None for evaluation in evaluations])
    radii = NEARBY_FRACTION * np.maximum(np.abs(row), NEARBY_FRACTION * np.ptp(rows, axis=0))
    is_nearby = (np.abs(rows - row) <= radii).all(axis=1)
    # Ignore the failures after the last success, whose cause may not depend on the point.
    last_success = np.flatnonzero(~has_failed)[-1]
    is_nearby[last_success + 1 :] = False
    n_failed = int(np.count_nonzero(has_failed & is_nearby))
    if n_failed < MIN_NEARBY_FAILURES:
        return ""
    return (
        f"{n_failed:,} of the {np.count_nonzero(is_nearby):,} evaluations near the best point "
        "failed, so that point may be on the edge of a region where evaluations fail."
    )


def describe_ties(history: History, best_value: float, suggest_rounding: bool) -> str:
    """Report if several feasible points gave exactly the best value."""
    evaluations = history.by_row.values()
    values = [evaluation.outcome.value for evaluation in evaluations if evaluation.is_feasible]
    n_ties = values.count(best_value)
    if n_ties > 1 and n_ties == len(values):
        return "Every evaluation gave the same value."
    if n_ties > 1 and suggest_rounding:
        return (
            f"{n_ties:,} points gave exactly the best value. If the objective's output is rounded, "
            "more digits will help more than further evaluations."
        )
    return ""


def describe_active_constraints(history: History, best: Observation) -> str:
    """Name the constraints of an `Outcome` that are active (nearly zero) at the best point."""
    if not best.constraints.size:
        return ""
    early_outcomes = [evaluation.outcome for evaluation in history.evaluations[:200]]
    margins = [outcome.constraints for outcome in early_outcomes if outcome.failure is None]
    typical = np.quantile(np.abs(margins or [best.constraints]), 0.9, axis=0)
    active = np.flatnonzero(best.constraints < ACTIVE_FRACTION * typical).tolist()
    if not active:
        return ""
    verb = "is" if len(active) == 1 else "are"
    return f"At the best point, {' and '.join(map(best.constraint_name, active))} {verb} active."


def describe_violations(least_infeasible: Observation) -> str:
    """Report that no point was feasible, and list the violations of the least infeasible point."""
    margins = least_infeasible.constraints
    violated = np.flatnonzero(margins < 0).tolist()
    text = ", ".join(
        f"{least_infeasible.constraint_name(index)} by {-margins[index]:.3g}"
        for index in violated[:MAX_VIOLATIONS_LISTED]
    )
    if len(violated) > MAX_VIOLATIONS_LISTED:
        text += f" and {len(violated) - MAX_VIOLATIONS_LISTED} more"
    return f"No feasible point was found. The least infeasible point violates {text}."
