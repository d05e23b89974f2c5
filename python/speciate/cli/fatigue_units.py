"""What a channel's unit says that it measures."""

import re

_MICRO = "(micro|u|\N{GREEK SMALL LETTER MU})"
#: The units of strain are named as `--unit` names them.
_QUANTITIES = {
    "microstrain": rf"{_MICRO}(strain|e|\N{{GREEK SMALL LETTER EPSILON}}|m/m)",
    "percent": "percent|%",
    "strain": "m/m|mm/mm|in/in",
    # People write these for more than one unit of strain.
    "some strain": rf"strain|e|\N{{GREEK SMALL LETTER EPSILON}}|mm/m|{_MICRO}m",
    "acceleration": r"m?g('?s|n)?|gal|([cm]?m|in|ft)/s(ec)?(\^?2|\*\*2|\u00b2|/s(ec)?)|m ?s\^?-2",
    "other load": r"m?m|in|deg|rad|([km]|da)?n([ *.-]?m+)?|lbf?|kips?|[kmg]?pa|n/mm.*|[kp]si|bar",
}
STRAIN_UNITS = ("microstrain", "percent", "strain")


def quantity_of(unit: str) -> str | None:
    """Return one of `_QUANTITIES`, or None if the unit is not known."""
    word = unit.casefold()
    return next((name for name, units in _QUANTITIES.items() if re.fullmatch(units, word)), None)
