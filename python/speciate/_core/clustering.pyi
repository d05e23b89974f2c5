from collections.abc import Iterable
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Population",
    "assign",
    "column_statistics",
    "divide_rows",
    "draw_sample",
    "finish_with_size_limits",
    "label",
    "population_inertia",
    "row_norms",
    "silhouettes",
    "time_off_span",
    "to_float32",
    "transform",
]

_Doubles: TypeAlias = NDArray[np.float64]
_Floats: TypeAlias = NDArray[np.floating[Any]]
# A dense array, or the (data, indices, indptr) of a CSR matrix.
_Rows: TypeAlias = _Floats | tuple[_Floats, NDArray[np.int32], NDArray[np.int64]]
# (rows, weights, column factors, size limits of shape (k, 2), whether centres have length 1)
_SizedProblem: TypeAlias = tuple[_Floats, _Doubles | None, _Doubles, _Doubles, bool]
# (k, population size, seed, initial centres, time limit in seconds, n_threads)
_PopulationSettings: TypeAlias = tuple[int, int, int, _Doubles | None, float | None, int | None]
# (rows, centres, origin of the scaling, column factors of the scaling)
_RowsAndCentres: TypeAlias = tuple[_Rows, _Doubles, _Doubles, _Doubles]

def to_float32(
    stored: NDArray[Any], output: NDArray[np.float32], n_threads: int | None
) -> None: ...
def row_norms(rows: _Floats, n_threads: int | None) -> _Doubles: ...
def divide_rows(
    rows: _Floats, divisors: _Doubles, output: _Floats, n_threads: int | None
) -> None: ...
def time_off_span(keep_measuring: bool) -> float: ...
def population_inertia(
    data: _Floats, weights: _Doubles | None, population: _Floats, n_threads: int | None
) -> _Doubles: ...
def column_statistics(
    rows: _Floats, weights: _Doubles | None, n_threads: int | None
) -> tuple[float, bool, list[_Doubles]]: ...
def assign(
    rows_and_centres: _RowsAndCentres,
    weights: _Doubles | None,
    labels: NDArray[np.int32],
    with_means: bool,
    skip_missing: bool,
    n_threads: int | None,
) -> tuple[_Doubles, _Doubles, _Doubles, NDArray[np.uintp], _Doubles, _Doubles]: ...
def label(
    rows_and_centres: _RowsAndCentres,
    labels: NDArray[np.int32],
    squares: _Doubles,
    n_threads: int | None,
) -> bool: ...
def transform(
    rows_and_centres: _RowsAndCentres, unit: float, output: _Floats, n_threads: int | None
) -> bool: ...
def silhouettes(
    rows: _Rows,
    n_columns: int,
    weights: _Doubles,
    labels: NDArray[np.uint32],
    scored: NDArray[np.uintp],
    n_threads: int | None,
) -> _Doubles: ...
def draw_sample(
    n_rows: int,
    weights: _Doubles | None,
    importance: tuple[_RowsAndCentres, _Doubles, float] | None,
    settings: tuple[int, int, float],
    n_threads: int | None,
) -> tuple[NDArray[np.uintp], _Doubles, _Doubles]: ...

@final
class Population:
    def __new__(
        cls, rows: _Floats, weights: _Doubles | None, factor: _Doubles, start: _PopulationSettings
    ) -> Self: ...
    @staticmethod
    def wide(
        blocks: Iterable[_Rows],
        weights: _Doubles | None,
        origin: _Doubles | None,
        factor: _Doubles,
        start: _PopulationSettings,
    ) -> Population: ...
    @staticmethod
    def sized(problem: _SizedProblem, start: _PopulationSettings) -> Population: ...
    @property
    def is_wide(self) -> bool: ...
    def breed(self, work: int, seconds: float | None) -> None: ...
    def renew(self, keep: int, size: int, seconds: float | None) -> None: ...
    def extend(self, k: int) -> None: ...
    def polish(self, seconds: float | None) -> None: ...
    def best_inertia(self) -> float: ...
    def best_centres(self) -> _Doubles: ...
    def effort(self) -> tuple[int, int]: ...  # (children created, estimated CPU cycles)
    def needs_more_precision(self) -> bool: ...  # whether rounding error hides the inertia
    def n_points(self) -> int: ...  # the number of rows; duplicates may count as one

def finish_with_size_limits(
    problem: _SizedProblem,
    centres: _Doubles,
    convergence: tuple[float, int],
    seconds: float | None,
    n_threads: int | None,
) -> tuple[NDArray[np.int32], _Doubles, float] | None: ...
