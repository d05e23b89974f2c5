"""Building the result of a search: the best point, its convergence message, and the history."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._messages import counted
from speciate._validation import FloatArray
from speciate.optimization import result_notes
from speciate.optimization.fits.report import EMPTY_FIT_FIELDS, report_fit
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.history import Evaluation, History
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.options import start_point_name
from speciate.optimization.space import Row, Space
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result


class _BestPoint(NamedTuple):
    """The point that a result reports as `x`."""

    archive_index: int
    row: Row
    outcome: Observation


def build_summary(history: History, nit: int) -> "Result":
    """Return a result with only the best point (or the Pareto front) and the counts."""
    counts = {"nfev": len(history.evaluations), "nfail": history.n_failures, "nit": nit}
    counts["feasible"] = history.best is not None
    if history.kind is Kind.OBJECTIVES:
        return _new_result(_front_fields(history) | counts)
    best = history.best or history.least_infeasible
    if best is None:
        return _new_result(_point_fields(history, None, Observation(math.nan)) | counts)
    return _new_result(_point_fields(history, best.row, best.outcome) | counts)


def describe_stop(setup: Setup, reason: StopReason | None, nit: int) -> str:
    """Return a sentence that says why the search has stopped, or that it has not."""
    options = setup.options
    tolerances = " and ".join(
        f"{name} = {value:g}"
        for name, value in (("tol", options.tol), ("rtol", options.rtol))
        if value is not None
    )
    match reason:
        case StopReason.TOL if setup.history.kind is Kind.OBJECTIVES:
            return f"The Pareto front has stopped moving by more than {tolerances}."
        case StopReason.TOL:
            better = "better on average" if options.noisy else "better"
            return (
                f"Converged locally: with {100 * options.confidence:.10g}% confidence, no nearby "
                f"point is {better} by more than {tolerances}."
            )
        case StopReason.MAX_GENERATIONS:
            return f"Reached the limit of max_generations = {nit:,}."
        case StopReason.EXHAUSTED:
            return "No feasible point is left to evaluate."
        case StopReason.NO_POINT_FOUND:
            return "No new point was found that satisfies the constraints, although some may exist."
    return "The search can continue."


def build_result(setup: Setup, search: Search, reason: StopReason | None, message: str) -> "Result":
    """Build the full result that `Optimizer.result` documents. Notes are added to `message`."""
    history = setup.history
    result = build_summary(history, len(search.generations))
    result.update(success=False, converged=False, stop_reason=reason.value if reason else None)
    result.update(minima=[], at_bounds=[], history=history.columns(search.generations))
    if setup.options.noisy:
        result.update(fun_error=math.nan)
    if history.kind is Kind.RESIDUALS:
        result.update(EMPTY_FIT_FIELDS)
    notes = ["No evaluation has succeeded."]
    if history.best is not None:
        if history.kind is Kind.OBJECTIVES:
            notes = [f"The Pareto front has {counted(len(result.fun), 'point')}."]
            if reason is not StopReason.EXHAUSTED:
                notes.append("It may be a local front, and another seed may find a better one.")
            result.update(converged=reason in (StopReason.TOL, StopReason.EXHAUSTED))
        else:
            notes = _assess_best_point(result, setup, search, reason)
        most_failed = 2 * result.nfail > result.nfev
        is_unreliable = most_failed and not result.converged
        result.update(success=not is_unreliable and reason is not StopReason.NO_POINT_FOUND)
        if most_failed:
            notes.insert(0, f"Most evaluations failed: {result.nfail:,} of {result.nfev:,}.")
    elif history.least_infeasible is not None:
        notes = [result_notes.describe_violations(history.least_infeasible.outcome)]
    note = " ".join(filter(None, notes))
    result.update(note=note, message=f"{message} {note}".strip())
    return result


def _assess_best_point(
    result: "Result", setup: Setup, search: Search, reason: StopReason | None
) -> list[str]:
    """Set `converged`, `minima`, `at_bounds` and a fit's fields in `result`. Return the notes."""
    history, space = setup.history, setup.history.space
    index, row, outcome = _choose_best_point(result, setup, search)
    is_minimum = search.is_settled() or reason is StopReason.EXHAUSTED
    converged = is_minimum or reason is StopReason.TOL
    # These axes are far from the start point. Along the diverged ones, the objective is flat too.
    far_axes, diverged_axes = search.drift(index)
    stderr = np.full(len(row), math.nan)
    fit_notes = []
    is_fit = history.kind is Kind.RESIDUALS
    if is_fit:
        fit = report_fit(
            history,
            index,
            outcome,
            search.jacobian(),
            far_axes,
            diverged_axes,
            is_minimum=is_minimum,
            noisy=setup.options.noisy,
        )
        result.update(fit.fields)
        converged = converged or fit.has_converged
        fit_notes, stderr, diverged_axes = fit.notes, fit.stderr, fit.diverged_axes
    converged = converged and not diverged_axes

    tie_value = result_notes.tie_threshold(outcome.value, result.history["value"])
    other_minima = _find_other_minima(history, search)
    n_tied = sum(minimum.outcome.value <= tie_value for minimum in other_minima)
    if is_fit and np.isinf(stderr).any():
        # An undetermined parameter gives a flat valley. All its points are the same minimum.
        valley_cost = max(tie_value, outcome.value + fit.cost_resolution)
        other_minima = [other for other in other_minima if other.outcome.value > valley_cost]
        n_tied = 0
    minima = [build_minimum(space, row, outcome.value, is_fit)]
    minima += [
        build_minimum(space, other.row, other.outcome.value, is_fit) for other in other_minima
    ]
    sides = result_notes.find_active_bounds(history, row, tie_value, stderr)
    at_bounds = [space.names[parameter] for parameter in sides] if space.names else list(sides)
    result.update(converged=converged, minima=minima, at_bounds=at_bounds)

    notes = []
    if diverged_axes:
        notes.append(_describe_divergence(space, diverged_axes))
    elif reason not in (StopReason.TOL, StopReason.EXHAUSTED):  # `describe_stop` covers these.
        notes.append(_describe_convergence(converged, len(minima), search.finds_new_basins()))
    if n_tied:
        notes.append(f"{n_tied + 1} minima are equally low, and may lie in one flat valley.")
    if not converged:
        notes.append(result_notes.describe_nearby_failures(history, row))
    return [
        *notes,
        *(f"{space.label(parameter)} is on its {side} bound." for parameter, side in sides.items()),
        result_notes.describe_feasible_boundary(setup.constraints, history, row),
        result_notes.describe_active_constraints(history, outcome),
        result_notes.describe_ties(history, outcome.value, not (converged or diverged_axes)),
        *fit_notes,
    ]


def _choose_best_point(result: "Result", setup: Setup, search: Search) -> _BestPoint:
    """Return the point with the lowest value or, for a noisy objective, the lowest estimated mean.

    In the second case, also write that point and the estimate's standard error into `result`.
    """
    history = setup.history
    assert history.best is not None
    # With an `Outcome`'s constraints, the lowest mean might be at an infeasible point.
    has_constraints = history.best.outcome.constraints.size > 0
    if setup.options.noisy and result.nfev - result.nfail > 1 and not has_constraints:
        two_best_minima = [index for index, _ in search.minima()[:2]]
        if estimate := history.archive.best_mean(two_best_minima):
            index, mean, standard_error, mean_residuals = estimate
            row = history.archived[index]
            outcome = history.by_row[row].outcome
            outcome = replace(outcome, value=mean, residuals=np.array(mean_residuals))
            result.update(_point_fields(history, row, outcome), fun_error=standard_error)
            return _BestPoint(index, row, outcome)
    return _BestPoint(history.archive.best() or 0, history.best.row, history.best.outcome)


def _find_other_minima(history: History, search: Search) -> list[Evaluation]:
    """Return the confirmed local minima after the best point, lowest first."""
    minima = []
    for index, is_minimum in search.minima()[1:]:
        if is_minimum:
            _, diverged_axes = search.drift(index)
            if not diverged_axes:
                minima.append(history.by_row[history.archived[index]])
    return minima


def _describe_divergence(space: Space, axes: list[int]) -> str:
    """Name the parameters that moved far from the start point, into a flat region."""
    names = [space.label(index) for index, axis in space.free_reals.items() if axis in axes]
    return (
        f"Not converged: {', '.join(names)} moved far from {start_point_name()}, into a region "
        "where the objective seems to be flat. Start closer to the solution and avoid start values "
        "of zero, or use tighter bounds."
    )


def _describe_convergence(converged: bool, n_minima: int, may_find_more: bool) -> str:
    """Say whether the search converged, and whether more evaluations may find a lower value."""
    if not converged:
        return "Not converged: more evaluations may lower the value."
    minimum = "a minimum" if n_minima == 1 else f"the lowest of {n_minima} minima that were found"
    if may_find_more:
        return f"Converged to {minimum}. More evaluations may find a lower minimum elsewhere."
    return f"Converged to {minimum}."


def _point_fields(history: History, row: Row | None, outcome: Observation) -> dict[str, Any]:
    """Return the result's fields for one point. `row` is None if no evaluation has succeeded."""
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
    return fields | {"fun": residuals, "cost": outcome.value, "sum_of_squares": 2 * outcome.value}


def _constraints_field(outcome: Observation) -> dict[str, float] | FloatArray:
    """Return a copy of an evaluation's constraint values, as a dict if they have names."""
    if outcome.constraint_names:
        return dict(zip(outcome.constraint_names, outcome.constraints.tolist(), strict=True))
    return outcome.constraints.copy()


def _front_fields(history: History) -> dict[str, Any]:
    """Return the result's fields for the Pareto front, each with one entry per point."""
    space = history.space
    front = [history.evaluations[index] for index in history.front]
    points = [space.point(evaluation.row) for evaluation in front]
    objectives = np.array([evaluation.outcome.objectives for evaluation in front])
    n_objectives = history.example.objectives.size if history.example else 0
    return {
        "x": points if space.names else np.array(points).reshape(-1, len(space.parameters)),
        "fun": objectives.reshape(len(front), n_objectives),
        "constraints": [_constraints_field(evaluation.outcome) for evaluation in front],
        "info": [evaluation.outcome.info for evaluation in front],
    }


def build_minimum(space: Space, row: Row, value: float, is_fit: bool) -> "Result":
    """Build one entry of a result's `minima`. For a fit, `value` is half the sum of squares."""
    minimum = _new_result({"x": space.point(row), "fun": value})
    if is_fit:
        minimum.update(sum_of_squares=2 * value)
    return minimum


def _new_result(fields: dict[str, Any]) -> "Result":
    # This import is late because SciPy takes far longer to load than a search takes to start.
    from speciate.optimization.frame import Result

    result = Result()
    result.update(fields)
    return result
