"""Whether the rows thin out between neighbouring clusters, seen along the line between them."""

import math
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray

# A gap is a stretch of the line with at most this share of the rows on the emptier side of it.
_EMPTY = 0.1
# In standard errors. It is the best of many stretches, so it must be deep.
GAP_DEPTH = 4.0
_BINS = 48
_GAP_WIDTHS = (3, 6, 12, 24)  # in bins


class Partition(NamedTuple):
    """Scaled, weighted rows that may have gaps, and their clusters."""

    rows: FloatArray
    weights: FloatArray
    labels: Any
    centres: FloatArray

    @classmethod
    def of(cls, rows: FloatArray, weights: FloatArray, labels: Any) -> "Partition":
        """Return the partition, with its means as centres. Every cluster must have a row."""
        centres = []
        for cluster in range(labels.max() + 1):
            own, shares = rows[labels == cluster], weights[labels == cluster, None]
            totals = (shares * ~np.isnan(own)).sum(axis=0)
            centres.append(np.nansum(shares * own, axis=0) / np.where(totals > 0, totals, 1))
        return cls(rows, weights, labels, np.array(centres))

    def neighbours(self) -> list[tuple[int, int]]:
        """Return each cluster that has rows, paired with the nearest other one."""
        used, pairs = np.unique(self.labels), set()
        for own in used:
            squares = np.square(self.centres[used] - self.centres[own]).sum(axis=1)
            other = used[np.where(squares > 0, squares, np.inf).argmin()]
            pairs.add((int(min(own, other)), int(max(own, other))))
        return sorted(pair for pair in pairs if pair[0] != pair[1])

    def links(self) -> list[tuple[int, int]]:
        """Return the shortest pairs of centres that join them all (Prim's spanning tree)."""
        least, nearest = np.full(len(self.centres), np.inf), np.zeros(len(self.centres), np.intp)
        is_out, last, pairs = np.ones(len(least), bool), 0, []
        for _ in range(len(least) - 1):
            is_out[last], squares = False, np.square(self.centres - self.centres[last]).sum(axis=1)
            nearest[squares < least] = last
            least = np.minimum(least, squares)
            last = int(np.where(is_out, least, np.inf).argmin())
            pairs.append((int(nearest[last]), last))
        return pairs

    def line(self, first: int, second: int) -> tuple[FloatArray, FloatArray, NDArray[np.bool_]]:
        """Return where two clusters' rows lie, with the centres at 0 and 1, their weights, and
        which of them are the first one's.
        """
        line = self.centres[second] - self.centres[first]
        is_own = (self.labels == first) | (self.labels == second)
        parts = (self.rows[is_own] - self.centres[first]) * line
        length = np.where(np.isnan(parts), 0, line * line).sum(axis=1)
        is_placed = (length >= 0.5 * (line * line).sum()) & (length > 0)
        along = np.nansum(parts[is_placed], axis=1) / length[is_placed]
        return along, self.weights[is_own][is_placed], self.labels[is_own][is_placed] == first


def valley_depth(partition: Partition) -> float:
    """Return by how many standard errors the middles hold fewer rows than the emptier centres."""
    edges = np.array([-1, 1, 2, 4, 5, 7]) / 6
    depth = variance = 0.0
    for along, weights, _ in starmap(partition.line, partition.neighbours()):
        counts, variances = (np.histogram(along, edges, weights=weights**p)[0] for p in (1, 2))
        peak = 0 if counts[0] < counts[4] else 4
        depth, variance = depth + counts[peak] - counts[2], variance + variances[[peak, 2]].sum()
    return depth / math.sqrt(variance) if variance else 0.0


def gap_depth(partition: Partition) -> float:
    """Return the same for the nearly empty stretch between the two least parted neighbours."""
    return min(starmap(_deepest_gap, starmap(partition.line, partition.neighbours())), default=0.0)


def joined(partition: Partition) -> Any:
    """Return the rows' labels once all clusters without a gap between them are joined."""
    groups = np.zeros(len(partition.centres), np.intp)
    for old, new in partition.links():
        is_apart = _deepest_gap(*partition.line(old, new)) > GAP_DEPTH
        groups[new] = groups.max() + 1 if is_apart else groups[old]
    return groups[partition.labels]


def _deepest_gap(along: FloatArray, weights: FloatArray, is_first: NDArray[np.bool_]) -> float:
    """Compare each stretch between the centres with the fullest one of its width on each side."""
    edges = np.linspace(-1, 2, 3 * _BINS + 1)
    bins = [np.histogram(along, edges, weights=weights**power)[0] for power in (1, 2)]
    # A gap inside one of the clusters parts nothing. So it must lie near their border, which is
    # where as many rows are passed as the first one has.
    passed = np.cumsum(bins[0]) + weights[along < edges[0]].sum()
    border, deepest = np.searchsorted(passed, weights[is_first].sum() * (1 - 1e-9)) + 1, 0.0
    for width in _GAP_WIDTHS:
        counts, variances = (np.convolve(each, np.ones(width), "valid") for each in bins)
        starts = np.arange(_BINS, 2 * _BINS - width + 1)
        starts = starts[np.abs(starts + width / 2 - border) <= width / 2 + _BINS / 8]
        places = np.arange(len(counts))
        left = np.where(places <= starts[:, None] - width, counts, -1).argmax(axis=1)
        right = np.where(places >= starts[:, None] + width, counts, -1).argmax(axis=1)
        peaks = np.where(counts[left] < counts[right], left, right)
        errors = np.sqrt(variances[peaks] + variances[starts])
        is_gap = (counts[starts] <= _EMPTY * counts[peaks]) & (errors > 0)
        depths = (counts[peaks] - counts[starts])[is_gap] / errors[is_gap]
        deepest = max(deepest, depths.max(initial=0))
    return deepest
