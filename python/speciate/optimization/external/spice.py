"""Reading the tables that ngspice's `print` and `.print` write between the lines of its log."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from speciate.io import Table
from speciate.io.arrays import from_strings
from speciate.io.names import unique_names
from speciate.optimization.execution.evaluate import EvaluationError

#: A line of column names, a rule, and rows that start with their index and a tab.
_PAGE = re.compile(r"^Index +(\S.*)\n-{20,}\n((?:\d+\t.*\n)+)", re.MULTILINE)
_MAX_NAME_LENGTH = 15  # ngspice cuts longer names short.


def read_printed_table(path: Path, text: str, wanted: Sequence[str]) -> Table | None:
    """Return the analysis in `text` that has the most `wanted` columns, or None if it has none.

    ngspice repeats the header on each page of a long table. It prints a wide table in several
    parts, each of which starts with the analysis's x column, such as time or frequency.
    """
    full_names = {name[:_MAX_NAME_LENGTH].lower(): name for name in wanted}
    parts: dict[tuple[str, ...], list[list[str]]] = {}  # The rows under each header.
    for header, body in _PAGE.findall(text):
        part_names = tuple(full_names.get(name.lower(), name) for name in header.split())
        # A complex number has a tab after its comma, but it belongs to one column.
        lines = body.replace(",\t", ",").splitlines()
        parts.setdefault(part_names, []).extend(line.split("\t")[1:] for line in lines)
    if not parts:
        return None

    analyses: dict[str, list[tuple[str, list[str]]]] = {}  # The columns, by the name of their x.
    for part_names, rows in parts.items():
        for index, name in enumerate(part_names):
            cells = [row[index] if index < len(row) else "" for row in rows]
            analyses.setdefault(part_names[0], []).append((name, cells))
    columns = max(analyses.values(), key=lambda found: len(dict(found).keys() & set(wanted)))
    n_rows = len(columns[0][1])
    if any(len(cells) != n_rows for _, cells in columns):
        raise EvaluationError(
            f"The tables in {path} differ in length. If the program runs several analyses of one "
            "kind, print each to a file of its own."
        )
    names = [name for name, _ in columns]
    return Table(
        source=str(path),
        names=unique_names(names),
        written_names=names,
        written_units=[""] * len(names),
        columns=[pa.chunked_array([from_strings(cells)]) for _, cells in columns],
        decimals=["."] * len(names),
        row_numbers=range(n_rows),  # as in ngspice's column Index
    )
