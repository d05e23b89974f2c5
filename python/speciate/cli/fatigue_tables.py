"""The tables of `speciate fatigue` that go by cycles, whether of one record or of a duty cycle."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate import fatigue
from speciate._validation import FloatArray
from speciate.cli.output import Listing
from speciate.fatigue.counting import equivalent_range
from speciate.fatigue.cycles import MAX_BINS
from speciate.fatigue.models import DamageModel

# Without a rate, a record has no length in seconds.
_USUAL_CYCLES = 1e6


@dataclass(frozen=True, eq=False)
class Totals:
    """Each channel's cycles and damage."""

    names: Sequence[str]
    units: Sequence[str]
    models: Sequence[DamageModel | None]
    cycles: Sequence[float]
    damage: FloatArray
    seconds: float | None
    given_cycles: float | None

    @property
    def _reference(self) -> float:
        return self.given_cycles or self.seconds or _USUAL_CYCLES

    @property
    def _is_relative(self) -> bool:
        return any(model and model.relative for model in self.models)

    @property
    def _loads(self) -> list[float | None]:
        return [
            float(equivalent_range(damage, model.slope, self._reference))
            if isinstance(model, fatigue.StressLife) and model.relative
            else None
            for model, damage in zip(self.models, self.damage, strict=True)
        ]

    def meaning(self) -> str:
        """Say what the figures stand for."""
        if not self._is_relative:
            return "Failure is predicted when damage reaches 1."
        pace = ", one a second" if self.seconds and not self.given_cycles else ""
        return (
            "The equivalent load is the range that does the same damage at that slope in "
            f"{self._reference:,.10g} cycles{pace}. It compares records of one channel, and "
            "predicts no life."
        )

    def listing(self) -> Listing:
        """Return the table of channels."""
        columns: dict[str, Any] = {"channel": self.names}
        columns |= {"equivalent load": self._loads} if self._is_relative else {}
        columns |= {"unit": self.units, "cycles": [f"{count:,.1f}" for count in self.cycles]}
        columns["relative damage" if self._is_relative else "damage"] = self.damage
        if not self._is_relative:
            columns["repeats to failure"] = [1 / each if each else None for each in self.damage]
        rows = zip(self.models, *columns.values(), strict=True)
        return Listing("Channels", list(columns), [row for model, *row in rows if model])

    def as_json(self) -> dict[str, Any]:
        """Return the same as fields, whose lists follow `channels`."""
        found: dict[str, Any] = {
            "channels": self.names,
            "units": self.units,
            "counted": list(map(bool, self.models)),
        }
        for key, figures in {"cycles": self.cycles, "damage": self.damage}.items():
            found[key] = [model and each for model, each in zip(self.models, figures, strict=True)]
        found["relative"] = self._is_relative
        loads = {"equivalent_load": self._loads, "equivalent_cycles": self._reference}
        return found | (loads if self._is_relative else {})


def scaled_units(units: Iterable[str], factors: Iterable[float]) -> list[str]:
    """Return the units of channels that are counted times their `factors`."""
    pairs = zip(units, factors, strict=True)
    return [f"{factor:g} x {unit}" if unit and factor != 1 else unit for unit, factor in pairs]


def gated(cycles: Any, model: DamageModel | None) -> Any:
    """Return the cycles that pass a model's gate."""
    return cycles[cycles["range"] >= model.gate] if model and model.gate else cycles


def cycle_columns(channels: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return a row for each cycle of the named tables."""
    return _stacked(
        [(name, {key: table[key] for key in table.dtype.names}) for name, table in channels]
    )


def matrix_columns(
    channels: Iterable[tuple[str, Any]], bins: int, width: float | None
) -> dict[str, Any]:
    """Return a row for each bin that holds cycles. Edges are multiples of any `width`."""

    def edges(values: FloatArray, width: float) -> FloatArray:
        values = np.nan_to_num(values)  # a table of cycles may have no means
        low, high = (
            np.floor(values.min(initial=0) / width) - 1,
            np.floor(values.max(initial=0) / width) + 1,
        )
        if not high - low <= MAX_BINS:
            raise ValueError(f"--bin-width {width:g} gives over {MAX_BINS:,} bins")
        return np.arange(low, high + 1) * width

    parts = []
    for name, table in channels:
        chosen = (edges(table["range"], width), edges(table["mean"], width)) if width else bins
        counts, ranges, means = fatigue.rainflow_matrix(table, chosen)
        row, column = np.nonzero(counts)
        cells = {"range_from": ranges[row], "range_to": ranges[row + 1]}
        cells |= {"mean_from": means[column], "mean_to": means[column + 1]}
        parts.append((name, cells | {"count": counts[row, column]}))
    return _stacked(parts)


def _stacked(parts: list[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    names = np.repeat(
        np.array([name for name, _ in parts], object), [len(cells["count"]) for _, cells in parts]
    )
    return {"channel": names} | {
        key: np.concatenate([cells[key] for _, cells in parts]) for key in parts[0][1]
    }
