"""Finding the result in what a program wrote."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.numbers import WrongKindError

MAX_OUTPUT_BYTES = 64 * 2**20
STDOUT = "stdout.txt"

# As C, Fortran, R and Windows print them. Fortran drops the letter of a three-digit exponent, and
# fills a field that is too narrow with stars.
_FINITE = r"[+-]?(?:[0-9]*\.[0-9]+[+-][0-9]{3}(?![0-9.])|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[edq][+-]?[0-9]+)?)"  # noqa: E501
_NOT_FINITE = r"[+-]?(?:1\.\#\w+|(?:nan(?:\(\w*\))?|inf(?:inity)?|na)(?!\w))"
_STARS = r"\*{3,}"
_NUMBER = re.compile(f"{_NOT_FINITE}|{_STARS}|{_FINITE}", re.I)
_WHOLE_NUMBER = re.compile(rf"(?<![\w.])(?:{_NOT_FINITE}|{_FINITE})", re.I)
_NAMED_NUMBER = re.compile(rf"\w+ *[=:] *(?=.*\.){_FINITE}", re.I)
_WORD = re.compile(r"[^\s,;\[\]]+")
# In a pattern: an escape, a set, a bracket that opens the group, and any other bracket.
_SYNTAX = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\((?!\?)|\(\?P<\w+>)|[()]", re.S)


@dataclass(frozen=True)
class ResultReader:
    """Finds the result in the standard output, or in a `file` of the run's folder."""

    file: str | None = None
    pattern: re.Pattern[str] | None = None
    residuals: bool = False

    def read(self, folder: Path) -> list[float]:
        """Return the result. A line with words in it is never searched for a likely number."""
        path = folder / (self.file or STDOUT)
        text = self._text(path)
        parts = list(_matches(self.pattern, text)) if self.pattern else text.strip().splitlines()
        if not parts:
            raise EvaluationError(f"{path} {'does not match the pattern' if text else 'is empty'}")
        chosen = "\n".join(parts) if self.residuals else parts[-1].strip()
        words = _WORD.findall(chosen) if self.residuals else [chosen]
        if re.search(r"\d,\d", chosen) and "." not in chosen:
            error = WrongKindError if _are_numbers(chosen) else EvaluationError
            raise error(f"{path} seems to have decimal commas; write decimal points")
        for word in words:
            if not _NUMBER.fullmatch(word):
                # Words alone may tell of a failure. Beside a result, they are in every run.
                last = parts[-1].strip()
                has_result = _are_numbers(last) or _NAMED_NUMBER.fullmatch(last)
                raise (WrongKindError if has_result else EvaluationError)(
                    f"expected a number in {path}, not {word[:80]!r}; a pattern under [result] "
                    "can pick it out"
                )
        return list(map(_value, words)) or [math.nan]

    def _text(self, path: Path) -> str:
        if not path.is_file():
            raise EvaluationError(f"the program did not write {path}")
        if self.residuals and path.stat().st_size > MAX_OUTPUT_BYTES:
            raise EvaluationError(f"{path} is past the limit of {MAX_OUTPUT_BYTES >> 20} MB")
        return tail(path, MAX_OUTPUT_BYTES)


def tail(path: Path, size: int) -> str:
    """Return the last `size` bytes of a file as text."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        return file.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _are_numbers(line: str) -> bool:
    words = _WORD.findall(line)
    return bool(words) and all(map(_WHOLE_NUMBER.fullmatch, words))


def _value(word: str) -> float:
    try:
        return float(re.sub(r"[dq]|(?<=\d)(?=[+-])", "e", word, flags=re.I))
    except ValueError:
        return math.nan


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    """Yield what the group matches, whether or not it foresaw how a number may be spelled."""
    before, group, after = _split(pattern)
    # Without a label before it, only the group tells the result from other numbers.
    has_label = re.search(r"(?<![\\?])[^\W\d]{2}|[=:](?<!\?.)", before)
    others = f"{_NOT_FINITE}|{_STARS}|{_FINITE}" if has_label else _NOT_FINITE
    wider = pattern
    if group:
        wider = re.compile(rf"{before}{group}|[ \t]*(?<!\w)(?i:{others}){after}", pattern.flags)
    for match in wider.finditer(text):
        start, end = match.span(pattern.groups)
        yield _uncut(text, start, end, keeps_sign=not before.rstrip("(").endswith("-"))


def _split(pattern: re.Pattern[str]) -> tuple[str, str, str]:
    """Return the pattern before, in and after its group, whose brackets go with the outer two."""
    source, start, depth = pattern.pattern, 0, 0
    for piece in _SYNTAX.finditer(source if pattern.groups else ""):
        if piece[1]:
            start, depth = piece.end(), 1
        elif start:
            depth += {"(": 1, ")": -1}.get(piece[0], 0)
            if not depth:
                return source[:start], source[start : piece.start()], source[piece.start() :]
    return "", "", ""


def _uncut(text: str, start: int, end: int, keeps_sign: bool) -> str:
    """Return a stretch of `text`, with the rest of any number that it begins or ends in."""
    if start == end:
        return ""
    for number in _WHOLE_NUMBER.finditer(text, max(start - 64, 0), end + 64):
        if keeps_sign and number.start() < start < number.end():
            start = number.start()
        if number.start() < end < number.end():
            end = number.end()
    # 1,5 and 1,234.5 go on to be refused, where 1 would pass.
    if text[start:end].strip().lstrip("+-").isdigit() and re.match(r",\d", text[end : end + 2]):
        end += 2
    return text[start:end]
