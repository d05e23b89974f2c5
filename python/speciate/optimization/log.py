"""The events of a run. `State` folds them, a pickle holds them, and a journal stores them."""

from typing import Any, TypeAlias

from msgspec import Struct

from speciate.optimization.goal.observation import Observation
from speciate.optimization.space import Row

# Pickles name these classes and store their fields by position, so add new fields at the end.


class Plan(Struct, tag=True):
    """The limits were set."""

    max_evals: int | None
    max_generations: int | None


class Ask(Struct, tag=True, gc=False):
    """The search was asked for the trial `id`. `row` is None if it had no point to give."""

    id: int
    row: Row | None


class Tell(Struct, tag=True, gc=False):
    """A result arrived. `id` is None for a point that was not asked for."""

    id: int | None
    row: Row
    outcome: Observation
    is_check: bool = False  # It repeats the evaluation `id`, after the objective has changed.


class Retry(Struct, tag=True):
    """The failed points were queued again."""


class Restart(Struct, tag=True):
    """A new search began from the results so far, or without them if the objective had changed."""

    objective_changed: bool = False


class Round(Struct, tag=True):
    """The points of the posterior's next round were chosen. An `Ask` follows for each."""

    rows: list[Row]
    is_fit_finished: bool


Event: TypeAlias = Plan | Ask | Tell | Retry | Restart | Round


def events_from_calls(calls: list[tuple[str, tuple[Any, ...], Any]]) -> list[Event]:
    """Convert the list of (method, arguments, return value) in a pickle of release 0.2.0."""
    events: list[Event] = []
    rows: dict[int, Row] = {}
    queue: list[Row] = []
    next_id = 0
    for method, arguments, returned in calls:
        match method, arguments:
            case "_plan", limits:
                events.append(Plan(*limits))
            case "_ask", _:
                events.append(Ask(next_id, returned))
                rows[next_id] = returned
                next_id += returned is not None
            case "_tell", (trial_id, outcome):
                events.append(Tell(trial_id, rows[trial_id], outcome))
            case "_add", (row, outcome):
                events.append(Tell(None, row, outcome))
            case "retry_failed", _:
                events.append(Retry())
            # These two are the first calls of an optimizer that could not replay its own pickle.
            case "_reopen", (pending, next_id, queue):
                rows = dict(pending)
                events += [*map(Ask, rows, rows.values()), Ask(next_id, None)]
            case "_restart", (results, _):
                events += [Tell(None, row, outcome) for row, outcome in results]
                events += [Retry(), Restart()] if queue else [Restart()]
    return events
