"""Choose the separator of a text table, and split its lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from speciate.io.cells import is_number
from speciate.io.layout import Row, typical_rows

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
_SNIFFED_CHARACTERS = 2_000  # the sniffer's time is quadratic on some text


def split_lines(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the cells of each row."""
    if delimiter == WIDELY_ALIGNED:
        return (re.split(r"\s{2,}", line.strip()) for line in lines)
    if delimiter == ALIGNED:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def choose_delimiter(lines: Sequence[str]) -> str:
    """Return the sniffer's separator, unless another one gives a better table.

    The check is needed because a sniffer counts characters, and a decimal comma is as regular as
    any separator: `6,287;-6,605` has more commas than semicolons.
    """
    text = "".join(lines)
    candidates = [mark for mark in SEPARATORS if mark in text] or [","]
    with suppress(csv.Error):
        sniffer = csv.Sniffer()
        sniffer.preferred = list(SEPARATORS)
        sample = text[-_SNIFFED_CHARACTERS:].partition("\n")[2]
        candidates.insert(0, sniffer.sniff(sample, "\t;|,").delimiter)
    return max(dict.fromkeys(candidates), key=lambda mark: _merit(lines, mark))


def _merit(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """Rate a separator by the numbers it finds, and then by how few cells it leaves unsplit."""
    rows = [next(split_lines([line], delimiter), []) for line in lines]
    typical = typical_rows(rows)
    if not typical:
        return 0, 0
    width = len(typical[0])
    is_named = width > 1 and any(
        len(row) == width and not any(map(is_number, row)) for row in rows[:-1]
    )
    words = [cell for row in typical for cell in row if not is_number(cell)]
    numbers = width * len(typical) - len(words)
    unsplit = sum(bool(re.search(r"\d[\t;|, ]|[\t;|, ]-?\d", word.strip())) for word in words)
    return numbers * (2 if is_named else 1), -unsplit


def is_one_column(rows: Sequence[Row]) -> bool:
    """Say whether rows split at commas are really one column of numbers with decimal commas."""
    data = [row for row in rows if row and is_number(row[0])]
    if not data or not all(
        re.fullmatch(r"\s*[-+]?\d+(,\d+([eE].*)?)?\s*", ",".join(row)) for row in data
    ):
        return False
    above = [row for row in rows[: rows.index(data[0])] if row and not row[0].startswith("#")]
    if above:
        return len(above[-1]) == 1
    return any(row[0].strip() == "-0" or re.match(r"0\d", "".join(row[1:])) for row in data)
