from collections.abc import Callable, Sequence
from typing import Self, final

from speciate._validation import FloatArray

__all__ = ["Engine"]

@final
class Engine:
    def __new__(
        cls,
        levels: Sequence[int],
        groups: Sequence[tuple[int, int]],
        seed: int,
        start: Sequence[float] | None,
        population: tuple[int, int],
        noisy: bool,
        stop: tuple[float, float, int] | None,
    ) -> Self: ...
    def propose(
        self, ticket: int, z: float, margins: Callable[[FloatArray], list[float]] | None
    ) -> FloatArray: ...
    def observe(
        self,
        ticket: int | None,
        x: FloatArray,
        value: float,
        residuals: FloatArray | None,
        spent: bool,
    ) -> int: ...
    def take_generations(self) -> list[tuple[int, int]]: ...
    def converged(self) -> bool: ...
    def remaining_gain(self, quantile: float) -> float | None: ...
    def best_mean(self) -> tuple[int, float, float, list[float]] | None: ...
    def jacobian(self, index: int, spacing: float) -> tuple[FloatArray, FloatArray] | None: ...
