"""Parsing [measured] or [[measured]], and reading the tables of measurements that they name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._messages import listed
from speciate._validation import FloatArray
from speciate.optimization.external.inputs import output_name
from speciate.optimization.external.keys import MeasuredTable, parse_table
from speciate.optimization.external.predictions import PredictionReader, Sweep
from speciate.optimization.external.sweeps import KeyColumn, split_rows
from speciate.optimization.goal.measured import Measured

if TYPE_CHECKING:
    from speciate.io import Table

_KEYS_OF_WHOLE_FIT = ("loss", "f_scale", "absolute_sigma")


@dataclass(frozen=True)
class Measurements:
    """All measured tables of a problem, with a reader for the program's counterpart of each."""

    measured: Measured
    readers: tuple[PredictionReader, ...]
    settings: MeasuredTable  # The first table, whose `_KEYS_OF_WHOLE_FIT` all tables share.
    descriptions: dict[Path, str]  # The detected layout of each file, for the user.


class _Series(NamedTuple):
    """One column of one sweep."""

    name: str
    x: FloatArray
    values: FloatArray
    sigma: FloatArray
    holdout: FloatArray
    x_name: str | None


def read_measurements(
    entries: dict[str, Any] | list[Any], base_folder: Path, default_output: str | None
) -> Measurements:
    """Read the measured tables. Each column of each sweep becomes one series of `Measured`."""
    from speciate.io import read_table

    fits = _parse_entries(entries)
    series: dict[str, _Series] = {}
    readers, descriptions = [], {}
    for fit in fits:
        path = base_folder / fit.file
        table = read_table(path, sheet=fit.sheet)
        descriptions[path] = table.description
        name = fit.name
        if name is None and len(fits) > 1:
            name = fit.sheet or path.stem
        output = default_output if fit.output is None else output_name(fit.output)
        reader, table_series = _read_series(fit, table, name, output)
        readers.append(reader)
        for entry in table_series:
            if entry.name in series:
                raise ValueError(
                    f"Two measured series are named {entry.name!r}. Give each [[measured]] table "
                    'a name of its own, such as name = "cold".'
                )
            series[entry.name] = entry
    measured = Measured.from_data(
        {name: entry.values for name, entry in series.items()},
        {name: entry.sigma for name, entry in series.items()},
        {name: entry.x.tolist() for name, entry in series.items()},
    )
    if any(fit.holdout for fit in fits):
        measured = measured.with_holdout({name: entry.holdout for name, entry in series.items()})
    x_names = {name: entry.x_name for name, entry in series.items() if entry.x_name}
    measured = replace(measured, x_names=x_names)
    return Measurements(measured, tuple(readers), fits[0], descriptions)


def _parse_entries(entries: dict[str, Any] | list[Any]) -> list[MeasuredTable]:
    """Parse one [measured] table or several [[measured]] tables, and check that they agree."""
    if isinstance(entries, dict):
        fits = [parse_table(entries, MeasuredTable, "[measured]")]
    else:
        fits = [parse_table(entry, MeasuredTable, "[[measured]]") for entry in entries]
    if not fits or not all(fit.file for fit in fits):
        raise ValueError("[measured] needs the key file, which names the table of measurements.")
    if any(fit.absolute_sigma and fit.sigma is None for fit in fits):
        raise ValueError(
            "absolute_sigma = true in [measured] needs sigma, the standard deviation of the "
            "measurements. Add sigma, or remove absolute_sigma to estimate the noise from the fit."
        )
    for key in _KEYS_OF_WHOLE_FIT:
        if len({getattr(fit, key) for fit in fits}) > 1:
            raise ValueError(
                f"{key} differs between the [[measured]] tables, but applies to the whole fit. "
                "Give it the same value in each."
            )
    return fits


def _read_series(
    fit: MeasuredTable, table: "Table", experiment: str | None, output: str | None
) -> tuple[PredictionReader, list[_Series]]:
    """Split one measured table into series, and return them with a reader of their predictions."""
    # These map each measured column's name to the program's name for it.
    x_names = _pair_columns(table, fit.x, "x")
    key_names = _pair_columns(table, fit.group_by, "group_by")
    if len(x_names) > 1:
        raise ValueError(f"x in [measured] must name one column, but names {len(x_names)}.")
    columns, sigmas = _choose_columns(fit, table, {*x_names, *key_names})
    if twice := key_names.keys() & {*x_names, *columns}:
        raise ValueError(f"{twice.pop()} is in group_by, so it cannot also be x or in columns.")

    values = {name: _read_column(table, name) for name in columns}
    has_measurement = np.asarray(np.isfinite(list(values.values())).any(axis=0))
    if not has_measurement.any():
        raise ValueError(f"{table.source} has no measurements in {listed(list(columns))}.")
    all_x = _read_column(table, next(iter(x_names)), allow_missing=False) if x_names else None
    key_columns = {name: _read_key_column(table, name) for name in key_names}
    holdout = _read_holdout(table, fit.holdout) if fit.holdout else np.zeros(table.n_rows)
    sweeps, series = [], []
    for rows in split_rows(list(key_columns.values()), table.n_rows):
        if not has_measurement[rows].any():  # The program need not simulate this sweep.
            continue
        # Without an x column, rows are matched by position.
        x: Any = np.arange(len(rows)) if all_x is None else all_x[rows]
        keys = {name: column.key(rows[0]) for name, column in key_columns.items()}
        labels = [experiment] if experiment else []
        labels += [f"{name} = {key}" for name, key in keys.items()]
        suffix = f" ({', '.join(labels)})" if labels else ""
        for name in columns:
            parts = values[name][rows], sigmas[name][rows], holdout[rows]
            series.append(_Series(name + suffix, x, *parts, next(iter(x_names), None)))
        program_keys = {key_names[name]: key for name, key in keys.items()}
        series_names = [name + suffix for name in columns]
        sweeps.append(Sweep(program_keys, series_names, x, has_measurement[rows]))
    x_column = next(iter(x_names.values()), None)
    return PredictionReader(output, list(columns.values()), x_column, sweeps), series


def _choose_columns(
    fit: MeasuredTable, table: "Table", reserved: set[str]
) -> tuple[dict[str, str], dict[str, FloatArray]]:
    """Return the program's name and the sigmas of each column to fit. `reserved` are not fitted."""
    # A sigma is a number or the name of a column. There is one for all columns, or one for each.
    column_sigmas = {}
    if isinstance(fit.sigma, dict):
        column_sigmas = {_exact_name(table, name): value for name, value in fit.sigma.items()}
    entries = (fit.sigma, fit.holdout, *column_sigmas.values())
    reserved = reserved | {_exact_name(table, name) for name in entries if isinstance(name, str)}
    numeric = [table.names[index] for index in table.numeric_columns]
    columns = _pair_columns(table, fit.columns, "columns")
    columns = columns or {name: name for name in numeric if name not in reserved}
    if not columns:
        raise ValueError(
            f"{table.source} has no numeric column to fit, apart from x, group_by and sigma."
        )
    if isinstance(fit.sigma, dict) and set(column_sigmas) != set(columns):
        raise ValueError(f"sigma in [measured] needs exactly these keys: {listed(list(columns))}.")
    sigmas = {}
    for name in columns:
        entry = column_sigmas.get(name, fit.sigma)
        if isinstance(entry, str):
            sigmas[name] = _read_column(table, entry)
        else:
            sigmas[name] = np.full(table.n_rows, 1.0 if entry is None else entry)
    return columns, sigmas


def _read_column(table: "Table", name: str, allow_missing: bool = True) -> FloatArray:
    return table.numbers(table.select([name]), allow_missing=allow_missing)[:, 0]


def _read_holdout(table: "Table", name: str) -> FloatArray:
    """Read a column that has 1 for each held-out row, and 0 or nothing for each fitted one."""
    flags = np.nan_to_num(_read_column(table, name))
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"The holdout column {name} must hold 1 for a held-out row, and else 0.")
    return flags


def _read_key_column(table: "Table", name: str) -> KeyColumn:
    index = table.names.index(name)
    if index in table.numeric_columns:
        return KeyColumn(table, index, _read_column(table, name, allow_missing=False))
    return KeyColumn(table, index, None)


def _pair_columns(
    table: "Table", entry: str | list[str] | dict[str, str], key: str
) -> dict[str, str]:
    """Map each measured column that `entry` names to the name of the program's column."""
    if isinstance(entry, dict):
        pairs = entry
    else:  # One name or a list of names, which are the same in both tables.
        pairs = {name: name for name in ([entry] if isinstance(entry, str) else entry)}
    if not all(name.strip(" ,") for name in (*pairs, *pairs.values())):
        raise ValueError(f"{key} in [measured] must hold column names, but got {entry!r}.")
    return {_exact_name(table, name): program_name for name, program_name in pairs.items()}


def _exact_name(table: "Table", name: str) -> str:
    """Return a column's name as the table spells it, given its name in any case or its number."""
    return table.names[table.select([name])[0]]
