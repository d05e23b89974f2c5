"""Bayesian model selection for run times: fits the candidate models, and picks an order of growth.

Models are compared by their approximate marginal likelihood. docs/complexity.md explains why.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.complexity._terms import CandidateModel, Term
from speciate.complexity._timings import Observations

_DEGREES_OF_FREEDOM = 4  # of Student's t for the log residuals, so that no outlier dominates a fit
_NOISE_SCALES = np.geomspace(0.002, 2, 21)  # The likelihood is summed over these unknown scales.
_SYSTEMATIC_ERROR = 0.04  # the relative error that caches and changes of clock speed cause
_MIN_LEADING_FRACTION = 0.3  # the leading term's part of the last fitted value
_MAX_SLOWDOWN = 4  # the factor by which a cache or a busy machine may slow the last observation
_MIN_PROBABILITY = 0.75  # the posterior that one order, or the best two together, must reach


class FittedModel(NamedTuple):
    """A candidate model after fitting. Its scores are log posteriors, up to a common constant."""

    terms: tuple[Term, ...]
    coefficients: FloatArray
    log_residuals: FloatArray  # log(observed / fitted), for each observation
    order_score: float  # compares different orders; assumes noise of at least `_SYSTEMATIC_ERROR`
    detail_score: float  # compares models of the same order; allows less noise too


class SelectedOrder(NamedTuple):
    model: FittedModel  # the best model of the most probable order
    order: str  # the text to report
    caveat: str = ""  # why the result is inconclusive, if it is


def fit_models(models: Iterable[CandidateModel], observed: Observations) -> list[FittedModel]:
    """Fit and score candidate run-time models, and return the plausible ones.

    A model is dropped if it has at least as many terms as there are timings, a coefficient of about
    zero or less, a leading term too small to matter, or a slowdown by more than `_MAX_SLOWDOWN`.
    """
    batches: dict[int, list[CandidateModel]] = defaultdict(list)
    for model in models:
        if len(model.terms) < len(observed.seconds):
            batches[len(model.terms)].append(model)
    # A model that overflows or predicts zero time gets a score of NaN, and is dropped.
    with np.errstate(all="ignore"):
        return [fitted for batch in batches.values() for fitted in _fit_batch(batch, observed)]


def _fit_batch(models: list[CandidateModel], observed: Observations) -> list[FittedModel]:
    """Fit and score models that all have the same number of terms, and return the valid ones.

    A score is a log posterior, with Student's t errors in log time, summed over noise scales. The
    order score omits scales below the systematic error of timings, and the detail score does not.
    """
    all_terms = {term for model in models for term in model.terms}
    columns = {term: observed.design_column(term) for term in all_terms}
    design = np.array([[columns[term] for term in model.terms] for model in models])
    design /= observed.seconds  # Shape (n_models, n_terms, n_observations).
    scales = design.max(axis=2)
    design /= scales[..., None]
    coefficients, ratios = _robust_relative_fit(design)
    log_residuals = -np.log(ratios)
    leading_fraction = coefficients[:, 0] * design[:, 0, -1] / ratios[:, -1]  # of the last time
    has_slowdown = np.array([model.terms[0].beyond > 0 for model in models])  # as from a full cache
    is_valid = (coefficients > 1e-12).all(axis=1) & (leading_fraction >= _MIN_LEADING_FRACTION)
    is_valid &= ~has_slowdown | (leading_fraction <= 1 - 1 / _MAX_SLOWDOWN)

    n_terms, n_observations = design.shape[1:]
    t_squared = (log_residuals[..., None] / _NOISE_SCALES) ** 2
    log_posterior = (  # Shape (n_models, n_noise_scales).
        -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(t_squared / _DEGREES_OF_FREEDOM).sum(axis=1)
        # Integrating out a coefficient leaves a factor proportional to the noise scale.
        - (n_observations - n_terms) * np.log(_NOISE_SCALES)
        + np.log([[model.prior_odds] for model in models])
    )
    order_scores = np.logaddexp.reduce(log_posterior[:, _NOISE_SCALES >= _SYSTEMATIC_ERROR], axis=1)
    detail_scores = np.logaddexp.reduce(log_posterior, axis=1)
    unscaled = coefficients / scales
    return [
        FittedModel(
            models[i].terms, unscaled[i], log_residuals[i], order_scores[i], detail_scores[i]
        )
        for i in np.flatnonzero(is_valid & np.isfinite(order_scores))
    ]


def _robust_relative_fit(design: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit linear models by Gauss-Newton steps, with Student's t errors in log(observed / fitted).

    `design` has shape (n_models, n_terms, n_observations), and is divided by the observed times.
    Returns the coefficients (n_models, n_terms) and fitted / observed (n_models, n_observations).
    """
    ridge = 1e-12 * np.eye(design.shape[1])
    weights = targets = np.ones_like(design[:, 0])
    for _ in range(8):
        weighted = design * weights[:, None]
        normal_matrix = np.nan_to_num(weighted @ design.mT)
        normal_matrix += ridge * (normal_matrix + 1)
        coefficients = np.linalg.solve(normal_matrix, weighted @ targets[..., None])[..., 0]
        ratios = (coefficients[:, None] @ design)[:, 0]
        positive_ratios = np.maximum(ratios, 1e-6)
        residuals = -np.log(positive_ratios)
        noise = np.maximum(1.2 * abs(residuals).mean(axis=1, keepdims=True), _SYSTEMATIC_ERROR)
        weights = 1 / (positive_ratios**2 * (1 + (residuals / noise) ** 2 / _DEGREES_OF_FREEDOM))
        targets = positive_ratios * (1 + np.maximum(residuals, -0.9))  # kept positive
    return np.asarray(coefficients, np.float64), ratios


def select_order(models: list[FittedModel], observed: Observations) -> SelectedOrder:
    """Choose the order of growth whose models have the highest total posterior probability.

    Both scores are log posteriors: `order_score` compares orders, and `detail_score` the models of
    one order. `observed` has run times at the sizes `ends`, or blocks of one run, with `starts`.
    """
    max_score = max(model.order_score for model in models)
    members: dict[str, list[FittedModel]] = defaultdict(list)
    weights: dict[str, float] = defaultdict(float)
    for model in models:
        family = model.terms[0].family  # the leading term's order, with similar powers pooled
        members[family].append(model)
        weights[family] += math.exp(model.order_score - max_score)
    top_two = sorted(weights, key=lambda family: weights[family], reverse=True)[:2]
    probabilities = [weights[family] / sum(weights.values()) for family in top_two]
    best_models = [max(members[family], key=lambda model: model.detail_score) for family in top_two]
    best = best_models[0]

    if _shows_lack_of_fit(best.log_residuals):
        caveat = "No polynomial fits: the timings do not follow one increasing curve."
        return SelectedOrder(best, "unclear", caveat)
    advice = "Time the code at more input sizes, over a wider range."
    if observed.ends[-1] < 2 * observed.ends[0] or sum(probabilities) < _MIN_PROBABILITY:
        caveat = f"The timings do not determine the run time's order of growth. {advice}"
        return SelectedOrder(best, "unclear", caveat)
    # In independent timings or a short run, lower terms can hide a high power, so require more.
    is_long_run = observed.starts is not None and len(observed.starts) >= 15
    if probabilities[0] < (_MIN_PROBABILITY if is_long_run else 0.85):
        orders = _alternative_orders([model.terms[0] for model in best_models])
        caveat = f"The timings do not determine which of two orders of growth is right. {advice}"
        return SelectedOrder(best, orders, caveat)
    return SelectedOrder(best, best.terms[0].order)


def _alternative_orders(terms: list[Term]) -> str:
    """Join the orders of two terms n^power log(n)^logs exp(rate n) with "or"."""
    lower, higher = sorted(terms, key=lambda term: (term.rate, term.power, term.logs))
    orders = [term.order for term in terms]
    # If one grows at most as n and the other as a higher power or faster, n log n lies between.
    if (lower.power, lower.logs) <= (1, 0) and (higher.power > 1 or higher.rate):
        orders.append("O(n log n)")
    return " or ".join(orders)


def _shows_lack_of_fit(log_residuals: FloatArray) -> bool:
    """Say whether a model misses the times: by a median factor over 2 (1.3 if systematic)."""
    median_size = np.median(abs(log_residuals))
    clipped = np.clip(log_residuals, -3 * median_size, 3 * median_size)
    # This tests whether the Durbin-Watson statistic is below 0.6. For independent noise it is 2.
    is_correlated = len(clipped) >= 8 and np.sum(np.diff(clipped) ** 2) < 0.6 * np.sum(clipped**2)
    return bool(median_size > (0.25 if is_correlated else 0.7))  # about log(1.3) and log(2)
