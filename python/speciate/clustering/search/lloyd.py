"""Lloyd's method on all the rows, in their own precision, from the centres that were found."""

import math

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.kmeans.assignment import Assignment, ClusterTotals
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort

# Lloyd's steps keep their direction for many passes. Going past the mean, with Nesterov's
# momentum, gets as far in about a quarter as many.
_OVERSHOOT = 1.3
_MOMENTUM = 0.85
_MAX_REFILLS = 100


def finish(
    problem: Problem, points: FloatArray, k: int, effort: Effort, progress: Progress
) -> Assignment:
    """Return the final assignment. No cluster is left empty that could be filled."""
    if len(points) < k:
        # Copies of a centre lose every tie, so they stay empty until there is a row to give them.
        points = points[np.minimum(np.arange(k), len(points) - 1)]
    final = _descend(problem, points, effort, progress)
    for _ in range(_MAX_REFILLS):
        if not _can_refill(final.totals):
            break
        final = problem.assign(_refilled(problem, final.centres.points, final.totals))
    return final


def _descend(
    problem: Problem, points: FloatArray, effort: Effort, progress: Progress
) -> Assignment:
    """Return the means of the best partition that the passes come upon."""
    share = effort.finish_tolerance if progress.max_time is None else 1e-9
    best, least, last_target = points, math.inf, None
    pass_seconds, passes = 0.0, 0
    while _has_room(passes, pass_seconds, effort, progress):
        began = progress.elapsed()
        assignment = problem.assign(points, with_means=True)
        _, centres, totals = assignment
        pass_seconds, passes = progress.elapsed() - began, passes + 1
        if _can_refill(totals):
            best = points = _refilled(problem, totals.means, totals)
            least, last_target = math.inf, None
            continue
        steps = totals.means - centres.points
        scaled = steps * problem.scaling.factor
        lag = float(np.einsum("ij,ij,ij->", totals.cell_weights, scaled, scaled))
        inertia = max(assignment.inertia - lag, 0.0)
        gain, plain = least - inertia, points is best
        if gain > 0:
            best, least = totals.means, inertia
            progress.show(problem.scaling.inertia(inertia), 1.0)
        if progress.is_late() or (plain and passes > 1 and lag <= share / 3 * inertia):
            return assignment
        if plain and (gain <= share * inertia or lag <= 1e-3 * share * inertia):
            break
        # The first step undoes the coreset's error, so its direction says nothing of the next.
        if passes == 1 or gain <= share * inertia:
            points, last_target = best, None
        else:
            # In place, since wide centres take hundreds of megabytes.
            steps *= _OVERSHOOT
            points = target = np.add(steps, centres.points, out=steps)
            if last_target is not None:
                points = target - last_target
                points *= _MOMENTUM
                points += target
            last_target = target
        del assignment, centres  # freed before the next pass, for the same reason
    return problem.assign(best)


def _has_room(passes: int, pass_seconds: float, effort: Effort, progress: Progress) -> bool:
    remaining = progress.remaining()
    return passes < effort.finish_passes if remaining is None else remaining > 1.5 * pass_seconds


def _can_refill(totals: ClusterTotals) -> bool:
    return not totals.weights.all() and bool(totals.farthest_distance.any())


def _refilled(problem: Problem, points: FloatArray, totals: ClusterTotals) -> FloatArray:
    """Move the centres of empty clusters onto the rows that are farthest from theirs."""
    empty = np.flatnonzero(totals.weights == 0)
    donors = np.argsort(-totals.farthest_distance, kind="stable")[: len(empty)]
    donors = donors[totals.farthest_distance[donors] > 0]
    points = points.copy()
    rows = problem.rows.take(totals.farthest_row[donors].astype(np.intp))
    points[empty[: len(donors)]] = np.where(np.isnan(rows), points[donors], rows)
    return points
