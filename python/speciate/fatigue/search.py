"""The search for the shortest edit of a record that keeps a target fraction of its damage."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.fatigue.counting import LoadCase
from speciate.fatigue.faults import Indices, true_runs
from speciate.fatigue.joining import JoinedRecord, Joiner
from speciate.fatigue.models import describe_models
from speciate.fatigue.selection import WindowSelector

_MAX_DAMAGE_RATIO = 1.05  # the limit on a channel's damage, as a multiple of the original's
_MAX_TARGET = 1 - 1e-12  # below 1, so that rounding errors cannot make a target unreachable
_TOLERANCE = 0.001  # The search stops at a damage fraction this close above the target.
_MAX_SEARCHES = 3  # Each failed search is repeated with a higher target.
_MAX_RECOUNTS = 30


class RecountedEdit(NamedTuple):
    """A shortened record and its damage. The figures have the rows of `LoadCase.segment_damage`."""

    joined: JoinedRecord
    damage_ratio: FloatArray  # the damage divided by the original damage, or 1 where both are zero
    join_damage_ratio: FloatArray  # the part of it at reversals made by the blends between pieces

    @property
    def has_excess_damage(self) -> bool:
        """Whether any channel does more damage than an edit may."""
        return bool((self.damage_ratio > _MAX_DAMAGE_RATIO).any())


class EditSearch:
    """Decides which windows of a record to keep. Each window is `window` samples long."""

    def __init__(self, case: LoadCase, joiner: Joiner, window: int) -> None:
        """Divide the record into windows, and find each one's fraction of each channel's damage."""
        self._case, self._joiner = case, joiner
        n_samples = case.record.n_samples
        self._whole_record = np.array([[0, n_samples]])
        self._boundaries = np.append(np.arange(0, n_samples - window + 1, window), n_samples)
        damages = case.segment_damage(self._boundaries)
        self._totals = damages.sum(axis=1)
        self._has_damage = self._totals > 0
        if not self._has_damage.any():
            models = describe_models(case.models)
            raise ValueError(f"The record cannot be shortened: it does no damage under {models}.")
        fractions = damages if self._has_damage.all() else damages[self._has_damage]
        fractions /= self._totals[self._has_damage, None]
        # A quiet interval that is shorter than the blend (join) across it is not worth removing.
        self._selector = WindowSelector(fractions, join_cost=max(joiner.typical_length / window, 1))
        self._n_end_windows = -(-joiner.n_end_samples // window)  # always kept; rounded up

    @property
    def limiting_channel(self) -> int:
        """The index of the channel whose damage target costs the most length."""
        row = np.flatnonzero(self._has_damage)[self._selector.limiting_row]
        return int(row) % len(self._case.models)

    def shorten(self, keep_damage: float) -> RecountedEdit:
        """Return a shortened record with this fraction of the damage, or else the whole record."""
        target = required = min(keep_damage, _MAX_TARGET)
        # Lengthening the blends between pieces changes the damage a little, so it is counted again.
        for _ in range(_MAX_SEARCHES):
            edit = self._recount(self._joiner.join_without_overtest(self._find_pieces(target)))
            lowest_kept = self._kept_fractions(edit).min()
            if edit.has_excess_damage:  # The blends added damage, so cut less.
                target = (target + 1) / 2
            elif lowest_kept < required:
                target = min(target + 2 * (target - lowest_kept), _MAX_TARGET)
            else:
                return edit
        return self._recount(self._joiner.join(self._whole_record))

    def _kept_fractions(self, edit: RecountedEdit) -> FloatArray:
        """Return each damaged channel's fraction of damage kept, without what the blends add."""
        return np.compress(self._has_damage, edit.damage_ratio - edit.join_damage_ratio)

    def _find_pieces(self, target: float) -> Indices:
        """Return the (start, stop) pieces of the shortest edit found with `target` of the damage.

        The selector chooses windows that hold a goal fraction of each channel's damage. That only
        estimates what the shortened record (the edit) keeps, as cutting changes which reversals
        form cycles. Each edit is therefore recounted, and its error corrects the goals.
        """
        record = self._case.record
        best_pieces, best_length = self._whole_record, record.n_samples
        goals = np.full(np.count_nonzero(self._has_damage), target)
        margin = min(_TOLERANCE, (1 - target) / 10) / 2  # how far above the target to aim
        gains, last_errors = np.ones_like(goals), np.zeros_like(goals)
        times_chosen: Counter[int] = Counter()
        for attempt in range(_MAX_RECOUNTS):
            has_passed = best_length < record.n_samples  # Some edit has met the target.
            if has_passed and attempt >= 3 and attempt * record.values.size > 4e6:
                break  # Further recounts of a large record are not worth their time.
            keep, estimate = self._selector.choose(goals)
            choice_hash = hash(keep.tobytes())
            times_chosen[choice_hash] += 1
            if has_passed and times_chosen[choice_hash] > 3:
                break  # The search keeps returning to the same windows.
            keep[: self._n_end_windows] = keep[max(len(keep) - self._n_end_windows, 0) :] = True
            pieces = self._boundaries[true_runs(keep)]
            edit = self._recount(self._joiner.join(pieces))
            length, kept = edit.joined.values.shape[1], self._kept_fractions(edit)
            has_excess = edit.has_excess_damage
            del edit  # Free its samples before the next edit is joined.
            if kept.min() >= target and not has_excess:
                if length < best_length:
                    best_pieces, best_length = pieces, length
                if kept.min() <= target + 2 * margin:
                    break
            elif not has_passed:
                margin *= 2
            # The feedback gain is halved when an error changes sign, and grows otherwise.
            errors = target + margin - kept
            if attempt > 0:
                gains = np.where(errors * last_errors < 0, gains / 2, np.minimum(gains * 1.5, 2))
            last_errors = errors
            # A channel below the target is corrected from its estimate, which may exceed its goal.
            goals = np.where(kept < target, estimate, np.minimum(estimate, goals)) + gains * errors
            if has_excess:  # The blends added too much damage, so cut half as much.
                goals = (estimate + 1) / 2
            # A goal may fall by at most half of the estimate, or rise by 3/4 of its distance to 1.
            goals = np.clip(goals, estimate / 2, np.minimum(1 - (1 - estimate) / 4, 1 - 1e-13))
        return best_pieces

    def _recount(self, joined: JoinedRecord) -> RecountedEdit:
        """Count a shortened record's damage, and the part made by its blends (joins)."""
        starts, stops = joined.pieces.T
        ones = np.ones_like(starts)
        # Four segments per piece: its first sample, its interior, its last sample, and its join.
        lengths = np.column_stack([ones, stops - starts - 2, ones, joined.join_lengths])
        boundaries = np.r_[0, np.cumsum(lengths[lengths > 0])]
        damages = self._case.segment_damage(boundaries, joined.values)
        is_artificial = _mark_artificial_reversals(self._case.record.values, joined)[:, lengths > 0]
        # `damages` has a row per channel for its own model, and again for each extra S-N slope.
        is_artificial = np.tile(is_artificial, (1 + len(self._case.extra_slopes), 1))

        sums, totals = damages.sum(axis=1), np.where(self._has_damage, self._totals, 1)
        # Any damage on a channel that had none is too much.
        ratios = np.where(self._has_damage, sums / totals, np.where(sums > 0, np.inf, 1))
        return RecountedEdit(joined, ratios, (damages * is_artificial).sum(axis=1) / totals)


def _mark_artificial_reversals(original: FloatArray, joined: JoinedRecord) -> NDArray[np.bool]:
    """Mark where an edit's reversals are made by a join (the blend between two kept pieces).

    The shape is (n_channels, n_pieces, 4), for a piece's first sample, interior, last sample and
    following join. A sample next to a join is marked if it is not a reversal in the `original`.
    """

    def is_monotonic(indices: Indices) -> NDArray[np.bool]:
        before, here, after = (original[:, indices + shift] for shift in (-1, 0, 1))
        return (here - before) * (after - here) > 0

    starts, stops = joined.pieces.T
    is_cut = joined.is_cut[:-1]
    marks = np.zeros((len(original), len(starts), 4), bool)
    marks[:, 1:, 0] = is_cut & is_monotonic(starts[1:])  # the first sample after a cut
    marks[:, :-1, 2] = is_cut & is_monotonic(stops[:-1] - 1)  # the last sample before a cut
    marks[:, :-1, 3] = is_cut  # the join itself
    return marks
