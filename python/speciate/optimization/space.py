"""Parameters, and their map to the box in which every search works."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from speciate._core.optimization import Grid
from speciate._validation import FloatArray, native_array, real_number, whole_number

MAX_PARAMETERS = 200
# Beyond this, neighbouring integers would share one coordinate of the box.
MAX_INTEGER = 10**14
# A model's cost grows fast with its coordinates, so categories share out at most this many.
CHOICE_COORDINATES = 24
# Bounds are generous if the sizes' geometric mean is under the first share of them, or any one
# size is under the second.
GENEROUS = (0.02, 1e-3)

Point: TypeAlias = FloatArray | dict[str, Any]
"""What the objective gets: an array, or a dict if the parameters have names."""

Row: TypeAlias = tuple[float, ...]
"""A point as one plain number a parameter, with a category as its index. Exact and hashable."""


@dataclass(frozen=True)
class Real:
    """A real parameter from `low` to `high`. With `log`, each decade gets equal attention."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        low, high = real_number("low", self.low), real_number("high", self.high)
        if low > high:
            raise ValueError(f"low ({low}) must not be above high ({high})")
        if not math.isfinite(high - low):
            raise ValueError(f"the range from {low} to {high} is too wide to compute with")
        if not isinstance(self.log, bool | np.bool_):
            raise ValueError(f"log must be True or False, not {self.log!r}")
        if self.log and low <= 0:
            raise ValueError(f"a log-scaled parameter needs low above zero, not {low}")
        object.__setattr__(self, "low", low)
        object.__setattr__(self, "high", high)
        object.__setattr__(self, "log", bool(self.log))


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int

    def __post_init__(self) -> None:
        low = whole_number("low", self.low, -MAX_INTEGER, MAX_INTEGER)
        object.__setattr__(self, "low", low)
        object.__setattr__(self, "high", whole_number("high", self.high, low, MAX_INTEGER))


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


Parameter: TypeAlias = Real | Integer | Categorical


class Space:
    """The parameters of one problem, and the three forms of a point: user's, row and unit.

    In the box, whose sides have length 1, a real or integer parameter is one coordinate and a
    fixed one is none. A category has a coordinate a choice, of which the largest wins, unless it
    has only two choices or very many. A coordinate is 0 where its parameter is nearest to zero.

    Attributes
    ----------
    names : the parameters' names, or None if the objective takes an array.
    parameters : one `Real`, `Integer` or `Categorical` each.
    dimension : the number of coordinates of the box.
    corner : the lowest value of each coordinate.
    levels : per coordinate, how many values it takes; 0 for a real one.
    grid : the box as Rust knows it, which alone rounds to integers and categories.
    size : how many points there are, which is infinite if any real parameter is free.
    """

    def __init__(self, bounds: Any, may_be_ends: bool = False, from_zero: bool = True) -> None:
        """With `may_be_ends`, `bounds` may be SciPy's pair of all lower and all upper bounds.

        Without `from_zero`, every coordinate runs from 0 to 1.
        """
        self.names, self.parameters = _read_bounds(_as_pairs(bounds) if may_be_ends else bounds)
        ranges = np.array([_range(parameter) for parameter in self.parameters])
        self._low, self._high = ranges.T.copy()
        self._log = np.array([isinstance(p, Real) and p.log for p in self.parameters])
        self._whole = np.array([not isinstance(p, Real) for p in self.parameters])
        is_category = np.array([isinstance(p, Categorical) for p in self.parameters])
        self._is_linear = ~self._log & ~is_category
        ranges[self._log] = np.log(ranges[self._log])
        ranges[self._whole] += (-0.5, 0.5)
        start, self._width = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
        self.from_zero = from_zero
        self._origin = np.where(self._is_linear & from_zero, np.clip(0, *ranges.T), start)
        free = (self._low < self._high) & (self._width > 0)
        counts = np.where(self._whole, self._width, 0).astype(np.int64)
        many = sorted(np.flatnonzero(is_category & (counts > 2)).tolist(), key=counts.__getitem__)
        spread = sorted(np.array(many, int)[np.cumsum(counts[many]) <= CHOICE_COORDINATES].tolist())

        scalars = self._scalars = np.setdiff1d(np.flatnonzero(free), spread)
        corner = (start - self._origin)[scalars] / self._width[scalars]
        axes = list(
            zip(corner, counts[scalars].tolist(), is_category[scalars].tolist(), strict=True)
        )
        self._groups: dict[int, slice] = {}
        for index in spread:
            self._groups[index] = slice(len(axes), len(axes) + counts[index])
            axes += [(0.0, 2, False)] * counts[index]
        # If every parameter is fixed, the box is a single cell.
        axes = axes or [(0.0, 1, False)]
        self.corner: FloatArray = np.array([low for low, _, _ in axes])
        self.levels: list[int] = [levels for _, levels, _ in axes]
        self.dimension = len(axes)
        if (count := len(scalars) + len(spread)) > MAX_PARAMETERS:
            raise ValueError(f"the search takes at most {MAX_PARAMETERS} parameters, not {count:,}")
        self.grid = Grid(axes, [(each.start, each.stop) for each in self._groups.values()])
        self.size: float = math.prod(counts[free].tolist()) or math.inf
        self._lowest = np.zeros(len(self.parameters))
        self._lowest[scalars] = corner

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.bounds,)

    def row_at(self, unit: FloatArray) -> Row:
        """Return the point at `unit`, rounded to whole numbers and within the bounds."""
        unit = self.grid.snap(unit)
        share = np.zeros(len(self.parameters))
        share[self._scalars] = unit[: len(self._scalars)]
        values = self._origin + self._width * share
        np.exp(values, out=values, where=self._log)
        np.rint(values, out=values, where=self._whole)  # They are whole but for rounding.
        values = np.minimum(np.maximum(values, self._low), self._high)
        np.copyto(values, self._low, where=share <= self._lowest)
        np.copyto(values, self._high, where=share >= self._lowest + 1)
        for index, coordinates in self._groups.items():
            values[index] = np.argmax(unit[coordinates])
        return tuple((values + 0.0).tolist())  # -0.0 becomes 0.0

    def unit_of(self, row: Row) -> FloatArray:
        """Return the place of `row` in the box."""
        values = np.array(row)
        np.log(values, out=values, where=self._log)
        scalars = self._scalars
        unit = np.zeros(self.dimension)
        unit[: len(scalars)] = (values - self._origin)[scalars] / self._width[scalars]
        for index, coordinates in self._groups.items():
            unit[coordinates.start + int(row[index])] = 1
        return self.grid.snap(unit)

    def typical_sizes(self, start: FloatArray | None) -> FloatArray:
        """Return the size that each coordinate is expected to have: 1, unless bounds are generous.

        That is the size of `start` or, where it has none, of the bound nearest to zero or of 1.
        """
        scalars, sizes = self._scalars, np.ones(self.dimension)
        values = np.abs(np.array(self.row_at(sizes * 0 if start is None else start)))
        is_stated = (values > 0) & (start is not None)
        shares = np.where(is_stated, values, np.maximum(values, 1))[scalars] / self._width[scalars]
        axes = np.flatnonzero(self._is_linear[scalars])
        shares = np.clip(shares[axes], 1e-100, 1)
        if len(axes) and (
            np.log(shares).mean() < math.log(GENEROUS[0]) or min(shares) < GENEROUS[1]
        ):
            sizes[axes] = shares
        return sizes

    def on_bounds(self, row: Row, within: FloatArray | None = None) -> dict[int, str]:
        """Return "lower" or "upper" for each ordered parameter on a bound, or `within` so much."""
        sides = {}
        for index in self._scalars.tolist():
            is_ordered = not self._whole[index] or (
                self._is_linear[index] and self._width[index] > 2
            )
            near_zero = 1e-14 * min(self._width[index], 1) * self._is_linear[index]
            for side, bound in (("lower", self._low[index]), ("upper", self._high[index])):
                slack = min(1e-9 * abs(bound), 1e-6 * (self._high[index] - self._low[index]))
                slack = max(slack if bound else near_zero, 0 if within is None else within[index])
                if is_ordered and abs(row[index] - bound) <= slack:
                    sides[index] = side
        return sides

    def label(self, index: int) -> str:
        """Return what a message calls a parameter."""
        return self.names[index] if self.names else f"x[{index}]"

    def by_name(self, values: FloatArray) -> FloatArray | dict[str, float]:
        """Return one number a parameter, by name if they have names."""
        return dict(zip(self.names, values.tolist(), strict=True)) if self.names else values

    def point(self, row: Row) -> Point:
        """Return a fresh copy of `row` in the form that the objective gets."""
        if self.names is None:
            return np.array(row, dtype=np.float64)
        return dict(zip(self.names, map(_value, self.parameters, row), strict=True))

    def row_of(self, x: Any, name: str = "x") -> Row:
        """Check the user's point `x`, and return it as a row."""
        # A pandas Series has labels, which count for more than its order.
        if self.names is not None and hasattr(x, "keys") and not isinstance(x, Mapping):
            is_labelled = any(isinstance(key, str) for key in x.keys())  # noqa: SIM118
            x = dict(x.items()) if is_labelled else list(x)
        if isinstance(x, Mapping) and self.names is not None:
            if set(x) != set(self.names):
                raise ValueError(f"{name} must have the keys {self.names}, not {list(x)}")
            values = [x[key] for key in self.names]
        elif self.names is not None and isinstance(x, list | tuple):
            values = list(x)
        else:
            values = np.atleast_1d(native_array(name, x)).tolist()
        if len(values) != len(self.parameters):
            raise ValueError(f"{name} must have {len(self.parameters)} values, not {len(values)}")
        keys = self.names or range(len(values))
        labels = [f"{name}[{key!r}]" for key in keys]
        return tuple(map(_number, labels, self.parameters, values))

    def rows(self) -> list[Row]:
        """Return every point of a space whose `size` is finite."""
        ranges = zip(self._low.tolist(), self._high.tolist(), strict=True)
        values = [[low + step for step in range(int(high - low) + 1)] for low, high in ranges]
        return list(itertools.product(*values))

    def slopes(self, row: Row) -> FloatArray:
        """Return each parameter's change at `row` per unit of its coordinate."""
        slopes: FloatArray = self._width * np.where(self._log, row, 1.0)
        return slopes

    @property
    def bounds(self) -> Any:
        """The parameters in the form that they were given in: by name, or as a list."""
        return (
            dict(zip(self.names, self.parameters, strict=True)) if self.names else self.parameters
        )

    @property
    def free_reals(self) -> dict[int, int]:
        """The coordinate of each real parameter that is not fixed, by the parameter's position."""
        scalars = enumerate(self._scalars.tolist())
        return {index: coordinate for coordinate, index in scalars if not self._whole[index]}


def _range(parameter: Parameter) -> tuple[float, float]:
    if isinstance(parameter, Categorical):
        return 0.0, len(parameter.choices) - 1.0
    return float(parameter.low), float(parameter.high)


def _value(parameter: Parameter, number: float) -> Any:
    if isinstance(parameter, Categorical):
        return parameter.choices[int(number)]
    return int(number) if isinstance(parameter, Integer) else float(number)


def _number(label: str, parameter: Parameter, value: object) -> float:
    if isinstance(parameter, Categorical):
        try:
            return float(parameter.index(value))
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
    number = real_number(label, value, parameter.low, parameter.high)
    if isinstance(parameter, Integer) and not number.is_integer():
        raise ValueError(f"{label} must be a whole number, not {value!r}")
    return number


def _as_pairs(bounds: Any) -> Any:
    """Return SciPy's (lower bounds, upper bounds) as a pair a parameter, and others as they are."""
    if not isinstance(bounds, list | tuple | np.ndarray):
        return bounds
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


def _read_bounds(bounds: Any) -> tuple[list[str] | None, list[Parameter]]:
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
    if isinstance(entry, Real | Integer | Categorical):
        return entry
    try:
        low, high = entry
    except (TypeError, ValueError):
        raise ValueError(
            f"expected (low, high), Real, Integer or Categorical, not {entry!r}"
        ) from None
    return Real(low, high)
