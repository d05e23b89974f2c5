"""Sentences on what was done to a table's cells, which the command prints and Python keeps."""

from collections.abc import Iterable

import numpy as np

from speciate.io.names import counted, listed
from speciate.io.table import Table
from speciate.tables.encoding import Coordinates
from speciate.tables.features import Feature, name_of

_ROWS_NAMED, _CATEGORIES_NAMED = 5, 5


def rows_named(table: Table, rows: Iterable[int], count: int) -> str:
    """Name the first few of `count` rows, by their numbers in the table."""
    first = [str(table.row_numbers[row]) for row, _ in zip(rows, range(_ROWS_NAMED), strict=False)]
    more = f" and {count - len(first):,} more" if count > len(first) else ""
    return f"row{'s' * (count > 1)} {', '.join(first)}{more}"


def notes_on(table: Table, features: list[Feature], coordinates: Coordinates) -> list[str]:
    """Say where there were gaps, codes, unknown categories and far values."""
    names, changes, notes = list(map(name_of, features)), coordinates.changes, []
    if total := sum(coordinates.gaps):
        where = listed(
            [f"{name} {n:,}" for name, n in zip(names, coordinates.gaps, strict=True) if n]
        )
        notes.append(
            f"{counted(total, 'gap')}, in {counted(np.count_nonzero(coordinates.gaps_in_row), 'row')}: {where}. Those rows go by the cells that they have."
        )
    for code in dict.fromkeys(code for each in changes for code in each.codes):
        where = listed(
            [
                f"{name} {each.codes[code]:,}"
                for name, each in zip(names, changes, strict=True)
                if code in each.codes
            ]
        )
        notes.append(f"The value {code:g} was taken for a code that marks a gap: {where}.")
    for name, each in zip(names, changes, strict=True):
        if each.unknown:
            some = ", ".join(map(repr, list(each.unknown)[:_CATEGORIES_NAMED])) + ", ..." * (
                len(each.unknown) > _CATEGORIES_NAMED
            )
            notes.append(
                f"{counted(sum(each.unknown.values()), 'cell')} of {name} counted as gaps, since the model does not know their categories: {some}."
            )
    if (empty := np.flatnonzero(coordinates.gaps_in_row == len(features))).size:
        notes.append(
            f"No cluster, for lack of anything to go by: {rows_named(table, empty, len(empty))}."
        )
    far = [
        f"{name} ({rows_named(table, each.far_rows, len(each.far_rows))})"
        for name, each in zip(names, changes, strict=True)
        if each.far_rows.size
    ]
    if far:
        notes.append(f"Far values were drawn in to the edge of the others: {listed(far)}.")
    return notes
