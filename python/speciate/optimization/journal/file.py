"""Reading and appending a journal's lines."""

import json
import os
from io import BufferedReader

import msgspec
import numpy as np
from msgspec.structs import replace

from speciate.optimization.journal import records
from speciate.optimization.journal.records import VERSION, Finished, Record
from speciate.optimization.journal.storage import AppendOnlyFile

FORMAT = "speciate-journal"
_HEADERS = {
    version: json.dumps({"format": FORMAT, "version": version}).encode() + b"\n"
    for version in range(1, VERSION + 1)
}
_DECODER = msgspec.json.Decoder(Record)


class Contents:
    """What a journal holds. A running optimisation may be appending to the file meanwhile.

    Attributes
    ----------
    records : the lines that no "discard" or "outage" has cancelled, each vector with its labels.
    n_bytes : the length of the file, without a last line that a crash cut short.
    labels : the labels of the last vector.
    """

    def __init__(self, lines: BufferedReader, path: str | os.PathLike[str]) -> None:
        self._path = path
        self.records: list[Record] = []
        self.n_bytes = 0
        self.labels: tuple[str, ...] | None = None
        first = lines.readline(1024)
        is_partial = any(header.startswith(first.rstrip(b"\0")) for header in _HEADERS.values())
        if is_partial and not lines.peek(1):
            return
        header = _parse_object(first) or {}
        if header.get("format") != FORMAT:
            raise ValueError(f"{path} is not a speciate journal. The file was left unchanged.")
        self._check_version(header.get("version"))
        self.n_bytes = len(first)
        record: Record | None
        for number, line in enumerate(lines, 2):
            try:
                record = _DECODER.decode(line)
            except (ValueError, RecursionError, msgspec.DecodeError):
                # Unlike msgspec, `json` reads the lone surrogates that a file's name may contain.
                fields = _parse_object(line)
                is_last = not (line.endswith(b"\n") and lines.peek(1))
                if fields is None and is_last:
                    return
                record = self._convert(fields, number) if line.strip() else None
            if record is not None:
                self._add(record, number)
            self.n_bytes += len(line)

    def _convert(self, fields: dict[str, object] | None, number: int) -> Record:
        if fields is None:
            raise self._damaged(number, "It is not a JSON object")
        self._check_version(fields.get("version", VERSION))
        try:
            record: Record = msgspec.convert(fields, Record)
        except msgspec.ValidationError as error:
            raise self._damaged(number, str(error)) from None
        return record

    def _add(self, record: Record, number: int) -> None:
        if isinstance(record, records.Start):
            self._check_version(record.version)
        elif not self.records:
            raise self._damaged(number, 'Expected a "start" event')
        elif isinstance(record, Finished) and isinstance(record.value, list):
            if record.labels is not msgspec.UNSET:
                self.labels = record.labels or None
            record = replace(record, value=np.array(record.value, float), labels=self.labels)
        if isinstance(record, records.Discard):
            self.records.clear()
        elif isinstance(record, records.Outage):
            self._cancel(set(record.ids))
        else:
            self.records.append(record)

    def _cancel(self, ids: set[int]) -> None:
        """Remove an outage's failures, and their asks if those follow the first of the failures."""
        kept, has_begun = [], False
        for record in self.records:
            is_listed = getattr(record, "id", None) in ids
            has_begun = has_begun or (is_listed and isinstance(record, Finished))
            if not (is_listed and has_begun):
                kept.append(record)
        self.records = kept

    def _damaged(self, number: int, cause: str) -> ValueError:
        return ValueError(
            f"Line {number} of the journal {self._path} is damaged. {cause}. Repair that line, or "
            "delete it to continue without it."
        )

    def _check_version(self, version: object) -> None:
        if version not in list(_HEADERS):
            raise ValueError(
                f"The journal {self._path} has format version {version!r}, but this release reads "
                f"only versions up to {VERSION}. Upgrade speciate."
            )


class Journal:
    """An open, locked journal. Nothing in the file changes before the first `append`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = AppendOnlyFile(path)
        self._n_valid_bytes: int | None = None  # Set from `read` until the first `append`.
        self._labels: tuple[str, ...] | None = None

    def read(self) -> list[Record]:
        """Return the records that are not cancelled. Call this once, before any `append`."""
        with self._file.reader() as lines:
            contents = Contents(lines, self._file.path)
        self._n_valid_bytes, self._labels = contents.n_bytes, contents.labels
        return contents.records

    def append(self, *new: Record) -> None:
        """Write records, and sync them to the disk unless the first is an "ask"."""
        lines = b"".join(map(self._encode, new))
        if self._n_valid_bytes is not None:
            self._file.prepare_to_append(self._n_valid_bytes)
            if not self._n_valid_bytes:
                lines = _HEADERS[VERSION] + lines
            self._n_valid_bytes = None
        self._file.append(lines, sync=not isinstance(new[0], records.Ask))

    def close(self) -> None:
        """Close the file and release its lock."""
        self._file.close()

    def _encode(self, record: Record) -> bytes:
        if isinstance(record, Finished) and record.labels is not msgspec.UNSET:
            is_new, self._labels = record.labels != self._labels, record.labels
            if not is_new:
                record = replace(record, labels=msgspec.UNSET)
        # msgspec's own encoder would write UTF-8 and not ASCII, and turn NaN into null unnoticed.
        return json.dumps(msgspec.to_builtins(record), allow_nan=False).encode() + b"\n"


def _parse_object(line: bytes) -> dict[str, object] | None:
    try:
        parsed = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
