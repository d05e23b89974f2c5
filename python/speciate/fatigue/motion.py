"""A channel that is played as an acceleration, and where an edit of it adds motion."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray
from speciate.fatigue.conditioning import with_loop
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import StressLife
from speciate.fatigue.record import Record

# Frequencies are shares of a channel's own, by Rice's formula. Displacement is taken above the
# first, and oscillators are watched between the other two.
_CUTOFF, _SLOWEST, _FASTEST = 1 / 14, 1 / 18, 3
_OSCILLATORS, _DAMPING, _USUAL_SLOPE = 80, 0.05, 5.0
# Higher powers would leave the range of single precision, so at higher slopes all is counted.
_HIGHEST_POWER = 12
# With a channel's furthest sample at this size, those powers use the most of that range.
_FURTHEST = 30
# With a larger share of its amplitude near the cutoff, a channel has slow motion of its own.
_SLOW_SHARE = 0.05
# Of the original's. They leave room for another frequency or high-pass than ours.
_MOST_EXPOSURE, _MOST_DAMAGE, _MOST_STROKE = 1.1, 1.13, 1.04
# Where no stretch holds this much of an estimate, its errors average out.
_LARGE_SHARE = 0.02
# In times of decay of the slowest oscillator: how long it rings on, and takes to settle in a loop.
_RING_DOWN, _SETTLING = 1.5, 5
_FEW, _SAMPLE = 20, 100_000

Mask = NDArray[np.bool]


@dataclass(frozen=True)
class Motion:
    """A channel as an acceleration."""

    level: tuple[float, float]
    """Its mean and its standard deviation."""
    reach: float
    """How far it gets from its mean."""
    frequency: float
    displacement: FloatArray
    is_fast: bool
    """Whether its content lies well above the cutoff, so that a join can fade the displacement."""

    @classmethod
    def of(cls, record: Record, channel: int, is_certain: bool | None) -> "Motion | None":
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
        reach = max(whole["maximum"] - whole["mean"], whole["mean"] - whole["minimum"])
        found = cls((whole["mean"], size), reach, frequency, moved, bool(is_fast))
        return found if is_fast or is_certain else None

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


def watched_slopes(slopes: set[float]) -> list[float]:
    """Return the usual slope, and any of `slopes` that lie furthest to either side of it."""
    slopes = slopes | {_USUAL_SLOPE}
    return sorted({min(slopes), _USUAL_SLOPE, max(slopes)})


class Playing(NamedTuple):
    """What the oscillators get: a lead that only sets them going, and then stretches."""

    lead: FloatArray
    samples: FloatArray
    ends: NDArray[np.uintp]


class Watch:
    """Compares edits of a channel with its original `samples`, in stretches that end at `ends`.

    Each is played once, or again and again with a blend of `loop` samples.
    """

    def __init__(
        self, motion: Motion, samples: FloatArray, ends: Indices, slope: float, loop: int | None
    ) -> None:
        self._motion, self._original, self._slope, self._loop = motion, (samples, ends), slope, loop
        fastest = min(_FASTEST * motion.frequency, 0.9 * np.pi)
        # Every other one is estimated. Those between are counted with their neighbours.
        self._bank = np.geomspace(_SLOWEST * motion.frequency, fastest, 2 * _OSCILLATORS - 1)
        self._allowed = self._exposures(self._played(samples, ends))
        self._original_damages: dict[int, FloatArray] = {}
        self._doubtful: list[int] = []

    def estimate(self, samples: FloatArray, ends: Indices, since_cut: Indices) -> list[int]:
        """Return the stretches that seem to set an oscillator ringing.

        `since_cut` has the samples from the last join to the start of each.
        """
        after, before = self._exposures(self._played(samples, ends)), self._allowed
        ratios = after.sum(axis=1) / np.maximum(before.sum(axis=1), np.finfo(float).tiny)
        is_uneven = after.max(axis=1) > _LARGE_SHARE * after.sum(axis=1)
        grown = np.flatnonzero(((ratios > 1) & is_uneven) | (self._slope > _HIGHEST_POWER)) // 2 * 2
        self._doubtful = np.unique(
            np.add.outer(grown, [-1, 0, 1]).clip(0, len(self._bank) - 1)
        ).tolist()
        found = []
        for at in np.flatnonzero(ratios > _MOST_EXPOSURE).tolist():
            found += _to_blame(
                after[at], before[at], _MOST_EXPOSURE, self._rings(at // 2 * 2, since_cut)
            )
        return found

    def count(self, samples: FloatArray, ends: Indices, since_cut: Indices) -> list[int]:
        """Do the same by counting cycles, which is slow, where the last estimate found growth."""
        if new := [at for at in self._doubtful if at not in self._original_damages]:
            self._original_damages |= self._damages(new, *self._original)
        found = []
        for at, after in self._damages(self._doubtful, samples, ends):
            before = self._original_damages[at]
            if after.sum() > _MOST_DAMAGE * before.sum():
                found += _to_blame(after, before, _MOST_DAMAGE, self._rings(at, since_cut))
        return found

    def _rings(self, at: int, since_cut: Indices) -> Mask:
        """Say in which stretches an oscillator still rings from the last cut."""
        return since_cut < _SETTLING / (_DAMPING * float(self._bank[at]))

    def _played(self, samples: FloatArray, ends: Indices) -> Playing:
        # A record that hardly moves must not ring for ever.
        decay = min(1 / (_DAMPING * self._bank[0]), 10 * len(self._original[0]))
        if self._loop is None:
            rest = np.full(round(_RING_DOWN * decay), self._motion.level[0])
            lead, played = np.empty(0), np.append(samples, rest)
        else:
            played = with_loop(samples, self._loop) if self._loop else samples
            lead = played[np.arange(-round(_SETTLING * decay), 0) % len(played)]
        return Playing(lead, played, np.append(ends[:-1], len(played)).astype(np.uintp))

    def _exposures(self, playing: Playing) -> FloatArray:
        """Return what each oscillator takes in each stretch, by two measures: a row for each."""
        bank, power = self._bank[::2].copy(), min(round(self._slope), _HIGHEST_POWER)
        level = self._motion.level[0], self._motion.reach / _FURTHEST
        table = core.exposures(playing[:2], level, bank, _DAMPING, power, playing.ends)
        return table.reshape(2 * _OSCILLATORS, -1)

    def _damages(
        self, oscillators: list[int], samples: FloatArray, ends: Indices
    ) -> Iterator[tuple[int, FloatArray]]:
        """Yield each of the `oscillators`, with its damage in each stretch."""
        if not oscillators:
            return
        lead, played, edges = self._played(samples, ends)
        played = np.append(lead, played) if lead.size else played
        (mean, size), curves = self._motion.level, [StressLife(self._slope)._curve()]
        for at in oscillators:
            moved = core.response(played, mean, (self._bank[at], _DAMPING))[len(lead) :]
            moved /= size
            yield (
                at,
                core.segment_damage(moved[None], curves, self._loop is not None, edges).ravel(),
            )


def _to_blame(after: FloatArray, before: FloatArray, most: float, rings: Mask) -> list[int]:
    """Return the fewest stretches without whose growth the total is at `most` the earlier one.

    A stretch into which no cut `rings` grows only by holding one end of a cycle that has grown.
    """
    added = np.maximum(after - before, 0)
    added *= rings | (added @ rings == 0)
    order = np.argsort(-added)[: np.count_nonzero(added)]
    count = np.searchsorted(added[order].cumsum(), after.sum() - most * before.sum())
    return list(order[: count + 1])
