"""Plots of run time and population growth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from speciate.complexity import Fit, Run, Study
from speciate.plot.style import color, new_figure

__all__ = ["population", "run_time"]

_MAX_PLOTTED_POINTS = 4_000
_UNLIMITED_COLOR = color(3)
_LIMITED_COLOR = color(0)


def population(study: Study) -> Figure:
    """Plot the population size in each generation of a study, without and with the limit P_max."""
    figure, (left, right) = _study_figure(study)
    _draw_population(left, study.unlimited, study.limit, _UNLIMITED_COLOR)
    _draw_population(right, study.limited, study.limit, _LIMITED_COLOR)
    return figure


def run_time(result: Fit | Study) -> Figure:
    """Plot timings and their fitted model, for a `complexity.Fit` or for both runs of a study."""
    if isinstance(result, Fit):
        figure, (axes,) = new_figure()
        _draw_fit(axes, result, color(0))
        axes.set_xlabel("Step" if result.cumulative else "Size")
        return figure
    figure, (left, right) = _study_figure(result)
    _draw_fit(left, result.unlimited.fit, _UNLIMITED_COLOR)
    _draw_fit(right, result.limited.fit, _LIMITED_COLOR)
    return figure


def _study_figure(study: Study) -> tuple[Figure, list[Axes]]:
    """Return a figure with two axes: for the unlimited run, and then for the limited run."""
    if not isinstance(study, Study):
        raise TypeError(f"Expected a result of population_study, but got {type(study).__name__}.")
    figure, (left, right) = new_figure(1, 2, height=3.8)
    left.set(title="No population limit", xlabel="Generation")
    right.set(title=f"Population limit P_max = {study.limit:,}", xlabel="Generation")
    return figure, [left, right]


def _draw_population(axes: Axes, run: Run, limit: int, line_color: str) -> None:
    """Draw the population size in each generation, and the size `limit` as a dashed line."""
    sizes = run.history["population_size"]
    shown = _min_max_indices(sizes)
    axes.plot(shown + 1, sizes[shown], color=line_color, linewidth=1.2, label="Population")
    axes.axhline(limit, color="#444444", linestyle="--", linewidth=1, label="P_max")
    axes.set(ylabel="Population size", ylim=(0, 1.25 * max(run.peak_population, limit)))
    axes.legend(frameon=False, loc="upper left", ncols=2)


def _draw_fit(axes: Axes, fit: Fit, line_color: str) -> None:
    """Draw the measured times in `line_color`, and the fitted model as a dashed line."""
    sizes, seconds = fit.sizes, fit.seconds
    shown = _min_max_indices(seconds)
    style: dict[str, Any] = {"linewidth": 3} if fit.cumulative else {"marker": "o", "ls": ""}
    axes.plot(sizes[shown], seconds[shown], color=line_color, alpha=0.7, label="Measured", **style)
    # Use log-log axes for independent timings whose sizes span a factor of ten or more.
    if not fit.cumulative and 0 < 10 * sizes[0] <= sizes[-1] and seconds.all():
        axes.set(xscale="log", yscale="log")
        grid = np.geomspace(sizes[0], sizes[-1], 200)
    else:
        grid = np.linspace(sizes[0], sizes[-1], 200)
    label = f"Fit: {fit.order}, R² = {fit.r_squared:.4f}\n{fit.formula}"
    axes.plot(grid, fit.predict(grid), "--", color="#222222", linewidth=1.2, label=label)
    axes.set_ylabel("Cumulative time (s)" if fit.cumulative else "Time (s)")
    axes.legend(frameon=False, loc="upper left", fontsize="small")


def _min_max_indices(values: NDArray[Any]) -> NDArray[np.intp]:
    """Return the indices to plot. Of a long series, keep each segment's minimum and maximum."""
    if len(values) <= _MAX_PLOTTED_POINTS:
        return np.arange(len(values))
    blocks = np.array_split(values, _MAX_PLOTTED_POINTS // 2)
    starts = np.cumsum([0, *map(len, blocks[:-1])])
    return np.unique(starts[:, None] + [(block.argmin(), block.argmax()) for block in blocks])
