"""Joins: the smooth blends that replace the removed intervals between a record's kept pieces."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray
from speciate.fatigue.counting import LoadCase
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import StressLife
from speciate.fatigue.motion import Acceleration, ResponseSpectrumCheck, detect_acceleration

_MAX_CORRECTION = 0.8  # in standard deviations: how far blending displacement may move a sample
_STANDARD_SLOPE = 5.0  # The response spectrum is always checked at this S-N slope.
_MAX_RETRIES = 8  # the number of lengthened joins that may be shortened again


class JoinedRecord(NamedTuple):
    """Pieces of a record, each followed by a blend (a join) that leads into the next piece."""

    values: FloatArray  # (n_channels, n_samples)
    pieces: Indices  # (n_pieces, 2): each piece's start and stop in the original record
    join_lengths: Indices  # the number of samples in the join after each piece; the last is 0

    @property
    def is_cut(self) -> NDArray[np.bool]:
        """For each piece, whether its join is shorter than the interval that the join replaces."""
        return self.join_lengths < np.append(self.pieces[1:, 0] - self.pieces[:-1, 1], 0)


class Joiner:
    """Links any choice of pieces from one record with smooth blends (joins).

    `is_acceleration` is None for a channel whose frequency content decides. `loop_blend` is the
    number of samples that close the loop, or None if the edit is played only once.
    """

    def __init__(self, case: LoadCase, is_acceleration: list[bool | None], loop_blend: int | None):
        """Derive from the original record how smooth a blend between two of its pieces must be."""
        self._case = case
        self._loop_blends = [None] if loop_blend is None else [None, loop_blend]  # None is no loop.
        record = case.record
        # Limits on a blend's first and second differences. A channel without a model has none.
        limits = ("rms_step", "rms_curvature", "max_step", "max_curvature")
        self._roughness_limits = [
            [stats[name] if model else np.inf for name in limits]
            for stats, model in zip(record.statistics, case.models, strict=True)
        ]
        self.accelerations: dict[int, Acceleration] = {}  # by channel index
        self._displacement_blends: list[core._DisplacementBlend | None] = []
        for channel, stats in enumerate(record.statistics):
            blend = None  # what the core needs to keep the displacement smooth across a join too
            if acceleration := detect_acceleration(record, channel, is_acceleration[channel]):
                self.accelerations[channel] = acceleration
                if acceleration.is_high_frequency:
                    extremes = stats["minimum"], stats["maximum"]
                    blend = acceleration.displacement, _MAX_CORRECTION * acceleration.std, extremes
            self._displacement_blends.append(blend)
        self.typical_length = record.mean_period  # of a join, in samples
        #: The samples to keep at each end, because another start would make the actuator drift.
        self.n_end_samples = 1 if self.accelerations else 0
        if any(self._displacement_blends):  # Displacement takes several cycles to blend.
            self.typical_length = 4 * record.mean_period
            self.n_end_samples = round(7 * record.mean_period)

    def join(self, pieces: Indices, min_lengths: Indices | None = None) -> JoinedRecord:
        """Link the record's (start, stop) `pieces` by smooth blends of `min_lengths` or longer."""
        if min_lengths is None:
            min_lengths = np.zeros(len(pieces), np.intp)
        values, lengths = core.join(
            self._case.record.values,
            pieces.astype(np.uintp),
            min_lengths.astype(np.uintp),
            self._roughness_limits,
            self._displacement_blends,
        )
        return JoinedRecord(values, pieces, lengths.view(np.intp))

    def join_without_overtest(self, pieces: Indices) -> JoinedRecord:
        """Link the kept `pieces` with blends (joins), and lengthen the blends that overtest.

        A blend overtests if it raises an acceleration's stroke (peak-to-peak displacement) or its
        damage to a resonant part. The pieces must include the record's first and last
        `n_end_samples`, so that at worst the blends grow until nothing is cut.
        """
        checks = self._spectrum_checks(pieces)
        joined = self.join(pieces)
        first_lengths = joined.join_lengths
        growth = 0.1  # as a fraction of a join's length
        while overtesting := self._find_overtesting_joins(joined, checks):
            # A slightly longer join changes the phase at which the ringing meets the next piece.
            lengths = joined.join_lengths.copy()
            lengths[overtesting] = (1 + growth) * lengths[overtesting] + 1
            growth *= 2.0 if joined.values.size > 2e6 else 1.1  # Rounds are slow on a large record.
            joined = self.join(pieces, lengths)

        # Ringing decays slowly, so a join often grows for a fault of an earlier join. Try to
        # shorten the joins that grew most, if they grew by over 1% of the record.
        added = joined.join_lengths - first_lengths
        for index in np.argsort(-added, kind="stable")[:_MAX_RETRIES]:
            if added[index] <= 0.01 * self._case.record.n_samples:
                break
            for fraction in 0, 1 / 16, 1 / 4, 1 / 2:  # of the added length, to keep
                lengths = joined.join_lengths.copy()
                lengths[index] = first_lengths[index] + fraction * added[index]
                shorter = self.join(pieces, lengths)
                if not self._find_overtesting_joins(shorter, checks):
                    joined = shorter
                    break
        return joined

    def _spectrum_checks(self, pieces: Indices) -> list[tuple[int, ResponseSpectrumCheck]]:
        """Return (channel, check) pairs that test if cuts add to the damage of resonant parts."""
        boundaries = np.append(0, pieces[:, 1])  # Each segment ends where a kept piece does.
        checks = []
        for channel, acceleration in self.accelerations.items():
            slopes, model = [*self._case.extra_slopes, _STANDARD_SLOPE], self._case.models[channel]
            if isinstance(model, StressLife):
                slopes.append(model.slope)
            checks += [
                (channel, ResponseSpectrumCheck(acceleration, boundaries, slope, loop_blend))
                for slope in sorted({min(slopes), _STANDARD_SLOPE, max(slopes)})
                for loop_blend in self._loop_blends  # played once and, if requested, in a loop
            ]
        return checks

    def _find_overtesting_joins(
        self, joined: JoinedRecord, checks: list[tuple[int, ResponseSpectrumCheck]]
    ) -> list[int]:
        """Return the indices of the joins that make an acceleration too severe.

        They raise its peak-to-peak displacement, or its damage to a resonant part (see `checks`).
        Segment i is piece i with the blend (join) before it. A cut is a join that removes samples.
        """
        cuts = np.flatnonzero(joined.is_cut)
        if not cuts.size:
            return []
        starts, stops = joined.pieces.T
        lengths = joined.join_lengths
        boundaries = np.append(0, np.cumsum(stops - starts + lengths) - lengths)
        cut_starts = boundaries[cuts + 1]
        cut_stops = cut_starts + lengths[cuts]
        # The displacement filter runs forwards and backwards, so the nearest cut is the cause.
        causes = [
            np.maximum(cut_starts - peak, peak - cut_stops).argmin()
            for channel, acceleration in self.accelerations.items()
            for peak in acceleration.find_excess_stroke(joined.values[channel])
        ]
        # An oscillator responds to the previous cut. In a loop, the last cut precedes the first.
        previous_cut = np.searchsorted(cuts, np.arange(len(joined.pieces))) - 1
        since_cut = (boundaries[:-1] - cut_starts[previous_cut]) % boundaries[-1]
        since_cut -= lengths[cuts[previous_cut]]
        # Rainflow counting is slow, so it runs only if the faster checks find nothing.
        for find_excess in ResponseSpectrumCheck.by_moments, ResponseSpectrumCheck.by_rainflow:
            for channel, check in checks:
                segments = find_excess(check, joined.values[channel], boundaries, since_cut)
                causes += [previous_cut[segment] for segment in segments]
            if causes:
                break
        return [int(cuts[cause]) for cause in causes]
