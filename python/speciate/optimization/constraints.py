"""Cheap constraints, which are checked before an evaluation is spent."""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.optimization.parameters import Categorical
from speciate.optimization.space import Row, Space

# An equality holds to this share of its value, or of 1, so that 0.1 + 0.2 equals 0.3.
EQUALITY_SLACK = 1e-12
# A callable is suspect if its first so many answers are all the numbers 0 and 1.
SUSPECT_ANSWERS = 30
TIMED_CALLS = 9


class Constraints:
    """SciPy's constraint objects and dicts, and callables, behind one measure of violation.

    A callable gets the point as the objective does. It returns True where the point is allowed,
    or numbers that are all at least zero there, as SciPy's "ineq" constraints do.
    """

    def __init__(self, constraints: Any, space: Space) -> None:
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        self._margins = [_read(constraint, space) for constraint in constraints]
        self._seconds: list[float] = []

    def __bool__(self) -> bool:
        return bool(self._margins)

    def margins(self, row: Row) -> FloatArray:
        """Return how far `row` is inside each limit: negative or NaN where it is outside."""
        started = time.perf_counter()
        margins = np.concatenate([np.empty(0), *(margin(row) for margin in self._margins)])
        if len(self._seconds) < TIMED_CALLS:
            self._seconds.append(time.perf_counter() - started)
        return margins

    @property
    def seconds(self) -> float:
        """How long three of the first calls took. Fewer may be imports, and the rest cached."""
        return sorted([0.0, 0.0, 0.0, *self._seconds])[-3]

    def violation(self, row: Row) -> float:
        """Return 0 for an allowed point, and otherwise the sum of its distances past the limits."""
        if not self._margins:
            return 0.0
        total = -float(np.minimum(self.margins(row), 0).sum())
        return math.inf if math.isnan(total) else abs(total)


def _read(constraint: Any, space: Space) -> Callable[[Row], FloatArray]:
    if isinstance(constraint, Mapping) and "fun" in constraint:
        kind, arguments = str(constraint.get("type")).lower(), constraint.get("args", ())

        def measure(row: Row) -> Any:
            return constraint["fun"](space.point(row), *arguments)

        if kind not in ("eq", "ineq"):
            raise ValueError(_KINDS)
        return (
            _watched(measure) if kind == "ineq" else _between(measure, 0, 0, bool(space.free_reals))
        )
    if hasattr(constraint, "lb") and hasattr(constraint, "ub"):
        measured = _measure(constraint, space)
        return _between(measured, constraint.lb, constraint.ub, _sees_reals(constraint, space))
    if callable(constraint):
        return _watched(lambda row: constraint(space.point(row)))
    raise ValueError(f"{_KINDS}, not {constraint!r}")


_KINDS = (
    "a constraint must be a callable, a LinearConstraint, a NonlinearConstraint or a dict with "
    "the type 'ineq' or 'eq'"
)
_NO_EQUALITY = (
    "a search cannot land exactly on an equality constraint that real parameters may enter: "
    "solve it for one parameter inside the objective, or allow a band around it"
)


def _watched(measure: Callable[[Row], Any]) -> Callable[[Row], FloatArray]:
    """Return the margins of `measure`, and warn if it seems to mean False by 0."""
    answers, has_zero, is_suspect = 0, False, True

    def margin(row: Row) -> FloatArray:
        nonlocal answers, has_zero, is_suspect
        returned = measure(row)
        values = _margin(returned)
        if is_suspect:
            is_suspect = np.ravel(returned).dtype.kind != "b" and set(values.tolist()) <= {0, 1}
            answers, has_zero = answers + 1, has_zero or not values.all()
            if is_suspect and has_zero and answers >= SUSPECT_ANSWERS:
                is_suspect = False
                warnings.warn(
                    "a constraint has returned only the numbers 0 and 1, and both allow a point: "
                    "return False, or a negative number, to forbid one",
                    stacklevel=2,
                )
        return values

    return margin


def _sees_reals(constraint: Any, space: Space) -> Any:
    """Return whether a free real parameter may enter the constraint, or each of its rows."""
    is_real = np.array([index in space.free_reals for index in range(len(space.parameters))])
    if hasattr(constraint, "fun"):
        return is_real.any()
    return abs(constraint.A) @ is_real.astype(float) > 0 if hasattr(constraint, "A") else is_real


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


def _between(
    measure: Callable[[Row], Any], low: Any, high: Any, sees_reals: Any
) -> Callable[[Row], FloatArray]:
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    if np.any((low == high) & sees_reals):
        raise ValueError(_NO_EQUALITY)
    slack = np.where((low == high) & np.isfinite(low), EQUALITY_SLACK * np.maximum(abs(low), 1), 0)
    low, high = low - slack, high + slack

    @cache
    def sides(count: int) -> tuple[NDArray[np.intp], FloatArray, FloatArray]:
        """Return, for each finite limit, which value it holds, its sign and itself."""
        places, lows, highs = np.broadcast_arrays(np.arange(count), low, high)
        limits, signs = np.append(lows, highs), np.repeat([1.0, -1.0], len(places))
        is_finite = np.isfinite(limits)
        return np.tile(places, 2)[is_finite], signs[is_finite], limits[is_finite]

    def margin(row: Row) -> FloatArray:
        places, signs, limits = sides(len(values := _margin(measure(row))))
        return signs * (values[places] - limits)

    return margin


def _margin(returned: Any) -> FloatArray:
    values = np.ravel(returned)
    if values.dtype.kind == "b":
        return np.where(values, 1.0, -1.0)
    if values.dtype.kind not in "iuf":
        raise ValueError(f"a constraint must return True, False or numbers, not {returned!r}")
    return values.astype(np.float64)
