"""How well a fit matches its measurements: the fitted ones, and those that were held out."""

import math

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Observation
from speciate.optimization.goal.scoring import Scoring

_POOR_FIT_PROBABILITY = 1e-3  # A fit is worse than sigma allows if its chi2 is less likely.
_FAR_WORSE_RATIO = 2.0  # It is far worse if chi2 is also this many times its degrees of freedom.


def fit_statistics(scoring: Scoring, outcome: Observation, n_free: int) -> dict[str, float]:
    """Return a result's `statistics`, for a fit of `n_free` parameters."""
    residuals = scoring.residuals_before_loss(outcome)
    size, squares = residuals.size, float(residuals @ residuals)
    errors = {"rmse": math.sqrt(squares / size), "r2": math.nan}
    if scoring.measured:
        errors = score(scoring.measured, outcome.returned, scoring.measured.is_fitted)
    statistics = {"n": size, "dof": size - n_free} | errors
    if scoring.absolute_sigma:
        p_value = _p_value(squares, size - n_free)
        return statistics | {"aic": squares + 2 * n_free, "chi2": squares, "p_value": p_value}
    return statistics | {
        "aic": size * math.log(squares / size) + 2 * n_free if squares else -math.inf
    }


@np.errstate(all="ignore")
def score(
    measured: Measured, predictions: FloatArray, is_chosen: NDArray[np.bool_]
) -> dict[str, float]:
    """Return n, rmse and r2 of the chosen values, in the measurements' own units."""
    errors = (predictions - measured.values)[is_chosen]
    squares, spread = float(errors @ errors), 0.0
    for _, _, part in measured.series():  # Each series varies about its own mean.
        values = measured.values[part][is_chosen[part]]
        spread += float(values.var()) * values.size if values.size else 0.0
    return {
        "n": errors.size,
        "rmse": math.sqrt(squares / errors.size) if errors.size else math.nan,
        "r2": 1 - squares / spread if spread else math.nan,
    }


def describe_fit(scoring: Scoring, outcome: Observation, statistics: dict[str, float]) -> str:
    """Compare the residuals with sigma, if the fit is too poor for it or it is a single number."""
    freedom = int(statistics["dof"])
    squares = 2 * outcome.value  # A robust loss has already discounted the outliers.
    if scoring.absolute_sigma and _p_value(squares, freedom) < _POOR_FIT_PROBABILITY:
        ratio = squares / freedom
        return (
            f"The fit is {'far ' if ratio > _FAR_WORSE_RATIO else ''}worse than sigma allows: chi2 "
            f"is {ratio:.3g} for each degree of freedom, and should be about 1. Unless the search "
            "has missed a better fit, the model lacks an effect or sigma is too small, and the "
            "uncertainties are then too small as well."
        )
    if scoring.measured:
        sigma = np.unique(scoring.measured.sigma[scoring.measured.is_fitted])
        if sigma.size == 1 and sigma[0] != 1:
            rmse = statistics["rmse"]
            return f"The root mean square error is {rmse:.3g}, and sigma was given as {sigma[0]:g}."
    return ""


def _p_value(chi2: float, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, chi2)) if freedom > 0 else math.nan
