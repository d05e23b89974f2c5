"""The generation loop of the memetic search, and the rule that ends it."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from speciate._core.clustering import Population
from speciate._population import population_limit
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset
from speciate.clustering.search.effort import Effort

# Work is counted in rough processor cycles. A shorter generation would not pay for waking the
# threads, and a longer one would leave the progress bar standing.
_MIN_WORK = 250_000
_MAX_WORK = 300_000_000
# Small k has few clusters but no fewer ways to go wrong.
_EXTRA_CLUSTERS = 8
_MORE_WIDE_CHILDREN = 20


class _Budget(NamedTuple):
    """When a search ends. It has stalled once its latest children gain less than `stall`."""

    min_children: float
    max_children: float
    min_work: float
    max_work: float
    stall: float
    latest: Callable[[int], int]
    """How many of all the children count as the latest."""

    @classmethod
    def of(cls, coreset: Coreset, k: int, effort: Effort) -> "_Budget":
        clusters, rows = k + _EXTRA_CLUSTERS, coreset.problem.rows
        passes = effort.max_passes * rows.n_rows * clusters * (rows.n_columns + 4) / 16
        # On large data the passes over all rows cost more than a longer search would.
        work = max(effort.min_work, passes / 2 * coreset.is_sample), max(effort.max_work, passes)
        children = effort.children * clusters, effort.max_children * clusters
        return cls(*children, *work, effort.stall, lambda count: (count + 1) // 2)

    @classmethod
    def of_wide(cls, coreset: Coreset, effort: Effort) -> "_Budget":
        # Sparse rows share few columns, so a start says less of them; their children cost less.
        children = effort.wide_children * (3 if coreset.rows.sparse else 1)
        return cls(
            children, children + _MORE_WIDE_CHILDREN, 0, math.inf, effort.wide_stall, lambda _: 1
        )


def evolve(
    population: Population, coreset: Coreset, k: int, effort: Effort, progress: Progress
) -> str:
    """Breed generations until the effort or the time is spent. Return the reason for stopping."""
    size, clusters = effort.population_size, k + _EXTRA_CLUSTERS
    min_children, max_children, min_work, max_work, stall, latest = (
        _Budget.of_wide(coreset, effort) if population.is_wide else _Budget.of(coreset, k, effort)
    )
    start_work = population.spent()[1]
    made: list[int] = []
    inertias: list[float] = []
    while True:
        children, work = population.spent()
        work -= start_work
        made.append(children)
        inertias.append(population.best_inertia())
        done = max(children / max_children, work / max_work)
        progress.record(size, coreset.problem.scaling.inertia(inertias[-1]), done)
        if k == 1 or k >= population.n_points() or inertias[-1] == 0:
            return "optimal"
        earlier = inertias[max(bisect_right(made, children - latest(children)) - 1, 0)]
        fruitless = inertias[0] <= (1 + 1e-4) * inertias[-1]
        enough = children >= min_children and work >= (effort.min_work if fruitless else min_work)
        stalled = enough and earlier <= (1 + stall) * inertias[-1]
        seconds = progress.remaining(coreset.time_share)
        if seconds is None:
            if stalled or done >= 1:
                return "converged" if stalled else "budget"
        elif seconds <= 0:
            return "max_time"
        elif stalled:
            # Time that is left goes to new members: more of them up to P_max, then for the worst.
            size = min(2 * size, population_limit(effort.population_size))
            population.renew((size + 1) // 2, size, seconds)
            min_children = 2 * children
        per_child = work / children if children else start_work / size / clusters
        wanted = min(max(min_children / 4, children / 5) * per_child, max_work / 4) / size
        allowance = int(min(max(wanted, _MIN_WORK), _MAX_WORK))
        population.breed(allowance, progress.remaining(coreset.time_share))
