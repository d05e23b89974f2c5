"""All that a result says of a fit's best point."""

import math
from typing import Any, NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits import diagnosis
from speciate.optimization.fits.jacobian import Jacobian, modelled_jacobian
from speciate.optimization.fits.standard_errors import offset, standard_errors
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import History

# A fit has converged if a Gauss-Newton step would move it by less than the first number of standard
# errors. Below the second, it is near enough for them to hold.
_CONVERGED, _FINISHED = 0.01, 0.2
# Residuals that have fallen to this share of their usual size are rounding, which has no pattern.
_EXACT = 1e-6

#: The fields of a fit that has no result yet.
UNKNOWN = dict.fromkeys(
    ("stderr", "covariance", "correlation", "jac", "sensitivity", "autocorrelation")
)


class FitReport(NamedTuple):
    """The result's fields, and what its verdict needs."""

    fields: dict[str, Any]
    notes: list[str]
    stderr: FloatArray
    has_converged: bool
    adrift: list[int]
    """The axes that have strayed from `x0` to where the model has levelled off."""


def report_on_fit(
    history: History,
    index: int,
    outcome: Observation,
    jacobian: Jacobian | None,
    drift: tuple[list[int], list[int]],
    is_minimum: bool,
    noisy: bool,
) -> FitReport:
    """Describe the archive's point `index`. `jacobian` and `drift` are as the search gives them."""
    space, scoring, row = history.space, history.scoring, history.archived[index]
    strayed, adrift = drift
    count, n_free = len(outcome.residuals), len(space.free_reals)
    if jacobian is None and 0 < n_free < count + scoring.absolute_sigma:
        modelled, is_sure = modelled_jacobian(history, index, noisy)
        jacobian = modelled if is_sure else None
    distance = offset(jacobian, space, row, count) if jacobian else math.inf
    has_converged = bool(
        jacobian and jacobian.is_conclusive and space.is_continuous and distance < _CONVERGED
    )
    if jacobian:
        is_open = dict(zip(space.free_reals.values(), jacobian.is_open, strict=True))
        adrift = [axis for axis in strayed if is_open.get(axis)]
    # Where a model has levelled off, its slopes say nothing of what the data determine.
    jacobian = None if adrift else jacobian
    if jacobian and scoring.loss.is_robust:
        jacobian = jacobian.weighted(
            scoring.loss.curvature_weights(scoring.plain_residuals(outcome))
        )
    variance = 1.0 if scoring.absolute_sigma else math.inf
    if count > n_free and not scoring.absolute_sigma:
        variance = float(outcome.residuals @ outcome.residuals) / (count - n_free)
    is_finished = is_minimum or distance <= _FINISHED
    errors = standard_errors(jacobian, space, row, count, variance, is_finished)
    correlation = diagnosis.correlation_of(errors.covariance)
    fields: dict[str, Any] = {
        "stderr": space.by_name(errors.stderr),
        "covariance": errors.covariance,
        "correlation": correlation,
    }
    if jacobian:
        slopes = space.slopes(row)
        sizes = np.abs(slopes).max(axis=0)
        jac = jacobian.matrix / sizes @ np.linalg.pinv(slopes / sizes)
        jac[:, ~slopes.any(axis=1)] = math.nan
        fields |= {"jac": jac, "sensitivity": space.by_name(diagnosis.sensitivity_of(jac, row))}
    curves = [outcome.residuals]
    if measured := scoring.measured:
        fields |= {
            "predicted": measured.shaped(outcome.returned),
            "series": diagnosis.series_of(measured, outcome.returned),
        }
        curves = [scoring.loss.softened(each["residuals"]) for each in fields["series"].values()]
    fields["autocorrelation"], on_pattern = diagnosis.autocorrelation_of(curves)
    first = next(each.outcome.value for each in history.evaluations if each.outcome.failure is None)
    has_errors = np.isfinite(errors.stderr).any() and outcome.value > _EXACT**2 * first
    notes = [
        errors.note,
        on_pattern * bool(has_errors),
        diagnosis.entangled(correlation, list(map(space.label, range(len(row))))),
    ]
    return FitReport(fields, [] if adrift else notes, errors.stderr, has_converged, adrift)
