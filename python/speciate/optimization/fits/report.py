"""The fields and notes that a least-squares fit adds to a result."""

import math
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits import diagnosis
from speciate.optimization.fits.jacobian import Jacobian, surrogate_jacobian
from speciate.optimization.fits.standard_errors import relative_offset, standard_errors
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History
from speciate.optimization.space import Row, Space

#: A fit has converged if a Gauss-Newton step is shorter than this many standard errors.
_CONVERGED_OFFSET = 0.01
#: If that step is at most this long, the fit is near enough to its minimum for standard errors.
_NEAR_MINIMUM_OFFSET = 0.2
#: A fit is exact if its residuals have fallen to this fraction of those of the first evaluation.
_EXACT_FIT_RATIO = 1e-6

#: The values of a fit's fields until they have been computed.
EMPTY_FIT_FIELDS = dict.fromkeys(
    ("stderr", "covariance", "correlation", "jac", "sensitivity", "autocorrelation")
)


class FitReport(NamedTuple):
    """A fit's fields and notes for the result, and its evidence on convergence."""

    fields: dict[str, Any]
    notes: list[str]
    stderr: FloatArray
    has_converged: bool
    diverged_axes: list[int]
    """The axes on which the point is far from the start point and the objective is flat."""
    cost_resolution: float
    """The increase in cost that is too small for the data to distinguish two fits."""


def report_fit(
    history: History,
    index: int,
    outcome: Observation,
    jacobian: Jacobian | None,
    far_axes: list[int],
    diverged_axes: list[int],
    *,
    is_minimum: bool,
    noisy: bool,
) -> FitReport:
    """Test convergence at the archive's point `index`, and compute its errors and diagnostics.

    `jacobian` is the search's own, if it has one. On `far_axes` the point is far from the start
    point. `diverged_axes` are those of them on which the search found the objective to be flat.
    """
    space, scoring, row = history.space, history.scoring, history.archived[index]
    n_residuals, n_free = len(outcome.residuals), len(space.free_reals)
    # Estimating the variance from the residuals takes one more residual than there are parameters.
    min_residuals = n_free if scoring.absolute_sigma else n_free + 1
    if jacobian is None and n_free > 0 and n_residuals >= min_residuals:
        estimate, is_reliable = surrogate_jacobian(history, index, noisy)
        jacobian = estimate if is_reliable else None
    offset, has_converged = math.inf, False
    if jacobian:
        offset = relative_offset(jacobian, space, row, n_residuals)
        has_converged = (
            jacobian.is_conclusive and space.is_continuous and offset < _CONVERGED_OFFSET
        )
        undetermined_axes = set(compress(space.free_reals.values(), jacobian.is_undetermined))
        diverged_axes = [axis for axis in far_axes if axis in undetermined_axes]
    if diverged_axes:
        jacobian = None  # In a flat region, it does not show which parameters the data determine.
    if jacobian and scoring.loss.is_robust:
        weights = scoring.loss.jacobian_weights(scoring.residuals_before_loss(outcome))
        jacobian = jacobian.with_row_weights(weights)

    variance = 1.0 if scoring.absolute_sigma else _residual_variance(outcome.residuals, n_free)
    is_near_minimum = is_minimum or offset <= _NEAR_MINIMUM_OFFSET
    errors = standard_errors(jacobian, space, row, n_residuals, variance, is_near_minimum)
    correlation = diagnosis.covariance_to_correlation(errors.covariance)
    fields: dict[str, Any] = {
        "stderr": space.by_name(errors.stderr),
        "covariance": errors.covariance,
        "correlation": correlation,
    }
    if jacobian:
        fields["jac"] = _to_parameter_units(jacobian, space, row)
        fields["sensitivity"] = space.by_name(diagnosis.sensitivities(fields["jac"], row))
    curves = [outcome.residuals]
    if scoring.measured:
        fields["predicted"] = scoring.measured.unflatten(outcome.returned)
        fields["series"] = diagnosis.split_into_series(scoring.measured, outcome.returned)
        curves = [scoring.loss.transform(curve["residuals"]) for curve in fields["series"].values()]
    fields["autocorrelation"], autocorrelation_note = diagnosis.residual_autocorrelation(curves)

    notes = []
    if not diverged_axes:
        notes.append(errors.note)
        if np.isfinite(errors.stderr).any() and not _is_exact_fit(history, outcome.value):
            notes.append(autocorrelation_note)
        names = list(map(space.label, range(len(row))))
        notes.append(diagnosis.describe_correlated_pair(correlation, names))
    # A move of z standard errors from the minimum raises the cost by z² s² / 2.
    resolution = _NEAR_MINIMUM_OFFSET**2 * variance / 2 if math.isfinite(variance) else 0.0
    return FitReport(fields, notes, errors.stderr, has_converged, diverged_axes, resolution)


def _residual_variance(residuals: FloatArray, n_parameters: int) -> float:
    """Return the sum of squares per degree of freedom, or infinity if there are none."""
    degrees_of_freedom = len(residuals) - n_parameters
    return float(residuals @ residuals) / degrees_of_freedom if degrees_of_freedom > 0 else math.inf


def _to_parameter_units(jacobian: Jacobian, space: Space, row: Row) -> FloatArray:
    """Convert a unit-box Jacobian to d(residual)/d(parameter), with NaN if fixed or discrete."""
    transform = space.transform_jacobian(row)
    scales = np.abs(transform).max(axis=0)
    matrix: FloatArray = jacobian.matrix / scales @ np.linalg.pinv(transform / scales)
    matrix[:, ~transform.any(axis=1)] = math.nan
    return matrix


def _is_exact_fit(history: History, cost: float) -> bool:
    """Say whether `cost` is so far below the first cost that the residuals are only rounding."""
    outcomes = (evaluation.outcome for evaluation in history.evaluations)
    first_cost = next(outcome.value for outcome in outcomes if outcome.failure is None)
    return cost <= _EXACT_FIT_RATIO**2 * first_cost
