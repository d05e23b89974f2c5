"""A signal as the core reads it, checked for the faults that measured records have."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray, native_transpose
from speciate.fatigue.cycle_tables import tables_in
from speciate.fatigue.faults import Indices, codes_in, least_leap, only_rises, padding_in, spikes_in

MAX_VALUES = 2_000_000_000
MAX_CHANNELS = 1024
# Fourth powers must not overflow. Loggers' stand-ins for "no reading", such as 9.9e99, lie beyond.
MAX_MAGNITUDE = 1e60

_FEW_CHANNELS = 8
_FIELDS = "minimum maximum mean variance kurtosis rms_step rms_bend largest_step largest_bend"
_STATISTICS = np.dtype([(name, np.float64) for name in _FIELDS.split()])


class RecordWarning(UserWarning):
    """Something in a record looks like a fault of measurement, and may distort its damage."""


@dataclass(frozen=True)
class Record:
    """A checked signal.

    Attributes
    ----------
    values : one channel a row.
    names : a frame's column labels, or else the channels' numbers from 0.
    flat : whether the signal came as (samples,).
    """

    values: FloatArray
    names: tuple[Hashable, ...]
    flat: bool

    @classmethod
    def of(cls, signal: ArrayLike) -> "Record":
        """Check `signal`, copying it only if its channels are not runs of float64 already."""
        record = cls.unchecked(signal)
        whole = record.whole
        lows = np.where(np.isnan(whole["mean"]), np.nan, whole["minimum"])
        record.refuse_gaps(zip(lows, whole["maximum"], strict=True))
        return record

    @classmethod
    def unchecked(cls, signal: ArrayLike) -> "Record":
        """Do as `of`, but leave `refuse_gaps` to a caller who finds the extremes anyway."""
        if isinstance(signal, Record):
            return signal
        values, flat = _channel_rows(signal)
        return cls(values, tuple(getattr(signal, "columns", range(len(values)))), flat)

    def __array__(self, *_: Any, **__: Any) -> FloatArray:
        return self.values[0] if self.flat else self.values.T

    @cached_property
    def whole(self) -> NDArray[np.void]:
        """Each channel's `statistics`."""
        return statistics(self.values, [0, self.n_samples])[:, 0]

    @property
    def n_samples(self) -> int:
        """The length of each channel."""
        return int(self.values.shape[1])

    @property
    def period(self) -> float:
        """Samples between upward crossings of the mean (Rice's formula), on the fastest channel."""
        moving = self.whole[self.whole["rms_step"] > 0]
        periods = 2 * np.pi * np.sqrt(moving["variance"]) / moving["rms_step"]
        return float(periods.min(initial=self.n_samples))

    def subject(self, channel: SupportsIndex) -> str:
        """Return what a message calls a channel."""
        return "the signal" if self.flat else f"channel {self.names[channel]!r}"

    def spikes(self) -> list[Indices]:
        """Return each channel's spikes, as sample numbers."""
        whole = self.whole
        leaps = least_leap(whole["maximum"] - whole["minimum"], whole["rms_step"])
        rows = zip(self.values, leaps, whole["largest_step"], strict=True)
        return [spikes_in(each if step > leap else each[:0], leap) for each, leap, step in rows]

    def faults(self, spikes: Sequence[Indices], is_counted: Sequence[bool]) -> list[str]:
        """Return a sentence on padding, and for each channel with spikes or like a clock."""
        faults = [
            f"{self.subject(channel)} has {len(samples):,} sample{'s' * (len(samples) > 1)} in "
            f"spikes, at {list_runs(samples)} (counting from 0). If they are faults of "
            "measurement, the damage is too high until they are removed"
            for channel, samples in enumerate(spikes)
            if len(samples)
        ]
        if (zeros := padding_in(self.values, self.whole["minimum"], self.whole["maximum"])).size:
            faults.append(
                f"the record leaps to zero in rows {list_runs(zeros)} (counting from 0). If that "
                "is padding and no unloading, the damage is too high until fill_gaps bridges it"
            )
        return faults + [
            f"{self.subject(index)} only rises, like a time or a distance: if so, leave it out"
            for index, channel in enumerate(self.values)
            if len(self.values) > 1 and is_counted[index] and only_rises(channel)
        ]

    def refuse_gaps(self, extremes: Iterable[tuple[float, float]]) -> None:
        """Refuse samples that hold no reading, given each channel's lowest and highest, or NaN."""
        for channel, (low, high) in enumerate(extremes):
            samples, subject = self.values[channel], self.subject(channel)
            if not -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE:
                what, wrong = "missing values (NaN)", np.isnan(samples)
                if not wrong.any():
                    what = "infinite or impossibly large values"
                    wrong = np.abs(samples) > MAX_MAGNITUDE
                raise ValueError(
                    f"{subject} has {what} in rows {list_runs(np.flatnonzero(wrong))} (counting "
                    "from 0). Cut them out, or bridge NaN with fatigue.fill_gaps; cycles in a gap "
                    "are lost"
                )
            if (rows := codes_in(samples, low, high)).size:
                raise ValueError(
                    f"{subject} has {samples[rows[0]]:g} in rows {list_runs(rows)} "
                    "(counting from 0), which is a logger's code, and no load. Cut them out, or "
                    "bridge them with fatigue.fill_gaps"
                )


def _channel_rows(signal: ArrayLike) -> tuple[FloatArray, bool]:
    if tables_in(signal):
        raise ValueError("this is a table of cycles, but a record of samples is needed")
    array: NDArray[Any] = np.asanyarray(signal)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"signal must have shape (samples,) or (samples, channels) and not be empty, "
            f"but its shape is {array.shape}"
        )
    if array.size > MAX_VALUES:
        raise ValueError(f"signal has {array.size:,} values; the limit is {MAX_VALUES:,}")
    if array.ndim == 2 and array.shape[1] > min(max(len(array), _FEW_CHANNELS), MAX_CHANNELS):
        raise ValueError(
            f"signal has {array.shape[1]:,} channels of {len(array):,} samples; the limit is "
            f"{MAX_CHANNELS:,} channels, and no more than samples. Its shape must be "
            "(samples, channels): does it need transposing, or fewer channels?"
        )
    if array.dtype == object and hasattr(signal, "to_numpy"):
        array = signal.to_numpy(na_value=np.nan)  # pandas' own mark for a missing value
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(array), np.nan, array.data)
    return np.atleast_2d(native_transpose("signal", array)), array.ndim == 1


def statistics(values: FloatArray, boundaries: ArrayLike) -> NDArray[np.void]:
    """Return the fields of `_STATISTICS` for each channel (row) and segment (column)."""
    table = core.segment_statistics(values, np.asarray(boundaries, np.uintp))
    return table.view(_STATISTICS).reshape(len(values), -1)


def rms(table: NDArray[np.void]) -> FloatArray:
    """Return the root mean square, about zero, from a table of `statistics`."""
    result: FloatArray = np.sqrt(table["variance"] + table["mean"] ** 2)
    return result


def list_runs(rows: Indices, shown: int = 5) -> str:
    """Return rising numbers as text, such as "3, 10-14 and 2 more places"."""
    breaks = np.flatnonzero(np.diff(rows) > 1)
    firsts, lasts = rows[np.r_[0, breaks + 1][:shown]], rows[np.r_[breaks, -1][:shown]]
    runs = (f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    more = len(breaks) + 1 - shown
    return ", ".join(runs) + (f" and {more:,} more place{'s' * (more > 1)}" if more > 0 else "")


def warn_of(faults: Sequence[str]) -> None:
    """Warn of each fault, on behalf of the public function that calls this."""
    for fault in faults:
        warnings.warn(fault, RecordWarning, stacklevel=3)


def find_gaps(signal: ArrayLike, padding: bool = True) -> NDArray[np.bool]:
    """Return a mask, of the signal's shape, of the samples that hold no reading.

    Those are NaN; a logger's code such as -9999, if it lies further from the readings than they
    spread; and with `padding`, runs of zeros in all channels, to which one of them leaps.
    """
    values, flat = _channel_rows(signal)
    mask = _gaps(values, padding)
    return mask[0] if flat else mask.T


def _gaps(values: FloatArray, padding: bool = True) -> NDArray[np.bool]:
    mask = np.isnan(values)
    extremes = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    for row, channel, low, high in zip(mask, values, *extremes, strict=True):
        row[codes_in(channel, low, high)] = True
    mask[:, padding_in(values, *extremes)] |= padding
    return mask


def find_spikes(signal: ArrayLike) -> NDArray[np.bool]:
    """Return a mask, of the signal's shape, of the samples that look like faults of measurement.

    A spike is up to 8 samples that leap out and back by over a quarter of the range of the others,
    and by 5 times the steps around them. To remove spikes, set them to NaN and call `fill_gaps`,
    which must not come first: it would draw a line to a spike beside a gap.
    """
    values, flat = _channel_rows(signal)
    gaps = _gaps(values)
    mask = np.zeros(values.shape, bool)
    if gaps.any():
        found = list(map(spikes_in, np.where(gaps, np.nan, values)))
    else:
        found = Record.of(values.T).spikes()
    for row, samples in zip(mask, found, strict=True):
        row[samples] = True
    return mask[0] if flat else mask.T


def fill_gaps(signal: ArrayLike, padding: bool = True) -> FloatArray:
    """Return a copy of `signal` with all that `find_gaps` finds bridged by straight lines.

    A gap at either end holds the nearest reading. No cycle is invented, and those that happened in
    a gap stay lost, so the damage is a lower bound.
    """
    values, flat = _channel_rows(signal)
    values = values.copy()
    for index, (channel, missing) in enumerate(zip(values, _gaps(values, padding), strict=True)):
        if missing.all():
            raise ValueError(f"channel {index} (counting from 0) has no readings at all")
        if missing.any():
            edges = np.flatnonzero(~missing & (np.roll(missing, 1) | np.roll(missing, -1)))
            channel[missing] = np.interp(np.flatnonzero(missing), edges, channel[edges])
    return values[0] if flat else values.T
