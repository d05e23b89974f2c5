"""From a file to the record that `speciate fatigue` counts: read, repaired, scaled and filtered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from speciate import fatigue
from speciate._validation import FloatArray
from speciate.cli.fatigue_model import build_models, one_a_channel
from speciate.cli.fatigue_units import quantity_of
from speciate.cli.output import note
from speciate.fatigue.models import Model
from speciate.fatigue.record import list_runs
from speciate.io.names import counted, listed, select_names
from speciate.io.signals import Signals, read_signals

_READING = ("delimiter", "decimal", "encoding", "header", "skip_rows", "sheet")
_FEW = 20  # samples, which may all rise by chance


@dataclass(frozen=True, eq=False)
class Input:
    """A record as it is counted."""

    signals: Signals
    """In the file's units."""
    factors: FloatArray
    models: list[Model | None]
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
        """What each channel's unit says, or None if it leaves that open."""
        quantities = map(quantity_of, self.signals.stated_units)
        return [each == "acceleration" if each else None for each in quantities]

    def frame(self) -> pd.DataFrame:
        """Return the scaled channels."""
        values = self.signals.values
        scaled = values * self.factors if (self.factors != 1).any() else values
        return pd.DataFrame(scaled, columns=self.signals.names, copy=False)


def scaled_units(units: Sequence[str], factors: FloatArray) -> list[str]:
    """Return the units of channels that are counted times their `factors`."""
    pairs = zip(units, factors, strict=True)
    return [f"{factor:g} x {unit}" if unit and factor != 1 else unit for unit, factor in pairs]


def scale_factors(given: dict[str, Any], is_counted: Sequence[bool]) -> FloatArray:
    """Return each channel's `--scale-factor`."""
    factors = one_a_channel(given, "scale_factor", is_counted)
    found = np.array([1.0 if each is None else each for each in factors])
    if not (np.isfinite(found).all() and found.all()):
        raise ValueError("--scale-factor must be finite, and not 0")
    return found


def reading_of(given: dict[str, Any]) -> dict[str, Any]:
    """Return the options that tell how a table is written."""
    return {name: given[name] for name in _READING}


def read_record(file: Path, given: dict[str, Any]) -> Signals:
    """Read the channels that the options choose."""
    wanted = given["channels"] and (*given["channels"], *given["uncounted"])
    return read_signals(file, wanted, **reading_of(given))


def prepare(file: Path, signals: Signals, given: dict[str, Any]) -> Input:
    """Repair and filter the `signals` of a `file`, as the command's options say."""
    for line in signals.notes:
        note(line)
    signals = replace(signals, rate=given["rate"] or signals.rate)
    uncounted = select_names(file, signals.names, given["uncounted"])
    # A distance or a total has one half cycle, which would keep the whole record.
    rising = [
        at for at, each in enumerate(signals.values.T) if at not in uncounted and _never_falls(each)
    ]
    remarks = []
    if rising and not given["channels"] and len(rising + uncounted) < len(signals.names):
        uncounted += rising
        remarks.append(
            f"Not counted, as they never fall: {listed([signals.names[at] for at in rising])}."
        )
    is_counted = [at not in uncounted for at in range(len(signals.names))]
    factors = scale_factors(given, is_counted)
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
    found = Input(replace(signals, values=values), factors, [], remarks)
    return replace(found, models=build_models(given, signals.names, found.units, is_counted))


def _never_falls(channel: FloatArray) -> bool:
    # The start rules out almost every load, at no cost.
    falls = any((np.diff(part) < 0).any() for part in (channel[:1000], channel))
    return bool(not falls and len(channel) > _FEW and channel[-1] > channel[0])


def _repaired(
    file: Path, signals: Signals, given: dict[str, Any], remarks: list[str]
) -> FloatArray:
    """Bridge the faults that the user asked to have bridged, and add to the `remarks`."""
    values, missing = signals.values, fatigue.find_gaps(signals.values, not given["keep_zeros"])
    if missing.any() and not given["fill_gaps"]:
        channel = int(np.argmax(missing.any(axis=0)))
        samples = np.flatnonzero(missing[:, channel])
        places = f"samples {list_runs(samples)} (counting from 0)"
        if signals.row_numbers is not None:
            rows = np.unique(np.asarray(signals.row_numbers)[samples])
            places = f"row{'s' * (len(rows) > 1)} {list_runs(rows)}"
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
