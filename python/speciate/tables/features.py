"""How each kind of column becomes coordinates, and how a centre's coordinates are read back."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.tables.bounds import find_bounds
from speciate.tables.codes import find_codes, is_usual_code
from speciate.tables.source import Levels, Source, key_of

#: Rarer categories than so many get no coordinate, and count as gaps.
MOST_CATEGORIES = 100
#: The other category of a column that is ticked with one word or else left empty.
BLANK = "(blank)"
_ANY_DISTANCE = 1000.0  # on a map, in degrees
_NOTABLE = 0.2  # standard deviations
Pair: TypeAlias = tuple[float, float]


def _no_rows() -> NDArray[np.intp]:
    return np.zeros(0, np.intp)


@dataclass(frozen=True)
class Encoded:
    """A feature's coordinates, a row each, and what was done to the table's cells for them."""

    cells: FloatArray
    far_rows: NDArray[np.intp] = field(default_factory=_no_rows)
    codes: dict[float, int] = field(default_factory=dict)
    """How often each code was taken for a gap."""
    unknown: dict[str, int] = field(default_factory=dict)
    """The same for categories that have no coordinate."""
    off_map: NDArray[np.intp] = field(default_factory=_no_rows)
    excess: FloatArray = field(default_factory=lambda: np.zeros(0))
    """What was taken off each far number."""


class Trait(NamedTuple):
    """How a cluster differs from all rows, and by how many standard deviations."""

    strength: float
    phrase: str


@dataclass(frozen=True)
class Number:
    """A measurement. `fences` and `bounds` are those of `Bounds`; without these none is far."""

    kind: ClassVar[str] = "number"
    width: ClassVar[int] = 1
    columns: tuple[str]
    codes: tuple[float, ...] = ()
    fences: Pair | None = None
    bounds: Pair | None = None

    @classmethod
    def learn(
        cls, name: str, source: Source, is_bounded: bool
    ) -> tuple["Number", Encoded, float | None]:
        """Return the feature, its cells, and their range without far values if that is known."""
        values = source.numbers(name)
        codes = source.rule.for_column(name).codes(find_codes(values))
        found = find_bounds(np.where(np.isin(values, codes), np.nan, values) if codes else values)
        feature = cls(
            (name,), codes, found and found.fences, found.bounds if found and is_bounded else None
        )
        return feature, feature.of_values(values, codes), found and found.width

    def encode(self, source: Source) -> Encoded:
        """Return new rows' cells. A usual code is a gap even if the fitted rows had none."""
        values, codes = source.numbers(*self.columns), self.codes
        if self.fences:
            lowest = np.unique(values[values < self.fences[0]])[:100].tolist()
            codes = (
                *codes,
                *source.rule.for_column(*self.columns).codes(filter(is_usual_code, lowest)),
            )
        return self.of_values(values, codes)

    def of_values(self, values: FloatArray, codes: tuple[float, ...]) -> Encoded:
        """Return the cells, which are `values` changed in place."""
        counts = {code: int(np.count_nonzero(values == code)) for code in codes}
        if codes:
            values[np.isin(values, codes)] = np.nan
        read = Encoded(values[:, None], codes={code: n for code, n in counts.items() if n})
        if not (self.fences and self.bounds):
            return read
        rows = np.flatnonzero((values < self.fences[0]) | (values > self.fences[1]))
        far = values[rows]
        values[rows] = np.clip(far, *self.bounds)
        return replace(read, far_rows=rows, excess=far - values[rows])

    def decode(self, point: FloatArray) -> list[Any]:
        """Return a value for each of the columns."""
        return [float(point[0])]

    def point_of(self, values: list[Any]) -> FloatArray:
        """Return the coordinates that `decode` reads as these values."""
        return np.array(values, np.float64)

    def trait(
        self, centre: FloatArray, mean: FloatArray, variance: FloatArray, excess: float = 0
    ) -> Trait:
        """Say how a centre differs from the mean of all rows. Its far values would add `excess`."""
        deviation = math.sqrt(variance[0])
        if not deviation > 1e-12 * abs(mean[0]):
            return Trait(0, "")
        # Enough digits to show a tenth of a standard deviation.
        places = max(0, 2 - math.floor(math.log10(3 * deviation)))
        size = max(abs(mean[0]), abs(centre[0]))
        form = f"z{',' * int(size >= 10_000)}.{places}f" if places < 10 and size < 1e15 else ".4g"
        level = "high" if centre[0] > mean[0] else "low"
        phrase = f"{level} {self.columns[0]} ({centre[0]:{form}} against {mean[0]:{form}}"
        if abs(excess) > _NOTABLE * deviation:
            phrase += f"; {centre[0] + excess:{form}} with its far values"
        return Trait(abs(centre[0] - mean[0]) / deviation, f"{phrase})")


@dataclass(frozen=True)
class Flag:
    """TRUE or FALSE. A centre is the share of TRUE."""

    kind: ClassVar[str] = "flag"
    width: ClassVar[int] = 1
    columns: tuple[str]

    def encode(self, source: Source) -> Encoded:
        """Return the rows' cells."""
        return Encoded(source.truths(*self.columns)[:, None])

    def decode(self, point: FloatArray) -> list[Any]:
        """See `Number.decode`."""
        return [float(point[0])]

    def point_of(self, values: list[Any]) -> FloatArray:
        """See `Number.point_of`."""
        return np.array(values, np.float64)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """See `Number.trait`."""
        shares = np.array([[centre[0], 1 - centre[0]], [mean[0], 1 - mean[0]]])
        return category_trait(self.columns[0], ["TRUE", "FALSE"], *shares)


@dataclass(frozen=True)
class Category:
    """A coordinate for each category, which is 1 for the row's own. A centre holds their shares."""

    kind: ClassVar[str] = "category"
    columns: tuple[str]
    categories: tuple[str, ...]

    @classmethod
    def learn(cls, name: str, levels: Levels) -> "Category":
        """Return the feature for a column that has been read."""
        is_tick_box = len(levels.names) == 1 and levels.places.min() < 0
        return cls((name,), (*levels.names[:MOST_CATEGORIES], *[BLANK] * int(is_tick_box)))

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return len(self.categories)

    def encode(self, source: Source) -> Encoded:
        """Return the rows' cells. A category that the model does not know is a gap."""
        return self.of_levels(source.levels(*self.columns))

    def of_levels(self, levels: Levels) -> Encoded:
        """Return the cells of a column that has been read."""
        known = dict(zip(map(key_of, self.categories), range(self.width), strict=True))
        places = np.array([known.get(key_of(name), -1) for name in [*levels.names, BLANK]])
        counts = np.bincount(levels.places + 1, minlength=len(places))[1:]
        unknown = {levels.names[at]: int(counts[at]) for at in np.flatnonzero(places[:-1] < 0)}
        patterns = np.vstack([np.eye(self.width), np.full(self.width, np.nan)])
        return Encoded(patterns[places[levels.places]], unknown=unknown)

    def decode(self, point: FloatArray) -> list[Any]:
        """Return the commonest category."""
        return [self.categories[point.argmax()]]

    def point_of(self, values: list[Any]) -> FloatArray:
        """See `Number.point_of`."""
        return np.array(
            [key_of(name) == key_of(str(values[0])) for name in self.categories], np.float64
        )

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """See `Number.trait`."""
        return category_trait(self.columns[0], self.categories, centre, mean)


def category_trait(column: str, names: Any, shares: FloatArray, overall: FloatArray) -> Trait:
    """Name the category that a cluster has most in excess."""
    at = int((shares - overall).argmax())
    deviation = math.sqrt(max(overall[at] * (1 - overall[at]), 0.05))
    rest = "under 1%" if 0 < overall[at] < 0.005 else f"{overall[at]:.0%}"
    phrase = f"{column} = {names[at]} ({shares[at]:z.0%} against {rest})"
    return Trait((shares[at] - overall[at]) / deviation, phrase)


@dataclass(frozen=True)
class Place:
    """Latitude and longitude on a flat map, on which a degree east is `narrowing` degrees north.

    The map is cut open at the longitude `seam`. A place further than `fence` from the `middle` is
    far, and is drawn in to `bound`.
    """

    kind: ClassVar[str] = "place"
    width: ClassVar[int] = 2
    columns: tuple[str, str]
    seam: float = -180.0
    narrowing: float = 1.0
    middle: Pair = (0.0, 0.0)
    fence: float = _ANY_DISTANCE
    bound: float = _ANY_DISTANCE

    @classmethod
    def learn(cls, columns: tuple[str, str], source: Source) -> tuple["Place", Encoded, float]:
        """Return the feature, its cells, and their greatest extent without far places."""
        read = cls(columns).encode(source)
        is_known = ~np.isnan(read.cells[:, 0])
        if not is_known.any():
            raise ValueError(f"{source.table.source}: no row has both {' and '.join(columns)}")
        # The seam goes where the places are furthest apart, so that no group is cut.
        east = np.sort(read.cells[is_known, 1])
        spaces = np.diff(east, append=east[0] + 360)
        seam = float(east[spaces.argmax()] + spaces.max() / 2 - 180)
        narrowing = max(math.cos(math.radians(np.median(read.cells[is_known, 0]))), 0.01)
        flat = cls(columns, seam, narrowing)
        points = flat.point_of([read.cells[:, 0], read.cells[:, 1] - 180])
        middle = np.median(points[is_known], axis=0)
        offsets = points[is_known] - middle
        distances = np.linalg.norm(offsets, axis=1)
        # Both signs make the fence that of a column whose values spread to both sides.
        if found := find_bounds(np.concatenate([distances, -distances]), may_coincide=True):
            flat = replace(flat, fence=found.fences[1], bound=found.bounds[1])
            offsets = offsets[distances <= found.width / 2]
        longest = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        flat = replace(flat, middle=tuple(middle.tolist()))
        return flat, flat.drawn_in(replace(read, cells=points)), float(np.ptp(offsets @ longest))

    def encode(self, source: Source) -> Encoded:
        """Return the rows' cells. Half a place is a gap, as are (0, 0) and one off the map."""
        latitude, longitude = map(source.numbers, self.columns)
        is_off = (np.abs(latitude) > 90) | (np.abs(longitude) > 360)
        is_off |= (latitude == 0) & (longitude == 0)
        points = self.point_of([latitude, longitude])
        points[is_off | np.isnan(latitude + longitude)] = np.nan
        return self.drawn_in(Encoded(points, off_map=np.flatnonzero(is_off)))

    def drawn_in(self, read: Encoded) -> Encoded:
        """Return the cells, which are those of `read` changed in place."""
        offsets = read.cells - self.middle
        distances = np.linalg.norm(offsets, axis=1)
        out = np.flatnonzero(distances > self.fence)
        read.cells[out] = self.middle + offsets[out] * (self.bound / distances[out, None])
        return replace(read, far_rows=out)

    def decode(self, point: FloatArray) -> list[Any]:
        """Return latitude and longitude, of one point or of many."""
        north, east = point.T
        return [north.tolist(), ((east / self.narrowing + self.seam + 180) % 360 - 180).tolist()]

    def point_of(self, values: list[Any]) -> FloatArray:
        """See `Number.point_of`. The values may be arrays."""
        north, east = np.array(values, np.float64)
        return np.stack([north, (east - self.seam) % 360 * self.narrowing], -1)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """See `Number.trait`."""
        spread = math.sqrt(variance.sum()) or 1
        places = int(np.clip(2.3 - math.log10(spread), 1, 6))
        north, east = self.decode(centre)
        where = f"{abs(north):.{places}f}°{'NS'[north < 0]} {abs(east):.{places}f}°{'EW'[east < 0]}"
        return Trait(0.4 + math.dist(centre, mean) / spread, f"around {where}")


@dataclass(frozen=True)
class Vector:
    """A list of numbers in each cell, such as an embedding. They share one scale."""

    kind: ClassVar[str] = "vector"
    columns: tuple[str]
    width: int

    def encode(self, source: Source) -> Encoded:
        """Return the rows' cells."""
        return Encoded(source.vectors(*self.columns, self.width))

    def decode(self, point: FloatArray) -> list[Any]:
        """See `Number.decode`."""
        return [point.tolist()]

    def point_of(self, values: list[Any]) -> FloatArray:
        """See `Number.point_of`."""
        if np.shape(values[0]) != (self.width,):
            raise ValueError(f"init needs vectors of {self.width} values in {self.columns[0]!r}")
        return np.array(values[0], np.float64)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """See `Number.trait`."""
        share = math.dist(centre, mean) / (math.sqrt(variance.sum()) or 1)
        phrase = f"in {self.columns[0]}, {share:.2f} standard deviations from the overall mean"
        return Trait(0.4 + share, phrase)


Feature: TypeAlias = Number | Flag | Category | Place | Vector


def spans(features: list[Feature]) -> list[slice]:
    """Return where each feature's coordinates are among all."""
    ends = np.cumsum([feature.width for feature in features]).tolist()
    return [slice(end - feature.width, end) for feature, end in zip(features, ends, strict=True)]


def name_of(feature: Feature) -> str:
    """Return what messages call a feature."""
    return " and ".join(feature.columns)
