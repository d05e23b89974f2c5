"""Damage models: the stress-life (S-N) and strain-life curves that give a cycle's damage."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass, fields
from typing import TypeAlias

from speciate._core import fatigue as core
from speciate._messages import counted, in_command, option_name
from speciate._validation import check_choice, check_positive, check_real
from speciate.fatigue.materials import Material, find_material

MAX_SLOPE = 100
STRAIN_UNITS = {"strain": 1.0, "percent": 1e-2, "microstrain": 1e-6}  # each unit's size in m/m
CORRECTIONS = {None: "Coffin-Manson", "morrow": "Morrow", "swt": "Smith-Watson-Topper"}


@dataclass(frozen=True)
class StressLife:
    """An S-N curve: one cycle's damage is `(range / reference_range)**slope / reference_cycles`.

    With only a slope, the damage is *relative*: the sum of count * range**slope, which compares
    records of one channel and predicts no life. All values are in the unit of the signal.

    Attributes
    ----------
    slope : Basquin's exponent, such as 3 for welds or 5 for smooth steel parts.
    reference_range : a range (twice the amplitude) on the curve, at or above any knee.
    reference_cycles : the number of cycles to failure at `reference_range`.
    knee_cycles : the number of cycles to failure at which the slope changes.
    slope_after_knee : the slope for ranges below the knee. The default is Haibach's
        `2 * slope - 1`, and `math.inf` gives an endurance limit.
    ultimate_strength : if given, Goodman's correction is applied to cycles with a tensile mean.
    zero : the reading at no load, if it is not 0. Only Goodman's correction depends on it.
    cutoff_cycles : cycles with a longer life than this do no damage. Eurocode 3 uses 1e8.
    gate : ranges below this are treated as noise, and are not counted.
    """

    slope: float
    _: KW_ONLY
    reference_range: float | None = None
    reference_cycles: float | None = None
    knee_cycles: float | None = None
    slope_after_knee: float | None = None
    ultimate_strength: float | None = None
    zero: float | None = None
    cutoff_cycles: float | None = None
    gate: float = 0.0

    def __post_init__(self) -> None:
        names = {field.name: option_name(field.name) for field in fields(self)}
        if in_command():  # One option takes both numbers.
            flag = option_name("reference_range")
            names["reference_range"] = f"{flag}'s range"
            names["reference_cycles"] = f"{flag}'s number of cycles"
        reference = f"{names['reference_range']} and {names['reference_cycles']}"
        check_real(names["slope"], self.slope, low=1, high=MAX_SLOPE)
        for field in ("reference_range", "reference_cycles", "knee_cycles", "ultimate_strength"):
            if getattr(self, field) is not None:
                check_positive(names[field], getattr(self, field))
        if (self.reference_range is None) != (self.reference_cycles is None):
            raise ValueError(f"{reference} must be given together.")
        for field in ("knee_cycles", "cutoff_cycles"):
            if getattr(self, field) is not None and self.reference_cycles is None:
                raise ValueError(f"{names[field]} needs {reference}.")
        if self.slope_after_knee is not None and self.knee_cycles is None:
            raise ValueError(f"{names['slope_after_knee']} needs {names['knee_cycles']}.")
        if self.zero is not None:
            check_real(names["zero"], self.zero)
        lower_limits = {
            "knee_cycles": "reference_cycles",
            "cutoff_cycles": "knee_cycles" if self.knee_cycles else "reference_cycles",
        }
        if self.slope_after_knee != math.inf:
            lower_limits["slope_after_knee"] = "slope"
        for field, limit_field in lower_limits.items():
            value, limit = getattr(self, field), getattr(self, limit_field)
            if value is not None and check_real(names[field], value) < limit:
                raise ValueError(
                    f"{names[field]} must be at least {float(limit):,.10g}, which is "
                    f"{names[limit_field]}, but got {float(value):,.10g}."
                )
        check_real(names["gate"], self.gate, low=0)

    @property
    def relative(self) -> bool:
        """Whether the damage is relative: it compares records, and predicts no life."""
        return self.reference_range is None

    @property
    def uses_mean(self) -> bool:
        """Whether a cycle's mean changes its damage."""
        return self.ultimate_strength is not None

    def __str__(self) -> str:
        parts = [f"stress-life, slope {self.slope:g}"]
        if not self.relative:
            parts.append(f"a range of {self.reference_range:g} at {self.reference_cycles:g} cycles")
        if self.knee_cycles is not None:
            parts.append(f"knee at {self.knee_cycles:g} cycles")
        if self.cutoff_cycles is not None:
            parts.append(f"cutoff at {self.cutoff_cycles:g} cycles")
        if self.uses_mean:
            parts.append("Goodman")
        if self.gate:
            parts.append(f"gate {self.gate:g}")
        if self.relative:
            parts.append("relative damage")
        return ", ".join(parts)

    def _core_model(self) -> core.DamageModel:
        """Return the curve for the Rust core. Without a knee, the reference point serves as one."""
        cycles = self.reference_cycles or 1.0  # Without a reference, a range of 1 lasts 1 cycle.
        knee_cycles = self.knee_cycles or cycles
        knee_range = (self.reference_range or 1.0) * (cycles / knee_cycles) ** (1 / self.slope)
        lower_slope = self.slope
        if self.knee_cycles:
            lower_slope = self.slope_after_knee or 2 * self.slope - 1  # Haibach's rule
        cutoff_range = 0.0
        if self.cutoff_cycles:
            cutoff_range = knee_range * (knee_cycles / self.cutoff_cycles) ** (1 / lower_slope)
        return core.stress_life(
            knee=(knee_range, 1 / knee_cycles),  # the range, and its damage per cycle
            slopes=(self.slope, lower_slope),
            cutoff_range=cutoff_range,
            ultimate_strength=self.ultimate_strength or math.inf,  # inf turns Goodman's rule off.
            zero=self.zero or 0.0,
            gate=self.gate,
        )


@dataclass(frozen=True, init=False)
class StrainLife:
    """A strain-life curve (the local strain approach), for a signal of measured strain.

    Attributes
    ----------
    material : a `Material`, or a name in `MATERIALS`.
    correction : the mean-stress correction: "morrow", "swt" (Smith-Watson-Topper), or None for the
        plain Coffin-Manson curve.
    unit : "microstrain", "percent" or "strain". It is required, because a guess could be wrong by
        a factor of a million.
    zero : the gauge's reading at no load, if it is not 0. Only the corrections depend on it.
    gate : ranges below this are treated as noise, and are not counted.
    """

    material: Material
    correction: str | None
    unit: str
    zero: float | None
    gate: float = 0.0

    def __init__(
        self,
        material: str | Material,
        correction: str | None = None,
        unit: str | None = None,
        zero: float | None = None,
        gate: float = 0.0,
    ) -> None:
        correction = correction.lower() if isinstance(correction, str) else correction
        unit = unit.lower() if isinstance(unit, str) else unit
        if correction in ("none", "coffin-manson"):
            correction = None
        check_choice(option_name("correction"), correction, tuple(CORRECTIONS))
        check_choice(option_name("unit"), unit, tuple(STRAIN_UNITS))
        if zero is not None:
            check_real(option_name("zero"), zero)
        material = material if isinstance(material, Material) else find_material(material)
        gate = check_real(option_name("gate"), gate, low=0)
        # The dataclass is frozen, so its attributes cannot be assigned directly.
        vars(self).update(material=material, correction=correction, unit=unit, zero=zero, gate=gate)

    @property
    def relative(self) -> bool:
        """Always False: the damage is absolute, and reaches 1 when a crack starts."""
        return False

    @property
    def uses_mean(self) -> bool:
        """Whether a cycle's mean changes its damage."""
        return self.correction is not None

    def __str__(self) -> str:
        text = f"strain-life, {self.material.name}, {CORRECTIONS[self.correction]}, {self.unit}"
        return f"{text}, gate {self.gate:g}" if self.gate else text

    def _core_model(self) -> core.DamageModel:
        constants = astuple(self.material)[:7]  # without the name
        unit = STRAIN_UNITS[self.unit]
        return core.strain_life(constants, self.correction, unit, self.zero or 0.0, self.gate)


DamageModel: TypeAlias = StressLife | StrainLife
#: One model for all channels, or one per channel. None marks a channel that is not counted.
DamageModels: TypeAlias = DamageModel | Sequence[DamageModel | None]


def models_per_channel(model: DamageModels, n_channels: int) -> tuple[DamageModel | None, ...]:
    """Check the `model` argument, and return one model (or None) for each channel."""
    models = tuple(model) if isinstance(model, Sequence) else (model,) * n_channels
    if not (any(models) and all(isinstance(item, DamageModel | None) for item in models)):
        raise ValueError(f"model must be a StressLife, StrainLife or list of them, not {model!r}.")
    if len(models) != n_channels:
        found = f"{counted(len(models), 'model')} for {counted(n_channels, 'channel')}"
        raise ValueError(f"Expected one model per channel, but got {found}.")
    return models


def models_at_slope(models: Sequence[DamageModel | None], slope: float) -> list[StressLife | None]:
    """Replace each model with a relative S-N curve that has this slope and the same gate."""
    return [StressLife(slope, gate=model.gate) if model else None for model in models]


def describe_models(models: Sequence[DamageModel | None]) -> str:
    """Return the descriptions of the distinct models, separated by semicolons."""
    return "; ".join(dict.fromkeys(str(model) for model in models if model))
