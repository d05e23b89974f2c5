"""Tests of whether clusters are clear: real groups in the data, and not an arbitrary division.

To test density, the rows of two clusters are projected on the line between their centres. A valley
is any dip in their histogram. An empty interval is a dip to a tenth or less.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.data.block import one_blas_thread
from speciate.clustering.k_sweep.silhouette import mean_silhouettes, systematic_sample

_BASE_SAMPLE_ROWS = 1_000
_MIN_VALLEY_DEPTH = 1.5  # in standard errors
_MIN_EMPTY_DEPTH = 4.0  # in standard errors; high, because the deepest of many intervals is tested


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
        """Return the (parent, child) edges of the centres' minimum spanning tree (Prim)."""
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
        """Project the rows of two clusters on the line with their centres at the positions 0 and 1.

        A row is skipped if its observed columns cover less than half of the line's squared length.
        """
        line = self.centres[second] - self.centres[first]
        is_member = (self.labels == first) | (self.labels == second)
        products = (self.rows[is_member] - self.centres[first]) * line
        observed_squares = np.where(np.isnan(products), 0, line * line).sum(axis=1)
        is_usable = (observed_squares >= 0.5 * (line * line).sum()) & (observed_squares > 0)
        positions = np.nansum(products[is_usable], axis=1) / observed_squares[is_usable]
        used = np.flatnonzero(is_member)[is_usable]
        return _Projection(positions, self.weights[used], is_in_first=self.labels[used] == first)


class Clarity(NamedTuple):
    """Whether the clusters of a partition are clear, and why."""

    is_clear: bool
    reason: str  # a clause for the user that can follow "because"
    separating_columns: tuple[int, ...]  # empty unless each adjacent pair differs in one column


def assess_clarity(
    partition: Partition,
    source_columns: NDArray[np.intp],
    has_distant_ties: bool,
    seed: int,
    n_threads: int | None,
) -> Clarity:
    """Decide whether the clusters of `partition` are clear: real groups, not an arbitrary division.

    A high silhouette is not enough: low-dimensional noise, long tails and discrete columns all
    give one. So the space between the clusters must hold almost no rows. Failing that, the
    silhouette must exceed that of reference data without clusters, and the density must have a dip.

    `source_columns` maps each column to its input column; one-hot columns share one, for example.
    `has_distant_ties` says that very different values of k have about the same silhouette.
    """
    rng = np.random.default_rng(seed)
    k, weights = len(partition.centres), partition.weights
    effective_size = round(weights.sum() ** 2 / np.square(weights).sum())  # by Kish's formula
    size = min(max(_BASE_SAMPLE_ROWS, 40 * k), effective_size)
    rows = _impute_from_nearest_row(partition.rows[systematic_sample(weights, size, rng)], rng)
    sample = _assign_to_centres(rows, partition.centres)
    columns = _find_separating_columns(partition, source_columns)
    passes_shuffling = len(set(source_columns)) == 1 or _beats_shuffled_columns(
        sample, source_columns, rng, n_threads
    )
    references = _cluster_reference_data(rows, k, rng, n_threads)
    baseline = max(_silhouette(reference, n_threads) for reference in references)

    # Jitter discrete columns, so that the spaces between their values do not count as valleys.
    # Columns of 2 or 3 values are exempt if the shuffling test shows that columns are related.
    steps = _rounding_steps(rows, min_levels=4 if passes_shuffling else 2)
    jittered = partition._replace(rows=_jitter(partition.rows, steps, rng))
    has_tiny_cluster = np.bincount(sample.labels, minlength=k).min() < 4  # too few to shuffle
    # In many dimensions, a small sample shows some empty space by chance.
    min_depth = _MIN_EMPTY_DEPTH + max(map(_empty_space_depth, references))
    can_trust_empty_space = passes_shuffling or columns or has_tiny_cluster
    if can_trust_empty_space and _empty_space_depth(jittered) > min_depth:
        return Clarity(True, "almost no rows lie in the space between the clusters", columns)

    min_score = baseline + 0.02  # The silhouette must beat the reference data by this margin.
    sampling_error = 0.6 / math.sqrt(size)  # of the silhouette
    if _silhouette(sample, n_threads) <= min_score + sampling_error:
        reason = (
            f"reference data without clusters get a similar or higher silhouette ({baseline:.2f})"
        )
        return Clarity(False, reason, columns)
    if not (passes_shuffling or columns):
        reason = "the inertia is about as low after each column's values are shuffled at random"
        return Clarity(False, reason, columns)
    jittered = _assign_to_centres(_jitter(rows, steps, rng), partition.centres)
    min_depth = _MIN_VALLEY_DEPTH + max(0, *map(_valley_depth, references))
    if _valley_depth(jittered) <= min_depth or _silhouette(jittered, n_threads) <= min_score:
        reason = "the density of the rows does not drop between the clusters"
        return Clarity(False, reason, columns)
    if has_distant_ties:
        return Clarity(
            False, "very different numbers of clusters have about the same silhouette", columns
        )
    reason = (
        f"their mean silhouette is above that of reference data without clusters ({baseline:.2f})"
    )
    return Clarity(True, reason, columns)


def _impute_from_nearest_row(rows: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Copy each missing value from the nearest row that has one. Means would add false clusters."""
    is_observed = ~np.isnan(rows)
    if is_observed.all():
        return rows
    mask, values = is_observed.astype(np.float64), np.where(is_observed, rows, 0)
    with one_blas_thread():
        # The mean squared difference of each pair of rows, over the columns that both have.
        squares = np.square(values) @ mask.T
        n_shared = mask @ mask.T
        tie_breakers = 1e-9 * rng.random(len(rows))
        distances = squares + squares.T - 2 * values @ values.T + tie_breakers
        distances /= np.maximum(n_shared, 1e-9)
    for column in np.flatnonzero(~is_observed.all(axis=0) & is_observed.any(axis=0)):
        donors = np.flatnonzero(is_observed[:, column])
        is_missing = ~is_observed[:, column]
        nearest_donors = donors[distances[is_missing][:, donors].argmin(axis=1)]
        values[is_missing, column] = rows[nearest_donors, column]
    return values


def _assign_to_centres(rows: FloatArray, centres: FloatArray) -> Partition:
    """Return the partition in which each row has weight 1 and belongs to its nearest centre."""
    with one_blas_thread():
        squared_norms = np.einsum("ij,ij->i", centres, centres)
        batches = np.array_split(rows, 1 + len(rows) // _BASE_SAMPLE_ROWS)
        labels = [(squared_norms - 2 * batch @ centres.T).argmin(axis=1) for batch in batches]
    return Partition(rows, np.ones(len(rows)), np.concatenate(labels), centres)


def _silhouette(partition: Partition, n_threads: int | None) -> float:
    (score,) = mean_silhouettes(partition.rows, partition.weights, [partition.labels], n_threads)
    return float(score)


def _quick_kmeans(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> Population:
    """Return a population of two k-means solutions after one short generation."""
    weights = init = time_limit = None
    population_size, seed = 2, int(rng.integers(2**63))
    settings = k, population_size, seed, init, time_limit, n_threads
    population = Population(rows, weights, np.ones(rows.shape[1]), settings)  # unscaled columns
    population.breed(20 * rows.size, time_limit)  # a budget of 20 CPU cycles per value
    return population


def _cluster_reference_data(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> list[Partition]:
    """Run k-means on uniform and on normal random data, which have no real clusters.

    Their axes are stretched in the same proportions as the principal components of `rows`.
    """
    max_rows = max(30, 2**20 // rows.shape[1])  # An SVD cannot be interrupted, so keep it small.
    subset = rows[: min(_BASE_SAMPLE_ROWS, max_rows)]
    with one_blas_thread():
        singular_values = np.linalg.svd(subset - subset.mean(axis=0), compute_uv=False)
    axis_scales = singular_values / (singular_values[0] or 1) + 1e-9
    shape = len(rows), len(axis_scales)
    partitions = []
    for reference in rng.random(shape) * axis_scales, rng.standard_normal(shape) * axis_scales:
        centres = _quick_kmeans(reference, k, rng, n_threads).best_centres()
        partitions.append(_assign_to_centres(reference, centres.reshape(-1, len(axis_scales))))
    return partitions


def _beats_shuffled_columns(
    sample: Partition,
    source_columns: NDArray[np.intp],
    rng: np.random.Generator,
    n_threads: int | None,
) -> bool:
    """Say whether the inertia is clearly lower than after shuffling each column independently."""
    rows, k = sample.rows, len(sample.centres)
    # Columns that come from the same input column form a group, and are shuffled together.
    _, groups = np.unique(source_columns, return_inverse=True)
    original_order = np.tile(np.arange(len(rows))[:, None], (1, groups.max() + 1))

    def inertia(row_order: NDArray[np.intp]) -> float:
        reordered = np.ascontiguousarray(np.take_along_axis(rows, row_order[:, groups], axis=0))
        return _quick_kmeans(reordered, k, rng, n_threads).best_inertia()

    shuffled = [inertia(rng.permuted(original_order, axis=0)) for _ in range(4)]
    margin = max(4 * np.std(shuffled, ddof=1), np.mean(shuffled) / math.sqrt(len(rows)))
    return bool(inertia(original_order) < np.mean(shuffled) - margin)


def _find_separating_columns(
    partition: Partition, source_columns: NDArray[np.intp]
) -> tuple[int, ...]:
    """Return the input columns that each give 85% of the squared distance of two adjacent centres.

    Return () if any pair needs several columns, or if there is only one input column.
    `source_columns` maps each column to its input column, which one-hot columns share.
    """
    if len(set(source_columns)) <= 1:
        return ()
    columns = set()
    observed_fraction = (~np.isnan(partition.rows)).mean(axis=0)
    for first, second in partition.spanning_tree():
        squared_differences = np.square(partition.centres[first] - partition.centres[second])
        contributions = np.bincount(source_columns, squared_differences * observed_fraction)
        if contributions.max() < 0.85 * contributions.sum():
            return ()
        columns.add(int(contributions.argmax()))
    return tuple(sorted(columns))


def _rounding_steps(rows: FloatArray, min_levels: int) -> FloatArray:
    """Return each column's smallest spacing of values, or 0 if it has under `min_levels` values."""
    spacings = np.diff(np.sort(rows, axis=0), axis=0)
    steps = np.where(spacings > 0, spacings, np.inf).min(axis=0, initial=np.inf)
    n_levels = np.count_nonzero(spacings, axis=0) + 1
    return np.where(n_levels >= min_levels, steps, 0)


def _jitter(rows: FloatArray, steps: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Add uniform noise of up to half a rounding step in either direction, to undo rounding."""
    return rows + (rng.random(rows.shape) - 0.5) * steps


def _valley_depth(partition: Partition) -> float:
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


def _empty_space_depth(partition: Partition) -> float:
    """Return the lowest `_deepest_empty_interval` over all pairs of neighbouring clusters."""
    projections = (partition.project(*pair) for pair in partition.neighbour_pairs())
    return min(map(_deepest_empty_interval, projections), default=0.0)


def merge_touching(partition: Partition) -> NDArray[np.intp]:
    """Merge adjacent clusters unless almost no rows lie between them. Return the new labels."""
    groups = np.zeros(len(partition.centres), np.intp)
    for parent, child in partition.spanning_tree():
        is_separated = _deepest_empty_interval(partition.project(parent, child)) > _MIN_EMPTY_DEPTH
        groups[child] = groups.max() + 1 if is_separated else groups[parent]
    return groups[partition.labels]


def _deepest_empty_interval(projection: _Projection) -> float:
    """Return the depth of the deepest empty interval between two centres, or 0 if there is none.

    The rows of two clusters are projected on a line, with the centres at the positions 0 and 1.
    The densest interval of the same width on each side is a peak. An interval is empty if it has at
    most a tenth of the weight of the lower peak. Its depth is the difference, in standard errors.
    """
    positions, weights, is_in_first = projection
    n_bins = 48  # between the two centres
    edges = np.linspace(-1, 2, 3 * n_bins + 1)
    bin_counts, bin_variances = projection.histogram(edges)
    # Only an interval near the border of the clusters separates them. The border is the bin at
    # which the cumulative weight reaches the weight of the first cluster.
    cumulative = np.cumsum(bin_counts) + weights[positions < edges[0]].sum()
    border = np.searchsorted(cumulative, weights[is_in_first].sum() * (1 - 1e-9)) + 1
    max_depth = 0.0
    for width in 3, 6, 12, 24:
        # counts[i] is the weight in the interval of `width` bins that starts at bin i.
        counts = np.convolve(bin_counts, np.ones(width), "valid")
        variances = np.convolve(bin_variances, np.ones(width), "valid")
        starts = np.arange(n_bins, 2 * n_bins - width + 1)
        starts = starts[np.abs(starts + width / 2 - border) <= width / 2 + n_bins / 8]
        indices = np.arange(len(counts))
        # The weight -1 excludes the intervals that overlap, or that lie on the other side.
        left_peaks = np.where(indices <= starts[:, None] - width, counts, -1).argmax(axis=1)
        right_peaks = np.where(indices >= starts[:, None] + width, counts, -1).argmax(axis=1)
        peaks = np.where(counts[left_peaks] < counts[right_peaks], left_peaks, right_peaks)
        errors = np.sqrt(variances[peaks] + variances[starts])
        is_empty = (counts[starts] <= 0.1 * counts[peaks]) & (errors > 0)
        depths = (counts[peaks] - counts[starts])[is_empty] / errors[is_empty]
        max_depth = max(max_depth, depths.max(initial=0))
    return max_depth
