"""Pictures of run time and population growth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speciate.complexity import Fit, Run, Study
from speciate.plot.style import color, new_figure

__all__ = ["population", "run_time"]

_MOST_POINTS = 4_000


def population(study: Study) -> Figure:
    """Draw a `population_study`'s population against the generation, without and with P_max."""
    figure, panels = _side_by_side(study)
    for axes, run, shade in panels:
        sizes = run.history["population_size"]
        shown = _extremes(sizes)
        axes.plot(shown + 1, sizes[shown], color=shade, linewidth=1.2, label="Population")
        axes.axhline(study.limit, color="#444444", linestyle="--", linewidth=1, label="P_max")
        axes.set(ylabel="Chromosomes", ylim=(0, 1.25 * max(run.peak_population, study.limit)))
        axes.legend(frameon=False, loc="upper left", ncols=2)
    return figure


def run_time(result: Fit | Study) -> Figure:
    """Draw timings with their fitted model: of a `complexity.Fit`, or both runs of a study."""
    if isinstance(result, Fit):
        figure, (axes,) = new_figure()
        _draw_fit(axes, result, color(0))
        axes.set_xlabel("Step" if result.cumulative else "Size")
        return figure
    figure, panels = _side_by_side(result)
    for axes, run, shade in panels:
        _draw_fit(axes, run.fit, shade)
    return figure


def _side_by_side(study: Study) -> tuple[Figure, list[tuple[Axes, Run, str]]]:
    if not isinstance(study, Study):
        raise TypeError(f"expected a result of speciate.complexity, not {type(study).__name__}")
    figure, (left, right) = new_figure(1, 2, height=3.8)
    left.set(title="No limit", xlabel="Generation")
    right.set(title=f"P_max = {study.limit:,}", xlabel="Generation")
    return figure, [(left, study.unlimited, color(3)), (right, study.limited, color(0))]


def _draw_fit(axes: Axes, fit: Fit, shade: str) -> None:
    sizes, seconds, shown = fit.sizes, fit.seconds, _extremes(fit.seconds)
    style: dict[str, Any] = {"linewidth": 3} if fit.cumulative else {"marker": "o", "ls": ""}
    axes.plot(sizes[shown], seconds[shown], color=shade, alpha=0.7, label="Measured", **style)
    # Sizes that double or more would crowd into one corner of linear axes.
    logarithmic = not fit.cumulative and 0 < 10 * sizes[0] <= sizes[-1] and seconds.all()
    if logarithmic:
        axes.set(xscale="log", yscale="log")
    along = (np.geomspace if logarithmic else np.linspace)(sizes[0], sizes[-1], 200)
    label = f"Fit: {fit.order}, R² = {fit.r_squared:.4f}\n{fit.formula}"
    axes.plot(along, fit.predict(along), "--", color="#222222", linewidth=1.2, label=label)
    axes.set_ylabel("Seconds so far" if fit.cumulative else "Seconds")
    axes.legend(frameon=False, loc="upper left", fontsize="small")


def _extremes(values: Any) -> Any:
    """Return a few thousand indices that keep every stretch's lowest and highest value."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    stretches = np.array_split(values, _MOST_POINTS // 2)
    starts = np.cumsum([0, *map(len, stretches[:-1])])
    return np.unique(starts[:, None] + [(part.argmin(), part.argmax()) for part in stretches])
