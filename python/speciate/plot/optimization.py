"""Pictures of a result of `minimize`, `least_squares` or `Optimizer`."""

import math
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

_MOST_POINTS = 4_000
_MOST_PANELS = 24
_TRIED, _BEST, _FAILED, _SAVED = GREY, color(0), color(3), color(2)


def optimization_history(result: Any) -> Figure:
    """Draw each evaluation's value and the best so far, with failures along the top.

    For `least_squares` the value is the sum of squares.
    """
    factor = 2 if "cost" in result else 1
    values, best = factor * result.history["value"], factor * result.history["best"]
    numbers = np.arange(1, len(values) + 1)
    figure, (axes,) = new_figure()
    _scale_values(axes, values[np.isfinite(values)])
    is_allowed = result.history.get("feasible", np.isfinite(values))
    shown, steps = _thinned(is_allowed), _improvements(best)
    axes.plot(numbers[shown], values[shown], ".", color=_TRIED, label="evaluation")
    steps = np.append(steps, len(best) - 1) if len(steps) else steps
    axes.step(numbers[steps], best[steps], where="post", color=_BEST, lw=2, label="best so far")
    if len(barred := _thinned(np.isfinite(values) & ~is_allowed)):
        axes.plot(numbers[barred], values[barred], "+", color=color(1), label="not allowed")
    if len(failed := numbers[_thinned(np.isnan(values))]):
        top, heights = axes.get_xaxis_transform(), np.ones(len(failed))
        axes.plot(failed, heights, "x", color=_FAILED, transform=top, clip_on=False, label="failed")
    axes.set(xlabel="Evaluation", ylabel="Sum of squares" if factor == 2 else "Objective")
    axes.xaxis.set_major_locator(_whole_ticks())
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def parameter_traces(result: Any, bounds: Any = None) -> Figure:
    """Draw the value that each evaluation tried, in one panel a parameter, for the first 24.

    With the problem's `bounds`, each panel spans its parameter's range, on its own scale.
    """
    history = result.history
    points = history["x"]
    if not len(points):
        raise ValueError("there is no evaluation to draw")
    named = isinstance(points[0], dict)
    keys = list(points[0]) if named else list(range(len(points[0])))
    parameters = [None] * len(keys) if bounds is None else Space(bounds).parameters
    if len(parameters) != len(keys):
        raise ValueError(f"bounds has {len(parameters)} parameters, and the result {len(keys)}")
    count = min(len(keys), _MOST_PANELS)
    columns = 1 if count < 3 else 2 if count < 9 else 3
    rows = math.ceil(count / columns)
    figure, panels = new_figure(rows, columns, height=1 + 1.7 * rows)
    layers = [
        (_thinned(np.isfinite(history["value"])), ".", _TRIED, "evaluation"),
        (_thinned(np.isnan(history["value"])), "x", _FAILED, "failed"),
        (_thinned(history["front"]), ".", _BEST, "on the front")
        if "front" in history
        else (_improvements(history["best"]), ".", _BEST, "new best"),
    ]
    drawn = np.concatenate([indices for indices, *_ in layers])
    for axes, key, parameter in zip(panels, keys[:count], parameters, strict=False):
        heights = _heights(axes, [points[index][key] for index in drawn], parameter)
        for indices, marker, shade, label in layers:
            part, heights = heights[: len(indices)], heights[len(indices) :]
            if len(part):
                axes.plot(indices + 1, part, marker, color=shade, markersize=5, label=label)
        axes.set_title(plain(key) if named else f"x[{key}]", loc="left", fontsize="medium")
        axes.xaxis.set_major_locator(_whole_ticks())
    for axes in panels[count:]:
        axes.remove()
    left_out = f" (the first {count} of {len(keys)} parameters)" if len(keys) > count else ""
    figure.supxlabel(f"Evaluation{left_out}", fontsize="medium")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def z_profile(result: Any) -> Figure:
    """Draw the Z-confidence of each generation, above its candidates: evaluated and saved."""
    history = result.history
    count = len(history["z"])
    if not count:
        raise ValueError("there is no finished generation to draw")
    spent, saved = history["evaluations"], history["saved"]
    # In a long run each step of the picture is the mean of several generations.
    starts = np.arange(0, count, math.ceil(count / 500))
    edges = np.append(starts, count) + 0.5
    z, low, high = (
        np.add.reduceat(values, starts) / np.diff(edges)
        for values in (history["z"], spent, spent + saved)
    )
    figure, (upper, lower) = new_figure(2, 1, height=5.2, sharex=True)
    upper.plot((edges[:-1] + edges[1:]) / 2, z, ".-" if count < 60 else "-", color=_BEST)
    upper.set(ylabel="Z", ylim=(0, 1.1 * np.nanmax(z, initial=0) or 1))
    lower.stairs(low, edges, fill=True, color=_BEST, label=f"evaluated: {spent.sum():,}")
    label = f"saved: {saved.sum():,} ({saved.sum() / max((spent + saved).sum(), 1):.0%})"
    lower.stairs(high, edges, baseline=low, fill=True, color=_SAVED, alpha=0.45, label=label)
    lower.set(xlabel="Generation", ylabel="Candidates", xlim=(edges[0], edges[-1]))
    for axis in (lower.xaxis, lower.yaxis):
        axis.set_major_locator(_whole_ticks())
    lower.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return figure


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def _thinned(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    indices = np.flatnonzero(mask)
    return indices[:: max(1, math.ceil(len(indices) / _MOST_POINTS))]


def _improvements(best: FloatArray) -> NDArray[np.intp]:
    known = np.nan_to_num(best, nan=np.inf)
    return np.flatnonzero(known < np.append(np.inf, known[:-1]))


def _scale_values(axes: Axes, values: FloatArray) -> None:
    """Use a logarithmic scale where a linear one would flatten all but the worst values."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return
    if values.min() > 0 and sizes.max() > 30 * sizes.min():
        axes.set_yscale("log")
    elif sizes.max() > 100 * (typical := np.quantile(sizes, 0.1)):
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(typical)))


def _heights(axes: Axes, values: list[Any], parameter: Parameter | None) -> FloatArray:
    """Return where to draw a parameter's values, and set the axis up for them."""
    if isinstance(parameter, Categorical):
        names, heights = list(parameter.choices), list(map(parameter.index, values))
    elif parameter is None and any(
        type(v) is bool or not isinstance(v, int | float) for v in values
    ):
        names = sorted(set(map(str, values)))
        heights = [names.index(str(value)) for value in values]
    else:
        if getattr(parameter, "log", False):
            axes.set_yscale("log")
        if isinstance(parameter, Integer):
            axes.yaxis.set_major_locator(_whole_ticks())
        if parameter is not None:
            axes.update_datalim([(1, parameter.low), (1, parameter.high)])
        return np.array(values, dtype=np.float64)
    ticks = range(0, len(names), math.ceil(len(names) / 8))
    axes.set_yticks(ticks, [plain(names[tick]) for tick in ticks])
    axes.set_ylim(-0.5, len(names) - 0.5)
    return np.array(heights, dtype=np.float64)
