"""Recognising a report, so that a new one replaces only an earlier one."""

from pathlib import Path


def is_report(path: Path) -> bool:
    """Say whether a file is a report of this package, judging by its footer."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 100, 0))  # the last 100 bytes
        return b"<footer>speciate " in file.read()
