"""The notes that a result's message gives about its best point. An empty string means no note."""

from itertools import product

import numpy as np

from speciate._messages import listed
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History
from speciate.optimization.methods.base import Status
from speciate.optimization.space import Row

BOUNDARY_STEP = 1e-5  # A point is on a constraint's boundary if this relative step violates it.
ACTIVE_FRACTION = 1e-4  # A constraint is active below this fraction of its typical magnitude.
NEARBY_FRACTION = 0.03  # A point is nearby if each parameter is within this relative distance.
#: A parameter has no effect if the best value occurs in this many tenths of its range. Fewer may
#: be separate minima.
MIN_TIED_TENTHS = 5
MAX_TIES = 1_000
MAX_VIOLATIONS_LISTED = 5


def describe_nonconvergence(status: Status) -> str:
    """Say why the best point does not count as converged."""
    if status.is_on_plateau:
        return "Not converged: the best point is on a plateau, and a better one may exist."
    if status.is_at_kink:
        return (
            "Not converged: the search stopped improving, but could not confirm a minimum. This is "
            "common where the objective or a constraint is not smooth."
        )
    return "Not converged: more evaluations may improve the result."


def describe_convergence(n_minima: int, n_descents: int, n_searches: int) -> str:
    """Say where the search converged and on what evidence, in words that suit a maximised goal."""
    optimum = "a local optimum" if n_minima == 1 else f"the best of {n_minima} local optima found"
    if not n_searches:
        return f"Converged to {optimum}."
    if n_searches == 1:
        return f"Converged to {optimum}. Only 1 local search has run, and it ended there."
    return f"Converged to {optimum}. {n_descents:,} of {n_searches:,} local searches ended there."


def describe_feasible_boundary(constraints: Constraints, history: History, row: Row) -> str:
    """Return a note if a tiny step from the best point `row` violates one of the `constraints`."""
    if not constraints:
        return ""
    space = history.space
    for axis, sign in product(space.free_reals.values(), (-1, 1)):  # each continuous axis
        moved = space.to_unit(row)
        moved[axis] *= 1 + sign * BOUNDARY_STEP
        if constraints.violation(space.from_unit(space.grid.snap(moved))):
            return "The best point is on the boundary of the feasible region."
    return ""


def describe_nearby_failures(history: History, row: Row) -> str:
    """Return a note if at least 3 evaluations near the best point `row` failed."""
    evaluations = history.evaluations
    rows = np.array([evaluation.row for evaluation in evaluations])
    has_failed = np.array([evaluation.outcome.failure is not None for evaluation in evaluations])
    radii = NEARBY_FRACTION * np.maximum(np.abs(row), NEARBY_FRACTION * np.ptp(rows, axis=0))
    is_nearby = (np.abs(rows - row) <= radii).all(axis=1)
    # Ignore the failures after the last success, whose cause may not depend on the point.
    last_success = np.flatnonzero(~has_failed)[-1]
    is_nearby[last_success + 1 :] = False
    n_failed = int(np.count_nonzero(has_failed & is_nearby))
    if n_failed < 3:
        return ""
    return (
        f"{n_failed:,} of the {np.count_nonzero(is_nearby):,} evaluations near the best point "
        "failed, so that point may be on the edge of a region where evaluations fail."
    )


def find_parameters_without_effect(history: History, tie_value: float) -> list[int]:
    """Return the real parameters that vary widely among the points with at most `tie_value`."""
    space, reals = history.space, history.space.free_reals
    ties = [entry for entry in history.by_row.values() if entry.outcome.value <= tie_value]
    points = [space.to_unit(entry.row) for entry in ties[:MAX_TIES] if entry.is_feasible]
    tenths = np.floor(10 * np.reshape(points, (-1, space.dimension)))
    return [index for index, axis in reals.items() if len(set(tenths[:, axis])) >= MIN_TIED_TENTHS]


def describe_ties(
    history: History, best_value: float, without_effect: list[int], suggest_rounding: bool
) -> str:
    """Say which points, or which parameters' values, give exactly the best value."""
    evaluations = history.by_row.values()  # one for each distinct point
    values = [evaluation.outcome.value for evaluation in evaluations if evaluation.is_feasible]
    n_ties = values.count(best_value)
    if n_ties > 1 and n_ties == len(values):
        return "All feasible points gave the same value. Check that the objective uses its input."
    if without_effect:
        names = listed(list(map(history.space.label, without_effect)))
        return f"At the best point, large changes of {names} left the value the same."
    if n_ties > 1 and suggest_rounding and history.space.free_reals:
        return (
            f"{n_ties:,} points gave exactly the best value. If the objective's output is rounded, "
            "more digits will help more than further evaluations."
        )
    return ""


def describe_active_constraints(history: History, best: Observation) -> str:
    """Name the objective's constraints g >= 0 that are active (nearly 0) at the best point."""
    if not best.constraints.size:
        return ""
    # A constraint's typical magnitude is its 90th percentile over the first 200 evaluations.
    early_outcomes = [evaluation.outcome for evaluation in history.evaluations[:200]]
    margins = [outcome.constraints for outcome in early_outcomes if outcome.failure is None]
    typical = np.quantile(np.abs(margins or [best.constraints]), 0.9, axis=0)
    active = np.flatnonzero(best.constraints < ACTIVE_FRACTION * typical).tolist()
    if not active:
        return ""
    if len(active) == 1:
        subject = f"{best.constraint_name(active[0])} is"
    else:
        names = best.constraint_names or list(map(str, range(best.constraints.size)))
        subject = f"the constraints {listed([names[index] for index in active])} are"
    return f"At the best point, {subject} active: met with almost no margin."


def describe_violations(least_infeasible: Observation) -> str:
    """Say which constraints g >= 0 the least infeasible point violates, and by how much."""
    margins = least_infeasible.constraints
    violated = np.flatnonzero(margins < 0).tolist()
    violations = " and ".join(
        f"{least_infeasible.constraint_name(index)} by {-margins[index]:.3g}"
        for index in violated[:MAX_VIOLATIONS_LISTED]
    )
    if len(violated) > MAX_VIOLATIONS_LISTED:
        violations += f" and {len(violated) - MAX_VIOLATIONS_LISTED} more"
    return f"No feasible point was found. The least infeasible point violates {violations}."
