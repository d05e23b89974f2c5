"""`Outcome`, with which an objective returns constraints and extra data beside its value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from speciate.optimization.goal.numbers import Labelled, WrongKindError

MAX_CONSTRAINTS = 200
MAX_INFO_VALUES = 100_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of a simulation, with constraint values and extra data from the same run.

    Parameters
    ----------
    value : what the function would otherwise return: a number, residuals, predictions or several
        objectives.
    constraints : a list or dict of numbers that are all at least zero where the point is feasible.
        Every evaluation must return the same constraints. True and False are accepted too, but
        they give the search less information.
    info : a dict of extra data, which is kept in the journal and in `to_frame`. Numbers, strings,
        lists and dicts are kept as they are. Other objects are converted to strings.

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


def extract_constraints(constraints: Any) -> Labelled:
    """Flatten the constraints that an objective returned to floats, which are >= 0 if satisfied."""
    names = None
    if hasattr(constraints, "items"):
        names = tuple(str(name) for name, _ in constraints.items())
        constraints = [margin for _, margin in constraints.items()]
    if not isinstance(constraints, list | tuple):
        constraints = [] if constraints is None else [constraints]
    parts = [np.ma.ravel(part) for part in constraints]  # "biuf" below is bool, integer or float.
    if any(part.dtype.kind not in "biuf" or (names and part.size != 1) for part in parts):
        raise WrongKindError(f"Outcome's constraints must be numbers, but got {constraints!r:.80}.")
    # True becomes 1, False becomes -1, and a masked value becomes NaN.
    floats = [part * 2.0 - 1 if part.dtype == bool else part.astype(float) for part in parts]
    margins = np.concatenate([np.empty(0), *(np.ma.filled(part, math.nan) for part in floats)])
    if margins.size > MAX_CONSTRAINTS:
        raise WrongKindError(
            f"An Outcome can have at most {MAX_CONSTRAINTS} constraints, but got {margins.size:,}. "
            "Combine related constraints by returning their minimum."
        )
    return Labelled(margins, names or None)


def info_to_json(info: object) -> dict[str, Any] | None:
    """Copy an `Outcome`'s info into values that JSON can store. NaN and infinity become None."""
    if info is not None and not isinstance(info, Mapping):
        raise WrongKindError(f"info must be a dict, but got {info!r:.80}.")
    n_values = 0

    def to_json(value: Any) -> Any:
        nonlocal n_values
        n_values += 1
        if n_values > MAX_INFO_VALUES:
            raise WrongKindError(
                f"info has more than the limit of {MAX_INFO_VALUES:,} values. Write the data to a "
                "file, and put the file's name in info."
            )
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(key): to_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(to_json, value))
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        return value if type(value) in (int, str, bool, type(None)) else str(value)

    return to_json(info) if info else None
