"""Loading a result from a journal, without evaluating, searching or locking the file."""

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
from speciate.optimization.journal import codec
from speciate.optimization.journal.codec import PointCodec, decode_outcome, encode_scoring
from speciate.optimization.journal.file import Event, EventReader
from speciate.optimization.journal.verdict import decode_verdict
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.options import Options
from speciate.optimization.result import build_result

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

# Standard errors and the averaging of noise look at so many of the lowest results.
_MODELLED = 1_000


class Loaded(NamedTuple):
    """A result that was loaded from a journal, with the options that the journal stores."""

    result: "Result"
    options: Options


def load_journal(path: str | os.PathLike[str]) -> "Result":
    """Load the result so far from a journal, without evaluating anything or changing the file.

    This also works while an optimisation is writing to the journal. The result has the same fields
    as that of `minimize`, `calibrate` or `pareto`. It also has `pending`, the ids of the
    evaluations that have started but not finished. `stop_reason` is None until the optimisation has
    ended. A journal does not store the warm start, so the result does not include it.
    """
    return load(path).result


def load(path: str | os.PathLike[str], scoring: Scoring | None = None) -> Loaded:
    """Load a journal's result and options. `scoring`, if given, replaces the stored rules."""
    with Path(path).expanduser().open("rb") as lines:
        events = EventReader(path, with_points_of_asks=False).read(lines)
    if not (starts := [event for event in events if event["event"] == "start"]):
        raise ValueError(f"The journal {path} holds no optimisation yet.")
    start = starts[-1]
    try:
        options = Options(
            codec.decode_parameters(start["problem"]["parameters"]),
            codec.decode_scoring(start),
            journal=path,
            max_evals=start["max_evals"],
            noisy=start.get("noisy", False),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The description of the problem in the journal {path} is damaged ({error})."
        ) from None
    is_rescored = scoring is not None and encode_scoring(scoring) != encode_scoring(options.scoring)
    if scoring and is_rescored:
        if codec.encode_result_type(scoring) != codec.stored_result_type(start["problem"]):
            raise ValueError(
                f"The journal {path} holds {codec.stored_result_type(start['problem'])}, but the "
                f"problem now needs {codec.encode_result_type(scoring)}. Use a new journal."
            )
        options = replace(options, scoring=scoring)
    history = History(options.space, options.scoring, options.noisy)
    setup = Setup(options, Constraints((), options.space), history, start["seed"], None)
    finished = _fill(history, events, options)
    pending = {event["id"] for event in events if event["event"] == "ask"}
    pending -= {event["id"] for event in events if event["event"] in ("result", "failure")}
    message = (
        f"The optimisation is still running or was cut short: {len(finished):,} of "
        f"{options.max_evals:,} evaluations have finished, and {len(pending):,} more started."
    )
    if is_rescored:
        message = "The goals, limits or data were edited, so the journal's results were recomputed."
    result = build_result(setup, _NoSearch(), None, message)
    if events[-1]["event"] == "end" and not is_rescored:
        result.update(decode_verdict(events[-1], result, options.space))
    result.update(seed=start["seed"], pending=sorted(pending), checks=[])
    result.history.update(id=np.array([each["id"] for each in finished], int))
    return Loaded(result, options)


def _fill(history: History, events: list[Event], options: Options) -> list[Event]:
    """Give `history` the evaluations within the latest bounds, and return their events."""
    points, kept = PointCodec(options.space), []
    for event in events:
        if event["event"] in ("result", "failure") and (row := points.decode_row(event["x"])):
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
