"""Recognise rows that are not data: repeated headings, remarks below, and a row of totals."""

import re

import numpy as np
import pyarrow.compute as pc

from speciate.io.arrays import is_text, to_numpy
from speciate.io.cells import is_missing, is_number
from speciate.io.table import Table

_MOST_REMARKS, _MOST_HEADINGS = 30, 2_000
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
                while row and _is_title(table.row(row - 1)):
                    found.append(row := row - 1)
    return found if len(found) < table.n_rows else []


def _is_title(cells: list[str]) -> bool:
    return " " in cells[0].strip() and len(cells) > 1 and not "".join(cells[1:]).strip()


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


def holds_totals(table: Table, row: int) -> bool:
    """Say whether a row holds sums or means of the others.

    A labelled row must be that in some column, and any other must be the sum of several.
    """
    if table.n_rows < 3:
        return False
    is_labelled = any(map(_TOTAL.fullmatch, table.row(row)))
    other = 1 if row == 0 else row - 1
    if is_labelled and any(map(_TOTAL.fullmatch, table.row(other))):  # one of many such rows
        return False
    if not is_labelled and not (len(table.number_columns) > 1 and 5 < table.n_rows <= 10_000):
        return False
    for index in table.number_columns:
        values = table.lenient_numbers(index, table.n_rows)
        with np.errstate(all="ignore"):
            total = np.nansum(np.delete(values, row))
        if is_labelled:
            if np.isclose(values[row], [total, total / (table.n_rows - 1)], 5e-3, 0).any():
                return True
        elif np.count_nonzero(values) < 5 or not np.isclose(values[row], total, 1e-9, 0):
            return False
    return not is_labelled
