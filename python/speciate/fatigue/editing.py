"""A shorter record that does the same damage."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._validation import FloatArray, positive_number, real_number, whole_number
from speciate.fatigue.counting import Loading
from speciate.fatigue.faults import Indices
from speciate.fatigue.joining import Joiner
from speciate.fatigue.models import Model, Models, describe
from speciate.fatigue.record import rms, statistics, warn_of
from speciate.fatigue.selection import Selector

MOST_DAMAGE = 1.05
"""No channel of a shortened record does more than this share of its original damage."""

# Past this many windows they grow, up to a cycle: that costs a little length and saves much time.
_MANY_WINDOWS = 250_000
# Recounts once a record has passed, and in all.
_REFINEMENTS = 3
_RECOUNTS = 30
# A recount this close above the target ends the search.
_CLOSE_ENOUGH = 0.001
# The cycles that a join takes up, and one that fades displacements.
_PLAIN_JOIN, _GUARDED_JOIN = 1, 4


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """The result of `edit`. A figure for each channel is a float if the signal was (samples,).

    Attributes
    ----------
    signal : the shortened record.
    mask : the original samples that it stands for: `signal[mask]` is the shortened record
        before its joins are blended.
    pieces : the start and stop, in the original, of each stretch that is kept untouched.
    length_kept : the share of the samples that remain.
    damage_kept : each channel's recounted damage over its original damage; 1 if it had none.
    join_damage : the part of `damage_kept` that is done at reversals made by joins.
    rms_before : each channel's root mean square in the original.
    rms_after : the same in the shortened record.
    kurtosis_before : each channel's kurtosis in the original.
    kurtosis_after : the same in the shortened record.
    channels : a frame's column labels, or else the channels' numbers from 0.
    models : each channel's model.
    warnings : what looked wrong with the record.
    slopes_kept : for each of `slopes`, the same as `damage_kept`.
    limiting_channel : the channel whose damage costs the most length.
    stroke_kept : the channels to which joins add no slow motion.
    """

    signal: FloatArray
    mask: NDArray[np.bool]
    pieces: Indices
    length_kept: float
    damage_kept: Any
    join_damage: Any
    rms_before: Any
    rms_after: Any
    kurtosis_before: Any
    kurtosis_after: Any
    channels: tuple[Hashable, ...]
    models: tuple[Model | None, ...]
    warnings: tuple[str, ...]
    slopes_kept: dict[float, Any] = field(default_factory=dict)
    limiting_channel: Hashable = None
    stroke_kept: tuple[Hashable, ...] = ()

    @property
    def n_joins(self) -> int:
        """How many stretches were cut out between kept pieces."""
        return len(self.pieces) - 1

    @property
    def cuts(self) -> Indices:
        """For each join, the start and stop of its gap in the original, and its own in `signal`."""
        gaps = self.pieces.ravel()[1:-1].reshape(-1, 2)
        return np.hstack([gaps, np.append(0, self.mask.cumsum())[gaps]])

    @property
    def relative(self) -> bool:
        """Whether any channel's damage only compares records, rather than reaching 1 at failure."""
        return any(model and model.relative for model in self.models)

    def __repr__(self) -> str:
        figures = np.column_stack(
            [
                *(self.damage_kept, self.join_damage),
                *(self.rms_before, self.rms_after, self.kurtosis_before, self.kurtosis_after),
            ]
        )
        line = (
            "{}: {:.2%} of the damage ({:.2%} from joins), "
            "RMS {:.4g} -> {:.4g}, kurtosis {:.3g} -> {:.3g}"
        )
        lines = (line.format(name, *row) for name, row in zip(self.channels, figures, strict=True))
        return (
            f"Kept {self.length_kept:.1%} of the length, with {self.n_joins:,} joins "
            f"({describe(self.models)})\n  channel " + "\n  channel ".join(lines)
        )


def edit(
    signal: ArrayLike,
    model: Models,
    keep_damage: float = 0.95,
    residue: str = "half",
    *,
    window: int | None = None,
    slopes: Sequence[float] = (),
    keep_stroke: bool | Sequence[bool | None] | None = None,
) -> Edit:
    """Shorten a record as far as its damage allows.

    All channels are cut at the same places, so they stay in phase. The joined record is counted
    afresh, and every channel has from `keep_damage` to 105% of its original damage. Damage that
    joins make does not count towards `keep_damage`. No channel gains a larger range, step or change
    of step than it had.

    Parameters
    ----------
    signal : shape (samples,) or (samples, channels).
    model : a `StressLife` or `StrainLife`, or one for each channel. A channel with None, such as a
        speed, is cut with the others but not counted.
    keep_damage : the share of the damage to keep, above 0 and up to 1.
    residue : as for `rainflow`.
    window : the record is kept or cut in stretches of this many samples: by default a quarter
        of a cycle to one cycle. A longer window gives fewer joins and a longer record.
    slopes : further slopes at which every counted channel keeps that share. Without them it holds
        for `model` only: a lower slope gives more weight to the small cycles that are cut.
    keep_stroke : True for accelerations, to which joins must add no slow motion; for all channels
        or for each. It makes the record longer. By default it applies to a channel that has
        relative damage and hardly any slow content.
    """
    real_number("keep_damage", keep_damage, 0, 1)
    # Sums in another order differ in their last digits, which must not rule out keeping it all.
    target = min(positive_number("keep_damage", keep_damage), 1 - 1e-12)
    loading = replace(Loading.of(signal, model, residue), slopes=tuple(slopes))
    record, n = loading.record, loading.record.n_samples
    if window is None:
        fine = min(record.period / 4, n / 1000)
        window = max(4, round(min(max(fine, record.values.size / _MANY_WINDOWS), record.period)))
    window = min(whole_number("window", window, 2), n)
    warn_of(loading.faults)

    boundaries = np.arange(0, n + 1, window)
    boundaries[-1] = n
    shares = loading.damage(boundaries)
    totals = shares.sum(axis=1)
    if not totals.any():
        raise ValueError(f"the record does no damage ({describe(loading.models)}): none to keep")
    damaged = totals > 0
    shares = shares if damaged.all() else shares[damaged]
    shares /= totals[damaged, None]
    if np.shape(wishes := np.array(keep_stroke, object)) not in ((), (len(loading.models),)):
        raise ValueError("keep_stroke must be True, False or None, or that for each channel")
    moves = [
        bool(model and wish) if wish is not None else None if model and model.relative else False
        for model, wish in zip(
            loading.models, np.broadcast_to(wishes, len(loading.models)), strict=True
        )
    ]
    joiner = Joiner(record, list(map(bool, loading.models)), moves)
    # Lulls that are shorter than a join are not worth cutting out.
    cycles = _GUARDED_JOIN if joiner.fades_motion else _PLAIN_JOIN
    selector = Selector(shares, join_cost=max(cycles * record.period / window, 1))
    pieces, aim = np.array([[0, n]]), target
    # Calming changes the joins, and so a little of the damage.
    for _ in range(_REFINEMENTS):
        found = _search(loading, joiner, selector, boundaries, totals, aim)
        joined, lengths = joiner.calm(found) if joiner.is_guarded else joiner.join(found)
        kept, is_excessive = _judge(loading, joined, found, lengths, totals)
        if kept.min() >= target and not is_excessive:
            pieces = found
            break
        aim = (aim + 1) / 2 if is_excessive else min(aim + 2 * (aim - kept.min()), 1 - 1e-12)
    else:
        joined, lengths = joiner.join(pieces)
    limiting = record.names[np.flatnonzero(damaged)[selector.dearest] % len(record.names)]
    guarded = tuple(compress(record.names, joiner.guarded))
    del shares, selector, boundaries, joiner
    return _assemble(loading, joined, pieces, lengths, totals, limiting, guarded)


def _judge(
    loading: Loading, joined: FloatArray, pieces: Indices, lengths: Indices, totals: FloatArray
) -> tuple[FloatArray, bool]:
    """Return each damaged row's share without the joins, and whether any row has too much."""
    recount, from_joins = _recount(loading, joined, pieces, lengths)
    damaged = totals > 0
    return (recount - from_joins)[damaged] / totals[damaged], any(recount > MOST_DAMAGE * totals)


def _search(
    loading: Loading,
    joiner: Joiner,
    selector: Selector,
    boundaries: Indices,
    totals: FloatArray,
    target: float,
) -> Indices:
    """Return the pieces of the shortest joined record that passed a recount: at worst, all of it.

    Cutting changes which reversals pair up, so the windows' shares only estimate the damage kept.
    Each recount corrects the goals that the selector works to.
    """
    n, damaged = loading.record.n_samples, totals > 0
    best, shortest = np.array([[0, n]]), n
    goals = np.full(np.count_nonzero(damaged), target)
    margin = min(_CLOSE_ENOUGH, (1 - target) / 10) / 2
    gains, last_errors = np.ones_like(goals), np.zeros_like(goals)
    for attempt in range(_RECOUNTS):
        if shortest < n and attempt >= _REFINEMENTS and attempt * loading.record.values.size > 4e6:
            break
        keep, estimate = selector.choose(goals)
        if joiner.is_guarded:  # A start in mid-swing would set the actuator drifting, too.
            keep[[0, -1]] = True
        pieces = boundaries[np.flatnonzero(np.diff(keep, prepend=False, append=False))]
        pieces = pieces.reshape(-1, 2)
        joined, lengths = joiner.join(pieces)
        length = joined.shape[1]
        kept, excessive = _judge(loading, joined, pieces, lengths, totals)
        del joined
        if kept.min() >= target and not excessive:
            if length < shortest:
                best, shortest = pieces, length
            if kept.min() <= target + 2 * margin:
                break
        elif shortest == n:
            margin *= 2
        errors = target + margin - kept
        gains = np.where(errors * last_errors < 0, gains / 2, np.minimum(gains * 1.5, 2))
        gains, last_errors = (gains if attempt else np.ones_like(goals)), errors
        # A channel that is short moves on from what it has, which may be well past its goal.
        goals = np.where(kept < target, estimate, np.minimum(estimate, goals)) + gains * errors
        goals = (estimate + 1) / 2 if excessive else goals
        goals = np.clip(goals, estimate / 2, np.minimum(1 - (1 - estimate) / 4, 1 - 1e-13))
    return best


def _assemble(
    loading: Loading,
    joined: FloatArray,
    pieces: Indices,
    lengths: Indices,
    totals: FloatArray,
    limiting: Hashable,
    guarded: tuple[Hashable, ...],
) -> Edit:
    record = loading.record
    after = statistics(joined, [0, joined.shape[1]])[:, 0]
    recount, from_joins = _recount(loading, joined, pieces, lengths)

    # Half of a join stands for the samples after one piece, and half for those before the next.
    covered = pieces.copy()
    covered[:, 1] += lengths // 2
    covered[1:, 0] -= (lengths - lengths // 2)[:-1]
    runs = np.diff(covered.ravel(), prepend=0, append=record.n_samples)
    # A join as long as its gap is the original, so the pieces on either side are really one.
    cuts = np.flatnonzero(runs[2:-1:2])

    def shaped(figures: FloatArray) -> Any:
        return float(figures[0]) if record.flat else np.array(figures)

    count = len(record.names)
    kept, *at_slopes = np.divide(recount, totals, np.ones_like(totals), where=totals > 0).reshape(
        -1, count
    )
    return Edit(
        signal=joined[0] if record.flat else joined.T,
        mask=np.repeat(np.arange(len(runs)) % 2 == 1, runs),
        pieces=np.column_stack([pieces[np.r_[0, cuts + 1], 0], pieces[np.r_[cuts, -1], 1]]),
        length_kept=joined.shape[1] / record.n_samples,
        damage_kept=shaped(kept),
        join_damage=shaped((from_joins / np.where(totals > 0, totals, 1))[:count]),
        rms_before=shaped(rms(record.whole)),
        rms_after=shaped(rms(after)),
        kurtosis_before=shaped(record.whole["kurtosis"]),
        kurtosis_after=shaped(after["kurtosis"]),
        channels=record.names,
        models=loading.models,
        warnings=loading.faults,
        slopes_kept=dict(zip(loading.slopes, map(shaped, at_slopes), strict=True)),
        limiting_channel=limiting,
        stroke_kept=guarded,
    )


def _recount(
    loading: Loading, joined: FloatArray, pieces: Indices, lengths: Indices
) -> tuple[FloatArray, FloatArray]:
    """Return each channel's damage in `joined`, and the part at reversals that joins made.

    Those are the reversals within a join, and at a piece's end if the original ran straight on.
    """
    sizes = pieces[:, 1] - pieces[:, 0]
    ones = np.ones_like(sizes)
    # Each piece is its first sample, its inside and its last sample, followed by its join.
    parts = np.column_stack([ones, sizes - 2, ones, lengths]).ravel()
    damages = loading.damage(np.r_[0, np.cumsum(parts[parts > 0])], joined)

    made = np.zeros((len(joined), len(pieces), 4), bool)
    cut = lengths[:-1] < pieces[1:, 0] - pieces[:-1, 1]
    made[:, :-1, 3] = cut
    for ends, samples in ((made[:, 1:, 0], pieces[1:, 0]), (made[:, :-1, 2], pieces[:-1, 1] - 1)):
        before, here, after = (loading.record.values[:, samples + shift] for shift in (-1, 0, 1))
        ends[:] = cut & ((here - before) * (after - here) > 0)
    is_made = np.tile(made.reshape(len(joined), -1)[:, parts > 0], (1 + len(loading.slopes), 1))
    return damages.sum(axis=1), (damages * is_made).sum(axis=1)
