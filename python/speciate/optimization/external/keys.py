"""The top-level keys of a problem file, and the validation of any table's keys and types."""

import difflib
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any, TypeAlias, get_args

Schema: TypeAlias = Mapping[str, type | UnionType]  # The type of each key's value in a TOML table.
NUMBER = int | float
#: These keys are passed to `Options` under the same names.
OPTION_KEYS: Schema = {
    "max_evals": int,
    "method": str,
    "workers": int,
    "timeout": NUMBER,
    "max_time": NUMBER,
    "tol": NUMBER,
    "rtol": NUMBER,
    "confidence": NUMBER,
    "noisy": bool,
    "verify": bool,
    "z": NUMBER,
    "max_generations": int,
    "population_size": int,
    "keep": str,
    "keep_share": NUMBER,
    "as_printed": bool,
    "tag": str | int | float,
}
TOP_LEVEL_KEYS: Schema = {
    **OPTION_KEYS,
    "command": str | list,
    "template": str | list,
    "files": str | list,
    "seed": int,
    "journal": str,
    "parameters": dict,
    "result": dict,
    "results": dict,
    "measured": dict,
    "constraints": list,
}
_TYPE_NAMES = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "a table",
}


def validate_table(table: object, schema: Schema, table_name: str | None = None) -> dict[str, Any]:
    """Check a TOML table against `schema`. Return it with keys in lower case and "_" for "-"."""
    if not isinstance(table, dict):
        raise ValueError(f"{table_name} must be a table, but got {table!r}.")
    location = f" in {table_name}" if table_name else ""
    fields = {}
    for written_key, value in table.items():
        key = written_key.lower().replace("-", "_")
        if key not in schema:
            raise ValueError(f"Unknown key {written_key!r}{location}. {key_advice(key, schema)}")
        if key in fields:
            raise ValueError(f"The key {key} appears twice{location}.")
        expected = schema[key]
        is_unwanted_bool = isinstance(value, bool) and expected not in (bool, object)
        if is_unwanted_bool or not isinstance(value, expected):
            types = get_args(expected) or (expected,)  # Below, "a number" (float) covers int.
            names = [_TYPE_NAMES[kind] for kind in types if not (kind is int and float in types)]
            allowed = " or ".join(names)
            raise ValueError(f"{written_key}{location} must be {allowed}, but got {value!r}.")
        fields[key] = value
    return fields


def key_advice(unknown_key: str, valid_keys: Iterable[str]) -> str:
    """Return a sentence on how to correct a misplaced or misspelt key."""
    if unknown_key in TOP_LEVEL_KEYS:
        return "It belongs at the top of the file, above the first [table]."
    if similar := difflib.get_close_matches(unknown_key, valid_keys, n=1):
        return f"Did you mean {similar[0]}?"
    return f"The valid keys are {', '.join(valid_keys)}."
