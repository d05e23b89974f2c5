"""Checks that an edit of an acceleration does not raise its stroke or its response spectrum.

The response spectrum is the fatigue damage of single-degree-of-freedom (SDOF) oscillators that the
acceleration excites. Frequencies are in radians per sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray
from speciate.fatigue.conditioning import with_loop
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import StressLife
from speciate.fatigue.record import LoadRecord

# These three frequencies are multiples of the channel's mean frequency.
_HIGH_PASS_CUTOFF = 1 / 14
_LOWEST_OSCILLATOR = 1 / 18
_HIGHEST_OSCILLATOR = 3
# These three limits on edit / original leave a margin for other oscillators and filters than ours.
_MAX_MOMENT_RATIO = 1.1
_MAX_DAMAGE_RATIO = 1.13
_MAX_STROKE_RATIO = 1.04

_N_OSCILLATORS = 80
_DAMPING_RATIO = 0.05
_MAX_MOMENT_ORDER = 12  # Higher moments overflow float32, so higher slopes need rainflow counting.
_SCALED_PEAK = 30  # With the input scaled to this peak, the moments best fit float32's range.
_DOMINANT_FRACTION = 0.02  # A moment estimates damage poorly if one segment holds this much of it.
_RING_DOWN_TIME = 1.5  # the decay times for which an oscillator is followed after the record
_SETTLING_TIME = 5  # the decay times that an oscillator takes to settle
_MIN_SAMPLES = 20  # A channel must be longer than this to be treated as an acceleration.


@dataclass(frozen=True)
class Acceleration:
    """An acceleration channel of the original record, with its statistics and displacement."""

    samples: FloatArray
    mean: float
    std: float
    peak: float  # the largest distance of a sample from the mean
    frequency: float  # the mean frequency by Rice's formula, in radians per sample
    displacement: FloatArray  # the samples, high-pass filtered and integrated twice
    is_high_frequency: bool  # whether its content lies well above the high-pass cutoff

    def find_excess_stroke(self, edited: FloatArray) -> list[int]:
        """Return where the shortened acceleration `edited` exceeds the original's displacement.

        These are the indices of a new maximum and minimum. There are none unless the stroke (the
        peak-to-peak displacement) has grown by more than `_MAX_STROKE_RATIO`.
        """
        # Skip the filter's transients at both ends, which would dominate the stroke.
        skip = min(round(2 * np.pi / self.frequency / _HIGH_PASS_CUTOFF), (len(edited) - 1) // 4)
        displacement = core.displacement(edited, self.mean, self.frequency * _HIGH_PASS_CUTOFF)
        before = self.displacement[skip : len(self.displacement) - skip]
        after = displacement[skip : len(displacement) - skip]
        if np.ptp(after) <= _MAX_STROKE_RATIO * np.ptp(before):
            return []
        peaks = []
        if after.max() > before.max():
            peaks.append(skip + int(after.argmax()))
        if after.min() < before.min():
            peaks.append(skip + int(after.argmin()))
        return peaks


def detect_acceleration(
    record: LoadRecord, channel: int, is_acceleration: bool | None
) -> Acceleration | None:
    """Return a channel as an `Acceleration`, or None if it is not one, is constant or is too short.

    If `is_acceleration` is None, only a channel without low-frequency content is taken as one.
    """
    samples, stats = record.values[channel], record.statistics[channel]
    mean, std = stats["mean"], float(np.sqrt(stats["variance"]))
    frequency = float(stats["rms_step"] / std) if std else 0.0  # the mean, in radians per sample
    if is_acceleration is False or not frequency:
        return None
    # Detection needs two periods of the lowest resonance checked. A known acceleration does not.
    has_two_periods = frequency * _LOWEST_OSCILLATOR * record.n_samples > 4 * np.pi
    if not (has_two_periods or (is_acceleration and record.n_samples > _MIN_SAMPLES)):
        return None
    cutoff = frequency * _HIGH_PASS_CUTOFF
    displacement = core.displacement(samples, mean, cutoff)
    is_high_frequency = _lacks_low_frequencies(displacement, cutoff)
    if not (is_high_frequency or is_acceleration):
        return None
    peak = max(stats["maximum"] - mean, mean - stats["minimum"])
    return Acceleration(samples, mean, std, peak, frequency, displacement, is_high_frequency)


def _lacks_low_frequencies(displacement: FloatArray, cutoff: float) -> bool:
    """Say whether an acceleration's frequencies, from its `displacement`, far exceed `cutoff`."""
    n_samples = len(displacement)
    # Sample up to 100,000 points, and skip the filter's transients at both ends.
    probes = np.linspace(0.1 * n_samples, 0.9 * n_samples, min(n_samples, 100_000)).astype(int)
    acceleration = displacement[probes - 1] - 2 * displacement[probes] + displacement[probes + 1]
    # For a sine of frequency w (radians per sample), std(displacement) = std(acceleration) / w**2.
    return bool(np.std(displacement[probes]) * cutoff**2 < 0.05 * np.std(acceleration))


class ResponseSpectrumCheck:
    """Finds the segments in which an edit excites SDOF oscillators more than the original does.

    `boundaries` divide the original into the segments that are compared. The record is played once
    if `loop_blend` is None, and otherwise in a loop that is closed by that many samples.
    """

    def __init__(
        self, original: Acceleration, boundaries: Indices, slope: float, loop_blend: int | None
    ) -> None:
        """Set up oscillators (resonant parts), and measure how much the original excites them.

        `boundaries` divide it into segments, and `slope` is the parts' S-N slope. `loop_blend` is
        the length of the blend that closes a looped record, or None if it is played once.
        """
        self._original, self._original_boundaries = original, boundaries
        self._slope, self._loop_blend = slope, loop_blend
        lowest = _LOWEST_OSCILLATOR * original.frequency
        highest = min(_HIGHEST_OSCILLATOR * original.frequency, 0.9 * np.pi)  # below Nyquist
        # A quick damage estimate (`_moments`) uses the even indices. Rainflow counting may use any.
        self._frequencies = np.geomspace(lowest, highest, 2 * _N_OSCILLATORS - 1)
        self._original_moments = self._moments(original.samples, boundaries)
        self._original_damages: dict[int, FloatArray] = {}
        self._oscillators_to_count: list[int] = []

    def by_moments(self, edited: FloatArray, boundaries: Indices, since_cut: Indices) -> list[int]:
        """Return the segments in which the shortened acceleration excites an oscillator too much.

        The measure is the moment sum(|response|**slope), a fast estimate of the fatigue damage.
        `since_cut` is the number of samples from the previous cut to the start of each segment.
        Oscillators whose moments may hide a rise in damage are stored for `by_rainflow`.
        """
        after, before = self._moments(edited, boundaries), self._original_moments
        ratios = after.sum(axis=1) / np.maximum(before.sum(axis=1), np.finfo(float).tiny)
        oscillator_of_row = np.arange(len(ratios)) // 2 * 2  # two rows per even oscillator
        has_dominant_segment = after.max(axis=1) > _DOMINANT_FRACTION * after.sum(axis=1)
        is_uncertain = ((ratios > 1) & has_dominant_segment) | (self._slope > _MAX_MOMENT_ORDER)
        with_neighbours = np.add.outer(oscillator_of_row[is_uncertain], [-1, 0, 1])
        last = len(self._frequencies) - 1
        self._oscillators_to_count = np.unique(with_neighbours.clip(0, last)).tolist()
        segments = []
        for row in np.flatnonzero(ratios > _MAX_MOMENT_RATIO):
            is_ringing = self._is_ringing(oscillator_of_row[row], since_cut)
            segments += _segments_in_excess(after[row], before[row], _MAX_MOMENT_RATIO, is_ringing)
        return segments

    def by_rainflow(self, edited: FloatArray, boundaries: Indices, since_cut: Indices) -> list[int]:
        """Return the segments in which the shortened acceleration damages an oscillator too much.

        This is slow. Call `by_moments` first, with the same arguments: it picks the oscillators
        (resonant parts). `since_cut` has each segment's distance in samples from the previous cut.
        """
        oscillators, cache = self._oscillators_to_count, self._original_damages
        uncached = [oscillator for oscillator in oscillators if oscillator not in cache]
        cache.update(self._damages(uncached, self._original.samples, self._original_boundaries))
        segments = []
        for oscillator, after in self._damages(oscillators, edited, boundaries):
            before = cache[oscillator]
            if after.sum() > _MAX_DAMAGE_RATIO * before.sum():
                is_ringing = self._is_ringing(oscillator, since_cut)
                segments += _segments_in_excess(after, before, _MAX_DAMAGE_RATIO, is_ringing)
        return segments

    def _is_ringing(self, oscillator: int, since_cut: Indices) -> NDArray[np.bool]:
        """Mark the segments that start before an oscillator has settled from the previous cut."""
        return since_cut < _SETTLING_TIME / (_DAMPING_RATIO * float(self._frequencies[oscillator]))

    def _excitation(self, samples: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the oscillators' input: a lead-in that is not measured, and the samples played.

        A record that is played once is followed by a rest, in which the oscillators ring down. A
        loop gets a blend back to its start, and its own end as a lead-in to the steady state.
        """
        # The upper limit matters for a record that hardly varies, whose frequencies are tiny.
        max_decay_time = 10 * len(self._original.samples)
        decay_time = min(1 / (_DAMPING_RATIO * self._frequencies[0]), max_decay_time)
        if self._loop_blend is None:  # Otherwise it is the blend's length in samples, or 0.
            at_rest = np.full(round(_RING_DOWN_TIME * decay_time), self._original.mean)
            lead_in, played = np.empty(0), np.append(samples, at_rest)
        else:
            played = with_loop(samples, self._loop_blend) if self._loop_blend else samples
            lead_in = played[np.arange(-round(_SETTLING_TIME * decay_time), 0) % len(played)]
        return lead_in, played

    def _moments(self, samples: FloatArray, boundaries: Indices) -> FloatArray:
        """Estimate the damage that `samples` do to every second oscillator: sum(|response|**slope).

        The oscillators model resonant parts. Each has two rows (its displacement and velocity),
        with a column per segment between `boundaries`. The last segment includes any ring-down.
        """
        lead_in, played = self._excitation(samples)
        edges = np.append(boundaries[:-1], len(played)).astype(np.uintp)
        normalisation = self._original.mean, self._original.peak / _SCALED_PEAK
        frequencies = self._frequencies[::2].copy()
        order = min(round(self._slope), _MAX_MOMENT_ORDER)
        moments = core.response_moments(
            (lead_in, played), normalisation, frequencies, _DAMPING_RATIO, order, edges
        )
        return moments.reshape(2 * _N_OSCILLATORS, -1)

    def _damages(
        self, oscillators: list[int], samples: FloatArray, boundaries: Indices
    ) -> Iterator[tuple[int, FloatArray]]:
        """Yield each oscillator index, with the damage per segment of its response to `samples`."""
        if not oscillators:
            return
        lead_in, played = self._excitation(samples)
        edges = np.append(boundaries[:-1], len(played)).astype(np.uintp)
        if lead_in.size:
            played = np.append(lead_in, played)
        models, is_loop = [StressLife(self._slope)._core_model()], self._loop_blend is not None
        for oscillator in oscillators:
            frequency = self._frequencies[oscillator]
            response = core.sdof_response(played, self._original.mean, frequency, _DAMPING_RATIO)
            response = response[len(lead_in) :]
            response /= self._original.std
            yield oscillator, core.segment_damage(response[None], models, is_loop, edges).ravel()


def _segments_in_excess(
    after: FloatArray, before: FloatArray, max_ratio: float, is_ringing: NDArray[np.bool]
) -> list[int]:
    """Return the segments whose damage rose most, until they cover the excess or run out.

    The excess is sum(after) - max_ratio * sum(before).
    `before` and `after` are an oscillator's damage per segment, before and after shortening. If
    damage rose where it still rings from a cut (`is_ringing`), only those segments are considered.
    Any other segment increases only because it holds one reversal of a cycle that has grown.
    """
    increases = np.maximum(after - before, 0)
    if increases @ is_ringing != 0:
        increases *= is_ringing
    largest_first = np.argsort(-increases)[: np.count_nonzero(increases)]
    excess = after.sum() - max_ratio * before.sum()
    last_needed = np.searchsorted(increases[largest_first].cumsum(), excess)
    return list(largest_first[: last_needed + 1])
