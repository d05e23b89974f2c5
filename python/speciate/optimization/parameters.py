"""The types of parameter, the parsing of the `bounds` argument, and groups of shares."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Number
from typing import Any, TypeAlias

import numpy as np

from speciate._validation import FloatArray, check_integer, check_positive, check_real

MAX_CHOICES = 200
MAX_INTEGER = 10**14  # Above this, neighbouring integers would have the same unit-box coordinate.
MAX_STEPS = 10**12
SUM_TOLERANCE = 1e-9  # The shares of a group must sum to 1 within this.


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
        log = _check_log(self.log, low, has_step=self.step is not None)
        _set_fields(self, low=low, high=high, log=log)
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
        return int((high - low) / step + Decimal("1e-9"))  # Allow for rounding in the inputs.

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
        step = check_integer("step", self.step, low=1)
        log = _check_log(self.log, low, has_step=step > 1)
        _set_fields(self, low=low, high=high, step=step, log=log)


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
    """Return `log` as a bool, after checking that a log scale has `low` > 0 and no step."""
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
            raise ValueError(f"choices needs 1 to {MAX_CHOICES} items, but has {len(choices):,}.")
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
    # `in (True,)` accepts NumPy's True, which `is True` would miss. Unlike `bool`, it rejects a
    # result that is merely truthy, such as the expression that a symbolic type's `==` builds.
    return first is second or (first == second) in (True,)


Parameter: TypeAlias = Real | Integer | Share | Categorical


def numeric_range(parameter: Parameter) -> tuple[float, float, float]:
    """Return (lowest value, highest value, step or 0 if continuous). A choice is its index."""
    if isinstance(parameter, Categorical):
        return 0.0, len(parameter.choices) - 1.0, 1.0
    low, high = parameter.low, parameter.high
    if isinstance(parameter, Integer):
        return low, high - (high - low) % parameter.step, parameter.step
    if isinstance(parameter, Real) and parameter.step:
        return low, parameter.after(parameter.n_steps), parameter.step  # low + n_steps * step
    return low, high, 0.0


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
    if abs(steps - round(steps)) > 1e-6:  # Allow for rounding, up to a millionth of a step.
        raise ValueError(
            f"{label} must be {parameter.low:g} plus a multiple of the step {parameter.step:g}, "
            f"but got {value!r}."
        )
    # `after(n)` is low + n * step, which removes the rounding error in the user's value.
    return parameter.after(round(steps)) if isinstance(parameter, Real) else number


def _convert_scipy_bounds(bounds: Any) -> Any:
    """Convert SciPy's `(lower bounds, upper bounds)` to `(low, high)` pairs. Keep other forms."""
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
        return bounds  # It is not valid in SciPy's form.
    if [np.size(entry) for entry in bounds] != [2, 2] or lows[0] > lows[1] or highs[0] > highs[1]:
        return list(zip(lows.tolist(), highs.tolist(), strict=True))  # Only SciPy's form fits.
    # These 2 x 2 numbers are valid in both forms. A list of tuples always means (low, high) pairs.
    if isinstance(bounds, list) and all(isinstance(entry, tuple) for entry in bounds):
        return bounds
    raise ValueError(
        "bounds is ambiguous: it could be two (low, high) pairs, or SciPy's (lower, upper). "
        "Pass a list of (low, high) tuples, or scipy.optimize.Bounds(lower, upper)."
    )


def read_bounds(bounds: Any, allow_scipy_form: bool) -> tuple[list[str] | None, list[Parameter]]:
    """Parse the `bounds` argument into names (None unless it is a dict) and parameters."""
    if allow_scipy_form:
        bounds = _convert_scipy_bounds(bounds)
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
            f"bounds needs a (low, high) pair per parameter, but got only numbers: {bounds!r:.80}."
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
        raise ValueError("A Categorical needs a name. Pass bounds as a dict of named parameters.")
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


@dataclass(frozen=True)
class ShareGroup:
    """The transform between a group's shares and "cuts" in [0, 1]. The last share takes the rest.

    If `is_linear`, a cut places its share within its own bounds, and the search must keep to
    `sum_limits`. Otherwise it places the share within what the earlier shares leave
    (stick-breaking), so that any cuts are feasible, which a genetic algorithm needs.
    """

    indices: list[int]  # The positions of the shares among all parameters.
    low: FloatArray
    high: FloatArray
    is_linear: bool

    def sum_limits(self) -> tuple[FloatArray, float, float]:
        """Return the weights, low and high of the linear constraint on all cuts but the last."""
        free = 1 - self.low[:-1].sum()
        weights = (self.high - self.low)[:-1]
        return weights, min(free - self.high[-1], weights.sum()), max(free - self.low[-1], 0)

    def _feasible_range(self, index: int, remainder: float) -> tuple[float, float]:
        """Return the range of share `index` that lets it and later shares sum to `remainder`."""
        if self.is_linear and index < len(self.indices) - 1:
            return self.low[index], self.high[index]
        low = max(self.low[index], remainder - self.high[index + 1 :].sum())
        high = min(self.high[index], remainder - self.low[index + 1 :].sum())
        return low, max(low, high)

    def to_shares(self, cuts: FloatArray) -> FloatArray:
        """Convert cuts, each in [0, 1], to shares (fractions) that sum to 1."""
        shares = np.empty(len(cuts))
        remainder = 1.0
        for index, cut in enumerate(cuts):
            low, high = self._feasible_range(index, remainder)
            shares[index] = high if cut == 1 else low + cut * (high - low)  # exact at both ends
            remainder -= shares[index]
        return np.clip(shares, self.low, self.high)

    def to_cuts(self, shares: FloatArray) -> FloatArray:
        """Convert shares (fractions that sum to 1) to cuts, each in [0, 1]."""
        cuts = np.zeros(len(shares))
        remainder = 1.0
        for index, share in enumerate(shares[:-1]):
            low, high = self._feasible_range(index, remainder)
            if high - low > 1e-15:  # A smaller range is only rounding, and keeps the cut 0.
                cuts[index] = (share - low) / (high - low)
            remainder -= share
        return np.clip(cuts, 0, 1)

    def jacobian(self, shares: FloatArray) -> FloatArray:
        """Return d(shares)/d(cuts)."""
        if self.is_linear:
            jacobian = np.diag(self.high - self.low)
            jacobian[-1] = -jacobian.diagonal()
            return jacobian
        cuts = self.to_cuts(shares)
        steps = np.where(cuts < 0.5, 1e-6, -1e-6)  # Step inwards, to stay within [0, 1].
        moved = np.array([self.to_shares(moved_cuts) for moved_cuts in cuts + np.diag(steps)])
        return (moved - self.to_shares(cuts)).T / steps

    def fill_missing(self, shares: FloatArray) -> FloatArray:
        """Replace NaN so that the shares sum to 1, with each at the same fraction of its range."""
        is_missing = np.isnan(shares)
        shares = np.where(is_missing, self.low, shares)
        ranges = np.where(is_missing, self.high - self.low, 0.0)
        fraction = float(np.clip((1 - shares.sum()) / (ranges.sum() or 1), 0, 1))
        return shares + fraction * ranges


def find_share_groups(parameters: list[Parameter], is_linear: bool) -> list[ShareGroup]:
    """Group the `Share` parameters, which are fractions, and check that each group can sum to 1."""
    shares = {index: share for index, share in enumerate(parameters) if isinstance(share, Share)}
    groups = []
    for name in dict.fromkeys(share.group for share in shares.values()):
        indices = [index for index, share in shares.items() if share.group == name]
        # Fixed shares come first, because the last share must be free to take the remainder.
        indices.sort(key=lambda index: shares[index].low < shares[index].high)
        low, high = np.array([(shares[index].low, shares[index].high) for index in indices]).T
        if len(indices) < 2 or low.sum() > 1 + SUM_TOLERANCE or high.sum() < 1 - SUM_TOLERANCE:
            group = f"The group {name!r}" if name else "A group of shares"
            raise ValueError(
                f"{group} needs at least 2 shares, with bounds that let them sum to 1. It has "
                f"{len(indices)}, and their sum ranges from {low.sum():.12g} to {high.sum():.12g}."
            )
        groups.append(ShareGroup(indices, low, high, is_linear))
    return groups
