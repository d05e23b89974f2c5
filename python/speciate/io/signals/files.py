"""Read and write load records: choose a format's reader, and then the channels."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speciate._messages import listed
from speciate.io.limits import MAX_FILE_BYTES, check_bytes, check_shape
from speciate.io.names import distinct_names, select_names
from speciate.io.read.reader import read_table
from speciate.io.signals.acquisition import open_mdf, open_tdms
from speciate.io.signals.channel import Channel
from speciate.io.signals.columns import signals_in
from speciate.io.signals.loggers import logger_of, read_openfast_binary
from speciate.io.signals.rpc import MAX_RPC_CHANNELS, RPC_OUTPUT_SUFFIXES, read_rpc, write_rpc
from speciate.io.signals.signals import Signals, timed
from speciate.io.table import Table
from speciate.io.time_names import TIME, seconds_in, time_unit_in
from speciate.io.write.writer import check_table_output, write_table

_Opener = Callable[[Path], AbstractContextManager[list[Channel]]]
#: For each suffix, the format's name and what opens it.
_FORMATS: dict[str, tuple[str, _Opener]] = {
    **dict.fromkeys(
        (*RPC_OUTPUT_SUFFIXES, ".drv", ".tim"),
        ("RPC-III", lambda path: nullcontext(read_rpc(path))),
    ),
    ".outb": ("OpenFAST output", lambda path: nullcontext(read_openfast_binary(path))),
    ".tdms": ("TDMS", open_tdms),
    **dict.fromkeys((".mf4", ".mdf"), ("MDF", open_mdf)),
}


class Recording(NamedTuple):
    """A file in an acquisition system's format."""

    path: Path
    kind: str
    open_file: _Opener


def read_signals(
    path: str | os.PathLike[str], channels: Sequence[str] = (), **reading: Any
) -> Signals:
    """Read a record from a table, RPC-III, TDMS, MDF, TOA5, catman ASCII, `.lvm` or OpenFAST.

    Parameters
    ----------
    path : the file, whose suffix or first line tells its format.
    channels : names in any letter case, or numbers from 1. By default every channel of numbers
        but the time, or, of a file with several time bases, those on the fullest.
    reading : for a table, `delimiter`, `decimal`, `encoding`, `header`, `skip_rows` and `sheet`.
    """
    return signals_of(source_of(Path(path), **reading), channels)


def source_of(path: Path, **reading: Any) -> Table | Recording:
    """Return a file's table, or else how to open it."""
    if path.suffix.lower() in _FORMATS:
        return Recording(path, *_FORMATS[path.suffix.lower()])
    if not reading.get("skip_rows") and (logger := logger_of(path)):
        kind, read = logger
        return Recording(path, kind, lambda path: nullcontext(read(path, reading.get("encoding"))))
    return read_table(path, **reading)


def signals_of(source: Table | Recording, channels: Sequence[str]) -> Signals:
    """Return the `channels` of a source, as `read_signals` does."""
    signals = (
        signals_in(source, channels)
        if isinstance(source, Table)
        else _from_channels(*source, channels)
    )
    rate = f" at {signals.rate:.8g} Hz" if signals.rate else ""
    summary = f"Channels: {listed(signals.names)} ({len(signals.values):,} samples{rate})"
    return replace(signals, notes=(*signals.notes, summary))


def _from_channels(path: Path, kind: str, open_file: _Opener, wanted: Sequence[str]) -> Signals:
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
    signals = Signals(
        [names[index] for index in chosen], units, values, notes=tuple(notes), offered=names
    )
    return timed(signals, first.clock)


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
        loads = {at: each for at, each in enumerate(channels) if not TIME.fullmatch(each.name)}
        if not loads:
            raise ValueError(f"{path} has no channel of numbers")
        bases = {
            (each.n_samples, each.clock.rate, each.clock.start): each for each in loads.values()
        }
        groups = [
            [at for at, each in loads.items() if each.is_in_step(base)] for base in bases.values()
        ]
        return max(groups, key=lambda group: len(group) * channels[group[0]].n_samples)
    for index in chosen:
        if not channels[chosen[0]].is_in_step(channels[index]):
            pair = " and ".join(
                f"{names[i]!r} ({channels[i].n_samples:,} samples)" for i in (chosen[0], index)
            )
            raise ValueError(f"{path}: {pair} were not sampled together; analyse them apart")
    return chosen


def check_signals_output(
    path: str | os.PathLike[str], rate: float | None, n_channels: int = 1
) -> None:
    """Refuse, before any long work, a file type that this record cannot be written in."""
    if Path(path).suffix.lower() in RPC_OUTPUT_SUFFIXES:
        if rate is None:
            raise ValueError(f"cannot write {path}: RPC-III needs the sample rate (--rate)")
        if n_channels > MAX_RPC_CHANNELS:
            raise ValueError(
                f"cannot write {path}: RPC-III holds {MAX_RPC_CHANNELS} channels at most"
            )
        return
    try:
        check_table_output(path)
    except ValueError as error:
        raise ValueError(f"{error}, or for RPC-III {', '.join(RPC_OUTPUT_SUFFIXES)}") from None


def write_signals(path: str | os.PathLike[str], signals: Signals) -> None:
    """Write RPC-III or a table, atomically. A table starts with the time, if the rate is known."""
    check_signals_output(path, signals.rate, len(signals.names))
    names, units, columns = signals.names, signals.units, list(signals.values.T)
    if signals.rate is None:
        write_table(path, names, columns, units)
    elif Path(path).suffix.lower() in RPC_OUTPUT_SUFFIXES:
        write_rpc(Path(path), names, units, signals.values, signals.rate)
    else:
        name, unit = signals.clock
        per_unit = signals.rate * (seconds_in(unit or time_unit_in(name)) or 1)
        times = np.arange(len(signals.values)) / per_unit
        write_table(path, [name, *names], [times, *columns], [unit, *units])
