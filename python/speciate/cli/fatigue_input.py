"""From a file to the record that `speciate fatigue` counts: read, repaired, scaled and filtered."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from speciate import fatigue
from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.cli.fatigue_cycles import CycleFile, cycles_in
from speciate.cli.fatigue_model import build_models, one_a_channel, scale_factors
from speciate.cli.fatigue_tables import scaled_units
from speciate.cli.output import note
from speciate.fatigue.faults import only_rises
from speciate.fatigue.models import DamageModel
from speciate.fatigue.record import LoadRecord, format_ranges
from speciate.fatigue.units import is_acceleration
from speciate.io.names import select_names
from speciate.io.signals import Signals
from speciate.io.signals.files import signals_of, source_of
from speciate.io.table import Table

_READING = ("delimiter", "decimal", "encoding", "header", "skip_rows", "sheet")


@dataclass(frozen=True, eq=False)
class Input:
    """A record as it is counted."""

    signals: Signals
    """In the file's units."""
    factors: FloatArray
    models: list[DamageModel | None]
    remarks: list[str]
    """What was done to it, in sentences."""

    @property
    def units(self) -> list[str]:
        """Those of the scaled channels."""
        return scaled_units(self.signals.stated_units, self.factors)

    @property
    def labels(self) -> list[str]:
        """Each channel's name and unit."""
        pairs = zip(self.signals.names, self.signals.units, strict=True)
        return [f"{name} [{unit}]" if unit else name for name, unit in pairs]

    @property
    def are_accelerations(self) -> list[bool | None]:
        """What each channel's unit or name says, or None if they leave that open."""
        return list(map(is_acceleration, self.signals.names, self.signals.units))

    def record(self) -> LoadRecord:
        """Return the scaled channels."""
        values = self.signals.values
        scaled = values * self.factors if (self.factors != 1).any() else values
        return replace(LoadRecord.unchecked(scaled), names=tuple(self.signals.names))


def read_input(file: Path, given: dict[str, Any]) -> Input | CycleFile:
    """Read the record that the options choose, or else the file's table of cycles."""
    source = source_of(file, **{name: given[name] for name in _READING})
    if isinstance(source, Table) and (cycles := cycles_in(source, given["channels"])):
        return cycles
    wanted = given["channels"] and (*given["channels"], *given["uncounted"])
    return _prepared(file, signals_of(source, wanted), given)


def _prepared(file: Path, signals: Signals, given: dict[str, Any]) -> Input:
    """Repair and filter the `signals` of a `file`, as the command's options say."""
    for line in signals.notes:
        note(line)
    if given["rate"] and signals.rate not in (None, given["rate"]):
        note(f"The rate is taken as {given['rate']:.8g} Hz, and not as the file's.")
    signals = replace(signals, rate=given["rate"] or signals.rate)
    named = [signals.offered[at] for at in select_names(file, signals.offered, given["uncounted"])]
    if strays := [name for name in named if name not in signals.names]:
        raise ValueError(f"{file}: --uncounted names {strays[0]!r}, which is not a channel")
    uncounted = list(map(signals.names.index, named))
    # A distance or a total has one half cycle, which would keep the whole record.
    rising = [
        at for at, each in enumerate(signals.values.T) if at not in uncounted and only_rises(each)
    ]
    remarks = [f"Not counted: {listed(named)}."] if named else []
    # Played again, though, it has cycles.
    is_chosen = any(given[name] for name in ("channels", "repeats", "then"))
    if rising and not is_chosen and len(rising + uncounted) < len(signals.names):
        uncounted += rising
        remarks.append(
            f"Not counted, as they never fall: {listed([signals.names[at] for at in rising])}."
        )
    is_counted = [at not in uncounted for at in range(len(signals.names))]
    factors = np.array(scale_factors(given, is_counted))
    values = _repaired(file, signals, given, remarks)
    if any(cutoffs := one_a_channel(given, "low_pass", is_counted)):
        if not signals.rate:
            raise ValueError("--low-pass needs the sample rate (--rate)")
        pairs = zip(values.T, cutoffs, strict=True)
        values = np.array(
            [
                fatigue.low_pass(each, cutoff, signals.rate) if cutoff else each
                for each, cutoff in pairs
            ]
        ).T
    models = build_models(given, signals.names, signals.stated_units, is_counted)
    return Input(replace(signals, values=values), factors, models, remarks)


def _repaired(
    file: Path, signals: Signals, given: dict[str, Any], remarks: list[str]
) -> FloatArray:
    """Bridge the faults that the user asked to have bridged, and add to the `remarks`."""
    values, missing = signals.values, fatigue.find_gaps(signals.values, not given["keep_zeros"])
    if missing.any() and not given["fill_gaps"]:
        channel = int(np.argmax(missing.any(axis=0)))
        samples = np.flatnonzero(missing[:, channel])
        places = f"samples {format_ranges(samples)} (counting from 0)"
        if signals.row_numbers is not None:
            rows = np.unique(np.asarray(signals.row_numbers)[samples])
            places = f"row{'s' * (len(rows) > 1)} {format_ranges(rows)}"
        first = values[samples[0], channel]
        fault = "has no reading" if np.isnan(first) else f"has the logger's code {first:g}"
        fault = "has padding (--keep-zeros if it is real)" if first == 0 else fault
        raise ValueError(
            f"{file}: column {signals.names[channel]!r} {fault} at {places}; "
            "--fill-gaps bridges gaps, whose cycles are lost, or --channels leaves it out"
        )
    if missing.any():
        remarks.append(f"Bridged {missing.sum():,} missing readings, so damage is a lower bound.")
    if given["remove_spikes"]:
        missing |= (spikes := fatigue.find_spikes(values))
        remarks.append(f"Removed {counted(int(spikes.sum()), 'sample')} in spikes.")
    elif missing.any() and (count := fatigue.find_spikes(values).sum()):
        # Beside a bridge, a spike would no longer look like one.
        remarks.append(f"Counted {counted(int(count), 'sample')} in spikes; see --remove-spikes.")
    return fatigue.fill_gaps(np.where(missing, np.nan, values), False) if missing.any() else values
