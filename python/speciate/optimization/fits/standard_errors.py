"""Standard errors of fitted parameters. An unreliable standard error is reported as NaN."""

import math
from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.space import Row, Space


@dataclass(frozen=True)
class StandardErrors:
    """An error is infinite if the data do not determine the parameter, and NaN if it is unknown."""

    stderr: FloatArray
    covariance: FloatArray
    note: str
    """A sentence that explains why some free parameters have no finite error, or ""."""


def relative_offset(jacobian: Jacobian, space: Space, row: Row, n_residuals: int) -> float:
    """Return the length of a Gauss-Newton step from `row`, measured in standard errors.

    This follows the relative offset of Bates and Watts (1981). Parameters on a bound stay fixed.
    """
    active_bounds = space.active_bounds(row)
    is_free = np.array([index not in active_bounds for index in space.free_reals])
    degrees_of_freedom = max(n_residuals - len(is_free), 1)
    return math.sqrt(jacobian.gauss_newton_reduction(is_free) * degrees_of_freedom)


@np.errstate(over="ignore", invalid="ignore")
def standard_errors(
    jacobian: Jacobian | None,
    space: Space,
    row: Row,
    n_residuals: int,
    variance: float,
    is_near_minimum: bool,
) -> StandardErrors:
    """Return the covariance s² (J'J)⁻¹ and the standard errors, in the units of the parameters.

    `variance` is s², the variance of one residual. `row` is the fitted point.
    """
    transform = space.transform_jacobian(row)
    n_parameters, n_axes = transform.shape
    free = np.flatnonzero(transform.any(axis=1))
    covariance = np.full((n_parameters, n_parameters), math.nan)
    stderr = np.full(n_parameters, math.nan)
    # The parameters in `unavailable` get `fill_value` as their error, and `note` says why.
    unavailable, fill_value = free, math.nan
    if n_residuals < n_axes or not math.isfinite(variance):
        fill_value = math.inf
        note = "There are too few residuals to determine {}: the standard error is infinite."
    elif jacobian is None:
        note = "There are no standard errors, because the Jacobian is not known accurately enough."
    elif not is_near_minimum:
        note = "There are no standard errors, because the fit has not reached its minimum."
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
            note = "The residuals are not smooth enough to compute standard errors."
        else:
            unavailable, fill_value = undetermined, math.inf
            note = "The data do not determine {}: the standard error is infinite."
    covariance[unavailable, :] = covariance[:, unavailable] = math.nan
    stderr[unavailable] = covariance[unavailable, unavailable] = fill_value
    names = ", ".join(map(space.label, unavailable.tolist()))
    return StandardErrors(stderr, covariance, note.format(names) if names else "")
