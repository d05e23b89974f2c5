"""`speciate cluster`: cluster the rows of a table."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from speciate._messages import option_name
from speciate.cli import options
from speciate.cli.options import PATH, column_option, option_group, output_option
from speciate.cli.output import note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_clustered_table
from speciate.report.files import is_report

if TYPE_CHECKING:
    from speciate._validation import FloatArray
    from speciate.clustering.classic import ClassicGeneticKMeans

_WEIGHT_ENTRY = r"([^=]++)=\s*(-?\d+\.?\d*|-?\.\d+)\s*(?:,|$)"  # One `name=weight` of a list.

_clusters_option = option_group("Clusters")
_distance_option = option_group("Distances")
_missing_option = option_group("Missing values")
_search_option = option_group("Search")


def _parse_k(_context: object, _option: object, text: str) -> int | range | None:
    """Parse `-k` as an integer, as an inclusive range such as 2-40, or as None for "auto"."""
    text = text.strip().lower()
    if text == "auto":
        return None
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if match := re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", text):
        low, high = map(int, match.groups())
        if 2 <= low <= high:
            return range(low, high + 1)
    raise click.UsageError(
        "-k must be a positive integer, 'auto', or an increasing range that starts at 2 or more, "
        f"such as 2-40, but got {text!r}."
    )


def _parse_weights(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, float]:
    """Parse lists such as "income=2,age=0.5" into a dict from column name to weight."""
    weights: dict[str, float] = {}
    for text in texts:
        if not re.fullmatch(rf"(?:{_WEIGHT_ENTRY})+", text):
            raise click.UsageError(f"--column-weights must be like a=2,b=0.5, but got {text!r}.")
        weights |= {name.strip(): float(weight) for name, weight in re.findall(_WEIGHT_ENTRY, text)}
    return weights


def _parse_sizes(_context: object, flag: click.Parameter, text: str | None) -> list[float] | None:
    """Parse cluster size limits such as "90:90:200". With commas, "1,000" would be ambiguous."""
    if text is None:
        return None
    if not re.fullmatch(r"((-?\d+\.?\d*(e\+?\d+)?|inf):)+", f"{text}:"):
        raise click.UsageError(
            f"{flag.opts[0]} must be one size, such as 1500, or a size for each cluster, such as "
            f"90:90:200, but got {text!r}."
        )
    return [float(size) for size in text.split(":")]


@click.command(cls=options.FileCommand)
@click.argument("file", type=options.TABLE)
@_clusters_option(
    "-k",
    "--clusters",
    default="auto",
    callback=_parse_k,
    metavar="N|auto|LOW-HIGH",
    help="The number of clusters, or a range to choose it from. The default, 'auto', tries up to "
    "60 clusters.",
)
@_clusters_option(
    "--size-min",
    callback=_parse_sizes,
    metavar="N",
    help="The minimum number of rows in a cluster, or its minimum total weight with --weights. "
    "Write N:N:... to give each cluster its own limit.",
)
@_clusters_option(
    "--size-max",
    callback=_parse_sizes,
    metavar="N",
    help="The maximum size of a cluster, in the same form as --size-min.",
)
@_clusters_option(
    "--init",
    type=PATH,
    metavar="MODEL.json",
    help="Update a saved model: start from its columns and centres, and keep its cluster numbers.",
)
@options.column_options
@column_option(
    "--categories",
    multiple=True,
    metavar="A,B,...",
    help="Additional columns to use, as categorical columns even if they hold numbers.",
)
@column_option("--weights", metavar="COLUMN", help="The column that holds each row's weight.")
@_distance_option(
    "--scale",
    type=click.Choice(["auto", *options.SCALES.choices], case_sensitive=False),
    default="auto",
    show_default=True,
    help="How columns are scaled. 'auto' scales by range, clips outliers, and down-weights Boolean "
    "and categorical columns.",
)
@_distance_option(
    "--column-weights",
    multiple=True,
    callback=_parse_weights,
    metavar="A=2,B=0.5",
    help="Give columns more or less influence on the clusters. The default weight is 1.",
)
@_distance_option(
    "--metric",
    type=click.Choice(["euclidean", "cosine"], case_sensitive=False),
    default="euclidean",
    show_default=True,
    help="The distance between rows. 'cosine' is the usual choice for embeddings.",
)
@_missing_option(
    "--gap",
    multiple=True,
    metavar="VALUE",
    help="Also treat this value as missing. Write COLUMN=VALUE to limit it to one column.",
)
@_missing_option(
    "--not-gap",
    multiple=True,
    metavar="VALUE",
    help="Never treat this value as missing, even if it looks like a code such as -999.",
)
@_search_option(
    "--effort",
    type=click.Choice(["fast", "normal", "thorough"], case_sensitive=False),
    default="normal",
    show_default=True,
    help="How long to search. More effort can find tighter clusters, but takes longer.",
)
@_search_option(
    "--max-time",
    type=options.Number(0, 1e9, exclude_low=True),
    metavar="SECONDS",
    help="Search for this many seconds, and then return the best clusters found.",
)
@_search_option(
    "--classic",
    is_flag=True,
    help="Use the genetic algorithm of Nopiah et al., to reproduce their paper. The default "
    "method finds better clusters sooner.",
)
@_search_option(
    "--generations",
    type=options.COUNT,
    metavar="N",
    help="The number of generations for --classic.  [default: 1000]",
)
@options.seed_option(_search_option)
@output_option(
    "-o",
    "--output",
    type=PATH,
    help="Write the table with an added 'cluster' column, as .csv, .tsv, .xlsx or .parquet.",
)
@output_option(
    "--save", type=PATH, metavar="MODEL.json", help="Save the model for 'speciate predict'."
)
@options.json_option
@options.report_option
@options.reading_options
@click.pass_context
def command(
    context: click.Context,
    /,
    file: Path,
    clusters: int | range | None,
    scale: str,
    gap: tuple[str, ...],
    not_gap: tuple[str, ...],
    init: Path | None,
    classic: bool,
    generations: int | None,
    output: Path | None,
    save: Path | None,
    seed: int,
    as_json: bool,
    report: Path | None,
    **kwargs: Any,  # The reading options, and those that `TableSettings` takes unchanged.
) -> None:
    """Cluster the rows of FILE with k-means.

    FILE is a text table such as CSV, an ARFF, .xlsx, .npy or Parquet file, or a Parquet folder.
    """
    from speciate.cli.cluster_result import ClusterResults
    from speciate.io import check_table_output, write_with_columns
    from speciate.io.arrays import from_numpy
    from speciate.tables import model_file
    from speciate.tables.fit import TableSettings, cluster_table
    from speciate.tables.model import InitialCentres

    reading = {name: kwargs.pop(name) for name in options.ReadingOptions.__annotations__}
    for name in ("effort", "max_time", "init", "size_min", "size_max"):
        if classic and context.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"--classic cannot be combined with {option_name(name)}.")
    if classic and kwargs["metric"] == "cosine":
        raise click.UsageError(
            "--classic cannot be combined with --metric cosine, because the genetic algorithm of "
            "Nopiah et al. uses Euclidean distance."
        )
    if generations and not classic:
        raise click.UsageError("--generations applies only to --classic. Use --effort instead.")
    is_choosing_k = not isinstance(clusters, int) and not init
    for name in ("classic", "size_min", "size_max", "max_time"):
        if is_choosing_k and context.params[name]:
            flag = option_name(name)
            raise click.UsageError(f"{flag} needs a fixed number of clusters, such as -k 3.")
    targets = [(output, is_clustered_table), (report, is_report), (save, model_file.is_model_file)]
    check_outputs([file, init], targets)
    if output:
        check_table_output(output)
    settings = TableSettings(
        n_clusters=clusters,
        scale=None if scale == "none" else scale,
        gaps=gap,
        not_gaps=not_gap,
        init=InitialCentres.from_model(model_file.load(init)) if init else None,
        random_state=seed,
        verbose=sys.stderr.isatty(),
        **kwargs,
    )
    search_settings: dict[str, Any] = {"max_generations": generations} if generations else {}
    if settings.max_time:
        search_settings["max_time"] = settings.max_time
    if classic:
        settings = replace(settings, search=partial(_classic_search, search_settings))
    else:
        search_settings["effort"] = settings.effort

    table = options.open_table(file, **reading)
    if output:
        check_table_output(output, table.n_rows, len(table.names) + 1)  # + 1 for "cluster"
    fit = cluster_table(table, settings)
    reported: dict[str, Any] = {"method": "classic" if classic else "memetic"}
    reported |= {"scale": fit.model.scale or "none", **search_settings, "seed": seed}
    if fit.model.metric:
        reported["metric"] = fit.model.metric
    for name in ("column_weights", "weights", "size_min", "size_max"):
        if kwargs[name]:
            reported[name] = kwargs[name]
    results = ClusterResults(table, fit, reported)

    if output:
        labels = from_numpy(fit.labels, fit.labels < 0)  # An unclustered row gets an empty cell.
        (name,) = write_with_columns(output, table, {"cluster": labels})
        note(f"Wrote {output}, with each row's cluster in the column {name!r}.")
    if save:
        model_file.save(fit.model, save)
        note(f"Wrote the model to {save}.")
    if report:
        results.write_report(report)
    if as_json:
        print_json(results.as_json())
    else:
        print_summary(results.summary_lines(), [results.centres_listing()])


def _classic_search(
    classic_settings: dict[str, Any], X: FloatArray, k: int, **kwargs: Any
) -> ClassicGeneticKMeans:
    """Run the `--classic` search in place of `find_clusters`, ignoring options that it lacks."""
    import numpy as np

    from speciate.clustering.classic import ClassicGeneticKMeans

    if np.isnan(X).any():
        raise ValueError(
            "The table has missing values, which --classic does not support. Leave out --classic."
        )
    estimator = ClassicGeneticKMeans(
        k, scale=kwargs["scale"], random_state=kwargs["random_state"], **classic_settings
    )
    return estimator.fit(X, sample_weight=kwargs["sample_weight"])
