"""Read a table from a text file."""

import csv
import re
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from speciate.io.dialect import (
    ALIGNED,
    SEPARATORS,
    WIDELY_ALIGNED,
    choose_delimiter,
    split_each,
    split_lines,
)
from speciate.io.grid import Grid, columns_from_rows
from speciate.io.layout import Layout, find_layout
from speciate.io.limits import MAX_COLUMNS, check_shape

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_FEWEST_ROWS, _MOST_ROWS, _SAMPLE_DIGITS = 20, 5_000, 5_000
#: A line, which a line break inside a well-formed quoted cell does not end.
_RECORD = re.compile(
    rb'(?!\Z)(?:(?<![^\n,;\t|])"(?:[^"]|""){0,1000}+"(?![^\r\n,;\t|])|[^\n"]++|")*+\n?'
)
#: Excel's hint at the separator, and the fence around text copied from Markdown.
_NO_PART_OF_THE_TABLE = re.compile(rb'"?sep=.|```')
_LONGEST_LINE = 100 * MAX_COLUMNS
_LONE_RETURN = re.compile(rb"\r[^\n]")
_COMMENT = re.compile(rb"\n[ \t]*#")
_BLANK_END = re.compile(rb"\r?\n[\s\x1a`]*\Z")
_LONGEST_BLANK_END = 200
_BLOCK = 2**20
_UNUSED_CHARACTER = "\x1f"


def read_text(
    path: Path,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
    header: bool | None,
    skip_rows: int,
) -> Grid:
    """Split a file into cells of text."""
    data, encoding = _as_utf8(path.read_bytes(), encoding)
    if _LONE_RETURN.search(data, 0, _BLOCK):  # line ends of the old Mac OS
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    sample, ends = _first_records(data, skip_rows)
    if not "".join(sample).strip():
        raise ValueError("the file is empty" + (" below the skipped rows" if skip_rows else ""))
    if sum(record.count("\0") for record in sample) > len(sample):
        raise ValueError("this is not a text table; if it is, name its encoding with --encoding")
    try:
        delimiter = delimiter or choose_delimiter(sample, decimal)
        rows = split_each(sample, delimiter)
    except csv.Error as error:
        raise ValueError(f"this is not a table ({error})") from None
    layout = find_layout(rows, header, aligned=not delimiter.strip(" "))

    start = [0, *ends][layout.first_data_row]
    blank_end = _BLANK_END.search(data, max(start, len(data) - _LONGEST_BLANK_END))
    body = memoryview(data)[start : blank_end.start() if blank_end else None]
    n_lines = _count_lines(body)
    check_shape(n_lines, layout.width)
    columns = None
    if _is_plain(data, start, delimiter):
        columns = _read_regular(body, delimiter, layout.width, n_lines)
    if columns is None:
        columns = columns_from_rows(_strict_rows(data, start, delimiter, layout), layout)
    facts = [encoding]
    if layout.width > 1:
        facts.append(f"separated by {SEPARATORS.get(delimiter, repr(delimiter))}")
    return Grid(layout, columns, facts, delimiter)


def _as_utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return the text as UTF-8, and the name of its encoding."""
    if encoding is not None:
        try:
            return raw.decode(encoding).removeprefix("\ufeff").encode(), encoding
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding") from None
    if raw.isascii():  # decoding would only copy it, which takes as long as parsing does
        return raw, "UTF-8"
    matches = charset_normalizer.from_bytes(raw, cp_isolation=list(_ENCODINGS), threshold=100)
    # Its own ranking is by language, and would read a UTF-8 minus sign as three Western letters.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise ValueError("this is not UTF-8, UTF-16 or Windows-1252 text; use --encoding")
    return str(match).encode(), _ENCODINGS[match.encoding]


def _count_lines(body: memoryview) -> int:
    # Several times as fast as `bytes.count`.
    blocks = (body[start : start + _BLOCK] for start in range(0, len(body), _BLOCK))
    ends = (np.frombuffer(block, np.uint8) == ord("\n") for block in blocks)
    return sum(map(np.count_nonzero, ends)) + 1


def _first_records(data: bytes, skip_rows: int) -> tuple[list[str], list[int]]:
    """Return enough rows to judge the file by, with those to ignore emptied, and their ends."""
    records: list[str] = []
    ends: list[int] = []
    n_digits = 0
    for match in _RECORD.finditer(data):
        if match.end() - match.start() > _LONGEST_LINE:
            raise ValueError(
                f"row {len(records) + 1} is over {_LONGEST_LINE:,} characters long "
                "(each item or sample must be a row)"
            )
        ignored = len(records) < skip_rows or _NO_PART_OF_THE_TABLE.match(match[0])
        record = b"\n" if ignored else match[0]
        records.append(record.decode().replace("\r", ""))
        ends.append(match.end())
        # Counting digits gets the sample past a long preamble.
        n_digits += len(record) - len(record.translate(None, b"0123456789"))
        n_rows = len(records) - skip_rows
        if n_rows >= _MOST_ROWS or (n_rows >= _FEWEST_ROWS and n_digits >= _SAMPLE_DIGITS):
            break
    return records, ends


def _is_plain(data: bytes, start: int, delimiter: str) -> bool:
    """Say whether the data are free of what Arrow would misread: comments, and odd quoting."""
    if delimiter == WIDELY_ALIGNED or not delimiter.isascii():
        return False
    if data.find(b"#", start) >= 0 and _COMMENT.search(data, max(start - 1, 0)):
        return False
    if data.find(b'"', start) < 0:
        return True
    follows_space = delimiter == ALIGNED or data.find(f'{delimiter} "'.encode(), start) >= 0
    return not follows_space and data.count(b'"', start) % 2 == 0


def _read_regular(
    body: memoryview, delimiter: str, width: int, n_rows: int
) -> list[pa.ChunkedArray] | None:
    """Read the data on all cores, or return None unless each line is one whole row."""
    is_aligned = delimiter == ALIGNED
    names = [str(index) for index in range(1 if is_aligned else width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(_BLOCK, 2**14 * width)),
            pyarrow.csv.ParseOptions(
                delimiter=_UNUSED_CHARACTER if is_aligned else delimiter, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != n_rows:
        return None
    return _split_at_spaces(table[0], width) if is_aligned else list(table.columns)


def _split_at_spaces(lines: pa.ChunkedArray, width: int) -> list[pa.ChunkedArray] | None:
    rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    if (np.asarray(pc.list_value_length(rows)) != width).any():
        return None
    return [pc.list_element(rows, index) for index in range(width)]


def _strict_rows(data: bytes, start: int, delimiter: str, layout: Layout) -> Iterator[list[str]]:
    stream = BytesIO(data)
    stream.seek(start)
    lines = TextIOWrapper(stream, encoding="utf-8")
    number = layout.first_data_row
    try:
        for row in split_lines(lines, delimiter, strict=True):
            number += 1
            yield [] if row in (["```"], ["\x1a"]) else row
    except csv.Error:
        raise ValueError(f'row {number + 1} has a quote (") that is not closed properly') from None
