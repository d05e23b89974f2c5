"""Read Weka's ARFF format."""

import re

import pyarrow as pa

from speciate.io.arrays import from_strings
from speciate.io.limits import check_shape
from speciate.io.read.body import Body
from speciate.io.read.grid import Grid
from speciate.io.read.layout import Layout

#: The start of such a file, whatever its name.
ARFF = re.compile(rb"(?:\s|%[^\n]*+)*+@relation\b", re.IGNORECASE)
_DATA = re.compile(rb"^[ \t]*@data\b[^\n]*\n?", re.IGNORECASE | re.MULTILINE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S)", re.IGNORECASE | re.MULTILINE
)
_CELL = re.compile(rf"{_QUOTED}|%.*|[^\s,]+(?: +[^\s,%]+)*")
_NUMERIC_TYPES = "nri"  # numeric, real and integer


def read_arff(data: bytes, encoding: str) -> Grid:
    """Split the text of a dense ARFF file into cells. Only its numeric attributes are numbers."""
    if not (marker := _DATA.search(data)):
        raise ValueError("this ARFF file has no @data line")
    attributes = _ATTRIBUTE.findall(data[: marker.start()].decode())
    if not attributes:
        raise ValueError("this ARFF file has no @attribute line")
    width, first = len(attributes), data.count(b"\n", 0, marker.end())
    body = Body(data, marker.end(), len(data), first + 1, ",", width)
    check_shape(body.count_lines(), width)
    is_plain = not re.compile(rb"['\"%{\t]").search(data, marker.end())
    columns = body.columns() if is_plain else _split(data[marker.end() :].decode(), first, width)
    layout = Layout(width, first, names=[_unquoted(name) for name, _ in attributes])
    nominal = [at for at, (_, kind) in enumerate(attributes) if kind.lower() not in _NUMERIC_TYPES]
    return Grid(layout, columns, [encoding, "ARFF"], ",", categorical=nominal)


def _split(text: str, first: int, width: int) -> list[pa.ChunkedArray]:
    rows = []
    for number, line in enumerate(text.split("\n"), first + 1):
        if line.lstrip().startswith("{"):
            raise ValueError(f"row {number} is in ARFF's sparse form, which is not read")
        row = [_unquoted(cell) for cell in _CELL.findall(line) if not cell.startswith("%")]
        if row and len(row) != width:
            raise ValueError(f"row {number} has {len(row)} cells for {width} attributes")
        rows.append(row or [""] * width)
    return [pa.chunked_array([from_strings(cells)]) for cells in zip(*rows, strict=True)]


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
