"""Work out which columns have decimal commas."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from speciate.io.arrays import is_text
from speciate.io.cells import decimal_mark_shown, is_number
from speciate.io.table import spread_sample

_BELOW_A_THOUSAND = re.compile(r"\D*\d{1,3}\D*")
# Those who put these signs first write a decimal point.
_THOUSANDS_OF_MONEY = re.compile(r"\s*-?[$£¥]\s*-?\d+,")


def decimal_marks(columns: Sequence[pa.ChunkedArray], delimiter: str | None) -> list[str]:
    """Return each column's decimal mark: the one its cells prove, or else the one others prove.

    It is "?" where the cells allow both, and give other values under each.
    """
    samples = [_telling_numbers(column, len(columns)) for column in columns]
    votes = [Counter(filter(None, map(decimal_mark_shown, sample))) for sample in samples]
    proven = {max(vote, key=vote.__getitem__) for vote in votes if vote}
    if not proven and delimiter != ";":
        is_money = any(_THOUSANDS_OF_MONEY.match(cell) for sample in samples for cell in sample)
        if is_money or any(_groups_thousands(each, ",") for each in samples):
            proven = {"."}
    marks = []
    for sample, vote in zip(samples, votes, strict=True):
        if vote:
            marks.append(max(vote, key=vote.__getitem__))
        elif len(proven) == 1 and sample:
            marks.append(min(proven))
        elif any("," in cell for cell in sample):
            # Semicolons separate cells in just those countries that write decimal commas.
            marks.append("," if delimiter == ";" and not _groups_thousands(sample, ",") else "?")
        else:
            is_doubtful = delimiter in (";", "\t", "|") and _groups_thousands(sample, ".")
            marks.append("?" if is_doubtful else ".")
    return marks


def _groups_thousands(sample: list[str], mark: str) -> bool:
    """Say whether numbers that prove no decimal mark have `mark` just where they pass 999.

    As decimals they would have either three places or none, which no program writes.
    """
    bare = [cell for cell in sample if mark not in cell]
    return (
        len(sample) - len(bare) > (mark == ",")
        and bool(bare)
        and all(map(_BELOW_A_THOUSAND.fullmatch, bare))
    )


def _telling_numbers(column: pa.ChunkedArray, n_columns: int) -> list[str]:
    """Return some of a text column's numbers, among them some with a comma if any has one."""
    if not is_text(column):
        return []
    sample = list(filter(is_number, spread_sample(column, n_columns)))
    if sample and not any(map(decimal_mark_shown, sample)):
        with_commas = column.filter(pc.match_substring(column, ","))
        sample += filter(is_number, spread_sample(with_commas, n_columns))
    return list(dict.fromkeys(sample))
