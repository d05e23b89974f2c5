"""Tests for a drop in density between neighbouring clusters.

The rows of two clusters are projected on the line between their centres, and counted in a
histogram. A valley is any dip in that histogram. An empty interval is a dip almost to zero.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray

#: An interval is empty if it has at most this fraction of the weight of the lower peak beside it.
_EMPTY_FRACTION = 0.1
#: In standard errors. The threshold is high because the deepest of many intervals is tested.
MIN_EMPTY_DEPTH = 4.0
_BINS_BETWEEN_CENTRES = 48
_INTERVAL_WIDTHS = (3, 6, 12, 24)  # in bins


class _Projection(NamedTuple):
    """The rows of two clusters, projected on the line with their centres at 0 and 1."""

    positions: FloatArray
    weights: FloatArray
    is_in_first: NDArray[np.bool_]

    def histogram(self, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the total weight in each bin, and its variance (the sum of squared weights)."""
        counts, _ = np.histogram(self.positions, edges, weights=self.weights)
        variances, _ = np.histogram(self.positions, edges, weights=self.weights**2)
        return counts, variances


class Partition(NamedTuple):
    """Scaled, weighted rows, with their labels and centres. The rows may have missing values."""

    rows: FloatArray
    weights: FloatArray
    labels: NDArray[np.intp]
    centres: FloatArray

    @classmethod
    def from_labels(
        cls, rows: FloatArray, weights: FloatArray, labels: NDArray[np.intp]
    ) -> "Partition":
        """Return the partition whose centres are the weighted means. No cluster may be empty."""
        centres = []
        for cluster in range(labels.max() + 1):
            members, member_weights = rows[labels == cluster], weights[labels == cluster, None]
            observed_weights = (member_weights * ~np.isnan(members)).sum(axis=0)
            sums = np.nansum(member_weights * members, axis=0)
            centres.append(sums / np.where(observed_weights > 0, observed_weights, 1))
        return cls(rows, weights, labels, np.array(centres))

    def neighbour_pairs(self) -> list[tuple[int, int]]:
        """Pair each non-empty cluster with the nearest other one. Each pair is listed once."""
        clusters = np.unique(self.labels)
        pairs = set()
        for cluster in clusters:
            distances = np.square(self.centres[clusters] - self.centres[cluster]).sum(axis=1)
            neighbour = clusters[np.where(distances > 0, distances, np.inf).argmin()]
            if neighbour != cluster:
                pairs.add((int(min(cluster, neighbour)), int(max(cluster, neighbour))))
        return sorted(pairs)

    def spanning_tree(self) -> list[tuple[int, int]]:
        """Return the (parent, child) edges of the centres' minimum spanning tree, by Prim."""
        k = len(self.centres)
        distance_to_tree, parent = np.full(k, np.inf), np.zeros(k, np.intp)
        is_in_tree = np.zeros(k, bool)
        newest, edges = 0, []
        for _ in range(k - 1):
            is_in_tree[newest] = True
            distances = np.square(self.centres - self.centres[newest]).sum(axis=1)
            parent[distances < distance_to_tree] = newest
            distance_to_tree = np.minimum(distance_to_tree, distances)
            newest = int(np.where(is_in_tree, np.inf, distance_to_tree).argmin())
            edges.append((int(parent[newest]), newest))
        return edges

    def project(self, first: int, second: int) -> _Projection:
        """Project the rows of two clusters on the line between their centres.

        A row is skipped if its observed columns cover less than half of the line's squared length.
        """
        line = self.centres[second] - self.centres[first]
        is_member = (self.labels == first) | (self.labels == second)
        products = (self.rows[is_member] - self.centres[first]) * line
        observed_squares = np.where(np.isnan(products), 0, line * line).sum(axis=1)
        is_usable = (observed_squares >= 0.5 * (line * line).sum()) & (observed_squares > 0)
        return _Projection(
            positions=np.nansum(products[is_usable], axis=1) / observed_squares[is_usable],
            weights=self.weights[is_member][is_usable],
            is_in_first=self.labels[is_member][is_usable] == first,
        )


def valley_depth(partition: Partition) -> float:
    """Return how much lower the density is between neighbouring centres, in standard errors.

    For each pair of neighbours, the weight around the midpoint is subtracted from the weight
    around the less dense centre. The differences are summed over the pairs.
    """
    # Bins 0, 2 and 4 have the same width, and surround the positions 0, 1/2 and 1.
    edges = np.array([-1, 1, 2, 4, 5, 7]) / 6
    left, middle, right = 0, 2, 4
    depth = variance = 0.0
    for first, second in partition.neighbour_pairs():
        counts, variances = partition.project(first, second).histogram(edges)
        lower_peak = left if counts[left] < counts[right] else right
        depth = depth + counts[lower_peak] - counts[middle]
        variance += variances[lower_peak] + variances[middle]
    return depth / math.sqrt(variance) if variance else 0.0


def empty_space_depth(partition: Partition) -> float:
    """Return the depth of the empty interval between the least separated pair of neighbours.

    The depth is in standard errors. It is 0 if some pair has no empty interval.
    """
    projections = (partition.project(*pair) for pair in partition.neighbour_pairs())
    return min(map(_deepest_empty_interval, projections), default=0.0)


def merge_touching_clusters(partition: Partition) -> NDArray[np.intp]:
    """Merge adjacent clusters that have no empty interval between them. Return the new labels."""
    groups = np.zeros(len(partition.centres), np.intp)
    for parent, child in partition.spanning_tree():
        is_separated = _deepest_empty_interval(partition.project(parent, child)) > MIN_EMPTY_DEPTH
        groups[child] = groups.max() + 1 if is_separated else groups[parent]
    return groups[partition.labels]


def _deepest_empty_interval(projection: _Projection) -> float:
    """Return the depth of the deepest empty interval between two centres, or 0 if there is none.

    The densest interval of the same width on each side is a peak. The depth is the weight of the
    lower peak minus that of the empty interval, in standard errors.
    """
    positions, weights, is_in_first = projection
    n_bins = _BINS_BETWEEN_CENTRES
    edges = np.linspace(-1, 2, 3 * n_bins + 1)
    bin_counts, bin_variances = projection.histogram(edges)
    # Only an interval near the border of the clusters separates them. The border is the bin at
    # which the cumulative weight reaches the weight of the first cluster.
    cumulative = np.cumsum(bin_counts) + weights[positions < edges[0]].sum()
    border = np.searchsorted(cumulative, weights[is_in_first].sum() * (1 - 1e-9)) + 1
    max_depth = 0.0
    for width in _INTERVAL_WIDTHS:
        # counts[i] is the weight in the interval of `width` bins that starts at bin i.
        counts = np.convolve(bin_counts, np.ones(width), "valid")
        variances = np.convolve(bin_variances, np.ones(width), "valid")
        starts = np.arange(n_bins, 2 * n_bins - width + 1)
        starts = starts[np.abs(starts + width / 2 - border) <= width / 2 + n_bins / 8]
        indices = np.arange(len(counts))
        left_peaks = np.where(indices <= starts[:, None] - width, counts, -1).argmax(axis=1)
        right_peaks = np.where(indices >= starts[:, None] + width, counts, -1).argmax(axis=1)
        peaks = np.where(counts[left_peaks] < counts[right_peaks], left_peaks, right_peaks)
        errors = np.sqrt(variances[peaks] + variances[starts])
        is_empty = (counts[starts] <= _EMPTY_FRACTION * counts[peaks]) & (errors > 0)
        depths = (counts[peaks] - counts[starts])[is_empty] / errors[is_empty]
        max_depth = max(max_depth, depths.max(initial=0))
    return max_depth
