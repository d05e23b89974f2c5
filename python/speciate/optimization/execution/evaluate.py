"""One call of the objective, with whatever goes wrong in it turned into an `Observation`."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Point

MAX_CAUSE_LENGTH = 2_000


class EvaluationError(RuntimeError):
    """A failed evaluation whose message says all, such as a time-out or a program's exit status."""


class OutageError(EvaluationError):
    """A failure that is known to be no fault of its point's, and that ends the run."""


@dataclass(frozen=True)
class Objective:
    """The user's function or program, and what it returns."""

    call: Callable[[int, Point], Any]
    """Takes an evaluation's number and its point. The number is negative when it is a check."""
    scoring: Scoring

    def evaluate(self, number: int, x: Point) -> Observation:
        """Call it. Only Ctrl-C gets through."""
        started = time.perf_counter()
        try:
            outcome = self.scoring.read(self.call(number, x))
        except (Exception, SystemExit) as error:
            return failed(error, time.perf_counter() - started)
        outcome.seconds = time.perf_counter() - started
        return outcome


def failed(error: BaseException, seconds: float) -> Observation:
    """Return the outcome of an evaluation that raised `error`."""
    is_ours = isinstance(error, EvaluationError | WrongKindError)
    cause = str(error) if is_ours else "".join(traceback.format_exception_only(error)).strip()
    kept = error if isinstance(error, Exception) else None
    return _Raised(failure=cause[:MAX_CAUSE_LENGTH], seconds=seconds, error=kept)


def timed_out(timeout: float) -> Observation:
    """Return the outcome of an evaluation that was given up."""
    return Observation(failure=f"timed out after {timeout:g} s", seconds=timeout)


class _Raised(Observation):
    """An exception that cannot be unpickled would break a whole pool, so it travels as bytes."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            packed = cloudpickle.dumps(self.error)
        except Exception:
            packed = b""
        trace = "".join(traceback.format_exception(self.error))
        return _unpack, (self.seconds, self.failure, packed, trace)


def _unpack(seconds: float, failure: str, packed: bytes, trace: str) -> Observation:
    import cloudpickle

    try:
        error = cloudpickle.loads(packed) or EvaluationError(failure)
    except Exception:
        error = EvaluationError(failure)
    error.__cause__ = EvaluationError(f"in a worker:\n{trace}")
    return _Raised(failure=failure, seconds=seconds, error=error)
