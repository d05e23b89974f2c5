"""A journal as a result, with no objective, no search and no lock."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.history import Evaluation, Generation, History
from speciate.optimization.journal.codec import PointCodec, decode_outcome
from speciate.optimization.journal.file import Event, EventReader
from speciate.optimization.journal.problem import (
    describe_scoring,
    read_parameters,
    read_scoring,
    returns_in,
    returns_of,
)
from speciate.optimization.journal.verdict import decode_verdict
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.options import Options
from speciate.optimization.result import result_of

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

# Standard errors and the averaging of noise look at so many of the lowest results.
_MODELLED = 1_000


class Loaded(NamedTuple):
    """A result, and as much of its options as the journal holds."""

    result: "Result"
    options: Options


def load_journal(path: str | os.PathLike[str]) -> "Result":
    """Return the result that a journal holds so far. It evaluates nothing, and changes nothing.

    It works while a run holds the journal. The result is that of `minimize`, `calibrate` or
    `pareto`, with `pending`, the ids of the evaluations that have begun and not ended. Until a run
    has ended, `stop_reason` is None. A warm start is not in a journal, so it is not in this result.
    """
    return load(path).result


def load(path: str | os.PathLike[str], scoring: Scoring | None = None) -> Loaded:
    """Do the work of `load_journal`. A `scoring` judges the results in place of the run's own."""
    with Path(path).expanduser().open("rb") as lines:
        events = EventReader(path, with_points_of_asks=False).read(lines)
    if not (starts := [event for event in events if event["event"] == "start"]):
        raise ValueError(f"the journal {path} holds no run yet")
    start = starts[-1]
    try:
        options = Options(
            read_parameters(start["problem"]["parameters"]),
            read_scoring(start),
            journal=path,
            max_evals=start["max_evals"],
            noisy=start.get("noisy", False),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"the journal {path} is damaged where it describes the problem ({error})"
        ) from None
    is_rescored = scoring is not None and describe_scoring(scoring) != describe_scoring(
        options.scoring
    )
    if scoring and is_rescored:
        if returns_of(scoring) != returns_in(start["problem"]):
            raise ValueError(f"the journal {path} holds another kind of result than the problem")
        options = replace(options, scoring=scoring)
    history = History(options.space, options.scoring, options.noisy)
    setup = Setup(options, Constraints((), options.space), history, start["seed"], None)
    finished = _fill(history, events, options)
    pending = {event["id"] for event in events if event["event"] == "ask"}
    pending -= {event["id"] for event in events if event["event"] in ("result", "failure")}
    message = (
        f"The run has not ended: {len(finished):,} of {options.max_evals:,} evaluations are done, "
        f"and {len(pending):,} under way."
    )
    if is_rescored:
        message = "The runs are judged by goals, limits or measurements that have changed since."
    result = result_of(setup, _NoSearch(), None, message)
    if events[-1]["event"] == "end" and not is_rescored:
        result.update(decode_verdict(events[-1], result, options.space))
    result.update(seed=start["seed"], pending=sorted(pending), checks=[])
    result.history.update(id=np.array([each["id"] for each in finished], int))
    return Loaded(result, options)


def _fill(history: History, events: list[Event], options: Options) -> list[Event]:
    """Give `history` the evaluations within the latest bounds, and return their events."""
    codec, kept = PointCodec(options.space), []
    for event in events:
        if event["event"] in ("result", "failure") and (row := codec.row_of(event["x"])):
            found = decode_outcome(event, options.scoring)
            try:
                found = history.conform(found)
            except WrongKindError as error:
                found = Observation(failure=str(error), seconds=found.seconds)
            history.append(Evaluation(row, found))
            kept.append(event)
    if options.noisy or history.kind is Kind.RESIDUALS:
        successes = (each for each in history.evaluations if each.outcome.failure is None)
        for each in sorted(
            successes, key=lambda each: (each is not history.best, each.outcome.value)
        )[:_MODELLED]:
            history.add_to_archive(replace(each))
    return kept


class _NoSearch(Search):
    def __init__(self) -> None:
        self.generations: list[Generation] = []

    def propose(self, ticket: int) -> FloatArray | None:
        return None

    def observe(self, ticket: int | None, evaluation: Any) -> None:
        return None

    def has_converged(self) -> bool:
        return False
