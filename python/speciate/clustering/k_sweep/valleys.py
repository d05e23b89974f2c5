"""Whether the rows thin out between neighbouring clusters, seen along the line between them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speciate._validation import FloatArray

# A gap is a stretch of the line with at most this share of the rows on the emptier side of it.
_EMPTY = 0.1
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

    def lines(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield where two neighbours' rows lie, with the centres at 0 and 1, and their weights."""
        for first, second in self.neighbours():
            line, is_own = (
                self.centres[second] - self.centres[first],
                np.isin(self.labels, (first, second)),
            )
            parts = (self.rows[is_own] - self.centres[first]) * line
            length = np.where(np.isnan(parts), 0, line * line).sum(axis=1)
            is_placed = length >= 0.5 * (line * line).sum()
            along = np.nansum(parts[is_placed], axis=1) / length[is_placed]
            yield along, self.weights[is_own][is_placed]


def valley_depth(partition: Partition) -> float:
    """Return by how many standard errors the middles hold fewer rows than the emptier centres."""
    edges = np.array([-1, 1, 2, 4, 5, 7]) / 6
    depth = variance = 0.0
    for along, weights in partition.lines():
        counts, variances = (np.histogram(along, edges, weights=weights**p)[0] for p in (1, 2))
        peak = 0 if counts[0] < counts[4] else 4
        depth, variance = depth + counts[peak] - counts[2], variance + variances[[peak, 2]].sum()
    return depth / math.sqrt(variance) if variance else 0.0


def gap_depth(partition: Partition) -> float:
    """Return the same for the nearly empty stretch between the two least parted neighbours."""
    return min((_deepest_gap(*line) for line in partition.lines()), default=0.0)


def _deepest_gap(along: FloatArray, weights: FloatArray) -> float:
    """Compare each stretch between the centres with the fullest one of its width on each side."""
    edges = np.linspace(-1, 2, 3 * _BINS + 1)
    bins = [np.histogram(along, edges, weights=weights**power)[0] for power in (1, 2)]
    deepest = 0.0
    for width in _GAP_WIDTHS:
        counts, variances = (np.convolve(each, np.ones(width), "valid") for each in bins)
        starts = np.arange(_BINS, 2 * _BINS - width + 1)
        places = np.arange(len(counts))
        left = np.where(places <= starts[:, None] - width, counts, -1).argmax(axis=1)
        right = np.where(places >= starts[:, None] + width, counts, -1).argmax(axis=1)
        peaks = np.where(counts[left] < counts[right], left, right)
        errors = np.sqrt(variances[peaks] + variances[starts])
        is_gap = (counts[starts] <= _EMPTY * counts[peaks]) & (errors > 0)
        depths = (counts[peaks] - counts[starts])[is_gap] / errors[is_gap]
        deepest = max(deepest, depths.max(initial=0))
    return deepest
