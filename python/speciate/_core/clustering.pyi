from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Doubles: TypeAlias = NDArray[np.float64]
_Floats: TypeAlias = NDArray[np.floating[Any]]
_Rows: TypeAlias = _Floats | tuple[_Floats, NDArray[np.int32], NDArray[np.int64]]
_Pairing: TypeAlias = tuple[_Rows, _Doubles, _Doubles, _Doubles]

def population_inertia(
    data: _Floats, weights: _Doubles | None, population: _Floats, n_threads: int | None
) -> _Doubles: ...
def column_statistics(
    rows: _Floats, weights: _Doubles | None, n_threads: int | None
) -> tuple[float, _Doubles, _Doubles, _Doubles, _Doubles]: ...
def assign(
    pairing: _Pairing,
    weights: _Doubles | None,
    labels: NDArray[np.int32],
    with_means: bool,
    n_threads: int | None,
) -> tuple[_Doubles, _Doubles, _Doubles, NDArray[np.uintp], _Doubles]: ...
def transform(pairing: _Pairing, unit: float, output: _Floats, n_threads: int | None) -> bool: ...
