"""Read Weka's ARFF format."""

import re

import pyarrow as pa

from speciate._messages import counted
from speciate.io.arrays import from_strings
from speciate.io.limits import check_shape
from speciate.io.read.body import TextBody
from speciate.io.read.layout import Layout, RawTable

#: An ARFF file starts with `@relation`, after any comments.
ARFF_START = re.compile(rb"(?:\s|%[^\n]*+)*+@relation\b", re.IGNORECASE)
_DATA_LINE = re.compile(rb"^[ \t]*@data\b[^\n]*\n?", re.IGNORECASE | re.MULTILINE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
#: Captures an attribute's name and the first character of its type.
_ATTRIBUTE = re.compile(
    rf"^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S)", re.IGNORECASE | re.MULTILINE
)
_CELL_OR_COMMENT = re.compile(rf"{_QUOTED}|%.*|[^\s,]+(?: +[^\s,%]+)*")
_NUMERIC_INITIALS = "nri"  # of the types numeric, real and integer


def read_arff(data: bytes, encoding: str) -> RawTable:
    """Split a dense ARFF file into cells. Attributes that are not numeric become categorical."""
    if not (data_line := _DATA_LINE.search(data)):
        raise ValueError("This ARFF file has no @data line.")
    attributes = _ATTRIBUTE.findall(data[: data_line.start()].decode())
    if not attributes:
        raise ValueError("This ARFF file has no @attribute line.")
    names, initials = zip(*attributes, strict=True)
    start = data_line.end()
    layout = Layout(len(names), data.count(b"\n", 0, start), names=list(map(_unquote, names)))
    body = TextBody(data, start, len(data), layout.first_data_row + 1, ",", layout.width)
    check_shape(body.count_lines(), layout.width)
    is_plain_csv = not re.compile(rb"['\"%{\t]").search(data, start)
    columns = body.read_columns() if is_plain_csv else _read_columns(data[start:].decode(), layout)
    categorical = [
        i for i, letter in enumerate(initials) if letter.lower() not in _NUMERIC_INITIALS
    ]
    notes = ["ARFF format", f"{encoding} encoding"]
    return RawTable(layout, columns, notes, delimiter=",", categorical=categorical)


def _read_columns(text: str, layout: Layout) -> list[pa.ChunkedArray]:
    """Split an ARFF data section, which may have quotes and comments, into text columns."""
    rows = []
    for number, line in enumerate(text.split("\n"), layout.first_data_row + 1):
        if line.lstrip().startswith("{"):
            raise ValueError(f"Row {number} is in ARFF's sparse format, which is not supported.")
        row = [_unquote(cell) for cell in _CELL_OR_COMMENT.findall(line) if cell[0] != "%"]
        if row and len(row) != layout.width:
            raise ValueError(
                f"Row {number} has {counted(len(row), 'cell')}, "
                f"but the file declares {counted(layout.width, 'attribute')}."
            )
        rows.append(row or [""] * layout.width)
    return [pa.chunked_array([from_strings(cells)]) for cells in zip(*rows, strict=True)]


def _unquote(cell: str) -> str:
    """Remove the quotes and backslash escapes from a cell, if it is quoted."""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
