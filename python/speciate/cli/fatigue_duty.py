"""`speciate fatigue` on a duty cycle: records that are each played many times, or their cycles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from speciate import fatigue
from speciate._messages import listed
from speciate.cli.fatigue_cycles import CycleFile
from speciate.cli.fatigue_input import Input
from speciate.cli.fatigue_model import build_models, scale_factors
from speciate.cli.fatigue_tables import Totals, gated, scaled_units
from speciate.cli.output import Listing
from speciate.fatigue.counting import LoadCase, table_damage
from speciate.fatigue.cycle_tables import apply_repeats
from speciate.fatigue.models import describe_models
from speciate.fatigue.record import issue_warnings


@dataclass(frozen=True, eq=False)
class DutyResults:
    """The sums over a duty cycle, and each record's part in them."""

    plays: list[tuple[Path, float]]
    totals: Totals
    tables: list[Any]
    own: Any
    """Each record's (row's) damage on each channel, by the cycles of its own playings."""
    remarks: list[str]
    doubts: list[str]
    """What looks wrong with the records."""

    @classmethod
    def of(
        cls,
        plays: list[tuple[Path, float]],
        inputs: list[Input],
        residue: str,
        cycles: float | None,
    ) -> "DutyResults":
        """Count the records of `inputs`, whose files and repeats are `plays`."""
        first, repeats = inputs[0], [count for _, count in plays]
        for (file, _), each in zip(plays, inputs, strict=True):
            if each.labels != first.labels:
                found, due = listed(each.labels), listed(first.labels)
                raise ValueError(f"{file} has the channels {found}, but {plays[0][0]} has {due}")
        records = [each.record() for each in inputs]
        loadings = [LoadCase.checked(each, first.models, "half") for each in records]
        tables = list(map(gated, fatigue.duty_cycle(records, repeats, residue), first.models))
        counts = [each["count"].sum() for each in tables]
        if any(isinstance(each, fatigue.StrainLife) and each.uses_mean for each in first.models):
            damage, own = _with_memory(loadings, repeats, residue)
        else:
            damage = fatigue.damage(tables, first.models)
            own = [
                each.total_damage() + (count - 1) * replace(each, residue="repeat").total_damage()
                for each, count in zip(loadings, repeats, strict=True)
            ]
        lengths = [len(each.signals.values) / (each.signals.rate or np.nan) for each in inputs]
        seconds = float(np.nan_to_num(np.dot(lengths, repeats))) or None
        totals = Totals(
            first.signals.names, first.units, first.models, counts, damage, seconds, cycles
        )
        files = [file for file, _ in plays]
        remarks = _by_file(files, [each.remarks for each in inputs])
        issue_warnings(doubts := _by_file(files, [each.warnings for each in loadings]))
        return cls(plays, totals, tables, np.array(own), remarks, doubts)

    @classmethod
    def of_tables(
        cls, plays: list[tuple[Path, float]], files: list[CycleFile], given: dict[str, Any]
    ) -> "DutyResults":
        """Add up `files` of cycles that are counted already."""
        if len(units := {each.unit for each in files} - {""}) > 1:
            raise ValueError(
                f"the tables of cycles are in different units: {listed(sorted(units))}"
            )
        parts = apply_repeats([each.tables for each in files], [count for _, count in plays])
        names = [str(name or "range") for name in files[0].tables]
        is_counted, stated = [True] * len(names), [max(units, default="")] * len(names)
        models = build_models(given, names, stated, is_counted)
        factors = scale_factors(given, is_counted)
        for part in parts:
            for cycles, factor in zip(part, factors, strict=True):
                cycles["range"] *= abs(factor)
                cycles["mean"] *= factor
        own = np.array([list(map(table_damage, part, models)) for part in parts])
        tables = list(map(gated, map(np.concatenate, zip(*parts, strict=True)), models))
        counts, damage = [each["count"].sum() for each in tables], own.sum(axis=0)
        totals = Totals(
            names,
            scaled_units(stated, factors),
            models,
            counts,
            damage,
            None,
            given["equivalent_cycles"],
        )
        return cls(plays, totals, tables, own, [each.remark for each in files], [])

    @property
    def _shares(self) -> Any:
        return self.own / np.where(self.totals.damage > 0, self.totals.damage, 1)

    def cycles_of(self, channel: int) -> Any:
        """Return a channel's table of cycles."""
        return self.tables[channel]

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        model = f"Model: {describe_models(self.totals.models)}. {self.totals.meaning()}"
        between = "What the records' shares leave is done by cycles between them."
        is_left = len(self.plays) > 1 and not np.allclose(
            self.own.sum(axis=0), self.totals.damage, atol=0
        )
        return [*self.remarks, model, *[between] * is_left]

    def listings(self) -> list[Listing]:
        """Return the tables of channels and of records."""
        rows = [
            [name, str(file), f"{count:,.10g}", f"{share:.1%}"]
            for name, model, shares in zip(
                self.totals.names, self.totals.models, self._shares.T, strict=True
            )
            for (file, count), share in zip(self.plays, shares, strict=True)
            if model
        ]
        records = Listing("Records", ["channel", "file", "repeats", "share of damage"], rows)
        return [self.totals.listing(), *[records] * (len(self.plays) > 1)]

    def as_json(self) -> dict[str, Any]:
        """Return every figure."""
        pairs = zip(self.plays, self._shares, strict=True)
        records = [
            {"file": file, "repeats": count, "shares": shares} for (file, count), shares in pairs
        ]
        found = {
            "model": describe_models(self.totals.models),
            "records": records,
            "warnings": self.remarks + self.doubts,
        }
        return self.totals.as_json() | found

    def figures(self) -> dict[str, Any]:
        """Return the report's figures, under their captions."""
        from speciate.plot import rainflow_matrix

        lead = int(np.argmax(self.totals.damage > 0))
        figure = rainflow_matrix(self.tables[lead], unit=self.totals.units[lead])
        return {f"The rainflow matrix of {self.totals.names[lead]}.": figure}


def _with_memory(loadings: list[LoadCase], repeats: list[float], residue: str) -> tuple[Any, Any]:
    """Return the damage, and each record's part, where the stresses depend on all that came before.

    Each further playing of a record does what the middle one of three does in its place.
    """
    whole, records = (
        replace(loadings[0], residue=residue),
        [each.record.values for each in loadings],
    )

    def by_playing(times: int) -> Any:
        played = [each for each in records for _ in range(times)]
        return whole.segment_damage(
            np.cumsum([0, *(each.shape[1] for each in played)]), np.hstack(played)
        )

    own = by_playing(1) + by_playing(3)[:, 1::3] * (np.array(repeats) - 1)
    return own.sum(axis=1), own.T


def _by_file(files: list[Path], lines: list[Sequence[str]]) -> list[str]:
    return [f"{file}: {line}" for file, own in zip(files, lines, strict=True) for line in own]
