"""Names the order of growth of a set of timings."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from speciate._validation import FloatArray, native_array
from speciate.complexity._evidence import Candidate, Observations, weigh
from speciate.complexity._terms import MAX_DEGREE, Term, non_polynomials, polynomials, slowdowns
from speciate.complexity._timings import checked_timings, looks_cumulative, medians, stretches

_LONG_RUN_STRETCHES = 15
_CONVINCING = 0.75
# In separate timings or a short run, a higher power hides easily behind the lower terms.
_CONVINCING_OF_FEW = 0.85


@dataclass(frozen=True, eq=False)
class Fit:
    """A model of run time against size. It prints as a short summary.

    Attributes
    ----------
    order : such as "O(n^2)". Where no polynomial fits it is "O(log n)", "O(n log n)", a fractional
        power or "exponential". Where the data cannot tell it is orders joined by "or", or
        "unclear"; the other attributes then describe the likeliest model.
    degree : the leading power, to the nearest whole number; None for exponential growth.
    coefficients : one for each of `terms`. A polynomial has every power, highest first, as
        `numpy.polyval` takes them.
    terms : the model's functions of n. `str` gives their names.
    r_squared : the share of the variance in `seconds` that the model explains.
    conclusive : whether the data single out this order.
    note : why they do not, that no polynomial fits, or that the work slowed down on the way.
    cumulative : whether `seconds` was read as the running total of one run.
    sizes, seconds : the timings, by ascending size.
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
        """Return the modelled seconds at size `n`, a number or an array."""
        seconds = _evaluate(self.terms, self.coefficients, native_array("n", n))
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
        """Return the findings as plain values, ready for JSON."""
        names = ("order", "degree", "formula", "r_squared", "conclusive", "note")
        return {name: getattr(self, name) for name in names} | {
            "terms": [str(term) for term in self.terms],
            "coefficients": self.coefficients.tolist(),
        }

    def __str__(self) -> str:
        summary = f"{self.order}: seconds = {self.formula}, R^2 = {self.r_squared:.4f}"
        return f"{summary}\n{self.note}".strip()


def fit(sizes: ArrayLike, seconds: ArrayLike, *, cumulative: bool | None = None) -> Fit:
    """Fit polynomials to run times, and name the order of growth.

    The degree is chosen by marginal likelihood on relative errors, never by R², which rises with
    every added term. A term has to be about a third of the time at the largest size to count.

    Parameters
    ----------
    sizes : problem sizes or step numbers, with at least three different ones. They may repeat.
    seconds : the time at each size.
    cumulative : whether `seconds` is the running total of one run, whose errors are correlated.
        By default it is taken to be one if it keeps rising over 16 or more evenly spaced sizes,
        or over the step numbers 1 to 6 or more.

    Examples
    --------
    >>> fit([100, 200, 400, 800, 1600], [0.011, 0.039, 0.17, 0.62, 2.6]).order
    'O(n^2)'
    """
    n, t = checked_timings(sizes, seconds)
    cumulative = looks_cumulative(n, t) if cumulative is None else bool(cumulative)
    observed = stretches(n, t) if cumulative else medians(n, t)
    doubt = remark = ""
    if (exact := _exact_polynomial(n, t)) is not None:
        terms, coefficients = _powers(len(exact) - 1), exact
        order = terms[0].order
    else:
        models = [
            *polynomials(cumulative),
            *slowdowns(cumulative, observed.slowdown_sizes()),
            *non_polynomials(cumulative, _plausible_rates(observed)),
        ]
        best, order, doubt = _judge(weigh(models, observed), observed)
        terms, coefficients = _complete(best, n, t, cumulative)
        remark = _remark(best)
    variance = np.var(t)
    errors = t - _evaluate(terms, coefficients, n)
    return Fit(
        order=order,
        degree=terms[0].degree,
        coefficients=coefficients,
        r_squared=float(1 - np.mean(errors**2) / variance) if np.ptp(t) else 1.0,
        conclusive=not doubt,
        note=doubt or remark,
        cumulative=cumulative,
        terms=terms,
        sizes=n,
        seconds=t,
    )


def _exact_polynomial(n: FloatArray, t: FloatArray) -> FloatArray | None:
    """Return the coefficients of noiseless data, such as operation counts, whatever their signs."""
    sample = np.linspace(0, len(n) - 1, min(len(n), 200)).astype(int)
    x, y = n[sample] / n[-1], t[sample]
    weights = 1 / np.maximum(y, y[y > 0].min(initial=t.max()))
    # Two sizes more than coefficients, or rounded timings could fit by chance.
    for degree in range(min(MAX_DEGREE + 1, len(np.unique(x)) - 2)):
        design = np.vander(x, degree + 1) * weights[:, None]
        units = np.maximum(design.max(axis=0), np.finfo(float).tiny)
        solution = np.linalg.lstsq(design / units, y * weights)[0]
        solution[abs(solution) < 1e-12] = 0
        if solution[0] > 0 and abs(design / units @ solution - y * weights).max() < 1e-11:
            return np.asarray(solution / units / n[-1] ** np.arange(degree, -1, -1.0))
    return None


def _plausible_rates(observed: Observations) -> FloatArray:
    """Return exponential rates around that of the larger sizes, where overhead matters least."""
    n, t = observed.ends, observed.seconds
    if observed.starts is not None:
        t = t / (n - observed.starts)
    middle = (len(n) - 1) // 2
    if n[-1] == n[middle] or t[-1] < 3 * t[middle]:
        return np.empty(0)
    return math.log(t[-1] / t[middle]) / float(n[-1] - n[middle]) * 1.01 ** np.arange(-30.0, 50)


def _judge(candidates: list[Candidate], observed: Observations) -> tuple[Candidate, str, str]:
    """Return the likeliest order's best model, the order to report, and any doubt about it."""
    top = max(candidate.order_score for candidate in candidates)
    weights: dict[str, float] = {}
    for candidate in candidates:
        family = candidate.terms[0].family
        weights[family] = weights.get(family, 0) + math.exp(candidate.order_score - top)
    families = sorted(weights, key=weights.__getitem__, reverse=True)[:2]
    chances = [weights[family] / sum(weights.values()) for family in families]
    leaders = [
        max((c for c in candidates if c.terms[0].family == family), key=lambda c: c.detail_score)
        for family in families
    ]
    best, advice = leaders[0], "time more sizes, over a wider range."
    if _misses_the_shape(best.log_errors):
        return best, "unclear", "No polynomial fits: the timings do not follow one rising curve."
    if observed.ends[-1] < 2 * observed.ends[0] or sum(chances) < _CONVINCING:
        return best, "unclear", f"The data cannot tell the order: {advice}"
    is_long_run = observed.starts is not None and len(observed.starts) >= _LONG_RUN_STRETCHES
    if chances[0] < (_CONVINCING if is_long_run else _CONVINCING_OF_FEW):
        terms = [leader.terms[0] for leader in leaders]
        lower, higher = sorted(terms, key=lambda term: (term.rate, term.power, term.logs))
        # n log n lies between the two, and hardly differs from a sum of them.
        spans_sorting = (lower.power, lower.logs) <= (1, 0) and (higher.power > 1 or higher.rate)
        either = " or ".join(term.order for term in terms + [Term(1, logs=1)] * bool(spans_sorting))
        return best, either, f"The data cannot tell these orders apart: {advice}"
    return best, best.terms[0].order, ""


def _remark(best: Candidate) -> str:
    leader = best.terms[0]
    if leader.beyond:
        factor = 1 + best.coefficients[0] / best.coefficients[1]
        return (
            f"The same work gets {factor:.1f} times slower near size {leader.beyond:.3g}, "
            "as when data outgrow a cache or the machine gets busy."
        )
    return "" if leader.is_monomial else "No polynomial fits as well as this."


def _misses_the_shape(log_errors: FloatArray) -> bool:
    """Whether the errors are huge, or large and too smooth to be noise."""
    typical = np.median(abs(log_errors))
    errors = np.clip(log_errors, -3 * typical, 3 * typical)
    smooth = len(errors) >= 8 and np.sum(np.diff(errors) ** 2) < 0.6 * np.sum(errors**2)
    return bool(typical > (0.25 if smooth else 0.7))


def _complete(
    best: Candidate, n: FloatArray, t: FloatArray, cumulative: bool
) -> tuple[tuple[Term, ...], FloatArray]:
    """Return the model to report: a polynomial with every power, a running total with its level."""
    found: dict[Term, float] = {}
    for term, coefficient in zip(best.terms, best.coefficients.tolist(), strict=True):
        # Predictions are for larger sizes, where a slowdown is in full force.
        lasting = replace(term, beyond=0)
        found[lasting] = found.get(lasting, 0) + coefficient
    if cumulative:
        # The order ignores pauses and slow spells, but the total has to include them.
        curve = _evaluate(tuple(found), np.array([*found.values()]), n)
        rise = curve - curve[0]
        scale = max(np.sum(rise * (t - t[0])) / np.sum(rise**2), 0) or 1
        found = {term: coefficient * scale for term, coefficient in found.items()}
        start_up = t[0] - scale * curve[0]
        found[Term(0)] = start_up if abs(start_up) > 1e-3 * t[-1] else 0.0
    leader = best.terms[0]
    terms = _powers(int(leader.power)) if leader.is_monomial else tuple(found)
    return terms, np.array([found.get(term, 0.0) for term in terms])


def _powers(degree: int) -> tuple[Term, ...]:
    return tuple(Term(power) for power in range(degree, -1, -1))


def _evaluate(terms: tuple[Term, ...], coefficients: FloatArray, n: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.asarray(
            sum(c * term(n) for term, c in zip(terms, coefficients, strict=True) if c)
        )
