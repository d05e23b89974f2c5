"""The ask/tell optimiser, on which `minimize` and the other functions are built."""

import functools
import pickle
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from speciate._validation import Seed, check_integer, draw_seed
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.history import Evaluation, History
from speciate.optimization.methods.adaptive import AdaptiveSearch
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.methods.fallback import Fallback
from speciate.optimization.methods.genetic import GeneticSearch
from speciate.optimization.options import MAX_POPULATION, Options, ZSchedule, start_point_name
from speciate.optimization.result import build_result, build_summary, describe_stop
from speciate.optimization.space import Point, Row, Space
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

# Proposals in a row that are repeats or break a constraint, before the fallback finds a point.
MAX_IDLE_PROPOSALS = 100

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _in_turn(method: _Method) -> _Method:
    """Have threads call `method` one at a time."""

    @functools.wraps(method)
    def locked(self: "Optimizer", *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(_Method, locked)


@dataclass(frozen=True, eq=False)
class Trial:
    """A point `x` to evaluate. `id` numbers the trials from 0, in the order that `ask` returns."""

    id: int
    x: Point
    # What `x` was when it was asked for, since an objective may change it in place.
    _row: Row | None = field(default=None, repr=False)


@dataclass
class _Pending:
    row: Row
    generation: int
    # The first ticket asked for the point; the others repeated it while it was out.
    tickets: list[int | None] = field(default_factory=list)


class Optimizer:
    """Ask for points, evaluate them anywhere, and tell the results in any order.

    The same seed and sequence of calls give the same points, for any number of threads. Threads may
    share an optimizer. A pickled or copied optimizer continues exactly as the original would.

    Parameters
    ----------
    bounds : a list of (low, high) pairs or a `scipy.optimize.Bounds`, in which case points are
        arrays. Or a dict that maps names to pairs, `Real`, `Integer`, `Share` or `Categorical`, in
        which case points are dicts.
    method, x0, rng, z, tol, rtol, confidence, noisy : as in `minimize`.
    constraints : as in `minimize`. `ask` returns only points that satisfy them.
    max_evals : the planned number of evaluations, which is not enforced. A schedule for `z`
        measures progress against it, and a fit uses its last evaluations for standard errors.
    max_generations : the number of generations after which the search stops.
    population_size : the number of candidates in the first generation.
    residuals : whether each result is a vector of residuals. By default the first result decides.
    objectives : whether each result is 2 to 4 numbers to minimise together, as in `pareto`.
    as_printed, keep, keep_share : options of `method="similarity"`, as in `minimize`.

    Examples
    --------
    >>> optimizer = Optimizer([(-5, 5), (-5, 5)], rng=0)
    >>> for _ in range(20):
    ...     for trial in optimizer.ask(4):
    ...         optimizer.tell(trial, float(trial.x @ trial.x))
    >>> optimizer.result.nfev
    80
    """

    def __init__(
        self,
        bounds: Any,
        *,
        method: str = "adaptive",
        x0: Any = None,
        rng: Seed = None,
        z: ZSchedule = None,
        tol: float | None = None,
        rtol: float | None = None,
        confidence: float = 0.95,
        noisy: bool = False,
        constraints: Any = (),
        max_evals: int | None = None,
        max_generations: int | None = None,
        population_size: int | None = None,
        residuals: bool | None = None,
        objectives: bool = False,
        as_printed: bool = False,
        keep: str | None = None,
        keep_share: float | None = None,
    ) -> None:
        kind = None if residuals is None else Kind.RESIDUALS if residuals else Kind.VALUE
        options = Options(
            Space(bounds), Scoring(Kind.OBJECTIVES if objectives else kind), max_evals=max_evals,
            method=method, x0=x0, rng=rng, z=z, tol=tol, rtol=rtol,
            confidence=confidence, noisy=noisy, constraints=constraints,
            max_generations=max_generations, population_size=population_size,
            as_printed=as_printed, keep=keep, keep_share=keep_share,
        )  # fmt: skip
        self._begin(options)

    @classmethod
    def _from(cls, options: Options) -> "Optimizer":
        optimizer = cls.__new__(cls)
        optimizer._begin(options)
        return optimizer

    def _begin(self, options: Options) -> None:
        self.space, self.seed = options.space, draw_seed("rng", options.rng)
        self._noisy = bool(options.noisy)
        self._constraints = Constraints(options.constraints, self.space)
        self._lock = threading.RLock()
        self._pending: dict[int, _Pending] = {}
        self._pending_rows: dict[Row, _Pending] = {}
        self._queue: deque[Row] = deque()
        self._n_trials = 0
        if options.x0 is not None:
            name = start_point_name()
            self._queue.append(self.space.parse_point(options.x0, name, allow_partial=True))
            if self._constraints.violation(self._queue[0]):
                raise ValueError(f"{name} violates a constraint. The start point must be feasible.")
            options = replace(options, x0=self.space.point(self._queue[0]))
        self._first_options = replace(options, rng=self.seed)
        # The calls that changed the state, each as a method's name, arguments and answer.
        self._calls: list[tuple[str, tuple[Any, ...], Any]] = []
        self._new_search(options)

    def _new_search(self, options: Options) -> None:
        space, x0 = self.space, options.x0
        self._history = History(space, options.scoring, self._noisy)
        self._fallback = Fallback(space, self._constraints.violation, self.seed, self._noisy)
        self._n_tickets = 0
        self._dead_end: StopReason | None = None
        start = None if x0 is None else space.to_unit(space.parse_point(x0))
        self._setup = Setup(options, self._constraints, self._history, self.seed, start)
        method = AdaptiveSearch if options.method == "adaptive" else GeneticSearch
        self._search: Search = method(self._setup)

    def _restart(self, results: list[tuple[Row, Observation]], example: Observation | None) -> None:
        """Begin a new search from `results`. Those that are unlike `example` become failures."""
        self._new_search(self._setup.options)
        self._history.example = example
        for pending in self._pending.values():
            pending.tickets = [None]
        for row, outcome in results:
            try:
                conforming = self._history.conform(outcome)
            except WrongKindError as error:
                conforming = Observation(failure=str(error), seconds=outcome.seconds)
            self._finish(Evaluation(row, conforming, self._constraints.violation(row)), [None])
        self._calls.append(("_restart", (results, example), None))

    @_in_turn
    def __getstate__(self) -> dict[str, Any]:
        """Return the calls so far. The search is deterministic, so they stand for its state."""
        import cloudpickle

        options = vars(self._first_options) | {"space": self.space.bounds}
        return {
            "options": cloudpickle.dumps(options),  # Constraints are often lambdas.
            "calls": list(self._calls),
            "results": [(each.row, each.outcome) for each in self._history.evaluations],
            "pending": {number: each.row for number, each in self._pending.items()},
            "n_trials": self._n_trials,
            "queue": list(self._queue),
            "plan": (self._setup.options.max_evals, self._setup.options.max_generations),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = pickle.loads(state["options"])
        self._begin(Options(**options | {"space": Space(options["space"])}))
        if all(getattr(self, name)(*given) == answer for name, given, answer in state["calls"]):
            self._calls = list(state["calls"])
            return
        # Another release or processor takes another path, so start from the results.
        self._calls.clear()
        self._plan(*state["plan"])
        self._reopen(state["pending"], state["n_trials"], state["queue"])
        self._restart(state["results"], None)

    def _reopen(self, rows: dict[int, Row], n_trials: int, queue: list[Row]) -> None:
        self._pending = {number: _Pending(row, 0, [None]) for number, row in rows.items()}
        self._pending_rows = {each.row: each for each in self._pending.values()}
        self._n_trials, self._queue = n_trials, deque(queue)
        self._calls.append(("_reopen", (rows, n_trials, queue), None))

    @_in_turn
    def plan(self, *, max_evals: int | None = None, max_generations: int | None = None) -> None:
        """Replace both `max_evals` and `max_generations`. None removes a limit."""
        self._plan(max_evals, max_generations)

    def _plan(self, max_evals: int | None, max_generations: int | None) -> None:
        setup = self._setup
        setup.options = replace(setup.options, max_evals=max_evals, max_generations=max_generations)
        self._calls.append(("_plan", (max_evals, max_generations), None))

    @_in_turn
    def ask(self, n: int = 1) -> list[Trial]:
        """Return up to `n` new trials, each with a point `x` and an `id` that counts from 0.

        It returns fewer trials, or none, if the search has stopped, or if a genetic method is
        waiting for the results of its current generation.
        """
        trials: list[Trial] = []
        for _ in range(check_integer("n", n, 0, MAX_POPULATION)):
            if (row := self._ask()) is None:
                break
            trials.append(Trial(self._n_trials - 1, self.space.point(row), row))
        return trials

    def _ask(self) -> Row | None:
        pending = self._next_queued() or self._next_proposed()
        row = None if pending is None else pending.row
        self._calls.append(("_ask", (), row))
        if pending is not None:
            self._pending[self._n_trials] = self._pending_rows[pending.row] = pending
            self._n_trials += 1
        return row

    @_in_turn
    def tell(self, trial: Trial | int, value: Any, *, failure: str | None = None) -> None:
        """Report a trial's result: a number, a vector, an `Outcome`, or NaN for a failure.

        Passing `failure` also marks the trial as failed, and records that text as the cause. If the
        result is rejected with an error, the trial stays pending.
        """
        number = trial.id if isinstance(trial, Trial) else check_integer("trial", trial, 0)
        if number not in self._pending:
            state = "already has a result" if number < self._n_trials else "was never asked for"
            raise ValueError(f"Trial {number} {state}.")
        pending = self._pending[number]
        if (
            isinstance(trial, Trial)
            and (trial._row or self.space.parse_point(trial.x)) != pending.row
        ):
            raise ValueError(
                f"The x of trial {number} is not the point that this optimizer asked for. "
                "To report a result for any other point, use add()."
            )
        self._tell(number, self._read(value, failure))

    def _tell(self, number: int, outcome: Observation) -> None:
        pending = self._pending.pop(number)
        self._pending_rows.pop(pending.row, None)
        self._finish(Evaluation(pending.row, outcome, 0.0, pending.generation), pending.tickets)
        self._calls.append(("_tell", (number, outcome), None))

    @_in_turn
    def add(self, x: Any, value: Any, *, failure: str | None = None) -> None:
        """Report a result for a point that `ask` did not return. The arguments are as in `tell`."""
        self._add(self.space.parse_point(x), self._read(value, failure))

    def _add(self, row: Row, outcome: Observation) -> None:
        self._finish(Evaluation(row, outcome, self._constraints.violation(row), self.nit), [None])
        self._calls.append(("_add", (row, outcome), None))

    @_in_turn
    def retry_failed(self) -> int:
        """Make `ask` return every failed point again, before new points. Return their number."""
        waiting = {*self._queue, *self._pending_rows}
        failed = [
            row
            for row, each in self._history.by_row.items()
            if each.outcome.failure is not None and not each.violation and row not in waiting
        ]
        for row in failed:
            del self._history.by_row[row]
        self._queue.extend(failed)
        self._calls.append(("retry_failed", (), len(failed)))
        return len(failed)

    @property
    @_in_turn
    def nfev(self) -> int:
        """The number of results reported with `tell` or `add`, including failures."""
        return len(self._history.evaluations)

    @property
    @_in_turn
    def nit(self) -> int:
        """The number of finished generations."""
        return len(self._search.generations)

    @property
    @_in_turn
    def pending(self) -> list[Trial]:
        """The trials that `ask` has returned, and that have no result yet."""
        return [
            Trial(key, self.space.point(each.row), each.row) for key, each in self._pending.items()
        ]

    @property
    @_in_turn
    def best(self) -> tuple[Point, float] | None:
        """The best feasible point so far and its value, or None. This is faster than `result`."""
        best = self._history.best
        return None if best is None else (self.space.point(best.row), best.outcome.value)

    @property
    @_in_turn
    def stop_reason(self) -> StopReason | None:
        """The reason why the search has stopped, or None if it can continue."""
        # A search may test its stop only when it is asked, so a look counts as a call.
        reason = self._reason_to_stop()
        if (look := ("_reason_to_stop", (), reason)) not in self._calls[-1:]:
            self._calls.append(look)
        return reason

    def _reason_to_stop(self) -> StopReason | None:
        if self._queue:
            return None
        if self._search.has_converged():
            return StopReason.TOL
        if self.nit >= self._setup.generation_limit:
            return StopReason.MAX_GENERATIONS
        return self._dead_end

    @property
    @_in_turn
    def message(self) -> str:
        """A sentence that says why the search has stopped, or that it can continue."""
        return describe_stop(self._setup, self.stop_reason, self.nit)

    @property
    @_in_turn
    def summary(self) -> "Result":
        """A fast subset of `result`, without the history, standard errors or noise averaging."""
        return build_summary(self._history, self.nit)

    @property
    @_in_turn
    def result(self) -> "Result":
        """The best point so far, as a `scipy.optimize.OptimizeResult`.

        It has `x`, `fun`, `nfev`, `nfail`, `nit`, `success`, `message`, `stop_reason` and
        `history`. If no evaluation has succeeded, `x` is None and `success` is False. `converged`
        says whether `x` was shown to be a local minimum. `minima` lists `x` and the other minima
        that were found. `at_bounds` names the parameters that are on a bound. `feasible` says
        whether `x` satisfies the constraints. `constraints` and `info` come from its `Outcome`.

        A fit also has the fields of `least_squares`, and several objectives give those of `pareto`.
        With `noisy`, `x` is the point with the best estimated mean, `fun` is that estimate, and
        `fun_error` is its standard error.

        `history` is a dict. These keys have one entry per evaluation: "x", "value" (NaN for a
        failure, and the cost for a fit), "best" (the best value so far), "failure" (its cause, or
        None), "feasible", "constraints", "info" and "generation". `to_frame()` returns the
        evaluations as a pandas table. These keys have one entry per generation: "z",
        "population_size", "evaluations" and "saved" (the candidates that were not evaluated). A fit
        also has each evaluation's "residuals", and their "labels" if they have an index or a mask.
        """
        return build_result(self._setup, self._search, self.stop_reason, self.message)

    def _read(self, told: Any, failure: str | None) -> Observation:
        if failure is not None:
            return Observation(failure=str(failure))
        outcome = told if isinstance(told, Observation) else self._history.scoring.read(told)
        return replace(self._history.conform(outcome), error=None)

    def _is_new(self, row: Row) -> bool:
        return row not in self._history.by_row and row not in self._pending_rows

    def _next_queued(self) -> _Pending | None:
        while self._queue:
            row = self._queue.popleft()
            if self._is_new(row):
                return _Pending(row, self.nit, [None])
        return None

    def _next_proposed(self) -> _Pending | None:
        for _ in range(MAX_IDLE_PROPOSALS):
            if self._reason_to_stop() is not None:
                return None
            ticket = self._n_tickets
            unit = self._search.propose(ticket)
            if unit is None:
                return None
            self._n_tickets += 1
            row = self.space.from_unit(unit)
            if violation := self._constraints.violation(row):
                self._answer(ticket, row, Observation(), violation)
                # A model needs a few results before it can steer to allowed points.
                if self.nfev <= self.space.dimension and isinstance(self._search, AdaptiveSearch):
                    break
            elif self._noisy or self._search.needs_repeat(ticket) or self._is_new(row):
                return _Pending(row, self.nit, [ticket])
            elif row in self._pending_rows:
                self._pending_rows[row].tickets.append(ticket)
            else:
                self._answer(ticket, row, self._history.by_row[row].outcome)
        return self._next_found()

    def _next_found(self) -> _Pending | None:
        history = self._history
        allowed = [row for row, each in history.by_row.items() if not each.violation]
        best = history.best.row if history.best else None
        row = self._fallback.find(
            [*allowed, *self._pending_rows], best, lambda row: self._noisy or self._is_new(row)
        )
        if row is not None:
            return _Pending(row, self.nit, [None])
        if not self._n_trials and not self.nfev:
            raise ValueError(
                "No point was found that satisfies the constraints. Check the constraints, or give "
                f"a feasible point as {start_point_name()}."
            )
        is_proven = self._fallback.is_complete
        self._dead_end = StopReason.EXHAUSTED if is_proven else StopReason.NO_POINT_FOUND
        return None

    def _finish(self, evaluation: Evaluation, tickets: list[int | None]) -> None:
        self._history.append(evaluation)
        first, *repeats = tickets
        self._search.observe(first, evaluation)
        for ticket in repeats:
            self._answer(ticket, evaluation.row, evaluation.outcome)

    def _answer(
        self, ticket: int | None, row: Row, known: Observation, violation: float = 0.0
    ) -> None:
        self._search.observe(ticket, Evaluation(row, known, violation, is_fresh=False))
