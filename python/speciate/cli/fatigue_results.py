"""What `speciate fatigue` found, as sentences, tables, JSON and figures."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from speciate import fatigue
from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.cli.fatigue_input import Input
from speciate.cli.fatigue_tables import Totals, gated
from speciate.cli.output import Listing
from speciate.fatigue.models import describe_models, models_at_slope
from speciate.io.signals import Signals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EVENTS_LISTED = 5
_USUAL_SLOPE = 5  # stands for a strain-life curve's
_CHANNELS_A_FIGURE = 6
_OVERTEST = 1.2
_EDIT_FIGURES = (
    *("damage_kept", "join_damage"),
    *("rms_before", "rms_after", "kurtosis_before", "kurtosis_after"),
)


@dataclass(frozen=True, eq=False)
class FatigueResults:
    """One run of the command."""

    input: Input
    values: FloatArray
    """As they were counted."""
    residue: str
    equivalent_cycles: float | None
    analysis: fatigue.Analysis
    edit: fatigue.Edit | None = None
    played: Any = None
    """The shortened record, with any ramps or blend."""
    lead: int = 0
    """The samples that those put before it."""

    @property
    def signals(self) -> Signals:
        """The names and the rate."""
        return self.input.signals

    @property
    def doubts(self) -> tuple[str, ...]:
        """What looks wrong with the record, and then with its ramps or blend."""
        pairs = zip(self.signals.names, self._played_shares, strict=False)
        if not (overtested := [name for name, share in pairs if share > _OVERTEST]):
            return self.analysis.warnings
        most = self._played_shares.max()
        excess = f"up to {most:,.1f} times its damage" if most < np.inf else "far more damage"
        return (
            *self.analysis.warnings,
            f"With the ramps or blend, {listed(overtested)} takes {excess}. Ramps start at "
            "--zero, or else 0.",
        )

    @cached_property
    def _played_shares(self) -> FloatArray:
        """Each channel's damage with the ramps or blend. Empty without either."""
        if not self.edit or self.played is self.edit.signal:
            return np.empty(0)
        return self._share_in(self.played, self.analysis.models)

    def cycles_of(self, channel: int) -> Any:
        """Return a channel's table of cycles. All at once could outweigh the record."""
        return gated(
            fatigue.rainflow(self.values[:, channel], self.residue), self.input.models[channel]
        )

    @cached_property
    def totals(self) -> Totals:
        """Each channel's cycles and damage."""
        names, rate, analysis = self.signals.names, self.signals.rate, self.analysis
        counts = [float(self.cycles_of(at)["count"].sum()) for at in range(len(names))]
        seconds = rate and len(self.values) / rate
        return Totals(
            names,
            self.input.units,
            analysis.models,
            counts,
            analysis.damage,
            seconds,
            self.equivalent_cycles,
        )

    def _share_in(self, values: FloatArray, models: Any) -> FloatArray:
        """Return each channel's damage in `values`, over that in the record."""
        with warnings.catch_warnings(action="ignore", category=fatigue.RecordWarning):
            before, after = (
                fatigue.damage(each, models, self.residue) for each in (self.values, values)
            )
        return np.asarray(
            np.divide(after, before, np.where(after > 0, np.inf, 1), where=before > 0)
        )

    @cached_property
    def _other_slopes(self) -> dict[float, Any]:
        """The damage kept at a lower and a higher slope, and at those that were asked for."""
        assert self.edit is not None
        models = self.analysis.models
        own = [getattr(model, "slope", _USUAL_SLOPE) for model in models if model]
        found = dict(self.edit.slopes_kept)
        for slope in {max(min(own) - 2, 1), min(max(own) + 2, 100)} - found.keys():
            found[slope] = self._share_in(self.edit.signal, models_at_slope(models, slope))
        return dict(sorted(found.items()))

    @cached_property
    def _shares(self) -> Any:
        """Each segment's (row's) share of each channel's damage."""
        totals = self.analysis.damage
        return np.hsplit(self.analysis.features, 2)[1] / np.where(totals > 0, totals, 1)

    @cached_property
    def _worst_segments(self) -> Any:
        """The segments with the largest share of any one channel's damage."""
        return np.argsort(-self._shares.max(axis=1), kind="stable")[:_EVENTS_LISTED]

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        analysis = self.analysis
        lines = [
            *self.input.remarks,
            f"Model: {describe_models(analysis.models)}. {self.totals.meaning()}",
        ]
        if not analysis.damage.any():
            lines.append("The record does no damage.")
        elif (worst := analysis.labels.max()) > 0:
            size, length, damage = self._cluster(worst)
            lines.append(
                f"Cluster {worst}, the most severe on average, has {size:,} of "
                f"{len(analysis.labels):,} segments: {length} of the length and {damage} of the "
                "damage."
            )
        return lines + (self._edit_findings(self.edit) if self.edit else [])

    def _edit_findings(self, edit: fatigue.Edit) -> list[str]:
        models, n = self.analysis.models, len(self.values)
        is_counted = list(map(bool, models))
        if edit.length_kept == 1:
            lines = ["Nothing could be cut."]
        else:
            lines = [
                f"Shortened from {self._duration(n)} to {self._duration(len(edit.signal))} "
                f"({edit.length_kept:.1%}) with {counted(edit.n_joins, 'join')}, keeping "
                f"{_span(edit.damage_kept[is_counted])} of the damage by this model."
            ]
        if sum(is_counted) > 1:
            lines.append(f"The channel whose damage limits the edit is {edit.limiting_channel}.")
        if edit.stroke_kept:
            lines.append(
                f"Joins add no slow motion to {listed(list(map(str, edit.stroke_kept)))}. If "
                "that is no acceleration, --free-stroke gives a shorter record."
            )
        if unwatched := list(map(str, edit.stroke_unknown)):
            lines.append(
                f"Joins may add slow motion to {listed(unwatched)}. If that is an "
                "acceleration, pass --keep-stroke."
            )
        if self._played_shares.size:
            lines.append(
                f"With its ramps or blend it lasts {self._duration(len(self.played))}, and does "
                f"{_span(self._played_shares[self.analysis.damage > 0])} of the damage."
            )
        return lines

    def _duration(self, n_samples: int) -> str:
        rate = self.signals.rate
        return f"{n_samples / rate:,.5g} s" if rate else f"{n_samples:,} samples"

    def listings(self) -> list[Listing]:
        """Return the tables of channels, clusters, worst segments and the shortened record."""
        analysis, names, rate = self.analysis, self.signals.names, self.signals.rate
        listings = [self.totals.listing()]

        clusters = [[at, *self._cluster(at)] for at in range(analysis.labels.max() + 1)]
        header = ["cluster", "segments", "length", "share of damage"]
        listings.append(Listing("Clusters, by rising mean damage", header, clusters))

        edges = analysis.boundaries / rate if rate else analysis.boundaries
        largest, channel = self._shares.max(axis=1), self._shares.argmax(axis=1)
        events = [
            [
                names[channel[at]],
                edges[at],
                edges[at + 1],
                f"{largest[at]:.1%}",
                analysis.labels[at],
            ]
            for at in self._worst_segments
            if largest[at] > 0
        ]
        unit = "s" if rate else "sample"
        header = ["channel", f"from ({unit})", f"to ({unit})", "share of damage", "cluster"]
        listings.append(Listing("The most damaging segments", header, events))

        if self.edit:
            edit, slopes = (
                self.edit,
                {f"at slope {m:g}": kept for m, kept in self._other_slopes.items()},
            )
            shares = {"damage kept": edit.damage_kept, "from joins": edit.join_damage} | slopes
            changes = [
                [
                    name,
                    *(f"{each[at]:.2%}" for each in shares.values()),
                    *(float(f"{getattr(edit, key)[at]:.4g}") for key in _EDIT_FIGURES[2:]),
                ]
                for at, name in enumerate(names)
                if analysis.models[at]
            ]
            header = ["channel", *shares, "RMS", "after", "kurtosis", "after"]
            listings.append(Listing("The shortened record", header, changes))
        return listings

    def _cluster(self, label: int) -> tuple[int, str, str]:
        """Return a cluster's number of segments, and its shares of the length and the damage."""
        members, boundaries = self.analysis.labels == label, self.analysis.boundaries
        length = np.diff(boundaries)[members].sum() / boundaries[-1]
        shares = self._shares[members].sum(axis=0)[self.analysis.damage > 0]
        return int(members.sum()), f"{length:.1%}", _span(shares) if len(shares) else "-"

    def segment_columns(self) -> dict[str, Any]:
        """Return the table of segments, with times if the rate is known."""
        table, rate = self.analysis.segments, self.signals.rate
        if rate:
            table = table.assign(start_s=table["start"] / rate, stop_s=table["stop"] / rate)
        if self.analysis.relative:
            table = table.rename(columns={"damage": "relative_damage"})
        return {str(name): column.to_numpy() for name, column in table.items()}

    def cut_columns(self) -> dict[str, Any]:
        """Return where each gap was in the original, and where its join is in what is written."""
        assert self.edit is not None
        cuts, rate = self.edit.cuts, self.signals.rate
        cuts[:, 2:] += self.lead
        columns = dict(
            zip(("cut_start", "cut_stop", "join_start", "join_stop"), cuts.T, strict=True)
        )
        return columns | {f"{name}_s": cells / rate for name, cells in columns.items() if rate}

    def as_json(self) -> dict[str, Any]:
        """Return every figure. Lists that have no key of their own follow `channels`."""
        analysis, edit = self.analysis, self.edit
        shortened = edit and {
            "n_samples": len(edit.signal),
            "length_kept": edit.length_kept,
            "n_joins": edit.n_joins,
            "stroke_kept": edit.stroke_kept,
            "limiting_channel": edit.limiting_channel,
            "slopes_kept": {f"{slope:g}": kept for slope, kept in self._other_slopes.items()},
            **{name: getattr(edit, name) for name in _EDIT_FIGURES},
        }
        return {
            "n_samples": len(self.signals.values),
            "sample_rate": self.signals.rate,
            **self.totals.as_json(),
            "model": describe_models(analysis.models),
            "n_segments": len(analysis.labels),
            "clusters": analysis.clusters.to_dict("records"),
            "spikes": analysis.spikes,
            "warnings": [*self.input.remarks, *self.doubts],
            "edit": shortened,
        }

    def figures(self) -> "dict[str, Figure]":
        """Return the report's figures, under their captions."""
        from speciate.plot import fatigue as plot

        analysis, signals = self.analysis, self.signals
        # The channel that the single-channel figures show: the first that does any damage.
        lead = int(np.argmax(analysis.damage > 0))
        name = signals.names[lead]
        cycles = self.cycles_of(lead)
        some = " (the first six channels)" if len(signals.names) > 6 else ""
        figures = {
            f"The record, coloured by cluster{some}.": plot.record_clusters(
                self.values, analysis, rate=signals.rate
            ),
            f"Each segment's kurtosis and damage{some}.": plot.kurtosis_damage(analysis),
            f"The rainflow matrix of {name}.": plot.rainflow_matrix(
                cycles, unit=self.input.units[lead]
            ),
        }
        if self.edit:
            figures[f"{name} before and after shortening."] = plot.shortened_record(
                self.values, self.edit, rate=signals.rate, channel=name
            )
            names = [
                name for name, model in zip(signals.names, analysis.models, strict=True) if model
            ]
            for first in range(0, len(names), _CHANNELS_A_FIGURE):
                shown = names[first : first + _CHANNELS_A_FIGURE]
                figure = plot.edit_spectra(
                    self.values, self.edit, rate=signals.rate, channels=shown
                )
                figures[f"Spectra before and after: {', '.join(shown)}."] = figure
        return figures


def _span(shares: Any) -> str:
    """Return the channels' shares as one percentage, or as their range."""
    return " to ".join(dict.fromkeys(f"{share:.1%}" for share in (min(shares), max(shares))))
