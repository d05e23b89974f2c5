"""Read and write load records: detect the file's format, and select its channels."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speciate._messages import counted, in_command, listed, option
from speciate.io.limits import MAX_FILE_BYTES, check_bytes, check_shape
from speciate.io.names import select_names, unique_names
from speciate.io.read.reader import read_table
from speciate.io.read.source import read_utf8
from speciate.io.signals.acquisition import open_mdf, open_tdms
from speciate.io.signals.columns import signals_from_table
from speciate.io.signals.loggers import detect_logger_format, read_openfast_binary
from speciate.io.signals.rpc import MAX_RPC_CHANNELS, RPC_OUTPUT_SUFFIXES, read_rpc, write_rpc
from speciate.io.signals.signals import Channel, Signals, apply_time_base
from speciate.io.table import Table
from speciate.io.time_names import TIME, seconds_in, time_unit_in
from speciate.io.write.writer import TABLE_OUTPUT_SUFFIXES, write_table


class ChannelFile(NamedTuple):
    """An unopened file in a format that stores channels, such as RPC-III or TDMS."""

    path: Path
    format_name: str
    open: Callable[[], AbstractContextManager[list[Channel]]]


def read_signals(
    path: str | os.PathLike[str], channels: Sequence[str] = (), **reading: Any
) -> Signals:
    """Read a load record from a table, RPC-III, TDMS, MDF, TOA5, catman, LabVIEW or OpenFAST file.

    Parameters
    ----------
    path : the file. Its format is detected from its suffix or its first line.
    channels : the channels to read, by name in any letter case or by number from 1. The default is
        all numeric channels except time. If the file has several time bases, the default is the
        channels of the time base that has the most data.
    reading : options for a table, which override the detected layout: `delimiter`, `decimal`,
        `encoding`, `header`, `skip_rows` and `sheet`.
    """
    return load_signals(open_record(Path(path), **reading), channels)


def open_record(path: Path, **reading: Any) -> Table | ChannelFile:
    """Read a load record's file as a `Table`, or return an opener for a measurement format."""
    suffix = path.suffix.lower()
    if suffix in (*RPC_OUTPUT_SUFFIXES, ".drv", ".tim"):
        return ChannelFile(path, "RPC-III", lambda: nullcontext(read_rpc(path)))
    if suffix == ".outb":
        return ChannelFile(path, "OpenFAST output", lambda: nullcontext(read_openfast_binary(path)))
    if suffix == ".tdms":
        return ChannelFile(path, "TDMS", lambda: open_tdms(path))
    if suffix in (".mf4", ".mdf"):
        return ChannelFile(path, "MDF", lambda: open_mdf(path))
    if not reading.get("skip_rows") and (logger_format := detect_logger_format(path)):
        name, parse = logger_format
        encoding = reading.get("encoding")
        return ChannelFile(path, name, lambda: nullcontext(parse(read_utf8(path, encoding)[0])))
    return read_table(path, **reading)


def load_signals(source: Table | ChannelFile, channels: Sequence[str]) -> Signals:
    """Load `channels`, given by name or number, from a table or file. () loads the default set."""
    if isinstance(source, Table):
        signals = signals_from_table(source, channels)
    else:
        signals = _load_channels(source, channels)
    rate = f" at {signals.rate:.8g} Hz" if signals.rate else ""
    summary = f"Channels: {listed(signals.names)} ({counted(len(signals.values), 'sample')}{rate})."
    return replace(signals, notes=(*signals.notes, summary))


def _load_channels(file: ChannelFile, wanted: Sequence[str]) -> Signals:
    """Open a file, and load the samples of the `wanted` channels, or of the default ones."""
    check_bytes(file.path.stat().st_size, MAX_FILE_BYTES, str(file.path))
    with ExitStack() as stack:
        with _wrap_read_errors(file):
            channels = stack.enter_context(file.open())
        names = _unique_channel_names(channels)
        selected = select_names(file.path, names, wanted, "channel")
        if selected:
            first_name, first = names[selected[0]], channels[selected[0]]
            for index in selected:
                if not first.is_synchronous_with(channels[index]):
                    raise ValueError(
                        f"{file.path}: The channels {first_name!r} ({first.n_samples:,} samples) "
                        f"and {names[index]!r} ({channels[index].n_samples:,} samples) have "
                        "different time bases (length, rate, start or gaps). "
                        f"Choose one of them with {option('channels')}."
                    )
        else:
            selected = _largest_synchronous_set(file.path, channels)
        first = channels[selected[0]]
        check_shape(first.n_samples, len(selected))
        values = np.empty((first.n_samples, len(selected)), order="F")
        with _wrap_read_errors(file):
            for column, index in enumerate(selected):
                values[:, column] = channels[index].load()
    values[np.isinf(values)] = np.nan  # an infinite sample is out of range, so treat it as missing
    notes = [f"Read {file.path} as {file.format_name}."]
    unused = [] if wanted else [index for index in range(len(names)) if index not in selected]
    if other_times := [names[i] for i in unused if not TIME.fullmatch(channels[i].name)]:
        notes.append(
            "Channels left out because their sample times differ from those of the channels read: "
            f"{listed(other_times)}. To use them, read them separately."
        )
    if time_names := [names[i] for i in unused if TIME.fullmatch(channels[i].name)]:
        notes.append(f"Channels left out because their names denote time: {listed(time_names)}.")
    signals = Signals(
        names=[names[index] for index in selected],
        units=[channels[index].unit for index in selected],
        values=values,
        notes=tuple(notes),
        offered=names,
    )
    return apply_time_base(signals, first.time_base)


@contextmanager
def _wrap_read_errors(file: ChannelFile) -> Iterator[None]:
    """Convert a reader's exceptions to a ValueError that names the file and its format."""
    try:
        yield
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library raises different exceptions for a damaged file
        cause = (str(error) or type(error).__name__).rstrip(".\n")
        raise ValueError(f"{file.path} cannot be read as {file.format_name}: {cause}.") from None


def _unique_channel_names(channels: Sequence[Channel]) -> list[str]:
    """Return unique names. A repeated name becomes "channel group/name", or gets a number."""
    counts = Counter(channel.name for channel in channels)
    names = []
    for channel in channels:
        needs_prefix = counts[channel.name] > 1 and channel.group
        names.append(f"{channel.group}/{channel.name}" if needs_prefix else channel.name)
    return unique_names(names)


def _largest_synchronous_set(path: Path, channels: Sequence[Channel]) -> list[int]:
    """Return the indices of the channels that share sample times and hold the most samples."""
    loads = {i: channel for i, channel in enumerate(channels) if not TIME.fullmatch(channel.name)}
    if not loads:
        raise ValueError(f"{path} has no numeric channel.")
    one_per_time_base = {
        (channel.n_samples, channel.time_base.rate, channel.time_base.start): channel
        for channel in loads.values()
    }
    index_sets = [
        [index for index, channel in loads.items() if channel.is_synchronous_with(reference)]
        for reference in one_per_time_base.values()
    ]
    return max(index_sets, key=lambda indices: len(indices) * channels[indices[0]].n_samples)


def check_signals_output(
    path: str | os.PathLike[str], rate: float | None, n_channels: int = 1
) -> None:
    """Raise a ValueError if a record cannot be written in the format that `path` names.

    `rate` is the record's sample rate, or None if it is unknown. Call this before a long analysis.
    """
    suffix = Path(path).suffix.lower()
    if suffix in RPC_OUTPUT_SUFFIXES:
        if rate is None:
            advice = f"Pass {option('rate')}." if in_command() else "Set the rate, or use .csv."
            raise ValueError(f"Cannot write {path}: RPC-III needs the sample rate. {advice}")
        if n_channels > MAX_RPC_CHANNELS:
            raise ValueError(
                f"Cannot write {path}: RPC-III allows at most {MAX_RPC_CHANNELS} channels, "
                f"but the record has {n_channels:,}."
            )
    elif suffix not in TABLE_OUTPUT_SUFFIXES:
        suffixes = listed(TABLE_OUTPUT_SUFFIXES + RPC_OUTPUT_SUFFIXES)
        raise ValueError(f"Cannot write {path}: its name must end in one of {suffixes}.")


def write_signals(path: str | os.PathLike[str], signals: Signals) -> None:
    """Write a load record atomically, as RPC-III or as a table, depending on the file's suffix.

    If the sample rate is known, the first column of a table is the time, starting at 0.
    """
    check_signals_output(path, signals.rate, len(signals.names))
    names, units, columns = signals.names, signals.units, list(signals.values.T)
    if signals.rate is None:
        write_table(Path(path), names, columns, units)
    elif Path(path).suffix.lower() in RPC_OUTPUT_SUFFIXES:
        write_rpc(Path(path), names, units, signals.values, signals.rate)
    else:
        time_name, time_unit = signals.clock  # the name and unit of the input's time column
        unit_seconds = seconds_in(time_unit or time_unit_in(time_name)) or 1  # by default, seconds
        samples_per_unit = signals.rate * unit_seconds
        times = np.arange(len(signals.values)) / samples_per_unit
        write_table(Path(path), [time_name, *names], [times, *columns], [time_unit, *units])
