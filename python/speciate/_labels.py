"""What people mean by a column's label, whether it comes from a file or from a frame."""

import re
import unicodedata


def folded(name: object) -> str:
    """Return a name without what people do not mean by it: its letter case and its spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def spaced(name: str) -> str:
    """Return a name with a space wherever a capital starts a new word."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name)


def parted(name: object) -> str:
    """Return a name's words and numbers in lower case, with a space between them."""
    return " ".join(re.findall(r"[^\W_]+|%", folded(spaced(str(name)))))


def unit_in(name: str) -> str:
    """Return the unit in brackets with which a column's name ends, or nothing."""
    found = re.search(r"[\[(]([^\[\]()]*[^\[\]()\d][^\[\]()]*)[\])]\s*$", name)
    return found[1].strip() if found else ""
