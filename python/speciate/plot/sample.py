"""Sampling rows, with their clusters under a fitted model, for the clustering figures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.frames import vector_rows
from speciate.plot.style import plain

if TYPE_CHECKING:
    from speciate.io.table import Table
    from speciate.tables.model import TableModel

_SAMPLE_ROWS = 10_000
_MIN_ROWS_PER_CLUSTER = 20


@dataclass(frozen=True)
class ClusterSample:
    """A random sample of clustered rows, in the original units and with NaN for missing values."""

    points: FloatArray
    """Shape (n_sampled, n_columns)."""
    labels: NDArray[np.integer]
    centres: FloatArray
    """Shape (k, n_columns)."""
    sizes: NDArray[np.intp]
    """The number of rows in each cluster, before sampling."""
    names: list[str]
    factor: FloatArray
    """The factor by which each column is scaled when distances are measured."""
    numeric_columns: list[int]
    """The indices of the columns that are neither Boolean nor one-hot encoded categories."""

    @property
    def weights(self) -> FloatArray:
        """The number of original rows that each sampled row represents."""
        return np.asarray(self.sizes[self.labels] / np.bincount(self.labels)[self.labels])

    @property
    def imputed_points(self) -> FloatArray:
        """The sampled rows, with each missing value replaced by the value of the row's centre."""
        return np.where(np.isnan(self.points), self.centres[self.labels], self.points)

    def mean_and_std(self) -> tuple[FloatArray, FloatArray]:
        """Return each column's weighted mean and standard deviation.

        A constant column gets an infinite standard deviation, so that its z-scores are 0.
        """
        weights = self.weights[:, None] * ~np.isnan(self.points)
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        mean = np.nansum(weights * self.points, axis=0)
        std = np.nansum(weights * np.square(self.points - mean), axis=0) ** 0.5
        return mean, np.where(std > 1e-12 * np.abs(mean), std, np.inf)


def sample_clusters(X: Any, model: Any, names: Sequence[str] | None) -> ClusterSample:
    """Assign the rows of `X` with a fitted estimator or pipeline, and return a sample of them."""
    is_pipeline = hasattr(model, "steps")
    if not is_pipeline and hasattr(model, "centers_"):  # a TableKMeans
        return _sample_table(model._as_table(X), model._model)
    if hasattr(model, "clusters"):  # The command passes a Table and a TableModel.
        return _sample_table(X, model)
    estimator = model[-1] if is_pipeline else model
    centres = getattr(estimator, "cluster_centers_", getattr(estimator, "centers_", None))
    if centres is None:
        raise ValueError("model has no cluster_centers_. Pass a fitted k-means estimator.")
    labels = np.asarray(model.predict(X))
    vectors = vector_rows(X)
    X = X if vectors is None else vectors
    if is_pipeline and hasattr(X, "select_dtypes"):
        X = X.select_dtypes(["number", "bool"])
    rows, sizes = _choose_rows(labels, len(centres))
    points, labels = _dense_rows(X, rows), labels[rows]
    n_columns = points.shape[1]
    names = _column_labels(getattr(X, "columns", None) if names is None else names, n_columns)
    if is_pipeline:
        # A pipeline's centres are in transformed units, so draw the clusters' means instead.
        centres = _cluster_means(points, labels, len(sizes))
        std = np.nanstd(points, axis=0)
        factor = 1 / np.where(std > 0, std, 1)
    else:
        centres = np.asarray(centres, np.float64)
        has_scaling = hasattr(model, "_encoding")
        factor = model._encoding.scaling.factor if has_scaling else np.ones(n_columns)
    return ClusterSample(points, labels, centres, sizes, names, factor, list(range(n_columns)))


def _column_labels(names: Sequence[str] | None, n_columns: int) -> list[str]:
    """Return `names` escaped for matplotlib, or "column 1", "column 2", ... if there are none."""
    if names is None:
        return [f"column {index + 1}" for index in range(n_columns)]
    labels = list(map(plain, names))
    if len(labels) != n_columns:
        raise ValueError(
            f"names must have one entry for each of the {n_columns} columns, but has {len(labels)}."
        )
    return labels


def _cluster_means(points: FloatArray, labels: NDArray[np.integer], k: int) -> FloatArray:
    """Return each cluster's column means, ignoring NaN. Use the overall mean if all are NaN."""
    sums, counts = np.zeros((2, k, points.shape[1]))
    np.add.at(sums, labels, np.nan_to_num(points))
    np.add.at(counts, labels, ~np.isnan(points))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nanmean(points, axis=0))


def _sample_table(table: Table, model: TableModel) -> ClusterSample:
    """Return a sample of `table`, with one column for each coordinate of the model's features."""
    from speciate.tables.features import (
        BooleanFeature,
        CategoricalFeature,
        LocationFeature,
        VectorFeature,
        with_slices,
    )

    encoded, labels, _, _ = model.predict(table)
    rows, sizes = _choose_rows(labels, len(model.clusters))
    rows_and_centres = np.vstack([encoded.values[rows], model.centres.points])
    blocks = []
    names: list[str] = []
    factors: list[float] = []
    numeric_columns: list[int] = []
    for feature, span in with_slices(model.features):
        block, block_factors = rows_and_centres[:, span], model.factor[span]
        block_names = list(feature.columns)
        if isinstance(feature, LocationFeature):  # Put the longitude first, for the x axis.
            latitude, longitude = feature.decode(block)
            north_factor, east_factor = block_factors
            block = np.column_stack([longitude, latitude])
            block_factors = [east_factor * feature.narrowing, north_factor]
            block_names.reverse()
        elif isinstance(feature, CategoricalFeature):
            block_names = [f"{feature.columns[0]} = {name}" for name in feature.categories]
        elif isinstance(feature, VectorFeature):
            block_names = [f"{feature.columns[0]}[{index}]" for index in range(feature.width)]
        if not isinstance(feature, BooleanFeature | CategoricalFeature):
            numeric_columns += range(span.start, span.stop)
        blocks.append(block)
        names += map(plain, block_names)
        factors += block_factors
    points, centres = np.split(np.hstack(blocks), [len(rows)])
    factor = np.array(factors)
    return ClusterSample(points, labels[rows], centres, sizes, names, factor, numeric_columns)


def _choose_rows(labels: NDArray[np.integer], k: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a random sample of row indices that favours small clusters, and the cluster sizes.

    The indices are shuffled, so that no cluster is drawn on top of the others.
    """
    sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
    if not sizes.any():
        raise ValueError("There is nothing to plot: no row of X could be assigned to a cluster.")
    rng = np.random.default_rng(0)
    min_rows = min(_MIN_ROWS_PER_CLUSTER, _SAMPLE_ROWS / k)
    rates = np.maximum(_SAMPLE_ROWS / len(labels), min_rows / np.maximum(sizes, 1))
    row_rates = np.append(rates, 0)[labels]  # Label -1 gets the rate 0.
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < row_rates)), sizes


def _dense_rows(X: Any, rows: NDArray[np.intp]) -> FloatArray:
    """Return the given rows of a sparse matrix, DataFrame or array-like as a dense float array."""
    if hasattr(X, "tocsr"):
        return np.asarray(X.tocsr()[rows].toarray(), np.float64)
    if hasattr(X, "iloc"):
        return np.asarray(X.iloc[rows].to_numpy(np.float64, na_value=np.nan))
    return np.asarray((X if hasattr(X, "shape") else np.asarray(X))[rows], np.float64)
