"""`speciate status`: show the result of a running or finished optimisation from its journal."""

import gc
import json
from pathlib import Path
from typing import Any

import click

from speciate.cli.options import PATH, Command, json_option, output_option, report_option
from speciate.cli.output import note
from speciate.cli.outputs import check_outputs, is_history
from speciate.report.files import is_report


@click.command(cls=Command)
@click.argument("file", metavar="PROBLEM.toml|JOURNAL", type=PATH)
@output_option(
    "-o", "--output", type=PATH, help="Write one row per evaluation: .csv, .tsv, .xlsx or .parquet."
)
@json_option
@report_option
def command(file: Path, output: Path | None, as_json: bool, report: Path | None) -> None:
    """Show the result so far of an optimisation, given its problem file or its journal.

    This evaluates nothing and does not change the journal, so it also works during an optimisation.
    """
    from speciate.cli.minimize_results import show_result
    from speciate.optimization.external.problem_file import read_journal_and_scoring
    from speciate.optimization.frame import history_columns
    from speciate.optimization.journal.loading import load

    journal, scoring = file, None
    if file.suffix.lower() == ".toml":
        journal, scoring = read_journal_and_scoring(file)
    if journal != file and not journal.exists():
        raise ValueError(f"{file} has not been run yet: its journal {journal} does not exist.")
    check_outputs([file, journal], [(output, is_history), (report, is_report)])
    # Loading creates many objects and no garbage, so garbage collection would only slow it down.
    gc.disable()
    try:
        result = load(journal, scoring)
    finally:
        gc.enable()
    if output:
        from speciate.io import write_table

        columns = history_columns(result)
        write_table(output, list(columns), list(map(_writable_column, columns.values())))
        note(f"Wrote {output}.")
        if "cost" in result:
            note("The column 'value' is half the sum of squared residuals, or of robust losses.")
    if journal != file:
        result.provenance.add_subject({"problem": str(file)})
    show_result(result, as_json, report)


def _writable_column(column: Any) -> Any:
    """Return a column with None for NaN. Mixed types and huge integers become JSON text."""
    values = column.tolist() if hasattr(column, "tolist") else column
    values = [None if value != value else value for value in values]  # Only NaN != NaN.
    types = set(map(type, values)) - {type(None)}
    # A float64 holds integers exactly only up to 2**53.
    fits_float64 = types <= {int, float} and all(abs(value or 0) < 2**53 for value in values)
    if fits_float64 or types in ({str}, {bool}, {float}):
        return values
    return [value if isinstance(value, str | None) else json.dumps(value) for value in values]
