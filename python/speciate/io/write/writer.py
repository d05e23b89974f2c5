"""Write tables atomically, and so that a spreadsheet program runs no cell as a formula."""

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from numpy.typing import ArrayLike

from speciate.io.table import Table
from speciate.io.write.atomic import atomic_path
from speciate.io.write.text import write_text
from speciate.io.write.typed import write_parquet, write_sheet

TABLE_OUTPUT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384


def check_table_output(path: str | os.PathLike[str], n_rows: int = 0, n_columns: int = 0) -> None:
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
    path: str | os.PathLike[str],
    names: Sequence[str],
    columns: Sequence[ArrayLike],
    units: Sequence[str] = (),
) -> None:
    """Write columns of equal length below a row of names, and a row of units if there are any."""
    cells = pa.table([pa.array(column) for column in columns], names=list(names))
    # The reader recognises any text in brackets as a unit.
    bracketed = [f"[{unit}]" if unit else "" for unit in units]
    _write_file(Path(path), cells, names, bracketed, decimals={}, csv_delimiter=",")


def write_with_columns(
    path: str | os.PathLike[str], table: Table, added: dict[str, pa.Array]
) -> list[str]:
    """Write a table with its original cells and some added columns. Return the added names.

    An added column whose name is already taken gets a suffix, as in "cluster_2".
    """
    taken = {name.casefold() for name in table.names}
    suffixes = ("", *(f"_{number}" for number in range(2, len(taken) + 2)))
    added_names = [
        next(name + end for end in suffixes if name + end not in taken) for name in added
    ]
    cells = pa.Table.from_arrays(
        [*table.columns, *added.values()], [*table.names, *added_names], metadata=table.metadata
    )
    names = table.written_names if any(table.written_names) else table.names
    numbers_as_text = table.numeric_columns if table.delimiter else table.mixed
    decimals = {
        index: table.decimals[index] for index in numbers_as_text if index not in table.categorical
    }
    # With a comma as the delimiter, every number with a decimal comma would need quotes.
    has_decimal_commas = "," in decimals.values() and table.delimiter != ","
    delimiter = ";" if table.delimiter == ";" or has_decimal_commas else ","
    units = table.written_units + [""] * len(added_names)
    _write_file(Path(path), cells, [*names, *added_names], units, decimals, delimiter)
    return added_names


def _write_file(
    path: Path,
    cells: pa.Table,
    names: Sequence[str],
    units: Sequence[str],
    decimals: dict[int, str],
    csv_delimiter: str,
) -> None:
    """Write in the format of `path`. `decimals` maps text columns of numbers to decimal marks."""
    check_table_output(path, cells.num_rows, cells.num_columns)
    suffix = path.suffix.lower()
    header = [names, units] if any(units) else [names]
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            write_sheet(temporary, cells, header, decimals)
        elif suffix == ".parquet":
            write_parquet(temporary, cells, decimals)
        else:
            write_text(temporary, cells, header, csv_delimiter if suffix == ".csv" else "\t")
