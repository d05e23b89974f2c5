"""The ask/tell optimiser: a thread-safe interface to a run's `State`."""

import pickle
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from speciate._validation import Seed, check_integer
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.log import Plan, Retry, Tell, events_from_calls
from speciate.optimization.options import MAX_POPULATION, Options, ZSchedule
from speciate.optimization.result import build_summary, describe_stop
from speciate.optimization.space import Point, Row, Space
from speciate.optimization.state import State
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result


@dataclass(frozen=True, eq=False)
class Trial:
    """A point `x` to evaluate. `id` numbers the trials from 0, in the order that `ask` returns."""

    id: int
    x: Point
    # What `x` was when it was asked for, since an objective may change it in place.
    _row: Row | None = field(default=None, repr=False)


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
        scoring = Scoring(Kind.OBJECTIVES if objectives else kind)
        self._begin(Options.from_arguments(Space(bounds), scoring, locals()))

    def _begin(self, options: Options) -> None:
        self._state, self._lock = State(options), threading.RLock()
        self.space, self.seed = self._state.space, self._state.seed

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # Constraints are often lambdas.

        with self._lock:
            options = vars(self._state.options) | {"space": self.space.bounds}
            return {"options": cloudpickle.dumps(options), "events": list(self._state.events)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        options = pickle.loads(stored["options"])
        self._begin(Options(**options | {"space": Space(options["space"])}))
        is_old = "calls" in stored
        self._state.replay(events_from_calls(stored["calls"]) if is_old else stored["events"])

    def plan(self, *, max_evals: int | None = None, max_generations: int | None = None) -> None:
        """Replace both `max_evals` and `max_generations`. None removes a limit."""
        with self._lock:
            self._state.apply(Plan(max_evals, max_generations))

    def ask(self, n: int = 1) -> list[Trial]:
        """Return up to `n` new trials, each with a point `x` and an `id` that counts from 0.

        It returns fewer trials, or none, if the search has stopped, or if a genetic method is
        waiting for the results of its current generation.
        """
        trials: list[Trial] = []
        with self._lock:
            for _ in range(check_integer("n", n, 0, MAX_POPULATION)):
                event = self._state.ask()
                if event.row is None:
                    break
                trials.append(self._trial(event.id, event.row))
        return trials

    def tell(self, trial: Trial | int, value: Any, *, failure: str | None = None) -> None:
        """Report a trial's result: a number, a vector, an `Outcome`, or NaN for a failure.

        Passing `failure` also marks the trial as failed, and records that text as the cause. If the
        result is rejected with an error, the trial stays pending.
        """
        trial_id = trial.id if isinstance(trial, Trial) else check_integer("trial", trial, 0)
        with self._lock:
            if trial_id not in self._state.pending:
                was_asked = trial_id < self._state.next_id
                problem = "already has a result" if was_asked else "was never asked for"
                raise ValueError(f"Trial {trial_id} {problem}.")
            row = self._state.pending[trial_id].row
            if isinstance(trial, Trial) and (trial._row or self.space.parse_point(trial.x)) != row:
                raise ValueError(
                    f"The x of trial {trial_id} is not the point that this optimizer asked for. "
                    "To report a result for any other point, use add()."
                )
            self._state.tell(Tell(trial_id, row, self._read(value, failure)))

    def add(self, x: Any, value: Any, *, failure: str | None = None) -> None:
        """Report a result for a point that `ask` did not return. The arguments are as in `tell`."""
        with self._lock:
            self._state.tell(Tell(None, self.space.parse_point(x), self._read(value, failure)))

    def retry_failed(self) -> int:
        """Make `ask` return every failed point again, before new points. Return their number."""
        with self._lock:
            n_failed = len(self._state.failed_rows())
            self._state.apply(Retry())
        return n_failed

    @property
    def nfev(self) -> int:
        """The number of results reported with `tell` or `add`, including failures."""
        return len(self._state.history.evaluations)

    @property
    def nit(self) -> int:
        """The number of finished generations."""
        with self._lock:
            return self._state.nit

    @property
    def pending(self) -> list[Trial]:
        """The trials that `ask` has returned, and that have no result yet."""
        with self._lock:
            return [self._trial(key, trial.row) for key, trial in self._state.pending.items()]

    @property
    def best(self) -> tuple[Point, float] | None:
        """The best feasible point so far and its value, or None. This is faster than `result`."""
        best = self._state.history.best
        return None if best is None else (self.space.point(best.row), best.outcome.value)

    @property
    def stop_reason(self) -> StopReason | None:
        """The reason why the search has stopped, or None if it can continue."""
        with self._lock:
            return self._state.stop_reason

    @property
    def message(self) -> str:
        """A sentence that says why the search has stopped, or that it can continue."""
        with self._lock:
            return describe_stop(self._state.setup, self._state.search, self.stop_reason)

    @property
    def summary(self) -> "Result":
        """A fast subset of `result`, without the history, standard errors or noise averaging."""
        with self._lock:
            return build_summary(self._state.history, self.nit)

    @property
    def result(self) -> "Result":
        """The best point so far, as a `scipy.optimize.OptimizeResult`.

        It has `x`, `fun`, `nfev`, `nfail`, `nit`, `success`, `message`, `stop_reason` and
        `history`. If no evaluation has succeeded, `x` is None and `success` is False. `converged`
        says whether `x` was shown to be a local minimum. `minima` lists `x` and the other minima
        that were found, each with the number of local searches that ended there, `n_descents`.
        `at_bounds` names the parameters that are on a bound. `feasible` says whether `x` satisfies
        the constraints. `constraints` and `info` come from its `Outcome`.

        A fit also has the fields of `least_squares`, and several objectives give those of `pareto`.
        With noise, `x` is the point with the best estimated mean, `fun` is that estimate, and
        `fun_error` is its standard error. `constraints` and `feasible` then refer to means too.

        `history` is a dict. These keys have one entry per evaluation: "x", "value" (NaN for a
        failure, and the cost for a fit), "best" (the best value so far), "failure" (its cause, or
        None), "feasible", "constraints", "info" and "generation". `to_frame()` returns the
        evaluations as a pandas table. These keys have one entry per generation: "z",
        "population_size", "evaluations" and "saved" (the candidates that were not evaluated). A fit
        also has each evaluation's "residuals", and their "labels" if they have an index or a mask.
        """
        with self._lock:
            return self._state.result()

    def _trial(self, trial_id: int, row: Row) -> Trial:
        return Trial(trial_id, self.space.point(row), row)

    def _read(self, value: Any, failure: str | None) -> Observation:
        """Convert a reported result. Raise an error if its form differs from the earlier ones."""
        if failure is not None:
            return Observation(failure=str(failure))
        history = self._state.history
        return history.conform(history.scoring.read(value))
