"""Dates and times of day, as loggers and spreadsheets write them."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speciate._validation import FloatArray
from speciate.io.signals.clock import past_midnight

# What stands before the first colon, and from there on.
_HOUR = r"^(?P<date>.*?)(?P<hours>\d+)"
_REST = r":(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"


def are_stamps(cells: Sequence[str]) -> bool:
    """Say whether all cells tell a time. With no date and no seconds, 12:30 could be minutes."""
    found = [re.match(_HOUR + _REST, cell) for cell in cells]
    return bool(found) and all(
        each and (each["seconds"] or len(each["date"]) > 5) for each in found
    )


def times_in(column: pa.ChunkedArray) -> Any:
    """Return dates where they are typed so or written as ISO 8601 has them, and else seconds."""
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return column.to_numpy()
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    for zone in None, "UTC":
        try:
            return text.cast(pa.timestamp("ns", zone)).to_numpy()
        except pa.ArrowInvalid:
            continue
    # Many rows share a date and an hour, which are slow to read and so are read once.
    heads = pc.list_element(pc.split_pattern(text, ":", max_splits=1), 0)
    coded = heads.combine_chunks().dictionary_encode()
    head, rest = pc.extract_regex(coded.dictionary, f"{_HOUR}$"), pc.extract_regex(text, _REST)

    def number(parts: Any, name: str) -> Any:
        digits = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    def by_row(values: FloatArray) -> Any:
        return np.append(values, np.nan)[coded.indices.fill_null(-1).to_numpy()]

    hours = by_row(number(head, "hours"))
    half = pc.ascii_lower(pc.struct_field(rest, "half")).fill_null("")
    for word, first in ("am", 0), ("pm", 12):
        rows = pc.equal(half, word).to_numpy()
        hours[rows] = hours[rows] % 12 + first
    seconds = 3600 * hours + 60 * number(rest, "minutes") + number(rest, "seconds")
    days = _days(pc.struct_field(head, "date").to_pylist())
    return past_midnight(seconds) if days is None else seconds + 86_400 * by_row(days)


def _days(dates: list[str | None]) -> FloatArray | None:
    """Return the days since the first date, or None if there are none to read.

    Of the orders of day and month, the right one has the shorter way through all the dates.
    """
    import pandas as pd

    written = pd.Series(dates, dtype=object).ffill().bfill().astype(str).str.strip(" T_\"'")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        orders = [pd.to_datetime(written, errors="coerce", dayfirst=each) for each in (True, False)]
    whole: list[Any] = [
        (each - each.min()).dt.days.to_numpy(float) for each in orders if each.notna().all()
    ]
    return min(whole, key=lambda days: abs(np.diff(days)).sum(), default=None)
