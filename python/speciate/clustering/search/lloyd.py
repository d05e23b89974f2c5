"""The final Lloyd iterations, which refine the search's centres on all the rows."""

import math

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.kmeans.assignment import Assignment, ClusterTotals
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.effort import Effort

# Lloyd steps keep their direction for many iterations. Over-relaxation (stepping past the mean)
# with Nesterov momentum needs about a quarter as many.
_OVER_RELAXATION = 1.3
_MOMENTUM = 0.85
_MAX_RESEEDING_ROUNDS = 100


def refine_centres(
    problem: Problem, centres: FloatArray, k: int, effort: Effort, progress: Progress
) -> Assignment:
    """Run Lloyd iterations from `centres`, reseed empty clusters, and return the assignment."""
    if len(centres) < k:
        # Pad with copies of the last centre. They lose every tie, so they start as empty clusters.
        centres = centres[np.minimum(np.arange(k), len(centres) - 1)]
    final = _accelerated_lloyd(problem, centres, effort, progress)
    for _ in range(_MAX_RESEEDING_ROUNDS):
        if not _can_reseed_empty(final.totals):
            break
        final = problem.assign(_reseed_empty(problem, final.centres.points, final.totals))
    return final


def _accelerated_lloyd(
    problem: Problem, centres: FloatArray, effort: Effort, progress: Progress
) -> Assignment:
    """Run Lloyd iterations with momentum, and return the assignment to the best centres found.

    If an accelerated step gains too little, the momentum is reset and a plain Lloyd step follows
    from the best means so far. The iterations converge when a plain step gains too little.
    """
    tolerance = effort.finish_tolerance if progress.max_time is None else 1e-9
    best_means, best_inertia = centres, math.inf
    previous_target = None
    n_passes, pass_seconds = 0, 0.0
    while _can_run_pass(n_passes, pass_seconds, effort, progress):
        start_time = progress.elapsed()
        assignment = problem.assign(centres, with_means=True)
        totals = assignment.totals
        pass_seconds = progress.elapsed() - start_time
        n_passes += 1
        if _can_reseed_empty(totals):
            best_means = centres = _reseed_empty(problem, totals.means, totals)
            best_inertia, previous_target = math.inf, None
            continue

        # Moving the centres to their means lowers the inertia by sum(weight * step^2).
        steps = totals.means - assignment.centres.points
        scaled = steps * problem.scaling.factor
        update_gain = float(np.einsum("ij,ij,ij->", totals.cell_weights, scaled, scaled))
        inertia = max(assignment.inertia - update_gain, 0.0)
        gain = best_inertia - inertia
        was_plain_step = centres is best_means
        if gain > 0:
            best_means, best_inertia = totals.means, inertia
            progress.update_bar(problem.scaling.reported_inertia(inertia), fraction_done=1)

        is_near_means = was_plain_step and n_passes > 1 and update_gain <= tolerance / 3 * inertia
        if progress.is_out_of_time() or is_near_means:
            return assignment
        has_stalled = gain <= tolerance * inertia
        if was_plain_step and (has_stalled or update_gain <= 1e-3 * tolerance * inertia):
            break
        # The first step corrects the coreset's error, so its direction does not predict the next.
        if n_passes == 1 or has_stalled:
            centres, previous_target = best_means, None
        else:
            # centres = target + momentum * (target - previous_target). This works in place,
            # because centres with many columns can take hundreds of megabytes.
            steps *= _OVER_RELAXATION
            centres = target = np.add(steps, assignment.centres.points, out=steps)
            if previous_target is not None:
                centres = target - previous_target
                centres *= _MOMENTUM
                centres += target
            previous_target = target
        del assignment  # Free its centres before the next pass.
    return problem.assign(best_means)


def _can_run_pass(n_passes: int, pass_seconds: float, effort: Effort, progress: Progress) -> bool:
    """Say whether another Lloyd iteration fits in the time limit or, without one, the budget."""
    seconds_left = progress.seconds_left()
    if seconds_left is None:
        return n_passes < effort.max_lloyd_iterations
    return seconds_left > 1.5 * pass_seconds  # the last pass's duration, with a margin


def _can_reseed_empty(totals: ClusterTotals) -> bool:
    """Say whether a cluster is empty while some row does not lie exactly on its centre."""
    return not totals.weights.all() and bool(totals.farthest_distance.any())


def _reseed_empty(problem: Problem, centres: FloatArray, totals: ClusterTotals) -> FloatArray:
    """Move each empty cluster's centre to the farthest row of another cluster, farthest first."""
    empty = np.flatnonzero(totals.weights == 0)
    donors = np.argsort(-totals.farthest_distance, kind="stable")[: len(empty)]
    donors = donors[totals.farthest_distance[donors] > 0]
    centres = centres.copy()
    rows = problem.rows.take(totals.farthest_row[donors].astype(np.intp))
    # A missing value in such a row is taken from the centre of the row's cluster.
    centres[empty[: len(donors)]] = np.where(np.isnan(rows), centres[donors], rows)
    return centres
