"""What a problem file says of the result: `[result]`, `[results]` and `[measured]`."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from speciate._validation import one_of, real_number
from speciate.optimization.external.keys import NUMBER, checked
from speciate.optimization.external.output import ResultReader
from speciate.optimization.external.results import Results, TableReader
from speciate.optimization.external.staging import place_in_run
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import MAX_OBJECTIVES, Scoring

_WHERE = {"file": str, "pattern": str}
_LOSS = {"loss": str, "f_scale": NUMBER}
_RESULT_KEYS = _WHERE | _LOSS | {"residuals": bool}
_NAMED_KEYS = _WHERE | {"goal": str, "low": NUMBER, "high": NUMBER}
_MEASURED_KEYS = _LOSS | {
    "file": str,
    "x": str | dict,
    "columns": str | list | dict,
    "sigma": NUMBER | str | dict,
    "absolute_sigma": bool,
    "sheet": str,
}
_SIGNS = {"minimize": 1, "maximize": -1, "minimise": 1, "maximise": -1}


def read_goals(top: dict[str, Any], home: Path) -> tuple[Results, Scoring, list[Path]]:
    """Return what to read of each run, what that is worth, and the files that say so."""
    result = checked(top.get("result", {}), _RESULT_KEYS, " under [result]")
    named, goals, limits = {}, {}, dict[str, tuple[float | None, float | None]]()
    for name, entry in top.get("results", {}).items():
        fields = checked(entry, _NAMED_KEYS, f" of the result {name}")
        # Not after another word, since "allowable stress" is no stress.
        label = rf"(?<![\w.])(?<![^\W\d] ){re.escape(name)}[ \t]*[=:][ \t]*([^\s,;]+)"
        named[name] = _reader({"pattern": label, "file": result.get("file")} | fields)
        ends = [
            real_number(f"{end} of {name}", fields[end]) if end in fields else None
            for end in ("low", "high")
        ]
        if ends[0] is not None and ends[1] is not None and ends[0] >= ends[1]:
            raise ValueError(f"the result {name} needs room between low and high")
        limits |= {name: (ends[0], ends[1])} if ends != [None, None] else {}
        if "goal" in fields:
            one_of(f"the goal of {name}", fields["goal"].lower(), tuple(_SIGNS))
            goals[name] = _SIGNS[fields["goal"].lower()]
    is_fit = "measured" in top or result.get("residuals", False)
    if (goals and (is_fit or "pattern" in result)) or len(goals) > MAX_OBJECTIVES:
        raise ValueError(
            f"give up to {MAX_OBJECTIVES} results a goal, or fit, or give [result] a pattern"
        )
    if "measured" in top:
        if set(result) - {"file"}:
            raise ValueError("with [measured], [result] names only the file of the program's table")
        fields = checked(top["measured"], _MEASURED_KEYS, " under [measured]")
        table, measured = _measured(fields, home, _reader(result).file)
        is_absolute = fields.get("absolute_sigma", False)
        scoring = Scoring(Kind.RESIDUALS, _loss(fields), measured, is_absolute, limits, named=True)
        return Results(table, named), scoring, [home / fields["file"]]
    if result.keys() & _LOSS.keys() and not is_fit:
        raise ValueError("a loss needs residuals = true, or [measured]")
    if named and not (goals or is_fit or "pattern" in result):
        raise ValueError(
            'give one of the [results] a goal = "minimize" or "maximize", or [result] a pattern'
        )
    kind = Kind.RESIDUALS if is_fit else Kind.OBJECTIVES if len(goals) > 1 else Kind.VALUE
    scoring = Scoring(kind, _loss(result), limits=limits, goals=goals, named=True)
    return Results(None if goals else _reader(result), named), scoring, []


def _loss(fields: dict[str, Any]) -> Loss:
    return Loss(fields.get("loss", "linear").lower(), fields.get("f_scale", 1.0))


def _reader(fields: dict[str, Any]) -> ResultReader:
    file, pattern = fields.get("file"), fields.get("pattern")
    if file is not None:
        if place_in_run(file, "the result's file") != os.path.normpath(file):
            raise ValueError(f"the result's file must be inside the run's folder, not {file}")
        file = os.path.normpath(file)
    try:
        compiled = None if pattern is None else re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"the result's pattern is not a regular expression: {error}") from None
    if compiled and compiled.groups > 1:
        raise ValueError("the result's pattern must have one (group); write others as (?:...)")
    return ResultReader(file, compiled, fields.get("residuals", False))


def _measured(
    fields: dict[str, Any], home: Path, output: str | None
) -> tuple[TableReader, Measured]:
    from speciate.io import read_table

    if "file" not in fields:
        raise ValueError("[measured] needs a file")
    table = read_table(home / fields["file"], sheet=fields.get("sheet"))

    def own(name: str) -> str:
        return table.names[table.select([name])[0]]

    def cells(name: str, allow_missing: bool = True) -> Any:
        return table.numbers(table.select([name]), allow_missing=allow_missing)[:, 0]

    def pairs(key: str) -> dict[str, str]:
        """Return the program's name for each measured column that `key` names."""
        given = fields.get(key, [])
        names = [given] if isinstance(given, str) else given
        found = names if isinstance(names, dict) else dict(zip(map(str, names), names, strict=True))
        if not all(
            isinstance(name, str) and name.strip(" ,") for name in (*found, *found.values())
        ):
            raise ValueError(f"{key} under [measured] must name columns, not {given!r}")
        return {own(name): theirs for name, theirs in found.items()}

    if len(abscissa := pairs("x")) > 1:
        raise ValueError("x under [measured] is one column")
    sigma = fields.get("sigma", 1.0)
    by_column = {own(name): each for name, each in sigma.items()} if isinstance(sigma, dict) else {}
    spoken_for = {
        *abscissa,
        *(own(each) for each in (sigma, *by_column.values()) if isinstance(each, str)),
    }
    others = [table.names[at] for at in table.number_columns if table.names[at] not in spoken_for]
    columns = pairs("columns") or dict(zip(others, others, strict=True))
    if not columns or (by_column and set(by_column) != set(columns)):
        raise ValueError(
            f"[measured] needs columns to match, and sigma for all or none: {', '.join(columns)}"
        )
    each_sigma = {name: by_column.get(name, sigma) for name in columns}
    places: Any = cells(next(iter(abscissa)), False) if abscissa else np.arange(table.n_rows)
    measured = Measured.of(
        {name: cells(name) for name in columns},
        {name: cells(each) if isinstance(each, str) else each for name, each in each_sigma.items()},
        places.tolist(),
    )
    is_needed = measured.is_known.reshape(len(columns), -1).any(axis=0)
    theirs = next(iter(abscissa.values()), None)
    return TableReader(output, columns, theirs, places, is_needed, table.description), measured
