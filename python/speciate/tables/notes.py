"""Sentences on what was done to a table's cells, which the command prints and Python keeps."""

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, listed
from speciate.io.table import Table
from speciate.tables.encoding import Coordinates
from speciate.tables.features import Feature, name_of
from speciate.tables.model import TableModel

_ROWS_NAMED = 5
_DECIDING = 0.8


def rows_named(table: Table, rows: NDArray[np.intp]) -> str:
    """Name the first few of `rows`, by their numbers in the table."""
    first = ", ".join(str(table.row_numbers[row]) for row in rows[:_ROWS_NAMED])
    more = f" and {len(rows) - _ROWS_NAMED:,} more" * (len(rows) > _ROWS_NAMED)
    return f"row{'s' * (len(rows) > 1)} {first}{more}"


def notes_on(table: Table, features: list[Feature], coordinates: Coordinates) -> list[str]:
    """Say where there were gaps, codes, unknown categories and far values."""
    changes, notes = dict(zip(map(name_of, features), coordinates.changes, strict=True)), []
    if total := sum(coordinates.gaps):
        rows = counted(int(np.count_nonzero(coordinates.gaps_in_row)), "row")
        where = _counts(dict(zip(changes, coordinates.gaps, strict=True)))
        rule = " Rows go by their other cells." * (len(features) > 1)
        notes.append(f"{counted(total, 'gap')}, in {rows}: {where}.{rule}")
    for code in dict.fromkeys(code for each in changes.values() for code in each.codes):
        where = _counts({name: each.codes.get(code, 0) for name, each in changes.items()})
        notes.append(f"The value {code:.12g} was taken for a code that marks a gap: {where}.")
    for name, each in changes.items():
        if each.unknown:
            some = _counts({repr(category): n for category, n in each.unknown.items()})
            notes.append(f"Categories of {name} that the model does not know are gaps: {some}.")
        if each.off_map.size:
            rows = rows_named(table, each.off_map)
            notes.append(f"{name} are no place on the map, and so gaps, in {rows}.")
    if (empty := np.flatnonzero(coordinates.gaps_in_row == len(features))).size:
        notes.append(f"No cluster, for lack of anything to go by: {rows_named(table, empty)}.")
    far = {name: each.far_rows for name, each in changes.items() if each.far_rows.size}
    if where := listed([f"{name} ({rows_named(table, rows)})" for name, rows in far.items()]):
        notes.append(f"Far values were drawn in to the others, in all means too: {where}.")
    return notes


def notes_on_fit(table: Table, model: TableModel, coordinates: Coordinates) -> list[str]:
    """Return those notes, and one more if a single column decides the clusters."""
    notes, share = notes_on(table, model.features, coordinates), max(model.separation)
    if share >= _DECIDING and len(model.features) > 2:
        name = name_of(model.features[model.separation.index(share)])
        notes.append(f"{name} alone has {share:.0%} of the separation; weigh it down to see more.")
    return notes


def _counts(counts: dict[str, int]) -> str:
    return listed([f"{name} {count:,}" for name, count in counts.items() if count])
