"""Detect rows below the header that are not data: repeated headers, footnotes and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from speciate.io.arrays import is_text, to_numpy
from speciate.io.cells import is_missing, is_number
from speciate.io.table import Table

_MAX_FOOTNOTE_ROWS = 30
_MAX_REPEATED_HEADERS = 2_000
_MAX_ROWS_SUMMED = 10_000
_MAX_COLUMNS_SUMMED = 200
#: Text that starts with a footnote mark, or has a label such as "Source: ".
_FOOTNOTE = re.compile(r"^\s*[*†©]|\w:\s")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|summe|gesamt|mean|average)\s*:?\s*", re.IGNORECASE)


def find_repeated_headers(table: Table) -> list[int]:
    """Return the rows that repeat the names or units, and the title rows just above them.

    Such rows occur where several files were concatenated.
    """
    repeats: list[int] = []
    for header in (table.written_names, table.written_units):
        # Search one numeric column for its header cell, and then compare the whole rows.
        index = next((index for index in table.numeric_columns if header[index]), None)
        if index is None or not is_text(table.columns[index]) or is_missing(header[index]):
            continue
        is_candidate = to_numpy(pc.starts_with(table.columns[index], header[index]), bool)
        for row in np.flatnonzero(is_candidate)[:_MAX_REPEATED_HEADERS].tolist():
            if [" ".join(cell.split()) for cell in table.row(row)] == header:
                repeats.append(row)
                while row > 0 and _is_title(table.row(row - 1), table.written_names):
                    row -= 1
                    repeats.append(row)
    return repeats if len(repeats) < table.n_rows else []


def _is_title(cells: list[str], names: Sequence[str]) -> bool:
    """Return whether a row has several words in its first cell, and no other named cell filled."""
    named_cells = [cell for cell, name in zip(cells[1:], names[1:], strict=True) if name]
    return " " in cells[0].strip() and bool(named_cells) and not "".join(named_cells).strip()


def count_footnote_rows(table: Table) -> int:
    """Count the last rows that have only text, and follow an empty row or look like footnotes."""
    if not table.numeric_columns or not is_text(table.columns[0]):
        return 0
    # In a text column, a few words may be the name of an item whose numbers are missing.
    min_words = 2 if 0 in table.numeric_columns else 7
    count = 0
    for from_end in range(1, min(table.n_rows, _MAX_FOOTNOTE_ROWS)):
        cells = table.row(table.n_rows - from_end)
        first, *rest = cells
        has_missing_marker = any(is_missing(cell) for cell in rest if cell.strip())
        if all(map(is_missing, cells)) or any(map(is_number, cells)) or has_missing_marker:
            break  # this is a data row
        follows_empty_row = table.row_numbers[-from_end] - table.row_numbers[-from_end - 1] > 1
        looks_like_footnote = _FOOTNOTE.search(first) or len(first.split()) >= min_words
        if follows_empty_row or (looks_like_footnote and rest and not "".join(rest).strip()):
            count = from_end
    return count


def find_total_rows(table: Table) -> list[int]:
    """Return the rows that contain sums or means of the other rows."""
    if table.n_rows < 3:
        return []
    labelled = [row for row in (0, table.n_rows - 1) if _is_labelled_total(table, row)]
    return labelled or _find_unlabelled_total(table)


def _is_labelled_total(table: Table, row: int) -> bool:
    """Return whether the first or last row has a label such as "Total", and numbers that match.

    In at least one column, its value must be the sum or mean of the other rows, to within 0.5%.
    """
    neighbour = 1 if row == 0 else row - 1
    has_label = any(map(_TOTAL.fullmatch, table.row(row)))
    if not has_label or any(map(_TOTAL.fullmatch, table.row(neighbour))):
        return False  # a label that the next row has too is ordinary data
    for index in table.numeric_columns:
        values = table.lenient_numbers(index, table.n_rows)
        with np.errstate(all="ignore"):
            total = np.nansum(np.delete(values, row))
        if np.isclose(values[row], [total, total / (table.n_rows - 1)], rtol=5e-3, atol=0).any():
            return True
    return False


def _find_unlabelled_total(table: Table) -> list[int]:
    """Find at most one row that is the sum of all the others, such as a country among its regions.

    If the table has a text column, three matching columns are enough, because the others may be
    rates. Otherwise all columns must match, and the row must be the first or the last.
    """
    columns = table.numeric_columns[:_MAX_COLUMNS_SUMMED]
    if len(columns) < 2 or not 5 < table.n_rows <= _MAX_ROWS_SUMMED:
        return []
    values = np.nan_to_num([table.lenient_numbers(index, table.n_rows) for index in columns])
    values = np.unique(values, axis=0)  # shape (n_distinct_columns, n_rows)
    has_text_column = len(table.numeric_columns) < len(table.names)
    rtol = 1e-4 if has_text_column else 1e-9
    with np.errstate(all="ignore"):
        is_sum = np.isclose(2 * values, values.sum(axis=1)[:, None], rtol=rtol, atol=0)
    has_enough_values = np.count_nonzero(values, axis=1) >= 5
    n_matches = (is_sum & (values != 0))[has_enough_values].sum(axis=0)  # for each row
    if not has_text_column:
        n_matches[1:-1] = 0
    min_matches = max(2, min(len(values), 3) if has_text_column else len(values))
    return [int(n_matches.argmax())] if n_matches.max() >= min_matches else []
