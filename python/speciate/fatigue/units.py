"""What a channel's unit, or else its name, says that it measures."""

import re

from speciate._labels import folded, parted, unit_in

_MICRO, _STRAIN = (
    "(micro|u|\N{GREEK SMALL LETTER MU})",
    "(strains?|e|\N{GREEK SMALL LETTER EPSILON})",
)
_STRAINS = {
    rf"{_MICRO} ?({_STRAIN}|m/m|in/in)": 1e-6,
    rf"(m|milli){_STRAIN}|mm/m|\N{{PER MILLE SIGN}}": 1e-3,
    "percent|%|% strain": 1e-2,
    "m/m|mm/mm|in/in": 1.0,
}
_QUANTITIES = {
    "strain": "|".join([*_STRAINS, _STRAIN, f"{_MICRO}m"]),  # the last two are written for any size
    "acceleration": r"m?g('?s|n)?|gal|([cm]?m|in|ft)/s(ec)?(\^?2|\*\*2|/s(ec)?)|m ?s\^?-2",
    "reading": rf"(m|{_MICRO})?[va](/v)?|volts?|counts?|lsb|ohms?",
    "other": r"m?m|in|deg|rad|([km]|da)?n([ *.·⋅-]?m+)?|[kmg]?pa|n/mm.*|[kp]si|bar|"
    r"(lbf?|kips?)([ *.·-]?(ft|in))?|(ft|in)[ *.·-]?lbf?|"
    r"(°|deg ?)[cf]?|k|km/h|kph|mph|([cm]?m|deg|rad|°)/s|rpm|1/min|k?hz|k?w|kg|t|km",
}
_ACCELERATION = (
    r"(.* )?((acc|accel)[xyz\d]*|acceleration\d*|accelerometer|beschleunigung|a ?[xyz])( .*)?"
)


def quantity_of(unit: str) -> str | None:
    """Return one of `_QUANTITIES`, or None if the unit is not known."""
    word = folded(unit)
    return next((name for name, units in _QUANTITIES.items() if re.fullmatch(units, word)), None)


def strain_in(unit: str) -> float | None:
    """Return the strain that one of a unit stands for, or None if it names no one size."""
    word = folded(unit)
    return next((size for units, size in _STRAINS.items() if re.fullmatch(units, word)), None)


def is_acceleration(name: object, unit: str = "") -> bool | None:
    """Say whether a channel is an acceleration, or return None if its label leaves that open."""
    quantity = quantity_of(unit or unit_in(str(name)))
    if quantity and quantity != "reading":
        return quantity == "acceleration"
    return True if re.fullmatch(_ACCELERATION, parted(name)) else None
