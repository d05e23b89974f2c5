"""The kinds of parameter, and the forms in which users give their bounds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Number
from typing import Any, TypeAlias

import numpy as np

from speciate._validation import positive_number, real_number, whole_number

MAX_PARAMETERS = 200
# Beyond this, neighbouring integers would share one coordinate of the box.
MAX_INTEGER = 10**14


@dataclass(frozen=True)
class Real:
    """A real parameter from `low` to `high`. With `log`, each decade gets equal attention.

    With a `step`, it takes only `low` and the values that whole steps from there reach.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        low, high = real_number("low", self.low), real_number("high", self.high)
        if low > high:
            raise ValueError(f"low ({low}) must not be above high ({high})")
        if not math.isfinite(high - low):
            raise ValueError(f"the range from {low} to {high} is too wide to compute with")
        _set(self, low=low, high=high, log=_checked_log(self.log, low, self.step is not None))
        if self.step is not None:
            _set(self, step=positive_number("step", self.step))
            if not 1 <= self.n_steps <= MAX_INTEGER // 100 and low < high:
                raise ValueError(
                    f"a step of {self.step:g} does not suit the range from {low:g} to {high:g}"
                )

    @property
    def n_steps(self) -> int:
        """How many steps fit."""
        low, high, step = (Decimal(str(each)) for each in (self.low, self.high, self.step))
        return int((high - low) / step + Decimal("1e-9"))

    def after(self, steps: int) -> float:
        """Return the value after so many steps, as a person would write it: 0.3, for one."""
        return min(float(Decimal(str(self.low)) + steps * Decimal(str(self.step))), self.high)


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included. `log` and `step` are as for `Real`."""

    low: int
    high: int
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        low = whole_number("low", self.low, -MAX_INTEGER, MAX_INTEGER)
        high = whole_number("high", self.high, low, MAX_INTEGER)
        step = whole_number("step", self.step, 1)
        _set(self, low=low, high=high, step=step, log=_checked_log(self.log, low, step > 1))


@dataclass(frozen=True)
class Share:
    """One of several real parameters that sum to 1: all those with the same `group`."""

    low: float = 0.0
    high: float = 1.0
    group: str = ""

    def __post_init__(self) -> None:
        low = real_number("low", self.low, 0, 1)
        _set(self, low=low, high=real_number("high", self.high, low, 1), group=str(self.group))


def _set(parameter: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(parameter, name, value)


def _checked_log(log: object, low: float, has_step: bool) -> bool:
    if not isinstance(log, bool | np.bool_):
        raise ValueError(f"log must be True or False, not {log!r}")
    if log and low <= 0:
        raise ValueError(f"a log-scaled parameter needs low above zero, not {low}")
    if log and has_step:
        raise ValueError("a parameter has either log or a step")
    return bool(log)


@dataclass(frozen=True)
class Categorical:
    """One of `choices`, which have no order. The objective gets the choice itself."""

    choices: Sequence[Any]

    def __post_init__(self) -> None:
        # A set's order changes from one process to the next, and with it the seeded search.
        given: object = self.choices
        if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
            raise ValueError(f"choices must be a list, not {given!r}")
        choices = tuple(given.tolist() if isinstance(given, np.ndarray) else given)
        if not 1 <= len(choices) <= MAX_PARAMETERS:
            raise ValueError(f"there must be 1 to {MAX_PARAMETERS} choices, not {len(choices):,}")
        object.__setattr__(self, "choices", choices)
        for index, choice in enumerate(choices):
            if self.index(choice) != index:
                raise ValueError(f"the choice {choice!r} is listed twice")

    def index(self, value: object) -> int:
        """Return the position of `value` among the choices."""
        equal = [index for index, choice in enumerate(self.choices) if _equal(choice, value)]
        # True == 1 == 1.0, yet they may be different choices.
        exact = [index for index in equal if type(self.choices[index]) is type(value)]
        if not equal:
            raise ValueError(f"{value!r} is not one of {list(self.choices)!r}")
        return (exact or equal)[0]


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return first is second or (first == second) in (True,)


Parameter: TypeAlias = Real | Integer | Share | Categorical


def range_of(parameter: Parameter) -> tuple[float, float, float]:
    """Return a parameter's least and greatest number, and their step: 0 if it has none."""
    if isinstance(parameter, Categorical):
        return 0.0, len(parameter.choices) - 1.0, 1.0
    low, high = parameter.low, parameter.high
    if isinstance(parameter, Integer):
        return low, high - (high - low) % parameter.step, parameter.step
    if isinstance(parameter, Real) and parameter.step:
        return low, parameter.after(parameter.n_steps), parameter.step
    return low, high, 0.0


def value_of(parameter: Parameter, number: float) -> Any:
    """Return what the objective gets for a row's number."""
    if isinstance(parameter, Categorical):
        return parameter.choices[int(number)]
    return int(number) if isinstance(parameter, Integer) else float(number)


def number_of(label: str, parameter: Parameter, value: object) -> float:
    """Check the user's `value`, and return the inverse of `value_of`."""
    if isinstance(parameter, Categorical):
        try:
            return float(parameter.index(value))
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
    number = real_number(label, value, parameter.low, parameter.high)
    if isinstance(parameter, Integer) and not number.is_integer():
        raise ValueError(f"{label} must be a whole number, not {value!r}")
    if isinstance(parameter, Share) or not parameter.step:
        return number
    steps = (number - parameter.low) / parameter.step
    if abs(steps - round(steps)) > 1e-6:
        raise ValueError(
            f"{label} must be {parameter.low:g} plus steps of {parameter.step:g}, not {value!r}"
        )
    return parameter.after(round(steps)) if isinstance(parameter, Real) else number


def as_pairs(bounds: Any) -> Any:
    """Return SciPy's (lower bounds, upper bounds) as a pair a parameter, and others as they are."""
    if not isinstance(bounds, list | tuple | np.ndarray):
        return bounds
    if isinstance(bounds, list) and {tuple, float} <= {
        float if isinstance(each, Number) else type(each) for each in bounds
    }:
        return bounds  # A range and a fixed value.
    try:
        lows, highs = np.broadcast_arrays(*(np.array(ends, dtype=float) for ends in bounds))
    except (TypeError, ValueError):
        return bounds
    if lows.ndim != 1 or not all(lows < highs):
        return bounds
    if [np.size(ends) for ends in bounds] != [2, 2] or lows[0] > lows[1] or highs[0] > highs[1]:
        return list(zip(lows.tolist(), highs.tolist(), strict=True))
    is_ours = isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds)
    if not is_ours and (isinstance(bounds, tuple) or lows[0] == lows[1] or highs[0] == highs[1]):
        raise ValueError(
            "bounds could be a (low, high) for each parameter, or SciPy's lower and upper bounds: "
            "write a list of tuples for the first, or scipy.optimize.Bounds(lower, upper)"
        )
    return bounds


def read_bounds(bounds: Any) -> tuple[list[str] | None, list[Parameter]]:
    """Return the parameters, and their names if they have any."""
    names = None
    if isinstance(bounds, Mapping):
        names, entries = list(bounds), list(bounds.values())
        if not all(isinstance(name, str) for name in names):
            raise ValueError(f"the parameters' names must be strings, not {names!r}")
    elif hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # scipy.optimize.Bounds
        entries = list(zip(*np.broadcast_arrays(*np.atleast_1d(bounds.lb, bounds.ub)), strict=True))
    elif isinstance(bounds, Iterable) and not isinstance(bounds, str):
        entries = list(bounds)
    else:
        raise ValueError(
            "bounds must be a list of (low, high), scipy.optimize.Bounds, or a dict of name to "
            f"Real, Integer or Categorical, not {bounds!r}"
        )
    if not entries:
        raise ValueError("bounds must hold at least one parameter")
    if all(isinstance(entry, Number) for entry in entries):
        raise ValueError(
            f"bounds must hold a (low, high) for each parameter, not only numbers: {bounds!r:.80}"
        )
    parameters = []
    for key, entry in zip(names or range(len(entries)), entries, strict=True):
        try:
            parameters.append(_read_parameter(entry, named=names is not None))
        except ValueError as error:
            raise ValueError(f"bounds[{key!r}]: {error}") from None
    return names, parameters


def _read_parameter(entry: Any, named: bool) -> Parameter:
    if isinstance(entry, Categorical) and not named:
        raise ValueError("a Categorical needs a name: give the bounds as a dict")
    if isinstance(entry, Parameter):
        return entry
    if named and isinstance(entry, str | bool):
        return Categorical([entry])
    if isinstance(entry, Number):  # A fixed value, which keeps its type.
        fixed: Any = entry
        return Integer(fixed, fixed) if isinstance(entry, Integral) else Real(fixed, fixed)
    try:
        low, high = entry
    except (TypeError, ValueError):
        raise ValueError(
            f"expected (low, high), a number, Real, Integer, Share or Categorical, not {entry!r}"
        ) from None
    return Real(low, high)
