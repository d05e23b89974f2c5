from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Model",
    "cycle_damage",
    "displacement",
    "exposures",
    "find_spikes",
    "join",
    "peak_valley",
    "rainflow",
    "response",
    "segment_damage",
    "segment_statistics",
    "select",
    "strain_life",
    "stress_life",
]

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.uintp]

@final
class Model: ...

def stress_life(
    knee: Sequence[float],
    slopes: Sequence[float],
    cutoff_range: float,
    ultimate: float,
    zero: float,
    gate: float,
) -> Model: ...
def strain_life(
    constants: Sequence[float], correction: str | None, unit: float, zero: float, gate: float
) -> Model: ...
def cycle_damage(model: Model, ranges: _Floats, means: _Floats) -> _Floats: ...
def displacement(channel: _Floats, mean: float, cutoff: float) -> _Floats: ...
def exposures(
    playing: tuple[_Floats, _Floats],
    level: Sequence[float],
    frequencies: _Floats,
    damping: float,
    power: int,
    boundaries: _Indices,
) -> _Floats: ...
def rainflow(
    record: _Floats, repeat: bool
) -> list[tuple[NDArray[np.uint64], tuple[float, float]]]: ...
def response(channel: _Floats, mean: float, oscillator: tuple[float, float]) -> _Floats: ...
def segment_damage(
    record: _Floats, models: Sequence[Model], repeat: bool, boundaries: _Indices
) -> _Floats: ...
def segment_statistics(record: _Floats, boundaries: _Indices) -> _Floats: ...
def peak_valley(record: _Floats, n_segments: int, min_length: int) -> _Indices: ...
def find_spikes(channel: _Floats, least_leap: float) -> _Indices: ...
def select(
    damages: _Floats, prices: _Floats, join_cost: float
) -> tuple[NDArray[np.bool], _Floats]: ...
def join(
    record: _Floats,
    pieces: _Indices,
    least: _Indices,
    roughness: Sequence[Sequence[Sequence[float]]],
    motions: Sequence[tuple[_Floats, float, Sequence[float]] | None],
) -> tuple[_Floats, _Indices]: ...
