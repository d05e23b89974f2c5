"""Normalise column names, so that names that differ only in spelling compare equal."""

import re
import unicodedata


def normalise_name(name: object) -> str:
    """Return a name in lower case with single spaces: " Max  Load" becomes "max load"."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def split_camel_case(name: str) -> str:
    """Split a name in camel case into words: "maxLoad" becomes "max Load"."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name)


def name_words(name: object) -> str:
    """Return a name's words in lower case: "maxLoad_2 (%)" becomes "max load 2 %"."""
    return " ".join(re.findall(r"[^\W_]+|%", normalise_name(split_camel_case(str(name)))))


def unit_in_name(name: str) -> str:
    """Return the unit in brackets at the end of a name, or "": "Load [kN]" gives "kN"."""
    # Brackets that hold only digits, as in "Load (2)", are not a unit.
    match = re.search(r"[\[(]([^\[\]()]*[^\[\]()\d][^\[\]()]*)[\])]\s*$", name)
    return match[1].strip() if match else ""
