"""The fields and notes that a least-squares fit adds to a result."""

import math
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits import diagnosis
from speciate.optimization.fits.jacobian import (
    NEAR_MINIMUM_OFFSET,
    Jacobian,
    has_stalled,
    surrogate_jacobian,
)
from speciate.optimization.fits.statistics import describe_fit, fit_statistics, score
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History
from speciate.optimization.space import Row, Space

_CONVERGED_OFFSET = 0.01  # A Gauss-Newton step below this many standard errors means convergence.
_STALLED_OFFSET = 1.5  # A stalled fit gets standard errors if its step is below so many of them.
_EXACT_FIT_RATIO = 1e-6  # Residuals below this fraction of the first evaluation's are rounding.


class FitReport(NamedTuple):
    """A fit's fields and notes for the result, and its evidence on convergence."""

    fields: dict[str, Any]
    notes: list[str]
    stderr: FloatArray
    has_converged: bool
    diverged_axes: list[int]  # On these, the point is far from the start and the cost is flat.
    cost_resolution: float  # The data cannot distinguish two fits whose costs differ by less.


class Evidence(NamedTuple):
    """What the search knows about a fit's best point."""

    jacobian: Jacobian | None
    far_axes: list[int]  # On these, the point is far from the start.
    diverged_axes: list[int]  # Those of them on which the search found the cost to be flat.
    is_minimum: bool
    meets_tolerance: bool


def report_fit(history: History, index: int, outcome: Observation, evidence: Evidence) -> FitReport:
    """Test whether a fit has converged, and compute its standard errors and diagnostics.

    The best point is `history.archived[index]`, and `outcome` is its result.
    """
    jacobian, far_axes, diverged_axes, is_minimum, meets_tolerance = evidence
    space, scoring, row = history.space, history.scoring, history.archived[index]
    n_residuals, n_free = len(outcome.residuals), len(space.free_reals)
    # Estimating the variance from the residuals takes one more residual than there are parameters.
    min_residuals = n_free if scoring.absolute_sigma else n_free + 1
    if jacobian is None and n_free > 0 and n_residuals >= min_residuals:
        estimate, is_reliable = surrogate_jacobian(history, index)
        jacobian = estimate if is_reliable else None
    offset, has_converged = math.inf, False
    if jacobian:
        offset = jacobian.relative_offset(space, row)  # the Gauss-Newton step, in standard errors
        is_continuous = n_free == space.dimension  # No parameter is discrete.
        # Without full rank, the point may be on a plateau, which only the search can test.
        has_full_rank = not jacobian.is_undetermined.any()
        has_converged = has_full_rank and is_continuous and offset < _CONVERGED_OFFSET
        undetermined_axes = set(compress(space.free_reals.values(), jacobian.is_undetermined))
        diverged_axes = [axis for axis in far_axes if axis in undetermined_axes]
    if diverged_axes:
        jacobian = None  # In a flat region, it does not show which parameters the data determine.
    if jacobian and scoring.loss.is_robust:
        weights = scoring.loss.jacobian_weights(scoring.residuals_before_loss(outcome))
        jacobian = jacobian.with_row_weights(weights)

    variance = 1.0 if scoring.absolute_sigma else math.inf  # s², the variance of one residual
    if not scoring.absolute_sigma and n_residuals > n_free:
        variance = float(outcome.residuals @ outcome.residuals) / (n_residuals - n_free)
    obstacle = ""
    # A solver's error can stall a search, a little before the Gauss-Newton step is short.
    max_offset = _STALLED_OFFSET if has_stalled(history) else NEAR_MINIMUM_OFFSET
    if not is_minimum and offset > max_offset:
        obstacle = "the fit has not reached its minimum"
        if meets_tolerance:
            obstacle = "they need a smaller tolerance than the fit was given"
    stderr, covariance, note = _standard_errors(
        jacobian, space, row, n_residuals, variance, obstacle
    )
    fields: dict[str, Any] = {"stderr": space.by_name(stderr), "covariance": covariance}
    fields["correlation"] = diagnosis.covariance_to_correlation(covariance)
    if jacobian:
        fields["jac"] = _to_parameter_units(jacobian, space, row)
        # The sensitivity is the RMS change of the residuals for a 1% change of the parameter.
        changes = 0.01 * np.abs(row) * np.linalg.norm(fields["jac"], axis=0)
        fields["sensitivity"] = space.by_name(changes / math.sqrt(n_residuals))
    fields["statistics"] = statistics = fit_statistics(scoring, outcome, space.n_free)
    if scoring.measured:
        fields["predicted"] = scoring.measured.unflatten(outcome.returned)
        fields["series"] = _split_into_series(scoring.measured, outcome.returned)
        if scoring.measured.holdout is not None:
            holdout = scoring.measured.holdout
            fields["holdout_statistics"] = score(scoring.measured, outcome.returned, holdout)
    residuals = outcome.residuals
    curves = [residuals[positions] for positions in scoring.curves(n_residuals).values()]
    fields["autocorrelation"], significant = diagnosis.residual_autocorrelation(curves)

    notes = [describe_fit(scoring, outcome, statistics)]
    if not diverged_axes:
        notes.append(note)
        if significant and np.isfinite(stderr).any() and not _is_exact_fit(history, outcome.value):
            notes.append(diagnosis.describe_autocorrelation(significant))
        names = list(map(space.label, range(len(row))))
        notes.append(diagnosis.describe_correlated_pair(fields["correlation"], names))
    # A step of z standard errors from the minimum raises the cost by z² s² / 2.
    resolution = NEAR_MINIMUM_OFFSET**2 * variance / 2 if math.isfinite(variance) else 0.0
    return FitReport(fields, notes, stderr, has_converged, diverged_axes, resolution)


@np.errstate(over="ignore", invalid="ignore")
def _standard_errors(
    jacobian: Jacobian | None,
    space: Space,
    row: Row,
    n_residuals: int,
    variance: float,
    obstacle: str,
) -> tuple[FloatArray, FloatArray, str]:
    """Return the standard errors and the covariance s² (J'J)⁻¹ at the point `row`, and a note.

    `variance` is s², the variance of one residual. An error is infinite if the data do not
    determine the parameter, and NaN if it is unknown. The note then says why, and is otherwise "".
    Fixed and discrete parameters get NaN without a note. `obstacle` is a reason to give none.
    """
    transform = space.transform_jacobian(row)  # d(parameter)/d(search coordinate)
    n_parameters, n_axes = transform.shape
    free = np.flatnonzero(transform.any(axis=1))
    covariance = np.full((n_parameters, n_parameters), math.nan)
    stderr = np.full(n_parameters, math.nan)
    # The parameters in `unavailable` get `fill_value` as their error, and `note` says why.
    unavailable, fill_value = free, math.nan
    if n_residuals < n_axes or not math.isfinite(variance):
        fill_value = math.inf
        note = "There are too few residuals to determine {names}: {its_standard_error_is} infinite."
    elif jacobian is None:
        note = (
            "There are no standard errors, because the Jacobian is not known accurately enough. "
            "More evaluations may help."
        )
    elif obstacle:
        note = f"There are no standard errors, because {obstacle}."
    else:
        # Factor out each parameter's scale, since a variance can overflow while its root does not.
        scales = np.abs(transform[free]).max(axis=1)
        scaled_transform = transform[free] / scales[:, None]
        scaled_covariance = variance * scaled_transform @ jacobian.inverse @ scaled_transform.T
        covariance[np.ix_(free, free)] = scaled_covariance * np.outer(scales, scales)
        stderr[free] = np.sqrt(np.abs(np.diag(scaled_covariance))) * scales
        undetermined = np.flatnonzero(transform[:, jacobian.is_undetermined].any(axis=1))
        if undetermined.size and not jacobian.is_conclusive:
            # The other errors would treat the undetermined parameters as fixed, and be too small.
            note = (
                "The residuals do not vary smoothly enough with the parameters to compute standard "
                "errors. Reduce the model's noise or rounding, or tighten its solver's tolerance."
            )
        else:
            unavailable, fill_value = undetermined, math.inf
            note = "The data do not determine {names}: {its_standard_error_is} infinite."
    covariance[unavailable, :] = covariance[:, unavailable] = math.nan
    stderr[unavailable] = covariance[unavailable, unavailable] = fill_value
    names = ", ".join(map(space.label, unavailable.tolist()))
    subject = "its standard error is" if unavailable.size == 1 else "their standard errors are"
    return (
        stderr,
        covariance,
        note.format(names=names, its_standard_error_is=subject) if names else "",
    )


def _split_into_series(measured: Measured, predictions: FloatArray) -> dict[str, dict[str, Any]]:
    """Return a result's `series`: x, measured, sigma, predicted and residuals for each curve."""
    columns: dict[str, Any] = {"measured": measured.values, "sigma": measured.sigma}
    columns["predicted"] = predictions
    if measured.holdout is not None:
        columns["holdout"] = measured.holdout
    with np.errstate(all="ignore"):
        columns["residuals"] = (predictions - measured.values) / measured.sigma
    return {
        name: {"x": list(x), "x_name": measured.x_name(name)}
        | {key: flat[part].copy() for key, flat in columns.items()}
        for name, x, part in measured.series()
    }


def _to_parameter_units(jacobian: Jacobian, space: Space, row: Row) -> FloatArray:
    """Return d(residual)/d(parameter) at the point `row`, with NaN if fixed or discrete."""
    # `jacobian` is d(residual)/du, for the search coordinates u. `transform` is d(parameter)/du.
    transform = space.transform_jacobian(row)
    scales = np.abs(transform).max(axis=0)  # Unscaled, `pinv` would drop the small columns.
    matrix: FloatArray = jacobian.matrix / scales @ np.linalg.pinv(transform / scales)
    matrix[:, ~transform.any(axis=1)] = math.nan
    return matrix


def _is_exact_fit(history: History, cost: float) -> bool:
    """Say whether `cost` is so far below the first cost that the residuals are only rounding."""
    outcomes = (evaluation.outcome for evaluation in history.evaluations)
    first_cost = next(outcome.value for outcome in outcomes if outcome.failure is None)
    return cost <= _EXACT_FIT_RATIO**2 * first_cost
