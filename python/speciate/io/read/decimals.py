"""Detect whether each column has a decimal point or a decimal comma."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from speciate.io.arrays import is_text
from speciate.io.cells import is_number, unambiguous_decimal_mark
from speciate.io.table import sample_cells

_BELOW_A_THOUSAND = re.compile(r"\D*\d{1,3}\D*")
#: An amount such as "$1,200". Countries that write these symbols first use a decimal point.
_CURRENCY_WITH_COMMA = re.compile(r"\s*-?[$£¥]\s*-?\d+,")


def detect_decimal_marks(columns: Sequence[pa.ChunkedArray], delimiter: str | None) -> list[str]:
    """Return each column's decimal mark: ".", ",", or "?" if it is ambiguous.

    A column's unambiguous cells vote. If it has none, it takes the mark that the other columns
    agree on. As a last resort, the mark is guessed from the file's delimiter.
    """
    samples = [_sample_numbers(column, len(columns)) for column in columns]
    votes = [Counter(filter(None, map(unambiguous_decimal_mark, sample))) for sample in samples]
    winners = [max(vote, key=vote.__getitem__) if vote else None for vote in votes]
    file_marks = set(filter(None, winners))
    if not file_marks and delimiter != ";":
        is_money = any(_CURRENCY_WITH_COMMA.match(cell) for sample in samples for cell in sample)
        if is_money or any(_is_thousands_separator(",", sample) for sample in samples):
            file_marks = {"."}
    marks = []
    for sample, winner in zip(samples, winners, strict=True):
        if winner:
            marks.append(winner)
        elif len(file_marks) == 1 and sample:
            marks.append(next(iter(file_marks)))
        elif any("," in cell for cell in sample):
            # The semicolon is the usual delimiter in countries that write decimal commas.
            is_decimal_comma = delimiter == ";" and not _is_thousands_separator(",", sample)
            marks.append("," if is_decimal_comma else "?")
        else:
            is_ambiguous = delimiter in (";", "\t", "|") and _is_thousands_separator(".", sample)
            marks.append("?" if is_ambiguous else ".")
    return marks


def _is_thousands_separator(mark: str, sample: list[str]) -> bool:
    """Return whether `mark` seems to separate thousands, as in the sample 850, 1,200 and 3,400.

    The sign is that all numbers without the mark are below 1,000. With a decimal mark, the numbers
    would have either three decimal places or none, which programs do not write.
    """
    unmarked = [cell for cell in sample if mark not in cell]
    min_marked = 2 if mark == "," else 1
    if not unmarked or len(sample) - len(unmarked) < min_marked:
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
