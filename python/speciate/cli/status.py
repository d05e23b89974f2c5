"""`speciate status`: read a run, finished or not, from its journal."""

import gc
import json
from pathlib import Path
from typing import Any

import click

from speciate.cli.minimize_results import RunResults
from speciate.cli.options import PATH, Command
from speciate.cli.output import note
from speciate.cli.outputs import check_outputs, is_history, is_report


@click.command(cls=Command)
@click.argument("file", metavar="PROBLEM.toml|JOURNAL", type=PATH)
@click.option(
    "-o", "--output", type=PATH, help="Write a row for each run, as .csv, .tsv, .xlsx or .parquet."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option(
    "--report",
    type=PATH,
    metavar="FILE.html",
    help="Write a self-contained page with findings and figures.",
)
def command(file: Path, output: Path | None, as_json: bool, report: Path | None) -> None:
    """Show the result so far of `speciate minimize`, or of any journal.

    It runs nothing and changes nothing, and works while the optimisation goes on.
    """
    from speciate.optimization.external.problem_file import journal_of
    from speciate.optimization.frame import columns_of
    from speciate.optimization.journal.loading import load

    journal, scoring = journal_of(file) if file.suffix.lower() == ".toml" else (file, None)
    if journal != file and not journal.exists():
        raise ValueError(f"{file} has no runs yet: there is no {journal}")
    check_outputs([file, journal], [(output, is_history), (report, is_report)])
    # A long journal makes many objects and no garbage, and looking for some takes much of the time.
    gc.disable()
    try:
        result, options = load(journal, scoring)
    finally:
        gc.enable()
    shown = RunResults(result, options)
    if output:
        from speciate.io import write_table

        columns = columns_of(result)
        write_table(output, list(columns), list(map(_cells, columns.values())))
        note(f"Wrote {output}")
    if report:
        settings = {"journal": journal, "seed": result.seed, "max_evals": options.max_evals}
        shown.write_report(report, file.name, settings)
    shown.print(as_json)


def _cells(column: Any) -> Any:
    """Return a column with None for NaN, and as text unless its cells are of one plain type."""
    cells = column.tolist() if hasattr(column, "tolist") else column
    cells = [None if cell != cell else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types in ({str}, {bool}, {float}) or (
        types <= {int, float} and all(abs(cell or 0) < 2**53 for cell in cells)
    ):
        return cells
    return [cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells]
