"""Checks of arguments that every part of the package shares. Each error names the argument."""

import math
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

FloatArray: TypeAlias = NDArray[np.float64]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer{_range_text(low, high)}, but got {value!r}.")
    return int(value)


def check_real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` if it is a finite number from `low` to `high`."""
    number = math.nan if isinstance(value, bool) or not isinstance(value, Real) else float(value)
    if not (math.isfinite(number) and low <= number <= high):
        expected = f"a finite number{_range_text(low, high)}"
        raise ValueError(f"{name} must be {expected}, but got {value!r}.")
    return number


def check_positive(name: str, value: object) -> float:
    """Return `value` if it is a finite number above zero."""
    number = check_real(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be above zero, but got {value!r}.")
    return number


def _range_text(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:,} to {high:,}"
    return f" of at least {low:,}" if low > -math.inf else ""


def thread_count(n_threads: object) -> int | None:
    """Return `n_threads` if it is None (use all cores) or an integer from 1 to 1,024."""
    return None if n_threads is None else check_integer("n_threads", n_threads, 1, 1024)


def check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    """Raise a ValueError unless `value` is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        expected = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {expected}, but got {value!r}.")


def native_array(name: str, values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return `values` as Rust reads them: C order, aligned, native bytes. Copies only if needed."""
    reject_masked(name, values)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":  # complex numbers, durations or dates
            raise TypeError(f"its type is {array.dtype}")
        array = np.asarray(array, dtype=dtype, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    return aligned(array)


def native_transpose(name: str, array: NDArray[Any], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return the transpose in C order. Copying in blocks of rows avoids cache misses."""
    if array.flags.f_contiguous or array.ndim == 1:
        return native_array(name, array.T, dtype)
    result = np.empty(array.shape[::-1], dtype)
    block_rows = max(2**16 // array.shape[1], 16)  # 2**16 values fit in the processor's cache
    for start in range(0, len(array), block_rows):
        rows = slice(start, start + block_rows)
        result[:, rows] = native_array(name, array[rows], dtype).T
    return result


def reject_masked(name: str, values: object) -> None:
    """Raise a ValueError for masked values, since `np.asarray` would silently drop the mask."""
    is_subclass = isinstance(values, np.ndarray) and type(values) is not np.ndarray
    if is_subclass and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values, which are not supported. Drop or fill them.")


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return `array`, or a copy if its memory is misaligned for its dtype."""
    return array if array.flags.aligned else array.copy()


def require_finite(name: str, array: NDArray[Any]) -> None:
    """Raise a ValueError that gives the index of the first NaN or infinity, if there is one."""
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(np.argmin(finite), array.shape)
        found = "NaN" if np.isnan(array[index]) else "infinity"
        position = list(map(int, index))
        raise ValueError(f"{name} contains {found} at index {position}. All values must be finite.")


def draw_seed(name: str, rng: Seed) -> int:
    """Return a 64-bit seed for the Rust core, from a seed, a NumPy generator or None."""
    if isinstance(rng, np.random.Generator):
        if type(rng.bit_generator) is np.random.PCG64:  # the same value as below, 5 times as fast
            return rng.bit_generator.random_raw()
        return int(rng.integers(2**64, dtype=np.uint64))
    if isinstance(rng, np.random.RandomState):
        return int(rng.randint(2**64, dtype=np.uint64))
    if isinstance(rng, np.random.SeedSequence):
        return int(rng.generate_state(n_words=1, dtype=np.uint64)[0])
    if rng is None:
        return draw_seed(name, np.random.SeedSequence())
    return check_integer(name, rng, low=0) % 2**64
