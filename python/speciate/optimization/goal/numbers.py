"""A result's numbers, whatever holds them."""

import itertools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from speciate._validation import FloatArray

MAX_RESIDUALS = 100_000

Labels: TypeAlias = tuple[str, ...] | None


class Labelled(NamedTuple):
    """Numbers as a journal or an earlier result holds them."""

    numbers: FloatArray
    labels: Labels


class WrongKindError(ValueError):
    """A result that no point could excuse, such as a vector where one number is due."""

    patience = 1
    """After how many such results, with no other kind among them, the mistake is plain."""
    advice = ""
    """What to do, where a point could excuse the result after all."""


def numbers_of(returned: Any) -> tuple[FloatArray, Labels]:
    """Return a result as a new flat array without its masked numbers, or refuse it."""
    if isinstance(returned, Labelled):
        return returned
    labels, array = None, returned
    refusal = "a result must be a number or a vector of numbers, or an Outcome, not {!r:.80}".format
    try:
        if hasattr(returned, "axes") and hasattr(returned, "to_numpy"):  # From pandas.
            labels = tuple(", ".join(map(str, key)) for key in itertools.product(*returned.axes))
            array = returned.to_numpy(na_value=math.nan) if _has_na(returned) else returned
        parts = array if isinstance(array, list | tuple) else [array]
        has_mask = any(isinstance(part, np.ma.MaskedArray) for part in parts)
        mask = np.ravel([np.ma.getmaskarray(part) for part in parts]) if has_mask else None
        array = np.asarray([np.ma.getdata(part) for part in parts] if has_mask else array)
        if array.dtype.kind not in "biufcO":
            raise TypeError
        # These may well happen at some points only: a missing return, the root of a negative.
        is_real = returned is not None and array.dtype.kind != "c"
        numbers = array.astype(np.float64).ravel() if is_real else None
    except OverflowError:
        numbers = None
    except (TypeError, ValueError):
        raise WrongKindError(refusal(returned)) from None
    if numbers is None:
        raise ValueError(refusal(returned))
    if not 1 <= numbers.size <= MAX_RESIDUALS:
        error = WrongKindError if numbers.size else ValueError
        raise error(f"a result must hold 1 to {MAX_RESIDUALS:,} numbers, not {numbers.size:,}")
    if mask is not None and mask.any():
        return numbers[~mask], tuple(map(str, np.flatnonzero(~mask).tolist()))
    return numbers, labels


def _has_na(table: Any) -> bool:
    return bool(np.any(table.isna().to_numpy()))


def gaps_in(numbers: FloatArray, labels: Labels) -> WrongKindError | None:
    """Describe NaN among finite residuals, as a missing measurement leaves at every point."""
    is_gap = np.isnan(numbers)
    if is_gap.all() or not is_gap.any() or np.isinf(numbers).any():
        return None
    places = np.flatnonzero(is_gap).tolist()
    shown = ", ".join(labels[place] if labels else str(place) for place in places[:5])
    error = WrongKindError(
        f"the result is NaN in {len(places):,} of {numbers.size:,} residuals, at {shown}"
        + (" and more" if len(places) > 5 else "")
    )
    # A simulation that diverges, or leaves its domain, spoils one end, and another at each point.
    is_little = 4 * len(places) < numbers.size and not (is_gap[0] or is_gap[-1])
    is_scattered = not np.any(is_gap[1:] & is_gap[:-1])
    error.patience = 1 if is_little and is_scattered else 3 if is_little else 10
    error.advice = "If a measurement is missing, leave its residual out, or mask it."
    return error
