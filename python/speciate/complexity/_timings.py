"""Validates timings, and reduces them to a few observations with nearly independent errors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._validation import FloatArray, native_array, require_finite
from speciate.complexity._terms import Term

_MIN_SIZES = 3
_MAX_VALUE = 1e18
_MAX_MEDIANS = 40  # More independent timings than this are reduced to this many medians.
_MAX_BLOCKS = 20  # Cumulative timings are split into at most this many blocks.


class Observations(NamedTuple):
    """Positive times with nearly independent errors. All arrays have shape (n_observations,).

    If `starts` is None, `seconds[i]` is the time of a whole run of size `ends[i]`. Otherwise it is
    the time of the block of one run from step `starts[i]` to step `ends[i]`.
    """

    ends: FloatArray
    seconds: FloatArray
    starts: FloatArray | None = None

    def design_column(self, term: Term) -> FloatArray:
        """Return the time that `term`, with a coefficient of 1, adds to each observation."""
        # If `term.beyond` is above 0, the term is a slowdown that applies from that size on.
        if self.starts is None:  # whole runs of size `ends`, and not blocks of one run
            # A slowdown sets in gradually, because data outgrow a cache over about a doubling.
            return term(self.ends) / (1 + (term.beyond / self.ends) ** 4)
        return np.where(self.starts >= term.beyond, term(self.ends) - term(self.starts), 0.0)

    def slowdown_sizes(self) -> FloatArray:
        """Return the problem sizes to try as the start of a slowdown, such as from a full cache."""
        if self.starts is not None:  # One run was timed in intervals of steps; try each boundary.
            return self.starts[1:]
        return np.geomspace(self.ends[0], self.ends[-1] / 1.3, 12)  # `ends` are the timed sizes.


def checked_sizes(sizes: ArrayLike) -> FloatArray:
    """Return `sizes` as an array, after checking that there are enough different ones to fit."""
    n = _checked_vector("sizes", sizes)
    count = len(np.unique(n[n > 0]))
    if count < _MIN_SIZES:
        raise ValueError(f"A fit needs at least {_MIN_SIZES} different sizes above 0, not {count}.")
    return n


def _checked_vector(name: str, values: ArrayLike) -> FloatArray:
    array = native_array(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but its shape is {array.shape}.")
    require_finite(name, array)
    invalid = np.flatnonzero((array < 0) | (array > _MAX_VALUE))
    if len(invalid):
        example = f"{name}[{invalid[0]}] is {array[invalid[0]]}"
        raise ValueError(f"{name} must be from 0 to {_MAX_VALUE:g}, but {example}.")
    return array


def checked_timings(sizes: ArrayLike, seconds: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Validate `sizes` and `seconds`, and return them as arrays sorted by size."""
    n, t = checked_sizes(sizes), _checked_vector("seconds", seconds)
    if len(n) != len(t):
        raise ValueError(f"sizes and seconds must have equal lengths, not {len(n)} and {len(t)}.")
    ascending = np.argsort(n, kind="stable")
    return n[ascending], t[ascending]


def looks_cumulative(n: FloatArray, t: FloatArray) -> bool:
    """Say whether `t` keeps rising over many evenly spaced sizes `n`, as a running total does."""
    dn, dt = np.diff(n), np.diff(t)
    if len(n) >= 6 and n[0] <= 1 and (dn == 1).all() and dt.min() > 0:
        return True  # The sizes are the step numbers 1, 2, 3, ...
    is_evenly_spaced = dn.min() > 0 and dn.max() <= 2 * dn.min()
    # Allow a few negative increments, which a clock adjustment or simulated noise can cause.
    is_increasing = np.mean(dt < 0) <= 0.03 and np.count_nonzero(dt > 0) >= _MAX_BLOCKS // 2
    return bool(len(n) >= 16 and is_evenly_spaced and is_increasing)


def block_times(n: FloatArray, t: FloatArray) -> Observations:
    """Split one run, with total time `t` after step `n`, into intervals, and return their times."""
    if not np.diff(n).all():
        raise ValueError(
            "sizes must not repeat when seconds is the running total of one run. "
            "If each time is from a separate run, pass cumulative=False."
        )
    edges = np.linspace(0, len(n) - 1, min(len(n), _MAX_BLOCKS + 1)).round().astype(int)
    seconds = np.diff(t[edges])
    usable = seconds > 0
    _require_enough_timings(usable, min_count=2)
    return Observations(n[edges[1:]][usable], seconds[usable], starts=n[edges[:-1]][usable])


def median_times(n: FloatArray, t: FloatArray) -> Observations:
    """Return the positive times `t` at sizes `n`. Reduce many to medians over adjacent sizes."""
    usable = (n > 0) & (t > 0)
    _require_enough_timings(usable, _MIN_SIZES)
    pairs = np.column_stack([n[usable], t[usable]])
    if len(pairs) > _MAX_MEDIANS:
        pairs = np.array([np.median(part, axis=0) for part in np.array_split(pairs, _MAX_MEDIANS)])
    return Observations(ends=pairs[:, 0], seconds=pairs[:, 1])


def _require_enough_timings(usable: NDArray[np.bool_], min_count: int) -> None:
    if np.count_nonzero(usable) < min_count:
        raise ValueError("Too few timings are above zero. Use larger sizes or a finer clock.")
