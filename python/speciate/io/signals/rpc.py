"""Read and write MTS RPC-III time histories.

A file starts with a header of key-value records. The data follow in groups, each of which has a
fixed number of samples of every channel in turn. Channels are padded to fill their last frame.
"""

import math
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.signals.signals import Channel, channels_from_arrays
from speciate.io.signals.time_base import TimeBase
from speciate.io.write.atomic import atomic_path

RPC_OUTPUT_SUFFIXES = (".rsp", ".rpc", ".rpc3")
MAX_RPC_CHANNELS = 128
_KEY_BYTES = 32
_RECORD_BYTES = 128  # a key and its value
_BLOCK_BYTES = 512  # the header is padded to a multiple of this
_FRAME_SAMPLES = 2048  # the size of a frame, and of a group, in the files that we write
_BYTE_ORDERS = {"BINARY": "<", "BINARY_IEEE_LITTLE_END": "<", "BINARY_IEEE_BIG_END": ">"}
_DTYPES = {"SHORT_INTEGER": "i2", "FLOATING_POINT": "f4"}


class _RpcHeader(dict[str, str]):
    """The key-value records of a header. Looking up a missing key raises a ValueError."""

    def __init__(self, data: bytes) -> None:
        """Fill this dict from an RPC-III header: fixed-size records of a key and a value."""

        def decode(field: bytes) -> str:
            return field.partition(b"\0")[0].decode("latin-1").strip()

        for start in range(0, len(data), _RECORD_BYTES):
            record = data[start : start + _RECORD_BYTES]
            self[decode(record[:_KEY_BYTES])] = decode(record[_KEY_BYTES:])

    def __missing__(self, key: str) -> str:
        raise ValueError(f"The RPC-III header lacks the required entry {key}.")


def read_rpc(path: Path) -> list[Channel]:
    """Read the channels of an RPC-III file, without the filler samples at its end."""
    data = path.read_bytes()
    data_start = int(_RpcHeader(data[:_BLOCK_BYTES])["NUM_HEADER_BLOCKS"]) * _BLOCK_BYTES
    header = _RpcHeader(data[:data_start])
    byte_order = _BYTE_ORDERS.get(header["FORMAT"])
    type_code = _DTYPES.get(header.get("DATA_TYPE", "SHORT_INTEGER"))
    if not (byte_order and type_code) or header.get("FILE_TYPE", "TIME_HISTORY") != "TIME_HISTORY":
        raise ValueError(
            "Export this RPC-III file again as a binary int16 or float32 time history, "
            "because its present type cannot be read."
        )
    dtype = np.dtype(byte_order + type_code)
    n_channels = int(header["CHANNELS"])
    frame_size = int(header["PTS_PER_FRAME"])  # a record is a whole number of such frames
    group_size = int(header["PTS_PER_GROUP"])
    n_groups = max(len(data) - data_start, 0) // (n_channels * group_size * dtype.itemsize)
    n_values = n_groups * n_channels * group_size
    stored = np.frombuffer(data, dtype, n_values, offset=min(data_start, len(data)))
    # The file is a series of groups, each with `group_size` samples of one channel after another.
    groups = stored.reshape(n_groups, n_channels, group_size)
    samples = groups.transpose(1, 0, 2).reshape(n_channels, -1)
    length = int(header["FRAMES"]) * frame_size
    if samples.shape[1] < length:
        raise ValueError(f"The file is truncated after {samples.shape[1]:,} of {length:,} samples.")
    if header.get("HALF_FRAMES", "0") != "0":
        length += frame_size  # there is an extra half frame at each end
    samples = samples[:, :length]
    if "SAMPLES" in header:  # not part of the format, but some programs write it
        samples = samples[:, : int(header["SAMPLES"])]
    else:
        samples = _trim_padding(samples, max(frame_size, group_size))
    numbers = range(1, n_channels + 1)
    if type_code == "i2":  # 16-bit integers need scaling to physical units
        scales = np.array([float(header[f"SCALE.CHAN_{number}"]) for number in numbers])
        samples = samples * scales[:, None]
    names = [header.get(f"DESC.CHAN_{number}", "") for number in numbers]
    units = [header.get(f"UNITS.CHAN_{number}", "") for number in numbers]
    return channels_from_arrays(names, units, samples, TimeBase.from_step(float(header["DELTA_T"])))


def _trim_padding(samples: NDArray[Any], max_padding: int) -> NDArray[Any]:
    """Trim up to `max_padding` trailing zeros or repeats from (n_channels, n_samples) data."""
    tail = samples[:, -max_padding:]
    equals_last = (tail == tail[:, -1:]).all(axis=0)
    run_length = int(equals_last[::-1].cumprod().sum())  # the number of equal samples at the end
    is_zero_padded = run_length > 1 and not tail[:, -1].any()
    n_padding = run_length if is_zero_padded else run_length - 1  # the first of the repeats is data
    return samples[:, : max(samples.shape[1] - n_padding, 1)]


def write_rpc(
    path: Path, names: Sequence[str], units: Sequence[str], values: FloatArray, rate: float
) -> None:
    """Write an RPC-III time history. `values` is (n_samples, n_channels), and `rate` is in Hz.

    Samples are 32-bit floats, since rounding to 16-bit integers would change the fatigue damage.
    They are stored in frames: a fixed number of samples of each channel in turn.
    """
    n_frames = math.ceil(len(values) / _FRAME_SAMPLES)
    fields: dict[str, object] = {
        "FORMAT": "BINARY", "NUM_HEADER_BLOCKS": None, "NUM_PARAMS": None,  # set below
        "FILE_TYPE": "TIME_HISTORY", "TIME_TYPE": "RESPONSE", "DATA_TYPE": "FLOATING_POINT",
        "DATE": datetime.now(UTC).strftime("%d-%b-%Y %H:%M:%S"), "OPERATION": "speciate",
        "CHANNELS": len(names), "DELTA_T": f"{1 / rate:.16E}", "SAMPLES": len(values),
        "PTS_PER_FRAME": _FRAME_SAMPLES, "PTS_PER_GROUP": _FRAME_SAMPLES, "FRAMES": n_frames,
        "HALF_FRAMES": 0, "REPEATS": 1, "BYPASS_FILTER": 0, "INT_FULL_SCALE": 32752,
        "PARTITIONS": 1, "PART.CHAN_1": 1, "PART.NCHAN_1": len(names),
    }  # fmt: skip
    for number, (name, unit, samples) in enumerate(zip(names, units, values.T, strict=True), 1):
        fields[f"DESC.CHAN_{number}"] = _to_header_text(name)
        fields[f"UNITS.CHAN_{number}"] = _to_header_text(unit)
        fields[f"SCALE.CHAN_{number}"] = "1.0"
        fields[f"MAP.CHAN_{number}"] = number
        fields[f"LOWER_LIMIT.CHAN_{number}"] = f"{samples.min():.8E}"
        fields[f"UPPER_LIMIT.CHAN_{number}"] = f"{samples.max():.8E}"
    n_blocks = math.ceil(len(fields) * _RECORD_BYTES / _BLOCK_BYTES)
    fields.update(NUM_HEADER_BLOCKS=n_blocks, NUM_PARAMS=len(fields))
    records = (key.ljust(_KEY_BYTES, "\0") + str(value) for key, value in fields.items())
    header = "".join(record.ljust(_RECORD_BYTES, "\0") for record in records)
    # Pad the last frame with the last sample, since a drop to zero would add a load cycle.
    n_padding = n_frames * _FRAME_SAMPLES - len(values)
    padded = np.pad(values.astype("<f4"), [(0, n_padding), (0, 0)], "edge")
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(header.ljust(n_blocks * _BLOCK_BYTES, "\0").encode("latin-1"))
        file.write(padded.reshape(n_frames, _FRAME_SAMPLES, -1).transpose(0, 2, 1).tobytes())


def _to_header_text(text: str) -> str:
    """Limit text to the 95 Latin-1 characters of a header value, and warn if that changes it."""
    wanted = text.replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}")
    stored = wanted.encode("latin-1", "replace").decode("latin-1")[: _RECORD_BYTES - _KEY_BYTES - 1]
    if stored != wanted:
        reason = "RPC-III allows at most 95 Latin-1 characters in a name or unit"
        warnings.warn(f"{reason}, so {text!r} is written as {stored!r}.", stacklevel=2)
    return stored
