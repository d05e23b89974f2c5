"""What commands print: results on standard output, notes on standard error."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import click


def note(message: str) -> None:
    """Print one line on standard error."""
    click.echo(_one_line(message), err=True)


def _one_line(text: str) -> str:
    """Replace line breaks and terminal escape codes, which a user's file may hold, with spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def print_json(result: Mapping[str, Any]) -> None:
    """Print one JSON object. NumPy values are converted; NaN and infinity become null."""
    click.echo(json.dumps(_to_json_types(result), indent=2, allow_nan=False))


def _to_json_types(value: object) -> object:
    """Convert a value recursively to types that JSON has. NaN and infinity become None."""
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_json_types(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def readable(value: object) -> str:
    """Format a value for display. Floats get five significant digits, or no decimals if large."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.5g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(readable, value))
    return "-" if value is None else _one_line(str(value))


@dataclass(frozen=True)
class Listing:
    """A small table of results. `str` lays it out for a terminal, and reports show it too."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [[readable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = []
        for label, *values in lines:
            cells = [label.ljust(widths[0]), *map(str.rjust, values, widths[1:])]
            aligned.append("  ".join(cells).rstrip())
        return "\n".join([self.title, *aligned])


def print_summary(findings: Sequence[str], listings: Sequence[Listing] = ()) -> None:
    """Print the sentences in `findings`, one per line, and then the tables."""
    click.echo("\n\n".join(["\n".join(map(_one_line, findings)), *map(str, listings)]))
