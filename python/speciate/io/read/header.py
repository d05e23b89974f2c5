"""Detect two kinds of header row that are easy to misread: units, and names that are numbers."""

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
_MIN_YEAR = 1800
_MAX_YEAR = 2200
_MIN_SERIES_LENGTH = 5  # fewer numbers may be evenly spaced by chance


def are_units(cells: Sequence[str]) -> bool:
    """Return whether header cells are units: at least half are known units, or one is repeated."""
    # "1" marks a dimensionless column. "[m]" is a unit here, although it can mean "missing".
    texts = [
        cell for cell in cells if cell != "1" and (cell[:1] in ("(", "[") or not is_missing(cell))
    ]
    if not texts or any(map(is_number, texts)):
        return False
    has_repeats = len(set(texts)) < len(texts)
    return has_repeats or 2 * sum(bool(_UNIT.fullmatch(text)) for text in texts) >= len(texts)


def are_numeric_names(cells: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the numbers in a row are column names, such as years, wavelengths or 0, 1, 2.

    They must form a regular series, and none of the `data_rows` may form one.
    """
    numeric_columns = [index for index, cell in enumerate(cells) if is_number(cell)]
    non_numbers = [cell for cell in cells if not is_number(cell)]
    has_text_names = not all(map(is_missing, non_numbers))

    def is_series(row: Sequence[str]) -> bool:
        """Return whether a row's numbers are years, or are evenly spaced."""
        try:
            values = np.array([float(row[index].replace(",", ".")) for index in numeric_columns])
        except ValueError:
            return False
        steps = np.diff(values)
        are_integers = all(row[index].strip().isdecimal() for index in numeric_columns)
        are_years = are_integers and values.min() >= _MIN_YEAR and values.max() <= _MAX_YEAR
        if not steps.size:
            return bool(are_years and has_text_names)
        if are_years:
            return bool(abs(steps).min() > 0 and abs(steps).max() <= 10)
        if not np.ptp(steps) < 0.1 * abs(steps.mean()):
            return False
        # The series 1, 2, 3, ... must be twice as long, because it could be a row of ratings.
        min_length = 2 * _MIN_SERIES_LENGTH if values[0] == steps[0] == 1 else _MIN_SERIES_LENGTH
        if len(values) >= min_length or (len(values) > 2 and are_integers and has_text_names):
            return True
        # pandas names columns 0, 1, 2, ... by default. Among rows of integers, this may be data.
        counts_from_zero = are_integers and values[0] == 0 and steps[0] == 1
        has_integer_row = any(all(map(str.isdecimal, data_row)) for data_row in data_rows)
        return counts_from_zero and (bool(non_numbers) or not has_integer_row)

    if not numeric_columns or not data_rows:
        return False
    with np.errstate(all="ignore"):
        return is_series(cells) and not any(map(is_series, data_rows))
