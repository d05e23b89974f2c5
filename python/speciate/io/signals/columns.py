"""A table as a load record: which column is its clock, and which are channels."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from speciate._labels import unit_in
from speciate._messages import listed
from speciate.io.arrays import is_text
from speciate.io.column_roles import NumberColumn, Role
from speciate.io.names import distinct_names
from speciate.io.signals.clock import Clock, rises_evenly
from speciate.io.signals.signals import Signals, timed
from speciate.io.signals.stamps import are_stamps, times_in
from speciate.io.table import Table
from speciate.io.time_names import TIME, is_time_unit, seconds_in, time_unit_in

_ROWS_COMPARED = 10_000


def signals_in(table: Table, wanted: Sequence[str]) -> Signals:
    """Return the `wanted` columns, or all that are measurements."""
    table = _without_bars(table)
    clocks, chosen = _clock_columns(table), table.select(wanted)
    if mistaken := [table.names[at] for at in chosen if at in clocks and table.written_names[at]]:
        raise ValueError(f"{table.source}: column {mistaken[0]!r} is the time, not a channel")
    clocks, notes = [at for at in clocks if at not in chosen], [table.description]
    if not chosen:
        chosen = [at for at in table.number_columns if at not in clocks]
        chosen = [at for at in chosen if len(chosen) == 1 or not _is_counter(table, at)]
        if not chosen:
            raise ValueError(f"{table.source} has no channel of numbers: {listed(table.names)}")
        if unused := [name for at, name in enumerate(table.names) if at not in chosen + clocks[:1]]:
            notes.append(f"Not channels: {listed(unused)}")
    signals = Signals(
        [table.names[at] for at in chosen],
        [table.units[at] for at in chosen],
        table.numbers(chosen, allow_missing=True),
        row_numbers=table.row_numbers,
        notes=tuple(notes),
        offered=table.names,
    )
    if not clocks:
        return timed(signals, _clock_of_rows(table, chosen))
    at, name = clocks[0], table.names[clocks[0]]
    if at not in table.number_columns:
        return timed(signals, Clock.reading(times_in(table.columns[at]), "s"), repr(name))
    unit = table.units[at] or time_unit_in(name)
    clock = Clock.reading(table.numbers([at], allow_missing=True)[:, 0], unit)
    for other in clocks:
        clock = clock if other in table.number_columns else _compared(clock, table, other)
    is_of_epoch = clock.start >= 9e8
    if clock.rate and not unit and not is_of_epoch:
        signals = replace(
            signals, notes=(*notes, f"{name!r} has no unit, and is taken as seconds.")
        )
    # A shortened record keeps the clock's name, unless that is of an epoch: it starts at 0.
    if table.written_names[at] and seconds_in(unit or "s") and not is_of_epoch:
        signals = replace(signals, clock=(name, table.units[at]))
    return timed(signals, clock, repr(name))


def _compared(clock: Clock, table: Table, at: int) -> Clock:
    """Take away the rate of a clock whose unit a column of time stamps shows to be wrong."""
    if not clock.rate or clock.jumps.size:
        return clock
    steps = np.diff(times_in(table.columns[at][:_ROWS_COMPARED]))
    steps = steps / np.timedelta64(1, "s") if steps.dtype.kind == "m" else steps
    if (
        not (steps >= 0).all()
        or np.count_nonzero(steps) < 10
        or 0.1 < steps.mean() * clock.rate < 10
    ):
        return clock
    other = f"{table.names[at]!r} gives {1 / steps.mean():.3g} Hz"
    return replace(clock, rate=None, doubt=f"gives {clock.rate:g} Hz, but {other}")


def _clock_columns(table: Table) -> list[int]:
    """Return the columns of time, the one to go by first."""
    numbers = table.number_columns if len(table.names) > 1 else []
    running = [each for each in (NumberColumn(table, at) for at in numbers) if _is_clock(each)]
    # Of several, such as hours and minutes, the finest with a unit tells the most.
    running.sort(key=lambda each: (not _has_time_unit(each), -len(np.unique(each.values))))
    rising = [each.index for each in running if each.rises]
    restarting = [each.index for each in running if not each.rises]
    # A clock that jumps about is known by its name alone.
    named = [at for at in table.number_columns if TIME.fullmatch(table.names[at])]
    stamps = [
        at for at in range(len(table.names)) if at not in numbers and _holds_stamps(table, at)
    ]
    if found := [*rising, *named, *stamps, *restarting]:
        return found
    # Without names, a first column is the time if it rises evenly, and by no mere count.
    if numbers[:1] == [0] and not table.written_names[0] and table.n_rows >= 10:
        first = table.lenient_numbers(0, table.n_rows)
        return [0] if rises_evenly(first) and (np.diff(first) != 1).any() else []
    return []


def _is_clock(column: NumberColumn) -> bool:
    """Say whether a column has the name of a time or of its unit, as `millis` has, and runs on."""
    is_unit = len(column.name) > 3 and is_time_unit(column.name)
    steps = np.diff(column.values)
    # It may start again, by a fall that is far larger than its steps.
    falls, rises = -steps[steps < 0], steps[steps > 0]
    runs = len(rises) > 3 * len(falls) and (not falls.size or falls.min() > 3 * np.median(rises))
    return (is_unit and (runs or not steps.any())) or (
        runs and (column.has_time_name() or _has_time_unit(column))
    )


def _has_time_unit(column: NumberColumn) -> bool:
    table, at = column.table, column.index
    name = table.names[at]
    unit = time_unit_in(name) if column.has_time_name() else unit_in(name)
    return is_time_unit(table.units[at] or unit)


def _is_counter(table: Table, at: int) -> bool:
    """Say whether a column numbers or dates all the rows. A load may begin with a ramp."""
    column = NumberColumn(table, at)
    if (role := column.role()) is Role.TIME or not column.rises:
        return role in (Role.TIME, Role.ROW_NUMBERS)
    return role in (Role.ROW_NUMBERS, Role.ID) and _steps_by_one(table, at)


def _steps_by_one(table: Table, at: int) -> bool:
    steps = np.diff(table.lenient_numbers(at, table.n_rows))
    return bool(steps.size and np.mean(steps == 1) > 0.75 and not np.mean(steps < 0) > 0.01)


def _holds_stamps(table: Table, at: int) -> bool:
    column, types = table.columns[at], pa.types
    if not is_text(column):
        return bool(
            types.is_timestamp(column.type)
            or types.is_time(column.type)
            or types.is_duration(column.type)
        )
    return are_stamps(table.samples[at])


def _clock_of_rows(table: Table, channels: list[int]) -> Clock:
    """Return the gaps of a table without times: what its counter skips, or else its empty rows."""
    others = [at for at in table.number_columns if at not in channels]
    if counters := [at for at in others if _is_counter(table, at) and _steps_by_one(table, at)]:
        found = Clock.reading(table.lenient_numbers(counters[0], table.n_rows))
    elif isinstance(table.row_numbers, range):
        return Clock()
    else:  # Empty rows that part all the others are no gaps, and give no jumps.
        found = Clock.reading(table.row_numbers)
    return Clock(jumps=found.jumps, missing=found.missing)


def _without_bars(table: Table) -> Table:
    """Mend names that a comment parts by bars. `ai0:2` is NI-DAQmx's way to name three channels."""
    if "|" not in table.written_names:
        return table
    names = []
    for name in filter(None, map(str.strip, " ".join(table.written_names).split("|"))):
        found = re.fullmatch(r"(.*ai)(\d{1,3}):(\d{1,3})(.*)", name)
        ends = range(int(found[2]), int(found[3]) + 1) if found else ()
        names += [f"{found[1]}{at}{found[4]}" for at in ends if found] or [name]
    names = names if len(names) == len(table.names) else [""] * len(table.names)
    return replace(table, names=distinct_names(names), written_names=names)
