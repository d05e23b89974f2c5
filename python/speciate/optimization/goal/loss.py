"""Robust losses, with SciPy's names and definitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate._validation import FloatArray, one_of, positive_number

_Terms = tuple[Any, Any, Any]
# For a squared residual z: rho, its slope, and that slope plus twice z times the second derivative.
_RHO: dict[str, Callable[[FloatArray], _Terms]] = {
    "soft_l1": lambda z: (2 * z / (np.sqrt(1 + z) + 1), (1 + z) ** -0.5, (1 + z) ** -1.5),
    "huber": lambda z: (
        np.where(z <= 1, z, 2 * z**0.5 - 1),
        np.maximum(z, 1) ** -0.5,
        1.0 * (z <= 1),
    ),
    "cauchy": lambda z: (np.log1p(z), 1 / (1 + z), (1 - z) / (1 + z) ** 2),
    "arctan": lambda z: (np.arctan(z), 1 / (1 + z * z), (1 - 3 * z * z) / (1 + z * z) ** 2),
}


@dataclass(frozen=True)
class Loss:
    """Residuals beyond `f_scale` count for less than their squares."""

    name: str = "linear"
    f_scale: float = 1.0

    def __post_init__(self) -> None:
        one_of("loss", self.name, ("linear", *_RHO))
        object.__setattr__(self, "f_scale", positive_number("f_scale", self.f_scale))

    @property
    def is_robust(self) -> bool:
        """Whether it is any but the sum of squares."""
        return self.name != "linear"

    def softened(self, residuals: FloatArray) -> FloatArray:
        """Return the residuals whose squares are the loss of these. The search sees only those."""
        if not self.is_robust:
            return residuals
        return np.asarray(np.copysign(self.f_scale * self._terms(residuals)[0] ** 0.5, residuals))

    def curvature_weights(self, residuals: FloatArray) -> FloatArray:
        """Return what turns the slopes of the softened residuals into SciPy's `jac`."""
        if not self.is_robust:
            return np.ones(len(residuals))
        _, slope, bend = self._terms(residuals)
        softened = self.softened(residuals)
        ratio = np.divide(softened, residuals, out=np.ones(len(slope)), where=softened != 0)
        return np.asarray(np.sqrt(np.maximum(bend, 0)) * ratio / np.maximum(slope, 1e-300))

    @np.errstate(over="ignore", invalid="ignore")
    def _terms(self, residuals: FloatArray) -> _Terms:
        return _RHO[self.name](np.square(residuals / self.f_scale))
