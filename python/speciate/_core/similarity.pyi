from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["drop_out", "intervals", "n_pairs", "pairwise", "radii"]

_Floats: TypeAlias = NDArray[np.float64]

def n_pairs(n_candidates: int) -> int: ...
def radii(population: _Floats, reference: _Floats) -> _Floats: ...
def pairwise(
    population: _Floats,
    reference: _Floats,
    measure: Literal["distance", "angle", "sub_objective"],
    out: _Floats,
    n_threads: int | None,
) -> None: ...
def intervals(
    population: _Floats, reference: _Floats, z: float, as_printed: bool, n_threads: int | None
) -> tuple[list[tuple[int, float, float, float]], float]: ...
def drop_out(
    population: _Floats,
    reference: _Floats,
    z: float,
    survivors: int | None,
    keep_nearer: bool,
    as_printed: bool,
    n_threads: int | None,
) -> tuple[NDArray[np.int64], float]: ...
