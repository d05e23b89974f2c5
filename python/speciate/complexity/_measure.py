"""Times a function at several sizes."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter, process_time, thread_time
from typing import Any

import numpy as np

from speciate._validation import whole_number
from speciate.complexity._fit import Fit, fit
from speciate.complexity._timings import checked_sizes

# Quicker calls are repeated for this long, to rise above the clock's and the scheduler's grain.
_SHORTEST_SAMPLE = 0.005
# A loop of several time slices gets at least this share of a core that it has to itself.
_PROBE, _OWN_CORE = 0.02, 0.85


def measure(
    func: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    setup: Callable[[Any], Any] | None = None,
    repeats: int = 3,
) -> Fit:
    """Time `func` at each size and fit the result, to predict a large run from small ones.

    Each size keeps its quickest call, since disturbances only ever add time. The sizes take turns,
    so that a slow spell of the machine does not fall on one of them alone. On a busy machine, long
    calls always wait for a core and short ones need not, which looks like a higher order. Then the
    processor's time is fitted too, and the result is conclusive only if both agree.

    Parameters
    ----------
    func : called with a size, or with what `setup` returns. Its result is ignored.
    sizes : at least three; five or more that span a factor of ten are better.
    setup : makes a fresh argument from a size before every call. It is not timed.
    repeats : the number of rounds over all sizes. Calls under 5 ms run several times in each.
    """
    if not callable(func):
        raise ValueError(f"func must be callable, not {func!r}")
    if not isinstance(sizes, Iterable):
        raise ValueError(f"sizes must be a list of numbers, not {sizes!r}")
    whole_number("repeats", repeats, 1)
    # Python integers cannot overflow in the function's own arithmetic, as NumPy's can.
    arguments = [size.item() if hasattr(size, "item") else size for size in sizes]
    checked = checked_sizes(arguments)
    timings, is_busy = np.full((len(arguments), 2), math.inf), _is_busy()
    for _ in range(repeats):
        timings = np.minimum(timings, [_quickest_call(func, size, setup) for size in arguments])
        is_busy |= _is_busy()
    found = fit(checked, timings[:, 0], cumulative=False)
    if not (is_busy and found.conclusive):
        return found
    if timings[:, 1].all() and fit(checked, timings[:, 1], cumulative=False).order == found.order:
        return found
    note = "Other work held up the longer calls: measure again when the machine is idle."
    return replace(found, order="unclear", conclusive=False, note=note)


def _is_busy() -> bool:
    start, own = time.monotonic(), thread_time()
    while (passed := time.monotonic() - start) < _PROBE:
        pass
    return thread_time() - own < _OWN_CORE * passed


def _quickest_call(
    func: Callable[[Any], object], size: float, setup: Callable[[Any], Any] | None
) -> tuple[float, float]:
    """Return the least time on the clock, and on the processor."""
    quickest, deadline = (math.inf, math.inf), perf_counter() + _SHORTEST_SAMPLE
    while True:
        argument = size if setup is None else setup(size)
        used, start = process_time(), perf_counter()
        func(argument)
        end = perf_counter()
        quickest = min(quickest[0], end - start), min(quickest[1], process_time() - used)
        if end >= deadline:
            return quickest
