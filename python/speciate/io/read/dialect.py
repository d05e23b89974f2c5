"""Choose the separator of a text table, and split its lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from speciate.io.cells import is_number
from speciate.io.read.header import are_units
from speciate.io.read.layout import Row, is_comment, typical_rows

ALIGNED = " "
WIDELY_ALIGNED = "  "  # one space is part of a cell
#: In order of preference: a comma or a space is the likeliest to be part of a cell.
SEPARATORS = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    ",": "commas",
    ALIGNED: "spaces",
    WIDELY_ALIGNED: "spaces",
}
_UNSPLIT = re.compile(r"\d[\t;|, ]|[\t;|, ]-?\d")
_UNSPLIT_NUMBERS = re.compile(r"(^|[\t;|])-?[\d.]+[\t;|]|[\t;|]-?[\d.]+$")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*")
_ROWS_ABOVE_DATA, _EVEN_ROWS = 200, 10
_SNIFFED_CHARACTERS = 2_000  # the sniffer's time is quadratic on some text


def split_lines(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the cells of each row."""
    if delimiter == WIDELY_ALIGNED:
        return (re.split(r"\s{2,}", line.strip()) for line in lines)
    if delimiter == ALIGNED:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_each(records: Sequence[str], delimiter: str) -> list[Row]:
    """Split records one by one, so that a lone quote in a title cannot swallow the table."""
    lines = (record.rstrip("\n").replace("\n", " ") for record in records)
    return [next(split_lines([line], delimiter), []) for line in lines]


def with_units_aligned(rows: list[Row], records: Sequence[str]) -> list[Row]:
    """Put each unit under the name above it, where columns without one have only spaces."""
    rows = list(rows)
    for at, (names, units) in enumerate(pairwise(rows[:_ROWS_ABOVE_DATA])):
        if 1 < len(units) < len(names) and are_units(units) and not any(map(is_number, names)):
            above, below = (
                [sum(word.span()) for word in re.finditer(r"\S+", line)]
                for line in records[at : at + 2]
            )
            places = [
                min(range(len(above)), key=lambda each: abs(above[each] - middle))
                for middle in below
            ]
            if len(set(places)) == len(units) and len(above) == len(names):
                by_place = dict(zip(places, units, strict=False))
                rows[at + 1] = [by_place.get(place, "") for place in range(len(names))]
    return rows


def choose_delimiter(records: Sequence[str], decimal: str | None) -> str:
    """Return the sniffer's separator, unless another one gives a better table.

    The check is needed because a sniffer counts characters, and a decimal comma is as regular as
    any separator: `6,287;-6,605` has more commas than semicolons.
    """
    text = "".join(records)
    # Where there is no tab, it stands for a table of one column.
    candidates = [mark for mark in SEPARATORS if mark in text or mark == "\t"]
    with suppress(csv.Error):
        sniffer = csv.Sniffer()
        sniffer.preferred = list(SEPARATORS)
        sample = text[-_SNIFFED_CHARACTERS:].partition("\n")[2]
        candidates.insert(0, sniffer.sniff(sample, "\t;|,").delimiter)
    best = max(dict.fromkeys(candidates), key=lambda mark: _merit(records, mark))
    return ";" if best == "," and _is_one_column(split_each(records, ","), decimal) else best


def _merit(records: Sequence[str], delimiter: str) -> tuple[bool, int, int]:
    """Rate a separator: names that fit the data, then many numbers, then few unsplit cells."""
    try:
        rows = split_each(records, delimiter)
    except csv.Error:  # a long row is left as one huge cell
        return False, 0, 0
    typical = typical_rows(rows)
    if not typical:  # Words alone make a table if they split evenly, and not at spaces.
        widths = [len(row) for row in rows if row]
        is_even = bool(delimiter.strip(" ")) and len(set(widths[-5:])) == 1 < widths[-1]
        # No stray number makes a better table than many such rows do.
        return is_even and len(widths) > _EVEN_ROWS and len(set(widths)) == 1, int(is_even), 0
    width = len(typical[0])
    # Commas in sentences split a few of many rows alike.
    n_from_first = sum(map(bool, rows[rows.index(typical[0]) :]))
    is_named = (
        width > 1
        and 4 * len(typical) > n_from_first
        and any(
            len(row) == width
            and not any(is_number(cell) or _UNSPLIT_NUMBERS.search(cell) for cell in row)
            and not is_comment(row, width)
            for row in rows[: rows.index(typical[0])]
        )
    )
    words = [cell.strip() for row in typical for cell in row if not is_number(cell)]
    numbers = width * len(typical) - len(words)
    unsplit = sum(bool(_UNSPLIT.search(word)) for word in words)
    if delimiter.strip(" "):
        return is_named, numbers, -unsplit
    # Any title splits at spaces, so names count for less.
    return is_named and not unsplit, numbers, -unsplit


def _is_one_column(rows: Sequence[Row], decimal: str | None) -> bool:
    """Say whether rows split at commas are really one column of numbers with decimal commas."""
    data = [row for row in rows if row and is_number(row[0])]
    if (
        decimal == "."
        or not data
        or not all(_DECIMAL_COMMA.fullmatch(",".join(row)) for row in data)
    ):
        return False
    above = [row for row in rows[: rows.index(data[0])] if row and not row[0].startswith("#")]
    if above and len(above[-1]) > 1:
        return False
    tails = [row[1].strip() for row in data if len(row) > 1]
    has_padding = any(re.match(r"0\d", tail) for tail in tails) or any(
        row[0] == "-0" for row in data
    )
    if above or decimal == "," or has_padding:
        return bool(tails)
    if len(set(map(len, tails))) == 1 and len(tails[0]) > 1 and any("-" in row[0] for row in data):
        example = ",".join(data[0]).strip()
        raise ValueError(f"{example!r} may be one number or two; add --decimal , or --delimiter ,")
    return False
