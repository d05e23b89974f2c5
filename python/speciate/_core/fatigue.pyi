from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Model",
    "find_spikes",
    "join",
    "peak_valley",
    "rainflow",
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
    knee_range: float,
    knee_damage: float,
    slope: float,
    lower_slope: float,
    ultimate: float,
    zero: float,
) -> Model: ...
def strain_life(
    constants: Sequence[float], correction: str | None, unit: float, zero: float
) -> Model: ...
def rainflow(record: _Floats, repeat: bool) -> list[NDArray[np.uint64]]: ...
def segment_damage(
    record: _Floats, models: Sequence[Model], repeat: bool, boundaries: _Indices
) -> _Floats: ...
def segment_statistics(record: _Floats, boundaries: _Indices) -> _Floats: ...
def peak_valley(record: _Floats, n_segments: int, min_length: int) -> _Indices: ...
def find_spikes(channel: _Floats, least_leap: float) -> _Indices: ...
def select(
    damages: _Floats, prices: _Floats, join_cost: float
) -> tuple[NDArray[np.bool], _Floats]: ...
def join(record: _Floats, pieces: _Indices, limits: _Floats) -> tuple[_Floats, _Indices]: ...
