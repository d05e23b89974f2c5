"""Rainflow counting, the rainflow matrix, and the cycles of a duty cycle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._messages import counted
from speciate._validation import FloatArray, check_choice, check_integer, check_real, native_array
from speciate.fatigue.cycle_tables import CYCLE, apply_repeats, parse_cycle_tables
from speciate.fatigue.faults import Indices
from speciate.fatigue.record import LoadRecord

RESIDUES = ("half", "repeat")
MAX_BINS = 1024


def rainflow(signal: ArrayLike, residue: str = "half") -> Any:
    """Count cycles by the rainflow method of ASTM E1049, without binning.

    Parameters
    ----------
    signal : shape (n_samples,) or (n_samples, n_channels).
    residue : how to count the reversals that close no cycle. "half" counts each range between them
        as a half cycle. "repeat" closes them into full cycles, as when the record is repeated.

    Returns
    -------
    A structured array with one row per cycle, sorted by `start`. Its fields are `range`, `mean`,
    `count` (1 or 0.5), and `start` and `end`, the sample indices of the cycle's two reversals. A
    2-D signal gives a list with one such array per channel.
    """
    check_choice("residue", residue, RESIDUES)
    record = LoadRecord.unchecked(signal)
    counts = core.rainflow(record.values, repeat=residue == "repeat")
    # Counting also finds the extremes, which saves the check a pass over the samples.
    record.require_valid_samples(extremes for _, extremes in counts)
    tables = [table.view(CYCLE) for table, _ in counts]
    return tables[0] if record.is_1d else tables


def duty_cycle(signals: Sequence[Any], repeats: Sequence[float], residue: str = "half") -> Any:
    """Count the cycles of a sequence of records, each of which is repeated several times.

    The result is that of `rainflow` on the whole sequence, including the large cycles that span
    records, except that the repeats of a cycle share one row. `start` and `end` are sample indices
    in the sequence with each record played once.

    Parameters
    ----------
    signals : records with the same channels, or their tables of cycles (see `damage`). Tables are
        only added up, so they give no cycles that span records.
    repeats : how many times each record is played: at least 1, and not necessarily an integer.
    residue : "half" or "repeat", for the whole sequence; see `rainflow`.
    """
    if not len(signals) or len(repeats) != len(signals):
        raise ValueError(
            "signals and repeats must have the same length, of at least 1, but got "
            f"{counted(len(signals), 'signal')} and {counted(len(repeats), 'value')} in repeats."
        )
    repeats = [check_real("repeats", n_repeats, 1) for n_repeats in repeats]
    cycle_tables = list(map(parse_cycle_tables, signals))
    if all(cycle_tables):
        tables = _concatenate_by_channel(apply_repeats(cycle_tables, repeats))
        return tables if len(tables) > 1 or isinstance(signals[0], list) else tables[0]
    records = list(map(LoadRecord.checked, signals))
    for record in records:
        if record.names != records[0].names:
            raise ValueError(
                "All signals need the same channels in the same order, but one has "
                f"{list(records[0].names)} and another has {list(record.names)}."
            )
    parts = [rainflow(np.hstack([record.values for record in records]).T, residue)]
    offset = 0
    for record, n_repeats in zip(records, repeats, strict=True):
        if n_repeats > 1:  # Each further repeat adds the record's cycles with the residue closed.
            parts.append(rainflow(record.values.T, "repeat"))
            for table in parts[-1]:
                table["count"] *= n_repeats - 1
                table["start"] += offset
                table["end"] += offset
        offset += record.n_samples
    tables = _concatenate_by_channel(parts)
    return tables[0] if records[0].is_1d else tables


def _concatenate_by_channel(parts: list[list[NDArray[np.void]]]) -> list[NDArray[np.void]]:
    """Merge tables of cycles that are indexed by [part][channel] into one table per channel."""
    return list(map(np.concatenate, zip(*parts, strict=True)))


def rainflow_matrix(
    cycles: NDArray[np.void], bins: int | tuple[ArrayLike, ArrayLike] = 32
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Bin the `cycles` from `rainflow`. Return counts[range, mean], range edges and mean edges.

    `bins` is the number of bins on each axis, or the pair (range edges, mean edges). The edges must
    cover every cycle.
    """
    if not isinstance(cycles, np.ndarray) or cycles.dtype != CYCLE:
        raise ValueError("cycles must be the result of fatigue.rainflow for one channel.")
    # Unknown means (NaN, from a table of cycles without them) are binned at 0.
    ranges, means = cycles["range"], np.nan_to_num(cycles["mean"])
    if isinstance(bins, tuple | list) and len(bins) == 2:
        range_edges, mean_edges = (native_array("bins", edges) for edges in bins)
        rows = _bin_indices("range", ranges, range_edges)
        columns = _bin_indices("mean", means, mean_edges)
    else:
        n_bins = check_integer("bins", bins, 1, MAX_BINS)
        range_edges = np.linspace(0, ranges.max(initial=0) or 1, n_bins + 1)
        mean_edges = np.histogram_bin_edges(means, n_bins)
        # Equal bins need only a division, which is many times faster than a binary search.
        rows, columns = (
            np.minimum(((values - edges[0]) / (edges[1] - edges[0])).astype(np.intp), n_bins - 1)
            for values, edges in ((ranges, range_edges), (means, mean_edges))
        )
    height, width = len(range_edges) - 1, len(mean_edges) - 1
    counts = np.bincount(rows * width + columns, cycles["count"], height * width)
    return counts.reshape(height, width).astype(np.float64), range_edges, mean_edges


def _bin_indices(axis_name: str, values: FloatArray, edges: FloatArray) -> Indices:
    """Return the bin of each value, after checking that `edges` are valid and cover them all."""
    if edges.ndim != 1 or not 2 <= edges.size <= MAX_BINS + 1 or not (np.diff(edges) > 0).all():
        raise ValueError(f"The {axis_name} edges must increase, and make 1 to {MAX_BINS:,} bins.")
    outside = values[(values < edges[0]) | (values > edges[-1])]
    if outside.size:
        raise ValueError(
            f"The {axis_name} bins must cover every cycle, but a cycle's {axis_name} of "
            f"{outside[0]:g} is outside {edges[0]:g} to {edges[-1]:g}."
        )
    return np.minimum(np.searchsorted(edges, values, "right"), len(edges) - 1) - 1
