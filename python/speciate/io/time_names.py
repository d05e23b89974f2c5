"""The names and units under which files give time."""

import re

from speciate._labels import normalise_name, unit_in_name

_SECONDS = {
    r"ns|nsec|nanos|nanoseconds?": 1e-9,
    r"[u\N{GREEK SMALL LETTER MU}](s|sec)|micros|microseconds?": 1e-6,
    r"ms|msecs?|millis|milli(secs?|seconds?|sekunden)": 1e-3,
    r"s|secs?|sek|seconds?|sekunden|secondes|segundos": 1.0,
    r"mins?|minutes?|minuten": 60.0,
    r"h|hrs?|hours?|stunden": 3600.0,
    r"d|days?": 86_400.0,
}

#: A name, as written, that means the time whatever the values do: `Time`, `zeit_ms`, `time (s)`.
TIME = re.compile(r"(time|zeit|timestamp)([\W_]+\w{1,4}\W*|\s*[\[(].*[\])])?", re.IGNORECASE)
# These two match a name in lower case, with a space between words.
DATE = re.compile(r"(?!.*\bto date)(.* )?(date|datum|datetime|timestamp|time stamp|unixtime)( .*)?")
#: These also name durations, so the values must agree.
MAYBE_TIME = re.compile(
    r"(time|zeit|temps|tiempo|epoch|ts|seconds|sec|elapsed(?! (cycles?|distance|count)$))( .*)?"
    r"|.* (time|at)"
)


def seconds_in(unit: str) -> float | None:
    """Return the seconds in a unit of time, in any letter case, or None if it is not one."""
    word = normalise_name(unit).strip(" .")
    return next((size for names, size in _SECONDS.items() if re.fullmatch(names, word)), None)


def is_time_unit(unit: str) -> bool:
    """Say whether `unit` can only measure time. S is siemens, mS a thousandth, and H henry."""
    return seconds_in(unit) is not None and (len(unit) > 2 or unit.islower())


def time_unit_in(name: str) -> str:
    """Return the unit with which a clock's name ends, as `time_ms` and `t / min` do, or nothing."""
    last = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))[-1:]
    is_unit = last and seconds_in(last[0]) is not None
    # Whatever else follows the word "time" may be a unit that is not known here.
    other = re.fullmatch(r"(?:time|zeit|t)[ _/]+(?:in )?([^\W\d_]+)", name, re.IGNORECASE)
    is_plain = other and re.fullmatch("stamp|utc|rel|abs|elapsed|local", other[1], re.IGNORECASE)
    return unit_in_name(name) or (last[0] if is_unit or (other and not is_plain) else "")
