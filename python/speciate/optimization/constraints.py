"""Cheap constraints, which are checked before an evaluation is spent."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.space import Categorical, Row, Space


class Constraints:
    """SciPy's constraint objects and dicts, and callables, behind one measure of violation.

    A callable gets the point as the objective does. It returns True where the point is allowed,
    or numbers that are all at least zero there, as SciPy's "ineq" constraints do.
    """

    def __init__(self, constraints: Any, space: Space) -> None:
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        self._margins = [_read(constraint, space) for constraint in constraints]

    def __bool__(self) -> bool:
        return bool(self._margins)

    def margins(self, row: Row) -> FloatArray:
        """Return how far `row` is inside each limit: negative or NaN where it is outside."""
        return np.concatenate([np.empty(0), *(margin(row) for margin in self._margins)])

    def violation(self, row: Row) -> float:
        """Return 0 for an allowed point, and otherwise the sum of its distances past the limits."""
        if not self._margins:
            return 0.0
        total = -float(np.minimum(self.margins(row), 0).sum())
        return math.inf if math.isnan(total) else abs(total)


def _read(constraint: Any, space: Space) -> Callable[[Row], FloatArray]:
    if isinstance(constraint, Mapping) and "fun" in constraint:
        if str(constraint.get("type")).lower() != "ineq":
            raise ValueError(_NO_EQUALITY if constraint.get("type") == "eq" else _KINDS)
        arguments = constraint.get("args", ())
        return lambda row: _margin(constraint["fun"](space.point(row), *arguments))
    if hasattr(constraint, "lb") and hasattr(constraint, "ub"):
        return _between(_measure(constraint, space), constraint.lb, constraint.ub)
    if callable(constraint):
        return lambda row: _margin(constraint(space.point(row)))
    raise ValueError(f"{_KINDS}, not {constraint!r}")


_KINDS = (
    "a constraint must be a callable, a LinearConstraint, a NonlinearConstraint or a dict with "
    "the type 'ineq'"
)
_NO_EQUALITY = (
    "a search cannot land exactly on an equality constraint: solve it for one parameter inside "
    "the objective, or allow a band around it"
)


def _measure(constraint: Any, space: Space) -> Callable[[Row], Any]:
    if hasattr(constraint, "fun"):
        return lambda row: constraint.fun(space.point(row))
    if not hasattr(constraint, "A"):
        return np.array
    matrix = constraint.A
    if matrix.shape[1] != len(space.parameters):
        raise ValueError(
            f"the LinearConstraint has {matrix.shape[1]} columns for "
            f"{len(space.parameters)} parameters"
        )
    categories = np.array([isinstance(p, Categorical) for p in space.parameters], dtype=float)
    if np.any(abs(matrix) @ categories):
        raise ValueError("a LinearConstraint must have zeros in the column of a Categorical")
    return lambda row: matrix @ np.array(row)


def _between(measure: Callable[[Row], Any], low: Any, high: Any) -> Callable[[Row], FloatArray]:
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    if np.any(low == high):
        raise ValueError(_NO_EQUALITY)

    def margin(row: Row) -> FloatArray:
        values, lows, highs = np.broadcast_arrays(_margin(measure(row)), low, high)
        above, below = np.isfinite(lows), np.isfinite(highs)
        return np.concatenate([values[above] - lows[above], highs[below] - values[below]])

    return margin


def _margin(returned: Any) -> FloatArray:
    values = np.ravel(returned)
    if values.dtype.kind == "b":
        return np.where(values, 1.0, -1.0)
    if values.dtype.kind not in "iuf":
        raise ValueError(f"a constraint must return True, False or numbers, not {returned!r}")
    return values.astype(np.float64)
