"""Reading and checking `warm_start`: an earlier result, or a sequence of (point, value) pairs."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.numbers import Labelled
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.history import Evaluation, History
from speciate.optimization.log import Tell
from speciate.optimization.options import Options
from speciate.optimization.recheck import Repeat, describe_difference, find_difference
from speciate.optimization.space import Row
from speciate.optimization.stop_reason import StopReason

ROUNDING_RTOL = 0.005  # A warm start's values may have been typed with only three digits.


def read_warm_start(options: Options, notes: list[str]) -> tuple[Options, list[Tell]]:
    """Return the warm start's results, and options whose `x0` may be its best point."""
    given, space = options.warm_start, options.space
    try:
        pairs = list(_pairs_of(given, options.scoring) if isinstance(given, Mapping) else given)
        pairs = [(x, value) for x, value in pairs]
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            "warm_start must be an earlier result, or a sequence of (point, value) pairs."
        ) from None
    results, errors = [], []
    unusable: list[tuple[float, Row]] = []  # Results of another type, such as a fit's bare cost.
    forms = History(space, options.scoring, noisy=False)
    for index, (x, value) in enumerate(pairs):
        try:
            row, outcome = space.parse_point(x), _read_value(value, options.scoring)
            if outcome.failure is None and outcome.kind is not options.scoring.kind:
                unusable.append((outcome.value, row))
                continue
            outcome = options.scoring.compact(forms.conform(outcome))
            if outcome.failure is None:
                forms.example = outcome
            results.append(Tell(None, row, outcome))
        except ValueError as error:
            errors.append(f"warm_start[{index}]: {error}")
    # An earlier result may have had wider bounds, so its invalid points are skipped.
    if errors and not (isinstance(given, Mapping) and (results or unusable)):
        raise ValueError(errors[0])
    if unusable:
        options = _start_at_best([row for _, row in sorted(unusable)], options, notes)
    return options, results


def check_warm_start(
    options: Options, given: list[Tell], repeat: Repeat, notes: list[str]
) -> tuple[Options, list[Tell]]:
    """Test the warm start against the objective. Return the options and the results to use."""
    violation = Constraints(options.constraints, options.space).violation
    known = [
        Evaluation(result.row, result.outcome)
        for result in given
        if result.outcome.failure is None and not violation(result.row)
    ]
    if not (known and options.verify):
        return options, given
    checks, different = find_difference(known, repeat, options)
    if different is None:
        return options, given
    repeated = [check for check in checks if check.outcome.failure is None]
    results = [Tell(None, check.known.row, check.outcome) for check in repeated]
    if options.x0 is None:
        options = replace(options, x0=options.space.point(checks[0].known.row))
    best = checks[0].outcome
    is_rounded = all(check.is_close(ROUNDING_RTOL) for check in checks)
    if is_rounded and not (best.violation or best.objectives.size):
        # Inexact values can guide the search, as long as none of them can pass for the best.
        limit = best.value + 2 * ROUNDING_RTOL * abs(best.value)
        rows = {result.row for result in results}
        results += [old for old in given if old.outcome.value > limit and old.row not in rows]
        verdict = "are inexact, so those within 1% of the best were not used"
    else:
        verdict = "do not match this objective, so the search began at its best point without them"
    notes.append(f"The warm start's values {verdict}. {describe_difference(different, options)}")
    return options, results


def _start_at_best(rows: list[Row], options: Options, notes: list[str]) -> Options:
    """Make the first feasible one of `rows` the start point, unless the user chose another."""
    space = options.space
    violation = Constraints(options.constraints, space).violation
    best = next((row for row in rows if not violation(row)), None)
    x0 = None if options.x0 is None else space.parse_point(options.x0, "x0", allow_partial=True)
    if best is None or not (x0 is None or x0 in rows):
        notes.append(
            "Warm-start results of a type that this objective does not return were ignored."
        )
        return options
    notes.append(
        "The warm start's result type differs from the objective's, so only its best point was "
        "used, as x0. To reuse an earlier fit's residuals, pass its whole result as warm_start."
    )
    return replace(options, x0=space.point(best))


def _read_value(value: Any, scoring: Scoring) -> Observation:
    if isinstance(value, Observation):
        return value
    returned = value.value if isinstance(value, Outcome) else value
    with contextlib.suppress(ValueError):  # `read` says what is wrong with a ragged list.
        if not isinstance(returned, Labelled | Mapping) and np.ndim(returned) == 0:
            scoring = Scoring(Kind.VALUE)
    return scoring.read(value)


def _pairs_of(result: Mapping[str, Any], scoring: Scoring) -> Iterator[tuple[Any, Any]]:
    """Yield the points of an earlier result, each with what the objective returned there."""
    history = result.get("history", result)
    if "value" not in history:  # one of SciPy's own results
        yield result["x"], Scoring(None).read(result["fun"])
        return
    key = "objectives" if scoring.kind is Kind.OBJECTIVES else "residuals"
    vectors = history.get("predictions" if scoring.measured else key)
    labels = history.get("labels") if scoring.measured or "predictions" not in history else None
    names, infos = history.get("constraint_names"), history.get("info")
    for index, (x, failure) in enumerate(zip(history["x"], history["failure"], strict=True)):
        if "outdated" in history and history["outdated"][index]:
            continue
        if failure is not None:
            if result.get("stop_reason") != StopReason.OUTAGE:  # Then the point was not the cause.
                yield x, Observation(failure=failure)
        elif "residuals" in history and scoring.kind is Kind.VALUE:
            # A fit's cost is no value of another objective, but it shows which points are good.
            yield x, Scoring(Kind.RESIDUALS).read(history["residuals"][index])
        else:
            value = history["value"][index]
            if vectors is not None:
                value = Labelled(np.asarray(vectors[index], float), labels)
            margins = history["constraints"][index] if "constraints" in history else ()
            if names:
                margins = dict(zip(names, margins, strict=True))
            yield x, Outcome(value, margins, infos and infos[index])
