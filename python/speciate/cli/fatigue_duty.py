"""`speciate fatigue` on a duty cycle: several records, each played many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speciate import fatigue
from speciate.cli.fatigue_input import Input
from speciate.cli.fatigue_tables import Totals, gated
from speciate.cli.output import Listing
from speciate.fatigue.counting import Loading
from speciate.fatigue.models import describe
from speciate.fatigue.record import warn_of
from speciate.io.names import listed


@dataclass(frozen=True, eq=False)
class DutyResults:
    """The sums over a duty cycle, and each record's part in them."""

    plays: list[tuple[Path, float]]
    totals: Totals
    tables: list[Any]
    shares: Any
    """Of each record (row) in each channel's damage, by the cycles that it has when repeated."""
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
        loadings = [Loading.of(each, first.models, "repeat") for each in frames]
        own = np.array([each.total_damage() for each in loadings])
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
        shares = own * np.c_[repeats] / np.where(damage > 0, damage, 1)
        return cls(plays, totals, tables, shares, remarks, doubts)

    def cycles_of(self, channel: int) -> Any:
        """Return a channel's table of cycles."""
        return self.tables[channel]

    def findings(self) -> list[str]:
        """Return the main results as sentences."""
        model = f"Model: {describe(self.totals.models)}. {self.totals.meaning()}"
        return [
            *self.remarks,
            model,
            "What the records' shares leave is done by cycles between them.",
        ]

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
        return [
            self.totals.listing(),
            Listing("Records", ["channel", "file", "repeats", "share of damage"], rows),
        ]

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
