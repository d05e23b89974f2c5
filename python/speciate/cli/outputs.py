"""Checks of the files that a command will write, made before any long work."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

#: Says whether a file that exists is one that the command could have written there.
IsOwn: TypeAlias = Callable[[Path], bool]
_START = 2**21  # bytes, which hold the names of the widest table


def check_outputs(
    inputs: Iterable[Path | None], outputs: Iterable[tuple[Path | None, IsOwn]]
) -> None:
    """Refuse an output that cannot be written or would destroy a file."""
    taken = [(path, "an input") for path in inputs if path is not None]
    for path, is_own in outputs:
        if path is None:
            continue
        for other, role in taken:
            if _same_file(path, other):
                raise ValueError(f"cannot write {path}: it is {role}; choose another name")
            if other.resolve() in path.resolve().parents:
                raise ValueError(f"cannot write {path}: it would become a part of {other}")
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
        if path.exists() and not path.is_file():
            raise ValueError(f"cannot write {path}: it is not an ordinary file")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"cannot write {path}: permission denied")
        if path.exists() and path.stat().st_size and not is_own(path):
            raise ValueError(
                f"cannot write {path}: it exists, and is not such a file as this option writes; "
                "choose another name, or remove it"
            )
        taken.append((path, "another output too"))


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def is_report(path: Path) -> bool:
    """Say whether a file is a page that `--report` wrote."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 100, 0))
        return b"<footer>speciate " in file.read()


def is_clustered_table(path: Path) -> bool:
    """Say whether a file is a table to which a command has added each row's cluster."""
    return any(re.fullmatch(r"cluster(_\d+)?", name) for name in written_names(path))


def is_history(path: Path) -> bool:
    """Say whether a file is a table of an optimisation's runs."""
    return [name.rstrip("_") for name in written_names(path)[-3:]] == ["failure", "seconds", "id"]


def table_with(*names: str) -> IsOwn:
    """Return the test for a table that has these columns."""
    return lambda path: set(names) <= set(written_names(path))


def is_record(path: Path) -> bool:
    """Say whether a file is RPC-III, or a table of nothing but numbers under their names."""
    from speciate.io import read_table

    with path.open("rb") as file:
        if file.read(7) == b"FORMAT\0":
            return True
    with suppress(ValueError):
        return bool(written_names(path)) and len((table := read_table(path)).number_columns) == len(
            table.names
        )
    return False


def written_names(path: Path) -> list[str]:
    """Return the first row of a table that is alone in its file, and otherwise nothing."""
    try:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            return list(pyarrow.parquet.read_schema(path).names)
        if path.suffix.lower() == ".xlsx":
            from python_calamine import CalamineWorkbook

            with CalamineWorkbook.from_path(path) as book:
                sheet = book.get_sheet_by_name("Sheet1", load_merged_cells=False)
                return (
                    list(map(str, sheet.to_python(nrows=1)[0]))
                    if len(book.sheet_names) == 1
                    else []
                )
        with path.open("rb") as file:
            line = file.readline(_START).decode("utf-8-sig").rstrip()
    except Exception:  # each library has its own ways to fail on a file of another kind
        return []
    return [] if line.startswith("{") else re.split("[,;\t]", line)
