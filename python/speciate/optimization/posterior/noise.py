"""The noise model of a fit: which residuals share a noise level, and if they are correlated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.diagnosis import residual_autocorrelation
from speciate.optimization.history import Evaluation, History

MIN_SERIES_LENGTH = 5  # A shorter series says too little about its own noise level.
REWEIGHTING_STEPS = 5
MIN_RELATIVE_NOISE = 1e-7  # No noise level is below the effect of this relative parameter change.


@dataclass(frozen=True)
class NoiseModel:
    """How the residuals are distributed.

    Attributes
    ----------
    curves : each fitted series' positions in the vector of residuals, by its name.
    groups : the names of the series that share each noise level.
    min_levels : each group's lowest noise level, which only an exact fit reaches.
    is_correlated : whether the noise of each series is an AR(1) process.
    """

    curves: dict[str, list[int]]
    groups: list[list[str]]
    min_levels: list[float]
    is_correlated: bool


def choose_noise_model(history: History, evaluations: list[Evaluation]) -> NoiseModel:
    """Choose the noise model from the best of a fit's `evaluations`, which must all be feasible."""
    scoring, best = history.scoring, min(evaluations, key=lambda entry: entry.outcome.value)
    residuals = best.outcome.residuals
    curves = scoring.curves(residuals.size)
    is_correlated = scoring.correlated_noise
    if is_correlated is None:
        if len(curves) > 1 and not scoring.absolute_sigma:
            residuals = _reweighted_residuals(evaluations, list(curves.values()), history)
        _, significant = residual_autocorrelation([residuals[part] for part in curves.values()])
        is_correlated = significant is not None
    groups = _group_series(curves, max(MIN_SERIES_LENGTH, history.space.dimension + 2))
    positions = [[index for name in names for index in curves[name]] for names in groups]
    min_levels = [0.0] * len(groups)
    if not scoring.absolute_sigma:
        sensitivities = _least_sensitivities(evaluations, best, positions)
        min_levels = np.maximum(MIN_RELATIVE_NOISE * sensitivities, 1e-100).tolist()
    return NoiseModel(curves, groups, min_levels, is_correlated)


def profile_depths(history: History, levels: Sequence[float]) -> list[float]:
    """Return the fall of the log likelihood at the ends of the profile interval of each level."""
    from scipy.special import ndtri, stdtrit

    assert history.best is not None
    probabilities = (1 + np.array(levels)) / 2
    if history.scoring.absolute_sigma:
        return list(ndtri(probabilities) ** 2 / 2)
    # With an estimated noise level, this is the F test, which also holds for few residuals.
    size = history.best.outcome.residuals.size
    freedom = size - history.space.n_free
    return list(size / 2 * np.log1p(stdtrit(freedom, probabilities) ** 2 / freedom))


def _reweighted_residuals(
    evaluations: list[Evaluation], curves: list[list[int]], history: History
) -> FloatArray:
    """Return the residuals of a linearised fit that weights each series by its own noise.

    Plain least squares follows the loudest series. The misfit that this leaves in a quiet series
    would look like correlated noise.
    """
    n_free = history.space.n_free
    best, *others = sorted(evaluations, key=lambda entry: entry.outcome.value)[: 10 * n_free + 10]
    residuals = best.outcome.residuals
    changes = np.array([entry.outcome.residuals - residuals for entry in others])
    if not changes.any():
        return residuals
    changes = changes[changes.any(axis=1)]
    changes /= np.abs(changes).max(axis=1, keepdims=True)
    directions = np.linalg.svd(changes, full_matrices=False)[2][:n_free].T
    adjusted, weights = residuals, np.ones(residuals.size)
    for _ in range(REWEIGHTING_STEPS):
        for curve in curves:
            weights[curve] = 1 / max(float(np.sqrt(np.mean(adjusted[curve] ** 2))), 1e-100)
        step = np.linalg.lstsq(directions * weights[:, None], residuals * weights)[0]
        adjusted = residuals - directions @ step
    return adjusted


def _group_series(curves: dict[str, list[int]], min_length: int) -> list[list[str]]:
    """Give each series its own group, except those that the model might fit exactly."""
    groups = [[name] for name, curve in curves.items() if len(curve) >= min_length]
    short = [name for name, curve in curves.items() if len(curve) < min_length]
    if not groups or sum(len(curves[name]) for name in short) >= min_length:
        groups.append(short)
    else:
        max(groups, key=lambda names: len(curves[names[0]])).extend(short)
    return groups


def _least_sensitivities(
    evaluations: list[Evaluation], best: Evaluation, groups: list[list[int]]
) -> FloatArray:
    """Return each group's least ratio of its RMS residual to the relative distance from `best`."""
    least = np.full(len(groups), np.inf)
    for evaluation in evaluations:
        sizes = np.maximum(np.abs([evaluation.row, best.row]).max(axis=0), 1e-300)
        distance = (np.abs(np.subtract(evaluation.row, best.row)) / sizes).max()
        if distance > 1e-4:
            squares = np.square(evaluation.outcome.residuals)
            levels = np.sqrt([squares[positions].mean() for positions in groups])
            least = np.minimum(least, levels / distance)
    return np.where(np.isfinite(least), least, 0.0)
