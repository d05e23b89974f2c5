"""Telling the sweeps in one table apart by their key columns, such as a gate voltage."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._labels import normalise_name
from speciate._validation import FloatArray

if TYPE_CHECKING:
    from speciate.io import Table

Rows: TypeAlias = NDArray[np.intp]  # The indices of a sweep's rows.

_MIN_DIGITS = 3  # 1.5 is taken as 1.50, because trailing zeros are often left out.
_NOISE = 1e-6  # The relative error that a program's arithmetic may leave in a key.


class Key(NamedTuple):
    """The value of one key column in one measured sweep."""

    value: float | str
    rounding: float = 0.0  # How much rounding to the printed digits may have changed a number.
    noise: float = 0.0  # Numbers that differ by less than this are the same key.

    def __str__(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:.15g}"


class KeyColumn:
    """The cells of a key column, and their `numbers` unless the keys are text."""

    def __init__(self, table: "Table", index: int, numbers: FloatArray | None) -> None:
        self.cells = [str(cell).strip() for cell in table.columns[index].to_pylist()]
        self._numbers = numbers

    def values(self) -> list[float] | list[str]:
        """Return each row's key, in a form that is equal for the rows of one measured sweep."""
        if self._numbers is None:
            return list(map(normalise_name, self.cells))
        # Rounding joins 0.3 and 0.30000000000000004, and adding zero joins 0 and -0.
        return [float(f"{number:.12g}") + 0.0 for number in self._numbers]

    def key(self, row: int) -> Key:
        """Return the key in a row of the measured table."""
        if self._numbers is None:
            return Key(self.cells[row])
        value = float(self._numbers[row]) + 0.0
        # Zero has no magnitude of its own, so it takes that of the smallest other key.
        magnitude = abs(value) or min(np.abs(self._numbers[self._numbers != 0]), default=_NOISE)
        return Key(value, _rounding_error(self.cells[row], value), _NOISE * magnitude)

    def select(self, key: Key, rows: Rows) -> Rows:
        """Return those of the program's `rows` that have a measured `key`."""
        if self._numbers is None or isinstance(key.value, str):
            wanted = normalise_name(key.value)
            return rows.compress([normalise_name(self.cells[row]) == wanted for row in rows])
        distances = np.abs(self._numbers[rows] - key.value)
        if np.isnan(distances).all():
            return rows[:0]
        # Take only the nearest key, in case the program has finer steps than the measurements.
        nearest = rows[np.nanargmin(distances)]
        rounding = max(key.rounding, _rounding_error(self.cells[nearest], self._numbers[nearest]))
        if np.nanmin(distances) > rounding + key.noise:
            return rows[:0]
        return rows.compress(np.abs(self._numbers[rows] - self._numbers[nearest]) <= key.noise)


def split_rows(columns: list[KeyColumn], n_rows: int) -> list[Rows]:
    """Return the rows of each sweep of a measured table. Without key columns, there is one."""
    values = [column.values() for column in columns]
    sweeps: dict[tuple[float | str, ...], list[int]] = {}
    for row in range(n_rows):
        sweeps.setdefault(tuple(column[row] for column in values), []).append(row)
    return [np.array(rows) for rows in sweeps.values()]


def _rounding_error(cell: str, value: float) -> float:
    """Return half a unit in the last significant digit of `cell`, whose number is `value`."""
    if value == 0:
        return 0.0
    mantissa = re.split("[eEdD]", cell)[0]
    n_digits = max(len(re.sub(r"\D", "", mantissa).lstrip("0")), _MIN_DIGITS)
    return 0.5 * 10.0 ** (math.floor(math.log10(abs(value))) - n_digits + 1)
