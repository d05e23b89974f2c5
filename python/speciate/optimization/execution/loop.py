"""The main loop: ask for points, evaluate them on the workers, and record the results."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from speciate._messages import counted, in_command, option_name
from speciate._validation import check_integer
from speciate.optimization.execution import diagnostics
from speciate.optimization.execution.callbacks import adapt_callback
from speciate.optimization.execution.evaluate import Objective
from speciate.optimization.execution.interrupts import DeferredInterrupts
from speciate.optimization.execution.workers import start_workers
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.history import Evaluation
from speciate.optimization.journal import records
from speciate.optimization.journal.file import Journal
from speciate.optimization.journal.loading import encode_end
from speciate.optimization.journal.resume import StoredRun
from speciate.optimization.log import Ask, Plan, Retry, Round, Tell
from speciate.optimization.options import Options
from speciate.optimization.posterior.rounds import Rounds, find_obstacle, is_fit_finished
from speciate.optimization.recheck import Check
from speciate.optimization.result import build_summary
from speciate.optimization.state import State
from speciate.optimization.stop_reason import StopReason
from speciate.optimization.warm_start import check_warm_start, read_warm_start

if TYPE_CHECKING:
    from speciate.optimization.frame import Result


class _Stop(NamedTuple):
    reason: StopReason
    message: str


class Run:
    """One call of `minimize`, `least_squares`, `calibrate` or `pareto`.

    Its trials have ids from 1. The workers get a check of trial n under the id -n, and a check of
    the warm start under the id 0.
    """

    def __init__(self, objective: Objective, options: Options, isolate: bool) -> None:
        self._options, self._max_evals = options, check_integer("max_evals", options.max_evals, 1)
        self._notes: list[str] = []  # Sentences for the result's message.
        options, self._warm_start = read_warm_start(options, self._notes)
        self._state = State(options)
        self._callbacks = [] if options.callback is None else [adapt_callback(options.callback)]
        self._workers = start_workers(objective, options, isolate)
        self._progress = None
        if options.verbose:
            from speciate.optimization.execution.progress import Progress  # tqdm is slow to load.

            self._progress = Progress(options)
            self._callbacks.insert(0, self._progress.show)
        self._stored: StoredRun | None = None  # Set once the journal has passed its checks.
        self._deadline = math.inf
        self._n_resumed = self._n_retries = 0
        # The ids that the journal left pending, by whether they belong to the posterior.
        self._unsubmitted: dict[bool, deque[int]] = {False: deque(), True: deque()}
        self._checks: list[Check] = []
        self._check_outcomes: dict[int, Observation] = {}
        self._summaries: deque[Result] = deque()  # The results so far that await the callbacks.
        self._interrupts = DeferredInterrupts()
        self._stop: _Stop | None = None  # Why no more points may start.
        self._outage = diagnostics.OutageDetector(self._max_evals)
        self._initial_failures: list[Observation] = []  # This call's failures before any success.
        self._warned_of_slow_constraints = False
        self._n_borrowed = 0  # The part of `posterior_evals` that the search may use.
        self._rounds: Rounds | None = (
            None  # Set when the search has ended and the posterior begins.
        )

    def close(self) -> None:
        """Stop the workers and the progress bar."""
        if self._progress:
            self._progress.close()
        self._workers.close()

    def execute(self, journal: Journal | None, identity: dict[str, str]) -> "Result":
        """Resume from the journal if there is one, run to the end, and return the result."""
        self._deadline = time.monotonic() + (self._options.max_time or math.inf)
        interrupt_message = (
            "Interrupted while resuming, before the journal's results were confirmed against the "
            "current objective. Run again with the same journal to resume."
        )
        if journal is None:
            interrupt_message = "Interrupted while checking the warm start."
        with self._interrupts.handlers_installed():
            try:
                self._begin(journal, identity)
                interrupt_message = "Interrupted. This is the best result so far."
                self._evaluate_until_stopped()
                if self._options.posterior_evals:
                    self._evaluate_rounds()
            except KeyboardInterrupt:
                self._stop = _Stop(StopReason.INTERRUPTED, interrupt_message)
                self._record_successes_after_interrupt()
            else:
                self._raise_if_all_failed()
            finally:
                if self._outage.cause:
                    self._write(records.Outage(self._outage.failed_ids))
            result = self._build_result()
            if self._stored:
                # This record is optional, so an error in writing it must not lose the result.
                with contextlib.suppress(KeyboardInterrupt, OSError), self._interrupts:
                    self._write(encode_end(result, self._state))
        return result

    def _begin(self, journal: Journal | None, identity: dict[str, str]) -> None:
        """Check the warm start and the journal, and build the state from them."""
        options = self._state.options
        stored = StoredRun(journal, options, identity) if journal else None
        if stored and self._options.rng is None and stored.seed is not None:
            options = replace(options, rng=stored.seed)
        options, warm_start = check_warm_start(options, self._warm_start, self._repeat, self._notes)
        state = self._state = State(options)
        state.next_id, state.n_free = 1, len(warm_start)
        if stored:
            self._notes += stored.resume(state, warm_start, self._repeat)
        else:
            state.replay([Plan(self._max_evals, options.max_generations), *warm_start])
        self._stored = stored
        self._n_resumed = state.n_results - state.n_posterior
        for trial_id, trial in state.pending.items():
            if not state.constraints.violation(trial.row):  # The constraints may have changed.
                self._unsubmitted[trial.is_posterior].append(trial_id)
        if journal and options.retry_failed:
            self._n_retries = len(state.failed_rows())
            self._write(records.Retry())
            state.apply(Retry())
        if self._progress:
            self._progress.start(state.n_results)

    def _write(self, entry: Ask | Tell | Round | records.Record) -> None:
        if self._stored:
            self._stored.write(entry)

    def _evaluate_until_stopped(self) -> None:
        """Submit, wait and record, until nothing is running and nothing more may start."""
        while True:
            try:
                if self._outage.is_suspected and not (self._outage.cause or self._is_stopping()):
                    for check in self._outage.investigate(self._state, self._repeat):
                        self._write(check.event())
                        if self._is_stopping():
                            break
                self._fill_workers()
                if not self._workers.running:
                    return
                self._collect()
            except BrokenExecutor as error:
                if not self._state.n_successes:
                    raise
                message = f"Stopped early, because the workers can run no more evaluations. {error}"
                self._stop = _Stop(StopReason.WORKERS_LOST, message)
                self._run_callbacks()

    def _evaluate_rounds(self) -> None:
        """Run the posterior's rounds, beginning with any that the journal left unfinished."""
        if self._is_halted() or find_obstacle(self._state):
            return
        state, budget = self._state, self._options.posterior_evals
        # A posterior around a poor fit would be wrong, so half of its budget may finish the fit.
        is_finished = is_fit_finished(state)
        while not (is_finished or state.round_starts) and self._n_borrowed < budget // 2:
            step = max(state.space.dimension + 1, self._workers.capacity())
            self._n_borrowed = min(self._n_borrowed + step, budget // 2)
            if self._n_left() > 0:  # A journal may hold these evaluations already.
                self._evaluate_until_stopped()
                if self._is_halted():
                    return
                is_finished = is_fit_finished(state)
        self._rounds = rounds = Rounds(state, self._max_evals)
        while True:
            self._evaluate_until_stopped()
            if self._is_halted():
                return
            rows = rounds.next_round(budget, self._workers.capacity(), is_finished)
            if not rows:
                return
            event = Round(rows, is_finished)
            self._write(event)
            state.apply(event)

    def _is_halted(self) -> bool:
        return self._stop is not None or self._outage.cause is not None

    def _is_stopping(self) -> bool:
        return self._stop is not None or time.monotonic() >= self._deadline

    def _fill_workers(self) -> None:
        state, is_posterior = self._state, self._rounds is not None
        while self._may_submit():
            unsubmitted = self._unsubmitted[is_posterior]
            if unsubmitted:
                trial_id = unsubmitted.popleft()
            else:
                event = state.ask_round() if is_posterior else state.ask()
                if event.row is None:  # The search has ended, or awaits pending results.
                    return
                self._write(event)
                trial_id = event.id
            row = state.pending[trial_id].row
            self._workers.submit(trial_id, self._options.space.point(row))

    def _may_submit(self) -> bool:
        """Say whether a new point may start now. Past the deadline, also set the stop reason."""
        n_started = self._state.n_results + len(self._workers.running)
        if self._stop or len(self._workers.running) >= self._n_left():
            return False
        if n_started > 0 and time.monotonic() >= self._deadline:  # The first point always runs.
            message = f"The time limit of {self._options.max_time:g} s was reached."
            self._stop = _Stop(StopReason.MAX_TIME, message)
            return False
        # This only pauses the run: a running evaluation may still succeed.
        if self._too_many_initial_failures() or self._outage.is_suspected:
            return False
        return len(self._workers.running) < self._workers.capacity()

    def _n_left(self) -> int:
        """Return how many more results the budget of the search, or of the posterior, allows."""
        state = self._state
        if self._rounds is None:
            return self._max_evals + self._n_borrowed - (state.n_results - state.n_posterior)
        return self._options.posterior_evals - self._rounds.n_spent

    def _too_many_initial_failures(self) -> bool:
        at_limit = len(self._initial_failures) >= diagnostics.MAX_INITIAL_FAILURES
        return at_limit and not self._state.n_successes

    def _repeat(self, known: list[Evaluation]) -> Iterator[Check]:
        """Evaluate known points again, in batches. One whose form has changed counts as failed."""
        if self._progress:
            self._progress.announce_checks(known)
        size = self._workers.capacity() if all(evaluation.id for evaluation in known) else 1
        for start in range(0, len(known), size):
            batch = {-(entry.id or 0): entry for entry in known[start : start + size]}
            for task_id, evaluation in batch.items():
                self._workers.submit(task_id, self._options.space.point(evaluation.row))
            # Wait for the whole batch, so that no check is running if the caller stops iterating.
            while len(self._check_outcomes) < len(batch):
                self._collect()
            for task_id, evaluation in batch.items():
                outcome = self._check_outcomes.pop(task_id)
                try:
                    if outcome.failure is None:
                        outcome = outcome.reordered_like(evaluation.outcome)
                except WrongKindError as error:
                    outcome = Observation(failure=str(error), seconds=outcome.seconds)
                self._checks.append(Check(evaluation, outcome))
            yield from self._checks[-len(batch) :]

    def _collect(self) -> None:
        """Wait for evaluations to finish, and record them."""
        self._workers.wait()
        while self._record_one():
            pass
        # A callback may be slow or raise an error, so all results are in the journal first.
        self._run_callbacks()

    def _record_one(self, skip_failure: bool = False) -> bool:
        """Pass one finished evaluation to the journal and the state. Return False if none was."""
        state = self._state
        with self._interrupts:  # Ctrl-C waits, so that a finished result is not lost.
            finished = self._workers.pop_finished()
            if finished is None:
                return False
            task_id, outcome = finished
            if task_id <= 0:
                self._check_outcomes[task_id] = outcome
                return True
            if skip_failure and outcome.failure is not None:
                return True
            event = Tell(task_id, state.pending[task_id].row, outcome)
            self._write(event)
            outcome = state.tell(event)
            self._outage.observe(task_id, outcome, state, self._workers.capacity())
        if not skip_failure:
            self._detect_setup_mistakes(outcome)
        if self._callbacks:
            self._summaries.append(self._summarize(outcome))
        return True

    def _record_successes_after_interrupt(self) -> None:
        """Record the successes that have finished. Skip failures, which Ctrl-C may have caused."""
        for _ in range(len(self._workers.running)):
            with contextlib.suppress(BrokenExecutor, KeyboardInterrupt):
                self._record_one(skip_failure=True)

    def _detect_setup_mistakes(self, outcome: Observation) -> None:
        """Raise an error if results have the wrong format, and warn once of slow constraints."""
        if not self._state.n_successes:
            self._initial_failures.append(outcome)
            if error := diagnostics.find_format_error(self._initial_failures):
                self._give_up(error)
        elif outcome.failure is None and not self._warned_of_slow_constraints:
            self._warned_of_slow_constraints = diagnostics.warn_if_constraints_are_slow(
                self._state.constraints.seconds, outcome.seconds
            )

    def _summarize(self, latest: Observation) -> "Result":
        from speciate.optimization.frame import IntermediateResult

        state = self._state
        summary = build_summary(state.history, state.nit)
        n_failures = state.n_results - state.n_successes
        summary.update(nfev=state.n_results, nfail=n_failures, failure=latest.failure)
        point = summary.x
        if point is None:  # No evaluation has succeeded.
            point = state.space.by_name(np.full(len(state.space.parameters), math.nan))
        return IntermediateResult(summary, point)  # type: ignore[abstract]

    def _run_callbacks(self) -> None:
        """Pass on the new summaries. Stop if a callback returns True or raises StopIteration."""
        while self._summaries:
            summary = self._summaries.popleft()
            for callback in self._callbacks:
                try:
                    answer = callback(summary)
                except StopIteration:
                    answer = True
                # Other truthy values do not count: `lambda state: file.write(...)` gives a number.
                if not self._stop and (answer is True or answer is np.True_):
                    self._stop = _Stop(StopReason.CALLBACK, "The callback asked to stop.")

    def _raise_if_all_failed(self) -> None:
        state = self._state
        all_failed = state.n_results > 0 and not state.n_successes and not self._stop
        if (all_failed or self._too_many_initial_failures()) and not self._outage.cause:
            # Without failures of its own, this call has read them all from the journal.
            failures = self._initial_failures or [state.history.evaluations[-1].outcome]
            self._give_up(diagnostics.all_failed_error(failures[0], state.n_results))

    def _give_up(self, error: Exception) -> NoReturn:
        if self._stored:
            self._stored.cancel_failures(self._state)
        raise error

    def _build_result(self) -> "Result":
        """Return the search's result, with the loop's reason to stop, its notes and its checks."""
        result = self._state.run_result()
        finished = datetime.now(UTC).isoformat(timespec="seconds")
        result.provenance.settings |= {"max_evals": self._max_evals, "finished": finished}
        if self._rounds:
            from speciate.optimization.posterior.summary import add_posterior  # It loads pandas.

            add_posterior(result, self._rounds)
        elif self._options.posterior_evals:
            obstacle = find_obstacle(self._state) or "the run was stopped before it began"
            self._notes.append(f"There is no posterior, because {obstacle}.")
        stop = self._final_stop(search_has_stopped=result.stop_reason is not None)
        sentences = [result.message]
        if stop is not None:
            # Of the loop's reasons, only a spent budget is a success, and only without a tolerance.
            is_spent = stop.reason in (StopReason.MAX_EVALS, StopReason.MAX_TIME)
            sentences = [stop.message, result.note]
            if is_spent and self._options.tolerances and result.converged:
                sentences.append("The test of the requested tolerance needs more evaluations.")
            elif is_spent and self._options.tolerances:
                sentences.insert(1, "Convergence to the requested tolerance was not confirmed.")
            success = result.success and is_spent and not self._options.tolerances
            result.update(stop_reason=stop.reason.value, success=success)
        n_not_retried = self._n_retries - max(self._max_evals - self._n_resumed, 0)
        if n_not_retried > 0:
            points = counted(n_not_retried, "more failed point")
            sentences.append(f"Increase {option_name('max_evals')} to retry {points}.")
        result["message"] = " ".join(filter(None, sentences + self._notes))
        result["checks"] = [check.report(self._options.space) for check in self._checks]
        return result

    def _final_stop(self, search_has_stopped: bool) -> _Stop | None:
        """Return why the loop stopped, or None if the search stopped for a reason of its own."""
        max_evals, n_resumed = self._max_evals, self._n_resumed
        if self._outage.cause:
            n_left = self._n_left() + len(self._outage.failed_ids)
            how_to_resume = "resume from a journal or pass this result as warm_start"
            if in_command():
                how_to_resume = "run the same command again"
            message = (
                "Stopped, because no point can be evaluated at present. "
                f"{self._outage.cause} Fix the cause and {how_to_resume}: the latest failures are "
                f"then discarded, which leaves {counted(n_left, 'evaluation')} of the budget."
            )
            return _Stop(StopReason.OUTAGE, message)
        if self._stop or search_has_stopped:
            return self._stop
        message = f"The budget of {counted(max_evals, 'evaluation')} is used up."
        if n_resumed > max_evals + self._options.posterior_evals // 2:
            message = (
                f"The journal already has {n_resumed:,} evaluations, and the budget is only "
                f"{max_evals:,}. To continue, set {option_name('max_evals')} above {n_resumed}."
            )
        return _Stop(StopReason.MAX_EVALS, message)
