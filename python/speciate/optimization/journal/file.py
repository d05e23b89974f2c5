"""The journal file: append-only JSON Lines, written by one run at a time.

docs/formats/journal.md describes the format. Every version that was ever written must stay
readable, so a change to the fields below needs a new `VERSION` and a new fixture.
"""

import json
import os
import re
from io import BufferedReader
from typing import Any, TypeAlias

import numpy as np

from speciate.optimization.journal.storage import AppendOnlyFile

FORMAT = "speciate-journal"
VERSION = 3

Event: TypeAlias = dict[str, Any]

_FIELDS: dict[str, dict[str, Any]] = {
    "start": {
        "problem": dict,
        "seed": int,
        "max_evals": int,
        "max_generations": int | None,
        "replayed": bool,
    },
    "ask": {"id": int, "x": list | dict},
    "result": {"id": int, "x": list | dict, "value": int | float | list, "seconds": int | float},
    "failure": {"id": int, "x": list | dict, "cause": str, "seconds": int | float},
    "check": {"id": int, "x": list | dict, "seconds": int | float},
    "outage": {"ids": list},
    "end": {},
    "retry": {},
    "discard": {},
}
_PROBLEM_FIELDS = {"parameters": list | dict, "residuals": bool, "objective": dict}
_ASK = re.compile(rb'{"event": "ask", "id": (\d+), ')
_HEADERS = {
    version: json.dumps({"format": FORMAT, "version": version}).encode() + b"\n"
    for version in range(1, VERSION + 1)
}


class EventReader:
    """Parses a journal's events. A running optimisation may be appending to the file meanwhile.

    Attributes
    ----------
    intact : the number of bytes that were read, not counting an incomplete last line.
    labels : the latest labels of the residuals. The journal stores them only when they change.
    """

    def __init__(self, path: str | os.PathLike[str], with_points_of_asks: bool = True) -> None:
        self.path, self.intact, self._skims = path, 0, not with_points_of_asks
        self.labels: tuple[str, ...] | None = None

    def read(self, lines: BufferedReader) -> list[Event]:
        """Return the events, without those that a "discard" or "outage" event has cancelled."""
        events: list[Event] = []
        first = lines.readline(1024)
        is_begun = any(each.startswith(first.rstrip(b"\0")) for each in _HEADERS.values())
        if is_begun and not lines.peek(1):
            return events
        self._check_header(first)
        self.intact = lines.tell()
        for number, line in enumerate(lines, 2):
            if self._skims and (ask := _ASK.match(line)):
                events.append({"event": "ask", "id": int(ask[1])})
            elif line.strip():
                event = _parse(line)
                if event is None and not (line.endswith(b"\n") and lines.peek(1)):
                    break
                if event is None or not _is_valid(event, is_first=not events):
                    raise ValueError(
                        f"Line {number} of the journal {self.path} is damaged. Repair that line, "
                        "or delete it to continue without it."
                    )
                self._take(event, events)
            self.intact += len(line)
        return events

    def _take(self, event: Event, events: list[Event]) -> None:
        if event["event"] == "start":
            self._check_version(event.get("version", 1))
        if isinstance(event.get("value"), list):
            if "labels" in event:
                self.labels = tuple(map(str, event["labels"] or ())) or None
            event.update(value=np.array(event["value"], dtype=np.float64), labels=self.labels)
        if event["event"] == "discard":
            events.clear()
        elif event["event"] == "outage":
            _drop(events, event["ids"])
        else:
            events.append(event)

    def _check_header(self, line: bytes) -> None:
        header = _parse(line) or {}
        if header.get("format") != FORMAT:
            raise ValueError(f"{self.path} is not a speciate journal. The file was left unchanged.")
        self._check_version(header.get("version"))

    def _check_version(self, version: object) -> None:
        if version not in list(_HEADERS):
            raise ValueError(
                f"The journal {self.path} has format version {version!r}, but this release reads "
                f"only versions up to {VERSION}. Upgrade speciate."
            )


class Journal:
    """An open, locked journal. Nothing in the file changes before the first `append`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = AppendOnlyFile(path)
        self.path = self._file.path
        # The length of the file without a last line that was cut short, until that is removed.
        self._intact: int | None = None
        self._labels: tuple[str, ...] | None = None

    def read(self) -> list[Event]:
        """Return the events that are not cancelled. Call this once, before any `append`."""
        reader = EventReader(self.path)
        with self._file.reader() as lines:
            events = reader.read(lines)
        self._intact, self._labels = reader.intact, reader.labels
        return events

    def append(self, *events: Event) -> None:
        """Write `events`, and sync them to the disk unless the first is an "ask"."""
        lines = b"".join(map(self._line, events))
        if self._intact is not None:
            self._file.prepare_to_append(self._intact)
            lines = lines if self._intact else _HEADERS[VERSION] + lines
            self._intact = None
        self._file.append(lines, sync=events[0]["event"] != "ask")

    def close(self) -> None:
        """Close the file and release its lock."""
        self._file.close()

    def _line(self, event: Event) -> bytes:
        if "labels" in event and event["labels"] == self._labels:
            event = {key: value for key, value in event.items() if key != "labels"}
        self._labels = event.get("labels", self._labels)
        return json.dumps(event, allow_nan=False).encode() + b"\n"


def _drop(events: list[Event], ids: list[int]) -> None:
    """Remove an outage's failures, and the asks that followed from the first of them."""
    ends = (i for i, each in enumerate(events) if each.get("id") in ids and "seconds" in each)
    first = next(ends, len(events))
    events[first:] = [each for each in events[first:] if each.get("id") not in ids]


def _parse(line: bytes) -> Event | None:
    try:
        parsed = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _has(fields: dict[str, Any], record: Event) -> bool:
    return all(key in record and isinstance(record[key], kind) for key, kind in fields.items())


def _is_valid(event: Event, is_first: bool) -> bool:
    kind, value = str(event.get("event")), event.get("value", 0)
    if kind not in _FIELDS or not _has(_FIELDS[kind], event):
        return False
    if kind == "start":
        return _has(_PROBLEM_FIELDS, event["problem"])
    if is_first or not isinstance(event.get("labels"), list | None):
        return False
    if not isinstance(event.get("constraints", []), list | dict) or not isinstance(
        event.get("info", {}), dict
    ):
        return False
    # A prediction is null where it is not finite.
    return (
        set(map(type, value)) <= {int, float, type(None)}
        if isinstance(value, list)
        else type(value) in (int, float)
    )
