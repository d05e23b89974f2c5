"""Check a command's output paths before any long work, so that no user's file is overwritten."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

#: Says whether an existing file looks like an earlier output of the same option.
IsReplaceable: TypeAlias = Callable[[Path], bool]


def check_outputs(
    inputs: Iterable[Path | None], outputs: Iterable[tuple[Path | None, IsReplaceable]]
) -> None:
    """Raise a ValueError for an output that cannot be written, or that would destroy a file.

    Each output has a test of whether its existing file may be overwritten. None paths are skipped.
    """
    paths_in_use = [
        (path, "an input file, which would be overwritten") for path in inputs if path is not None
    ]
    for path, is_replaceable in outputs:
        if path is None:
            continue
        if obstacle := _obstacle(path, is_replaceable, paths_in_use):
            raise ValueError(f"Cannot write {path}: {obstacle}")
        paths_in_use.append((path, "also the path of another output of this command"))


def _obstacle(
    path: Path, is_replaceable: IsReplaceable, in_use: list[tuple[Path, str]]
) -> str | None:
    """Return why `path` must not be written, or None. `in_use` holds (path, what it is for)."""
    for used, other_use in in_use:
        if _same_file(path, used):
            return f"it is {other_use}. Choose another name."
        if used.resolve() in path.resolve().parents:
            return f"it would become a part of {used}, which this command uses. Write it elsewhere."
    folder = path.resolve().parent
    if not folder.is_dir():
        return f"the folder {path.parent} does not exist. Create it, or choose another path."
    if path.exists() and not path.is_file():
        return "it is a folder, device or pipe, not a regular file. Choose another name."
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "permission denied."
    if path.exists() and path.stat().st_size and not is_replaceable(path):
        return (
            "the file exists and is not of the kind that this option writes, so it is not "
            "overwritten. Choose another name, or remove the file."
        )
    return None


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def is_clustered_table(path: Path) -> bool:
    """Say whether a file is a table with the `cluster` column that a command adds."""
    return any(re.fullmatch(r"cluster(_\d+)?", name) for name in written_names(path))


def is_history(path: Path) -> bool:
    """Say whether a file is a table of an optimisation's evaluations, from its last columns."""
    return [name.rstrip("_") for name in written_names(path)[-3:]] == ["failure", "seconds", "id"]


def table_with(*names: str) -> IsReplaceable:
    """Return a function that says whether a file is a table with all of these columns."""
    return lambda path: set(names) <= set(written_names(path))


def is_record(path: Path) -> bool:
    """Say whether a file is a load record: RPC-III, or a table whose columns are all numeric."""
    from speciate.io import read_table

    with path.open("rb") as file:
        if file.read(7) == b"FORMAT\0":  # the first key of an RPC-III header
            return True
    if not written_names(path):
        return False  # not a table in a format that speciate writes
    try:
        table = read_table(path)
        return len(table.numeric_columns) == len(table.names)
    except ValueError:
        return False


def written_names(path: Path) -> list[str]:
    """Return the column names of a file that speciate may have written as a table, or else []."""
    try:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            return list(pyarrow.parquet.read_schema(path).names)
        if path.suffix.lower() == ".xlsx":
            from python_calamine import CalamineWorkbook

            with CalamineWorkbook.from_path(path) as book:
                if book.sheet_names != ["Sheet1"]:  # every output has just this sheet
                    return []
                sheet = book.get_sheet_by_name("Sheet1", load_merged_cells=False)
                return list(map(str, sheet.to_python(nrows=1)[0]))
        with path.open("rb") as file:
            line = file.readline(2**21).decode("utf-8-sig").rstrip()  # at most 2 MiB
    except Exception:  # Each library raises its own exceptions for a file in another format.
        return []
    return [] if line.startswith("{") else re.split("[,;\t]", line)  # JSON is not a table
