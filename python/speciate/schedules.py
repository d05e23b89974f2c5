"""Profiles of the Z-confidence over a run (Park et al., section 2.5).

A schedule is any function from progress, 0 at the start of a run and 1 at its end, to Z. Pass one
as `z` to `speciate.minimize`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from speciate._validation import positive_number, real_number

__all__ = ["Schedule", "constant", "exponential", "linear", "resolve"]

Schedule: TypeAlias = Callable[[float], float]


# Classes, not closures, so that a schedule can be pickled and prints its ends.
@dataclass(frozen=True)
class _Profile:
    start: float
    end: float
    geometric: bool = False

    def __call__(self, progress: float) -> float:
        done = min(max(float(progress), 0.0), 1.0)
        if self.start == self.end:
            return self.start
        if self.geometric:
            return float(self.start ** (1 - done) * self.end**done)
        return self.start * (1 - done) + self.end * done

    def __repr__(self) -> str:
        if self.start == self.end:
            return f"constant({self.start})"
        return f"{'exponential' if self.geometric else 'linear'}({self.start}, {self.end})"


def constant(z: float) -> Schedule:
    """Return the schedule that stays at `z`; 1.96 stands for 95% confidence."""
    value = real_number("z", z, 0)
    return _Profile(value, value)


def linear(start: float, end: float) -> Schedule:
    """Return the schedule that moves from `start` to `end` in equal steps.

    Examples
    --------
    >>> linear(3, 1)(0.5)
    2.0
    """
    return _Profile(real_number("start", start, 0), real_number("end", end, 0))


def exponential(start: float, end: float) -> Schedule:
    """Return the schedule that moves from `start` to `end`, both above zero, by equal factors.

    Examples
    --------
    >>> exponential(4, 1)(0.5)
    2.0
    """
    return _Profile(positive_number("start", start), positive_number("end", end), geometric=True)


def resolve(z: float | Schedule) -> Schedule:
    """Return the schedule that a number or a function stands for.

    A function is tried at both ends at once, so that a mistake in it costs no evaluation, and
    every later value is checked too.
    """
    if not callable(z):
        return constant(z)
    if isinstance(z, _Profile):
        return z
    if getattr(z, "__module__", None) == __name__ and getattr(z, "__name__", None) in __all__:
        raise ValueError("z must be a schedule with its values, such as schedules.linear(3, 1)")

    def checked(progress: float) -> float:
        done = min(max(float(progress), 0.0), 1.0)
        return real_number(f"z at progress {done:g}", z(done), 0)

    checked(0.0)
    checked(1.0)
    return checked
