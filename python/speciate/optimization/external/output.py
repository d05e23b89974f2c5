"""Reading numbers from the text that a program wrote."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError

MAX_OUTPUT_BYTES = 64 * 2**20
STDOUT = "stdout.txt"
#: How far beyond each end of a match to look for the rest of a number.
_MAX_NUMBER_LENGTH = 64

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

    def read(self, folder: Path) -> list[float]:
        """Return the number in the last line or match, or with `residuals` the numbers in all."""
        path = folder / (self.file or STDOUT)
        text = self._read_text(path)
        parts = [*_find_matches(self.pattern, text)] if self.pattern else text.strip().splitlines()
        if not parts:
            problem = "does not match the result's pattern" if text else "is empty"
            raise EvaluationError(f"The output {path} {problem}.")
        last = parts[-1].strip()
        selected = "\n".join(parts) if self.residuals else last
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
        return list(map(_parse_number, tokens)) or [math.nan]

    def _read_text(self, path: Path) -> str:
        """Return the end of the file. Residuals need the whole file, so it must fit the limit."""
        if not path.is_file():
            raise EvaluationError(f"The program did not write {path}.")
        if self.residuals and path.stat().st_size > MAX_OUTPUT_BYTES:
            raise EvaluationError(f"The output {path} is larger than {MAX_OUTPUT_BYTES >> 20} MB.")
        return read_tail(path, MAX_OUTPUT_BYTES)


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
    try:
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
        yield _extend_to_full_numbers(text, *match.span(pattern.groups), may_extend_left)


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
    return "", "", ""


def _extend_to_full_numbers(text: str, start: int, end: int, may_extend_left: bool) -> str:
    """Return `text[start:end]`, extended so that neither end cuts through a number."""
    if start == end:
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
