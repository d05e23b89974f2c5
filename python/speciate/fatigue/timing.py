"""Whether values are spaced like the readings of a clock."""

import numpy as np

from speciate._validation import FloatArray

# How far steps may differ, as a share of the median step. Printed times are rounded.
ROUNDED = 0.26  # by up to a quarter of a step: enough evidence to leave a column out unasked
COARSE = 1.01  # by a whole step, or with a sample missing: enough for a warning


def rises_evenly(values: FloatArray, tolerance: float) -> bool:
    """Return whether `values` rise in steps that are equal to within `tolerance`."""
    steps = np.diff(values / 2)  # halved, so that no difference of finite values overflows
    return bool(steps.min() > 0 and np.ptp(steps) <= tolerance * np.median(steps))
