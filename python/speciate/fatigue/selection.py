"""Selection of the fewest windows that hold a target fraction of every channel's damage.

This covering problem is solved by Lagrangian relaxation. Each channel's damage gets a multiplier,
the Rust core finds the best windows for those multipliers, and the multipliers are adjusted until
every channel just meets its target.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray

_MIN_STEP = 0.02  # A smaller step in a log multiplier hardly changes the length that is kept.
_MAX_SHIFT = 60.0  # The search for a bracket gives up at this shift of the log multipliers.
_MAX_SPREAD = 6  # between the log multipliers, so that a low one can quickly rise again
_MAX_BALANCING_ROUNDS = 40


class WindowChoice(NamedTuple):
    """A mask of the windows to keep, and the fraction of each channel's damage that is in them."""

    keep: NDArray[np.bool]
    fractions: FloatArray


class WindowSelector:
    """Chooses windows for successive targets. Each choice starts from the last multipliers."""

    def __init__(self, fractions: FloatArray, join_cost: float) -> None:
        """Take each window's fraction of each channel's damage, and a cut's cost in windows."""
        self._fractions = fractions
        self._join_cost = join_cost
        n_channels, n_windows = fractions.shape
        # A window is worth keeping if sum(Lagrange multiplier * fraction) > 1. The starting values
        # favour windows with over a fifth of the mean damage.
        self._log_multipliers = np.full(n_channels, np.log(5 * n_windows / n_channels))
        self._first_step = 1.0  # of the search for the log multipliers

    def choose(self, targets: FloatArray) -> WindowChoice:
        """Return windows that hold at least the target fraction of each channel's damage."""
        if len(targets) > 1:
            self._balance_multipliers(targets)
        too_few, enough = self._bracket_targets(targets)
        self._first_step = 4 * _MIN_STEP  # Later targets are close to this one.
        return self._add_needed_windows(too_few, enough, targets)

    @property
    def limiting_row(self) -> int:
        """The channel (row) with the largest multiplier, whose target costs the most length."""
        return int(self._log_multipliers.argmax())

    def _select(self, log_multipliers: FloatArray) -> WindowChoice:
        """Return the windows that maximise sum(multiplier * damage fraction) - length."""
        return WindowChoice(*core.select(self._fractions, np.exp(log_multipliers), self._join_cost))

    def _balance_multipliers(self, targets: FloatArray) -> None:
        """Adjust each channel's Lagrange multiplier until about its target of damage is kept."""
        steps = np.full(len(targets), self._first_step / 2)
        last_direction = np.zeros(len(targets))
        for _ in range(_MAX_BALANCING_ROUNDS):
            direction = np.sign(targets - self._select(self._log_multipliers).fractions)
            # A larger multiplier keeps more. Halve a step that overshot, and grow the others.
            steps = np.minimum(steps * np.where(direction * last_direction < 0, 0.5, 1.2), 1)
            floor = self._log_multipliers.max() - _MAX_SPREAD  # for channels met by others' windows
            self._log_multipliers = np.maximum(self._log_multipliers + direction * steps, floor)
            last_direction = direction
            if np.all((steps < _MIN_STEP) | (self._log_multipliers == floor)):
                break

    def _bracket_targets(self, targets: FloatArray) -> tuple[WindowChoice, WindowChoice]:
        """Return two similar sets of windows to keep: one misses a damage target, one meets all.

        Larger Lagrange multipliers keep more windows. Their logs are shifted together, by doubling
        steps and then bisection. If no bracket is found, the last set is returned twice.
        """
        too_few = enough = None
        low = high = shift = 0.0
        step = self._first_step
        while True:
            choice = self._select(self._log_multipliers + shift)
            meets_targets = np.all(choice.fractions >= targets)
            if meets_targets:
                high, enough = shift, choice
            else:
                low, too_few = shift, choice
            if too_few is not None and enough is not None:
                shift = (low + high) / 2
                if high - low <= 4 * _MIN_STEP:
                    self._log_multipliers += shift
                    return too_few, enough
            elif abs(shift) > _MAX_SHIFT:
                return choice, choice
            else:
                shift += -step if meets_targets else step
                step *= 2

    def _add_needed_windows(
        self, too_few: WindowChoice, enough: WindowChoice, targets: FloatArray
    ) -> WindowChoice:
        """Add windows of `enough` to `too_few`, in time order, until it meets the `targets`.

        A target is the fraction of a channel's damage to keep. The two choices differ in windows of
        about equal worth, which in a stationary record are nearly all windows.
        """
        extra = np.flatnonzero(enough.keep & ~too_few.keep)
        if not len(extra):
            return enough
        cumulative = too_few.fractions[:, None] + np.cumsum(self._fractions[:, extra], axis=1)
        last = min(int((cumulative < targets[:, None]).any(axis=0).sum()), len(extra) - 1)
        too_few.keep[extra[: last + 1]] = True
        return WindowChoice(too_few.keep, cumulative[:, last])
