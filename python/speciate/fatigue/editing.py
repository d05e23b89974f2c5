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
from speciate.fatigue.search import Search, Shortened
from speciate.fatigue.units import is_acceleration

# Past this many windows they grow, up to a cycle: that costs a little length and saves much time.
_MANY_WINDOWS = 250_000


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
    stroke_unknown : those to which they may, since nothing says that they are accelerations.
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
    stroke_unknown: tuple[Hashable, ...] = ()

    @property
    def n_joins(self) -> int:
        """How many stretches were cut out between kept pieces."""
        return len(self.pieces) - 1

    @property
    def cuts(self) -> Indices:
        """The start and stop of each gap in the original, and those of its join in `signal`.

        A gap at either end has a join of no length.
        """
        gaps = np.r_[0, self.pieces.ravel(), len(self.mask)].reshape(-1, 2)
        gaps = gaps[gaps[:, 0] < gaps[:, 1]]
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
        doubt = (
            f"\n  Joins may add slow motion to channel {', '.join(map(str, self.stroke_unknown))}: "
            "for an acceleration, pass keep_stroke=True"
        )
        return (
            f"Kept {self.length_kept:.1%} of the length, with {self.n_joins:,} joins "
            f"({describe(self.models)})\n  channel "
            + "\n  channel ".join(lines)
            + doubt * bool(self.stroke_unknown)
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
    loop: int | None = None,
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
        or for each. It makes the record longer. By default a label such as "acc_z" or "hub [g]"
        decides. Without one it applies where damage is relative and there is hardly any slow
        content. Most records from vehicles have some, so say it for those.
    loop : the samples of the blend that `with_loop` is to add. An acceleration then overtests no
        resonance in that loop either. With `residue="repeat"` the default is a loop without one.
    """
    share = positive_number("keep_damage", real_number("keep_damage", keep_damage, 0, 1))
    loading = replace(Loading.of(signal, model, residue), slopes=tuple(slopes))
    record, n = loading.record, loading.record.n_samples
    if window is None:
        fine = min(record.period / 4, n / 1000)
        window = max(4, round(min(max(fine, record.values.size / _MANY_WINDOWS), record.period)))
    window = min(whole_number("window", window, 2), n)
    warn_of(loading.faults)

    labels = [getattr(signal, "name", "")] if record.flat else record.names
    moves = _moves(loading.models, labels, keep_stroke)
    if loop is not None:
        loop = whole_number("loop", loop, 2)
    joiner = Joiner(loading, moves, loop or (0 if residue == "repeat" else None))
    search = Search(loading, joiner, window)
    found = search.shorten(share)
    limiting = record.names[search.limiting_channel]
    guarded = tuple(compress(record.names, joiner.guarded))
    del search, joiner  # They are as large as the record.
    in_doubt = compress(record.names, (each is None for each in moves))
    unknown = tuple(name for name in in_doubt if name not in guarded)
    return replace(
        _assemble(loading, found),
        limiting_channel=limiting,
        stroke_kept=guarded,
        stroke_unknown=unknown,
    )


def _moves(
    models: Sequence[Model | None], labels: Sequence[Hashable], keep_stroke: Any
) -> list[bool | None]:
    """Return whether each channel is an acceleration, or None where its content must tell."""
    if np.shape(given := np.array(keep_stroke, object)) not in ((), (len(models),)):
        raise ValueError("keep_stroke must be True, False or None, or that for each channel")
    wishes = (
        is_acceleration(label) if wish is None else wish
        for label, wish in zip(labels, np.broadcast_to(given, len(models)), strict=True)
    )
    return [
        None if wish is None and model and model.relative else bool(model and wish)
        for model, wish in zip(models, wishes, strict=True)
    ]


def _assemble(loading: Loading, found: Shortened) -> Edit:
    record, (joined, pieces, lengths, damage, from_joins) = loading.record, found
    after = statistics(joined, [0, joined.shape[1]])[:, 0]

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
    kept, *at_slopes = damage.reshape(-1, count)
    return Edit(
        signal=joined[0] if record.flat else joined.T,
        mask=np.repeat(np.arange(len(runs)) % 2 == 1, runs),
        pieces=np.column_stack([pieces[np.r_[0, cuts + 1], 0], pieces[np.r_[cuts, -1], 1]]),
        length_kept=joined.shape[1] / record.n_samples,
        damage_kept=shaped(kept),
        join_damage=shaped(from_joins[:count]),
        rms_before=shaped(rms(record.whole)),
        rms_after=shaped(rms(after)),
        kurtosis_before=shaped(record.whole["kurtosis"]),
        kurtosis_after=shaped(after["kurtosis"]),
        channels=record.names,
        models=loading.models,
        warnings=loading.faults,
        slopes_kept=dict(zip(loading.slopes, map(shaped, at_slopes), strict=True)),
    )
