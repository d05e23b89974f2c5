"""Outlier detection. Under range scaling, one outlier would squeeze all other values together."""

import math
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray

_TAIL_FRACTION = 0.025
_DOMINANT_FRACTION = 0.7  # If more of the values are equal, the quantiles come from the others.
_MAX_SAMPLE_SIZE = 50_000
_MIN_SAMPLE_SIZE = 6
_RELIABLE_SAMPLE_SIZE = 40  # With n < 40 values, the fences are 40 / n times as far out.
_MIN_GROUP_SIZE = 10  # This many values beyond a fence can be a real group, and not outliers.


class OutlierLimits(NamedTuple):
    """A value outside the (low, high) `fences` is an outlier, and is clipped to the `bounds`."""

    fences: tuple[float, float]
    bounds: tuple[float, float]
    inlier_range: float  # The maximum minus the minimum, without outliers and distant groups.


class _UpperLimits(NamedTuple):
    fence: float
    bound: float
    max_inlier: float


def find_outlier_limits(values: FloatArray, allow_ties: bool = False) -> OutlierLimits | None:
    """Return the outlier limits of a column, or None if it has too few values. NaN is ignored.

    If [low, high] holds the central 95% of the values, the fences are low - (high - low) and
    high + (high - low), or further out in a small sample. Values outside them are outliers, to be
    clipped to the bounds: the most extreme values inside the fences.

    A fence is moved past a compact group of distant values. They may all be equal only with
    `allow_ties`, because identical extreme measurements are usually a missing-value code.
    """
    sample = values[:: len(values) // _MAX_SAMPLE_SIZE + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    low, high = _central_interval(sample)
    median = float(sample[len(sample) // 2]) if sample.size else 0.0
    if np.count_nonzero(sample == median) > _DOMINANT_FRACTION * len(sample):
        sample = sample[sample != median]  # In a mostly constant column, measure the other values.
        low, high = _central_interval(sample)
        low, high = min(low, median), max(high, median)
    if len(sample) < _MIN_SAMPLE_SIZE:
        return None
    margin = (high - low) * max(1, _RELIABLE_SAMPLE_SIZE / len(sample))
    if not math.isfinite(margin):
        return None
    # The lower tail is negated, so that one function handles both tails.
    lower = _upper_limits(np.append(-values[values < low], -low), margin - low, margin, allow_ties)
    upper = _upper_limits(np.append(values[values > high], high), high + margin, margin, allow_ties)
    inlier_range = upper.max_inlier + lower.max_inlier  # The second is minus the minimum.
    return OutlierLimits((-lower.fence, upper.fence), (-lower.bound, upper.bound), inlier_range)


def _central_interval(sorted_values: FloatArray) -> tuple[float, float]:
    """Return (low, high) after trimming 2.5%, or at least one or two values, from each end."""
    if len(sorted_values) < _MIN_SAMPLE_SIZE:
        return -math.inf, math.inf  # Too few values to trim.
    min_trimmed = 2 if len(sorted_values) >= _RELIABLE_SAMPLE_SIZE // 2 else 1
    n_trimmed = max(math.ceil(_TAIL_FRACTION * len(sorted_values)), min_trimmed)
    return float(sorted_values[n_trimmed]), float(sorted_values[-1 - n_trimmed])


def _upper_limits(tail: FloatArray, fence: float, margin: float, allow_ties: bool) -> _UpperLimits:
    """Return (final fence, largest value within it, largest value within the given `fence`).

    `tail` holds a column's highest values, and those above the fence are outliers. `margin` is
    the fence's distance from the bulk. With `allow_ties`, equal values can form a real group.
    """
    maximum = float(np.fmax.reduce(tail))
    if maximum <= fence:
        return _UpperLimits(fence, maximum, maximum)
    max_inlier = float(tail[tail <= fence].max())
    beyond = np.sort(tail[tail > fence])
    if len(beyond) >= _MIN_GROUP_SIZE:
        low, high = _central_interval(beyond)
        # A compact, well separated group is real data, so the fence is raised above it.
        if (low < high or allow_ties) and high - low < min(2 * margin, low - max_inlier):
            fence = high + margin
            return _UpperLimits(fence, float(beyond[beyond <= fence][-1]), max_inlier)
    return _UpperLimits(fence, max_inlier, max_inlier)
