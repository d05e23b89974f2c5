"""What commands print: results on standard output, notes on standard error."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from speciate.report.listing import Listing, one_line


def note(message: str) -> None:
    """Print one line on standard error."""
    click.echo(one_line(message), err=True)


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


def print_summary(findings: Sequence[str], listings: Sequence[Listing] = ()) -> None:
    """Print the sentences in `findings`, one per line, and then the tables."""
    click.echo("\n\n".join(["\n".join(map(one_line, findings)), *map(str, listings)]))


def write_report(path: Path, **parts: Any) -> None:
    """Write an HTML report with the `parts` that `write_page` takes, and say so."""
    from speciate.report.page import write_page  # It loads matplotlib.

    write_page(path, **parts)
    note(f"Wrote the report to {path}.")
