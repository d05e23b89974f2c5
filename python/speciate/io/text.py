"""Read a table from a text file."""

import csv
import re
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper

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
    is_one_column,
    split_lines,
)
from speciate.io.grid import Grid, columns_from_rows
from speciate.io.layout import Layout, find_layout
from speciate.io.limits import MAX_COLUMNS, check_shape

_ENCODINGS = {"ascii": "UTF-8", "utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_SAMPLE_LINES = 20
_SAMPLE_CHARACTERS = 16_000
_LONGEST_LINE = 100 * MAX_COLUMNS
_UNUSED_CHARACTER = "\x1f"


def read_text(
    raw: bytes, delimiter: str | None, encoding: str | None, header: bool | None, skip_rows: int
) -> Grid:
    """Split the bytes of a file into cells of text."""
    data, encoding = _as_utf8(raw, encoding)
    sample = _first_lines(data, skip_rows)
    if not "".join(sample).strip():
        raise ValueError("the file is empty" + (" below the skipped rows" if skip_rows else ""))
    if sum(line.count("\0") for line in sample) > len(sample):
        raise ValueError("this is not a text table; if it is, name its encoding with --encoding")

    if delimiter is None:
        delimiter = choose_delimiter(sample)
        if delimiter == "," and is_one_column(list(split_lines(sample, ","))):
            delimiter = ";"
    # Line by line, so that a lone quote in a title cannot swallow the table.
    rows = [next(split_lines([line], delimiter), []) for line in sample]
    layout = find_layout(rows, header)
    n_rows = data.count(b"\n") + 1 - layout.first_data_row
    check_shape(n_rows, layout.width)

    columns = _read_regular(data, delimiter, layout, n_rows)
    if columns is None:
        columns = columns_from_rows(_strict_rows(data, delimiter, layout.first_data_row), layout)
    facts = [encoding]
    if layout.width > 1:
        facts.append(f"separated by {SEPARATORS.get(delimiter, repr(delimiter))}")
    return Grid(layout, columns, facts, delimiter)


def _as_utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return the text as UTF-8 with one kind of line end, and the name of its encoding."""
    if encoding is None:
        match = charset_normalizer.from_bytes(raw, cp_isolation=list(_ENCODINGS), threshold=100)
        if (best := match.best()) is None:
            raise ValueError("this is not UTF-8, UTF-16 or Windows-1252 text; use --encoding")
        encoding = best.encoding
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"{encoding!r} is not a known encoding") from None
    data = text.encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.rstrip(b"\n\x1a"), _ENCODINGS.get(encoding, encoding)


def _first_lines(data: bytes, skip_rows: int) -> list[str]:
    """Return enough lines to judge the file by, with those to ignore emptied."""
    lines: list[str] = []
    size = 0
    for line in BytesIO(data):
        if len(line) > _LONGEST_LINE:
            raise ValueError(
                f"row {len(lines) + 1} is {len(line):,} characters long; the limit is "
                f"{_LONGEST_LINE:,} (each item or sample must be a row)"
            )
        text = line.decode()
        ignored = len(lines) < skip_rows or re.match(r'"?sep=.|```', text)
        lines.append("\n" if ignored else text)
        # Comments and sentences do not count, so a long preamble is passed.
        if not ignored and not text.startswith("#"):
            size += len(text)
        if size > _SAMPLE_CHARACTERS and len(lines) >= skip_rows + _SAMPLE_LINES:
            break
    return lines


def _read_regular(
    data: bytes, delimiter: str, layout: Layout, n_rows: int
) -> list[pa.ChunkedArray] | None:
    """Read the data on all cores, or return None unless each line is plainly one whole row."""
    start = 0
    for _ in range(layout.first_data_row):
        start = data.find(b"\n", start) + 1 or len(data)
    has_quotes = data.find(b'"', start) >= 0
    if has_quotes and (delimiter == ALIGNED or data.count(b'"', start) % 2):
        return None
    if has_quotes and data.find(f'{delimiter} "'.encode(), start) >= 0:
        return None
    if data.find(b"#", start) >= 0 and re.compile(rb"\n\s*#").search(data, max(start - 1, 0)):
        return None
    if delimiter == WIDELY_ALIGNED or not delimiter.isascii():
        return None

    is_aligned = delimiter == ALIGNED
    names = [str(index) for index in range(1 if is_aligned else layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=max(2**20, 2**14 * layout.width)
            ),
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
    return _split_at_spaces(table[0], layout.width) if is_aligned else list(table.columns)


def _split_at_spaces(lines: pa.ChunkedArray, width: int) -> list[pa.ChunkedArray] | None:
    rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    if (np.asarray(pc.list_value_length(rows)) != width).any():
        return None
    return [pc.list_element(rows, index) for index in range(width)]


def _strict_rows(data: bytes, delimiter: str, first_row: int) -> Iterator[list[str]]:
    lines = TextIOWrapper(BytesIO(data), encoding="utf-8")
    for _ in range(first_row):
        lines.readline()
    number = first_row
    try:
        for row in split_lines(lines, delimiter, strict=True):
            number += 1
            yield [] if row == ["```"] else row
    except csv.Error:
        raise ValueError(f'row {number + 1} has a quote (") that is not closed properly') from None
