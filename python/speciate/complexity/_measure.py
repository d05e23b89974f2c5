"""Times a function at several sizes."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter, process_time, thread_time
from typing import Any

import numpy as np

from speciate._validation import check_integer
from speciate.complexity._fit import Fit, fit
from speciate.complexity._timings import checked_sizes


def measure(
    func: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    setup: Callable[[Any], Any] | None = None,
    repeats: int = 3,
) -> Fit:
    """Time `func` at each size and fit a model, to predict a large run from small ones.

    The shortest time at each size is kept, because disturbances only add time. Each round goes
    through all sizes, so that a temporary slowdown does not affect one size alone.

    On a busy machine, long calls wait for a core more often than short ones, which looks like a
    higher order. The result is then conclusive only if the CPU times give the same order.

    Parameters
    ----------
    func : called with a size, or with the result of `setup`. Its return value is ignored.
    sizes : at least three sizes. Five or more that span a factor of ten are better.
    setup : makes a new argument for `func` from the size before every call. It is not timed.
    repeats : the number of rounds. A call shorter than 5 ms runs several times in each round.
    """
    if not callable(func):
        raise ValueError(f"func must be callable, but got {func!r}.")
    if not isinstance(sizes, Iterable):
        raise ValueError(f"sizes must be a list of numbers, but got {sizes!r}.")
    check_integer("repeats", repeats, 1)
    # Pass Python integers to `func`, because NumPy integers could overflow in its arithmetic.
    arguments = [size.item() if hasattr(size, "item") else size for size in sizes]
    n = checked_sizes(arguments)
    timings = np.full((len(arguments), 2), math.inf)
    is_busy = _machine_is_busy()
    for _ in range(repeats):
        timings = np.minimum(timings, [_shortest_times(func, size, setup) for size in arguments])
        is_busy |= _machine_is_busy()
    wall_seconds, cpu_seconds = timings.T
    wall_fit = fit(n, wall_seconds, cumulative=False)
    if not (is_busy and wall_fit.conclusive):
        return wall_fit
    if cpu_seconds.all() and fit(n, cpu_seconds, cumulative=False).order == wall_fit.order:
        return wall_fit
    note = (
        "The order of growth is unclear: other processes kept the machine busy, and CPU time does "
        "not confirm the order found from elapsed time. Measure again when the machine is idle."
    )
    return replace(wall_fit, order="unclear", conclusive=False, note=note)


def _machine_is_busy() -> bool:
    """Spin for 20 ms (several time slices), and say whether over 15% of it went to other work."""
    wall_start, cpu_start = time.monotonic(), thread_time()
    while (elapsed := time.monotonic() - wall_start) < 0.02:
        pass
    return thread_time() - cpu_start < 0.85 * elapsed


def _shortest_times(
    func: Callable[[Any], object], size: float, setup: Callable[[Any], Any] | None
) -> tuple[float, float]:
    """Call `func` for 5 ms, and at least once. Return its minimum wall-clock and CPU seconds."""
    min_wall = min_cpu = math.inf
    deadline = perf_counter() + 0.005
    while True:
        argument = size if setup is None else setup(size)
        cpu_start, wall_start = process_time(), perf_counter()
        func(argument)
        wall_end = perf_counter()
        min_wall = min(min_wall, wall_end - wall_start)
        min_cpu = min(min_cpu, process_time() - cpu_start)
        if wall_end >= deadline:
            return min_wall, min_cpu
