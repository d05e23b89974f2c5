"""The one way in for tables: choose a format's reader, then tidy what it found."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._messages import counted
from speciate.io.arrays import from_numpy, is_text, to_numpy
from speciate.io.limits import MAX_FILE_BYTES, check_bytes
from speciate.io.names import distinct_names
from speciate.io.read.arff import ARFF, read_arff
from speciate.io.read.binary import PARQUET, read_npy, read_parquet, read_workbook
from speciate.io.read.decimals import decimal_marks
from speciate.io.read.footer import count_remarks, find_headings, find_totals
from speciate.io.read.grid import Grid
from speciate.io.read.source import COMPRESSIONS, read_utf8
from speciate.io.read.text import read_text
from speciate.io.table import Table

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = (".tar", ".7z", ".npz", ".json", ".jsonl", ".xml", ".mat", ".h5", ".pkl", ".pdf")
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
#: What a spreadsheet leaves in empty cells, if the file was once opened with the wrong separator.
_PADDING = " \t\r\n\u00a0,;"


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
    """Read text, ARFF, a workbook, Parquet or a folder of it, or .npy. None is worked out."""
    path = Path(path)
    if delimiter is not None:
        delimiter = _NAMED_DELIMITERS.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(f"the delimiter is one character, 'tab' or 'space', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is '.' or ',', not {decimal!r}")
    suffix = path.suffix.lower()
    try:
        inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else ""
        if suffix in _OTHER_FORMATS or inner in (*_OTHER_FORMATS, *_WORKBOOKS, ".parquet", ".npy"):
            raise ValueError(
                f"{inner}{suffix} files are not read; use .csv, .xlsx, .parquet or .npy"
            )
        check_bytes(path.stat().st_size, MAX_FILE_BYTES, "the file")
        if suffix in _WORKBOOKS:
            grid = read_workbook(path, sheet, header, skip_rows)
        elif suffix in PARQUET or path.is_dir():
            grid = read_parquet(path)
        elif suffix == ".npy":
            grid = read_npy(path)
        else:
            data, encoding = read_utf8(path, encoding)
            if ARFF.match(data):
                grid, decimal = read_arff(data, encoding), "."
            else:
                grid = read_text(data, delimiter, decimal, encoding, header, skip_rows)
            del data
            pa.default_memory_pool().release_unused()  # the parser's buffers, as large as the file
        return _tidy(path, grid, decimal)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _tidy(path: Path, grid: Grid, decimal: str | None) -> Table:
    """Drop empty rows, unnamed empty columns and any footer, and say what was done."""
    layout, facts = grid.layout, list(grid.facts)
    written = [name if name.strip(_PADDING) else "" for name in layout.names] or [""] * layout.width
    kept = [at for at, column in enumerate(grid.columns) if written[at] or _filled(column).any()]
    columns = [grid.columns[at] for at in kept]
    if not columns:
        raise ValueError("there are no rows of data")
    first = layout.first_data_row + 1
    row_numbers: range | NDArray[np.intp] = range(first, first + len(columns[0]))

    top = layout.first_data_row if layout.header_row is None else layout.header_row
    if top and (layout.header_row is not None or not layout.names):
        facts.append(f"{counted(top, 'row')} above the table skipped")
    if layout.header_row is not None:
        facts.append(f"names in row {layout.header_row + 1}")
    elif not layout.names:
        facts.append("no header")
    if layout.units:
        facts.append(f"units in row {layout.first_data_row}")
    facts += layout.remarks
    if grid.has_empty_rows and not (is_filled := _filled_rows(columns)).all():
        columns = [column.filter(from_numpy(is_filled)) for column in columns]
        row_numbers = np.flatnonzero(is_filled) + first
        facts.append(
            f"{counted(len(is_filled) - len(row_numbers), 'empty or comment row')} skipped"
        )
    if not len(row_numbers):
        raise ValueError("there are no rows of data")

    decimals = [decimal] * len(kept) if decimal else decimal_marks(columns, grid.delimiter)
    if "," in decimals:
        facts.append("decimal commas")

    def among_kept(indices: Sequence[int]) -> frozenset[int]:
        return frozenset(np.flatnonzero(np.isin(kept, indices)).tolist())

    table = Table(
        source=str(path),
        names=distinct_names([written[at] for at in kept]),
        written_names=[written[at] for at in kept],
        written_units=[layout.units[at] if layout.units else "" for at in kept],
        columns=columns,
        decimals=decimals,
        row_numbers=row_numbers,
        delimiter=grid.delimiter,
        mixed=among_kept(grid.mixed),
        categorical=among_kept(grid.categorical),
        quoted=among_kept(grid.quoted),
        index=among_kept(grid.index),
        metadata=grid.metadata,
    )
    if headings := find_headings(table):
        facts.append(f"repeated headings skipped, from row {row_numbers[min(headings)]} on")
        table = _without(table, headings)
    if grid.has_empty_rows and (n_last := count_remarks(table)):
        facts.append(f"remarks from row {table.row_numbers[-n_last]} on left out")
        table = _without(table, range(-n_last, 0))
    if grid.has_empty_rows and (totals := find_totals(table)):
        facts += [f"totals in row {table.row_numbers[row]} left out" for row in totals]
        table = _without(table, totals)
    size = f"{counted(table.n_rows, 'row')}, {counted(len(kept), 'column')}"
    return replace(table, description=f"Read {path}: {'; '.join([size, *facts])}.")


def _without(table: Table, rows: Sequence[int]) -> Table:
    kept = np.delete(np.arange(table.n_rows), rows)
    columns = [column.take(from_numpy(kept)) for column in table.columns]
    return replace(table, columns=columns, row_numbers=np.asarray(table.row_numbers)[kept])


def _filled(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if not is_text(column):
        return to_numpy(column.is_valid(), bool)
    return to_numpy(pc.binary_length(pc.utf8_trim(column, _PADDING)), np.int32) > 0


def _filled_rows(columns: Sequence[pa.ChunkedArray]) -> NDArray[np.bool_]:
    """Return which rows hold anything."""
    filled = _filled(columns[0])
    for column in columns[1:]:
        if not filled.all():
            filled[~filled] = _filled(column.filter(from_numpy(~filled)))
    return filled
