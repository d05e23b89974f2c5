"""An inexact Jacobian of the residuals, and the parameters that it determines."""

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.optimization.history import History

#: A singular value counts as nonzero if it is this many times its estimated error.
MIN_SIGNAL_TO_ERROR = 3.0
#: The same for a surrogate's Jacobian without noise, whose error estimate is less reliable.
MIN_SURROGATE_SIGNAL_TO_ERROR = 10.0
#: Smaller singular values always count as zero. The columns are scaled to unit norm first.
MIN_SINGULAR_VALUE = 1e-9
#: A singular value that counts as zero shows a flat direction only if it is surely below this.
MAX_FLAT_SINGULAR_VALUE = 0.03
#: A parameter is undetermined if its component in the null space exceeds a threshold. The
#: threshold grows with the Jacobian's error, within this range.
NULL_COMPONENT_RANGE = (0.001, 0.2)
#: A surrogate is fitted to points with each of these minimum spacings. Close points suffer from
#: rounding in the simulator's output, and distant points from curvature.
SPACINGS = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
#: Two surrogates agree if their standard errors differ by less than this fraction.
AGREEMENT_RTOL = 0.03


class Jacobian:
    """A Jacobian J with estimated errors, and its numerical rank from a truncated SVD.

    Attributes
    ----------
    matrix : J in unit-box coordinates, with shape (n_residuals, n_free_reals).
    inverse : the pseudo-inverse of J'J.
    is_undetermined : for each column, whether it has a component in the numerical null space.
    is_conclusive : whether that null space is known to be flat, and not just hidden by errors.
    """

    def __init__(
        self, matrix: FloatArray, errors: FloatArray, residuals: FloatArray, min_ratio: float
    ) -> None:
        """`errors` is the covariance of the errors in a row of J, summed over the rows.

        A singular value counts as zero unless it exceeds `min_ratio` times its error.
        """
        self.matrix, self._errors = matrix, errors
        self._residuals, self._min_ratio = residuals, min_ratio
        norms = np.linalg.norm(matrix, axis=0)
        # Scale the columns to unit norm, but zero those that are only error: scaled up, such a
        # column would look like an independent direction.
        has_effect = norms > np.maximum(min_ratio * np.sqrt(np.abs(np.diag(errors))), 1e-150)
        self._column_scales = np.divide(1.0, norms, out=np.zeros_like(norms), where=has_effect)
        _, singular_values, vectors = np.linalg.svd(
            matrix * self._column_scales, full_matrices=False
        )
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
        self.is_undetermined = ~has_effect | is_in_null_space
        is_flat = self._cutoff < MAX_FLAT_SINGULAR_VALUE
        self.is_conclusive = bool(is_flat and not norms[~has_effect].any())

    def with_row_weights(self, weights: FloatArray) -> "Jacobian":
        """Return a new Jacobian in which each row is multiplied by its weight."""
        matrix = self.matrix * weights[:, None]
        return Jacobian(matrix, self._errors, self._residuals, self._min_ratio)

    def gauss_newton_reduction(self, is_free: NDArray[np.bool_]) -> float:
        """Return the fraction of the cost that a Gauss-Newton step in the free columns removes."""
        columns = (self.matrix * self._column_scales)[:, is_free]
        step, *_ = np.linalg.lstsq(columns, self._residuals, rcond=self._cutoff)
        total = np.square(self._residuals).sum()
        return float(np.square(columns @ step).sum() / total) if total else 0.0


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def surrogate_jacobian(history: History, index: int, noisy: bool) -> tuple[Jacobian | None, bool]:
    """Return the surrogate's Jacobian at the archive's point `index`, and whether it is reliable.

    It is reliable if surrogates on points of two different spacings have full rank and agree.
    """
    axes = list(history.space.free_reals.values())
    residuals = history.by_row[history.archived[index]].outcome.residuals
    min_ratio = MIN_SIGNAL_TO_ERROR if noisy else MIN_SURROGATE_SIGNAL_TO_ERROR
    first = None
    full_rank: list[Jacobian] = []
    for spacing in SPACINGS:
        estimate = history.archive.jacobian(index, spacing)
        if estimate is None or not all(np.isfinite(array).all() for array in estimate):
            continue
        matrix, errors = estimate
        jacobian = Jacobian(matrix[:, axes], errors[np.ix_(axes, axes)], residuals, min_ratio)
        first = first or jacobian
        if jacobian.is_undetermined.any():
            continue
        if noisy:  # The error is then mostly noise, which one surrogate estimates well.
            return jacobian, True
        ratios = (np.diag(jacobian.inverse) / np.diag(earlier.inverse) for earlier in full_rank)
        if any(np.abs(np.sqrt(ratio) - 1).max() < AGREEMENT_RTOL for ratio in ratios):
            return full_rank[-1], True
        full_rank.append(jacobian)
    return first, False
