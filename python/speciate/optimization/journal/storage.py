"""A locked, append-only file that survives crashes, and being overwritten by other programs."""

import contextlib
import itertools
import os
import shutil
import struct
import sys
import tempfile
import warnings
import weakref
from io import BufferedReader, FileIO
from pathlib import Path
from typing import IO

_BLOCK_BYTES = 2**20
_open_files: weakref.WeakSet[FileIO] = weakref.WeakSet()


class AppendOnlyFile:
    """A locked file with a temporary backup, from which it is restored if something changes it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"The journal {self.path} exists, but is not a regular file.")
        # The path is made absolute, because the objective may change the working directory.
        self._write_path = self.path.absolute()
        self._backup: IO[bytes] | None = None
        if not self._open_and_lock():
            raise ValueError(
                f"The journal {self.path} is in use by another optimisation. "
                "Wait for it to end, or use another journal."
            )

    def reader(self) -> BufferedReader:
        """Return a stream that reads the file from its start. Closing it keeps the file open."""
        self._file.seek(0)
        return open(self._file.fileno(), "rb", closefd=False)

    def prepare_to_append(self, length: int) -> None:
        """Keep the first `length` bytes (the valid records), and end them with a newline."""
        self._file.truncate(length)
        self._file.seek(max(length - 1, 0))
        if self._file.read(1) not in (b"", b"\n"):
            self._write_all(b"\n")
        try:  # The file is restored from this backup if another program changes it.
            self._backup = tempfile.TemporaryFile(dir=self._write_path.parent)  # noqa: SIM115
        except OSError:
            self._backup = tempfile.TemporaryFile()  # noqa: SIM115
        with self.reader() as content:
            shutil.copyfileobj(content, self._backup)
        _sync_folder(self._write_path.parent)

    def append(self, data: bytes, sync: bool) -> None:
        """Append `data` to the file and its backup. With `sync`, wait until it is on the disk."""
        assert self._backup is not None
        self._restore_if_changed(self._backup)
        self._backup.write(data)
        self._backup.flush()  # Otherwise a forked child could write the buffered data again.
        self._write_all(data)
        if sync:
            _sync(self._file.fileno())

    def close(self) -> None:
        """Undo other programs' changes to the file, delete its backup, and release the lock."""
        try:
            if self._backup is not None:
                with self._backup:
                    self._restore_if_changed(self._backup)
        finally:
            self._file.close()

    def _open_and_lock(self) -> bool:
        """Open or create the file, and lock it. Return False if another run holds the lock."""
        self._write_path.parent.mkdir(parents=True, exist_ok=True)
        self._file = FileIO(self._write_path, "a+")
        _open_files.add(self._file)  # A forked child closes these, so that it holds no lock.
        if not _try_lock(self._file):
            self._file.close()
        return not self._file.closed

    def _write_all(self, data: bytes) -> None:
        while data:  # An unbuffered write may be partial.
            n_written = self._file.write(data)
            data = data[n_written:]

    def _restore_if_changed(self, backup: IO[bytes]) -> None:
        """If the file was deleted, replaced or resized, reopen it and restore it from `backup`."""
        with contextlib.suppress(FileNotFoundError):
            opened = os.fstat(self._file.fileno())
            is_same_file = os.path.samestat(opened, self._write_path.stat())
            if is_same_file and opened.st_size == backup.tell():  # The backup is at its end.
                return
        self._file.close()
        while not self._open_and_lock():
            self._write_path = self._unused_path("continued")
            warnings.warn(
                f"Another optimisation now uses the journal {self.path}, so this one continues in "
                f"{self._write_path}.",
                stacklevel=1,
            )
        backup.seek(0)
        with self.reader() as content:
            # A file that matches the start of the backup only needs the rest to be appended.
            blocks = iter(lambda: content.read(_BLOCK_BYTES), b"")
            if not all(block == backup.read(len(block)) for block in blocks):
                content.seek(0)
                edited_path = self._unused_path("edited")
                with edited_path.open("xb") as edited:
                    shutil.copyfileobj(content, edited)
                warnings.warn(
                    f"The journal {self.path} was edited during the run, and has been restored. "
                    f"The edited version is in {edited_path}.",
                    stacklevel=1,
                )
                backup.seek(0)
                self._file.truncate(0)
        while block := backup.read(_BLOCK_BYTES):
            self._write_all(block)
        _sync(self._file.fileno())
        _sync_folder(self._write_path.parent)

    def _unused_path(self, suffix: str) -> Path:
        """Return the first of NAME.suffix1, NAME.suffix2, ... that does not exist yet."""
        names = (f"{self.path.name}.{suffix}{n}" for n in itertools.count(1))
        return next(path for path in map(self._write_path.with_name, names) if not path.exists())


if sys.platform == "win32":
    import msvcrt

    def _try_lock(file: FileIO) -> bool:
        """Lock one byte far past the end, since Windows also blocks reading of a locked range."""
        file.seek(2**40)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

else:
    import fcntl

    def _lock_records(file: FileIO, operation: int) -> None:
        """Take a POSIX lock that, unlike `lockf`'s, outlasts a callback's reading of the file."""
        # A process loses its `lockf` lock when it closes any descriptor of that file. Linux has
        # open file description locks, which belong to one descriptor.
        if sys.platform == "linux":
            whole_file = struct.pack("h30x", fcntl.F_WRLCK)  # a `struct flock`, otherwise zero
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, whole_file)
        else:
            fcntl.lockf(file, operation)

    def _try_lock(file: FileIO) -> bool:
        """Lock the file until it is closed or the process dies. Return False if it is in use."""
        for lock in (fcntl.flock, _lock_records):
            try:
                lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return False
            except OSError:  # Some network file systems do not support this kind of lock.
                continue
            return True
        warnings.warn(
            f"The journal {file.name} cannot be locked on this file system. Do not start a second "
            "optimisation with it while this one runs.",
            stacklevel=1,
        )
        return True

    def _close_inherited_files() -> None:
        """Close the journals in a forked child, which would otherwise keep holding their locks."""
        for file in _open_files:
            file.close()

    os.register_at_fork(after_in_child=_close_inherited_files)


def _sync(descriptor: int) -> None:
    """Flush a file to the disk. On macOS, only F_FULLFSYNC also flushes the drive's cache."""
    if sys.platform != "win32":
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(descriptor, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
            return
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    """Flush a folder's entries, so that a new file in it survives a power failure."""
    with contextlib.suppress(OSError):  # Windows and some network file systems do not support this.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
