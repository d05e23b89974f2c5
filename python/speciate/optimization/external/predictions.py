"""Aligning the table that a program wrote with the sweeps of a measured table."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.output_files import SETUP_REPEATS, find_output
from speciate.optimization.external.sweeps import Key, KeyColumn, Rows
from speciate.optimization.goal.numbers import WrongKindError


@dataclass(frozen=True)
class Sweep:
    """The rows of a measured table that share their keys. Without keys, these are all its rows."""

    keys: dict[str, Key]  # By the program's name for each key column.
    series_names: list[str]  # The name in `Measured` of each fitted column.
    x: FloatArray  # Each row's x, or its index if there is no x column.
    has_measurement: NDArray[np.bool_]  # Whether each row has a value that is not missing.

    @property
    def label(self) -> str:
        """The keys for a message, such as "vg = 1.5"."""
        return ", ".join(f"{name} = {key}" for name, key in self.keys.items())


@dataclass(frozen=True)
class PredictionReader:
    """Reads the table that a program wrote, and aligns its rows with a measured table's."""

    file: str | None
    columns: list[str]  # The program's name for each fitted column.
    x_column: str | None  # The program's column to interpolate on. None matches rows by position.
    sweeps: list[Sweep]

    def read(self, folder: Path) -> dict[str, FloatArray]:
        """Return the predictions for each measured series, with one value per measured row."""
        from speciate.optimization.external.output_table import OutputTable  # pyarrow is slow.

        path = find_output(folder, self.file)
        keys = self.sweeps[0].keys
        numeric_names = [*self.columns, self.x_column] if self.x_column else self.columns
        output = OutputTable(path, [*numeric_names, *keys])
        values = np.array([output.numbers(name) for name in numeric_names])  # (n_names, n_rows)
        key_columns = {}
        for name, key in keys.items():
            numbers = None if isinstance(key.value, str) else output.numbers(name)
            key_columns[name] = KeyColumn(output.table, output.indices[name], numbers)

        predictions: dict[str, FloatArray] = {}
        is_used = np.zeros(output.table.n_rows, bool)
        for sweep in self.sweeps:
            rows = _find_rows(sweep, key_columns, len(is_used), path)
            if is_used[rows].any():
                raise WrongKindError(
                    f"The rows of {path} for {sweep.label} also match another measured sweep.",
                    SETUP_REPEATS,
                    "Print the keys with more digits, or correct them in the measured table.",
                )
            is_used[rows] = True
            source = f"{path} for {sweep.label}" if keys else str(path)
            curves = self._align(sweep, values[:, rows], source)
            predictions.update(zip(sweep.series_names, curves, strict=True))
        return predictions

    def _align(self, sweep: Sweep, values: FloatArray, source: str) -> list[FloatArray]:
        """Return each fitted column at the measured rows. Any x column is last in `values`."""
        if self.x_column:
            return _interpolate(sweep, values[-1], values[:-1], f"{self.x_column} in {source}")
        if values.shape[1] != len(sweep.x):
            raise WrongKindError(
                f"The output {source} has {counted(values.shape[1], 'row')}, but the measured "
                f"table has {len(sweep.x):,}.",
                SETUP_REPEATS,
                "To interpolate, name a column as x in [measured].",
            )
        return list(values)


def _find_rows(sweep: Sweep, key_columns: dict[str, KeyColumn], n_rows: int, path: Path) -> Rows:
    """Return the rows of the program's table that have the keys of a measured sweep."""
    rows: Rows = np.arange(n_rows)
    for name, column in key_columns.items():
        found = column.select(sweep.keys[name], rows)
        if not found.size:
            cells = list(dict.fromkeys(column.cells[row] for row in rows))
            raise WrongKindError(
                f"The output {path} has no rows for {sweep.label}. Its {name} is {listed(cells)}.",
                SETUP_REPEATS,
                "The program must simulate every measured sweep.",
            )
        rows = found
    return rows


def _interpolate(sweep: Sweep, x: FloatArray, curves: FloatArray, column: str) -> list[FloatArray]:
    """Interpolate `curves`, shape (n_curves, len(x)), at the sweep's x. Outside x, give NaN."""
    if _has_several_sweeps(x, curves):
        raise WrongKindError(
            f"The column {column} repeats its values, as in a nested sweep or a sweep up and "
            "down. Add a column that tells the sweeps apart to both tables, and name it as "
            "group_by in [measured]."
        )
    if x[0] > x[-1]:
        x, curves = x[::-1], curves[:, ::-1]
    if not (np.diff(x) >= 0).all():
        raise EvaluationError(
            f"The column {column} must be in increasing or decreasing order, with no missing "
            "values."
        )
    slack = 1e-6 * (x[-1] - x[0])  # The program may have rounded its first and last x.
    in_range = (sweep.x >= x[0] - slack) & (sweep.x <= x[-1] + slack)
    uncovered = sweep.x[sweep.has_measurement & ~in_range]
    if uncovered.size:
        raise WrongKindError(
            f"The column {column} covers {x[0]:g} to {x[-1]:g}, but there is a measurement at "
            f"{uncovered[0]:g}.",
            SETUP_REPEATS,
            "The program must cover every measurement.",
        )
    return [np.where(in_range, np.interp(sweep.x, x, y), math.nan) for y in curves]


def _has_several_sweeps(x: FloatArray, curves: FloatArray) -> bool:
    """Say whether x goes over its values again, or is the outer variable of a nested sweep."""
    is_complete = np.isfinite(x) & np.isfinite(curves).all(axis=0)
    x, curves = x[is_complete], curves[:, is_complete]
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) < 2:
        return False
    # One return to an earlier x proves nothing if it is last, as in a row that was cut short.
    visited = x[np.append(True, np.diff(x) != 0)]  # x without direct repeats
    if visited[0] in visited[1:-1] or len(visited) >= len(distinct) + 2:
        return True
    # An outer variable has the same number of rows at each value, and their results differ.
    if counts.min() == counts.max() > 1:
        return len(np.unique(np.vstack([x, curves]).T, axis=0)) > len(distinct)
    return False
