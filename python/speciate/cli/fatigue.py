"""`speciate fatigue`: compute a load record's damage, cluster its segments, and shorten it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from speciate.cli.fatigue_options import FatigueOptions, fatigue_options
from speciate.cli.options import PATH, FileCommand
from speciate.cli.output import note, print_json, print_summary, write_report
from speciate.cli.outputs import check_outputs, is_record, table_with
from speciate.report.files import is_report

#: The options that write a table, each with the columns that identify an earlier output of it.
_TABLE_OPTIONS = {
    "table": ("start", "stop", "cluster"),
    "cuts": ("cut_start", "join_start"),
    "cycles": ("channel", "range", "mean", "count", "start", "end"),
    "matrix": ("range_from", "mean_from"),
}
#: The report lists these even if they are 0 or False. For the others, that means "not given".
_FALSE_IS_A_SETTING = ("seed", "keep_stroke", "header")


@click.command(cls=FileCommand)
@click.argument("file", type=PATH)
@fatigue_options
def command(**values: Any) -> None:
    """Compute the fatigue damage of a load record, and shorten the record.

    FILE is a table (text, .xlsx, .parquet or .npy) with one channel in each column, or an RPC-III,
    TDMS, MDF, TOA5, catman ASCII, .lvm or OpenFAST file. A table with the columns "range" and
    "count" is read as cycles that are already counted.

    A life curve is required: give --slope, or --material and --unit.
    """
    options = FatigueOptions(**values)
    options.check()
    table_paths: dict[str, Path] = {name: values[name] for name in _TABLE_OPTIONS if values[name]}
    outputs = [(path, table_with(*_TABLE_OPTIONS[name])) for name, path in table_paths.items()]
    other_outputs = [(options.output, is_record), (options.report, is_report)]
    check_outputs(options.files, [*outputs, *other_outputs])

    from speciate.cli.fatigue_results import RecordResults, compute_results, table_columns
    from speciate.io import check_table_output, write_table
    from speciate.io.signals import write_signals

    for path in table_paths.values():
        check_table_output(path)
    results = compute_results(options)

    # Build every table before writing any, because building one can fail.
    tables = {path: table_columns(name, results) for name, path in table_paths.items()}
    for path, columns in tables.items():
        write_table(path, list(columns), list(columns.values()))
        note(f"Wrote {path}.")
    if options.output and isinstance(results, RecordResults):
        unscaled = results.output_values / results.record.scale_factors
        write_signals(options.output, replace(results.record.signals, values=unscaled))
        note(f"Wrote {options.output}.")
    if options.report:
        write_report(
            options.report,
            title=f"Fatigue damage in {options.file.name}",
            findings=[*results.findings(), *(f"Warning: {text}" for text in results.warnings)],
            listings=results.listings(),
            figures=results.figures(),
            settings={
                name.replace("_", " "): value
                for name, value in vars(options).items()
                if (value or (name in _FALSE_IS_A_SETTING and value is not None))
                and name not in ("as_json", "report")
            },
        )
    if options.as_json:
        settings = {name: values[name] for name in ("file", "seed", "output", "residue")}
        print_json(settings | results.as_json())
    else:
        print_summary(results.findings(), results.listings())
