"""Samples that are no loads: loggers' codes, padding and spikes."""

import re
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray

Indices: TypeAlias = NDArray[np.intp]

# What loggers write for "no reading": nines, Campbell's 6999 and 7999, the ends of 16, 24 and 32
# bits, catman's million, and SCPI's 9.9e37 and its like.
_CODE = re.compile(
    r"-?(9{3,}(\.9+)?|[67]999|3276[78]|65535|838860[78]|16777215|214748364[78]|1000000|"
    r"[\d.]+e\+[3-5]\d)"
)
# With fewer readings, nothing shows that a value is out of place.
_FEW = 20
# A spike at an end is looked for in so many samples.
_END = 48
_MOST_SIZES = 5
# With a larger share of zeros inside a record, the load is switched on and off.
_MOST_LOST = 0.1


def codes_in(channel: FloatArray, low: float, high: float) -> Indices:
    """Return the samples that hold a logger's code. `low` and `high` are the extremes."""
    codes = [each for each in (low, high) if _CODE.fullmatch(f"{each:.12g}")]
    for group in [codes, *([each] for each in codes)] if codes else ():
        is_code = np.isin(channel, group)
        rest = channel[~is_code & ~np.isnan(channel)]
        if rest.size < _FEW:
            continue
        least, most = rest.min(), rest.max()
        if least < most and all(max(least - code, code - most) > most - least for code in group):
            others = codes_in(np.where(is_code, np.nan, channel), least, most)
            return np.union1d(np.flatnonzero(is_code), others)
    return np.empty(0, np.intp)


def padding_in(values: FloatArray, low: FloatArray, high: FloatArray) -> Indices:
    """Return the runs where all channels (rows) that vary are zero, if one leaps there and back.

    One channel's zeros are no padding: a generator that trips has them. `low` and `high` are the
    channels' extremes.
    """
    moving, n = np.flatnonzero(low < high), values.shape[1]
    # Inside a record, zeros matter only if they are an extreme. That spares most records a search.
    if values[:, [0, -1]][moving].any(axis=0).all() and (low * high)[moving].all():
        return np.empty(0, np.intp)
    is_zero = reduce(np.logical_and, (values[at] == 0 for at in moving), np.ones(n, bool))
    if not 0 < is_zero.sum() <= n - _FEW:
        return np.empty(0, np.intp)
    edges = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2)
    lengths, is_inside = edges[:, 1] - edges[:, 0], (edges[:, 0] > 0) & (edges[:, 1] < n)
    is_false = np.zeros(len(edges), bool)
    for channel in (values[at] for at in moving if values[at].all(where=~is_zero)):
        steps = np.abs(np.diff(channel, prepend=np.nan, append=np.nan))
        leaps, steps[edges] = np.fmin.reduce(steps[edges], axis=1), 0
        is_false |= (leaps > 2 * (largest := np.fmax.reduce(steps))) & (largest > 0)
    is_false &= (lengths > 1) & (~is_inside | (lengths[is_inside].sum() < _MOST_LOST * n))
    return np.flatnonzero(is_zero)[is_false.repeat(lengths)]


def only_rises(channel: FloatArray) -> bool:
    """Say whether a channel rises and never falls, as a clock or a total does."""
    # The start rules out almost every load, at no cost.
    falls = any((np.diff(part) < 0).any() for part in (channel[:1000], channel))
    return bool(not falls and len(channel) > _FEW and channel[-1] > channel[0])


def least_leap(span: Any, rms_step: Any) -> Any:
    """Return the size below which a leap is ordinary, or too small to matter beside the range."""
    return np.maximum(span / 4, 3 * rms_step)


def spikes_in(channel: FloatArray, leap: float | None = None) -> Indices:
    """Return the samples in spikes. Gaps are passed over. Without any, give its `least_leap`."""
    if leap is not None and not _leaping(channel, leap).size:
        return np.empty(0, np.intp)
    places, found = np.flatnonzero(~np.isnan(channel)), [np.empty(0, np.intp)]
    # A huge spike hides lesser ones, which show once it is gone.
    for _ in range(_MOST_SIZES):
        if (samples := channel[places]).size < 2:
            break
        leap = float(least_leap(np.ptp(samples), np.sqrt(np.mean(np.diff(samples) ** 2))))
        if not (new := _leaping(samples, leap)).size:
            break
        found.append(places[new])
        places = np.delete(places, new)
    return np.sort(np.concatenate(found))


def _leaping(samples: FloatArray, leap: float) -> Indices:
    found = [core.find_spikes(samples, leap).astype(np.intp)]
    # In a mirror, a leap at an end has its return.
    for inwards in [np.arange(_END), len(samples) - 1 - np.arange(_END)] * (len(samples) > _END):
        places = np.append(inwards[:0:-1], inwards)
        found.append(places[core.find_spikes(samples[places], leap)])
    return np.unique(np.concatenate(found))
