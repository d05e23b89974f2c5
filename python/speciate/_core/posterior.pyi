from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

from speciate._core.optimization import Grid
from speciate._validation import FloatArray

__all__ = ["Sampler"]

_Points: TypeAlias = list[list[float]]

@final
class Sampler:
    def __new__(
        cls,
        grid: Grid,
        scales: Sequence[tuple[float, float]],
        groups: Sequence[tuple[Sequence[Sequence[int]], float]],
        noise: tuple[bool, bool, bool],
        depths: Sequence[float],
        seed: int,
        is_feasible: Callable[[FloatArray], bool] | None,
    ) -> Self: ...
    def update(self, results: Sequence[tuple[FloatArray, Any]], n_tests: int) -> None: ...
    def is_confirmed(self) -> bool: ...
    def propose(self, count: int) -> _Points: ...
    def draws(self) -> _Points: ...
    def profile(self, directions: _Points, depths: Sequence[float]) -> _Points: ...
    def smoother(self, points: _Points) -> FloatArray: ...
    def draw_noise(self, points: _Points) -> list[list[tuple[float, float]]]: ...
