"""Write a file atomically, so that a failure never leaves a partly written file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to. Its file replaces `path` unless the block raises."""
    target = Path(path).resolve()
    # A temporary folder lets the file have its final name, which some writers depend on.
    # Do not use `mkdtemp`: on Windows the file would keep that folder's owner-only permissions.
    folder = target.parent / f".speciate-{uuid.uuid4().hex}"
    try:
        folder.mkdir()
    except OSError as error:  # Name the user's path, and not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        temporary = folder / Path(path).name
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
