"""The types of parameter, and the parsing of the `bounds` argument."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from speciate._validation import check_integer, check_positive, check_real

MAX_PARAMETERS = 200
MAX_CHOICES = 200
#: Above this, neighbouring integers would round to the same coordinate in the unit box.
MAX_INTEGER = 10**14
MAX_STEPS = 10**12


@dataclass(frozen=True)
class Real:
    """A real parameter from `low` to `high`.

    With `log=True`, it is searched on a logarithmic scale. With a `step`, it takes only the values
    `low`, `low + step`, `low + 2 * step` and so on.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        low, high = check_real("low", self.low), check_real("high", self.high)
        if low > high:
            raise ValueError(f"low ({low}) must not be above high ({high}).")
        if not math.isfinite(high - low):
            raise ValueError(f"The range from {low} to {high} is too wide: high - low overflows.")
        _set_fields(self, low=low, high=high, log=_check_log(self.log, low, self.step is not None))
        if self.step is not None:
            _set_fields(self, step=check_positive("step", self.step))
            if not 1 <= self.n_steps <= MAX_STEPS and low < high:
                raise ValueError(
                    f"step must fit 1 to {MAX_STEPS:,} times into the range from {low:g} to "
                    f"{high:g}, but got {self.step:g}."
                )

    @property
    def n_steps(self) -> int:
        """The number of full steps between `low` and `high`. It needs a `step`."""
        low, high, step = (Decimal(str(number)) for number in (self.low, self.high, self.step))
        return int((high - low) / step + Decimal("1e-9"))

    def after(self, steps: int) -> float:
        """Return `low + steps * step`, up to `high`. The sum is decimal, so 3 * 0.1 gives 0.3."""
        return min(float(Decimal(str(self.low)) + steps * Decimal(str(self.step))), self.high)


@dataclass(frozen=True)
class Integer:
    """An integer parameter from `low` to `high`, inclusive. `log` and `step` are as in `Real`."""

    low: int
    high: int
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        low = check_integer("low", self.low, -MAX_INTEGER, MAX_INTEGER)
        high = check_integer("high", self.high, low, MAX_INTEGER)
        step = check_integer("step", self.step, 1)
        _set_fields(self, low=low, high=high, step=step, log=_check_log(self.log, low, step > 1))


@dataclass(frozen=True)
class Share:
    """A real parameter that is a fraction of a whole. The shares of one `group` sum to 1."""

    low: float = 0.0
    high: float = 1.0
    group: str = ""

    def __post_init__(self) -> None:
        low = check_real("low", self.low, 0, 1)
        high = check_real("high", self.high, low, 1)
        _set_fields(self, low=low, high=high, group=str(self.group))


def _set_fields(parameter: object, **fields: object) -> None:
    """Assign to fields of a frozen dataclass."""
    for name, value in fields.items():
        object.__setattr__(parameter, name, value)


def _check_log(log: object, low: float, has_step: bool) -> bool:
    """Return a parameter's `log` argument as a bool, if its other arguments allow that value."""
    if not isinstance(log, bool | np.bool_):
        raise ValueError(f"log must be True or False, but got {log!r}.")
    if log and low <= 0:
        raise ValueError(f"low must be above zero on a log scale, but got {low}.")
    if log and has_step:
        raise ValueError("A parameter cannot have both a log scale and a step.")
    return bool(log)


@dataclass(frozen=True)
class Categorical:
    """A parameter that takes one of the unordered `choices`. The objective receives that choice."""

    choices: Sequence[Any]

    def __post_init__(self) -> None:
        # A set is rejected because its order, and so a seeded search, differs between processes.
        choices: object = self.choices
        if isinstance(choices, str | bytes | set | frozenset) or not isinstance(choices, Iterable):
            raise ValueError(f"choices must be a list, but got {choices!r}.")
        choices = tuple(choices.tolist() if isinstance(choices, np.ndarray) else choices)
        if not 1 <= len(choices) <= MAX_CHOICES:
            raise ValueError(f"Expected 1 to {MAX_CHOICES} choices, but got {len(choices):,}.")
        _set_fields(self, choices=choices)
        for index, choice in enumerate(choices):
            if self.index(choice) != index:
                raise ValueError(f"The choice {choice!r} is listed twice.")

    def index(self, value: object) -> int:
        """Return the position of `value` among the choices."""
        equal = [index for index, choice in enumerate(self.choices) if _are_equal(choice, value)]
        if not equal:
            raise ValueError(f"{value!r} is not one of the choices {list(self.choices)!r}.")
        # True, 1 and 1.0 are equal but may be different choices, so prefer the same type.
        same_type = [index for index in equal if type(self.choices[index]) is type(value)]
        return (same_type or equal)[0]


def _are_equal(first: Any, second: Any) -> bool:
    """Say whether two categorical choices are equal. They may be arrays, or any other objects."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    # `==` need not return a bool, so compare its result with True.
    return first is second or (first == second) in (True,)


Parameter: TypeAlias = Real | Integer | Share | Categorical


class NumericRange(NamedTuple):
    """The lowest and highest numbers that a parameter takes. The step is 0 if it is continuous."""

    low: float
    high: float
    step: float


def numeric_range(parameter: Parameter) -> NumericRange:
    """Return the range of a parameter. That of a categorical one is the range of its indices."""
    if isinstance(parameter, Categorical):
        return NumericRange(0.0, len(parameter.choices) - 1.0, 1.0)
    low, high = parameter.low, parameter.high
    if isinstance(parameter, Integer):
        return NumericRange(low, high - (high - low) % parameter.step, parameter.step)
    if isinstance(parameter, Real) and parameter.step:
        return NumericRange(low, parameter.after(parameter.n_steps), parameter.step)
    return NumericRange(low, high, 0.0)


def decode_value(parameter: Parameter, number: float) -> Any:
    """Convert a parameter's stored number to what the objective receives: choice, int or float."""
    if isinstance(parameter, Categorical):
        return parameter.choices[int(number)]
    return int(number) if isinstance(parameter, Integer) else float(number)


def encode_value(label: str, parameter: Parameter, value: object) -> float:
    """Check a user's value of a parameter, and return it as a float. Errors call it `label`."""
    if isinstance(parameter, Categorical):
        try:
            return float(parameter.index(value))
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
    number = check_real(label, value, parameter.low, parameter.high)
    if isinstance(parameter, Integer) and not number.is_integer():
        raise ValueError(f"{label} must be an integer, but got {value!r}.")
    if isinstance(parameter, Share) or not parameter.step:
        return number
    steps = (number - parameter.low) / parameter.step
    if abs(steps - round(steps)) > 1e-6:
        raise ValueError(
            f"{label} must be {parameter.low:g} plus a multiple of the step {parameter.step:g}, "
            f"but got {value!r}."
        )
    return parameter.after(round(steps)) if isinstance(parameter, Real) else number


def convert_scipy_bounds(bounds: Any) -> Any:
    """Convert SciPy's `(lower bounds, upper bounds)` to a list of `(low, high)` pairs.

    Bounds in any other form are returned unchanged.
    """
    if not isinstance(bounds, list | tuple | np.ndarray):
        return bounds
    has_pair = any(type(entry) is tuple for entry in bounds)
    if isinstance(bounds, list) and has_pair and any(isinstance(entry, Number) for entry in bounds):
        return bounds  # These are (low, high) pairs and fixed values.
    try:
        lows, highs = np.broadcast_arrays(*(np.array(entry, dtype=float) for entry in bounds))
    except (TypeError, ValueError):
        return bounds
    if lows.ndim != 1 or not all(lows < highs):
        return bounds
    if [np.size(entry) for entry in bounds] != [2, 2] or lows[0] > lows[1] or highs[0] > highs[1]:
        return list(zip(lows.tolist(), highs.tolist(), strict=True))
    # These 2 x 2 numbers are valid in both forms. A list of tuples always means (low, high) pairs.
    if isinstance(bounds, list) and all(isinstance(entry, tuple) for entry in bounds):
        return bounds
    if isinstance(bounds, tuple) or lows[0] == lows[1] or highs[0] == highs[1]:
        raise ValueError(
            "bounds is ambiguous: it could be two (low, high) pairs, or SciPy's (lower, upper). "
            "Pass a list of (low, high) tuples, or scipy.optimize.Bounds(lower, upper)."
        )
    return bounds


def read_bounds(bounds: Any) -> tuple[list[str] | None, list[Parameter]]:
    """Parse the `bounds` argument into names (None unless it is a dict) and parameters."""
    names = None
    if isinstance(bounds, Mapping):
        names, entries = list(bounds), list(bounds.values())
        if not all(isinstance(name, str) for name in names):
            raise ValueError(f"The parameter names must be strings, but got {names!r}.")
    elif hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # scipy.optimize.Bounds
        entries = list(zip(*np.broadcast_arrays(*np.atleast_1d(bounds.lb, bounds.ub)), strict=True))
    elif isinstance(bounds, Iterable) and not isinstance(bounds, str):
        entries = list(bounds)
    else:
        raise ValueError(
            "bounds must be a list of (low, high) pairs, a scipy.optimize.Bounds, or a dict that "
            f"maps names to Real, Integer, Share or Categorical, but got {bounds!r}."
        )
    if not entries:
        raise ValueError("bounds is empty. It must have at least one parameter.")
    if all(isinstance(entry, Number) for entry in entries):
        raise ValueError(
            f"bounds needs a (low, high) for each parameter, but got only numbers: {bounds!r:.80}."
        )
    parameters = []
    for key, entry in zip(names or range(len(entries)), entries, strict=True):
        try:
            parameters.append(_read_parameter(entry, has_name=names is not None))
        except ValueError as error:
            raise ValueError(f"bounds[{key!r}]: {error}") from None
    return names, parameters


def _read_parameter(entry: Any, has_name: bool) -> Parameter:
    """Convert one entry of `bounds` to a parameter. A single value gives a fixed parameter."""
    if isinstance(entry, Categorical) and not has_name:
        raise ValueError("A Categorical needs a name. Pass bounds as a dict.")
    if isinstance(entry, Parameter):
        return entry
    if has_name and isinstance(entry, str | bool):
        return Categorical([entry])
    if isinstance(entry, Number):
        fixed: Any = entry
        return Integer(fixed, fixed) if isinstance(entry, Integral) else Real(fixed, fixed)
    try:
        low, high = entry
    except (TypeError, ValueError):
        raise ValueError(
            "Expected a (low, high) pair, a number, or a Real, Integer, Share or Categorical, "
            f"but got {entry!r}."
        ) from None
    return Real(low, high)
