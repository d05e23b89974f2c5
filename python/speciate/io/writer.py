"""Write tables atomically, in a form that no spreadsheet runs as a formula."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from speciate.io.atomic import atomic_path
from speciate.io.cells import NUMBER, is_numeric, is_text, parse_numbers
from speciate.io.table import Table

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_CELLS_A_BATCH = 2**18
_FORMULA = r"^(\s*[-=+@]\s*\S|[\t\r]\S)"
_SIGNED_NUMBER = rf"^\s*(?:{NUMBER['.']}|{NUMBER[',']}|-inf|-[$€£¥][0-9.,]+)\s?[%$€£¥]?\s*$"
#: As a number, 007 would lose its zeros and a long id its last digits.
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16,}\s*$)"


def check_table_output(path: str | os.PathLike[str], n_rows: int = 0, n_columns: int = 0) -> None:
    """Refuse a file type that tables are not written in, or that cannot hold this table."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in {', '.join(_SUFFIXES)}")
    if suffix == ".xlsx" and (n_rows + 2 > _SHEET_ROWS or n_columns > _SHEET_COLUMNS):
        raise ValueError(
            f"cannot write {path}: a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} "
            "columns; use .csv or .parquet"
        )


def write_table(
    path: str | os.PathLike[str],
    names: Sequence[str],
    columns: Sequence[ArrayLike],
    units: Sequence[str] = (),
) -> None:
    """Write columns of equal length under their names and, if any is given, a row of units."""
    arrays = [pa.array(column) for column in columns]
    _write(Path(path), pa.table(arrays, names=list(names)), _top_rows(names, units), None, ",")


def write_with_column(
    path: str | os.PathLike[str], table: Table, name: str, values: ArrayLike
) -> str:
    """Write the user's table, its cells as they were, plus one column. Return that one's name."""
    taken = {known.casefold() for known in table.names}
    names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
    name = next(free for free in names if free.casefold() not in taken)
    cells = pa.table([*table.columns, pa.array(values)], names=[*table.names, name])
    written = table.written_names if any(table.written_names) else table.names
    top = _top_rows([*written, name], [*table.units, ""])
    decimals = {index: table.decimals[index] for index in table.number_columns}
    # Commas between cells would force quotes around every decimal comma.
    delimiter = ";" if table.delimiter == ";" or "," in decimals.values() else ","
    _write(Path(path), cells, top, decimals, delimiter)
    return name


def _top_rows(names: Sequence[str], units: Sequence[str]) -> list[list[str]]:
    # Brackets let any unit be read back as one.
    return [list(names), [unit and f"[{unit}]" for unit in units]][: 1 + any(units)]


def _write(
    path: Path,
    cells: pa.Table,
    top: list[list[str]],
    decimals: dict[int, str] | None,
    delimiter: str,
) -> None:
    check_table_output(path, cells.num_rows, cells.num_columns)
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        if suffix in _TEXT_SUFFIXES:
            _write_text(temporary, cells, top, delimiter if suffix == ".csv" else "\t")
        elif suffix == ".xlsx":
            _write_sheet(temporary, cells, top, decimals or {})
        else:
            _write_parquet(temporary, cells, decimals or {})


def _write_text(path: Path, cells: pa.Table, top: list[list[str]], delimiter: str) -> None:
    def lines(part: pa.Table) -> bytes:
        columns = [_csv_cells(column.combine_chunks(), delimiter) for column in part.columns]
        rows = pc.binary_join_element_wise(*columns, delimiter)
        whole = pa.ListArray.from_arrays([0, len(rows)], rows)
        return bytes(pc.binary_join(whole, "\n")[0].as_buffer()) + b"\n"

    step = max(_CELLS_A_BATCH // cells.num_columns, 1024)
    parts = (cells.slice(start, step) for start in range(0, cells.num_rows, step))
    with path.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        for row in top:
            file.write(
                f"{delimiter.join(_csv_cells(pa.array(row), delimiter).to_pylist())}\n".encode()
            )
        file.writelines(pool.map(lines, parts))


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.cast(pa.string()).fill_null("")


def _csv_cells(cells: pa.Array, delimiter: str) -> pa.Array:
    text = _as_text(cells)
    characters = bytes(text.buffers()[2] or b"")
    if is_numeric(cells) or not characters:
        return text
    if characters.translate(None, b"0123456789.") and not _are_plain_numbers(text):
        is_formula = pc.and_not(
            pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
        )
        text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    if any(special in characters for special in f'{delimiter}"\r\n'.encode()):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        needs_quotes = pc.match_substring_regex(text, f'[{re.escape(delimiter)}"\r\n]')
        text = pc.if_else(needs_quotes, quoted, text)
    return text


def _are_plain_numbers(text: pa.Array) -> bool:
    """Spare the usual column two regular expressions."""
    try:
        text[:8].cast(pa.float64())
        text.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _exact_numbers(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Return a text column's numbers, with null for each cell that must stay text."""
    cells = column.combine_chunks()
    if decimal == "?":
        return pa.nulls(len(cells), pa.float64())
    numbers = parse_numbers(cells, decimal)
    is_code = np.asarray(pc.match_substring_regex(cells, _CODE).fill_null(False))
    return pa.array(numbers, mask=is_code | ~np.isfinite(numbers))


def _write_parquet(path: Path, cells: pa.Table, decimals: dict[int, str]) -> None:
    import pyarrow.parquet

    columns = list(cells.columns)
    for index, decimal in decimals.items():
        if is_text(columns[index]):
            numbers = _exact_numbers(columns[index], decimal)
            if not numbers.null_count:
                is_whole = not pc.any(pc.match_substring_regex(columns[index], "[.,eED]")).as_py()
                columns[index] = numbers.cast(pa.int64()) if is_whole else numbers
    pyarrow.parquet.write_table(pa.table(columns, names=cells.column_names), path)


def _sheet_values(column: pa.ChunkedArray, decimal: str | None) -> list[Any]:
    if is_text(column) and decimal:
        pairs = zip(_exact_numbers(column, decimal).to_pylist(), column.to_pylist(), strict=True)
        return [text if number is None else number for number, text in pairs]
    if pa.types.is_integer(column.type):
        return [str(cell) if abs(cell or 0) >= 10**15 else cell for cell in column.to_pylist()]
    is_typed = is_numeric(column) or pa.types.is_boolean(column.type)
    if not (is_typed or pa.types.is_temporal(column.type)):
        column = _as_text(column.combine_chunks())
    return list(column.to_pylist())


def _write_sheet(
    path: Path, cells: pa.Table, top: list[list[str]], decimals: dict[int, str]
) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "tmpdir": path.parent,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        # `write` would take "{=...}" for an array formula whatever the options say.
        sheet.add_write_handler(
            str, lambda _, row, at, text, *rest: sheet.write_string(row, at, text) if text else 0
        )
        sheet.freeze_panes(len(top), 0)
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        formats = [day if pa.types.is_date(column.type) else None for column in cells.columns]
        for index, column in enumerate(cells.columns):
            if pa.types.is_temporal(column.type):
                sheet.set_column(index, index, 19)
        columns = [
            _sheet_values(column, decimals.get(at)) for at, column in enumerate(cells.columns)
        ]
        for number, row in enumerate([*top, *zip(*columns, strict=True)]):
            for index, value in enumerate(row):
                if value is not None and sheet.write(number, index, value, formats[index]):
                    raise ValueError(f"row {number + 1} has a cell too long for a sheet; use .csv")
