"""The measurements of a calibration, and the alignment of a model's predictions with them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, listed
from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import MAX_RESIDUALS, Labelled, Labels, WrongKindError

_SHORT_REPEATS = 3  # So many equally short results at the start are a mistake in the model.


class _TooFewValuesError(ValueError):
    """The predictions have too few rows, as they do when a simulation stops at a cut-off."""


@dataclass(frozen=True, eq=False)
class Measured:
    """Measured values and their standard deviations as flat arrays, with NaN for missing values.

    An array is flattened in C order. Named series are concatenated.
    """

    values: FloatArray
    sigma: FloatArray
    shape: tuple[int, ...] | None  # The original shape of an array, or None for named series.
    places: dict[str, list[Any]]  # The x values (such as times) of each named series, if any.
    template: Any = None  # The original Series or DataFrame, if the measurements were one.
    indexes: dict[str, Any] = field(default_factory=dict)  # The pandas indexes of named series.
    holdout: NDArray[np.bool_] | None = None  # Whether each value is left out of the fit.
    x_names: dict[str, str] = field(default_factory=dict)  # For series without a pandas index.

    @classmethod
    def from_data(cls, measured: Any, sigma: Any, places: Any = None) -> "Measured":
        """Read and check the measurements: an array, a dict of arrays, or a table.

        `places` gives each row's x value, such as its time, for series without a pandas index. It
        may be a dict with the x values of each series.
        """
        columns = _named_columns(measured)
        if columns is None:
            array = _to_floats("measured", measured)
            data = cls(array.ravel(), sigma=np.ones(array.size), shape=array.shape, places={})
        else:
            template = measured if _is_pandas(measured) else None
            data = cls._from_columns(columns, template, places)
        values = data.values
        if np.isinf(values).any() or values.size > MAX_RESIDUALS or not data.is_known.any():
            raise ValueError(
                f"measured must have 1 to {MAX_RESIDUALS:,} finite numbers and no infinity. "
                "Use NaN for a missing value."
            )
        if sigma is not None:
            data.sigma[:] = data._broadcast_sigma(sigma)
        is_invalid = data.is_known & ~((data.sigma > 0) & (data.sigma < math.inf))
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise ValueError(
                f"sigma must be finite and above zero, but is {data.sigma[index]:g} for "
                f"{data.value_name(index)}."
            )
        return data

    @classmethod
    def _from_columns(cls, columns: dict[str, Any], template: Any, default_x: Any) -> "Measured":
        """Concatenate named series of measurements, from the pandas object `template` if any."""
        # A series' x values (`places`) are its pandas index, or else `default_x`, or else 0, 1, ...
        parts, places, indexes = [np.empty(0)], {}, {}
        for name, column in columns.items():
            parts.append(_to_floats(f"measured[{name!r}]", column).ravel())
            if _is_series(column):
                indexes[name] = column.index
                places[name] = column.index.tolist()
            elif isinstance(default_x, Mapping):
                places[name] = list(default_x[name])
            else:
                places[name] = list(range(len(parts[-1])) if default_x is None else default_x)
        values = np.concatenate(parts)
        sigma = np.ones(values.size)
        return cls(values, sigma, shape=None, places=places, template=template, indexes=indexes)

    def with_holdout(self, holdout: Any) -> "Measured":
        """Return a copy that leaves out of the fit the values where `holdout` is True."""
        try:
            flags = self._broadcast_by_row(holdout)
        except (TypeError, ValueError):
            flags = None
        if flags is None or not np.isin(flags[self.is_known], (0, 1)).all():
            raise ValueError(
                "holdout must be True or False for each measurement, in the same form as measured, "
                f"or for each row, but got {holdout!r:.80}."
            )
        data = replace(self, holdout=self.is_known & (flags == 1))
        if not data.is_fitted.any():
            raise ValueError("holdout is True for every measurement, which leaves none to fit.")
        return data

    def _broadcast_by_row(self, table: Any) -> FloatArray:
        """Flatten a table like the measurements, or a vector with one entry for each row."""
        shape = self._table_shape
        if not isinstance(table, Mapping) and np.ndim(table) == 1 and shape and len(shape) == 2:
            if _is_series(table) and self.template is not None:
                table = _align_rows(table, self.template.index)
            table = np.repeat(_to_floats("holdout", table)[:, None], shape[1], axis=1)
        return self._flatten(table)

    def _broadcast_sigma(self, sigma: Any) -> FloatArray:
        """Expand `sigma` to one per measured value, from a scalar, one per series or a table."""
        is_per_column = getattr(self.template, "ndim", 0) == 2 and getattr(sigma, "ndim", 0) == 1
        if is_per_column and set(map(str, getattr(sigma, "index", ()))) == set(self.places):
            sigma = dict(sigma)  # It is a Series indexed by column name, such as `frame.std()`.
        columns = _named_columns(sigma)
        is_full_table = getattr(sigma, "shape", 0) == self._table_shape
        try:
            if columns is not None and self.places and not is_full_table:
                parts = []
                for name, x in self.places.items():
                    column = _to_floats("sigma", self._align_series(name, columns[name]))
                    parts.append(np.broadcast_to(column, len(x)))
                return np.concatenate(parts)
            if columns is None and np.ndim(sigma) == 0:
                return _to_floats("sigma", sigma)
            if columns is None:
                sigma = np.broadcast_to(_to_floats("sigma", sigma), self._table_shape)
            return self._flatten(sigma)
        except KeyError as error:
            raise ValueError(f"sigma has no entry for the measured column {error}.") from None
        except (TypeError, ValueError):
            size = sum(np.array(part, object).size for part in (columns or {"": sigma}).values())
            found = f"{counted(size, 'value')} for {counted(self.values.size, 'measurement')}"
            if size in (1, self.values.size):  # The number of values is not the mistake.
                found = f"{sigma!r:.80}"
            raise ValueError(
                "sigma must be one number, one number per column, or one number per measurement "
                f"with the same shape and index as measured, but got {found}."
            ) from None

    @property
    def _table_shape(self) -> Any:
        """The shape of the measurements as one array, or None if the series differ in length."""
        if self.shape is not None:  # The measurements were a plain array.
            return self.shape
        if self.template is not None:  # the original pandas object
            return np.shape(self.template)
        lengths = set(map(len, self.places.values()))  # `places` has each series' x values.
        return (*lengths, len(self.places)) if len(lengths) == 1 else None

    @cached_property
    def is_known(self) -> NDArray[np.bool_]:
        """For each measured value, whether it is present (not NaN)."""
        return np.asarray(~np.isnan(self.values))

    @cached_property
    def is_fitted(self) -> NDArray[np.bool_]:
        """For each measured value, whether it is present and not held out."""
        return self.is_known if self.holdout is None else self.is_known & ~self.holdout

    @cached_property
    def labels(self) -> Labels:
        """A unique label for each value, such as "height at 0.5", or None for an unnamed array."""
        labels = []
        counts: Counter[str] = Counter()
        for name, abscissas in self.places.items():  # each series' name and x values
            for x in abscissas:
                label = f"{name} at {x:.15g}" if isinstance(x, float) else f"{name} at {x}"
                counts[label] += 1
                labels.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
        return tuple(labels) or None

    def x_name(self, series: str) -> str | None:
        """Return what the x values of a series are called, such as "time", if that is known."""
        name = self.indexes[series].name if series in self.indexes else self.x_names.get(series)
        return None if name is None else str(name)

    def value_name(self, index: int) -> str:
        """Name `values[index]` for messages: "height at index 3" or "height at x = 0.5"."""
        # A label looks like "height at 0.5". x is called an index if it is pandas' or 0, 1, ...
        name, _, x = self.labels[index].rpartition(" at ") if self.labels else ("", "", index)
        is_index = self.indexes or all(xs == list(range(len(xs))) for xs in self.places.values())
        return f"{name or 'the measurement'} at {'index' if is_index else 'x ='} {x}"

    def align_predictions(self, predictions: Any) -> FloatArray:
        """Flatten predictions into the order of the measured values, by name if both have names."""
        is_complex = isinstance(predictions, complex | np.ndarray) and np.iscomplexobj(predictions)
        if predictions is None or is_complex:
            raise ValueError(f"The model must return real numbers, but got {predictions!r:.80}.")
        try:
            if isinstance(predictions, Labelled):  # from a journal or an earlier result
                return self._align_stored(predictions)
            return self._flatten(predictions)
        except _TooFewValuesError as error:
            advice = "A simulation that ends early counts as a failure."
            raise WrongKindError(str(error), _SHORT_REPEATS, advice) from None
        except (TypeError, ValueError) as error:
            raise WrongKindError(str(error)) from None  # This suggests a bug in the model.

    def _align_stored(self, stored: Labelled) -> FloatArray:
        """Order saved predictions like the measured values, by labels such as "height at 0.5"."""
        if stored.labels and self.labels and stored.labels != self.labels:
            # Saving a table again may change the case of its names, so ignore case if that is safe.
            can_ignore_case = len(set(map(str.lower, stored.labels))) == len(stored.labels)
            key = str.lower if can_ignore_case else str
            by_label = dict(zip(map(key, stored.labels), stored.numbers.tolist(), strict=True))
            for label in itertools.compress(self.labels, self.is_fitted):
                if key(label) not in by_label:
                    name = self.value_name(self.labels.index(label))
                    raise ValueError(f"There is no prediction of {name}, which was measured.")
            return np.array([by_label.get(key(label), math.nan) for label in self.labels])
        if stored.numbers.size != self.values.size:
            raise ValueError(
                f"There are {stored.numbers.size:,} predictions for {self.values.size:,} "
                "measured values."
            )
        return stored.numbers

    def _flatten(self, table: Any) -> FloatArray:
        """Flatten an array, dict or table that matches the measurements into their order."""
        if _is_pandas(table) and self.template is not None:
            table = _align_rows(table, self.template.index)
        columns = _named_columns(table)
        is_only_series = getattr(table, "ndim", 0) == 1 and len(self.places) == 1
        if columns is None or not self.places or is_only_series:
            return self._flatten_by_position(_to_floats("The predictions", table))
        columns = {name: self._align_series(name, column) for name, column in columns.items()}
        for name, x in self.places.items():
            if name not in columns:
                found = listed(list(map(repr, columns))) or "no names"
                raise ValueError(f"The model must predict {name!r}, but it returned {found}.")
            if np.size(columns[name]) != len(x):
                is_short = np.ndim(columns[name]) == 1 and np.size(columns[name]) < len(x)
                raise (_TooFewValuesError if is_short else ValueError)(
                    f"The predictions must have {counted(len(x), 'value')} under {name!r}, as "
                    f"measured does, but have {np.size(columns[name]):,}."
                )
        parts = [_to_floats("The predictions", columns[name]).ravel() for name in self.places]
        return np.concatenate(parts)

    def _flatten_by_position(self, array: FloatArray) -> FloatArray:
        """Flatten an array that has the shape of the measurements, apart from axes of length 1."""
        shape = self._table_shape  # None if the named series (`places`) differ in length
        if shape is None or array.squeeze().shape != tuple(n for n in shape if n != 1):
            expected = f"the shape {shape}" if shape else f"the keys {list(self.places)}"
            is_short = (
                shape
                and array.ndim == len(shape)
                and array.shape[1:] == tuple(shape[1:])
                and len(array) < shape[0]
            )
            raise (_TooFewValuesError if is_short else ValueError)(
                f"The predictions have the shape {array.shape}, but measured has {expected}."
            )
        return array.reshape(shape).ravel("F" if self.places else "C")  # Named series are columns.

    def _align_series(self, name: str, series: Any) -> Any:
        """Reorder `series` like the measured series `name`, if both have a pandas index."""
        if _is_series(series) and name in self.indexes:
            return _align_rows(series, self.indexes[name])
        return series

    def residuals(self, predictions: FloatArray) -> FloatArray:
        """Return (predicted - measured) / sigma, without the missing and held-out values."""
        with np.errstate(over="ignore", invalid="ignore"):
            return ((predictions - self.values) / self.sigma).compress(self.is_fitted)

    def series(self) -> Iterator[tuple[str, list[Any], slice]]:
        """Yield (name, x values, slice of the flat arrays) for each series or array column."""
        start = 0
        for name, x in self.places.items():  # Named series are stored one after another.
            yield name, x, slice(start, start + len(x))
            start += len(x)
        if self.shape is not None:  # An unnamed array is stored row by row instead.
            n_rows = next((length for length in self.shape if length > 1), 1)
            n_columns = self.values.size // n_rows
            for column in range(n_columns):
                name = f"column {column}" if n_columns > 1 else ""
                yield name, list(range(n_rows)), slice(column, None, n_columns)

    def unflatten(self, flat: FloatArray) -> Any:
        """Copy a flat array into the form of the measurements: array, dict or pandas object."""
        if self.shape is not None:  # The measurements were a plain array.
            return flat.reshape(self.shape).copy()
        if self.template is None:  # The measurements were named series, but not a pandas object.
            import pandas as pd

            return {
                name: pd.Series(flat[part], self.indexes[name], name=name, copy=True)
                if name in self.indexes
                else flat[part].copy()
                for name, _, part in self.series()
            }
        table = self.template.astype(float)
        table[:] = flat.reshape(table.shape, order="F")  # `flat` has one column after another.
        return table


def _is_pandas(data: object) -> bool:
    return hasattr(data, "iloc")


def _is_series(data: Any) -> bool:
    return _is_pandas(data) and data.ndim == 1


def _named_columns(data: Any) -> dict[str, Any] | None:
    """Return the columns of a dict, a Series or a table by name, or None for anything else."""
    if _is_series(data):
        return {"" if data.name is None else str(data.name): data}
    if not (isinstance(data, Mapping) or hasattr(data, "columns")):
        return None
    names = list(data if isinstance(data, Mapping) else data.columns)
    columns = {str(name): data[name] for name in names}
    if len(columns) < len(names):
        raise ValueError(f"The column names must be unique, but got {names!r:.80}.")
    return columns


def _align_rows(table: Any, index: Any) -> Any:
    """Select and order the rows of a pandas object so that they match the measurements' `index`.

    Match by position if the lengths are equal, the labels differ, and one index is 0, 1, 2, ...
    """
    if table.index.equals(index):
        return table
    default_index = list(range(len(index)))
    if default_index in (table.index.tolist(), index.tolist()) and len(table) == len(index):
        if set(table.index) != set(index):
            return table
        if index.tolist() != sorted(index):
            raise ValueError(
                "The rows of measured are not in the order of their index, and the predictions are "
                "indexed 0, 1, 2, ..., so the match is ambiguous. Return a plain array to match by "
                "position, or sort measured by its index."
            )
    if not table.index.is_unique:
        raise ValueError(
            "The index of the predictions has duplicates, so its rows cannot be matched to "
            "measured. To match by position, return a plain array."
        )
    positions = table.index.get_indexer(index)
    if table.index.dtype.kind == "f" and index.dtype.kind in "fi":
        # Allow for the rounding errors in a solver's accumulated time steps.
        table = table.sort_index()
        tolerance = 1e-9 * np.abs(table.index).max()
        positions = table.index.get_indexer(index, "nearest", tolerance=tolerance)
    if (positions < 0).any():  # `get_indexer` gives -1 for a label that it does not find.
        missing = index[positions.argmin()]
        is_short = len(table) < len(index) and (positions[: len(table)] >= 0).all()
        raise (_TooFewValuesError if is_short else ValueError)(
            f"The index of the predictions does not contain {missing}, which is in the index of "
            "measured. To match by position, return a plain array."
        )
    return table.iloc[positions]


def _to_floats(name: str, data: Any) -> FloatArray:
    """Copy `data` to a float array, with NaN for NA and masked values. Errors call it `name`."""
    try:
        if _is_pandas(data):
            return np.array(data.to_numpy(np.float64, na_value=math.nan))
        return np.array(np.ma.filled(np.ma.asarray(data, np.float64), math.nan))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, but got {data!r:.80}.") from None
