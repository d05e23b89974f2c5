"""Signal conditioning: a low-pass filter, and ramps or a loop blend for playback on a test rig."""

import numpy as np
from numpy.typing import ArrayLike

from speciate._messages import in_command, option_name
from speciate._validation import FloatArray, check_integer, check_positive, native_array
from speciate.fatigue.record import LoadRecord


def low_pass(signal: ArrayLike, cutoff: float, rate: float) -> FloatArray:
    """Return `signal` without the frequencies above `cutoff`, in the unit of the sample `rate`.

    A Butterworth filter of order 4 is applied forwards and backwards, so no peak is delayed. The
    amplitude at `cutoff` is halved.
    """
    from scipy.signal import butter, sosfiltfilt

    record = LoadRecord.checked(signal)
    name, unit = (option_name("low_pass"), " Hz") if in_command() else ("cutoff", "")
    frequency = check_positive(name, cutoff)
    cycles_per_sample = frequency / check_positive(option_name("rate"), rate)
    if cycles_per_sample >= 0.5:
        raise ValueError(
            f"{name} must be below {rate / 2:g}{unit}, which is half of the sample rate, but got "
            f"{frequency:g}."
        )
    sections = butter(N=4, Wn=2 * cycles_per_sample, output="sos")
    padding = min(round(3 / cycles_per_sample), record.n_samples - 1)  # three periods of the cutoff
    # SciPy's default, odd padding, would double the noise of the first and last samples.
    filtered = sosfiltfilt(sections, record.values, padtype="even", padlen=padding)
    return record.in_signal_layout(filtered)


def with_ramps(signal: ArrayLike, samples: int, zero: ArrayLike = 0) -> FloatArray:
    """Return `signal` with a ramp from `zero` before it, and a ramp back to `zero` after it.

    Each ramp is `samples` long. `zero` is the reading at no load: one number, or one per channel.
    A ramp goes to the record's mean, and fades in a reflection of the record's end. It therefore
    holds no offset from the mean that would make an actuator drift.
    """
    record = LoadRecord.checked(signal)
    zeros = native_array("zero", zero).reshape(-1, 1)
    if len(zeros) not in (1, len(record.values)) or not np.isfinite(zeros).all():
        raise ValueError(f"zero must be a finite number, or one per channel, but got {zero!r}.")
    ramp_in, ramp_out = _ramps(record, samples, "ramp", zeros)
    return record.in_signal_layout(np.hstack([ramp_in, record.values, ramp_out]))


def with_loop(signal: ArrayLike, samples: int) -> FloatArray:
    """Return `signal` followed by a blend, `samples` long, that leads back to its start."""
    record = LoadRecord.checked(signal)
    ramp_in, ramp_out = _ramps(record, samples, "loop")  # Their sum fades the end into the start.
    return record.in_signal_layout(np.hstack([record.values, ramp_in + ramp_out]))


def _ramps(
    record: LoadRecord, samples: int, command_option: str, zeros: FloatArray | float = 0
) -> tuple[FloatArray, FloatArray]:
    """Return smooth ramps from the no-load readings `zeros` into the record, and out again.

    Each is (n_channels, samples): a half cosine to the mean, plus the record mirrored at that end.
    """
    if in_command() and samples > 100 * record.n_samples:  # The command takes it in seconds.
        flag = option_name(command_option)
        raise ValueError(f"{flag} must be at most 100 times as long as the shortened record.")
    length = check_integer("samples", samples, 2, 100 * record.n_samples)
    mean = record.statistics["mean"][:, None]
    level = zeros + (mean - zeros) * np.sin(np.pi / 2 * np.linspace(0, 1, length)) ** 2
    reflected = np.pad(record.values - mean, [(0, 0), (length, length)], "reflect")
    # The reflection fades in during the last cycle only, so that it adds little damage.
    fade = np.clip(1 - np.arange(length)[::-1] / min(record.mean_period, length - 1), 0, 1) ** 2
    ramp_in = level + reflected[:, :length] * fade
    reversed_ramp_out = level + reflected[:, : -length - 1 : -1] * fade
    return ramp_in, reversed_ramp_out[:, ::-1]
