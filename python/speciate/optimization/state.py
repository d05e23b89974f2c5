"""The state of a run, as a fold over its events.

An `Optimizer`, a run of `minimize`, a pickle, a resumed journal and `load_journal` all build their
state here. The search is deterministic, so replaying the events restores it exactly.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from speciate._validation import draw_seed
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import Evaluation, History
from speciate.optimization.log import Ask, Event, Plan, Restart, Retry, Round, Tell
from speciate.optimization.methods.adaptive import AdaptiveSearch
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.methods.fallback import Fallback
from speciate.optimization.methods.genetic import GeneticSearch
from speciate.optimization.options import MAX_EVALUATIONS, Options, start_point_name
from speciate.optimization.result import build_result, describe_stop
from speciate.optimization.space import Row
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

# After this many proposals in a row that are known or infeasible, the fallback picks the point.
MAX_IDLE_PROPOSALS = 100


@dataclass(slots=True)
class Pending:
    """A trial that has no result yet."""

    row: Row
    generation: int
    # The proposals that await its result: its own, or None, and any that repeated its point.
    tickets: list[int | None]
    is_posterior: bool


class State:
    """The events of a run, and the history, pending trials and search that follow from them.

    Attributes
    ----------
    options : the options before any `Plan`, with the seed drawn and `x0` completed.
    pending : the trials that have no result yet, by id.
    next_id : the id of the next trial.
    n_free : the size of the warm start, which the budget of a `Plan` does not include.
    n_results, n_successes : counts of the trials' results, without added results and checks.
    n_posterior : how many of those results belong to the posterior's rounds.
    round_starts : the length of `history.evaluations` at the start of each round.
    was_fit_finished : whether the search had reached a minimum when the last round began.
    """

    def __init__(self, options: Options, method: type[Search] | None = None) -> None:
        self.space, self.seed = options.space, draw_seed("rng", options.rng)
        self.constraints = Constraints(options.constraints, self.space)
        self._start: Row | None = None
        if options.x0 is not None:
            name = start_point_name()
            self._start = self.space.parse_point(options.x0, name, allow_partial=True)
            if self.constraints.violation(self._start):
                raise ValueError(f"{name} violates a constraint. The start point must be feasible.")
            options = replace(options, x0=self.space.point(self._start))
        self.options = replace(options, rng=self.seed)
        self._method = method or (AdaptiveSearch if options.method == "adaptive" else GeneticSearch)
        self.next_id = self.n_free = 0
        self._n_outdated = 0  # The number of events before the objective last changed.
        self._restart([])

    def replay(self, events: list[Event]) -> bool:
        """Rebuild the state from `events`, and return whether the search repeated their points.

        With another seed, method, release or processor it does not. A new search then begins from
        the results and the pending trials.
        """
        begin = self._n_outdated = 0
        for index, event in enumerate(events):
            if isinstance(event, Restart):
                begin = index + 1
                if event.objective_changed:
                    self._n_outdated = index
        next_id = self.next_id
        self._restart(events[:begin])
        if all(map(self._repeat, events[begin:])):
            return True
        self.next_id = next_id
        self._restart([*events, Restart()])
        return False

    def _repeat(self, event: Event) -> bool:
        """Apply an event as it first happened. Return False if the search now disagrees with it."""
        if isinstance(event, Ask) and event.row not in self._round_queue:
            self.next_id = event.id
            return self.ask() == event
        if isinstance(event, Tell) and event.id is not None:
            pending = self.pending.get(event.id)
            if pending is not None and pending.row != event.row:
                return False
        self.apply(event)
        return True

    def _restart(self, events: list[Event], example: Observation | None = None) -> None:
        """Begin a new search, and give it the results in `events` without asking it for points.

        If there is an `example`, the results whose form differs from it become failures.
        """
        options, space = self.options, self.space
        self.events: list[Event] = []
        self.history = History(space, options.scoring, bool(options.noisy))
        self.history.example = example
        start = None if self._start is None else space.to_unit(self._start)
        self.setup = Setup(options, self.constraints, self.history, self.seed, start)
        self.search = self._method(self.setup)
        self.pending: dict[int, Pending] = {}
        self._pending_by_row: dict[Row, Pending] = {}
        self.n_results = self.n_successes = self.n_posterior = self._next_ticket = 0
        self.round_starts: list[int] = []
        self.was_fit_finished = True
        self._round_queue: dict[Row, None] = {}  # The last round's points that have no trial yet.
        # An ordered set of the points that come before any proposal.
        self._queue: dict[Row, None] = {} if self._start is None else {self._start: None}
        self._fallback = Fallback(space, self.constraints.violation, self.seed, options.noisy)
        self._dead_end: StopReason | None = None
        self._plan = Plan(options.max_evals, options.max_generations)
        self._is_form_fixed = example is not None
        for event in events:
            self.apply(event)
        self._is_form_fixed = False

    def apply(self, event: Event) -> None:
        """Add an event to the log, and update the state."""
        match event:
            case Tell():
                self.tell(event)
                return
            case Ask(trial_id, None):
                self.next_id = max(self.next_id, trial_id)
            case Ask(trial_id, tuple(row)):
                self._open(trial_id, row, ticket=None)
            case Plan():
                self._set_limits(event)
            case Restart(objective_changed=True):
                self._set_limits(self._plan)
                self.round_starts, self._round_queue = [], {}
                self.history.accepts_any_form = not self._is_form_fixed
            case Round(rows, is_fit_finished):
                self.was_fit_finished = is_fit_finished
                self.round_starts.append(len(self.history.evaluations))
                self._round_queue = dict.fromkeys(rows)
            case Retry():
                for row in self.failed_rows():
                    del self.history.by_row[row]
                    self._queue[row] = None
        self.events.append(event)

    def ask(self) -> Ask:
        """Open the next trial, if there is a point to evaluate."""
        row, ticket = (next(iter(self._queue)), None) if self._queue else self._propose()
        event = Ask(self.next_id, row)
        if row is not None:
            self._open(event.id, row, ticket)
        # Asking in vain can change the search, but asking in vain once more cannot.
        if row is not None or self.events[-1:] != [event]:
            self.events.append(event)
        return event

    def ask_round(self) -> Ask:
        """Open a trial for the next point of the posterior's round, if it has one left."""
        event = Ask(self.next_id, next(iter(self._round_queue), None))
        if event.row is not None:
            self.apply(event)
        return event

    def tell(self, event: Tell) -> Observation:
        """Apply a result. Return its outcome, which is a failure if it has the wrong form."""
        history = self.history
        try:
            outcome = event.outcome = history.scoring.compact(history.conform(event.outcome))
        except WrongKindError as error:
            if self.n_successes and not self._is_form_fixed and history.adopts_form(event.outcome):
                self._restart(self.events, example=event.outcome)
                return self.tell(event)
            outcome = Observation(failure=str(error), seconds=event.outcome.seconds, error=error)
        evaluation = Evaluation(event.row, outcome, id=event.id, is_check=event.is_check)
        if outcome.error:  # Its traceback would keep the objective's data alive.
            evaluation.outcome = replace(outcome, error=None)
            event.outcome = replace(event.outcome, error=None)
        # A warm start is never outdated, since each call checks its own.
        if event.id is not None and len(self.events) < self._n_outdated:
            evaluation.is_outdated = event.outcome.failure is None
        self.events.append(event)
        if event.id is not None and not event.is_check:
            self.n_results += 1
            self.n_successes += outcome.failure is None
        self._finish(evaluation)
        return outcome

    def failed_rows(self) -> list[Row]:
        """Return the points that a `Retry` would queue."""
        return [
            row
            for row, evaluation in self.history.by_row.items()
            if evaluation.outcome.failure is not None
            and not evaluation.is_posterior
            and not (evaluation.violation or row in self._pending_by_row)
        ]

    @property
    def nit(self) -> int:
        """The number of finished generations."""
        return len(self.search.generations)

    @property
    def stop_reason(self) -> StopReason | None:
        """The reason why the search has stopped, or None if it can continue."""
        if self._queue:
            return None
        if self.search.has_converged():
            return StopReason.TOL
        if self.nit >= self.setup.generation_limit:
            return StopReason.MAX_GENERATIONS
        return self._dead_end

    def result(self) -> "Result":
        """Return the result that `Optimizer.result` documents."""
        reason = self.stop_reason
        message = describe_stop(self.setup, self.search, reason)
        return build_result(self.setup, self.search, reason, message)

    def run_result(self) -> "Result":
        """Return the result that `minimize` documents, which does not count the warm start."""
        result = self.result()
        result.update(nfev=self.n_results, nfail=self.n_results - self.n_successes, seed=self.seed)
        ids = [evaluation.id or 0 for evaluation in self.history.listed]
        result.history["id"] = np.array(ids, dtype=np.int64)
        return result

    def _set_limits(self, plan: Plan) -> None:
        # The search measures its progress by `history.evaluations`, so give it a budget for those.
        max_evals, offset = plan.max_evals, self.n_free + self.n_posterior - self.history.n_outdated
        if max_evals is not None and offset:
            max_evals = min(max(max_evals + offset, 1), MAX_EVALUATIONS)
        self.setup.options = replace(
            self.options, max_evals=max_evals, max_generations=plan.max_generations
        )
        self._plan = plan

    def _open(self, trial_id: int, row: Row, ticket: int | None) -> None:
        pending = Pending(row, self.nit, [ticket], self._take_from_round(row))
        self.pending[trial_id] = self._pending_by_row[row] = pending
        self._queue.pop(row, None)
        self.next_id = max(self.next_id, trial_id + 1)

    def _take_from_round(self, row: Row) -> bool:
        """Remove `row` from the round's queue, and return whether it was there."""
        is_queued = row in self._round_queue
        self._round_queue.pop(row, None)
        return is_queued

    def _finish(self, evaluation: Evaluation) -> None:
        """Close the evaluation's trial, if any, and pass it to the history and the search."""
        row = evaluation.row
        pending = None if evaluation.id is None else self.pending.pop(evaluation.id, None)
        if pending is None:
            pending = Pending(row, self.nit, [None], self._take_from_round(row))
        elif self._pending_by_row.get(pending.row) is pending:
            del self._pending_by_row[pending.row]
        ticket, *repeats = pending.tickets
        if ticket is None:  # A proposal was tested before it became a trial.
            evaluation.violation = self.constraints.violation(row)
        evaluation.generation, evaluation.is_posterior = pending.generation, pending.is_posterior
        self.n_posterior += evaluation.is_posterior
        self.history.append(evaluation)
        if evaluation.is_outdated:
            return
        # The search's evidence must not change, unless the posterior has found a better point.
        if evaluation.is_posterior and evaluation is not self.history.best:
            return
        self._queue.pop(row, None)
        self.search.observe(ticket, evaluation)
        for ticket in repeats:
            self.search.observe(ticket, Evaluation(row, evaluation.outcome, is_fresh=False))

    def _needs_evaluation(self, row: Row) -> bool:
        return self.options.noisy or not (row in self.history.by_row or row in self._pending_by_row)

    def _propose(self) -> tuple[Row | None, int | None]:
        """Return the search's next point that needs an evaluation, and its ticket."""
        for _ in range(MAX_IDLE_PROPOSALS):
            ticket = self._next_ticket
            unit = None if self.stop_reason else self.search.propose(ticket)
            if unit is None:
                return None, None
            self._next_ticket += 1
            row = self.space.from_unit(unit)
            if violation := self.constraints.violation(row):
                infeasible = Evaluation(row, Observation(), violation, is_fresh=False)
                self.search.observe(ticket, infeasible)
                # A surrogate needs a few results before it can steer to feasible points.
                has_few = len(self.history.evaluations) <= self.space.dimension
                if has_few and self.options.method == "adaptive":
                    break
            elif self._needs_evaluation(row) or self.search.needs_repeat(ticket):
                return row, ticket
            elif row in self._pending_by_row:
                self._pending_by_row[row].tickets.append(ticket)
            else:
                known = self.history.by_row[row].outcome
                self.search.observe(ticket, Evaluation(row, known, is_fresh=False))
        return self._find_by_fallback(), None

    def _find_by_fallback(self) -> Row | None:
        history = self.history
        feasible = [row for row, evaluation in history.by_row.items() if not evaluation.violation]
        best = history.best.row if history.best else None
        row = self._fallback.find([*feasible, *self._pending_by_row], best, self._needs_evaluation)
        if row is not None:
            return row
        if not (self.pending or history.evaluations):
            raise ValueError(
                "No point was found that satisfies the constraints. Check the constraints, or give "
                f"a feasible point as {start_point_name()}."
            )
        is_proven = self._fallback.is_exhaustive
        self._dead_end = StopReason.EXHAUSTED if is_proven else StopReason.NO_POINT_FOUND
        return None
