"""Load records in the layout that the Rust core reads, checked for measurement faults."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._messages import counted, in_command, option, plural
from speciate._validation import FloatArray, native_transpose
from speciate.fatigue.cycle_tables import parse_cycle_table
from speciate.fatigue.faults import Indices, find_padding, find_sentinels, only_rises, spike_indices

MAX_VALUES = 2_000_000_000
MAX_CHANNELS = 1024
MAX_MAGNITUDE = 1e60  # Fourth powers must not overflow. This also rejects codes such as 9.9e99.
_FEW_CHANNELS = 8  # Up to this many channels, there may be more channels than samples.
# A step is a first difference of the samples, and a curvature is a second difference.
_FIELDS = "minimum maximum mean variance kurtosis rms_step rms_curvature max_step max_curvature"
_STATISTICS = np.dtype([(name, np.float64) for name in _FIELDS.split()])


class RecordWarning(UserWarning):
    """A load record seems to have a measurement fault, which may distort its damage."""


@dataclass(frozen=True)
class LoadRecord:
    """A signal as float64, with one channel in each row."""

    values: FloatArray  # (n_channels, n_samples)
    names: tuple[Hashable, ...]  # a DataFrame's column labels, or else the channel numbers from 0
    is_1d: bool  # whether the caller's signal had shape (n_samples,)
    row_numbers: range | Indices | None = None  # each sample's row in its file, if that is a table
    # Each channel's spikes before gaps were filled, which hides a spike that is next to a gap.
    earlier_spikes: Sequence[Indices] = ()

    @classmethod
    def checked(cls, signal: ArrayLike) -> "LoadRecord":
        """Convert `signal`, and reject missing values, infinities and missing-value codes."""
        record = cls.unchecked(signal)
        stats = record.statistics
        minima = np.where(np.isnan(stats["mean"]), np.nan, stats["minimum"])  # NaN if any sample is
        record.require_valid_samples(zip(minima, stats["maximum"], strict=True))
        return record

    @classmethod
    def unchecked(cls, signal: ArrayLike) -> "LoadRecord":
        """Convert `signal`, copying it only if needed. Check its shape, but not its values."""
        if isinstance(signal, LoadRecord):
            return signal
        array = _signal_array(signal)
        values = np.atleast_2d(native_transpose("signal", array))
        return cls(values, tuple(getattr(signal, "columns", range(len(values)))), array.ndim == 1)

    def __array__(self, *_: object, **__: object) -> FloatArray:
        return self.in_signal_layout(self.values)

    def in_signal_layout(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Turn shape (n_channels, n) into (n, n_channels), or into (n,) if the signal was 1-D."""
        return rows[0] if self.is_1d else rows.T

    def per_channel(self, figures: FloatArray) -> float | FloatArray:
        """Return one figure per channel as a new array, or as a float if the signal was 1-D."""
        return float(figures[0]) if self.is_1d else np.array(figures)

    @cached_property
    def statistics(self) -> NDArray[np.void]:
        """The minimum, mean and other `_STATISTICS` of each whole channel."""
        return segment_statistics(self.values, [0, self.n_samples])[:, 0]

    @property
    def n_samples(self) -> int:
        """The length of each channel."""
        return int(self.values.shape[1])

    @property
    def mean_period(self) -> float:
        """The fastest channel's samples per upward crossing of its mean, by Rice's formula."""
        varying = self.statistics[self.statistics["rms_step"] > 0]  # A step is a first difference.
        periods = 2 * np.pi * np.sqrt(varying["variance"]) / varying["rms_step"]
        return float(periods.min(initial=self.n_samples))

    def subject(self, channel: SupportsIndex) -> str:
        """Return the words that start a message about a channel, such as "Channel 'arm'"."""
        return "The signal" if self.is_1d else f"Channel {self.names[channel]!r}"

    def fault_warnings(self, spikes: Sequence[Indices], is_counted: Sequence[bool]) -> list[str]:
        """Return warnings about `spikes`, zero padding, and counted channels that only increase."""
        # Add each channel's spikes from before gaps were filled, as filling can hide a spike.
        spikes = list(map(np.union1d, spikes, self.earlier_spikes)) or spikes
        advice = f"pass {option('remove_spikes')}" if in_command() else "remove them"
        messages = [
            f"{self.subject(channel)} has spikes at {name_samples(indices, self.row_numbers)}, "
            f"{counted(len(indices), 'sample')} in all. If they are measurement faults, they make "
            f"the damage too high: {advice}."
            for channel, indices in enumerate(spikes)
            if len(indices) and is_counted[channel]
        ]
        padding = find_padding(self.values, self.statistics["minimum"], self.statistics["maximum"])
        if padding.size:
            remedy = "fatigue.fill_gaps"
            if in_command():
                remedy = f"{option('fill_gaps')} and without {option('keep_zeros')}"
            messages.append(
                f"The record jumps to zero at {name_samples(padding, self.row_numbers)}. If these "
                f"zeros are padding, they make the damage too high: interpolate with {remedy}."
            )
        check_rising = len(self.values) > 1 or in_command()  # A lone array was chosen as the load.
        return messages + [
            f"{self.subject(channel)} never decreases, so it may be a time or distance, but it was "
            "counted as a load. If it is not a load, leave it out."
            for channel, samples in enumerate(self.values)
            if check_rising and is_counted[channel] and only_rises(samples)
        ]

    def require_valid_samples(self, extremes: Iterable[tuple[float, float]]) -> None:
        """Raise a ValueError for missing values, infinite or huge values, and missing-value codes.

        `extremes` has each channel's minimum and maximum. At least one is NaN if any sample is.
        """
        fill = option("fill_gaps") if in_command() else "fatigue.fill_gaps"
        for channel, (low, high) in enumerate(extremes):
            samples = self.values[channel]
            advice = f"Remove these samples, or interpolate over them with {fill}."
            if -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE:
                invalid = find_sentinels(samples, low, high)
                if not invalid.size:
                    continue
                fault = f"the value {samples[invalid[0]]:g}"
                advice = f"That is a data logger's missing-value code. {advice}"
            elif np.isnan(samples).any():
                invalid, fault = np.flatnonzero(np.isnan(samples)), "missing values (NaN)"
                advice += " Any cycles in a gap are lost."
            else:
                invalid = np.flatnonzero(np.abs(samples) > MAX_MAGNITUDE)
                fault = "infinite or impossibly large values"
                advice = f"Remove these samples, or set them to NaN and interpolate with {fill}."
            location = name_samples(invalid, self.row_numbers)
            raise ValueError(f"{self.subject(channel)} has {fault} at {location}. {advice}")


def require_array(signal: object) -> NDArray[Any]:
    """Return `signal` as an array. Reject a single object, such as a file name or a `Signals`."""
    array = np.asanyarray(signal)
    if array.ndim == 0:
        raise ValueError(
            f"signal must be an array of samples, but its type is {type(signal).__name__}. For a "
            "file, pass speciate.io.signals.read_signals(path).values. That array has no units, "
            "so also pass keep_stroke= to edit, to say which channels are accelerations."
        )
    return array


def _signal_array(signal: ArrayLike) -> NDArray[Any]:
    """Return `signal` as an array of a valid shape, with NaN for masked or missing values."""
    if parse_cycle_table(signal):
        raise ValueError("signal must be a record of samples, but got a table of cycles.")
    array = require_array(signal)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            "The signal must have shape (n_samples,) or (n_samples, n_channels) and not be empty, "
            f"but its shape is {array.shape}."
        )
    if array.size > MAX_VALUES:
        raise ValueError(f"The signal has {array.size:,} values, but the limit is {MAX_VALUES:,}.")
    n_channels = array.size // len(array)
    max_channels = min(max(len(array), _FEW_CHANNELS), MAX_CHANNELS)
    if n_channels > max_channels:
        found = f"{n_channels:,} channels (columns) of {counted(len(array), 'sample')}"
        if len(array) > MAX_CHANNELS:  # Transposing it would not help.
            raise ValueError(
                f"The signal has {found}, but the limit is {MAX_CHANNELS:,} channels. Select fewer."
            )
        raise ValueError(
            f"The signal looks transposed: it has {found}. Transpose it, or select at most "
            f"{max_channels:,} channels."
        )
    if array.dtype == object and hasattr(signal, "to_numpy"):
        array = signal.to_numpy(na_value=np.nan)  # replaces pandas.NA
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(array), np.nan, array.data)
    return array


def segment_statistics(values: FloatArray, boundaries: ArrayLike) -> NDArray[np.void]:
    """Return a structured array of `_STATISTICS`, with shape (n_channels, n_segments)."""
    table = core.segment_statistics(values, np.asarray(boundaries, np.uintp))
    return table.view(_STATISTICS).reshape(len(values), -1)


def rms(statistics: NDArray[np.void]) -> FloatArray:
    """Return the root mean square about zero, from the result of `segment_statistics`."""
    return np.asarray(np.sqrt(statistics["variance"] + statistics["mean"] ** 2))


def format_ranges(indices: Indices, max_shown: int = 5) -> str:
    """Return sorted integers as ranges, such as "3, 10-14 and 2 more"."""
    breaks = np.flatnonzero(np.diff(indices) > 1)
    firsts = indices[np.r_[0, breaks + 1][:max_shown]]
    lasts = indices[np.r_[breaks, -1][:max_shown]]
    text = ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    n_more = len(breaks) + 1 - max_shown
    return f"{text} and {n_more:,} more" if n_more > 0 else text


def name_samples(indices: Indices, row_numbers: range | Indices | None) -> str:
    """Return "rows 5, 12-16", or without `row_numbers`, "samples 3, 10-14 (counting from 0)"."""
    if row_numbers is not None:
        rows = np.unique(np.asarray(row_numbers)[indices])
        return f"{plural(len(rows), 'row')} {format_ranges(rows)}"
    return f"{plural(len(indices), 'sample')} {format_ranges(indices)} (counting from 0)"


def issue_warnings(messages: Sequence[str]) -> None:
    """Issue a RecordWarning for each message. Call this directly from a public function."""
    for message in messages:
        warnings.warn(message, RecordWarning, stacklevel=3)


def find_gaps(signal: ArrayLike, padding: bool = True) -> NDArray[np.bool]:
    """Return a Boolean mask, with the shape of `signal`, of the samples that are missing.

    A sample is missing if it is NaN, or a missing-value code such as -9999 whose distance from the
    other samples exceeds their range. With `padding`, a run of zeros in all channels is missing
    too, if one channel jumps to it, and zero is a channel's extreme or the record's first or last
    value.
    """
    record = LoadRecord.unchecked(signal)
    return record.in_signal_layout(_missing_mask(record.values, padding))


def _missing_mask(values: FloatArray, padding: bool = True) -> NDArray[np.bool]:
    """Mark NaN, codes such as -9999 and, with `padding`, runs of zeros. Each row is a channel."""
    mask = np.isnan(values)
    minima, maxima = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    for channel_mask, channel, low, high in zip(mask, values, minima, maxima, strict=True):
        channel_mask[find_sentinels(channel, low, high)] = True
    mask[:, find_padding(values, minima, maxima)] |= padding
    return mask


def find_spikes(signal: ArrayLike) -> NDArray[np.bool]:
    """Return a Boolean mask, with the shape of `signal`, of the samples that are in spikes.

    A spike is up to 8 samples that jump away and back by more than a quarter of the range of the
    other samples, and by 5 times the surrounding steps. To remove spikes, set them to NaN and call
    `fill_gaps`. Find the spikes first: `fill_gaps` would draw a line to a spike next to a gap.
    """
    record = LoadRecord.unchecked(signal)
    is_missing = _missing_mask(record.values)
    if is_missing.any():
        spikes = map(spike_indices, np.where(is_missing, np.nan, record.values))
    else:
        spikes = map(spike_indices, record.values, LoadRecord.checked(record.values.T).statistics)
    mask = np.zeros(record.values.shape, bool)
    for channel_mask, indices in zip(mask, spikes, strict=True):
        channel_mask[indices] = True
    return record.in_signal_layout(mask)


def fill_gaps(signal: ArrayLike, padding: bool = True) -> FloatArray:
    """Return a copy of `signal` with linear interpolation over the samples that `find_gaps` marks.

    A gap at either end is filled with the nearest valid sample. Interpolation adds no cycles, and
    any cycles in a gap are not counted.
    """
    record = LoadRecord.unchecked(signal)
    values = record.values.copy()
    for index, is_missing in enumerate(_missing_mask(values, padding)):
        if is_missing.all():
            raise ValueError(f"Channel {index} (counting from 0) has only missing values. Omit it.")
        if is_missing.any():
            channel = values[index]
            edges = np.flatnonzero(~is_missing & (np.roll(is_missing, 1) | np.roll(is_missing, -1)))
            channel[is_missing] = np.interp(np.flatnonzero(is_missing), edges, channel[edges])
    return record.in_signal_layout(values)
