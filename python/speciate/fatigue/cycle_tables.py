"""The cycles in a user's table, as `rainflow` would give them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._labels import folded
from speciate._validation import FloatArray, native_array
from speciate.fatigue.cycle_names import MEANS, SIZES, cycle_columns, first_among, role_of

CYCLE = np.dtype([("range", "f8"), ("mean", "f8"), ("count", "f8"), ("start", "i8"), ("end", "i8")])
Tables = dict[Hashable, NDArray[np.void]]


def tables_in(cycles: Any) -> Tables:
    """Return `by_channel` of a frame, a dict or a structured array. A signal gives nothing."""
    levels = getattr(getattr(cycles, "index", None), "names", ())
    if first_among(list(map(role_of, levels)), SIZES):  # a histogram, as groupby gives it
        cycles = (cycles.rename("count") if cycles.ndim == 1 else cycles).reset_index()
        for name in filter(None, levels):
            cycles[name] = [getattr(cell, "mid", cell) for cell in cycles[name]]
    names = getattr(getattr(cycles, "dtype", None), "names", None)
    names = names or (cycles if isinstance(cycles, dict) else getattr(cycles, "columns", ()))
    if getattr(cycles, "dtype", None) is CYCLE:
        columns = {role: role for role in ("range", "mean", "count")}
    else:
        clocks = [name for name in levels if role_of(name) == "time"]
        columns = cycle_columns([*names, *clocks], cycles.__getitem__) if len(names) else {}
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

    match size := first_among(columns, SIZES):
        case ["amplitude"]:
            table["range"] = 2 * numbers("amplitude")
        case ["from", "to"]:
            table["range"] = abs(numbers("to") - numbers("from"))
        case _:
            table["range"] = middle(size)
    table["mean"], table["count"] = middle(first_among(columns, MEANS)), numbers("count")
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


def repeated(tables: list[Tables], repeats: list[float]) -> list[list[NDArray[np.void]]]:
    """Multiply the counts of the `tables` in place. Return their channels in the first's order."""
    keyed = [{folded(name): table for name, table in each.items()} for each in tables]
    if any(each.keys() != keyed[0].keys() for each in keyed):
        raise ValueError("the tables of cycles must have the same channels")
    for channels, count in zip(keyed, repeats, strict=True):
        for table in channels.values():
            table["count"] *= count
    return [[each[name] for name in keyed[0]] for each in keyed]
