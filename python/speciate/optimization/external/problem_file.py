"""Reading the problem file of `speciate minimize`. docs/formats/problem.md describes the format."""

import contextlib
import dataclasses
import math
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciate._messages import command_spelling
from speciate._validation import check_choice, check_integer, check_real
from speciate.optimization.execution.workers import process_count
from speciate.optimization.external import inputs, keys
from speciate.optimization.external.goals import read_goals
from speciate.optimization.external.keys import Document, Word, given_keys, parse_table
from speciate.optimization.external.program import Placeholders, Program, Template, runs_folder_for
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.codec import PARAMETER_TYPES
from speciate.optimization.journal.fingerprint import digest
from speciate.optimization.options import Options
from speciate.optimization.parameters import Categorical, Parameter, encode_value
from speciate.optimization.space import Space
from speciate.optimization.state import State

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint

MAX_TEMPLATE_BYTES = 256 * 2**20

_TEMPLATE_SUFFIX = re.compile(r"\.(template|tmpl|tpl)(?=\.|$)", re.I)
_SHELL_OPERATORS = {"|", "||", "&&", "&", ";", "<", ">", ">>", "2>", "2>&1"}


@dataclasses.dataclass(frozen=True)
class ProblemFile:
    """The validated contents of a problem file."""

    program: Program
    options: Options
    identity: dict[str, str]  # The command and its files' hashes, for a journal to detect changes.
    input_paths: list[Path]  # Every file that the problem reads, so that no output overwrites one.
    measured_description: str  # The detected layout of the measured tables, or "" without any.
    measured_files: list[Path]


def read_problem(path: Path, journal: Path | None = None) -> ProblemFile:
    """Read the problem file at `path`. `journal`, if given, overrides the file's journal."""
    with _open_document(path) as document:
        return _parse_problem(document, path, journal or _journal_path(document, path))


def read_journal_and_scoring(path: Path) -> tuple[Path, Scoring]:
    """Return a problem file's journal path and scoring rules. Its program need not exist."""
    with _open_document(path) as document:
        return _journal_path(document, path), read_goals(document, path.absolute().parent).scoring


def _journal_path(document: Document, path: Path) -> Path:
    return path.parent / (document.journal or f"{path.stem}.journal")


@contextlib.contextmanager
def _open_document(path: Path) -> Iterator[Document]:
    """Yield the parsed TOML document, and add the file's name to any ValueError in the block."""
    text = ""
    try:
        if path.stat().st_size > 2**20:
            raise ValueError("The file is larger than 1 MB, the maximum for a problem file.")
        text = path.read_text("utf-8-sig")
        # Make errors name an option by its key in the file (max_evals), and not by its flag.
        with command_spelling({}):
            yield parse_table(tomllib.loads(text), Document)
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


def _parse_problem(document: Document, path: Path, journal: Path) -> ProblemFile:
    """Build the program to run and the search's options from the parsed TOML file at `path`."""
    for key in ("command", "parameters"):
        if not getattr(document, key):
            raise ValueError(f"The required key {key} is missing or empty.")
    base = path.absolute().parent
    bounds, x0 = _parse_parameters(document.parameters)
    readers, scoring, measured_files = read_goals(document, base)
    placeholders = Placeholders(bounds)

    # A template is written without its suffix. The command may name it with or without.
    template_files = _input_files(document.template, "template", base)
    filled_names = {name: _TEMPLATE_SUFFIX.sub("", name) for name in template_files}
    templates = {filled_names[name]: _read_template(file) for name, file in template_files.items()}
    copies = _input_files(document.files, "files", base)
    words = _split_command(document.command)
    words = [filled_names.get(os.path.normpath(word), word) for word in words]
    generated = {*templates, *readers.files}
    command, scripts = inputs.resolve_paths(words, base, copies, generated, placeholders.names_in)
    runs_folder = runs_folder_for(journal)
    for source in copies.values():
        if runs_folder.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"Remove {source} from 'files': it contains the evaluations' folders.")

    template_texts = {name: template.text for name, template in templates.items()}
    _check_placeholders([*command, *template_texts.values()], bounds, placeholders)
    constraints = [_parse_constraint(entry, bounds) for entry in document.constraints]
    settings = {"x0": x0, "rng": document.seed, "constraints": constraints, "journal": journal}
    options = Options.from_arguments(Space(bounds), scoring, given_keys(document) | settings)
    # The run checks these too, but its errors do not name the file.
    check_integer("seed", document.seed or 0, low=0)
    process_count("workers", options.workers)
    State(options)  # Built only to check the options together, then dropped.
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
    description = "\n".join(measured_files.values())
    return ProblemFile(program, options, identity, input_paths, description, list(measured_files))


def _input_files(entries: str | list[Word], key: str, base: Path) -> dict[str, Path]:
    """Return the files that `key` lists, by their paths inside an evaluation's folder."""
    names = [entries] if isinstance(entries, str) else map(str, entries)
    return {inputs.relative_target(name, key): base / name for name in names}


def _parse_parameters(table: dict[str, Any]) -> tuple[dict[str, Parameter], dict[str, Any] | None]:
    """Return the parameters of [parameters], and their `start` values if any has one."""
    bounds, x0 = {}, {}
    for name, entry in table.items():
        is_top_level_key = name in Document.__struct_fields__
        if isinstance(entry, list) and len(entry) == 2:  # the short form [low, high]
            entry = {"low": entry[0], "high": entry[1]}
        elif type(entry) in (int, float) and not is_top_level_key:  # a fixed value
            entry = {"low": entry, "high": entry, "type": type(entry).__name__}
        elif not isinstance(entry, dict):
            hint = keys.key_advice(name, ()) if is_top_level_key else "Write { low = 0, high = 1 }."
            raise ValueError(f"{name} = {entry!r} in [parameters] is not a parameter. {hint}")
        fields = given_keys(parse_table(entry, keys.ParameterTable, f"[parameters.{name}]"))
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
    defaults = {field.name: field.default for field in dataclasses.fields(PARAMETER_TYPES[kind])}
    required = {key for key, default in defaults.items() if default is dataclasses.MISSING}
    if missing := required - set(fields):
        raise ValueError(f"The type {kind} needs {' and '.join(sorted(missing))}.")
    if unexpected := set(fields) - set(defaults):
        raise ValueError(f"The key {unexpected.pop()} does not apply to the type {kind}.")
    return PARAMETER_TYPES[kind](**fields)


def _parse_constraint(entry: object, bounds: dict[str, Parameter]) -> "LinearConstraint":
    """Convert one [[constraints]] table to low <= sum(weight * parameter) <= high."""
    from scipy.optimize import LinearConstraint

    table = parse_table(entry, keys.ConstraintTable, "[[constraints]]")
    if not table.sum or (table.low is None and table.high is None):
        raise ValueError(
            "A constraint needs weights, such as sum = { a = 1, b = -2 }, and low, high or both."
        )
    if unknown := [name for name in table.sum if name not in bounds]:
        raise ValueError(f"A constraint refers to {unknown[0]}, which is not a parameter.")
    weights = [check_real(f"The weight of {name}", table.sum.get(name, 0)) for name in bounds]
    low = -math.inf if table.low is None else table.low
    return LinearConstraint([weights], low, math.inf if table.high is None else table.high)


def _read_template(source: Path) -> Template:
    """Read an input file with {name} placeholders, and its permissions plus 0o200 (writable)."""
    status = source.stat()
    if status.st_size > MAX_TEMPLATE_BYTES:
        raise ValueError(f"The template {source} is larger than {MAX_TEMPLATE_BYTES >> 20} MB.")
    # With surrogateescape, bytes that are not UTF-8 are written out again unchanged.
    return Template(source.read_bytes().decode(errors="surrogateescape"), status.st_mode | 0o200)


def _split_command(command: str | list[Word]) -> list[str]:
    """Return the command as a list of words. Reject shell operators, since no shell is used."""
    if isinstance(command, list):
        words = list(map(str, command))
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
