"""Diagnostics of a fit: correlated parameters, and autocorrelated residuals."""

import math

import numpy as np

from speciate._validation import FloatArray

_MIN_AUTOCORRELATION = 0.3  # A smaller one is not reported, even if it is significant.
_SIGNIFICANCE_QUANTILE = 2.33  # The normal quantile of a one-sided test at the 1% level.


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def covariance_to_correlation(covariance: FloatArray) -> FloatArray:
    """Convert a covariance matrix to correlations, with NaN where a variance is not finite."""
    deviations = np.sqrt(np.diag(covariance))
    return np.asarray(np.clip(covariance / deviations[:, None] / deviations, -1, 1))


def residual_autocorrelation(curves: list[FloatArray]) -> tuple[float, float | None]:
    """Return the curves' pooled lag-1 autocorrelation, and the largest one that is significant.

    Each curve is also tested alone, since large residuals elsewhere would hide its correlation.
    """
    pooled = _test_autocorrelation(curves)
    tests = [pooled, *(_test_autocorrelation([curve]) for curve in curves)]
    return pooled[0], max(
        (value for value, is_significant in tests if is_significant), default=None
    )


def _test_autocorrelation(curves: list[FloatArray]) -> tuple[float, bool]:
    n_pairs = sum(len(curve) - 1 for curve in curves)
    sum_of_squares = sum(curve @ curve for curve in curves)
    if not (n_pairs and sum_of_squares):
        return math.nan, False
    correlation = float(sum(curve[1:] @ curve[:-1] for curve in curves) / sum_of_squares)
    threshold = max(_MIN_AUTOCORRELATION, _SIGNIFICANCE_QUANTILE / math.sqrt(n_pairs))
    return correlation, correlation >= threshold


def describe_autocorrelation(correlation: float) -> str:
    """Say what a significant autocorrelation of the residuals means."""
    # AR(1) errors inflate the standard error of a mean by this factor.
    factor = math.sqrt((1 + correlation) / (1 - correlation))
    return (
        f"Neighbouring residuals are correlated ({correlation:.2f}), which happens when a model "
        f"does not follow the data. The standard errors are about {factor:.1f} times too small."
    )


def describe_correlated_pair(correlation: FloatArray, names: list[str]) -> str:
    """Name the two most strongly correlated parameters, or return "" if |correlation| < 0.99."""
    magnitudes = np.nan_to_num(np.abs(np.triu(correlation, 1)))
    # Ignore exact correlations: two shares that sum to 1 are really a single parameter.
    magnitudes[magnitudes > 1 - 1e-12] = 0
    first, second = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    if magnitudes[first, second] < 0.99:
        return ""
    return (
        f"{names[first]} and {names[second]} are highly correlated "
        f"({correlation[first, second]:.4f}), so a change in one can compensate for the other."
    )
