"""The fewest windows that hold a wanted share of every channel's damage.

This covering problem is relaxed in Lagrange's way. Each channel's damage gets a price, the core
finds the best windows at those prices, and the prices move until every channel just has its share.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray

# Prices are logarithms throughout. Steps smaller than this change the length by too little to see.
_FINEST_STEP = 0.02
_PRICE_LIMIT = 60.0
_BALANCING_ROUNDS = 40


class _Choice(NamedTuple):
    keep: NDArray[np.bool]
    shares: FloatArray


class Selector:
    """Chooses windows for one set of goals after another, starting from the last prices."""

    def __init__(self, shares: FloatArray, join_cost: float) -> None:
        """Take each channel's (row's) shares of damage by window, and a gap's cost in windows."""
        self._shares = shares
        self._join_cost = join_cost
        n_channels, n_windows = shares.shape
        self._prices = np.full(n_channels, np.log(5 * n_windows / n_channels))
        self._first_step = 1.0

    def choose(self, goals: FloatArray) -> tuple[NDArray[np.bool], FloatArray]:
        """Return which windows to keep, and each channel's share in them."""
        if len(goals) > 1:
            self._balance(goals)
        short, enough = self._bracket(goals)
        self._first_step = 4 * _FINEST_STEP
        return self._between(short, enough, goals)

    @property
    def dearest(self) -> int:
        """The row whose goal costs the most length."""
        return int(self._prices.argmax())

    def _at(self, prices: FloatArray) -> _Choice:
        return _Choice(*core.select(self._shares, np.exp(prices), self._join_cost))

    def _balance(self, goals: FloatArray) -> None:
        """Move each channel's own price, by a step that halves whenever it overshoots."""
        steps = np.full(len(goals), self._first_step / 2)
        last = np.zeros(len(goals))
        for _ in range(_BALANCING_ROUNDS):
            direction = np.sign(goals - self._at(self._prices).shares)
            steps = np.minimum(steps * np.where(direction * last < 0, 0.5, 1.2), 1)
            # A channel that the others carry along is worth nothing, but must be able to recover.
            floor = self._prices.max() - 6
            self._prices = np.maximum(self._prices + direction * steps, floor)
            last = direction
            if np.all((steps < _FINEST_STEP) | (self._prices == floor)):
                break

    def _bracket(self, goals: FloatArray) -> tuple[_Choice, _Choice]:
        """Move all prices together, to two close levels of which only the higher is enough."""
        ends: dict[bool, tuple[float, _Choice]] = {}
        level, step = 0.0, self._first_step
        while True:
            choice = self._at(self._prices + level)
            met = bool(np.all(choice.shares >= goals))
            ends[met] = level, choice
            if len(ends) == 2:
                (low, short), (high, enough) = ends[False], ends[True]
                level = (low + high) / 2
                if high - low <= 4 * _FINEST_STEP:
                    self._prices += level
                    return short, enough
            elif abs(level) > _PRICE_LIMIT:
                return choice, choice
            else:
                level += -step if met else step
                step *= 2

    def _between(self, short: _Choice, enough: _Choice, goals: FloatArray) -> _Choice:
        """Add to `short` only as many of the further windows of `enough` as the goals need.

        Those windows are about equally good, and in a steady record they are nearly all of it.
        """
        further = np.flatnonzero(enough.keep & ~short.keep)
        if not len(further):
            return enough
        running = short.shares[:, None] + np.cumsum(self._shares[:, further], axis=1)
        last = min(int((running < goals[:, None]).any(axis=0).sum()), len(further) - 1)
        short.keep[further[: last + 1]] = True
        return _Choice(short.keep, running[:, last])
