"""Reading `warm_start`, which is an earlier result or a sequence of (point, value) pairs."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speciate.optimization.goal.numbers import Labelled
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.options import Options
from speciate.optimization.space import Row
from speciate.optimization.stop_reason import StopReason

_FORMS = "warm_start must be an earlier result, or a sequence of (point, value) pairs."


@dataclass
class Known:
    """The evaluations that a warm start provides."""

    results: list[tuple[Row, Observation]] = field(default_factory=list)
    hints: list[Row] = field(default_factory=list)
    """Points whose results have the wrong type, such as a cost without residuals. Best first."""


def read_warm_start(options: Options) -> Known:
    """Validate and convert the warm start. An earlier result's out-of-bounds points are skipped."""
    given, space = options.warm_start, options.space
    try:
        pairs = list(_pairs_of(given, options.scoring) if isinstance(given, Mapping) else given)
        pairs = [(x, value) for x, value in pairs]
    except (KeyError, TypeError, ValueError):
        raise ValueError(_FORMS) from None
    read, errors = [], []
    for index, (x, value) in enumerate(pairs):
        try:
            read.append((space.parse_point(x), _outcome(value, options.scoring)))
        except ValueError as error:
            errors.append(f"warm_start[{index}]: {error}")
    if errors and not (read and isinstance(given, Mapping)):
        raise ValueError(errors[0])
    known, other = Known(), []
    for row, outcome in read:
        if outcome.failure is not None or outcome.kind is options.scoring.kind:
            known.results.append((row, outcome))
        else:
            other.append((outcome.value, row))
    known.hints = [row for _, row in sorted(other)]
    return known


def _outcome(value: Any, scoring: Scoring) -> Observation:
    if isinstance(value, Observation):
        return value
    own = value.value if isinstance(value, Outcome) else value
    with contextlib.suppress(ValueError):  # `read` says what is wrong with a ragged list.
        if not isinstance(own, Labelled | Mapping) and np.ndim(own) == 0:
            scoring = Scoring(Kind.VALUE)
    return scoring.read(value)


def _pairs_of(result: Mapping[str, Any], scoring: Scoring) -> Iterator[tuple[Any, Any]]:
    history = result.get("history", result)
    if "value" not in history:  # One of SciPy's own results.
        yield result["x"], Scoring(None).read(result["fun"])
        return
    # An outage's failures say nothing about their points.
    had_outage = result.get("stop_reason") == StopReason.OUTAGE
    keys = {Kind.RESIDUALS: "residuals", Kind.OBJECTIVES: "objectives"}
    vectors = history.get(
        "predictions" if scoring.measured else keys.get(scoring.kind or Kind.VALUE)
    )
    labels = history.get("labels") if scoring.measured or "predictions" not in history else None
    # The value of a fit is no value of another objective, but does say which points are good.
    is_hint = vectors is None and "residuals" in history and scoring.kind is Kind.VALUE
    names, margins, notes = (
        history.get(key) for key in ("constraint_names", "constraints", "info")
    )
    for index, (x, failure) in enumerate(zip(history["x"], history["failure"], strict=True)):
        if failure is not None:
            yield from [] if had_outage else [(x, Observation(failure=failure))]
        elif is_hint:
            yield x, Scoring(Kind.RESIDUALS).read(history["residuals"][index])
        else:
            value = (
                history["value"][index]
                if vectors is None
                else Labelled(np.array(vectors[index], float), labels)
            )
            own = (
                ()
                if margins is None
                else dict(zip(names, margins[index], strict=True))
                if names
                else margins[index]
            )
            yield x, Outcome(value, own, notes and notes[index])
