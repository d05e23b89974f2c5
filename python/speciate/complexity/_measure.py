"""Times a function at several sizes."""

import math
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

from speciate._validation import whole_number
from speciate.complexity._fit import Fit, fit
from speciate.complexity._timings import checked_sizes

# Quicker calls are repeated for this long, to rise above the clock's and the scheduler's grain.
_SHORTEST_SAMPLE = 0.005


def measure(
    func: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    setup: Callable[[Any], Any] | None = None,
    repeats: int = 3,
) -> Fit:
    """Time `func` at each size and fit the result, to predict a large run from small ones.

    Each size keeps its quickest call, since disturbances only ever add time. The sizes take turns,
    so that a slow spell of the machine does not fall on one of them alone.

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
    seconds = [math.inf] * len(arguments)
    for _ in range(repeats):
        for index, size in enumerate(arguments):
            seconds[index] = min(seconds[index], _quickest_call(func, size, setup))
    return fit(checked, seconds, cumulative=False)


def _quickest_call(
    func: Callable[[Any], object], size: float, setup: Callable[[Any], Any] | None
) -> float:
    quickest, deadline = math.inf, perf_counter() + _SHORTEST_SAMPLE
    while True:
        argument = size if setup is None else setup(size)
        start = perf_counter()
        func(argument)
        end = perf_counter()
        quickest = min(quickest, end - start)
        if end >= deadline:
            return quickest
