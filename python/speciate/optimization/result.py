"""The result that users get: the best point, what is known of it, and the history."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import modelled_jacobian
from speciate.optimization.fits.standard_errors import offset, standard_errors
from speciate.optimization.history import History
from speciate.optimization.methods.base import Search
from speciate.optimization.outcome import Kind, Outcome
from speciate.optimization.space import Row
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# A fit has converged if a Gauss-Newton step would move it by less than this many standard errors.
CONVERGED_OFFSET = 0.01
# Values that differ by a smaller share are equal, and so are parameters within this share of their
# standard error.
LEVEL, UNTOLD = 1e-6, 1e-3
# So many failures within this share of each parameter are worth a word.
FEW_FAILURES, BESIDE = 3, 0.03


def summary_of(history: History, nit: int) -> "OptimizeResult[Any]":
    """Return the lowest value so far and the counts."""
    best = history.best
    row, outcome = (best.row, best.outcome) if best else (None, Outcome(math.nan))
    counts = {"nfev": len(history.evaluations), "nfail": history.n_failures, "nit": nit}
    return _fields(_solution(history, row, outcome) | counts)


def result_of(
    history: History, search: Search, noisy: bool, reason: StopReason | None, message: str
) -> "OptimizeResult[Any]":
    """Return everything that `Optimizer.result` describes."""
    result = summary_of(history, len(search.generations))
    result.update(success=False, converged=False, stop_reason=reason and reason.value)
    result.update(minima=[], at_bounds=[], history=history.columns(search.generations))
    if noisy:
        result.update(fun_error=math.nan)
    if history.kind is Kind.RESIDUALS:
        result.update(stderr=None, covariance=None)
    notes = ["No evaluation has succeeded."]
    if history.best is not None:
        notes = _describe_best(result, history, search, noisy, reason)
        mostly_failed = 2 * result.nfail > result.nfev and not result.converged
        result.update(success=not mostly_failed and reason is not StopReason.NO_POINT_FOUND)
        if 2 * result.nfail > result.nfev:
            notes.insert(0, f"Most evaluations failed: {result.nfail:,} of {result.nfev:,}.")
    note = " ".join(filter(None, notes))
    result.update(note=note, message=f"{message} {note}".strip())
    return result


def _describe_best(
    result: Any, history: History, search: Search, noisy: bool, reason: StopReason | None
) -> list[str]:
    """Fill in what is known of the best point, and return that in sentences."""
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
    stderr = np.full(len(row), math.nan)
    if history.kind is Kind.RESIDUALS:
        jacobian, residuals = search.jacobian(), outcome.residuals
        if jacobian is None and 0 < len(space.free_reals) < len(residuals):
            modelled, is_sure = modelled_jacobian(history, index, noisy)
            jacobian = modelled if is_sure else None
        if jacobian and jacobian.is_conclusive and all(level == 0 for level in space.levels):
            converged |= offset(jacobian, space, row, len(residuals)) < CONVERGED_OFFSET
        errors = standard_errors(jacobian, space, row, residuals, is_minimum)
        result.update(stderr=space.by_name(errors.stderr), covariance=errors.covariance)
        on_errors, stderr = errors.note, errors.stderr

    others = [history.by_row[history.archived[place]] for place, found in ends[1:] if found]
    level = _level_with(outcome.value, result.history["value"])
    n_level = sum(each.outcome.value <= level for each in others)
    if np.isinf(stderr).any():
        # What the data leave open is a valley, all of whose points are the one minimum.
        others, n_level = others[n_level:], 0
    result.update(converged=converged, minima=[_minimum(history, row, outcome.value)])
    result.minima += [_minimum(history, each.row, each.outcome.value) for each in others]
    on_bounds = _on_bounds(history, row, level, stderr)
    result.update(at_bounds=[space.names[each] if space.names else each for each in on_bounds])
    if result.nfev - result.nfail > 1 and np.nanmax(result.history["value"]) == outcome.value:
        on_errors = f"Every evaluation gave the same value. {on_errors}".strip()
    return [
        _verdict(converged, len(result.minima), search.finds_new_basins(), reason),
        f"{n_level + 1} minima are equally low, and may lie in one flat valley." * (n_level > 0),
        "" if converged else _failures_nearby(history, row),
        *(f"{space.label(each)} is on its {side} bound." for each, side in on_bounds.items()),
        on_errors,
    ]


def _level_with(best: float, values: FloatArray) -> float:
    """Return the highest value that is as low as `best`, which may be about zero."""
    return best + LEVEL * max(abs(best), LEVEL * float(np.nanquantile(values, 0.9) - best))


def _on_bounds(history: History, row: Row, level: float, stderr: FloatArray) -> dict[int, str]:
    """Return the parameters on a bound, or so near it that the objective cannot tell."""
    sides = history.space.on_bounds(row, np.where(np.isfinite(stderr), UNTOLD * stderr, 0))
    spans = np.ptp([each.row for each in history.evaluations], axis=0)
    for other in history.evaluations:
        if other.outcome.value <= level:
            for index, side in history.space.on_bounds(other.row).items():
                is_near = abs(other.row[index] - row[index]) <= LEVEL * min(spans[index], 1)
                sides |= {index: side} if is_near else {}
    return dict(sorted(sides.items()))


def _failures_nearby(history: History, row: Row) -> str:
    """Say so if the search has been held up by points beside the best one that fail."""
    rows = np.array([each.row for each in history.evaluations])
    has_failed = np.array([each.outcome.failure is not None for each in history.evaluations])
    reach = BESIDE * np.maximum(np.abs(row), BESIDE * np.ptp(rows, axis=0))
    is_beside = (np.abs(rows - row) <= reach).all(axis=1)
    count = int(np.count_nonzero(has_failed & is_beside))
    return (count >= FEW_FAILURES) * (
        f"{count:,} of the {np.count_nonzero(is_beside):,} evaluations beside the best point "
        "failed, so it may lie on the edge of a region that fails."
    )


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
