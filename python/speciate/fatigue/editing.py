"""Fatigue editing: shortening a load record while keeping its damage."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._messages import counted, listed, option, option_name, plural
from speciate._validation import FloatArray, check_integer, check_real
from speciate.fatigue.counting import LoadCase
from speciate.fatigue.faults import Indices
from speciate.fatigue.joining import JoinedRecord, Joiner
from speciate.fatigue.models import MAX_SLOPE, DamageModel, DamageModels, describe_models
from speciate.fatigue.record import LoadRecord, issue_warnings, rms, segment_statistics
from speciate.fatigue.search import EditSearch
from speciate.fatigue.units import is_acceleration


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """The result of `edit`. Per-channel figures are floats if the signal had shape (n_samples,).

    A join is the smooth blend that replaces a removed interval, and links two kept pieces.

    Attributes
    ----------
    signal : the shortened record.
    mask : which original samples were kept. Indexing the original with it gives the shortened
        record before its joins are blended.
    pieces : the start and stop, in the original, of each piece that is kept unchanged.
    length_kept : the fraction of the samples that remain.
    damage_kept : each channel's damage after editing, divided by its original damage. It is 1 for a
        channel that had no damage.
    join_damage : the part of `damage_kept` that is due to reversals made by joins.
    rms_before : each channel's root mean square in the original.
    rms_after : each channel's root mean square in the shortened record.
    kurtosis_before : each channel's kurtosis in the original.
    kurtosis_after : each channel's kurtosis in the shortened record.
    channels : a DataFrame's column labels, or else the channel numbers from 0.
    models : each channel's damage model.
    warnings : the warnings about possible faults in the record.
    slopes_kept : `damage_kept` at each of the further `slopes`.
    limiting_channel : the channel whose damage target costs the most length.
    stroke_kept : the channels that were treated as accelerations. Joins add no low-frequency
        displacement to them.
    stroke_unknown : the channels that may be accelerations, but were not treated as such. Joins may
        add low-frequency displacement to them.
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
    models: tuple[DamageModel | None, ...]
    warnings: tuple[str, ...]
    slopes_kept: dict[float, Any] = field(default_factory=dict)
    limiting_channel: Hashable = None
    stroke_kept: tuple[Hashable, ...] = ()
    stroke_unknown: tuple[Hashable, ...] = ()
    _stroke_was_guessed: bool = False  # whether `keep_stroke` left any channel to be detected

    @property
    def n_joins(self) -> int:
        """The number of joins, each of which replaces an interval between two kept pieces."""
        return len(self.pieces) - 1

    @property
    def cuts(self) -> Indices:
        """One row per removed interval: its start and stop, then those of its join in `signal`.

        An interval that is removed at either end of the record has a join of length 0.
        """
        removed = np.r_[0, self.pieces.ravel(), len(self.mask)].reshape(-1, 2)
        removed = removed[removed[:, 0] < removed[:, 1]]
        index_in_edit = np.append(0, self.mask.cumsum())  # `mask` marks the samples that remain.
        return np.hstack([removed, index_in_edit[removed]])

    @property
    def relative(self) -> bool:
        """Whether any channel's damage is relative: it compares records, and predicts no life."""
        return any(model and model.relative for model in self.models)

    def __repr__(self) -> str:
        lines = [
            f"Kept {self.length_kept:.1%} of the length, with {counted(self.n_joins, 'join')} "
            f"(a smooth blend at each cut). Model: {describe_models(self.models)}"
        ]
        figures = [self.damage_kept, self.join_damage, self.rms_before, self.rms_after]
        figures += [self.kurtosis_before, self.kurtosis_after]
        for name, row in zip(self.channels, np.column_stack(figures), strict=True):
            lines.append(
                "channel {}: {:.2%} of the damage ({:.2%} added by joins), "
                "RMS {:.4g} -> {:.4g}, kurtosis {:.3g} -> {:.3g}".format(name, *row)
            )
        return "\n  ".join(lines + stroke_notes(self, self._stroke_was_guessed))


def stroke_notes(edit: Edit, was_guessed: bool) -> list[str]:
    """Return sentences on channels that were taken (or guessed) to be accelerations, or may be."""
    notes = []
    if names := list(map(repr, edit.stroke_kept)):
        notes.append(
            f"The values of {plural(len(names), 'channel')} {listed(names)} were treated as "
            "accelerations. Less of the record can then be removed, because the cuts must add "
            "almost no displacement or resonance on the test rig."
        )
        if was_guessed:
            notes[-1] += f" If no channel is an acceleration, pass {option('keep_stroke', False)}."
    if names := list(map(repr, edit.stroke_unknown)):
        notes.append(
            f"It is not known whether the values of {plural(len(names), 'channel')} "
            f"{listed(names)} are accelerations, so they were not treated as such. If they are, "
            "the cuts may add low-frequency displacement on the test rig. To prevent that, pass "
            f"{option('keep_stroke', True)}."
        )
    return notes


def edit(
    signal: ArrayLike,
    model: DamageModels,
    keep_damage: float = 0.95,
    residue: str = "half",
    *,
    window: int | None = None,
    slopes: Sequence[float] = (),
    keep_stroke: bool | Sequence[bool | None] | None = None,
    loop: int | None = None,
) -> Edit:
    """Shorten a load record as far as possible while keeping a fraction of its damage.

    Each removed interval is replaced by a smooth blend, called a join. All channels are cut at the
    same samples, so they stay in phase. When counted again, every channel has between `keep_damage`
    and 105% of its original damage. Damage made by joins does not count towards `keep_damage`. No
    counted channel gets a higher peak, a lower valley, or a larger first or second difference.

    Parameters
    ----------
    signal : shape (n_samples,) or (n_samples, n_channels).
    model : a `StressLife` or `StrainLife`, or one per channel. A channel with None, such as a
        speed, is cut with the other channels but not counted.
    keep_damage : the fraction of the damage to keep, above 0 and at most 1.
    residue : "half" or "repeat"; see `rainflow`.
    window : the record is kept or removed in windows of this many samples. The default is between a
        quarter of a cycle and one cycle. A longer window gives fewer joins and a longer record.
    slopes : further S-N slopes at which every counted channel keeps `keep_damage`. Without them,
        that holds for `model` only: a lower slope gives more weight to the removed small cycles.
    keep_stroke : whether the channels are accelerations, to which joins must add no low-frequency
        displacement: one value, or one per channel. True makes the record longer. With None, a
        label such as "acc_z" or "hub [g]" decides. Without such a label, a channel is taken as an
        acceleration if its damage is relative and it has almost no low-frequency content. Most
        vehicle records have such content, so pass True for their accelerations.
    loop : the length in samples of the blend that you will add with `with_loop`. A shortened
        acceleration does at most 1.2 times the original damage to a resonant part, and that then
        holds in the loop too. With `residue="repeat"`, the default is a loop without a blend.
    """
    name = option_name("keep_damage")
    keep_damage = check_real(name, keep_damage)
    if not 0 < keep_damage <= 1:
        raise ValueError(
            f"{name} must be above 0 and at most 1, but got {keep_damage:g}. For 95%, write 0.95."
        )
    case = replace(LoadCase.checked(signal, model, residue), extra_slopes=tuple(slopes))
    record = case.record
    if window is None:
        window = _default_window(record)
    window = min(check_integer(option_name("window"), window, 2), record.n_samples)
    issue_warnings(case.warnings)

    labels = [getattr(signal, "name", "")] if record.is_1d else record.names
    acceleration_flags = _resolve_keep_stroke(keep_stroke, case.models, labels)
    if loop is not None:
        loop = check_integer("loop, a number of samples,", loop, 2)
    elif residue == "repeat":
        loop = 0  # a loop without a blend
    for slope in case.extra_slopes:
        check_real(f"Each value of {option_name('slopes')}", slope, 1, MAX_SLOPE)

    joiner = Joiner(case, acceleration_flags, loop)
    search = EditSearch(case, joiner, window)
    joined, damage_ratio, join_damage_ratio = search.shorten(keep_damage)
    limiting_channel = record.names[search.limiting_channel]
    stroke_kept = tuple(record.names[channel] for channel in joiner.accelerations)
    undecided = [record.names[i] for i, flag in enumerate(acceleration_flags) if flag is None]
    del search, joiner  # Each holds arrays as large as the record.

    n_channels = len(record.names)
    kept, *kept_at_slopes = map(record.per_channel, damage_ratio.reshape(-1, n_channels))
    after = segment_statistics(joined.values, [0, joined.values.shape[1]])[:, 0]
    return Edit(
        signal=record.in_signal_layout(joined.values),
        mask=_kept_mask(joined, record.n_samples),
        pieces=_merge_uncut_pieces(joined),
        length_kept=joined.values.shape[1] / record.n_samples,
        damage_kept=kept,
        join_damage=record.per_channel(join_damage_ratio[:n_channels]),
        rms_before=record.per_channel(rms(record.statistics)),
        rms_after=record.per_channel(rms(after)),
        kurtosis_before=record.per_channel(record.statistics["kurtosis"]),
        kurtosis_after=record.per_channel(after["kurtosis"]),
        channels=record.names,
        models=case.models,
        warnings=case.warnings,
        slopes_kept=dict(zip(case.extra_slopes, kept_at_slopes, strict=True)),
        limiting_channel=limiting_channel,
        stroke_kept=stroke_kept,
        stroke_unknown=tuple(channel for channel in undecided if channel not in stroke_kept),
        _stroke_was_guessed=None in np.array(keep_stroke, object),
    )


def _default_window(record: LoadRecord) -> int:
    """Return how many samples to keep or remove at a time: usually a quarter of a mean period."""
    window = min(record.mean_period / 4, record.n_samples / 1000)
    window = max(window, record.values.size / 250_000)  # More windows than this would be slow.
    return max(4, round(min(window, record.mean_period)))


def _resolve_keep_stroke(
    keep_stroke: object, models: Sequence[DamageModel | None], labels: Sequence[Hashable]
) -> list[bool | None]:
    """Say whether each channel is an acceleration, or None if its frequency content must decide."""
    requested = np.array(keep_stroke, object)
    if requested.shape not in ((), (len(models),)):
        raise ValueError(
            "keep_stroke must be True, False or None, or one of these per channel, but got "
            f"{keep_stroke!r} for {counted(len(models), 'channel')}."
        )
    flags: list[bool | None] = []
    per_channel = np.broadcast_to(requested, len(models))
    for model, label, request in zip(models, labels, per_channel, strict=True):
        flag = is_acceleration(label) if request is None else request
        # A model that predicts a life (not `relative`) implies a stress or strain.
        if flag is None and model and model.relative:
            flags.append(None)
        else:
            flags.append(bool(model and flag))  # A channel without a model is never taken as one.
    return flags


def _kept_mask(joined: JoinedRecord, n_samples: int) -> NDArray[np.bool]:
    """Mark the original samples that are in a kept piece, or in the blend (join) between two."""
    # Half of a join stands for the samples after one piece, and half for those before the next.
    first_halves = joined.join_lengths // 2
    extended = joined.pieces.copy()
    extended[:, 1] += first_halves
    extended[1:, 0] -= (joined.join_lengths - first_halves)[:-1]
    # The runs alternate: removed, kept, removed, and so on.
    run_lengths = np.diff(extended.ravel(), prepend=0, append=n_samples)
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)


def _merge_uncut_pieces(joined: JoinedRecord) -> Indices:
    """Return the kept (start, stop) pieces, merging two if their blend is as long as the gap."""
    starts, stops = joined.pieces.T
    cuts = np.flatnonzero(joined.is_cut)
    return np.column_stack([starts[np.r_[0, cuts + 1]], stops[np.r_[cuts, -1]]])
