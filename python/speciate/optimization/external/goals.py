"""Parsing [result], [results] and [measured], the tables that define a problem's objective."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speciate._messages import listed
from speciate._validation import FloatArray, check_choice, check_real
from speciate.optimization.external import keys
from speciate.optimization.external.inputs import relative_target
from speciate.optimization.external.keys import given_keys, parse_table
from speciate.optimization.external.output import OutputReaders, PredictionReader, ResultReader
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import MAX_OBJECTIVES, Scoring

if TYPE_CHECKING:
    from speciate.io import Table

_GOAL_SIGNS = {"minimize": 1, "maximize": -1, "minimise": 1, "maximise": -1}


class Goals(NamedTuple):
    """How to read a program's output, how to score it, and the measured files that this uses."""

    readers: OutputReaders
    scoring: Scoring
    measured_files: list[Path]


def read_goals(document: keys.Document, base_folder: Path) -> Goals:
    """Parse how a problem file reads and scores a program's output, and check for conflicts."""
    result = parse_table(document.result, keys.ResultTable, "[result]")
    named, signs, limits = {}, {}, {}
    for name, entry in document.results.items():
        table = parse_table(entry, keys.NamedResultTable, f"[results.{name}]")
        file = result.file if table.file is None else table.file
        if table.pattern is None:
            # Match "name = value" or "name: value", but not after a word: "allowable stress".
            pattern = rf"(?<![\w.])(?<![^\W\d] ){re.escape(name)}[ \t]*[=:][ \t]*([^\s,;]+)"
            named[name] = _parse_reader(file, pattern, name=name)
        else:
            named[name] = _parse_reader(file, table.pattern)
        if table.low is not None or table.high is not None:
            limits[name] = _parse_limits(name, table)
        if table.goal is not None:
            check_choice(f"goal in [results.{name}]", table.goal.lower(), tuple(_GOAL_SIGNS))
            signs[name] = _GOAL_SIGNS[table.goal.lower()]

    is_fit = document.measured is not None or result.residuals
    has_main_result = is_fit or result.pattern is not None
    if signs and has_main_result:
        raise ValueError(
            "The objective is defined twice. Use either goals in [results], or [measured], or a "
            "pattern or residuals = true in [result]."
        )
    if len(signs) > MAX_OBJECTIVES:
        raise ValueError(f"[results] has {len(signs)} goals, but the maximum is {MAX_OBJECTIVES}.")
    main = _parse_reader(result.file, result.pattern, result.residuals)
    if document.measured is not None:
        if given_keys(result).keys() - {"file"}:
            raise ValueError("With [measured], the only key allowed in [result] is 'file'.")
        fit = parse_table(document.measured, keys.MeasuredTable, "[measured]")
        if fit.file is None:
            raise ValueError(
                "[measured] needs the key file, which names the table of measurements."
            )
        reader, measured = _read_measured(fit, base_folder / fit.file, main.file)
        loss = Loss(fit.loss.lower(), fit.f_scale)
        scoring = Scoring(Kind.RESIDUALS, loss, measured, fit.absolute_sigma, limits, named=True)
        return Goals(OutputReaders(reader, named), scoring, [base_folder / fit.file])
    if given_keys(result).keys() & {"loss", "f_scale"} and not is_fit:
        raise ValueError("loss and f_scale in [result] apply only with residuals = true.")
    if named and not (signs or has_main_result):
        raise ValueError(
            'There is no objective. Add goal = "minimize" or goal = "maximize" to an entry of '
            "[results], or give a pattern in [result]."
        )
    kind = Kind.RESIDUALS if is_fit else Kind.VALUE
    if len(signs) > 1:
        kind = Kind.OBJECTIVES
    loss = Loss(result.loss.lower(), result.f_scale)
    scoring = Scoring(kind, loss, limits=limits, goals=signs, named=True)
    return Goals(OutputReaders(None if signs else main, named), scoring, [])


def _parse_limits(name: str, table: keys.NamedResultTable) -> tuple[float | None, float | None]:
    """Return the `low` and `high` limits of a named result, with None for an absent one."""
    low, high = (
        None if limit is None else check_real(f"{key} in [results.{name}]", limit)
        for key, limit in (("low", table.low), ("high", table.high))
    )
    if low is not None and high is not None and low >= high:
        raise ValueError(f"low in [results.{name}] must be below high, but got {low} and {high}.")
    return low, high


def _parse_reader(
    file: str | None, pattern: str | None, residuals: bool = False, name: str | None = None
) -> ResultReader:
    """Return a reader for a result's `file` and `pattern`. `name` is only for its error message."""
    if file is not None:
        if relative_target(file, "A result's file") != os.path.normpath(file):
            raise ValueError(f"The result file {file!r} must be inside the evaluation's folder.")
        file = os.path.normpath(file)
    try:
        regex = None if pattern is None else re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"The pattern '{pattern}' is not a regular expression: {error}.") from None
    if regex and regex.groups > 1:
        raise ValueError(
            f"The pattern '{pattern}' has {regex.groups} capture groups, but may have only one. "
            "Write the others as (?:...)."
        )
    return ResultReader(file, regex, residuals, name)


def _read_measured(
    fit: keys.MeasuredTable, path: Path, output_file: str | None
) -> tuple[PredictionReader, Measured]:
    """Return a reader for the program's predictions, and the data that [measured] names."""
    from speciate.io import read_table

    table = read_table(path, sheet=fit.sheet)

    def read_column(name: str, allow_missing: bool = True) -> FloatArray:
        return table.numbers(table.select([name]), allow_missing=allow_missing)[:, 0]

    x_names = _pair_columns(table, fit.x, "x")  # {measured name: the program's name}
    if len(x_names) > 1:
        raise ValueError(f"x in [measured] must name one column, but names {len(x_names)}.")
    # A sigma is a number or the name of a column. There is one for all columns, or one for each.
    sigma = fit.sigma
    column_sigmas = {}
    if isinstance(sigma, dict):
        column_sigmas = {_exact_name(table, name): value for name, value in sigma.items()}
    sigma_names = [value for value in (sigma, *column_sigmas.values()) if isinstance(value, str)]
    reserved = {*x_names, *(_exact_name(table, name) for name in sigma_names)}
    numeric = [table.names[index] for index in table.numeric_columns]
    columns = _pair_columns(table, fit.columns, "columns")
    columns = columns or {name: name for name in numeric if name not in reserved}
    if not columns:
        raise ValueError("The measured table has no numeric column to fit, apart from x and sigma.")
    if column_sigmas and set(column_sigmas) != set(columns):
        raise ValueError(f"sigma in [measured] needs exactly these keys: {listed(list(columns))}.")

    x: Any = np.arange(table.n_rows)  # Without an x column, rows are matched by position.
    if x_names:
        x = read_column(next(iter(x_names)), allow_missing=False)
    values = {name: read_column(name) for name in columns}
    sigmas = {}
    for name in columns:
        entry = column_sigmas.get(name, sigma)
        sigmas[name] = read_column(entry) if isinstance(entry, str) else entry
    measured = Measured.from_data(values, sigmas, x.tolist())
    row_has_data = np.asarray(measured.is_known.reshape(len(columns), -1).any(axis=0))
    x_name = next(iter(x_names.values()), None)
    reader = PredictionReader(output_file, columns, x_name, x, row_has_data, table.description)
    return reader, measured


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
