"""The results of `speciate fatigue`, and the analysis, edit and summary of a single record."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from warnings import catch_warnings

import numpy as np

from speciate import fatigue
from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.cli.fatigue_duty import DutyResults, sum_cycle_files, sum_records
from speciate.cli.fatigue_input import CycleFile, PreparedRecord, read_input, scaled_units
from speciate.cli.fatigue_options import DEFAULT_KEEP_DAMAGE, EDIT_OPTIONS, FatigueOptions
from speciate.cli.fatigue_tables import ChannelTotals, Columns, Cycles, apply_gate, matrix_columns
from speciate.fatigue.editing import stroke_notes
from speciate.fatigue.models import MAX_SLOPE, DamageModels, describe_models, models_at_slope
from speciate.fatigue.record import issue_warnings
from speciate.fatigue.units import is_acceleration
from speciate.io.signals import check_signals_output
from speciate.report.listing import Listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHANNELS_PER_FIGURE = 6
_NOMINAL_SLOPE = 5  # stands for a strain-life curve, when S-N slopes are chosen for comparison
_MAX_OVERTEST = 1.2  # Warn if ramps or a loop blend give more than this times the original damage.
_EDIT_STATISTICS = ("rms_before", "rms_after", "kurtosis_before", "kurtosis_after")


@dataclass(frozen=True, eq=False)
class RecordResults:
    """The analysis of one load record, and its edit (the shortened record) if one was requested."""

    record: PreparedRecord
    options: FatigueOptions
    values: FloatArray  # (n_samples, n_channels): the scaled record
    analysis: fatigue.Analysis
    edit: fatigue.Edit | None
    output_values: FloatArray  # the edit with any ramps or loop blend, still scaled

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings about faults in the record, followed by any about overtesting."""
        return *self.analysis.warnings, *self.overtest_warnings()

    def overtest_warnings(self) -> list[str]:
        """Return a warning if `--ramp` or `--loop` raises the damage too much, or else []."""
        ratios = self._output_damage_ratios
        names = [self.record.signals.names[i] for i in np.flatnonzero(ratios > _MAX_OVERTEST)]
        if not names:
            return []
        worst = ratios.max()  # infinite for a channel that had no damage
        times_as_much = f"up to {worst:,.1f} times" if worst < np.inf else "far more than"
        if self.options.loop:
            return [
                "The blend from the end to the start (--loop) adds cycles, so the damage of "
                f"{listed(names)} is {times_as_much} that of the original record. For a fair "
                "comparison, count the original as a loop too, with --residue repeat."
            ]
        return [
            f"The ramps from and to no load (--ramp) add cycles, so the damage of {listed(names)} "
            f"is {times_as_much} that of the original record. Check that --zero (by default "
            "0) is the load at which the rig rests."
        ]

    @cached_property
    def _output_damage_ratios(self) -> FloatArray:
        """Each channel's final damage with `--ramp` or `--loop` / its original damage, or empty."""
        if not (self.options.ramp or self.options.loop):
            return np.empty(0)
        return self._damage_ratios(self.output_values, self.analysis.models)

    def _damage_ratios(self, edited: FloatArray, models: DamageModels) -> FloatArray:
        """Return each channel's damage in `edited`, divided by its original damage. 0 / 0 is 1."""
        with catch_warnings(action="ignore", category=fatigue.RecordWarning):
            before = fatigue.damage(self.values, models, self.options.residue)
            after = fatigue.damage(edited, models, self.options.residue)
        ratios = np.where(after > 0, np.inf, 1)  # for channels with no original damage
        return np.asarray(np.divide(after, before, out=ratios, where=before > 0))

    def channel_cycles(self, channel: int) -> Cycles:
        """Count a channel's cycles. They are not cached, as they can be larger than the record."""
        cycles = fatigue.rainflow(self.values[:, channel], self.options.residue)
        return apply_gate(cycles, self.record.models[channel])

    @cached_property
    def totals(self) -> ChannelTotals:
        """Each channel's total cycle count and damage."""
        signals = self.record.signals
        return ChannelTotals(
            signals.names,
            scaled_units(signals.stated_units, self.record.scale_factors),
            self.analysis.models,
            [float(self.channel_cycles(i)["count"].sum()) for i in range(len(signals.names))],
            self.analysis.damage,
            len(self.values) / signals.rate if signals.rate else None,
            self.options.equivalent_cycles,
        )

    @cached_property
    def _damage_kept_by_slope(self) -> dict[float, FloatArray]:
        """Damage kept at each S-N slope in `--keep-slopes`, and 2 below and above the models'."""
        assert self.edit is not None
        models = self.analysis.models
        slopes = [getattr(model, "slope", _NOMINAL_SLOPE) for model in models if model]
        kept = dict(self.edit.slopes_kept)
        for slope in {max(min(slopes) - 2, 1), min(max(slopes) + 2, MAX_SLOPE)} - kept.keys():
            kept[slope] = self._damage_ratios(self.edit.signal, models_at_slope(models, slope))
        return dict(sorted(kept.items()))

    @cached_property
    def _damage_fractions(self) -> FloatArray:
        """Each segment's fraction of each channel's damage, with shape (n_segments, n_channels)."""
        _kurtosis, damage = np.hsplit(self.analysis.features, 2)
        return damage / np.where(self.analysis.damage > 0, self.analysis.damage, 1)

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        lines = [*self.record.remarks, self.totals.model_summary()]
        labels = self.analysis.labels
        if not self.analysis.damage.any():
            lines.append("No cycle in the record does any damage under this life curve.")
        elif labels.max() > 0:  # The clusters are numbered by increasing mean damage.
            cluster, n_segments, length, damage = self._cluster_row(labels.max())
            lines.append(
                f"Cluster {cluster} has the highest mean damage. It holds {n_segments:,} of the "
                f"{len(labels):,} segments, {length} of the length and {damage} of the damage."
            )
        if labels.max() + 1 < self.options.clusters:
            lines.append(
                f"The record has too few distinct segments for {self.options.clusters:,} clusters "
                f"(-k), so it has {counted(labels.max() + 1, 'cluster')}."
            )
        if self.edit:
            lines += self._edit_findings(self.edit)
        return lines

    def _edit_findings(self, edit: fatigue.Edit) -> list[str]:
        """Return sentences on how far the record was shortened, and what limited that."""
        is_counted = list(map(bool, edit.models))
        if edit.length_kept == 1:
            window = f"a --window below {self.options.window:,}, or " if self.options.window else ""
            lines = [
                "The record was not shortened, because no cut was found that keeps enough of the "
                f"damage and can be blended smoothly. Try {window}a lower --keep-damage."
            ]
        else:
            lines = [
                f"The record was shortened from {self._format_duration(len(self.values))} to "
                f"{self._format_duration(len(edit.signal))} ({edit.length_kept:.1%}) with "
                f"{counted(edit.n_joins, 'join')} (a smooth blend at each cut). It keeps "
                f"{_percent_range(edit.damage_kept[is_counted])} of the damage under this model."
            ]
        if sum(is_counted) > 1:
            lines.append(
                f"Channel {edit.limiting_channel!r} limits the shortening: keeping its damage "
                "takes the most length."
            )
        lines += stroke_notes(edit, was_guessed=self.options.keep_stroke is None)
        if self._output_damage_ratios.size:
            damage = _percent_range(self._output_damage_ratios[self.analysis.damage > 0])
            lines.append(
                f"With its {'ramps' if self.options.ramp else 'loop blend'}, the record lasts "
                f"{self._format_duration(len(self.output_values))} and does {damage} of the damage."
            )
        return lines

    def _format_duration(self, n_samples: int) -> str:
        rate = self.record.signals.rate
        return f"{n_samples / rate:,.5g} s" if rate else f"{n_samples:,} samples"

    def listings(self) -> list[Listing]:
        """Return the summary's tables: channels, clusters, worst segments and any shortening."""
        rows = [self._cluster_row(cluster) for cluster in range(self.analysis.labels.max() + 1)]
        header = ["cluster", "segments", "length", "fraction of damage"]
        clusters = Listing("Clusters, by increasing mean damage", header, rows)
        listings = [self.totals.listing(), clusters, self._most_damaging_segments()]
        if self.edit:
            listings.append(self._edit_listing(self.edit))
        return listings

    def _cluster_row(self, cluster: int) -> tuple[int, int, str, str]:
        """Return the cluster, its segment count, its % of the length, and of channels' damage."""
        is_member, boundaries = self.analysis.labels == cluster, self.analysis.boundaries
        length = np.diff(boundaries)[is_member].sum() / boundaries[-1]
        fractions = self._damage_fractions[is_member].sum(axis=0)[self.analysis.damage > 0]
        damage = _percent_range(fractions) if len(fractions) else "-"
        return cluster, int(is_member.sum()), f"{length:.1%}", damage

    def _most_damaging_segments(self) -> Listing:
        """List the five segments that hold the largest fraction of any one channel's damage."""
        signals, boundaries = self.record.signals, self.analysis.boundaries
        edges = boundaries / signals.rate if signals.rate else boundaries
        largest = self._damage_fractions.max(axis=1)
        rows = []
        for segment in np.argsort(-largest, kind="stable")[:5]:
            if largest[segment] > 0:
                name = signals.names[self._damage_fractions[segment].argmax()]
                start, stop = edges[segment : segment + 2]
                cluster = self.analysis.labels[segment]
                rows.append([name, start, stop, f"{largest[segment]:.1%}", cluster])
        unit = "s" if signals.rate else "sample"
        header = ["channel", f"from ({unit})", f"to ({unit})", "fraction of damage", "cluster"]
        return Listing("The most damaging segments", header, rows)

    def _edit_listing(self, edit: fatigue.Edit) -> Listing:
        """List each counted channel's damage kept, and its RMS and kurtosis before and after."""
        fractions = {"damage kept": edit.damage_kept, "damage added by joins": edit.join_damage}
        for slope, kept in self._damage_kept_by_slope.items():
            fractions[f"kept at slope {slope:g}"] = kept
        rows = []
        for channel, name in enumerate(self.record.signals.names):
            if edit.models[channel]:
                percentages = [f"{column[channel]:.2%}" for column in fractions.values()]
                stats = [float(f"{getattr(edit, key)[channel]:.4g}") for key in _EDIT_STATISTICS]
                rows.append([name, *percentages, *stats])
        header = ["channel", *fractions, "RMS before", "RMS after"]
        header += ["kurtosis before", "kurtosis after"]
        return Listing("The shortened record", header, rows)

    def segment_columns(self) -> Columns:
        """Return the table for `--table`: the segments, with times if the sample rate is known."""
        table, rate = self.analysis.segments, self.record.signals.rate
        if rate:
            table = table.assign(start_s=table["start"] / rate, stop_s=table["stop"] / rate)
        if self.analysis.relative:
            table = table.rename(columns={"damage": "relative_damage"})
        return {str(name): column.to_numpy() for name, column in table.items()}

    def cut_columns(self) -> Columns:
        """Return the table for `--cuts`: each removed interval, and the blend that replaces it."""
        assert self.edit is not None
        cuts, rate = self.edit.cuts, self.record.signals.rate
        if self.options.ramp:  # The first ramp delays the joins, whose positions are columns 2-3.
            cuts[:, 2:] += (len(self.output_values) - len(self.edit.signal)) // 2
        names = "cut_start", "cut_stop", "join_start", "join_stop"
        columns = dict(zip(names, cuts.T, strict=True))
        if rate:
            columns |= {f"{name}_s": samples / rate for name, samples in columns.items()}
        return columns

    def as_json(self) -> dict[str, object]:
        """Return the results for `--json`. Per-channel lists are in the order of `channels`."""
        analysis = self.analysis
        return {
            "n_samples": len(self.values),
            "sample_rate": self.record.signals.rate,
            **self.totals.as_json(),
            "model": describe_models(analysis.models),
            "n_segments": len(analysis.labels),
            "clusters": analysis.clusters.to_dict("records"),
            "spikes": analysis.spikes,
            "warnings": [*self.record.remarks, *self.warnings],
            "edit": self._edit_json(self.edit) if self.edit else None,
        }

    def _edit_json(self, edit: fatigue.Edit) -> dict[str, object]:
        """Return the shortened record's figures for `--json`. `fatigue.Edit` defines them."""
        return {
            "n_samples": len(edit.signal),
            "length_kept": edit.length_kept,
            "n_joins": edit.n_joins,
            "stroke_kept": edit.stroke_kept,
            "limiting_channel": edit.limiting_channel,
            "slopes_kept": {f"{m:g}": kept for m, kept in self._damage_kept_by_slope.items()},
            "damage_kept": edit.damage_kept,
            "join_damage": edit.join_damage,
            **{name: getattr(edit, name) for name in _EDIT_STATISTICS},
        }

    def figures(self) -> "dict[str, Figure]":
        """Return the report's figures by caption."""
        from speciate.plot import fatigue as plot

        analysis, names, rate = self.analysis, self.record.signals.names, self.record.signals.rate
        channel = int(np.argmax(analysis.damage > 0))  # the first with damage, for single figures
        name, unit = names[channel], self.totals.units[channel]
        subset = " (the first six channels)" if len(names) > _CHANNELS_PER_FIGURE else ""
        clusters = plot.record_clusters(self.values, analysis, rate=rate)
        figures = {f"The record, coloured by cluster{subset}.": clusters}
        figures[f"Each segment's kurtosis and damage{subset}."] = plot.kurtosis_damage(analysis)
        matrix = plot.rainflow_matrix(self.channel_cycles(channel), unit=unit)
        figures[f"The rainflow matrix of {name!r}."] = matrix
        if self.edit:
            figure = plot.shortened_record(self.values, self.edit, rate=rate, channel=name)
            figures[f"Channel {name!r} before and after shortening."] = figure
            counted_names = [names[i] for i, model in enumerate(analysis.models) if model]
            for start in range(0, len(counted_names), _CHANNELS_PER_FIGURE):
                group = counted_names[start : start + _CHANNELS_PER_FIGURE]
                figure = plot.edit_spectra(self.values, self.edit, rate=rate, channels=group)
                quoted = listed(list(map(repr, group)))
                figures[f"The spectra of {quoted} before and after shortening."] = figure
        return figures


def _percent_range(fractions: FloatArray) -> str:
    """Format the range of `fractions` as "95.0% to 97.2%", or as "95.0%" if both ends agree."""
    low, high = f"{min(fractions):.1%}", f"{max(fractions):.1%}"
    return low if low == high else f"{low} to {high} (by channel)"


def compute_results(options: FatigueOptions) -> DutyResults | RecordResults:
    """Read the files, and analyse them as tables of cycles, a duty cycle or a single record."""
    inputs = [read_input(file, options) for file in options.files]
    records = [item for item in inputs if isinstance(item, PreparedRecord)]
    cycle_files = [item for item in inputs if isinstance(item, CycleFile)]
    if cycle_files:
        file = cycle_files[0].path
        if records:
            raise ValueError(
                f"{file} is a table of cycles, but another file is a load record. All files of a "
                "duty cycle must be of the same kind."
            )
        if flags := options.flags_used(*EDIT_OPTIONS, "table", "low_pass", "uncounted"):
            raise ValueError(f"{file} is a table of cycles, but {flags[0]} needs a load record.")
        return sum_cycle_files(cycle_files, options)
    if options.is_duty_cycle:
        return sum_records(records, options)
    return _analyze_record(records[0], options)


def table_columns(name: str, results: DutyResults | RecordResults) -> Columns:
    """Return the table that the option `name` writes: "table", "cuts", "cycles" or "matrix"."""
    if name in ("table", "cuts") and isinstance(results, RecordResults):
        return results.segment_columns() if name == "table" else results.cut_columns()
    channels = [channel for channel, model in enumerate(results.totals.models) if model]
    tables = []
    for cycles in map(results.channel_cycles, channels):
        if name == "cycles":
            tables.append({key: cycles[key] for key in cycles.dtype.names or ()})
        else:
            tables.append(matrix_columns(cycles, results.options.bins, results.options.bin_width))
    names = np.array(results.totals.names, object)[channels]
    columns = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
    return {"channel": names.repeat([len(table["count"]) for table in tables])} | columns


def _analyze_record(record: PreparedRecord, options: FatigueOptions) -> RecordResults:
    """Segment and cluster a load record, and shorten it if the options ask for that."""
    signals, scaled = record.signals, record.scaled()
    if options.output:
        check_signals_output(options.output, signals.rate, len(record.models))
    added_samples = 0  # the length of a ramp or loop blend
    if seconds := options.ramp or options.loop:
        (flag,) = options.flags_used("ramp", "loop")
        if not signals.rate:
            raise ValueError(f"{flag} needs the sample rate. Give it with --rate.")
        added_samples = round(seconds * signals.rate)
        if added_samples < 2:
            minimum = f"{2 / signals.rate:g} seconds (2 samples)"
            raise ValueError(f"{flag} must be at least {minimum}, but got {seconds:g}.")
    analysis = fatigue.analyze(
        scaled,
        record.models,
        options.clusters,
        residue=options.residue,
        method="classic" if options.classic else "genetic",
        segmentation="equal" if options.equal_segments else "peak-valley",
        n_segments=options.segments,
        rng=options.seed,
    )
    values = scaled.values.T
    if not options.flags_used(*EDIT_OPTIONS):
        return RecordResults(record, options, values, analysis, edit=None, output_values=values)

    by_unit_or_name = list(map(is_acceleration, signals.names, signals.units))
    # `analyze` has already issued the same warnings.
    with catch_warnings(action="ignore", category=fatigue.RecordWarning):
        edit = fatigue.edit(
            scaled,
            record.models,
            options.keep_damage or DEFAULT_KEEP_DAMAGE,
            residue=options.residue,
            window=options.window,
            slopes=options.keep_slopes or (),
            loop=added_samples if options.loop else None,
            keep_stroke=by_unit_or_name if options.keep_stroke is None else options.keep_stroke,
        )
    output = edit.signal
    if options.loop:
        output = fatigue.with_loop(output, added_samples)
    elif options.ramp:
        zeros = [model.zero if model and model.zero else 0 for model in record.models]
        output = fatigue.with_ramps(output, added_samples, zeros)
    results = RecordResults(record, options, values, analysis, edit, output)
    issue_warnings(results.overtest_warnings())
    return results
