"""The result that users get: the best point, what is known of it, and the history."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from speciate.optimization import surroundings
from speciate.optimization.fits.report import UNKNOWN, report_on_fit
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.history import History
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.space import Row, Space
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result


def summary_of(history: History, nit: int) -> "Result":
    """Return the lowest value so far, or the front, and the counts."""
    counts = {"nfev": len(history.evaluations), "nfail": history.n_failures, "nit": nit}
    counts["feasible"] = history.best is not None
    if history.kind is Kind.OBJECTIVES:
        return new_result(_front(history) | counts)
    best = history.best or history.nearest_miss
    row, outcome = (best.row, best.outcome) if best else (None, Observation(math.nan))
    return new_result(_solution(history, row, outcome) | counts)


def state_of(setup: Setup, reason: StopReason | None, nit: int) -> str:
    """Return why the search has stopped, or that it has not, in a sentence."""
    options = setup.options
    given = {"tol": options.tol, "rtol": options.rtol}
    within = " and ".join(f"{name} = {each:g}" for name, each in given.items() if each is not None)
    match reason:
        case StopReason.TOL if setup.history.kind is Kind.OBJECTIVES:
            return f"The front has stopped moving by more than {within}."
        case StopReason.TOL:
            return (
                f"Converged locally: with {100 * options.confidence:.10g}% confidence, no point "
                f"nearby is better{' on average' if options.noisy else ''} by more than {within}."
            )
        case StopReason.MAX_GENERATIONS:
            return f"Finished max_generations = {nit:,}."
        case StopReason.EXHAUSTED:
            return "No allowed point is left to evaluate."
        case StopReason.NO_POINT_FOUND:
            return "No new point was found that satisfies the constraints; some may be left."
    return "The search can go on."


def result_of(setup: Setup, search: Search, reason: StopReason | None, message: str) -> "Result":
    """Return everything that `Optimizer.result` describes."""
    history = setup.history
    result = summary_of(history, len(search.generations))
    result.update(success=False, converged=False, stop_reason=reason and reason.value)
    result.update(minima=[], at_bounds=[], history=history.columns(search.generations))
    if setup.options.noisy:
        result.update(fun_error=math.nan)
    if history.kind is Kind.RESIDUALS:
        result.update(UNKNOWN)
    notes = ["No evaluation has succeeded."]
    if history.best is not None:
        if history.kind is Kind.OBJECTIVES:
            notes = [f"The front has {len(result.fun):,} point{'s' * (len(result.fun) > 1)}."]
            if reason is not StopReason.EXHAUSTED:
                notes.append("It may be a local one, which another seed could beat.")
            result.update(converged=reason in (StopReason.TOL, StopReason.EXHAUSTED))
        else:
            notes = _describe_best(result, setup, search, reason)
        mostly_failed = 2 * result.nfail > result.nfev and not result.converged
        result.update(success=not mostly_failed and reason is not StopReason.NO_POINT_FOUND)
        if 2 * result.nfail > result.nfev:
            notes.insert(0, f"Most evaluations failed: {result.nfail:,} of {result.nfev:,}.")
    elif history.nearest_miss is not None:
        notes = [surroundings.breaches(history.nearest_miss.outcome)]
    note = " ".join(filter(None, notes))
    result.update(note=note, message=f"{message} {note}".strip())
    return result


def _describe_best(
    result: Any, setup: Setup, search: Search, reason: StopReason | None
) -> list[str]:
    """Fill in what is known of the best point, and return that in sentences."""
    history, noisy = setup.history, setup.options.noisy
    assert history.best is not None
    space, ends = history.space, search.minima()
    index, row, outcome = history.archive.best() or 0, history.best.row, history.best.outcome
    centres = [place for place, _ in ends[:2]]
    # The lowest mean might be at a point that is not allowed.
    can_average = noisy and result.nfev - result.nfail > 1 and not outcome.constraints.size
    if can_average and (estimate := history.archive.best_mean(centres)):
        index, value, error, expected = estimate
        row, outcome = history.archived[index], history.by_row[history.archived[index]].outcome
        outcome = replace(outcome, value=value, residuals=np.array(expected))
        result.update(_solution(history, row, outcome), fun_error=error)

    is_minimum = search.is_settled() or reason is StopReason.EXHAUSTED
    converged, on_fit = is_minimum or reason is StopReason.TOL, []
    stderr, (strayed, adrift) = np.full(len(row), math.nan), search.drift(index)
    if history.kind is Kind.RESIDUALS:
        fit = report_on_fit(
            history, index, outcome, search.jacobian(), (strayed, adrift), is_minimum, noisy
        )
        result.update(fit.fields)
        converged = converged or fit.has_converged
        on_fit, stderr, adrift = fit.notes, fit.stderr, fit.adrift

    level = surroundings.level_with(outcome.value, result.history["value"])
    lesser = [place for place, found in ends[1:] if found and not search.drift(place)[1]]
    others = [history.by_row[history.archived[place]] for place in lesser]
    n_level = sum(each.outcome.value <= level for each in others)
    if np.isinf(stderr).any():
        # What the data leave open is a valley, all of whose points are the one minimum.
        others, n_level = others[n_level:], 0
    converged = converged and not adrift
    minima = [(row, outcome.value), *((each.row, each.outcome.value) for each in others)]
    is_fit = history.kind is Kind.RESIDUALS
    result.update(converged=converged, minima=[minimum_at(space, *each, is_fit) for each in minima])
    on_bounds = surroundings.on_bounds(history, row, level, stderr)
    result.update(at_bounds=[space.names[each] if space.names else each for each in on_bounds])
    if adrift:
        lost = ", ".join(space.label(at) for at, axis in space.free_reals.items() if axis in adrift)
        verdict = (
            f"Not converged: {lost} ran far from x0, to where the model seems to have levelled "
            "off. Give a closer x0, without zeros, or tighter bounds."
        )
    else:
        verdict = _verdict(converged, len(result.minima), search.finds_new_basins(), reason)
    return [
        verdict,
        f"{n_level + 1} minima are equally low, and may lie in one flat valley." * (n_level > 0),
        "" if converged else surroundings.failures(history, row),
        *(f"{space.label(each)} is on its {side} bound." for each, side in on_bounds.items()),
        surroundings.constraint(setup.constraints, history, row),
        surroundings.active_constraints(history, outcome),
        surroundings.ties(history, outcome.value, converged or bool(adrift)),
        *on_fit,
    ]


def _verdict(converged: bool, count: int, finds_basins: bool, reason: StopReason | None) -> str:
    if reason in (StopReason.TOL, StopReason.EXHAUSTED):
        return ""
    if not converged:
        return "Not converged: more evaluations may lower the value."
    found = "a minimum" if count == 1 else f"the lowest of {count} minima that were found"
    advice = " There may be deeper basins, which more evaluations could find." * finds_basins
    return f"Converged to {found}.{advice}"


def _solution(history: History, row: Row | None, outcome: Observation) -> dict[str, Any]:
    x = None if row is None else history.space.point(row)
    value, scoring = outcome.value, history.scoring
    found = {"x": x, "fun": value, "constraints": _margins(outcome), "info": deepcopy(outcome.info)}
    if history.kind is not Kind.RESIDUALS:
        return found
    # Without a loss these are the same, but under noise the search's are averaged.
    residuals = (
        scoring.plain_residuals(outcome) if scoring.loss.is_robust and row else outcome.residuals
    )
    return found | {"fun": row and residuals.copy(), "cost": value, "sum_of_squares": 2 * value}


def _margins(outcome: Observation) -> Any:
    names, margins = outcome.constraint_names, outcome.constraints.copy()
    return dict(zip(names, margins.tolist(), strict=True)) if names else margins


def _front(history: History) -> dict[str, Any]:
    space, front = history.space, [history.evaluations[at] for at in history.front]
    points = [space.point(each.row) for each in front]
    width = history.example.objectives.size if history.example else 0
    return {
        "x": points if space.names else np.array(points).reshape(-1, len(space.parameters)),
        "fun": np.array([each.outcome.objectives for each in front]).reshape(len(front), width),
        "constraints": [_margins(each.outcome) for each in front],
        "info": [each.outcome.info for each in front],
    }


def minimum_at(space: Space, row: Row, value: float, is_fit: bool) -> "Result":
    """Return an entry of a result's `minima`."""
    squares = {"sum_of_squares": 2 * value} if is_fit else {}
    return new_result({"x": space.point(row), "fun": value} | squares)


def new_result(fields: dict[str, Any]) -> "Result":
    """Return `fields` as a result."""
    # Imported late, because SciPy takes far longer to load than a search takes to start.
    from speciate.optimization.frame import Result

    result = Result()
    result.update(fields)
    return result
