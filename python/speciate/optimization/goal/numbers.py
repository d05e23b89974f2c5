"""Extracting a flat array of numbers from what an objective returned."""

import itertools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray

MAX_RESIDUALS = 100_000

Labels: TypeAlias = tuple[str, ...] | None
"""A name for each entry of a vector, or None if the entries are matched by position."""


class Labelled(NamedTuple):
    """A flat array of numbers with optional labels, as a journal or an earlier result stores it."""

    numbers: FloatArray
    labels: Labels


class WrongKindError(ValueError):
    """The objective returned the wrong type or shape, which suggests a mistake in its code.

    A run is aborted once it has begun with `max_repeats` identical errors. `advice` says what to do
    about an error that might also be an ordinary failure at one point.
    """

    def __init__(self, message: str, max_repeats: int = 1, advice: str = "") -> None:
        super().__init__(message)
        self.max_repeats, self.advice = max_repeats, advice


def extract_numbers(returned: Any) -> Labelled:
    """Convert an objective's return value to a flat float array, without any masked entries.

    The labels are the index of a pandas object, or the positions of the entries that a mask left.
    A plain ValueError means a failure at this point only, and a WrongKindError a likely mistake.
    """
    if isinstance(returned, Labelled):
        return returned
    try:
        values, labels = _unwrap_pandas(returned)
        array, mask = _split_mask(values)
        if array.dtype.kind not in "biufcO":  # Booleans, numbers or Python objects
            raise TypeError
        # None (a missing `return`) and complex numbers may occur at some points only.
        is_real = returned is not None and array.dtype.kind != "c"
        numbers = array.astype(np.float64).ravel() if is_real else None
    except OverflowError:
        numbers = None
    except (TypeError, ValueError):
        raise WrongKindError(_describe_wrong_type(returned)) from None
    if numbers is None:
        raise ValueError(_describe_wrong_type(returned))
    if not 1 <= numbers.size <= MAX_RESIDUALS:
        error = WrongKindError if numbers.size else ValueError
        raise error(
            f"The objective must return 1 to {MAX_RESIDUALS:,} numbers, but got {numbers.size:,}."
        )
    if mask is not None and mask.any():
        return Labelled(numbers[~mask], tuple(map(str, np.flatnonzero(~mask).tolist())))
    return Labelled(numbers, labels)


def _describe_wrong_type(returned: object) -> str:
    return f"A result must be a real number, a vector or an Outcome, but got {returned!r:.80}."


def _unwrap_pandas(values: Any) -> tuple[Any, Labels]:
    """Return a pandas object's values (NA as NaN) and cell labels. Other objects have no labels."""
    if not (hasattr(values, "axes") and hasattr(values, "to_numpy")):
        return values, None
    labels = tuple(", ".join(map(str, key)) for key in itertools.product(*values.axes))
    has_missing = np.any(values.isna().to_numpy())
    return values.to_numpy(na_value=math.nan) if has_missing else values, labels


def _split_mask(values: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return `values` as a plain array, and a flat mask if it is or contains a masked array."""
    parts = values if isinstance(values, list | tuple) else [values]
    if not any(isinstance(part, np.ma.MaskedArray) for part in parts):
        return np.asarray(values), None
    mask = np.ravel([np.ma.getmaskarray(part) for part in parts])
    return np.asarray([np.ma.getdata(part) for part in parts]), mask
