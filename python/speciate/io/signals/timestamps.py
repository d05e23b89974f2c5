"""Parse dates and times of day in the formats that loggers and spreadsheets write."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.signals.time_base import unwrap_midnight

_DATE_AND_HOUR = r"^(?P<date>.*?)(?P<hours>\d+)"
_AFTER_HOUR = r":(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))? ?(?P<am_pm>[AaPp][Mm])?"


def are_timestamps(cells: Sequence[str]) -> bool:
    """Return whether all cells are times with a date or seconds. "12:30" alone is ambiguous."""
    matches = [re.match(_DATE_AND_HOUR + _AFTER_HOUR, cell) for cell in cells]
    return bool(matches) and all(
        match and (match["seconds"] or len(match["date"]) > 5) for match in matches
    )


def parse_timestamps(column: pa.ChunkedArray) -> NDArray[Any]:
    """Convert typed or ISO 8601 timestamps to NumPy's time types, and other text to seconds."""
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return np.asarray(column.to_numpy())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    for zone in None, "UTC":
        try:
            return np.asarray(text.cast(pa.timestamp("ns", zone)).to_numpy())
        except pa.ArrowInvalid:
            continue
    return _parse_to_seconds(text)


def _parse_to_seconds(text: pa.ChunkedArray) -> FloatArray:
    """Convert text such as "01.05.2024 9:30:15,5" to seconds since the start of the first day."""
    # The prefix before the first colon is the date and hour. Parse each distinct one only once.
    first_parts = pc.list_element(pc.split_pattern(text, ":", max_splits=1), 0)
    prefixes = first_parts.combine_chunks().dictionary_encode()
    prefix_fields = pc.extract_regex(prefixes.dictionary, f"{_DATE_AND_HOUR}$")
    row_fields = pc.extract_regex(text, _AFTER_HOUR)

    def to_floats(fields: pa.Array, name: str) -> FloatArray:
        """Parse a named regex group. An empty group gives 0."""
        digits = pc.replace_substring(pc.struct_field(fields, name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    def expand_to_rows(prefix_values: FloatArray) -> FloatArray:
        """Give each row the value of its prefix, or NaN if the row is null."""
        return np.append(prefix_values, np.nan).take(np.asarray(prefixes.indices.fill_null(-1)))

    hours = expand_to_rows(to_floats(prefix_fields, "hours"))
    am_pm = pc.ascii_lower(pc.struct_field(row_fields, "am_pm")).fill_null("")
    for suffix, first_hour in ("am", 0), ("pm", 12):
        has_suffix = pc.equal(am_pm, suffix).to_numpy()
        hours[has_suffix] = hours[has_suffix] % 12 + first_hour
    seconds = (
        3600 * hours + 60 * to_floats(row_fields, "minutes") + to_floats(row_fields, "seconds")
    )
    days = _parse_days(pc.struct_field(prefix_fields, "date").to_pylist())
    return unwrap_midnight(seconds) if days is None else seconds + 86_400 * expand_to_rows(days)


def _parse_days(dates: list[str | None]) -> FloatArray | None:
    """Convert dates to days since the earliest one. Return None if they cannot be parsed.

    Both day-first and month-first are tried. The order with the smaller jumps between dates wins.
    """
    import pandas as pd

    text = pd.Series(dates, dtype=object).ffill().bfill().astype(str).str.strip(" T_\"'")
    candidates: list[FloatArray] = []
    for day_first in True, False:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parsed = pd.to_datetime(text, errors="coerce", dayfirst=day_first)
        if parsed.notna().all():
            candidates.append(np.asarray((parsed - parsed.min()).dt.days, np.float64))
    return min(candidates, key=lambda days: abs(np.diff(days)).sum(), default=None)
