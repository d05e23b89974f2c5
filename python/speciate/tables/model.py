"""Clusters of a table without its rows: all that is saved, and all that new rows need."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.block import Block
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.centres import Centres
from speciate.io.table import Table
from speciate.tables.encoding import Coordinates, encode
from speciate.tables.features import Category, Feature, spans
from speciate.tables.source import GapRule, Source


@dataclass(frozen=True)
class Cluster:
    """One cluster. A row that is further from its `center` than its `reach` is far."""

    center: list[float]
    reach: float
    rows: int
    cells: list[int]
    """For each feature, how many of the rows have it."""
    stability: float | None
    description: str
    weight: float | None = None
    """The sum of the rows' weights, if they had any."""


class Placement(NamedTuple):
    """Where rows belong. The label is -1 for a row with nothing to go by."""

    coordinates: Coordinates
    labels: NDArray[np.int32]
    distances: FloatArray
    is_far: NDArray[np.bool_]


@dataclass(frozen=True)
class TableModel:
    """docs/formats/model.md describes the fields."""

    features: list[Feature]
    gaps: GapRule
    origin: list[float]
    factor: list[float]
    mean: list[float]
    clusters: list[Cluster]
    separation: list[float]
    inertia: float
    scale: str | None
    weights: list[float]
    metric: str | None = None
    """Either "cosine", or None for Euclidean distances."""
    row_weights: str | None = None
    """The column that weighed the rows."""

    @property
    def columns(self) -> list[str]:
        """The table's columns that form the clusters."""
        return [name for feature in self.features for name in feature.columns]

    @property
    def centres(self) -> Centres:
        """The centres' coordinates, and the space in which distances are measured."""
        points = np.array([cluster.center for cluster in self.clusters])
        return Centres(points, Scaling(np.array(self.origin), np.array(self.factor), 1.0))

    def values_at(self, point: Any) -> dict[str, Any]:
        """Return a point in the table's units and categories."""
        pairs = zip(self.features, spans(self.features), strict=True)
        values = (
            value for feature, span in pairs for value in feature.decode(np.array(point[span]))
        )
        return dict(zip(self.columns, values, strict=True))

    def values_of(self, cluster: Cluster) -> dict[str, Any]:
        """Return a cluster's centre so, with None in a column that none of its rows has."""
        return self.values_at(cluster.center) | dict.fromkeys(self._lacking(cluster))

    def shares_of(self, cluster: Cluster) -> dict[str, dict[str, float]]:
        """Return a cluster's shares of categories, with none in such a column."""
        shares = self.shares_at(cluster.center)
        return shares | {name: {} for name in self._lacking(cluster) if name in shares}

    def _lacking(self, cluster: Cluster) -> list[str]:
        pairs = zip(self.features, cluster.cells, strict=True)
        return [name for feature, count in pairs if not count for name in feature.columns]

    def shares_at(self, point: Any) -> dict[str, dict[str, float]]:
        """Return the share of each category at a point, by column."""
        return {
            feature.columns[0]: dict(
                zip(feature.categories, np.clip(point[span], 0, 1).tolist(), strict=True)
            )
            for feature, span in zip(self.features, spans(self.features), strict=True)
            if isinstance(feature, Category)
        }

    def encode(self, table: Table) -> Coordinates:
        """Return the coordinates of a table that has the model's columns, in any order."""
        return encode(self.features, Source(table, self.gaps), self.metric == "cosine")

    def place(self, table: Table, n_threads: int | None = None) -> Placement:
        """Give each row of such a table to its nearest centre."""
        coordinates = self.encode(table)
        labels, squares = self.centres.nearest_with_squares(
            Block(coordinates.values, None, 0, n_threads)
        )
        distances = np.sqrt(squares, out=squares)
        reaches = np.array([cluster.reach for cluster in self.clusters])
        return Placement(
            coordinates,
            labels,
            distances,
            (distances > reaches[labels]) | coordinates.has_far_value,
        )
