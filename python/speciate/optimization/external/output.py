"""Reading a program's results from its output: numbers in text, or a table of predictions."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speciate._messages import command_spelling, counted
from speciate._validation import FloatArray
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.outcome import Outcome

MAX_OUTPUT_BYTES = 64 * 2**20
STDOUT = "stdout.txt"
_SETUP_REPEATS = 3  # An error that begins a run this many times is a mistake in the problem file.
_MAX_NUMBER_LENGTH = 64  # How far beyond each end of a match to look for the rest of a number.

# Numbers as C, Fortran, R and Windows print them. Fortran may use D or Q for the exponent, omits
# that letter before a three-digit exponent (0.25-101), and fills an overflowing field with stars.
_FINITE = r"[+-]?(?:[0-9]*\.[0-9]+[+-][0-9]{3}(?![0-9.])|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[edq][+-]?[0-9]+)?)"  # noqa: E501
_NOT_FINITE = r"[+-]?(?:1\.\#\w+|(?:nan(?:\(\w*\))?|inf(?:inity)?|na)(?!\w))"
_STARS = r"\*{3,}"
_NUMBER = re.compile(f"{_NOT_FINITE}|{_STARS}|{_FINITE}", re.I)
#: A number that does not start in the middle of a word or of another number.
_STANDALONE_NUMBER = re.compile(rf"(?<![\w.])(?:{_NOT_FINITE}|{_FINITE})", re.I)
#: A label and a number with a decimal point, such as "misfit = 2.5".
_LABELLED_NUMBER = re.compile(rf"\w+ *[=:] *(?=.*\.){_FINITE}", re.I)
_TOKEN = re.compile(r"[^\s,;\[\]]+")
#: In the source of a regular expression: an escape, a character set, the opening of a capture
#: group (which is group 1 here), or any other parenthesis.
_REGEX_SYNTAX = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\((?!\?)|\(\?P<\w+>)|[()]", re.S)
#: In the source of a regular expression: two letters, "=" or ":" that stand for themselves.
_LITERAL_LABEL = re.compile(r"(?<![\\?])[^\W\d]{2}|[=:](?<!\?.)")


@dataclass(frozen=True)
class ResultReader:
    """Reads a result from `file` in an evaluation's folder, or else from the standard output."""

    file: str | None = None
    pattern: re.Pattern[str] | None = None
    residuals: bool = False
    name: str | None = None  # The result's name, if `pattern` is the default "name = NUMBER".

    def read(self, folder: Path) -> list[float]:
        """Read the number in the output's last line or match. With `residuals`, read them all."""
        path = _find_output(folder, self.file)
        # Only the end of a long file is read, which is not enough for residuals.
        if self.residuals and path.stat().st_size > MAX_OUTPUT_BYTES:
            raise EvaluationError(f"The output {path} is larger than {MAX_OUTPUT_BYTES >> 20} MB.")
        text = read_tail(path, MAX_OUTPUT_BYTES)
        texts = [*_find_matches(self.pattern, text)] if self.pattern else text.strip().splitlines()
        if not texts:
            problem = "is empty"
            if text and self.name:
                problem = f"has no line of the form '{self.name} = NUMBER'"
            elif text and self.pattern:
                problem = f"does not match the pattern '{self.pattern.pattern}'"
            raise EvaluationError(f"The output {path} {problem}.")
        last = texts[-1].strip()
        selected = "\n".join(texts) if self.residuals else last
        # Below, a WrongKindError means that there is a result, but in a format that cannot be read.
        # Every evaluation would fail in the same way, so that error stops the optimisation early.
        if re.search(r"\d,\d", selected) and "." not in selected:
            error_type = WrongKindError if _is_all_numbers(selected) else EvaluationError
            raise error_type(
                f"The output {path} seems to have decimal commas. Write decimal points instead."
            )
        tokens = _TOKEN.findall(selected) if self.residuals else [selected]
        for token in tokens:
            if not _NUMBER.fullmatch(token):
                has_result = _is_all_numbers(last) or _LABELLED_NUMBER.fullmatch(last)
                error_type = WrongKindError if has_result else EvaluationError
                raise error_type(
                    f"Expected a number in {path}, but found {token[:80]!r}. To extract the number "
                    "from other text, give a pattern in [result]."
                )
        return list(map(_parse_number, tokens)) or [math.nan]  # No number at all counts as NaN.


@dataclass(frozen=True)
class PredictionReader:
    """Reads the table that a program wrote, and aligns its rows with the measured table's."""

    file: str | None
    columns: dict[str, str]  # The program's name for each measured column.
    x_column: str | None  # The program's column to interpolate on. None matches rows by position.
    measured_x: FloatArray  # Each measured row's x, or its index if there is no `x_column`.
    has_measurement: NDArray[np.bool_]  # Whether each measured row has a value that is not missing.
    measured_description: str  # The detected layout of the measured table, for the user.

    def read(self, folder: Path) -> dict[str, FloatArray]:
        """Return the predictions for each measured column, with one value per measured row."""
        path = _find_output(folder, self.file)
        try:
            # Keep errors from suggesting options of `read_table`, which the user cannot set here.
            with command_spelling({}):
                values = self._read_columns(path)
        except WrongKindError:
            raise
        except ValueError as error:
            raise EvaluationError(str(error)) from None
        if self.x_column:
            curves = self._interpolate(values[-1], values[:-1], path)  # The last row is x.
            return dict(zip(self.columns, curves, strict=True))
        if values.shape[1] != len(self.measured_x):
            raise WrongKindError(
                f"The output {path} has {counted(values.shape[1], 'row')}, but the measured table "
                f"has {len(self.measured_x):,}. To interpolate, name a column as x in [measured].",
                _SETUP_REPEATS,
            )
        return dict(zip(self.columns, values, strict=True))

    def _read_columns(self, path: Path) -> FloatArray:
        """Read the predicted columns, and then any x column, with shape (n_columns, n_rows)."""
        from speciate.io import read_table

        table = read_table(path)
        names = [*self.columns.values(), self.x_column] if self.x_column else self.columns.values()
        try:
            indices = [table.select([name])[0] for name in names]
        except ValueError as error:
            # If a numeric table lacks a column, its name is wrong and every evaluation will fail.
            error_type = WrongKindError if table.numeric_columns else EvaluationError
            raise error_type(str(error)) from None
        return table.numbers(indices, allow_missing=True).T

    def _interpolate(self, x: FloatArray, curves: FloatArray, path: Path) -> list[FloatArray]:
        """Interpolate `curves`, shape (n_curves, len(x)), at `measured_x`. Outside x, give NaN."""
        if x[0] > x[-1]:
            x, curves = x[::-1], curves[:, ::-1]
        if not (np.diff(x) >= 0).all():
            raise EvaluationError(
                f"The column {self.x_column} in {path} must be in increasing or decreasing order, "
                "with no missing values."
            )
        slack = 1e-6 * (x[-1] - x[0])  # The program may have rounded its first and last x.
        in_range = (self.measured_x >= x[0] - slack) & (self.measured_x <= x[-1] + slack)
        uncovered = self.measured_x[self.has_measurement & ~in_range]
        if uncovered.size:
            raise WrongKindError(
                f"The column {self.x_column} in {path} covers {x[0]:g} to {x[-1]:g}, but there is "
                f"a measurement at {uncovered[0]:g}. The program must cover every measurement.",
                _SETUP_REPEATS,
            )
        return [np.where(in_range, np.interp(self.measured_x, x, y), math.nan) for y in curves]


@dataclass(frozen=True)
class OutputReaders:
    """The readers for one evaluation's output. `main` is None if the goals are `named` results."""

    main: ResultReader | PredictionReader | None
    named: dict[str, ResultReader]

    @property
    def files(self) -> set[str]:
        """The files that the program is expected to write."""
        readers = (self.main, *self.named.values())
        return {reader.file for reader in readers if reader and reader.file}

    @property
    def fingerprint(self) -> str:
        """Each reader's file and pattern. Journals store this text, so it must never change."""

        def describe(reader: ResultReader | PredictionReader | None) -> str:
            pattern = reader.pattern if isinstance(reader, ResultReader) else None
            return repr((reader.file if reader else None, pattern.pattern if pattern else None))

        named = "".join(f" {name}: {describe(reader)}" for name, reader in self.named.items())
        return describe(self.main) + named

    def read(self, folder: Path) -> Outcome:
        """Read a run's named results as `info`, and its value (None if goals in `info` give it)."""
        info = {}
        for name, reader in self.named.items():
            try:
                (info[name],) = reader.read(folder)
            except EvaluationError as error:
                message = f"The result {name} could not be read from the program's output. {error}"
                raise WrongKindError(message, _SETUP_REPEATS) from None
        return Outcome(self.main.read(folder) if self.main else None, info=info)


def _find_output(folder: Path, file: str | None) -> Path:
    """Return the path of `file` in an evaluation's folder, or else that of the standard output."""
    path = folder / (file or STDOUT)
    if not path.is_file():
        raise EvaluationError(f"The program did not write {path}.")
    return path


def read_tail(path: Path, n_bytes: int) -> str:
    """Return the last `n_bytes` of a file as text."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - n_bytes, 0))
        return file.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _is_all_numbers(text: str) -> bool:
    """Say whether `text` holds one or more numbers, and nothing else but separators."""
    tokens = _TOKEN.findall(text)
    return bool(tokens) and all(map(_STANDALONE_NUMBER.fullmatch, tokens))


def _parse_number(token: str) -> float:
    """Convert a number, with Fortran's exponents (1.5D-2, 0.25-101). Stars or "NA" give NaN."""
    try:  # A d or q becomes e, and an e is inserted between a digit and a sign.
        return float(re.sub(r"[dq]|(?<=\d)(?=[+-])", "e", token, flags=re.I))
    except ValueError:
        return math.nan


def _find_matches(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    """Yield the text of the pattern's group for each match, or the whole match if it has no group.

    The group is widened to accept other spellings of a number. Otherwise `cost = ([0-9.]+)` would
    skip a final "cost = NaN", and an earlier iteration's value would be taken as the result.
    """
    before, group, after = _split_at_group(pattern)
    # Without a label before it, a group that accepted any number would match unrelated numbers.
    spellings = _NUMBER.pattern if _LITERAL_LABEL.search(before) else _NOT_FINITE
    if group:
        widened = rf"{before}{group}|[ \t]*(?<!\w)(?i:{spellings}){after}"
        pattern = re.compile(widened, pattern.flags)
    # If the pattern has its own "-" just before the group, that is not the number's sign.
    may_extend_left = not before.rstrip("(").endswith("-")
    for match in pattern.finditer(text):
        start, end = match.span(pattern.groups)  # group 1, or else group 0, the whole match
        yield _extend_to_full_numbers(text, start, end, may_extend_left)


def _split_at_group(pattern: re.Pattern[str]) -> tuple[str, str, str]:
    """Split a pattern's source around its capture group: "a(b)c" gives "a(", "b" and ")c"."""
    source = pattern.pattern
    group_start = depth = 0
    if pattern.groups:
        for token in _REGEX_SYNTAX.finditer(source):
            if token[1]:  # the opening of the capture group
                group_start, depth = token.end(), 1
            elif group_start:
                depth += {"(": 1, ")": -1}.get(token[0], 0)
                if depth == 0:
                    group_end = token.start()
                    return source[:group_start], source[group_start:group_end], source[group_end:]
    return "", "", ""  # There is no capture group.


def _extend_to_full_numbers(text: str, start: int, end: int, may_extend_left: bool) -> str:
    """Return `text[start:end]`, extended so that neither end cuts through a number."""
    if start == end:  # an empty match, or a group that took no part in it
        return ""
    search_start = max(start - _MAX_NUMBER_LENGTH, 0)
    for number in _STANDALONE_NUMBER.finditer(text, search_start, end + _MAX_NUMBER_LENGTH):
        if may_extend_left and number.start() < start < number.end():
            start = number.start()
        if number.start() < end < number.end():
            end = number.end()
    # Include a comma and digit after an integer, so that "1,5" is rejected and not read as 1.
    if text[start:end].strip().lstrip("+-").isdigit() and re.match(r",\d", text[end : end + 2]):
        end += 2
    return text[start:end]
