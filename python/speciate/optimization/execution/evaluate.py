"""One call of the objective. Any error in it is caught and returned as a failed `Observation`."""

import pickle
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Point

MAX_CAUSE_LENGTH = 2_000  # A failure's description is truncated to this many characters.
#: The function that an executor runs once in each worker, with its arguments bound.
Initializer: TypeAlias = Callable[[], object]


class EvaluationError(RuntimeError):
    """A failed evaluation that needs no traceback, such as a program's non-zero exit status."""


class OutageError(EvaluationError):
    """A failure that would happen at any point, such as an edited script. It stops the run."""


@dataclass(frozen=True)
class Objective:
    """The user's function or program, with the rules for interpreting what it returns."""

    call: Callable[[int, Point], Any]  # Takes the evaluation's number (-n repeats n) and its point.
    scoring: Scoring

    def evaluate(self, number: int, x: Point) -> Observation:
        """Call the objective and time it. Errors become failures, but Ctrl-C propagates."""
        start_time = time.perf_counter()
        try:
            outcome = self.scoring.read(self.call(number, x))
        except (Exception, SystemExit) as error:
            return failed(error, time.perf_counter() - start_time)
        outcome.seconds = time.perf_counter() - start_time
        return outcome


def failed(error: BaseException, seconds: float) -> Observation:
    """Return the outcome of an evaluation that raised `error`."""
    if isinstance(error, EvaluationError | WrongKindError):
        cause = str(error)
    else:  # The user's own exception is shown with its type.
        cause = "".join(traceback.format_exception_only(error)).strip()
    exception = error if isinstance(error, Exception) else None  # SystemExit is never re-raised.
    return _ErrorObservation(failure=cause[:MAX_CAUSE_LENGTH], seconds=seconds, error=exception)


def timed_out(timeout: float) -> Observation:
    """Return the outcome of an evaluation that exceeded `timeout` seconds."""
    return Observation(failure=f"timed out after {timeout:g} s", seconds=timeout)


class _ErrorObservation(Observation):
    """A failure that holds an exception, and that is always safe to send between processes."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the exception separately: if it failed to unpickle, it would break the pool."""
        import cloudpickle

        try:
            pickled_error = cloudpickle.dumps(self.error)
        except Exception:
            pickled_error = b""  # This fails to load, so the receiver uses the failure's text.
        trace = "".join(traceback.format_exception(self.error))
        return _unpickle_failure, (self.seconds, self.failure, pickled_error, trace)


def _unpickle_failure(seconds: float, cause: str, pickled_error: bytes, trace: str) -> Observation:
    """Rebuild a worker's failure, and attach the worker's traceback to its exception."""
    try:
        error = pickle.loads(pickled_error) or EvaluationError(cause)  # None after SystemExit
    except Exception:
        error = EvaluationError(cause)
    error.__cause__ = EvaluationError(f"The traceback in the worker was:\n{trace}")
    return _ErrorObservation(failure=cause, seconds=seconds, error=error)
