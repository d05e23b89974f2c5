"""A program's input files: finding them, and keeping them the same for every evaluation."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from speciate.optimization.execution.evaluate import OutageError
from speciate.optimization.journal.fingerprint import digest

_SCRIPT_TYPES = {"py", "sh", "bash", "r", "jl", "m", "pl", "rb", "js", "lua", "jar", "ps1"}


def relative_target(name: str, role: str) -> str:
    """Return an input file's path in an evaluation's folder. Errors call the file `role`.

    A relative path is kept. An absolute path, or one with "..", is reduced to its last component.
    """
    path = PurePath(os.path.normpath(name))
    if not path.name or path.name == "..":
        raise ValueError(f"{role} must name a file or a subfolder, but got {name!r}.")
    return path.name if path.is_absolute() or ".." in path.parts else str(path)


def output_name(file: str) -> str:
    """Return the path of a file that the program writes, which must be in its own folder."""
    if relative_target(file, "A result's file") != os.path.normpath(file):
        raise ValueError(f"The result file {file!r} must be inside the evaluation's folder.")
    return os.path.normpath(file)


def resolve_paths(
    words: list[str],
    base_folder: Path,
    copies: dict[str, Path],
    generated: set[str],
    find_placeholders: Callable[[str], set[str]],
) -> tuple[list[str], dict[str, Path]]:
    """Rewrite the command's paths to work from an evaluation's folder. Also return its scripts.

    The program and scripts get absolute paths, so that they run beside what they import. Other
    files with relative paths are added to `copies`, so that the program cannot overwrite them.
    `generated` names the files that are created in the folder: templates and result files.
    """
    command = list(words)
    scripts = {}
    for index, word in enumerate(words):
        flag, equals, value = word.partition("=")  # A path may follow a flag, as in --in=FILE.
        prefix, name = (flag + equals, value) if equals and word[0] == "-" else ("", word)
        source, target = base_folder / name, os.path.normpath(name)
        is_program = index == 0
        is_script = source.suffix.lower().removeprefix(".") in _SCRIPT_TYPES
        if is_program and target in generated:
            command[index] = os.path.join(".", target)
        elif target in generated or find_placeholders(word):
            continue
        elif not os.path.isfile(source):
            if is_program and not shutil.which(word):
                raise ValueError(f"The program {word} is neither on the PATH nor in {base_folder}.")
            if index == 1 and is_script and not prefix:  # as in "python model.py"
                raise ValueError(f"The script {source} does not exist.")
        elif is_program and not os.access(source, os.X_OK):
            raise ValueError(
                f"The program {word} is not executable. Put its interpreter before it in the "
                "command, or make it executable with chmod +x."
            )
        elif is_program or is_script:
            command[index] = prefix + str(source)
            scripts[name] = source
        elif not os.path.isabs(name):
            target = relative_target(name, "A path in the command")
            if copies.setdefault(target, source).resolve() != source.resolve():
                raise ValueError(f"Two input files would both be copied to {target}. Rename one.")
            command[index] = prefix + target
    return command, scripts


class InputFiles:
    """Protects the evaluations from edits that the user makes during the optimisation.

    `copies` maps paths in an evaluation's folder to their sources, which are copied once into
    the snapshot `folder`. `scripts` maps each script, which runs in place, to its original hash.
    """

    def __init__(self, copies: dict[str, Path], scripts: dict[Path, str], folder: Path) -> None:
        self._copies, self._hashes, self._snapshot_folder = copies, scripts, folder
        self._script_stats = {script: _mtime_and_size(script) for script in scripts}

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Keep a copy of the input files during the block, so that edits cannot affect the run."""
        _remove_folder(self._snapshot_folder)  # An optimisation that was killed leaves it behind.
        try:
            for name, source in self._copies.items():
                _copy(source, self._snapshot_folder / name)
            yield
        finally:
            _remove_folder(self._snapshot_folder)

    def copy_to(self, folder: Path) -> None:
        """Copy the input files from the snapshot into an evaluation's folder."""
        for name in self._copies:
            _copy(self._snapshot_folder / name, folder / name)

    def check_scripts_unchanged(self) -> None:
        """Raise `OutageError`, which stops the optimisation, if a script was edited or deleted."""
        for script, old_stats in self._script_stats.items():
            new_stats = _mtime_and_size(script)
            if new_stats != old_stats:
                if new_stats is None or content_hash(script) != self._hashes[script]:
                    raise OutageError(f"The script {script} was edited or deleted during the run.")
                self._script_stats[script] = new_stats  # Only its timestamp has changed.


def content_hash(source: Path) -> str:
    """Return a hash of a file, or of the names and contents of everything in a folder."""
    if source.is_dir():
        entries = sorted(entry for entry in source.iterdir() if entry.name != "__pycache__")
        return digest(repr([(entry.name, content_hash(entry)) for entry in entries]))
    with source.open("rb") as file:
        return digest(hashlib.file_digest(file, "sha256").digest())


def _mtime_and_size(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size


def _copy(source: Path, target: Path) -> None:
    """Copy a file or a folder, and create the target's parent folders."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def _remove_folder(root: Path) -> None:
    """Delete a folder, after making its contents writable in case they are read-only."""
    for folder, _, files in os.walk(root):
        for name in (".", *files):
            os.chmod(os.path.join(folder, name), stat.S_IRWXU)
    shutil.rmtree(root, ignore_errors=True)
