"""Standard errors of fitted parameters, from the evaluations that the search has already made."""

import math
from dataclasses import dataclass

import numpy as np

from speciate._core.optimization import Engine
from speciate._validation import FloatArray
from speciate.optimization.space import Row, Space

# Close points see the slope but also the simulator's rounding; far ones see its curvature. Each of
# these spacings in the unit box gives a Jacobian, and the one with the smallest error is used.
SPACINGS = (0.0, 1e-6, 1e-4, 1e-3, 1e-2)
# A direction counts as measured if the residuals' slope along it is this many times its error,
# and this share of the steepest slope.
SIGNAL_TO_ERROR = 3.0
FLATTEST = 1e-7
# A parameter with a larger part in an unmeasured direction is not determined.
ENTANGLED = 0.01


@dataclass(frozen=True)
class Uncertainty:
    """One entry a parameter: infinite if the data leave it open, NaN if it is not a free real."""

    stderr: FloatArray
    covariance: FloatArray
    note: str
    """A sentence on the parameters that have no standard error, or nothing."""


def uncertainty(
    engine: Engine, index: int, space: Space, row: Row, residuals: FloatArray
) -> Uncertainty:
    """Return s^2 (J'J)^-1 at entry `index` of the archive, which is the point `row`."""
    size = len(space.parameters)
    free, axes = list(space.free_reals), list(space.free_reals.values())
    covariance = np.full((size, size), math.nan)
    freedom = len(residuals) - len(free)
    fits = [fit for spacing in SPACINGS if (fit := engine.jacobian(index, spacing))] if free else []
    fits = [(jacobian[:, axes], errors[np.ix_(axes, axes)]) for jacobian, errors in fits]
    fits = [fit for fit in fits if all(np.isfinite(part).all() for part in fit)]
    if freedom > 0 and fits:
        best = min((_Directions(*fit) for fit in fits), key=lambda directions: directions.doubt)
        in_box, open_ = best.covariance(float(residuals @ residuals) / freedom)
        slopes = space.slopes(row)[free]
        covariance[np.ix_(free, free)] = in_box * np.outer(slopes, slopes)
        undetermined = [
            parameter for parameter, is_open in zip(free, open_, strict=True) if is_open
        ]
        cause = "The data do not determine"
    else:
        undetermined = free
        cause = f"Too few {'evaluations' if freedom > 0 else 'residuals'} to determine"
    covariance[undetermined, :] = covariance[:, undetermined] = math.nan
    covariance[undetermined, undetermined] = math.inf
    names = [space.names[each] if space.names else f"x[{each}]" for each in undetermined]
    note = f" {cause} {', '.join(names)}: the standard error is infinite." if names else ""
    return Uncertainty(np.sqrt(np.diag(covariance)), covariance, note)


class _Directions:
    """The principal directions of a Jacobian with equalised columns, and how well each is known."""

    def __init__(self, jacobian: FloatArray, errors: FloatArray) -> None:
        lengths = np.linalg.norm(jacobian, axis=0)
        # A column that is only error must stay short, and is set aside.
        self._scales = np.maximum(lengths, max(FLATTEST * lengths.max(), 1e-150))
        _, self._slopes, self._axes = np.linalg.svd(jacobian / self._scales, full_matrices=False)
        in_box = self._axes / self._scales
        error = np.sqrt(np.abs(np.einsum("ki,ij,kj->k", in_box, errors, in_box)))
        floor = np.maximum(SIGNAL_TO_ERROR * error, FLATTEST)
        self._measured = self._slopes > floor
        self.doubt = float(np.sum(floor / np.maximum(self._slopes, floor)))

    def covariance(self, variance: float) -> tuple[FloatArray, FloatArray]:
        """Return the covariance in the unit box, and which parameters the data leave open."""
        known = self._axes[self._measured] / self._slopes[self._measured, None] / self._scales
        covariance = variance * known.T @ known
        entangled = np.linalg.norm(self._axes[~self._measured], axis=0) > ENTANGLED
        return covariance, entangled
