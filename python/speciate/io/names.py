"""Make the names of columns and channels unique, and look up the names that a user types."""

import difflib
from collections.abc import Sequence

from speciate._labels import normalise_name
from speciate._messages import listed


def unique_names(names: Sequence[str]) -> list[str]:
    """Replace an empty name with "column 3", and a repeated name "x" with "x (column 3)"."""
    unique: dict[str, None] = {}  # an ordered set
    for number, name in enumerate(names, 1):
        name = name or f"column {number}"
        while name in unique:
            name = f"{name} (column {number})"
        unique[name] = None
    return list(unique)


def select_names(
    source: object, names: Sequence[str], wanted: Sequence[str], noun: str = "column"
) -> list[int]:
    """Return the indices in `names` of the `wanted` entries, without duplicates.

    An entry is a name in any letter case, a number from 1, or a comma-separated list of those.
    Error messages call the file `source`, and each of its names a `noun`.
    """
    keys = list(map(normalise_name, names))

    def find_index(name: str) -> int:
        if name in names:
            return names.index(name)
        key = normalise_name(name)
        if keys.count(key) == 1:
            return keys.index(key)
        if key in keys:
            matches = listed([match for match in names if normalise_name(match) == key])
            raise ValueError(f"{source} has more than one {noun} that matches {name!r}: {matches}.")
        if key.isdecimal() and 1 <= int(key) <= len(names):
            return int(key) - 1
        similar = difflib.get_close_matches(key, keys, n=1)
        hint = f" Did you mean {names[keys.index(similar[0])]!r}?" if similar else ""
        if key.isdecimal():
            hint = f" The {noun}s are numbered from 1 to {len(names):,}."
        raise ValueError(f"{source} has no {noun} {name!r}.{hint} Its {noun}s are {listed(names)}.")

    indices = []
    for entry in wanted:
        # A name may itself contain a comma.
        parts = [entry] if normalise_name(entry) in keys else entry.split(",")
        indices += [find_index(part.strip()) for part in parts if part.strip()]
    return list(dict.fromkeys(indices))
