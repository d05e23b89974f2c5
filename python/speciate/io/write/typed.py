"""Write the formats whose cells have types: workbooks and Parquet."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speciate.io.arrays import as_text, from_numpy, is_numeric, raw_bytes, to_numpy
from speciate.io.cells import parse_numbers

#: As a number, 007 would lose its zeros, a long id its last digits and 7.1* its footnote.
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16})|[*#†‡]|[0-9][(\[]"
_ROWS_A_BATCH = 10_000
_SHEET_OPTIONS = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
_TIME_FORMATS = {
    pa.types.is_date: "yyyy-mm-dd",
    pa.types.is_timestamp: "yyyy-mm-dd hh:mm:ss",
    pa.types.is_time: "hh:mm:ss",
    pa.types.is_duration: "[h]:mm:ss",
}


def _exact_numbers(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Return a text column's numbers, with null for each cell that must stay text."""
    cells = column.combine_chunks()
    if decimal == "?":
        return pa.nulls(len(cells), pa.float64())
    numbers = parse_numbers(cells, decimal)
    is_code = to_numpy(pc.match_substring_regex(cells, _CODE), bool)
    return from_numpy(numbers, is_code | ~np.isfinite(numbers))


def write_parquet(path: Path, cells: pa.Table, decimals: dict[int, str]) -> None:
    """Write a Parquet file, with each column of `decimals` as numbers if no cell loses by it."""
    import pyarrow.parquet

    def typed(index: int) -> pa.Array | pa.ChunkedArray:
        column = cells.column(index)
        if index not in decimals or (numbers := _exact_numbers(column, decimals[index])).null_count:
            return column
        marks = f"{decimals[index]}eED".encode()
        has_fractions = any(
            mark in bytes(raw_bytes(chunk)) for chunk in column.chunks for mark in marks
        )
        return numbers if has_fractions else numbers.cast(pa.int64(), safe=False)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        table = pa.Table.from_arrays(
            list(pool.map(typed, range(cells.num_columns))), cells.column_names
        )
    # Measurements seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pyarrow.parquet.write_table(
        table.replace_schema_metadata(cells.schema.metadata), path, use_dictionary=repeating
    )


def _sheet_values(column: pa.ChunkedArray, decimal: str | None) -> list[Any]:
    if decimal:
        pairs = zip(_exact_numbers(column, decimal).to_pylist(), column.to_pylist(), strict=True)
        return [text if number is None else number for number, text in pairs]
    if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
        return [str(cell) if _is_too_long(cell) else cell for cell in column.to_pylist()]
    if is_numeric(column) or pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
        return list(column.to_pylist())
    return list(as_text(column.combine_chunks()).to_pylist())


def _is_too_long(number: Any) -> bool:
    """Say whether a sheet's 15 digits would lose some of a number's."""
    return number is not None and (
        abs(number) >= 10**15 or Decimal(f"{float(number):.15g}") != number
    )


def write_sheet(
    path: Path, cells: pa.Table, top: Sequence[Sequence[str]], decimals: dict[int, str]
) -> None:
    """Write a workbook of one sheet, in which all text is a text cell and never a formula."""
    import xlsxwriter

    def rows_from(start: int) -> Any:
        part = cells.slice(start, _ROWS_A_BATCH).columns
        columns = (_sheet_values(column, decimals.get(at)) for at, column in enumerate(part))
        return zip(*columns, strict=True)

    with xlsxwriter.Workbook(path, _SHEET_OPTIONS | {"tmpdir": path.parent}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(len(top), 0)
        for index, column in enumerate(cells.columns):
            for has_type, pattern in _TIME_FORMATS.items():
                if has_type(column.type):
                    sheet.set_column(
                        index, index, len(pattern) + 1, book.add_format({"num_format": pattern})
                    )
        body = chain.from_iterable(map(rows_from, range(0, cells.num_rows, _ROWS_A_BATCH)))
        writers = {str: sheet.write_string, float: sheet.write_number}
        for number, row in enumerate(chain(top, body)):
            for index, value in enumerate(row):
                write = writers.get(type(value), sheet.write)
                if value is not None and value != "" and write(number, index, value):
                    raise ValueError(f"row {number + 1} has a cell too long for a sheet; use .csv")
