"""A record's time base, whatever file holds it: its unit, its rate and its gaps."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.time_names import seconds_in

# Printed times are rounded, so a step is a jump only from this many ticks on.
_JUMP = 1.9
# With more jumps among the steps, a clock has no one rate.
_MOST_JUMPS = 0.2
# Printed steps differ by up to this share of their median.
_ROUNDED = 0.26
_FEW = 10
_UNIX_SECONDS = (9e8, 2.5e9)  # 1998 to 2049
# The same years as Excel and MATLAB count days, and a step of a few seconds in those.
_SERIAL_DAYS, _DAY_STEP = [(35_800, 54_800), (729_700, 748_800)], 5e-5


@dataclass(frozen=True, eq=False)
class Clock:
    """When samples were taken."""

    rate: float | None = None
    """Samples a second, or None if that is unknown or uneven."""
    start: float = 0.0
    """In seconds."""
    doubt: str = ""
    """Why a file that gives times has no rate. `{}` stands for the sample `doubted`."""
    doubted: int = 0
    jumps: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The samples before which others are missing."""
    missing: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """How many, at each of those."""

    @classmethod
    def stepping(cls, step: float, unit: str = "s", start: float = 0.0) -> "Clock":
        """Return the clock of a file that states its step."""
        seconds = seconds_in(unit or "s")
        if seconds is None:
            return cls(doubt=f"is in {unit!r}, which is no unit of time that is known here")
        if not 0 < step < np.inf:
            return cls()
        rate = 1 / step / seconds
        # A step that is printed with seven digits, such as 4.882812e-3, stands for a round rate.
        digits = 5 if abs(float(f"{rate:.5g}") / rate - 1) < 2e-7 else 12
        return cls(float(f"{rate:.{digits}g}"), start * seconds)

    @classmethod
    def reading(cls, times: NDArray[Any], unit: str = "") -> "Clock":
        """Return the clock that shows these `times`: dates, or numbers in seconds by default."""
        if len(times) < 2:
            return cls()
        if times.dtype.kind in "mM":
            first = times[:1].astype(f"{times.dtype.kind}8[us]").astype(float)[0] / 1e6
            return replace(
                cls.reading((times - times[0]) / np.timedelta64(1, "s"), "s"), start=first
            )
        times = times.astype(np.float64, copy=False)
        times = _with_blanks_filled(times)
        # A testing machine logs the moment at which it stops, too.
        if len(times) > _FEW and 0 <= times[-1] - times[-2] < times[-2] - times[-3]:
            times = times[:-1]
        if (rate := even_rate(times)) is None and (seconds := _from_digits(times)) is not None:
            times, unit, rate = seconds, "s", even_rate(seconds)
        steps, found = np.diff(times), cls()
        if rate is None:
            if (gapped := _around_jumps(steps)) is None:
                worst = int(np.argmax(np.abs(steps - np.nanmedian(steps)))) + 1
                usual = f" (its usual step is {np.nanmedian(steps):.4g} {unit})".replace(" )", ")")
                return cls(doubt="does not rise evenly, least of all at {}" + usual, doubted=worst)
            rate, found = gapped
        if not (unit := unit or _implied_unit(times[0], 1 / rate)):
            return cls(doubt=f"has no unit, and steps of {1 / rate:g} may be no seconds")
        timed = cls.stepping(1 / rate, unit, times[0])
        return replace(timed, jumps=found.jumps, missing=found.missing)

    def with_gaps(self, rows: NDArray[Any], filler: Any) -> NDArray[Any]:
        """Return `rows`, with `filler` for the samples that are missing."""
        if not self.jumps.size:
            return rows
        # A pause of a day is shortened, or it would fill the memory.
        longest = max(len(rows) // len(self.jumps), 1)
        places = self.jumps.repeat(np.minimum(self.missing, longest))
        return np.insert(rows, places, rows[places] if filler is None else filler, axis=0)


def _with_blanks_filled(times: FloatArray) -> FloatArray:
    """Return `times` with a few empty cells on the line through the others."""
    if not 0 < (is_blank := np.isnan(times)).mean() <= _MOST_JUMPS:
        return times
    known, rows = np.flatnonzero(~is_blank), np.arange(len(times))
    step = (times[known[-1]] - times[known[0]]) / (known[-1] - known[0])
    line = np.interp(rows, known, times[known]) + step * (rows - rows.clip(known[0], known[-1]))
    return np.where(is_blank, line, times)


def _from_digits(times: FloatArray) -> FloatArray | None:
    """Return the seconds of times of day that are written as hhmmss.ss, as by GPS receivers."""
    minutes, seconds = np.divmod(times, 100)
    hours, minutes = np.divmod(minutes, 100)
    if not ((hours >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)).all():
        return None
    found = past_midnight(3600 * hours + 60 * minutes + seconds)
    # They are such times only if each turn of a minute is then an ordinary step.
    steps, turns = np.diff(found), np.diff(minutes) != 0
    return found if turns.any() and np.median(steps[turns]) < _JUMP * np.median(steps) else None


def past_midnight(seconds: FloatArray) -> FloatArray:
    """Return times of day, which go on rising on the next."""
    return seconds + 86_400 * np.cumsum(np.diff(seconds, prepend=0) < -80_000)


def _implied_unit(start: float, step: float) -> str:
    """Return the unit of a clock that states none, or nothing if its values leave that open."""
    low, high = _UNIX_SECONDS
    for unit, per in {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}.items():
        if low * per <= start <= high * per:
            return unit
    # A logger's step fits into an hour a whole number of times.
    is_day_step = step < _DAY_STEP or abs((1 / step + 12) % 24 - 12) < 1e-3
    is_in_days = is_day_step and any(low <= start <= high for low, high in _SERIAL_DAYS)
    # Long steps are as often the ticks of a processor's clock.
    return "" if is_in_days or step > 1.5 else "s"


def _around_jumps(steps: FloatArray) -> tuple[float, Clock] | None:
    """Return the one rate between a clock's jumps, and those, if it has such a rate."""
    if not (steps >= 0).all() or not steps.any():
        return None
    is_jump = steps > _JUMP * max(np.median(steps), steps[steps > 0].min())
    if not 0 < is_jump.mean() <= _MOST_JUMPS or not (step := steps[~is_jump].mean()):
        return None
    rate = even_rate(np.append(0, np.where(is_jump, step, steps).cumsum()))
    missing = np.minimum(np.rint(steps[is_jump] / step) - 1, 2**40).astype(np.intp)
    return (rate, Clock(jumps=np.flatnonzero(is_jump) + 1, missing=missing)) if rate else None


def rises_evenly(values: FloatArray) -> bool:
    """Say whether `values` rise in steps that differ no more than those of a printed clock."""
    steps = np.diff(values / 2)  # halved, so that no difference of finite values overflows
    return bool(steps.min() > 0 and np.ptp(steps) <= _ROUNDED * np.median(steps))


def even_rate(times: FloatArray) -> float | None:
    """Return the samples to a unit of time, or None if no one rate fits all the times.

    Printed times are rounded, so this is the roundest rate that fits them as well as any.
    """
    n_steps = len(times) - 1
    span = float(times[-1] - times[0])
    if not 0 < span < np.inf:
        return None
    step = span / n_steps
    scatter = float(np.abs(times - np.linspace(times[0], times[-1], len(times))).max())
    steps = np.diff(times)
    tick = max(step, float(steps.min(initial=span, where=steps > 0)))
    if not (scatter <= 1.01 * tick and steps.min() >= 0 and steps.max() <= _JUMP * tick):
        return None
    if 2 * len(ticks := np.flatnonzero(steps)) < n_steps:
        # A clock that is coarser than the samples is exact where it ticks.
        if len(ticks) < 2:
            return None
        n_steps, span = int(ticks[-1] - ticks[0]), float(times[ticks[-1] + 1] - times[ticks[0] + 1])
        step = scatter = span / n_steps
    for digits in range(1, 13):
        rate = float(f"{1 / step:.{digits}g}")
        if abs(n_steps / rate - span) <= scatter:
            break
    return rate
