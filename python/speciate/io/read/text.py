"""Read a table from a text file."""

import csv
import re
from dataclasses import replace

from speciate.io.cells import is_number
from speciate.io.limits import MAX_COLUMNS, check_shape
from speciate.io.read.body import Body, RemarkError
from speciate.io.read.dialect import (
    ALIGNED,
    SEPARATORS,
    choose_delimiter,
    split_each,
    with_units_aligned,
)
from speciate.io.read.grid import Grid
from speciate.io.read.layout import find_layout
from speciate.io.read.source import WESTERN

_FEWEST_ROWS, _MOST_ROWS, _SAMPLE_DIGITS = 20, 5_000, 5_000
#: A line, which a line break inside a well-formed quoted cell does not end.
_RECORD = re.compile(
    rb'(?!\Z)(?:(?<![^\n,;\t|])"(?:[^"]|""){0,1000}+"(?![^\r\n,;\t|])|[^\n"]++|")*+\n?'
)
#: Excel's hint at the separator, and the fence around text copied from Markdown.
_NO_PART_OF_THE_TABLE = re.compile(rb'"?sep=.|```')
_CONTROL = re.compile("[\0-\x08]")
#: Western words seldom have four different letters in a row that are not ASCII. Other scripts do.
_FOREIGN_RUN = re.compile(r"(?:([^\0-\x7f])(?!\1)){4,}")
_LONGEST_LINE = 100 * MAX_COLUMNS
_BLANK_END = re.compile(rb"\r?\n[\s\x1a`]*\Z")
_LONGEST_BLANK_END = 200


def read_text(
    data: bytes,
    delimiter: str | None,
    decimal: str | None,
    encoding: str,
    header: bool | None,
    skip_rows: int,
) -> Grid:
    """Split UTF-8 text into cells of text."""
    sample, ends = _first_records(data, skip_rows)
    if not "".join(sample).strip():
        raise ValueError("the file is empty" + (" below the skipped rows" if skip_rows else ""))
    if len(_CONTROL.findall("".join(sample))) > len(sample):
        raise ValueError("this is not a text table; if it is, name its encoding with --encoding")
    if encoding in WESTERN and (run := _FOREIGN_RUN.search("".join(sample))):
        raise ValueError(
            f"read as {encoding}, the text has words such as {run[0][:20]!r}; name its encoding, "
            "as in --encoding cp1251, cp932, cp949, gbk or cp1252"
        )
    try:
        delimiter = delimiter or choose_delimiter(sample, decimal)
        rows = split_each(sample, delimiter)
        if delimiter == ALIGNED:
            rows = with_units_aligned(rows, sample)
    except csv.Error as error:
        raise ValueError(f"this is not a table ({error})") from None
    layout = find_layout(rows, header, aligned=not delimiter.strip(" "))

    start = [0, *ends][layout.first_data_row]
    blank_end = _BLANK_END.search(data, max(start, len(data) - _LONGEST_BLANK_END))
    stop = blank_end.start() if blank_end else len(data)
    body = Body(data, start, stop, layout.first_data_row + 1, delimiter, layout.width)
    check_shape(body.count_lines(), layout.width)
    facts = [encoding]
    if layout.width > 1:
        facts.append(f"separated by {SEPARATORS.get(delimiter, repr(delimiter))}")
    try:
        columns = body.columns()
    except RemarkError:
        layout, columns = layout.widened(), replace(body, has_remarks=True).columns()
        facts.append("remarks after some rows")
    quoted = _quoted_columns(sample[layout.first_data_row :], delimiter, layout.width)
    return Grid(layout, columns, facts, delimiter, quoted=quoted)


def _quoted_columns(records: list[str], delimiter: str, width: int) -> list[int]:
    """Return the columns in quotes, if numbers in others are bare: R and pandas mark text so."""
    cell = re.compile(
        rf'(?:^|(?<=[{re.escape(delimiter)}]))("(?:[^"]|"")*+"|[^{re.escape(delimiter)}\n]*)'
    )
    rows = [row for record in records[:_FEWEST_ROWS] if len(row := cell.findall(record)) == width]
    by_column = list(zip(*rows, strict=True))
    if not any(map(is_number, rows[0] if rows else ())):
        return []
    return [at for at, cells in enumerate(by_column) if all(each[:1] == '"' for each in cells)]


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
