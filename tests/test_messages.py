"""Messages name an option as their caller spells it."""

import pytest

from speciate._messages import (
    Flags,
    command_spelling,
    counted,
    has_option,
    in_command,
    listed,
    option,
    option_name,
)

FLAGS = {"decimal": Flags("--decimal"), "header": Flags("--header", "--no-header")}


@pytest.mark.parametrize(
    ("name", "value", "in_python", "in_the_command"),
    [
        ("decimal", None, "decimal=", "--decimal"),
        ("decimal", ",", "decimal=','", "--decimal ,"),
        ("header", True, "header=True", "--header"),
        ("header", False, "header=False", "--no-header"),
    ],
)
def test_an_option_is_spelled_as_its_caller_types_it(name, value, in_python, in_the_command):
    with command_spelling(FLAGS):
        assert (option(name, value), option_name(name)) == (in_the_command, f"--{name}")
    assert (option(name, value), option_name(name)) == (in_python, name)


def test_a_command_has_only_its_own_options():
    assert (in_command(), has_option("sheet")) == (False, True)
    with command_spelling(FLAGS):
        assert (in_command(), has_option("sheet"), has_option("header")) == (True, False, True)


def test_counts_and_lists():
    assert [counted(n, "row") for n in (0, 1, 2000)] == ["0 rows", "1 row", "2,000 rows"]
    assert listed(["a", "b"]) == "a, b"
    assert listed([str(n) for n in range(25)]).endswith("18, 19 and 5 more")
