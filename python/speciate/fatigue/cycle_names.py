"""Whether columns are a table of cycles as engineers keep it, and which of them is which."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from speciate._labels import name_words, normalise_name
from speciate._messages import in_command, option
from speciate._validation import FloatArray, native_array

# A letter may stand for what is measured, as in Fmax and Sa. But Fa and Fr are a bearing's loads.
_LOW, _HIGH = "from|low|lower|.?min|minimum|valley", "to|high|upper|.?max|maximum|peak"
_LETTER = "[s\N{GREEK SMALL LETTER SIGMA}\N{GREEK SMALL LETTER EPSILON}] ?"
_RANGE, _CYCLES = f"ranges?|delta|δ.?|{_LETTER}r|schwingbreite", "n?cycles|occurrences|zyklen"
_COUNT = f"counts?|anzahl|{_CYCLES}"
#: A name has the first role of which it has all the words.
_ROLES = [
    ("time", r"^t|time|timestamp|datetime|date|\w*zeit|temps|tiempo"),
    ("amplitude", "(half|semi) range"),
    ("other", r"cum\w*|exceed\w*|fail\w*|allow\w*|endur\w*|life|damage|index|half|reversals|rms"),
    ("other", _COUNT, r"percent|%|millions?|thousands?|mio|10+|1e\d|x10+|log"),
    ("count", _COUNT),
    ("range", r"(peak|pk|p) ?(to|2)? ?(peak|pk|p)|doub\w* amp\w*|doppelamplitude|2 ?x? ?amp\w*"),
    *(("range_from", _RANGE, _LOW), ("range_to", _RANGE, _HIGH), ("range", _RANGE)),
    *(("mean_from", "mean", _LOW), ("mean_to", "mean", _HIGH)),
    ("mean", f"means?|mittelwert|^{_LETTER}m"),
    ("amplitude", f"amplitudes?|ampl?|alternating|^{_LETTER}a"),
    *(("from", _LOW), ("to", _HIGH)),
    ("channel", "^(channel|gauge|gage|sensor|signal|kanal)( name| id| no)?$"),
    ("number", "^(n|n ?i|number)$"),
    ("frequency", "^(freq|frequency)$"),
    ("level", "bins?|class|level|stress|strain|load|force"),
]
#: The columns that can give a cycle's size, by preference.
SIZES = [["range"], ["range_from", "range_to"], ["amplitude"], ["from", "to"]]
MEANS = [["mean"], ["mean_from", "mean_to"], ["from", "to"]]
#: Those that give no size alone.
_LEVELS = ("level", "range_from", "range_to", "from", "to")
_FEW = 10  # rows, which may follow a pattern by chance
_MOST_OTHERS = 4  # columns that have nothing to do with cycles
_SHORT = 200  # rows, which are a spectrum more often than a record


@lru_cache(4096)  # Every call on a frame asks about each of its columns.
def role_of(name: Hashable) -> str:
    """Return what a column of this name holds in a table of cycles, such as "range", or ""."""
    words = name_words(str(name).replace("/min", ""))
    return next((role for role, *all_of in _ROLES if all(_has(words, each) for each in all_of)), "")


def _has(words: str, pattern: str) -> bool:
    return bool(re.search(f"(?<![^ ])({pattern})(?![^ ])", words))


def has_channels(names: Iterable[Hashable]) -> bool:
    """Say whether one of the columns would name each cycle's channel."""
    return "channel" in map(role_of, names)


def first_complete_set(roles: Collection[str], choices: list[list[str]]) -> list[str]:
    """Return the first list in `choices` whose items are all in `roles`, or else []."""
    return next((each for each in choices if all(role in roles for role in each)), [])


def cycle_columns(names: Sequence[Hashable], numbers: Callable[[Any], Any]) -> dict[str, Any]:
    """Map roles ("range", "count" ...) to column names, cycle size first. A load record gives {}.

    `numbers` returns a column's values by name. An ambiguous or incomplete table is an error.
    """
    columns = _Columns(names, numbers)
    return {} if columns.is_record() else columns.by_role()


class _Columns:
    def __init__(self, names: Sequence[Hashable], numbers: Callable[[Any], Any]) -> None:
        self._names, self._numbers, self._exact = names, numbers, set(map(normalise_name, names))
        found = defaultdict(list)
        for name in names:
            found[role_of(name)].append(name)
        self._size = first_complete_set(found, SIZES)
        # Beside an amplitude, a frequency is in hertz.
        for role, sizes in ("number", SIZES), ("frequency", SIZES[:2]):
            if role in found and self._size in sizes:
                found.setdefault("count", found[role])
        self._found = dict(found)
        self._n_others = len(found[""] + found["level"])
        self._is_plain = self._exact >= {"range", "count"}
        self._says_cycles = any(_has(name_words(name), _CYCLES) for name in found["count"][:1])

    def _values(self, role: str) -> FloatArray:
        return native_array(role, self._numbers(self._found[role][0])).ravel()

    @property
    def _level(self) -> list[Hashable]:
        """The columns that could give the cycle size. Unknown names qualify beside "cycles"."""
        roles = [*_LEVELS, ""] if self._says_cycles else _LEVELS
        return [name for role in roles for name in self._found.get(role, [])]

    def is_record(self) -> bool:
        """Say whether the columns are a load record, and do not resemble a table of cycles."""
        is_log = "time" in self._found or self._n_others > _MOST_OTHERS
        if "count" not in self._found:
            return is_log or not self._lists_sizes()
        if is_log and not self._is_plain:
            # Among a log's many names, some are always those of cycles.
            is_clear = self._says_cycles or "count" in self._exact or not self._n_others
            if not (is_clear and self._size in SIZES[:2] and _falls(self._values("count"))):
                return True
        if not self._size and (not self._level or len(self._values("count")) > _SHORT):
            return True
        return _is_counter(self._values("count"))

    def _lists_sizes(self) -> bool:
        has_ranges = any(_has(name_words(name), "ranges?") for name in self._names)
        if (has_ranges or self._exact >= {"from", "to"}) and not self._n_others:
            return True
        if self._size not in SIZES[:3] or len(self._names) == 1:
            return False
        # A record may well have an amplitude, but it is long.
        return len(sizes := self._values(self._size[0])) <= _SHORT and bool((sizes >= 0).all())

    def by_role(self) -> dict[str, Any]:
        """Map each role, such as "range", to its column name. Raise a ValueError if unclear."""
        found, size = self._found, self._size
        roles = [*size, *first_complete_set(found, MEANS), "count", *found.keys() & {"channel"}]
        if "count" not in found:
            fault = (
                'This looks like a table of cycles, but it has no column named "count" with the '
                "number of full cycles"
            )
        elif not size:
            count, level = found["count"][0], self._level[0]
            fault = (
                "This looks like a table of cycles, but no column gives their range. If "
                f'{count!r} counts cycles, rename {level!r} to "range" or "amplitude"'
            )
        elif doubled := [role for role in roles if len(found[role]) > 1]:
            first, second, *_ = found[doubled[0]]
            fault = (
                f"This looks like a table of cycles, but both {first!r} and {second!r} could be "
                f"its {doubled[0]!r} column. Rename or remove one of them"
            )
        # In a spectrum, too, the counts rise. But there the sizes fall.
        elif (
            not self._is_plain
            and _rises(self._values("count"))
            and not _rises(-self._values(size[-1]))
        ):
            fault = (
                f"Column {found['count'][0]!r} never decreases, so it may be a running total. If "
                'it is the number of cycles in each row, name the columns "range" and "count"'
            )
        else:
            return {role: found[role][0] for role in roles}
        advice = "pass it as a NumPy array"
        if in_command():
            advice = f"select its channels with {option('channels')}"
        raise ValueError(f"{fault}. If the table is a load record, {advice}.")


def _falls(values: FloatArray) -> bool:
    return bool((np.diff(values) < 0).any())


def _rises(values: FloatArray) -> bool:
    return bool(values.size > _FEW and not _falls(values) and values[-1] > values[0])


def _is_counter(values: FloatArray) -> bool:
    """Say whether a column goes up in one step, as the number of a sample or of a cycle does."""
    moves = (steps := np.diff(values))[steps != 0]
    return bool(moves.size >= _FEW and np.mean((moves == np.median(moves)) & (moves > 0)) > 0.75)
