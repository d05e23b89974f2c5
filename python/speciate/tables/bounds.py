"""Far values, which would leave a column's other values no room once it is scaled by its range."""

import math
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray

_TAIL = 0.025
_MOSTLY = 0.7
_SAMPLE = 50_000
_FEWEST_VALUES = 6
# With fewer values the tails are less sure, and the fences stand wider in proportion.
_ENOUGH_VALUES = 40
# So many far values are a group if they lie about as close together as the others, and apart.
_GROUP = 10


class Bounds(NamedTuple):
    """Values beyond the `fences` are far, and are moved to the `bounds`."""

    fences: tuple[float, float]
    bounds: tuple[float, float]
    width: float
    """The range of the values that are neither far nor in a far group."""


def find_bounds(values: FloatArray, may_coincide: bool = False) -> Bounds | None:
    """Return the bounds of a column with gaps, or None if it has too few values to tell.

    A value is far if it lies beyond the central 95% by more than their width. It is moved to the
    last value that is not. Equal far values are a group only if they `may_coincide`: among
    measurements, they are more likely a code.
    """
    some = values[:: len(values) // _SAMPLE + 1]
    some = np.sort(some[~np.isnan(some)])
    low, high = _central(some)
    mode = float(some[len(some) // 2]) if some.size else 0.0
    if np.count_nonzero(some == mode) > _MOSTLY * len(some):  # Then the others set the scale.
        some = some[some != mode]
        low, high = _central(some)
        low, high = min(low, mode), max(high, mode)
    if len(some) < _FEWEST_VALUES or not math.isfinite(
        reach := (high - low) * max(1, _ENOUGH_VALUES / len(some))
    ):
        return None
    # Only the values outside the central ones matter now.
    lower = _upper_end(np.append(-values[values < low], -low), reach - low, reach, may_coincide)
    upper = _upper_end(np.append(values[values > high], high), high + reach, reach, may_coincide)
    return Bounds((-lower[0], upper[0]), (-lower[1], upper[1]), upper[2] + lower[2])


def _central(ordered: FloatArray) -> tuple[float, float]:
    if len(ordered) < _FEWEST_VALUES:
        return -math.inf, math.inf
    tail = max(math.ceil(_TAIL * len(ordered)), 1 + (len(ordered) >= _ENOUGH_VALUES // 2))
    return float(ordered[tail]), float(ordered[-1 - tail])


def _upper_end(
    values: FloatArray, fence: float, reach: float, may_coincide: bool
) -> tuple[float, float, float]:
    """Return the upper fence and bound, and the last value within the usual fence."""
    top = float(np.fmax.reduce(values))
    if top <= fence:
        return fence, top, top
    last, far = float(values[values <= fence].max()), np.sort(values[values > fence])
    if len(far) >= _GROUP:
        low, high = _central(far)
        if (low < high or may_coincide) and high - low < min(2 * reach, low - last):
            return high + reach, float(far[far <= high + reach][-1]), last
    return fence, last, last
