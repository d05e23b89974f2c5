"""Pictures of a fit and of a front."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speciate.plot.style import GREY, color, new_figure, plain

__all__ = ["correlations", "fit_curves", "front", "residuals"]

_MOST_PANELS, _MOST_BARS, _MOST_NAMED = 12, 200, 40


def fit_curves(fit: Any) -> Figure:
    """Draw the measurements of `calibrate` and the fitted curve, for the first 12 series."""
    if not fit.get("series"):
        raise ValueError("fit must be a result of calibrate that has an allowed point")
    figure, panels = _panels(fit["series"])
    for axes, each in panels:
        x, order = _abscissa(each["x"])
        has_bars = len(x) <= _MOST_BARS and (each["sigma"] != 1).any()
        bars = np.where(each["sigma"] > 0, each["sigma"], 0) if has_bars else None
        axes.errorbar(x, each["measured"], bars, fmt=".", color=color(0), label="measured")
        style = "-" if len(x) > 1 else "x"
        axes.plot(x[order], each["predicted"][order], style, color=color(1), label="simulated")
    _legend(figure, panels[0][0])
    return figure


def residuals(fit: Any) -> Figure:
    """Draw a fit's residuals. A pattern is something that the model misses."""
    if "cost" not in fit or fit["x"] is None:
        raise ValueError("fit must be a result of calibrate or least_squares that has a point")
    figure, panels = _panels(
        fit.get("series") or {"": {"x": range(len(fit["fun"])), "residuals": fit["fun"]}}
    )
    for axes, each in panels:
        axes.axhline(0, color=GREY)
        axes.plot(_abscissa(each["x"])[0], each["residuals"], ".", color=color(0))
    figure.supylabel("Residual", fontsize="medium")
    return figure


def correlations(fit: Any) -> Figure:
    """Draw the correlations of a fit's parameters. Near ±1, one can stand in for another."""
    matrix = fit.get("correlation")
    if matrix is None or not (known := np.flatnonzero(np.isfinite(np.diag(matrix)))).size:
        raise ValueError("the fit has no standard errors, and so no correlations")
    names = (
        list(fit["x"]) if isinstance(fit["x"], dict) else [f"x[{at}]" for at in range(len(matrix))]
    )
    figure, (axes,) = new_figure(height=min(2.2 + 0.4 * len(known), 8))
    matrix = matrix[np.ix_(known, known)]
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), label="Correlation")
    ticks = range(0, len(known), math.ceil(len(known) / _MOST_NAMED))
    labels = [plain(names[known[at]]) for at in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right")
    axes.set_yticks(ticks, labels)
    axes.grid(False)
    for (row, column), value in np.ndenumerate(matrix) if len(known) <= _MOST_PANELS else ():
        ink = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=ink, size="small")
    return figure


def front(result: Any, names: Any = None) -> Figure:
    """Draw the front of `pareto` among the allowed points near it, for each pair of objectives.

    `names` label the objectives. As a dict, its values are -1 for those that were negated.
    """
    history = result.get("history", {})
    if "front" not in history or not history["front"].any():
        raise ValueError("result must be one of pareto that has an allowed point")
    count = history["objectives"].shape[1]
    names = [f"objective {at}" for at in range(count)] if names is None else names
    if len(names) != count:
        raise ValueError(f"names must have one entry for each of the {count} objectives")
    values = history["objectives"] * (list(names.values()) if isinstance(names, dict) else 1)
    best, labels = values[history["front"]], list(map(plain, names))
    # Early evaluations may be so poor that the front would shrink to a dot.
    is_near = (abs(values - np.median(best, axis=0)) <= 2 * np.ptp(best, axis=0)).all(axis=1)
    is_near |= len(best) == 1
    others, pairs = values[history["feasible"] & is_near], list(combinations(range(count), 2))
    figure, panels = new_figure(
        math.ceil(len(pairs) / 3), min(len(pairs), 3), height=[5, 3.4, 6][count - 2]
    )
    for axes, (first, second) in zip(panels, pairs, strict=True):
        axes.plot(others[:, first], others[:, second], ".", color=GREY, label="evaluation")
        axes.plot(best[:, first], best[:, second], "o", color=color(0), markersize=4, label="front")
        axes.set(xlabel=labels[first], ylabel=labels[second])
    _legend(figure, panels[0])
    return figure


def _legend(figure: Figure, axes: Axes) -> None:
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=2, frameon=False)


def _panels(series: dict[str, Any]) -> tuple[Figure, list[tuple[Axes, Any]]]:
    count = min(len(series), _MOST_PANELS)
    columns = 1 if count < 2 else 2 if count < 7 else 3
    rows = math.ceil(count / columns)
    figure, panels = new_figure(rows, columns, height=1.6 + 2.1 * rows)
    for axes, name in zip(panels[:count], series, strict=False):
        axes.set_title(plain(name), loc="left", fontsize="medium")
    for axes in panels[count:]:
        axes.remove()
    if count < len(series):
        figure.supxlabel(f"The first {count} of {len(series):,} series", fontsize="medium")
    return figure, list(zip(panels[:count], series.values(), strict=False))


def _abscissa(places: Any) -> tuple[Any, Any]:
    """Return the places as numbers, or else their positions, and the order that sorts them."""
    is_numeric = all(isinstance(place, int | float) for place in places)
    x = np.array(places, float) if is_numeric else np.arange(len(places))
    return x, np.argsort(x, kind="stable")
