"""The generation loop of the memetic search, and the rule that ends it."""

from bisect import bisect_right
from typing import Any

from speciate._validation import FloatArray
from speciate.clustering.effort import Effort
from speciate.clustering.progress import Progress
from speciate.clustering.summary import Summary

# Work is counted in rough processor cycles. A shorter generation would not pay for waking the
# threads, and a longer one would leave the progress bar standing.
_MIN_WORK = 250_000
_MAX_WORK = 300_000_000
# Small k has few clusters but no fewer ways to go wrong.
_EXTRA_CLUSTERS = 8
# The share of `max_time` for the search when passes over all rows are still to come.
_SHARE_BEFORE_FINISH = 0.6


def evolve(
    summary: Summary, k: int, effort: Effort, seed: int, progress: Progress, init: Any = None
) -> tuple[FloatArray, str]:
    """Return the best centres, in the user's units, and the reason for stopping."""
    share = 1.0 if summary.complete else _SHARE_BEFORE_FINISH
    size = effort.population_size
    population = summary.start(k, size, seed, init, progress.remaining(share))
    clusters = k + _EXTRA_CLUSTERS
    min_children, max_children = effort.children * clusters, effort.max_children * clusters
    plain_pass = population.n_points() * clusters * (summary.values.shape[1] + 4) / 16
    max_work = max(effort.max_passes * plain_pass, 2 * size * _MIN_WORK)
    start_work = population.effort()[1]
    made: list[int] = []
    inertias: list[float] = []
    while True:
        children, work = population.effort()
        made.append(children)
        inertias.append(summary.problem.scaling.inertia(population.best_inertia()))
        progress.record(size, inertias[-1], max(children / max_children, work / max_work))
        halfway = inertias[max(bisect_right(made, children // 2) - 1, 0)]
        stalled = children >= min_children and halfway <= (1 + effort.stall) * inertias[-1]
        if k == 1 or population.best_inertia() == 0:
            return summary.best_centres(population), "optimal"
        if progress.max_time is not None:
            if progress.is_late(share):
                return summary.best_centres(population), "max_time"
        elif stalled or children >= max_children or work >= max_work:
            return summary.best_centres(population), "converged" if stalled else "budget"
        per_child = (work - start_work) / children if children else start_work / size / clusters
        wanted = min(max(min_children / 4, children / 5) * per_child, max_work / 4) / size
        population.breed(int(min(max(wanted, _MIN_WORK), _MAX_WORK)), progress.remaining(share))
