"""Spending a few evaluations on differences, where a fit's Jacobian is otherwise unsure."""

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import FiniteDifferences, Jacobian, surrogate_jacobian
from speciate.optimization.history import Evaluation
from speciate.optimization.methods.base import Setup

# A Jacobian serves a later best point that lies within the first share of each parameter's size,
# or within the second if the cost has hardly fallen.
SAME_POINT = 1e-5
NEAR_POINT = 1e-3
SAME_COST = 0.98


class JacobianKeeper:
    """Keeps a sure Jacobian at the best point, from when a search has converged there."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._history, self._space = setup, setup.history, setup.options.space
        self._point: Evaluation | None = None
        self._jacobian: Jacobian | None = None
        self._differences: FiniteDifferences | None = None
        # Minima of equal depth may take turns, so the Jacobian is renewed ever more rarely.
        self._next_chance = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether differences are being taken."""
        return self._differences is not None and not self._differences.is_finished

    def review(self, has_converged: bool, is_last_chance: bool, n_left: float) -> None:
        """Renew the Jacobian if that is due, with `n_left` evaluations of the budget left."""
        best, axes = self._history.best, list(self._space.free_reals.values())
        spent, is_at_reserve = len(self._history.evaluations), n_left == 2 * len(axes)
        is_due = has_converged and (is_last_chance or spent >= self._next_chance)
        if not (is_due or (is_at_reserve and spent >= 4 * n_left)) or self.is_busy:
            return
        if best is None or not 0 < len(axes) < best.outcome.residuals.size or self._serves(best):
            return
        index, residuals = self._history.archive.best() or 0, best.outcome.residuals
        jacobian, is_sure = surrogate_jacobian(self._history, index, noisy=False)
        if not has_converged and (
            is_sure or not jacobian or jacobian.relative_offset(self._space, best.row) > 1
        ):
            return
        self._point, self._next_chance = best, 1.5 * spent
        self._jacobian, self._differences = jacobian if is_sure else None, None
        if not is_sure:
            centre = self._space.to_unit(best.row)
            sizes = {axis: float(self._sizes(centre)[axis]) for axis in axes}
            self._differences = FiniteDifferences(centre, residuals, sizes, self._is_allowed)

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next point of the differences, if one is wanted."""
        return self._differences.propose(ticket) if self._differences else None

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        """Take the answer to any ticket."""
        if self._differences:
            self._differences.observe(ticket, evaluation.outcome.residuals)
            if self._differences.is_finished:
                self._jacobian, self._differences = self._differences.jacobian(), None

    def jacobian(self) -> Jacobian | None:
        """Return the Jacobian at the best point, if a sure one is at hand."""
        return self._jacobian if self._history.best and self._serves(self._history.best) else None

    def _serves(self, best: Evaluation) -> bool:
        if self._point is None:
            return False
        old, new = self._space.to_unit(self._point.row), self._space.to_unit(best.row)
        is_level = best.outcome.value >= SAME_COST * self._point.outcome.value
        is_near = np.abs(new - old) <= (NEAR_POINT if is_level else SAME_POINT) * self._sizes(old)
        if is_level and self._jacobian:
            # The best point wanders along whatever the data leave open.
            is_near[list(self._space.free_reals.values())] |= self._jacobian.is_undetermined
        return bool(is_near.all())

    def _sizes(self, unit: FloatArray) -> FloatArray:
        # A parameter that is about zero has no size of its own.
        return np.where(
            np.abs(unit) > 1e-9 * self._setup.typical, np.abs(unit), self._setup.typical
        )

    def _is_allowed(self, unit: FloatArray) -> bool:
        is_inside = np.array_equal(self._space.grid.snap(unit), unit)
        return is_inside and not self._setup.constraints.violation(self._space.from_unit(unit))
