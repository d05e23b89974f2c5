"""The tables of `speciate fatigue` that a single record and a duty cycle have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate import fatigue
from speciate._validation import FloatArray
from speciate.fatigue.cycles import MAX_BINS
from speciate.fatigue.models import DamageModel, describe_models
from speciate.report.listing import Listing

Cycles: TypeAlias = NDArray[np.void]  # one channel's cycles, as `fatigue.rainflow` returns them
Columns: TypeAlias = dict[str, NDArray[Any]]  # the columns of a table to be written, by name


@dataclass(frozen=True, eq=False)
class ChannelTotals:
    """Each channel's total cycle count and damage. A channel without a model is not counted."""

    names: Sequence[str]
    units: Sequence[str]
    models: Sequence[DamageModel | None]
    cycle_counts: Sequence[float]
    damage: FloatArray
    seconds: float | None  # the duration of the record or duty cycle, if it is known
    requested_cycles: float | None  # the value of --equivalent-cycles

    @property
    def _equivalent_cycles(self) -> float:
        return self.requested_cycles or self.seconds or 1e6  # one per second, or else a million

    @property
    def _is_relative(self) -> bool:
        return any(model and model.relative for model in self.models)

    @property
    def _equivalent_loads(self) -> list[float | None]:
        """Each channel's constant range that does its damage in `_equivalent_cycles` cycles.

        It is None unless the S-N curve has no reference point, so that N cycles do N * range**slope
        of damage (which is called relative).
        """
        return [
            float((damage / self._equivalent_cycles) ** (1 / model.slope))
            if isinstance(model, fatigue.StressLife) and model.relative
            else None
            for model, damage in zip(self.models, self.damage, strict=True)
        ]

    def model_summary(self) -> str:
        """Return sentences that name the damage model, and explain how to read its results."""
        model = f"Model: {describe_models(self.models)}."
        if not self._is_relative:
            return f"{model} Failure is predicted when the damage reaches 1."
        frequency = " (one per second)" if self.seconds and not self.requested_cycles else ""
        return (
            f"{model} The equivalent load is the constant range that does the same damage in "
            f"{self._equivalent_cycles:,.10g} cycles{frequency}. It compares records of the same "
            "channel, and does not predict a life."
        )

    def listing(self) -> Listing:
        """Return a table with a row per counted channel. Relative damage predicts no life."""
        columns: dict[str, Iterable[object]] = {"channel": self.names}
        if self._is_relative:
            columns["equivalent load"] = self._equivalent_loads
        columns["unit"] = self.units
        columns["cycles"] = [f"{count:,.1f}" for count in self.cycle_counts]
        if self._is_relative:
            columns["relative damage"] = self.damage
        else:
            columns["damage"] = self.damage
            columns["repeats to failure"] = [1 / total if total else None for total in self.damage]
        rows = zip(self.models, *columns.values(), strict=True)
        return Listing("Channels", list(columns), [row for model, *row in rows if model])

    def as_json(self) -> dict[str, object]:
        """Return the totals for `--json`. Each list has one entry per channel."""
        is_counted = list(map(bool, self.models))
        fields: dict[str, object] = {"channels": self.names, "units": self.units}
        fields["counted"] = is_counted
        for key, totals in ("cycles", self.cycle_counts), ("damage", self.damage):
            fields[key] = [totals[i] if is_counted[i] else None for i in range(len(totals))]
        fields["relative"] = self._is_relative
        if self._is_relative:
            fields["equivalent_load"] = self._equivalent_loads
            fields["equivalent_cycles"] = self._equivalent_cycles
        return fields


def apply_gate(cycles: Cycles, model: DamageModel | None) -> Cycles:
    """Return the cycles whose range is at least the model's gate (its noise threshold)."""
    return cycles[cycles["range"] >= model.gate] if model and model.gate else cycles


def matrix_columns(cycles: Cycles, n_bins: int, width: float | None) -> Columns:
    """Return a channel's rainflow matrix, a row per non-empty bin. `width` overrides `n_bins`."""
    bins: int | tuple[FloatArray, FloatArray] = n_bins
    if width:
        bins = _bin_edges(cycles["range"], width), _bin_edges(cycles["mean"], width)
    counts, range_edges, mean_edges = fatigue.rainflow_matrix(cycles, bins)
    row, column = np.nonzero(counts)
    table = {"range_from": range_edges[row], "range_to": range_edges[row + 1]}
    table |= {"mean_from": mean_edges[column], "mean_to": mean_edges[column + 1]}
    return table | {"count": counts[row, column]}


def _bin_edges(values: FloatArray, width: float) -> FloatArray:
    """Return consecutive multiples of `width` that cover 0 and `values`, with bins to spare."""
    values = np.nan_to_num(values)  # The means are NaN if a table of cycles gave none.
    low = np.floor(values.min(initial=0) / width) - 1
    high = np.floor(values.max(initial=0) / width) + 1
    if not high - low <= MAX_BINS:
        raise ValueError(f"--bin-width {width:g} gives over {MAX_BINS:,} bins. Use a larger width.")
    return np.arange(low, high + 1) * width
