"""The residuals' slopes at a point, and how well each direction of them is known."""

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.history import History

# A direction is measured if the residuals' slope along it is so many times its error, and this
# share of the steepest slope. A model's own opinion of its error is trusted less.
SIGNAL_TO_ERROR = 3.0
MODEL_SIGNAL_TO_ERROR = 10.0
FLATTEST = 1e-9
# A direction that is not measured counts as flat only if it is known to be flatter than this.
FLAT = 0.03
# A parameter with a larger part in an unmeasured direction is not determined. The threshold
# follows the Jacobian's error within this range.
ENTANGLED = (0.001, 0.2)
# Close points see the slope but also the simulator's rounding; far ones see its curvature. So a
# model is fitted at each of these spacings, and two must agree within the share below.
SPACINGS = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
AGREEMENT = 0.03


class Jacobian:
    """A Jacobian by the free real parameters' coordinates, in its principal directions.

    Attributes
    ----------
    matrix : one row a residual.
    inverse : the pseudo-inverse of J'J.
    is_open : for each parameter, whether it takes part in a direction that was not measured.
    is_conclusive : whether those directions are known to be flat, and not just unknown.
    """

    def __init__(
        self, matrix: FloatArray, errors: FloatArray, residuals: FloatArray, margin: float
    ) -> None:
        """`errors` is the covariance of the matrix's errors, summed over its rows."""
        self.matrix, self._errors, self._residuals, self._margin = matrix, errors, residuals, margin
        lengths = np.linalg.norm(matrix, axis=0)
        noise = margin * np.sqrt(np.abs(np.diag(errors)))
        # A column that is only error would, once equalised, pass for a direction of its own.
        has_effect = lengths > np.maximum(noise, 1e-150)
        self._weights = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=has_effect)
        _, slopes, axes = np.linalg.svd(matrix * self._weights, full_matrices=False)
        in_box = axes * self._weights
        error = np.sqrt(np.abs(np.einsum("ki,ij,kj->k", in_box, errors, in_box)))
        floor = np.maximum(margin * error, FLATTEST)
        measured = slopes > floor
        known = in_box[measured] / slopes[measured, None]
        self.inverse: FloatArray = known.T @ known
        self._floor = floor[~measured].max(initial=FLATTEST)
        # The Jacobian's error tilts an unmeasured direction a little towards every parameter.
        tilt = self._floor / slopes[measured].min(initial=1)
        part = np.linalg.norm(axes[~measured], axis=0)
        self.is_open = ~has_effect | (part > np.clip(tilt, *ENTANGLED))
        self.is_conclusive = bool(self._floor < FLAT and not lengths[~has_effect].any())

    def weighted(self, weights: FloatArray) -> "Jacobian":
        """Return it with each row times its weight."""
        return Jacobian(self.matrix * weights[:, None], self._errors, self._residuals, self._margin)

    def remaining_share(self, is_movable: FloatArray) -> float:
        """Return the share of the sum of squares that a Gauss-Newton step would remove."""
        columns = (self.matrix * self._weights)[:, is_movable]
        step = np.linalg.lstsq(columns, self._residuals, rcond=self._floor)[0]
        removed, total = np.square(columns @ step).sum(), np.square(self._residuals).sum()
        return float(removed / total) if total else 0.0


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def modelled_jacobian(history: History, index: int, noisy: bool) -> tuple[Jacobian | None, bool]:
    """Return the Jacobian of a model of the archive around `index`, and whether it is sure."""
    axes = list(history.space.free_reals.values())
    residuals = history.by_row[history.archived[index]].outcome.residuals
    first, sure = None, list[Jacobian]()
    for spacing in SPACINGS:
        fit = history.archive.jacobian(index, spacing)
        if fit is None or not all(np.isfinite(part).all() for part in fit):
            continue
        margin = SIGNAL_TO_ERROR if noisy else MODEL_SIGNAL_TO_ERROR
        jacobian = Jacobian(fit[0][:, axes], fit[1][np.ix_(axes, axes)], residuals, margin)
        first = first or jacobian
        if jacobian.is_open.any():
            continue
        # Under noise the model's error is mostly that of the data, which it does know.
        ratios = (np.diag(jacobian.inverse) / np.diag(other.inverse) for other in sure)
        if noisy or any(np.abs(np.sqrt(ratio) - 1).max() < AGREEMENT for ratio in ratios):
            return (sure or [jacobian])[-1], True
        sure.append(jacobian)
    return first, False
