"""TDMS and MDF, each through its own library."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate.io.signals.channel import Channel
from speciate.io.signals.clock import Clock
from speciate.io.time_names import TIME, time_unit_in

_PACKAGES = {"nptdms": "npTDMS", "asammdf": "asammdf"}
_BUS_FRAME = re.compile(r"(CAN|LIN|FLX|ETH)_\w*(Frame|Error)(\.|$)")
# From ASAM's MDF 4: a master channel's `sync_type`, and a channel's flag.
_SYNC_TIME, _ALL_INVALID = 1, 1


def _library(name: str) -> Any:
    """Import a library of the `signals` extra, or say how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"this file type needs the signals extra ({error}): "
            f'pip install "{_PACKAGES[name.partition(".")[0]]}", or in speciate\'s source folder '
            'pip install ".[signals]"'
        ) from None


@contextmanager
def open_tdms(path: Path) -> Iterator[list[Channel]]:
    """Yield a TDMS file's channels of numbers."""
    # Given a path, the library would trust an index file beside it, which may be stale.
    with path.open("rb") as stream, _library("nptdms").TdmsFile.open(stream) as file:
        statuses = file.file_status.channel_statuses or {}
        if any(each.read_length < each.expected_length for each in statuses.values()):
            raise ValueError("it is cut short, as by a crash or an unfinished copy")
        channels = []
        for group in file.groups():
            filled = [each for each in group.channels() if len(each)]
            times = [each for each in filled if _is_time(each)]
            clocks = {
                len(each): Clock.reading(each[:], _unit(each) or time_unit_in(each.name))
                for each in times[::-1]
            }
            for each in filled:
                if each.dtype.kind in "iuf" and not _is_time(each):
                    clock = clocks.get(len(each)) or _waveform_clock(each.properties)
                    load = partial(_scaled, each, group.properties, file.properties)
                    channels.append(
                        Channel(each.name, _unit(each), group.name, len(each), clock, load)
                    )
        yield channels


def _is_time(channel: Any) -> bool:
    kind = channel.dtype.kind
    return bool(kind == "M" or (kind in "iuf" and TIME.fullmatch(channel.name)))


def _unit(channel: Any) -> str:
    return str(channel.properties.get("unit_string", ""))


def _waveform_clock(properties: dict[str, Any]) -> Clock:
    step, offset = (properties.get(f"wf_{key}", 0.0) for key in ("increment", "start_offset"))
    clock = Clock.stepping(step, str(properties.get("wf_xunit_string", "")), offset)
    began = properties.get("wf_start_time")
    stamp = began.astype("M8[us]").astype(float) / 1e6 if isinstance(began, np.datetime64) else 0
    return replace(clock, start=clock.start + stamp)


def _scaled(channel: Any, *inherited: dict[str, Any]) -> NDArray[Any]:
    """Return a channel's samples. The library returns raw counts where it lacks a scale."""
    own = channel.properties
    kinds = [value for key, value in own.items() if key.endswith("]_Scale_Type")]
    if (
        kinds
        and own.get("NI_Scaling_Status") != "scaled"
        and _library("nptdms.scaling").get_scaling(own, *inherited) is None
    ):
        raise ValueError(f"{channel.name!r} has a scale that is not supported: {', '.join(kinds)}")
    return np.asarray(channel.read_data())


@contextmanager
def open_mdf(path: Path) -> Iterator[list[Channel]]:
    """Yield an MDF file's channels of numbers."""
    with _library("asammdf").MDF(path) as file:
        channels = []
        for group, members in enumerate(file.groups):
            if not len(times := file.get_master(group)):
                continue
            master, clock = file.masters_db.get(group), Clock()
            if master is not None:
                is_time = getattr(members.channels[master], "sync_type", _SYNC_TIME) == _SYNC_TIME
                other = Clock(doubt="is an angle, a distance or a count")
                clock = Clock.reading(times, "s") if is_time else other
            for index, block in enumerate(members.channels):
                load = partial(_converted, file, group, index)
                # One record shows whether the channel holds numbers, unless that one is a word.
                if (
                    index != master
                    and not _BUS_FRAME.match(block.name)
                    and (first := load(1)).ndim == 1
                    and first.size
                    and not (np.isnan(first[0]) and np.isnan(load()).all())
                ):
                    unit = block.unit or getattr(block.conversion, "unit", "")
                    channels.append(
                        Channel(block.name, unit, f"{group + 1}", len(times), clock, load)
                    )
        if not channels and any(map(_BUS_FRAME.match, file.channels_db)):
            raise ValueError("it holds only raw bus frames: decode them first, with their database")
        yield channels


def _converted(file: Any, group: int, index: int, count: int | None = None) -> NDArray[Any]:
    """Return physical values, with NaN for those that are invalid or stand for a word."""
    signal = file.get(
        group=group, index=index, raw=True, ignore_invalidation_bits=True, record_count=count
    )
    values, block = signal.samples, file.groups[group].channels[index]
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        return np.empty(0)
    if signal.conversion is not None:
        values = signal.conversion.convert(signal.samples)
    if values.dtype.kind not in "iuf":
        raw, places = np.unique(signal.samples, return_inverse=True)
        mixed = signal.conversion.convert(raw, as_object=True)
        values = np.array([np.nan if isinstance(each, bytes | str) else each for each in mixed])[
            places
        ]
    is_invalid = signal.invalidation_bits
    if file.version >= "4" and block.flags & _ALL_INVALID:
        is_invalid = True
    return np.asarray(values if is_invalid is None else np.where(is_invalid, np.nan, values), float)
