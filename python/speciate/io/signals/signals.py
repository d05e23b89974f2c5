"""`Signals`, a load record in memory, and `Channel`, which the readers of each format return."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._labels import unit_in_name
from speciate._messages import counted, has_option, in_command, option
from speciate._validation import FloatArray
from speciate.io.signals.time_base import TimeBase


@dataclass(frozen=True, eq=False)
class Signals:
    """A load record: channels that were sampled at the same times.

    Attributes
    ----------
    names, units : the name and the unit of each channel. An unknown unit is an empty string.
    values : the samples, with shape (n_samples, n_channels). Missing values are NaN, and so are
        the samples in a gap in time.
    rate : the sample rate in Hz, or None if it is unknown or irregular.
    clock : the name and the unit of the time column in a table.
    row_numbers : each sample's row number in the file, from 1. None unless the file is a table.
    notes : messages that tell the user how the file was read.
    offered : the names of all columns or channels in the file, in the order of their numbers.
    """

    names: list[str]
    units: list[str]
    values: FloatArray = field(repr=False)
    rate: float | None = None
    clock: tuple[str, str] = ("time", "s")
    row_numbers: range | NDArray[np.intp] | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    offered: Sequence[str] = field(default=(), repr=False)

    @property
    def stated_units(self) -> list[str]:
        """Each channel's unit, taken from `units` or else from a name such as "Force [kN]"."""
        pairs = zip(self.names, self.units, strict=True)
        return [unit or unit_in_name(name) for name, unit in pairs]


@dataclass(frozen=True)
class Channel:
    """A numeric channel in an open file. Its samples are read only when `load` is called."""

    name: str
    unit: str
    group: str  #: The name of its channel group. Empty if the format has no groups.
    n_samples: int
    time_base: TimeBase
    load: Callable[[], NDArray[Any]]

    def is_synchronous_with(self, other: "Channel") -> bool:
        """Return whether two channels have the same length and gaps, and nearly the same times."""
        base, other_base = self.time_base, other.time_base
        if self.n_samples != other.n_samples or (base.rate is None) != (other_base.rate is None):
            return False
        if base.rate is None or other_base.rate is None:
            return self.group == other.group  # with no rates, trust the file's channel groups
        drift = self.n_samples * (1 - base.rate / other_base.rate)  # in samples
        max_offset = 1 / base.rate  # in seconds
        if self.group and self.group == other.group:
            # The modules of one logger record their start times one after another.
            max_offset = max(max_offset, 1.0)  # allow 1 s
        is_aligned = abs(base.start - other_base.start) <= max_offset and abs(drift) <= 1
        return is_aligned and np.array_equal(base.gap_indices, other_base.gap_indices)


def channels_from_arrays(
    names: Sequence[str], units: Sequence[str], arrays: Iterable[NDArray[Any]], time_base: TimeBase
) -> list[Channel]:
    """Return a `Channel` for each array in memory, with "" as the name of its channel group."""
    return [
        Channel(name, unit, "", len(samples), time_base, partial(np.asarray, samples))
        for name, unit, samples in zip(names, units, arrays, strict=True)
    ]


def apply_time_base(signals: Signals, time_base: TimeBase, time_column: str = "") -> Signals:
    """Set the sample rate, and insert NaN for the gaps. Warn if the file's times give no rate."""
    rows = signals.row_numbers

    def position(sample: int) -> str:
        return f"sample {sample}" if rows is None else f"row {rows[sample]}"

    if time_base.problem:
        time_source = f"The time column {time_column!r}" if time_column else "The file's time axis"
        why_no_rate = time_base.problem.replace("{}", position(time_base.problem_sample))
        message = f"{time_source} {why_no_rate}, so the sample rate is unknown."
        if in_command() and has_option("rate"):
            message += f" You can set it with {option('rate')}."
        warnings.warn(message, stacklevel=4)
    gaps = time_base.gap_indices
    if not gaps.size:
        return replace(signals, rate=time_base.rate)
    note = (
        f"The record has {counted(len(gaps), 'gap')} in time, with "
        f"{counted(int(time_base.gap_lengths.sum()), 'missing sample')}. "
        f"The {'first ' if len(gaps) > 1 else ''}gap is just before {position(gaps[0])}."
    )
    return replace(
        signals,
        rate=time_base.rate,
        values=time_base.insert_gaps(signals.values, np.nan),
        row_numbers=None if rows is None else time_base.insert_gaps(np.asarray(rows), filler=None),
        notes=(*signals.notes, note),
    )
