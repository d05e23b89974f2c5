"""Weighs run-time models by their marginal likelihood. docs/complexity.md gives the reasoning."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.complexity._terms import Model, Term

# Errors are relative and follow Student's t, so that a pause or a warm-up cannot steer the fit.
_FREEDOM = 4
_NOISE_LEVELS = np.geomspace(0.002, 2, 21)
# Caches and clock speed bend real timings by this much, so finer detail says nothing of the order.
_SYSTEMATIC_ERROR = 0.04
# A term names the order only if it is this share of the last observation.
_LEADING_SHARE = 0.3
# A greater rise in the cost of one unit of work is not put down to the machine.
_LARGEST_SLOWDOWN = 4
_ITERATIONS = 8


@dataclass(frozen=True)
class Observations:
    """Positive, roughly independent times: of whole runs, or from `starts` to `ends` in one run."""

    ends: FloatArray
    seconds: FloatArray
    starts: FloatArray | None = None

    def column(self, term: Term) -> FloatArray:
        """Return the term's part in each observation, for a coefficient of 1."""
        if self.starts is None:
            # Data spill out of a cache over about a doubling of their size.
            return term(self.ends) / (1 + (term.beyond / self.ends) ** 4)
        return (term(self.ends) - term(self.starts)) * (self.starts >= term.beyond)

    def slowdown_sizes(self) -> FloatArray:
        """Return the sizes at which to try a slowdown."""
        if self.starts is not None:
            return self.starts[1:]
        return np.geomspace(self.ends[0], self.ends[-1] / 1.3, 12)


@dataclass(frozen=True)
class Candidate:
    """A fitted model. The scores are log posteriors, up to a shared constant."""

    terms: tuple[Term, ...]
    coefficients: FloatArray
    log_errors: FloatArray
    order_score: float
    """Allows for systematic error: compares orders."""
    detail_score: float
    """Takes the timings at their word: compares models of one order."""


def weigh(models: Iterable[Model], observed: Observations) -> list[Candidate]:
    """Fit and score the models, leaving out those with a negative or a negligible leading term."""
    by_length: dict[int, list[Model]] = {}
    for model in models:
        if len(model.terms) < len(observed.seconds):
            by_length.setdefault(len(model.terms), []).append(model)
    # A model that overflows or predicts no time at all scores NaN, and is left out.
    with np.errstate(all="ignore"):
        return [fitted for alike in by_length.values() for fitted in _weigh_alike(alike, observed)]


def _weigh_alike(models: list[Model], observed: Observations) -> list[Candidate]:
    columns = {term: observed.column(term) for term in {t for m in models for t in m.terms}}
    design = np.array([[columns[term] for term in model.terms] for model in models])
    design /= observed.seconds
    units = design.max(axis=2)
    design /= units[..., None]
    coefficients, ratios = _fit_ratios_to_one(design)
    log_errors = -np.log(ratios)
    leading_share = coefficients[:, 0] * design[:, 0, -1] / ratios[:, -1]
    slows = np.array([model.terms[0].beyond > 0 for model in models])
    usable = (coefficients > 1e-12).all(axis=1) & (leading_share >= _LEADING_SHARE)
    usable &= ~slows | (leading_share <= 1 - 1 / _LARGEST_SLOWDOWN)

    n_terms, n_observations = design.shape[1:]
    squares = (log_errors[..., None] / _NOISE_LEVELS) ** 2
    by_level = (
        -(_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM).sum(axis=1)
        # Integrating out a coefficient leaves a factor in proportion to the noise.
        - (n_observations - n_terms) * np.log(_NOISE_LEVELS)
        + np.log([[model.odds] for model in models])
    )
    order_scores = np.logaddexp.reduce(by_level[:, _NOISE_LEVELS >= _SYSTEMATIC_ERROR], axis=1)
    detail_scores = np.logaddexp.reduce(by_level, axis=1)
    return [
        Candidate(
            models[i].terms,
            coefficients[i] / units[i],
            log_errors[i],
            order_scores[i],
            detail_scores[i],
        )
        for i in np.flatnonzero(usable & np.isfinite(order_scores))
    ]


def _fit_ratios_to_one(design: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return coefficients, and fitted over observed time, for a (model, term, observation) array.

    This is Gauss-Newton on the logarithm of that ratio, reweighted for Student's t.
    """
    ridge = 1e-12 * np.eye(design.shape[1])
    weights = targets = np.ones_like(design[:, 0])
    for _ in range(_ITERATIONS):
        weighted = design * weights[:, None]
        normal = np.nan_to_num(weighted @ design.mT)
        normal += ridge * (normal + 1)
        coefficients = np.linalg.solve(normal, weighted @ targets[..., None])[..., 0]
        ratios = (coefficients[:, None] @ design)[:, 0]
        reached = np.maximum(ratios, 1e-6)
        errors = -np.log(reached)
        noise = np.maximum(1.2 * abs(errors).mean(axis=1, keepdims=True), _SYSTEMATIC_ERROR)
        weights = 1 / (reached**2 * (1 + (errors / noise) ** 2 / _FREEDOM))
        targets = reached * (1 + np.maximum(errors, -0.9))
    return np.asarray(coefficients, np.float64), ratios
