"""Read the output of data loggers and simulations: TOA5, catman ASCII, LabVIEW and OpenFAST."""

import csv
import os
import re
import struct
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from speciate._validation import FloatArray
from speciate.io.signals.signals import Channel, channels_from_arrays
from speciate.io.signals.time_base import TimeBase, parse_timestamps
from speciate.io.time_names import MAYBE_TIME, is_time_unit

if TYPE_CHECKING:
    import pandas as pd

_MAX_HEADER_BYTES = 2**20
#: Captures the line of names and the line of units.
_OPENFAST_HEADER = re.compile(rb"^[ \t]*(Time\s.*)\n[ \t]*(\(s(?:ec)?\)\s.*)\n", re.MULTILINE)
_TOA5_HEADER = re.compile(rb'TOA5"?,(?:.*\n){4}')
#: Includes the newline before the line, since a search for a fixed first byte is much faster.
_NON_NUMERIC_LINE = re.compile(rb"\n(?![ \t,]*+(?:[-+.\d]|NaN|Inf))[^\n]*")


def detect_logger_format(path: Path) -> tuple[str, Callable[[bytes], list[Channel]]] | None:
    """Detect a text format from the start of a file. Return its name and its parser, or None."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(2**16).removeprefix(b"\xef\xbb\xbf")  # 64 KiB, without a byte-order mark
    if start.lstrip(b'"').startswith(b"TOA5"):
        return "Campbell TOA5", _parse_toa5
    if start.startswith(b"HBM_CATMAN_DATAFILE"):
        return "catman ASCII", _parse_catman
    if start.startswith(b"LabVIEW Measurement"):
        return "a LabVIEW measurement file", _parse_lvm
    if path.suffix.lower() == ".out" and _OPENFAST_HEADER.search(start):
        return "OpenFAST output", _parse_openfast_text
    return None


def _parse_rows(data: bytes, width: int, delimiter: str, **options: Any) -> "pd.DataFrame":
    """Parse the first `width` columns of delimited text with pandas, by default as floats."""
    import pandas as pd

    options.setdefault("dtype", float)
    options.update(names=range(width), usecols=range(width), na_values=["NAN"], index_col=False)
    frame: pd.DataFrame = pd.read_csv(BytesIO(data), sep=delimiter, **options)
    return frame


def _trim_trailing_nan(column: FloatArray) -> FloatArray:
    """Remove the NaN that pad a short channel to the table's length, unless all values are NaN."""
    return column[: len(column) - int(np.isnan(column[::-1]).argmin())]


def _parse_toa5(data: bytes) -> list[Channel]:
    """Parse Campbell Scientific's TOA5 format, which is CSV with a header of four lines."""
    *header, body = data.split(b"\n", 4)
    del data  # as large as the file
    _file_info, names, units, _processing = csv.reader(line.decode() for line in header)
    # Concatenated files repeat the header.
    body = _TOA5_HEADER.sub(b"", body.replace(b'"TOA5', b"TOA5"))
    last_newline = body.rfind(b"\n")
    if body.count(b",", last_newline) < len(names) - 1:
        body = body[:last_newline]  # a logger that loses power leaves an incomplete last line
    frame = _parse_rows(body, len(names), ",", dtype=None, low_memory=False)  # infer the types
    # The units "TS" and "RN" mark the timestamp and the record number.
    time_base = TimeBase()
    if units[0] == "TS":
        time_base = TimeBase.from_times(parse_timestamps(pa.chunked_array(pa.array(frame[0]))), "s")
    measured = [i for i, unit in enumerate(units) if unit not in ("TS", "RN")]
    numeric = [i for i in measured if frame[i].dtype.kind in "iuf"]
    names, units = [names[i] for i in numeric], [units[i] for i in numeric]
    return channels_from_arrays(names, units, frame[numeric].to_numpy(float).T, time_base)


def _parse_catman(data: bytes) -> list[Channel]:
    """Parse HBM's catman ASCII format: a file header, a channel header and the samples."""
    # The three sections are separated by empty lines.
    header = re.search(rb"SEPARATOR: *(\d+).*?\n\r?\n(.*?)\n\r?\n", data[:_MAX_HEADER_BYTES], re.S)
    if not header:
        raise ValueError("The catman header lacks its SEPARATOR line or its channel names.")
    delimiter = chr(int(header[1]))  # the header gives its ASCII code
    channel_lines = header[2].decode().split("\n")
    names, units, *other_rows = (line.rstrip("\r").split(delimiter) for line in channel_lines)
    if not names[-1]:  # the line ends with a delimiter
        names.pop()
    names = [re.sub(r" CH=\d+$", "", name) for name in names]
    body = data[header.end() :]
    decimal = "," if delimiter != "," and b"," in body[:_MAX_HEADER_BYTES] else "."
    columns = _parse_rows(body, len(names), delimiter, decimal=decimal).to_numpy().T
    step_cells = next((row for row in other_rows if row[0].startswith("dt")), [""] * len(names))
    channels = []
    latest_time_base = None  # a time channel applies to the channels that follow it
    for name, unit, step_cell, column in zip(names, units, step_cells, columns, strict=False):
        samples = _trim_trailing_nan(column)
        if is_time_unit(unit) and MAYBE_TIME.match(name.casefold()):
            latest_time_base = TimeBase.from_times(samples, unit)
        else:
            time_base = latest_time_base or _catman_time_base(step_cell)
            channels += channels_from_arrays([name], [unit], [samples], time_base)
    return channels


def _catman_time_base(cell: str) -> TimeBase:
    """Return the time base that a header cell such as "dt = 10 ms" states, or an unknown one."""
    if match := re.fullmatch(r"dt *= *([\d.,]+) *(\w+)\s*", cell):
        return TimeBase.from_step(float(match[1].replace(",", ".")), unit=match[2])
    return TimeBase()


def _parse_lvm(data: bytes) -> list[Channel]:
    """Parse a LabVIEW measurement file. An `X_Value` column has the times of the next channels."""
    if not (names_line := re.search(rb"^X_Value(.).*\n", data[:_MAX_HEADER_BYTES], re.MULTILINE)):
        raise ValueError("The LabVIEW header lacks its row of column names (X_Value, ...).")
    delimiter = names_line[1].decode()
    header_lines = data[: names_line.end()].decode().splitlines()
    header_rows = [line.rstrip(" ").split(delimiter) for line in header_lines]
    header = {row[0]: row for row in header_rows}
    names = header_rows[-1]
    if "Comment" in names:
        names = names[: names.index("Comment")]
    has_decimal_comma = delimiter != "," and header.get("Decimal_Separator", ["", "."])[1] == ","
    decimal = "," if has_decimal_comma else "."
    # Later segments of the file may repeat the header.
    body = _NON_NUMERIC_LINE.sub(b"", data[names_line.end() - 1 :])
    columns = _parse_rows(body, len(names), delimiter, decimal=decimal).to_numpy().T

    def header_cell(key: str, index: int) -> str:
        row = header.get(key, [])
        return row[index] if index < len(row) else ""

    channels = []
    times = columns[0]
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        samples = _trim_trailing_nan(column)
        if name == "X_Value":
            times = column
        elif not np.isnan(column).all():
            dimension = header_cell("X_Dimension", index)
            time_unit = "s" if dimension in ("Time", "") else dimension
            step = float(header_cell("Delta_X", index).replace(",", ".") or 0)
            if np.isnan(times[0]):  # the X_Value column is empty, so use the header's step
                time_base = TimeBase.from_step(step, time_unit)
            else:
                time_base = TimeBase.from_times(times[: len(samples)], time_unit)
            unit = header_cell("Y_Unit_Label", index)
            channels += channels_from_arrays([name], [unit], [samples], time_base)
    return channels


def _parse_openfast_text(data: bytes) -> list[Channel]:
    """Parse an OpenFAST `.out` file, whose first column is the time in seconds."""
    if not (header := _OPENFAST_HEADER.search(data)):
        raise ValueError("The OpenFAST header lacks a first column 'Time' with the unit '(s)'.")
    names = header[1].decode().split()
    units = re.findall(r"\((.*?)\)(?=\s|$)|INVALID", header[2].decode())  # "(kN)" gives "kN"
    # Some OpenFAST modules write a sentence after the last row.
    body = _NON_NUMERIC_LINE.sub(b"", data[header.end() - 1 :])
    times, *columns = _parse_rows(body, len(names), r"\s+").to_numpy().T
    return channels_from_arrays(names[1:], units[1:], columns, TimeBase.from_times(times, "s"))


def read_openfast_binary(path: Path) -> list[Channel]:
    """Read an OpenFAST `.outb` file.

    Format 2 has scaled 16-bit samples, and names of 10 bytes. Format 1 also stores scaled times,
    format 3 has unscaled 64-bit floats, and format 4 states the length of the names.
    """
    with path.open("rb") as file:

        def unpack(fields: str) -> tuple[Any, ...]:
            return struct.unpack(f"<{fields}", file.read(struct.calcsize(f"<{fields}")))

        (format_id,) = unpack("h")  # h: int16, i: int32, f: float32, d: float64
        if format_id not in (1, 2, 3, 4):
            raise ValueError(f"The .outb format ID is {format_id}, but only 1 to 4 are supported.")
        (name_bytes,) = unpack("h") if format_id == 4 else (10,)
        n_channels, n_samples, *time_fields = unpack("iidd")
        n_values = n_channels * n_samples
        if not 0 < n_values < path.stat().st_size:
            raise ValueError("The file is truncated, or has no samples.")
        scales, offsets = np.ones(1), np.zeros(1)
        if format_id != 3:
            scales, offsets = np.reshape(unpack(f"{2 * n_channels}f"), (2, -1))
        (description_bytes,) = unpack("i")
        file.seek(description_bytes, os.SEEK_CUR)

        def read_channel_labels() -> list[str]:
            _, *labels = unpack(f"{name_bytes}s" * (n_channels + 1))  # the first is for the time
            return [label.decode("latin-1").strip() for label in labels]

        names = read_channel_labels()
        units = [unit.removeprefix("(").removesuffix(")") for unit in read_channel_labels()]
        if format_id == 1:
            time_scale, time_offset = time_fields
            times = (np.fromfile(file, "<i4", n_samples) - time_offset) / time_scale
            time_base = TimeBase.from_times(times, "s")
        else:
            start, step = time_fields
            time_base = TimeBase.from_step(step, "s", start)
        stored = np.fromfile(file, "<f8" if format_id == 3 else "<i2", n_values)
    if stored.size < n_values:
        raise ValueError("The file is truncated.")
    values = (stored.reshape(n_samples, n_channels) - offsets) / scales
    return channels_from_arrays(names, units, values.T, time_base)
