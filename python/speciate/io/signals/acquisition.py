"""Read TDMS files with npTDMS, and MDF files with asammdf. Both libraries are untyped."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.signals.signals import Channel
from speciate.io.signals.time_base import TimeBase
from speciate.io.time_names import TIME, time_unit_in

_BUS_FRAME = re.compile(r"(CAN|LIN|FLX|ETH)_\w*(Frame|Error)(\.|$)")
_MDF_SYNC_TIME = 1  # the `sync_type` of an MDF 4 master channel that measures time
_MDF_ALL_INVALID = 1  # the flag of an MDF 4 channel whose samples are all invalid


def _import_extra(name: str, package: str) -> ModuleType:
    """Import an optional module, or raise an error that says how to install its pip `package`."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"Reading this file type needs the package {package} ({error}). "
            f'Run pip install "{package}", or in the source folder pip install ".[signals]".'
        ) from None


@contextmanager
def open_tdms(path: Path) -> Iterator[list[Channel]]:
    """Open a TDMS file, and yield its numeric channels other than time."""
    # Pass a stream. Given a path, npTDMS would use the index file, which may be out of date.
    with path.open("rb") as stream, _import_extra("nptdms", "npTDMS").TdmsFile.open(stream) as file:
        statuses = file.file_status.channel_statuses or {}
        if any(status.read_length < status.expected_length for status in statuses.values()):
            raise ValueError("The file is truncated, perhaps by a crash or an unfinished copy.")
        channels = []
        for group in file.groups():
            members = [member for member in group.channels() if len(member)]
            # A channel uses the group's first time channel of the same length, if there is one.
            bases_by_length = {}
            for times in filter(_is_tdms_time_channel, reversed(members)):
                unit = _tdms_unit(times) or time_unit_in(times.name)
                bases_by_length[len(times)] = TimeBase.from_times(times[:], unit)
            for member in members:
                if member.dtype.kind in "iuf" and not _is_tdms_time_channel(member):
                    length, unit = len(member), _tdms_unit(member)
                    base = bases_by_length.get(length) or _waveform_time_base(member.properties)
                    load = partial(_read_tdms_samples, member, group.properties, file.properties)
                    channels.append(Channel(member.name, unit, group.name, length, base, load))
        yield channels


def _is_tdms_time_channel(channel: Any) -> bool:
    """Return whether a channel has timestamps, or has numbers and a name such as "Time"."""
    kind = channel.dtype.kind
    return bool(kind == "M" or (kind in "iuf" and TIME.fullmatch(channel.name)))


def _tdms_unit(channel: Any) -> str:
    return str(channel.properties.get("unit_string", ""))


def _waveform_time_base(properties: dict[str, Any]) -> TimeBase:
    """Return the time base that the waveform (`wf_`) properties of a TDMS channel describe."""
    time_base = TimeBase.from_step(
        step=properties.get("wf_increment", 0.0),  # 0 gives an unknown rate
        unit=str(properties.get("wf_xunit_string", "")),
        start=properties.get("wf_start_offset", 0.0),
    )
    start_time = properties.get("wf_start_time")
    if not isinstance(start_time, np.datetime64):
        return time_base
    unix_seconds = start_time.astype("M8[us]").astype(float) / 1e6  # from microseconds since 1970
    return replace(time_base, start=time_base.start + unix_seconds)


def _read_tdms_samples(channel: Any, *parent_properties: dict[str, Any]) -> NDArray[Any]:
    """Return a TDMS channel's samples in physical units.

    Raise a ValueError if npTDMS does not support its scale, since it would return raw counts.
    `parent_properties` are those of its group and its file, which may also define the scale.
    """
    properties = channel.properties
    scale_types = [value for key, value in properties.items() if key.endswith("]_Scale_Type")]
    if scale_types and properties.get("NI_Scaling_Status") != "scaled":
        scaling = import_module("nptdms.scaling").get_scaling(properties, *parent_properties)
        if scaling is None:
            types = ", ".join(scale_types)
            raise ValueError(
                f"Channel {channel.name!r} has an unsupported scale type: {types}. Its raw values "
                "cannot be converted to physical units. Export the file with the scaling applied."
            )
    return np.asarray(channel.read_data())


@contextmanager
def open_mdf(path: Path) -> Iterator[list[Channel]]:
    """Open an MDF file, and yield its numeric channels, except time axes and raw bus messages."""
    with _import_extra("asammdf", package="asammdf").MDF(path) as file:
        channels = []
        for group_index, group in enumerate(file.groups):
            times = file.get_master(group_index)
            if not len(times):
                continue
            master = file.masters_db.get(group_index)  # the index of the group's x-axis channel
            if master is None:
                base = TimeBase()  # the rate is unknown
            elif getattr(group.channels[master], "sync_type", _MDF_SYNC_TIME) == _MDF_SYNC_TIME:
                base = TimeBase.from_times(times, "s")
            else:
                base = TimeBase(problem="measures an angle, a distance or a count, not time")
            for index, member in enumerate(group.channels):
                if index == master or _BUS_FRAME.match(member.name):
                    continue
                load = partial(_read_mdf_samples, file, group_index, index)
                # The first sample shows whether the channel is numeric. If it is NaN, check all.
                first = load(count=1)
                is_numeric = first.ndim == 1 and first.size > 0
                if not is_numeric or (np.isnan(first[0]) and np.isnan(load()).all()):
                    continue
                unit = member.unit or getattr(member.conversion, "unit", "")
                group_name = str(group_index + 1)
                channels.append(Channel(member.name, unit, group_name, len(times), base, load))
        if not channels and any(map(_BUS_FRAME.match, file.channels_db)):
            raise ValueError("The file has only raw bus frames. Decode them into signals first.")
        yield channels


def _read_mdf_samples(file: Any, group: int, index: int, count: int | None = None) -> FloatArray:
    """Return the first `count` samples of an MDF channel (all by default), in physical units.

    Samples that are invalid or convert to text are NaN. A non-numeric channel gives no samples.
    """
    signal = file.get(
        group=group, index=index, raw=True, ignore_invalidation_bits=True, record_count=count
    )
    values = signal.samples
    if values.ndim != 1 or values.dtype.kind not in "iuf":  # arrays, text or bytes
        return np.empty(0)
    if signal.conversion is not None:
        values = signal.conversion.convert(signal.samples)
    if values.dtype.kind not in "iuf":  # Some raw values stand for text, such as "no signal".
        distinct, inverse = np.unique(signal.samples, return_inverse=True)
        converted = signal.conversion.convert(distinct, as_object=True)
        numbers = [np.nan if isinstance(value, bytes | str) else value for value in converted]
        values = np.array(numbers)[inverse]
    is_invalid = signal.invalidation_bits
    if file.version >= "4" and file.groups[group].channels[index].flags & _MDF_ALL_INVALID:
        is_invalid = True  # MDF 4 can flag a whole channel as invalid
    return np.asarray(values if is_invalid is None else np.where(is_invalid, np.nan, values), float)
