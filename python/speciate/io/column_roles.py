"""Tell measurements from the number columns that only identify or date a row."""

import re
from enum import StrEnum

import numpy as np

from speciate._labels import split_camel_case
from speciate._validation import FloatArray
from speciate.io.table import Table
from speciate.io.time_names import DATE, MAYBE_TIME, is_time_unit

_ROWS_JUDGED, _COLUMNS_JUDGED = 10_000, 50
_MONTHS, _YEARS = np.arange(1, 13), np.arange(1800, 2101)
#: With fewer rows, a measurement can follow a pattern by chance.
_ROWS_FOR_A_PATTERN = 10

# Names are matched in lower case, with a space between words.
_THINGS = "customer|client|user|member|patient|subject|sample|specimen|order|invoice|account|record"
_NUMBER = "no|nr|num|number|#"
_ID = re.compile(
    rf"(.* )?(id|uid|uuid|zip|\w*fips|phone|sku|isbn)|id .*"
    rf"|id({_NUMBER})|.* code|\w{{3,}}code( .*)?|(code|cod|codigo|código) .*"
    rf"|({_THINGS}|transaction|product|item|store|row|case)(id| ?({_NUMBER}))"
)
#: A short word and "id" run together, unless that makes a word such as "lipid".
_GLUED_ID = re.compile(r"\w+(?<![aiou])(?<!ac|ip|ol|al|gr|um|ap|ov|br)id")
#: A "job number" names a thing. The few that measure one are the sciences'.
_NUMBERED = re.compile(
    "(?!.*(atomic|mass|copy|chromosome|wave|reynolds|mach|total|octane) ).+ (no|nr|number)"
)
_SMALL_COUNT = 50
#: These also name measurements (a heat index, nitric oxide), so the values must all differ too.
_SERIAL = re.compile(
    rf"(.* )?(no|.*nr|.*nummer|num|number|key|code|serial|#)"
    rf"|index|idx|row|unnamed|index level|{_THINGS}"
)
_LABEL = re.compile("cluster|class|label|target")
_DATE_PARTS = {
    "year|yr|yyyy": (0, 2200),
    "month|mo|mm|mnth": (1, 12),
    "day|dd": (1, 31),
    "hour|hr|hh": (0, 24),
    "minute": (0, 59),
}
_COORDINATES = ("x", "y", "z")  # often on a grid, which looks like a count
_SHORT_ID = 1e5
_LONG_ID = 1e12  # a bar code has thirteen digits
_UNIX_SECONDS = (9e8, 2.5e9)  # 1998 to 2049
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?")


class Role(StrEnum):
    """What a number column is, if not a measurement. The values are shown to the user."""

    ID = "an id"
    ROW_NUMBERS = "row numbers"
    CODES = "codes with leading zeros"
    TIME = "time stamps"
    LABELS = "labels"


def words_of(name: str) -> str:
    """Return a name in lower case, with a space between its words and no digits."""
    return " ".join(re.findall(r"[^\W\d_]+|#", split_camel_case(name).casefold()))


def is_label_name(name: str) -> bool:
    """Say whether a name is one under which tables hold the answer to a classification."""
    return _LABEL.fullmatch(words_of(name)) is not None


def date_parts(table: Table) -> list[int]:
    """Return the columns that together give a date, such as year, month and day."""
    parts = []
    for index, name in enumerate(table.names):
        for pattern, (low, high) in _DATE_PARTS.items():
            if (
                re.fullmatch(f"(.* )?({pattern})( (no|num|number))?", words_of(name))
                and index in table.numeric_columns
            ):
                values = NumberColumn(table, index).values
                parts += [index] * bool(np.isin(values, range(low, high + 1)).all())
    has_month = any(re.search(r"\b(month|mo|mm|mnth)\b", words_of(table.names[at])) for at in parts)
    found = parts if has_month and len(parts) > 1 else []
    # In any language: years beside a column that has each of the twelve months.
    heads = {
        at: table.lenient_numbers(at, _ROWS_JUDGED)
        for at in table.numeric_columns[:_COLUMNS_JUDGED]
    }
    for at, values in heads.items():
        if np.array_equal(np.unique(values[~np.isnan(values)]), _MONTHS):
            found += [
                each
                for other in (at - 1, at + 1)
                if other in heads and _are_years(heads[other])
                for each in (at, other)
            ]
    return found


def _are_years(values: FloatArray) -> bool:
    return bool(np.isin(values[~np.isnan(values)], _YEARS).all())


class NumberColumn:
    """The name and first values of a number column."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index
        self.name = words_of(table.names[index])
        values = table.lenient_numbers(index, _ROWS_JUDGED)
        self.values = values[np.isfinite(values)]
        self.is_long = len(self.values) >= _ROWS_FOR_A_PATTERN
        earlier, later = self.values[:-1], self.values[1:]
        self.rises = bool((later >= earlier).all() and (later > earlier).any())

    def role(self) -> Role | None:
        """Return what the column is, or None if it is a measurement."""
        if not self.values.size or self.name in _COORDINATES:
            return None
        is_whole = bool((self.values == np.round(self.values)).all())
        if self._is_stamp(is_whole):
            return Role.TIME
        role = self._role_of_whole_numbers() if is_whole else None
        return role or (Role.TIME if self.rises and self.has_time_name() else None)

    def has_time_name(self) -> bool:
        """Say whether the column has the name or the unit of a time."""
        # A capital T is as likely a temperature.
        is_t = re.match(r"t($|[^a-zA-Z0-9])", self.table.names[self.index])
        has_time_name = is_t or MAYBE_TIME.fullmatch(self.name) or DATE.fullmatch(self.name)
        return bool(has_time_name or is_time_unit(self.table.units[self.index]))

    def _is_stamp(self, is_whole: bool) -> bool:
        if DATE.fullmatch(self.name):
            return True
        low, high = _UNIX_SECONDS
        least, most = self.values.min(), self.values.max()
        if any(low * per <= least and most <= high * per for per in (1, 1e3, 1e6, 1e9)):
            return bool(MAYBE_TIME.fullmatch(self.name)) or (self.is_long and self.rises)
        return is_whole and all(_COMPACT_DATE.fullmatch(f"{value:.0f}") for value in self.values)

    def _role_of_whole_numbers(self) -> Role | None:
        table, values = self.table, self.values
        is_num = self.name.endswith(" num") and np.median(values) > _SMALL_COUNT
        ends_in_word = table.names[self.index].rstrip(".")[-1:].isalpha()  # unlike "sensor (NO2)"
        is_numbered = ends_in_word and (_NUMBERED.fullmatch(self.name) or is_num)
        if _ID.fullmatch(self.name) or is_numbered:
            return Role.ID
        if _LABEL.fullmatch(self.name):
            return Role.LABELS
        if any(re.fullmatch(r"\s*0\d+\s*", cell) for cell in table.samples[self.index]):
            return Role.CODES
        if values.min() < 0:
            return None
        n_distinct, steps = len(np.unique(values)), np.diff(values)
        written = table.written_names[self.index]
        is_unnamed = any(table.written_names) and not written
        if (
            n_distinct == len(values)
            and self.index == 0
            and self.rises
            and _are_years(values)
            and self.is_long
        ):
            return Role.TIME
        if n_distinct == len(values) and (
            is_unnamed or _SERIAL.fullmatch(self.name) or values.min() >= _LONG_ID
        ):
            return Role.ID
        if not self.is_long:
            return None
        if _GLUED_ID.fullmatch(self.name) and 10 * n_distinct > 9 * len(values):
            return Role.ID
        if (steps > 0).all() and 4 * np.count_nonzero(steps == 1) > 3 * len(steps):
            return Role.ROW_NUMBERS
        if n_distinct == len(values) and np.ptp(values) < len(values):
            return Role.ROW_NUMBERS
        is_at_an_end = self.index in (0, len(table.names) - 1)
        is_in_runs = (
            1 < np.count_nonzero(steps) + 1 == n_distinct <= len(values) // _ROWS_FOR_A_PATTERN
        )
        if not written and is_at_an_end and is_in_runs:  # a file that is sorted by its classes
            return Role.LABELS
        return self._role_in_first_column(n_distinct) if self.index == 0 else None

    def _role_in_first_column(self, n_distinct: int) -> Role | None:
        values, steps = self.values, np.diff(self.values)
        moves = steps[steps != 0]
        # A count may have gaps where rows were deleted, start again, or stay for several rows.
        if 2 * np.count_nonzero(moves == 1) > len(moves) >= _ROWS_FOR_A_PATTERN - 1:
            if "year" in self.name.split():
                return Role.TIME
            if 10 * n_distinct > 9 * len(values) and 10 * np.count_nonzero(moves > 0) > 9 * len(
                moves
            ):
                return Role.ROW_NUMBERS
        places = np.arange(1, len(values) + 1)
        if (
            self.rises
            and (values <= places).all()
            and 3 * np.count_nonzero(values == places) > len(values)
        ):
            return Role.ROW_NUMBERS  # ranks with ties
        # Without a name, long numbers that hardly repeat and are not rounded.
        is_keylike = np.median(values) >= _SHORT_ID and 10 * n_distinct > 9 * len(values)
        is_nameless = not self.table.written_names[0]
        return (
            Role.ID
            if is_nameless and is_keylike and 2 * np.count_nonzero(values % 10) > len(values)
            else None
        )
