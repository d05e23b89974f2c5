"""Helpers for the text of messages: lists, counts, and options as their caller spells them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_MAX_NAMES_LISTED = 20


class Flags(NamedTuple):
    """How a command spells one option."""

    on: str  #: The option itself, such as `--header`.
    off: str | None = None  #: The flag that sets a Boolean option to False, such as `--no-header`.


#: The running command's options, by the names of their Python arguments. None outside a command.
#: It is a global, and not a context variable, so that worker threads see it too.
_command_flags: Mapping[str, Flags] | None = None


@contextmanager
def command_spelling(flags: Mapping[str, Flags]) -> Iterator[None]:
    """Make the messages in this block spell options as a command does."""
    global _command_flags
    previous = _command_flags
    _command_flags = flags
    try:
        yield
    finally:
        _command_flags = previous


def in_command() -> bool:
    """Say whether the caller is the `speciate` command, and not a Python program."""
    return _command_flags is not None


def has_option(name: str) -> bool:
    """Say whether the caller can pass an option. Python callers always can."""
    return _command_flags is None or name in _command_flags


def option_name(name: str) -> str:
    """Return an option's bare name: `size_min` in Python, and `--size-min` in the command."""
    flags = _command_flags or {}
    return flags[name].on if name in flags else name


def option(name: str, value: object = None) -> str:
    """Return an option as the caller would type it, for advice on what to pass.

    Call                       Python          Command
    option("columns")          columns=        --columns
    option("decimal", ",")     decimal=','     --decimal ,
    option("header", False)    header=False    --no-header
    """
    flags = (_command_flags or {}).get(name)
    if flags is None:
        return f"{name}=" if value is None else f"{name}={value!r}"
    if value is None or value is True:
        return flags.on
    if value is False and flags.off:
        return flags.off
    return f"{flags.on} {value}"


def listed(names: Sequence[str]) -> str:
    """Join names with commas. A long list is cut short, and ends like "x, y and 5 more"."""
    text = ", ".join(names[:_MAX_NAMES_LISTED])
    n_more = len(names) - _MAX_NAMES_LISTED
    return f"{text} and {n_more:,} more" if n_more > 0 else text


def plural(number: int, noun: str) -> str:
    """Return a regular noun in the form that goes with a number: "row" or "rows"."""
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun: "1 row" or "2,000 rows"."""
    return f"{number:,} {plural(number, noun)}"
