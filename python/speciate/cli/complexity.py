"""`speciate complexity`: the classic method's run time with and without its population limit."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import click

from speciate._messages import counted
from speciate.cli import options
from speciate.cli.output import print_json, print_summary, write_report
from speciate.cli.outputs import check_outputs
from speciate.report.files import is_report
from speciate.report.listing import Listing

_method_group = options.option_group("Genetic algorithm")
_method_option = partial(_method_group, show_default=True)
_count_option = partial(_method_option, type=options.COUNT, metavar="N")
_rate_option = partial(_method_option, type=options.Number(0, 1), metavar="RATE")


@click.command(cls=options.FileCommand)
@click.argument("file", type=options.PATH)
@_count_option("-k", "--clusters", default=3, help="The number of clusters.")
@_count_option(
    "--generations",
    "max_generations",
    type=options.Number(10, integer=True),
    default=1000,
    help="The number of generations in each run, at least 10.",
)
@_count_option("--population-size", default=20, help="The initial population size, P_0.")
@_rate_option("--crossover-rate", default=0.4, help="The crossover rate r_c, from 0 to 1.")
@_rate_option("--mutation-rate", default=0.1, help="The mutation rate r_m, from 0 to 1.")
@_method_option(
    "--coefficient",
    "population_coefficient",
    type=options.POSITIVE,
    default=2.0,
    metavar="FACTOR",
    help="The factor C_p in the population limit, C_p P_0 (1 + r_c)(1 + r_m).",
)
@_method_option("--scale", type=options.SCALES, default="max", help="How to scale the columns.")
@options.seed_option(_method_group)
@options.column_options
@options.json_option
@options.report_option
@options.reading_options
def command(
    file: Path,
    clusters: int,
    max_generations: int,
    population_size: int,
    crossover_rate: float,
    mutation_rate: float,
    population_coefficient: float,
    scale: str,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    seed: int,
    as_json: bool,
    report: Path | None,
    **reading: Unpack[options.ReadingOptions],
) -> None:
    """Time the classic genetic clustering of a table, with and without its population limit.

    This repeats the experiment of Nopiah et al., and uses their settings by default. The limit is
    P_max = C_p P_0 (1 + r_c)(1 + r_m). The command prints each run's peak population, time and
    order of growth, and the percentage that the limit saves.
    """
    import numpy as np

    from speciate.complexity import population_study
    from speciate.tables.selection import ColumnKind, format_left_out, select_columns
    from speciate.tables.source import ColumnReader, MissingValueRule

    check_outputs([file], [(report, is_report)])
    table = options.open_table(file, **reading)
    selection = select_columns(ColumnReader(table, MissingValueRule()), columns, exclude)
    # The paper's method is for numeric columns. Use Boolean columns only if there are no others.
    booleans = [name for name, kind in selection.used.items() if kind is ColumnKind.BOOLEAN]
    names = [name for name in selection.used if name not in booleans] or booleans
    not_used = selection.left_out | {name: "not numbers" for name in booleans if name not in names}
    advice = "Put a number in every cell, or leave out the column with --exclude."
    X = np.column_stack([table.column_numbers(table.names.index(n), None, advice) for n in names])
    settings: dict[str, Any] = {
        "n_clusters": clusters,
        "max_generations": max_generations,
        "population_size": population_size,
        "crossover_rate": crossover_rate,
        "mutation_rate": mutation_rate,
        "population_coefficient": population_coefficient,
        "scale": None if scale == "none" else scale,
    }
    study = population_study(X, **settings, rng=seed, verbose=sys.stderr.isatty())

    findings = [
        f"Clustered {counted(len(X), 'row')} into {counted(clusters, 'cluster')}, "
        f"using {', '.join(names)}."
    ]
    if not_used and not columns:
        findings.append(f"Columns not used: {format_left_out(not_used)}.")
    findings += study.remarks()
    header, *rows = study.table()
    listings = [Listing("Without and with the population limit", header, rows)]
    if report:
        from speciate.plot.complexity import population, run_time

        write_report(
            report,
            title=f"Population study of {file.name}",
            findings=findings,
            listings=listings,
            figures={
                "Population size by generation. The two vertical scales differ.": population(study),
                "Cumulative run time by generation, and the curve fitted to it.": run_time(study),
            },
            settings={"file": file, "columns": names, **settings, "scale": scale, "seed": seed},
        )
    if as_json:
        source = {"n_rows": len(X), "columns": names, "columns_not_used": not_used, "seed": seed}
        print_json(source | settings | study.to_dict())
    else:
        print_summary(findings, listings)
