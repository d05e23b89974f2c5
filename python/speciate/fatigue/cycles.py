"""Counting cycles, binning them, and adding up a duty cycle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import fatigue as core
from speciate._validation import FloatArray, native_array, one_of, real_number, whole_number
from speciate.fatigue.cycle_tables import CYCLE, Tables, repeated, tables_in
from speciate.fatigue.record import Record

RESIDUES = ("half", "repeat")
MAX_BINS = 1024


def rainflow(signal: ArrayLike, residue: str = "half") -> Any:
    """Count cycles by ASTM E1049, without binning.

    Parameters
    ----------
    signal : shape (samples,) or (samples, channels).
    residue : for reversals that close no cycle. "half" counts each range between them as half
        a cycle. "repeat" closes them, as when the record is played again and again.

    Returns
    -------
    A structured array with a row for each cycle, in order of `start`: `range`, `mean`, `count`
    (1 or 0.5), and `start` and `end`, the sample numbers of its two reversals. For a signal
    with two dimensions, a list with one such array a channel.
    """
    one_of("residue", residue, RESIDUES)
    record = Record.unchecked(signal)
    counts = core.rainflow(record.values, residue == "repeat")
    record.refuse_gaps(extremes for _, extremes in counts)
    tables = [table.view(CYCLE) for table, _ in counts]
    return tables[0] if record.flat else tables


def duty_cycle(signals: Sequence[Any], repeats: Sequence[float], residue: str = "half") -> Any:
    """Count the cycles of records that are played in turn, each of them several times.

    The result is that of `rainflow` on the whole sequence, with the large cycles that span records,
    but equal cycles are counted together. `start` and `end` are places in the records, played once.

    Parameters
    ----------
    signals : records with the same channels. Or their tables of cycles, as for `damage`, which are
        only added up.
    repeats : how often each is played: 1 or more, and not always whole.
    residue : as for `rainflow`, for the whole sequence.
    """
    if not len(signals) or len(repeats) != len(signals):
        raise ValueError(f"there are {len(repeats)} repeats for {len(signals)} signals")
    repeats = [real_number("repeats", count, 1) for count in repeats]
    if all(given := list(map(tables_of, signals))):
        tables = list(map(np.concatenate, zip(*repeated(given, repeats), strict=True)))
        return tables if len(tables) > 1 or isinstance(signals[0], list) else tables[0]
    records = list(map(Record.of, signals))
    if any(each.names != records[0].names for each in records):
        raise ValueError("the signals must have the same channels, in the same order")
    parts, start = [rainflow(np.hstack([each.values for each in records]).T, residue)], 0
    for record, count in zip(records, repeats, strict=True):
        # One more playing adds just the cycles that the record has when it is repeated.
        if more := count - 1:
            parts.append(rainflow(record.values.T, "repeat"))
            for table in parts[-1]:
                table["count"] *= more
                table["start"] += start
                table["end"] += start
        start += record.n_samples
    tables = list(map(np.concatenate, zip(*parts, strict=True)))
    return tables[0] if records[0].flat else tables


def tables_of(cycles: Any) -> Tables:
    """Return each channel's cycles, from a table or a list of them. A signal gives nothing."""
    if not (isinstance(cycles, list) and cycles and (first := tables_in(cycles[0]))):
        return tables_in(cycles)
    if not all(found := [first, *map(tables_in, cycles[1:])]):
        raise ValueError("each channel needs a table of cycles, with a range and a count")
    return dict(enumerate(table for each in found for table in each.values()))


def rainflow_matrix(
    cycles: NDArray[np.void], bins: int | tuple[ArrayLike, ArrayLike] = 32
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Bin the `cycles` from `rainflow`. Returns counts[range, mean], range edges and mean edges.

    `bins` is their number along both, or the edges of the ranges and of the means, which must hold
    every cycle.
    """
    if not isinstance(cycles, np.ndarray) or cycles.dtype != CYCLE:
        raise ValueError("cycles must be the result of fatigue.rainflow for one channel")
    ranges, means = cycles["range"], np.nan_to_num(cycles["mean"])
    if isinstance(bins, tuple | list) and len(bins) == 2:
        range_edges, mean_edges = (native_array("bins", each) for each in bins)
        row, column = _places("range", ranges, range_edges), _places("mean", means, mean_edges)
    else:
        count = whole_number("bins", bins, 1, MAX_BINS)
        range_edges = np.linspace(0, ranges.max(initial=0) or 1, count + 1)
        mean_edges = np.histogram_bin_edges(means, count)
        # Equal bins need only a division, which is many times quicker than a search.
        row, column = (
            np.minimum(((values - edges[0]) / (edges[1] - edges[0])).astype(np.intp), count - 1)
            for values, edges in ((ranges, range_edges), (means, mean_edges))
        )
    height, width = len(range_edges) - 1, len(mean_edges) - 1
    counts = np.bincount(row * width + column, cycles["count"], height * width)
    return counts.reshape(height, width).astype(np.float64), range_edges, mean_edges


def _places(name: str, values: FloatArray, edges: FloatArray) -> Any:
    if edges.ndim != 1 or not 2 <= edges.size <= MAX_BINS + 1 or not (np.diff(edges) > 0).all():
        raise ValueError(f"the edges of the {name}s must rise, and make 1 to {MAX_BINS:,} bins")
    if (outside := values[(values < edges[0]) | (values > edges[-1])]).size:
        raise ValueError(f"the bins leave out a cycle with the {name} {outside[0]:g}")
    return np.minimum(np.searchsorted(edges, values, "right"), len(edges) - 1) - 1
