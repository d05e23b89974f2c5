"""Plots of the progress of an optimisation, from its result."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.optimization.parameters import Categorical, Integer, Parameter
from speciate.optimization.space import Space
from speciate.plot.style import GREY, color, new_figure, plain

__all__ = ["optimization_history", "parameter_traces", "z_profile"]

_MAX_POINTS = 4_000
_MAX_PANELS = 24
_BEST_COLOR = color(0)
_INFEASIBLE_COLOR = color(1)
_SAVED_COLOR = color(2)
_FAILED_COLOR = color(3)


def optimization_history(result: Mapping[str, Any]) -> Figure:
    """Plot the value of each evaluation and the best value so far, with failures along the top.

    For a fit, the value is the sum of squares, or with a robust loss the total loss. A goal that a
    problem file maximises is shown with its own sign.
    """
    history = result["history"]
    factor, label = _describe_values(result)
    values, best = factor * history["value"], factor * history["best"]
    numbers = np.arange(1, len(values) + 1)
    figure, (axes,) = new_figure()
    _choose_y_scale(axes, values[np.isfinite(values)])
    is_feasible = history.get("feasible", np.isfinite(values))
    feasible = _subsample(is_feasible)
    axes.plot(numbers[feasible], values[feasible], ".", color=GREY, label="evaluation")
    steps = _find_improvements(history["best"])
    if len(steps):
        steps = np.append(steps, len(best) - 1)
    x, y = numbers[steps], best[steps]
    axes.step(x, y, where="post", color=_BEST_COLOR, lw=2, label="best so far")
    infeasible = _subsample(np.isfinite(values) & ~is_feasible)
    if len(infeasible):
        x, y = numbers[infeasible], values[infeasible]
        axes.plot(x, y, "+", color=_INFEASIBLE_COLOR, label="infeasible")
    failed = _subsample(np.isnan(values))
    if len(failed):
        x, y = numbers[failed], np.ones(len(failed))
        at_top = axes.get_xaxis_transform()  # With this, y = 1 is the top edge.
        axes.plot(x, y, "x", color=_FAILED_COLOR, transform=at_top, clip_on=False, label="failed")
    axes.set(xlabel="Evaluation", ylabel=label)
    axes.xaxis.set_major_locator(_integer_ticks())
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _describe_values(result: Mapping[str, Any]) -> tuple[int, str]:
    """Return the factor from the history's values to the user's quantity, and that one's name."""
    history = result["history"]
    if "cost" in result:  # The history has the cost, which is half of the total.
        loss = history.get("loss", "linear")
        return 2, "Sum of squares" if loss == "linear" else f"Total {loss} loss"
    name, sign = next(iter(history.get("goals", {"Objective": 1}).items()))
    return sign, plain(name)


def parameter_traces(result: Mapping[str, Any], bounds: Any = None) -> Figure:
    """Plot the value of each parameter in each evaluation, for the first 24 parameters.

    If you pass the problem's `bounds`, each panel shows its parameter's full range, on a
    logarithmic axis if the parameter has `log=True`.
    """
    history = result["history"]
    points = history["x"]
    if not len(points):
        raise ValueError("The result has no evaluations to draw.")
    has_names = isinstance(points[0], dict)
    keys = list(points[0]) if has_names else list(range(len(points[0])))
    parameters = [None] * len(keys) if bounds is None else Space(bounds).parameters
    if len(parameters) != len(keys):
        raise ValueError(f"bounds has {len(parameters)} parameters, but result has {len(keys)}.")
    n_panels = min(len(keys), _MAX_PANELS)
    n_columns = 1 if n_panels < 3 else 2 if n_panels < 9 else 3
    n_rows = math.ceil(n_panels / n_columns)
    figure, panels = new_figure(n_rows, n_columns, height=1 + 1.7 * n_rows)
    groups = [  # Each has the indices of some evaluations, and their marker, colour and label.
        (_subsample(np.isfinite(history["value"])), ".", GREY, "evaluation"),
        (_subsample(np.isnan(history["value"])), "x", _FAILED_COLOR, "failed"),
    ]
    if "front" in history:
        groups.append((_subsample(history["front"]), ".", _BEST_COLOR, "on the Pareto front"))
    else:
        groups.append((_find_improvements(history["best"]), ".", _BEST_COLOR, "new best"))
    drawn = np.unique(np.concatenate([indices for indices, *_ in groups]))
    for axes, key, parameter in zip(panels, keys[:n_panels], parameters, strict=False):
        y = np.full(len(points), math.nan)
        y[drawn] = _set_up_y_axis(axes, [points[index][key] for index in drawn], parameter)
        for indices, marker, shade, label in groups:
            if len(indices):
                axes.plot(indices + 1, y[indices], marker, color=shade, markersize=5, label=label)
        axes.set_title(plain(key) if has_names else f"x[{key}]", loc="left", fontsize="medium")
        axes.xaxis.set_major_locator(_integer_ticks())
    for axes in panels[n_panels:]:
        axes.remove()
    remark = f" (the first {n_panels} of {len(keys)} parameters)" if len(keys) > n_panels else ""
    figure.supxlabel(f"Evaluation{remark}", fontsize="medium")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def z_profile(result: Mapping[str, Any]) -> Figure:
    """Plot each generation's Z-confidence, and how many candidates it evaluated and skipped."""
    # Z is the half-width, in standard deviations, of the intervals that decide which are skipped.
    history = result["history"]
    n_generations = len(history["z"])
    if not n_generations:
        raise ValueError("The result has no finished generation to draw. Allow more evaluations.")
    evaluated, saved = history["evaluations"], history["saved"]  # "saved" means skipped.
    candidates = evaluated + saved
    # Average the generations of a long run into at most 500 bins.
    starts = np.arange(0, n_generations, math.ceil(n_generations / 500))
    edges = np.append(starts, n_generations) + 0.5  # Generation n spans n - 0.5 to n + 0.5.
    z, low, high = (
        np.add.reduceat(values, starts) / np.diff(edges)
        for values in (history["z"], evaluated, candidates)
    )
    figure, (upper, lower) = new_figure(2, 1, height=5.2, sharex=True)
    style = ".-" if n_generations < 60 else "-"
    upper.plot((edges[:-1] + edges[1:]) / 2, z, style, color=_BEST_COLOR)
    upper.set(ylabel="Z", ylim=(0, 1.1 * np.nanmax(z, initial=0) or 1))
    lower.stairs(low, edges, fill=True, color=_BEST_COLOR, label=f"evaluated: {evaluated.sum():,}")
    label = f"not evaluated: {saved.sum():,} ({saved.sum() / max(candidates.sum(), 1):.0%})"
    lower.stairs(high, edges, baseline=low, fill=True, color=_SAVED_COLOR, alpha=0.45, label=label)
    lower.set(xlabel="Generation", ylabel="Candidates", xlim=(edges[0], edges[-1]))
    for axis in (lower.xaxis, lower.yaxis):
        axis.set_major_locator(_integer_ticks())
    lower.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return figure


def _integer_ticks() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def _subsample(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the indices where `mask` is True, evenly thinned to at most `_MAX_POINTS`."""
    indices = np.flatnonzero(mask)
    return indices[:: max(1, math.ceil(len(indices) / _MAX_POINTS))]


def _find_improvements(best_so_far: FloatArray) -> NDArray[np.intp]:
    """Return the indices at which a running minimum decreases. NaN means no value yet."""
    values = np.nan_to_num(best_so_far, nan=np.inf)
    return np.flatnonzero(values < np.append(np.inf, values[:-1]))


def _choose_y_scale(axes: Axes, values: FloatArray) -> None:
    """Use a log scale if the values span a wide range, or symlog if some are not positive."""
    magnitudes = np.abs(values[values != 0])
    if not len(magnitudes):
        return
    first_decile = np.quantile(magnitudes, 0.1)
    if values.min() > 0 and magnitudes.max() > 30 * magnitudes.min():
        axes.set_yscale("log")
    elif magnitudes.max() > 100 * first_decile:
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(first_decile)))


def _set_up_y_axis(axes: Axes, values: list[Any], parameter: Parameter | None) -> FloatArray:
    """Set the y axis's scale and ticks for a parameter, and return the y position of each value."""
    is_numeric = all(isinstance(value, int | float) and type(value) is not bool for value in values)
    if isinstance(parameter, Categorical):
        names = list(parameter.choices)
        positions = list(map(parameter.index, values))
    elif parameter is None and not is_numeric:
        names = sorted(set(map(str, values)))
        positions = [names.index(str(value)) for value in values]
    else:
        if getattr(parameter, "log", False):
            axes.set_yscale("log")
        if isinstance(parameter, Integer):
            axes.yaxis.set_major_locator(_integer_ticks())
        if parameter is not None:
            axes.update_datalim([(1, parameter.low), (1, parameter.high)])  # at evaluation 1
        return np.array(values, dtype=np.float64)
    ticks = range(0, len(names), math.ceil(len(names) / 8))  # At most 8 labels fit.
    axes.set_yticks(ticks, [plain(names[tick]) for tick in ticks])
    axes.set_ylim(-0.5, len(names) - 0.5)
    return np.array(positions, dtype=np.float64)
