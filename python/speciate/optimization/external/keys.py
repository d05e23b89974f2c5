"""The schema of a problem file's tables. TOML has no null, so None means that a key is absent."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

Word: TypeAlias = str | int | float
_Table = TypeVar("_Table", bound=Struct)


class Document(Struct, omit_defaults=True):
    """The top-level keys. Those from `max_evals` on are passed to `Options` as they are."""

    command: str | list[Word] = ""
    template: str | list[Word] = []
    files: str | list[Word] = []
    parameters: dict[str, Any] = {}
    result: dict[str, Any] = {}
    results: dict[str, Any] = {}
    measured: dict[str, Any] | list[Any] | None = None
    constraints: list[Any] = []
    correlated_noise: bool | None = None
    seed: int | None = None
    journal: str | None = None
    max_evals: int | None = None
    posterior_evals: int | None = None
    method: str | None = None
    workers: int | None = None
    timeout: float | None = None
    max_time: float | None = None
    tol: float | None = None
    rtol: float | None = None
    confidence: float | None = None
    noisy: bool | None = None
    verify: bool | None = None
    z: float | None = None
    max_generations: int | None = None
    population_size: int | None = None
    keep: str | None = None
    keep_share: float | None = None
    as_printed: bool | None = None
    tag: Word | None = None


class ParameterTable(Struct, omit_defaults=True):
    """An entry of [parameters]."""

    type: str | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool | None = None
    step: int | float | None = None
    group: str | None = None
    choices: list[Word | bool] | None = None
    start: Any = None


class ConstraintTable(Struct):
    """An entry of [[constraints]]."""

    sum: dict[str, float] = {}
    low: float | None = None
    high: float | None = None


class ResultTable(Struct, omit_defaults=True):
    """[result], which locates one value or the residuals."""

    file: str | None = None
    pattern: str | None = None
    loss: str = "linear"
    f_scale: float = 1.0
    residuals: bool = False


class NamedResultTable(Struct):
    """An entry of [results], which may be a goal or have limits."""

    file: str | None = None
    pattern: str | None = None
    goal: str | None = None
    low: float | None = None
    high: float | None = None


class MeasuredTable(Struct):
    """[measured] or an entry of [[measured]]: data that the program's output should fit."""

    file: str = ""
    sheet: str | None = None
    name: str | None = None
    output: str | None = None
    x: str | dict[str, str] = {}
    group_by: str | list[str] | dict[str, str] = []
    columns: str | list[str] | dict[str, str] = []
    sigma: float | str | dict[str, float | str] | None = None
    holdout: str | None = None
    absolute_sigma: bool = False
    loss: str = "linear"
    f_scale: float = 1.0


_TYPE_NAMES = {
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    "str": "a string",
    "array": "a list",
    "object": "a table",
}


def parse_table(table: object, schema: type[_Table], name: str | None = None) -> _Table:
    """Convert a TOML table to `schema`. Keys may be in any case, and have "-" for "_"."""
    if not isinstance(table, dict):
        raise ValueError(f"{name} must be a table, but got {table!r}.")
    location = f" in {name}" if name else ""
    spellings = {}
    for written in table:
        key = written.lower().replace("-", "_")
        if key not in schema.__struct_fields__:
            advice = key_advice(key, schema.__struct_fields__)
            raise ValueError(f"Unknown key {written!r}{location}. {advice}")
        if key in spellings:
            raise ValueError(f"The key {key} appears twice{location}.")
        spellings[key] = written
    try:
        return msgspec.convert({key: table[written] for key, written in spellings.items()}, schema)
    except msgspec.ValidationError as error:
        # Put the error in TOML's terms, from "Expected `int | null`, got `str` - at `$.seed`".
        match = re.fullmatch(r"Expected `(.+?)`.* - at `\$\.(\w+)(.*)`", str(error))
        if match is None:
            raise ValueError(f"A value{location} is invalid: {error}.") from None
        types, written = match[1].split(" | "), spellings[match[2]]
        hidden = ("null", "int") if "float" in types else ("null",)
        allowed = " or ".join(_TYPE_NAMES.get(kind, kind) for kind in types if kind not in hidden)
        subject = f"Each entry of {written}" if match[3] else written
        raise ValueError(
            f"{subject}{location} must be {allowed}, but got {table[written]!r}."
        ) from None


def given_keys(table: Struct) -> dict[str, Any]:
    """Return the keys of a table whose values are not the defaults."""
    return dict(msgspec.to_builtins(table))


def key_advice(unknown_key: str, valid_keys: Iterable[str]) -> str:
    """Return a sentence on how to correct a misplaced or misspelt key."""
    if unknown_key in Document.__struct_fields__:
        return "It belongs at the top of the file, above the first [table]."
    if similar := difflib.get_close_matches(unknown_key, valid_keys, n=1):
        return f"Did you mean {similar[0]}?"
    return f"The valid keys are {', '.join(valid_keys)}."
