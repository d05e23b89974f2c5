"""The candidate models of run time. Each is a sum of terms, such as a n^2 + b n + c."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray

MAX_DEGREE = 6
# The prior odds of a model are 1 for a single power up to n^3, times these factors for anything
# more complex. A model with lower odds must fit better to be selected.
_HIGH_DEGREE_ODDS = 0.3  # For each degree above 3.
_NON_POLYNOMIAL_ODDS = 0.02
_N_LOG_N_ODDS = 0.04
_LOWER_TERM_ODDS = 0.5  # For each term after the leading one.
_SKIPPED_POWER_ODDS = 0.2  # For each power missing between the first two terms.
_CACHE_ODDS = 1.0  # For a slowdown in independent timings.
_BUSY_MACHINE_ODDS = 0.02  # For a slowdown during one run.
#: 0.3, 0.35, ..., 0.7, then 1.3, 1.35, ..., 1.7, and so on.
_FRACTIONAL_POWERS = [base + step / 20 for base in range(MAX_DEGREE + 1) for step in range(6, 15)]


@dataclass(frozen=True)
class Term:
    """The function n^power log(n)^logs exp(rate n), where `logs` is 0 or 1."""

    power: float = 0
    logs: int = 0
    rate: float = 0
    beyond: float = 0  # if above 0, the term is a slowdown from this size on; used only in fitting

    def __call__(self, n: FloatArray) -> FloatArray:
        """Evaluate n^power at the sizes `n`, times log(n) if `logs` is 1, times exp(rate n)."""
        values = n**self.power
        if self.logs:
            values = values * np.log(np.maximum(n, 1))
        return values * np.exp(self.rate * n) if self.rate else values

    def __str__(self) -> str:
        if self.rate:
            return f"exp({self.rate:.4g} n)"
        power = {0.0: "", 1.0: "n"}.get(self.power, f"n^{self.power:g}")
        if self.logs:
            return f"{power} log n".strip()
        return power or "1"  # "1" is the constant term, n^0.

    @property
    def degree(self) -> int | None:
        """The power rounded to the nearest integer, or None for an exponential."""
        return None if self.rate else math.floor(self.power + 0.5)

    @property
    def is_monomial(self) -> bool:
        """Whether the term is an integer power of n, with no logarithm or exponential."""
        return not self.logs and self.power == self.degree

    @property
    def order(self) -> str:
        """The order of growth, such as "O(n^2)", of a model with this leading term."""
        return "exponential" if self.rate else f"O({self})"

    @property
    def family(self) -> str:
        """Like `order`, but the same for all fractional powers between two adjacent integers."""
        return self.order if self.power % 1 == 0 else f"above n^{math.floor(self.power)}"


class CandidateModel(NamedTuple):
    """A sum of terms with unknown positive coefficients. The fastest-growing term is first."""

    terms: tuple[Term, ...]
    prior_odds: float


def polynomial_models(cumulative: bool) -> Iterator[CandidateModel]:
    """Yield each power of n, alone and with one or two lower powers, and the prior odds of each."""
    min_power = 1 if cumulative else 0  # A constant cancels in differences of cumulative times.
    for degree in range(min_power, MAX_DEGREE + 1):
        degree_odds = _HIGH_DEGREE_ODDS ** max(0, degree - 3)
        for n_lower in range(3):
            choices = list(combinations(range(degree - 1, min_power - 1, -1), n_lower))
            for lower in choices:
                terms = tuple(Term(power) for power in (degree, *lower))
                # Skipping powers, as n^4 + n^2 does, is unusual unless only the lowest one follows.
                n_skipped = degree - 1 - lower[0] if lower and lower[0] > min_power else 0
                odds = _LOWER_TERM_ODDS**n_lower * _SKIPPED_POWER_ODDS**n_skipped / len(choices)
                yield CandidateModel(terms, degree_odds * odds)


def slowdown_models(cumulative: bool, sizes: FloatArray) -> Iterator[CandidateModel]:
    """Yield powers of n whose coefficient increases once, at one of `sizes`.

    Without these, a full cache or a machine that becomes busy would look like a higher order.
    """
    odds = (_BUSY_MACHINE_ODDS if cumulative else _CACHE_ODDS) / len(sizes)
    for power in (1,) if cumulative else (1, 2, 3):
        for size in sizes.tolist():
            terms = Term(power, beyond=size), Term(power)  # extra cost from `size` on, base cost
            yield CandidateModel(terms, odds)
            if not cumulative:
                yield CandidateModel((*terms, Term(power=0)), odds * _LOWER_TERM_ODDS)


def non_polynomial_models(cumulative: bool, rates: FloatArray) -> Iterator[CandidateModel]:
    """Yield run-time models and prior odds for fractional powers, exp(rate n), log n and n log n.

    Each comes alone and with an overhead term. `cumulative` times are the running total of one run.
    """
    min_power = 1 if cumulative else 0  # the overhead: a cost per step, or else a constant
    families = [
        (_NON_POLYNOMIAL_ODDS, [Term(power) for power in _FRACTIONAL_POWERS if power > min_power]),
        (_NON_POLYNOMIAL_ODDS, [Term(rate=rate) for rate in rates.tolist()]),
    ]
    if not cumulative:  # Within one run, a logarithm cannot be distinguished from a warm-up.
        families += [(_NON_POLYNOMIAL_ODDS, [Term(0, logs=1)]), (_N_LOG_N_ODDS, [Term(1, logs=1)])]
    for family_odds, family in families:
        for term in family:
            odds = family_odds / len(family)
            yield CandidateModel((term,), odds)
            yield CandidateModel((term, Term(min_power)), odds * _LOWER_TERM_ODDS)
