"""Read a table from a file: call the reader for its format, then remove what is not data."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._messages import counted, option, option_name
from speciate.io.arrays import from_numpy, is_text, to_numpy
from speciate.io.cells import is_missing, is_number
from speciate.io.limits import MAX_FILE_BYTES, check_bytes
from speciate.io.names import unique_names
from speciate.io.read.binary import PARQUET_SUFFIXES, read_npy, read_parquet, read_workbook
from speciate.io.read.dialect import detect_decimal_marks
from speciate.io.read.layout import NO_DATA_MESSAGE, Layout, RawTable, reading_advice
from speciate.io.read.source import COMPRESSIONS, read_utf8
from speciate.io.read.text import ARFF_START, read_arff, read_text
from speciate.io.table import Table

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNSUPPORTED = (".tar", ".7z", ".npz", ".json", ".jsonl", ".xml", ".mat", ".h5", ".pkl", ".pdf")
_UNSUPPORTED_IF_COMPRESSED = (*_UNSUPPORTED, *_WORKBOOK_SUFFIXES, ".parquet", ".npy")
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
#: A spreadsheet program that used the wrong delimiter leaves commas or semicolons in empty cells.
_BLANKS = " \t\r\n\u00a0,;"
#: Text that starts with a footnote mark, or has a label such as "Source: ".
_FOOTNOTE = re.compile(r"^\s*[*†©]|\w:\s")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|summe|gesamt|mean|average)\s*:?\s*", re.IGNORECASE)


def read_table(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
) -> Table:
    """Read a text, ARFF, workbook, Parquet or .npy file. Options that are None are detected."""
    path = Path(path)
    if delimiter is not None:
        delimiter = _NAMED_DELIMITERS.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(
                f"{option_name('delimiter')} must be 'tab', 'space' or one character other than a "
                f"quote or a line break, but got {delimiter!r}."
            )
    if decimal not in (None, ".", ","):
        raise ValueError(f"{option_name('decimal')} must be '.' or ',', but got {decimal!r}.")
    suffix = path.suffix.lower()
    inner_suffix = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else ""
    try:
        if suffix in _UNSUPPORTED or inner_suffix in _UNSUPPORTED_IF_COMPRESSED:
            raise ValueError(
                f"The file type {inner_suffix}{suffix} is not supported. "
                "Use .csv, .xlsx, .parquet or .npy."
            )
        check_bytes(path.stat().st_size, MAX_FILE_BYTES, "the file")
        if suffix in _WORKBOOK_SUFFIXES:
            raw = read_workbook(path, sheet, header, skip_rows)
        elif suffix in PARQUET_SUFFIXES or path.is_dir():
            raw = read_parquet(path)
        elif suffix == ".npy":
            raw = read_npy(path)
        else:
            data, encoding = read_utf8(path, encoding)
            if ARFF_START.match(data):
                raw = read_arff(data, encoding)
                decimal = "."  # ARFF always has decimal points
            else:
                raw = read_text(data, delimiter, decimal, encoding, header, skip_rows)
            del data
            pa.default_memory_pool().release_unused()  # the parser's buffers, as large as the file
        return _build_table(path, raw, decimal)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _build_table(path: Path, raw: RawTable, decimal: str | None) -> Table:
    """Drop unnamed empty columns and rows that are not data, and describe how the file was read."""
    layout = raw.layout
    notes = [*raw.notes, *_describe_header(layout)]
    names = [name if name.strip(_BLANKS) else "" for name in layout.names] or [""] * layout.width
    kept = [i for i, column in enumerate(raw.columns) if names[i] or _non_empty_cells(column).any()]
    columns = [raw.columns[i] for i in kept]
    if not columns:
        raise ValueError(NO_DATA_MESSAGE)

    first_number = layout.first_data_row + 1
    row_numbers: range | NDArray[np.intp] = range(first_number, first_number + len(columns[0]))
    if raw.may_have_non_data_rows:
        is_filled = _non_empty_rows(columns)
        if not is_filled.all():
            columns = [column.filter(from_numpy(is_filled)) for column in columns]
            row_numbers = np.flatnonzero(is_filled) + first_number
            notes.append(f"skipped {counted(int((~is_filled).sum()), 'empty or comment row')}")
    if not len(row_numbers):
        raise ValueError(NO_DATA_MESSAGE)

    decimals = [decimal] * len(kept) if decimal else detect_decimal_marks(columns, raw.delimiter)
    if "," in decimals:
        notes.append("decimal commas")

    def renumber(raw_indices: Sequence[int]) -> frozenset[int]:
        """Convert indices of raw columns to indices among the kept columns."""
        return frozenset(np.flatnonzero(np.isin(kept, raw_indices)).tolist())

    table = Table(
        source=str(path),
        names=unique_names([names[i] for i in kept]),
        written_names=[names[i] for i in kept],
        written_units=[layout.units[i] if layout.units else "" for i in kept],
        columns=columns,
        decimals=decimals,
        row_numbers=row_numbers,
        delimiter=raw.delimiter,
        mixed=renumber(raw.mixed),
        categorical=renumber(raw.categorical),
        quoted=renumber(raw.quoted),
        index=renumber(raw.index),
        metadata=raw.metadata,
        decimal_advice=reading_advice(
            f"Pass {option('decimal', ',')} if the file has decimal commas, "
            f"or {option('decimal', '.')} if it has decimal points.",
            fallback="Save the file with decimal points, and with commas between the cells.",
        ),
        header_advice=reading_advice(
            f"If the row is a heading, pass {option('skip_rows')} or {option('header', True)}."
        ),
    )
    if header_rows := _find_repeated_headers(table):
        first_row = row_numbers[min(header_rows)]
        notes.append(f"skipped rows that repeat the column names (the first is row {first_row})")
        table = _drop_rows(table, header_rows)
    if raw.may_have_non_data_rows:
        if n_footnotes := _count_footnote_rows(table):
            notes.append(f"skipped the footnotes from row {table.row_numbers[-n_footnotes]} on")
            table = _drop_rows(table, range(-n_footnotes, 0))  # the last rows
        if total_rows := _find_total_rows(table):
            notes += [f"skipped the totals in row {table.row_numbers[row]}" for row in total_rows]
            table = _drop_rows(table, total_rows)
    size = f"{counted(table.n_rows, 'row')}, {counted(len(kept), 'column')}"
    return replace(table, description=f"Read {path}: {'; '.join([size, *notes])}.")


def _describe_header(layout: Layout) -> list[str]:
    """Return phrases that tell the user where the names and units are, and what was skipped."""
    if layout.header_row is not None:
        n_skipped, notes = layout.header_row, [f"column names in row {layout.header_row + 1}"]
    elif layout.names:  # the format stores the names separately, as Parquet does
        n_skipped, notes = 0, []
    else:
        n_skipped, notes = layout.first_data_row, ["no header"]
    if n_skipped:
        notes.insert(0, f"skipped {counted(n_skipped, 'row')} above the table")
    if layout.units:
        notes.append(f"units in row {layout.first_data_row}")  # the row above the data, from 1
    return [*notes, *layout.notes]


def _drop_rows(table: Table, rows: Sequence[int]) -> Table:
    kept = np.delete(np.arange(table.n_rows), rows)
    columns = [column.take(from_numpy(kept)) for column in table.columns]
    return replace(table, columns=columns, row_numbers=np.asarray(table.row_numbers)[kept])


def _non_empty_cells(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return a mask of the cells that hold more than whitespace and stray delimiters (, or ;)."""
    if not is_text(column):
        return to_numpy(column.is_valid(), bool)
    return to_numpy(pc.binary_length(pc.utf8_trim(column, _BLANKS)), np.int32) > 0


def _non_empty_rows(columns: Sequence[pa.ChunkedArray]) -> NDArray[np.bool_]:
    is_filled = _non_empty_cells(columns[0])
    for column in columns[1:]:
        if not is_filled.all():  # Check only the rows that are empty so far.
            is_filled[~is_filled] = _non_empty_cells(column.filter(from_numpy(~is_filled)))
    return is_filled


def _find_repeated_headers(table: Table) -> list[int]:
    """Return the rows that repeat the names or units, and the title rows just above them.

    Such rows occur where several files were concatenated. The result holds row indices.
    """
    repeats: list[int] = []
    for header in (table.written_names, table.written_units):
        # Search one numeric column for its header cell, and then compare the whole rows.
        index = next((index for index in table.numeric_columns if header[index]), None)
        if index is None or not is_text(table.columns[index]) or is_missing(header[index]):
            continue
        is_candidate = to_numpy(pc.starts_with(table.columns[index], header[index]), bool)
        for row in np.flatnonzero(is_candidate)[:2_000].tolist():  # the limit bounds the time
            if [" ".join(cell.split()) for cell in table.row(row)] == header:
                repeats.append(row)
                while row > 0 and _is_title(table.row(row - 1), table.written_names):
                    row -= 1
                    repeats.append(row)
    return repeats if len(repeats) < table.n_rows else []  # never drop every row


def _is_title(cells: list[str], names: Sequence[str]) -> bool:
    """Return whether a row has several words in its first cell, and no other named cell filled."""
    named_cells = [cell for cell, name in zip(cells[1:], names[1:], strict=True) if name]
    return " " in cells[0].strip() and bool(named_cells) and not "".join(named_cells).strip()


def _count_footnote_rows(table: Table) -> int:
    """Count the footnote rows at the end: text that follows an empty row or reads like a note."""
    if not table.numeric_columns or not is_text(table.columns[0]):
        return 0
    # If the first column has labels, a few words may name an item whose numbers are missing.
    is_first_column_numeric = 0 in table.numeric_columns
    min_words = 2 if is_first_column_numeric else 7  # of a footnote
    count = 0
    for from_end in range(1, min(table.n_rows, 30)):  # footnotes have fewer than 30 rows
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


def _find_total_rows(table: Table) -> list[int]:
    """Return the indices of the rows that contain sums or means of the other rows."""
    if table.n_rows < 3:  # a total needs at least two other rows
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
        return False  # a label that the adjacent row has too is ordinary data
    for index in table.numeric_columns:
        values = table.lenient_numbers(index, table.n_rows)
        with np.errstate(all="ignore"):
            total = np.nansum(np.delete(values, row))
        if np.isclose(values[row], [total, total / (table.n_rows - 1)], rtol=5e-3, atol=0).any():
            return True
    return False


def _find_unlabelled_total(table: Table) -> list[int]:
    """Return [row] if one row sums all the others, as a country does its regions, or else [].

    If the table has a text column, three matching columns are enough, because the others may be
    rates. Otherwise all columns must match, and the row must be the first or the last.
    """
    columns = table.numeric_columns[:200]  # this and the row limit bound the time
    if len(columns) < 2 or not 5 < table.n_rows <= 10_000:
        return []
    values = np.nan_to_num([table.lenient_numbers(index, table.n_rows) for index in columns])
    values = np.unique(values, axis=0)  # shape (n_distinct_columns, n_rows)
    has_text_column = len(table.numeric_columns) < len(table.names)
    rtol = 1e-4 if has_text_column else 1e-9  # published statistics are rounded
    with np.errstate(all="ignore"):
        # A cell that is the sum of the others is half of its column's sum.
        is_sum = np.isclose(2 * values, values.sum(axis=1)[:, None], rtol=rtol, atol=0)
    has_enough_values = np.count_nonzero(values, axis=1) >= 5  # fewer may add up by chance
    n_matches = (is_sum & (values != 0))[has_enough_values].sum(axis=0)  # for each row
    if not has_text_column:
        n_matches[1:-1] = 0  # rule out all rows but the first and the last
    min_matches = max(2, min(len(values), 3) if has_text_column else len(values))
    return [int(n_matches.argmax())] if n_matches.max() >= min_matches else []
