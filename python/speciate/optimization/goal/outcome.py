"""What an objective may return beside its value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import Labels, WrongKindError

MAX_CONSTRAINTS = 200
MAX_INFO_VALUES = 100_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """A simulation's result, with the constraints and the notes that came out of the same run.

    Parameters
    ----------
    value : what the plain function would return: a number, residuals, predictions or objectives.
    constraints : numbers that are all at least zero where the point is allowed, as a list or as a
        dict by name. Every run must give the same ones. True and False serve too, but tell the
        search less.
    info : a dict of notes, which the journal and `to_frame` keep. Numbers, text and lists of them
        stay as they are; anything else becomes text.

    Examples
    --------
    >>> from speciate import minimize
    >>> def simulate(x):
    ...     return Outcome(x[0] + x[1], constraints=[x[0] * x[1] - 1], info={"ratio": x[0] / x[1]})
    >>> result = minimize(simulate, [(0.1, 5)] * 2, 40, rng=0)
    >>> result.feasible, round(result.fun, 4)
    (True, 2.0)
    """

    value: Any
    constraints: Any = ()
    info: Mapping[str, Any] | None = None


def margins_of(constraints: Any) -> tuple[FloatArray, Labels]:
    """Return an outcome's constraints as numbers, with their names if they have any."""
    names = None
    if hasattr(constraints, "items"):
        names = tuple(str(name) for name, _ in constraints.items())
        constraints = [margin for _, margin in constraints.items()]
    parts = constraints if isinstance(constraints, list | tuple) else [constraints]
    flat = [np.ma.ravel(part) for part in (() if constraints is None else parts)]
    if any(part.dtype.kind not in "biuf" or (names and part.size != 1) for part in flat):
        raise WrongKindError(f"each constraint must be a number, unlike {constraints!r:.80}")
    signed = (part * 2.0 - 1 if part.dtype == bool else part.astype(float) for part in flat)
    margins = np.concatenate([np.empty(0), *(np.ma.filled(part, math.nan) for part in signed)])
    if margins.size > MAX_CONSTRAINTS:
        raise WrongKindError(
            f"there are {margins.size:,} constraints, and the limit is {MAX_CONSTRAINTS}: "
            "return the least margin of each group"
        )
    return margins, names or None


def plain_info(info: Any) -> dict[str, Any] | None:
    """Return a copy of an outcome's notes that JSON can hold. NaN and infinity become None."""
    if info is not None and not isinstance(info, Mapping):
        raise WrongKindError(f"info must be a dict, not {info!r:.80}")
    room = MAX_INFO_VALUES

    def plain(value: Any) -> Any:
        nonlocal room
        if (room := room - 1) < 0:
            raise WrongKindError(f"info holds over {MAX_INFO_VALUES:,} values: note a file's name")
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(key): plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        return value if type(value) in (int, str, bool, type(None)) else str(value)

    return plain(info) if info else None
