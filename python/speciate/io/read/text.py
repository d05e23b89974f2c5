"""Read a table from a text file: delimited, space-aligned, or in Weka's ARFF format."""

import csv
import re
from dataclasses import replace

import pyarrow as pa

from speciate._messages import counted, option
from speciate.io.arrays import from_strings
from speciate.io.cells import is_number
from speciate.io.limits import MAX_COLUMNS, TRANSPOSE_ADVICE, check_shape
from speciate.io.read import dialect
from speciate.io.read.body import TextBody, TrailingTextError
from speciate.io.read.layout import Layout, RawTable, detect_layout, reading_advice
from speciate.io.read.source import WESTERN_ENCODINGS

_MIN_SAMPLE_LINES = 20
_MAX_SAMPLE_LINES = 5_000
_MIN_SAMPLE_DIGITS = 5_000
_MAX_LINE_BYTES = 100 * MAX_COLUMNS
#: One line of a table. A line break inside a correctly quoted cell does not end it.
_LINE = re.compile(
    rb'(?!\Z)(?:(?<![^\n,;\t|])"(?:[^"]|""){0,1000}+"(?![^\r\n,;\t|])|[^\n"]++|")*+\n?'
)
#: Excel's `sep=;` line, or a Markdown code fence.
_IGNORED_LINE = re.compile(rb'"?sep=.|```')
#: Four non-ASCII characters in a row, none doubled. Western European text seldom has that.
_NON_ASCII_RUN = re.compile(r"(?:([^\0-\x7f])(?!\1)){4,}")
_BLANK_ENDING = re.compile(rb"\r?\n[\s\x1a`]*\Z")  # may include Ctrl-Z and a code fence
#: An ARFF file starts with `@relation`, after any comments.
ARFF_START = re.compile(rb"(?:\s|%[^\n]*+)*+@relation\b", re.IGNORECASE)
_ARFF_DATA_LINE = re.compile(rb"^[ \t]*@data\b[^\n]*\n?", re.IGNORECASE | re.MULTILINE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
#: Captures an attribute's name and the first character of its type.
_ARFF_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S)")
_ARFF_CELL_OR_COMMENT = re.compile(rf"{_QUOTED}|%.*|[^\s,]+(?: +[^\s,%]+)*")


def read_text(
    data: bytes,
    delimiter: str | None,
    decimal: str | None,
    encoding: str,
    header: bool | None,
    skip_rows: int,
) -> RawTable:
    """Detect the layout of a text table, and split it into columns. None means "detect".

    `data` was already converted to UTF-8 from the file's `encoding`.
    """
    lines, line_starts = _sample_first_lines(data, skip_rows)
    if not "".join(lines).strip():
        raise ValueError(f"The file is empty{' below the skipped rows' if skip_rows else ''}.")
    _check_encoding(lines, encoding)
    try:
        delimiter = delimiter or dialect.detect_delimiter(lines, decimal)
        rows = dialect.split_separately(lines, delimiter)
        if delimiter == dialect.WHITESPACE:
            rows = dialect.align_units(rows, lines)
    except csv.Error as error:
        raise ValueError(f"The file's first rows cannot be split into cells ({error}).") from None
    layout = detect_layout(rows, header, split_at_spaces=delimiter in dialect.SPACE_DELIMITERS)

    start = line_starts[layout.first_data_row]
    blank_ending = _BLANK_ENDING.search(data, max(start, len(data) - 200))  # in the last 200 bytes
    stop = blank_ending.start() if blank_ending else len(data)
    first_row_number = layout.first_data_row + 1  # messages count rows from 1
    body = TextBody(data, start, stop, first_row_number, delimiter, layout.width)
    check_shape(body.count_lines(), layout.width)
    notes = [f"{encoding} encoding"]
    if layout.width > 1:
        notes.append(f"separated by {dialect.DELIMITER_NAMES.get(delimiter, repr(delimiter))}")
    try:
        columns = body.read_columns()
    except TrailingTextError:  # some rows have words after the last column, so add one
        names = [*layout.names, ""] if layout.names else ()
        units = [*layout.units, ""] if layout.units else ()
        layout = replace(layout, width=layout.width + 1, names=names, units=units)
        columns = replace(body, has_trailing_text=True).read_columns()
        notes.append(
            "some rows have text after their last number, so it was read as one more column"
        )
    quoted = _find_quoted_columns(lines[layout.first_data_row :], delimiter, layout.width)
    return RawTable(layout, columns, notes, delimiter=delimiter, quoted=quoted)


def _check_encoding(lines: list[str], encoding: str) -> None:
    """Raise a ValueError if the lines look like binary data, or like wrongly decoded text."""
    text = "".join(lines)
    if len(re.findall("[\0-\x08]", text)) > len(lines):  # over one control character per line
        problem = "The file is either binary, or text in an encoding that was not detected."
        examples = "utf-16-le"
    elif encoding in WESTERN_ENCODINGS and (garbled := _NON_ASCII_RUN.search(text)):
        problem = f"Decoding the file as {encoding} gives garbled text such as {garbled[0][:20]!r}."
        examples = "cp1251, cp932, cp949, gbk or cp1252"
    else:
        return
    advice = f"Pass {option('encoding')} with the name of its encoding, such as {examples}."
    raise ValueError(problem + reading_advice(advice, fallback="Save it as UTF-8 text."))


def _find_quoted_columns(lines: list[str], delimiter: str, width: int) -> list[int]:
    """Return the columns whose sampled cells are all quoted, if row 1 has an unquoted number.

    R and pandas use quotes in this way to mark a column as text.
    """
    escaped = re.escape(delimiter)
    cell_with_quotes = re.compile(rf'(?:^|(?<=[{escaped}]))("(?:[^"]|"")*+"|[^{escaped}\n]*)')
    rows = [cell_with_quotes.findall(line) for line in lines[:_MIN_SAMPLE_LINES]]
    rows = [row for row in rows if len(row) == width]
    if not rows or not any(map(is_number, rows[0])):
        return []
    return [index for index in range(width) if all(row[index].startswith('"') for row in rows)]


def _sample_first_lines(data: bytes, skip_rows: int) -> tuple[list[str], list[int]]:
    """Return enough of the first lines to detect the layout, and their byte offsets in `data`.

    Skipped rows, `sep=;` lines and code fences become empty. A last offset marks the sample's end.
    """
    lines: list[str] = []
    offsets = [0]
    n_digits = 0
    for match in _LINE.finditer(data):
        if match.end() - match.start() > _MAX_LINE_BYTES:
            limit = f"{_MAX_LINE_BYTES:,} bytes"
            raise ValueError(f"Row {len(lines) + 1} is over {limit} long. {TRANSPOSE_ADVICE}")
        is_ignored = len(lines) < skip_rows or _IGNORED_LINE.match(match[0])
        line = b"\n" if is_ignored else match[0]
        lines.append(line.decode().replace("\r", ""))
        offsets.append(match.end())
        # Requiring many digits makes the sample reach the data, even after a long preamble.
        n_digits += len(line) - len(line.translate(None, b"0123456789"))
        n_lines = len(lines) - skip_rows
        has_enough = n_lines >= _MIN_SAMPLE_LINES and n_digits >= _MIN_SAMPLE_DIGITS
        if has_enough or n_lines >= _MAX_SAMPLE_LINES:
            break
    return lines, offsets


def read_arff(data: bytes, encoding: str) -> RawTable:
    """Split a dense ARFF file into cells. Attributes that are not numeric become categorical."""
    if not (data_line := _ARFF_DATA_LINE.search(data)):
        raise ValueError("This ARFF file has no @data line, which must come before its rows.")
    attributes = _ARFF_ATTRIBUTE.findall(data[: data_line.start()].decode())
    if not attributes:
        raise ValueError("This ARFF file has no @attribute line to declare its columns.")
    names, type_initials = zip(*attributes, strict=True)
    start = data_line.end()
    first_data_row = data.count(b"\n", 0, start)
    layout = Layout(len(names), first_data_row, names=list(map(_unquote, names)))
    body = TextBody(data, start, len(data), layout.first_data_row + 1, ",", layout.width)
    check_shape(body.count_lines(), layout.width)
    is_plain_csv = not re.compile(rb"['\"%{\t]").search(data, start)  # no quote, comment, {} or tab
    columns = body.read_columns() if is_plain_csv else _split_arff(data[start:].decode(), layout)
    # The numeric types are called numeric, real and integer.
    categorical = [i for i, letter in enumerate(type_initials) if letter.lower() not in "nri"]
    notes = ["ARFF format", f"{encoding} encoding"]
    return RawTable(layout, columns, notes, delimiter=",", categorical=categorical)


def _split_arff(text: str, layout: Layout) -> list[pa.ChunkedArray]:
    """Split an ARFF data section, which may have quotes and comments, into text columns."""
    rows = []
    for number, line in enumerate(text.split("\n"), layout.first_data_row + 1):
        if line.lstrip().startswith("{"):
            raise ValueError(f"Row {number} is in ARFF's sparse format. Save the file as dense.")
        row = [_unquote(cell) for cell in _ARFF_CELL_OR_COMMENT.findall(line) if cell[0] != "%"]
        if row and len(row) != layout.width:
            raise ValueError(
                f"Row {number} has {counted(len(row), 'cell')}, "
                f"but the file declares {counted(layout.width, 'attribute')}."
            )
        rows.append(row or [""] * layout.width)  # keep empty lines, for the row numbers
    return [pa.chunked_array([from_strings(cells)]) for cells in zip(*rows, strict=True)]


def _unquote(cell: str) -> str:
    """Remove the quotes and backslash escapes from an ARFF cell, if it is quoted."""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
