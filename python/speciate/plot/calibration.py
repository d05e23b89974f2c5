"""Plots of a least-squares fit, and of a Pareto front."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speciate._validation import FloatArray
from speciate.plot.style import GREY, color, new_figure, plain

__all__ = ["correlations", "fit_curves", "front", "residuals"]

_MAX_PANELS = 12
_MAX_ERROR_BARS = 200
_MAX_TICK_LABELS = 40
_MAX_ANNOTATED_PARAMETERS = 12  # A larger correlation matrix does not show its numbers.


def fit_curves(fit: Mapping[str, Any]) -> Figure:
    """Plot the measurements and the fitted curve of `calibrate`, for the first 12 series."""
    if not fit.get("series"):
        raise ValueError("fit must be a result of calibrate that has a feasible point.")
    figure, panels = _create_panels(list(fit["series"]))
    for axes, series in zip(panels, fit["series"].values(), strict=False):
        x, sigma = _numeric_x(series["x"]), series["sigma"]
        has_error_bars = len(x) <= _MAX_ERROR_BARS and (sigma != 1).any()  # 1 is the default.
        errors = np.where(sigma > 0, sigma, 0) if has_error_bars else None
        axes.errorbar(x, series["measured"], errors, fmt=".", color=color(0), label="measured")
        order = np.argsort(x, kind="stable")
        style = "-" if len(x) > 1 else "x"
        axes.plot(x[order], series["predicted"][order], style, color=color(1), label="predicted")
    _add_legend(figure, panels[0])
    return figure


def residuals(fit: Mapping[str, Any]) -> Figure:
    """Plot the residuals of a fit. A pattern in them shows an effect that the model lacks."""
    if "cost" not in fit or fit["x"] is None:
        raise ValueError(
            "fit must be a result of calibrate or least_squares that has a successful evaluation."
        )
    all_series = fit.get("series") or {"": {"x": range(len(fit["fun"])), "residuals": fit["fun"]}}
    figure, panels = _create_panels(list(all_series))
    for axes, series in zip(panels, all_series.values(), strict=False):
        axes.axhline(0, color=GREY)
        axes.plot(_numeric_x(series["x"]), series["residuals"], ".", color=color(0))
    figure.supylabel("Residual", fontsize="medium")
    return figure


def correlations(fit: Mapping[str, Any]) -> Figure:
    """Plot the correlation matrix of a fit's parameters. Near ±1, one compensates for another."""
    matrix = fit.get("correlation")
    if matrix is None or not np.isfinite(np.diag(matrix)).any():
        raise ValueError("The fit has no standard errors, so there are no correlations to draw.")
    shown = np.flatnonzero(np.isfinite(np.diag(matrix)))
    has_names = isinstance(fit["x"], dict)
    names = list(fit["x"]) if has_names else [f"x[{index}]" for index in range(len(matrix))]
    figure, (axes,) = new_figure(height=min(2.2 + 0.4 * len(shown), 8))
    matrix = matrix[np.ix_(shown, shown)]
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), label="Correlation")
    ticks = range(0, len(shown), math.ceil(len(shown) / _MAX_TICK_LABELS))
    labels = [plain(names[shown[tick]]) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right")
    axes.set_yticks(ticks, labels)
    axes.grid(False)
    if len(shown) <= _MAX_ANNOTATED_PARAMETERS:
        for (row, column), value in np.ndenumerate(matrix):
            text_color = "white" if abs(value) > 0.6 else "black"  # Strong colours are dark.
            text = f"{value:z.2f}"
            axes.text(column, row, text, ha="center", va="center", color=text_color, size="small")
    return figure


def front(result: Mapping[str, Any], names: Sequence[str] | dict[str, int] | None = None) -> Figure:
    """Plot the Pareto front and the feasible points near it, for each pair of objectives.

    `names` is a list of labels for the objectives, or a dict that maps each label to a sign. The
    sign -1 restores an objective that was negated in order to maximise it, and 1 keeps it as it is.
    """
    history = result.get("history", {})
    if "front" not in history or not history["front"].any():
        raise ValueError("result must be a result of pareto that has a feasible point.")
    n_objectives = history["objectives"].shape[1]
    if names is None:
        names = [f"objective {index}" for index in range(n_objectives)]
    if len(names) != n_objectives:
        raise ValueError(f"names has {len(names)} entries for {n_objectives} objectives.")
    signs = list(names.values()) if isinstance(names, dict) else 1
    values = history["objectives"] * signs
    best = values[history["front"]]
    is_shown = history["feasible"]
    if len(best) > 1:  # Hide distant points, which would shrink the front to a dot.
        is_near = abs(values - np.median(best, axis=0)) <= 2 * np.ptp(best, axis=0)
        is_shown = is_shown & is_near.all(axis=1)
    shown = values[is_shown]
    labels = list(map(plain, names))
    pairs = list(combinations(range(n_objectives), 2))
    height = {2: 5, 3: 3.4, 4: 6}[n_objectives]  # in inches
    figure, panels = new_figure(math.ceil(len(pairs) / 3), min(len(pairs), 3), height=height)
    for axes, (i, j) in zip(panels, pairs, strict=True):
        axes.plot(shown[:, i], shown[:, j], ".", color=GREY, label="evaluation")
        axes.plot(best[:, i], best[:, j], "o", color=color(0), markersize=4, label="Pareto front")
        axes.set(xlabel=labels[i], ylabel=labels[j])
    _add_legend(figure, panels[0])
    return figure


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Put the legend of one panel above the whole figure."""
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=2, frameon=False)


def _create_panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    """Create a figure with one titled panel per series, up to `_MAX_PANELS`."""
    n_panels = min(len(titles), _MAX_PANELS)
    n_columns = min(n_panels, 2) if n_panels < 7 else 3
    n_rows = math.ceil(n_panels / n_columns)
    figure, panels = new_figure(n_rows, n_columns, height=1.6 + 2.1 * n_rows)
    for axes, title in zip(panels[:n_panels], titles, strict=False):
        axes.set_title(plain(title), loc="left", fontsize="medium")
    for axes in panels[n_panels:]:
        axes.remove()
    if n_panels < len(titles):
        figure.supxlabel(f"The first {n_panels} of {len(titles):,} series", fontsize="medium")
    return figure, panels[:n_panels]


def _numeric_x(x: Sequence[object]) -> FloatArray:
    """Return the x values as an array if they are all numbers, and otherwise 0, 1, 2, ..."""
    is_numeric = all(isinstance(value, int | float) for value in x)
    return np.array(x, float) if is_numeric else np.arange(len(x), dtype=float)
