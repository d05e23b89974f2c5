"""Read a table from a workbook, a Parquet file or a NumPy file."""

import datetime
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from speciate._validation import native_transpose
from speciate.io.arrays import from_numpy, is_numeric, is_text
from speciate.io.limits import (
    MAX_FILE_BYTES,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
    check_bytes,
    check_shape,
)
from speciate.io.read.grid import Grid
from speciate.io.read.layout import Layout, find_layout

PARQUET = (".parquet", ".pq")
_SAMPLE_ROWS = 200
_SHEET_TYPES = {
    float,
    int,
    bool,
    datetime.date,
    datetime.datetime,
    datetime.time,
    datetime.timedelta,
}


def read_workbook(path: Path, sheet: str | None, header: bool | None, skip_rows: int) -> Grid:
    """Read one sheet: the one named, the first that is a table of numbers, or the fullest."""
    import python_calamine as calamine

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
        check_bytes(size, MAX_WORKBOOK_BYTES, "the unpacked workbook")
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            shown = [
                about.name
                for about in book.sheets_metadata
                if about.visible == calamine.SheetVisibleEnum.Visible
            ]
            problem, fullest = ValueError("the workbook has no visible sheet"), None
            for name in shown if sheet is None else [_find_sheet(names, sheet)]:
                cells = book.get_sheet_by_name(name, load_merged_cells=False)
                check_shape(cells.total_height, cells.total_width, MAX_SHEET_CELLS)
                rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
                top = [list(map(_as_text, row)) for row in rows[skip_rows:][:_SAMPLE_ROWS]]
                try:
                    layout = find_layout([[]] * min(skip_rows, len(rows)) + top, header)
                except ValueError as error:
                    problem = error
                    continue
                columns = list(zip(*rows[layout.first_data_row :], strict=True))
                others = f" of {len(names)} (see --sheet)" if len(names) > 1 else ""
                grid = _sheet_grid(layout, columns, f"sheet {name!r}{others}")
                # A sheet of notes may have numbers too, but is mostly empty.
                n_filled = sum(cell != "" for row in top for cell in row)
                if _merit(grid)[0] > 1 and 3 * n_filled > len(top) * len(top[0]):
                    return grid
                fullest = max(fullest or grid, grid, key=_merit)
    except calamine.CalamineError as error:
        raise ValueError(
            f"this is not a readable workbook ({error}); text needs a name such as .csv"
        ) from None
    if fullest is None:
        raise problem
    return fullest


def _merit(grid: Grid) -> tuple[int, int]:
    """Return a sheet's columns of numbers, and its cells."""
    return len(grid.mixed) + sum(map(is_numeric, grid.columns)), sum(map(len, grid.columns))


def _find_sheet(names: list[str], wanted: str) -> str:
    for number, name in enumerate(names, 1):
        if wanted.casefold() == name.casefold() or (wanted == str(number) and wanted not in names):
            return name
    raise ValueError(f"there is no sheet {wanted!r}; the sheets are {', '.join(names)}")


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has a `value`


def _sheet_grid(layout: Layout, cells: list[tuple[Any, ...]], fact: str) -> Grid:
    columns = list(map(_sheet_column, cells))
    with_numbers = (at for at, column in enumerate(columns) if is_text(column))
    mixed = [at for at in with_numbers if not {int, float}.isdisjoint(map(type, cells[at]))]
    return Grid(layout, columns, [fact], mixed=mixed)


def _sheet_column(cells: tuple[Any, ...]) -> pa.ChunkedArray:
    """Return a column in its cells' own type if they share one, and otherwise as text."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types == {datetime.date, datetime.datetime}:
        values = [value and datetime.datetime.fromisoformat(str(value)) for value in values]
    elif types != {int, float} and not (len(types) == 1 and types <= _SHEET_TYPES):
        return pa.chunked_array([pa.array(map(_as_text, cells), pa.string())])
    return pa.chunked_array([pa.array(values)])


def read_parquet(path: Path) -> Grid:
    """Read a Parquet file, or a folder of them."""
    import pyarrow.parquet

    try:
        if path.is_dir():
            table = _read_folder(path)
        else:
            with pyarrow.parquet.ParquetFile(path) as file:
                check_shape(file.metadata.num_rows, len(file.schema_arrow))
                table = file.read()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise ValueError(f"this is not a readable Parquet file ({error})") from None
    table, index = _with_pandas_index(table)
    return replace(arrow_grid(table), index=index, metadata=table.schema.metadata)


def _read_folder(folder: Path) -> pa.Table:
    """Return the files' rows in the order of their names. A folder `year=2024` gives a column."""
    import pyarrow.dataset

    def in_order(path: Path) -> list[Any]:
        """Put part 10 after part 9."""
        parts = re.split(r"(\d+)", str(path), flags=re.ASCII)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)]

    paths = [
        path
        for path in sorted(folder.rglob("*"), key=in_order)
        if path.suffix.lower() in PARQUET
        and path.is_file()
        and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise ValueError("this folder holds no Parquet file; name the file to read")
    check_bytes(sum(path.stat().st_size for path in paths), MAX_FILE_BYTES, "the folder")
    hive = pyarrow.dataset.HivePartitioning.discover(infer_dictionary=True)
    files = pyarrow.dataset.dataset(
        list(map(str, paths)), partitioning=hive, partition_base_dir=str(folder)
    )
    schemas = [each.physical_schema for each in files.get_fragments()]
    for path, schema in zip(paths, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise ValueError(f"{path.name} has other columns than {paths[0].name}")
    files = files.replace_schema(
        pa.unify_schemas([files.schema, *schemas], promote_options="permissive")
    )
    check_shape(files.count_rows(), len(files.schema))
    return files.to_table()


def _with_pandas_index(table: pa.Table) -> tuple[pa.Table, list[int]]:
    """Return which columns are pandas' index. A named range is stored as none, and becomes one."""
    about, names = table.schema.pandas_metadata or {}, []
    for level in about.get("index_columns", []):
        if isinstance(level, str):
            names.append(level)
        elif (
            level.get("name") is not None and (name := str(level["name"])) not in table.column_names
        ):
            values = np.arange(level["start"], level["stop"], level["step"], dtype=np.int64)
            if len(values) == table.num_rows:
                entry = {"name": name, "field_name": name, "pandas_type": "int64"}
                about["columns"].append(entry | {"numpy_type": "int64", "metadata": None})
                metadata = {"pandas": json.dumps(about | {"index_columns": [name]})}
                table = table.add_column(0, name, from_numpy(values)).replace_schema_metadata(
                    metadata
                )
                names.append(name)
    return table, [at for at, name in enumerate(table.column_names) if name in names]


def arrow_grid(table: pa.Table) -> Grid:
    """Return Arrow's columns, with categories and views of text spelled out."""
    categorical = [at for at, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind)]

    def plain(cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            return plain(cells.dictionary).take(cells.indices)
        return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells

    columns = [
        pa.chunked_array(list(map(plain, column.chunks))) if column.chunks else column
        for column in table.columns
    ]
    layout = Layout(len(columns), 0, names=table.column_names)
    return Grid(layout, columns, categorical=categorical, has_empty_rows=False)


def read_npy(path: Path) -> Grid:
    """Read an array of one or two dimensions, or one with named fields."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"this is not a .npy file of numbers ({error})") from None
    names = array.dtype.names or ()
    if not 1 <= array.ndim <= (1 if names else 2):
        raise ValueError(f"the array has shape {array.shape}; a table has one or two dimensions")
    check_shape(len(array), len(names) or int(np.prod(array.shape[1:])))
    fields = [array[name] for name in names] if names else np.atleast_2d(array.T)
    if any(field.ndim > 1 or field.dtype.kind not in "biufUM" for field in fields):
        raise ValueError(f"the array's type, {array.dtype}, is not real numbers")
    # Copied, so that the table outlives changes to the file.
    native: Any = (np.array(field, dtype=_portable(field.dtype)) for field in fields)
    if not array.flags.f_contiguous and array.dtype.kind in "iuf":
        native = native_transpose("the array", array, _portable(array.dtype))
    columns = [pa.chunked_array([pa.array(field)]) for field in native]
    return Grid(Layout(len(columns), 0, names=names), columns, has_empty_rows=False)


def _portable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "f" and dtype.itemsize != 4:
        return np.dtype(np.float64)
    return dtype.newbyteorder("=")
