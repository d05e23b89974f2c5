"""Fits a model to timings, and reports their order of growth."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from speciate._validation import FloatArray, native_array
from speciate.complexity import _terms, _timings
from speciate.complexity._model_selection import FittedModel, fit_models, select_order
from speciate.complexity._terms import MAX_DEGREE, Term


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model of run time as a function of size. It prints as a short summary.

    Attributes
    ----------
    order : the order of growth, such as "O(n^2)". If no polynomial fits, it is "O(log n)",
        "O(n log n)", a fractional power or "exponential". An inconclusive fit has several orders
        joined by "or", or "unclear". The other attributes then describe the most probable model.
    degree : the leading power, rounded to the nearest integer. None for exponential growth.
    coefficients : one for each of `terms`. A polynomial has a coefficient for every power, highest
        first, as in `numpy.polyval`.
    terms : the functions of n that the model adds up. `str(term)` gives a term's name.
    r_squared : the fraction of the variance in `seconds` that the model explains.
    conclusive : whether the timings clearly support one order.
    note : why the fit is inconclusive, that no polynomial fits, or that a slowdown was detected.
    cumulative : whether `seconds` was treated as the running total of one run.
    sizes, seconds : the timings, sorted by size.
    """

    order: str
    degree: int | None
    coefficients: FloatArray
    r_squared: float
    conclusive: bool
    note: str
    cumulative: bool
    terms: tuple[Term, ...] = field(repr=False)
    sizes: FloatArray = field(repr=False)
    seconds: FloatArray = field(repr=False)

    @overload
    def predict(self, n: float) -> float: ...
    @overload
    def predict(self, n: ArrayLike) -> FloatArray: ...
    def predict(self, n: ArrayLike) -> float | FloatArray:
        """Return the predicted time in seconds at size `n`, which is a number or an array."""
        seconds = _evaluate_model(self.terms, self.coefficients, native_array("n", n))
        return seconds if seconds.ndim else float(seconds)

    @property
    def formula(self) -> str:
        """The model as text, such as "2e-06 n^2 + 0.01"."""
        parts = [
            f"{coefficient:.3g} {term}".removesuffix(" 1")
            for coefficient, term in zip(self.coefficients, self.terms, strict=True)
            if coefficient
        ]
        return " + ".join(parts).replace("+ -", "- ")

    def to_dict(self) -> dict[str, Any]:
        """Return the results as a dictionary that can be written as JSON."""
        names = ("order", "degree", "formula", "r_squared", "conclusive", "note")
        return {name: getattr(self, name) for name in names} | {
            "terms": [str(term) for term in self.terms],
            "coefficients": self.coefficients.tolist(),
        }

    def __str__(self) -> str:
        summary = f"{self.order}: seconds = {self.formula}, R^2 = {self.r_squared:.4f}"
        return f"{summary}\n{self.note}".strip()


def fit(sizes: ArrayLike, seconds: ArrayLike, *, cumulative: bool | None = None) -> Fit:
    """Fit polynomials and other models to run times, and report the order of growth.

    The model is selected by its marginal likelihood, with relative errors. R² is not used, because
    every added term raises it. The leading term must be at least 30% of the last observation.

    Parameters
    ----------
    sizes : problem sizes or step numbers, with at least three different values. They may repeat.
    seconds : the time at each size.
    cumulative : whether `seconds` is the running total of one run, whose errors are correlated.
        By default this is assumed if the times keep increasing over 16 or more evenly spaced
        sizes, or over six or more step numbers 1, 2, 3, ...

    Examples
    --------
    >>> fit([100, 200, 400, 800, 1600], [0.011, 0.039, 0.17, 0.62, 2.6]).order
    'O(n^2)'
    """
    n, t = _timings.checked_timings(sizes, seconds)
    cumulative = _timings.looks_cumulative(n, t) if cumulative is None else bool(cumulative)
    observed = _timings.block_times(n, t) if cumulative else _timings.median_times(n, t)
    caveat = note = ""
    coefficients = _exact_polynomial(n, t)
    if coefficients is not None:
        terms = _polynomial_terms(len(coefficients) - 1)
        order = terms[0].order
    else:
        models = [
            *_terms.polynomial_models(cumulative),
            *_terms.slowdown_models(cumulative, observed.slowdown_sizes()),
            *_terms.non_polynomial_models(cumulative, _exponential_rates(observed)),
        ]
        best, order, caveat = select_order(fit_models(models, observed), observed)
        terms, coefficients = _model_for_prediction(best, n, t, cumulative)
        note = caveat or _model_note(best)
    residuals = t - _evaluate_model(terms, coefficients, n)
    return Fit(
        order=order,
        degree=terms[0].degree,
        coefficients=coefficients,
        r_squared=float(1 - np.mean(residuals**2) / np.var(t)) if np.ptp(t) else 1.0,
        conclusive=not caveat,
        note=note,
        cumulative=cumulative,
        terms=terms,
        sizes=n,
        seconds=t,
    )


def _exact_polynomial(n: FloatArray, t: FloatArray) -> FloatArray | None:
    """Return the coefficients of an exact polynomial t(n), as for operation counts, or None."""
    sample = np.linspace(0, len(n) - 1, min(len(n), 200)).astype(int)
    x, y = n[sample] / n[-1], t[sample]
    weights = 1 / np.maximum(y, y[y > 0].min(initial=t.max()))  # Makes the errors relative.
    # Require two more sizes than coefficients, so that rounded timings do not fit by chance.
    for degree in range(min(MAX_DEGREE + 1, len(np.unique(x)) - 2)):
        design = np.vander(x, degree + 1) * weights[:, None]
        scales = np.maximum(design.max(axis=0), np.finfo(float).tiny)
        solution = np.linalg.lstsq(design / scales, y * weights)[0]  # highest power first
        solution[abs(solution) < 1e-12] = 0
        if solution[0] > 0 and abs(design / scales @ solution - y * weights).max() < 1e-11:
            return np.asarray(solution / scales / n[-1] ** np.arange(degree, -1, -1.0))
    return None


def _exponential_rates(observed: _timings.Observations) -> FloatArray:
    """Return a grid of rates to try in exp(rate n). It is empty if the times grow too slowly."""
    n, t = observed.ends, observed.seconds
    if observed.starts is not None:  # The times are for blocks of steps, so convert to per step.
        t = t / (n - observed.starts)
    # Estimate the rate from the upper half of the sizes, where overhead matters least.
    middle = (len(n) - 1) // 2
    if n[-1] == n[middle] or t[-1] < 3 * t[middle]:
        return np.empty(0)
    rate = math.log(t[-1] / t[middle]) / float(n[-1] - n[middle])
    return rate * 1.01 ** np.arange(-30.0, 50)  # from 0.74 to 1.63 times the estimate


def _model_note(model: FittedModel) -> str:
    """Return a sentence about a model that has a slowdown or is not a polynomial, or else ""."""
    leading = model.terms[0]
    if leading.beyond:  # the size from which the first term is an extra cost on top of the second
        factor = 1 + model.coefficients[0] / model.coefficients[1]
        return (
            f"The run time jumps by a factor of {factor:.1f} near size {leading.beyond:.3g}. "
            "The data may no longer fit in a cache, or the machine may have become busy."
        )
    return "" if leading.is_monomial else "No polynomial fits the timings as well as this formula."


def _model_for_prediction(
    model: FittedModel, n: FloatArray, t: FloatArray, cumulative: bool
) -> tuple[tuple[Term, ...], FloatArray]:
    """Convert the selected model into the terms and coefficients that `Fit` reports.

    A polynomial gets a coefficient for every power. A model of cumulative times `t` is rescaled by
    least squares and gets a constant, so that it also includes pauses and the start-up time.
    """
    by_term: dict[Term, float] = defaultdict(float)
    for term, coefficient in zip(model.terms, model.coefficients.tolist(), strict=True):
        # A slowdown applies from the size `beyond` on. For predictions, apply it at all sizes (0).
        by_term[replace(term, beyond=0)] += coefficient
    if cumulative:
        curve = _evaluate_model(tuple(by_term), np.array([*by_term.values()]), n)
        rise = curve - curve[0]
        scale = np.sum(rise * (t - t[0])) / np.sum(rise**2)
        scale = 1 if scale <= 0 else scale
        by_term = {term: coefficient * scale for term, coefficient in by_term.items()}
        start_up = t[0] - scale * curve[0]
        by_term[Term(power=0)] = start_up if abs(start_up) > 1e-3 * t[-1] else 0.0  # the constant
    leading = model.terms[0]
    terms = _polynomial_terms(int(leading.power)) if leading.is_monomial else tuple(by_term)
    return terms, np.array([by_term.get(term, 0.0) for term in terms])


def _polynomial_terms(degree: int) -> tuple[Term, ...]:
    return tuple(Term(power) for power in range(degree, -1, -1))


def _evaluate_model(terms: tuple[Term, ...], coefficients: FloatArray, n: FloatArray) -> FloatArray:
    """Return the sum of coefficient * term(n), skipping the terms whose coefficient is zero."""
    with np.errstate(over="ignore"):
        pairs = zip(terms, coefficients, strict=True)
        return np.asarray(sum(coefficient * term(n) for term, coefficient in pairs if coefficient))
