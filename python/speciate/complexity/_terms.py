"""The terms that run-time models are sums of, and the models worth trying."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from speciate._validation import FloatArray

MAX_DEGREE = 6
# Prior odds of each departure from a pure power up to n^3. The lower they are, the better a model
# has to fit before it is named.
_HIGH_DEGREE_ODDS = 0.3
_NON_POLYNOMIAL_ODDS = 0.02
_SORTING_ODDS = 0.04
_LOWER_TERM_ODDS = 0.5
_SKIPPED_POWER_ODDS = 0.2
_CACHE_ODDS = 1.0
_SLOW_SPELL_ODDS = 0.02
_FRACTIONAL_POWERS = [whole + part / 20 for whole in range(MAX_DEGREE + 1) for part in range(6, 15)]


@dataclass(frozen=True)
class Term:
    """The function n^power log(n)^logs exp(rate n)."""

    power: float = 0
    logs: int = 0
    rate: float = 0
    beyond: float = 0
    """If set, the term applies only to larger sizes. Such terms are fitted but never reported."""

    def __call__(self, n: FloatArray) -> FloatArray:
        values = n**self.power
        if self.logs:
            values = values * np.log(np.maximum(n, 1))
        return values * np.exp(self.rate * n) if self.rate else values

    def __str__(self) -> str:
        if self.rate:
            return f"exp({self.rate:.4g} n)"
        power = {0.0: "", 1.0: "n"}.get(self.power, f"n^{self.power:g}")
        return f"{power} {'log n' * self.logs}".strip() or "1"

    @property
    def degree(self) -> int | None:
        """The nearest whole power, or None for an exponential."""
        return None if self.rate else math.floor(self.power + 0.5)

    @property
    def is_monomial(self) -> bool:
        """Whether the term can be part of a polynomial."""
        return not self.logs and self.power == self.degree

    @property
    def order(self) -> str:
        """The order of a model that this term leads."""
        return "exponential" if self.rate else f"O({self})"

    @property
    def family(self) -> str:
        """The order, with neighbouring fractional powers taken as one."""
        return self.order if self.power % 1 == 0 else f"above n^{math.floor(self.power)}"


@dataclass(frozen=True)
class Model:
    """Terms with positive coefficients, the fastest-growing first, and their prior weight."""

    terms: tuple[Term, ...]
    odds: float


def polynomials(cumulative: bool) -> Iterator[Model]:
    """Yield each leading power with up to two lower ones."""
    lowest = int(cumulative)  # A constant cancels in the steps of a running total.
    for degree in range(lowest, MAX_DEGREE + 1):
        odds = _HIGH_DEGREE_ODDS ** max(0, degree - 3)
        for count in range(3):
            choices = list(combinations(range(degree - 1, lowest - 1, -1), count))
            for lower in choices:
                terms = tuple(Term(power) for power in (degree, *lower))
                # Any run can have an overhead, but n^4 + n with nothing between is unusual.
                skipped = degree - 1 - lower[0] if lower and lower[0] > lowest else 0
                weight = _LOWER_TERM_ODDS**count * _SKIPPED_POWER_ODDS**skipped / len(choices)
                yield Model(terms, odds * weight)


def slowdowns(cumulative: bool, sizes: FloatArray) -> Iterator[Model]:
    """Yield powers whose coefficient rises once, at one of `sizes`.

    Data that outgrow a cache, or a machine that gets busy, would otherwise pass for a higher order.
    """
    odds = (_SLOW_SPELL_ODDS if cumulative else _CACHE_ODDS) / len(sizes)
    for power in (1,) if cumulative else (1, 2, 3):
        for size in sizes.tolist():
            terms = Term(power, beyond=size), Term(power)
            yield Model(terms, odds)
            if not cumulative:
                yield Model((*terms, Term(0)), odds * _LOWER_TERM_ODDS)


def non_polynomials(cumulative: bool, rates: FloatArray) -> Iterator[Model]:
    """Yield logarithms, fractional powers and exponentials, each alone and with an overhead."""
    families = [
        (_NON_POLYNOMIAL_ODDS, [Term(power) for power in _FRACTIONAL_POWERS if power > cumulative]),
        (_NON_POLYNOMIAL_ODDS, [Term(rate=rate) for rate in rates.tolist()]),
    ]
    if not cumulative:  # In the steps of one run, a logarithm looks just like a warm-up.
        families += [(_NON_POLYNOMIAL_ODDS, [Term(0, logs=1)]), (_SORTING_ODDS, [Term(1, logs=1)])]
    overhead = Term(int(cumulative))
    for family_odds, family in families:
        for term in family:
            odds = family_odds / len(family)
            yield Model((term,), odds)
            yield Model((term, overhead), odds * _LOWER_TERM_ODDS)
