"""Diagnostics of a fit: correlations, sensitivities, and the autocorrelation of the residuals."""

import math
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.measured import Measured
from speciate.optimization.space import Row

#: An autocorrelation of the residuals is reported if it is at least this, and is significant.
_MIN_AUTOCORRELATION = 0.3
#: The normal quantile of a one-sided significance test at the 1% level.
_SIGNIFICANCE_QUANTILE = 2.33
#: Two parameters are reported if the magnitude of their correlation is at least this.
_HIGH_CORRELATION = 0.99


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def covariance_to_correlation(covariance: FloatArray) -> FloatArray:
    """Convert a covariance matrix to correlations, with NaN where a variance is not finite."""
    deviations = np.sqrt(np.diag(covariance))
    return np.asarray(np.clip(covariance / deviations[:, None] / deviations, -1, 1))


def sensitivities(jacobian: FloatArray, values: Row) -> FloatArray:
    """Return the root mean square change of the residuals for a 1% change of each parameter."""
    column_norms = np.linalg.norm(jacobian, axis=0)
    return np.asarray(0.01 * np.abs(values) * column_norms / math.sqrt(len(jacobian)))


def split_into_series(measured: Measured, predictions: FloatArray) -> dict[str, dict[str, Any]]:
    """Return a result's `series`: x, measured, sigma, predicted and residuals for each curve."""
    columns = {"measured": measured.values, "sigma": measured.sigma, "predicted": predictions}
    with np.errstate(all="ignore"):
        columns["residuals"] = (predictions - measured.values) / measured.sigma
    return {
        name: {"x": list(x)} | {key: flat[part].copy() for key, flat in columns.items()}
        for name, x, part in measured.series()
    }


def residual_autocorrelation(curves: list[FloatArray]) -> tuple[float, str]:
    """Return the lag-1 autocorrelation of the residual curves, and a note if it is significant."""
    curves = [curve[~np.isnan(curve)] for curve in curves]
    n_pairs = sum(max(len(curve) - 1, 0) for curve in curves)
    sum_of_squares = sum(curve @ curve for curve in curves)
    if not (n_pairs and sum_of_squares):
        return math.nan, ""
    correlation = float(sum(curve[1:] @ curve[:-1] for curve in curves) / sum_of_squares)
    if correlation < max(_MIN_AUTOCORRELATION, _SIGNIFICANCE_QUANTILE / math.sqrt(n_pairs)):
        return correlation, ""
    # AR(1) errors inflate the standard error of a mean by this factor.
    factor = math.sqrt((1 + correlation) / (1 - correlation))
    return correlation, (
        f"Neighbouring residuals are correlated ({correlation:.2f}), which happens when a model "
        f"does not follow the data. The standard errors are about {factor:.1f} times too small."
    )


def describe_correlated_pair(correlation: FloatArray, names: list[str]) -> str:
    """Name the two most strongly correlated parameters, or return "" if none are near ±1."""
    magnitudes = np.nan_to_num(np.abs(np.triu(correlation, 1)))
    # Ignore exact correlations: two shares that sum to 1 are really a single parameter.
    magnitudes[magnitudes > 1 - 1e-12] = 0
    first, second = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    if magnitudes[first, second] < _HIGH_CORRELATION:
        return ""
    return (
        f"{names[first]} and {names[second]} are highly correlated "
        f"({correlation[first, second]:.4f}), so a change in one can compensate for the other."
    )
