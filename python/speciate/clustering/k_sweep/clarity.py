"""Whether clusters are in the data, or only cut out of one cloud or along one column."""

import math
from typing import Any, NamedTuple

import numpy as np

from speciate._core.clustering import Population
from speciate._validation import FloatArray
from speciate.clustering.k_sweep.silhouette import even_sample, mean_silhouettes
from speciate.clustering.k_sweep.valleys import GAP_DEPTH, Partition, gap_depth, valley_depth
from speciate.clustering.search.blas import one_blas_thread

_MARGIN = 0.02
_MIN_ROWS = 1_000
_ROWS_PER_CLUSTER = 40
# A decomposition of more values than this would keep Ctrl-C waiting.
_MAX_VALUES = 2**20
# A column with fewer levels than this holds categories.
_SCALE_LEVELS = 4
_VALLEY_DEPTH = 1.5  # in standard errors
_SHUFFLES = 4
# A column makes a split alone if it has this share of the squared distance between the centres.
_ALONE = 0.85


class Verdict(NamedTuple):
    """Whether clusters are clear, the reason as a clause, and the columns that make them alone."""

    clear: bool
    reason: str
    lone_columns: tuple[int, ...]


def judge_clusters(
    found: Partition, sources: Any, is_one_of_many: bool, seed: int, n_threads: int | None
) -> Verdict:
    """Judge a partition. `sources` has, for each column, the user's column that it comes from.

    K-means scores well on any cloud of few dimensions, on a long tail, and on any column of few
    values. So the clusters must beat such data and most other k, or have empty space between them.
    """
    rng, k = np.random.default_rng(seed), len(found.centres)
    # Uneven weights leave the evidence of fewer rows (Kish's effective size).
    effective = round(found.weights.sum() ** 2 / np.square(found.weights).sum())
    size = min(max(_MIN_ROWS, _ROWS_PER_CLUSTER * k), effective)
    rows = _completed(found.rows[even_sample(found.weights, size, rng)], rng)
    sample, lone = _nearest(rows, found.centres), _lone_columns(found, sources)
    is_joint = len(set(sources)) == 1 or _beats_shuffling(sample, sources, rng, n_threads)
    clouds = _clouds(rows, k, rng, n_threads)
    reference = max(_score(cloud, n_threads) for cloud in clouds)

    # The steps between a column's few values are no valleys, unless other columns go with them.
    steps = _steps(rows, _SCALE_LEVELS if is_joint else 2)
    spread_out = found._replace(rows=_dithered(found.rows, steps, rng))
    is_rare = np.bincount(sample.labels, minlength=k).min() < _SCALE_LEVELS
    chance = max(map(gap_depth, clouds))  # in many columns, a few rows fall apart by themselves
    if (is_joint or lone or is_rare) and gap_depth(spread_out) > GAP_DEPTH + chance:
        return Verdict(True, "and there is nearly empty space between its clusters", lone)

    against = f"against {reference:.2f} on a like cloud without clusters"
    # A score varies by about this much between samples of one cloud.
    if _score(sample, n_threads) <= reference + _MARGIN + 0.6 / math.sqrt(size):
        return Verdict(False, against, lone)
    if not (is_joint or lone):
        return Verdict(False, "but the rows cluster as well with each column shuffled", lone)
    dithered = _nearest(_dithered(rows, steps, rng), found.centres)
    is_shallow = valley_depth(dithered) <= _VALLEY_DEPTH + max(0, *map(valley_depth, clouds))
    if is_shallow or _score(dithered, n_threads) <= reference + _MARGIN:
        return Verdict(False, "but the rows do not thin out between its clusters", lone)
    if is_one_of_many:
        return Verdict(False, "but very different numbers of clusters score as well", lone)
    return Verdict(True, against, lone)


def _completed(rows: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Fill each gap from the most similar row. Means or centres would make false clusters."""
    is_there = ~np.isnan(rows)
    if is_there.all():
        return rows
    there, values = is_there.astype(np.float64), np.where(is_there, rows, 0)
    with one_blas_thread():
        squares = np.square(values) @ there.T
        shared = there @ there.T
        apart = (
            squares + squares.T - 2 * values @ values.T + 1e-9 * rng.random(len(rows))
        ) / np.maximum(shared, 1e-9)
    for column in np.flatnonzero(~is_there.all(axis=0) & is_there.any(axis=0)):
        donors = np.flatnonzero(is_there[:, column])
        gaps = ~is_there[:, column]
        values[gaps, column] = rows[donors[apart[gaps][:, donors].argmin(axis=1)], column]
    return values


def _nearest(rows: FloatArray, centres: FloatArray) -> Partition:
    with one_blas_thread():
        norms = np.einsum("ij,ij->i", centres, centres)
        pieces = np.array_split(rows, 1 + len(rows) // _MIN_ROWS)
        labels = np.concatenate([(norms - 2 * some @ centres.T).argmin(axis=1) for some in pieces])
    return Partition(rows, np.ones(len(rows)), labels, centres)


def _score(partition: Partition, n_threads: int | None) -> float:
    return float(mean_silhouettes(*partition[:2], [partition.labels], n_threads)[0])


def _quick_search(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> Population:
    factor, seed = np.ones(rows.shape[1]), int(rng.integers(2**63))
    population = Population(rows, None, factor, (k, 2, seed, None, None, n_threads))
    population.breed(20 * rows.size, None)
    return population


def _clouds(
    rows: FloatArray, k: int, rng: np.random.Generator, n_threads: int | None
) -> list[Partition]:
    """Cluster a uniform and a normal cloud of the rows' covariance."""
    some = rows[: min(_MIN_ROWS, max(30, _MAX_VALUES // rows.shape[1]))]
    with one_blas_thread():
        spreads = np.linalg.svd(some - some.mean(axis=0), compute_uv=False)
    factor, shape = spreads / (spreads[0] or 1) + 1e-9, (len(rows), len(spreads))
    clouds = (rng.random(shape) * factor, rng.standard_normal(shape) * factor)
    return [
        _nearest(
            cloud, _quick_search(cloud, k, rng, n_threads).best_centres().reshape(-1, len(factor))
        )
        for cloud in clouds
    ]


def _beats_shuffling(
    sample: Partition, sources: Any, rng: np.random.Generator, n_threads: int | None
) -> bool:
    """Whether the rows lie closer to their centres than they do once the columns are unrelated."""
    rows, k = sample.rows, len(sample.centres)
    places = np.unique(sources, return_inverse=True)[1]
    unshuffled = np.tile(np.arange(len(rows))[:, None], (1, places.max() + 1))

    def inertia(order: Any) -> float:
        shuffled = np.ascontiguousarray(np.take_along_axis(rows, order[:, places], axis=0))
        return _quick_search(shuffled, k, rng, n_threads).best_inertia()

    others = [inertia(rng.permuted(unshuffled, axis=0)) for _ in range(_SHUFFLES)]
    doubt = max(4 * np.std(others, ddof=1), np.mean(others) / math.sqrt(len(rows)))
    return bool(inertia(unshuffled) < np.mean(others) - doubt)


def _lone_columns(found: Partition, sources: Any) -> tuple[int, ...]:
    """Return the columns that part neighbouring clusters, if one alone parts each pair."""
    lone, presence = set(), (~np.isnan(found.rows)).mean(axis=0)
    for first, second in found.links() if len(set(sources)) > 1 else []:
        squares = np.square(found.centres[first] - found.centres[second])
        shares = np.bincount(sources, squares * presence)
        if shares.max() < _ALONE * shares.sum():
            return ()
        lone.add(int(shares.argmax()))
    return tuple(sorted(lone))


def _steps(rows: FloatArray, fewest_levels: int) -> FloatArray:
    """Return the step of each column that is rounded to at least so many levels."""
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    return np.where(np.count_nonzero(gaps, axis=0) + 1 >= fewest_levels, steps, 0)


def _dithered(rows: FloatArray, steps: FloatArray, rng: np.random.Generator) -> FloatArray:
    return rows + (rng.random(rows.shape) - 0.5) * steps
