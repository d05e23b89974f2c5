"""Material constants for strain-life analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType

from speciate._messages import in_command, option_name
from speciate._validation import check_positive, check_real


@dataclass(frozen=True)
class Material:
    """The constants of a strain-life curve and a cyclic stress-strain curve.

    Give `modulus`, `strength` and `cyclic_strength` in the same unit, such as MPa.

    Attributes
    ----------
    modulus : Young's modulus, E.
    strength : the fatigue strength coefficient, sf'.
    strength_exponent : the fatigue strength exponent (Basquin's), b, which is negative.
    ductility : the fatigue ductility coefficient, ef'.
    ductility_exponent : the fatigue ductility exponent (Coffin's), c, which is negative.
    cyclic_strength : the cyclic strength coefficient, K'.
    hardening_exponent : the cyclic hardening exponent, n'.
    name : the material's name in reports.
    """

    modulus: float
    strength: float
    strength_exponent: float
    ductility: float
    ductility_exponent: float
    cyclic_strength: float
    hardening_exponent: float
    name: str = "own constants"

    def __post_init__(self) -> None:
        names = {field.name: field.name for field in fields(self)}
        if in_command():  # One option takes all constants, and its help gives them these symbols.
            for field, symbol in zip(names, ("E", "SF", "B", "EF", "C", "K", "N"), strict=False):
                names[field] = f"{symbol} in {option_name('constants')}"
        for field in ("modulus", "strength", "ductility", "cyclic_strength"):
            check_positive(names[field], getattr(self, field))
        for field in ("strength_exponent", "ductility_exponent"):
            check_real(names[field], getattr(self, field), -2, -0.001)
        check_real(names["hardening_exponent"], self.hardening_exponent, 0.001, 1)
        if self.modulus <= max(self.strength, self.cyclic_strength):
            raise ValueError(
                "Young's modulus must be far above both strength coefficients, but got "
                f"{self.modulus:g}. Give all three in the same unit: 206 GPa is 206000 MPa."
            )


_STEELS = (  # E, sf', b, ef', c, K', n', in the order of the usual tables
    Material(206_000, 948, -0.092, 0.26, -0.445, 1258, 0.208, "SAE 1045"),
    Material(207_000, 886, -0.14, 0.28, -0.50, 1240, 0.27, "SAE 1005"),
    Material(203_000, 915, -0.095, 0.26, -0.47, 1200.6, 0.20, "Man-Ten"),
    Material(203_000, 1160, -0.075, 1.06, -0.75, 1131.6, 0.10, "RQC-100"),
)
MATERIALS: Mapping[str, Material] = MappingProxyType({steel.name: steel for steel in _STEELS})
"""Typical constants of four steels, in MPa. Sources differ: use your own test data for design."""


def find_material(name: object) -> Material:
    """Return the built-in material with this name, ignoring letter case, spaces and hyphens."""
    for material in MATERIALS.values():
        if _lookup_key(material.name) == _lookup_key(str(name)):
            return material
    custom = option_name("constants") if in_command() else "a Material"
    raise ValueError(f"Unknown material {name!r}. Use {', '.join(MATERIALS)}, or pass {custom}.")


def _lookup_key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
