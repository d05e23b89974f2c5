"""Encoding a table's selected columns as one matrix, and scaling that matrix for k-means."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speciate._messages import listed, option_name
from speciate._validation import FloatArray, check_positive
from speciate._vectors import most_common_length
from speciate.clustering.data.block import Block
from speciate.clustering.data.directions import normalise_rows
from speciate.clustering.data.encoding import Encoding
from speciate.clustering.data.scaling import ColumnStatistics
from speciate.clustering.kmeans.problem import Problem
from speciate.io.limits import MAX_CELLS
from speciate.io.table import Table
from speciate.tables.features import (
    BooleanFeature,
    CategoricalFeature,
    EncodedFeature,
    Feature,
    LocationFeature,
    NumericFeature,
    VectorFeature,
    feature_name,
    with_slices,
)
from speciate.tables.selection import ROUNDING, ColumnKind, Selection, find_places
from speciate.tables.source import ColumnReader

SCALES = ("auto", "range", "standard", "max", None)
_MAX_DISCRETE_VALUES = 3  # A numeric column with so few distinct values is treated as discrete.
#: Limits on a feature's scaled variance, relative to the median of the continuous features.
_MAX_DISCRETE_VARIANCE_RATIO = 0.6
_MAX_CONTINUOUS_VARIANCE_RATIO = 2.0
_DISCRETE_VARIANCE_FLOOR = 0.15
_MAX_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class EncodedTable:
    """A table's rows as unscaled coordinates, with a record of missing and changed values."""

    values: FloatArray  # Shape (n_rows, n_coordinates), with NaN for missing values.
    changes: list[EncodedFeature]  # One for each feature, with empty `values` to save memory.
    n_missing_by_row: NDArray[np.int32]  # The number of features that each row lacks.

    @property
    def is_empty_row(self) -> NDArray[np.bool_]:
        """For each row, whether all its features are missing. Such a row gets no cluster."""
        return np.asarray(self.n_missing_by_row == len(self.changes))


class TrainingData(NamedTuple):
    """A table that is ready to be clustered."""

    features: list[Feature]
    feature_weights: list[float]
    encoded: EncodedTable
    row_weights: FloatArray | None
    problem: Problem  # The encoded rows, together with their scaling and column statistics.


def encode_table(features: list[Feature], source: ColumnReader, is_cosine: bool) -> EncodedTable:
    """Encode new rows with features that have already been fitted."""
    encoded = _encode_in_parallel(features, source, lambda index: features[index].encode(source))
    return _normalise_rows(encoded, source.table) if is_cosine else encoded


def _normalise_rows(encoded: EncodedTable, table: Table) -> EncodedTable:
    """Scale the rows to unit length for the cosine metric. A row of zeros becomes missing."""
    is_incomplete = (encoded.n_missing_by_row > 0) & ~encoded.is_empty_row
    if is_incomplete.any():
        row = table.row_numbers[int(is_incomplete.argmax())]
        raise ValueError(
            f"{table.source} has a missing value in row {row}, but the cosine metric needs "
            "complete rows. Fill in the missing values, or remove those rows."
        )
    block = normalise_rows(Block(encoded.values, weights=None, start=0, n_threads=None))
    block.values[block.blank] = np.nan  # `blank` marks the rows of all zeros or all NaN.
    encoded.n_missing_by_row[block.blank] = len(encoded.changes)  # The number of features.
    return replace(encoded, values=block.values)


def _allocate_matrix(features: list[Feature], source: ColumnReader) -> NDArray[Any]:
    """Return an uninitialised array of shape (n_rows, n_coordinates) for the encoded table."""
    n_rows = source.table.n_rows
    n_coordinates = sum(feature.width for feature in features)
    if n_rows * n_coordinates > MAX_CELLS:
        raise ValueError(
            f"The table would have {n_rows:,} rows and {n_coordinates:,} columns after encoding "
            f"(one for each category), but the limit is {MAX_CELLS:,} values. Use fewer columns."
        )
    # If all features are vectors of at most 32 bits, float32 saves memory and time.
    for feature in features:
        vectors = source.vector_columns.get(source.column_index(feature.columns[0]))
        if vectors is None or vectors.type.value_type.bit_width > 32:
            return np.empty((n_rows, n_coordinates), np.float64)
    return np.empty((n_rows, n_coordinates), np.float32)


def _encode_in_parallel(
    features: list[Feature], source: ColumnReader, encode_feature: Callable[[int], EncodedFeature]
) -> EncodedTable:
    """Build the table's matrix by calling `encode_feature(index)` for each feature, in threads."""
    values = _allocate_matrix(features, source)
    spans = [span for _, span in with_slices(features)]

    def fill_columns(index: int) -> EncodedFeature:
        """Write one feature into `values`, and return which cells are missing or clipped."""
        encoded = encode_feature(index)
        values[:, spans[index]] = encoded.values
        missing_rows = np.flatnonzero(np.isnan(encoded.values[:, 0])).astype(np.int32)
        return replace(encoded, values=np.empty(0), missing_rows=missing_rows)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tasks = [pool.submit(fill_columns, index) for index in range(len(features))]
    errors = [task.exception() for task in tasks]
    value_errors = [error for error in errors if isinstance(error, ValueError)]
    if len(value_errors) > 1:
        names = [feature_name(features[index]) for index, error in enumerate(errors) if error]
        raise ValueError(f"{value_errors[0]} Other columns with errors: {listed(names[1:])}.")
    changes = [task.result() for task in tasks]
    n_missing_by_row = np.zeros(len(values), np.int32)
    for change in changes:  # Each records which of a feature's cells are missing or clipped.
        n_missing_by_row[change.missing_rows] += 1
    return EncodedTable(values, changes, n_missing_by_row)


def prepare_training_data(
    source: ColumnReader,
    selection: Selection,
    scale: str | None,
    column_weights: Mapping[str, float],
    row_weights: FloatArray | None,
    is_cosine: bool,
    n_threads: int | None,
) -> TrainingData:
    """Encode the selected columns as a numeric matrix for k-means, and choose its scaling."""
    features, encoded = _learn_features(source, selection, is_auto_scale=scale == "auto")
    if is_cosine:
        encoded = _normalise_rows(encoded, source.table)
    method = "range" if scale == "auto" else scale
    problem = Problem(*Encoding.learn(encoded.values, row_weights, method, n_threads, is_cosine))
    if is_cosine:
        return TrainingData(features, [1.0] * len(features), encoded, row_weights, problem)
    factor = _scale_factors(features, encoded, problem, scale)
    if scale == "auto":
        _limit_variances(features, encoded.values, problem.columns, factor)
    weights = _feature_weights(features, source.table, column_weights)
    for (_, span), weight in zip(with_slices(features), weights, strict=True):
        factor[span] *= np.sqrt(weight)  # So the squared distances are multiplied by `weight`.
    encoding = problem.encoding._replace(scaling=problem.scaling._replace(factor=factor))
    problem = replace(problem, encoding=encoding)
    return TrainingData(features, weights, encoded, row_weights, problem)


def _learn_features(
    source: ColumnReader, selection: Selection, is_auto_scale: bool
) -> tuple[list[Feature], EncodedTable]:
    """Fit an encoder (a feature) to each selected column, and return them with the encoded rows."""
    numeric_names = [name for name, kind in selection.used.items() if kind is ColumnKind.NUMBERS]
    # With scale="auto", a latitude and a longitude form one feature, and outliers are clipped.
    longitude_by_latitude = dict(find_places(source, numeric_names)) if is_auto_scale else {}
    categorical_columns = {}
    # The features' widths are needed first. Numeric and location features are fitted later.
    features: list[Feature] = []
    for name, kind in selection.used.items():
        if kind is ColumnKind.TEXT:
            categorical_columns[name] = source.categories(name)
            features.append(CategoricalFeature.learn(name, categorical_columns[name]))
        elif kind is ColumnKind.VECTORS:
            length, _ = most_common_length(source.vector_columns[source.column_index(name)])
            features.append(VectorFeature((name,), length or 1))  # An empty column has no length.
        elif kind is ColumnKind.BOOLEAN:
            features.append(BooleanFeature((name,)))
        elif name in longitude_by_latitude:
            features.append(LocationFeature((name, longitude_by_latitude[name])))
        elif name not in longitude_by_latitude.values():
            features.append(NumericFeature((name,)))

    def learn_and_encode(index: int) -> EncodedFeature:
        """Encode `features[index]`, after replacing it with its fitted version if it needs one."""
        feature = features[index]
        name = feature_name(feature)
        match feature:
            case NumericFeature():
                features[index], encoded = NumericFeature.learn(name, source, clip=is_auto_scale)
            case LocationFeature():
                features[index], encoded = LocationFeature.learn(feature.columns, source)
            case CategoricalFeature():
                encoded = feature.one_hot(categorical_columns[name])
            case BooleanFeature() | VectorFeature():
                encoded = feature.encode(source)
        if not encoded.values.size or np.isnan(encoded.values[:, 0]).all():
            raise ValueError(f"Column {name!r} has only missing values. Leave this column out.")
        return encoded

    return features, _encode_in_parallel(features, source, learn_and_encode)


def _scale_factors(
    features: list[Feature], encoded: EncodedTable, problem: Problem, scale: str | None
) -> FloatArray:
    """Return the factor by which each coordinate of the encoded table is multiplied for k-means.

    It is that of `problem`, except for categories, vectors and constants, and with scale="auto",
    which uses the range without outliers. Users see distances times `problem.scaling.unit`.
    """
    statistics, factor = problem.columns, problem.scaling.factor.copy()
    ranges = statistics.high - statistics.low
    for index, (feature, span) in enumerate(with_slices(features)):
        magnitude = max(statistics.high[span].max(), -statistics.low[span].min())
        if isinstance(feature, CategoricalFeature):
            # Two one-hot vectors have a squared distance of 2. Make it 1, as for TRUE and FALSE.
            squared_scale = statistics.variance[span].sum() if scale == "standard" else 2
            factor[span] = (squared_scale or 1) ** -0.5 / problem.scaling.unit
        elif scale and isinstance(feature, VectorFeature):
            # Among other features, a vector gets the total variance of one column: 1 if columns
            # are standardised, and otherwise 1/12, the variance of a uniform column on [0, 1].
            squared_scale = statistics.variance[span].sum() * (1 if scale == "standard" else 12)
            factor[span] = squared_scale**-0.5 if squared_scale and len(features) > 1 else 1
        elif scale and ranges[span].max() <= ROUNDING * magnitude:
            # The column is constant. Dividing by its range would magnify rounding errors.
            factor[span] = 1 / (magnitude or 1)
        elif scale == "auto" and (inlier_range := encoded.changes[index].inlier_range):
            factor[span] = 1 / inlier_range
    return factor


def _limit_variances(
    features: list[Feature], values: FloatArray, statistics: ColumnStatistics, factor: FloatArray
) -> None:
    """Reduce `factor` in place for features whose scaled variance is high relative to the median.

    After range scaling, a Boolean or categorical column has a much higher variance than a
    continuous one, and a uniform column than a long-tailed one. They would dominate the clusters.
    """
    sample = values[:: len(values) // _MAX_SAMPLE_ROWS + 1]
    discrete, continuous = [], []
    for feature, span in with_slices(features):
        if isinstance(feature, VectorFeature):
            continue
        variance = float(statistics.variance[span] @ factor[span] ** 2)
        n_values = 1 + np.count_nonzero(np.diff(np.sort(sample[:, span.start])) > 0)
        is_categorical = isinstance(feature, BooleanFeature | CategoricalFeature)
        if is_categorical or n_values <= _MAX_DISCRETE_VALUES:
            # A rarely TRUE column has a low variance, but would still set its few rows far apart.
            discrete.append((span, max(variance, _DISCRETE_VARIANCE_FLOOR)))
        elif variance > ROUNDING:
            continuous.append((span, variance))
    if not continuous:
        return
    median = np.median([variance for _, variance in continuous])
    for span, variance in discrete:
        factor[span] *= min(1, np.sqrt(_MAX_DISCRETE_VARIANCE_RATIO * median / variance))
    for span, variance in continuous:
        factor[span] *= min(1, np.sqrt(_MAX_CONTINUOUS_VARIANCE_RATIO * median / variance))


def _feature_weights(
    features: list[Feature], table: Table, column_weights: Mapping[str, float]
) -> list[float]:
    """Return a weight for each feature: the one in `column_weights`, or 1 by default."""
    feature_of = {name: index for index, feature in enumerate(features) for name in feature.columns}
    weights = [1.0] * len(features)
    for requested, weight in column_weights.items():
        for column in table.select([requested]):
            name = table.names[column]
            if name not in feature_of:
                raise ValueError(
                    f"{option_name('column_weights')} has a weight for column {name!r}, but that "
                    "column is not used for clustering. Remove this weight."
                )
            weights[feature_of[name]] = check_positive(f"The weight of column {name!r}", weight)
    return weights
