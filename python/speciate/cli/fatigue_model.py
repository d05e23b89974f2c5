"""The options of `speciate fatigue` that describe a life curve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress, cycle
from typing import TYPE_CHECKING, Any

import click

from speciate.cli.options import combined_options

if TYPE_CHECKING:
    from speciate.fatigue.models import DamageModel

_STRESS_ONLY = ("reference", "knee", "slope_after_knee", "cutoff", "ultimate")
_STRAIN_ONLY = ("unit", "correction")
_STRAIN_UNITS = ("microstrain", "percent", "strain")
# A scale factor may also stand for a notch, but none multiplies or divides a strain by more.
_MOST_NOTCH = 30


def numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    """Read an option such as `3,5`."""
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not numbers with commas between") from None


#: Add the options of the curves.
model_options = combined_options(
    click.option(
        "--slope",
        callback=numbers,
        metavar="M[,M...]",
        help="Stress-life with this slope, or one a channel. Alone it gives relative damage.",
    ),
    click.option(
        "--reference",
        type=(float, float),
        metavar="RANGE CYCLES",
        help="A point on the stress-life curve, which makes damage absolute.",
    ),
    click.option("--knee", type=float, metavar="CYCLES", help="Where the slope changes."),
    click.option(
        "--slope-after-knee",
        type=float,
        metavar="M",
        help="inf is an endurance limit.  [default: 2 x slope - 1]",
    ),
    click.option("--cutoff", type=float, metavar="CYCLES", help="Longer lives do no damage."),
    click.option("--ultimate", type=float, metavar="STRENGTH", help="Apply Goodman's correction."),
    click.option(
        "--material",
        metavar="NAME",
        help="Strain-life for 'SAE 1045', 'SAE 1005', Man-Ten or RQC-100.",
    ),
    click.option(
        "--constants",
        callback=numbers,
        metavar="E,SF,B,EF,C,K,N",
        help="Strain-life with your own constants; E, SF and K in one unit.",
    ),
    click.option(
        "--unit",
        type=click.Choice(_STRAIN_UNITS, case_sensitive=False),
        help="The unit of the strain. Strain-life needs it.",
    ),
    click.option(
        "--correction",
        type=click.Choice(["none", "morrow", "swt"], case_sensitive=False),
        help="Strain-life's mean-stress correction.  [default: none]",
    ),
    click.option(
        "--zero",
        callback=numbers,
        metavar="X[,X...]",
        help="The file's reading at no load, or one a channel, for a mean-stress correction.",
    ),
    click.option(
        "--gate", callback=numbers, metavar="X[,X...]", help="Smaller ranges are not counted."
    ),
)


def check_model_options(given: dict[str, Any]) -> None:
    """Refuse options that describe no curve, or two, before the file is read."""
    kinds = [name for name in ("slope", "material", "constants") if given[name] is not None]
    if len(kinds) != 1:
        raise click.UsageError(
            "give one life curve: --slope M (such as 5), or --material NAME or --constants with "
            "--unit"
        )
    for name in _STRAIN_ONLY if kinds == ["slope"] else _STRESS_ONLY:
        if given[name] is not None:
            raise click.UsageError(f"--{name.replace('_', '-')} does not go with --{kinds[0]}")
    if kinds != ["slope"] and given["unit"] is None:
        raise click.UsageError(f"--{kinds[0]} needs --unit: {', '.join(_STRAIN_UNITS)}")
    if given["constants"] and len(given["constants"]) != 7:
        raise click.UsageError("--constants takes seven numbers: E,SF,B,EF,C,K,N")
    for name, needed in {
        "knee": "reference",
        "cutoff": "reference",
        "slope_after_knee": "knee",
    }.items():
        if given[name] is not None and given[needed] is None:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --{needed}")


def one_a_channel(given: dict[str, Any], name: str, counted: Sequence[bool]) -> list[Any]:
    """Return an option's value for each channel. It may list all, or the counted ones."""
    values = given[name] or [None]
    if len(values) == len(counted):
        values = list(compress(values, counted))
    if len(values) not in (1, sum(counted)):
        option = name.replace("_", "-")
        raise click.UsageError(f"--{option} has {len(values)} values, for {sum(counted)} channels")
    each = cycle(values)
    return [next(each) if counts else None for counts in counted]


def scale_factors(given: dict[str, Any], counted: Sequence[bool]) -> list[float]:
    """Return each channel's `--scale-factor`."""
    found = [
        1.0 if each is None else each for each in one_a_channel(given, "scale_factor", counted)
    ]
    if not all(each and math.isfinite(each) for each in found):
        raise ValueError("--scale-factor must be finite, and not 0")
    return found


def _is_strain(unit: str, factor: float, wanted: str) -> bool:
    """Say whether a channel in `unit`, times a `factor`, can be a strain in the `wanted` unit."""
    from speciate.fatigue.models import STRAIN_UNITS
    from speciate.fatigue.units import quantity_of, strain_per_unit

    if (size := strain_per_unit(unit)) is None:
        return factor != 1 or quantity_of(unit) in (None, "strain")
    notch = abs(factor) * STRAIN_UNITS[wanted] / size
    return notch == 1 if factor == 1 else 1 / _MOST_NOTCH < notch < _MOST_NOTCH


def build_models(
    given: dict[str, Any], names: Sequence[str], units: Sequence[str], counted: Sequence[bool]
) -> list[DamageModel | None]:
    """Return the model that the options describe, for each channel that is counted.

    It is for the scaled channel, but `units` are the file's.
    """
    from speciate.fatigue import Material, StrainLife, StressLife

    def build(name: str, unit: str, factor: float, slope: Any, zero: Any, gate: Any) -> DamageModel:
        zero = zero and zero * factor
        if slope is not None:
            reference_range, reference_cycles = given["reference"] or (None, None)
            return StressLife(
                slope,
                reference_range=reference_range,
                reference_cycles=reference_cycles,
                knee_cycles=given["knee"],
                slope_after_knee=given["slope_after_knee"],
                cutoff_cycles=given["cutoff"],
                ultimate_strength=given["ultimate"],
                zero=zero,
                gate=gate or 0,
            )
        if not _is_strain(unit, factor, given["unit"]):
            scaled = f" (times {factor:g})" * (factor != 1)
            raise ValueError(
                f"the file has {name!r} in {unit}{scaled}, but --unit is {given['unit']}; "
                "--channels or --uncounted leaves a channel out, and --scale-factor converts it"
            )
        material = Material(*given["constants"]) if given["constants"] else given["material"]
        return StrainLife(material, given["correction"], given["unit"], zero, gate or 0)

    options = (one_a_channel(given, name, counted) for name in ("slope", "zero", "gate"))
    rows = zip(counted, names, units, scale_factors(given, counted), *options, strict=True)
    return [build(*row) if counts else None for counts, *row in rows]
