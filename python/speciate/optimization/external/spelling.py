"""How programs write numbers, and which text after a number changes its meaning."""

import math
import re

from speciate.optimization.goal.numbers import WrongKindError

# Numbers as C, Fortran, R and Windows print them. Fortran may use D or Q for the exponent, omits
# that letter before a three-digit exponent (0.25-101), and fills an overflowing field with stars.
FINITE = r"[+-]?(?:[0-9]*\.[0-9]+[+-][0-9]{3}(?![0-9.])|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[edq][+-]?[0-9]+)?)"  # noqa: E501
NOT_FINITE = r"[+-]?(?:1\.\#\w+|(?:nan(?:\(\w*\))?|inf(?:inity)?|na)(?!\w))"
_STARS = r"\*{3,}"
NUMBER = re.compile(f"{NOT_FINITE}|{_STARS}|{FINITE}", re.I)
#: A number that does not start in the middle of a word or of another number.
STANDALONE_NUMBER = re.compile(rf"(?<![\w.])(?:{NOT_FINITE}|{FINITE})", re.I)
TOKEN = re.compile(r"[^\s,;\[\]]+")

_IMAGINARY_PART = rf"[ \t]*[+-][ \t]*(?:{FINITE}[ *]?(?:im|i|j)\b|[ij][ *]?{FINITE})"
# After a comma and a space, a number that words follow is another item: "1.5, 20 iterations".
_SECOND_NUMBER = rf",\t?{FINITE}|[ \t]*,[ \t]*{FINITE}(?=[ \t]*(?:[,;)\]\n]|\Z))"
_POWER_OF_TEN = r"[ \t]*[x*\u00d7\u00b7][ \t]*10(?:\^|\*\*)\S+"
_SUFFIX = r"[^\W\d_]+\d*|[_']\d+"
#: What follows the first number in 1.5-2j, in 1e-1,-3e-1, in 2*10^3 and in 500p.
CONTINUATION = re.compile(f"{_IMAGINARY_PART}|{_SECOND_NUMBER}|{_POWER_OF_TEN}|{_SUFFIX}", re.I)
_CONTINUED_NUMBER = re.compile(
    rf"(?:\w+ *[=:] *)?(?:\( *)?(?>{FINITE})(?P<rest>{CONTINUATION.pattern}) *\)?", re.I
)


def parse_number(token: str) -> float:
    """Convert a number, with Fortran's exponents (1.5D-2, 0.25-101). Stars or "NA" give NaN."""
    try:  # A d or q becomes e, and an e is inserted between a digit and a sign.
        return float(re.sub(r"[dq]|(?<=\d)(?=[+-])", "e", token, flags=re.I))
    except ValueError:
        return math.nan


def is_all_numbers(text: str) -> bool:
    """Say whether `text` holds one or more numbers, and nothing else but separators."""
    tokens = TOKEN.findall(text)
    return bool(tokens) and all(map(STANDALONE_NUMBER.fullmatch, tokens))


def refuse_continued_number(text: str, source: object, allows_pattern: bool) -> None:
    """Raise a `WrongKindError` if `text`, from `source`, is a value such as 500p or 1e-1,-3e-1."""
    match = _CONTINUED_NUMBER.fullmatch(text.strip())
    if match is None or match["rest"].lower() == "e":  # "1.5e" is a number that was cut short.
        return
    rest = match["rest"]
    pattern_advice = ""
    if re.fullmatch(r"[+-]?\d+,\d+(?:e[+-]?\d+)?", text.strip(), re.I):
        problem = "seems to have decimal commas. Write decimal points instead."
    elif "," in rest or re.fullmatch(_IMAGINARY_PART, rest, re.I):
        problem = (
            "is a complex number, or has a comma between its numbers. Make the program print one "
            "real number, such as the magnitude (vm(out) in SPICE)."
        )
        if "," in rest:
            pattern_advice = " To read only the first number, give a pattern that ends in a comma."
    else:
        problem = (
            f"has the suffix {rest.strip()!r}. A suffix may scale the number, as in SPICE. Make "
            "the program print plain numbers, such as 5e-10 for 500p."
        )
        if rest.isalpha():
            pattern_advice = (
                f" If {rest} is a unit that never changes, give a pattern that ends in "
                f"([0-9.]+){rest}."
            )
    advice = pattern_advice if allows_pattern else ""
    raise WrongKindError(f"The value {text.strip()[:80]!r} in {source} {problem}{advice}")
