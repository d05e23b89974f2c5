"""Joins between a record's pieces, which add no slow motion to an acceleration."""

import numpy as np

from speciate._core import fatigue as core
from speciate._validation import FloatArray
from speciate.fatigue.counting import Loading
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import StressLife
from speciate.fatigue.motion import Motion, Watch, watched_slopes

# The cycles that a join takes up. And where displacements fade: that, and the cycles at each end.
_PLAIN_JOIN, _FADING_JOIN, _FADING_END = 1, 4, 7
# A join pushes by at most this many standard deviations.
_PUSH = 0.8
# Of a join that is blamed. On a large record, rounds are dear and steps grow faster.
_FIRST_GROWTH, _IMPATIENCE, _MANY = 0.1, (1.1, 2.0), 2_000_000
# The most joins that are tried shorter again, the share of the record that each must have
# added, and the shares of that which are tried.
_RETRIES, _WORTH_A_RETRY, _SHORTER = 8, 0.01, (0, 1 / 16, 1 / 4, 1 / 2)


class Joiner:
    """Joins any pieces of one record."""

    def __init__(self, loading: Loading, moves: list[bool | None], loop: int | None) -> None:
        """Take which channels are accelerations, and the length of any blend in a loop.

        Channels that are not counted may jump at a join.
        """
        self._loops = dict.fromkeys([None, loop])
        self._record = record = loading.record
        self._slopes = [
            {*loading.slopes, *([each.slope] if isinstance(each, StressLife) else [])}
            for each in loading.models
        ]
        fields = [["rms_step", "rms_bend"], ["largest_step", "largest_bend"]]
        self._roughness = [
            [[whole[name] if model else np.inf for name in pair] for pair in fields]
            for whole, model in zip(record.whole, loading.models, strict=True)
        ]
        self._motions = [Motion.of(record, at, each) for at, each in enumerate(moves)]
        #: For each channel, whether its slow motion is watched.
        self.guarded = [each is not None for each in self._motions]
        fades_motion = any(each and each.is_fast for each in self._motions)
        #: The samples that a join takes up.
        self.usual_length = record.period * (_FADING_JOIN if fades_motion else _PLAIN_JOIN)
        #: The samples to keep at each end. Another start would set the actuator drifting, too.
        self.kept_ends = (
            round(_FADING_END * record.period) if fades_motion else int(any(self.guarded))
        )

    def join(self, pieces: Indices, least: Indices | None = None) -> tuple[FloatArray, Indices]:
        """Return the joined channels, and the length of the join after each piece."""
        motions = [
            (each.displacement, _PUSH * each.level[1], (whole["minimum"], whole["maximum"]))
            if each and each.is_fast
            else None
            for each, whole in zip(self._motions, self._record.whole, strict=True)
        ]
        least = np.zeros(len(pieces), np.intp) if least is None else least
        joined, lengths = core.join(
            self._record.values,
            pieces.astype(np.uintp),
            least.astype(np.uintp),
            self._roughness,
            motions,
        )
        return joined, lengths.view(np.intp)

    def calm(self, pieces: Indices) -> tuple[FloatArray, Indices]:
        """Do as `join`, but lengthen the joins that set an oscillator ringing or widen the stroke.

        The pieces must include the `kept_ends`, so that at worst nothing is cut.
        """
        record, sizes = self._record, pieces[:, 1] - pieces[:, 0]
        gaps = np.append(pieces[1:, 0] - pieces[:-1, 1], 0)
        # A stretch is a join and the piece after it; in the original, a gap and that piece.
        watches = [
            (at, Watch(each, record.values[at], np.append(0, pieces[:, 1]), slope, loop))
            for at, each in enumerate(self._motions)
            if each
            for slope in watched_slopes(self._slopes[at])
            for loop in self._loops
        ]

        def blamed_in(joined: FloatArray, lengths: Indices) -> Indices:
            if not (cuts := np.flatnonzero(lengths < gaps)).size:
                return cuts
            ends = np.append(0, np.cumsum(sizes + lengths) - lengths)
            starts, stops = ends[cuts + 1], ends[cuts + 1] + lengths[cuts]
            # The stroke's high-pass runs both ways, so the nearest cut is at fault.
            nearest = [
                np.maximum(starts - place, place - stops).argmin()
                for channel, motion in zip(joined, self._motions, strict=True)
                for place in (motion.overshoots(channel) if motion else ())
            ]
            # For an oscillator it is the cut before. In a loop, the last comes before the first.
            before = np.searchsorted(cuts, np.arange(len(pieces))) - 1
            since_cut = (ends[:-1] - starts[before]) % ends[-1] - lengths[cuts[before]]
            for judge in Watch.estimate, Watch.count:
                found = (judge(watch, joined[at], ends, since_cut) for at, watch in watches)
                if blamed := nearest + [before[stretch] for each in found for stretch in each]:
                    break
            return cuts[np.array(blamed, np.intp)]

        (joined, lengths), growth = self.join(pieces), _FIRST_GROWTH
        first = lengths.copy()
        while (blamed := blamed_in(joined, lengths)).size:
            # A little more length changes the phase at which the ringing meets the next piece.
            lengths[blamed] = (1 + growth) * lengths[blamed] + 1
            growth *= _IMPATIENCE[joined.size > _MANY]
            joined, lengths = self.join(pieces, lengths)

        # Ringing lasts, so a long lull is often blamed for an earlier join.
        added = lengths - first
        for at in np.argsort(-added, kind="stable")[:_RETRIES]:
            for share in _SHORTER if added[at] > _WORTH_A_RETRY * record.n_samples else ():
                least = lengths.copy()
                least[at] = first[at] + share * added[at]
                if not blamed_in(*(shorter := self.join(pieces, least))).size:
                    joined, lengths = shorter
                    break
        return joined, lengths
