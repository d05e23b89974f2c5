"""Features: how each type of column is encoded as coordinates, and how a centre is decoded.

A feature is one column, or a latitude and longitude pair, and has `width` coordinates. Its `kind`
and its field names are saved in models, and so is the text of a `Trait`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._messages import option_name
from speciate._validation import FloatArray
from speciate.tables.codes import find_codes, is_usual_code
from speciate.tables.outliers import find_outlier_limits
from speciate.tables.source import CategoricalColumn, ColumnReader, canonical_text

MAX_CATEGORIES = 100  # In one column. Any further, rarer categories count as missing values.
_BLANK_CATEGORY = "(blank)"  # The second category of a column whose cells hold one word or nothing.
_UNLIMITED_DISTANCE = 1000.0  # In degrees. It exceeds every distance on the map.
_BASE_STRENGTH = 0.4  # Added to location and vector traits, so that they count as strong.


def _no_rows() -> NDArray[np.intp]:
    return np.zeros(0, np.intp)


@dataclass(frozen=True)
class EncodedFeature:
    """One feature's coordinates, and a record of the cells that were changed by the encoding."""

    values: FloatArray  # Shape (n_rows, width), with NaN for missing values.
    outlier_rows: NDArray[np.intp] = field(default_factory=_no_rows)
    clipped_amounts: FloatArray | None = None  # Each numeric outlier minus its clipped value.
    code_counts: dict[float, int] = field(default_factory=dict)  # By missing-value code.
    unknown_categories: dict[str, int] = field(default_factory=dict)  # Row counts by category.
    invalid_location_rows: NDArray[np.intp] = field(default_factory=_no_rows)
    missing_rows: NDArray[np.integer] = field(default_factory=_no_rows)  # Set in `EncodedTable`.
    inlier_range: float | None = None  # The range without outliers. Only `learn` sets it.


class Trait(NamedTuple):
    """One way in which a cluster differs from the whole table."""

    strength: float  # The size of the difference, in standard deviations.
    phrase: str


class _ScalarFeature:
    """A feature whose only coordinate is the column's value."""

    width: ClassVar[int] = 1

    def decode(self, point: FloatArray) -> list[Any]:
        """Convert the coordinates of a centre to a list with one value for each column."""
        return [float(point[0])]

    def encode_centre(self, values: list[Any]) -> FloatArray:
        """Convert a centre's column values to coordinates. This is the inverse of `decode`."""
        return np.array(values, np.float64)


@dataclass(frozen=True)
class NumericFeature(_ScalarFeature):
    """A numeric column."""

    kind: ClassVar[str] = "number"
    columns: tuple[str]
    codes: tuple[float, ...] = ()  # Missing-value codes, such as -999.
    fences: tuple[float, float] | None = None  # Values outside (low, high) are outliers.
    bounds: tuple[float, float] | None = None  # Outliers are clipped to these, unless None.

    @classmethod
    def learn(cls, name: str, source: ColumnReader, clip: bool) -> tuple[Self, EncodedFeature]:
        """Fit a column's missing-value codes (such as -999) and outlier limits, and encode it."""
        values = source.numbers(name)
        codes = source.rule.for_column(name).filter_codes(find_codes(values))
        without_codes = np.where(np.isin(values, codes), np.nan, values) if codes else values
        feature, inlier_range = cls((name,), codes), None
        if limits := find_outlier_limits(without_codes):
            # Values outside the fences are outliers. With `clip`, they are clipped to the bounds.
            feature = replace(feature, fences=limits.fences, bounds=limits.bounds if clip else None)
            inlier_range = limits.inlier_range
        return feature, replace(feature._encode_in_place(values, codes), inlier_range=inlier_range)

    def encode(self, source: ColumnReader) -> EncodedFeature:
        """Encode new rows: replace missing-value codes with NaN, and clip outliers as in the fit.

        A low outlier such as -99 or -999 counts as a code even if the fitted rows did not have it.
        """
        (name,) = self.columns
        values, codes = source.numbers(name), self.codes
        if self.fences:  # The (low, high) limits beyond which a value is an outlier.
            low_outliers = np.unique(values[values < self.fences[0]])[:100].tolist()  # At most 100.
            codes += source.rule.for_column(name).filter_codes(filter(is_usual_code, low_outliers))
        return self._encode_in_place(values, codes)

    def _encode_in_place(self, values: FloatArray, codes: tuple[float, ...]) -> EncodedFeature:
        """Replace missing-value `codes` with NaN, and clip values outside `fences` to `bounds`."""
        counts = {code: int(np.count_nonzero(values == code)) for code in codes}
        counts = {code: count for code, count in counts.items() if count}
        if codes:
            values[np.isin(values, codes)] = np.nan
        if not (self.fences and self.bounds):  # Too few values were fitted, or clipping is off.
            return EncodedFeature(values[:, None], code_counts=counts)
        low, high = self.fences
        rows = np.flatnonzero((values < low) | (values > high))
        outliers = values[rows]
        values[rows] = np.clip(outliers, *self.bounds)
        return EncodedFeature(values[:, None], rows, outliers - values[rows], code_counts=counts)

    def trait(
        self, centre: FloatArray, mean: FloatArray, variance: FloatArray, clipped: float = 0
    ) -> Trait:
        """Return the |z-score| of `centre`, and a phrase like "high age (61 vs 40 overall)".

        `mean` and `variance` are the whole table's. The arrays have shape (1,).
        `centre + clipped` is what the cluster's mean would be if outliers were not clipped.
        """
        value, overall, std = centre[0], mean[0], math.sqrt(variance[0])
        if not std > 1e-12 * abs(overall):  # The column is constant, up to rounding errors.
            return Trait(0, "")
        # Show enough decimals to resolve a tenth of a standard deviation.
        decimals = max(0, 2 - math.floor(math.log10(3 * std)))
        magnitude = max(abs(overall), abs(value))
        separator = "," if magnitude >= 10_000 else ""
        spec = f"z{separator}.{decimals}f" if decimals < 10 and magnitude < 1e15 else ".4g"
        comparison = f"{value:{spec}} vs {overall:{spec}} overall"
        if abs(clipped) > 0.2 * std:  # Clipping has moved the mean noticeably.
            comparison += f"; {value + clipped:{spec}} before outliers were clipped"
        level = "high" if value > overall else "low"
        return Trait(abs(value - overall) / std, f"{level} {self.columns[0]} ({comparison})")


@dataclass(frozen=True)
class BooleanFeature(_ScalarFeature):
    """A Boolean column. A centre's coordinate is the fraction of its rows that are TRUE."""

    kind: ClassVar[str] = "flag"
    columns: tuple[str]

    def encode(self, source: ColumnReader) -> EncodedFeature:
        """Encode TRUE as 1 and FALSE as 0."""
        return EncodedFeature(source.booleans(*self.columns)[:, None])

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """Describe whether TRUE or FALSE is more frequent in a cluster than in the whole table."""
        in_cluster = np.array([centre[0], 1 - centre[0]])
        overall = np.array([mean[0], 1 - mean[0]])
        return category_trait(self.columns[0], ["TRUE", "FALSE"], in_cluster, overall)


@dataclass(frozen=True)
class CategoricalFeature:
    """A one-hot encoded column. A centre holds the fraction of its rows in each category."""

    kind: ClassVar[str] = "category"
    columns: tuple[str]
    categories: tuple[str, ...]

    @classmethod
    def learn(cls, name: str, column: CategoricalColumn) -> Self:
        """Return the feature that encodes the most frequent categories of `column`."""
        categories = column.names[:MAX_CATEGORIES]
        if len(categories) == 1 and column.indices.min() < 0:  # A tick box: a word, or -1 (empty).
            categories.append(_BLANK_CATEGORY)
        return cls((name,), tuple(categories))

    @property
    def width(self) -> int:
        """The number of coordinates: one for each category."""
        return len(self.categories)

    def encode(self, source: ColumnReader) -> EncodedFeature:
        """Read this feature's column from `source`, and one-hot encode it."""
        return self.one_hot(source.categories(*self.columns))

    def one_hot(self, column: CategoricalColumn) -> EncodedFeature:
        """One-hot encode `column`. A category that is not in `self.categories` becomes NaN."""
        known = {canonical_text(name): index for index, name in enumerate(self.categories)}
        # A missing cell has index -1, so it selects the last entry: the blank category, if known.
        names = [*column.names, _BLANK_CATEGORY]
        coordinate = np.array([known.get(canonical_text(name), -1) for name in names])
        counts = np.bincount(column.indices + 1, minlength=len(names))[1:]
        unknown = {names[i]: int(counts[i]) for i in np.flatnonzero(coordinate[:-1] < 0)}
        # An unknown category has coordinate -1, so it selects the last pattern, which is all NaN.
        patterns = np.vstack([np.eye(self.width), np.full(self.width, np.nan)])
        return EncodedFeature(patterns[coordinate[column.indices]], unknown_categories=unknown)

    def decode(self, point: FloatArray) -> list[Any]:
        """Return the most frequent category of a centre, in a list of one."""
        return [self.categories[point.argmax()]]

    def encode_centre(self, values: list[Any]) -> FloatArray:
        """Return the one-hot coordinates of the single category in `values`."""
        category = canonical_text(str(values[0]))
        return np.array([canonical_text(name) == category for name in self.categories], np.float64)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """Describe the category that is most over-represented in a cluster."""
        return category_trait(self.columns[0], self.categories, centre, mean)


def category_trait(
    column: str, categories: Sequence[str], in_cluster: FloatArray, overall: FloatArray
) -> Trait:
    """Describe and z-score the category whose fraction `in_cluster` most exceeds `overall`."""
    index = int((in_cluster - overall).argmax())
    fraction, baseline = in_cluster[index], overall[index]
    # The Bernoulli variance has a floor, so that rare categories do not get huge strengths.
    std = math.sqrt(max(baseline * (1 - baseline), 0.05))
    baseline_text = "under 1%" if 0 < baseline < 0.005 else f"{baseline:.0%}"
    phrase = f"{column} = {categories[index]} ({fraction:z.0%} vs {baseline_text} overall)"
    return Trait((fraction - baseline) / std, phrase)


@dataclass(frozen=True)
class LocationFeature:
    """A latitude and a longitude column, in an equirectangular map projection.

    north = latitude, and east = ((longitude - seam) mod 360) * narrowing, both in degrees.
    """

    kind: ClassVar[str] = "place"
    width: ClassVar[int] = 2
    columns: tuple[str, str]
    seam: float = -180.0  # The longitude of the map's left and right edges.
    narrowing: float = 1.0  # The cosine of the median latitude.
    middle: tuple[float, float] = (0.0, 0.0)  # The median (north, east) of the fitted rows.
    fence: float = _UNLIMITED_DISTANCE  # A point further than this from `middle` is an outlier.
    bound: float = _UNLIMITED_DISTANCE  # An outlier is moved to this distance from `middle`.

    @classmethod
    def learn(cls, columns: tuple[str, str], source: ColumnReader) -> tuple[Self, EncodedFeature]:
        """Fit a flat map and an outlier radius to (latitude, longitude) columns, and encode them.

        The map is north = latitude, east = ((longitude - seam) mod 360) * narrowing.
        """
        # The default projection gives the latitude, and the longitude plus 180.
        encoded = cls(columns).encode(source)
        latitude, shifted_longitude = encoded.values.T
        is_valid = ~np.isnan(latitude)
        if not is_valid.any():
            names = " and ".join(columns)
            raise ValueError(f"{source.table.source} has no row with a valid location in {names}.")
        # Put the seam in the widest empty range of longitudes, so that it splits no cluster.
        east = np.sort(shifted_longitude[is_valid])
        spacings = np.diff(east, append=east[0] + 360)
        seam = float(east[spacings.argmax()] + spacings.max() / 2 - 180)
        narrowing = max(math.cos(math.radians(np.median(latitude[is_valid]))), 0.01)  # Never 0.
        points = cls(columns, seam, narrowing).encode_centre([latitude, shifted_longitude - 180])

        middle = np.median(points[is_valid], axis=0)
        feature = cls(columns, seam, narrowing, tuple(middle.tolist()))
        offsets = points[is_valid] - middle
        distances = np.linalg.norm(offsets, axis=1)
        # Mirror the distances, because the outlier rule expects values on both sides of the middle.
        if limits := find_outlier_limits(np.concatenate([distances, -distances]), allow_ties=True):
            feature = replace(feature, fence=limits.fences[1], bound=limits.bounds[1])
            offsets = offsets[distances <= limits.inlier_range / 2]
        # The inliers' extent along their principal axis is the range that scales both coordinates.
        principal_axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
        extent = float(np.ptp(offsets @ principal_axis))
        return feature, feature._clip_in_place(replace(encoded, values=points, inlier_range=extent))

    def encode(self, source: ColumnReader) -> EncodedFeature:
        """Return the rows' map coordinates: NaN if incomplete, out of range or exactly (0, 0)."""
        latitude, longitude = map(source.numbers, self.columns)
        is_invalid = (np.abs(latitude) > 90) | (np.abs(longitude) > 360)
        is_invalid |= (latitude == 0) & (longitude == 0)
        points = self.encode_centre([latitude, longitude])
        points[is_invalid | np.isnan(latitude + longitude)] = np.nan
        encoded = EncodedFeature(points, invalid_location_rows=np.flatnonzero(is_invalid))
        return self._clip_in_place(encoded)

    def _clip_in_place(self, encoded: EncodedFeature) -> EncodedFeature:
        """Move outliers (further than `fence` from `middle`) inwards, to the distance `bound`."""
        offsets = encoded.values - self.middle
        distances = np.linalg.norm(offsets, axis=1)
        rows = np.flatnonzero(distances > self.fence)
        encoded.values[rows] = self.middle + offsets[rows] * (self.bound / distances[rows, None])
        return replace(encoded, outlier_rows=rows)

    def decode(self, point: FloatArray) -> list[Any]:
        """Convert map coordinates of shape (2,) or (n, 2) to [latitude, longitude]."""
        north, east = point.T
        return [north.tolist(), ((east / self.narrowing + self.seam + 180) % 360 - 180).tolist()]

    def encode_centre(self, values: list[Any]) -> FloatArray:
        """Convert [latitude, longitude], as two numbers or two arrays, to map coordinates."""
        latitude, longitude = np.array(values, np.float64)
        return np.stack([latitude, (longitude - self.seam) % 360 * self.narrowing], -1)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """Return a phrase for where a cluster's centre is, and a strength that ranks the phrase."""
        std = math.sqrt(variance.sum()) or 1
        decimals = int(np.clip(2.3 - math.log10(std), 1, 6))  # Resolve about std / 20 or better.
        latitude, longitude = self.decode(centre)
        north = f"{abs(latitude):.{decimals}f}°{'S' if latitude < 0 else 'N'}"
        east = f"{abs(longitude):.{decimals}f}°{'W' if longitude < 0 else 'E'}"
        return Trait(_BASE_STRENGTH + math.dist(centre, mean) / std, f"around {north} {east}")


@dataclass(frozen=True)
class VectorFeature:
    """A column with a list of numbers in each cell, such as an embedding."""

    kind: ClassVar[str] = "vector"
    columns: tuple[str]
    width: int

    def encode(self, source: ColumnReader) -> EncodedFeature:
        """Read this feature's column. The components of a vector are its coordinates."""
        return EncodedFeature(source.vectors(*self.columns, self.width))

    def decode(self, point: FloatArray) -> list[Any]:
        """Return a centre's vector, in a list of one."""
        return [point.tolist()]

    def encode_centre(self, values: list[Any]) -> FloatArray:
        """Return the single vector in `values` as coordinates, after checking its length."""
        (vector,) = values
        if np.shape(vector) != (self.width,):
            raise ValueError(
                f"The centres in {option_name('init')} must have vectors of {self.width} values "
                f"in column {self.columns[0]!r}, as the table has."
            )
        return np.array(vector, np.float64)

    def trait(self, centre: FloatArray, mean: FloatArray, variance: FloatArray) -> Trait:
        """Return a phrase for a centre's distance from the mean, and a strength that ranks it."""
        distance = math.dist(centre, mean) / (math.sqrt(variance.sum()) or 1)
        phrase = f"in {self.columns[0]}, {distance:.2f} standard deviations from the overall mean"
        return Trait(_BASE_STRENGTH + distance, phrase)


Feature: TypeAlias = (
    NumericFeature | BooleanFeature | CategoricalFeature | LocationFeature | VectorFeature
)


def with_slices(features: list[Feature]) -> list[tuple[Feature, slice]]:
    """Pair each feature with the slice that selects its coordinates from an encoded row."""
    pairs, start = [], 0
    for feature in features:
        pairs.append((feature, slice(start, start + feature.width)))
        start += feature.width
    return pairs


def feature_name(feature: Feature) -> str:
    """Return a feature's name for messages, such as "age" or "lat and lon"."""
    return " and ".join(feature.columns)
