"""Robust loss functions, with the names and definitions of `scipy.optimize.least_squares`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray, check_choice, check_positive


class _LossTerms(NamedTuple):
    """A loss function rho and its derivatives, at z = (residual / f_scale)²."""

    rho: FloatArray
    derivative: FloatArray
    curvature: FloatArray
    """rho'(z) + 2 z rho''(z)"""


_LOSSES: dict[str, Callable[[FloatArray], _LossTerms]] = {
    "soft_l1": lambda z: _LossTerms(2 * z / (np.sqrt(1 + z) + 1), (1 + z) ** -0.5, (1 + z) ** -1.5),
    "huber": lambda z: _LossTerms(
        np.where(z <= 1, z, 2 * z**0.5 - 1), np.maximum(z, 1) ** -0.5, np.where(z <= 1, 1.0, 0.0)
    ),
    "cauchy": lambda z: _LossTerms(np.log1p(z), 1 / (1 + z), (1 - z) / (1 + z) ** 2),
    "arctan": lambda z: _LossTerms(
        np.arctan(z), 1 / (1 + z * z), (1 - 3 * z * z) / (1 + z * z) ** 2
    ),
}


@dataclass(frozen=True)
class Loss:
    """A loss function. A robust loss gives less weight to residuals larger than `f_scale`."""

    name: str = "linear"
    f_scale: float = 1.0

    def __post_init__(self) -> None:
        check_choice("loss", self.name, ("linear", *_LOSSES))
        object.__setattr__(self, "f_scale", check_positive("f_scale", self.f_scale))

    @property
    def is_robust(self) -> bool:
        """Whether the loss is anything other than the plain sum of squares."""
        return self.name != "linear"

    def transform(self, residuals: FloatArray) -> FloatArray:
        """Return sign(r) f_scale sqrt(rho) for each residual r. Their squares sum to the loss."""
        if not self.is_robust:
            return residuals
        return np.asarray(np.copysign(self.f_scale * self._terms(residuals).rho ** 0.5, residuals))

    def jacobian_weights(self, residuals: FloatArray) -> FloatArray:
        """Return the row weights that turn the Jacobian of `transform` into SciPy's `jac`."""
        if not self.is_robust:
            return np.ones(len(residuals))
        _, derivative, curvature = self._terms(residuals)
        transformed = self.transform(residuals)
        ratio = np.divide(
            transformed, residuals, out=np.ones_like(residuals), where=transformed != 0
        )
        weights = np.sqrt(np.maximum(curvature, 0)) * ratio / np.maximum(derivative, 1e-300)
        return np.asarray(weights)

    @np.errstate(over="ignore", invalid="ignore")
    def _terms(self, residuals: FloatArray) -> _LossTerms:
        """Evaluate the loss function and its derivatives for each residual."""
        return _LOSSES[self.name](np.square(residuals / self.f_scale))
