"""Parsing [result], [results] and [measured], the tables that define a problem's objective."""

import re
from pathlib import Path
from typing import NamedTuple

from speciate._validation import check_choice, check_real
from speciate.optimization.external import keys
from speciate.optimization.external.inputs import output_name
from speciate.optimization.external.keys import given_keys, parse_table
from speciate.optimization.external.measurements import read_measurements
from speciate.optimization.external.output import OutputReaders, ResultReader
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import MAX_OBJECTIVES, Scoring

_GOAL_SIGNS = {"minimize": 1, "maximize": -1, "minimise": 1, "maximise": -1}


class Goals(NamedTuple):
    """How to read a program's output, how to score it, and the measured files that this uses."""

    readers: OutputReaders
    scoring: Scoring
    measured_files: dict[Path, str]  # The detected layout of each, for the user.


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
        data = read_measurements(document.measured, base_folder, main.file)
        fit = data.settings
        loss = Loss(fit.loss.lower(), fit.f_scale)
        scoring = Scoring(
            Kind.RESIDUALS,
            loss,
            data.measured,
            fit.absolute_sigma,
            limits,
            named=True,
            correlated_noise=document.correlated_noise,
        )
        return Goals(OutputReaders(None, named, data.readers), scoring, data.descriptions)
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
    scoring = Scoring(
        kind,
        loss,
        limits=limits,
        goals=signs,
        named=True,
        correlated_noise=document.correlated_noise,
    )
    return Goals(OutputReaders(None if signs else main, named), scoring, {})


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
        file = output_name(file)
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
