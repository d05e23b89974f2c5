"""Checks timings, and reduces them to a few observations whose errors are independent."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speciate._validation import FloatArray, native_array, require_finite
from speciate.complexity._evidence import Observations

MIN_SIZES = 3
LARGEST_VALUE = 1e18
_MAX_GROUPS = 40
_MAX_BLOCKS = 20
_SHORTEST_DETECTED_TOTAL = 16
_SHORTEST_NUMBERED_TOTAL = 6


def checked_sizes(sizes: ArrayLike) -> FloatArray:
    """Return `sizes` as an array, if there are enough different ones to fit."""
    n = _amounts("sizes", sizes)
    if (count := len(np.unique(n[n > 0]))) < MIN_SIZES:
        raise ValueError(f"a fit needs at least {MIN_SIZES} different sizes above 0, not {count}")
    return n


def _amounts(name: str, values: ArrayLike) -> FloatArray:
    array = native_array(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but its shape is {array.shape}")
    require_finite(name, array)
    if len(wrong := np.flatnonzero((array < 0) | (array > LARGEST_VALUE))):
        culprit = f"{name}[{wrong[0]}] is {array[wrong[0]]}"
        raise ValueError(f"{name} must be from 0 to {LARGEST_VALUE:g}, but {culprit}")
    return array


def checked_timings(sizes: ArrayLike, seconds: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Return sizes and seconds as arrays, by ascending size."""
    n, t = checked_sizes(sizes), _amounts("seconds", seconds)
    if len(n) != len(t):
        raise ValueError(f"sizes and seconds differ in length: {len(n)} and {len(t)}")
    ascending = np.argsort(n, kind="stable")
    return n[ascending], t[ascending]


def looks_cumulative(n: FloatArray, t: FloatArray) -> bool:
    """Whether the seconds `t` look like the running total of one run."""
    gaps, steps = np.diff(n), np.diff(t)
    if len(n) >= _SHORTEST_NUMBERED_TOTAL and n[0] <= 1 and (gaps == 1).all() and steps.min() > 0:
        return True
    evenly_spaced = gaps.min() > 0 and gaps.max() <= 2 * gaps.min()
    # A clock that is set back, or simulated noise, can make the odd step negative.
    rising = np.mean(steps < 0) <= 0.03 and np.count_nonzero(steps > 0) >= _MAX_BLOCKS // 2
    return bool(len(n) >= _SHORTEST_DETECTED_TOTAL and evenly_spaced and rising)


def stretches(n: FloatArray, t: FloatArray) -> Observations:
    """Cut a running total into stretches, whose times are independent as the totals are not."""
    if not np.diff(n).all():
        raise ValueError("sizes cannot repeat when the seconds are cumulative")
    edges = np.linspace(0, len(n) - 1, min(len(n), _MAX_BLOCKS + 1)).round().astype(int)
    seconds = np.diff(t[edges])
    timed = _require_measurable(seconds > 0, 2)
    return Observations(n[edges[1:]][timed], seconds[timed], starts=n[edges[:-1]][timed])


def medians(n: FloatArray, t: FloatArray) -> Observations:
    """Reduce many independent timings to the medians of neighbouring sizes."""
    timed = _require_measurable((n > 0) & (t > 0), MIN_SIZES)
    pairs = np.column_stack([n[timed], t[timed]])
    if len(pairs) > _MAX_GROUPS:
        pairs = np.array([np.median(group, axis=0) for group in np.array_split(pairs, _MAX_GROUPS)])
    return Observations(pairs[:, 0], pairs[:, 1])


def _require_measurable(timed: Any, count: int) -> Any:
    if np.count_nonzero(timed) < count:
        raise ValueError("too few of the timings are above zero: use larger sizes or a finer clock")
    return timed
