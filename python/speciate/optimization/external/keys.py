"""The keys of a problem file's tables, and their check."""

import difflib
from collections.abc import Iterable
from typing import Any

NUMBER = int | float
# These pass straight to `Options`.
OPTIONS: dict[str, Any] = {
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
TOP_KEYS = OPTIONS | {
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
_KINDS = {int: "a whole number", NUMBER: "a number", bool: "true or false", dict: "a table"}
_KINDS |= {list: "a list", str | list: "text or a list"}


def checked(table: Any, kinds: dict[str, Any], where: str) -> dict[str, Any]:
    """Return `table` with its keys in lower case, once each is known and of the right kind."""
    if not isinstance(table, dict):
        raise ValueError(f"expected a table{where}, not {table!r}")
    found = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in kinds:
            raise ValueError(f"{written!r}{where} is not a known key; {advice(key, kinds)}")
        if key in found:
            raise ValueError(f"{key}{where} is given twice")
        kind = kinds[key]
        if not isinstance(value, kind) or (isinstance(value, bool) and kind not in (bool, object)):
            raise ValueError(f"{key}{where} must be {_KINDS.get(kind, 'text')}, not {value!r}")
        found[key] = value
    return found


def advice(key: str, known: Iterable[str]) -> str:
    """Say what an unknown key may have meant."""
    if key in TOP_KEYS:
        return "it belongs at the top of the file, above the first [table]"
    close = difflib.get_close_matches(key, known, 1)
    return f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
