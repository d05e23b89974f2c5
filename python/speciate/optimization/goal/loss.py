"""Robust loss functions, with the names and definitions of `scipy.optimize.least_squares`."""

from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray, check_choice, check_positive


@dataclass(frozen=True)
class Loss:
    """A loss function. A robust loss gives less weight to residuals larger than `f_scale`."""

    name: str = "linear"
    f_scale: float = 1.0

    def __post_init__(self) -> None:
        check_choice("loss", self.name, ("linear", "soft_l1", "huber", "cauchy", "arctan"))
        object.__setattr__(self, "f_scale", check_positive("f_scale", self.f_scale))

    @property
    def is_robust(self) -> bool:
        """Whether the loss is anything other than the plain sum of squares."""
        return self.name != "linear"

    def transform(self, residuals: FloatArray) -> FloatArray:
        """Return sign(r) f_scale sqrt(rho((r / f_scale)²)), whose squares sum to the total loss."""
        if not self.is_robust:
            return residuals
        rho, _, _ = self._terms(residuals)
        return np.asarray(np.copysign(self.f_scale * rho**0.5, residuals))

    def invert(self, transformed: FloatArray) -> FloatArray:
        """Return the residuals that `transform` turns into `transformed`."""
        rho = np.square(transformed / self.f_scale)
        if self.name == "soft_l1":
            z = rho + rho**2 / 4
        elif self.name == "huber":
            z = np.where(rho <= 1, rho, (rho + 1) ** 2 / 4)
        elif self.name == "cauchy":
            z = np.expm1(rho)
        elif self.name == "arctan":
            z = np.tan(np.minimum(rho, np.pi / 2))
        else:
            return transformed
        return np.asarray(np.copysign(self.f_scale * np.sqrt(z), transformed))

    def jacobian_weights(self, residuals: FloatArray) -> FloatArray:
        """Return row weights to turn the Jacobian of `transform(residuals)` into SciPy's `jac`."""
        # For the weighted J, J'J is the Gauss-Newton approximation of the robust cost's Hessian.
        _, derivative, curvature = self._terms(residuals)  # rho' and rho' + 2 z rho''
        transformed = self.transform(residuals)
        ratio = np.ones_like(residuals)  # transformed / residuals
        np.divide(transformed, residuals, out=ratio, where=transformed != 0)
        # The slope of `transform` is derivative / ratio, and SciPy weights by sqrt(curvature).
        return np.sqrt(np.maximum(curvature, 0)) * ratio / np.maximum(derivative, 1e-300)

    @np.errstate(over="ignore", invalid="ignore")
    def _terms(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the loss rho(z), rho'(z) and rho'(z) + 2 z rho''(z), at z = (r / f_scale)²."""
        z = np.square(residuals / self.f_scale)
        if self.name == "soft_l1":
            return 2 * z / (np.sqrt(1 + z) + 1), (1 + z) ** -0.5, (1 + z) ** -1.5
        if self.name == "huber":
            rho = np.where(z <= 1, z, 2 * z**0.5 - 1)
            return rho, np.maximum(z, 1) ** -0.5, np.where(z <= 1, 1.0, 0.0)
        if self.name == "cauchy":
            return np.log1p(z), 1 / (1 + z), (1 - z) / (1 + z) ** 2
        return np.arctan(z), 1 / (1 + z * z), (1 - 3 * z * z) / (1 + z * z) ** 2  # "arctan"
