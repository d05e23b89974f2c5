"""A fit's Jacobian: from the surrogate if that is reliable, and else by finite differences."""

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import (
    FIRST_STEP,
    MAX_STEP,
    NEAR_MINIMUM_OFFSET,
    TARGET_CHANGE,
    FiniteDifferences,
    Jacobian,
    Reference,
    has_stalled,
    surrogate_jacobian,
)
from speciate.optimization.history import Evaluation
from speciate.optimization.methods.base import Setup, Status

# A Jacobian stays valid for a later best point within SAME_POINT of each parameter's magnitude, or
# within NEAR_POINT if the cost is still above SAME_COST of what it was.
SAME_POINT = 1e-5
NEAR_POINT = 1e-3
SAME_COST = 0.98
# It also stays valid within SMALL_MOVE, if that move is a small part of a standard error.
SMALL_MOVE = 0.05


class JacobianTracker:
    """Keeps a reliable Jacobian at the best point, once the search has converged there."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._history, self._space = setup, setup.history, setup.options.space
        self._point: Evaluation | None = None
        self._jacobian: Jacobian | None = None
        self._differences: FiniteDifferences | None = None
        # A Gauss-Newton step that tests the convergence, and its ticket once it is proposed.
        self._newton_point: FloatArray | None = None
        self._newton_ticket: int | None = None
        # The best point may alternate between equal minima, so updates back off exponentially.
        self._next_update = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether finite differences or a Gauss-Newton step are being evaluated."""
        if self._newton_point is not None or self._newton_ticket is not None:
            return True
        return self._differences is not None and not self._differences.is_finished

    def update(self, status: Status, n_left: float) -> None:
        """Compute a new Jacobian if one is due, with `n_left` evaluations of the budget left."""
        best, axes = self._history.best, list(self._space.free_reals.values())
        n_spent = len(self._history.evaluations)
        is_due = status.meets_stop or (status.is_minimum and n_spent >= self._next_update)
        is_budget_ending = n_left in (2 * len(axes), 4 * len(axes)) and n_spent >= 4 * n_left
        if best is None or not (is_due or is_budget_ending) or self.is_busy:
            return
        if not 0 < len(axes) < best.outcome.residuals.size or self._is_valid_at(best):
            return
        index = self._history.archive.best()
        assert index is not None
        jacobian, is_reliable = surrogate_jacobian(self._history, index)
        is_stalled = False
        if not (status.meets_stop or status.is_minimum):
            # The last evaluations go to differences only if the fit is near its minimum.
            is_stalled = has_stalled(self._history)
            is_near = jacobian and jacobian.relative_offset(self._space, best.row) <= 1
            if is_reliable or not (is_stalled or (is_near and n_left == 2 * len(axes))):
                return
        elif jacobian and jacobian.is_negligible.any():
            is_reliable = False  # The point may be on a plateau, and long differences can leave it.
        self._point, self._next_update = best, 1.5 * n_spent
        self._accept(jacobian if is_reliable else None)
        if not is_reliable:
            centre = self._space.to_unit(best.row)
            reference = Reference.at(self._history, best.outcome.residuals)
            steps = FIRST_STEP * self._scales(centre)[axes]
            if is_stalled and jacobian:
                # A search stalls where a solver's error hides small changes, so use large ones.
                slopes = np.maximum(np.linalg.norm(jacobian.matrix, axis=0), 1e-300)
                change = TARGET_CHANGE * np.linalg.norm(reference.residuals)
                steps = np.clip(change / slopes, steps, MAX_STEP)
            first_steps = dict(zip(axes, steps.tolist(), strict=True))
            self._differences = FiniteDifferences(centre, reference, first_steps, self._is_feasible)

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next finite-difference point or Gauss-Newton step, or None."""
        if self._newton_point is not None:
            point, self._newton_point, self._newton_ticket = self._newton_point, None, ticket
            return point
        return self._differences.propose(ticket) if self._differences else None

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        """Record a result, if it is that of a finite-difference point."""
        if ticket == self._newton_ticket:
            self._newton_ticket = None
        if self._differences:
            self._differences.observe(ticket, evaluation.outcome.residuals)
            if self._differences.is_finished:
                self._accept(self._differences.jacobian())

    def jacobian(self) -> Jacobian | None:
        """Return the Jacobian at the best point, if a reliable one is known."""
        best = self._history.best
        if best is None or not self._is_valid_at(best):
            return None
        # The budget may have ended while some differences were being measured again.
        return self._differences.jacobian() if self._differences else self._jacobian

    def _accept(self, jacobian: Jacobian | None) -> None:
        """Keep a new Jacobian, and plan a Gauss-Newton step if it shows that the fit can improve.

        In a very narrow valley, differences see a slope that the surrogate cannot.
        """
        self._jacobian, self._differences = jacobian, None
        assert self._point is not None
        row = self._point.row
        if jacobian and jacobian.relative_offset(self._space, row) > NEAR_MINIMUM_OFFSET:
            unit = self._space.to_unit(row).copy()
            unit[list(self._space.free_reals.values())] += jacobian.gauss_newton_step(
                self._space, row
            )
            if np.isfinite(unit).all() and self._is_feasible(unit):
                self._newton_point = unit

    def _is_valid_at(self, best: Evaluation) -> bool:
        if self._point is None:
            return False
        old, new = self._space.to_unit(self._point.row), self._space.to_unit(best.row)
        has_same_cost = best.outcome.value >= SAME_COST * self._point.outcome.value
        is_near = np.abs(new - old) <= (NEAR_POINT if has_same_cost else SAME_POINT) * self._scales(
            old
        )
        if has_same_cost and self._jacobian:
            change = self._jacobian.matrix @ (new - old)[list(self._space.free_reals.values())]
            variance = 2 * best.outcome.value / best.outcome.residuals.size
            is_small = np.all(np.abs(new - old) <= SMALL_MOVE * self._scales(old))
            if is_small and change @ change <= NEAR_MINIMUM_OFFSET**2 * variance:
                return True
            # The best point drifts along the parameters that the data do not determine.
            is_near[list(self._space.free_reals.values())] |= self._jacobian.is_undetermined
        return bool(is_near.all())

    def _scales(self, unit: FloatArray) -> FloatArray:
        # Near zero, use the axis's typical scale in place of the parameter's magnitude.
        return np.where(
            np.abs(unit) > 1e-9 * self._setup.typical, np.abs(unit), self._setup.typical
        )

    def _is_feasible(self, unit: FloatArray) -> bool:
        is_inside = np.array_equal(self._space.grid.snap(unit), unit)
        return is_inside and not self._setup.constraints.violation(self._space.from_unit(unit))
