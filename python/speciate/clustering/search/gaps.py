"""The search on rows with gaps (k-POD: Chi, Chi and Baraniuk, 2016).

The population sees rows whose gaps are filled, at first by a guess. Filled from their
own centres, the rows have the inertia of their observed cells, and any other centres have a higher
one than they deserve. So whatever a search gains on those rows is a true gain.
"""

from dataclasses import replace

from speciate._validation import FloatArray
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import Coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.evolution import evolve
from speciate.clustering.search.lloyd import finish

_SHARE_OF_EFFORT = 0.25


def refill_and_search(
    coreset: Coreset, points: FloatArray, k: int, effort: Effort, progress: Progress
) -> FloatArray:
    """Return centres that fit the coreset's observed cells at least as well as `points`."""
    problem, part = coreset.own_problem(), effort.scaled(_SHARE_OF_EFFORT)
    rough = replace(effort, finish_tolerance=max(effort.finish_tolerance, 3e-4))
    best = finish(problem, points, k, rough, Progress())
    for seed in range(effort.refills):
        if progress.is_late(coreset.time_share):
            break
        points = best.centres.points
        refilled = coreset.refilled(points[best.labels()], k)
        population = refilled.start(k, effort.population_size, seed, points, progress.remaining())
        evolve(population, refilled, k, part, Progress())
        found = finish(problem, refilled.best_centres(population), k, rough, Progress())
        gain = 1 - found.inertia / (best.inertia or 1)
        best = found if gain > 0 else best
        if gain < effort.stall:
            break
    return best.centres.points
