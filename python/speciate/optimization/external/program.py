"""An external program as the objective: values in, a folder for each run, and a result out."""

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
from typing import Any

import numpy as np

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.inputs import Inputs
from speciate.optimization.external.output import STDOUT, tail
from speciate.optimization.external.results import Results
from speciate.optimization.goal.outcome import Outcome

STDERR = "stderr.txt"


def runs_of(journal: Path) -> Path:
    """Return where the folders of a journal's runs go."""
    return journal.absolute().with_name(journal.name.removesuffix(".journal") + ".runs")


def folder_of(runs: Path, number: int) -> Path:
    """Return the folder of the evaluation with this number in the journal, or of its check."""
    return runs / (f"{number:04d}" if number >= 0 else f"check-{-number:04d}")


class Placeholders:
    """Fills `{name}`, `{name:format}` and `{{name}}`. All other text stays, `${name}` included."""

    def __init__(self, names: Iterable[str]) -> None:
        choices = "|".join(map(re.escape, names))
        self._pattern = re.compile(
            rf"(?<!\$)(\{{)?\{{ *({choices})(?::([^{{}}\s]+))? *\}}(?(1)\}})"
        )

    def names_in(self, text: str) -> set[str]:
        """Return the names that `text` uses."""
        return {match[2] for match in self._pattern.finditer(text)}

    def fill(self, text: str, values: Mapping[str, Any]) -> str:
        """Return `text` with the values in place. Without a format, numbers keep every digit."""

        def written(match: re.Match[str]) -> str:
            value = values[match[2]]
            try:
                return format(
                    json.dumps(value) if isinstance(value, bool) else value, match[3] or ""
                )
            except ValueError:
                raise ValueError(f"the format in {match[0]} does not suit {value!r}") from None

        return self._pattern.sub(written, text)

    def fill_argument(self, word: str, values: Mapping[str, Any]) -> str:
        """Fill a word of the command. argparse takes -3e-05 for an option, but reads -0.00003."""
        match = self._pattern.fullmatch(word)
        if match and not match[3] and isinstance(value := values[match[2]], float) and value < 0:
            return np.format_float_positional(value, trim="0")
        return self.fill(word, values)


@dataclass(frozen=True)
class Program:
    """An objective that runs a command, never through a shell.

    Attributes
    ----------
    command : the program and its arguments, with placeholders.
    templates : by the name of each file to write in a run's folder, its text and permissions.
    inputs : the other files that it needs.
    runs : where the runs' folders go.
    """

    command: list[str]
    templates: dict[str, tuple[str, int]]
    inputs: Inputs
    placeholders: Placeholders
    results: Results
    runs: Path

    def __call__(self, number: int, values: Any) -> Outcome:
        """Run the program once."""
        self.inputs.check_scripts()
        folder = folder_of(self.runs, number)
        self._prepare(folder, values)
        name, *arguments = (self.placeholders.fill_argument(word, values) for word in self.command)
        # Windows looks for a program neither in `cwd`, nor under a suffix such as .bat.
        name = str(folder / name) if os.path.dirname(name) else name
        found = shutil.which(name)
        arguments.insert(0, os.path.abspath(found) if found else name)
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as err:
            status = subprocess.call(
                arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        if status != 0:
            said = tail(folder / STDERR, 4096).strip() or tail(folder / STDOUT, 4096).strip()
            last_words = f": {said.splitlines()[-1][-300:]}" if said else ""
            raise EvaluationError(f"{_ending(status)}{last_words} (see {folder})")
        return self.results.read(folder)

    def _prepare(self, folder: Path, values: Mapping[str, Any]) -> None:
        # A folder left by an unfinished run may hold a stale result, so it is set aside.
        if folder.exists():
            spare = (folder.with_name(f"{folder.name}-old{n}") for n in itertools.count(1))
            folder.rename(next(path for path in spare if not path.exists()))
        folder.mkdir(parents=True)
        (folder / "parameters.json").write_text(json.dumps(values, indent=2) + "\n", "utf-8")
        self.inputs.copy_to(folder)
        for name in self.results.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
        for name, (text, mode) in self.templates.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.write_bytes(
                self.placeholders.fill(text, values).encode(errors="surrogateescape")
            )
            target.chmod(mode)


def _ending(status: int) -> str:
    if status > 0:
        return f"the program exited with status {status}"
    return f"the program was ended by signal {-status} ({signal.strsignal(-status)})"
