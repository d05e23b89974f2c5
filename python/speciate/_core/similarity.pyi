from typing import Literal

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray

__all__ = ["drop_out", "intervals", "n_pairs", "pairwise", "radii"]

def n_pairs(n_candidates: int) -> int: ...
def radii(population: FloatArray, reference: FloatArray) -> FloatArray: ...
def pairwise(
    population: FloatArray,
    reference: FloatArray,
    measure: Literal["distance", "angle", "sub_objective"],
    out: FloatArray,
    n_threads: int | None,
) -> None: ...
def intervals(
    population: FloatArray, reference: FloatArray, z: float, as_printed: bool, n_threads: int | None
) -> tuple[list[tuple[int, float, float, float]], float]: ...
def drop_out(
    population: FloatArray,
    reference: FloatArray,
    z: float,
    max_survivors: int | None,
    keep_nearer: bool,
    as_printed: bool,
    n_threads: int | None,
) -> tuple[NDArray[np.int64], float]: ...
