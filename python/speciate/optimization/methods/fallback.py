"""Finding a new feasible point, when a search keeps proposing known or infeasible ones."""

from collections.abc import Callable, Iterator

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.space import Row, Space

# A finite space up to this size is enumerated, which shows when it is exhausted.
MAX_ENUMERATED_POINTS = 100_000
# The numbers of uniform samples before and after the random walks.
FIRST_DRAWS = 30
LAST_DRAWS = 10_000
MAX_WALKS = 5_000
MAX_DESCENT_STEPS = 1_000
# A move of the real parameters is shortened by these factors, until it is feasible.
STEP_FRACTIONS = 0.3 ** np.arange(20)


class Fallback:
    """Tries uniform samples, then random walks from feasible points or a descent to one."""

    def __init__(
        self, space: Space, violation: Callable[[Row], float], seed: int, noisy: bool
    ) -> None:
        self._space, self._violation = space, violation
        self._random = np.random.default_rng([seed, 1])
        self.is_exhaustive = space.size <= MAX_ENUMERATED_POINTS and not noisy
        """Whether running out of candidates proves that no point is left."""
        self._unvisited: list[Row] | None = None
        self._is_real = np.array(space.levels) == 0

    def find(
        self, feasible: list[Row], best: Row | None, is_new: Callable[[Row], bool]
    ) -> Row | None:
        """Return a new point. If little of the box is feasible, it lies near `feasible` ones."""
        candidates = filter(is_new, self._candidates(feasible, best))
        return next((row for row in candidates if not self._violation(row)), None)

    def _candidates(self, feasible: list[Row], best: Row | None) -> Iterator[Row]:
        if self.is_exhaustive:
            yield from self._enumerate()
            return
        yield from self._uniform(FIRST_DRAWS)
        for _ in range(MAX_WALKS if feasible else 0):
            start, first, second = (
                feasible[index] for index in self._random.integers(len(feasible), size=3)
            )
            if best is not None and self._random.random() < 0.5:
                start = best
            yield from self._moves(start, first, second)
        if not feasible:
            yield self._descend()
        yield from self._uniform(LAST_DRAWS)

    def _descend(self) -> Row:
        """Minimise the constraint violation by a random local search from a random point."""
        row = next(self._uniform(1))
        least = self._violation(row)
        for _ in range(MAX_DESCENT_STEPS):
            if not least:
                break
            for other in self._moves(row, *self._uniform(2)):
                if (violation := self._violation(other)) <= least:
                    row, least = other, violation
                    break
        return row

    def _moves(self, start: Row, first: Row, second: Row) -> Iterator[Row]:
        unit = self._space.to_unit(start)
        if self._is_real[self._random.integers(len(unit))]:
            yield from self._real_moves(unit, first, second)
        else:
            yield self._discrete_move(unit)

    def _enumerate(self) -> Iterator[Row]:
        if self._unvisited is None:
            rows = self._space.all_rows()
            self._unvisited = [rows[index] for index in self._random.permutation(len(rows))]
        while self._unvisited:
            yield self._unvisited.pop()

    def _uniform(self, count: int) -> Iterator[Row]:
        for _ in range(count):
            yield self._space.from_unit(self._random_unit())

    def _random_unit(self) -> FloatArray:
        return self._space.corner + self._random.random(self._space.dimension)

    def _real_moves(self, unit: FloatArray, first: Row, second: Row) -> Iterator[Row]:
        """Move the reals towards a random point, or along the difference of two feasible points.

        The second kind of move follows a narrow feasible region, and can double its known length.
        """
        move = self._space.to_unit(second) - self._space.to_unit(first)
        if first == second or self._random.random() < 0.5:
            move = self._random_unit() - unit
        move *= self._is_real * self._random.uniform(0.5, 1.5)
        for fraction in STEP_FRACTIONS:
            yield self._space.from_unit(unit + fraction * move)

    def _discrete_move(self, unit: FloatArray) -> Row:
        """Change one discrete coordinate, swap two, or move a few up and down by a step."""
        axes = self._random.permutation(np.flatnonzero(~self._is_real))
        kind = self._random.integers(3)
        if kind == 0:
            unit[axes[0]] = self._random_unit()[axes[0]]
        elif kind == 1:
            unit[axes[:2]] = unit[axes[:2][::-1]]
        else:
            axes = axes[: self._random.integers(1, 5)]
            steps = self._random.choice([-1, 1], len(axes))
            unit[axes] += steps / np.array(self._space.levels)[axes]
        return self._space.from_unit(unit)
