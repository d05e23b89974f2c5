"""Miner's sum, and the equivalent load."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray, one_of, positive_number
from speciate.fatigue.cycles import RESIDUES, tables_of
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import (
    STRAIN_UNITS,
    Model,
    Models,
    StrainLife,
    StressLife,
    one_a_channel,
)
from speciate.fatigue.record import Record, warn_of

_HARMLESS = StressLife(1, gate=np.finfo(float).max)


def damage(signal: Any, model: Models, residue: str = "half") -> Any:
    """Return Miner's sum: a float, or one for each channel of a signal with two dimensions.

    Failure is predicted at 1, unless `model.relative`: then the figure only compares records.

    Parameters
    ----------
    signal : shape (samples,) or (samples, channels). Or its cycles: what `rainflow` or `duty_cycle`
        returns, or a frame or dict with `range`, `count` and perhaps `mean` and `channel`, or with
        other usual names such as `amplitude`. The bins of a matrix stand for their middles.
    model : a `StressLife` or `StrainLife`, or one for each channel. None counts nothing.
    residue : as for `rainflow`.
    """
    if tables := tables_of(signal):
        sums = list(map(cycle_damage, tables.values(), one_a_channel(model, len(tables))))
        return np.array(sums) if isinstance(signal, list) or len(sums) > 1 else sums[0]
    loading = Loading.of(signal, model, residue)
    warn_of(loading.faults)
    totals = loading.total_damage()
    return float(totals[0]) if loading.record.flat else totals


def equivalent_load(signal: Any, slope: Any, cycles: float, residue: str = "half") -> Any:
    """Return the constant range that does the signal's damage in so many `cycles`.

    Parameters
    ----------
    signal, residue : as for `damage`.
    slope : of Basquin's curve: one, or one for each channel.
    cycles : such as the record's length in seconds, for the equivalent load at 1 Hz.

    Examples
    --------
    >>> equivalent_load([0, 10] * 16 + [0], slope=4, cycles=1)
    20.0
    """
    models: Any = list(map(StressLife, slope)) if np.ndim(slope) else StressLife(slope)
    found = load_for(damage(signal, models, residue), np.asarray(slope), cycles)
    return found if np.ndim(found) else float(found)


def load_for(relative_damage: Any, slope: Any, cycles: float) -> Any:
    """Return the equivalent load of a relative damage."""
    return (relative_damage / positive_number("cycles", cycles)) ** (1 / slope)


def cycle_damage(table: NDArray[np.void], model: Model | None) -> float:
    """Return the damage of one of the tables from `by_channel`."""
    ranges, means, counts = table["range"].copy(), np.nan_to_num(table["mean"]), table["count"]
    if model and model.uses_mean and np.isnan(table["mean"]).any():
        raise ValueError("a mean-stress correction needs each cycle's mean")
    _check_levels("a cycle", model, 0, ranges.max(initial=0))
    each = core.cycle_damage((model or _HARMLESS)._curve(), ranges, means)
    total = np.where((ranges > 0) & (counts > 0), each, 0) @ counts
    _require_finite("the table", total)
    return float(total)


def _require_finite(subject: str, damages: Any) -> None:
    if np.isnan(damages).any():
        cause = "has a cycle whose mean stress is at or above the material's strength"
        raise ValueError(f"{subject} {cause}: check its unit and zero")
    if np.isinf(np.sum(damages)):
        raise ValueError(f"{subject} does more damage than a float can hold: check its unit")


@dataclass(frozen=True)
class Loading:
    """A record, the rules by which its damage is counted, and what looks wrong with the two."""

    record: Record
    models: tuple[Model | None, ...]
    residue: str
    spikes: Sequence[Indices]
    faults: tuple[str, ...]
    slopes: tuple[float, ...] = ()
    """At each of these, every counted channel's relative damage is a further row of results."""

    @classmethod
    def of(cls, signal: ArrayLike, model: Models, residue: str) -> "Loading":
        """Check the arguments that `damage`, `analyze` and `edit` share."""
        one_of("residue", residue, RESIDUES)
        record = Record.of(signal)
        models = one_a_channel(model, len(record.values))
        spikes = [
            found if each else found[:0]
            for found, each in zip(record.spikes(), models, strict=True)
        ]
        faults = record.faults(spikes, list(map(bool, models)))
        for channel, (each, whole) in enumerate(zip(models, record.whole, strict=True)):
            span = whole["minimum"], whole["maximum"]
            faults += _check_levels(record.subject(channel), each, *span)
        return cls(record, models, residue, spikes, tuple(faults))

    def total_damage(self) -> FloatArray:
        """Return the damage of each channel."""
        return self.damage([0, self.record.n_samples])[:, 0]

    def damage(self, boundaries: ArrayLike, values: FloatArray | None = None) -> FloatArray:
        """Return the damage of each channel (row) and segment, of the record or of `values`."""
        values = self.record.values if values is None else values
        edges, tables = np.asarray(boundaries, np.uintp), []
        others = [
            [each and StressLife(slope, gate=each.gate) for each in self.models]
            for slope in self.slopes
        ]
        for models in [self.models, *others]:
            curves = [(each or _HARMLESS)._curve() for each in models]
            tables.append(
                table := core.segment_damage(values, curves, self.residue == "repeat", edges)
            )
            for channel in np.flatnonzero(~np.isfinite(table.sum(axis=1))):
                _require_finite(self.record.subject(channel), table[channel])
        return np.vstack(tables) if others else table


def _check_levels(subject: str, model: Model | None, low: float, high: float) -> list[str]:
    """Refuse strains that no part survives; return what looks wrong with the unit or the zero."""
    faults = []
    if isinstance(model, StrainLife):
        zero, unit, material = model.zero or 0.0, STRAIN_UNITS[model.unit], model.material
        size = max(high - zero, zero - low) if model.uses_mean else (high - low) / 2
        if size * unit > material.ductility + material.strength / material.modulus:
            raise ValueError(
                f"{subject} reaches a strain of {100 * size * unit:,.4g}%, which breaks the "
                f"material in one pull: is its unit really {model.unit}?"
            )
        if 0 < (high - low) * unit < 1e-6:
            faults.append(f"{subject} spans under one microstrain: is its unit {model.unit}?")
    if model and model.uses_mean and model.zero is None and max(low, -high) > high - low > 0:
        faults.append(
            f"{subject} stays far from 0 ({low:.4g} to {high:.4g}), which the mean-stress "
            "correction takes as a standing load. If it is an offset of the gauge, give the "
            "reading at no load as zero; if not, give a zero of 0"
        )
    return faults
