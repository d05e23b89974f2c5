"""Fatigue damage by Miner's rule, and the damage-equivalent load."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._messages import option
from speciate._validation import FloatArray, check_choice, check_positive
from speciate.fatigue.cycle_tables import parse_cycle_tables
from speciate.fatigue.cycles import RESIDUES
from speciate.fatigue.faults import Indices, spike_indices
from speciate.fatigue.models import (
    STRAIN_UNITS,
    DamageModel,
    DamageModels,
    StrainLife,
    StressLife,
    models_at_slope,
    models_per_channel,
)
from speciate.fatigue.record import LoadRecord, issue_warnings

_NO_DAMAGE = StressLife(slope=1, gate=np.finfo(float).max)  # for a channel that is not counted


def damage(signal: Any, model: DamageModels, residue: str = "half") -> Any:
    """Return the damage by Miner's rule: a float, or one value per channel of a 2-D signal.

    Failure is predicted at a damage of 1. If `model.relative` is True, the damage predicts no life
    and only compares records.

    Parameters
    ----------
    signal : shape (n_samples,) or (n_samples, n_channels), or a table of cycles. A table is the
        result of `rainflow` or `duty_cycle`, or a DataFrame or dict with the columns `range`,
        `count` and optionally `mean` and `channel`. Other common names, such as `amplitude`, are
        recognised too. Each bin of a rainflow matrix is counted at its midpoint.
    model : a `StressLife` or `StrainLife`, or one per channel. A channel with None is not counted.
    residue : "half" or "repeat"; see `rainflow`.
    """
    if tables := parse_cycle_tables(signal):
        sums = list(map(table_damage, tables.values(), models_per_channel(model, len(tables))))
        return np.array(sums) if isinstance(signal, list) or len(sums) > 1 else sums[0]
    case = LoadCase.checked(signal, model, residue)
    issue_warnings(case.warnings)
    return case.record.per_channel(case.total_damage())


def equivalent_load(signal: Any, slope: Any, cycles: float, residue: str = "half") -> Any:
    """Return the constant load range that does the same damage as `signal` in `cycles` cycles.

    Parameters
    ----------
    signal, residue : as for `damage`.
    slope : the slope of the S-N curve (Basquin's exponent): one number, or one per channel.
    cycles : the number of equivalent cycles. The record's length in seconds gives the load at 1 Hz.

    Examples
    --------
    >>> equivalent_load([0, 10] * 16 + [0], slope=4, cycles=1)
    20.0
    """
    models: DamageModels = list(map(StressLife, slope)) if np.ndim(slope) else StressLife(slope)
    damage_per_cycle = damage(signal, models, residue) / check_positive("cycles", cycles)
    load = damage_per_cycle ** (1 / np.asarray(slope))
    return load if np.ndim(load) else float(load)


def table_damage(table: NDArray[np.void], model: DamageModel | None) -> float:
    """Return Miner's sum for one channel's table of cycles, whose dtype is `CYCLE`."""
    ranges, means, counts = table["range"].copy(), np.nan_to_num(table["mean"]), table["count"]
    if model and model.uses_mean and np.isnan(table["mean"]).any():
        raise ValueError(
            "A mean-stress correction needs each cycle's mean, but the table has cycles without "
            'one. Give every mean in a column named "mean".'
        )
    _check_unit_and_zero("A cycle", model, low=0, high=ranges.max(initial=0))  # for its errors only
    per_cycle = core.cycle_damage((model or _NO_DAMAGE)._core_model(), ranges, means)
    total = np.where((ranges > 0) & (counts > 0), per_cycle, 0) @ counts
    _require_finite_damage("The table", total, model)
    return float(total)


def _require_finite_damage(subject: str, damages: ArrayLike, model: DamageModel | None) -> None:
    """Raise a ValueError if a damage overflowed, or is NaN (a mean stress above the strength)."""
    if np.isnan(damages).any():
        strength = "the material's strength"
        if isinstance(model, StressLife):
            strength = option("ultimate_strength", model.ultimate_strength)
        raise ValueError(
            f"{subject} has a cycle whose mean stress is at or above {strength}. "
            f"Check the unit of the values, and the reading at no load ({option('zero')})."
        )
    if np.isinf(np.sum(damages)):
        raise ValueError(f"{subject} has a damage too large for a float. Check the values' unit.")


@dataclass(frozen=True)
class LoadCase:
    """A load record with each channel's damage model, the residue rule, and any warnings."""

    record: LoadRecord
    models: tuple[DamageModel | None, ...]
    residue: str
    spikes: Sequence[Indices]
    warnings: tuple[str, ...]
    extra_slopes: tuple[float, ...] = ()  # further S-N slopes, for `segment_damage`

    @classmethod
    def checked(cls, signal: ArrayLike, model: DamageModels, residue: str) -> "LoadCase":
        """Check the arguments that `damage`, `analyze` and `edit` share, and collect warnings."""
        check_choice("residue", residue, RESIDUES)
        record = LoadRecord.checked(signal)
        models = models_per_channel(model, len(record.values))
        spikes = [
            spike_indices(samples, stats) if model else np.empty(0, np.intp)
            for samples, stats, model in zip(record.values, record.statistics, models, strict=True)
        ]
        warnings = record.fault_warnings(spikes, is_counted=list(map(bool, models)))
        for channel, stats in enumerate(record.statistics):
            low, high = stats["minimum"], stats["maximum"]
            warnings += _check_unit_and_zero(record.subject(channel), models[channel], low, high)
        return cls(record, models, residue, spikes, tuple(warnings))

    def total_damage(self) -> FloatArray:
        """Return the damage of each whole channel."""
        return self.segment_damage([0, self.record.n_samples])[:, 0]

    def segment_damage(self, boundaries: ArrayLike, values: FloatArray | None = None) -> FloatArray:
        """Return the damage in each segment (column) of the record, or of `values` if given.

        The rows are the channels under their own models, then again at each extra S-N slope.
        """
        values = self.record.values if values is None else values
        edges = np.asarray(boundaries, np.uintp)
        extra_models = [models_at_slope(self.models, slope) for slope in self.extra_slopes]
        tables = []
        for models in [self.models, *extra_models]:
            core_models = [(model or _NO_DAMAGE)._core_model() for model in models]
            table = core.segment_damage(values, core_models, self.residue == "repeat", edges)
            for channel in np.flatnonzero(~np.isfinite(table.sum(axis=1))).tolist():
                _require_finite_damage(
                    self.record.subject(channel), table[channel], models[channel]
                )
            tables.append(table)
        return np.vstack(tables) if extra_models else tables[0]


def _check_unit_and_zero(
    subject: str, model: DamageModel | None, low: float, high: float
) -> list[str]:
    """Check that values from `low` to `high` are plausible for the model's unit and zero.

    Raise a ValueError for a strain that breaks the material at once. Otherwise, return warnings.
    """
    warnings = []
    if isinstance(model, StrainLife):
        zero, unit_size, material = model.zero or 0.0, STRAIN_UNITS[model.unit], model.material
        peak = max(high - zero, zero - low) if model.uses_mean else (high - low) / 2
        unit_advice = f"Check that {option('unit', model.unit)} is correct."
        if peak * unit_size > material.ductility + material.strength / material.modulus:
            raise ValueError(
                f"{subject} reaches a strain of {100 * peak * unit_size:,.4g}%, which would "
                f"break the material the first time it is loaded. {unit_advice}"
            )
        if 0 < (high - low) * unit_size < 1e-6:
            warnings.append(
                f"{subject} varies by less than one microstrain, which is too little for a real "
                f"load. {unit_advice}"
            )
    if model and model.uses_mean and model.zero is None and max(low, -high) > high - low > 0:
        warnings.append(
            f"{subject} stays far from 0 ({low:.4g} to {high:.4g}), and the mean-stress correction "
            "treats that as a static load. If it is an offset of the gauge, pass the reading at no "
            f"load with {option('zero')}. If the load is real, pass {option('zero', 0)}."
        )
    return warnings
