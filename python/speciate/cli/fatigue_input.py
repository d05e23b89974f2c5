"""The input of `speciate fatigue`: a load record or a table of cycles, and its damage models."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, cycle
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from speciate import fatigue
from speciate._labels import unit_in_name
from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.cli.fatigue_options import FatigueOptions
from speciate.cli.options import ReadingOptions
from speciate.cli.output import note
from speciate.fatigue.cycle_names import cycle_columns, has_channels
from speciate.fatigue.cycle_tables import CycleTables, tables_from_columns
from speciate.fatigue.faults import Indices, only_rises
from speciate.fatigue.models import STRAIN_UNITS, DamageModel
from speciate.fatigue.record import LoadRecord, name_samples
from speciate.fatigue.units import quantity_of, strain_per_unit
from speciate.io.names import select_names
from speciate.io.signals import Signals
from speciate.io.signals.files import load_signals, open_record
from speciate.io.table import Table

_MAX_NOTCH_FACTOR = 30  # the most that --scale-factor may scale a strain, beyond a change of unit


@dataclass(frozen=True, eq=False)
class CycleFile:
    """A file of cycles that are already counted."""

    path: Path
    tables: CycleTables
    unit: str
    remark: str  # a sentence for the summary, on how the file's columns were interpreted


@dataclass(frozen=True, eq=False)
class PreparedRecord:
    """A repaired and filtered load record, with each channel's scale factor and damage model."""

    signals: Signals  # the channels before scaling, in the file's units
    scale_factors: FloatArray
    models: list[DamageModel | None]
    remarks: list[str]  # sentences for the summary, on repairs and uncounted channels
    earlier_spikes: list[Indices]  # as in `LoadRecord`

    @property
    def labels(self) -> list[str]:
        """Each channel's name and any unit, in quotes for a message: 'arm [kN]'."""
        pairs = zip(self.signals.names, self.signals.units, strict=True)
        return [f"'{name} [{unit}]'" if unit else f"'{name}'" for name, unit in pairs]

    def scaled(self) -> LoadRecord:
        """Return the channels multiplied by their scale factors."""
        values = self.signals.values
        if (self.scale_factors != 1).any():
            values = values * self.scale_factors
        record = replace(LoadRecord.unchecked(values), earlier_spikes=self.earlier_spikes)
        return replace(
            record, names=tuple(self.signals.names), row_numbers=self.signals.row_numbers
        )


def read_input(file: Path, options: FatigueOptions) -> PreparedRecord | CycleFile:
    """Read a file as a table of cycles if it is one, and otherwise as a load record."""
    reading = {name: getattr(options, name) for name in ReadingOptions.__annotations__}
    source = open_record(file, **reading)
    if isinstance(source, Table) and (cycles := _read_cycles(file, source, options.channels)):
        return cycles
    selection = (*options.channels, *options.uncounted) if options.channels else ()
    return _prepare_record(file, load_signals(source, selection), options)


def _read_cycles(file: Path, table: Table, channels: Sequence[str]) -> CycleFile | None:
    """Return the cycles of `channels` (all if empty), or None if the table is a load record."""
    # If no column holds channel names, --channels can only select the columns of a load record.
    if channels and not has_channels(table.names):
        return None
    index_of = {name: index for index, name in enumerate(table.names)}

    def numeric_column(name: str, role: str = "") -> FloatArray:
        return table.numbers([index_of[name]], allow_missing=role == "mean")[:, 0]

    name_by_role = cycle_columns(table.names, numeric_column)  # such as {"count": "Cycles"}
    if not name_by_role:
        return None
    note(table.description)
    columns = {}
    for role, name in name_by_role.items():
        if role == "channel":
            columns[role] = table.columns[index_of[name]].to_numpy()
        else:
            columns[role] = numeric_column(name, role)
    tables = tables_from_columns(columns)
    if channels:
        names = list(map(str, tables))
        selected = select_names(table.source, names, channels, "channel")
        tables = {names[index]: tables[names[index]] for index in selected}

    roles = [f"the {role} in {name!r}" for role, name in name_by_role.items()]
    remark = f"{table.source} was read as a table of cycles, with {listed(roles)}."
    if "range_from" in name_by_role:
        remark += " Each bin is counted at its midpoint."
    if unused := [name for name in table.names if name not in name_by_role.values()]:
        remark += f" Columns not used: {listed(unused)}."
    size_name = next(iter(name_by_role.values()))  # the column of ranges or amplitudes
    unit = table.units[index_of[size_name]] or unit_in_name(size_name)
    return CycleFile(file, tables, unit, remark)


def _prepare_record(file: Path, signals: Signals, options: FatigueOptions) -> PreparedRecord:
    """Choose the channels to count, repair and filter them, and build their damage models."""
    for line in signals.notes:
        note(line)
    if options.rate and signals.rate not in (None, options.rate):
        note(f"The sample rate from --rate, {options.rate:.8g} Hz, replaces the file's rate.")
    signals = replace(signals, rate=options.rate or signals.rate)
    remarks: list[str] = []
    is_counted = _counted_channels(file, signals, options, remarks)
    factors = np.array(scale_factors(options, is_counted))
    values, spikes = _repair_faults(file, signals, options, remarks)
    cutoffs = _per_channel("--low-pass", options.low_pass, is_counted)
    if any(cutoffs):
        if not signals.rate:
            raise ValueError("--low-pass needs the sample rate. Give it with --rate.")
        filtered = [
            fatigue.low_pass(samples, cutoff, signals.rate) if cutoff else samples
            for samples, cutoff in zip(values.T, cutoffs, strict=True)
        ]
        values = np.array(filtered).T
    models = build_models(options, signals.names, signals.stated_units, is_counted)
    return PreparedRecord(replace(signals, values=values), factors, models, remarks, spikes)


def _counted_channels(
    file: Path, signals: Signals, options: FatigueOptions, remarks: list[str]
) -> list[bool]:
    """Return whether each channel's cycles are counted. Name the other channels in `remarks`."""
    # `offered` lists all that can be selected in the file, and `names` the channels that were read.
    names = [signals.offered[i] for i in select_names(file, signals.offered, options.uncounted)]
    if unknown := [name for name in names if name not in signals.names]:
        raise ValueError(f"--uncounted names {unknown[0]!r}, which is not a channel of {file}.")
    uncounted = list(map(signals.names.index, names))
    if set(names) == set(signals.names):
        raise ValueError("--uncounted names every channel. Leave at least one to be counted.")
    if names:
        remarks.append(f"Not counted: {listed(names)}.")
    # A channel that only increases, such as a distance, is one half cycle, so an edit that counted
    # it could remove nothing. In a duty cycle it has real cycles, because each repeat resets it.
    if not (options.channels or options.is_duty_cycle):
        rising = [
            channel
            for channel, samples in enumerate(signals.values.T)
            if channel not in uncounted and only_rises(samples)
        ]
        if rising and len(rising + uncounted) < len(signals.names):
            uncounted += rising
            names = [signals.names[channel] for channel in rising]
            remarks.append(
                f"No cycles were counted in {listed(names)}: values that never decrease are taken "
                "as a time or distance. To count a channel anyway, name it in --channels."
            )
    return [channel not in uncounted for channel in range(len(signals.names))]


def _repair_faults(
    file: Path, signals: Signals, options: FatigueOptions, remarks: list[str]
) -> tuple[FloatArray, list[Indices]]:
    """Apply `--fill-gaps` and `--remove-spikes`, and add what was done to `remarks`.

    Return the values, and each channel's spike indices if gaps were filled but spikes were kept.
    """
    values, spikes = signals.values, []
    to_fill = fatigue.find_gaps(values, padding=not options.keep_zeros)
    if to_fill.any():
        if not options.fill_gaps:
            raise ValueError(_missing_values_message(file, signals, to_fill))
        filled = counted(int(to_fill.sum()), "missing value")
        remarks.append(f"Interpolated over {filled}. Any cycles in the gaps are not counted.")
    if options.remove_spikes:
        is_spike = fatigue.find_spikes(values)
        to_fill |= is_spike
        remarks.append(f"Interpolated over {counted(int(is_spike.sum()), 'sample')} in spikes.")
    elif to_fill.any():  # Filling a gap can hide a spike next to it, so list each channel's now.
        spikes = list(map(np.flatnonzero, fatigue.find_spikes(values).T))
    if to_fill.any():
        values = fatigue.fill_gaps(np.where(to_fill, np.nan, values), padding=False)
    return values, spikes


def _missing_values_message(file: Path, signals: Signals, is_missing: NDArray[np.bool]) -> str:
    """Describe the missing samples of the first channel that has any, and how to handle them."""
    channel = int(np.argmax(is_missing.any(axis=0)))
    samples = np.flatnonzero(is_missing[:, channel])
    location = name_samples(samples, signals.row_numbers)
    value = signals.values[samples[0], channel]
    fault = "missing values" if np.isnan(value) else f"the missing-value code {value:g}"
    alternative = ", or leave the channel out with --channels" if len(signals.names) > 1 else ""
    if value == 0:  # A zero is missing only in a sudden run of zeros in all varying channels.
        fault, alternative = "zero padding", ", or pass --keep-zeros if the zeros are real"
    return (
        f"Channel {signals.names[channel]!r} of {file} has {fault} at {location}. Pass --fill-gaps "
        f"to interpolate over these samples (any cycles in them are lost){alternative}."
    )


def _per_channel(
    flag: str, values: Sequence[float] | None, is_counted: Sequence[bool]
) -> list[float | None]:
    """Return an option's value for each channel: None if it is unset or the channel is not counted.

    The user gives one value for all channels, one per channel, or one per counted channel.
    """
    if not values:
        return [None] * len(is_counted)
    if len(values) == len(is_counted):
        values = list(compress(values, is_counted))
    if len(values) not in (1, sum(is_counted)):
        raise click.UsageError(
            f"{flag} has {len(values)} values for {counted(sum(is_counted), 'counted channel')}. "
            "Give one value for all channels, or one per channel."
        )
    remaining = cycle(values)
    return [next(remaining) if needs_value else None for needs_value in is_counted]


def scale_factors(options: FatigueOptions, is_counted: Sequence[bool]) -> list[float]:
    """Return each channel's `--scale-factor`, which is 1 by default."""
    factors = _per_channel("--scale-factor", options.scale_factor, is_counted)
    for factor in factors:
        if factor is not None and (factor == 0 or not math.isfinite(factor)):
            raise ValueError(f"--scale-factor must be finite and not 0, but got {factor:g}.")
    return [factor or 1.0 for factor in factors]


def scaled_units(units: Iterable[str], factors: Iterable[float]) -> list[str]:
    """Return the channels' units labelled with their scale factors, such as "2 x kN"."""
    pairs = zip(units, factors, strict=True)
    return [f"{factor:g} x {unit}" if unit and factor != 1 else unit for unit, factor in pairs]


def build_models(
    options: FatigueOptions, names: Sequence[str], units: Sequence[str], is_counted: Sequence[bool]
) -> list[DamageModel | None]:
    """Return each channel's damage model, or None if the channel is not counted.

    The models apply to the scaled values. `units` are the file's units, before scaling.
    """
    factors = scale_factors(options, is_counted)
    slopes = _per_channel("--slope", options.slope, is_counted)
    zeros = _per_channel("--zero", options.zero, is_counted)
    gates = _per_channel("--gate", options.gate, is_counted)

    def build_model(channel: int) -> DamageModel:
        factor, slope, zero = factors[channel], slopes[channel], zeros[channel]
        gate = gates[channel] or 0
        if zero:
            zero *= factor  # --zero is in the file's unit.
        if slope is not None:
            reference_range, reference_cycles = options.reference or (None, None)
            return fatigue.StressLife(
                slope,
                reference_range=reference_range,
                reference_cycles=reference_cycles,
                knee_cycles=options.knee,
                slope_after_knee=options.slope_after_knee,
                cutoff_cycles=options.cutoff,
                ultimate_strength=options.ultimate,
                zero=zero,
                gate=gate,
            )
        assert options.unit is not None
        if not _can_be_strain(units[channel], factor, options.unit):
            scaling = "" if factor == 1 else f" with a scale factor of {factor:g}"
            alternative = ", or leave it out with --channels" if sum(is_counted) > 1 else ""
            raise ValueError(
                f"Channel {names[channel]!r} is in {units[channel]}{scaling}, but --unit is "
                f"{options.unit}. Convert the channel with --scale-factor{alternative}."
            )
        material: str | fatigue.Material = options.material or ""
        if options.constants:
            e, sf, b, ef, c, k, n = options.constants
            material = fatigue.Material(e, sf, b, ef, c, k, n)
        return fatigue.StrainLife(material, options.correction, options.unit, zero, gate)

    return [build_model(channel) if is_counted[channel] else None for channel in range(len(names))]


def _can_be_strain(file_unit: str, factor: float, strain_unit: str) -> bool:
    """Say whether values in `file_unit`, times `factor`, can be a strain in `strain_unit`."""
    file_unit_size = strain_per_unit(file_unit)
    if file_unit_size is None:  # A factor can convert any quantity, such as a force, to a strain.
        return factor != 1 or quantity_of(file_unit) in (None, "strain")
    # Besides converting the unit, `factor` may scale the strain at the gauge to that at a notch.
    notch_factor = abs(factor) * STRAIN_UNITS[strain_unit] / file_unit_size
    if factor == 1:
        return notch_factor == 1
    return 1 / _MAX_NOTCH_FACTOR < notch_factor < _MAX_NOTCH_FACTOR
