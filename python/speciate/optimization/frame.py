"""The result class, and its history as a table. Importing this module loads SciPy."""

import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.optimize import OptimizeResult

from speciate._messages import counted, listed

if TYPE_CHECKING:
    import pandas as pd

    from speciate.optimization.provenance import Provenance


class Result(OptimizeResult):
    """A `scipy.optimize.OptimizeResult` that can give a table of its evaluations, and a report."""

    def __repr__(self) -> str:
        brief = OptimizeResult()
        brief.update({name: _abbreviate(value) for name, value in self.items()})
        return repr(brief)

    @property
    def provenance(self) -> "Provenance":
        """What was run. It is not one of the dict's fields."""
        if "_provenance" not in self.__dict__:
            raise ValueError(
                "This result cannot give a report, because it is an intermediate one or comes from "
                "an earlier release. Use the final result, or that of load_journal."
            )
        return cast("Provenance", self.__dict__["_provenance"])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the result, its figures and its settings as one HTML page that prints on A4."""
        from speciate.report.optimization import OptimizationSummary  # It loads matplotlib.

        OptimizationSummary(self).write_report(path)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per evaluation: its parameters, value, constraints, info and failure."""
        import pandas as pd

        return pd.DataFrame(history_columns(self))


class IntermediateResult(Result, NDArrayOperatorsMixin):
    """What a callback receives. In indexing and in NumPy it stands for `point`, as in SciPy."""

    def __init__(self, fields: Any, point: Any) -> None:
        self.update(fields)
        self.__dict__["_point"] = point

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and (key in self or not isinstance(self._point, dict)):
            return super().__getitem__(key)
        return self._point[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._point, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (dict(self),)

    def copy(self) -> "IntermediateResult":
        """Return a shallow copy that still stands for `x`."""
        return type(self)(self, self._point)

    def tolist(self) -> Any:
        """Return `x` as a list."""
        return np.asarray(self).tolist()


def _abbreviate(field: Any) -> Any:
    """Replace a nested or pandas field by a one-line description. SciPy shortens long arrays."""
    if isinstance(field, dict):
        if any(np.iterable(value) and not isinstance(value, str) for value in field.values()):
            return f"<dict with the keys {listed(list(map(repr, field)))}>"
        return field or "{}"  # SciPy cannot print an empty dict.
    if isinstance(field, list) and not all(map(np.isscalar, field)):
        return f"<list of {counted(len(field), 'item')}>"
    return f"<{type(field).__name__} of shape {field.shape}>" if hasattr(field, "iloc") else field


def history_columns(result: Result) -> dict[str, Any]:
    """Return the columns of `Result.to_frame`, by name."""
    history = result["history"]
    columns: dict[str, Any] = {}

    def add_column(name: str, cells: object) -> None:
        """Add a column, appending underscores to its name until the name is unique."""
        while name in columns:
            name += "_"
        columns[name] = cells

    points = history["x"]
    if isinstance(points, np.ndarray):
        columns |= {f"x{index}": cells for index, cells in enumerate(points.T)}
    elif points:
        columns |= {name: [x[name] for x in points] for name in points[0]}
    if "objectives" in history:
        for index, cells in enumerate(history["objectives"].T):
            add_column(f"value{index}", cells)
        add_column("front", history["front"])
    else:
        add_column("value", history["value"])
    if history["constraints"].shape[1]:
        names = history["constraint_names"]
        for index, cells in enumerate(history["constraints"].T):
            add_column(names[index] if names else f"constraint{index}", cells)
        add_column("feasible", history["feasible"])
    infos = [info or {} for info in history["info"]]
    for name in dict.fromkeys(name for info in infos for name in info):
        add_column(name, [info.get(name) for info in infos])
    for name in ("posterior", "outdated", "failure", "seconds", "id"):
        if name in history:
            add_column(name, history[name])
    return columns
