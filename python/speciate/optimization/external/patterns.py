"""Applying a result's pattern so that it neither skips a number nor takes only a part of one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from speciate.optimization.external.spelling import (
    CONTINUATION,
    FINITE,
    NOT_FINITE,
    NUMBER,
    STANDALONE_NUMBER,
)

_MAX_NUMBER_LENGTH = 64  # How far beyond each end of a match to look for the rest of a number.
_ESCAPE_OR_SET = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"  # in the source of a regular expression
#: In the source of a regular expression: an escape, a character set, the opening of a capture
#: group (which is group 1 here), or any other parenthesis.
_REGEX_SYNTAX = re.compile(rf"{_ESCAPE_OR_SET}|(\((?!\?)|\(\?P<\w+>)|[()]", re.S)
#: In the source of a regular expression: two letters, "=" or ":" that stand for themselves.
_LITERAL_LABEL = re.compile(r"(?<![\\?])[^\W\d]{2}|[=:](?<!\?.)")
_WORD = re.compile(r"[^\W\d_]+|[,_']")


class Capture(NamedTuple):
    """The text that a pattern selected, and the rest of its value, such as "500" and "p"."""

    text: str
    continuation: str = ""


def find_captures(pattern: re.Pattern[str], text: str) -> Iterator[Capture]:
    """Yield the text of the pattern's group for each match, or the whole match if it has no group.

    The group is widened to accept other spellings of a number. Otherwise `cost = ([0-9.]+)` would
    skip a final "cost = NaN", and an earlier iteration's value would be taken as the result.
    """
    before, group, after = _split_at_group(pattern)
    # Without a label before it, a group that accepted any number would match unrelated numbers.
    spellings = NOT_FINITE
    if _LITERAL_LABEL.search(before):
        spellings = f"{NUMBER.pattern}|{FINITE}(?:{CONTINUATION.pattern})"
    if group:
        widened = rf"{before}{group}|[ \t]*(?<!\w)(?i:{spellings}){after}"
        pattern = re.compile(widened, pattern.flags)
    # If the pattern has its own "-" just before the group, that is not the number's sign.
    may_extend_left = not before.rstrip("(").endswith("-")
    expected = _expected_words(after)
    for match in pattern.finditer(text):
        start, end = match.span(pattern.groups)  # group 1, or else group 0, the whole match
        if start == end:  # an empty match, or a group that took no part in it
            yield Capture("")
        else:
            start, end = _extend_to_full_numbers(text, start, end, may_extend_left)
            yield Capture(text[start:end], _find_continuation(match, start, end, expected))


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


def _expected_words(after: str) -> set[str]:
    """Return the words and commas that a pattern spells out `after` its group, in lower case."""
    literal_text = ""
    for token in re.findall(rf"{_ESCAPE_OR_SET}|\{{[\d,]*\}}|.", after):
        if token in (".", r"\w", r"\S", r"\D"):  # This would match any suffix.
            break
        literal_text += token if len(token) == 1 or token == r"\," else " "
    return set(_WORD.findall(literal_text.lower()))


def _extend_to_full_numbers(
    text: str, start: int, end: int, may_extend_left: bool
) -> tuple[int, int]:
    """Extend the span from `start` to `end`, so that neither end cuts through a number."""
    search_start = max(start - _MAX_NUMBER_LENGTH, 0)
    for number in STANDALONE_NUMBER.finditer(text, search_start, end + _MAX_NUMBER_LENGTH):
        if may_extend_left and number.start() < start < number.end():
            start = number.start()
        if number.start() < end < number.end():
            end = number.end()
    # Include a comma and digit after an integer, so that "1,5" is rejected and not read as 1.
    if text[start:end].strip().lstrip("+-").isdigit() and re.match(r",\d", text[end : end + 2]):
        end += 2
    return start, end


def _find_continuation(match: re.Match[str], start: int, end: int, expected: set[str]) -> str:
    """Return the rest of the value from `start` to `end`, unless the pattern has `expected` it."""
    text = match.string
    rest = CONTINUATION.match(text, end)
    if rest is None or text[end - 1] not in "0123456789.":
        return ""
    if "," in rest[0]:
        is_cell_of_row = text[max(start - 2, 0) : start].rstrip().endswith(",")
        return "" if "," in expected or is_cell_of_row else rest[0]
    if rest[0][-1].isdigit() and match.end() < rest.end():  # The 7 of 4k7 is a part of the value.
        return rest[0]
    words = set(_WORD.findall(re.sub(FINITE, " ", rest[0].lower())))
    return "" if words and words <= expected else rest[0]
