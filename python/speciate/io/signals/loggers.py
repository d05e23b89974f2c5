"""Files whose headers a logger or a solver writes: TOA5, catman ASCII, LabVIEW and OpenFAST."""

import csv
import re
import struct
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from speciate.io.read.source import read_utf8
from speciate.io.signals.channel import Channel, channels_of
from speciate.io.signals.clock import Clock
from speciate.io.signals.stamps import times_in
from speciate.io.time_names import MAYBE_TIME, is_time_unit

_HEAD = 2**20  # bytes, which hold any header
_OPENFAST_NAMES = re.compile(rb"^[ \t]*(Time\s.*)\n[ \t]*(\(s(?:ec)?\)\s.*)\n", re.MULTILINE)
_TOA5_HEADER = re.compile(rb'TOA5"?,(?:.*\n){4}')
# With the end of the line before it. A pattern that starts with a fixed byte is found far sooner.
_LINE_OF_WORDS = re.compile(rb"\n(?![ \t,]*+(?:[-+.\d]|NaN|Inf))[^\n]*")


def logger_of(path: Path) -> tuple[str, Callable[[Path, str | None], list[Channel]]] | None:
    """Return the name and the reader of the text format with which a file starts, if any."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_HEAD // 16).removeprefix(b"\xef\xbb\xbf")
    if start.lstrip(b'"').startswith(b"TOA5"):
        return "Campbell TOA5", _read_toa5
    if start.startswith(b"HBM_CATMAN_DATAFILE"):
        return "catman ASCII", _read_catman
    if start.startswith(b"LabVIEW Measurement"):
        return "a LabVIEW measurement", _read_lvm
    is_openfast = path.suffix.lower() == ".out" and _OPENFAST_NAMES.search(start)
    return ("OpenFAST output", _read_openfast) if is_openfast else None


def _cells(data: bytes, width: int, separator: str, **options: Any) -> Any:
    """Return the first `width` columns of some lines. A word among the numbers is an error."""
    import pandas as pd

    options.setdefault("dtype", float)
    options.update(na_values=["NAN"], index_col=False)
    return pd.read_csv(
        BytesIO(data), sep=separator, names=range(width), usecols=range(width), **options
    )


def _read_toa5(path: Path, encoding: str | None) -> list[Channel]:
    *head, body = read_utf8(path, encoding)[0].split(b"\n", 4)
    _, names, units, _ = csv.reader(line.decode() for line in head)
    # Joined files repeat the header, and a logger that loses power leaves a part of a line.
    body = _TOA5_HEADER.sub(b"", body.replace(b'"TOA5', b"TOA5"))
    body = (
        body if body.count(b",", body.rfind(b"\n")) >= len(names) - 1 else body[: body.rfind(b"\n")]
    )
    cells = _cells(body, len(names), ",", dtype=None, low_memory=False)
    clock = (
        Clock.reading(times_in(pa.chunked_array(pa.array(cells[0]))), "s")
        if units[0] == "TS"
        else Clock()
    )
    used = [
        at
        for at, unit in enumerate(units)
        if unit not in ("TS", "RN") and cells[at].dtype.kind in "iuf"
    ]
    return channels_of(
        [names[at] for at in used], [units[at] for at in used], cells[used].to_numpy(float).T, clock
    )


def _read_catman(path: Path, encoding: str | None) -> list[Channel]:
    data = read_utf8(path, encoding)[0]
    # Empty lines part the file's own lines, those on each channel, and the numbers.
    found = re.search(rb"SEPARATOR: *(\d+).*?\n\r?\n(.*?)\n\r?\n", data[:_HEAD], re.DOTALL)
    if not found:
        raise ValueError("its header names no separator, or no channels")
    separator, body = chr(int(found[1])), data[found.end() :]
    names, units, *others = (
        line.rstrip("\r").split(separator) for line in found[2].decode().split("\n")
    )
    names = [re.sub(r" CH=\d+$", "", name) for name in names[: len(names) - (not names[-1])]]
    decimal = "," if separator != "," and b"," in body[:_HEAD] else "."
    columns = _cells(body, len(names), separator, decimal=decimal).to_numpy().T
    steps = next((row for row in others if row[0].startswith("dt")), [""] * len(names))
    channels, timed = [], None
    for name, unit, step, column in zip(names, units, steps, columns, strict=False):
        # Slower channels have fewer samples, and a time channel of their own before them.
        samples = column[: len(column) - int(np.isnan(column[::-1]).argmin())]
        if is_time_unit(unit) and MAYBE_TIME.match(name.casefold()):
            timed = Clock.reading(samples, unit)
            continue
        stated = re.fullmatch(r"dt *= *([\d.,]+) *(\w+)\s*", step)
        clock = timed or (
            Clock.stepping(float(stated[1].replace(",", ".")), stated[2]) if stated else Clock()
        )
        channels += channels_of([name], [unit], [samples], clock)
    return channels


def _read_lvm(path: Path, encoding: str | None) -> list[Channel]:
    data = read_utf8(path, encoding)[0]
    if not (found := re.search(rb"^X_Value(.).*\n", data[:_HEAD], re.MULTILINE)):
        raise ValueError("it has no row of names that starts with X_Value")
    separator = found[1].decode()
    lines = data[: found.end()].decode().splitlines()
    rows = [line.rstrip(" ").split(separator) for line in lines]
    header, names = {row[0]: row for row in rows}, rows[-1]
    names = names[: names.index("Comment")] if "Comment" in names else names
    decimal = "," if separator != "," and header.get("Decimal_Separator", "..")[1] == "," else "."
    # Each later segment may repeat the header.
    body = _LINE_OF_WORDS.sub(b"", data[found.end() - 1 :])
    columns = _cells(body, len(names), separator, decimal=decimal).to_numpy().T

    def entry(key: str, at: int) -> str:
        return "".join(header.get(key, [])[at : at + 1])

    channels, times = [], columns[0]
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        samples = column[: len(column) - int(np.isnan(column[::-1]).argmin())]
        if name == "X_Value":
            times = column
        if name == "X_Value" or np.isnan(column).all():
            continue
        unit = "s" if entry("X_Dimension", at) in ("Time", "") else entry("X_Dimension", at)
        step = float(entry("Delta_X", at).replace(",", ".") or 0)
        has_times = not np.isnan(times[0])
        clock = (
            Clock.reading(times[: len(samples)], unit) if has_times else Clock.stepping(step, unit)
        )
        channels += channels_of([name], [entry("Y_Unit_Label", at)], [samples], clock)
    return channels


def _read_openfast(path: Path, encoding: str | None) -> list[Channel]:
    data = read_utf8(path, encoding)[0]
    found: Any = _OPENFAST_NAMES.search(data)
    names, units = (
        found[1].decode().split(),
        re.findall(r"\((.*?)\)(?=\s|$)|INVALID", found[2].decode()),
    )
    # Some modules end with a sentence.
    columns = (
        _cells(_LINE_OF_WORDS.sub(b"", data[found.end() - 1 :]), len(names), r"\s+").to_numpy().T
    )
    return channels_of(names[1:], units[1:], columns[1:], Clock.reading(columns[0], "s"))


def read_openfast_binary(path: Path) -> list[Channel]:
    """Read `.outb`. Its form is 1 with packed times, 3 unpacked, and 4 with longer names."""
    with path.open("rb") as file:

        def read(layout: str) -> tuple[Any, ...]:
            return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

        (form,) = read("h")
        if form not in (1, 2, 3, 4):
            raise ValueError(f"its form, {form}, is not known")
        (width,) = read("h") if form == 4 else (10,)
        count, n_samples, first, second = read("iidd")
        if not 0 < count * n_samples < path.stat().st_size:
            raise ValueError("it is cut short, or has no samples")
        scales, offsets = (1.0, 0.0) if form == 3 else np.reshape(read(f"{2 * count}f"), (2, -1))
        file.seek(read("i")[0], 1)  # its description
        words = [each.decode("latin-1").strip() for each in read(f"{width}s" * 2 * (count + 1))]
        clock = Clock.stepping(second, "s", first)
        if form == 1:
            clock = Clock.reading((np.fromfile(file, "<i4", n_samples) - second) / first, "s")
        packed = np.fromfile(file, "<f8" if form == 3 else "<i2", count * n_samples)
    if packed.size < count * n_samples:
        raise ValueError("it is cut short")
    values = (packed.reshape(n_samples, count) - offsets) / scales
    units = [unit.removeprefix("(").removesuffix(")") for unit in words[count + 2 :]]
    return channels_of(words[1 : count + 1], units, values.T, clock)
