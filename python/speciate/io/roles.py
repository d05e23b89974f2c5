"""Tell measurements from the number columns that only identify or date a row."""

import re
from collections.abc import Sequence

import numpy as np

from speciate._validation import FloatArray
from speciate.io.table import Table, listed

_ROWS_JUDGED = 10_000
#: With fewer rows, a measurement can follow a pattern by chance.
_ROWS_FOR_A_PATTERN = 10
_ID_WORDS = {"id", "uid", "uuid", "zip", "zipcode", "postcode", "postal", "phone", "sku", "isbn"}
#: These also name measurements (a heat index, nitric oxide), so the values must all differ too.
_SERIAL_WORDS = {"no", "nr", "num", "number", "index", "idx", "key", "code", "serial", "row", "#"}
_LABEL_NAMES = {"cluster", "class", "label", "target"}
_STAMP_WORDS = {"date", "datetime", "timestamp", "datum", "unixtime", "utc"}
_CLOCK_WORDS = {"t", "time", "zeit", "temps", "tiempo", "epoch", "ts", "seconds", "sec", "elapsed"}
_TIME_UNITS = {"s", "sec", "secs", "seconds", "ms", "us", "µs", "min", "h"}
_UNIX_SECONDS = (9e8, 2.5e9)  # 1998 to 2049


def choose_features(
    table: Table, columns: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[list[int], dict[str, str]]:
    """Return the columns to cluster, and for each other column's name the reason it is not."""
    reasons = dict.fromkeys(table.select(exclude), "excluded")
    named = table.select(columns)
    numbers = set(table.number_columns)
    for index in range(len(table.names)):
        if named:
            reason = None if index in named else "not chosen"
        elif index in numbers:
            reason = _role(table, index)
        else:
            reason = "not numbers"
        if reason:
            reasons.setdefault(index, reason)
    chosen = [index for index in named or range(len(table.names)) if index not in reasons]
    left_out = {table.names[index]: reasons[index] for index in sorted(reasons)}
    if not chosen:
        found = listed([f"{name} ({reason})" for name, reason in left_out.items()])
        raise ValueError(
            f"{table.path} has no column to cluster: {found}; name some with --columns"
        )
    return chosen, left_out


def time_column(table: Table) -> int | None:
    """Return the number column that is a record's clock, if there is one.

    It never falls, and either its name or unit says time, or it comes first and rises evenly.
    """
    for index in table.number_columns:
        if _is_clock(table, index, _values(table, index)):
            return index
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _values(table: Table, index: int) -> FloatArray:
    values = table.lenient_numbers(index, _ROWS_JUDGED)
    return values[np.isfinite(values)]


def _is_clock(table: Table, index: int, values: FloatArray) -> bool:
    steps = np.diff(values)
    if len(table.names) == 1 or not steps.size or steps.min() < 0 or steps.max() == 0:
        return False
    words = _words(table.names[index])
    if (words and words[0] in _CLOCK_WORDS | _STAMP_WORDS) or table.units[index] in _TIME_UNITS:
        return True
    is_even = len(values) >= _ROWS_FOR_A_PATTERN and np.ptp(steps) <= 0.02 * steps.mean()
    return index == 0 and bool(is_even)


def _role(table: Table, index: int) -> str | None:
    """Return what a number column is, or None if it is a measurement."""
    name, values = table.names[index], _values(table, index)
    words = _words(name)
    if not values.size:
        return None
    is_whole = bool((values == np.round(values)).all())
    is_distinct = len(np.unique(values)) == len(values)
    is_long = len(values) >= _ROWS_FOR_A_PATTERN
    ends = set(words[:1] + words[-1:])

    if is_whole:
        is_unnamed = any(table.written_names) and not table.written_names[index]
        is_index = is_unnamed or name.startswith(("Unnamed: ", "__index_level_"))
        if ends & _ID_WORDS or (is_distinct and is_index):
            return "an id"
        if is_distinct and np.ptp(values) == len(values) - 1 and (is_long or ends & _SERIAL_WORDS):
            return "row numbers"
        if is_distinct and words and words[-1] in _SERIAL_WORDS and values.min() >= 0:
            return "an id"
        if any(re.fullmatch(r"\s*0\d+\s*", cell) for cell in table.samples[index]):
            return "codes with leading zeros"
        if len(words) == 1 and words[0] in _LABEL_NAMES:
            return "labels"
    low, high = _UNIX_SECONDS
    is_unix = any(
        low <= values.min() / per <= values.max() / per <= high for per in (1, 1e3, 1e6, 1e9)
    )
    is_timely = bool(ends & {*_CLOCK_WORDS, "at", "created", "updated"})
    is_sorted = is_long and bool((np.diff(values) >= 0).all())
    if (
        ends & _STAMP_WORDS
        or (is_unix and (is_timely or is_sorted))
        or _is_clock(table, index, values)
    ):
        return "time stamps"
    return None
