"""The `posterior` of a fit's result. It holds only arrays, and pickles name this module."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from speciate._validation import FloatArray, check_choice, check_real
from speciate.optimization.goal.measured import Measured

#: The profile intervals are computed at these levels, and interpolated between them.
PROFILE_LEVELS = (0.68, 0.9, 0.95, 0.99, 0.999)
_BLOCK_SIZE = 2_000  # Bands are computed for so many values at a time, to limit the memory.


@dataclass(frozen=True, eq=False)
class PredictionDraws:
    """Draws of a model's predictions, which are `weights @ outputs`, and of their noise.

    The noise of value j in draw i is `noise[i, groups[j]] * sigma[j]`.
    """

    weights: FloatArray  # (n_draws, n_evaluations)
    outputs: FloatArray  # (n_evaluations, n_values)
    noise: FloatArray  # (n_draws, n_groups)
    groups: Any  # (n_values,)
    sigma: FloatArray  # (n_values,)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The uncertainty of a fit's parameters and predictions: see `posterior_evals` in `calibrate`.

    Attributes
    ----------
    samples : a DataFrame of draws from the posterior, with a column for each parameter.
    converged : whether new simulations confirmed the surrogate that the samples come from.
    message : what was found, and why `converged` is False if it is.
    nfev : the number of evaluations that the posterior took.
    open_ends : for each parameter whose 95% profile interval reaches a bound, the sides on which it
        does: "lower", "upper" or both. The data set no limit there.
    noise : a DataFrame with a row for each series. "level" is the median of the noise's standard
        deviation, in units of `sigma`. "autocorrelation" is the median of its AR(1) coefficient.
    """

    samples: pd.DataFrame
    converged: bool
    message: str
    nfev: int
    open_ends: dict[str, tuple[str, ...]]
    noise: pd.DataFrame
    # The ends (low, high) of each parameter's interval, at level 0 and then at `PROFILE_LEVELS`.
    # Categorical parameters have NaN. The shape is (n_levels, n_parameters, 2).
    _profile: FloatArray = field(kw_only=True)
    _draws: PredictionDraws = field(kw_only=True)
    _measured: Measured | None = field(kw_only=True)

    def __repr__(self) -> str:
        return f"<Posterior of {len(self.samples):,} samples, converged={self.converged}>"

    def intervals(self, level: float = 0.95, method: str = "posterior") -> pd.DataFrame:
        """Return a row for each parameter, with the columns "low", "median" and "high".

        With `method="posterior"`, these are quantiles of `samples`. With `method="profile"`, the
        interval holds the values that the likelihood-ratio test accepts, and "median" is the most
        likely value. An end that the data do not limit then equals the parameter's bound.
        """
        check_choice("method", method, ("posterior", "profile"))
        probabilities = _central_probabilities(level)
        most_likely = self._profile[0, :, 0]
        table = np.full((len(most_likely), 3), np.nan)
        if method == "profile" and level > PROFILE_LEVELS[-1]:
            raise ValueError(f"A profile's level can be at most {PROFILE_LEVELS[-1]}: got {level}.")
        for index in np.flatnonzero(~np.isnan(most_likely)).tolist():
            if method == "posterior":
                values = self.samples.iloc[:, index].to_numpy(float)
                table[index] = np.quantile(values, probabilities, method="inverted_cdf")
            else:
                # An end is nearly linear in the normal quantile of its level.
                known = ndtri((1 + np.array([0, *PROFILE_LEVELS])) / 2)
                ends = self._profile[:, index].T
                low, high = (np.interp(ndtri(probabilities[-1]), known, end) for end in ends)
                table[index] = low, most_likely[index], high
        return pd.DataFrame(table, self.samples.columns, ["low", "median", "high"])

    def bands(self, level: float = 0.95, noise: bool = False) -> tuple[Any, Any]:
        """Return the lower and upper limits of the predictions, each in the form of `measured`.

        Without `noise`, the band is for the model's curve. With it, the band is for a new
        measurement. For `least_squares`, the limits are those of the residuals.
        """
        low, high = self._flat_bands(level, noise)
        if self._measured is None:
            return low, high
        return self._measured.unflatten(low), self._measured.unflatten(high)

    def bands_by_series(self, level: float = 0.95, noise: bool = False) -> dict[str, FloatArray]:
        """Return the limits of `bands` for each of the result's `series`, as an array of 2 rows."""
        limits = self._flat_bands(level, noise)
        if self._measured is None:
            return {"": limits}
        return {name: limits[:, part] for name, _, part in self._measured.series()}

    def _flat_bands(self, level: float, noise: bool) -> FloatArray:
        low, _, high = _central_probabilities(level)
        draws = self._draws
        limits = np.empty((2, len(draws.sigma)))
        for start in range(0, len(draws.sigma), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            values = draws.weights @ draws.outputs[:, block]
            if noise:
                values += draws.noise[:, draws.groups[block]] * draws.sigma[block]
            limits[:, block] = np.quantile(values, [low, high], axis=0)
        return limits


def _central_probabilities(level: float) -> list[float]:
    if not 0 < check_real("level", level) < 1:
        raise ValueError(f"level must be a probability such as 0.95, but got {level!r}.")
    return [(1 - level) / 2, 0.5, (1 + level) / 2]
