"""`speciate fatigue` on a duty cycle: records that are each played many times, or their cycles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from speciate import fatigue
from speciate.cli.fatigue_input import Input, reading_of, scale_factors
from speciate.cli.fatigue_model import build_models
from speciate.cli.fatigue_tables import Totals, gated
from speciate.cli.output import Listing, note
from speciate.fatigue.counting import Loading, cycle_damage
from speciate.fatigue.cycles import by_channel
from speciate.fatigue.models import describe
from speciate.fatigue.record import warn_of
from speciate.io import read_table
from speciate.io.names import listed


@dataclass(frozen=True, eq=False)
class DutyResults:
    """The sums over a duty cycle, and each record's part in them."""

    plays: list[tuple[Path, float]]
    totals: Totals
    tables: list[Any]
    shares: Any
    """Of each record (row) in each channel's damage, by the cycles of its own playings."""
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
        frames = [each.frame() for each in inputs]
        loadings = [Loading.of(each, first.models, "half") for each in frames]
        own = [
            each.total_damage() + (count - 1) * replace(each, residue="repeat").total_damage()
            for each, count in zip(loadings, repeats, strict=True)
        ]
        tables = list(map(gated, fatigue.duty_cycle(frames, repeats, residue), first.models))
        damage, counts = (
            fatigue.damage(tables, first.models),
            [each["count"].sum() for each in tables],
        )
        lengths = [len(each.signals.values) / (each.signals.rate or np.nan) for each in inputs]
        seconds = float(np.nan_to_num(np.dot(lengths, repeats))) or None
        totals = Totals(
            first.signals.names, first.units, first.models, counts, damage, seconds, cycles
        )
        files = [file for file, _ in plays]
        remarks = _by_file(files, [each.remarks for each in inputs])
        warn_of(doubts := _by_file(files, [each.faults for each in loadings]))
        shares = own / np.where(damage > 0, damage, 1)
        return cls(plays, totals, tables, shares, remarks, doubts)

    @classmethod
    def of_table(cls, file: Path, given: dict[str, Any]) -> "DutyResults":
        """Add up a file of cycles that are counted already."""
        table = read_table(file, **reading_of(given))
        note(table.description)
        columns = {
            name: table.columns[at].to_pylist() if name == "channel" else table.numbers([at])[:, 0]
            for at, name in enumerate(map(str.casefold, table.names))
            if name.split("_")[0] in ("range", "mean", "count") or name == "channel"
        }
        found, repeats = by_channel(columns), given["repeats"] or 1.0
        names, is_counted = [str(name or "range") for name in found], [True] * len(found)
        units = [""] * len(names)
        models = build_models(given, names, units, is_counted)
        for cycles, factor in zip(found.values(), scale_factors(given, is_counted), strict=True):
            cycles["range"] *= abs(factor)
            cycles["mean"] *= factor
            cycles["count"] *= repeats
        tables = list(map(gated, found.values(), models))
        damage = np.array(list(map(cycle_damage, tables, models)))
        for cycles in tables:
            cycles["mean"] = np.nan_to_num(cycles["mean"])
        counts = [each["count"].sum() for each in tables]
        totals = Totals(names, units, models, counts, damage, None, given["equivalent_cycles"])
        remark = f"{file} is a table of cycles" + ", each at its bin's middle" * (
            "range" not in columns
        )
        return cls([(file, repeats)], totals, tables, np.ones((1, len(names))), [f"{remark}."], [])

    def cycles_of(self, channel: int) -> Any:
        """Return a channel's table of cycles."""
        return self.tables[channel]

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        model = f"Model: {describe(self.totals.models)}. {self.totals.meaning()}"
        between = "What the records' shares leave is done by cycles between them."
        return [*self.remarks, model, *[between] * (len(self.plays) > 1)]

    def listings(self) -> list[Listing]:
        """Return the tables of channels and of records."""
        rows = [
            [name, str(file), f"{count:,.10g}", f"{share:.1%}"]
            for name, model, shares in zip(
                self.totals.names, self.totals.models, self.shares.T, strict=True
            )
            for (file, count), share in zip(self.plays, shares, strict=True)
            if model
        ]
        records = Listing("Records", ["channel", "file", "repeats", "share of damage"], rows)
        return [self.totals.listing(), *[records] * (len(self.plays) > 1)]

    def as_json(self) -> dict[str, Any]:
        """Return every figure."""
        pairs = zip(self.plays, self.shares, strict=True)
        records = [
            {"file": file, "repeats": count, "shares": shares} for (file, count), shares in pairs
        ]
        found = {
            "model": describe(self.totals.models),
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


def _by_file(files: list[Path], lines: list[Sequence[str]]) -> list[str]:
    return [f"{file}: {line}" for file, own in zip(files, lines, strict=True) for line in own]
