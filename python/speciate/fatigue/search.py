"""The search for the pieces of the shortest joined record that keeps its damage."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.fatigue.counting import Loading
from speciate.fatigue.faults import Indices
from speciate.fatigue.joining import Joiner
from speciate.fatigue.models import describe
from speciate.fatigue.selection import Selector

MOST_DAMAGE = 1.05
"""No channel of a shortened record does more than this share of its original damage."""

# Sums in another order differ in their last digits, which must not rule out keeping it all.
_ALL = 1 - 1e-12
# Recounts once a record has passed, and in all.
_REFINEMENTS = 3
_RECOUNTS = 30
# A recount this close above the target ends the search.
_CLOSE_ENOUGH = 0.001


class Shortened(NamedTuple):
    """A joined record. Its figures have a row a channel, and again for each further slope."""

    values: FloatArray
    pieces: Indices
    lengths: Indices
    """Of the join after each piece."""
    damage: FloatArray
    """Over the original's, or 1 if that has none."""
    from_joins: FloatArray

    @property
    def is_excessive(self) -> bool:
        """Whether any row has too much damage."""
        return bool((self.damage > MOST_DAMAGE).any())


class Search:
    """Keeps or cuts one record in windows of so many samples."""

    def __init__(self, loading: Loading, joiner: Joiner, window: int) -> None:
        self._loading, self._joiner = loading, joiner
        n = loading.record.n_samples
        self._whole = np.array([[0, n]])
        self._boundaries = np.append(np.arange(0, n - window + 1, window), n)
        shares = loading.damage(self._boundaries)
        self._totals = shares.sum(axis=1)
        self._damaged = self._totals > 0
        if not self._damaged.any():
            models = describe(loading.models)
            raise ValueError(f"the record does no damage ({models}): none to keep")
        shares = shares if self._damaged.all() else shares[self._damaged]
        shares /= self._totals[self._damaged, None]
        # Lulls that are shorter than a join are not worth cutting out.
        self._selector = Selector(shares, join_cost=max(joiner.usual_length / window, 1))
        self._ends = -(-joiner.kept_ends // window)

    @property
    def limiting_channel(self) -> int:
        """The channel whose damage has cost the most length."""
        row = np.flatnonzero(self._damaged)[self._selector.dearest]
        return int(row) % len(self._loading.models)

    def shorten(self, share: float) -> Shortened:
        """Return a record with that `share` of the damage and no slow motion, or all of it."""
        aim = target = min(share, _ALL)
        # Calming changes the joins, and so a little of the damage.
        for _ in range(_REFINEMENTS):
            pieces = self._pieces_for(aim)
            found = self._recount(pieces, *self._joiner.calm(pieces))
            least = self._kept(found).min()
            if found.is_excessive:
                aim = (aim + 1) / 2
            elif least < target:
                aim = min(aim + 2 * (aim - least), _ALL)
            else:
                return found
        return self._recount(self._whole, *self._joiner.join(self._whole))

    def _kept(self, found: Shortened) -> FloatArray:
        """Return each damaged row's share, without that of the joins."""
        return np.compress(self._damaged, found.damage - found.from_joins)

    def _pieces_for(self, target: float) -> Indices:
        """Return the pieces of the shortest joined record that passed a recount.

        Cutting changes which reversals pair up, so the windows' shares only estimate the damage
        kept. Each recount corrects the goals that the selector works to.
        """
        record = self._loading.record
        best, shortest = self._whole, record.n_samples
        goals = np.full(np.count_nonzero(self._damaged), target)
        margin = min(_CLOSE_ENOUGH, (1 - target) / 10) / 2
        gains, last_errors = np.ones_like(goals), np.zeros_like(goals)
        seen: Counter[int] = Counter()
        for attempt in range(_RECOUNTS):
            has_passed = shortest < record.n_samples
            if has_passed and attempt >= _REFINEMENTS and attempt * record.values.size > 4e6:
                break
            keep, estimate = self._selector.choose(goals)
            # The goals have begun to go round in a circle.
            seen[key := hash(keep.tobytes())] += 1
            if has_passed and seen[key] > _REFINEMENTS:
                break
            keep[: self._ends] = keep[max(len(keep) - self._ends, 0) :] = True
            edges = np.flatnonzero(np.diff(keep, prepend=False, append=False))
            pieces = self._boundaries[edges].reshape(-1, 2)
            found = self._recount(pieces, *self._joiner.join(pieces))
            length, kept, excessive = found.values.shape[1], self._kept(found), found.is_excessive
            del found
            if kept.min() >= target and not excessive:
                if length < shortest:
                    best, shortest = pieces, length
                if kept.min() <= target + 2 * margin:
                    break
            elif not has_passed:
                margin *= 2
            errors = target + margin - kept
            gains = np.where(errors * last_errors < 0, gains / 2, np.minimum(gains * 1.5, 2))
            gains, last_errors = (gains if attempt else np.ones_like(goals)), errors
            # A channel that is short moves on from what it has, which may be well past its goal.
            goals = np.where(kept < target, estimate, np.minimum(estimate, goals)) + gains * errors
            goals = (estimate + 1) / 2 if excessive else goals
            goals = np.clip(goals, estimate / 2, np.minimum(1 - (1 - estimate) / 4, 1 - 1e-13))
        return best

    def _recount(self, pieces: Indices, joined: FloatArray, lengths: Indices) -> Shortened:
        """Count `joined`, and the part at reversals that joins made.

        Those are the reversals within a join, and at a piece's end if the original ran straight on.
        """
        loading, sizes = self._loading, pieces[:, 1] - pieces[:, 0]
        ones = np.ones_like(sizes)
        # Each piece is its first sample, its inside and its last sample, followed by its join.
        parts = np.column_stack([ones, sizes - 2, ones, lengths]).ravel()
        damages = loading.damage(np.r_[0, np.cumsum(parts[parts > 0])], joined)

        made = np.zeros((len(joined), len(pieces), 4), bool)
        cut = lengths[:-1] < pieces[1:, 0] - pieces[:-1, 1]
        made[:, :-1, 3] = cut
        for ends, at in ((made[:, 1:, 0], pieces[1:, 0]), (made[:, :-1, 2], pieces[:-1, 1] - 1)):
            before, here, after = (loading.record.values[:, at + shift] for shift in (-1, 0, 1))
            ends[:] = cut & ((here - before) * (after - here) > 0)
        is_made = np.tile(made.reshape(len(joined), -1)[:, parts > 0], (1 + len(loading.slopes), 1))

        sums, totals = damages.sum(axis=1), np.where(self._damaged, self._totals, 1)
        # Any damage on a channel that had none is too much.
        shares = np.where(self._damaged, sums / totals, np.where(sums > 0, np.inf, 1))
        return Shortened(joined, pieces, lengths, shares, (damages * is_made).sum(axis=1) / totals)
