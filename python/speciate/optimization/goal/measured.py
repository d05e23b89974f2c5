"""The measurements of a calibration, and a model's predictions in their order."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import MAX_RESIDUALS, Labelled, Labels, WrongKindError


@dataclass(frozen=True, eq=False)
class Measured:
    """Flat, with NaN for gaps: an array in C order, or named series one after another."""

    values: FloatArray
    sigma: FloatArray
    shape: tuple[int, ...] | None
    """Of an array."""
    places: dict[str, list[Any]]
    """For each named series, the time or the like of each of its values."""
    template: Any = None
    """The pandas object that held them."""
    indexes: dict[str, Any] = field(default_factory=dict)
    """That of each named series that came with one."""

    @classmethod
    def of(cls, measured: Any, sigma: Any, places: Any = None) -> "Measured":
        """Read an array, a dict of them, or a table. `places` are the rows' times."""
        columns, template = _columns(measured), measured if hasattr(measured, "iloc") else None
        if columns is None:
            array = _floats("measured", measured)
            found = cls(array.ravel(), np.ones(array.size), array.shape, {})
        else:
            parts = {
                name: _floats(f"measured[{name!r}]", each).ravel() for name, each in columns.items()
            }
            values = np.concatenate([np.empty(0), *parts.values()])
            indexes = {name: each.index for name, each in columns.items() if _is_series(each)}
            rows = {
                name: list(range(len(part)) if places is None else places)
                for name, part in parts.items()
            } | {name: index.tolist() for name, index in indexes.items()}
            found = cls(values, np.ones(values.size), None, rows, template, indexes)
        if (
            np.isinf(found.values).any()
            or not 1 <= found.values.size <= MAX_RESIDUALS
            or not found.is_known.any()
        ):
            raise ValueError(
                f"measured must hold 1 to {MAX_RESIDUALS:,} finite numbers, with NaN for gaps"
            )
        found.sigma[:] = 1.0 if sigma is None else found._spread(sigma)
        if (is_bad := found.is_known & ~((found.sigma > 0) & (found.sigma < math.inf))).any():
            where = found.name_of(int(is_bad.argmax()))
            raise ValueError(f"sigma must be finite and above zero, and is not for {where}")
        return found

    def _spread(self, sigma: Any) -> FloatArray:
        """Return one sigma a value, from one for all, for each series or for each value."""
        is_per_column = getattr(self.template, "ndim", 0) == 2 and getattr(sigma, "ndim", 0) == 1
        if is_per_column and set(map(str, getattr(sigma, "index", ()))) == set(self.places):
            sigma = dict(sigma)  # as `frame.std()` gives it
        columns, is_whole = _columns(sigma), getattr(sigma, "shape", 0) == self._table_shape
        try:
            if columns is not None and self.places and not is_whole:
                parts = [
                    np.broadcast_to(
                        _floats("sigma", self._in_order(name, columns[name])), len(rows)
                    )
                    for name, rows in self.places.items()
                ]
                return np.concatenate(parts)
            if columns is None and np.ndim(sigma) == 0:
                return _floats("sigma", sigma)
            if columns is None:
                sigma = np.broadcast_to(_floats("sigma", sigma), self._table_shape)
            return self._flat(sigma)
        except KeyError as error:
            raise ValueError(f"sigma has no entry for {error}") from None
        except (TypeError, ValueError):
            raise ValueError(
                "sigma must be one number, one for each column, or one for each measurement, under "
                "the same index"
            ) from None

    @property
    def _table_shape(self) -> Any:
        if self.shape is not None or self.template is not None:
            return np.shape(self.template) if self.shape is None else self.shape
        lengths = set(map(len, self.places.values()))
        return (*lengths, len(self.places)) if len(lengths) == 1 else None

    @cached_property
    def is_known(self) -> Any:
        """Which values are no gaps."""
        return ~np.isnan(self.values)

    @cached_property
    def labels(self) -> Labels:
        """What a journal calls each value, if they have names."""
        seen: Counter[str] = Counter()

        def label(name: str, place: Any) -> str:
            at = f"{place:.15g}" if isinstance(place, float) else place
            seen[text := f"{name} at {at}"] += 1
            return text if seen[text] == 1 else f"{text} ({seen[text]})"

        return tuple(label(name, at) for name, rows in self.places.items() for at in rows) or None

    def name_of(self, at: int) -> str:
        """Return what a message calls a value."""
        return self.labels[at] if self.labels else f"number {at}"

    def arranged(self, returned: Any) -> FloatArray:
        """Return predictions in the order of the values, matched by name where both have names."""
        is_complex = isinstance(returned, complex | np.ndarray) and np.iscomplexobj(returned)
        if returned is None or is_complex:
            raise ValueError(f"the model must return real predictions, not {returned!r:.80}")
        try:
            if isinstance(returned, Labelled):
                return self._from_journal(returned)
            return self._flat(returned)
        except (TypeError, ValueError) as error:
            raise WrongKindError(str(error)) from None

    def _from_journal(self, stored: Labelled) -> FloatArray:
        if stored.labels and self.labels and stored.labels != self.labels:
            # A table that was saved again may have its names in another letter case.
            has_one_case = len(set(map(str.lower, stored.labels))) == len(stored.labels)
            key = str.lower if has_one_case else str
            by_label = dict(zip(map(key, stored.labels), stored.numbers.tolist(), strict=True))
            for label in itertools.compress(self.labels, self.is_known):
                if key(label) not in by_label:
                    raise ValueError(f"there is no prediction of {label}")
            return np.array([by_label.get(key(label), math.nan) for label in self.labels])
        if stored.numbers.size != self.values.size:
            raise ValueError(
                f"there are {stored.numbers.size:,} predictions for {self.values.size:,} values"
            )
        return stored.numbers

    def _flat(self, given: Any) -> FloatArray:
        if hasattr(given, "iloc") and self.template is not None:
            given = _in_rows_of(given, self.template.index)
        columns = _columns(given)
        if columns is None or not self.places or getattr(given, "ndim", 0) == len(self.places) == 1:
            array, due = _floats("the predictions", given), self._table_shape
            if due is None or [n for n in array.shape if n != 1] != [n for n in due if n != 1]:
                wanted = f"the shape {due}" if due else f"the keys {list(self.places)}"
                raise ValueError(
                    f"the predictions have the shape {array.shape}, but measured has {wanted}"
                )
            return array.reshape(due).ravel("F" if self.places else "C")
        columns = {name: self._in_order(name, each) for name, each in columns.items()}
        for name, rows in self.places.items():
            if name not in columns or np.size(columns[name]) != len(rows):
                raise ValueError(
                    f"the predictions need {len(rows):,} values under {name!r}, as measured has"
                )
        return np.concatenate(
            [_floats("the predictions", columns[name]).ravel() for name in self.places]
        )

    def _in_order(self, name: str, given: Any) -> Any:
        """Return one series in the order of the measured one, if both have an index."""
        is_indexed = _is_series(given) and name in self.indexes
        return _in_rows_of(given, self.indexes[name]) if is_indexed else given

    def residuals(self, predictions: FloatArray) -> FloatArray:
        """Return the weighted differences where there are measurements."""
        with np.errstate(over="ignore", invalid="ignore"):
            return ((predictions - self.values) / self.sigma).compress(self.is_known)

    def series(self) -> Iterator[tuple[str, list[Any], slice]]:
        """Yield each curve's name, its places, and where its values are. An array's run down it."""
        start = 0
        for name, rows in self.places.items():
            yield name, rows, slice(start, start := start + len(rows))
        if self.shape is not None:
            length = next((n for n in self.shape if n > 1), 1)
            rows, count = list(range(length)), self.values.size // length
            yield from (
                (f"column {at}" * (count > 1), rows, slice(at, None, count)) for at in range(count)
            )

    def shaped(self, flat: FloatArray) -> Any:
        """Return one number a value, in the form that the measurements came in."""
        if self.shape is not None:
            return flat.reshape(self.shape).copy()
        if self.template is None:
            import pandas as pd

            return {
                name: pd.Series(flat[part], self.indexes[name], name=name, copy=True)
                if name in self.indexes
                else flat[part].copy()
                for name, _, part in self.series()
            }
        like = self.template.astype(float)
        like[:] = flat.reshape(like.shape, order="F")
        return like


def _is_series(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 1


def _columns(given: Any) -> dict[str, Any] | None:
    """Return the named series of a dict or of a pandas or polars object, and otherwise None."""
    if _is_series(given):
        return {"" if given.name is None else str(given.name): given}
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        return None
    names = list(given if isinstance(given, Mapping) else given.columns)
    if len(columns := {str(name): given[name] for name in names}) < len(names):
        raise ValueError("two columns have the same name")
    return columns


def _in_rows_of(table: Any, index: Any) -> Any:
    """Return a pandas object's rows by `index`. A plain count of as many rows goes by position."""
    if table.index.equals(index):
        return table
    is_count = any(each.tolist() == list(range(len(index))) for each in (table.index, index))
    if is_count and len(table) == len(index):
        if set(table.index) != set(index):
            return table
        if index.tolist() != sorted(index):
            raise ValueError(
                "measured's rows are not in the order of their index, and the predictions are "
                "numbered from 0: return a plain array to go by position, or sort measured's index"
            )
    if not table.index.is_unique:
        raise ValueError("the predictions' index repeats itself; a plain array goes by position")
    places = table.index.get_indexer(index)
    if table.index.dtype.kind == "f" and index.dtype.kind in "fi":  # A solver's steps add up badly.
        table, rounding = table.sort_index(), 1e-9 * np.abs(table.index).max()
        places = table.index.get_indexer(index, "nearest", tolerance=rounding)
    if (places < 0).any():
        lacking = index[places.argmin()]
        raise ValueError(f"the predictions' index lacks {lacking}; a plain array goes by position")
    return table.iloc[places]


def _floats(name: str, given: Any) -> FloatArray:
    try:
        if hasattr(given, "iloc"):
            return np.array(given.to_numpy(np.float64, na_value=math.nan))
        return np.array(np.ma.filled(np.ma.asarray(given, np.float64), math.nan))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, not {given!r:.80}") from None
