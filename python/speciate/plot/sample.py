"""Some rows of any table or array with their clusters under any fitted model, for drawing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.frames import vector_rows
from speciate.plot.style import plain

_MOST_POINTS = 10_000
_POINTS_OF_EACH_CLUSTER = 20


@dataclass(frozen=True)
class Sample:
    """Rows in the user's units, with NaN for gaps, and with every cluster among them."""

    points: FloatArray
    labels: NDArray[Any]
    centres: FloatArray
    sizes: NDArray[Any]
    """Of the clusters among all the rows."""
    names: list[str]
    factor: FloatArray
    """What scales each column for distances."""
    measured: list[int]
    """The columns that are measurements, and no shares of a flag or a category."""

    @property
    def weights(self) -> FloatArray:
        """How many rows each sampled one stands for."""
        return np.asarray(self.sizes[self.labels] / np.bincount(self.labels)[self.labels])

    @property
    def filled(self) -> FloatArray:
        """The rows, with each gap taken from the row's centre."""
        return np.where(np.isnan(self.points), self.centres[self.labels], self.points)

    def moments(self) -> tuple[FloatArray, FloatArray]:
        """Return each column's mean and standard deviation. That of a constant is infinite."""
        weights = self.weights[:, None] * ~np.isnan(self.points)
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        mean = np.nansum(weights * self.points, axis=0)
        deviation = np.nansum(weights * np.square(self.points - mean), axis=0) ** 0.5
        return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, np.inf)


def sample_of(X: Any, model: Any, names: Sequence[str] | None) -> Sample:
    """Return a sample of `X`, which may be new rows, under an estimator or a pipeline."""
    last = model[-1] if hasattr(model, "steps") else model
    if last is model and hasattr(model, "centers_"):
        return _of_table(model._table(X), model._model)
    if hasattr(model, "clusters"):  # the command's own model, with its table
        return _of_table(X, model)
    centres = getattr(last, "cluster_centers_", getattr(last, "centers_", None))
    if centres is None:
        raise ValueError("model must be fitted: it has no cluster_centers_")
    labels = np.asarray(model.predict(X))
    X = X if (vectors := vector_rows(X)) is None else vectors
    if hasattr(X, "select_dtypes") and last is not model:
        X = X.select_dtypes(["number", "bool"])
    rows, sizes = _choose_rows(labels, len(centres))
    points, labels = _dense_rows(X, rows), labels[rows]
    width = points.shape[1]
    names = getattr(X, "columns", None) if names is None else names
    names = (
        [f"column {at + 1}" for at in range(width)] if names is None else list(map(plain, names))
    )
    if len(names) != width:
        raise ValueError(f"names must have one entry for each of the {width} columns")
    if last is model:
        factor = model._encoding.scaling.factor if hasattr(model, "_encoding") else np.ones(width)
        return Sample(
            points,
            labels,
            np.asarray(centres, np.float64),
            sizes,
            names,
            factor,
            list(range(width)),
        )
    # A pipeline's centres are in units of its own, so the clusters' means stand for them.
    sums, counts = np.zeros((2, len(sizes), width))
    np.add.at(sums, labels, np.nan_to_num(points))
    np.add.at(counts, labels, ~np.isnan(points))
    means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nanmean(points, axis=0))
    spread = np.nanstd(points, axis=0)
    return Sample(
        points, labels, means, sizes, names, 1 / np.where(spread > 0, spread, 1), list(range(width))
    )


def _of_table(table: Any, model: Any) -> Sample:
    from speciate.tables.features import Category, Number, Place, Vector, spans

    coordinates, labels, *_ = model.place(table)
    rows, sizes = _choose_rows(labels, len(model.clusters))
    both = np.vstack([coordinates.values[rows], model.centres.points])
    parts, names, factor, measured = [], list[str](), list[float](), list[int]()
    for feature, span in zip(model.features, spans(model.features), strict=True):
        part, own, scale = both[:, span], feature.columns, model.factor[span]
        if isinstance(feature, Place):  # east first, as on a map
            part, own = np.array(feature.decode(part)[::-1]).T, own[::-1]
            scale = [scale[1] * feature.narrowing, scale[0]]
        elif isinstance(feature, Category):
            own = [f"{own[0]} = {name}" for name in feature.categories]
        elif isinstance(feature, Vector):
            own = [f"{own[0]}[{at}]" for at in range(feature.width)]
        if isinstance(feature, Number | Place | Vector):
            measured += range(len(names), len(names) + len(own))
        parts.append(part)
        names += map(plain, own)
        factor += list(scale)
    points, centres = np.split(np.hstack(parts), [len(rows)])
    return Sample(points, labels[rows], centres, sizes, names, np.array(factor), measured)


def _choose_rows(labels: NDArray[Any], k: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Choose rows at random, so that no cluster is drawn on top, and favour small clusters."""
    rng, sizes = np.random.default_rng(0), np.bincount(labels + 1, minlength=k + 1)[1:]
    if not sizes.any():
        raise ValueError("X has no row with a cluster")
    of_each = min(_POINTS_OF_EACH_CLUSTER, _MOST_POINTS / k)
    chance = np.append(np.maximum(_MOST_POINTS / len(labels), of_each / np.maximum(sizes, 1)), 0)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < chance[labels])), sizes


def _dense_rows(X: Any, rows: NDArray[np.intp]) -> FloatArray:
    if hasattr(X, "tocsr"):
        return np.asarray(X.tocsr()[rows].toarray(), np.float64)
    if hasattr(X, "iloc"):
        return np.asarray(X.iloc[rows].to_numpy(np.float64, na_value=np.nan))
    return np.asarray((X if hasattr(X, "shape") else np.asarray(X))[rows], np.float64)
