"""The search under limits on the clusters' sizes. It starts from the best clusters without them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from speciate._core import clustering as core
from speciate._validation import FloatArray, aligned, native_array
from speciate.clustering.data.block import Block, densified
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset, make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.evolution import evolve
from speciate.clustering.search.numbering import order_after

MAX_CLUSTERS = 2_000
MAX_VALUES = 2**28
# A child costs whole passes here, so the search makes fewer of them, on fewer rows.
_SHARE_OF_EFFORT = 0.6
# Beyond so many rows the finish makes fewer rounds, since one costs ten passes or so.
_ROWS_FOR_ALL_ROUNDS = 30_000
_POINTS_A_CLUSTER, _EXTRA = 20, 5
_ROUNDING = 1e-12


class SizeLimits:
    """Limits that have been checked against the rows, which are all in memory."""

    def __init__(self, problem: Problem, k: int, size_min: Any, size_max: Any) -> None:
        rows, total = problem.rows, problem.columns.weight
        if rows.lazy:
            raise ValueError("size limits need the rows in memory: compute the Dask array first")
        if k > MAX_CLUSTERS or rows.n_rows * rows.n_columns > MAX_VALUES:
            raise ValueError(
                f"size limits take up to {MAX_CLUSTERS:,} clusters and {MAX_VALUES:,} cells"
            )
        self._problem, self._rows = problem, rows.in_memory().whole
        if problem.columns.has_gaps:  # Rows of nothing else have no cluster, and so no weight.
            blank = np.isnan(self._rows.values).all(axis=1)
            kept = np.where(blank, 0.0, 1.0 if self._rows.weights is None else self._rows.weights)
            self._rows, total = replace(self._rows, weights=kept, blank=blank), kept.sum()
        self._total = total
        low, high = _each("size_min", size_min, 0, k), _each("size_max", size_max, np.inf, k)
        weights = np.ones(1) if self._rows.weights is None else self._rows.weights
        what = "rows" if np.isin(weights, (0, 1)).all() else "weight"
        if not (weights % 1).any():
            low, high = np.ceil(low), np.floor(high)
        if (low > high).any():
            raise ValueError(
                f"no size, in {what}, lies between size_min and size_max "
                f"for cluster {(low > high).argmax()}"
            )
        has = f"there are {total:,.10g} rows" if what == "rows" else f"the rows weigh {total:,.10g}"
        has += " that are not empty or weightless" if not weights.all() and what == "rows" else ""
        if low.sum() > total * (1 + _ROUNDING):
            raise ValueError(f"size_min asks for {low.sum():,.10g} in all, but {has}")
        if high.sum() < total * (1 - _ROUNDING):
            raise ValueError(f"size_max leaves room for {high.sum():,.10g} in all, but {has}")
        if weights.max() > high.max():
            raise ValueError(
                f"the heaviest row weighs {weights.max():,.10g}, which is over size_max"
            )
        self._limits = np.column_stack([low, np.minimum(high, total)])

    def impose(
        self, free: Clustering, init: Any, effort: Effort, seed: int, progress: Progress
    ) -> Clustering:
        """Return clusters that obey the limits, from the `free` ones."""
        problem, limits, k = self._problem, self._limits, len(self._limits)
        sizes = np.bincount(free.labels_ + 1, self._rows.weights, k + 1)[1:]
        if ((limits[:, 0] <= sizes) & (sizes <= limits[:, 1])).all():
            return free
        are_alike = (limits == limits[0]).all()
        if init is not None and not are_alike:  # Each limit belongs to its place.
            points, reason = init, "converged"
            progress.record(1, 0.0, 0.0)
        else:
            start = np.empty((k, problem.rows.n_columns))
            ranks = np.argsort(limits.sum(axis=1), kind="stable")
            start[ranks] = free.cluster_centers_[np.argsort(sizes, kind="stable")]
            points, reason = self._search(start, effort, seed, progress)
        threads = problem.rows.n_threads
        rounds = effort.finish_passes * min(_ROWS_FOR_ALL_ROUNDS / problem.rows.n_rows, 1)
        patience = effort.finish_tolerance, math.ceil(rounds)
        found = core.conclude_sized(
            self._native(self._rows), points, patience, progress.remaining(), threads
        )
        if found is None:
            raise ValueError(
                "no way was found to fit whole rows of these weights within size_min and size_max; "
                "widen the limits"
            )
        labels, centres, inertia = found
        centres = centres.reshape(k, -1)
        if init is not None and are_alike:
            order = order_after(init, centres, problem.scaling)
            centres, labels = centres[order], np.argsort(order).astype(np.int32)[labels]
        inertia = float(problem.scaling.inertia(inertia))
        reason = "max_time" if progress.is_late() else reason
        labels = self._rows.without_blanks(labels)
        return problem.result(centres, labels, inertia, reason, progress.close_history(inertia))

    def _search(
        self, start: FloatArray, effort: Effort, seed: int, progress: Progress
    ) -> tuple[FloatArray, str]:
        """Return the best centres under the limits on a coreset, and the reason for stopping."""
        problem, effort, k = self._problem, effort.scaled(_SHARE_OF_EFFORT), len(start)
        coreset = replace(make_coreset(problem, k, effort, seed, progress), time_share=0.5)
        sample = _condensed(coreset, _POINTS_A_CLUSTER * (k + _EXTRA), seed)
        share = (
            len(sample.values) if sample.weights is None else sample.weights.sum()
        ) / self._total
        seconds = progress.remaining(coreset.time_share)
        population = core.Population.sized(
            self._native(sample, share),
            (k, effort.population_size, seed, start, seconds, sample.n_threads),
        )
        reason = evolve(population, coreset, k, effort, progress)
        return coreset.best_centres(population), reason

    def _native(self, rows: Block, share: float = 1.0) -> Any:
        values = aligned(np.ascontiguousarray(densified(rows.values)))
        factor, cosine = self._problem.scaling.factor, self._problem.encoding.cosine
        return values, rows.weights, factor, self._limits * share, cosine


def _condensed(coreset: Coreset, size: int, seed: int) -> Block:
    """Return the means and weights of `size` small clusters, which stand for the rows.

    They tell two good solutions apart far better than a sample of that size would.
    """
    whole = coreset.rows.whole
    if coreset.rows.n_rows < 2 * size:
        return replace(whole, values=densified(whole.values))
    centres = coreset.best_centres(coreset.start(size, 1, seed))
    totals = coreset.problem.on(whole.values, whole.weights).assign(centres, with_means=True).totals
    return replace(whole, values=totals.means, weights=totals.weights)


def _each(name: str, given: Any, default: float, k: int) -> FloatArray:
    limits: FloatArray = native_array(name, default if given is None else given)
    if limits.size != 1 and limits.shape != (k,):
        raise ValueError(f"{name} must be one number or {k}, one a cluster, not {limits.size}")
    if not (limits >= 0).all():
        raise ValueError(f"{name} must be numbers from 0 up; np.inf is no limit")
    return np.broadcast_to(limits.ravel(), k)
