"""Plots of a least-squares fit, and of a Pareto front."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from speciate.plot.style import GREY, color, new_figure, plain

__all__ = ["corner", "correlations", "fit_curves", "front", "residuals"]

_MAX_PANELS = 12
_MAX_ERROR_BARS = 200
_MAX_TICK_LABELS = 40
_MAX_CORNER_PARAMETERS = 10
_LOG_RATIO = 30  # A skewed interval whose ends differ by this factor is shown in logarithms.
_MAX_ANNOTATED_PARAMETERS = 12  # A larger correlation matrix does not show its numbers.


def fit_curves(fit: Mapping[str, Any]) -> Figure:
    """Plot the measurements and the fitted curve of `calibrate`, for the first 12 series.

    With a posterior, the 95% bands of the curve and of a new measurement are shown too.
    """
    if not fit.get("series"):
        raise ValueError("fit must be a result of calibrate that has a feasible point.")
    bands = {}
    if posterior := fit.get("posterior"):
        bands["95% band with noise", 0.15] = posterior.bands_by_series(noise=True)
        bands["95% band of the curve", 0.4] = posterior.bands_by_series()
    figure, panels = _create_panels(list(fit["series"]))
    for axes, (name, series) in zip(panels, fit["series"].items(), strict=False):
        x, sigma = _x_values(axes, series), series["sigma"]
        order = np.argsort(x, kind="stable")
        for (label, alpha), limits in bands.items():
            low, high = limits[name][:, order]
            axes.fill_between(x[order], low, high, color=color(1), alpha=alpha, lw=0, label=label)
        has_error_bars = len(x) <= _MAX_ERROR_BARS and (sigma != 1).any()  # 1 is the default.
        for label, is_shown, shade in _measurement_sets(series):
            errors = np.where(sigma > 0, sigma, 0)[is_shown] if has_error_bars else None
            values = series["measured"][is_shown]
            size = 6 if len(x) <= _MAX_ERROR_BARS else 2
            axes.errorbar(x[is_shown], values, errors, fmt=".", ms=size, color=shade, label=label)
        style = "-" if len(x) > 1 else "x"
        axes.plot(x[order], series["predicted"][order], style, color=color(1), label="predicted")
        axes.set_ylabel(plain(name) or "value")
    _add_legend(figure, panels)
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
        x = _x_values(axes, series)
        for label, is_shown, shade in _measurement_sets(series):
            axes.plot(x[is_shown], series["residuals"][is_shown], ".", color=shade, label=label)
    figure.supylabel("Residual", fontsize="medium")
    if any("holdout" in series for series in all_series.values()):
        _add_legend(figure, panels)
    return figure


def _measurement_sets(series: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Yield the label, mask and colour of a series' fitted values, and of any held-out ones."""
    is_held_out = series.get("holdout", np.zeros(len(series["x"]), bool))
    yield "measured", ~is_held_out, color(0)
    if is_held_out.any():
        yield "held out", is_held_out, color(2)


def corner(fit: Mapping[str, Any]) -> Figure:
    """Plot the posterior of each parameter and of each pair, for the first 10 that vary.

    Dashed lines mark the 95% intervals, and the best fit is orange.
    """
    posterior = fit.get("posterior")
    if posterior is None:
        raise ValueError("The fit has no posterior. Run it with posterior_evals.")
    intervals = posterior.intervals()
    best = np.array(list(fit["x"].values()) if isinstance(fit["x"], dict) else fit["x"], object)
    varying = np.flatnonzero(intervals["low"] < intervals["high"])
    shown = varying[:_MAX_CORNER_PARAMETERS] if varying.size else np.arange(0)
    size = max(len(shown), 1)
    figure, panels = new_figure(size, size, height=min(2.5 + 1.3 * size, 9))
    values, centres, labels, ranges = [], [], [], []
    for index in shown:
        name, column = intervals.index[index], posterior.samples.iloc[:, index].to_numpy(float)
        marks = np.array([best[index], *intervals.iloc[index][["low", "high"]]], float)
        low, median, high = intervals.iloc[index]
        is_skewed = high > _LOG_RATIO * low and median < 0.2 * high
        if is_skewed and min(column.min(), marks[0]) > 0:
            name, column, marks = f"log10 {name}", np.log10(column), np.log10(marks)
        low, high = np.quantile(column, [0.002, 0.998])
        values.append(column)
        centres.append(marks)
        labels.append(plain(name))
        ranges.append((min(low, marks[0]), max(high, marks[0])))
    for position, axes in enumerate(panels):
        row, column_index = divmod(position, size)
        if column_index > row or not values:
            axes.set_axis_off()
            continue
        x, (best_x, *ends) = values[column_index], centres[column_index]
        if row == column_index:
            axes.hist(x, 30, range=ranges[row], color=color(0), histtype="stepfilled")
            axes.axvline(best_x, color=color(1))
            for end in ends:
                axes.axvline(end, color="black", linestyle="--", linewidth=0.8)
            axes.set_yticks([])
        else:
            axes.plot(x, values[row], ".", color=color(0), alpha=0.15, ms=2, rasterized=True)
            axes.plot(best_x, centres[row][0], "+", color=color(1), mew=2)
            axes.set(ylim=ranges[row], ylabel=labels[row] if column_index == 0 else "")
            axes.locator_params("y", nbins=3)
        axes.set(xlim=ranges[column_index], xlabel=labels[column_index] if row == size - 1 else "")
        axes.locator_params("x", nbins=3)
        axes.ticklabel_format(useOffset=False)
        axes.tick_params(labelsize="small", labelbottom=row == size - 1, labelleft=not column_index)
        axes.tick_params("x", rotation=45 if size > 3 else 0)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize("medium" if size < 5 else "x-small")
    if len(shown) < len(varying):
        figure.suptitle(f"The first {len(shown)} of {len(varying)} parameters", fontsize="medium")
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
    _add_legend(figure, panels)
    return figure


def _add_legend(figure: Figure, panels: Sequence[Axes]) -> None:
    """Put one legend for all the panels above the figure."""
    handles: dict[str, Any] = {}
    for axes in panels:
        own_handles, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, own_handles, strict=True))
    entries = list(handles.values()), list(handles)
    figure.legend(*entries, loc="outside upper center", ncols=5, frameon=False)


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


def _x_values(axes: Axes, series: Mapping[str, Any]) -> NDArray[Any]:
    """Return a series' x values as numbers or dates, or else 0, 1, 2, ..., and label the axis."""
    import pandas as pd

    index, label = pd.Index(series["x"]), plain(series.get("x_name") or "")
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type in ("date", "datetime", "datetime64", "string"):
        with contextlib.suppress(ValueError):  # A journal stores dates as text.
            index = pd.to_datetime(index, format="ISO8601")
    if isinstance(index, pd.DatetimeIndex):
        locator = AutoDateLocator(maxticks=8)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        formatter.offset_formats[2] = "%Y"  # By default it names only the last month.
        axes.xaxis.set(major_locator=locator, major_formatter=formatter, label_text=label or "date")
        return index.tz_localize(None).to_numpy()
    if isinstance(index, pd.TimedeltaIndex):
        axes.set_xlabel(f"{label or 'time'} (s)")
        return np.asarray(index.total_seconds())
    is_numeric = index.dtype.kind in "iuf"
    is_position = not is_numeric or index.equals(pd.RangeIndex(len(index)))
    axes.set_xlabel(label or ("row" if is_position else "x"))
    if not is_numeric and len(index) <= _MAX_TICK_LABELS:
        axes.set_xticks(range(len(index)), list(map(plain, index)), rotation=45, ha="right")
    return index.to_numpy(float) if is_numeric else np.arange(len(index), dtype=float)
