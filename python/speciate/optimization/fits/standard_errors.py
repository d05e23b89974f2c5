"""Standard errors of fitted parameters, which are right or absent."""

import math
from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.space import Row, Space

# A fit is finished if a Gauss-Newton step would move it by less than this many standard errors
# (the relative offset of Bates and Watts, 1981).
FINISHED = 0.2


@dataclass(frozen=True)
class StandardErrors:
    """One entry a parameter: infinite if the data leave it open, and NaN if it is not known."""

    stderr: FloatArray
    covariance: FloatArray
    note: str
    """A sentence on the parameters that have no standard error, or nothing."""


def offset(jacobian: Jacobian, space: Space, row: Row, n_residuals: int) -> float:
    """Return how many standard errors a Gauss-Newton step would move the fit."""
    on_bound = space.on_bounds(row)
    is_movable = np.array([index not in on_bound for index in space.free_reals])
    return math.sqrt(jacobian.remaining_share(is_movable) * max(n_residuals - len(is_movable), 1))


@np.errstate(over="ignore", invalid="ignore")
def standard_errors(
    jacobian: Jacobian | None, space: Space, row: Row, residuals: FloatArray, is_minimum: bool
) -> StandardErrors:
    """Return s^2 (J'J)^-1 at `row`, which the search may have shown to be a minimum."""
    size, free = len(space.parameters), np.array(list(space.free_reals), dtype=np.intp)
    covariance, stderr = np.full((size, size), math.nan), np.full(size, math.nan)
    freedom = len(residuals) - len(free)
    without, error = free, math.nan
    if freedom <= 0:
        note, error = "Too few residuals to determine {}: the standard error is infinite.", math.inf
    elif jacobian is None:
        note = (
            "There are no standard errors, since the residuals' slopes are not known well enough."
        )
    elif not is_minimum and offset(jacobian, space, row, len(residuals)) > FINISHED:
        note = "There are no standard errors, since the fit has not reached its minimum."
    else:
        variance, slopes = float(residuals @ residuals) / freedom, space.slopes(row)[free]
        covariance[np.ix_(free, free)] = variance * jacobian.inverse * np.outer(slopes, slopes)
        # On a very wide range a variance can overflow while its root does not.
        stderr[free] = math.sqrt(variance) * np.sqrt(np.diag(jacobian.inverse)) * slopes
        without = free[jacobian.is_open]
        note, error = "The data do not determine {}: the standard error is infinite.", math.inf
        if without.size and not jacobian.is_conclusive:
            # The other errors would take the unmeasured parameters for fixed, and be too small.
            without, error = free, math.nan
            note = "The residuals are too rough to give standard errors."
    covariance[without, :] = covariance[:, without] = math.nan
    stderr[without] = covariance[without, without] = error
    names = ", ".join(map(space.label, without))
    return StandardErrors(stderr, covariance, note.format(names) if names else "")
