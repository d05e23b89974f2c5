"""What lies beside the best point: bounds, constraints, failures and equal values."""

from itertools import product

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History
from speciate.optimization.space import Row

# Values that differ by a smaller share are equal, and so are parameters within the second share of
# their standard error.
LEVEL, UNTOLD = 1e-6, 1e-3
# A constraint holds a point back if its margin is under this share of its usual one.
ACTIVE = 1e-4
# So many failures within this share of each parameter are worth a word.
FEW_FAILURES, BESIDE = 3, 0.03


def level_with(best: float, values: FloatArray) -> float:
    """Return the highest value that is as low as `best`, which may be about zero."""
    return best + LEVEL * max(abs(best), LEVEL * float(np.nanquantile(values, 0.9) - best))


def on_bounds(history: History, row: Row, level: float, stderr: FloatArray) -> dict[int, str]:
    """Return the parameters on a bound, or so near it that the objective cannot tell."""
    sides = history.space.on_bounds(row, np.where(np.isfinite(stderr), UNTOLD * stderr, 0))
    spans = np.ptp([each.row for each in history.evaluations], axis=0)
    for other in history.evaluations:
        if other.outcome.value <= level and other.is_allowed:
            for index, side in history.space.on_bounds(other.row).items():
                is_near = abs(other.row[index] - row[index]) <= LEVEL * min(spans[index], 1)
                sides |= {index: side} if is_near else {}
    return dict(sorted(sides.items()))


def constraint(constraints: Constraints, history: History, row: Row) -> str:
    """Say so if the slightest step from `row` breaks a constraint."""
    space = history.space
    for axis, sign in product(space.free_reals.values() if constraints else (), (-1, 1)):
        moved = space.unit_of(row)
        moved[axis] *= 1 + sign * 10 * LEVEL
        if constraints.violation(space.row_at(space.grid.snap(moved))):
            return "The best point lies on the edge of what the constraints allow."
    return ""


def failures(history: History, row: Row) -> str:
    """Say so if the search has been held up by points beside the best one that fail."""
    rows = np.array([each.row for each in history.evaluations])
    has_failed = np.array([each.outcome.failure is not None for each in history.evaluations])
    reach = BESIDE * np.maximum(np.abs(row), BESIDE * np.ptp(rows, axis=0))
    is_beside = (np.abs(rows - row) <= reach).all(axis=1)
    is_beside[np.flatnonzero(~has_failed)[-1] + 1 :] = False  # these may be an outage's
    count = int(np.count_nonzero(has_failed & is_beside))
    return (count >= FEW_FAILURES) * (
        f"{count:,} of the {np.count_nonzero(is_beside):,} evaluations beside the best point "
        "failed, so it may lie on the edge of a region that fails."
    )


def ties(history: History, value: float, is_explained: bool) -> str:
    """Say so if other points gave the very same value, which a search cannot get past."""
    values = [each.outcome.value for each in history.by_row.values() if each.is_allowed]
    count = values.count(value)
    if count == len(values) > 1:
        return "Every evaluation gave the same value."
    return (count > 1 and not is_explained) * (
        f"{count:,} points gave exactly the best value: if the objective's output is rounded, more "
        "digits will help more than more evaluations."
    )


def active_constraints(history: History, outcome: Observation) -> str:
    """Name the simulated constraints that the best point only just meets."""
    if not outcome.constraints.size:
        return ""
    first = [
        each.outcome.constraints
        for each in history.evaluations[:200]
        if each.outcome.failure is None
    ]
    usual = np.quantile(np.abs(first or [outcome.constraints]), 0.9, axis=0)
    names = [
        outcome.constraint(at)
        for at in np.flatnonzero(outcome.constraints < ACTIVE * usual).tolist()
    ]
    return bool(names) * f"The best point is held by {' and '.join(names)}."


def breaches(outcome: Observation) -> str:
    """Say that no allowed point was found, and by how much the nearest one misses."""
    broken = np.flatnonzero(outcome.constraints < 0).tolist()
    each = [f"{outcome.constraint(at)} by {-outcome.constraints[at]:.3g}" for at in broken[:5]]
    more = f" and {len(broken) - 5} more" * (len(broken) > 5)
    return f"No allowed point was found. The nearest breaks {', '.join(each)}{more}."
