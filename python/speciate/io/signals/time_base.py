"""Derive a load record's sample rate and gaps from its times, timestamps or time step."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.io.time_names import seconds_in

_MIN_GAP_STEPS = 1.9  # a step up to this many times the usual one may be due to rounding
_MAX_IRREGULAR_FRACTION = 0.2  # of the steps that may be gaps, or the times that may be missing
_UNIX_SECONDS = (9e8, 2.5e9)  # 1998 to 2049
_SERIAL_DAYS = [(35_800, 54_800), (729_700, 748_800)]  # those years as Excel and MATLAB dates
_DATE_AND_HOUR = r"^(?P<date>.*?)(?P<hours>\d+)"
_AFTER_HOUR = r":(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))? ?(?P<am_pm>[AaPp][Mm])?"


@dataclass(frozen=True, eq=False)
class TimeBase:
    """The sample rate, start time and gaps of a channel."""

    rate: float | None = None  #: In Hz. None if it is unknown or irregular.
    start: float = 0.0  #: In seconds.
    #: Why the file's times give no rate, as a phrase that follows the name of the time column.
    #: A `{}` in it stands for the position of `problem_sample`.
    problem: str = ""
    problem_sample: int = 0
    #: For each gap, the index of the first sample after it.
    gap_indices: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    #: For each gap, the number of missing samples.
    gap_lengths: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def from_step(cls, step: float, unit: str = "s", start: float = 0.0) -> "TimeBase":
        """Return the rate and start for a constant time step. `step` and `start` are in `unit`."""
        unit_seconds = seconds_in(unit or "s")
        if unit_seconds is None:
            return cls(problem=f"is in {unit!r}, which is not a known unit of time")
        if not 0 < step < np.inf:
            return cls()  # the rate is unknown
        rate = 1 / step / unit_seconds
        # Files often round the step to 7 digits, so prefer a round rate: 4.882812e-3 s is 204.8 Hz.
        digits = 5 if abs(float(f"{rate:.5g}") / rate - 1) < 2e-7 else 12
        return cls(float(f"{rate:.{digits}g}"), start * unit_seconds)

    @classmethod
    def from_times(cls, times: NDArray[Any], unit: str = "") -> "TimeBase":
        """Find the sample rate, start and gaps from datetimes, or from numbers in `unit`.

        An empty `unit` is guessed. If no rate fits, `problem` says why, and the caller replaces any
        "{}" in it with the position of `problem_sample`.
        """
        if len(times) < 2:
            return cls()  # the rate is unknown
        if times.dtype.kind in "mM":  # timedelta64 or datetime64
            start = times[:1].astype(f"{times.dtype.kind}8[us]").astype(float)[0] / 1e6
            elapsed = (times - times[0]) / np.timedelta64(1, "s")
            return replace(cls.from_times(elapsed, "s"), start=start)
        times = _interpolate_missing_times(times.astype(np.float64, copy=False))
        # Ignore a short last step: a test machine logs one more sample when it stops.
        if len(times) > 10 and 0 <= times[-1] - times[-2] < times[-2] - times[-3]:
            times = times[:-1]
        rate = fit_constant_rate(times)
        if rate is None:
            seconds = _seconds_from_hhmmss(times)
            if seconds is not None:
                times, unit = seconds, "s"
                rate = fit_constant_rate(times)
        fitted = cls(rate) if rate is not None else _fit_rate_with_gaps(np.diff(times))
        if fitted.rate is None:
            steps = np.diff(times)
            usual_step = np.nanmedian(steps)
            step_text = f"{usual_step:.4g} {unit}".rstrip()
            return cls(
                problem=f"does not increase in even steps (the usual step is {step_text}, "
                "and the most irregular step is at {})",
                problem_sample=int(np.argmax(np.abs(steps - usual_step))) + 1,
            )
        step = 1 / fitted.rate
        unit = unit or _guess_unit(times[0], step)
        if not unit:
            return cls(problem=f"has no unit, and its step of {step:g} is unlikely to be seconds")
        in_seconds = cls.from_step(step, unit, times[0])
        return replace(in_seconds, gap_indices=fitted.gap_indices, gap_lengths=fitted.gap_lengths)

    def insert_gaps(self, rows: NDArray[Any], filler: float | None) -> NDArray[Any]:
        """Insert rows of `filler` in each gap in time. None repeats the row after the gap."""
        if not self.gap_indices.size:
            return rows
        # Shorten long gaps, so that the record at most doubles in length.
        max_length = max(len(rows) // len(self.gap_indices), 1)
        indices = self.gap_indices.repeat(np.minimum(self.gap_lengths, max_length))
        return np.insert(rows, indices, rows[indices] if filler is None else filler, axis=0)


def _interpolate_missing_times(times: FloatArray) -> FloatArray:
    """Replace NaN times by linear interpolation or extrapolation, unless there are too many."""
    is_missing = np.isnan(times)
    if not 0 < is_missing.mean() <= _MAX_IRREGULAR_FRACTION:
        return times
    known = np.flatnonzero(~is_missing)
    rows = np.arange(len(times))
    step = (times[known[-1]] - times[known[0]]) / (known[-1] - known[0])
    line = np.interp(rows, known, times[known]) + step * (rows - rows.clip(known[0], known[-1]))
    return np.where(is_missing, line, times)


def _seconds_from_hhmmss(times: FloatArray) -> FloatArray | None:
    """Convert times of day in the GPS form hhmmss.ss to seconds. Return None for other numbers."""
    hhmm, seconds = np.divmod(times, 100)
    hours, minutes = np.divmod(hhmm, 100)
    if not ((hours >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)).all():
        return None
    converted = _unwrap_midnight(3600 * hours + 60 * minutes + seconds)
    # The form is confirmed if the steps into a new minute are now as short as the other steps.
    steps = np.diff(converted)
    is_new_minute = np.diff(minutes) != 0
    if is_new_minute.any() and np.median(steps[is_new_minute]) < _MIN_GAP_STEPS * np.median(steps):
        return converted
    return None


def _unwrap_midnight(seconds: FloatArray) -> FloatArray:
    """Add 24 hours to times of day, in seconds, each time that they wrap around at midnight."""
    is_new_day = np.diff(seconds, prepend=0) < -80_000  # a fall of over 22 hours
    return seconds + 86_400 * np.cumsum(is_new_day)


def _guess_unit(start: float, step: float) -> str:
    """Guess the unit of times from their first value and their step. Return "" if it is unclear."""
    low, high = _UNIX_SECONDS
    # A start that is a recent Unix time in one of these units reveals the unit.
    for unit, per_second in {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}.items():
        if low * per_second <= start <= high * per_second:
            return unit
    # Excel and MATLAB count time in days. A logger's step is then below 5e-5 (4.3 s), or the
    # number of samples per day, 1 / step, is a multiple of 24.
    is_step_in_days = step < 5e-5 or abs((1 / step + 12) % 24 - 12) < 1e-3
    may_be_days = is_step_in_days and any(low <= start <= high for low, high in _SERIAL_DAYS)
    may_be_processor_ticks = step > 1.5  # a step of over 1.5 s is unusual in a load record
    return "" if may_be_days or may_be_processor_ticks else "s"


def _fit_rate_with_gaps(steps: FloatArray) -> TimeBase:
    """Fit a constant rate to time steps, treating the long steps as gaps.

    The result's rate is in samples per unit of `steps`, not in Hz. It is None if no rate fits.
    """
    if not (steps >= 0).all() or not steps.any():
        return TimeBase()
    is_gap = steps > _MIN_GAP_STEPS * max(np.median(steps), steps[steps > 0].min())
    if not 0 < is_gap.mean() <= _MAX_IRREGULAR_FRACTION or not steps[~is_gap].any():
        return TimeBase()
    step = steps[~is_gap].mean()
    rate = fit_constant_rate(np.append(0, np.where(is_gap, step, steps).cumsum()))
    lengths = np.minimum(np.rint(steps[is_gap] / step) - 1, 2**40).astype(np.intp)  # no overflow
    return TimeBase(rate, gap_indices=np.flatnonzero(is_gap) + 1, gap_lengths=lengths)


def rises_evenly(values: FloatArray) -> bool:
    """Return whether `values` increase in steps whose range is at most 26% of their median."""
    steps = np.diff(values / 2)  # halved, so that the difference of finite values cannot overflow
    return bool(steps.min() > 0 and np.ptp(steps) <= 0.26 * np.median(steps))


def fit_constant_rate(times: FloatArray) -> float | None:
    """Return the number of samples per unit of time, or None if no constant rate fits the times.

    Times in files are rounded, so the rate gets the fewest digits that fit within that error.
    """
    n_steps = len(times) - 1
    span = float(times[-1] - times[0])
    if not 0 < span < np.inf:
        return None
    step = span / n_steps
    max_error = float(np.abs(times - np.linspace(times[0], times[-1], len(times))).max())
    steps = np.diff(times)
    # Rounded times may be off by one step, or by their smallest increment if that is larger.
    resolution = max(step, float(steps.min(initial=span, where=steps > 0)))
    is_straight = max_error <= 1.01 * resolution  # 1% for floating-point error
    if not (is_straight and steps.min() >= 0 and steps.max() <= _MIN_GAP_STEPS * resolution):
        return None
    changes = np.flatnonzero(steps)
    if 2 * len(changes) < n_steps:
        # Most times repeat, because they are coarsely rounded. They are exact where they change.
        if len(changes) < 2:
            return None
        n_steps = int(changes[-1] - changes[0])
        span = float(times[changes[-1] + 1] - times[changes[0] + 1])
        step = max_error = span / n_steps
    for digits in range(1, 13):
        rate = float(f"{1 / step:.{digits}g}")
        if abs(n_steps / rate - span) <= max_error:
            break
    return rate


def are_timestamps(cells: Sequence[str]) -> bool:
    """Return whether all cells are times with a date or seconds. A bare "12:30" is ambiguous."""
    matches = [re.match(_DATE_AND_HOUR + _AFTER_HOUR, cell) for cell in cells]
    # Over 5 characters before the hour are taken for a date, such as "1.5.24".
    are_complete = (match and (match["seconds"] or len(match["date"]) > 5) for match in matches)
    return bool(matches) and all(are_complete)


def parse_timestamps(column: pa.ChunkedArray) -> NDArray[Any]:
    """Convert typed or ISO 8601 timestamps to NumPy's time types, and other text to seconds."""
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return np.asarray(column.to_numpy())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    for zone in None, "UTC":  # Arrow needs a zone if and only if the text has one
        try:
            return np.asarray(text.cast(pa.timestamp("ns", zone)).to_numpy())
        except pa.ArrowInvalid:
            continue
    return _parse_to_seconds(text)


def _parse_to_seconds(text: pa.ChunkedArray) -> FloatArray:
    """Convert text such as "01.05.2024 9:30:15,5" to seconds since the start of the first day."""
    # The prefix before the first colon is the date and hour. Parse each distinct one only once.
    first_parts = pc.list_element(pc.split_pattern(text, ":", max_splits=1), 0)
    prefixes = first_parts.combine_chunks().dictionary_encode()
    prefix_fields = pc.extract_regex(prefixes.dictionary, f"{_DATE_AND_HOUR}$")
    row_fields = pc.extract_regex(text, _AFTER_HOUR)

    def to_floats(fields: pa.Array, name: str) -> FloatArray:
        """Parse a named regex group. An empty group gives 0."""
        digits = pc.replace_substring(pc.struct_field(fields, name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    def expand_to_rows(prefix_values: FloatArray) -> FloatArray:
        """Give each row the value of its prefix. A null row gets index -1, which holds NaN."""
        return np.append(prefix_values, np.nan).take(np.asarray(prefixes.indices.fill_null(-1)))

    hours = expand_to_rows(to_floats(prefix_fields, "hours"))
    am_pm = pc.ascii_lower(pc.struct_field(row_fields, "am_pm")).fill_null("")
    for suffix, first_hour in ("am", 0), ("pm", 12):
        has_suffix = pc.equal(am_pm, suffix).to_numpy()
        hours[has_suffix] = hours[has_suffix] % 12 + first_hour
    minutes = to_floats(row_fields, "minutes")
    seconds = 3600 * hours + 60 * minutes + to_floats(row_fields, "seconds")
    days = _parse_days(pc.struct_field(prefix_fields, "date").to_pylist())
    return _unwrap_midnight(seconds) if days is None else seconds + 86_400 * expand_to_rows(days)


def _parse_days(dates: list[str | None]) -> FloatArray | None:
    """Convert dates to days since the earliest one. Return None if they cannot be parsed.

    Both day-first and month-first are tried. The order with the smaller jumps between dates wins.
    """
    import pandas as pd

    text = pd.Series(dates, dtype=object).ffill().bfill().astype(str).str.strip(" T_\"'")
    candidates: list[FloatArray] = []
    for day_first in True, False:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parsed = pd.to_datetime(text, errors="coerce", dayfirst=day_first)
        if parsed.notna().all():
            candidates.append(np.asarray((parsed - parsed.min()).dt.days, np.float64))
    return min(candidates, key=lambda days: abs(np.diff(days)).sum(), default=None)
