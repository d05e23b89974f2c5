"""`speciate fatigue` on a duty cycle: a sequence of repeated records, or of tables of cycles."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from speciate import fatigue
from speciate._messages import listed
from speciate._validation import FloatArray
from speciate.cli import fatigue_input
from speciate.cli.fatigue_input import CycleFile, PreparedRecord, scaled_units
from speciate.cli.fatigue_options import FatigueOptions
from speciate.cli.fatigue_tables import ChannelTotals, Cycles, apply_gate
from speciate.fatigue.counting import LoadCase, table_damage
from speciate.fatigue.cycle_tables import apply_repeats
from speciate.fatigue.models import describe_models
from speciate.fatigue.record import issue_warnings
from speciate.report.listing import Listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class DutyResults:
    """The cycles and damage of a whole duty cycle, and each file's contribution."""

    options: FatigueOptions
    totals: ChannelTotals
    cycles: list[Cycles]
    file_damage: FloatArray  # (n_files, n_channels): the damage of all repeats of each file
    remarks: list[str]
    warnings: list[str]

    @property
    def _damage_fractions(self) -> FloatArray:
        return self.file_damage / np.where(self.totals.damage > 0, self.totals.damage, 1)

    def channel_cycles(self, channel: int) -> Cycles:
        """Return a channel's cycles over the whole duty cycle."""
        return self.cycles[channel]

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        lines = [*self.remarks, self.totals.model_summary()]
        rounding = 0.0005 * len(self.file_damage)  # Each fraction is shown to the nearest 0.1%.
        adds_up = np.allclose(self.file_damage.sum(axis=0), self.totals.damage, rounding, atol=0)
        if self.options.then and not adds_up:  # --then names the files after the first.
            lines.append(
                "The records' fractions of the damage do not add up to 100%, because some cycles "
                "span more than one record."
            )
        return lines

    def listings(self) -> list[Listing]:
        """Return the table of channels and, if there are several files, the table of records."""
        if not self.options.then:  # --then names the files after the first.
            return [self.totals.listing()]
        files, repeats, rows = self.options.files, self.options.file_repeats, []
        for channel, fractions in enumerate(self._damage_fractions.T):
            if self.totals.models[channel]:  # A channel without a model is not counted.
                name = self.totals.names[channel]
                for file, n_repeats, fraction in zip(files, repeats, fractions, strict=True):
                    rows.append([name, str(file), f"{n_repeats:,.10g}", f"{fraction:.1%}"])
        header = ["channel", "file", "repeats", "fraction of damage"]
        return [self.totals.listing(), Listing("Records", header, rows)]

    def as_json(self) -> dict[str, object]:
        """Return the results for `--json`. A file's "shares" are of each channel's total damage."""
        files, repeats = self.options.files, self.options.file_repeats
        return self.totals.as_json() | {
            "model": describe_models(self.totals.models),
            "records": [
                {"file": files[index], "repeats": repeats[index], "shares": fractions}
                for index, fractions in enumerate(self._damage_fractions)
            ],
            "warnings": self.remarks + self.warnings,
        }

    def figures(self) -> "dict[str, Figure]":
        """Return the report's figure by caption. It shows the first channel that has damage."""
        from speciate.plot import rainflow_matrix

        channel = int(np.argmax(self.totals.damage > 0))
        figure = rainflow_matrix(self.cycles[channel], unit=self.totals.units[channel])
        return {f"The rainflow matrix of {self.totals.names[channel]!r}.": figure}


def sum_records(records: list[PreparedRecord], options: FatigueOptions) -> DutyResults:
    """Count the cycles and damage of a duty cycle, given one record for each of `options.files`."""
    first, models, repeats = records[0], records[0].models, options.file_repeats
    for file, record in zip(options.files, records, strict=True):
        for label, expected in zip_longest(record.labels, first.labels, fillvalue="no channel"):
            if label != expected:
                raise ValueError(
                    f"{file} has {label} where {options.file} has {expected}. All records of a "
                    "duty cycle need the same channel names and units, in the same order."
                )
    scaled = [record.scaled() for record in records]
    cases = [LoadCase.checked(signal, models, residue="half") for signal in scaled]
    cycles = list(map(apply_gate, fatigue.duty_cycle(scaled, repeats, options.residue), models))
    if any(isinstance(model, fatigue.StrainLife) and model.uses_mean for model in models):
        damage_by_channel = _damage_with_material_memory(cases, repeats, options.residue)
        damage, file_damage = damage_by_channel.sum(axis=1), damage_by_channel.T
    else:
        damage = fatigue.damage(cycles, models)
        file_damage = np.array(list(map(_damage_of_repeats, cases, repeats)))
    durations = [len(record.signals.values) / (record.signals.rate or np.nan) for record in records]
    seconds = float(np.nan_to_num(np.dot(durations, repeats))) or None  # None if a rate is unknown
    units = scaled_units(first.signals.stated_units, first.scale_factors)
    counts = [table["count"].sum() for table in cycles]
    totals = ChannelTotals(
        first.signals.names, units, models, counts, damage, seconds, options.equivalent_cycles
    )
    remarks, warnings = [], []
    for file, record, case in zip(options.files, records, cases, strict=True):
        remarks += [f"{file}: {text}" for text in record.remarks]
        warnings += [f"{file}: {text}" for text in case.warnings]
    issue_warnings(warnings)
    return DutyResults(options, totals, cycles, file_damage, remarks, warnings)


def _damage_of_repeats(case: LoadCase, n_repeats: float) -> FloatArray:
    """Return each channel's damage in `n_repeats` of a record. Only the first leaves a residue."""
    return case.total_damage() + (n_repeats - 1) * replace(case, residue="repeat").total_damage()


def _damage_with_material_memory(
    cases: list[LoadCase], repeats: list[float], residue: str
) -> FloatArray:
    """Return the strain-life damage of all repeats of each record, as (n_channels, n_records).

    Mean stresses depend on the whole earlier history. The sequence is therefore counted with each
    record once, and then three times. Every repeat after the first does the middle one's damage.
    """
    counter = replace(cases[0], residue=residue)

    def damage_per_repeat(n_repeats: int) -> FloatArray:
        parts = [case.record.values for case in cases for _ in range(n_repeats)]
        boundaries = np.cumsum([0, *(part.shape[1] for part in parts)])
        return counter.segment_damage(boundaries, np.hstack(parts))

    first, middle = damage_per_repeat(n_repeats=1), damage_per_repeat(n_repeats=3)[:, 1::3]
    return np.asarray(first + middle * (np.array(repeats) - 1))


def sum_cycle_files(files: list[CycleFile], options: FatigueOptions) -> DutyResults:
    """Add up the cycles and damage of tables of cycles, each multiplied by its repeats."""
    distinct_units = sorted({file.unit for file in files} - {""})
    if len(distinct_units) > 1:
        raise ValueError(f"All tables of cycles need the same unit, not {listed(distinct_units)}.")
    cycles_by_file = apply_repeats([file.tables for file in files], options.file_repeats)
    names = [str(name or "range") for name in files[0].tables]  # A lone channel may be unnamed.
    is_counted = [True] * len(names)
    units = [distinct_units[0] if distinct_units else ""] * len(names)
    models = fatigue_input.build_models(options, names, units, is_counted)
    factors = fatigue_input.scale_factors(options, is_counted)
    for tables in cycles_by_file:
        for table, factor in zip(tables, factors, strict=True):
            table["range"] *= abs(factor)
            table["mean"] *= factor
    file_damage = np.array([list(map(table_damage, tables, models)) for tables in cycles_by_file])
    cycles_by_channel = map(np.concatenate, zip(*cycles_by_file, strict=True))
    cycles = list(map(apply_gate, cycles_by_channel, models))
    counts, damage = [table["count"].sum() for table in cycles], file_damage.sum(axis=0)
    units = scaled_units(units, factors)
    seconds = None  # A table of cycles has no duration.
    totals = ChannelTotals(names, units, models, counts, damage, seconds, options.equivalent_cycles)
    remarks = [file.remark for file in files]
    return DutyResults(options, totals, cycles, file_damage, remarks, warnings=[])
