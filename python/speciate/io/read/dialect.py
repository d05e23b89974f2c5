"""Detect the delimiter and the decimal marks of a text table, and split its lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from speciate._messages import option
from speciate.io.arrays import is_text
from speciate.io.cells import is_number, unambiguous_decimal_mark
from speciate.io.read.layout import Row, are_units, is_comment, reading_advice, sample_data_rows
from speciate.io.table import sample_cells

WHITESPACE = " "  # any run of spaces and tabs separates cells
TWO_SPACES = "  "  # two or more spaces separate cells, so a cell may contain single spaces
SPACE_DELIMITERS = (WHITESPACE, TWO_SPACES)
#: In order of preference. Commas and spaces are last, because they often occur inside cells.
DELIMITER_NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "vertical bars",
    ",": "commas",
    WHITESPACE: "spaces",
    TWO_SPACES: "spaces",
}
# A cell that matches one of these two patterns was probably split at the wrong delimiter.
_DIGIT_BESIDE_DELIMITER = re.compile(r"\d[\t;|, ]|[\t;|, ]-?\d")
_DELIMITED_NUMBER = re.compile(r"(^|[\t;|])-?[\d.]+[\t;|]|[\t;|]-?[\d.]+$")
_DECIMAL_COMMA_NUMBER = re.compile(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*")
_BELOW_A_THOUSAND = re.compile(r"\D*\d{1,3}\D*")
#: An amount such as "$1,200". Countries that write these symbols first use a decimal point.
_CURRENCY_WITH_COMMA = re.compile(r"\s*-?[$£¥]\s*-?\d+,")


class _DelimiterScore(NamedTuple):
    """How well a delimiter splits a file. Scores compare field by field, and higher is better."""

    has_matching_header: bool = False
    n_numbers: int = 0
    minus_n_unsplit_cells: int = 0


def split_lines(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the cells of each row. With `strict`, invalid quoting raises a `csv.Error`."""
    if delimiter == TWO_SPACES:
        return (re.split(r"\s{2,}", line.strip()) for line in lines)
    if delimiter == WHITESPACE:  # any run of spaces and tabs is one delimiter
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_separately(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Split each line into cells separately, so that an unclosed quote affects only its line."""
    single_lines = (line.rstrip("\n").replace("\n", " ") for line in lines)
    return [next(split_lines([line], delimiter), []) for line in single_lines]


def align_units(rows: list[Row], lines: Sequence[str]) -> list[Row]:
    """Return `rows` with each unit moved to the column of the name that is nearest above it.

    `rows` are the `lines` split at spaces, which loses the empty cells of columns without a unit.
    """
    rows = list(rows)
    for index, (names, units) in enumerate(pairwise(rows[:200])):  # a header is near the top
        if 1 < len(units) < len(names) and are_units(units) and not any(map(is_number, names)):
            name_centres = _word_centres(lines[index])
            columns = []
            for unit_centre in _word_centres(lines[index + 1]):
                distances = [abs(name_centre - unit_centre) for name_centre in name_centres]
                columns.append(distances.index(min(distances)))
            if len(set(columns)) == len(units) and len(name_centres) == len(names):
                unit_by_column = dict(zip(columns, units, strict=False))
                rows[index + 1] = [unit_by_column.get(column, "") for column in range(len(names))]
    return rows


def _word_centres(line: str) -> list[float]:
    return [(word.start() + word.end()) / 2 for word in re.finditer(r"\S+", line)]


def detect_delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """Return the delimiter that splits the lines best. `decimal` is the user's mark, or None.

    `csv.Sniffer` only breaks ties. It counts characters, and a decimal comma is as regular as any
    delimiter: `6,287;-6,605` has more commas than semicolons.
    """
    text = "".join(lines)
    # The tab is always a candidate. If the text has no tab, it gives a table of one column.
    candidates = [mark for mark in DELIMITER_NAMES if mark in text or mark == "\t"]
    with suppress(csv.Error):
        sniffer = csv.Sniffer()
        sniffer.preferred = list(DELIMITER_NAMES)
        _, _, last_lines = text[-2_000:].partition("\n")  # sniffing can take quadratic time
        candidates.insert(0, sniffer.sniff(last_lines, "\t;|,").delimiter)
    best = max(dict.fromkeys(candidates), key=lambda mark: _score_delimiter(lines, mark))
    if best == "," and _is_one_decimal_comma_column(split_separately(lines, ","), decimal):
        return ";"  # leaves each line whole, and implies decimal commas
    return best


def _score_delimiter(lines: Sequence[str], delimiter: str) -> _DelimiterScore:
    """Split the lines at a delimiter, and score how much the result looks like a table.

    The score is (has a header as wide as the data, number of numeric cells, minus the number of
    cells such as "1;2" that another delimiter would split). The higher tuple is better.
    """
    try:
        rows = split_separately(lines, delimiter)
    except csv.Error:  # a long line stayed one cell, which exceeds the `csv` module's limit
        return _DelimiterScore()
    data_rows = sample_data_rows(rows)
    if not data_rows:
        # Rows without numbers are a table if a delimiter other than space gives them equal widths.
        widths = [len(row) for row in rows if row]
        if delimiter in SPACE_DELIMITERS or len(set(widths[-5:])) != 1 or widths[-1] == 1:
            return _DelimiterScore()  # no evidence for this delimiter
        # Over 10 such rows count as much as a header, so that they beat a few accidental numbers.
        is_regular = len(widths) > 10 and len(set(widths)) == 1
        return _DelimiterScore(has_matching_header=is_regular, n_numbers=1)
    width = len(data_rows[0])
    start = rows.index(data_rows[0])
    # Commas in sentences give a few rows the same width by chance, so require over a quarter.
    has_header = (
        width > 1
        and 4 * len(data_rows) > sum(map(bool, rows[start:]))
        and any(
            len(row) == width
            and not any(is_number(cell) or _DELIMITED_NUMBER.search(cell) for cell in row)
            and not is_comment(row, width)
            for row in rows[:start]
        )
    )
    text_cells = [cell.strip() for row in data_rows for cell in row if not is_number(cell)]
    n_unsplit = sum(bool(_DIGIT_BESIDE_DELIMITER.search(cell)) for cell in text_cells)
    if delimiter in SPACE_DELIMITERS and n_unsplit:
        has_header = False  # any title splits at spaces, so a header alone is weak evidence
    return _DelimiterScore(has_header, width * len(data_rows) - len(text_cells), -n_unsplit)


def _is_one_decimal_comma_column(rows: Sequence[Row], decimal: str | None) -> bool:
    """Return whether rows that were split at commas are really one column with decimal commas.

    They are if the header has one name, if the user's `decimal` is ",", or if a row such as "3,05"
    or "-0,5" would split into a part 05 or -0. Raise a ValueError if both readings are likely.
    """
    data_rows = [row for row in rows if row and is_number(row[0])]
    if decimal == "." or not data_rows:
        return False
    if not all(_DECIMAL_COMMA_NUMBER.fullmatch(",".join(row)) for row in data_rows):
        return False
    start = rows.index(data_rows[0])
    header_rows = [row for row in rows[:start] if row and not row[0].startswith("#")]
    if header_rows and len(header_rows[-1]) > 1:
        return False
    integer_parts = [row[0] for row in data_rows]
    fractions = [row[1].strip() for row in data_rows if len(row) > 1]
    has_extra_zero = any(re.match(r"0\d", part) for part in fractions) or "-0" in integer_parts
    if header_rows or decimal == "," or has_extra_zero:
        return bool(fractions)
    has_fixed_decimals = len(set(map(len, fractions))) == 1 and len(fractions[0]) > 1
    if has_fixed_decimals and any("-" in part for part in integer_parts):
        example = ",".join(data_rows[0]).strip()
        raise ValueError(
            f"The row {example!r} could be one number with a decimal comma, or two numbers."
            + reading_advice(
                f"Pass {option('decimal', ',')} for one, or {option('delimiter', ',')} for two.",
                fallback="Add a row of column names to the file.",
            )
        )
    return False


def detect_decimal_marks(columns: Sequence[pa.ChunkedArray], delimiter: str | None) -> list[str]:
    """Return each column's decimal mark: ".", ",", or "?" if it is ambiguous.

    Unambiguous cells (2,5 but not 2,500) vote. A column with none takes the mark that the others
    agree on. As a last resort, the mark is guessed from the file's delimiter.
    """
    samples = [_sample_numbers(column, len(columns)) for column in columns]
    votes = [Counter(filter(None, map(unambiguous_decimal_mark, sample))) for sample in samples]
    winners = [max(vote, key=vote.__getitem__) if vote else None for vote in votes]
    file_marks = set(filter(None, winners))
    if not file_marks and delimiter != ";":
        is_money = any(_CURRENCY_WITH_COMMA.match(cell) for sample in samples for cell in sample)
        if is_money or any(_looks_like_thousands(",", sample) for sample in samples):
            file_marks = {"."}  # the commas separate thousands
    marks = []
    for sample, winner in zip(samples, winners, strict=True):
        if winner:
            marks.append(winner)
        elif len(file_marks) == 1 and sample:
            marks.append(next(iter(file_marks)))
        elif any("," in cell for cell in sample):
            # The semicolon is the usual delimiter in countries that write decimal commas.
            is_decimal_comma = delimiter == ";" and not _looks_like_thousands(",", sample)
            marks.append("," if is_decimal_comma else "?")
        else:
            is_ambiguous = delimiter in (";", "\t", "|") and _looks_like_thousands(".", sample)
            marks.append("?" if is_ambiguous else ".")
    return marks


def _looks_like_thousands(mark: str, sample: list[str]) -> bool:
    """Return whether `mark` seems to separate thousands, as in the sample 850, 1,200 and 3,400.

    The evidence is that all numbers without the mark are below 1,000. If it were a decimal mark,
    the column would mix three decimal places (1,200) with none (850), which programs seldom do.
    """
    unmarked = [cell for cell in sample if mark not in cell]
    min_marked = 2 if mark == "," else 1  # the numbers that must contain the mark
    if not unmarked or len(sample) - len(unmarked) < min_marked:  # too little evidence
        return False
    return all(map(_BELOW_A_THOUSAND.fullmatch, unmarked))


def _sample_numbers(column: pa.ChunkedArray, n_columns: int) -> list[str]:
    """Sample the distinct numbers in a text column, in order to detect its decimal mark."""
    if not is_text(column):
        return []
    sample = list(filter(is_number, sample_cells(column, n_columns)))
    if sample and not any(map(unambiguous_decimal_mark, sample)):
        # The sample may have missed the few cells that have a comma.
        with_commas = column.filter(pc.match_substring(column, ","))
        sample += filter(is_number, sample_cells(with_commas, n_columns))
    return list(dict.fromkeys(sample))
