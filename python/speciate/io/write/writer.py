"""Write a table atomically as text, Parquet or a workbook. No cell can run as a formula."""

import codecs
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import chain, product
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from speciate.io import arrays
from speciate.io.cells import SYMBOLS, parse_numbers
from speciate.io.table import Table
from speciate.io.write.atomic import atomic_path

TABLE_OUTPUT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_Header: TypeAlias = Sequence[Sequence[str]]  # a row of names, and perhaps a row of units
_FORMULA_START = r"^\s*[-=+@]\s*\S"
#: Cells that would lose information as a number: 007, an ID of 16 digits, or 7.1* with a footnote.
_MUST_STAY_TEXT = r"^\s*[-+]?(0[0-9]|[0-9]{16})|[*#†‡]|[0-9][(\[]"
_SHEET_BATCH_ROWS = 10_000
_WORKBOOK_OPTIONS = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
_TIME_FORMATS = {
    pa.types.is_date: "yyyy-mm-dd",
    pa.types.is_timestamp: "yyyy-mm-dd hh:mm:ss",
    pa.types.is_time: "hh:mm:ss",
    pa.types.is_duration: "[h]:mm:ss",
}


def check_table_output(path: str | Path, n_rows: int = 0, n_columns: int = 0) -> None:
    """Raise a ValueError if a table of this size cannot be written in the format of `path`."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_OUTPUT_SUFFIXES:
        suffixes = ", ".join(TABLE_OUTPUT_SUFFIXES)
        raise ValueError(f"Cannot write {path}: its name must end in one of {suffixes}.")
    # A sheet also needs up to two rows for the names and units.
    if suffix == ".xlsx" and (n_rows + 2 > _MAX_SHEET_ROWS or n_columns > _MAX_SHEET_COLUMNS):
        raise ValueError(
            f"Cannot write {path}: a sheet can have at most {_MAX_SHEET_ROWS:,} rows and "
            f"{_MAX_SHEET_COLUMNS:,} columns. Use .csv or .parquet instead."
        )


def write_table(
    path: str | Path, names: Sequence[str], columns: Sequence[ArrayLike], units: Sequence[str] = ()
) -> None:
    """Write columns of equal length below a row of names, and a row of units if there are any."""
    cells = pa.table([pa.array(column) for column in columns], names=list(names))
    # The reader recognises any text in brackets as a unit.
    bracketed = [f"[{unit}]" if unit else "" for unit in units]
    header = [names, bracketed] if any(units) else [names]
    _write_file(Path(path), cells, header, decimals={}, csv_delimiter=",")


def write_with_columns(path: str | Path, table: Table, added: dict[str, pa.Array]) -> list[str]:
    """Write a table with its original cells and some added columns. Return the added names.

    An added column whose name is already taken gets a suffix, as in "cluster_2".
    """
    taken = {name.casefold() for name in table.names}
    suffixes = ("", *(f"_{number}" for number in range(2, len(taken) + 2)))
    new_names = [next(name + end for end in suffixes if name + end not in taken) for name in added]
    columns = [*table.columns, *added.values()]
    cells = pa.Table.from_arrays(columns, [*table.names, *new_names], metadata=table.metadata)
    names = table.written_names if any(table.written_names) else table.names
    # A text file's numbers are held as text, as are those in a sheet's columns of mixed types.
    numbers_as_text = table.numeric_columns if table.delimiter else table.mixed
    decimals = {i: table.decimals[i] for i in numbers_as_text if i not in table.categorical}
    # With a comma as the delimiter, every number with a decimal comma would need quotes.
    has_decimal_commas = "," in decimals.values() and table.delimiter != ","
    delimiter = ";" if table.delimiter == ";" or has_decimal_commas else ","
    header = [[*names, *new_names]]
    if any(table.written_units):
        header.append(table.written_units + [""] * len(new_names))
    _write_file(Path(path), cells, header, decimals, delimiter)
    return new_names


def _write_file(
    path: Path, cells: pa.Table, header: _Header, decimals: dict[int, str], csv_delimiter: str
) -> None:
    """Write in `path`'s format. `decimals` is {column index: decimal mark} for numbers in text."""
    check_table_output(path, cells.num_rows, cells.num_columns)
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            _write_sheet(temporary, cells, header, decimals)
        elif suffix == ".parquet":
            _write_parquet(temporary, cells, decimals)
        else:
            _write_text(temporary, cells, header, csv_delimiter if suffix == ".csv" else "\t")


def _write_text(path: Path, cells: pa.Table, header: _Header, delimiter: str) -> None:
    """Write UTF-8 text, with quotes only where needed. Arrow's writer would quote all text."""

    def format_rows(batch: pa.Table) -> memoryview:
        columns = [_format_cells(column.combine_chunks(), delimiter) for column in batch.columns]
        columns[-1] = _concatenate(columns[-1], _scalar("\n"))
        return arrays.raw_bytes(_concatenate(*columns, separator=delimiter))

    header_cells = (_format_cells(arrays.from_strings(row), delimiter) for row in header)
    header_text = "".join(delimiter.join(row.to_pylist()) + "\n" for row in header_cells)
    chunks = (chunk for column in filter(arrays.is_text, cells.columns) for chunk in column.chunks)
    texts = (bytes(arrays.raw_bytes(chunk)) for chunk in chunks)
    is_ascii = header_text.isascii() and all(text.isascii() for text in texts)
    batch_rows = max(2**18 // cells.num_columns, 1024)  # about 2**18 cells
    batches = (cells.slice(start, batch_rows) for start in range(0, cells.num_rows, batch_rows))
    with path.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        # Without a byte-order mark, Excel decodes the file with the local code page.
        file.write((b"" if is_ascii else codecs.BOM_UTF8) + header_text.encode())
        file.writelines(pool.map(format_rows, batches))


def _format_cells(cells: pa.Array, delimiter: str) -> pa.Array:
    """Convert cells to text. Escape formulas; quote cells with a delimiter, quote or newline."""
    text = arrays.as_text(cells)
    if arrays.is_numeric(cells):
        return text
    # Search the raw bytes first, which avoids the slower regular expressions for most columns.
    characters = bytes(arrays.raw_bytes(text))
    if any(sign in characters for sign in b"=+-@"):
        text = _escape_formulas(text)
    if any(special in characters for special in f'{delimiter}"\r\n'.encode()):
        quoted = _concatenate(_scalar('"'), pc.replace_substring(text, '"', '""'), _scalar('"'))
        text = pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
    return text


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Prefix ' to non-numbers that start with =, +, - or @, which Excel would run as formulas."""
    is_formula = arrays.to_numpy(pc.match_substring_regex(text, _FORMULA_START), bool)
    for decimal, symbol in product(".,", (None, *SYMBOLS)):  # no symbol, a currency or percent
        if not is_formula.any():
            return text
        is_formula &= np.isnan(parse_numbers(text, decimal, symbol))
    return pc.if_else(arrays.from_numpy(is_formula), _concatenate(_scalar("'"), text), text)


def _scalar(text: str) -> pa.Scalar:
    """Return a string as an Arrow scalar. `pa.scalar` would import pandas, which is slow."""
    return arrays.from_strings([text])[0]


def _concatenate(*parts: pa.Array | pa.Scalar, separator: str = "") -> pa.Array:
    """Concatenate string arrays and scalars element by element."""
    return pc.binary_join_element_wise(*parts, _scalar(separator))


def _parse_losslessly(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Parse text to floats. Non-numbers give null, as do cells such as 007 that would change."""
    cells = column.combine_chunks()
    if decimal == "?":  # the decimal mark is ambiguous
        return pa.nulls(len(cells), pa.float64())
    numbers = parse_numbers(cells, decimal)
    must_stay_text = arrays.to_numpy(pc.match_substring_regex(cells, _MUST_STAY_TEXT), bool)
    return arrays.from_numpy(numbers, must_stay_text | ~np.isfinite(numbers))


def _write_parquet(path: Path, cells: pa.Table, decimals: dict[int, str]) -> None:
    """Write Parquet. `decimals` is {column index: decimal mark} for numbers held as text."""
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
        texts = (bytes(arrays.raw_bytes(chunk)) for chunk in column.chunks)
        has_floats = any(mark in text for text in texts for mark in marks)
        return numbers if has_floats else numbers.cast(pa.int64(), safe=False)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(convert_column, range(cells.num_columns)))
    table = pa.Table.from_arrays(columns, cells.column_names, metadata=cells.schema.metadata)
    # Floats seldom repeat, so dictionary encoding would only make writing them slower.
    non_floats = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pyarrow.parquet.write_table(table, path, use_dictionary=non_floats)


def _sheet_values(column: pa.ChunkedArray, decimal: str | None) -> list[object]:
    """Convert a column to values for a sheet. With a `decimal` mark, parse its text to numbers."""
    if decimal:
        pairs = zip(_parse_losslessly(column, decimal).to_pylist(), column.to_pylist(), strict=True)
        return [text if number is None else number for number, text in pairs]
    if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
        return [str(cell) if _exceeds_15_digits(cell) else cell for cell in column.to_pylist()]
    type_tests = (pa.types.is_floating, pa.types.is_boolean, pa.types.is_temporal)
    if any(has_type(column.type) for has_type in type_tests):
        return list(column.to_pylist())
    return list(arrays.as_text(column.combine_chunks()).to_pylist())


def _exceeds_15_digits(number: Decimal | int | None) -> bool:
    """Return whether a spreadsheet, which keeps 15 significant digits, would change a number."""
    return number is not None and (
        not -(10**15) < number < 10**15 or Decimal(f"{float(number):.15g}") != number
    )


def _write_sheet(path: Path, cells: pa.Table, header: _Header, decimals: dict[int, str]) -> None:
    """Write a workbook without formulas: the rows of `header`, and then those of `cells`.

    `decimals` maps the index of each text column to write as numbers to its decimal mark.
    """
    import xlsxwriter

    def data_rows() -> Iterator[Sequence[object]]:
        for start in range(0, cells.num_rows, _SHEET_BATCH_ROWS):
            batch = cells.slice(start, _SHEET_BATCH_ROWS).columns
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
                write = writers.get(type(value), sheet.write)
                if write(row_index, index, value):  # returns an error code, or 0
                    raise ValueError(
                        f"Row {row_index + 1} has a cell that is too long for a workbook. "
                        "Write a .csv file instead."
                    )
