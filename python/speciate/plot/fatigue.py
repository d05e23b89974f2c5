"""Figures of load records. Each draws only a few thousand points, even for a long record."""

import math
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
from speciate._messages import counted
from speciate._validation import FloatArray, check_positive
from speciate.fatigue import Analysis, Edit
from speciate.fatigue.faults import Indices
from speciate.fatigue.record import require_array
from speciate.plot.style import GREY, color, new_figure, plain

__all__ = [
    "edit_spectra",
    "kurtosis_damage",
    "rainflow_matrix",
    "record_clusters",
    "shortened_record",
]

_Channels = Sequence[Hashable] | None
_WIDTH_IN_PIXELS = 1500
_MAX_POINTS_PER_CLUSTER = 5000
_MAX_LEGEND_ENTRIES = 12
_RED = "#b2182b"


def record_clusters(
    signal: ArrayLike, analysis: Analysis, *, rate: float | None = None, channels: _Channels = None
) -> Figure:
    """Draw a load record, with each segment in the colour of its cluster.

    Parameters
    ----------
    signal : the record that was analysed.
    analysis : the result of `fatigue.analyze`.
    rate : the sample rate in Hz. If it is given, the time axis is in seconds.
    channels : the channels to draw, from `analysis.channels`. The default is the first six.
    """
    shown = _channel_indices(analysis.channels, channels)
    values = _signal_matrix(signal, analysis.boundaries[-1], len(analysis.channels))
    starts = _pixel_starts(len(values))
    # Where several segments fall in one pixel, use the colour of the most damaging cluster.
    segments = np.searchsorted(analysis.boundaries, starts, side="right") - 1
    labels = np.maximum.reduceat(analysis.labels, segments)
    colours = _cluster_colours(analysis)
    figure, panels = new_figure(len(shown), height=1.3 + 1.5 * len(shown), sharex=True)
    for axes, index in zip(panels, shown, strict=True):
        _draw_envelope(axes, values[:, index], rate, [colours[label] for label in labels])
        axes.set_title(_channel_label(analysis.channels, index), size="small", loc="right")
    panels[-1].set_xlabel(_time_label(rate))
    lengths = np.bincount(analysis.labels, np.diff(analysis.boundaries)) / analysis.boundaries[-1]
    legend = [f"cluster {i}: {length:.1%} of the samples" for i, length in enumerate(lengths)]
    _add_legend(figure, legend, colours)
    return figure


def kurtosis_damage(analysis: Analysis, *, channels: _Channels = None) -> Figure:
    """Draw each segment's damage against its kurtosis: the two features that were clustered."""
    shown = _channel_indices(analysis.channels, channels)
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure, panels = new_figure(rows, columns, height=1.4 + 2.8 * rows)
    kurtosis, damage = np.hsplit(analysis.features, 2)
    colours = _cluster_colours(analysis)
    for axes, index in zip(panels, shown, strict=False):
        for cluster, colour in enumerate(colours):
            members = np.flatnonzero(analysis.labels == cluster)
            # Thin a large cluster evenly, starting from its most damaging segment.
            members = members[np.argsort(damage[members, index])[::-1]]
            members = members[:: math.ceil(len(members) / _MAX_POINTS_PER_CLUSTER)]
            axes.scatter(kurtosis[members, index], damage[members, index], s=14, c=colour, lw=0)
        model = analysis.models[index]
        axes.set_xlabel("kurtosis")
        axes.set_ylabel("relative damage" if model and model.relative else "damage")
        if len(analysis.channels) > 1:
            axes.set_title(_channel_label(analysis.channels, index), size="small", loc="right")
    for axes in panels[len(shown) :]:
        axes.remove()
    sizes = np.bincount(analysis.labels)
    legend = [f"cluster {i}: {counted(size, 'segment')}" for i, size in enumerate(sizes)]
    _add_legend(figure, legend, colours)
    return figure


def rainflow_matrix(cycles: NDArray[np.void], *, bins: int = 32, unit: str = "") -> Figure:
    """Draw the `cycles` from `fatigue.rainflow` as a 2-D histogram of range and mean."""
    counts, range_edges, mean_edges = fatigue.rainflow_matrix(cycles, bins)
    figure, (axes,) = new_figure()
    scale = LogNorm(vmin=0.5, vmax=max(counts.max(), 10))  # The smallest count is a half cycle.
    mesh = axes.pcolormesh(mean_edges, range_edges, np.ma.masked_equal(counts, 0), norm=scale)
    figure.colorbar(mesh, label="cycles")
    suffix = f" ({plain(unit)})" if unit else ""
    axes.set(xlabel=f"mean{suffix}", ylabel=f"range{suffix}")
    return figure


def shortened_record(
    signal: ArrayLike, edit: Edit, *, rate: float | None = None, channel: Hashable | None = None
) -> Figure:
    """Draw a channel (by default the first) with kept parts marked, above the shortened one."""
    index = _channel_indices(edit.channels, None if channel is None else [channel])[0]
    original = _signal_matrix(signal, len(edit.mask), len(edit.channels))[:, index]
    shortened = edit.signal.reshape(len(edit.signal), -1)[:, index]
    figure, (above, below) = new_figure(2, height=4.6, sharex=True)
    _draw_envelope(above, original, rate, [GREY])
    _draw_envelope(above, np.where(edit.mask, original, np.nan), rate, [color(0)])
    _draw_envelope(below, shortened, rate, [color(0)])
    below.sharey(above)
    above.set_title(_channel_label(edit.channels, index), size="small", loc="right")
    above.set_ylabel("original")
    below.set(xlabel=_time_label(rate), ylabel=f"shortened to {edit.length_kept:.1%}")
    _add_legend(figure, ["kept", "removed"], [color(0), GREY])
    return figure


def edit_spectra(
    signal: ArrayLike, edit: Edit, *, rate: float | None = None, channels: _Channels = None
) -> Figure:
    """Draw each channel's power spectral density and range spectrum, before and after shortening.

    A range spectrum shows how many cycles reach or exceed each range. `channels` selects from
    `edit.channels`. The default is the first six.
    """
    shown, n_channels = _channel_indices(edit.channels, channels), len(edit.channels)
    original = _signal_matrix(signal, len(edit.mask), n_channels)
    shortened = edit.signal.reshape(-1, n_channels)
    figure, panels = new_figure(len(shown), 2, height=1.2 + 1.9 * len(shown))
    fft_length = min(max(len(edit.signal) // 8, 2), 2048)
    for index, psd_axes, range_axes in zip(shown, panels[::2], panels[1::2], strict=True):
        for values, colour in (original, GREY), (shortened, color(0)):
            samples = values[:, index]
            density, frequencies = np.array(
                psd(samples - samples.mean(), fft_length, rate or 1, noverlap=fft_length // 2)
            )
            if density[1:].any():  # A log axis cannot show the first frequency, 0.
                psd_axes.loglog(frequencies[1:], density[1:], color=colour)
            counts, edges, _ = fatigue.rainflow_matrix(fatigue.rainflow(samples), bins=256)
            if counts.any():
                exceedances = counts.sum(axis=1)[::-1].cumsum()  # from the largest range down
                range_axes.semilogx(exceedances, edges[-2::-1], color=colour)  # lower bin edges
        # Minor ticks and typeset exponents would take longer to draw than the rest of the figure.
        for axis in psd_axes.xaxis, psd_axes.yaxis, range_axes.xaxis:
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter("{x:g}")
        psd_axes.set_title(_channel_label(edit.channels, index), size="small", loc="left")
        psd_axes.set_ylabel("PSD")
        range_axes.set_ylabel("range")
    panels[-2].set_xlabel("frequency (Hz)" if rate else "frequency (cycles per sample)")
    panels[-1].set_xlabel("cumulative cycles (at or above the range)")
    _add_legend(figure, ["original", "shortened"], [GREY, color(0)])
    return figure


def _channel_indices(names: tuple[Hashable, ...], wanted: _Channels) -> list[int]:
    """Return the indices in `names` of the `wanted` channels, or of the first six for None."""
    if wanted is None:
        return list(range(min(len(names), 6)))
    if not len(wanted) or any(name not in names for name in wanted):
        raise ValueError(f"channels must list names from {list(names)}, but got {wanted!r}.")
    return [names.index(name) for name in wanted]


def _signal_matrix(signal: ArrayLike, n_samples: int, n_channels: int) -> FloatArray:
    """Return `signal` as a matrix, after checking that it has the analysed record's shape."""
    values = np.asarray(require_array(signal))
    if values.shape[:1] != (n_samples,) or values.size != n_samples * n_channels:
        raise ValueError(
            f"signal has shape {values.shape}, but the result was computed from a record of shape "
            f"{(n_samples, n_channels)}. Pass the original record."
        )
    return values.reshape(n_samples, n_channels)


def _pixel_starts(n_samples: int) -> Indices:
    """Return the index of the first sample in each column of pixels."""
    return np.arange(0, n_samples, max(n_samples // _WIDTH_IN_PIXELS, 1))


def _draw_envelope(
    axes: Axes, samples: FloatArray, rate: float | None, colours: Sequence[str]
) -> None:
    """Draw the minimum and maximum of the samples in each pixel, so that no peak is lost."""
    starts = _pixel_starts(len(samples))
    times = starts / (1 if rate is None else check_positive("rate", rate))
    low, high = np.fmin.reduceat(samples, starts), np.fmax.reduceat(samples, starts)
    # Each line goes from a pixel's minimum to its maximum, and on to the next pixel's minimum.
    following = np.minimum(np.arange(1, len(starts) + 1), len(starts) - 1)
    x = np.column_stack([times, times, times[following]])
    y = np.column_stack([low, high, low[following]])
    lines = LineCollection(list(np.dstack([x, y])), colors=colours, linewidths=0.7)
    lines.set_rasterized(True)  # Thousands of vector lines would make a large file.
    axes.add_collection(lines)
    axes.margins(x=0.005)
    axes.autoscale_view()


def _cluster_colours(analysis: Analysis) -> list[str]:
    """Return each cluster's colour: blue for the least damaging, and red for the most damaging."""
    n_clusters = int(analysis.labels.max()) + 1
    palette = [1, 2, 4, 5, 6, 7, 8, 9]  # without 0 (blue) and 3 (close to red)
    middle = [color(palette[index % len(palette)]) for index in range(n_clusters - 2)]
    return [color(0), *middle, _RED][:n_clusters]


def _add_legend(figure: Figure, names: Sequence[str], colours: Sequence[str]) -> None:
    names = names[:_MAX_LEGEND_ENTRIES]
    handles = [Line2D([], [], color=colour, linewidth=4) for colour in colours[: len(names)]]
    figure.legend(handles, names, loc="outside upper center", ncols=3, frameon=False)


def _channel_label(names: tuple[Hashable, ...], index: int) -> str:
    return f"channel {index}" if names[index] == index else plain(names[index])


def _time_label(rate: float | None) -> str:
    return "sample" if rate is None else "time (s)"
