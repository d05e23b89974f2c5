"""From a table's chosen columns to scaled coordinates, in a fit and for new rows."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speciate._messages import listed
from speciate._validation import FloatArray, positive_number
from speciate._vectors import usual_length
from speciate.clustering.data.block import Block
from speciate.clustering.data.directions import directions
from speciate.clustering.data.encoding import Encoding
from speciate.clustering.data.scaling import ColumnStatistics
from speciate.clustering.kmeans.problem import Problem
from speciate.io.limits import MAX_CELLS
from speciate.tables.features import (
    Category,
    Encoded,
    Feature,
    Flag,
    Number,
    Place,
    Vector,
    name_of,
    spans,
)
from speciate.tables.selection import ROUNDING, Kind, Selection, find_places
from speciate.tables.source import Source

SCALES = ("auto", "range", "standard", "max", None)
# Under "auto", a column of so few values gets at most this share of a usual column's variance.
_FEW_VALUES, _HELD_TO = 3, 0.6
_RARE_FLAG = 0.15  # A flag is held as if it had at least this variance.
_WIDEST = 2.0  # No column gets more than this many times the usual variance.
_EVEN = 12  # An even spread from 0 to 1 has a variance of one over this.
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Coordinates:
    """The rows of a table, with NaN for gaps, and what was done to each feature's cells."""

    values: FloatArray
    changes: list[Encoded]
    """Without their cells."""
    gaps_in_row: NDArray[np.int32]
    gap_rows: list[NDArray[np.int32]]
    """Of each feature."""

    @property
    def gaps(self) -> list[int]:
        """The number of gaps in each feature."""
        return list(map(len, self.gap_rows))

    @property
    def has_far_value(self) -> NDArray[np.bool_]:
        """For each row, whether one of its values was bounded as a far one, or is off the map."""
        is_far = np.zeros(len(self.values), bool)
        is_far[
            np.concatenate(
                [rows for each in self.changes for rows in (each.far_rows, each.off_map)]
            )
        ] = True
        return is_far


def encode(features: list[Feature], source: Source, is_cosine: bool) -> Coordinates:
    """Return new rows' coordinates."""
    coordinates = _assemble(features, source, lambda at: features[at].encode(source))
    return _as_directions(coordinates, source) if is_cosine else coordinates


def _as_directions(coordinates: Coordinates, source: Source) -> Coordinates:
    """Return the rows at length 1. One of zeros has nothing to go by."""
    gaps, n_features = coordinates.gaps_in_row, len(coordinates.gaps)
    if (is_partial := (gaps > 0) & (gaps < n_features)).any():
        row = source.table.row_numbers[int(is_partial.argmax())]
        raise ValueError(f"{source.table.source}: row {row} has a gap, and cosine needs whole rows")
    block = directions(Block(coordinates.values, None, 0, None))
    block.values[block.blank], gaps[block.blank] = np.nan, n_features
    return replace(coordinates, values=block.values)


def _assemble(
    features: list[Feature], source: Source, encode_one: Callable[[int], Encoded]
) -> Coordinates:
    places, n_rows = spans(features), source.table.n_rows
    if n_rows * places[-1].stop > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows of {places[-1].stop:,} coordinates, one for each number or category, "
            f"are over the limit of {MAX_CELLS:,}; use fewer columns"
        )
    # Embeddings come in float32 or less, and are most of the memory and the time.
    columns = (source.vector_columns.get(source.find(each.columns[0])) for each in features)
    is_single = all(each is not None and each.type.value_type.bit_width <= 32 for each in columns)
    values: Any = np.empty((n_rows, places[-1].stop), np.float32 if is_single else np.float64)

    def fill(at: int) -> tuple[Encoded, NDArray[np.intp]]:
        encoded = encode_one(at)
        values[:, places[at]] = encoded.cells
        return replace(encoded, cells=np.empty(0)), np.flatnonzero(np.isnan(encoded.cells[:, 0]))

    changes, gaps, gaps_in_row = [], [], np.zeros(n_rows, np.int32)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tasks = [pool.submit(fill, at) for at in range(len(features))]
        faults = [error for task in tasks if isinstance(error := task.exception(), ValueError)]
        if len(faults) > 1:
            others = [
                name_of(each)
                for each, task in zip(features, tasks, strict=True)
                if task.exception()
            ]
            raise ValueError(f"{faults[0]}. Other columns with faults: {listed(others[1:])}")
        for encoded, rows in (task.result() for task in tasks):
            changes.append(encoded)
            gaps.append(rows.astype(np.int32))
            gaps_in_row[rows] += 1
    return Coordinates(values, changes, gaps_in_row, gaps)


def learn(
    source: Source,
    selection: Selection,
    scale: str | None,
    weights: Mapping[str, Any],
    row_weights: FloatArray | None,
    is_cosine: bool,
    n_threads: int | None,
) -> tuple[list[Feature], list[float], Coordinates, Problem]:
    """Return the features of the columns used, their weights, the rows, and their space."""
    numbers = [name for name, kind in selection.used.items() if kind is Kind.NUMBERS]
    places = {pair[0]: pair for pair in find_places(source, numbers)} if scale == "auto" else {}
    levels = {
        name: source.levels(name) for name, kind in selection.used.items() if kind is Kind.WORDS
    }
    features: list[Feature] = []
    for name, kind in selection.used.items():
        if kind is Kind.WORDS:
            features.append(Category.learn(name, levels[name]))
        elif kind is Kind.VECTORS:
            features.append(
                Vector((name,), usual_length(source.vector_columns[source.find(name)])[0] or 1)
            )
        elif name in places:
            features.append(Place(places[name]))
        elif all(name not in pair for pair in places.values()):
            features.append(Flag((name,)) if kind is Kind.TRUTHS else Number((name,)))
    extents: list[float | None] = [None] * len(features)

    def learn_one(at: int) -> Encoded:
        match feature := features[at]:
            case Number():
                features[at], encoded, extents[at] = Number.learn(
                    *feature.columns, source, scale == "auto"
                )
            case Place():
                features[at], encoded, extents[at] = Place.learn(feature.columns, source)
            case Category():
                encoded = feature.of_levels(levels[name_of(feature)])
            case Flag() | Vector():
                encoded = feature.encode(source)
        if not encoded.cells.size or np.isnan(encoded.cells[:, 0]).all():
            raise ValueError(f"{source.table.source}: column {name_of(feature)!r} has only gaps")
        return encoded

    coordinates = _assemble(features, source, learn_one)
    if is_cosine:
        coordinates = _as_directions(coordinates, source)
        problem = Problem(*Encoding.learn(coordinates.values, row_weights, None, n_threads, True))
        return features, [1.0] * len(features), coordinates, problem
    method = "range" if scale == "auto" else scale
    encoding, rows, columns = Encoding.learn(coordinates.values, row_weights, method, n_threads)
    factor = encoding.scaling.factor.copy()
    for feature, span, extent in zip(features, spans(features), extents, strict=True):
        size = max(columns.high[span].max(), -columns.low[span].min())
        if isinstance(feature, Category):  # as one flag: another category is at a distance of 1
            spread = columns.variance[span].sum() if scale == "standard" else 2
            factor[span] = (spread or 1) ** -0.5 / encoding.scaling.unit
        elif scale and isinstance(feature, Vector):  # as one column, unless it is the only one
            spread = columns.variance[span].sum() * (1 if scale == "standard" else _EVEN)
            factor[span] = (spread if spread and len(features) > 1 else 1) ** -0.5
        elif scale and (columns.high - columns.low)[span].max() <= ROUNDING * size:
            factor[span] = 1 / (size or 1)
        elif scale == "auto" and extent:
            factor[span] = 1 / extent
    if scale == "auto":
        _hold_down(features, coordinates.values, columns, factor)
    by_feature = _weights(features, source, weights)
    for span, weight in zip(spans(features), by_feature, strict=True):
        factor[span] *= np.sqrt(weight)
    scaling = encoding.scaling._replace(factor=factor)
    return (
        features,
        by_feature,
        coordinates,
        Problem(encoding._replace(scaling=scaling), rows, columns),
    )


def _hold_down(
    features: list[Feature], values: FloatArray, columns: ColumnStatistics, factor: FloatArray
) -> None:
    """Shrink the columns that would decide the clusters by their shape alone.

    A flag or a code has all its rows at the ends of its range, and an even spread, such as one of
    years, is far wider than a long tail's.
    """
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    flags, others = [], []
    for feature, span in zip(features, spans(features), strict=True):
        variance = float(columns.variance[span] @ factor[span] ** 2)
        n_values = 1 + np.count_nonzero(np.diff(np.sort(sample[:, span.start])) > 0)
        if isinstance(feature, Vector):
            continue
        if isinstance(feature, Flag | Category) or n_values <= _FEW_VALUES:
            flags.append((span, variance))
        elif variance > ROUNDING:
            others.append((span, variance))
    if not others:
        return
    usual = np.median([variance for _, variance in others])
    for span, variance in flags:
        # A rare flag has little variance, but would set its few rows far apart.
        factor[span] *= min(1, np.sqrt(_HELD_TO * usual / max(variance, _RARE_FLAG)))
    for span, variance in others:
        factor[span] *= min(1, np.sqrt(_WIDEST * usual / variance))


def _weights(features: list[Feature], source: Source, weights: Mapping[str, Any]) -> list[float]:
    table, found = source.table, {}
    places = {name: at for at, feature in enumerate(features) for name in feature.columns}
    for given, weight in weights.items():
        for name in (table.names[at] for at in table.select([given])):
            if name not in places:
                raise ValueError(f"column {name!r} has a weight, but does not form the clusters")
            found[places[name]] = positive_number(f"the weight of {name!r}", weight)
    return [found.get(at, 1.0) for at in range(len(features))]
