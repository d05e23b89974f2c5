"""K-means with limits on the sizes of the clusters. A size is the total weight of a cluster."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from speciate._core import clustering as core
from speciate._messages import counted, option_name
from speciate._validation import FloatArray, aligned, native_array
from speciate.clustering.data.block import Block, Labels, to_dense
from speciate.clustering.kmeans.centres import match_centres
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset, make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.evolution import evolve

MAX_CLUSTERS = 2_000
MAX_VALUES = 2**28  # n_rows * n_columns
_WEIGHT_TOLERANCE = 1e-12  # the relative rounding error that is allowed in a total weight


class SizeLimitedSearch:
    """The search under size limits. Creating it validates the limits against the rows."""

    def __init__(
        self, problem: Problem, k: int, size_min: ArrayLike | None, size_max: ArrayLike | None
    ) -> None:
        rows = problem.rows
        if rows.is_lazy:
            raise ValueError("Size limits need the rows in memory. Compute the Dask array first.")
        if k > MAX_CLUSTERS or rows.n_rows * rows.n_columns > MAX_VALUES:
            raise ValueError(
                f"Size limits support up to {MAX_CLUSTERS:,} clusters and {MAX_VALUES:,} values, "
                f"but there are {k:,} clusters and {rows.n_rows * rows.n_columns:,} values."
            )
        block, total_weight = rows.in_memory().single_block, problem.columns.total_weight
        if problem.columns.has_missing:
            # A row whose values are all missing has no cluster, so it adds to no size.
            is_blank = np.isnan(block.values).all(axis=1)
            weights = np.where(is_blank, 0.0, 1.0 if block.weights is None else block.weights)
            block = replace(block, weights=weights, blank=is_blank)
            total_weight = weights.sum()
        self._problem = problem
        self._block = block
        self._total_weight = total_weight
        low = _limit_per_cluster("size_min", 0 if size_min is None else size_min, k)
        high = _limit_per_cluster("size_max", np.inf if size_max is None else size_max, k)
        self._limits = _feasible_limits(low, high, block.weights, total_weight)

    def run(
        self,
        unconstrained: Clustering,
        init: FloatArray | None,
        effort: Effort,
        seed: int,
        progress: Progress,
    ) -> Clustering:
        """Return clusters within the size limits, starting from the `unconstrained` clusters."""
        problem, limits, k = self._problem, self._limits, len(self._limits)
        low, high = limits.T
        # The label -1 means no cluster. Shift it into bin 0, and drop that bin.
        sizes = np.bincount(unconstrained.labels_ + 1, self._block.weights, minlength=k + 1)[1:]
        if ((low <= sizes) & (sizes <= high)).all():
            return unconstrained
        are_limits_equal = (limits == limits[0]).all()
        if init is not None and not are_limits_equal:
            # Each limit belongs to one initial centre, so no search may move the centres far.
            centres, stop_reason = init, "converged"
            progress.record_generation(population_size=1, inertia=0.0, fraction_done=0.0)
        else:
            # Give the smallest cluster the smallest limits, and so on.
            centres = np.empty((k, problem.rows.n_columns))
            limit_order = np.argsort(limits.sum(axis=1), kind="stable")
            centres[limit_order] = unconstrained.cluster_centers_[np.argsort(sizes, kind="stable")]
            centres, stop_reason = self._evolve(centres, effort, seed, progress)

        labels, centres, inertia = self._assign_all_rows(centres, effort, progress)
        if init is not None and are_limits_equal:
            order = match_centres(init, centres, problem.scaling)
            centres, labels = centres[order], np.argsort(order).astype(np.int32)[labels]
        if progress.is_out_of_time():
            stop_reason = "max_time"
        labels = self._block.unlabel_blank_rows(labels)
        history = progress.final_history(inertia)
        return problem.make_result(centres, labels, inertia, stop_reason, history)

    def _evolve(
        self, centres: FloatArray, effort: Effort, seed: int, progress: Progress
    ) -> tuple[FloatArray, str]:
        """Search on weighted means of nearby rows. Return the best centres and the stop reason."""
        k = len(centres)
        effort = effort.scaled(0.6)  # Size limits make each trial solution cost several passes.
        # Stop at half of max_time, and leave the rest for assigning all rows.
        coreset = replace(make_coreset(self._problem, k, effort, seed, progress), time_fraction=0.5)
        # The population evolves on this smaller summary. The coreset only sets the budget.
        summary = _summarise_rows(coreset, n_points=20 * (k + 5), seed=seed)
        weight = summary.values.shape[0] if summary.weights is None else summary.weights.sum()
        seconds = progress.seconds_left(coreset.time_fraction)
        population = core.Population.sized(
            self._for_rust(summary, limit_factor=weight / self._total_weight),
            (k, effort.population_size, seed, centres, seconds, summary.n_threads),
        )
        stop_reason = evolve(population, coreset, k, effort, progress)
        return coreset.best_centres(population), stop_reason

    def _assign_all_rows(
        self, centres: FloatArray, effort: Effort, progress: Progress
    ) -> tuple[Labels, FloatArray, float]:
        """Run size-limited Lloyd iterations on all rows. Return the labels, centres and inertia."""
        rows = self._problem.rows
        # An iteration costs about ten ordinary passes, so run fewer of them on many rows.
        max_iterations = effort.max_lloyd_iterations * min(30_000 / rows.n_rows, 1)
        stop_rule = effort.finish_tolerance, math.ceil(max_iterations)
        result = core.finish_with_size_limits(
            self._for_rust(self._block), centres, stop_rule, progress.seconds_left(), rows.n_threads
        )
        if result is None:
            raise ValueError(
                "No assignment of the weighted rows was found that satisfies the size limits. "
                f"Lower {option_name('size_min')} or raise {option_name('size_max')}."
            )
        labels, flat_centres, inertia = result
        inertia = self._problem.scaling.reported_inertia(inertia)
        return labels, flat_centres.reshape(len(centres), -1), inertia

    def _for_rust(self, block: Block, limit_factor: float = 1.0) -> "core._SizedProblem":
        """Return Rust's arguments for `block`. `limit_factor` fits the size limits to a sample."""
        values = aligned(np.ascontiguousarray(to_dense(block.values)))
        column_factors, cosine = self._problem.scaling.factor, self._problem.encoding.cosine
        return values, block.weights, column_factors, self._limits * limit_factor, cosine


def _summarise_rows(coreset: Coreset, n_points: int, seed: int) -> Block:
    """Replace the rows by the means and weights of `n_points` small clusters, unless they are few.

    Such a summary ranks good solutions much more reliably than a random sample of the same size.
    """
    block = coreset.rows.single_block
    if coreset.rows.n_rows < 2 * n_points:
        return replace(block, values=to_dense(block.values))
    centres = coreset.best_centres(coreset.initial_population(n_points, size=1, seed=seed))
    problem = coreset.problem.with_rows(block.values, block.weights)
    totals = problem.assign(centres, with_means=True).totals
    return replace(block, values=totals.means, weights=totals.weights)


def _limit_per_cluster(name: str, value: ArrayLike, k: int) -> FloatArray:
    """Validate the option `size_min` or `size_max`, and broadcast it to shape (k,)."""
    name = option_name(name)
    limits: FloatArray = native_array(name, value)
    if limits.size != 1 and limits.shape != (k,):
        raise ValueError(
            f"{name} must be one number, or one for each of the {k} clusters, "
            f"but it has {limits.size} numbers."
        )
    if not (limits >= 0).all():
        raise ValueError(f"{name} must be at least 0, but contains {limits.min():g}.")
    return np.broadcast_to(limits.ravel(), k)


def _feasible_limits(
    low: FloatArray, high: FloatArray, weights: FloatArray | None, total_weight: float
) -> FloatArray:
    """Return (minimum, maximum) sizes of shape (k, 2). Reject clearly infeasible limits."""
    size_min, size_max = option_name("size_min"), option_name("size_max")
    weights = np.ones(1) if weights is None else weights
    if (low > high).any():
        cluster = (low > high).argmax()
        where = "" if (low > high).all() else f" for cluster {cluster}"
        raise ValueError(
            f"{size_min} ({low[cluster]:,.10g}) is above {size_max} ({high[cluster]:,.10g}){where}."
        )
    if not (weights % 1).any():  # With integer weights, every size is an integer.
        low, high = np.ceil(low), np.floor(high)
    if (low > high).any():
        raise ValueError(
            f"No integer lies between {size_min} and {size_max}, so no cluster size satisfies "
            "both. Give each as a number of rows or a total weight, not as a fraction of the data."
        )
    clusters, amount = counted(len(low), "cluster"), "{:,.10g} rows"
    if not np.isin(weights, (0, 1)).all():
        amount = "a total weight of {:,.10g}"
        available = f"the total weight of the rows is {total_weight:,.10g}"
    elif weights.all():
        available = f"there are {total_weight:,.10g} rows"
    else:
        available = f"there are {total_weight:,.10g} rows with data and a non-zero weight"
    if low.sum() > total_weight * (1 + _WEIGHT_TOLERANCE):
        raise ValueError(
            f"With this {size_min}, {clusters} would need at least {amount.format(low.sum())}, "
            f"but {available}. Lower the limit."
        )
    if high.sum() < total_weight * (1 - _WEIGHT_TOLERANCE):
        raise ValueError(
            f"With this {size_max}, {clusters} could hold at most {amount.format(high.sum())}, "
            f"but {available}. Raise the limit, or use more clusters."
        )
    if weights.max() > high.max():
        raise ValueError(
            f"One row has a weight of {weights.max():,.10g}, which is more than {size_max} allows "
            "for any cluster. Raise the limit."
        )
    return np.column_stack([low, np.minimum(high, total_weight)])
