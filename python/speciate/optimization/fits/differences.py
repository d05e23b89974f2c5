"""A Jacobian by finite differences, with two evaluations per axis and an adaptive step.

The two difference quotients of an axis give its derivative, and also an estimate of the error.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import MIN_SIGNAL_TO_ERROR, Jacobian

#: The first step, relative to the parameter's magnitude. It suits output with full precision.
FIRST_STEP = 1e-6
#: A derivative with a larger relative error is measured again, with another step.
MAX_RELATIVE_ERROR = 1e-3
#: The new step aims to change the residuals by this fraction of their norm. That is far above
#: the rounding of a simulator's output.
TARGET_CHANGE = 0.1
#: The longest step, in unit-box coordinates.
MAX_STEP = 0.05
MAX_ATTEMPTS = 3


@dataclass
class _JacobianColumn:
    """The state of the finite differences along one axis."""

    axis: int
    step: float
    n_attempts: int = 0
    changes: dict[float, FloatArray | None] = field(default_factory=dict)
    """The change of the residuals at each offset of this attempt, or None if that point failed."""
    derivative: FloatArray | None = None
    """The most accurate derivative so far. The two errors below belong to it."""
    error: FloatArray | None = None
    relative_error: float = np.inf


class FiniteDifferences:
    """Proposes points around `centre` in the unit box, and builds a Jacobian from the results."""

    def __init__(
        self,
        centre: FloatArray,
        residuals: FloatArray,
        sizes: dict[int, float],
        is_feasible: Callable[[FloatArray], bool],
    ) -> None:
        """`residuals` are those at `centre`. `sizes` maps each axis to its length scale."""
        self._centre, self._residuals, self._is_feasible = centre, residuals, is_feasible
        self._columns = [_JacobianColumn(axis, FIRST_STEP * size) for axis, size in sizes.items()]
        # A point is stored as its column and its offset from the centre.
        self._queue: list[tuple[_JacobianColumn, float]] = []
        self._pending: dict[int | None, tuple[_JacobianColumn, float]] = {}
        for column in self._columns:
            self._queue_attempt(column)

    @property
    def is_finished(self) -> bool:
        """Whether no point is left to propose, and no result is pending."""
        return not self._queue and not self._pending

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next point to evaluate, or None. Its result must come with this `ticket`."""
        if not self._queue:
            return None
        column, offset = self._pending[ticket] = self._queue.pop(0)
        return self._offset_point(column.axis, offset)

    def observe(self, ticket: int | None, residuals: FloatArray) -> None:
        """Record the residuals of a proposed point (empty if it failed). Ignore other tickets."""
        if ticket in self._pending:
            column, offset = self._pending.pop(ticket)
            column.changes[offset] = residuals - self._residuals if residuals.size else None
            if len(column.changes) == 2:
                self._finish_attempt(column)

    def jacobian(self) -> Jacobian | None:
        """Return the Jacobian, or None if any of its columns has not been measured."""
        if any(column.derivative is None for column in self._columns):
            return None
        matrix = np.array([column.derivative for column in self._columns]).T
        errors = np.array([column.error for column in self._columns])
        return Jacobian(matrix, errors @ errors.T, self._residuals, MIN_SIGNAL_TO_ERROR)

    def _offset_point(self, axis: int, offset: float) -> FloatArray:
        """Return the centre moved by `offset` along `axis`."""
        point = self._centre.copy()
        point[axis] += offset
        return point

    def _queue_attempt(self, column: _JacobianColumn) -> None:
        """Queue two points for a central difference, or else for a one-sided difference.

        A side is avoided if it is infeasible, or if it alone failed in the previous attempt.
        """
        failed_sides = {np.sign(step) for step, change in column.changes.items() if change is None}
        column.n_attempts += 1
        column.changes = {}
        for multiples in ((1, -1), (1, 2), (-1, -2)):
            offsets = [multiple * column.step for multiple in multiples]
            points = (self._offset_point(column.axis, offset) for offset in offsets)
            may_succeed = len(failed_sides) == 2 or failed_sides.isdisjoint(np.sign(offsets))
            if may_succeed and all(map(self._is_feasible, points)):
                self._queue += [(column, offset) for offset in offsets]
                return

    def _finish_attempt(self, column: _JacobianColumn) -> None:
        """Estimate the derivative from two results. If it is inaccurate, retry with a new step."""
        (a, change_a), (b, change_b) = column.changes.items()
        step_factor = 0.7  # This applies if a point failed.
        if change_a is not None and change_b is not None:
            # This is the slope at 0 of the parabola through the offsets 0, a and b.
            derivative = (b * change_a / a - a * change_b / b) / (b - a)
            error = (change_a / a - change_b / b) / 2
            norm = float(np.linalg.norm(derivative))
            relative_error = float(np.linalg.norm(error)) / norm if norm else 1e9
            if relative_error <= column.relative_error:
                column.derivative, column.error = derivative, error
                column.relative_error = relative_error
            if relative_error < MAX_RELATIVE_ERROR:
                return
            change = max(np.linalg.norm(change_a), np.linalg.norm(change_b))
            target = TARGET_CHANGE * float(np.linalg.norm(self._residuals))
            # After a large change the error is due to curvature, and otherwise to rounding.
            is_too_long = 0 < target < change
            step_factor = 0.01 if is_too_long else np.clip(target / (change or 1e-300), 30, 1e3)
        if column.n_attempts < MAX_ATTEMPTS:
            column.step = min(step_factor * column.step, MAX_STEP)
            self._queue_attempt(column)
