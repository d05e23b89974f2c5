"""The centres of an earlier fit, from which a new one starts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speciate._labels import folded
from speciate._validation import FloatArray
from speciate.tables.features import Feature, spans
from speciate.tables.model import TableModel
from speciate.tables.source import GapRule


@dataclass(frozen=True)
class Start:
    """Centres by column, in the table's units and categories."""

    centres: list[dict[str, Any]]
    gaps: GapRule = field(default_factory=GapRule)
    scale: str | None = "auto"
    weights: dict[str, float] = field(default_factory=dict)
    metric: str | None = None
    row_weights: str | None = None

    @classmethod
    def of(cls, model: TableModel) -> "Start":
        """Return a model's centres and how it measures distances."""
        centres = [model.values_at(cluster.center) for cluster in model.clusters]
        pairs = zip(model.features, model.weights, strict=True)
        weights = {feature.columns[0]: weight for feature, weight in pairs if weight != 1}
        return cls(centres, model.gaps, model.scale, weights, model.metric, model.row_weights)

    @property
    def categories(self) -> list[str]:
        """The columns that hold categories."""
        return [
            name
            for name in self.centres[0]
            if any(isinstance(each[name], str) for each in self.centres)
        ]

    def points(self, features: list[Feature], mean: FloatArray) -> FloatArray:
        """Return the centres' coordinates. In a column that they lack, they get the `mean`."""
        points = np.full((len(self.centres), len(mean)), np.nan)
        for point, centre in zip(points, self.centres, strict=True):
            values = {folded(name): value for name, value in centre.items()}
            for feature, span in zip(features, spans(features), strict=True):
                if all(folded(name) in values for name in feature.columns):
                    point[span] = feature.point_of(
                        [values[folded(name)] for name in feature.columns]
                    )
        if np.isnan(points).all():
            raise ValueError("init has none of the columns that form the clusters")
        return np.where(np.isnan(points), mean, points)
