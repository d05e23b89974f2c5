"""Detection of samples that are not loads: missing-value codes, zero padding and spikes."""

import re
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray

Indices: TypeAlias = NDArray[np.intp]

# Values that data loggers write for a missing reading: all nines, Campbell's 6999 and 7999, the
# limits of 16-, 24- and 32-bit integers, catman's 1000000, and huge values such as SCPI's 9.9e37.
_SENTINEL = re.compile(
    r"-?(9{3,}(\.9+)?|[67]999|3276[78]|65535|838860[78]|16777215|214748364[78]|1000000|"
    r"[\d.]+e\+[3-5]\d)"
)
_MIN_SAMPLES = 20  # Fewer valid samples do not show what is normal for a channel.
_REFLECTED_SAMPLES = 48  # at each end of a channel, to find a spike there
_MAX_SPIKE_PASSES = 5


def find_sentinels(channel: FloatArray, low: float, high: float) -> Indices:
    """Return the indices of missing-value codes in a channel with extremes `low` and `high`.

    An extreme such as -9999 is a code if its distance from the other samples exceeds their range.
    """
    candidates = [value for value in (low, high) if _SENTINEL.fullmatch(f"{value:.12g}")]
    if not candidates:
        return np.empty(0, np.intp)
    for codes in [candidates, *([code] for code in candidates)]:  # together, then one at a time
        is_code = np.isin(channel, codes)
        readings = channel[~is_code & ~np.isnan(channel)]
        if readings.size < _MIN_SAMPLES:
            continue
        lowest, highest = readings.min(), readings.max()
        distances = [max(lowest - code, code - highest) for code in codes]
        if lowest < highest and all(distance > highest - lowest for distance in distances):
            further_codes = find_sentinels(np.where(is_code, np.nan, channel), lowest, highest)
            return np.union1d(np.flatnonzero(is_code), further_codes)
    return np.empty(0, np.intp)


def find_padding(values: FloatArray, low: FloatArray, high: FloatArray) -> Indices:
    """Return the indices of zero padding: runs where every varying channel is zero after a jump.

    Zeros in only one channel are real, as when a generator trips. `values` has shape
    (n_channels, n_samples), and `low` and `high` are the channels' extremes.
    """
    varying, n_samples = np.flatnonzero(low < high), values.shape[1]
    # Padding lies at an end of the record, or makes zero an extreme. Most records have neither.
    if values[:, [0, -1]][varying].any(axis=0).all() and (low * high)[varying].all():
        return np.empty(0, np.intp)
    is_zero = np.ones(n_samples, bool)
    for row in varying:
        is_zero &= values[row] == 0
    if not 0 < is_zero.sum() <= n_samples - _MIN_SAMPLES:
        return np.empty(0, np.intp)
    runs = true_runs(is_zero)
    is_padding = np.zeros(len(runs), bool)
    for row in varying:
        if values[row].all(where=~is_zero):  # A channel that is also zero elsewhere is no evidence.
            is_padding |= _is_entered_by_jump(values[row], runs)
    starts, stops = runs.T
    lengths, is_interior = stops - starts, (starts > 0) & (stops < n_samples)
    if lengths[is_interior].sum() >= 0.1 * n_samples:  # So many zeros are a load switched off.
        is_padding &= ~is_interior
    is_padding &= lengths > 1  # A single zero is not a run.
    return np.flatnonzero(is_zero)[is_padding.repeat(lengths)]


def true_runs(mask: NDArray[np.bool]) -> Indices:
    """Return the start and stop of each run of True values, with shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _is_entered_by_jump(channel: FloatArray, runs: Indices) -> NDArray[np.bool]:
    """Mark the (start, stop) `runs` of zeros whose steps in and out are over twice any other."""
    steps = np.abs(np.diff(channel, prepend=np.nan, append=np.nan))
    smaller_jumps = np.fmin.reduce(steps[runs], axis=1)  # fmin skips the NaN at a record's end.
    steps[runs] = 0
    max_other_step = np.fmax.reduce(steps)
    return np.asarray((smaller_jumps > 2 * max_other_step) & (max_other_step > 0))


def only_rises(channel: FloatArray) -> bool:
    """Say whether a channel rises and never falls, as a time does. False for a very short one."""
    # The first samples rule out almost every load, without a pass over the whole channel.
    decreases = any((np.diff(part) < 0).any() for part in (channel[:1000], channel))
    return bool(not decreases and len(channel) > _MIN_SAMPLES and channel[-1] > channel[0])


def _spike_threshold(value_range: float, rms_step: float) -> float:
    """Return the size that a step between two samples must exceed to start or end a spike."""
    return float(np.maximum(value_range / 4, 3 * rms_step))


def spike_indices(channel: FloatArray, stats: np.void | None = None) -> Indices:
    """Return the sorted indices of the samples that jump away and back. NaN samples are skipped.

    For a channel without NaN, pass its `LoadRecord.statistics`, which quickly rule out spikes.
    """
    if stats is not None:
        threshold = _spike_threshold(stats["maximum"] - stats["minimum"], stats["rms_step"])
        if not (stats["max_step"] > threshold and _spikes_above(channel, threshold).size):
            return np.empty(0, np.intp)
    remaining, spikes = np.flatnonzero(~np.isnan(channel)), [np.empty(0, np.intp)]
    # A huge spike raises the threshold and hides smaller ones, so remove it and search again.
    for _ in range(_MAX_SPIKE_PASSES):
        samples = channel[remaining]
        if samples.size < 2:
            break
        rms_step = np.sqrt(np.mean(np.diff(samples) ** 2))
        new_spikes = _spikes_above(samples, _spike_threshold(np.ptp(samples), rms_step))
        if not new_spikes.size:
            break
        spikes.append(remaining[new_spikes])
        remaining = np.delete(remaining, new_spikes)
    return np.sort(np.concatenate(spikes))


def _spikes_above(samples: FloatArray, threshold: float) -> Indices:
    """Return the indices of the samples in spikes whose steps in and out exceed `threshold`."""
    spikes = [core.find_spikes(samples, threshold).astype(np.intp)]
    if len(samples) > _REFLECTED_SAMPLES:
        # Reflect the signal at each end, so that a spike on the first or last sample is found.
        offsets = np.arange(_REFLECTED_SAMPLES)
        for from_end in offsets, len(samples) - 1 - offsets:
            reflected = np.append(from_end[:0:-1], from_end)
            spikes.append(reflected[core.find_spikes(samples[reflected], threshold)])
    return np.unique(np.concatenate(spikes))
