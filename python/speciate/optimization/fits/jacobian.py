"""The Jacobian of the residuals and its rank, from a surrogate or by finite differences."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.history import History
from speciate.optimization.space import Row, Space

MIN_SIGNAL_TO_ERROR = 3.0  # A singular value is nonzero if it is this many times its error.
MIN_SURROGATE_SIGNAL_TO_ERROR = 10.0  # A noise-free surrogate's error estimate is less reliable.
MIN_SINGULAR_VALUE = 1e-9  # Smaller ones always count as zero. The columns have unit norm.
MAX_FLAT_SINGULAR_VALUE = 0.03  # A null direction is flat if its singular value must be below this.
#: A parameter is undetermined if its component in the null space exceeds a threshold. The
#: threshold grows with the Jacobian's error, within this range.
NULL_COMPONENT_RANGE = (0.001, 0.2)
#: A surrogate is fitted to points with each of these minimum spacings. Close points suffer from
#: rounding in the simulator's output, and distant points from curvature.
SPACINGS = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
AGREEMENT_RTOL = 0.03  # Two surrogates agree if their standard errors differ by less than this.
# The constants below control the finite differences.
FIRST_STEP = 1e-6  # This is relative to the parameter's size, and suits full-precision output.
MAX_RELATIVE_ERROR = 1e-3  # A less accurate derivative is measured again, with another step.
MAX_UNFINISHED_ERROR = 0.1  # If the budget ends first, a derivative is used up to this error.
TARGET_CHANGE = 0.1  # That step aims at this relative change of the residuals, far above rounding.
MAX_STEP = 0.05  # In unit-box coordinates.
MAX_ATTEMPTS = 3
#: A fit is near its minimum if a Gauss-Newton step is shorter than this many standard errors.
NEAR_MINIMUM_OFFSET = 0.2
#: A parameter's effect is negligible if its standard error, with all others fixed, exceeds this
#: many widths of its bounds. On a logarithmic scale, it is this many times its value.
MAX_MEANINGFUL_ERROR = 3.0


class Reference(NamedTuple):
    """The point at which a Jacobian is taken."""

    residuals: FloatArray
    min_norms: FloatArray  # A column with a smaller norm has a negligible effect.

    @classmethod
    def at(cls, history: History, residuals: FloatArray) -> Self:
        """Return the reference for a point of the fit in `history` that has these `residuals`."""
        space, noise = history.space, 1.0
        if not history.scoring.absolute_sigma:
            noise = math.sqrt(
                residuals @ residuals / max(len(residuals) - len(space.free_reals), 1)
            )
        return cls(residuals, noise * space.log_widths() / MAX_MEANINGFUL_ERROR)


class Jacobian:
    """A Jacobian J with estimated errors, and its numerical rank from a truncated SVD.

    Attributes
    ----------
    matrix : J in unit-box coordinates, with shape (n_residuals, n_free_reals).
    inverse : the pseudo-inverse of J'J.
    is_negligible : for each column, whether its parameter has almost no effect.
    is_undetermined : for each column, whether it has a component in the numerical null space.
    is_conclusive : whether that null space is known to be flat, and not just hidden by errors.
    """

    def __init__(
        self, matrix: FloatArray, errors: FloatArray, reference: Reference, min_ratio: float
    ) -> None:
        """Find the numerical rank of the Jacobian J = `matrix`, and the pseudo-inverse of J'J.

        `errors` is the expected value of E'E, where E is the error in J. So the error of J v is
        about sqrt(v' errors v), and a singular value counts as zero unless it exceeds `min_ratio`
        times the error in its direction v.
        """
        self.matrix, self._errors = matrix, errors
        self._reference, self._min_ratio = reference, min_ratio
        norms, norm_errors = np.linalg.norm(matrix, axis=0), np.sqrt(np.abs(np.diag(errors)))
        # Such a column is left out. It could offset the others only by an absurdly large change.
        self.is_negligible = norms + norm_errors < reference.min_norms
        # Scale the columns to unit norm, but zero those that are only error: scaled up, such a
        # column would look like an independent direction. Below 1e-150, squares would underflow.
        has_effect = ~self.is_negligible & (norms > np.maximum(min_ratio * norm_errors, 1e-150))
        self._column_scales = np.divide(1.0, norms, out=np.zeros_like(norms), where=has_effect)
        scaled = matrix * self._column_scales
        _, singular_values, vectors = np.linalg.svd(scaled, full_matrices=False)
        directions = vectors * self._column_scales
        direction_errors = np.sqrt(np.abs(np.einsum("ki,ij,kj->k", directions, errors, directions)))
        cutoffs = np.maximum(min_ratio * direction_errors, MIN_SINGULAR_VALUE)
        is_nonzero = singular_values > cutoffs
        inverse_root = directions[is_nonzero] / singular_values[is_nonzero, None]
        self.inverse: FloatArray = inverse_root.T @ inverse_root
        self._cutoff = cutoffs[~is_nonzero].max(initial=MIN_SINGULAR_VALUE)
        # Errors in J rotate the null space by about this angle, towards any parameter.
        angle = self._cutoff / singular_values[is_nonzero].min(initial=1)
        null_components = np.linalg.norm(vectors[~is_nonzero], axis=0)
        is_in_null_space = null_components > np.clip(angle, *NULL_COMPONENT_RANGE)
        self.is_undetermined = ~has_effect | is_in_null_space  # one entry per column of J
        # The rank is conclusive if all that was dropped is truly flat, not just hidden by errors.
        is_flat = self._cutoff < MAX_FLAT_SINGULAR_VALUE
        self.is_conclusive = bool(is_flat and not norms[~has_effect & ~self.is_negligible].any())

    def with_row_weights(self, weights: FloatArray) -> "Jacobian":
        """Return a new Jacobian in which each row is multiplied by its weight."""
        matrix = self.matrix * weights[:, None]
        return Jacobian(matrix, self._errors, self._reference, self._min_ratio)

    def gauss_newton_step(self, space: Space, row: Row) -> FloatArray:
        """Return the Gauss-Newton step from the point `row`. Parameters on a bound stay fixed."""
        active_bounds = space.active_bounds(row)
        is_free = np.array([index not in active_bounds for index in space.free_reals])  # per column
        scales = self._column_scales * is_free
        step, *_ = np.linalg.lstsq(
            self.matrix * scales, -self._reference.residuals, rcond=self._cutoff
        )
        return np.asarray(step * scales)

    def relative_offset(self, space: Space, row: Row) -> float:
        """Return the length of the Gauss-Newton step from the point `row`, in standard errors.

        This is |J step| / s, where s² = |residuals|² / degrees of freedom. It follows Bates and
        Watts (1981).
        """
        change = self.matrix @ self.gauss_newton_step(space, row)
        residuals = self._reference.residuals
        total = np.square(residuals).sum()
        removed_fraction = float(np.square(change).sum() / total) if total else 0.0
        degrees_of_freedom = max(len(residuals) - self.matrix.shape[1], 1)
        return math.sqrt(removed_fraction * degrees_of_freedom)


def has_stalled(history: History) -> bool:
    """Say whether the last third of a fit's evaluations has gained less than one standard error."""
    assert history.best is not None
    best, earlier = history.best.outcome, history.evaluations[: 2 * len(history.evaluations) // 3]
    cost = min((entry.outcome.value for entry in earlier if entry.is_feasible), default=math.inf)
    return cost - best.value < best.value / best.residuals.size


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def surrogate_jacobian(history: History, index: int) -> tuple[Jacobian | None, bool]:
    """Estimate the Jacobian at the evaluated point `index`. Also return whether it is reliable.

    For each spacing, a surrogate is fitted to nearby evaluations that are at least that far apart.
    The estimate is reliable if two surrogates have full rank and give nearly the same standard
    errors. With noise, one of full rank is enough.
    """
    noisy = history.archive.is_noisy()
    axes = list(history.space.free_reals.values())  # those of the continuous parameters
    reference = Reference.at(history, history.by_row[history.archived[index]].outcome.residuals)
    min_ratio = MIN_SIGNAL_TO_ERROR if noisy else MIN_SURROGATE_SIGNAL_TO_ERROR
    first = None
    full_rank: list[Jacobian] = []
    for spacing in SPACINGS:
        estimate = history.archive.jacobian(index, spacing)
        if estimate is None or not all(np.isfinite(array).all() for array in estimate):
            continue
        matrix, errors = estimate
        jacobian = Jacobian(matrix[:, axes], errors[np.ix_(axes, axes)], reference, min_ratio)
        first = first or jacobian
        is_kept = ~jacobian.is_negligible
        if jacobian.is_undetermined[is_kept].any() or not is_kept.any():
            continue
        if noisy:  # The error is then mostly noise, which one surrogate estimates well.
            return jacobian, True
        errors = np.sqrt(np.diag(jacobian.inverse))
        others = (np.sqrt(np.diag(earlier.inverse)) for earlier in full_rank)
        if any(np.allclose(errors, other, AGREEMENT_RTOL, atol=0) for other in others):
            return full_rank[-1], True
        full_rank.append(jacobian)
    return first, False


@dataclass
class _JacobianColumn:
    """The state of the finite differences along one axis."""

    axis: int
    step: float
    n_attempts: int = 0
    changes: dict[float, FloatArray | None] = field(default_factory=dict)
    """The change of the residuals at each offset of this attempt, or None if that point failed."""
    derivative: FloatArray | None = None  # The most accurate so far. The errors below are its own.
    error: FloatArray | None = None
    relative_error: float = np.inf


class FiniteDifferences:
    """Builds a Jacobian at `centre` in the unit box from two points per axis, with adaptive steps.

    The two difference quotients of an axis give its derivative, and also an estimate of the error.
    """

    def __init__(
        self,
        centre: FloatArray,
        reference: Reference,
        steps: dict[int, float],
        is_feasible: Callable[[FloatArray], bool],
    ) -> None:
        """Queue the first points around `centre`, with the first step of each axis."""
        self._centre, self._reference, self._is_feasible = centre, reference, is_feasible
        self._residuals = reference.residuals
        self._columns = [_JacobianColumn(axis, step) for axis, step in steps.items()]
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
        """Return the next point to evaluate, or None. `observe` gets its result under `ticket`."""
        if not self._queue:
            return None
        column, offset = self._pending[ticket] = self._queue.pop(0)
        return self._offset_point(column.axis, offset)

    def observe(self, ticket: int | None, residuals: FloatArray) -> None:
        """Record the residuals of a proposed point (empty if it failed). Ignore other tickets."""
        if ticket in self._pending:
            column, offset = self._pending.pop(ticket)
            column.changes[offset] = residuals - self._residuals if residuals.size else None
            if len(column.changes) == 2:  # Both points of this difference formula are in.
                self._finish_attempt(column)

    def jacobian(self) -> Jacobian | None:
        """Return the Jacobian, or None if any of its columns has not been measured."""
        unfinished = (column for column, _ in [*self._queue, *self._pending.values()])
        if any(column.relative_error > MAX_UNFINISHED_ERROR for column in unfinished):
            return None
        if any(column.derivative is None for column in self._columns):
            return None
        matrix = np.array([column.derivative for column in self._columns]).T
        errors = np.array([column.error for column in self._columns])  # E', for the error E in J
        return Jacobian(matrix, errors @ errors.T, self._reference, MIN_SIGNAL_TO_ERROR)

    def _offset_point(self, axis: int, offset: float) -> FloatArray:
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
        for multiples in ((1, -1), (1, 2), (-1, -2)):  # central, forward, backward
            offsets = [multiple * column.step for multiple in multiples]
            points = (self._offset_point(column.axis, offset) for offset in offsets)
            may_succeed = len(failed_sides) == 2 or failed_sides.isdisjoint(np.sign(offsets))
            if may_succeed and all(map(self._is_feasible, points)):
                self._queue += [(column, offset) for offset in offsets]
                return

    def _finish_attempt(self, column: _JacobianColumn) -> None:
        """Estimate the derivative from two results. If it is inaccurate, retry with a new step."""
        (a, change_a), (b, change_b) = column.changes.items()  # offsets, and residuals' changes
        step_factor = 0.7  # If a point failed, try a slightly shorter step.
        if change_a is not None and change_b is not None:
            # This is the slope at 0 of the parabola through the offsets 0, a and b.
            derivative = (b * change_a / a - a * change_b / b) / (b - a)
            error = (change_a / a - change_b / b) / 2
            norm = float(np.linalg.norm(derivative))
            relative_error = float(np.linalg.norm(error)) / norm if norm else 1e9  # no signal
            if relative_error <= column.relative_error:
                column.derivative, column.error = derivative, error
                column.relative_error = relative_error
            if relative_error < MAX_RELATIVE_ERROR:
                return
            change = max(np.linalg.norm(change_a), np.linalg.norm(change_b))
            target = TARGET_CHANGE * float(np.linalg.norm(self._residuals))
            # After a large change, the error is due to curvature: shorten the step 100 times.
            # Otherwise it is due to rounding: lengthen it 30 to 1,000 times, towards the target.
            is_too_long = 0 < target < change
            step_factor = 0.01 if is_too_long else np.clip(target / (change or 1e-300), 30, 1e3)
        if column.n_attempts < MAX_ATTEMPTS:
            column.step = min(step_factor * column.step, MAX_STEP)
            self._queue_attempt(column)
