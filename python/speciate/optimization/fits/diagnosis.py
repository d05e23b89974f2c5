"""What a finished fit says beyond its standard errors."""

import math
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.measured import Measured

# Residuals are correlated if neighbours are this alike, and chance would give that once in a
# hundred fits. Parameters are entangled from the last figure on.
_ALIKE, _BY_CHANCE, _ENTANGLED = 0.3, 2.33, 0.99


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def correlation_of(covariance: FloatArray) -> FloatArray:
    """Return the parameters' correlations, with NaN for any that has no finite error."""
    deviations = np.sqrt(np.diag(covariance))
    return np.asarray(np.clip(covariance / deviations[:, None] / deviations, -1, 1))


def sensitivity_of(jacobian: FloatArray, values: Any) -> FloatArray:
    """Return the root mean square change of the residuals for 1% of each parameter."""
    return np.asarray(
        0.01 * np.abs(values) * np.linalg.norm(jacobian, axis=0) / math.sqrt(len(jacobian))
    )


def series_of(measured: Measured, predictions: FloatArray) -> dict[str, dict[str, Any]]:
    """Return each curve of a calibration, with NaN for its gaps."""
    columns = {"measured": measured.values, "sigma": measured.sigma, "predicted": predictions}
    with np.errstate(all="ignore"):
        columns["residuals"] = (predictions - measured.values) / measured.sigma
    return {
        name: {"x": list(places)} | {key: flat[part].copy() for key, flat in columns.items()}
        for name, places, part in measured.series()
    }


def autocorrelation_of(curves: list[FloatArray]) -> tuple[float, str]:
    """Return how alike neighbouring residuals are, and a sentence if that is beyond chance."""
    curves = [curve[~np.isnan(curve)] for curve in curves]
    n_pairs = sum(max(len(curve) - 1, 0) for curve in curves)
    squares = sum(curve @ curve for curve in curves)
    if not (n_pairs and squares):
        return math.nan, ""
    alike = float(sum(curve[1:] @ curve[:-1] for curve in curves) / squares)
    if alike < max(_ALIKE, _BY_CHANCE / math.sqrt(n_pairs)):
        return alike, ""
    factor = math.sqrt((1 + alike) / (1 - alike))
    return alike, (
        f"Neighbouring residuals are correlated ({alike:.2f}), as when a model misses a part of "
        f"the curve, so the standard errors are too small, by about {factor:.1f} times."
    )


def entangled(correlation: FloatArray, names: list[str]) -> str:
    """Name the pair of parameters that the data can least tell apart, if they hardly can."""
    strength = np.nan_to_num(np.abs(np.triu(correlation, 1)))
    strength[strength > 1 - 1e-12] = 0  # two shares, which are one parameter
    first, second = np.unravel_index(strength.argmax(), strength.shape)
    return bool(strength[first, second] >= _ENTANGLED) * (
        f"{names[first]} and {names[second]} can stand in for each other: their correlation is "
        f"{correlation[first, second]:.4f}."
    )
