"""Recognise the rows above a table that could be mistaken: units, and names that are numbers."""

import re
from collections.abc import Sequence

import numpy as np

from speciate.io.cells import is_missing, is_number

_UNIT = re.compile(
    r"[\[(].*[\])]|[^/]{1,6}/[^/]{1,6}|.{0,4}[°%²³µμ€$£^].{0,8}|units?"
    r"|[mkMGcdnuh]?(m|s|g|N|Pa|Hz|V|A|W|Wh|J|K|[lL]|mol|bar|rad|Nm|N[-.·*]m|e|E)[23]?"
    r"|(?i:secs?|seconds?|min|h|hours?|days?|years?|deg ?[CF]?|degrees|rpm|psi|ksi|lb[fs]?|kips?"
    r"|in|ft|mph|kph|ppm|ppb|db|(micro)?strain|counts?|usd|eur|gbp|pcs|c|f|t)"
)
_FIRST_YEAR, _LAST_YEAR = 1800, 2200
_LONG_SERIES = 5


def are_units(cells: Sequence[str]) -> bool:
    """Say whether the cells above number columns are units. Unlike names, units repeat."""
    words = [
        cell for cell in cells if cell != "1" and (cell[:1] in ("(", "[") or not is_missing(cell))
    ]
    if not words or any(map(is_number, words)):
        return False
    repeats = len(set(words)) < len(words)
    return repeats or 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words)


def are_numeric_names(cells: Sequence[str], later: Sequence[Sequence[str]]) -> bool:
    """Say whether numbers name their columns, as years, wavelengths or 0, 1, 2 do.

    They must form a series that none of the `later` rows does.
    """
    places = [place for place, cell in enumerate(cells) if is_number(cell)]
    others = [cell for cell in cells if not is_number(cell)]
    has_words = any(not is_missing(cell) for cell in others)

    def is_series(row: Sequence[str]) -> bool:
        try:
            values = np.array([float(row[place].replace(",", ".")) for place in places])
        except ValueError:
            return False
        steps = np.diff(values)
        is_whole = all(row[place].strip().isdecimal() for place in places)
        are_years = is_whole and values.min() >= _FIRST_YEAR and values.max() <= _LAST_YEAR
        if not steps.size:
            return bool(are_years and has_words)
        if are_years:
            return bool(abs(steps).min() > 0 and abs(steps).max() <= 10)
        if not np.ptp(steps) < 0.1 * abs(steps.mean()):
            return False
        # A short count from 1 may well be a row of ratings.
        is_long = len(values) >= (2 if values[0] == steps[0] == 1 else 1) * _LONG_SERIES
        if is_long or (len(values) > 2 and is_whole and has_words):
            return True
        # pandas numbers unnamed columns from zero. Among whole numbers, that row may be data.
        below_are_whole = any(all(map(str.isdecimal, data)) for data in later)
        return (
            is_whole and values[0] == 0 and steps[0] == 1 and (bool(others) or not below_are_whole)
        )

    with np.errstate(all="ignore"):
        return bool(places and later) and is_series(cells) and not any(map(is_series, later))
