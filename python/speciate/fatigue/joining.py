"""Joins between a record's pieces, which add no slow motion to an acceleration."""

from dataclasses import dataclass

import numpy as np

from speciate._core import fatigue as core
from speciate._validation import FloatArray
from speciate.fatigue.faults import Indices
from speciate.fatigue.record import Record

# Frequencies are shares of a channel's own, by Rice's formula. Displacement is taken above the
# first, and oscillators are watched between the other two.
_CUTOFF, _SLOWEST, _FASTEST = 1 / 14, 1 / 20, 3
_OSCILLATORS, _DAMPING = 64, 0.05
# With a larger share of its amplitude near the cutoff, a channel has slow motion of its own.
_SLOW_SHARE = 0.05
# The cycles that a join takes up. And where displacements fade: that, and the cycles at each end.
_PLAIN_JOIN, _FADING_JOIN, _FADING_END = 1, 4, 7
# A join pushes by at most this many standard deviations.
_PUSH = 0.8
# Of the original's. They leave room for another damping or high-pass than ours.
_MOST_EXPOSURE, _MOST_STROKE = 1.08, 1.04
# Of a join that is blamed. On a large record, rounds are dear and steps grow faster.
_FIRST_GROWTH, _IMPATIENCE, _MANY = 0.1, (1.1, 2.0), 2_000_000
_FEW, _SAMPLE = 20, 100_000


@dataclass(frozen=True)
class _Motion:
    """A channel as an acceleration."""

    level: tuple[float, float]
    """Its mean and its standard deviation."""
    frequency: float
    displacement: FloatArray
    is_fast: bool
    """Whether its content lies well above the cutoff, so that a join can fade the displacement."""

    @classmethod
    def of(cls, record: Record, channel: int, is_certain: bool | None) -> "_Motion | None":
        """Return None for no acceleration. In doubt, only fast content passes for one."""
        whole = record.whole[channel]
        size = float(np.sqrt(whole["variance"]))
        frequency = float(whole["rms_step"] / size) if size else 0.0
        is_long = frequency * _SLOWEST * record.n_samples > 4 * np.pi
        if (
            is_certain is False
            or not frequency
            or not (is_long or (is_certain and record.n_samples > _FEW))
        ):
            return None
        moved = core.displacement(record.values[channel], whole["mean"], frequency * _CUTOFF)
        at = np.linspace(0.1 * len(moved), 0.9 * len(moved), min(len(moved), _SAMPLE)).astype(int)
        fast = np.std(moved[at - 1] - 2 * moved[at] + moved[at + 1])
        is_fast = np.std(moved[at]) * (frequency * _CUTOFF) ** 2 < _SLOW_SHARE * fast
        found = cls((whole["mean"], size), frequency, moved, bool(is_fast))
        return found if is_fast or is_certain else None

    def exposures(self, samples: FloatArray, boundaries: Indices) -> FloatArray:
        """Return what each oscillator (row) takes in each stretch."""
        fastest = min(_FASTEST * self.frequency, 0.9 * np.pi)
        bank = np.geomspace(_SLOWEST * self.frequency, fastest, _OSCILLATORS)
        table = core.exposures(samples, self.level, bank, _DAMPING, boundaries.astype(np.uintp))
        return table.reshape(_OSCILLATORS, -1)

    def overshoots(self, samples: FloatArray) -> list[int]:
        """Return the places of the highest and the lowest point, if the stroke has grown."""
        # The filter's own start would hide all else.
        edge = min(round(2 * np.pi / self.frequency / _CUTOFF), (len(samples) - 1) // 4)
        moved = core.displacement(samples, self.level[0], self.frequency * _CUTOFF)
        before, after = (each[edge : len(each) - edge] for each in (self.displacement, moved))
        if np.ptp(after) <= _MOST_STROKE * np.ptp(before):
            return []
        ends = {
            after.argmax(): after.max() > before.max(),
            after.argmin(): after.min() < before.min(),
        }
        return [int(place) + edge for place, is_beyond in ends.items() if is_beyond]


class Joiner:
    """Joins any pieces of one record."""

    def __init__(self, record: Record, is_counted: list[bool], moves: list[bool | None]) -> None:
        """Take which channels are counted, and are accelerations. Others may jump at a join."""
        self._record = record
        fields = [["rms_step", "rms_bend"], ["largest_step", "largest_bend"]]
        self._roughness = [
            [[whole[name] if counts else np.inf for name in pair] for pair in fields]
            for whole, counts in zip(record.whole, is_counted, strict=True)
        ]
        self._motions = [_Motion.of(record, at, each) for at, each in enumerate(moves)]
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
        guarded = [(at, each) for at, each in enumerate(self._motions) if each]
        # A stretch is a join and the piece after it; in the original, a gap and that piece.
        allowed = [
            each.exposures(record.values[at], np.append(0, pieces[:, 1])) for at, each in guarded
        ]
        (joined, lengths), growth = self.join(pieces), _FIRST_GROWTH
        while guarded and (cuts := np.flatnonzero(lengths < gaps)).size:
            ends = np.append(0, np.cumsum(sizes + lengths) - lengths)
            stretches = []
            for (at, motion), before in zip(guarded, allowed, strict=True):
                stretches += _ringing(motion.exposures(joined[at], ends), before)
                stretches += (
                    np.searchsorted(ends, motion.overshoots(joined[at]), "right") - 1
                ).tolist()
            if not stretches:
                break
            blamed = cuts[np.maximum(np.searchsorted(cuts, stretches) - 1, 0)]
            # A little more length changes the phase at which the ringing meets the next piece.
            lengths[blamed] = (1 + growth) * lengths[blamed] + 1
            growth *= _IMPATIENCE[joined.size > _MANY]
            joined, lengths = self.join(pieces, lengths)
        return joined, lengths


def _ringing(after: FloatArray, before: FloatArray) -> list[int]:
    """Return the stretches that add most to each oscillator that takes too much."""
    found: list[int] = []
    totals = before.sum(axis=1)
    for at in np.flatnonzero(after.sum(axis=1) > _MOST_EXPOSURE * totals):
        added = after[at] - before[at]
        order = np.argsort(-added)[: np.count_nonzero(added > 0)]
        count = np.searchsorted(
            added[order].cumsum(), added.sum() - (_MOST_EXPOSURE - 1) * totals[at]
        )
        found += order[: count + 1].tolist()
    return found
