"""MTS's RPC-III time histories: a header of keys and values, and then the channels in turns."""

import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from speciate._validation import FloatArray
from speciate.io.signals.channel import Channel, channels_of
from speciate.io.signals.clock import Clock
from speciate.io.write.atomic import atomic_path

RPC_OUTPUT_SUFFIXES = (".rsp", ".rpc", ".rpc3")
MAX_RPC_CHANNELS = 128
_KEY, _RECORD, _BLOCK, _FRAME = 32, 128, 512, 2048
_ORDERS = {"BINARY": "<", "BINARY_IEEE_LITTLE_END": "<", "BINARY_IEEE_BIG_END": ">"}
_TYPES = {"SHORT_INTEGER": "i2", "FLOATING_POINT": "f4"}


class _Header(dict[str, str]):
    @classmethod
    def of(cls, data: bytes) -> "_Header":
        def text(start: int, stop: int) -> str:
            return data[start:stop].partition(b"\0")[0].decode("latin-1").strip()

        starts = range(0, len(data), _RECORD)
        return cls((text(at, at + _KEY), text(at + _KEY, at + _RECORD)) for at in starts)

    def __missing__(self, key: str) -> str:
        raise ValueError(f"its header has no {key}")


def read_rpc(path: Path) -> list[Channel]:
    """Return a file's channels, without the padding of its last frame."""
    data = path.read_bytes()
    start = int(_Header.of(data[:_BLOCK])["NUM_HEADER_BLOCKS"]) * _BLOCK
    header = _Header.of(data[:start])
    order, kind = (
        _ORDERS.get(header["FORMAT"]),
        _TYPES.get(header.get("DATA_TYPE", "SHORT_INTEGER")),
    )
    if not (order and kind) or header.get("FILE_TYPE", "TIME_HISTORY") != "TIME_HISTORY":
        raise ValueError("only binary time histories are read")
    count, frame, group = (
        int(header[key]) for key in ("CHANNELS", "PTS_PER_FRAME", "PTS_PER_GROUP")
    )
    n_groups = max(len(data) - start, 0) // (count * group * int(kind[1]))
    stored = np.frombuffer(data, order + kind, n_groups * count * group, min(start, len(data)))
    rows = stored.reshape(n_groups, count, group).transpose(1, 0, 2).reshape(count, -1)
    if rows.shape[1] < (length := int(header["FRAMES"]) * frame):
        raise ValueError(f"it is cut short, after {rows.shape[1]:,} of {length:,} samples")
    # Half a frame more at each end.
    rows = rows[:, : length + frame * (header.get("HALF_FRAMES", "0") != "0")]
    if "SAMPLES" in header:  # no key of the format, but some writers add it
        rows = rows[:, : int(header["SAMPLES"])]
    else:
        tail = rows[:, -max(frame, group) :]
        n_same = int((tail == tail[:, -1:]).all(axis=0)[::-1].cumprod().sum())
        is_zeros = n_same > 1 and not tail[:, -1].any()
        rows = rows[:, : max(rows.shape[1] - n_same + (not is_zeros), 1)]
    numbers = range(1, count + 1)
    if kind == "i2":
        rows = rows * np.array([[float(header[f"SCALE.CHAN_{at}"])] for at in numbers])
    names, units = (
        [header.get(f"{key}.CHAN_{at}", "") for at in numbers] for key in ("DESC", "UNITS")
    )
    return channels_of(names, units, rows, Clock.stepping(float(header["DELTA_T"])))


def write_rpc(
    path: Path, names: Sequence[str], units: Sequence[str], values: FloatArray, rate: float
) -> None:
    """Write (samples, channels) as 32-bit floats: 16-bit integers would change the damage."""
    n_frames = -(-len(values) // _FRAME)
    fields: dict[str, object] = {
        "FILE_TYPE": "TIME_HISTORY", "TIME_TYPE": "RESPONSE", "DATA_TYPE": "FLOATING_POINT",
        "DATE": datetime.now(UTC).strftime("%d-%b-%Y %H:%M:%S"), "OPERATION": "speciate",
        "CHANNELS": len(names), "DELTA_T": f"{1 / rate:.16E}", "SAMPLES": len(values),
        "PTS_PER_FRAME": _FRAME, "PTS_PER_GROUP": _FRAME, "FRAMES": n_frames, "HALF_FRAMES": 0,
        "REPEATS": 1, "BYPASS_FILTER": 0, "INT_FULL_SCALE": 32752,
        "PARTITIONS": 1, "PART.CHAN_1": 1, "PART.NCHAN_1": len(names),
    }  # fmt: skip
    for at, (name, unit, samples) in enumerate(zip(names, units, values.T, strict=True), 1):
        own = {"DESC": _fitted(name), "UNITS": _fitted(unit), "SCALE": "1.0", "MAP": at}
        own |= {"LOWER_LIMIT": f"{samples.min():.8E}", "UPPER_LIMIT": f"{samples.max():.8E}"}
        fields |= {f"{key}.CHAN_{at}": value for key, value in own.items()}
    n_blocks = -(-(len(fields) + 3) * _RECORD // _BLOCK)
    fields = {
        "FORMAT": "BINARY",
        "NUM_HEADER_BLOCKS": n_blocks,
        "NUM_PARAMS": len(fields) + 3,
    } | fields
    records = (f"{key:\0<{_KEY}}{value}".ljust(_RECORD, "\0") for key, value in fields.items())
    # A drop to zero would be a load, so the last frame is filled with the last sample.
    padded = np.pad(values.astype("<f4"), [(0, n_frames * _FRAME - len(values)), (0, 0)], "edge")
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write("".join(records).ljust(n_blocks * _BLOCK, "\0").encode("latin-1"))
        file.write(padded.reshape(n_frames, _FRAME, -1).transpose(0, 2, 1).tobytes())


def _fitted(text: str) -> str:
    spelled = text.replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}")
    stored = spelled.encode("latin-1", "replace").decode("latin-1")[: _RECORD - _KEY - 1]
    if stored != spelled:
        warnings.warn(f"RPC-III cannot hold {text!r}, so it is written as {stored!r}", stacklevel=2)
    return stored
