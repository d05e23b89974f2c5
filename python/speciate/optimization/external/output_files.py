"""Finding and reading the files that a program leaves in an evaluation's folder."""

from pathlib import Path

from speciate.optimization.execution.evaluate import EvaluationError

MAX_OUTPUT_BYTES = 64 * 2**20
STDOUT = "stdout.txt"
#: An error that may be either a failed simulation or a mistake in the problem file is taken for a
#: mistake if a run begins with it this many times.
SETUP_REPEATS = 3


class EmptyOutputError(EvaluationError):
    """The program wrote nothing, which is no evidence of a mistake in the problem file."""


def find_output(folder: Path, file: str | None) -> Path:
    """Return the path of `file` in an evaluation's folder, or else that of the standard output."""
    path = folder / (file or STDOUT)
    if not path.is_file():
        raise EvaluationError(f"The program did not write {path}.")
    if path.stat().st_size == 0:
        raise EmptyOutputError(f"The output {path} is empty.")
    return path


def read_tail(path: Path, n_bytes: int = MAX_OUTPUT_BYTES) -> str:
    """Return the last `n_bytes` of a file as text."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - n_bytes, 0))
        return file.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
