"""Figures of clusters, of the convergence of the search, and of the choice of k."""

from collections.abc import Sequence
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

from speciate._messages import listed
from speciate._validation import FloatArray
from speciate.plot.sample import ClusterSample, sample_clusters
from speciate.plot.style import COLORS, GREY, color, new_figure, plain

if TYPE_CHECKING:
    from speciate.clustering.k_sweep.sweep import KChoice

__all__ = ["cluster_profiles", "clusters", "convergence", "k_scores"]

#: With more columns than this, the default axes are principal components.
_MAX_COLUMNS_WITHOUT_PCA = 100
#: The default axes are chosen among this many columns, by testing each pair on this many rows.
_MAX_CANDIDATE_COLUMNS = 10
_MAX_TEST_ROWS = 2_000
#: A column with at most this many distinct values is a poor axis, because its points overlap.
_MAX_DISCRETE_VALUES = 10
_MAX_LABELLED_CENTRES = 60
#: The maximum number of clusters, and of columns, in the heat map.
_MAX_HEAT_MAP_SIZE = 30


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
    units. `columns` can name two other columns, or one column for a histogram. With
    `columns="pca"`, and by default for more than 100 columns, the axes are the first two principal
    components of the scaled data. `names` labels the columns, and defaults to a DataFrame's names.
    """
    sample = sample_clusters(X, model, names)
    figure, (axes,) = new_figure(height=5.4)
    shown = _best_axis_columns(sample) if columns is None else _requested_columns(sample, columns)
    if len(shown) == 1:
        _histogram(axes, sample, *shown)
    elif shown:
        x_column, y_column = shown
        _scatter(axes, sample.points[:, shown], sample.labels, sample.centres[:, shown])
        axes.set(xlabel=sample.names[x_column], ylabel=sample.names[y_column])
    else:
        _pca_scatter(axes, sample)
    if len(sample.labels) < sample.sizes.sum():
        note = f"Sample of {len(sample.labels):,} out of {sample.sizes.sum():,} rows"
        axes.set_title(note, loc="right", fontsize="small")
    if len(sample.sizes) <= len(COLORS):
        handles = [
            Line2D([], [], marker="o", linestyle="", color=color(index), label=f"{index}: {size:,}")
            for index, size in enumerate(sample.sizes)
        ]
        figure.legend(
            handles=handles, title="Cluster: size", loc="outside right upper", frameon=False
        )
    return figure


def _requested_columns(sample: ClusterSample, columns: Sequence[str | int] | str) -> list[int]:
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


def _best_axis_columns(sample: ClusterSample) -> list[int]:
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


def _pca_scatter(axes: Axes, sample: ClusterSample) -> None:
    """Draw the rows and centres on the first two principal components of the scaled data."""
    points, centres = sample.imputed_points * sample.factor, sample.centres * sample.factor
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
    """Draw 2-D points coloured by cluster, and mark the centres. A few centres get numbers too."""
    size = float(np.clip(12_000 / len(points), 3, 28))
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


def _histogram(axes: Axes, sample: ClusterSample, column: int) -> None:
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
    sample = sample_clusters(X, model, names)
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
            if columns[y] in sample.numeric_columns:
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
    model = model[-1] if hasattr(model, "steps") else model
    if not hasattr(model, "history_"):
        raise ValueError(
            "model must be a fitted TableKMeans, GeneticKMeans or ClassicGeneticKMeans."
        )
    figure, panels = new_figure(1, 2, height=3.4)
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
    ks = sorted(choice.scores)
    figure, panels = new_figure(1, 2, height=3.4)
    series = {
        "Mean silhouette (higher is better)": [choice.scores[k] for k in ks],
        "Inertia": [
            choice.inertias[k] if choice.inertias else choice.models[k].inertia_ for k in ks
        ],
    }
    for axes, (label, values) in zip(panels, series.items(), strict=True):
        axes.plot(ks, values, marker="o", markersize=4)
        axes.axvline(choice.best_k, color=GREY, linestyle="--", label=f"Chosen k = {choice.best_k}")
        axes.set(xlabel="Number of clusters", ylabel=label)
        axes.xaxis.set_major_locator(_integer_ticks())
    panels[-1].legend(frameon=False)
    return figure
