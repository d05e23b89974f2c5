"""Reading a program's results from its output: numbers in text, or tables of predictions."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external import spelling
from speciate.optimization.external.output_files import (
    MAX_OUTPUT_BYTES,
    SETUP_REPEATS,
    EmptyOutputError,
    find_output,
    read_tail,
)
from speciate.optimization.external.patterns import Capture, find_captures
from speciate.optimization.external.predictions import PredictionReader
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.outcome import Outcome

#: A label and a number with a decimal point, such as "misfit = 2.5".
_LABELLED_NUMBER = re.compile(rf"\w+ *[=:] *(?=.*\.){spelling.FINITE}", re.I)


@dataclass(frozen=True)
class ResultReader:
    """Reads a result from `file` in an evaluation's folder, or else from the standard output.

    A `WrongKindError` means that there is a result, but in a format that cannot be read. Every
    evaluation would fail in the same way, so that error stops the optimisation early.
    """

    file: str | None = None
    pattern: re.Pattern[str] | None = None
    residuals: bool = False
    name: str | None = None  # The result's name, if `pattern` is the default "name = NUMBER".

    def read(self, folder: Path) -> list[float]:
        """Read the number in the output's last line or match. With `residuals`, read them all."""
        path = find_output(folder, self.file)
        captures = self._select(path)
        selected = "\n".join(capture.text.strip() for capture in captures)
        tokens = spelling.TOKEN.findall(selected) if self.residuals else [selected]
        for capture in captures:
            if capture.continuation:
                value = capture.text.split()[-1] + capture.continuation
                spelling.refuse_continued_number(value, path, allows_pattern=True)
                raise EvaluationError(f"Expected a number in {path}, but found {value[:80]!r}.")
        not_numbers = [token for token in tokens if not spelling.NUMBER.fullmatch(token)]
        if not_numbers:
            spelling.refuse_continued_number(not_numbers[0], path, allows_pattern=True)
        if re.search(r"\d,\d", selected) and "." not in selected:
            error_type = WrongKindError if spelling.is_all_numbers(selected) else EvaluationError
            raise error_type(
                f"The output {path} seems to have decimal commas. Write decimal points instead."
            )
        if not_numbers:
            last = captures[-1].text.strip()
            has_result = spelling.is_all_numbers(last) or _LABELLED_NUMBER.fullmatch(last)
            error_type = WrongKindError if has_result else EvaluationError
            raise error_type(
                f"Expected a number in {path}, but found {not_numbers[0][:80]!r}. To extract the "
                "number from other text, give a pattern in [result]."
            )
        return list(map(spelling.parse_number, tokens)) or [math.nan]  # No number counts as NaN.

    def _select(self, path: Path) -> list[Capture]:
        """Return the output's last line or match. With `residuals`, return them all."""
        # Only the end of a long file is read, which is not enough for residuals.
        if self.residuals and path.stat().st_size > MAX_OUTPUT_BYTES:
            raise EvaluationError(f"The output {path} is larger than {MAX_OUTPUT_BYTES >> 20} MB.")
        text = read_tail(path)
        if not text.strip():
            raise EmptyOutputError(f"The output {path} is empty.")
        if self.pattern is None:
            lines = text.strip().splitlines()
            return list(map(Capture, lines if self.residuals else lines[-1:]))
        captures = list(find_captures(self.pattern, text))
        if not captures:
            problem = f"does not match the pattern '{self.pattern.pattern}'"
            if self.name:
                problem = f"has no line of the form '{self.name} = NUMBER'"
            raise EvaluationError(f"The output {path} {problem}.")
        return captures if self.residuals else captures[-1:]


@dataclass(frozen=True)
class OutputReaders:
    """The readers for one evaluation's output.

    The objective comes from `main`, from `tables`, or else from goals among the `named` results.
    """

    main: ResultReader | None
    named: dict[str, ResultReader]
    tables: tuple[PredictionReader, ...] = ()  # One for each measured table.

    @property
    def files(self) -> set[str]:
        """The files that the program is expected to write."""
        readers = (self.main, *self.tables, *self.named.values())
        return {reader.file for reader in readers if reader and reader.file}

    @property
    def fingerprint(self) -> str:
        """Each reader's file and pattern. Journals store this text, so it must never change."""

        def describe(reader: ResultReader | PredictionReader | None) -> str:
            pattern = reader.pattern if isinstance(reader, ResultReader) else None
            return repr((reader.file if reader else None, pattern.pattern if pattern else None))

        objective = " ".join(map(describe, self.tables)) or describe(self.main)
        named = "".join(f" {name}: {describe(reader)}" for name, reader in self.named.items())
        return objective + named

    def read(self, folder: Path) -> Outcome:
        """Read a run's named results as `info`, and its value (None if goals in `info` give it)."""
        info = {}
        for name, reader in self.named.items():
            try:
                (info[name],) = reader.read(folder)
            except EmptyOutputError:
                raise
            except EvaluationError as error:
                message = f"The result {name} could not be read from the program's output. {error}"
                advice = "Check its name, file and pattern in [results]."
                raise WrongKindError(message, SETUP_REPEATS, advice) from None
        if self.tables:
            predictions = {}
            for table in self.tables:
                predictions.update(table.read(folder))
            return Outcome(predictions, info=info)
        return Outcome(self.main.read(folder) if self.main else None, info=info)
