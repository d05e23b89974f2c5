"""Names of columns and channels: making them distinct, and matching what a user types."""

import difflib
from collections.abc import Sequence

from speciate._labels import folded
from speciate._messages import listed


def distinct_names(written: Sequence[str]) -> list[str]:
    """Give empty and repeated names their column's number."""
    used: dict[str, None] = {}
    for number, name in enumerate(written, 1):
        name = name or f"column {number}"
        while name in used:
            name = f"{name} (column {number})"
        used[name] = None
    return list(used)


def select_names(
    source: object, names: Sequence[str], wanted: Sequence[str], noun: str = "column"
) -> list[int]:
    """Return the indices of the `names` that a user asked for, in any letter case or by number.

    Each entry of `wanted` is one name, or several with commas between. Numbers count from 1.
    """
    keys = list(map(folded, names))

    def find(name: str) -> int:
        if name in names:
            return names.index(name)
        key = folded(name)
        if keys.count(key) == 1:
            return keys.index(key)
        if key in keys:
            alike = [other for other in names if folded(other) == key]
            raise ValueError(f"{source}: {noun} {name!r} could be any of {listed(alike)}")
        if key.isdecimal() and 1 <= int(key) <= len(names):
            return int(key) - 1
        close = difflib.get_close_matches(key, keys, n=1)
        hint = f"did you mean {names[keys.index(close[0])]!r}? " if close else ""
        raise ValueError(f"{source} has no {noun} {name!r}; {hint}its {noun}s are {listed(names)}")

    parts = ([entry] if folded(entry) in keys else entry.split(",") for entry in wanted)
    return list(
        dict.fromkeys(find(name.strip()) for part in parts for name in part if name.strip())
    )
