"""`speciate fatigue`: from a load record to damage clusters and a shortened test."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from speciate.cli.fatigue_model import check_model_options, model_options, numbers
from speciate.cli.options import (
    PATH,
    FileCommand,
    json_option,
    output_option,
    reading_options,
    report_option,
    seed_option,
)
from speciate.cli.output import note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_record, is_report, table_with

if TYPE_CHECKING:
    from speciate.cli.fatigue_duty import DutyResults
    from speciate.cli.fatigue_input import Input
    from speciate.cli.fatigue_results import FatigueResults

_DEFAULT_KEEP = 0.95
_OF_AN_EDIT = ("keep_damage", "keep_slopes", "window", "output", "cuts", "ramp", "loop")
_OF_A_RECORD = (*_OF_AN_EDIT, "table", "low_pass", "uncounted")
#: For each option that writes a table, columns by which such a file is known.
_TABLES = {
    "table": ("start", "stop", "cluster"),
    "cuts": ("cut_start", "join_start"),
    "cycles": ("channel", "range", "mean", "count", "start", "end"),
    "matrix": ("range_from", "mean_from"),
}
_POSITIVE = click.FloatRange(1e-300, 1e300)
_REPEATS = click.FloatRange(1, 1e15)


@click.command(cls=FileCommand)
@click.argument("file", type=PATH)
@click.option(
    "--channels",
    multiple=True,
    metavar="A,B,...",
    help="By name, or number from 1.  [default: all but the time]",
)
@click.option(
    "--uncounted",
    multiple=True,
    metavar="A,B,...",
    help="Channels, such as speed, that are cut but not counted.",
)
@model_options
@click.option(
    "--scale-factor", callback=numbers, metavar="X[,X...]", help="Count the channels times this."
)
@click.option(
    "--low-pass", callback=numbers, metavar="HZ[,HZ...]", help="Filter first; 0 for no filter."
)
@click.option(
    "--equivalent-cycles",
    type=_POSITIVE,
    metavar="N",
    help="Of the equivalent load.  [default: one a second]",
)
@click.option(
    "--repeats",
    type=_REPEATS,
    metavar="N",
    help="In a duty cycle, how often FILE is played.",
)
@click.option(
    "--then",
    type=(PATH, _REPEATS),
    multiple=True,
    metavar="FILE N",
    help="The next record of a duty cycle, and its repeats.",
)
@click.option(
    "--residue",
    type=click.Choice(["half", "repeat"], case_sensitive=False),
    default="half",
    show_default=True,
    help="Count open ranges as half cycles, or close them as in a repeated record.",
)
@click.option(
    "--keep-damage",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help=f"Shorten the record, keeping this share of the damage.  [with -o: {_DEFAULT_KEEP}]",
)
@click.option(
    "--keep-slopes",
    callback=numbers,
    metavar="M[,M...]",
    help="Keep that share at these slopes too.",
)
@click.option(
    "--keep-stroke/--free-stroke",
    default=None,
    help="Whether the channels are accelerations, to which joins add no slow motion.",
)
@click.option("--ramp", type=_POSITIVE, metavar="SECONDS", help="Ramp it in from zero, and out.")
@click.option("--loop", type=_POSITIVE, metavar="SECONDS", help="Blend its end into its start.")
@click.option(
    "--window",
    type=click.IntRange(min=2),
    metavar="SAMPLES",
    help="Keep or cut in stretches of this length. Longer gives fewer joins.",
)
@click.option(
    "-o", "--output", type=PATH, help="Write the shortened record: .csv, or .rsp for RPC-III."
)
@click.option("--table", type=PATH, help="Write the table of segments: .csv, .xlsx or .parquet.")
@click.option("--cuts", type=PATH, help="Write the table of cuts.")
@click.option("--cycles", type=PATH, help="Write the table of cycles.")
@click.option("--matrix", type=PATH, help="Write the rainflow matrix, a row a bin.")
@click.option(
    "--bins",
    type=click.IntRange(1, 1024),
    default=32,
    metavar="N",
    help="Its bins along range and mean.  [default: 32]",
)
@click.option("--bin-width", type=_POSITIVE, metavar="X", help="Or their width, from zero.")
@click.option(
    "-k",
    "--clusters",
    type=click.IntRange(min=1),
    default=3,
    metavar="N",
    help="The number of clusters.  [default: 3]",
)
@click.option("--classic", is_flag=True, help="Cluster by the paper's genetic algorithm.")
@click.option("--segments", type=click.IntRange(min=1), metavar="N", help="The most segments.")
@click.option("--equal-segments", is_flag=True, help="Cut equal segments, not Peak-Valley ones.")
@click.option(
    "--rate",
    type=click.FloatRange(1e-12, 1e12),
    metavar="HZ",
    help="The sample rate, in place of any that the file tells.",
)
@click.option("--fill-gaps", is_flag=True, help="Bridge missing readings with straight lines.")
@click.option("--keep-zeros", is_flag=True, help="Count a leap to zeros: it is no padding.")
@click.option("--remove-spikes", is_flag=True, help="Bridge spikes with straight lines.")
@seed_option(output_option)
@json_option
@report_option
@reading_options
def command(file: Path, **given: Any) -> None:
    """Find the damaging parts of a load record, and shorten it.

    FILE is a table (text, .xlsx, .parquet, .npy) with a channel in each column, or RPC-III, TDMS,
    MDF, TOA5, catman ASCII, .lvm or OpenFAST output. A table with the columns range and count holds
    cycles. Give a life curve: --slope, or --material and --unit.
    """
    check_model_options(given)
    plays = [(file, given["repeats"] or 1.0), *given["then"]]
    is_duty = bool(given["repeats"] or given["then"])
    if is_duty and any(given[name] for name in (*_OF_AN_EDIT, "table")):
        raise click.UsageError(
            "a duty cycle is only added up; shorten or segment each record alone"
        )
    if given["ramp"] and given["loop"]:
        raise click.UsageError("give --ramp or --loop, not both")
    tables = {name: given[name] for name in _TABLES if given[name]}
    outputs = [(path, table_with(*_TABLES[name])) for name, path in tables.items()]
    outputs += [(given["output"], is_record), (given["report"], is_report)]
    check_outputs([path for path, _ in plays], outputs)

    from speciate.cli.fatigue_duty import DutyResults
    from speciate.io import check_table_output, write_table
    from speciate.io.signals import write_signals

    for path in tables.values():
        check_table_output(path)
    results = _results(plays, is_duty, given)

    for path, columns in [(path, _table(name, results, given)) for name, path in tables.items()]:
        write_table(path, list(columns), list(columns.values()))
        note(f"Wrote {path}")
    if (output := given["output"]) and not isinstance(results, DutyResults):
        write_signals(
            output, replace(results.signals, values=results.played / results.input.factors)
        )
        note(f"Wrote {output}")
    if given["report"]:
        _write_report(file, results, given)
    if given["as_json"]:
        print_json(
            {"file": file, "seed": given["seed"], "output": output, "residue": given["residue"]}
            | results.as_json()
        )
    else:
        print_summary(results.findings(), results.listings())


def _results(
    plays: list[tuple[Path, float]], is_duty: bool, given: dict[str, Any]
) -> DutyResults | FatigueResults:
    from speciate.cli.fatigue_cycles import CycleFile
    from speciate.cli.fatigue_duty import DutyResults
    from speciate.cli.fatigue_input import Input, read_input

    found = [read_input(file, given) for file, _ in plays]
    inputs = [each for each in found if isinstance(each, Input)]
    if tables := [each for each in found if isinstance(each, CycleFile)]:
        file = plays[found.index(tables[0])][0]
        if inputs:
            raise ValueError(f"{file} is a table of cycles, but others are records: give one kind")
        if options := [name for name in _OF_A_RECORD if given[name]]:
            option = options[0].replace("_", "-")
            raise ValueError(f"{file} is a table of cycles, but --{option} needs a record")
        return DutyResults.of_tables(plays, tables, given)
    if is_duty:
        return DutyResults.of(plays, inputs, given["residue"], given["equivalent_cycles"])
    return _one_record(inputs[0], given)


def _one_record(found: Input, given: dict[str, Any]) -> FatigueResults:
    from speciate import fatigue
    from speciate.cli.fatigue_results import FatigueResults
    from speciate.fatigue.record import issue_warnings
    from speciate.io.signals import check_signals_output

    rate, record, residue = found.signals.rate, found.record(), given["residue"]
    if given["output"]:
        check_signals_output(given["output"], rate, len(found.models))
    if (seconds := given["ramp"] or given["loop"]) and not rate:
        raise ValueError("--ramp and --loop need the sample rate (--rate)")
    analysis = fatigue.analyze(
        record,
        found.models,
        given["clusters"],
        residue=residue,
        method="classic" if given["classic"] else "genetic",
        segmentation="equal" if given["equal_segments"] else "peak-valley",
        n_segments=given["segments"],
        rng=given["seed"],
    )
    if any(map(len, analysis.spikes)):
        note("--remove-spikes bridges the spikes.")
    results = FatigueResults(found, record.values.T, residue, given["equivalent_cycles"], analysis)
    if not any(given[name] for name in _OF_AN_EDIT):
        return results
    samples = round(seconds * rate) if seconds and rate else 0
    with warnings.catch_warnings(action="ignore", category=fatigue.RecordWarning):
        edit = fatigue.edit(
            record,
            found.models,
            given["keep_damage"] or _DEFAULT_KEEP,
            residue=residue,
            window=given["window"],
            slopes=given["keep_slopes"] or (),
            loop=samples if given["loop"] else None,
            keep_stroke=found.are_accelerations
            if given["keep_stroke"] is None
            else given["keep_stroke"],
        )
    played = edit.signal
    if given["loop"]:
        played = fatigue.with_loop(played, samples)
    elif given["ramp"]:
        zeros = [(model and model.zero) or 0 for model in found.models]
        played = fatigue.with_ramps(played, samples, zeros)
    results = replace(results, edit=edit, played=played, lead=0 if given["loop"] else samples)
    issue_warnings(results.doubts[len(analysis.warnings) :])
    return results


def _table(
    name: str, results: DutyResults | FatigueResults, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the columns that one of `_TABLES` writes."""
    from speciate.cli.fatigue_results import FatigueResults
    from speciate.cli.fatigue_tables import cycle_columns, matrix_columns

    if name in ("table", "cuts") and isinstance(results, FatigueResults):
        return results.segment_columns() if name == "table" else results.cut_columns()
    named = enumerate(zip(results.totals.names, results.totals.models, strict=True))
    channels = ((channel, results.cycles_of(at)) for at, (channel, model) in named if model)
    if name == "cycles":
        return cycle_columns(channels)
    return matrix_columns(channels, given["bins"], given["bin_width"])


def _write_report(file: Path, results: DutyResults | FatigueResults, given: dict[str, Any]) -> None:
    from speciate.cli.report import write_report

    shown = {name: value for name, value in given.items() if value or name == "seed"}
    write_report(
        given["report"],
        title=f"Fatigue damage in {file.name}",
        findings=[*results.findings(), *(f"Warning: {each}" for each in results.doubts)],
        listings=results.listings(),
        figures=results.figures(),
        settings={
            name.replace("_", " "): value
            for name, value in ({"file": file} | shown).items()
            if name not in ("as_json", "report")
        },
    )
