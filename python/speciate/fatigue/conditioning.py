"""What is done to a record before it is counted, or before a rig plays it."""

import numpy as np
from numpy.typing import ArrayLike

from speciate._validation import FloatArray, native_array, positive_number, whole_number
from speciate.fatigue.record import Record

_ORDER = 4


def low_pass(signal: ArrayLike, cutoff: float, rate: float) -> FloatArray:
    """Return `signal` without its content above `cutoff`, in the unit of `rate`.

    A Butterworth filter of order 4 runs both ways, so no peak is delayed. It halves the amplitude
    at `cutoff`.
    """
    from scipy.signal import butter, sosfiltfilt

    record, share = (
        Record.of(signal),
        positive_number("cutoff", cutoff) / positive_number("rate", rate),
    )
    if share >= 0.5:
        raise ValueError(f"a low-pass must lie below half of the rate, {rate / 2:g}")
    # A mirror that turned the ends over would double the noise of the last sample.
    padding = min(round(3 / share), record.n_samples - 1)
    values = sosfiltfilt(
        butter(_ORDER, 2 * share, output="sos"), record.values, padtype="even", padlen=padding
    )
    return _shaped(record, values)


def with_ramps(signal: ArrayLike, samples: int, zero: ArrayLike = 0) -> FloatArray:
    """Return `signal` between two ramps of so many `samples`, from and to `zero`.

    That is the reading at no load: one, or one for each channel. A ramp rises to the mean, with the
    record's own end mirrored and faded in. So it holds no level that sets an actuator drifting.
    """
    record = Record.of(signal)
    rest = native_array("zero", zero).reshape(-1, 1)
    if len(rest) not in (1, len(record.values)) or not np.isfinite(rest).all():
        raise ValueError("zero must be a finite number, or one for each channel")
    rising, falling = _ramps(record, samples, rest)
    return _shaped(record, np.hstack([rising, record.values, falling]))


def with_loop(signal: ArrayLike, samples: int) -> FloatArray:
    """Return `signal` and a blend of so many `samples`, which leads from its end to its start."""
    record = Record.of(signal)
    return _shaped(record, np.hstack([record.values, np.add(*_ramps(record, samples))]))


def _ramps(
    record: Record, samples: int, rest: FloatArray | float = 0
) -> tuple[FloatArray, FloatArray]:
    count = whole_number("samples", samples, 2, 100 * record.n_samples)
    time, mean = np.linspace(0, 1, count), record.whole["mean"][:, None]
    swings = np.pad(record.values - mean, [(0, 0), (count, count)], "reflect")
    # The swings come in within the last cycle, so that they add little damage.
    late = np.clip(1 - np.arange(count)[::-1] / min(record.period, count - 1), 0, 1)
    level, fade = rest + (mean - rest) * np.sin(np.pi / 2 * time) ** 2, late**2
    return level + swings[:, :count] * fade, (level + swings[:, : -count - 1 : -1] * fade)[:, ::-1]


def _shaped(record: Record, values: FloatArray) -> FloatArray:
    return values[0] if record.flat else values.T
