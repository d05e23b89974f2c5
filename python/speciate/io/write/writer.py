"""Write tables atomically, in a form that no spreadsheet runs as a formula."""

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from numpy.typing import ArrayLike

from speciate.io.table import Table
from speciate.io.write.atomic import atomic_path
from speciate.io.write.text import write_text
from speciate.io.write.typed import write_parquet, write_sheet

_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384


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
    cells = pa.table([pa.array(column) for column in columns], names=list(names))
    # Brackets let any unit be read back as one.
    _write(Path(path), cells, names, [unit and f"[{unit}]" for unit in units], {}, ",")


def write_with_columns(
    path: str | os.PathLike[str], table: Table, added: dict[str, pa.Array]
) -> list[str]:
    """Write the user's table, its cells as they were, plus some columns. Return their names."""
    taken = {known.casefold() for known in table.names}
    suffixes = ("", *(f"_{number}" for number in range(2, len(taken) + 2)))
    names = [next(name + end for end in suffixes if name + end not in taken) for name in added]
    cells = pa.Table.from_arrays(
        [*table.columns, *added.values()], [*table.names, *names], metadata=table.metadata
    )
    written = table.written_names if any(table.written_names) else table.names
    numbers_as_text = table.number_columns if table.delimiter else table.mixed
    decimals = {
        index: table.decimals[index] for index in numbers_as_text if index not in table.categorical
    }
    # Commas between cells would force quotes around every decimal comma.
    has_decimal_commas = "," in decimals.values() and table.delimiter != ","
    delimiter = ";" if table.delimiter == ";" or has_decimal_commas else ","
    _write(
        Path(path),
        cells,
        [*written, *names],
        table.written_units + [""] * len(names),
        decimals,
        delimiter,
    )
    return names


def _write(
    path: Path,
    cells: pa.Table,
    names: Sequence[str],
    units: Sequence[str],
    decimals: dict[int, str],
    delimiter: str,
) -> None:
    """`decimals` gives the decimal mark of each column of numbers that are stored as text."""
    check_table_output(path, cells.num_rows, cells.num_columns)
    suffix = path.suffix.lower()
    top = [names, units] if any(units) else [names]
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            write_sheet(temporary, cells, top, decimals)
        elif suffix == ".parquet":
            write_parquet(temporary, cells, decimals)
        else:
            write_text(temporary, cells, top, delimiter if suffix == ".csv" else "\t")
