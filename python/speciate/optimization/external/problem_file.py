"""Reading the problem file of `speciate minimize`. docs/formats/problem.md describes the format."""

import contextlib
import math
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciate._messages import command_spelling
from speciate._validation import check_choice, check_integer, check_real
from speciate.optimization.execution.workers import process_count
from speciate.optimization.external import inputs, keys
from speciate.optimization.external.goals import read_goals
from speciate.optimization.external.keys import NUMBER, Schema, validate_table
from speciate.optimization.external.program import Placeholders, Program, Template, runs_folder_for
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.codec import PARAMETER_TYPES
from speciate.optimization.journal.fingerprint import digest
from speciate.optimization.optimizer import Optimizer
from speciate.optimization.options import Options
from speciate.optimization.parameters import Categorical, Parameter, encode_value
from speciate.optimization.space import Space

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint

MAX_TEMPLATE_BYTES = 256 * 2**20

_PARAMETER_KEYS: Schema = {
    "type": str,
    "low": NUMBER,
    "high": NUMBER,
    "log": bool,
    "step": NUMBER,
    "group": str,
    "choices": list,
    "start": object,
}
_CONSTRAINT_KEYS: Schema = {"sum": dict, "low": NUMBER, "high": NUMBER}
_TEMPLATE_SUFFIX = re.compile(r"\.(template|tmpl|tpl)(?=\.|$)", re.I)
_SHELL_OPERATORS = {"|", "||", "&&", "&", ";", "<", ">", ">>", "2>", "2>&1"}


@dataclass(frozen=True)
class ProblemFile:
    """The validated contents of a problem file."""

    program: Program
    options: Options
    identity: dict[str, str]  # The command and its files' hashes, for a journal to detect changes.
    input_paths: list[Path]  # Every file that the problem reads, so that no output overwrites one.
    measured_description: str  # The detected layout of the measured table, or "" if there is none.


def read_problem(path: Path, journal: Path | None = None) -> ProblemFile:
    """Read the problem file at `path`. `journal`, if given, overrides the file's journal."""
    with _open_document(path) as document:
        return _parse_problem(document, path, journal or _journal_path(document, path))


def read_journal_and_scoring(path: Path) -> tuple[Path, Scoring]:
    """Return a problem file's journal path and scoring rules. Its program need not exist."""
    with _open_document(path) as document:
        return _journal_path(document, path), read_goals(document, path.absolute().parent).scoring


def _journal_path(document: dict[str, Any], path: Path) -> Path:
    return path.parent / str(document.get("journal", f"{path.stem}.journal"))


@contextlib.contextmanager
def _open_document(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the parsed TOML document, and add the file's name to any ValueError in the block."""
    text = ""
    try:
        if path.stat().st_size > 2**20:
            raise ValueError("The file is larger than 1 MB, the maximum for a problem file.")
        text = path.read_text("utf-8-sig")
        # Make errors name an option by its key in the file (max_evals), and not by its flag.
        with command_spelling({}):
            yield validate_table(tomllib.loads(text), keys.TOP_LEVEL_KEYS)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        is_bad_escape = "\\" in str(error) or "Invalid hex value" in str(error)  # "C:\Users"
        hint = " Put text that has backslashes in 'single quotes'." if is_bad_escape else ""
        raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from None
    except ValueError as error:
        key, space, rest = str(error).partition(" ")
        # If the message starts with a key that the file spells with hyphens, spell it so too.
        if re.search(rf"\b{re.escape(key.replace('_', '-'))}\s*=", text):  # such as max-evals = 0
            key = key.replace("_", "-")
        raise ValueError(f"{path}: {key}{space}{rest}") from None


def _parse_problem(document: dict[str, Any], path: Path, journal: Path) -> ProblemFile:
    """Build the program to run and the search's options from the parsed TOML file at `path`."""
    for key in ("command", "parameters"):
        if not document.get(key):
            raise ValueError(f"The required key {key} is missing or empty.")
    base = path.absolute().parent
    bounds, x0 = _parse_parameters(document["parameters"])
    readers, scoring, measured_files = read_goals(document, base)
    placeholders = Placeholders(bounds)

    # A template is written without its suffix. The command may name it with or without.
    template_files = _input_files(document, "template", base)
    filled_names = {name: _TEMPLATE_SUFFIX.sub("", name) for name in template_files}
    templates = {filled_names[name]: _read_template(file) for name, file in template_files.items()}
    copies = _input_files(document, "files", base)
    words = [filled_names.get(os.path.normpath(word), word) for word in _split_command(document)]
    generated = {*templates, *readers.files}
    command, scripts = inputs.resolve_paths(words, base, copies, generated, placeholders.names_in)
    runs_folder = runs_folder_for(journal)
    for source in copies.values():
        if runs_folder.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"Remove {source} from 'files': it contains the evaluations' folders.")

    template_texts = {name: template.text for name, template in templates.items()}
    _check_placeholders([*command, *template_texts.values()], bounds, placeholders)
    options = Options(
        Space(bounds),
        scoring,
        x0=x0,
        rng=document.get("seed"),
        constraints=[_parse_constraint(entry, bounds) for entry in document.get("constraints", [])],
        journal=journal,
        **{key: document[key] for key in keys.OPTION_KEYS if key in document},
    )
    # The run checks these too, but its errors do not name the file.
    check_integer("seed", document.get("seed", 0), low=0)
    process_count("workers", options.workers)
    Optimizer._from(options)  # Built only to check the options together, then dropped.
    hashes = {file: inputs.content_hash(file) for file in [*scripts.values(), *copies.values()]}
    identity = {  # A journal stores this, to detect a changed program when it resumes.
        "command": shlex.join(words),
        "template": digest(repr(sorted(template_texts.items()))),
        "result": readers.fingerprint,
    } | {f"file {name}": hashes[source] for name, source in (scripts | copies).items()}
    script_hashes = {script: hashes[script] for script in scripts.values()}
    input_files = inputs.InputFiles(copies, script_hashes, runs_folder / ".inputs")
    program = Program(command, templates, input_files, placeholders, readers, runs_folder)
    input_paths = [path, *template_files.values(), *hashes, *measured_files]
    description = getattr(readers.main, "measured_description", "")
    return ProblemFile(program, options, identity, input_paths, description)


def _string_list(document: dict[str, Any], key: str) -> list[str]:
    """Return the value of `key`, which is one string or a list, as a list of strings."""
    value = document.get(key, [])
    entries = [value] if isinstance(value, str) else value
    if not all(type(entry) in (str, int, float) for entry in entries):
        raise ValueError(f"{key} must be a list of strings, but got {value!r}.")
    return list(map(str, entries))


def _input_files(document: dict[str, Any], key: str, base: Path) -> dict[str, Path]:
    """Return the files that `key` lists, by their paths inside an evaluation's folder."""
    return {inputs.relative_target(name, key): base / name for name in _string_list(document, key)}


def _parse_parameters(table: dict[str, Any]) -> tuple[dict[str, Parameter], dict[str, Any] | None]:
    """Return the parameters of [parameters], and their `start` values if any has one."""
    bounds, x0 = {}, {}
    for name, entry in table.items():
        is_top_level_key = name in keys.TOP_LEVEL_KEYS
        if isinstance(entry, list) and len(entry) == 2:  # the short form [low, high]
            entry = {"low": entry[0], "high": entry[1]}
        elif type(entry) in (int, float) and not is_top_level_key:  # a fixed value
            entry = {"low": entry, "high": entry, "type": type(entry).__name__}
        elif not isinstance(entry, dict):
            hint = keys.key_advice(name, ()) if is_top_level_key else "Write { low = 0, high = 1 }."
            raise ValueError(f"{name} = {entry!r} in [parameters] is not a parameter. {hint}")
        fields = validate_table(entry, _PARAMETER_KEYS, f"[parameters.{name}]")
        if "start" in fields:
            x0[name] = fields.pop("start")
        try:
            bounds[name] = _parse_parameter(fields)
        except ValueError as error:
            raise ValueError(f"Invalid parameter {name}: {error}") from None
        if name in x0:
            encode_value(f"start in [parameters.{name}]", bounds[name], x0[name])  # only to check
    return bounds, x0 or None


def _parse_parameter(fields: dict[str, Any]) -> Parameter:
    """Build one parameter from its table, after checking that the keys suit its type."""
    kind = fields.pop("type", "categorical" if "choices" in fields else "real").lower()
    kind = {"float": "real", "int": "integer"}.get(kind, kind)
    check_choice("type", kind, tuple(PARAMETER_TYPES))
    required, optional = {"low", "high"}, {"log", "step"}
    if kind == "categorical":
        required, optional = {"choices"}, set()
    elif kind == "share":  # a fraction of a mixture: the shares of one `group` sum to 1
        required, optional = set(), {"low", "high", "group"}
    if missing := required - set(fields):
        raise ValueError(f"The type {kind} needs {' and '.join(sorted(missing))}.")
    if unexpected := set(fields) - required - optional:
        raise ValueError(f"The key {unexpected.pop()} does not apply to the type {kind}.")
    if not all(isinstance(choice, str | int | float) for choice in fields.get("choices", [])):
        raise ValueError("Each choice must be a string, a number, true or false.")
    return PARAMETER_TYPES[kind](**fields)


def _parse_constraint(entry: object, bounds: dict[str, Parameter]) -> "LinearConstraint":
    """Convert one [[constraints]] table to low <= sum(weight * parameter) <= high."""
    from scipy.optimize import LinearConstraint

    fields = validate_table(entry, _CONSTRAINT_KEYS, "[[constraints]]")
    if not fields.get("sum") or not ("low" in fields or "high" in fields):
        raise ValueError(
            "A constraint needs weights, such as sum = { a = 1, b = -2 }, and low, high or both."
        )
    if unknown := [name for name in fields["sum"] if name not in bounds]:
        raise ValueError(f"A constraint refers to {unknown[0]}, which is not a parameter.")
    weights = [check_real(f"The weight of {name}", fields["sum"].get(name, 0)) for name in bounds]
    return LinearConstraint([weights], fields.get("low", -math.inf), fields.get("high", math.inf))


def _read_template(source: Path) -> Template:
    """Read an input file with {name} placeholders, and its permissions plus 0o200 (writable)."""
    status = source.stat()
    if status.st_size > MAX_TEMPLATE_BYTES:
        raise ValueError(f"The template {source} is larger than {MAX_TEMPLATE_BYTES >> 20} MB.")
    # With surrogateescape, bytes that are not UTF-8 are written out again unchanged.
    return Template(source.read_bytes().decode(errors="surrogateescape"), status.st_mode | 0o200)


def _split_command(document: dict[str, Any]) -> list[str]:
    """Return the command as a list of words. Reject shell operators, since no shell is used."""
    command = document["command"]
    if isinstance(command, list):
        words = _string_list(document, "command")
    else:  # On Windows, a backslash separates folders and is not an escape.
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    if not words or not words[0]:
        raise ValueError("The command is empty.")
    if operators := [word for word in words if word in _SHELL_OPERATORS]:
        raise ValueError(
            f"The command contains {operators[0]!r}, but it runs without a shell. Put the command "
            "in a shell script, and run that script."
        )
    return words


def _check_placeholders(
    texts: list[str], bounds: dict[str, Parameter], placeholders: Placeholders
) -> None:
    """Check that each parameter has a {name} in `texts`, and that any {name:format} suits it."""
    used = set().union(*map(placeholders.names_in, texts))
    if unused := [name for name in bounds if name not in used]:
        raise ValueError(
            f"The placeholder {{{unused[0]}}} appears in neither the command nor a template, so "
            "the program would never get that parameter. Add it, or remove the parameter."
        )
    sample_values = {
        name: parameter.choices[0] if isinstance(parameter, Categorical) else parameter.low
        for name, parameter in bounds.items()
    }
    for text in texts:
        placeholders.fill(text, sample_values)  # This raises an error for a bad format.
