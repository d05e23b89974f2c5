"""A file that holds cycles, which are counted already."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from speciate._labels import unit_in
from speciate._messages import listed
from speciate.cli.output import note
from speciate.fatigue.cycle_names import cycle_columns, has_channels
from speciate.fatigue.cycle_tables import CycleTables, tables_from_columns
from speciate.io.names import select_names
from speciate.io.table import Table


@dataclass(frozen=True, eq=False)
class CycleFile:
    """Each channel's cycles, their unit, and a sentence on how the file was understood."""

    tables: CycleTables
    unit: str
    remark: str


def cycles_in(table: Table, wanted: Sequence[str]) -> CycleFile | None:
    """Return the `wanted` channels' cycles, or None if the table is a record."""
    # Without a column of channels, what is wanted can only be a record's columns.
    if wanted and not has_channels(table.names):
        return None
    places = {name: at for at, name in enumerate(table.names)}

    def numbers(name: str, role: str = "") -> Any:
        return table.numbers([places[name]], allow_missing=role == "mean")[:, 0]

    if not (roles := cycle_columns(table.names, numbers)):
        return None
    note(table.description)
    found = tables_from_columns(
        {
            role: table.columns[places[name]].to_numpy()
            if role == "channel"
            else numbers(name, role)
            for role, name in roles.items()
        }
    )
    if wanted:
        names = list(map(str, found))
        chosen = select_names(table.source, names, wanted, "channel")
        found = {names[at]: found[names[at]] for at in chosen}
    size = next(iter(roles.values()))
    meanings = [f"{name!r} as {role.replace('_', ' ')}" for role, name in roles.items()]
    remark = f"{table.source} is a table of cycles, with {listed(meanings)}."
    remark += " A bin stands for its middle." * ("range_from" in roles)
    if unused := [name for name in table.names if name not in roles.values()]:
        remark += f" Not used: {listed(unused)}."
    return CycleFile(found, table.units[places[size]] or unit_in(size), remark)
