"""The problem file of `speciate minimize`, as docs/formats/problem.md describes it."""

import contextlib
import math
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speciate._validation import one_of, real_number
from speciate.optimization.external.goals import read_goals
from speciate.optimization.external.inputs import Inputs, content_hash
from speciate.optimization.external.keys import NUMBER, OPTIONS, TOP_KEYS, advice, checked
from speciate.optimization.external.program import Placeholders, Program, runs_of
from speciate.optimization.external.staging import locate, place_in_run
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.fingerprint import digest
from speciate.optimization.options import Options
from speciate.optimization.parameters import Categorical, Integer, Parameter, Real, Share
from speciate.optimization.space import Space

MAX_PROBLEM_BYTES = 2**20
MAX_TEMPLATE_BYTES = 256 * 2**20

_PARAMETER_KEYS = {
    "type": str,
    "low": NUMBER,
    "high": NUMBER,
    "log": bool,
    "step": NUMBER,
    "group": str,
    "choices": list,
    "start": object,
}
_CONSTRAINT_KEYS = {"sum": dict, "low": NUMBER, "high": NUMBER}
_TEMPLATE_SUFFIX = re.compile(r"\.(template|tmpl|tpl)(?=\.|$)", re.I)
_SHELL_WORDS = {"|", "||", "&&", "&", ";", "<", ">", ">>", "2>", "2>&1"}


@dataclass(frozen=True)
class ProblemFile:
    """A checked problem file."""

    program: Program
    options: Options
    identity: dict[str, str]
    """What the journal compares, to tell how closely its results must be checked."""
    inputs: list[Path]
    note: str
    """How a measured table was read."""


def read_problem(path: Path, journal: Path | None = None) -> ProblemFile:
    """Read the problem at `path`. A `journal` replaces the file's own."""
    with _document(path) as top:
        return _problem(top, path, journal)


def journal_of(path: Path) -> tuple[Path, Scoring]:
    """Return a problem's journal and how it judges runs, whether or not its program is at hand."""
    with _document(path) as top:
        return _journal(top, path), read_goals(top, path.absolute().parent)[1]


def _journal(top: dict[str, Any], path: Path) -> Path:
    return path.parent / str(top.get("journal", f"{path.stem}.journal"))


@contextlib.contextmanager
def _document(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the file's top level, and name the file in any error."""
    try:
        if path.stat().st_size > MAX_PROBLEM_BYTES:
            raise ValueError("this is larger than the 1 MB that a problem file may be")
        yield checked(tomllib.loads(path.read_text(encoding="utf-8-sig")), TOP_KEYS, "")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: TOML must be saved as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; put text with backslashes in 'single quotes'" if "\\" in str(error) else ""
        raise ValueError(f"{path} is not valid TOML: {error}{hint}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _problem(top: dict[str, Any], path: Path, journal: Path | None) -> ProblemFile:
    for required in ("command", "parameters"):
        if not top.get(required):
            raise ValueError(f"there is no {required}, and a problem needs that")
    home = path.absolute().parent
    journal = journal or _journal(top, path)
    bounds, start = _parameters(top["parameters"])
    results, scoring, data = read_goals(top, home)
    placeholders = Placeholders(bounds)

    sources = {place_in_run(name, "template"): home / name for name in _texts(top, "template")}
    targets = {name: _TEMPLATE_SUFFIX.sub("", name) for name in sources}
    templates = {targets[name]: _template(source) for name, source in sources.items()}
    copies = {place_in_run(name, "files"): home / name for name in _texts(top, "files")}
    written = [targets.get(os.path.normpath(word), word) for word in _words(top)]
    command, scripts = locate(written, home, copies, {*templates, *results.files}, placeholders)
    runs = runs_of(journal)
    for source in copies.values():
        if runs.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"files cannot name {source}, because the runs are written into it")

    texts = [*command, *(text for text, _ in templates.values())]
    _check_placeholders(texts, bounds, placeholders)
    options = Options(
        Space(bounds),
        scoring,
        x0=start,
        rng=top.get("seed"),
        constraints=[_constraint(entry, bounds) for entry in top.get("constraints", [])],
        journal=journal,
        **{key: top[key] for key in OPTIONS if key in top},
    )
    hashes = {source: content_hash(source) for source in [*scripts.values(), *copies.values()]}
    identity = {
        "command": shlex.join(written),
        "template": digest(repr(sorted((name, text) for name, (text, _) in templates.items()))),
        "result": results.description,
    } | {f"file {name}": hashes[source] for name, source in (scripts | copies).items()}
    held = Inputs(copies, list(scripts.values()), hashes, runs / ".inputs")
    program = Program(command, templates, held, placeholders, results, runs)
    inputs = [path, *sources.values(), *scripts.values(), *copies.values(), *data]
    return ProblemFile(program, options, identity, inputs, getattr(results.main, "note", ""))


def _texts(top: dict[str, Any], key: str) -> list[str]:
    given = top.get(key, [])
    entries = [given] if isinstance(given, str) else given
    if not all(type(entry) in (str, int, float) for entry in entries):
        raise ValueError(f"{key} must be a list of text, not {given!r}")
    return list(map(str, entries))


def _parameters(table: dict[str, Any]) -> tuple[dict[str, Parameter], dict[str, Any] | None]:
    bounds, start = {}, {}
    for name, entry in table.items():
        if isinstance(entry, list) and len(entry) == 2:
            entry = {"low": entry[0], "high": entry[1]}
        if isinstance(entry, NUMBER) and not isinstance(entry, bool) and name not in TOP_KEYS:
            entry = {"low": entry, "high": entry, "type": type(entry).__name__}
        if not isinstance(entry, dict):
            hint = advice(name, ()) if name in TOP_KEYS else "write { low = 0, high = 1 }"
            raise ValueError(f"{name} = {entry!r} under [parameters] is not a parameter; {hint}")
        fields = checked(entry, _PARAMETER_KEYS, f" of the parameter {name}")
        if "start" in fields:
            start[name] = fields.pop("start")
        try:
            bounds[name] = _parameter(fields)
        except ValueError as error:
            raise ValueError(f"the parameter {name}: {error}") from None
    return bounds, start or None


def _parameter(fields: dict[str, Any]) -> Parameter:
    kind = fields.pop("type", "categorical" if "choices" in fields else "real").lower()
    kind = {"float": "real", "int": "integer"}.get(kind, kind)
    one_of("type", kind, ("real", "integer", "share", "categorical"))
    needed = {"categorical": {"choices"}, "share": set()}.get(kind, {"low", "high"})
    optional = {"categorical": set(), "share": {"low", "high", "group"}}.get(kind, {"log", "step"})
    if missing := needed - set(fields):
        raise ValueError(f"it needs {' and '.join(sorted(missing))}")
    if extra := set(fields) - needed - optional:
        raise ValueError(f"{extra.pop()} does not apply to the type {kind}")
    if not all(isinstance(choice, str | int | float) for choice in fields.get("choices", [])):
        raise ValueError("choices must be text, numbers, true or false")
    classes: dict[str, Callable[..., Parameter]] = {
        "real": Real,
        "integer": Integer,
        "share": Share,
    }
    return classes.get(kind, Categorical)(**fields)


def _constraint(entry: Any, bounds: dict[str, Parameter]) -> Any:
    from scipy.optimize import LinearConstraint

    fields = checked(entry, _CONSTRAINT_KEYS, " of a constraint")
    if not fields.get("sum") or len(fields) < 2:
        raise ValueError("a constraint needs a sum, such as { a = 1, b = -2 }, and low or high")
    if unknown := [name for name in fields["sum"] if name not in bounds]:
        raise ValueError(f"a constraint names {unknown[0]}, which is not a parameter")
    weights = [real_number(f"the weight of {name}", fields["sum"].get(name, 0)) for name in bounds]
    return LinearConstraint([weights], fields.get("low", -math.inf), fields.get("high", math.inf))


def _template(source: Path) -> tuple[str, int]:
    status = source.stat()
    if status.st_size > MAX_TEMPLATE_BYTES:
        raise ValueError(f"{source} is past the limit of {MAX_TEMPLATE_BYTES >> 20} MB")
    # Bytes that are not UTF-8 come out again as they went in.
    return source.read_bytes().decode(errors="surrogateescape"), status.st_mode | 0o200


def _words(top: dict[str, Any]) -> list[str]:
    if isinstance(top["command"], list):
        words = _texts(top, "command")
    else:
        words = shlex.split(
            top["command"].replace("\\", "\\\\") if os.name == "nt" else top["command"]
        )
    if not words or not words[0]:
        raise ValueError("the command is empty")
    if shell := [word for word in words if word in _SHELL_WORDS]:
        raise ValueError(f"the command runs without a shell, so put {shell[0]} in a script")
    return words


def _check_placeholders(
    texts: list[str], bounds: dict[str, Parameter], placeholders: Placeholders
) -> None:
    used = set().union(*map(placeholders.names_in, texts))
    if unused := [name for name in bounds if name not in used]:
        raise ValueError(f"{{{unused[0]}}} appears in neither the command nor a template")
    example = {
        name: each.choices[0] if isinstance(each, Categorical) else each.low
        for name, each in bounds.items()
    }
    for text in texts:
        placeholders.fill(text, example)
