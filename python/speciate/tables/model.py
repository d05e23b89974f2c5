"""The fitted model of a table: everything that is saved, and that is needed to assign new rows.

The field names of `TableModel` and `Cluster` are the keys of the model file, so they cannot change.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from speciate._labels import normalise_name
from speciate._messages import option_name
from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.centres import Centres
from speciate.io.table import Table
from speciate.tables.encoding import EncodedTable, encode_table
from speciate.tables.features import CategoricalFeature, Feature, with_slices
from speciate.tables.source import ColumnReader, MissingValueRule


@dataclass(frozen=True)
class Cluster:
    """One cluster of a fitted model."""

    center: list[float]  # In unscaled coordinates.
    reach: float  # The scaled distance from the centre beyond which a row is flagged as far.
    rows: int
    cells: list[int]  # For each feature, the number of the cluster's rows that have a value.
    stability: float | None
    description: str
    weight: float | None = None  # The sum of the row weights, if the rows were weighted.


class TablePrediction(NamedTuple):
    """The result of assigning rows to clusters. A row with only missing values has the label -1."""

    encoded: EncodedTable
    labels: NDArray[np.int32]
    distances: FloatArray  # The scaled distance from each row to its centre.
    is_far: NDArray[np.bool_]  # Unusually far from its centre, or containing an outlier.


@dataclass(frozen=True)
class TableModel:
    """The features, scaling and clusters of a fit. docs/formats/model.md describes the fields."""

    features: list[Feature]
    gaps: MissingValueRule
    origin: list[float]
    factor: list[float]
    mean: list[float]
    clusters: list[Cluster]
    separation: list[float]
    inertia: float
    scale: str | None
    weights: list[float]
    metric: str | None = None  # Either "cosine", or None for Euclidean distances.
    row_weights: str | None = None  # The name of the column that held the row weights.

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are used for clustering."""
        return [name for feature in self.features for name in feature.columns]

    @property
    def centres(self) -> Centres:
        """The centres' coordinates, with the scaling under which distances are measured."""
        points = np.array([cluster.center for cluster in self.clusters])
        return Centres(points, Scaling(np.array(self.origin), np.array(self.factor), unit=1.0))

    def decode(self, point: list[float]) -> dict[str, Any]:
        """Convert unscaled coordinates to each column's value: a number or a category."""
        values = []
        for feature, span in with_slices(self.features):
            values += feature.decode(np.array(point[span]))
        return dict(zip(self.columns, values, strict=True))

    def centre_values(self, cluster: Cluster) -> dict[str, Any]:
        """Return a cluster's centre by column, with None where all its rows are missing."""
        return self.decode(cluster.center) | dict.fromkeys(self._all_missing_columns(cluster))

    def decode_fractions(self, point: list[float]) -> dict[str, dict[str, float]]:
        """Convert coordinates to {column: {category: fraction}}, for the categorical columns."""
        by_column = {}
        for feature, span in with_slices(self.features):
            if isinstance(feature, CategoricalFeature):
                pairs = zip(feature.categories, np.clip(point[span], 0, 1).tolist(), strict=True)
                by_column[feature.columns[0]] = dict(pairs)
        return by_column

    def category_fractions(self, cluster: Cluster) -> dict[str, dict[str, float]]:
        """Return a cluster's {column: {category: fraction of rows}}, with {} if all are missing."""
        fractions = self.decode_fractions(cluster.center)
        missing = self._all_missing_columns(cluster)
        return fractions | {name: {} for name in missing if name in fractions}

    def _all_missing_columns(self, cluster: Cluster) -> list[str]:
        """Return the columns that are missing in every row of `cluster`."""
        pairs = zip(self.features, cluster.cells, strict=True)
        return [name for feature, n_observed in pairs if not n_observed for name in feature.columns]

    def encode(self, table: Table) -> EncodedTable:
        """Encode a table that has the model's columns, in any order."""
        return encode_table(self.features, ColumnReader(table, self.gaps), self.metric == "cosine")

    def predict(self, table: Table, n_threads: int | None = None) -> TablePrediction:
        """Assign each row to its nearest centre, and flag rows that are far or have outliers."""
        encoded = self.encode(table)
        rows = Block(encoded.values, weights=None, start=0, n_threads=n_threads)
        labels, squared_distances = self.centres.nearest_with_squared_distances(rows)
        distances = np.sqrt(squared_distances, out=squared_distances)
        max_distances = np.array([cluster.reach for cluster in self.clusters])  # Set by the fit.
        is_far = distances > max_distances[labels]
        for change in encoded.changes:  # Each records which of a feature's cells were changed.
            is_far[change.outlier_rows] = True
            is_far[change.invalid_location_rows] = True
        return TablePrediction(encoded, labels, distances, is_far)


@dataclass(frozen=True)
class InitialCentres:
    """The `init` option: the centres of an earlier fit, and its settings for distances."""

    centres: list[dict[str, Any]]  # For each cluster, {column: value} in the table's units.
    gaps: MissingValueRule = field(default_factory=MissingValueRule)
    scale: str | None = "auto"
    column_weights: dict[str, float] = field(default_factory=dict)
    metric: str | None = None
    weight_column: str | None = None

    @classmethod
    def from_model(cls, model: TableModel) -> Self:
        """Take a fitted model's centres and distance settings, to start a new fit from them."""
        centres = [model.decode(cluster.center) for cluster in model.clusters]
        pairs = zip(model.features, model.weights, strict=True)
        weights = {feature.columns[0]: weight for feature, weight in pairs if weight != 1}
        return cls(centres, model.gaps, model.scale, weights, model.metric, model.row_weights)

    def encode(self, features: list[Feature], mean: FloatArray) -> FloatArray:
        """Return the centres as a (k, n_coordinates) array, with `mean` where they lack a value."""
        points = np.full((len(self.centres), len(mean)), np.nan)
        for point, centre in zip(points, self.centres, strict=True):
            values = {normalise_name(name): value for name, value in centre.items()}
            for feature, span in with_slices(features):
                names = [normalise_name(name) for name in feature.columns]
                if all(name in values for name in names):
                    point[span] = feature.encode_centre([values[name] for name in names])
        if np.isnan(points).all():
            raise ValueError(
                f"The centres in {option_name('init')} have none of the columns that are used for "
                "clustering. Their column names must match those of the table."
            )
        return np.where(np.isnan(points), mean, points)
