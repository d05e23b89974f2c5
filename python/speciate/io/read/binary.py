"""Read a table from a workbook, a Parquet file or a NumPy file."""

import json
import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speciate._messages import has_option, option
from speciate._validation import native_transpose
from speciate.io import limits
from speciate.io.arrays import from_numpy, is_numeric
from speciate.io.read.layout import Layout, RawTable, detect_layout

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

PARQUET_SUFFIXES = (".parquet", ".pq")
_LAYOUT_ROWS = 200  # a sheet's layout is detected from this many rows
_NON_TEXT_TYPES = {float, int, bool, date, datetime, time, timedelta}


def read_workbook(path: Path, sheet: str | None, header: bool | None, skip_rows: int) -> RawTable:
    """Read one sheet of a workbook: `sheet` if it is given, and otherwise a visible one."""
    import python_calamine as calamine

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(size, limits.MAX_WORKBOOK_BYTES, "the decompressed workbook")
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            if sheet is None:
                visible = calamine.SheetVisibleEnum.Visible
                names = [info.name for info in book.sheets_metadata if info.visible == visible]
            else:
                names = [_find_sheet_name(book.sheet_names, sheet)]
            return _read_best_sheet(book, names, header, skip_rows)
    except calamine.CalamineError as error:
        raise ValueError(
            f"This is not a readable workbook ({error}). If it is text, rename it to end in .csv."
        ) from None


def _read_best_sheet(
    book: "CalamineWorkbook", names: list[str], header: bool | None, skip_rows: int
) -> RawTable:
    """Read the first of the named sheets that looks like data, or else the largest of them.

    Data has several numeric columns, and over a third of the cells in its top rows are filled.
    """
    last_error = ValueError("The workbook has no visible sheet. Unhide the one to read.")
    largest = None
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        limits.check_shape(sheet.total_height, sheet.total_width, limits.MAX_SHEET_CELLS)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        top_rows = [list(map(_sheet_cell_text, row)) for row in rows[skip_rows:][:_LAYOUT_ROWS]]
        try:
            # Skipped rows stay as empty rows, to preserve the row numbers.
            layout = detect_layout([[]] * min(skip_rows, len(rows)) + top_rows, header)
        except ValueError as error:
            last_error = error
            continue
        note = f"sheet {name!r}"
        if len(book.sheet_names) > 1:
            advice = f"; {option('sheet')} selects another" if has_option("sheet") else ""
            note += f" (one of {len(book.sheet_names)}{advice})"
        table = _table_from_sheet(layout, rows[layout.first_data_row :], note)
        # A sheet of notes may have numeric columns too, but most of its cells are empty.
        n_filled = sum(cell != "" for row in top_rows for cell in row)
        n_numeric_columns, _ = _sheet_size(table)
        if n_numeric_columns > 1 and 3 * n_filled > len(top_rows) * len(top_rows[0]):
            return table
        if largest is None or _sheet_size(table) > _sheet_size(largest):
            largest = table
    if largest is None:
        raise last_error
    return largest


def _sheet_size(table: RawTable) -> tuple[int, int]:
    """Return how many columns of a sheet contain numbers, and how many cells the sheet has."""
    n_numeric_columns = len(table.mixed) + sum(map(is_numeric, table.columns))
    return n_numeric_columns, sum(map(len, table.columns))


def _find_sheet_name(names: list[str], wanted: str) -> str:
    """Return the name of the sheet that is given by name, in any letter case, or by number."""
    for number, name in enumerate(names, 1):
        if wanted.casefold() == name.casefold() or (wanted == str(number) and wanted not in names):
            return name
    raise ValueError(f"The workbook has no sheet {wanted!r}. Its sheets are {', '.join(names)}.")


def _sheet_cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # an error cell such as #DIV/0! has a `value`


def _table_from_sheet(layout: Layout, rows: Iterable[Iterable[object]], note: str) -> RawTable:
    """Convert a sheet's data rows to Arrow columns. A column of mixed types becomes text."""
    columns, mixed = [], []
    for index, cells in enumerate(zip(*rows, strict=True)):
        values = [None if cell == "" else cell for cell in cells]
        types = set(map(type, values)) - {type(None)}
        if types == {date, datetime}:  # give the plain dates a time, midnight
            times = [None if day is None else datetime.fromisoformat(str(day)) for day in values]
            array = pa.array(times)
        elif types == {int, float} or (len(types) == 1 and types <= _NON_TEXT_TYPES):
            array = pa.array(values)
        else:
            array = pa.array(map(_sheet_cell_text, cells), pa.string())
            if types & {int, float}:
                mixed.append(index)  # so that a writer can turn its numbers back from text
        columns.append(pa.chunked_array([array]))
    return RawTable(layout, columns, [note], mixed=mixed)


def read_parquet(path: Path) -> RawTable:
    """Read a Parquet file, or a folder of Parquet files."""
    import pyarrow.parquet

    try:
        if path.is_dir():
            table = _read_parquet_folder(path)
        else:
            with pyarrow.parquet.ParquetFile(path) as file:
                limits.check_shape(file.metadata.num_rows, len(file.schema_arrow))
                table = file.read()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise ValueError(f"This is not a readable Parquet file ({error}).") from None
    table, index_columns = _restore_pandas_index(table)
    return replace(table_from_arrow(table), index=index_columns, metadata=table.schema.metadata)


def _read_parquet_folder(folder: Path) -> pa.Table:
    """Concatenate the Parquet files in a folder. A subfolder such as `year=2024` adds a column."""
    import pyarrow.dataset

    def natural_sort_key(path: Path) -> list[int | str]:
        """Compare digits as numbers, so that "part-10" sorts after "part-9"."""
        parts = re.split(r"(\d+)", str(path), flags=re.ASCII)  # digits are at the odd indices
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    paths = [
        path
        for path in sorted(folder.rglob("*"), key=natural_sort_key)
        if path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise ValueError("This is a folder without Parquet files. Give the path of a file instead.")
    size = sum(path.stat().st_size for path in paths)
    limits.check_bytes(size, limits.MAX_FILE_BYTES, "the folder")
    partitioning = pyarrow.dataset.HivePartitioning.discover(infer_dictionary=True)
    dataset = pyarrow.dataset.dataset(
        list(map(str, paths)), partitioning=partitioning, partition_base_dir=str(folder)
    )
    schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
    for path, schema in zip(paths, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise ValueError(f"Cannot combine {paths[0].name} and {path.name}: the columns differ.")
    common_schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
    dataset = dataset.replace_schema(common_schema)
    limits.check_shape(dataset.count_rows(), len(dataset.schema))
    return dataset.to_table()


def _restore_pandas_index(table: pa.Table) -> tuple[pa.Table, list[int]]:
    """Return the table, and the positions of the columns that pandas saved as its index.

    pandas saves a RangeIndex only as metadata. If it has a name, it is added as the first column.
    """
    metadata = table.schema.pandas_metadata or {}
    index_names = []
    for level in metadata.get("index_columns", []):
        if isinstance(level, str):  # an ordinary column; a RangeIndex is a dict
            index_names.append(level)
        elif level.get("name") is not None and str(level["name"]) not in table.column_names:
            name = str(level["name"])
            values = np.arange(level["start"], level["stop"], level["step"], dtype=np.int64)
            if len(values) == table.num_rows:
                entry = {"name": name, "field_name": name, "pandas_type": "int64"}
                metadata["columns"].append(entry | {"numpy_type": "int64", "metadata": None})
                updated = {"pandas": json.dumps(metadata | {"index_columns": [name]})}
                table = table.add_column(0, name, from_numpy(values))
                table = table.replace_schema_metadata(updated)
                index_names.append(name)
    return table, [i for i, name in enumerate(table.column_names) if name in index_names]


def table_from_arrow(table: pa.Table) -> RawTable:
    """Convert an Arrow table, decoding its dictionary and string-view columns to plain arrays."""
    categorical = [i for i, dtype in enumerate(table.schema.types) if pa.types.is_dictionary(dtype)]

    def decode(cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            return decode(cells.dictionary).take(cells.indices)
        return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells

    columns = [
        pa.chunked_array(list(map(decode, column.chunks))) if column.chunks else column
        for column in table.columns
    ]
    layout = Layout(len(columns), first_data_row=0, names=table.column_names)
    return RawTable(layout, columns, categorical=categorical, may_have_non_data_rows=False)


def read_npy(path: Path) -> RawTable:
    """Read a 1-D or 2-D array, or a 1-D structured array, of numbers, text or datetimes."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"This is not a .npy file of numbers ({error}).") from None
    names = array.dtype.names or ()
    if not 1 <= array.ndim <= (1 if names else 2):
        if names:
            raise ValueError(f"A structured array must be 1-D, but its shape is {array.shape}.")
        raise ValueError(f"The array must be 1-D or 2-D, but its shape is {array.shape}.")
    limits.check_shape(len(array), len(names) or int(np.prod(array.shape[1:])))
    fields = [array[name] for name in names] if names else np.atleast_2d(array.T)
    if any(field.ndim > 1 or field.dtype.kind not in "biufUM" for field in fields):
        raise ValueError(f"The array has dtype {array.dtype}, but must hold real numbers or text.")
    # Copy the memory-mapped data, so that later changes to the file do not affect the table.
    copies: Iterable[NDArray[Any]]
    if not array.flags.f_contiguous and array.dtype.kind in "iuf":  # numbers, stored row by row
        copies = native_transpose("The array", array, _arrow_dtype(array.dtype))
    else:
        copies = (np.array(field, dtype=_arrow_dtype(field.dtype)) for field in fields)
    columns = [pa.chunked_array([pa.array(copy)]) for copy in copies]
    layout = Layout(len(columns), first_data_row=0, names=names)
    return RawTable(layout, columns, may_have_non_data_rows=False)


def _arrow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a dtype that suits Arrow: this machine's byte order, and 32- or 64-bit floats."""
    if dtype.kind == "f" and dtype.itemsize != 4:
        return np.dtype(np.float64)
    return dtype.newbyteorder("=")
