"""Standard errors of fitted parameters, which are right or absent."""

import math
from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.space import Row, Space


@dataclass(frozen=True)
class StandardErrors:
    """One entry a parameter: infinite if the data leave it open, and NaN if it is not known."""

    stderr: FloatArray
    covariance: FloatArray
    note: str
    """A sentence on the parameters that have no standard error, or nothing."""


def offset(jacobian: Jacobian, space: Space, row: Row, n_residuals: int) -> float:
    """Return how many standard errors a Gauss-Newton step would move the fit.

    That is the relative offset of Bates and Watts (1981).
    """
    on_bound = space.on_bounds(row)
    is_movable = np.array([index not in on_bound for index in space.free_reals])
    return math.sqrt(jacobian.remaining_share(is_movable) * max(n_residuals - len(is_movable), 1))


@np.errstate(over="ignore", invalid="ignore")
def standard_errors(
    jacobian: Jacobian | None,
    space: Space,
    row: Row,
    n_residuals: int,
    variance: float,
    is_finished: bool,
) -> StandardErrors:
    """Return `variance` (J'J)^-1 at `row`. `variance` is that of one residual."""
    slopes, size = space.slopes(row), len(space.parameters)
    free = np.flatnonzero(slopes.any(axis=1))
    covariance, stderr = np.full((size, size), math.nan), np.full(size, math.nan)
    without, error = free, math.nan
    if n_residuals < slopes.shape[1] or not math.isfinite(variance):
        note, error = "Too few residuals to determine {}: the standard error is infinite.", math.inf
    elif jacobian is None:
        note = (
            "There are no standard errors, since the residuals' slopes are not known well enough."
        )
    elif not is_finished:
        note = "There are no standard errors, since the fit has not reached its minimum."
    else:
        # On a very wide range a variance can overflow while its root does not.
        sizes = np.abs(slopes[free]).max(axis=1)
        unitless = slopes[free] / sizes[:, None]
        shape = variance * unitless @ jacobian.inverse @ unitless.T
        covariance[np.ix_(free, free)] = shape * np.outer(sizes, sizes)
        stderr[free] = np.sqrt(np.abs(np.diag(shape))) * sizes
        without = np.flatnonzero(slopes[:, jacobian.is_open].any(axis=1))
        note, error = "The data do not determine {}: the standard error is infinite.", math.inf
        if without.size and not jacobian.is_conclusive:
            # The other errors would take the unmeasured parameters for fixed, and be too small.
            without, error = free, math.nan
            note = "The residuals are too rough to give standard errors."
    covariance[without, :] = covariance[:, without] = math.nan
    stderr[without] = covariance[without, without] = error
    names = ", ".join(map(space.label, without.tolist()))
    return StandardErrors(stderr, covariance, note.format(names) if names else "")
