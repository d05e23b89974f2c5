"""Samples that are no loads: loggers' codes, padding and spikes."""

import re
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray

Indices: TypeAlias = NDArray[np.intp]

# What loggers write for "no reading": nines, Campbell's 6999 and 7999, the ends of 16 and 32 bits,
# catman's million, and SCPI's 9.9e37 and its like.
_CODE = re.compile(
    r"-?(9{3,}(\.9+)?|[67]999|3276[78]|65535|214748364[78]|1000000|[\d.]+e\+[3-5]\d)"
)
# With fewer readings, nothing shows that a value is out of place.
_FEW = 20
# A spike at an end is looked for in so many samples.
_END = 48
_MOST_SIZES = 5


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


def padding_in(values: FloatArray) -> Indices:
    """Return the runs at the ends where all channels (rows) are zero, if one leaps there.

    One channel's zeros are no padding: a generator that trips has them.
    """
    if (
        values[:, [0, -1]].any(axis=0).all()
        or (used := np.flatnonzero(values.any(axis=0))).size < _FEW
    ):
        return np.empty(0, np.intp)
    rest = values[:, used[0] : used[-1] + 1]
    leaps = 2 * np.fmax.reduce(np.abs(np.diff(rest)), axis=1)
    is_clear = rest.all(axis=1) & (leaps > 0)
    runs = [
        (np.arange(used[0]), rest[:, 0]),
        (np.arange(used[-1] + 1, values.shape[1]), rest[:, -1]),
    ]
    found = [
        run for run, beside in runs if len(run) > 1 and (is_clear & (abs(beside) > leaps)).any()
    ]
    return np.concatenate([np.empty(0, np.intp), *found])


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
