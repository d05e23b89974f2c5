"""Evaluating by running an external program, in a new folder for each evaluation."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.inputs import InputFiles
from speciate.optimization.external.output import OutputReaders
from speciate.optimization.external.output_files import STDOUT, read_tail
from speciate.optimization.goal.outcome import Outcome

STDERR = "stderr.txt"


def runs_folder_for(journal: Path) -> Path:
    """Return the folder that holds the evaluations' folders: NAME.runs for NAME.journal."""
    return journal.absolute().with_name(journal.name.removesuffix(".journal") + ".runs")


def evaluation_folder(runs_folder: Path, number: int) -> Path:
    """Return an evaluation's folder: 0007 for number 7, and check-0007 for its repetition, -7."""
    return runs_folder / (f"{number:04d}" if number >= 0 else f"check-{-number:04d}")


class Placeholders:
    """Replaces `{name}`, `{name:format}` and `{{name}}` with values. `${name}` is left alone."""

    def __init__(self, names: Iterable[str]) -> None:
        any_name = "|".join(map(re.escape, names))
        self._pattern = re.compile(
            rf"(?<!\$)(?P<double>\{{)?\{{ *(?P<name>{any_name})(?::(?P<format>[^{{}}\s]+))? *\}}"
            r"(?(double)\})"
        )

    def names_in(self, text: str) -> set[str]:
        """Return the names of the parameters that have a placeholder in `text`."""
        return {match["name"] for match in self._pattern.finditer(text)}

    def fill(self, text: str, values: Mapping[str, Any]) -> str:
        """Replace the placeholders in `text`. Without a format, a number keeps all its digits."""

        def format_value(match: re.Match[str]) -> str:
            value = values[match["name"]]
            printable = json.dumps(value) if isinstance(value, bool) else value  # true or false
            try:
                return format(printable, match["format"] or "")
            except ValueError:
                raise ValueError(f"The format in {match[0]} is not valid for {value!r}.") from None

        return self._pattern.sub(format_value, text)

    def fill_argument(self, word: str, values: Mapping[str, Any]) -> str:
        """Replace each {name} in one argument of the command with that parameter's value."""
        match = self._pattern.fullmatch(word)
        if match and not match["format"]:
            value = values[match["name"]]
            # argparse would mistake -3e-05 for an option, so it is written as -0.00003.
            if isinstance(value, float) and value < 0:
                return np.format_float_positional(value, trim="0")  # -1.0, and not -1.
        return self.fill(word, values)


class Template(NamedTuple):
    """The text of an input file with placeholders, and the permission bits to give the file."""

    text: str
    mode: int


@dataclass(frozen=True)
class Program:
    """An objective that runs a command, without a shell, and reads the result from its output."""

    command: list[str]  # The program and its arguments, with placeholders.
    templates: dict[str, Template]  # By the path that each gets inside an evaluation's folder.
    inputs: InputFiles
    placeholders: Placeholders
    readers: OutputReaders
    runs_folder: Path

    def __call__(self, number: int, values: Any) -> Outcome:
        """Run the program with these parameter values, in the folder of evaluation `number`."""
        self.inputs.check_scripts_unchanged()
        folder = evaluation_folder(self.runs_folder, number)
        self._prepare_folder(folder, values)
        name, *arguments = (self.placeholders.fill_argument(word, values) for word in self.command)
        # Find the program here, because Windows neither looks in `cwd` nor tries the suffix .bat.
        if os.path.dirname(name):
            name = str(folder / name)
        executable = shutil.which(name)
        arguments.insert(0, os.path.abspath(executable) if executable else name)
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as err:
            status = subprocess.call(
                arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        if status != 0:
            raise EvaluationError(_describe_exit(status, folder))
        return self.readers.read(folder)

    def _prepare_folder(self, folder: Path, values: Mapping[str, Any]) -> None:
        """Create an evaluation's folder, with the input files and the filled-in templates."""
        # A folder that an earlier attempt left may hold an old result, so it is renamed.
        if folder.exists():
            backups = (folder.with_name(f"{folder.name}-old{n}") for n in itertools.count(1))
            folder.rename(next(path for path in backups if not path.exists()))
        folder.mkdir(parents=True)
        (folder / "parameters.json").write_text(json.dumps(values, indent=2) + "\n", "utf-8")
        self.inputs.copy_to(folder)
        # The copied inputs may include old versions of the result files or of the templates.
        for name in (*self.readers.files, *self.templates):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
        for name, template in self.templates.items():
            text = self.placeholders.fill(template.text, values)
            (folder / name).write_bytes(text.encode(errors="surrogateescape"))
            (folder / name).chmod(template.mode)


def _describe_exit(status: int, folder: Path) -> str:
    """Return why a program failed: its exit status or signal, and its last line of output."""
    if status > 0:
        cause = f"The program exited with status {status}"
    else:
        cause = f"The program was killed by signal {-status} ({signal.strsignal(-status)})"
    output = read_tail(folder / STDERR, 4096).strip() or read_tail(folder / STDOUT, 4096).strip()
    if output:
        cause += f": {output.splitlines()[-1][-300:]}"  # at most 300 characters
    # Summaries cut the text at " (see ", in the journals of earlier releases too.
    return f"{cause} (see {folder})."
