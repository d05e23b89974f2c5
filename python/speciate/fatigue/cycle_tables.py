"""A table of cycles as engineers keep it: which column is which, and the cycles in it."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._labels import folded, parted
from speciate._validation import FloatArray, native_array

CYCLE = np.dtype([("range", "f8"), ("mean", "f8"), ("count", "f8"), ("start", "i8"), ("end", "i8")])
Tables = dict[Hashable, NDArray[np.void]]

_LOW, _HIGH = "from|low|lower|min|minimum|valley", "to|high|upper|max|maximum|peak"
_RANGE, _COUNT = "ranges?|delta|δ.?|schwingbreite", "counts?|n?cycles|occurrences|anzahl|zyklen"
#: A name has the first role of which it has all the words.
_ROLES = [
    ("time", "^(time|t|timestamp|date|zeit)"),
    ("other", r"cum\w*|exceed\w*|fail\w*|allow\w*|endur\w*|life|damage|index|half|reversals"),
    ("other", _COUNT, r"percent|%|millions?|thousands?|mio|10+|1e\d|x10+|log"),
    ("count", _COUNT),
    ("range", "peak to peak|p2p"),
    *(("range_from", _RANGE, _LOW), ("range_to", _RANGE, _HIGH), ("range", _RANGE)),
    *(("mean_from", "mean", _LOW), ("mean_to", "mean", _HIGH), ("mean", "means?|mittelwert")),
    ("amplitude", "amplitudes?|ampl?"),
    *(("from", _LOW), ("to", _HIGH)),
    ("channel", "^(channel|gauge|gage|sensor|signal|kanal)( name| id| no)?$"),
    ("number", "^(n|n ?i|number|freq|frequency)$"),
    ("level", "bins?|class|level|stress|strain|load|force"),
]
#: The columns that can give a cycle's size, by preference.
_SIZES = [["range"], ["range_from", "range_to"], ["amplitude"], ["from", "to"]]
_MEANS = [["mean"], ["mean_from", "mean_to"], ["from", "to"]]
_FEW = 10  # rows, which may follow a pattern by chance
_RECORD = "If it is a record, choose its --channels, or in Python pass its .to_numpy()"


def _role(name: Hashable) -> str:
    words = parted(name)
    for role, *patterns in _ROLES:
        if all(re.search(f"(?<![^ ])({each})(?![^ ])", words) for each in patterns):
            return role
    return ""


def has_channels(names: Iterable[Hashable]) -> bool:
    """Say whether one of the columns would name each cycle's channel."""
    return "channel" in map(_role, names)


def cycle_columns(names: Iterable[Hashable], numbers: Callable[[Any], Any]) -> dict[str, Any]:
    """Return the name of the column for each role, the size's first, or nothing for a record.

    `numbers` gives a column by its name. What could be either, or lacks a column, is refused.
    """
    found: dict[str, list[Hashable]] = {}
    for name in (names := list(names)):
        found.setdefault(_role(name), []).append(name)
    size, mean = (
        next((each for each in kind if found.keys() >= {*each}), []) for kind in (_SIZES, _MEANS)
    )
    is_plain = {"range", "count"} <= set(map(folded, names))
    if "time" in found and not is_plain:
        return {}
    counts = found.get("count") or (found.get("number", []) if size else [])
    if not counts:
        # A record may well have an amplitude, or a highest and a lowest reading.
        is_sized = size[:1] in (["range"], ["range_from"]) or {"from", "to"} <= set(
            map(folded, names)
        )
        if is_sized and not found.keys() & {"", "level", "channel"}:
            raise ValueError(f"a table of cycles needs a column count, of whole cycles. {_RECORD}")
        return {}
    if not (size or "level" in found) or _is_counter(
        values := native_array("count", numbers(counts[0]))
    ):
        return {}
    if not size:
        level = found["level"][0]
        raise ValueError(
            f"if {counts[0]!r} counts cycles, name {level!r} range or amplitude. {_RECORD}"
        )
    chosen = {role: found[role] for role in [*size, *mean, "channel"] if role in found}
    for role, (first, *others) in (chosen := chosen | {"count": counts}).items():
        if others:
            raise ValueError(f"both {first!r} and {others[0]!r} could be the {role}: keep one")
    # In a spectrum, too, the counts rise. But there the sizes fall.
    if (
        not is_plain
        and _rises(values)
        and not _rises(-native_array("range", numbers(found[size[-1]][0])))
    ):
        raise ValueError(
            f"{counts[0]!r} never falls, as in the log of a test. If it holds each row's own "
            f"cycles, name the columns range and count. {_RECORD}"
        )
    return {role: own[0] for role, own in chosen.items()}


def _rises(values: FloatArray) -> bool:
    return bool(values.size > _FEW and (np.diff(values) >= 0).all() and values[-1] > values[0])


def _is_counter(values: FloatArray) -> bool:
    """Say whether a column goes up in one step, as the number of a sample or of a cycle does."""
    moves = (steps := np.diff(values.ravel()))[steps != 0]
    return bool(moves.size >= _FEW and np.mean((moves == np.median(moves)) & (moves > 0)) > 0.75)


def tables_in(cycles: Any) -> Tables:
    """Return `by_channel` of a frame, a dict or a structured array. A signal gives nothing."""
    names = getattr(getattr(cycles, "dtype", None), "names", None)
    names = names or (cycles if isinstance(cycles, dict) else getattr(cycles, "columns", ()))
    columns = cycle_columns(names, lambda name: cycles[name]) if len(names) else {}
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
        if (
            len(values) != len(table)
            or not (is_right | (np.isnan(values) & (role == "mean"))).all()
        ):
            raise ValueError(f"each cycle needs a finite {role}{' of 0 or more' * (not is_signed)}")
        return values

    def middle(kinds: list[list[str]]) -> Any:
        roles = next((each for each in kinds if columns.keys() >= {*each}), [])
        return np.mean(list(map(numbers, roles)), axis=0) if roles else None

    ranges, means = middle(_SIZES[:2]), middle(_MEANS)
    if ranges is None:
        ranges = (
            2 * numbers("amplitude") if "amplitude" in columns else numbers("to") - numbers("from")
        )
    table["range"], table["count"] = abs(ranges), numbers("count")
    table["mean"] = np.nan if means is None else means
    if "channel" not in columns or not len(table):
        return {None: table}
    return {name: table[rows] for name, rows in _rows_by_label(columns["channel"]).items()}


def _rows_by_label(cells: Any) -> dict[str, NDArray[np.bool]]:
    import pandas as pd

    codes, labels = pd.factorize(np.asarray(cells, object))
    keys = np.array(
        [*map(folded, labels), ""]
    )  # the last is that of a missing cell, whose code is -1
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
