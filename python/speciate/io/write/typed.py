"""Write workbooks and Parquet files, which store numbers as numbers and not as text."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speciate.io.arrays import as_text, from_numpy, is_numeric, raw_bytes, to_numpy
from speciate.io.cells import parse_numbers

#: Cells that would lose information as a number: 007, an ID of 16 digits, or 7.1* with a footnote.
_MUST_STAY_TEXT = r"^\s*[-+]?(0[0-9]|[0-9]{16})|[*#†‡]|[0-9][(\[]"
_ROWS_PER_BATCH = 10_000
_WORKBOOK_OPTIONS = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
_TIME_FORMATS = {
    pa.types.is_date: "yyyy-mm-dd",
    pa.types.is_timestamp: "yyyy-mm-dd hh:mm:ss",
    pa.types.is_time: "hh:mm:ss",
    pa.types.is_duration: "[h]:mm:ss",
}


def _parse_losslessly(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Parse a text column to floats, with null for each cell that must stay text."""
    cells = column.combine_chunks()
    if decimal == "?":
        return pa.nulls(len(cells), pa.float64())
    numbers = parse_numbers(cells, decimal)
    must_stay_text = to_numpy(pc.match_substring_regex(cells, _MUST_STAY_TEXT), bool)
    return from_numpy(numbers, must_stay_text | ~np.isfinite(numbers))


def write_parquet(path: Path, cells: pa.Table, decimals: dict[int, str]) -> None:
    """Write a Parquet file. `decimals` maps text columns of numbers to their decimal marks."""
    import pyarrow.parquet

    def convert_column(index: int) -> pa.Array | pa.ChunkedArray:
        """Convert a text column to floats or integers, unless some cell must stay text."""
        column = cells.column(index)
        if index not in decimals:
            return column
        numbers = _parse_losslessly(column, decimals[index])
        if numbers.null_count:
            return column
        marks = f"{decimals[index]}eED".encode()  # the decimal mark and the exponent letters
        has_floats = any(
            mark in bytes(raw_bytes(chunk)) for chunk in column.chunks for mark in marks
        )
        return numbers if has_floats else numbers.cast(pa.int64(), safe=False)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(convert_column, range(cells.num_columns)))
    table = pa.Table.from_arrays(columns, cells.column_names)
    # Floats seldom repeat, so dictionary encoding would only make writing them slower.
    non_floats = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pyarrow.parquet.write_table(
        table.replace_schema_metadata(cells.schema.metadata), path, use_dictionary=non_floats
    )


def _sheet_values(column: pa.ChunkedArray, decimal: str | None) -> list[object]:
    """Convert a column to values for a sheet. `decimal` is given for a text column of numbers."""
    if decimal:
        pairs = zip(_parse_losslessly(column, decimal).to_pylist(), column.to_pylist(), strict=True)
        return [text if number is None else number for number, text in pairs]
    if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
        return [
            str(cell) if _exceeds_sheet_precision(cell) else cell for cell in column.to_pylist()
        ]
    if is_numeric(column) or pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
        return list(column.to_pylist())
    return list(as_text(column.combine_chunks()).to_pylist())


def _exceeds_sheet_precision(number: Decimal | int | None) -> bool:
    """Return whether a number has more than the 15 digits that a spreadsheet keeps."""
    return number is not None and (
        not -(10**15) < number < 10**15 or Decimal(f"{float(number):.15g}") != number
    )


def write_sheet(
    path: Path, cells: pa.Table, header: Sequence[Sequence[str]], decimals: dict[int, str]
) -> None:
    """Write a workbook with one sheet. Text is always stored as a string, never as a formula."""
    import xlsxwriter

    def data_rows() -> Iterator[Sequence[object]]:
        for start in range(0, cells.num_rows, _ROWS_PER_BATCH):
            batch = cells.slice(start, _ROWS_PER_BATCH).columns
            columns = (_sheet_values(column, decimals.get(i)) for i, column in enumerate(batch))
            yield from zip(*columns, strict=True)

    with xlsxwriter.Workbook(path, _WORKBOOK_OPTIONS | {"tmpdir": path.parent}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(len(header), 0)
        for index, column in enumerate(cells.columns):
            for has_type, pattern in _TIME_FORMATS.items():
                if has_type(column.type):
                    cell_format = book.add_format({"num_format": pattern})
                    sheet.set_column(index, index, len(pattern) + 1, cell_format)
        writers = {str: sheet.write_string, float: sheet.write_number}
        for row_index, row in enumerate(chain(header, data_rows())):
            for index, value in enumerate(row):
                if value is None or value == "":
                    continue
                error_code = writers.get(type(value), sheet.write)(row_index, index, value)
                if error_code:
                    raise ValueError(
                        f"Row {row_index + 1} has a cell that is too long for a workbook. "
                        "Write a .csv file instead."
                    )
