"""Parameters, and their map to the box in which every search works."""

import itertools
import math
from collections.abc import Mapping
from functools import cached_property
from operator import le
from typing import Any, TypeAlias

import numpy as np

from speciate._core.optimization import Grid
from speciate._validation import FloatArray, native_array
from speciate.optimization.parameters import (
    MAX_PARAMETERS,
    Categorical,
    Integer,
    Real,
    Share,
    as_pairs,
    number_of,
    range_of,
    read_bounds,
    value_of,
)
from speciate.optimization.shares import ROUNDING, mixtures

# Pickles of release 0.1.0 look for these here.
__all__ = ["Categorical", "Integer", "Point", "Real", "Row", "Space"]

# A model's cost grows fast with its coordinates, so categories share out at most this many.
CHOICE_COORDINATES = 24
# Bounds are generous if the sizes' geometric mean is under the first share of them, or any one
# size is under the second.
GENEROUS = (0.02, 1e-3)

Point: TypeAlias = FloatArray | dict[str, Any]
"""What the objective gets: an array, or a dict if the parameters have names."""

Row: TypeAlias = tuple[float, ...]
"""A point as one plain number a parameter, with a category as its index. Exact and hashable."""


class Space:
    """The parameters of one problem, and the three forms of a point: user's, row and unit.

    In the box, whose sides have length 1, a real or integer parameter is one coordinate and a
    fixed one is none. A category has a coordinate a choice, of which the largest wins, unless it
    has only two choices or very many. A coordinate is 0 where its parameter is nearest to zero.

    Attributes
    ----------
    names : the parameters' names, or None if the objective takes an array.
    parameters : one `Real`, `Integer`, `Share` or `Categorical` each.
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
        self.names, self.parameters = read_bounds(as_pairs(bounds) if may_be_ends else bounds)
        self._low, self._high, self._step = np.array(list(map(range_of, self.parameters)), float).T
        ranges = np.column_stack([self._low, self._high])
        self._mixtures = mixtures(self.parameters)
        for each in self._mixtures:  # The box holds their cuts.
            ranges[each.members] = [
                (0, low < high) for low, high in zip(each.low, each.high, strict=True)
            ]
            ranges[each.members[-1]] = 0
        self._ends = ranges.T.copy()
        self._log = np.array([getattr(p, "log", False) for p in self.parameters])
        self._whole = self._step > 0
        self._has_steps = bool(self._whole.any())
        self._stepped = [
            (at, p) for at, p in enumerate(self.parameters) if isinstance(p, Real) and p.step
        ]
        self._is_category = is_category = np.array(
            [isinstance(p, Categorical) for p in self.parameters]
        )
        self._is_linear = (
            ~self._log & ~is_category & [not isinstance(p, Share) for p in self.parameters]
        )
        ranges += np.outer(self._step, (-0.5, 0.5))
        self._counts = np.rint(
            np.ptp(ranges, axis=1) * self._whole / np.where(self._whole, self._step, 1)
        ).astype(np.int64)
        ranges[self._log] = np.log(ranges[self._log])
        start, self._width = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
        self.from_zero = from_zero
        self._origin = np.where(self._is_linear & from_zero, np.clip(0, *ranges.T), start)
        free = (self._ends[0] < self._ends[1]) & (self._width > 0)
        # Log-scaled integers have unequal cells, so they are real in the box, and rounded here.
        counts = self._counts * ~self._log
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
        self.size: float = math.prod(self._counts[free].tolist()) or math.inf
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
        low, high = self._ends
        if self._has_steps:  # A search under constraints comes here a thousand times a point.
            steps = np.rint(np.divide(values - low, self._step, where=self._whole, out=share * 0))
            np.copyto(values, low + steps * self._step, where=self._whole)
            for index, parameter in self._stepped:
                values[index] = parameter.after(int(steps[index]))
        values = np.minimum(np.maximum(values, low), high)
        np.copyto(values, low, where=share <= self._lowest)
        np.copyto(values, high, where=share >= self._lowest + 1)
        for each in self._mixtures:
            values[each.members] = each.shares_at(values[each.members])
        for index, coordinates in self._groups.items():
            values[index] = np.argmax(unit[coordinates])
        return tuple((values + 0.0).tolist())  # -0.0 becomes 0.0

    def unit_of(self, row: Row) -> FloatArray:
        """Return the place of `row` in the box."""
        values = np.array(row)
        for each in self._mixtures:
            values[each.members] = each.cuts_of(values[each.members])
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

    def middle_of_decades(self) -> FloatArray:
        """Return the box's middle, but by ratio where one bound is over ten times the other."""
        row, (low, high) = np.array(self.row_at(self.corner + 0.5)), np.abs(self._ends)
        has_decades = (np.maximum(low, high) / 10 >= np.minimum(low, high)) & self._is_linear
        has_decades &= np.sign(self._low) * np.sign(self._high) > 0
        np.copyto(row, np.sign(row) * np.sqrt(low) * np.sqrt(high), where=has_decades)
        return self.unit_of(tuple(row))

    def on_bounds(self, row: Row, within: FloatArray | None = None) -> dict[int, str]:
        """Return "lower" or "upper" for each ordered parameter on a bound, or `within` so much."""
        sides = {}
        for index in np.flatnonzero(self._low < self._high).tolist():
            is_ordered = not self._is_category[index] and self._counts[index] != 2
            near_zero = 1e-14 * min(self._high[index] - self._low[index], 1) * ~self._log[index]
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
        return dict(zip(self.names, map(value_of, self.parameters, row), strict=True))

    def row_of(self, x: Any, name: str = "x", may_be_partial: bool = False) -> Row:
        """Check the user's point `x`, and return it as a row.

        It may leave out what is fixed or, if it `may_be_partial`, any value: that gets the middle.
        """
        # A pandas Series has labels, which count for more than its order.
        if self.names is not None and hasattr(x, "keys") and not isinstance(x, Mapping):
            is_labelled = any(isinstance(key, str) for key in x.keys())  # noqa: SIM118
            x = dict(x.items()) if is_labelled else list(x)
        keys, is_fixed = self.names or range(len(self.parameters)), self._low == self._high
        if isinstance(x, Mapping) and self.names is not None:
            needed = set() if may_be_partial else set(itertools.compress(keys, ~is_fixed))
            if not needed <= set(x) <= set(keys):
                verb = "may" if may_be_partial else "must"
                raise ValueError(f"{name} {verb} have the keys {self.names}, not {list(x)}")
            given = {at: x[key] for at, key in enumerate(keys) if key in x}
        else:
            is_list = isinstance(x, list | tuple) and (
                self.names or any(each is None for each in x)
            )
            values = list(x) if is_list else np.atleast_1d(native_array(name, x)).tolist()
            if len(values) != len(keys):
                raise ValueError(f"{name} must have {len(keys)} values, not {len(values)}")
            given = {
                at: each
                for at, each in enumerate(values)
                if each is not None or self._is_category[at] or not may_be_partial
            }
        row = (
            np.array(self.row_at(self.corner + 0.5))
            if len(given) < len(keys)
            else np.empty(len(keys))
        )
        row[[at for each in self._mixtures for at in each.members]] = math.nan
        for at, value in given.items():
            row[at] = number_of(f"{name}[{keys[at]!r}]", self.parameters[at], value)
        for each in self._mixtures:
            row[each.members] = each.completed(row[each.members])
            if abs((total := row[each.members].sum()) - 1) > ROUNDING:
                raise ValueError(f"the shares in {name} must sum to 1, not {total:.12g}")
        return tuple(row.tolist())

    def holds(self, row: Row) -> bool:
        """Say whether a row is within the bounds."""
        low, high = self._limits
        return len(row) == len(low) and all(map(le, low, row)) and all(map(le, row, high))

    @cached_property
    def _limits(self) -> tuple[list[float], list[float]]:
        return self._low.tolist(), self._high.tolist()

    def rows(self) -> list[Row]:
        """Return every point of a space whose `size` is finite."""
        steps = zip(self._low, self._step, np.maximum(self._counts, 1), strict=True)
        values = [(low + step * np.arange(count)).tolist() for low, step, count in steps]
        for index, parameter in self._stepped:
            values[index] = list(map(parameter.after, range(self._counts[index])))
        return list(itertools.product(*values))

    def slopes(self, row: Row) -> FloatArray:
        """Return each parameter's change at `row` per unit of each of the `free_reals`."""
        slopes = np.diag(self._width * np.where(self._log, row, 1.0))
        for each in self._mixtures:
            slopes[np.ix_(each.members, each.members)] = each.slopes(np.array(row)[each.members])
        return slopes[:, list(self.free_reals)]

    @property
    def is_continuous(self) -> bool:
        """Whether every parameter that is not fixed is real."""
        return len(self.free_reals) == self.dimension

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
