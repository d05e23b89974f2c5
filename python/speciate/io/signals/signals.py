"""A load record in memory."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from speciate._labels import unit_in
from speciate._messages import counted
from speciate._validation import FloatArray
from speciate.io.signals.clock import Clock


@dataclass(frozen=True, eq=False)
class Signals:
    """Channels that were sampled together.

    Attributes
    ----------
    names, units : one each a channel. A unit is empty where it is unknown.
    values : (samples, channels), with NaN where a reading is missing, or the clock skips one.
    rate : samples a second, or None if that is unknown or uneven.
    clock : the name and unit of a table's time column.
    row_numbers : where the samples stand in a table, from 1. Other files have none.
    notes : lines that tell the user how the file was understood.
    offered : all of the file's columns or channels, in the order by which they are numbered.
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
        """The units, or where there is none, any that stands in brackets in the name."""
        return [unit or unit_in(name) for name, unit in zip(self.names, self.units, strict=True)]


def timed(signals: Signals, clock: Clock, name: str = "the file's clock") -> Signals:
    """Return `signals` with the rate of a clock, and NaN in its gaps. Warn if it has no rate."""
    rows = signals.row_numbers

    def place(sample: int) -> str:
        return f"sample {sample}" if rows is None else f"row {rows[sample]}"

    if clock.doubt:
        doubt = clock.doubt.replace("{}", place(clock.doubted))
        warnings.warn(f"{name} {doubt}, so it tells no sample rate (see --rate)", stacklevel=4)
    if not clock.jumps.size:
        return replace(signals, rate=clock.rate)
    skipped, gaps = counted(int(clock.missing.sum()), "sample"), counted(len(clock.jumps), "gap")
    return replace(
        signals,
        rate=clock.rate,
        values=clock.with_gaps(signals.values, np.nan),
        row_numbers=None if rows is None else clock.with_gaps(np.asarray(rows), None),
        notes=(
            *signals.notes,
            f"Missing: {skipped} in {gaps}, from before {place(clock.jumps[0])} on.",
        ),
    )
