from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "DamageModel",
    "cycle_damage",
    "displacement",
    "find_spikes",
    "join",
    "peak_valley",
    "rainflow",
    "response_moments",
    "sdof_response",
    "segment_damage",
    "segment_statistics",
    "select",
    "strain_life",
    "stress_life",
]

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.uintp]
# A channel's displacement, the maximum correction to a sample, and the channel's extremes.
_DisplacementBlend: TypeAlias = tuple[_Floats, float, Sequence[float]]

@final
class DamageModel: ...

def stress_life(
    knee: Sequence[float],
    slopes: Sequence[float],
    cutoff_range: float,
    ultimate_strength: float,
    zero: float,
    gate: float,
) -> DamageModel: ...
def strain_life(
    constants: Sequence[float],
    correction: str | None,
    strain_per_unit: float,
    zero: float,
    gate: float,
) -> DamageModel: ...
def cycle_damage(model: DamageModel, ranges: _Floats, means: _Floats) -> _Floats: ...
def displacement(channel: _Floats, mean: float, cutoff: float) -> _Floats: ...
def response_moments(
    excitation: tuple[_Floats, _Floats],
    normalisation: Sequence[float],
    frequencies: _Floats,
    damping: float,
    order: int,
    boundaries: _Indices,
) -> _Floats: ...
def rainflow(
    record: _Floats, repeat: bool
) -> list[tuple[NDArray[np.uint64], tuple[float, float]]]: ...
def sdof_response(channel: _Floats, mean: float, frequency: float, damping: float) -> _Floats: ...
def segment_damage(
    record: _Floats, models: Sequence[DamageModel], repeat: bool, boundaries: _Indices
) -> _Floats: ...
def segment_statistics(record: _Floats, boundaries: _Indices) -> _Floats: ...
def peak_valley(record: _Floats, n_segments: int, min_length: int) -> _Indices: ...
def find_spikes(channel: _Floats, threshold: float) -> _Indices: ...
def select(
    damages: _Floats, multipliers: _Floats, join_cost: float
) -> tuple[NDArray[np.bool], _Floats]: ...
def join(
    record: _Floats,
    pieces: _Indices,
    min_lengths: _Indices,
    roughness_limits: Sequence[Sequence[float]],
    displacement_blends: Sequence[_DisplacementBlend | None],
) -> tuple[_Floats, _Indices]: ...
