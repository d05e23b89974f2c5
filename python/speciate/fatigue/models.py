"""Life curves: how much damage one cycle does."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from typing import TypeAlias

from speciate._core import fatigue as core
from speciate._validation import one_of, positive_number, real_number
from speciate.fatigue.materials import Material, find_material

STRAIN_UNITS = {"strain": 1.0, "percent": 1e-2, "microstrain": 1e-6}
CORRECTIONS = {None: "Coffin-Manson", "morrow": "Morrow", "swt": "Smith-Watson-Topper"}


@dataclass(frozen=True)
class StressLife:
    """Basquin's curve: a cycle does `(range / reference_range)**slope / reference_cycles`.

    With only a slope, damage is *relative*: the sum of count x range**slope, which compares
    records of one channel and predicts no life. Values are in the signal's own unit.

    Attributes
    ----------
    slope : the exponent, such as 3 for welds or 5 for smooth steel parts.
    reference_range : a range (twice the amplitude) on the curve, above any knee.
    reference_cycles : the life at that range.
    knee_cycles : the life at which the slope changes.
    slope_after_knee : the slope for smaller ranges: by default Haibach's `2 * slope - 1`.
        `math.inf` is an endurance limit.
    ultimate_strength : turns on Goodman's correction, for tensile means only.
    zero : the reading at no load, if it is not 0. Only Goodman's correction depends on it.
    cutoff_cycles : cycles with a longer life do no damage, as beyond 1e8 in Eurocode 3.
    gate : smaller ranges are noise, and are not counted.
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
        positive_number("slope", self.slope)
        real_number("slope", self.slope, 1, 100)
        for name in ("reference_range", "reference_cycles", "knee_cycles", "ultimate_strength"):
            if getattr(self, name) is not None:
                positive_number(name, getattr(self, name))
        if (self.reference_range is None) != (self.reference_cycles is None):
            raise ValueError("give reference_range and reference_cycles together")
        if self.knee_cycles is not None and self.knee_cycles < (self.reference_cycles or math.inf):
            raise ValueError("a knee needs reference_range and reference_cycles at or above it")
        if self.slope_after_knee is not None and self.knee_cycles is None:
            raise ValueError("slope_after_knee needs knee_cycles")
        if self.slope_after_knee not in (None, math.inf):
            real_number("slope_after_knee", self.slope_after_knee, self.slope)
        if self.zero is not None:
            real_number("zero", self.zero)
        if self.cutoff_cycles is not None:
            if self.reference_cycles is None:
                raise ValueError("a cut-off needs reference_range and reference_cycles")
            real_number(
                "cutoff_cycles", self.cutoff_cycles, self.knee_cycles or self.reference_cycles
            )
        real_number("gate", self.gate, 0)

    @property
    def relative(self) -> bool:
        """Whether damage only compares records, rather than reaching 1 at failure."""
        return self.reference_range is None

    @property
    def uses_mean(self) -> bool:
        """Whether a cycle's mean changes its damage."""
        return self.ultimate_strength is not None

    def __str__(self) -> str:
        parts = [f"stress-life, slope {self.slope:g}"]
        if self.knee_cycles is not None:
            parts.append(f"knee at {self.knee_cycles:g} cycles")
        if self.cutoff_cycles is not None:
            parts.append(f"cut-off at {self.cutoff_cycles:g} cycles")
        parts += ["Goodman"] * self.uses_mean + [f"gate {self.gate:g}"] * bool(self.gate)
        return ", ".join([*parts, "relative damage"] if self.relative else parts)

    def _curve(self) -> core.Model:
        cycles = self.reference_cycles or 1.0
        knee_cycles = self.knee_cycles or cycles
        lower = (self.slope_after_knee or 2 * self.slope - 1) if self.knee_cycles else self.slope
        knee = (self.reference_range or 1.0) * (cycles / knee_cycles) ** (1 / self.slope)
        cutoff = (
            knee * (knee_cycles / self.cutoff_cycles) ** (1 / lower) if self.cutoff_cycles else 0
        )
        ultimate, zero = self.ultimate_strength or math.inf, self.zero or 0.0
        return core.stress_life(
            (knee, 1 / knee_cycles), (self.slope, lower), cutoff, ultimate, zero, self.gate
        )


@dataclass(frozen=True, init=False)
class StrainLife:
    """The local strain approach, for a signal of measured strain.

    Attributes
    ----------
    material : a `Material`, or a name in `MATERIALS`.
    correction : for mean stress: None (Coffin-Manson), "morrow" or "swt" (Smith-Watson-Topper).
    unit : "microstrain", "percent" or "strain". It has no default, as a guess could be wrong by
        a factor of a million.
    zero : the gauge's reading at no load, if it is not 0. Only the corrections depend on it.
    gate : smaller ranges are noise, and are not counted.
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
        correction, unit = (w.lower() if isinstance(w, str) else w for w in (correction, unit))
        if correction in ("none", "coffin-manson"):
            correction = None
        one_of("correction", correction, tuple(CORRECTIONS))
        one_of("the strain's unit", unit, tuple(STRAIN_UNITS))
        if zero is not None:
            real_number("zero", zero)
        constants = material if isinstance(material, Material) else find_material(material)
        vars(self).update(material=constants, correction=correction, unit=unit, zero=zero)
        vars(self).update(gate=real_number("gate", gate, 0))

    @property
    def relative(self) -> bool:
        """Always False: damage reaches 1 when a crack starts."""
        return False

    @property
    def uses_mean(self) -> bool:
        """Whether a cycle's mean changes its damage."""
        return self.correction is not None

    def __str__(self) -> str:
        words = f"strain-life, {self.material.name}, {CORRECTIONS[self.correction]}, {self.unit}"
        return words + f", gate {self.gate:g}" * bool(self.gate)

    def _curve(self) -> core.Model:
        constants = astuple(self.material)[:7]
        unit = STRAIN_UNITS[self.unit]
        return core.strain_life(constants, self.correction, unit, self.zero or 0.0, self.gate)


Model: TypeAlias = StressLife | StrainLife
Models: TypeAlias = Model | Sequence[Model | None]


def one_a_channel(model: Models, n_channels: int) -> tuple[Model | None, ...]:
    """Return a model for each channel, from one or from a sequence. None is not counted."""
    models = tuple(model) if isinstance(model, Sequence) else (model,) * n_channels
    if not (any(models) and all(isinstance(each, Model | None) for each in models)):
        raise ValueError(f"model must be a StressLife, a StrainLife or a list of them: {model!r}")
    if len(models) != n_channels:
        raise ValueError(f"there are {len(models)} models for {n_channels} channels")
    return models


def describe(models: Sequence[Model | None]) -> str:
    """Return the models in words, each once."""
    return "; ".join(dict.fromkeys(map(str, filter(None, models))))
