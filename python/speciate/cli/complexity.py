"""`speciate complexity`: the classic method's run time with and without its population limit."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

from speciate.cli.options import (
    PATH,
    SCALES,
    FileCommand,
    column_options,
    json_option,
    open_table,
    output_option,
    reading_options,
    report_option,
    seed_option,
)
from speciate.cli.output import Listing, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_report

_Function: TypeAlias = Callable[..., Any]


def _setting(
    *names: str, kind: Any, default: object, help: str
) -> Callable[[_Function], _Function]:
    metavar = {"int": "N", "float": "X"}.get(type(default).__name__)
    return click.option(
        *names, type=kind, default=default, show_default=True, metavar=metavar, help=help
    )


@click.command(cls=FileCommand)
@click.argument("file", type=PATH)
@_setting("-k", "--clusters", kind=click.IntRange(1), default=3, help="The number of clusters.")
@_setting("--generations", kind=click.IntRange(10), default=1000, help="The length of each run.")
@_setting("--population-size", kind=click.IntRange(1), default=20, help="The first size, P_0.")
@_setting("--crossover-rate", kind=click.FloatRange(0, 1), default=0.4, help="The rate r_c.")
@_setting("--mutation-rate", kind=click.FloatRange(0, 1), default=0.1, help="The rate r_m.")
@_setting("--coefficient", kind=click.FloatRange(0, min_open=True), default=2.0, help="C_p.")
@_setting("--scale", kind=SCALES, default="max", help="How columns are made comparable.")
@column_options
@seed_option(output_option)
@json_option
@report_option
@reading_options
def command(
    file: Path,
    clusters: int,
    generations: int,
    population_size: int,
    crossover_rate: float,
    mutation_rate: float,
    coefficient: float,
    scale: str,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    seed: int,
    as_json: bool,
    report: Path | None,
    **reading: Any,
) -> None:
    """Time the classic method on a table, with and without its population limit.

    Repeats the experiment of Nopiah et al., with their settings by default. The limit is
    P_max = C_p P_0 (1 + r_c)(1 + r_m). Prints each run's peak population, time and order of
    growth, and what the limit saves.
    """
    from speciate.complexity import population_study
    from speciate.tables.selection import Kind, select_columns
    from speciate.tables.source import GapRule, Source

    check_outputs([file], [(report, is_report)])
    table = open_table(file, **reading)
    selection = select_columns(Source(table, GapRule()), columns, exclude)
    # The paper's method knows only numbers.
    flags = [name for name, kind in selection.used.items() if kind is Kind.TRUTHS]
    names = [name for name in selection.used if name not in flags] or flags
    left_out = selection.left_out | {name: "not numbers" for name in flags if name not in names}
    X = table.numbers(list(map(table.names.index, names)))
    settings: dict[str, Any] = {
        "n_clusters": clusters,
        "max_generations": generations,
        "population_size": population_size,
        "crossover_rate": crossover_rate,
        "mutation_rate": mutation_rate,
        "population_coefficient": coefficient,
        "scale": None if scale == "none" else scale,
    }
    study = population_study(X, **settings, rng=seed, verbose=sys.stderr.isatty())

    findings = [f"Clustered {len(X):,} rows into {clusters:,} clusters by {', '.join(names)}."]
    if left_out and not columns:
        reasons = (f"{name} ({reason})" for name, reason in left_out.items())
        findings.append(f"Left out: {', '.join(reasons)}.")
    findings += study.remarks()
    header, *rows = study.table()
    listings = [Listing("Without and with the population limit", header, rows)]
    if report:
        from speciate.cli.report import write_report
        from speciate.plot.complexity import population, run_time

        write_report(
            report,
            title=f"Population study of {file.name}",
            findings=findings,
            listings=listings,
            figures={
                "The population in each generation. The two vertical scales differ.": population(
                    study
                ),
                "Run time so far, and the fitted model.": run_time(study),
            },
            settings={"file": file, "columns": names, **settings, "scale": scale, "seed": seed},
        )
    if as_json:
        source = {"n_rows": len(X), "columns": names, "columns_not_used": left_out, "seed": seed}
        print_json(source | settings | study.to_dict())
    else:
        print_summary(findings, listings)
