"""Read and write load records: choose the channels, and find their time base."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.fatigue.timing import even_rate
from speciate.io.column_roles import NumberColumn, Role, time_column
from speciate.io.limits import MAX_FILE_BYTES, check_bytes, check_shape
from speciate.io.names import distinct_names, listed, select_names
from speciate.io.read.reader import read_table
from speciate.io.signals.acquisition import (
    FORMATS,
    RPC_OUTPUT_SUFFIXES,
    Channel,
    library,
    write_rpc,
)
from speciate.io.table import Table
from speciate.io.time_names import TIME, seconds_in
from speciate.io.write.writer import check_table_output, write_table


@dataclass(frozen=True, eq=False)
class Signals:
    """Channels that were sampled together.

    Attributes
    ----------
    names, units : one each a channel. A unit is empty where it is unknown.
    values : (samples, channels), with NaN where a reading is missing.
    rate : samples a second, or None if that is unknown or uneven.
    clock : the name and unit of a table's time column.
    row_numbers : where the samples stand in a table, from 1. Other files have none.
    notes : lines that tell the user how the file was understood.
    """

    names: list[str]
    units: list[str]
    values: FloatArray = field(repr=False)
    rate: float | None = None
    clock: tuple[str, str] = ("time", "s")
    row_numbers: range | NDArray[np.intp] | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()


def read_signals(
    path: str | os.PathLike[str], channels: Sequence[str] = (), **reading: Any
) -> Signals:
    """Read a record from RPC-III, TDMS, MDF or a table: text, workbook, Parquet or .npy.

    Parameters
    ----------
    path : the file, whose suffix tells its format.
    channels : names in any letter case, or numbers from 1. By default every channel of numbers
        but the time, or, of a file with several time bases, those on the fullest.
    reading : for a table, `delimiter`, `decimal`, `encoding`, `header`, `skip_rows` and `sheet`.
    """
    path = Path(path)
    if path.suffix.lower() in FORMATS:
        signals = _from_acquisition(path, channels)
    else:
        signals = _from_table(read_table(path, **reading), channels)
    rate = f" at {signals.rate:.8g} Hz" if signals.rate else ""
    summary = f"Channels: {listed(signals.names)} ({len(signals.values):,} samples{rate})"
    return replace(signals, notes=(*signals.notes, summary))


def _from_table(table: Table, wanted: Sequence[str]) -> Signals:
    numbers, clock, chosen = table.number_columns, time_column(table), table.select(wanted)
    # A clock that restarts is known by its name alone.
    named = [index for index in numbers if TIME.fullmatch(table.names[index])]
    clocks = named if clock is None else [clock, *named]
    if mistaken := [table.names[index] for index in chosen if index in clocks]:
        raise ValueError(f"{table.source}: column {mistaken[0]!r} is the time, not a channel")
    notes = [table.description]
    if not chosen:
        chosen = [index for index in numbers if index not in clocks]
        if len(chosen) > 1:
            counters = Role.ROW_NUMBERS, Role.TIME
            chosen = [i for i in chosen if NumberColumn(table, i).role() not in counters]
        if not chosen:
            raise ValueError(f"{table.source} has no channel of numbers: {listed(table.names)}")
        if unused := [name for i, name in enumerate(table.names) if i not in chosen + clocks[:1]]:
            notes.append(f"Not channels: {listed(unused)}")
    signals = Signals(
        [table.names[index] for index in chosen],
        [table.units[index] for index in chosen],
        table.numbers(chosen, allow_missing=True),
        row_numbers=table.row_numbers,
        notes=tuple(notes),
    )
    if not clocks:
        return signals
    name, unit = table.names[clocks[0]], table.units[clocks[0]]
    times = table.numbers(clocks[:1], allow_missing=True)[:, 0]
    rate = even_rate(times)
    if rate is None and len(times) > 1:
        steps = np.diff(times)
        worst = table.row_numbers[np.argmax(np.abs(steps - np.nanmedian(steps))) + 1]
        warnings.warn(
            f"{name!r} does not rise evenly, least of all at row {worst}, so the sample rate is "
            "unknown. Rows are counted as they stand: cycles in missing rows are lost",
            stacklevel=3,
        )
    return replace(signals, rate=rate and rate / seconds_in(name, unit), clock=(name, unit))


def _from_acquisition(path: Path, wanted: Sequence[str]) -> Signals:
    kind, open_file = FORMATS[path.suffix.lower()]
    check_bytes(path.stat().st_size, MAX_FILE_BYTES, str(path))
    with ExitStack() as stack:
        with _reading_as(path, kind):
            found = stack.enter_context(open_file(path))
        names = _channel_names(found)
        chosen = _choose(path, found, names, wanted)
        first = found[chosen[0]]
        check_shape(first.n_samples, len(chosen))
        values = np.empty((first.n_samples, len(chosen)), order="F")
        with _reading_as(path, kind):
            for place, index in enumerate(chosen):
                values[:, place] = found[index].load()
    values[np.isinf(values)] = np.nan  # a conversion out of its range is no reading
    notes = [f"Read {path} as {kind}."]
    if not wanted and (unused := [name for i, name in enumerate(names) if i not in chosen]):
        notes.append(f"Left out, as they have another time base: {listed(unused)}")
    units = [found[index].unit for index in chosen]
    rate = first.rate and float(f"{first.rate:.12g}")
    return Signals([names[index] for index in chosen], units, values, rate, notes=tuple(notes))


@contextmanager
def _reading_as(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        cause = str(error) or type(error).__name__
        raise ValueError(f"{path} cannot be read as {kind}: {cause}") from None


def _channel_names(channels: Sequence[Channel]) -> list[str]:
    """Return each channel's name, with its group or else its number if another has it too."""
    counts = Counter(channel.name for channel in channels)
    names = [
        f"{each.group}/{each.name}" if counts[each.name] > 1 and each.group else each.name
        for each in channels
    ]
    return distinct_names(names)


def _choose(
    path: Path, channels: Sequence[Channel], names: list[str], wanted: Sequence[str]
) -> list[int]:
    chosen = select_names(path, names, wanted)
    if not chosen:
        loads = [i for i, channel in enumerate(channels) if not TIME.fullmatch(channel.name)]
        if not loads:
            raise ValueError(f"{path} has no channel of numbers")
        bases = {(channels[i].n_samples, channels[i].rate, channels[i].start): i for i in loads}
        groups = [[i for i in loads if _in_step(channels[i], channels[j])] for j in bases.values()]
        return max(groups, key=lambda group: len(group) * channels[group[0]].n_samples)
    for index in chosen:
        if not _in_step(channels[chosen[0]], channels[index]):
            pair = " and ".join(
                f"{names[i]!r} ({channels[i].n_samples:,} samples)" for i in (chosen[0], index)
            )
            raise ValueError(f"{path}: {pair} were not sampled together; analyse them apart")
    return chosen


def _in_step(one: Channel, other: Channel) -> bool:
    """Return whether two channels stay within a sample of each other."""
    if one.n_samples != other.n_samples or (one.rate is None) != (other.rate is None):
        return False
    if one.rate is None or other.rate is None:
        return one.group == other.group
    drift = one.n_samples * (1 - one.rate / other.rate)
    return abs(one.start - other.start) * one.rate <= 1 and abs(drift) <= 1


def check_signals_output(path: str | os.PathLike[str], rate: float | None) -> None:
    """Refuse, before any long work, a file type that this record cannot be written in."""
    if Path(path).suffix.lower() in RPC_OUTPUT_SUFFIXES:
        library("rpc3")
        if rate is None:
            raise ValueError(f"cannot write {path}: RPC-III needs the sample rate (--rate)")
        return
    try:
        check_table_output(path)
    except ValueError as error:
        raise ValueError(f"{error}, or for RPC-III {', '.join(RPC_OUTPUT_SUFFIXES)}") from None


def write_signals(path: str | os.PathLike[str], signals: Signals) -> None:
    """Write RPC-III or a table, atomically. A table starts with the time, if the rate is known."""
    check_signals_output(path, signals.rate)
    names, units, columns = signals.names, signals.units, list(signals.values.T)
    if signals.rate is None:
        write_table(path, names, columns, units)
    elif Path(path).suffix.lower() in RPC_OUTPUT_SUFFIXES:
        write_rpc(Path(path), names, units, signals.values, signals.rate)
    else:
        times = np.arange(len(signals.values)) / (signals.rate * seconds_in(*signals.clock))
        name, unit = signals.clock
        write_table(path, [name, *names], [times, *columns], [unit, *units])
