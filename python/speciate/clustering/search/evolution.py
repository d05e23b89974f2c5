"""The generation loop of the memetic search, and its stopping rule."""

import math
from bisect import bisect_right
from typing import NamedTuple

from speciate._core.clustering import Population
from speciate._population import population_limit
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset
from speciate.clustering.search.effort import Effort

# The work of one member in one generation, in approximate processor cycles. Less work would not
# be worth waking the threads, and more would make the progress bar stand still.
_MIN_GENERATION_WORK = 250_000
_MAX_GENERATION_WORK = 300_000_000
_EXTRA_CLUSTERS = 8  # Budgets grow with k plus this, because even a small k has many local optima.


class _Budget(NamedTuple):
    """The limits of one search. Work is in approximate processor cycles."""

    min_children: float
    max_children: float
    min_gain: float  # converged if the recent children lower the inertia by under this fraction
    min_work: float = 0
    max_work: float = math.inf


def _make_budget(coreset: Coreset, k: int, effort: Effort, is_wide: bool) -> _Budget:
    """Return the limits on the children (trial solutions) and the work (CPU cycles) of a search."""
    if is_wide:  # The search for many columns has no limit on its work.
        # Sparse rows get more children: their initial centres are worse, and children are cheaper.
        min_children = effort.wide_min_children * (3 if coreset.rows.is_sparse else 1)
        return _Budget(min_children, max_children=min_children + 20, min_gain=effort.wide_min_gain)
    padded_k, rows = k + _EXTRA_CLUSTERS, coreset.problem.rows  # A small k needs a search too.
    min_children = effort.min_children_per_cluster * padded_k
    max_children = effort.max_children_per_cluster * padded_k
    # A pass assigns every row. One distance costs about (n_columns + 4) / 16 cycles.
    work_of_passes = effort.max_passes * rows.n_rows * padded_k * (rows.n_columns + 4) / 16
    # On large data, a longer search is cheap compared with the final passes over all rows.
    is_sample = coreset.rows.n_rows < rows.n_rows
    min_work = max(effort.min_work, work_of_passes / 2) if is_sample else effort.min_work
    max_work = max(effort.max_work, work_of_passes)
    return _Budget(min_children, max_children, effort.min_gain, min_work, max_work)


def evolve(
    population: Population, coreset: Coreset, k: int, effort: Effort, progress: Progress
) -> str:
    """Breed generations until convergence or the end of the budget. Return the stop reason.

    The budget counts children (trial solutions) and work (estimated CPU cycles). A time limit
    replaces its maximum. `is_wide` marks the search for many columns: one child per generation.
    """
    is_wide, size = population.is_wide, effort.population_size
    budget = _make_budget(coreset, k, effort, is_wide)
    _, initial_work = population.effort()
    child_counts: list[int] = []  # cumulative, for each generation
    inertias: list[float] = []
    while True:
        n_children, work = population.effort()
        work -= initial_work
        inertia = population.best_inertia()
        child_counts.append(n_children)
        inertias.append(inertia)
        budget_used = max(n_children / budget.max_children, work / budget.max_work)
        reported_inertia = coreset.problem.scaling.reported_inertia(inertia)
        progress.record_generation(size, reported_inertia, budget_used)
        if k == 1 or k >= population.n_points() or inertia == 0:
            return "optimal"

        # Compare with the inertia before the last child (wide) or the last half of the children.
        n_recent = 1 if is_wide else (n_children + 1) // 2
        earlier_inertia = inertias[max(bisect_right(child_counts, n_children - n_recent) - 1, 0)]
        has_never_improved = inertias[0] <= (1 + 1e-4) * inertia
        min_work = effort.min_work if has_never_improved else budget.min_work
        has_done_minimum = n_children >= budget.min_children and work >= min_work
        has_converged = has_done_minimum and earlier_inertia <= (1 + budget.min_gain) * inertia

        seconds_left = progress.seconds_left(coreset.time_fraction)
        if seconds_left is None:
            if has_converged or budget_used >= 1:
                return "converged" if has_converged else "budget"
        elif seconds_left <= 0:
            return "max_time"
        elif has_converged:
            # Use the remaining time: double the population up to its limit, with half of it new.
            size = min(2 * size, population_limit(effort.population_size))
            population.renew((size + 1) // 2, size, seconds_left)  # (number kept, new size, time)
            budget = budget._replace(min_children=2 * n_children)

        if n_children:
            work_per_child = work / n_children
        else:
            work_per_child = initial_work / size / (k + _EXTRA_CLUSTERS)
        # The next generation adds about 20% more children.
        n_new_children = max(budget.min_children / 4, n_children / 5)
        member_work = min(n_new_children * work_per_child, budget.max_work / 4) / size
        member_work = min(max(member_work, _MIN_GENERATION_WORK), _MAX_GENERATION_WORK)
        population.breed(int(member_work), progress.seconds_left(coreset.time_fraction))
