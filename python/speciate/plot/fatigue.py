"""Figures of load records. Each draws a few thousand points, however long the record is."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mlab import psd
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike, NDArray

from speciate import fatigue
from speciate._validation import FloatArray, positive_number
from speciate.fatigue.faults import Indices
from speciate.plot.style import GREY, color, new_figure, plain

__all__ = [
    "edit_spectra",
    "kurtosis_damage",
    "rainflow_matrix",
    "record_clusters",
    "shortened_record",
]

_COLUMNS_OF_PIXELS = 1500
_MOST_CHANNELS = 6
_RED = "#b2182b"


def record_clusters(
    signal: ArrayLike,
    analysis: fatigue.Analysis,
    *,
    rate: float | None = None,
    channels: Sequence[Hashable] | None = None,
) -> Figure:
    """Draw a record, each segment in its cluster's colour.

    Parameters
    ----------
    signal : the record that was analysed.
    analysis : the result of `fatigue.analyze`.
    rate : samples a second, for an axis in seconds.
    channels : which of `analysis.channels` to draw; by default the first six.
    """
    shown = _positions(analysis.channels, channels)
    values = _columns(signal, analysis.boundaries[-1], len(analysis.channels))
    starts = _pixel_starts(len(values))
    # Where segments share a pixel, the most damaging cluster shows.
    segments = np.searchsorted(analysis.boundaries, starts, side="right") - 1
    labels = np.maximum.reduceat(analysis.labels, segments)
    colours = _cluster_colours(analysis)
    figure, panels = new_figure(len(shown), height=1.3 + 1.5 * len(shown), sharex=True)
    for axes, index in zip(panels, shown, strict=True):
        _trace(axes, values[:, index], rate, [colours[label] for label in labels])
        axes.set_title(_channel_label(analysis.channels, index), size="small", loc="right")
    panels[-1].set_xlabel(_time_label(rate))
    _legend(figure, _cluster_names(analysis), colours)
    return figure


def kurtosis_damage(
    analysis: fatigue.Analysis, *, channels: Sequence[Hashable] | None = None
) -> Figure:
    """Draw each segment's damage against its kurtosis: the two features that were clustered."""
    shown = _positions(analysis.channels, channels)
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure, panels = new_figure(rows, columns, height=1.4 + 2.8 * rows)
    kurtosis, damage = np.hsplit(analysis.features, 2)
    colours = _cluster_colours(analysis)
    for axes, index in zip(panels, shown, strict=False):
        for cluster, colour in enumerate(colours):
            members = np.flatnonzero(analysis.labels == cluster)
            members = members[np.argsort(damage[members, index])[::-1]]
            members = members[:: -(-len(members) // 5000)]
            axes.scatter(kurtosis[members, index], damage[members, index], 14, colour, lw=0)
        kind = "relative damage" if getattr(analysis.models[index], "relative", 0) else "damage"
        axes.set(xlabel="kurtosis", ylabel=kind)
        if len(analysis.channels) > 1:
            axes.set_title(_channel_label(analysis.channels, index), size="small", loc="right")
    for axes in panels[len(shown) :]:
        axes.remove()
    _legend(figure, _cluster_names(analysis), colours)
    return figure


def rainflow_matrix(cycles: NDArray[np.void], *, bins: int = 32, unit: str = "") -> Figure:
    """Draw how many of the `cycles` from `fatigue.rainflow` have each range and mean."""
    counts, range_edges, mean_edges = fatigue.rainflow_matrix(cycles, bins)
    figure, (axes,) = new_figure()
    scale = LogNorm(0.5, max(counts.max(), 10))
    mesh = axes.pcolormesh(mean_edges, range_edges, np.ma.masked_equal(counts, 0), norm=scale)
    figure.colorbar(mesh, label="cycles")
    suffix = f" ({plain(unit)})" if unit else ""
    axes.set(xlabel=f"mean{suffix}", ylabel=f"range{suffix}")
    return figure


def shortened_record(
    signal: ArrayLike,
    edit: fatigue.Edit,
    *,
    rate: float | None = None,
    channel: Hashable | None = None,
) -> Figure:
    """Draw one channel (by default the first) with what was kept, above its shortened form."""
    index = _positions(edit.channels, None if channel is None else [channel])[0]
    original = _columns(signal, len(edit.mask), len(edit.channels))[:, index]
    shortened = edit.signal.reshape(len(edit.signal), -1)[:, index]
    figure, (above, below) = new_figure(2, height=4.6, sharex=True)
    _trace(above, original, rate, [GREY])
    _trace(above, np.where(edit.mask, original, np.nan), rate, [color(0)])
    _trace(below, shortened, rate, [color(0)])
    below.sharey(above)
    above.set_title(_channel_label(edit.channels, index), size="small", loc="right")
    above.set_ylabel("original")
    below.set(xlabel=_time_label(rate), ylabel=f"shortened to {edit.length_kept:.1%}")
    _legend(figure, ["kept", "cut"], [color(0), GREY])
    return figure


def edit_spectra(
    signal: ArrayLike,
    edit: fatigue.Edit,
    *,
    rate: float | None = None,
    channels: Sequence[Hashable] | None = None,
) -> Figure:
    """Draw each channel's power spectrum and range spectrum, before and after shortening.

    A range spectrum shows how many cycles are at least as large as each range. `channels` are some
    of `edit.channels`; by default the first six.
    """
    shown, count = _positions(edit.channels, channels), len(edit.channels)
    records = _columns(signal, len(edit.mask), count), edit.signal.reshape(-1, count)
    figure, panels = new_figure(len(shown), 2, height=1.2 + 1.9 * len(shown))
    length = min(max(len(edit.signal) // 8, 2), 2048)
    for index, power, ranges in zip(shown, panels[::2], panels[1::2], strict=True):
        for values, colour in zip(records, (GREY, color(0)), strict=True):
            samples = values[:, index]
            density, frequencies = np.array(
                psd(samples - samples.mean(), length, rate or 1, noverlap=length // 2)
            )
            if density[1:].any():
                power.loglog(frequencies[1:], density[1:], color=colour)
            counts, edges, _ = fatigue.rainflow_matrix(fatigue.rainflow(samples), 256)
            if counts.any():
                ranges.semilogx(counts.sum(axis=1)[::-1].cumsum(), edges[-2::-1], color=colour)
        # Minor ticks and typeset powers would take longer to draw than all the rest.
        for axis in power.xaxis, power.yaxis, ranges.xaxis:
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter("{x:g}")
        power.set_title(_channel_label(edit.channels, index), size="small", loc="left")
        power.set_ylabel("power density")
        ranges.set_ylabel("range")
    panels[-2].set_xlabel("frequency (Hz)" if rate else "cycles a sample")
    panels[-1].set_xlabel("cycles of at least that range")
    _legend(figure, ["original", "shortened"], [GREY, color(0)])
    return figure


def _positions(names: tuple[Hashable, ...], wanted: Sequence[Hashable] | None) -> list[int]:
    if wanted is None:
        return list(range(min(len(names), _MOST_CHANNELS)))
    if not len(wanted) or any(name not in names for name in wanted):
        raise ValueError(f"channels must be a list of some of {list(names)}, not {wanted!r}")
    return [names.index(name) for name in wanted]


def _columns(signal: ArrayLike, n_samples: int, n_channels: int) -> FloatArray:
    values = np.asarray(signal)
    if values.shape[:1] != (n_samples,) or values.size != n_samples * n_channels:
        raise ValueError(f"signal has shape {values.shape}, so the result came from another")
    return values.reshape(n_samples, n_channels)


def _pixel_starts(n_samples: int) -> Indices:
    return np.arange(0, n_samples, max(n_samples // _COLUMNS_OF_PIXELS, 1))


def _trace(axes: Axes, samples: FloatArray, rate: float | None, colours: Sequence[str]) -> None:
    """Draw each pixel's extremes, so that no peak is lost however many samples share it."""
    starts = _pixel_starts(len(samples))
    times = starts / (1 if rate is None else positive_number("rate", rate))
    low, high = np.fmin.reduceat(samples, starts), np.fmax.reduceat(samples, starts)
    following = np.minimum(np.arange(1, len(starts) + 1), len(starts) - 1)
    x = np.column_stack([times, times, times[following]])
    y = np.column_stack([low, high, low[following]])
    lines = LineCollection(list(np.dstack([x, y])), colors=colours, linewidths=0.7)
    lines.set_rasterized(True)  # as vectors, thousands of strokes make a heavy file
    axes.add_collection(lines)
    axes.margins(x=0.005)
    axes.autoscale_view()


def _cluster_colours(analysis: fatigue.Analysis) -> list[str]:
    """Return blue for the mildest cluster and red for the worst."""
    n_clusters = int(analysis.labels.max()) + 1
    between = [1, 2, 4, 5, 6, 7, 8, 9]
    middle = [color(between[index % len(between)]) for index in range(n_clusters - 2)]
    return [color(0), *middle, _RED][:n_clusters]


def _cluster_names(analysis: fatigue.Analysis) -> list[str]:
    shares = np.bincount(analysis.labels, np.diff(analysis.boundaries)) / analysis.boundaries[-1]
    return [f"cluster {index}: {share:.1%} of the length" for index, share in enumerate(shares)]


def _legend(figure: Figure, names: Sequence[str], colours: Sequence[str]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=4) for colour in colours[:12]]
    figure.legend(handles, names[:12], loc="outside upper center", ncols=3, frameon=False)


def _channel_label(names: tuple[Hashable, ...], index: int) -> str:
    return f"channel {index}" if names[index] == index else plain(names[index])


def _time_label(rate: float | None) -> str:
    return "sample" if rate is None else "time (s)"
