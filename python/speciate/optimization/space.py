"""The search space: conversions between the user's parameters and the unit box."""

import itertools
import math
from collections.abc import Mapping
from operator import le
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._core.optimization import Grid
from speciate._messages import counted
from speciate._validation import FloatArray, native_array
from speciate.optimization.parameters import (
    SUM_TOLERANCE,
    Categorical,
    Integer,
    Parameter,
    Real,
    Share,
    decode_value,
    encode_value,
    find_share_groups,
    numeric_range,
    read_bounds,
)

# Pickles from release 0.1.0 import the parameter classes from this module.
__all__ = ["Categorical", "Integer", "Point", "Real", "Row", "Space"]

MAX_PARAMETERS = 200
MAX_ONE_HOT_AXES = 24  # This is a total. The surrogate's cost grows fast with the dimension.
WIDE_MEAN_RATIO = 0.02  # Bounds are "wide" if the geometric mean of |value| / range is below this.
WIDE_SINGLE_RATIO = 1e-3  # They are also wide if any one parameter's ratio is below this.

#: A point as the objective receives it: an array, or a dict if the parameters have names.
Point: TypeAlias = FloatArray | dict[str, Any]
#: A point as an exact, hashable tuple: one float per parameter, with a choice as its index.
Row: TypeAlias = tuple[float, ...]


class Space:
    """The parameters of a problem, and conversions between the three forms of a point.

    The forms are a `Point` for the user, a `Row` for storage, and coordinates in the unit box
    (`unit`) for the search. A real or integer parameter has one axis in the box, and a fixed one
    has none. A categorical parameter is one-hot encoded, unless it has two choices or very many.
    Every axis has length 1. With `zero_origin`, a linear axis has its origin where the parameter is
    nearest to zero, so that small values keep their precision in wide bounds, and shares have
    linear axes too. Without it, every point from 0 to 1 is feasible, as a genetic algorithm needs.

    Attributes
    ----------
    names : the names of the parameters, or None if the objective takes an array.
    parameters : a list of `Real`, `Integer`, `Share` or `Categorical`.
    n_free : the number of parameters that can vary independently.
    dimension : the number of axes of the box.
    corner : the lower end of each axis, with shape (dimension,).
    levels : the number of values on each axis, or 0 if the axis is continuous.
    grid : the box in Rust, which rounds coordinates to integers and choices.
    size : the number of distinct points. It is infinite if any parameter is continuous.
    """

    def __init__(
        self, bounds: Any, allow_scipy_form: bool = False, zero_origin: bool = True
    ) -> None:
        """Parse `bounds`, and map the parameters to the search's box, whose sides have length 1.

        `allow_scipy_form` also accepts `(lows, highs)`. Each axis is [0, 1], but `zero_origin`
        shifts a linear one so that 0 is the value nearest to zero, which preserves precision.
        """
        self.names, self.parameters = read_bounds(bounds, allow_scipy_form)
        self.zero_origin = zero_origin
        # The private arrays have one entry per parameter.
        ranges = np.array([numeric_range(parameter) for parameter in self.parameters], float)
        self._low, self._high, self._step = ranges.T
        self._bounds_as_lists = self._low.tolist(), self._high.tolist()  # faster for one point
        self._share_groups = find_share_groups(self.parameters, is_linear=zero_origin)
        self._classify_parameters()
        low_offsets = self._set_scales()
        is_free = (self._search_low < self._search_high) & (self._width > 0)
        if is_free.sum() > MAX_PARAMETERS:
            raise ValueError(
                f"There can be at most {MAX_PARAMETERS} free parameters, but got {is_free.sum():,}."
            )
        self.n_free = int(is_free.sum())
        self._build_grid(is_free, low_offsets)
        # Count the distinct points. A continuous parameter has 0 levels, which gives infinity.
        self.size: float = math.prod(self._n_levels[is_free].tolist()) or math.inf

    def _classify_parameters(self) -> None:
        """Record which parameters are log-scaled, discrete, categorical or on a linear scale."""
        parameters = self.parameters
        self._is_log = np.array([getattr(parameter, "log", False) for parameter in parameters])
        self._is_discrete = self._step > 0  # A continuous parameter has the step 0.
        self._has_discrete = bool(self._is_discrete.any())
        self._is_categorical = np.array([isinstance(p, Categorical) for p in parameters])
        is_share = np.array([isinstance(parameter, Share) for parameter in parameters])
        self._is_linear = ~(self._is_log | self._is_categorical | is_share)
        self._stepped_reals = {
            index: parameter
            for index, parameter in enumerate(parameters)
            if isinstance(parameter, Real) and parameter.step
        }

    def _set_scales(self) -> FloatArray:
        """Set up the map `value = origin + width * coordinate`, in logarithms on a log scale.

        The search's coordinate spans a length of 1. Return each range's lower end minus its origin.
        """
        ranges = np.column_stack([self._low, self._high])  # one (low, high) row per parameter
        for group in self._share_groups:
            # Shares sum to 1. Each has an axis in [0, 1], unless fixed or the last.
            ranges[group.indices, 0] = 0
            ranges[group.indices, 1] = np.where(group.low < group.high, 1, 0)
            ranges[group.indices[-1]] = 0
        self._search_low, self._search_high = ranges.T.copy()
        # Half a step more at each end gives every discrete value an interval of the same width.
        ranges += np.outer(self._step, (-0.5, 0.5))
        n_levels = np.zeros(len(ranges))
        np.divide(np.ptp(ranges, axis=1), self._step, out=n_levels, where=self._is_discrete)
        self._n_levels = np.rint(n_levels).astype(np.int64)
        ranges[self._is_log] = np.log(ranges[self._is_log])
        start, end = ranges.T
        self._width: FloatArray = end - start
        self._origin = np.where(self._is_linear & self.zero_origin, np.clip(0, start, end), start)
        return np.asarray(start - self._origin)

    def _build_grid(self, is_free: NDArray[np.bool_], low_offsets: FloatArray) -> None:
        """Lay out the search's axes: first the parameters with one axis, then one-hot groups."""
        # An axis need not start at 0: `zero_origin` shifts it, to keep small values precise.
        # `low_offsets` is each parameter's lower end minus its value at the coordinate 0.
        # `levels` counts the values on an axis, and is 0 if the axis is continuous.
        # Log-scaled integers are unevenly spaced, so their axes are continuous. `from_unit` rounds.
        levels = np.where(self._is_log, 0, self._n_levels)
        # One-hot encode the parameters with the fewest choices first, up to the limit on axes.
        candidates = np.flatnonzero(self._is_categorical & (levels > 2))  # 2 choices fit one axis.
        candidates = candidates[np.argsort(levels[candidates], kind="stable")]
        one_hot = np.sort(candidates[np.cumsum(levels[candidates]) <= MAX_ONE_HOT_AXES])
        single = self._single_axis = np.setdiff1d(np.flatnonzero(is_free), one_hot)
        self._axis_low = np.zeros(len(self.parameters))
        self._axis_low[single] = low_offsets[single] / self._width[single]
        self.levels: list[int] = levels[single].tolist()
        self._one_hot_axes: dict[int, slice] = {}
        for index in one_hot.tolist():
            self._one_hot_axes[index] = slice(len(self.levels), len(self.levels) + levels[index])
            self.levels += [2] * levels[index]  # Each choice has an axis with the values 0 and 1.
        self.levels = self.levels or [1]  # If every parameter is fixed, the box is a single cell.
        self.dimension = len(self.levels)
        padding = (0, self.dimension - len(single))  # Append 0 or False for each remaining axis.
        self.corner: FloatArray = np.pad(self._axis_low[single], padding)  # each axis's lower end
        is_unordered = np.pad(self._is_categorical[single], padding).tolist()
        axes = list(zip(self.corner.tolist(), self.levels, is_unordered, strict=True))
        sums = []
        for group in self._share_groups if self.zero_origin else ():
            weights = np.zeros(len(self.parameters))
            weights[group.indices[:-1]], low, high = group.sum_limits()
            sums.append((np.pad(weights[single], padding).tolist(), low, high))
        one_hot_ranges = [(group.start, group.stop) for group in self._one_hot_axes.values()]
        self.grid = Grid(axes, one_hot_ranges, sums)

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.bounds, False, self.zero_origin)

    def from_unit(self, unit: FloatArray) -> Row:
        """Convert unit-box coordinates to parameter values, rounded to steps and within bounds."""
        unit = self.grid.snap(unit)  # Clip to the box, and round the discrete axes.
        # The first axes are one per parameter in `_single_axis`. The rest are one-hot groups.
        coordinates = np.zeros(len(self.parameters))
        coordinates[self._single_axis] = unit[: len(self._single_axis)]
        values = self._origin + self._width * coordinates
        np.exp(values, out=values, where=self._is_log)
        low, high = self._search_low, self._search_high
        if self._has_discrete:  # A constrained search calls this 1,000 times per evaluation.
            steps = np.zeros(len(values))
            steps = np.rint(np.divide(values - low, self._step, out=steps, where=self._is_discrete))
            np.copyto(values, low + steps * self._step, where=self._is_discrete)
            for index, parameter in self._stepped_reals.items():
                values[index] = parameter.after(int(steps[index]))  # the same sum, in decimal
        values = np.minimum(np.maximum(values, low), high)
        # The ends of an axis give the bounds exactly, without rounding error.
        np.copyto(values, low, where=coordinates <= self._axis_low)
        np.copyto(values, high, where=coordinates >= self._axis_low + 1)
        for group in self._share_groups:
            values[group.indices] = group.to_shares(values[group.indices])
        for index, axes in self._one_hot_axes.items():
            values[index] = np.argmax(unit[axes])
        return tuple((values + 0.0).tolist())  # Adding 0.0 turns -0.0 into 0.0.

    def to_unit(self, row: Row) -> FloatArray:
        """Convert parameter values to unit-box coordinates, with shape (dimension,)."""
        values = np.array(row)
        for group in self._share_groups:
            values[group.indices] = group.to_cuts(values[group.indices])
        np.log(values, out=values, where=self._is_log)
        single = self._single_axis  # the parameters that are neither fixed nor one-hot encoded
        unit = np.zeros(self.dimension)
        unit[: len(single)] = (values - self._origin)[single] / self._width[single]
        for index, axes in self._one_hot_axes.items():
            unit[axes.start + int(row[index])] = 1
        return self.grid.snap(unit)  # Clip to the box, and round the discrete axes.

    def typical_sizes(self, start: FloatArray | None) -> FloatArray:
        """Return each axis's length scale, as a fraction of the axis. It is normally 1.

        If the bounds are far wider than the parameters' expected magnitudes, each linear axis gets
        magnitude / range instead. The magnitudes are those of `start`, the start point in search
        coordinates, with 1 in place of 0. Without it, they are those of the origin, but at least 1.
        """
        # The origin is the value nearest to zero if `zero_origin` is set, or else the lower bound.
        origin = np.zeros(self.dimension)
        sizes = np.ones(self.dimension)
        magnitudes = np.abs(self.from_unit(origin if start is None else start))
        if start is None:
            magnitudes = np.maximum(magnitudes, 1)
        magnitudes[magnitudes == 0] = 1
        # `_single_axis` has the parameter of each axis, apart from the one-hot axes at the end.
        ratios = magnitudes[self._single_axis] / self._width[self._single_axis]
        linear_axes = np.flatnonzero(self._is_linear[self._single_axis])
        ratios = np.clip(ratios[linear_axes], 1e-100, 1)  # The minimum prevents underflow.
        if len(linear_axes) and (
            np.log(ratios).mean() < math.log(WIDE_MEAN_RATIO) or min(ratios) < WIDE_SINGLE_RATIO
        ):
            sizes[linear_axes] = ratios
        return sizes

    def geometric_centre(self) -> FloatArray:
        """Return the search coordinates of a central point, which is normally the box's centre.

        A linear parameter whose bounds have one sign and a ratio >= 10 gets their geometric mean.
        """
        row = np.array(self.parse_point({} if self.names else [None] * len(self._low), "x", True))
        low, high = np.abs(self._search_low), np.abs(self._search_high)
        spans_decade = np.maximum(low, high) / 10 >= np.minimum(low, high)
        has_one_sign = np.sign(self._low) * np.sign(self._high) > 0
        geometric_mean = np.sign(row) * np.sqrt(low) * np.sqrt(high)
        np.copyto(row, geometric_mean, where=spans_decade & has_one_sign & self._is_linear)
        return self.to_unit(tuple(row))

    def active_bounds(self, row: Row, tolerances: FloatArray | None = None) -> dict[int, str]:
        """Map the index of each parameter that is on a bound at `row` to "lower" or "upper".

        A value is on a bound if it differs from it only by rounding, or by at most the parameter's
        entry in `tolerances`. Fixed, categorical and two-valued parameters are left out.
        """
        sides = {}
        is_checked = (self._low < self._high) & ~self._is_categorical & (self._n_levels != 2)
        for index in np.flatnonzero(is_checked).tolist():
            width = self._high[index] - self._low[index]
            for side, bound in (("lower", self._low[index]), ("upper", self._high[index])):
                if bound:  # Allow a relative error of 1e-9, but at most a millionth of the range.
                    rounding = min(1e-9 * abs(bound), 1e-6 * width)
                else:  # A tiny value near 0 may be meaningful, so allow only about 50 epsilons.
                    rounding = 1e-14 * min(width, 1)
                tolerance = rounding if tolerances is None else max(rounding, tolerances[index])
                if abs(row[index] - bound) <= tolerance:
                    sides[index] = side
        return sides

    def label(self, index: int) -> str:
        """Return a parameter's name for messages, such as "rate" or "x[0]"."""
        return self.names[index] if self.names else f"x[{index}]"

    def by_name(self, values: FloatArray) -> FloatArray | dict[str, float]:
        """Return one value per parameter as a dict, or unchanged if they have no names."""
        return dict(zip(self.names, values.tolist(), strict=True)) if self.names else values

    def point(self, row: Row) -> Point:
        """Convert `row` to a new array or dict, in the form that the objective receives."""
        if self.names is None:
            return np.array(row, dtype=np.float64)
        return dict(zip(self.names, map(decode_value, self.parameters, row), strict=True))

    def parse_point(self, x: Any, name: str = "x", allow_partial: bool = False) -> Row:
        """Check a user's point `x`, and convert it to a tuple of floats. Errors call it `name`.

        A dict may omit fixed parameters. With `allow_partial`, any value may be omitted, and is
        then set to the middle of its range.
        """
        values = self._values_by_index(x, name, allow_partial)
        if allow_partial:  # None omits a value, but for a categorical parameter it is a choice.
            values = {i: v for i, v in values.items() if v is not None or self._is_categorical[i]}
        keys = self.names or range(len(self.parameters))
        row = np.empty(len(keys))
        if len(values) < len(keys):
            row[:] = self.from_unit(self.corner + 0.5)  # the centre of the search's box
        for group in self._share_groups:  # Omitted shares are chosen below, to make the sum 1.
            row[group.indices] = math.nan
        for index, value in values.items():
            row[index] = encode_value(f"{name}[{keys[index]!r}]", self.parameters[index], value)
        for group in self._share_groups:
            row[group.indices] = group.fill_missing(row[group.indices])
            total = row[group.indices].sum()
            if abs(total - 1) > SUM_TOLERANCE:
                raise ValueError(f"The shares in {name} must sum to 1, but sum to {total:.12g}.")
        return tuple(row.tolist())

    def _values_by_index(self, x: Any, name: str, allow_partial: bool) -> dict[int, object]:
        """Return the values that a user's dict, Series, list or array gives, by parameter index."""
        if self.names is not None and hasattr(x, "keys") and not isinstance(x, Mapping):
            # Match a pandas Series by its labels if they are strings, and otherwise by position.
            has_labels = any(isinstance(key, str) for key in x.keys())  # noqa: SIM118
            x = dict(x.items()) if has_labels else list(x)
        if self.names is not None and isinstance(x, Mapping):
            free_names = set(itertools.compress(self.names, self._low != self._high))
            if not (set(x) <= set(self.names) and (allow_partial or free_names <= set(x))):
                rule = "may only have" if allow_partial else "must have"
                raise ValueError(f"{name} {rule} the keys {self.names}, but got {list(x)}.")
            return {index: x[key] for index, key in enumerate(self.names) if key in x}
        if isinstance(x, list | tuple) and (self.names or any(value is None for value in x)):
            values = list(x)
        else:
            values = np.atleast_1d(native_array(name, x)).tolist()
        if len(values) != len(self.parameters):
            expected = counted(len(self.parameters), "value")
            raise ValueError(f"{name} must have {expected}, but has {len(values)}.")
        return dict(enumerate(values))

    def is_within_bounds(self, row: Row) -> bool:
        """Say whether `row` has one value per parameter, and is within the bounds."""
        low, high = self._bounds_as_lists
        return len(row) == len(low) and all(map(le, low, row)) and all(map(le, row, high))

    def all_rows(self) -> list[Row]:
        """List every combination of parameter values. Each parameter must be discrete or fixed."""
        ranges = zip(self._low, self._step, np.maximum(self._n_levels, 1), strict=True)
        values = [(low + step * np.arange(n_levels)).tolist() for low, step, n_levels in ranges]
        for index, parameter in self._stepped_reals.items():  # `after` does that sum in decimal.
            values[index] = list(map(parameter.after, range(self._n_levels[index])))
        return list(itertools.product(*values))

    def transform_jacobian(self, row: Row) -> FloatArray:
        """Return d(parameter)/d(unit coordinate) at the point `row`, for continuous axes only."""
        jacobian = np.diag(self._width * np.where(self._is_log, row, 1.0))
        for group in self._share_groups:  # Fractions that sum to 1 depend on each other's axes.
            shares = np.array(row)[group.indices]
            jacobian[np.ix_(group.indices, group.indices)] = group.jacobian(shares)
        return jacobian[:, list(self.free_reals)]  # (n_parameters, n_continuous_axes)

    def parameter_directions(self, row: Row) -> FloatArray:
        """Return the direction of the box in which each parameter grows, or else zeros."""
        directions = np.zeros((len(self.parameters), self.dimension))
        directions[self._single_axis, range(len(self._single_axis))] = 1
        directions[:, list(self.free_reals.values())] = self.transform_jacobian(row)
        directions[self._is_categorical] = 0
        return directions

    def log_widths(self) -> FloatArray:
        """Return the logarithmic width of each of the `free_reals`, or 1 if it is linear."""
        return np.where(self._is_log, self._width, 1.0)[list(self.free_reals)]

    def axis_scales(self) -> list[tuple[float, float]]:
        """Return how each axis relates to its parameter, in the form that `Sampler` takes."""
        scales = [(0.0, 0.0)] * self.dimension
        for index, axis in self.free_reals.items():
            low, high, width = self._low[index], self._high[index], self._width[index]
            if self._is_log[index]:
                scales[axis] = 0.0, width
            elif self._is_linear[index] and (low >= 0 or high <= 0):
                scales[axis] = 1.0 if low >= 0 else -1.0, -self._origin[index] / width
        return scales

    @property
    def bounds(self) -> dict[str, Parameter] | list[Parameter]:
        """The parameters as a `bounds` argument: a dict if they have names, or else a list."""
        if self.names:
            return dict(zip(self.names, self.parameters, strict=True))
        return self.parameters

    @property
    def free_reals(self) -> dict[int, int]:
        """A map from the index of each free continuous parameter to its axis in the box."""
        indices = self._single_axis.tolist()
        return {index: axis for axis, index in enumerate(indices) if not self._is_discrete[index]}
