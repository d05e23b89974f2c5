"""Building the result of a search: its best point or front, its verdict, and its history."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._messages import counted, option
from speciate._validation import FloatArray
from speciate.optimization.fits.report import Evidence, report_fit
from speciate.optimization.front import find_nondominated
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.history import Evaluation, History
from speciate.optimization.methods.base import Basin, Search, Setup
from speciate.optimization.methods.convergence import normal_quantile
from speciate.optimization.notes import (
    describe_active_constraints,
    describe_convergence,
    describe_feasible_boundary,
    describe_nearby_failures,
    describe_nonconvergence,
    describe_ties,
    describe_violations,
    find_parameters_without_effect,
)
from speciate.optimization.options import start_point_name
from speciate.optimization.provenance import Provenance
from speciate.optimization.space import Row, Space
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

EQUAL_RTOL = 1e-6  # Two values count as equal if their relative difference is below this.
BOUND_STDERR_FRACTION = 1e-3  # A parameter within this many standard errors of a bound is on it.


class _Point(NamedTuple):
    """An evaluated point. With noise, `outcome` holds its estimated means."""

    archive_index: int
    row: Row
    outcome: Observation
    errors: list[float]  # The standard error of each objective's mean.
    is_feasible: bool


def build_summary(history: History, nit: int) -> "Result":
    """Return a result with only the best point (or front) and counts. `nit` counts generations."""
    counts = {"nfev": len(history.evaluations), "nfail": history.n_failures, "nit": nit}
    counts["feasible"] = history.best is not None
    if history.kind is Kind.OBJECTIVES:
        front = [history.evaluations[index] for index in history.front]
        return _new_result(_front_fields(history, front) | counts)
    best = history.best or history.least_infeasible
    if best is None:
        return _new_result(_point_fields(history, None, Observation(value=math.nan)) | counts)
    return _new_result(_point_fields(history, best.row, best.outcome) | counts)


def describe_stop(setup: Setup, search: Search, reason: StopReason | None) -> str:
    """Say why the search has stopped, or that it has not stopped."""
    options = setup.options
    tolerances = " and ".join(
        f"{name} = {value:g}"
        for name, value in (("tol", options.tol), ("rtol", options.rtol))
        if value is not None
    )
    match reason:
        case StopReason.TOL if setup.history.kind is Kind.OBJECTIVES:
            return f"Converged: the Pareto front has stopped moving by more than {tolerances}."
        case StopReason.TOL if search.status().is_on_plateau:
            return "The search stopped because many evaluations found no better value."
        case StopReason.TOL:
            better = "better on average" if setup.history.archive.is_noisy() else "better"
            return (
                f"Converged locally: with {100 * options.confidence:.10g}% confidence, no nearby "
                f"point is {better} by more than {tolerances}."
            )
        case StopReason.MAX_GENERATIONS:
            return f"Reached the limit of max_generations = {len(search.generations):,}."
        case StopReason.EXHAUSTED:
            return "The search stopped because it has evaluated every feasible point."
        case StopReason.NO_POINT_FOUND:
            return (
                "The search stopped because it found no new point that satisfies the constraints, "
                "although some may exist. Check whether the constraints are too tight."
            )
    return "The search can continue."


def build_result(setup: Setup, search: Search, reason: StopReason | None, message: str) -> "Result":
    """Build the full result that `Optimizer.result` documents. Notes are added to `message`."""
    history = setup.history
    result = build_summary(history, len(search.generations))
    result.update(success=False, converged=False, stop_reason=reason.value if reason else None)
    result.update(minima=[], at_bounds=[], history=history.columns(search.generations))
    if history.archive.is_noisy():
        result.update(fun_error=math.nan)
    if history.kind is Kind.RESIDUALS:
        result.update(stderr=None, covariance=None, correlation=None)
        result.update(jac=None, sensitivity=None, autocorrelation=None)
        result.update(statistics=None, holdout_statistics=None, posterior=None)
    estimates = _estimate_means(setup, search)
    if estimates:
        result.update(feasible=any(point.is_feasible for point in estimates))

    if result.feasible and history.kind is Kind.OBJECTIVES:
        notes = _assess_front(result, history, estimates, reason)
    elif result.feasible:
        notes = _assess_best_point(result, setup, search, estimates, reason)
    elif history.best is not None:  # Only noise made a point seem feasible.
        notes = [_describe_uncertain_feasibility(result, setup, estimates)]
    elif history.least_infeasible is not None:
        notes = [describe_violations(history.least_infeasible.outcome)]
    else:
        notes = ["No evaluation has succeeded."]
    if result.feasible:
        most_failed = 2 * result.nfail > result.nfev
        is_unreliable = most_failed and not result.converged
        result.update(success=not is_unreliable and reason is not StopReason.NO_POINT_FOUND)
        if most_failed:
            notes.insert(0, f"Most evaluations failed: {result.nfail:,} of {result.nfev:,}.")
    if history.archive.is_noisy() and not setup.options.noisy:
        notes.insert(
            0,
            "The objective is noisy: one point gave two different results. The values reported "
            f"are therefore estimated means. Set {option('noisy', True)} to plan for the noise "
            "from the start.",
        )
    result.__dict__["_provenance"] = provenance = Provenance.of(setup.options, setup.seed)
    if setup.constraints and history.kind is not Kind.OBJECTIVES and result.x is not None:
        provenance.margins = setup.constraints.margins(history.space.parse_point(result.x)).tolist()
    note = " ".join(filter(None, notes))
    result.update(note=note, message=f"{message} {note}".strip())
    return result


def _estimate_means(setup: Setup, search: Search) -> list[_Point]:
    """With noise, return the point with the best mean, or the candidates for the front."""
    history = setup.history
    if history.best is None or not history.archive.is_noisy():
        return []
    centres = search.centres(history.archive.best() or 0)
    found = history.archive.estimate_means(centres, normal_quantile(setup.options.confidence))
    points = []
    for index, means, errors, residuals, margins, violation in found:
        row = history.archived[index]
        outcome = replace(history.by_row[row].outcome, value=means[0])
        outcome.constraints = np.array(margins)
        if history.kind is Kind.RESIDUALS:
            outcome = history.scoring.with_residuals(outcome, np.array(residuals))
        if history.kind is Kind.OBJECTIVES:
            outcome.objectives = np.array(means)
        points.append(_Point(index, row, outcome, errors, is_feasible=violation == 0))
    return points


def _describe_uncertain_feasibility(result: "Result", setup: Setup, estimates: list[_Point]) -> str:
    """Put the point that is nearest to feasible in the mean into `result`, and return a note."""
    history = setup.history
    if history.kind is Kind.OBJECTIVES:
        result.update(_front_fields(history, []))
        result.history["front"][:] = False
    else:
        point = estimates[0]
        result.update(_point_fields(history, point.row, point.outcome), fun_error=point.errors[0])
    return (
        f"No point is feasible in the mean with {100 * setup.options.confidence:.10g}% confidence, "
        "although some evaluations satisfied the noisy constraints. More evaluations may help."
    )


def _assess_front(
    result: "Result", history: History, estimates: list[_Point], reason: StopReason | None
) -> list[str]:
    """Set `converged` in `result` and, with noise, the front of the means. Return the notes."""
    if estimates:
        feasible = [point for point in estimates if point.is_feasible]
        objectives = np.array([point.outcome.objectives for point in feasible])
        front = [feasible[index] for index in find_nondominated(objectives)]
        errors = np.array([point.errors for point in front])
        result.update(_front_fields(history, front), fun_error=errors)
        chosen = [history.by_row[point.row] for point in front]
        identities = set(map(id, chosen))  # A point may have been evaluated several times.
        result.history["front"][:] = [id(entry) in identities for entry in history.listed]
    result.update(converged=reason in (StopReason.TOL, StopReason.EXHAUSTED))
    notes = [f"The Pareto front has {counted(len(result.fun), 'point')}."]
    if reason is not StopReason.EXHAUSTED:  # EXHAUSTED: every feasible point was evaluated.
        notes.append("The front may be only locally optimal: another seed may improve it.")
    return notes


def _assess_best_point(
    result: "Result",
    setup: Setup,
    search: Search,
    estimates: list[_Point],
    reason: StopReason | None,
) -> list[str]:
    """Set `converged`, `minima`, `at_bounds` and a fit's fields in `result`. Return the notes."""
    history, space = setup.history, setup.history.space
    if estimates:
        index, row, outcome, errors, _ = estimates[0]
        result.update(_point_fields(history, row, outcome), fun_error=errors[0])
    else:
        assert history.best is not None
        index = history.archive.best() or 0  # After `load_journal`, the archive may be empty.
        row, outcome = history.best.row, history.best.outcome
    status, basins = search.status(), search.minima(index)
    is_minimum = status.is_minimum or reason is StopReason.EXHAUSTED
    meets_tolerance = reason is StopReason.TOL and not status.is_on_plateau
    converged = is_minimum or meets_tolerance
    far_axes, diverged_axes = search.far_and_diverged_axes(index)
    stderr = np.full(len(row), math.nan)
    fit_notes = []
    is_fit = history.kind is Kind.RESIDUALS
    if is_fit:
        evidence = Evidence(search.jacobian(), far_axes, diverged_axes, is_minimum, meets_tolerance)
        fit = report_fit(history, index, outcome, evidence)
        result.update(fit.fields)
        converged = converged or fit.has_converged
        fit_notes, stderr, diverged_axes = fit.notes, fit.stderr, fit.diverged_axes
    converged = converged and not diverged_axes

    # Values up to `tie_value` equal the best. Near 0, the tolerance is relative to their spread.
    spread = float(np.nanquantile(result.history["value"], 0.9) - outcome.value)
    tie_value = outcome.value + EQUAL_RTOL * max(abs(outcome.value), EQUAL_RTOL * spread)
    n_descents = basins[0].n_descents if basins else 0
    others = _find_other_minima(history, search, basins)
    n_tied = sum(other.fun <= tie_value for other in others)
    if is_fit and np.isinf(stderr).any():
        # An undetermined parameter gives a flat valley. All its points are the same minimum.
        valley_cost = max(tie_value, outcome.value + fit.cost_resolution)
        n_descents += sum(other.n_descents for other in others if other.fun <= valley_cost)
        others = [other for other in others if other.fun > valley_cost]
        n_tied = 0
    minima = [build_minimum(space, row, outcome.value, is_fit, n_descents), *others]
    without_effect = []
    if not (is_fit or estimates):  # A fit's standard errors show this, and noise hides it.
        without_effect = find_parameters_without_effect(history, tie_value)
    sides = _find_active_bounds(history, row, tie_value, stderr)
    sides = {index: side for index, side in sides.items() if index not in without_effect}
    at_bounds = [space.names[parameter] for parameter in sides] if space.names else list(sides)
    result.update(converged=converged, minima=minima, at_bounds=at_bounds)

    suggest_rounding = not (converged or diverged_axes or np.isinf(stderr).any())
    notes = []
    if diverged_axes:
        names = [space.label(i) for i, axis in space.free_reals.items() if axis in diverged_axes]
        notes.append(
            f"Not converged: {', '.join(names)} moved far from {start_point_name()}, into a region "
            "where the objective seems to be flat. Start closer to the solution and avoid start "
            "values of zero, or use tighter bounds."
        )
    elif not converged:
        notes.append(describe_nonconvergence(status))
    elif reason not in (StopReason.TOL, StopReason.EXHAUSTED):  # `describe_stop` covers these.
        n_searches = sum(basin.n_descents for basin in basins)
        notes.append(describe_convergence(len(minima), n_descents, n_searches))
    if n_tied:
        notes.append(f"{n_tied + 1} optima are equally good, and may lie in one flat valley.")
    if not converged:
        notes.append(describe_nearby_failures(history, row))
    return [
        *notes,
        *(f"{space.label(parameter)} is on its {side} bound." for parameter, side in sides.items()),
        describe_feasible_boundary(setup.constraints, history, row),
        describe_active_constraints(history, outcome),
        describe_ties(history, outcome.value, without_effect, suggest_rounding),
        *fit_notes,
    ]


def _find_other_minima(history: History, search: Search, basins: list[Basin]) -> list["Result"]:
    """Return the entries of `minima` for the confirmed local minima other than the best."""
    if history.archive.is_noisy():  # Two searches in one basin can end far apart.
        return []
    minima = []
    for index, is_minimum, n_descents in basins[1:]:
        # A point that moved far from the start into a flat region is not a true minimum.
        if is_minimum and not search.far_and_diverged_axes(index)[1]:
            row, is_fit = history.archived[index], history.kind is Kind.RESIDUALS
            value = history.by_row[row].outcome.value
            minima.append(build_minimum(history.space, row, value, is_fit, n_descents))
    return minima


def _find_active_bounds(
    history: History, row: Row, tie_value: float, stderr: FloatArray
) -> dict[int, str]:
    """Map the index of each parameter of the best point `row` that is on a bound to that side.

    The side is "lower" or "upper". A parameter very near a bound counts too, if the distance is
    negligible beside its standard error, or if a feasible point on that bound is as good as the
    best, which means that its objective is at most `tie_value`.
    """
    tolerances = np.where(np.isfinite(stderr), BOUND_STDERR_FRACTION * stderr, 0)
    sides = history.space.active_bounds(row, tolerances)
    spans = np.ptp([evaluation.row for evaluation in history.evaluations], axis=0)
    for evaluation in history.evaluations:
        if evaluation.outcome.value <= tie_value and evaluation.is_feasible:
            for index, side in history.space.active_bounds(evaluation.row).items():
                if abs(evaluation.row[index] - row[index]) <= EQUAL_RTOL * min(spans[index], 1):
                    sides[index] = side
    return dict(sorted(sides.items()))


def _point_fields(history: History, row: Row | None, outcome: Observation) -> dict[str, Any]:
    """Return the result's fields for the point `row`, which is None if no evaluation succeeded."""
    fields = {
        "x": None if row is None else history.space.point(row),
        "fun": outcome.value,
        "constraints": _constraints_field(outcome),
        "info": deepcopy(outcome.info),
    }
    if history.kind is not Kind.RESIDUALS:
        return fields
    if row is None:
        residuals = None
    elif history.scoring.loss.is_robust:
        residuals = history.scoring.residuals_before_loss(outcome).copy()
    else:
        residuals = outcome.residuals.copy()  # For a noisy model, these are the estimated means.
    # With a robust loss, `sum_of_squares` is the total loss, and not the sum of `fun` squared.
    return fields | {"fun": residuals, "cost": outcome.value, "sum_of_squares": 2 * outcome.value}


def _constraints_field(outcome: Observation) -> dict[str, float] | FloatArray:
    """Return a copy of an evaluation's constraint values, as a dict if they have names."""
    if outcome.constraint_names:
        return dict(zip(outcome.constraint_names, outcome.constraints.tolist(), strict=True))
    return outcome.constraints.copy()


def _front_fields(history: History, front: Sequence[Evaluation | _Point]) -> dict[str, Any]:
    """Return the result's fields for the Pareto front, each with one entry per point."""
    space = history.space
    points = [space.point(evaluation.row) for evaluation in front]
    objectives = np.array([evaluation.outcome.objectives for evaluation in front])
    n_objectives = history.example.objectives.size if history.example else 0  # from any success
    return {
        "x": points if space.names else np.array(points).reshape(-1, len(space.parameters)),
        "fun": objectives.reshape(len(front), n_objectives),
        "constraints": [_constraints_field(evaluation.outcome) for evaluation in front],
        "info": [evaluation.outcome.info for evaluation in front],
    }


def build_minimum(space: Space, row: Row, value: float, is_fit: bool, n_descents: int) -> "Result":
    """Build the entry of a result's `minima` for the point `row`, whose objective is `value`."""
    minimum = _new_result({"x": space.point(row), "fun": value, "n_descents": n_descents})
    if is_fit:  # `value` is half the sum of squares, or with a robust loss half the total loss.
        minimum.update(sum_of_squares=2 * value)
    return minimum


def _new_result(fields: dict[str, Any]) -> "Result":
    """Wrap `fields` in a `Result`, which is a subclass of SciPy's `OptimizeResult`."""
    # This import is late because SciPy takes far longer to load than a search takes to start.
    from speciate.optimization.frame import Result

    result = Result()
    result.update(fields)
    return result
