"""The loop that keeps the workers busy until the budget is spent or the search is over."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import TYPE_CHECKING

import numpy as np

from speciate.optimization.execution import mistakes
from speciate.optimization.execution.callback import taking_state
from speciate.optimization.execution.evaluate import OutageError
from speciate.optimization.execution.interrupts import InterruptHold
from speciate.optimization.execution.outage import OutageWatch
from speciate.optimization.execution.workers import Workers
from speciate.optimization.goal.observation import Observation
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, Record
from speciate.optimization.options import Callback, Options
from speciate.optimization.stop_reason import StopReason

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

# A warm start may have been typed in with three digits.
WARM_ROUNDING = 0.005


class Run:
    """One call of `minimize` or its like. `show` is a callback that comes before the user's."""

    def __init__(
        self,
        journaled: JournaledOptimizer,
        workers: Workers,
        options: Options,
        show: Callback | None,
    ) -> None:
        self._journaled, self._workers, self._has_tol = journaled, workers, bool(options.tolerances)
        self._max_time, self._space = options.max_time, options.space
        own = None if options.callback is None else taking_state(options.callback)
        self._callbacks = [each for each in (show, own) if each is not None]
        self._n_out = 0
        self._hold = InterruptHold()
        self._unreported: deque[Result] = deque()
        self._stop: tuple[StopReason, str] | None = None
        self._watch = OutageWatch(journaled)
        # This call's failures before the run's first success.
        self._first_failures: list[Observation] = []
        self._is_warned = False
        self._may_check = options.verify and not options.noisy
        self._staleness = ""

    def check(self, records: list[Record]) -> Iterator[Check]:
        """Evaluate known points again before the search begins, as many at once as workers can."""
        waiting, out = deque(records), dict[int, Record]()
        while waiting:
            while waiting and len(out) < self._workers.capacity():
                record = waiting.popleft()
                out[-record.number] = record
                self._workers.submit(-record.number, self._space.point(record.row))
            # All end before any is judged, so none is still out when the caller has seen enough.
            ended: dict[int, Observation] = {}
            while len(ended) < len(out):
                self._workers.wait()
                ended.update(iter(self._workers.take, None))
            yield from (Check.of(record, ended[number]) for number, record in out.items())
            out.clear()

    def finish(self, begin: Callable[[], None]) -> "Result":
        """Call `begin`, evaluate until there is a reason to stop, and return the result."""
        deadline = time.monotonic() + (self._max_time or math.inf)
        message = "Interrupted before the journal's results were checked."
        with self._hold.installed():
            try:
                begin()
                message = "Interrupted; this is the best result so far."
                self._loop(deadline)
                self._check_warm_start()
            except KeyboardInterrupt:
                self._stop = StopReason.INTERRUPTED, message
                self._keep_finished()
            else:
                self._raise_if_nothing_worked()
            finally:
                if self._watch.cause:
                    self._journaled.set_aside(self._watch.suspects)
            result = self._result()
            # The run is over, and its result must not be lost for the sake of a remark.
            with contextlib.suppress(KeyboardInterrupt, OSError), self._hold:
                self._journaled.record_end(result)
        return result

    def _loop(self, deadline: float) -> None:
        while True:
            try:
                while self._may_start(deadline) and (trial := self._journaled.ask()):
                    self._workers.submit(*trial)
                    self._n_out += 1
                may_check = not self._stop and time.monotonic() < deadline
                if may_check and (record := self._watch.next_check()):
                    self._workers.submit(-record.number, self._space.point(record.row))
                    self._n_out += 1
            except BrokenExecutor as error:
                self._lose_workers(error)
            if not self._n_out:
                return
            self._workers.wait()
            while self._record_next():
                pass
            # Only now, with all in the journal, may a callback take its time or raise.
            while self._unreported:
                summary = self._unreported.popleft()
                for callback in self._callbacks:
                    self._report(callback, summary)

    def _check_warm_start(self) -> None:
        """Evaluate the best point again if only the warm start vouches for it."""
        journaled = self._journaled
        record = journaled.warm_best()
        if record and self._may_check and not (self._stop or self._watch.cause):
            (check,) = self.check([record])
            journaled.checks.append(check)
            self._staleness = _staleness(record.outcome, check.outcome)

    def _may_start(self, deadline: float) -> bool:
        journaled = self._journaled
        if self._stop or journaled.n_evaluations + self._n_out >= journaled.max_evals:
            return False
        if time.monotonic() >= deadline and journaled.n_evaluations + self._n_out:
            self._stop = StopReason.MAX_TIME, f"Used up max_time = {self._max_time:g} s."
            return False
        # Failures tend to end sooner than successes, so those still out get their chance.
        is_held = self._only_failures() or self._watch.is_in_doubt
        return not is_held and self._n_out < self._workers.capacity()

    def _only_failures(self) -> bool:
        are_enough = len(self._first_failures) >= mistakes.MAX_FIRST_FAILURES
        return are_enough and not self._journaled.n_successes

    def _record_next(self) -> bool:
        """Record an evaluation that has ended, and return whether there was one."""
        with self._hold:
            try:
                ended = self._workers.take()
            except BrokenExecutor as error:
                self._n_out -= 1
                self._lose_workers(error)
                return False
            if ended is None:
                return False
            self._n_out -= 1
            number, outcome = ended
            if number < 0:
                self._watch.observe_check(outcome)
                return True
            outcome = self._journaled.tell(number, outcome)
            self._watch.observe(number, outcome, self._workers.capacity())
            if isinstance(outcome.error, OutageError):
                self._watch.cause = outcome.failure
        self._look_for_mistakes(outcome)
        if self._callbacks:
            summary = self._journaled.optimizer.summary
            summary.update(self._counts(), failure=outcome.failure)
            self._unreported.append(summary)
        return True

    def _look_for_mistakes(self, outcome: Observation) -> None:
        journaled = self._journaled
        if not journaled.n_successes:
            self._first_failures.append(outcome)
            if mistake := mistakes.plain_mistake(self._first_failures):
                journaled.discard()
                raise mistake
        elif outcome.failure is None and not self._is_warned:
            seconds = journaled.optimizer._constraints.seconds
            self._is_warned = mistakes.slow_constraints(seconds, outcome.seconds)

    def _counts(self) -> dict[str, int]:
        journaled = self._journaled
        return {
            "nfev": journaled.n_evaluations,
            "nfail": journaled.n_evaluations - journaled.n_successes,
        }

    def _keep_finished(self) -> None:
        """Record the successes that Ctrl-C overtook. A failure may be of its making."""
        for _ in range(self._n_out):
            with contextlib.suppress(BrokenExecutor, KeyboardInterrupt), self._hold:
                if (ended := self._workers.take()) and ended[0] > 0 and ended[1].failure is None:
                    self._journaled.tell(*ended)

    def _lose_workers(self, error: BrokenExecutor) -> None:
        if not self._journaled.n_successes:
            raise error
        self._stop = StopReason.WORKERS_LOST, f"The workers were lost: {error}"

    def _report(self, callback: Callback, summary: "Result") -> None:
        try:
            answer = callback(summary)
        except StopIteration:
            answer = True
        # Not any true value: `file.write(...)` in a lambda returns a count.
        if answer is True or answer is np.True_:
            self._stop = self._stop or (StopReason.CALLBACK, "The callback asked to stop.")

    def _raise_if_nothing_worked(self) -> None:
        journaled = self._journaled
        nothing = journaled.n_evaluations and not journaled.n_successes and not self._stop
        if (nothing or self._only_failures()) and not self._watch.cause:
            journaled.discard()
            last = Observation(failure=journaled.optimizer.result.history["failure"][-1])
            first = self._first_failures[0] if self._first_failures else last
            raise mistakes.nothing_worked(first, journaled.n_evaluations)

    def _result(self) -> "Result":
        journaled = self._journaled
        result = journaled.optimizer.result
        stop = self._stop
        if cause := self._watch.cause:
            left = journaled.max_evals - journaled.n_evaluations + len(self._watch.suspects)
            message = (
                f"Stopped, because {cause}. Resuming from a journal, or from this result as "
                f"warm_start, forgets the failures since then; {left:,} evaluations are left."
            )
            stop = StopReason.OUTAGE, message
        if stop is None and result["stop_reason"] is None:
            stop = StopReason.MAX_EVALS, f"Spent max_evals = {journaled.max_evals:,} evaluations."
        if stop is not None:
            reason, message = stop
            is_spent = reason in (StopReason.MAX_EVALS, StopReason.MAX_TIME)
            if self._has_tol and is_spent:
                message += " Convergence within tol was not shown."
            message = f"{message} {result.get('note') or ''}".strip()
            result.update(stop_reason=reason.value, message=message)
            result["success"] = result["success"] and is_spent and not self._has_tol
        if self._staleness:
            message = (
                f"The warm start is not this objective's: {self._staleness}. Pass its point as x0."
            )
            result.update(success=False, converged=False, minima=[], message=message)
        elif journaled.is_best_outdated():
            message = (
                "The best result is from before a change that was accepted, so it may not be this "
                "objective's. To be sure, start a new journal with its point as x0."
            )
            result.update(
                success=False,
                converged=False,
                message=f"{stop[1] if stop else ''} {message}".strip(),
            )
        if (untried := journaled.n_retries - max(journaled.max_evals - journaled.n_resumed, 0)) > 0:
            result["message"] += f" Raise max_evals to retry {untried:,} more failed points."
        result["message"] = " ".join([result["message"], *journaled.notes])
        checks = [check.reported(self._space) for check in journaled.checks]
        result.update(self._counts(), seed=journaled.optimizer.seed, checks=checks)
        result["history"] |= {
            "id": np.array(journaled.numbers),
            "seconds": np.array(journaled.seconds),
        }
        return result


def _staleness(old: Observation, new: Observation) -> str:
    """Say how a warm start's best result differs from today's, if it does."""
    before, now = ([each.value, *each.objectives[1:]] for each in (old, new))
    for was, value in zip(before, now, strict=False):
        if not math.isclose(was, value, rel_tol=WARM_ROUNDING, abs_tol=1e-12):
            return f"its best value, {was:g}, is now {new.failure or format(value, 'g')}"
    if new.violation:
        return f"its best point now breaks {new.constraint(int(new.constraints.argmin()))}"
    return ""
