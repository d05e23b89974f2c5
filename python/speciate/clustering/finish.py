"""Lloyd's method on all the rows, in their own precision, from the centres that the search found."""

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.centres import Centres, Totals
from speciate.clustering.effort import Effort
from speciate.clustering.problem import Problem
from speciate.clustering.progress import Progress

# Going past the mean (Drezner's over-relaxation) saves about half of the passes. Any factor
# under 2 still lowers the inertia.
_OVERSHOOT = 1.7


def finish(
    problem: Problem, points: FloatArray, k: int, effort: Effort, progress: Progress
) -> tuple[Centres, Totals]:
    """Return the final centres and their totals. No cluster is left empty that could be filled."""
    # Copies of a centre lose every tie, so they stay empty until there is a row to give them.
    centres = problem.centres(points[np.minimum(np.arange(k), len(points) - 1)])
    last = progress.is_late()
    passes = 0
    while True:
        began = progress.elapsed()
        totals = centres.totals(problem.rows, with_means=not last)
        passes += 1
        inertia = float(totals.inertia.sum())
        progress.show(problem.scaling.inertia(inertia), 1.0)
        if not totals.weights.all() and totals.farthest_distance.any() and passes < 1000:
            centres = _refilled(problem, centres, totals)
            continue
        if last or inertia == 0 or progress.is_late():
            return centres, totals
        steps = totals.means - centres.points
        gain = float(totals.weights @ np.square(steps * problem.scaling.factor).sum(axis=1))
        remaining = progress.remaining()
        if remaining is None:
            last = gain <= effort.finish_tolerance * inertia or passes + 1 >= effort.finish_passes
        else:
            last = gain <= 1e-9 * inertia or remaining < 2 * (progress.elapsed() - began)
        plain = last or passes == 1
        centres = problem.centres(totals.means if plain else centres.points + _OVERSHOOT * steps)


def _refilled(problem: Problem, centres: Centres, totals: Totals) -> Centres:
    """Move the centres of empty clusters onto the rows that are farthest from theirs."""
    empty = np.flatnonzero(totals.weights == 0)
    donors = np.argsort(-totals.farthest_distance, kind="stable")[: len(empty)]
    donors = donors[totals.farthest_distance[donors] > 0]
    points = centres.points.copy()
    points[empty[: len(donors)]] = problem.rows.take(totals.farthest_row[donors].astype(np.intp))
    return problem.centres(points)
