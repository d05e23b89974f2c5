"""Conversion of a user's table of cycles to the structured arrays that `rainflow` returns."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._labels import normalise_name
from speciate._validation import FloatArray, native_array
from speciate.fatigue.cycle_names import MEANS, SIZES, cycle_columns, first_complete_set, role_of

CYCLE = np.dtype([("range", "f8"), ("mean", "f8"), ("count", "f8"), ("start", "i8"), ("end", "i8")])
#: An array of dtype `CYCLE` for each channel. The key is None if the table names no channels.
CycleTables: TypeAlias = dict[Hashable, NDArray[np.void]]


def parse_cycle_tables(data: object) -> CycleTables:
    """Return each channel's cycles from a table or a list of tables, or {} for a signal.

    Raise a ValueError if the data look like cycles, but their columns are ambiguous.
    """
    if not (isinstance(data, list) and data):
        return parse_cycle_table(data)
    first = parse_cycle_table(data[0])
    if not first:
        return {}
    parsed = [first, *map(parse_cycle_table, data[1:])]
    if not all(parsed):
        raise ValueError("The list mixes tables of cycles with other data. Pass only one kind.")
    return dict(enumerate(table for channels in parsed for table in channels.values()))


def parse_cycle_table(data: Any) -> CycleTables:
    """Return each channel's cycles from a DataFrame, dict or record array, or {} for a signal.

    Raise a ValueError if the data look like cycles, but their columns are ambiguous.
    """
    index_names = getattr(getattr(data, "index", None), "names", ())
    # A name's role is what it stands for in a table of cycles, such as "range" or "count".
    if first_complete_set(list(map(role_of, index_names)), SIZES):
        # An index of cycle sizes is a histogram from groupby. Turn its bins into midpoint columns.
        data = (data.rename("count") if data.ndim == 1 else data).reset_index()
        for name in filter(None, index_names):
            data[name] = [getattr(cell, "mid", cell) for cell in data[name]]
    dtype = getattr(data, "dtype", None)
    if dtype is CYCLE:
        return tables_from_columns({role: data[role] for role in ("range", "mean", "count")})
    names = data if isinstance(data, dict) else getattr(data, "columns", ())
    names = getattr(dtype, "names", None) or names
    # A time index is evidence that the data are a signal, so it is judged with the columns.
    time_names = [name for name in index_names if role_of(name) == "time"]
    name_by_role = cycle_columns([*names, *time_names], data.__getitem__) if len(names) else {}
    columns = {role: data[name] for role, name in name_by_role.items()}
    return tables_from_columns(columns) if columns else {}


def tables_from_columns(columns: dict[str, ArrayLike]) -> CycleTables:
    """Return each channel's cycles, from columns keyed by role ("range", "count", "channel" ...).

    A bin is replaced by its midpoint. If no column gives the means, they are NaN.
    """
    table = np.zeros(np.size(columns["count"]), CYCLE)

    def checked_column(role: str) -> FloatArray:
        values = native_array(role, columns[role]).ravel()
        may_be_negative = role.startswith(("mean", "from", "to"))
        is_valid = np.isfinite(values) & (may_be_negative | (values >= 0))
        if role == "mean":
            is_valid |= np.isnan(values)
        if len(values) != len(table) or not is_valid.all():
            expected = "a finite number" if may_be_negative else "a finite number of at least 0"
            raise ValueError(f"The {role!r} column must hold {expected} for every cycle.")
        return values

    def midpoint(roles: list[str]) -> FloatArray | float:
        return sum(map(checked_column, roles)) / len(roles) if roles else np.nan

    size_roles = first_complete_set(columns, SIZES)  # the columns that give a cycle's range
    if size_roles == ["amplitude"]:
        table["range"] = 2 * checked_column("amplitude")
    elif size_roles == ["from", "to"]:  # the levels of a cycle's two reversals
        table["range"] = abs(checked_column("to") - checked_column("from"))
    else:
        table["range"] = midpoint(size_roles)  # of one range column, or of a bin's two edges
    table["mean"] = midpoint(first_complete_set(columns, MEANS))
    table["count"] = checked_column("count")
    if "channel" not in columns or not len(table):
        return {None: table}  # one channel, without a name
    return {name: table[rows] for name, rows in _rows_by_channel(columns["channel"]).items()}


def _rows_by_channel(channel_column: ArrayLike) -> dict[str, NDArray[np.bool]]:
    """Return a row mask for each channel name, ignoring differences of letter case and spacing."""
    import pandas as pd

    codes, labels = pd.factorize(np.asarray(channel_column, object))
    # A missing cell has the code -1, which selects the empty key at the end.
    keys = np.array([*map(normalise_name, labels), ""])
    is_blank = (keys == "")[codes]
    if is_blank.any():
        raise ValueError(
            f"Row {is_blank.argmax() + 1:,} of the table of cycles has no channel name. Fill in "
            "the channel in every row."
        )
    first_codes = np.sort(np.unique(keys[:-1], return_index=True)[1])
    return {str(labels[code]).strip(): (keys == keys[code])[codes] for code in first_codes}


def apply_repeats(tables: list[CycleTables], repeats: list[float]) -> list[list[NDArray[np.void]]]:
    """Multiply each table's counts by its number of `repeats`, in place.

    Return the cycles indexed by [table][channel], with the channels in the first table's order.
    """
    by_name = [{normalise_name(name): cycles for name, cycles in table.items()} for table in tables]
    if any(channels.keys() != by_name[0].keys() for channels in by_name):
        found = " and ".join(dict.fromkeys(str(list(table)) for table in tables))
        raise ValueError(f"All tables of cycles need the same channels, but they have {found}.")
    for channels, n_repeats in zip(by_name, repeats, strict=True):
        for cycles in channels.values():
            cycles["count"] *= n_repeats
    return [[channels[name] for name in by_name[0]] for channels in by_name]
