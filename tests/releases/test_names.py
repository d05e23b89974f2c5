"""Released names stay, with their arguments.

A line of names.txt has a name, its positional arguments and, after a star, its keywords.
"""

import inspect
import pkgutil
from pathlib import Path

import pytest

FILES = Path(__file__).parent.glob("*/names.txt")
LINES = sorted({line for file in FILES for line in file.read_text().splitlines()})


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_a_released_call_still_binds(line):
    before_star, _, keywords = line.partition("*")
    name, *positional = before_star.split()
    found = pkgutil.resolve_name(name)
    if arguments := {each: each for each in positional + keywords.split()}:
        signature = inspect.signature(found)
        bound = signature.bind(*positional, **{each: each for each in keywords.split()}).arguments
        assert bound == arguments
