"""Recognise rows that are not data: repeated headings, remarks below, and a row of totals."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from speciate.io.arrays import is_text, to_numpy
from speciate.io.cells import is_missing, is_number
from speciate.io.table import Table

_MOST_REMARKS, _MOST_HEADINGS = 30, 2_000
_ROWS_SUMMED, _COLUMNS_SUMMED = 10_000, 200
_NOTE = re.compile(r"^\s*[*†©]|\w:\s")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|summe|gesamt|mean|average)\s*:?\s*", re.IGNORECASE)


def find_headings(table: Table) -> list[int]:
    """Return the rows that repeat the names or units, as in joined files, and the titles above."""
    found: list[int] = []
    for heading in (table.written_names, table.written_units):
        at = next((at for at in table.number_columns if heading[at]), None)
        if at is None or not is_text(table.columns[at]) or is_missing(heading[at]):
            continue
        starts = to_numpy(pc.starts_with(table.columns[at], heading[at]), bool)
        for row in np.flatnonzero(starts)[:_MOST_HEADINGS].tolist():
            if [" ".join(cell.split()) for cell in table.row(row)] == heading:
                found.append(row)
                while row and _is_title(table.row(row - 1), table.written_names):
                    found.append(row := row - 1)
    return found if len(found) < table.n_rows else []


def _is_title(cells: list[str], names: Sequence[str]) -> bool:
    named = [cell for cell, name in zip(cells[1:], names[1:], strict=True) if name]
    return " " in cells[0].strip() and bool(named) and not "".join(named).strip()


def count_remarks(table: Table) -> int:
    """Return how many last rows hold only words, and follow an empty row or read as notes."""
    count = 0
    for back in range(1, min(table.n_rows, _MOST_REMARKS) if table.number_columns else 0):
        first, *others = cells = table.row(table.n_rows - back)
        if (
            not is_text(table.columns[0])
            or all(map(is_missing, cells))
            or any(map(is_number, cells))
        ):
            break
        if any(is_missing(cell) for cell in others if cell.strip()):
            break
        is_set_off = table.row_numbers[-back] - table.row_numbers[-back - 1] > 1
        # Among names, a few words may be one more name whose numbers are missing.
        fewest_words = 2 if 0 in table.number_columns else 7
        is_note = _NOTE.search(first) or len(first.split()) >= fewest_words
        if is_set_off or (is_note and others and not "".join(others).strip()):
            count = back
    return count


def find_totals(table: Table) -> list[int]:
    """Return the rows that hold sums or means of the others."""
    if table.n_rows < 3:
        return []
    ends = [row for row in (0, table.n_rows - 1) if _holds_labelled_totals(table, row)]
    return ends or _find_sums(table)


def _holds_labelled_totals(table: Table, row: int) -> bool:
    """Say whether a row is called a total or a mean, and is that in some column."""
    is_labelled, is_one_of_many = (
        any(map(_TOTAL.fullmatch, table.row(each))) for each in (row, abs(row - 1))
    )
    for index in table.number_columns if is_labelled and not is_one_of_many else ():
        values = table.lenient_numbers(index, table.n_rows)
        with np.errstate(all="ignore"):
            total = np.nansum(np.delete(values, row))
        if np.isclose(values[row], [total, total / (table.n_rows - 1)], 5e-3, 0).any():
            return True
    return False


def _find_sums(table: Table) -> list[int]:
    """Return a row that is the sum of all others, as a country is among its regions.

    A row with a name need be that only in some columns, since others hold rates.
    """
    columns = table.number_columns[:_COLUMNS_SUMMED]
    if len(columns) < 2 or not 5 < table.n_rows <= _ROWS_SUMMED:
        return []
    values = np.nan_to_num([table.lenient_numbers(index, table.n_rows) for index in columns])
    values = np.unique(values, axis=0)  # a repeated column is no more evidence
    has_names = len(table.number_columns) < len(table.names)
    with np.errstate(all="ignore"):
        is_sum = np.isclose(2 * values, values.sum(axis=1)[:, None], 1e-4 if has_names else 1e-9, 0)
    votes = (is_sum & (values != 0))[np.count_nonzero(values, axis=1) >= 5].sum(axis=0)
    if not has_names:
        votes[1:-1] = 0
    needed = max(2, min(len(values), 3) if has_names else len(values))
    return [int(votes.argmax())] if votes.max() >= needed else []
