"""Cheap constraints, which are checked before the objective is evaluated.

Every constraint is converted to margins g(x), and a point is feasible where all g(x) >= 0.
"""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._messages import in_command
from speciate._validation import FloatArray
from speciate.optimization.parameters import Categorical
from speciate.optimization.space import Row, Space

EQUALITY_TOLERANCE = 1e-12  # f(x) = b holds within this times max(|b|, 1), so 0.1 + 0.2 = 0.3.
CALLS_BEFORE_WARNING = 30  # Warn if a constraint returns only the numbers 0 and 1 this many times.
N_TIMED_CALLS = 9

_ConstraintFunction: TypeAlias = Callable[[Row], Any]
_MarginFunction: TypeAlias = Callable[[Row], FloatArray]


class Constraints:
    """The `constraints` argument: SciPy's constraint objects and dicts, and plain callables.

    A callable receives the point as the objective does. Where the point is feasible, it returns
    True, or numbers that are all at least zero, as SciPy's "ineq" constraints do.
    """

    def __init__(self, constraints: Any, space: Space) -> None:
        """Convert one constraint, a list of them or None to functions g, feasible where g >= 0."""
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        self._functions = [_read_constraint(constraint, space) for constraint in constraints]
        self._call_seconds: list[float] = []  # The durations of the first calls of `margins`.

    def __bool__(self) -> bool:
        return bool(self._functions)

    def margins(self, row: Row) -> FloatArray:
        """Return g(x) of each constraint g(x) >= 0 at the point `row`. NaN means a violation."""
        started = time.perf_counter()
        margins = np.concatenate([np.empty(0), *(function(row) for function in self._functions)])
        if len(self._call_seconds) < N_TIMED_CALLS:  # for the warning about slow constraints
            self._call_seconds.append(time.perf_counter() - started)
        return margins

    @property
    def seconds(self) -> float:
        """The time of one call of the constraints: the third longest of the timed calls, or 0.

        The two longest may include imports, and shorter ones may have been answered from a cache.
        """
        return sorted(self._call_seconds)[-3] if len(self._call_seconds) >= 3 else 0.0

    def violation(self, row: Row) -> float:
        """Return sum(max(-g, 0)) over the constraints g >= 0 at the point `row`. NaN gives inf."""
        if not self._functions:
            return 0.0
        total = -float(np.minimum(self.margins(row), 0).sum())
        return math.inf if math.isnan(total) else abs(total)


def _read_constraint(constraint: Any, space: Space) -> _MarginFunction:
    """Convert a constraint in any accepted form to a function g that is >= 0 where it holds."""
    if isinstance(constraint, Mapping) and "fun" in constraint:
        kind = str(constraint.get("type")).lower()
        args = constraint.get("args", ())

        def function(row: Row) -> Any:
            return constraint["fun"](space.point(row), *args)

        if kind == "ineq":
            return _inequality_margins(function)
        if kind == "eq":  # 0 <= f(x) <= 0, which is rejected if any parameter is continuous
            return _interval_margins(function, 0, 0, uses_continuous=bool(space.free_reals))
    elif hasattr(constraint, "lb") and hasattr(constraint, "ub"):
        return _scipy_margins(constraint, space)
    elif callable(constraint):
        return _inequality_margins(lambda row: constraint(space.point(row)))
    raise ValueError(
        "A constraint must be a callable, a LinearConstraint, a NonlinearConstraint or a dict with "
        f"a 'fun' and the 'type' 'ineq' or 'eq', but got {constraint!r}."
    )


def _inequality_margins(function: _ConstraintFunction) -> _MarginFunction:
    """Wrap a constraint g(x) >= 0. The wrapper warns once if g seems to return 0 for False."""
    n_calls = 0
    has_returned_zero = False
    may_warn = True

    def margins_at(row: Row) -> FloatArray:
        nonlocal n_calls, has_returned_zero, may_warn
        returned = function(row)
        margins = _to_margins(returned)
        if may_warn:
            n_calls += 1
            has_returned_zero = has_returned_zero or not margins.all()
            is_boolean = np.ravel(returned).dtype.kind == "b"
            may_warn = not is_boolean and set(margins.tolist()) <= {0, 1}
            if may_warn and has_returned_zero and n_calls >= CALLS_BEFORE_WARNING:
                may_warn = False
                warnings.warn(
                    "A constraint has returned only the numbers 0 and 1, which both mean that a "
                    "point is feasible, as does any number >= 0. Return False or a negative number "
                    "for an infeasible point.",
                    stacklevel=2,
                )
        return margins

    return margins_at


def _scipy_margins(constraint: Any, space: Space) -> _MarginFunction:
    """Convert a SciPy constraint lb <= f(x) <= ub to a function that is >= 0 where it holds."""
    low, high = constraint.lb, constraint.ub
    # An equality (lb = ub) is rejected if it may involve a continuous parameter, since the search
    # would almost never hit it. The last argument of `_interval_margins` says whether it may.
    is_continuous = np.array([index in space.free_reals for index in range(len(space.parameters))])
    if hasattr(constraint, "fun"):  # NonlinearConstraint
        uses_any = is_continuous.any()
        return _interval_margins(lambda x: constraint.fun(space.point(x)), low, high, uses_any)
    if not hasattr(constraint, "A"):  # Bounds, for which f(x) = x
        return _interval_margins(np.array, low, high, is_continuous)
    matrix = constraint.A
    if matrix.shape[1] != len(space.parameters):
        raise ValueError(
            "A LinearConstraint needs one column per parameter, but it has "
            f"{matrix.shape[1]} columns for {len(space.parameters)} parameters."
        )
    is_categorical = [isinstance(parameter, Categorical) for parameter in space.parameters]
    if np.any(abs(matrix) @ np.array(is_categorical, dtype=float)):
        raise ValueError("A linear constraint must give a categorical parameter the coefficient 0.")
    rows_use_continuous = np.asarray(abs(matrix) @ is_continuous.astype(float) > 0)
    return _interval_margins(lambda x: matrix @ np.array(x), low, high, rows_use_continuous)


def _interval_margins(
    function: _ConstraintFunction, low: ArrayLike, high: ArrayLike, uses_continuous: ArrayLike
) -> _MarginFunction:
    """Convert low <= f(x) <= high to the margins f(x) - low and high - f(x), for finite limits.

    `uses_continuous` says whether f, or each component of f, may depend on a continuous parameter.
    If so, an equality (low = high) is rejected, since the search would almost never hit it.
    """
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    if np.any((low == high) & uses_continuous):
        place = "program" if in_command() else "objective"
        raise ValueError(
            "An equality constraint that may involve real parameters is not supported, because "
            "the search would almost never meet it exactly. Solve it "
            f"for one parameter inside the {place}, or replace it with a narrow range."
        )
    is_equality = (low == high) & np.isfinite(low)
    tolerance = np.where(is_equality, EQUALITY_TOLERANCE * np.maximum(abs(low), 1), 0)
    low, high = low - tolerance, high + tolerance

    @cache
    def finite_limits(n_components: int) -> tuple[NDArray[np.intp], FloatArray, FloatArray]:
        """Return each finite limit's component of f, sign (1 for low, -1 for high) and value."""
        components, lows, highs = np.broadcast_arrays(np.arange(n_components), low, high)
        limits = np.append(lows, highs)
        signs = np.repeat([1.0, -1.0], len(components))
        is_finite = np.isfinite(limits)
        return np.tile(components, 2)[is_finite], signs[is_finite], limits[is_finite]

    def margins_at(row: Row) -> FloatArray:
        values = _to_margins(function(row))
        components, signs, limits = finite_limits(len(values))
        return signs * (values[components] - limits)

    return margins_at


def _to_margins(returned: Any) -> FloatArray:
    """Convert what a constraint returned to a flat float array, with True as 1 and False as -1."""
    values = np.ravel(returned)
    if values.dtype.kind == "b":
        return np.where(values, 1.0, -1.0)
    if values.dtype.kind not in "iuf":  # signed integers, unsigned integers or floats
        raise ValueError(f"A constraint must return True, False or numbers, but got {returned!r}.")
    return values.astype(np.float64)
