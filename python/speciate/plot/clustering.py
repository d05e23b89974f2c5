"""Figures of clusters, of the convergence of the search, and of the choice of k."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.clustering.data.frames import vector_rows
from speciate.plot.style import COLORS, GREY, color, new_figure, plain

if TYPE_CHECKING:
    from speciate.clustering.k_sweep.sweep import KChoice
    from speciate.io.table import Table
    from speciate.tables.model import TableModel

__all__ = ["cluster_profiles", "clusters", "convergence", "k_scores"]

_SAMPLE_ROWS = 10_000
_MIN_ROWS_PER_CLUSTER = 20
_MAX_COLUMNS_WITHOUT_PCA = 100
_MAX_CANDIDATE_COLUMNS = 10  # The default axes are chosen among this many columns.
_MAX_TEST_ROWS = 2_000  # Each pair of those columns is tested on this many rows.
_MAX_DISCRETE_VALUES = 10  # With so few distinct values, a column's points would overlap.
_MAX_LABELLED_CENTRES = 60
_MAX_HEAT_MAP_SIZE = 30  # In clusters, and in columns.


@dataclass(frozen=True)
class _ClusterSample:
    """A random sample of clustered rows, in the original units and with NaN for missing values."""

    points: FloatArray  # Shape (n_sampled, n_columns).
    labels: NDArray[np.integer]
    centres: FloatArray  # Shape (k, n_columns).
    sizes: NDArray[np.intp]  # The number of rows in each cluster, before sampling.
    names: list[str]
    factor: FloatArray  # Each column's scale factor for distances.
    numeric_columns: list[int]  # Those that are neither Boolean nor one-hot encoded categories.

    @property
    def weights(self) -> FloatArray:
        """The number of original rows that each sampled row represents."""
        return np.asarray(self.sizes[self.labels] / np.bincount(self.labels)[self.labels])

    def mean_and_std(self) -> tuple[FloatArray, FloatArray]:
        """Estimate each column's mean and standard deviation in the full data, ignoring NaN."""
        weights = self.weights[:, None] * ~np.isnan(self.points)
        weights /= np.maximum(weights.sum(axis=0), 1e-300)  # Avoid 0 / 0 in an empty column.
        mean = np.nansum(weights * self.points, axis=0)
        std = np.nansum(weights * np.square(self.points - mean), axis=0) ** 0.5
        # A column that is constant up to rounding gets std = inf, so that its z-scores are 0.
        return mean, np.where(std > 1e-12 * np.abs(mean), std, np.inf)


def clusters(
    X: Any,
    model: Any,
    names: Sequence[str] | None = None,
    *,
    columns: Sequence[str | int] | str | None = None,
) -> Figure:
    """Draw a scatter plot of the rows of `X`, coloured by cluster, with the centres of `model`.

    `model` is a fitted estimator or pipeline, and `X` may hold new rows. Large data are sampled.
    By default, the axes are the two columns that separate the clusters best, in their original
    units. `columns` can name two other columns, one column for a histogram, or "pca" for the first
    two principal components of the scaled data. PCA is the default for over 100 columns, and for
    three or more of which fewer than two are numeric. `names` labels the columns, and defaults to
    a DataFrame's names.
    """
    sample = _sample_clusters(X, model, names)
    figure, (axes,) = new_figure(height=5.4)
    shown = _best_axis_columns(sample) if columns is None else _requested_columns(sample, columns)
    if len(shown) == 1:
        _histogram(axes, sample, *shown)
    elif shown:
        x_column, y_column = shown
        _scatter(axes, sample.points[:, shown], sample.labels, sample.centres[:, shown])
        axes.set(xlabel=sample.names[x_column], ylabel=sample.names[y_column])
    else:  # No columns stands for PCA.
        _pca_scatter(axes, sample)
    if len(sample.labels) < sample.sizes.sum():
        note = f"Sample of {len(sample.labels):,} out of {sample.sizes.sum():,} rows"
        axes.set_title(note, loc="right", fontsize="small")
    if len(sample.sizes) <= len(COLORS):
        labels = [f"Cluster {i} ({counted(size, 'row')})" for i, size in enumerate(sample.sizes)]
        handles = [Line2D([], [], marker="o", linestyle="", color=shade) for shade in COLORS]
        figure.legend(handles[: len(labels)], labels, loc="outside right upper", frameon=False)
    return figure


def _requested_columns(sample: _ClusterSample, columns: Sequence[str | int] | str) -> list[int]:
    """Return the indices of the `columns`, given by name or position, or [] for "pca"."""
    if isinstance(columns, str) and columns == "pca" and len(sample.names) > 1:
        return []
    requested = [plain(columns)] if isinstance(columns, str) else list(map(plain, columns))
    indices = {}
    for index, name in enumerate(sample.names):
        indices[plain(index)] = indices[name] = index
    if not 1 <= len(requested) <= 2 or any(name not in indices for name in requested):
        raise ValueError(
            f"columns must be 'pca', or one or two of the columns {listed(sample.names)}, but got "
            f"{columns!r}."
        )
    return [indices[name] for name in requested]


def _best_axis_columns(sample: _ClusterSample) -> list[int]:
    """Return the pair of columns that separates the clusters best, or [] if PCA should be used."""
    if len(sample.names) <= 2:
        return list(range(len(sample.names)))
    if len(sample.names) > _MAX_COLUMNS_WITHOUT_PCA or len(sample.numeric_columns) < 2:
        return []
    mean, std = sample.mean_and_std()
    centres = (sample.centres - mean) / std
    points = (sample.points[:_MAX_TEST_ROWS] - mean) / std
    labels = sample.labels[:_MAX_TEST_ROWS]
    continuous = [
        column
        for column in sample.numeric_columns
        if len(np.unique(points[:, column])) > _MAX_DISCRETE_VALUES
    ]
    eligible = continuous if len(continuous) > 1 else sample.numeric_columns
    between_cluster_squares = sample.sizes @ np.square(centres)
    ranked = sorted(eligible, key=lambda column: -between_cluster_squares[column])
    candidates = sorted(ranked[:_MAX_CANDIDATE_COLUMNS])
    squared_offsets = {
        column: np.square(points[:, column, None] - centres[:_MAX_LABELLED_CENTRES, column])
        for column in candidates
    }

    def count_correct(pair: tuple[int, int]) -> int:
        """Count the rows whose nearest centre in this pair of columns is their cluster's centre."""
        first, second = pair
        squared_distances = squared_offsets[first] + squared_offsets[second]
        is_correct = squared_distances.argmin(axis=1) == labels
        return int(np.count_nonzero(is_correct & ~np.isnan(squared_distances[:, 0])))

    return list(max(combinations(candidates, 2), key=count_correct))


def _pca_scatter(axes: Axes, sample: _ClusterSample) -> None:
    """Draw the rows and centres on the first two principal components of the scaled data."""
    imputed = np.where(np.isnan(sample.points), sample.centres[sample.labels], sample.points)
    points, centres = imputed * sample.factor, sample.centres * sample.factor
    mean = np.average(points, axis=0, weights=sample.weights)
    centred = points - mean
    # With many columns the SVD is slow, so it is computed from fewer rows.
    n_rows = max(300, 500_000 // points.shape[1])
    weighted = centred[:n_rows] * np.sqrt(sample.weights[:n_rows])[:, None]
    # An extra row of zeros ensures that there are two components, even for a single row.
    components = np.linalg.svd(np.vstack([weighted, 0 * mean]), full_matrices=False).Vh[:2].T
    projected = centred @ components
    _scatter(axes, projected, sample.labels, (centres - mean) @ components)
    total_variance = sample.weights @ (centred**2).sum(axis=1)
    x_fraction, y_fraction = sample.weights @ projected**2 / (total_variance or 1)
    axes.set_xlabel(f"First principal component ({x_fraction:.0%} of the variance)")
    axes.set_ylabel(f"Second principal component ({y_fraction:.0%} of the variance)")


def _scatter(
    axes: Axes, points: FloatArray, labels: NDArray[np.integer], centres: FloatArray
) -> None:
    """Draw 2-D points coloured by cluster, and mark the centres, with numbers if there are few."""
    size = float(np.clip(12_000 / len(points), 3, 28))  # More points get smaller markers.
    colors = to_rgba_array(COLORS)[labels % len(COLORS)]
    axes.scatter(points[:, 0], points[:, 1], s=size, c=colors, alpha=0.75, linewidths=0)
    if len(centres) > _MAX_LABELLED_CENTRES:
        axes.scatter(centres[:, 0], centres[:, 1], s=10, c="black", marker="+", linewidths=0.6)
        return
    colors = to_rgba_array(COLORS)[np.arange(len(centres)) % len(COLORS)]
    axes.scatter(centres[:, 0], centres[:, 1], s=90, c=colors, marker="X", edgecolors="black")
    halo = [withStroke(linewidth=3.5, foreground="white")]
    for index, (x, y) in enumerate(centres):
        axes.annotate(
            str(index), (x, y), (6, 5), textcoords="offset points", weight="bold", path_effects=halo
        )


def _histogram(axes: Axes, sample: _ClusterSample, column: int) -> None:
    """Draw a histogram of one column, stacked by cluster, with a triangle at each centre."""
    values = sample.points[:, column]
    is_present = ~np.isnan(values)
    n_bins = int(np.clip(2 * len(values) ** 0.5, 10, 100))
    edges = np.histogram_bin_edges(values[is_present], bins=n_bins)
    bottom = np.zeros(len(edges) - 1)
    for index in range(min(len(sample.sizes), len(COLORS))):  # Clusters may share a colour.
        has_color = (sample.labels % len(COLORS) == index) & is_present
        counts, _ = np.histogram(values[has_color], edges, weights=sample.weights[has_color])
        axes.stairs(bottom + counts, edges, baseline=bottom, fill=True, color=color(index))
        bottom = bottom + counts
    axes.plot(sample.centres[:, column], np.zeros(len(sample.centres)), "k^", clip_on=False)
    axes.set(xlabel=sample.names[column], ylabel="Number of rows")


def cluster_profiles(X: Any, model: Any, names: Sequence[str] | None = None) -> Figure:
    """Draw a heat map of how far each cluster's centre is from each column's overall mean.

    The colours show the difference in standard deviations, and the numbers are the centres in
    their original units. At most the 30 largest clusters, and the 30 columns that differ most
    between clusters, are shown.
    """
    sample = _sample_clusters(X, model, names)
    mean, std = sample.mean_and_std()
    z_scores = (sample.centres - mean) / std
    shown = np.sort(np.argsort(-sample.sizes, kind="stable")[:_MAX_HEAT_MAP_SIZE])
    columns = np.argsort(-(sample.sizes @ z_scores**2), kind="stable")[:_MAX_HEAT_MAP_SIZE]
    z_scores = z_scores[np.ix_(shown, columns)].T

    figure, (axes,) = new_figure(height=max(2.8, 1.2 + 0.26 * len(columns)))
    limit = float(np.clip(abs(z_scores).max(), 1, 3))
    cells = axes.pcolormesh(z_scores, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="white")
    figure.colorbar(cells, label="Standard deviations\nfrom the overall mean")
    axes.set_xticks(np.arange(len(shown)) + 0.5, list(map(str, shown)))
    axes.set_yticks(np.arange(len(columns)) + 0.5, [sample.names[index] for index in columns])
    is_complete = len(shown) == len(sample.sizes)
    axes.set_xlabel("Cluster" if is_complete else f"Cluster (the {len(shown)} largest)")
    axes.invert_yaxis()
    axes.grid(False)
    if len(shown) <= 12:  # With more clusters, the cells are too narrow for text.
        for (y, x), z_score in np.ndenumerate(z_scores):
            value = sample.centres[shown[x], columns[y]]
            if columns[y] in sample.numeric_columns:  # Other centres are fractions of rows.
                text = f"{value:z,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"
            else:
                text = f"{value:z.0%}"
            text_color = "white" if abs(z_score) > 0.6 * limit else "black"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=text_color)
    return figure


def _integer_ticks() -> MaxNLocator:
    """Return a tick locator that puts ticks only at round integers."""
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def convergence(model: Any) -> Figure:
    """Draw a fitted model's best inertia and population size in each generation."""
    model = model[-1] if hasattr(model, "steps") else model  # A pipeline ends in the estimator.
    if not hasattr(model, "history_"):
        raise ValueError(
            "model must be a fitted TableKMeans, GeneticKMeans or ClassicGeneticKMeans."
        )
    figure, panels = new_figure(columns=2, height=3.4)
    inertia_axes, population_axes = panels
    series = {"Best inertia": "best_inertia", "Population size": "population_size"}
    for axes, (label, key) in zip(panels, series.items(), strict=True):
        values = np.asarray(model.history_[key])
        marker = "o" if len(values) <= 30 else ""
        axes.plot(np.arange(len(values)) + 1, values, drawstyle="steps-post", marker=marker)
        axes.set(xlabel="Generation", ylabel=label)
        axes.xaxis.set_major_locator(_integer_ticks())
    inertia_axes.ticklabel_format(axis="y", useOffset=False)
    population_axes.set_ylim(0, 1.1 * max(model.history_["population_size"], default=1))
    population_axes.yaxis.set_major_locator(_integer_ticks())
    return figure


def k_scores(choice: "KChoice[Any]") -> Figure:
    """Draw the mean silhouette and the inertia of each k that `choose_k` tried. Mark its choice."""
    if not hasattr(choice, "best_k"):
        raise ValueError(
            "choice must be the result of choose_k, or the k_choice_ of a TableKMeans that was "
            f"fitted without a fixed n_clusters, but got {type(choice).__name__}."
        )
    ks = sorted(choice.scores)
    figure, panels = new_figure(columns=2, height=3.4)
    scores = [choice.scores[k] for k in ks]
    inertias = [choice.inertias[k] if choice.inertias else choice.models[k].inertia_ for k in ks]
    series = {"Mean silhouette (higher is better)": scores, "Inertia": inertias}
    for axes, (label, values) in zip(panels, series.items(), strict=True):
        axes.plot(ks, values, marker="o", markersize=4)
        axes.axvline(choice.best_k, color=GREY, linestyle="--", label=f"Chosen k = {choice.best_k}")
        axes.set(xlabel="Number of clusters", ylabel=label)
        axes.xaxis.set_major_locator(_integer_ticks())
    panels[-1].legend(frameon=False)
    return figure


def _sample_clusters(X: Any, model: Any, names: Sequence[str] | None) -> _ClusterSample:
    """Return a sample of the rows of `X` to plot, with their clusters and centres from `model`.

    Values stay in the units of `X`. `factor` holds each column's scale, for a PCA projection.
    """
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
    names = getattr(X, "columns", None) if names is None else names
    if names is None:
        names = [f"column {index + 1}" for index in range(n_columns)]
    names = list(map(plain, names))
    if len(names) != n_columns:
        raise ValueError(f"X has {n_columns} columns, but the length of names is {len(names)}.")
    if is_pipeline:
        # A pipeline's centres are in transformed units, so draw the clusters' means instead.
        centres = _cluster_means(points, labels, len(sizes))
        std = np.nanstd(points, axis=0)
        factor = 1 / np.where(std > 0, std, 1)
    else:
        centres = np.asarray(centres, np.float64)
        has_scaling = hasattr(model, "_encoding")  # Speciate's estimators may scale the columns.
        factor = model._encoding.scaling.factor if has_scaling else np.ones(n_columns)
    return _ClusterSample(points, labels, centres, sizes, names, factor, list(range(n_columns)))


def _cluster_means(points: FloatArray, labels: NDArray[np.integer], k: int) -> FloatArray:
    """Return each cluster's column means, ignoring NaN. Use the overall mean if all are NaN."""
    sums, counts = np.zeros((2, k, points.shape[1]))
    np.add.at(sums, labels, np.nan_to_num(points))
    np.add.at(counts, labels, ~np.isnan(points))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nanmean(points, axis=0))


def _sample_table(table: "Table", model: "TableModel") -> _ClusterSample:
    """Sample the clustered rows to plot. Each category and vector component gets a column."""
    from speciate.tables import features

    encoded, labels, _, _ = model.predict(table)
    rows, sizes = _choose_rows(labels, len(model.clusters))
    rows_and_centres = np.vstack([encoded.values[rows], model.centres.points])
    names: list[str] = []
    factor = np.array(model.factor)
    numeric_columns: list[int] = []
    for feature, span in features.with_slices(model.features):
        axis_names = list(feature.columns)
        if isinstance(feature, features.LocationFeature):  # The longitude goes on the x axis.
            latitude, longitude = feature.decode(rows_and_centres[:, span])
            rows_and_centres[:, span] = np.column_stack([longitude, latitude])
            # The model's map multiplies the longitude by `narrowing` = cos(median latitude).
            north_factor, east_factor = model.factor[span]
            factor[span] = east_factor * feature.narrowing, north_factor
            axis_names.reverse()
        elif isinstance(feature, features.CategoricalFeature):
            axis_names = [f"{feature.columns[0]} = {name}" for name in feature.categories]
        elif isinstance(feature, features.VectorFeature):
            axis_names = [f"{feature.columns[0]}[{index}]" for index in range(feature.width)]
        if not isinstance(feature, features.BooleanFeature | features.CategoricalFeature):
            numeric_columns += range(span.start, span.stop)
        names += map(plain, axis_names)
    points, centres = np.split(rows_and_centres, [len(rows)])
    return _ClusterSample(points, labels[rows], centres, sizes, names, factor, numeric_columns)


def _choose_rows(labels: NDArray[np.integer], k: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a random sample of row indices that favours small clusters, and the cluster sizes.

    The indices are shuffled, so that no cluster is drawn on top of the others.
    """
    sizes = np.bincount(labels + 1, minlength=k + 1)[1:]  # Skip unclustered rows (label -1).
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
