"""Schedules for the confidence Z during an optimisation (Park et al., section 2.5).

A schedule is a function that takes the progress of a run, from 0 at the start to 1 at the end, and
returns Z. Pass a schedule as `z` to `speciate.minimize`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from speciate._validation import check_positive, check_real

__all__ = ["Schedule", "constant", "exponential", "linear", "resolve"]

Schedule: TypeAlias = Callable[[float], float]


@dataclass(frozen=True)
class _Profile:
    """Linear or geometric interpolation of Z. Unlike a closure, it can be pickled and printed."""

    start: float
    end: float
    geometric: bool = False

    def __call__(self, progress: float) -> float:
        """Interpolate from `start` to `end` as the run's `progress` goes from 0 to 1."""
        fraction = min(max(float(progress), 0.0), 1.0)
        if self.start == self.end:
            return self.start
        if self.geometric:
            return float(self.start ** (1 - fraction) * self.end**fraction)
        return self.start * (1 - fraction) + self.end * fraction

    def __repr__(self) -> str:
        if self.start == self.end:
            return f"constant({self.start})"
        return f"{'exponential' if self.geometric else 'linear'}({self.start}, {self.end})"


def constant(z: float) -> Schedule:
    """Return a schedule that always gives `z`. A value of 1.96 means 95% confidence."""
    value = check_real("z", z, 0)
    return _Profile(value, value)


def linear(start: float, end: float) -> Schedule:
    """Return the schedule z = start + (end - start) * progress, for the `z` option of `minimize`.

    Progress goes from 0 to 1 during a run. A larger z skips more candidates as too similar.

    Examples
    --------
    >>> linear(3, 1)(0.5)
    2.0
    """
    return _Profile(check_real("start", start, 0), check_real("end", end, 0))


def exponential(start: float, end: float) -> Schedule:
    """Return the schedule z = start * (end / start) ** progress for `minimize`. Both must be > 0.

    Examples
    --------
    >>> exponential(4, 1)(0.5)
    2.0
    """
    return _Profile(check_positive("start", start), check_positive("end", end), geometric=True)


def resolve(z: float | Schedule) -> Schedule:
    """Turn the option `z`, a number or a function of progress (0 to 1), into a checked function.

    A function is called immediately with 0 and 1, so that a mistake in it is found before the
    objective is evaluated.
    """
    if not callable(z):
        return constant(z)
    if isinstance(z, _Profile):  # a built-in schedule, which is already validated
        return z
    # Detect `z=schedules.linear`, where the user forgot to call the function.
    if getattr(z, "__module__", None) == __name__ and getattr(z, "__name__", None) in __all__:
        raise ValueError("z is an uncalled schedule. Call it, as in schedules.linear(3, 1).")

    def checked_schedule(progress: float) -> float:
        fraction = min(max(float(progress), 0.0), 1.0)
        return check_real(f"z at progress {fraction:g}", z(fraction), 0)

    checked_schedule(0.0)
    checked_schedule(1.0)
    return checked_schedule
