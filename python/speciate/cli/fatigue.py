"""`speciate fatigue`: from a load record to damage clusters and a shortened test."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from speciate.cli.fatigue_model import (
    MODEL_OPTIONS,
    build_models,
    check_model_options,
    model_options,
)
from speciate.cli.options import PATH, FileCommand, reading_options, result_options
from speciate.cli.output import note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_record, is_report, is_segment_table

if TYPE_CHECKING:
    from speciate.io.signals import Signals

_DEFAULT_KEEP = 0.95


@click.command(cls=FileCommand)
@click.argument("file", type=PATH)
@click.option(
    "--channels",
    multiple=True,
    metavar="A,B,...",
    help="By name, or number from 1.  [default: all but the time]",
)
@model_options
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
    "--window",
    type=click.IntRange(min=2),
    metavar="SAMPLES",
    help="Keep or cut in stretches of this length. Longer gives fewer joins.",
)
@click.option(
    "-o", "--output", type=PATH, help="Write the shortened record: .csv, or .rsp for RPC-III."
)
@click.option("--table", type=PATH, help="Write the table of segments: .csv, .xlsx or .parquet.")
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
    help="The sample rate, if the file does not tell it.",
)
@click.option("--fill-gaps", is_flag=True, help="Bridge missing readings with straight lines.")
@click.option("--remove-spikes", is_flag=True, help="Bridge spikes with straight lines.")
@result_options
@reading_options
def command(
    file: Path,
    channels: tuple[str, ...],
    residue: str,
    keep_damage: float | None,
    window: int | None,
    output: Path | None,
    table: Path | None,
    clusters: int,
    classic: bool,
    segments: int | None,
    equal_segments: bool,
    rate: float | None,
    fill_gaps: bool,
    remove_spikes: bool,
    seed: int,
    as_json: bool,
    report: Path | None,
    **reading: Any,
) -> None:
    """Find the damaging parts of a load record, and shorten it.

    FILE is a table (text, .xlsx, .parquet, .npy) with a channel in each column, or RPC-III, TDMS
    or MDF4. Give a life curve: --slope, or --material and --unit.
    """
    curve = {name: reading.pop(name) for name in MODEL_OPTIONS}
    check_model_options(curve)
    check_outputs([file], [(output, is_record), (table, is_segment_table), (report, is_report)])
    keep_damage = keep_damage or (_DEFAULT_KEEP if output or window else None)

    import pandas as pd

    from speciate import fatigue
    from speciate.cli.fatigue_results import FatigueResults
    from speciate.io import check_table_output, write_table
    from speciate.io.signals import check_signals_output, read_signals, write_signals

    if table:
        check_table_output(table)
    signals = read_signals(file, channels, **reading)
    for line in signals.notes:
        note(line)
    signals = replace(signals, rate=rate or signals.rate)
    if output:
        check_signals_output(output, signals.rate)
    models = build_models(curve, signals)
    signals, repairs = _repair(file, signals, fill_gaps, remove_spikes)

    record = pd.DataFrame(signals.values, columns=signals.names, copy=False)
    analysis = fatigue.analyze(
        record,
        models,
        clusters,
        residue=residue,
        method="classic" if classic else "genetic",
        segmentation="equal" if equal_segments else "peak-valley",
        n_segments=segments,
        rng=seed,
    )
    if any(map(len, analysis.spikes)):
        note("--remove-spikes bridges the spikes.")
    edit = None
    if keep_damage:
        with warnings.catch_warnings(action="ignore", category=fatigue.RecordWarning):
            edit = fatigue.edit(record, models, keep_damage, residue=residue, window=window)
        if output:
            write_signals(output, replace(signals, values=edit.signal))
            note(f"Wrote {output}")

    results = FatigueResults(signals, residue, analysis, edit, repairs)
    if table:
        columns = results.segment_columns()
        write_table(table, list(columns), list(columns.values()))
        note(f"Wrote {table}")
    if report:
        from speciate.cli.report import write_report

        options = click.get_current_context().params.items()
        write_report(
            report,
            title=f"Fatigue damage in {file.name}",
            findings=[*results.findings(), *(f"Warning: {each}." for each in analysis.warnings)],
            listings=results.listings(),
            figures=results.figures(),
            settings={
                name.replace("_", " "): value
                for name, value in options
                if (value or name == "seed") and name not in ("as_json", "report")
            },
        )
    if as_json:
        print_json({"file": file, "seed": seed, "output": output, **results.as_json()})
    else:
        print_summary(results.findings(), results.listings())


def _repair(
    file: Path, signals: Signals, fill_gaps: bool, remove_spikes: bool
) -> tuple[Signals, list[str]]:
    """Bridge the faults that the user asked to have bridged, and say what was done."""
    import numpy as np

    from speciate import fatigue
    from speciate.fatigue.record import list_runs

    values, repairs = signals.values, []
    missing = np.isnan(values)
    if missing.any():
        if not fill_gaps:
            channel = int(np.argmax(missing.any(axis=0)))
            samples = np.flatnonzero(missing[:, channel])
            if signals.row_numbers is None:
                places = f"samples {list_runs(samples)} (counting from 0)"
            else:
                rows = np.asarray(signals.row_numbers)[samples]
                places = f"row{'s' * (len(rows) > 1)} {list_runs(rows)}"
            raise ValueError(
                f"{file}: column {signals.names[channel]!r} is empty or not finite in {places}; "
                "--fill-gaps bridges gaps, whose cycles are lost, or --channels leaves it out"
            )
        values = fatigue.fill_gaps(values)
        repairs.append(f"Bridged {missing.sum():,} missing readings, so damage is a lower bound.")
    if remove_spikes:
        spikes = fatigue.find_spikes(values)
        values = fatigue.fill_gaps(np.where(spikes, np.nan, values))
        repairs.append(f"Removed {spikes.sum():,} samples in spikes.")
    return replace(signals, values=values), repairs
