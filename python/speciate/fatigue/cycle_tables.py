"""A table of cycles as engineers keep it: which column is which, and the cycles in it."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._labels import folded, parted
from speciate._validation import FloatArray, native_array

CYCLE = np.dtype([("range", "f8"), ("mean", "f8"), ("count", "f8"), ("start", "i8"), ("end", "i8")])
Tables = dict[Hashable, NDArray[np.void]]

# A letter may stand for what is measured, as in Fmax and Sa. But Fa and Fr are a bearing's loads.
_LOW, _HIGH = "from|low|lower|.?min|minimum|valley", "to|high|upper|.?max|maximum|peak"
_LETTER = "[s\N{GREEK SMALL LETTER SIGMA}\N{GREEK SMALL LETTER EPSILON}] ?"
_RANGE, _CYCLES = f"ranges?|delta|δ.?|{_LETTER}r|schwingbreite", "n?cycles|occurrences|zyklen"
_COUNT = f"counts?|anzahl|{_CYCLES}"
#: A name has the first role of which it has all the words.
_ROLES = [
    ("time", "^(time|t|timestamp|date|zeit)"),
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
    ("number", "^(n|n ?i|number|freq|frequency)$"),
    ("level", "bins?|class|level|stress|strain|load|force"),
]
#: The columns that can give a cycle's size, by preference.
_SIZES = [["range"], ["range_from", "range_to"], ["amplitude"], ["from", "to"]]
_MEANS = [["mean"], ["mean_from", "mean_to"], ["from", "to"]]
#: Those that give no size alone.
_LEVELS = ("level", "range_from", "range_to", "from", "to")
_FEW = 10  # rows, which may follow a pattern by chance
_SHORT = 200  # rows, which are a spectrum more often than a record
_RECORD = "If it is a record, choose its --channels, or in Python pass its .to_numpy()"


def _role(name: Hashable) -> str:
    words = parted(name)
    return next((role for role, *all_of in _ROLES if all(_has(words, each) for each in all_of)), "")


def _has(words: str, pattern: str) -> bool:
    return bool(re.search(f"(?<![^ ])({pattern})(?![^ ])", words))


def has_channels(names: Iterable[Hashable]) -> bool:
    """Say whether one of the columns would name each cycle's channel."""
    return "channel" in map(_role, names)


def cycle_columns(names: Sequence[Hashable], numbers: Callable[[Any], Any]) -> dict[str, Any]:
    """Return the name of the column for each role, the size's first, or nothing for a record.

    `numbers` gives a column by its name. What could be either, or lacks a column, is refused.
    """
    found: dict[str, list[Hashable]] = {}
    for name in names:
        found.setdefault(_role(name), []).append(name)
    size, exact = _first_among(found, _SIZES), set(map(folded, names))
    is_plain = exact >= {"range", "count"}
    if "time" in found and not is_plain:
        return {}
    found["count"] = found.get("count") or (found.get("number", []) if size else [])

    def values(role: str) -> FloatArray:
        return native_array(role, numbers(found[role][0])).ravel()

    if not found["count"]:
        # A record may well have an amplitude, but it is long.
        is_listed = exact >= {"from", "to"} or any(_has(parted(name), "ranges?") for name in names)
        is_short = size in _SIZES[:3] and len(names) > 1 and len(sizes := values(size[0])) <= _SHORT
        if (is_listed and not found.keys() & {"", "level"}) or (is_short and (sizes >= 0).all()):
            raise ValueError(f"a table of cycles needs a column count, of whole cycles. {_RECORD}")
        return {}
    count = found["count"][0]
    # A bare count may be a converter's, but beside cycles any column could be their size.
    kinds = [*_LEVELS, *[""] * _has(parted(count), _CYCLES)]
    level = next((found[role][0] for role in kinds if role in found), None)
    if (not size and level is None) or _is_counter(values("count")):
        return {}
    if not size:
        raise ValueError(
            f"if {count!r} counts cycles, name {level!r} range or amplitude. {_RECORD}"
        )
    roles = [*size, *_first_among(found, _MEANS), "count", *found.keys() & {"channel"}]
    for role in roles:
        if len(found[role]) > 1:
            first, second, *_ = found[role]
            raise ValueError(f"both {first!r} and {second!r} could be the {role}: keep one")
    # In a spectrum, too, the counts rise. But there the sizes fall.
    if not is_plain and _rises(values("count")) and not _rises(-values(size[-1])):
        raise ValueError(
            f"{count!r} never falls, as in the log of a test. If it holds each row's own "
            f"cycles, name the columns range and count. {_RECORD}"
        )
    return {role: found[role][0] for role in roles}


def _first_among(roles: Collection[str], choices: list[list[str]]) -> list[str]:
    return next((each for each in choices if all(role in roles for role in each)), [])


def _rises(values: FloatArray) -> bool:
    return bool(values.size > _FEW and (np.diff(values) >= 0).all() and values[-1] > values[0])


def _is_counter(values: FloatArray) -> bool:
    """Say whether a column goes up in one step, as the number of a sample or of a cycle does."""
    moves = (steps := np.diff(values))[steps != 0]
    return bool(moves.size >= _FEW and np.mean((moves == np.median(moves)) & (moves > 0)) > 0.75)


def tables_in(cycles: Any) -> Tables:
    """Return `by_channel` of a frame, a dict or a structured array. A signal gives nothing."""
    levels = getattr(getattr(cycles, "index", None), "names", ())
    if _first_among(list(map(_role, levels)), _SIZES):  # a histogram, as groupby gives it
        cycles = (cycles.rename("count") if cycles.ndim == 1 else cycles).reset_index()
        for name in filter(None, levels):
            cycles[name] = [getattr(cell, "mid", cell) for cell in cycles[name]]
    names = getattr(getattr(cycles, "dtype", None), "names", None)
    names = names or (cycles if isinstance(cycles, dict) else getattr(cycles, "columns", ()))
    if getattr(cycles, "dtype", None) is CYCLE:
        columns = {role: role for role in ("range", "mean", "count")}
    else:
        columns = cycle_columns(list(names), lambda name: cycles[name]) if len(names) else {}
    return by_channel({role: cycles[name] for role, name in columns.items()}) if columns else {}


def by_channel(columns: dict[str, Any]) -> Tables:
    """Return columns, given by role, as `rainflow` gives them: for each channel, or under None.

    A bin stands for its middle. A mean that is not given is NaN.
    """
    table = np.zeros(np.size(columns["count"]), CYCLE)

    def numbers(role: str) -> FloatArray:
        values = native_array(role, columns[role]).ravel()
        is_signed = role.startswith(("mean", "from", "to"))
        is_right = np.isfinite(values) & (is_signed | (values >= 0))
        is_right |= np.isnan(values) & (role == "mean")
        if len(values) != len(table) or not is_right.all():
            raise ValueError(f"each cycle needs a finite {role}{' of 0 or more' * (not is_signed)}")
        return values

    def middle(roles: list[str]) -> Any:
        return sum(map(numbers, roles)) / len(roles) if roles else np.nan

    match size := _first_among(columns, _SIZES):
        case ["amplitude"]:
            table["range"] = 2 * numbers("amplitude")
        case ["from", "to"]:
            table["range"] = abs(numbers("to") - numbers("from"))
        case _:
            table["range"] = middle(size)
    table["mean"], table["count"] = middle(_first_among(columns, _MEANS)), numbers("count")
    if "channel" not in columns or not len(table):
        return {None: table}
    return {name: table[rows] for name, rows in _rows_by_label(columns["channel"]).items()}


def _rows_by_label(cells: Any) -> dict[str, NDArray[np.bool]]:
    import pandas as pd

    codes, labels = pd.factorize(np.asarray(cells, object))
    # A missing cell has the code -1.
    keys = np.array([*map(folded, labels), ""])
    if (is_blank := (keys == "")[codes]).any():
        raise ValueError(f"cycle {is_blank.argmax() + 1:,} names no channel: fill in every row's")
    firsts = np.sort(np.unique(keys[:-1], return_index=True)[1])
    return {str(labels[at]).strip(): (keys == keys[at])[codes] for at in firsts}


def in_one_order(tables: list[Tables]) -> list[list[NDArray[np.void]]]:
    """Return the channels of each of the `tables`, in the order of the first's."""
    keyed = [{folded(name): table for name, table in each.items()} for each in tables]
    if any(each.keys() != keyed[0].keys() for each in keyed):
        raise ValueError("the tables of cycles must have the same channels")
    return [[each[name] for name in keyed[0]] for each in keyed]
