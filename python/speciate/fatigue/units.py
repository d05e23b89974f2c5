"""Detection of the physical quantity that a channel measures, from its unit or its name."""

import re

from speciate._labels import name_words, normalise_name, unit_in_name

_MICRO = "(micro|u|\N{GREEK SMALL LETTER MU})"
_STRAIN = "(strains?|e|\N{GREEK SMALL LETTER EPSILON})"
#: Patterns for units of strain, each with the size of that unit in m/m.
_STRAIN_SIZES = {
    rf"{_MICRO} ?({_STRAIN}|m/m|in/in)": 1e-6,
    rf"(m|milli){_STRAIN}|mm/m|\N{{PER MILLE SIGN}}": 1e-3,
    "percent|%|% strain": 1e-2,
    "m/m|mm/mm|in/in": 1.0,
}
_UNIT_PATTERNS = {
    # Files use the last two for strain in any unit, so they have no size in _STRAIN_SIZES.
    "strain": "|".join([*_STRAIN_SIZES, _STRAIN, f"{_MICRO}m"]),
    "acceleration": r"m?g('?s|n)?|gal|([cm]?m|in|ft)/s(ec)?(\^?2|\*\*2|/s(ec)?)|m ?s\^?-2",
    "sensor output": rf"(m|{_MICRO})?[va](/v)?|volts?|counts?|lsb|ohms?",
    "other": r"m?m|in|deg|rad|([km]|da)?n([ *.·⋅-]?m+)?|[kmg]?pa|n/mm.*|[kp]si|bar|"
    r"(lbf?|kips?)([ *.·-]?(ft|in))?|(ft|in)[ *.·-]?lbf?|"
    r"(°|deg ?)[cf]?|k|km/h|kph|mph|([cm]?m|deg|rad|°)/s|rpm|1/min|k?hz|k?w|kg|t|km",
}
_ACCELERATION_NAME = (
    r"(.* )?((acc|accel)[xyz\d]*|acceleration\d*|accelerometer|beschleunigung|a ?[xyz])( .*)?"
)


def quantity_of(unit: str) -> str | None:
    """Return "strain", "acceleration", "sensor output" or "other", or None for an unknown unit."""
    text = normalise_name(unit)
    return next((name for name, units in _UNIT_PATTERNS.items() if re.fullmatch(units, text)), None)


def strain_per_unit(unit: str) -> float | None:
    """Return the size of a strain unit in m/m (1e-6 for microstrain), or None if it is unknown."""
    text = normalise_name(unit)
    return next((size for units, size in _STRAIN_SIZES.items() if re.fullmatch(units, text)), None)


def is_acceleration(name: object, unit: str = "") -> bool | None:
    """Say whether a channel is an acceleration, or return None if its unit and name do not show."""
    quantity = quantity_of(unit or unit_in_name(str(name)))
    # A raw sensor output, such as volts, can stand for any quantity.
    if quantity and quantity != "sensor output":
        return quantity == "acceleration"
    return True if re.fullmatch(_ACCELERATION_NAME, name_words(name)) else None
