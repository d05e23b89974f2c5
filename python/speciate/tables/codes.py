"""Numbers that stand for "no value", such as -999."""

import re

import numpy as np

from speciate._validation import FloatArray

_NINES = re.compile(r"9+(\.9+)?|0\.99+")
_ROUND = re.compile(r"1|[1-9]00+|([78])\1+")
_SAMPLE = 20_000
_MOST_CODES = 3  # on each side
_SOME_VALUES, _MANY_VALUES = 5, 10


def is_usual_code(value: float) -> bool:
    """Say whether a value that lies far below the others is a code, even if it comes only once."""
    return value <= -99 and _NINES.fullmatch(f"{-value:.12g}") is not None


def find_codes(values: FloatArray) -> list[float]:
    """Return the extremes of a column that look like codes, and that its other values disown."""
    codes: list[float] = []
    for extreme in (np.fmin, np.fmax):
        for _ in range(_MOST_CODES):
            code = float(extreme.reduce(values, initial=np.nan))
            digits = f"{abs(code):.12g}"
            if not (_NINES.fullmatch(digits) or _ROUND.fullmatch(digits)):
                break
            rest = values[(values != code) & ~np.isnan(values)]
            if not rest.size or not _is_code(code, int(np.count_nonzero(values == code)), rest):
                break
            codes.append(code)
            values = rest
    return codes


def _is_code(code: float, count: int, rest: FloatArray) -> bool:
    some = rest[:: len(rest) // _SAMPLE + 1]
    spread = np.ptp(np.quantile(some, [0.01, 0.99], method="nearest"))
    nearest = rest.min() if code < rest[0] else rest.max()
    is_far, is_nines = abs(code - nearest) > spread > 0, _NINES.fullmatch(f"{abs(code):.12g}")
    if code > 0:  # One such value may as well be a typing error, and is named as a far one.
        return bool(is_nines and code > max(nearest, 98) and count > 1 and is_far)
    if code > nearest:
        return False
    is_only_negative = nearest >= 0 and spread > 0
    if is_nines:
        return bool((is_far or is_only_negative) and (count > 1 or is_usual_code(code)))
    is_heaped = count > max(2, int(np.count_nonzero(rest == nearest)))
    # On a short scale it may be the lowest step, unless it outnumbers all the others.
    is_varied = len(np.unique(some)) >= (_SOME_VALUES if count > len(rest) else _MANY_VALUES)
    return bool((is_far or is_only_negative) and is_heaped and is_varied)
