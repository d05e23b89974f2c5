"""The `init` option: the centres and settings of an earlier fit, from which a new fit starts."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from speciate._labels import normalise_name
from speciate._messages import option_name
from speciate._validation import FloatArray
from speciate.tables.features import Feature, with_slices
from speciate.tables.model import TableModel
from speciate.tables.source import MissingValueRule


@dataclass(frozen=True)
class InitialCentres:
    """The centres of an earlier fit, and the settings with which it measured distances."""

    centres: list[dict[str, Any]]
    """For each cluster, its value in each column, in the table's units and categories."""
    gaps: MissingValueRule = field(default_factory=MissingValueRule)
    scale: str | None = "auto"
    column_weights: dict[str, float] = field(default_factory=dict)
    metric: str | None = None
    weight_column: str | None = None

    @classmethod
    def from_model(cls, model: TableModel) -> Self:
        """Take the centres and settings from a fitted model."""
        centres = [model.decode(cluster.center) for cluster in model.clusters]
        pairs = zip(model.features, model.weights, strict=True)
        weights = {feature.columns[0]: weight for feature, weight in pairs if weight != 1}
        return cls(centres, model.gaps, model.scale, weights, model.metric, model.row_weights)

    @property
    def categorical_columns(self) -> list[str]:
        """The names of the columns in which at least one centre has text."""
        return [
            name
            for name in self.centres[0]
            if any(isinstance(centre[name], str) for centre in self.centres)
        ]

    def encode(self, features: list[Feature], mean: FloatArray) -> FloatArray:
        """Return the centres with shape (k, n_coordinates), using `mean` for missing columns."""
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
                "clustering."
            )
        return np.where(np.isnan(points), mean, points)
