"""The class of results, which can give its history as a table. Importing it loads SciPy."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import OptimizeResult

if TYPE_CHECKING:
    import pandas as pd


class Result(OptimizeResult):
    """A `scipy.optimize.OptimizeResult` with a table of its evaluations."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each evaluation: parameters, value, constraints, notes and failure."""
        import pandas as pd

        return pd.DataFrame(columns_of(self))


def columns_of(result: Any) -> dict[str, Any]:
    """Return the columns of `to_frame`. A later one whose name is taken gets a `_` after it."""
    history, columns = result["history"], dict[str, Any]()

    def add(name: str, cells: Any) -> None:
        while name in columns:
            name += "_"
        columns[name] = cells

    points = history["x"]
    if isinstance(points, np.ndarray):
        columns |= {f"x{at}": cells for at, cells in enumerate(points.T)}
    else:
        columns |= {name: [x[name] for x in points] for name in (points[0] if points else ())}
    if "objectives" in history:
        for at, cells in enumerate(history["objectives"].T):
            add(f"value{at}", cells)
        add("front", history["front"])
    else:
        add("value", history["value"])
    if (margins := history["constraints"]).shape[1]:
        names = history["constraint_names"]
        for at, cells in enumerate(margins.T):
            add(names[at] if names else f"constraint{at}", cells)
        add("feasible", history["feasible"])
    for name in dict.fromkeys(name for info in history["info"] if info for name in info):
        add(name, [info and info.get(name) for info in history["info"]])
    for name in ("failure", "seconds", "id"):
        if name in history:
            add(name, history[name])
    return columns
