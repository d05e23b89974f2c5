"""`speciate cluster`: group the rows of a table."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from speciate.cli.options import (
    PATH,
    SCALES,
    TABLE,
    FileCommand,
    column_options,
    json_option,
    open_table,
    output_option,
    reading_options,
    report_option,
    seed_option,
)
from speciate.cli.output import note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_clustered_table, is_report

_WEIGHT = r"([^=]++)=\s*(\d+\.?\d*|\.\d+)\s*(?:,|$)"


def _parse_k(_context: click.Context, _option: click.Parameter, text: str) -> int | range | None:
    text = text.strip().lower()
    if text == "auto":
        return None
    if text.isdecimal() and int(text) > 0:
        return int(text)
    span = re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", text)
    if span and 2 <= int(span[1]) <= int(span[2]):
        return range(int(span[1]), int(span[2]) + 1)
    raise click.BadParameter(f"{text!r} is not a count from 1, 'auto', or a range such as 2-40")


def _parse_weights(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    weights: dict[str, float] = {}
    for text in texts:
        if not re.fullmatch(rf"(?:{_WEIGHT})+", text):
            raise click.BadParameter(f"{text!r} is not a list such as income=2,age=0.5")
        weights |= {name.strip(): float(weight) for name, weight in re.findall(_WEIGHT, text)}
    return weights


def _parse_sizes(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    # 1,000 could be one size or two.
    if text and not re.fullmatch(r"((\d+\.?\d*(e\+?\d+)?|inf):)+", f"{text}:"):
        raise click.BadParameter(
            f"{text!r} is not a size such as 1500, or one a cluster as in 90:90:200"
        )
    return None if text is None else [float(size) for size in text.split(":")]


@click.command(cls=FileCommand)
@click.argument("file", type=TABLE)
@click.option(
    "-k",
    "--clusters",
    "clusters",
    default="auto",
    callback=_parse_k,
    metavar="N|auto|LOW-HIGH",
    help="The number of clusters, or a range to choose from. 'auto', the default, tries up to 60.",
)
@column_options
@click.option(
    "--categories",
    multiple=True,
    metavar="A,B,...",
    help="More columns to use, as categories even if they hold numbers.",
)
@click.option(
    "--scale",
    type=click.Choice(["auto", *SCALES.choices], case_sensitive=False),
    default="auto",
    show_default=True,
    help="How columns in different units are made comparable.",
)
@click.option(
    "--column-weights",
    multiple=True,
    callback=_parse_weights,
    metavar="A=2,B=0.5",
    help="Let columns count for more or less than 1.",
)
@click.option(
    "--gap", multiple=True, metavar="VALUE", help="One more value that marks a gap: 0, or COLUMN=0."
)
@click.option(
    "--not-gap", multiple=True, metavar="VALUE", help="A value, such as -999, that does not."
)
@click.option(
    "--metric",
    type=click.Choice(["euclidean", "cosine"], case_sensitive=False),
    default="euclidean",
    show_default=True,
    help="'cosine' clusters the rows' directions, as is usual for embeddings.",
)
@click.option("--weights", metavar="COLUMN", help="The column that gives each row's weight.")
@click.option(
    "--size-min",
    callback=_parse_sizes,
    metavar="N",
    help="The fewest rows in a cluster, or its least weight. N:N:... gives one a cluster.",
)
@click.option("--size-max", callback=_parse_sizes, metavar="N", help="The most, likewise.")
@click.option(
    "--init",
    type=PATH,
    metavar="MODEL.json",
    help="Start from a saved model's columns and centres, and keep its clusters' numbers.",
)
@click.option(
    "--effort",
    type=click.Choice(["fast", "normal", "thorough"], case_sensitive=False),
    default="normal",
    show_default=True,
    help="How hard to search.",
)
@click.option(
    "--max-time",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Search for this long, and then take the best so far.",
)
@click.option("--classic", is_flag=True, help="Use the genetic algorithm of Nopiah et al.")
@click.option(
    "--generations",
    type=click.IntRange(min=1),
    metavar="N",
    help="How long --classic runs.  [default: 1000]",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Write the table with a cluster column added, as .csv, .tsv, .xlsx or .parquet.",
)
@click.option(
    "--save", type=PATH, metavar="MODEL.json", help="Save the model, for speciate predict."
)
@seed_option(output_option)
@json_option
@report_option
@reading_options
@click.pass_context
def command(
    context: click.Context,
    /,
    file: Path,
    clusters: int | range | None,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    categories: tuple[str, ...],
    scale: str,
    column_weights: dict[str, float],
    gap: tuple[str, ...],
    not_gap: tuple[str, ...],
    metric: str,
    weights: str | None,
    size_min: list[float] | None,
    size_max: list[float] | None,
    init: Path | None,
    effort: str,
    max_time: float | None,
    classic: bool,
    generations: int | None,
    output: Path | None,
    save: Path | None,
    seed: int,
    as_json: bool,
    report: Path | None,
    **reading: Any,
) -> None:
    """Cluster the rows of FILE: a text table, ARFF, .xlsx, .npy, or a Parquet file or folder."""
    from speciate.cli.cluster_result import ClusterResults
    from speciate.io import check_table_output, write_with_columns
    from speciate.io.arrays import from_numpy
    from speciate.tables import model_file
    from speciate.tables.fit import Settings, cluster_table
    from speciate.tables.start import Start

    has_effort = context.get_parameter_source("effort") != ParameterSource.DEFAULT
    limit = "--size-min" if size_min else "--size-max" if size_max else None
    if classic and (has_effort or max_time or init or limit or metric == "cosine"):
        raise click.UsageError(
            "--effort, --max-time, --init, --metric and sizes do not apply to --classic"
        )
    if generations and not classic:
        raise click.UsageError("--generations needs --classic; otherwise see --effort")
    if not isinstance(clusters, int) and not init and (classic or max_time or limit):
        option = "--classic" if classic else limit or "--max-time"
        raise click.UsageError(f"{option} needs one number of clusters, such as -k 3")
    targets = [(output, is_clustered_table), (report, is_report), (save, model_file.is_model_file)]
    check_outputs([file, init], targets)
    if output:
        check_table_output(output)
    settings = Settings(
        n_clusters=clusters,
        columns=columns,
        exclude=exclude,
        categories=categories,
        scale=None if scale == "none" else scale,
        column_weights=column_weights,
        gaps=gap,
        not_gaps=not_gap,
        metric=metric,
        weights=weights,
        size_min=size_min,
        size_max=size_max,
        init=Start.of(model_file.load(init)) if init else None,
        effort=effort,
        max_time=max_time,
        random_state=seed,
        verbose=sys.stderr.isatty(),
    )
    given: dict[str, Any] = {"max_generations": generations, "max_time": max_time}
    given |= {} if classic else {"effort": effort}
    search = {name: value for name, value in given.items() if value is not None}
    if classic:
        settings = replace(settings, search=partial(_classic_search, search))

    table = open_table(file, **reading)
    if output:
        check_table_output(output, table.n_rows, len(table.names) + 1)
    fit = cluster_table(table, settings)
    shown = {
        "method": "classic" if classic else "memetic",
        "scale": fit.model.scale or "none",
        **search,
        "seed": seed,
    }
    others = {
        "metric": fit.model.metric,
        "column_weights": column_weights,
        "weights": weights,
        "size_min": size_min,
        "size_max": size_max,
    }
    results = ClusterResults(
        table, fit, shown | {name: value for name, value in others.items() if value}
    )

    if output:
        (name,) = write_with_columns(
            output, table, {"cluster": from_numpy(fit.labels, fit.labels < 0)}
        )
        note(f"Wrote {output}, with each row's cluster in the column {name!r}")
    if save:
        model_file.save(fit.model, save)
        note(f"Wrote {save}")
    if report:
        results.write_report(report)
    if as_json:
        print_json(results.as_json())
    else:
        print_summary(results.findings(), results.terminal_listings())


def _classic_search(own: dict[str, Any], X: Any, k: int, **options: Any) -> Any:
    import numpy as np

    from speciate.clustering.classic import ClassicGeneticKMeans

    if np.isnan(X).any():
        raise ValueError(
            "the table has gaps, which the paper's method does not take; omit --classic"
        )
    return ClassicGeneticKMeans(
        k, scale=options["scale"], random_state=options["random_state"], **own
    ).fit(X, sample_weight=options["sample_weight"])
