"""The result that users get: the best point, what is known of it, and the history."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from speciate.optimization import surroundings
from speciate.optimization.fits.jacobian import modelled_jacobian
from speciate.optimization.fits.standard_errors import offset, standard_errors
from speciate.optimization.history import History
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.outcome import Kind, Outcome
from speciate.optimization.space import Row
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# A fit has converged if a Gauss-Newton step would move it by less than this many standard errors.
CONVERGED_OFFSET = 0.01


def summary_of(history: History, nit: int) -> "OptimizeResult[Any]":
    """Return the lowest value so far and the counts."""
    best = history.best
    row, outcome = (best.row, best.outcome) if best else (None, Outcome(math.nan))
    counts = {"nfev": len(history.evaluations), "nfail": history.n_failures, "nit": nit}
    return _fields(_solution(history, row, outcome) | counts)


def result_of(
    setup: Setup, search: Search, reason: StopReason | None, message: str
) -> "OptimizeResult[Any]":
    """Return everything that `Optimizer.result` describes."""
    history = setup.history
    result = summary_of(history, len(search.generations))
    result.update(success=False, converged=False, stop_reason=reason and reason.value)
    result.update(minima=[], at_bounds=[], history=history.columns(search.generations))
    if setup.options.noisy:
        result.update(fun_error=math.nan)
    if history.kind is Kind.RESIDUALS:
        result.update(stderr=None, covariance=None)
    notes = ["No evaluation has succeeded."]
    if history.best is not None:
        notes = _describe_best(result, setup, search, reason)
        mostly_failed = 2 * result.nfail > result.nfev and not result.converged
        result.update(success=not mostly_failed and reason is not StopReason.NO_POINT_FOUND)
        if 2 * result.nfail > result.nfev:
            notes.insert(0, f"Most evaluations failed: {result.nfail:,} of {result.nfev:,}.")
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
    can_average = noisy and result.nfev - result.nfail > 1
    if can_average and (estimate := history.archive.best_mean(centres)):
        index, value, error, expected = estimate
        row, outcome = history.archived[index], Outcome(value, np.array(expected))
        result.update(_solution(history, row, outcome), fun_error=error)

    is_minimum = search.is_settled() or reason is StopReason.EXHAUSTED
    converged, on_errors = is_minimum or reason is StopReason.TOL, ""
    stderr, (strayed, adrift) = np.full(len(row), math.nan), search.drift(index)
    if history.kind is Kind.RESIDUALS:
        jacobian, residuals = search.jacobian(), outcome.residuals
        if jacobian is None and 0 < len(space.free_reals) < len(residuals):
            modelled, is_sure = modelled_jacobian(history, index, noisy)
            jacobian = modelled if is_sure else None
        if jacobian:
            is_open = dict(zip(space.free_reals.values(), jacobian.is_open, strict=True))
            adrift = [axis for axis in strayed if is_open.get(axis)]
        if jacobian and jacobian.is_conclusive and all(level == 0 for level in space.levels):
            converged |= offset(jacobian, space, row, len(residuals)) < CONVERGED_OFFSET
        # Where a model has levelled off, its slopes say nothing of what the data determine.
        errors = standard_errors(None if adrift else jacobian, space, row, residuals, is_minimum)
        result.update(stderr=space.by_name(errors.stderr), covariance=errors.covariance)
        on_errors, stderr = "" if adrift else errors.note, errors.stderr

    level = surroundings.level_with(outcome.value, result.history["value"])
    lesser = [place for place, found in ends[1:] if found and not search.drift(place)[1]]
    others = [history.by_row[history.archived[place]] for place in lesser]
    n_level = sum(each.outcome.value <= level for each in others)
    if np.isinf(stderr).any():
        # What the data leave open is a valley, all of whose points are the one minimum.
        others, n_level = others[n_level:], 0
    converged = converged and not adrift
    result.update(converged=converged, minima=[_minimum(history, row, outcome.value)])
    result.minima += [_minimum(history, each.row, each.outcome.value) for each in others]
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
        surroundings.ties(history, outcome.value, converged or bool(adrift)),
        on_errors,
    ]


def _verdict(converged: bool, count: int, finds_basins: bool, reason: StopReason | None) -> str:
    if reason in (StopReason.TOL, StopReason.EXHAUSTED):
        return ""
    if not converged:
        return "Not converged: more evaluations may lower the value."
    found = "a minimum" if count == 1 else f"the lowest of {count} minima that were found"
    advice = " There may be deeper basins, which more evaluations could find." * finds_basins
    return f"Converged to {found}.{advice}"


def _solution(history: History, row: Row | None, outcome: Outcome) -> dict[str, Any]:
    x, value = None if row is None else history.space.point(row), outcome.value
    if history.kind is not Kind.RESIDUALS:
        return {"x": x, "fun": value}
    residuals = None if row is None else outcome.residuals.copy()
    return {"x": x, "fun": residuals, "cost": value, "sum_of_squares": 2 * value}


def _minimum(history: History, row: Row, value: float) -> "OptimizeResult[Any]":
    minimum = {"x": history.space.point(row), "fun": value}
    return _fields(
        minimum | ({"sum_of_squares": 2 * value} if history.kind is Kind.RESIDUALS else {})
    )


def _fields(values: dict[str, Any]) -> "OptimizeResult[Any]":
    # Imported late, because SciPy takes far longer to load than a search takes to start.
    from scipy.optimize import OptimizeResult

    result: OptimizeResult[Any] = OptimizeResult()
    result.update(values)
    return result
