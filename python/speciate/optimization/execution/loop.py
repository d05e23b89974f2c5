"""The main loop: ask for points, evaluate them on the workers, and record the results."""

import contextlib
import inspect
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._messages import counted, in_command, option_name
from speciate.optimization.execution import diagnostics
from speciate.optimization.execution.evaluate import OutageError
from speciate.optimization.execution.interrupts import DeferredInterrupts
from speciate.optimization.execution.workers import Workers
from speciate.optimization.goal.observation import Observation
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, RecordedEvaluation
from speciate.optimization.options import Callback, Options
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

WARM_START_RTOL = 0.005  # A warm start's values may have been typed with only three digits.


class _Stop(NamedTuple):
    reason: StopReason
    message: str


class Run:
    """One call of `minimize`, `least_squares`, `calibrate` or `pareto`.

    `show` displays progress, and is called before the user's callback. A check, which repeats
    evaluation n, is submitted to the workers under the number -n.
    """

    def __init__(
        self,
        journaled: JournaledOptimizer,
        workers: Workers,
        options: Options,
        show: Callback | None,
    ) -> None:
        self._journaled, self._workers, self._options = journaled, workers, options
        self._callbacks = [] if show is None else [show]  # `show` displays the progress.
        if options.callback is not None:
            self._callbacks.append(_adapt_callback(options.callback))
        self._n_pending = 0  # Evaluations that were submitted, and are not yet recorded.
        self._deferred_interrupts = DeferredInterrupts()  # Ctrl-C waits while inside this.
        # The result so far after each evaluation that the callbacks have not yet been told of.
        self._states_for_callbacks: deque[Result] = deque()
        self._stop: _Stop | None = None  # Why no more points may start. None until then.
        self._outage = diagnostics.OutageDetector(journaled)  # Notices if all points start to fail.
        self._initial_failures: list[Observation] = []  # This call's failures before any success.
        self._warned_of_slow_constraints = False
        # How the best of the user's earlier results (`warm_start`) differed when it was repeated.
        self._warm_start_mismatch: str | None = None

    def reevaluate(self, records: list[RecordedEvaluation]) -> Iterator[Check]:
        """Evaluate earlier points again, in parallel batches, and yield the results in order."""
        queue = deque(records)
        while queue:
            batch: dict[int, RecordedEvaluation] = {}
            while queue and len(batch) < self._workers.capacity():
                record = queue.popleft()
                batch[-record.number] = record  # A repeat of evaluation n has the number -n.
                self._submit_check(record)
            # Wait for the whole batch, so that nothing is pending if the caller stops iterating.
            outcomes: dict[int, Observation] = {}
            while len(outcomes) < len(batch):
                self._workers.wait()
                while finished := self._workers.pop_finished():
                    number, outcome = finished
                    outcomes[number] = outcome
            yield from (Check.of(record, outcomes[number]) for number, record in batch.items())

    def execute(self, begin: Callable[[], None]) -> "Result":
        """Run the optimisation to its end and return the result. `begin` resumes the journal."""
        deadline = time.monotonic() + (self._options.max_time or math.inf)
        interrupt_message = (
            "Interrupted while resuming, before the journal's results were confirmed against the "
            "current objective. Run again with the same journal to resume."
        )
        with self._deferred_interrupts.handlers_installed():
            try:
                begin()
                interrupt_message = "Interrupted. This is the best result so far."
                self._evaluate_until_stopped(deadline)
                self._verify_warm_start()
            except KeyboardInterrupt:
                self._stop = _Stop(StopReason.INTERRUPTED, interrupt_message)
                self._record_successes_after_interrupt()
            else:
                self._raise_if_all_failed()
            finally:
                if self._outage.cause:  # These failures were not the points' fault: void them.
                    self._journaled.set_aside(self._outage.suspect_failures)
            result = self._build_result()
            # The "end" event is optional, so an error in writing it must not lose the result.
            with contextlib.suppress(KeyboardInterrupt, OSError), self._deferred_interrupts:
                self._journaled.record_end(result)
        return result

    def _evaluate_until_stopped(self, deadline: float) -> None:
        """Submit, wait and record, until nothing is pending and nothing more may start."""
        while True:
            try:
                self._fill_workers(deadline)
            except BrokenExecutor as error:
                self._handle_broken_executor(error)
            if not self._n_pending:
                return
            self._workers.wait()
            while self._record_one_finished():
                pass
            # A callback may be slow or raise an error, so all results are in the journal first.
            while self._states_for_callbacks:
                state = self._states_for_callbacks.popleft()
                for callback in self._callbacks:
                    self._run_callback(callback, state)

    def _fill_workers(self, deadline: float) -> None:
        """Submit new points while that is permitted, and then repeat an old one if that is due."""
        while self._may_submit(deadline):
            numbered_point = self._journaled.ask()
            if numbered_point is None:  # The search has ended, or awaits pending results.
                break
            self._workers.submit(*numbered_point)
            self._n_pending += 1
        if self._stop or time.monotonic() >= deadline:
            return
        # After many failures, earlier successes are repeated, to see if everything now fails.
        if record := self._outage.next_check():
            self._submit_check(record)
            self._n_pending += 1

    def _submit_check(self, record: RecordedEvaluation) -> None:
        """Start repeating an earlier evaluation. The negative number marks it as a check."""
        self._workers.submit(-record.number, self._options.space.point(record.row))

    def _may_submit(self, deadline: float) -> bool:
        """Say whether a new point may start now. Past the deadline, also set the stop reason."""
        n_started = self._journaled.n_evaluations + self._n_pending
        if self._stop or n_started >= self._journaled.max_evals:
            return False
        if time.monotonic() >= deadline and n_started > 0:  # The first point always runs.
            message = f"The time limit of {self._options.max_time:g} s was reached."
            self._stop = _Stop(StopReason.MAX_TIME, message)
            return False
        # This only pauses the run: a pending evaluation may still succeed and lift the block.
        if self._too_many_initial_failures() or self._outage.blocks_new_points:
            return False
        return self._n_pending < self._workers.capacity()

    def _too_many_initial_failures(self) -> bool:
        at_limit = len(self._initial_failures) >= diagnostics.MAX_INITIAL_FAILURES
        return at_limit and not self._journaled.n_successes

    def _record_one_finished(self) -> bool:
        """Pass one finished evaluation to the journal and the search. Return False if none was."""
        with self._deferred_interrupts:  # Ctrl-C waits, so that a finished result is not lost.
            try:
                finished = self._workers.pop_finished()
            except BrokenExecutor as error:
                self._n_pending -= 1
                self._handle_broken_executor(error)
                return False
            if finished is None:
                return False
            self._n_pending -= 1
            number, outcome = finished
            if number < 0:  # a repeat of an earlier success, to see if everything now fails
                self._outage.observe_check(outcome)
                return True
            outcome = self._journaled.tell(number, outcome)
            self._outage.observe(number, outcome, self._workers.capacity())
            if isinstance(outcome.error, OutageError):
                self._outage.cause = outcome.failure  # such as an edited script
        self._detect_setup_mistakes(outcome)
        if self._callbacks:
            state = self._journaled.optimizer.summary
            state.update(self._evaluation_counts(), failure=outcome.failure)
            self._states_for_callbacks.append(state)
        return True

    def _detect_setup_mistakes(self, outcome: Observation) -> None:
        """Raise an error if results have the wrong format, and warn once of slow constraints."""
        if not self._journaled.n_successes:
            self._initial_failures.append(outcome)
            if error := diagnostics.find_format_error(self._initial_failures):
                self._journaled.discard()  # A resumed run will ignore these failures.
                raise error
        elif outcome.failure is None and not self._warned_of_slow_constraints:
            self._warned_of_slow_constraints = diagnostics.warn_if_constraints_are_slow(
                self._journaled.optimizer._constraints.seconds, outcome.seconds
            )

    def _evaluation_counts(self) -> dict[str, int]:
        """Return the result's `nfev` and `nfail`, which exclude the warm start and the checks."""
        n_evaluations = self._journaled.n_evaluations
        return {"nfev": n_evaluations, "nfail": n_evaluations - self._journaled.n_successes}

    def _record_successes_after_interrupt(self) -> None:
        """Record the successes that have finished. Skip failures, which Ctrl-C may have caused."""
        for _ in range(self._n_pending):
            with contextlib.suppress(BrokenExecutor, KeyboardInterrupt), self._deferred_interrupts:
                if finished := self._workers.pop_finished():
                    number, outcome = finished
                    if number > 0 and outcome.failure is None:  # A repeat has a negative number.
                        self._journaled.tell(number, outcome)

    def _handle_broken_executor(self, error: BrokenExecutor) -> None:
        """Stop the run with its results so far, or raise `error` if it has none."""
        if not self._journaled.n_successes:
            raise error
        message = f"Stopped early, because the workers can run no more evaluations. {error}"
        self._stop = _Stop(StopReason.WORKERS_LOST, message)

    def _run_callback(self, callback: Callback, state: "Result") -> None:
        """Call `callback`, and stop the run if it returns True or raises StopIteration."""
        try:
            answer = callback(state)
        except StopIteration:
            answer = True
        # Other truthy values do not count: `lambda state: file.write(...)` returns a number.
        if not self._stop and (answer is True or answer is np.True_):
            self._stop = _Stop(StopReason.CALLBACK, "The callback asked to stop.")

    def _verify_warm_start(self) -> None:
        """If the best point came from the warm start, evaluate it again and compare the values."""
        record = self._journaled.warm_best()  # A warm start is results that the user supplied.
        may_check = self._options.verify and not self._options.noisy
        if record and may_check and not (self._stop or self._outage.cause):
            (check,) = self.reevaluate([record])
            self._journaled.checks.append(check)
            self._warm_start_mismatch = _describe_mismatch(record.outcome, check.outcome)

    def _raise_if_all_failed(self) -> None:
        """If the run ended with no success, mark its failures as void in the journal, and raise."""
        journaled = self._journaled
        all_failed = journaled.n_evaluations > 0 and not journaled.n_successes and not self._stop
        # An outage, in which every point fails for an outside reason, goes in the result instead.
        if (all_failed or self._too_many_initial_failures()) and not self._outage.cause:
            journaled.discard()
            if self._initial_failures:
                example = self._initial_failures[0]
            else:  # All the failures came from the journal.
                example = Observation(failure=journaled.optimizer.result.history["failure"][-1])
            raise diagnostics.all_failed_error(example, journaled.n_evaluations)

    def _build_result(self) -> "Result":
        """Return the search's result, with its stop reason, notes and `checks` (re-evaluations)."""
        journaled = self._journaled
        result = journaled.optimizer.result
        stop = self._final_stop(search_has_stopped=result["stop_reason"] is not None)
        if stop is not None:
            self._apply_stop(result, stop)
        self._fail_if_objective_changed(result, stop)
        # `retry_failed` may have queued more points than the remaining budget allows.
        n_not_retried = journaled.n_retries - max(journaled.max_evals - journaled.n_resumed, 0)
        if n_not_retried > 0:
            points = counted(n_not_retried, "more failed point")
            result["message"] += f" Increase {option_name('max_evals')} to retry {points}."
        result["message"] = " ".join([result["message"], *journaled.notes])
        checks = [check.reported(self._options.space) for check in journaled.checks]
        result.update(self._evaluation_counts(), seed=journaled.optimizer.seed, checks=checks)
        result["history"]["id"] = np.array(journaled.numbers)
        result["history"]["seconds"] = np.array(journaled.seconds)
        return result

    def _final_stop(self, search_has_stopped: bool) -> _Stop | None:
        """Return why the loop stopped, or None if the search stopped for a reason of its own."""
        max_evals, n_resumed = self._journaled.max_evals, self._journaled.n_resumed
        if self._outage.cause:  # The objective now fails everywhere, as if a server were down.
            n_left = max_evals - self._journaled.n_evaluations + len(self._outage.suspect_failures)
            how_to_resume = "resume from a journal or pass this result as warm_start"
            if in_command():
                how_to_resume = "run the same command again"
            message = (
                "Stopped, because no point can be evaluated at present. "
                f"{self._outage.cause} Fix the cause and {how_to_resume}: the latest failures are "
                f"then discarded, which leaves {counted(n_left, 'evaluation')} of the budget."
            )
            return _Stop(StopReason.OUTAGE, message)
        if self._stop is None and not search_has_stopped:
            message = f"The budget of {counted(max_evals, 'evaluation')} is used up."
            if n_resumed > max_evals:
                message = (
                    f"The journal already has {n_resumed:,} evaluations, and the budget is only "
                    f"{max_evals:,}. To continue, set {option_name('max_evals')} above {n_resumed}."
                )
            return _Stop(StopReason.MAX_EVALS, message)
        return self._stop

    def _apply_stop(self, result: "Result", stop: _Stop) -> None:
        """Write a stop that the loop imposed, such as a limit or an interrupt, into `result`.

        Such a stop is a success only if it is the evaluation or time limit, and no tolerance was
        set. A stop by the search itself, such as convergence, is not passed here.
        """
        is_budget_used = stop.reason in (StopReason.MAX_EVALS, StopReason.MAX_TIME)
        has_tolerance = bool(self._options.tolerances)
        message = stop.message
        if is_budget_used and has_tolerance:
            message += " Convergence to the requested tolerance was not confirmed."
        message = f"{message} {result.get('note') or ''}".strip()  # the search's own remarks
        success = result["success"] and is_budget_used and not has_tolerance
        result.update(stop_reason=stop.reason.value, message=message, success=success)

    def _fail_if_objective_changed(self, result: "Result", stop: _Stop | None) -> None:
        """Mark the result as unsuccessful if its best value may come from another objective."""
        if self._warm_start_mismatch:  # Its best point gave another result when it was repeated.
            message = (
                "The warm start's values do not match this objective: "
                f"{self._warm_start_mismatch}. Pass its best point as x0 instead."
            )
            result.update(success=False, converged=False, minima=[], message=message)
        elif self._journaled.is_best_outdated():  # The user resumed with `accept_changes`.
            message = (
                "Warning: the best result was recorded before the objective changed, and was kept "
                f"because of {option_name('accept_changes')}. The current objective may not "
                "reproduce it. To find out, start from that point with a new journal."
            )
            if stop is not None:
                message = f"{message} {stop.message}"
            result.update(success=False, converged=False, message=message)


def _describe_mismatch(recorded: Observation, repeated: Observation) -> str | None:
    """Describe how a warm start's best result differs when repeated. None means it does not."""
    old_values = [recorded.value, *recorded.objectives[1:]]  # `value` is the first objective
    new_values = [repeated.value, *repeated.objectives[1:]]
    for old, new in zip(old_values, new_values, strict=False):
        if not math.isclose(old, new, rel_tol=WARM_START_RTOL, abs_tol=1e-12):
            if repeated.failure:
                return f"its best point had the value {old:g}, but now fails ({repeated.failure})"
            return f"its best point had the value {old:g}, but gives {new:g} when evaluated again"
    if repeated.violation:
        most_violated = int(repeated.constraints.argmin())  # A constraint holds if it is >= 0.
        return f"its best point now violates {repeated.constraint_name(most_violated)}"
    return None


def _adapt_callback(callback: Callback) -> Callable[[Any], object]:
    """Wrap a callback with any of SciPy's signatures, so that it takes only the current result."""
    try:
        signature = inspect.signature(callback)
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return callback
    names = list(signature.parameters)

    def accepts(*args: None, **keywords: None) -> bool:
        """Say whether the callback can be called like this. Each None stands for an argument."""
        try:
            signature.bind(*args, **keywords)
        except TypeError:
            return False
        return True

    def needs_x(call: Callable[[Any], object]) -> Callable[[Any], object]:
        """Wrap `call` so that it is skipped until there is a best point, `state.x`."""
        return lambda state: None if state.x is None else call(state)

    if "intermediate_result" in names and accepts(intermediate_result=None):
        return lambda state: callback(intermediate_result=state)
    if "convergence" in names and accepts(None, convergence=None):  # differential_evolution
        return needs_x(lambda state: callback(state.x, convergence=0.0))  # 0: not converged
    if accepts(None):
        return needs_x(lambda state: callback(state.x)) if names[0] == "xk" else callback
    if accepts(None, None):  # trust-constr
        return needs_x(lambda state: callback(state.x, state))
    if accepts(None, None, None):  # dual_annealing, where 0 is the `context` argument
        return needs_x(lambda state: callback(state.x, state.fun, 0))
    raise ValueError(
        f"callback must take one argument, the result so far, but its signature is {signature}."
    )
