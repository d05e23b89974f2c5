"""Pictures of a clustering, of the search that found it, and of the choice of k."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.plot.sample import Sample, sample_of
from speciate.plot.style import COLORS, GREY, color, new_figure, plain

__all__ = ["cluster_profiles", "clusters", "convergence", "k_scores"]

_MOST_COLUMNS, _COLUMNS_JUDGED, _ROWS_JUDGED = 100, 10, 2_000
_MOST_NUMBERED_CENTRES = 60
_MOST_PROFILES = 30
_FEW_VALUES = 10


def clusters(
    X: Any,
    model: Any,
    names: Sequence[str] | None = None,
    *,
    columns: Sequence[str | int] | str | None = None,
) -> Figure:
    """Draw the rows of `X` in their clusters' colours, with the centres of the fitted `model`.

    `X` may be new rows, and `model` a pipeline. The axes are the two columns that part the clusters
    best, in their own units, or the two `columns` that are named; one column gives a histogram.
    `columns="pca"` gives the first two principal components of the scaled space, as do over 100
    columns. Large data are sampled. `names` label the columns, and default to those of a frame.
    """
    sample = sample_of(X, model, names)
    figure, (axes,) = new_figure(height=5.4)
    shown = _telling_columns(sample) if columns is None else _named_columns(sample, columns)
    if len(shown) == 1:
        _histogram(axes, sample, shown[0])
    elif shown:
        _scatter(axes, sample.points[:, shown], sample.labels, sample.centres[:, shown])
        axes.set(xlabel=sample.names[shown[0]], ylabel=sample.names[shown[1]])
    else:
        points, centres, shares = _project(sample)
        _scatter(axes, points, sample.labels, centres)
        axes.set_xlabel(f"First principal component ({shares[0]:.0%} of the variance)")
        axes.set_ylabel(f"Second ({shares[1]:.0%})")
    if len(sample.labels) < sample.sizes.sum():
        note = f"{len(sample.labels):,} of {sample.sizes.sum():,} rows drawn"
        axes.set_title(note, loc="right", fontsize="small")
    if len(sample.sizes) <= len(COLORS):
        marks = [
            Line2D([], [], marker="o", linestyle="", color=color(index), label=f"{index}: {size:,}")
            for index, size in enumerate(sample.sizes)
        ]
        figure.legend(
            handles=marks, title="Cluster: rows", loc="outside right upper", frameon=False
        )
    return figure


def _named_columns(sample: Sample, columns: Sequence[str | int] | str) -> list[int]:
    if isinstance(columns, str) and columns == "pca" and len(sample.names) > 1:
        return []
    wanted = [columns] if isinstance(columns, str) else list(columns)
    known = {name: at for at, own in enumerate(sample.names) for name in (plain(at), own)}
    if not 1 <= len(wanted) <= 2 or any(plain(name) not in known for name in wanted):
        raise ValueError(f"columns must be 'pca', or one or two of {sample.names[:20]}")
    return [known[plain(name)] for name in wanted]


def _telling_columns(sample: Sample) -> list[int]:
    """Return the two columns by which most rows can be told to their cluster, or none for PCA."""
    if len(sample.names) <= 2:
        return list(range(len(sample.names)))
    if len(sample.names) > _MOST_COLUMNS or len(sample.measured) < 2:
        return []
    mean, deviation = sample.moments()
    centres, labels = (sample.centres - mean) / deviation, sample.labels[:_ROWS_JUDGED]
    points = (sample.points[:_ROWS_JUDGED] - mean) / deviation
    parting = sample.sizes @ np.square(centres)
    # On a column of few values, rows would hide each other.
    varied = [at for at in sample.measured if len(np.unique(points[:, at])) > _FEW_VALUES]
    likeliest = sorted(
        sorted(varied if len(varied) > 1 else sample.measured, key=lambda at: -parting[at])[
            :_COLUMNS_JUDGED
        ]
    )
    squares = {
        at: np.square(points[:, at, None] - centres[:_MOST_NUMBERED_CENTRES, at])
        for at in likeliest
    }

    def hits(pair: tuple[int, int]) -> int:
        both = squares[pair[0]] + squares[pair[1]]
        return int(np.count_nonzero((both.argmin(axis=1) == labels) & ~np.isnan(both[:, 0])))

    return list(max(combinations(likeliest, 2), key=hits))


def _project(sample: Sample) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return points and centres on two principal components, and those two's shares of variance."""
    points, centres = sample.filled * sample.factor, sample.centres * sample.factor
    mean = np.average(points, axis=0, weights=sample.weights)
    # Fewer rows settle the axes of wide data, whose decomposition is costly.
    used = slice(max(300, 500_000 // points.shape[1]))
    spread = (points[used] - mean) * np.sqrt(sample.weights[used])[:, None]
    axes = np.linalg.svd(np.vstack([spread, 0 * mean]), full_matrices=False).Vh[:2].T
    projected = (points - mean) @ axes
    total = sample.weights @ ((points - mean) ** 2).sum(axis=1)
    return projected, (centres - mean) @ axes, sample.weights @ projected**2 / (total or 1)


def _scatter(axes: Axes, points: FloatArray, labels: NDArray[Any], centres: FloatArray) -> None:
    size = float(np.clip(12_000 / len(points), 3, 28))
    colors = to_rgba_array(COLORS)[labels % len(COLORS)]
    axes.scatter(points[:, 0], points[:, 1], s=size, c=colors, alpha=0.75, linewidths=0)
    if len(centres) > _MOST_NUMBERED_CENTRES:
        axes.scatter(centres[:, 0], centres[:, 1], s=10, c="black", marker="+", linewidths=0.6)
        return
    colors = to_rgba_array(COLORS)[np.arange(len(centres)) % len(COLORS)]
    axes.scatter(centres[:, 0], centres[:, 1], s=90, c=colors, marker="X", edgecolors="black")
    halo = [withStroke(linewidth=3.5, foreground="white")]
    for index, (x, y) in enumerate(centres):
        axes.annotate(
            str(index), (x, y), (6, 5), textcoords="offset points", weight="bold", path_effects=halo
        )


def _histogram(axes: Axes, sample: Sample, column: int) -> None:
    values = sample.points[:, column]
    edges = np.histogram_bin_edges(
        values[~np.isnan(values)], bins=int(np.clip(2 * len(values) ** 0.5, 10, 100))
    )
    below = np.zeros(len(edges) - 1)
    for index in range(min(len(sample.sizes), len(COLORS))):
        chosen = (sample.labels % len(COLORS) == index) & ~np.isnan(values)
        above = below + np.histogram(values[chosen], edges, weights=sample.weights[chosen])[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=color(index))
        below = above
    axes.plot(sample.centres[:, column], np.zeros(len(sample.centres)), "k^", clip_on=False)
    axes.set(xlabel=sample.names[column], ylabel="Rows")


def cluster_profiles(X: Any, model: Any, names: Sequence[str] | None = None) -> Figure:
    """Show what sets the clusters apart: how far each centre is from each column's mean.

    The colours are standard deviations, and the numbers are the centres in the columns' own units.
    Beyond 30 of either, the largest clusters and the columns that differ most are shown.
    """
    sample = sample_of(X, model, names)
    mean, deviation = sample.moments()
    offsets = (sample.centres - mean) / deviation
    shown = np.sort(np.argsort(-sample.sizes, kind="stable")[:_MOST_PROFILES])
    columns = np.argsort(-(sample.sizes @ offsets**2), kind="stable")[:_MOST_PROFILES]
    offsets = offsets[np.ix_(shown, columns)].T

    figure, (axes,) = new_figure(height=max(2.8, 1.2 + 0.26 * len(columns)))
    reach = float(np.clip(abs(offsets).max(), 1, 3))
    cells = axes.pcolormesh(offsets, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors="white")
    figure.colorbar(cells, label="Standard deviations\nfrom the mean")
    axes.set_xticks(np.arange(len(shown)) + 0.5, list(map(str, shown)))
    axes.set_yticks(np.arange(len(columns)) + 0.5, [sample.names[index] for index in columns])
    axes.set_xlabel("Cluster" + f" (the {len(shown)} largest)" * (len(shown) < len(sample.sizes)))
    axes.invert_yaxis()
    axes.grid(False)
    if len(shown) <= 12:
        for (row, place), offset in np.ndenumerate(offsets):
            ink = "white" if abs(offset) > 0.6 * reach else "black"
            value = sample.centres[shown[place], columns[row]]
            text = f"{value:z,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"
            text = text if columns[row] in sample.measured else f"{value:z.0%}"
            axes.text(place + 0.5, row + 0.5, text, ha="center", va="center", color=ink)
    return figure


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def convergence(model: Any) -> Figure:
    """Draw a fitted model's best inertia and population size, generation by generation."""
    model = model[-1] if hasattr(model, "steps") else model
    if not hasattr(model, "history_"):
        raise ValueError(
            "model must be a fitted TableKMeans, GeneticKMeans or ClassicGeneticKMeans"
        )
    figure, panels = new_figure(1, 2, height=3.4)
    series = {"Best inertia": "best_inertia", "Population": "population_size"}
    for axes, (label, key) in zip(panels, series.items(), strict=True):
        values = np.asarray(model.history_[key])
        marker = "o" if len(values) <= 30 else ""
        axes.plot(np.arange(len(values)) + 1, values, drawstyle="steps-post", marker=marker)
        axes.set(xlabel="Generation", ylabel=label)
        axes.xaxis.set_major_locator(_whole_ticks())
    panels[0].ticklabel_format(axis="y", useOffset=False)
    panels[1].set_ylim(0, 1.1 * max(model.history_["population_size"], default=1))
    panels[1].yaxis.set_major_locator(_whole_ticks())
    return figure


def k_scores(choice: Any) -> Figure:
    """Draw the score and the inertia of each k that `choose_k` tried, and mark the best."""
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
        axes.axvline(choice.best_k, color=GREY, linestyle="--", label=f"best: k = {choice.best_k}")
        axes.set(xlabel="Number of clusters", ylabel=label)
        axes.xaxis.set_major_locator(_whole_ticks())
    panels[1].legend(frameon=False)
    return figure
