"""Convert a table to a load record: find its time column, and use the others as channels."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from speciate._labels import unit_in_name
from speciate._messages import listed
from speciate.io.arrays import is_text
from speciate.io.column_roles import NumberColumn, Role
from speciate.io.names import unique_names
from speciate.io.signals.signals import Signals, apply_time_base
from speciate.io.signals.time_base import TimeBase, are_timestamps, parse_timestamps, rises_evenly
from speciate.io.table import Table
from speciate.io.time_names import TIME, is_time_unit, seconds_in, time_unit_in


def signals_from_table(table: Table, wanted: Sequence[str]) -> Signals:
    """Return the `wanted` columns as channels. By default, use all columns of measurements."""
    table = _split_names_at_bars(table)
    time_columns = _clock_columns(table)
    channels = table.select(wanted)
    for index in channels:
        if index in time_columns and table.written_names[index]:
            name = table.names[index]
            raise ValueError(f"{table.source}: Column {name!r} is a time column, not a channel.")
    time_columns = [index for index in time_columns if index not in channels]
    notes = [table.description]
    if not channels:
        channels = _default_channels(table, time_columns)
        used = channels + time_columns[:1]
        if unused := [name for index, name in enumerate(table.names) if index not in used]:
            notes.append(
                f"Skipped as non-numeric columns, times or row counters: {listed(unused)}."
            )
    signals = Signals(
        names=[table.names[index] for index in channels],
        units=[table.units[index] for index in channels],
        values=table.numbers(channels, allow_missing=True),
        row_numbers=table.row_numbers,
        notes=tuple(notes),
        offered=table.names,
    )
    if not time_columns:
        return apply_time_base(signals, _find_gaps_without_times(table, channels))

    time_column = time_columns[0]
    name = table.names[time_column]
    if time_column not in table.numeric_columns:
        timestamps = parse_timestamps(table.columns[time_column])
        return apply_time_base(signals, TimeBase.from_times(timestamps, "s"), name)
    unit = table.units[time_column] or time_unit_in(name)
    time_base = TimeBase.from_times(table.numbers([time_column], allow_missing=True)[:, 0], unit)
    for index in time_columns:
        if index not in table.numeric_columns:
            time_base = _check_against_timestamps(time_base, table, index)
    is_unix_time = time_base.start >= 9e8  # seconds from 1970 to 1998
    if time_base.rate and not unit and not is_unix_time:
        notes.append(f"The time column {name!r} has no unit, and is assumed to be in seconds.")
        signals = replace(signals, notes=tuple(notes))
    # Keep the name for writing. Written times start at 0, so a name for Unix time would mislead.
    if table.written_names[time_column] and seconds_in(unit or "s") and not is_unix_time:
        signals = replace(signals, clock=(name, table.units[time_column]))
    return apply_time_base(signals, time_base, name)


def _default_channels(table: Table, time_columns: list[int]) -> list[int]:
    """Return the numeric columns except the time columns and, if several remain, row counters."""
    channels = [index for index in table.numeric_columns if index not in time_columns]
    if len(channels) > 1:
        channels = [index for index in channels if not _is_counter(table, index)]
    if not channels:
        names = listed(table.names)
        raise ValueError(f"{table.source} has no numeric channel. Its columns are {names}.")
    return channels


def _check_against_timestamps(time_base: TimeBase, table: Table, index: int) -> TimeBase:
    """Discard the rate if the timestamps in column `index` differ from it tenfold or more."""
    if not time_base.rate or time_base.gap_indices.size:
        return time_base
    steps = np.diff(parse_timestamps(table.columns[index][:10_000]))  # the first rows are enough
    if steps.dtype.kind == "m":
        steps = steps / np.timedelta64(1, "s")
    are_usable = (steps >= 0).all() and np.count_nonzero(steps) >= 10
    if not are_usable or 0.1 < steps.mean() * time_base.rate < 10:
        return time_base
    problem = (
        f"implies a sample rate of {time_base.rate:g} Hz, but the timestamps in column "
        f"{table.names[index]!r} imply {1 / steps.mean():.3g} Hz"
    )
    return replace(time_base, rate=None, problem=problem)


def _clock_columns(table: Table) -> list[int]:
    """Return the columns of time, the one to go by first."""
    numbers = table.numeric_columns if len(table.names) > 1 else []
    running = [each for each in (NumberColumn(table, at) for at in numbers) if _is_clock(each)]
    # Of several, such as hours and minutes, the finest with a unit tells the most.
    running.sort(key=lambda each: (not _has_time_unit(each), -len(np.unique(each.values))))
    rising = [each.index for each in running if each.rises]
    restarting = [each.index for each in running if not each.rises]
    # A clock that jumps about is known by its name alone.
    named = [at for at in table.numeric_columns if TIME.fullmatch(table.names[at])]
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
    unit = time_unit_in(name) if column.has_time_name() else unit_in_name(name)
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
    return are_timestamps(table.samples[at])


def _find_gaps_without_times(table: Table, channels: list[int]) -> TimeBase:
    """Find the gaps in a table with no time column, from a sample counter or from empty rows."""
    unused = [index for index in table.numeric_columns if index not in channels]
    if counters := [i for i in unused if _is_counter(table, i) and _steps_by_one(table, i)]:
        fitted = TimeBase.from_times(table.lenient_numbers(counters[0], table.n_rows))
    elif isinstance(table.row_numbers, range):  # no rows were skipped
        return TimeBase()
    else:  # An empty row after every sample leaves the steps even, so it is not a gap.
        fitted = TimeBase.from_times(table.row_numbers)
    return TimeBase(gap_indices=fitted.gap_indices, gap_lengths=fitted.gap_lengths)


def _split_names_at_bars(table: Table) -> Table:
    """Correct the column names if the header separates them with `|`, but the data rows do not."""
    if "|" not in table.written_names:
        return table
    names = []
    for name in filter(None, map(str.strip, " ".join(table.written_names).split("|"))):
        # NI-DAQmx abbreviates the channels ai0, ai1 and ai2 as "ai0:2".
        match = re.fullmatch(r"(.*ai)(\d{1,3}):(\d{1,3})(.*)", name)
        if match and int(match[2]) <= int(match[3]):
            prefix, first, last, suffix = match.groups()
            names += [f"{prefix}{number}{suffix}" for number in range(int(first), int(last) + 1)]
        else:
            names.append(name)
    if len(names) != len(table.names):
        names = [""] * len(table.names)
    return replace(table, names=unique_names(names), written_names=names)
