"""Write docs/api.md from the docstrings of the public names: python scripts/write_api.py"""

import inspect
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin

import speciate
from speciate.io import signals
from speciate.optimization.posterior.posterior import Posterior

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
INTRODUCTION = """# API reference

`python scripts/write_api.py` writes this page from the docstrings, so make changes there. The
tests run every example. The estimators also have scikit-learn's usual methods, such as
`get_params` and `fit_transform`."""


def is_ours(value: Any) -> bool:
    """Say whether a class or a function is defined in this package."""
    return (getattr(value, "__module__", None) or "").startswith("speciate")


def public_names(module: ModuleType) -> list[str]:
    """Return what a module exports, or else what it defines."""
    home = module.__name__
    defined = (name for name, it in vars(module).items() if getattr(it, "__module__", "") == home)
    return sorted(name for name in getattr(module, "__all__", defined) if name[0] != "_")


def signature(name: str, value: Any) -> str:
    """Return a call with its defaults. Types are left out: their text varies with the versions."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def markdown(value: Any) -> str:
    """Return a docstring with its sections as lists, and its examples as code."""
    text, *sections = re.split(r"\n*^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "", flags=re.M)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body}\n```"
        else:
            body = re.sub(r"^(\S.*?) : ", r"- `\1`: ", body.replace("\n    ", "\n  "), flags=re.M)
        text += f"\n\n**{title}**\n\n{body}"
    return text


def entry(name: str, value: Any, is_result: bool = False) -> Iterator[str]:
    """Yield the paragraphs on a function, a mapping, a type, or a class and its members."""
    yield f"### {name}"
    if isinstance(value, Mapping):
        yield f"A mapping with the keys {', '.join(f'`{key!r}`' for key in value)}."
        return
    if get_origin(value):
        yield f"Another name for the type `{value}`."
        return
    is_class = inspect.isclass(value)
    if not (is_result or (is_class and issubclass(value, BaseException | Enum))):
        yield signature(name, value)
    yield markdown(value)
    for member_name in sorted(dir(value)) if is_class else ():
        member = inspect.getattr_static(value, member_name, None)
        is_property = isinstance(member, property | cached_property)
        code = getattr(member, "fget", getattr(member, "func", getattr(value, member_name, None)))
        if member_name[0] != "_" and inspect.isroutine(code) and is_ours(code):
            yield f"#### {name}.{member_name}"
            if not is_property:
                yield signature(member_name, code)
            yield markdown(code)


def returned_class(function: Any) -> Any:
    """Return the class that a function is declared to return, if it is one of ours."""
    returned = inspect.get_annotations(function).get("return")
    if isinstance(returned, str):
        returned = inspect.unwrap(function).__globals__.get(returned)
    returned = get_origin(returned) or returned
    return returned if inspect.isclass(returned) and is_ours(returned) else None


def page() -> str:
    """Return the whole reference."""
    exported = [getattr(speciate, name) for name in public_names(speciate)]
    modules = [speciate, *filter(inspect.ismodule, exported), signals]
    members = {it: {name: getattr(it, name) for name in public_names(it)} for it in modules}
    everything = [value for found in members.values() for value in found.values()]
    results = {returned_class(value) for value in filter(inspect.isfunction, everything)} - {None}
    results.add(Posterior)  # It is a field of a fit's result.

    links = (f"- [{it.__name__}](#{it.__name__.replace('.', '')})" for it in modules)
    paragraphs = [INTRODUCTION, "\n".join([*links, "- [Other results](#other-results)"])]
    for module, found in members.items():
        paragraphs += [f"## {module.__name__}", markdown(module)]
        for name, value in found.items():
            if not inspect.ismodule(value):
                paragraphs += entry(name, value, inspect.isclass(value) and value in results)
    paragraphs += ["## Other results", "The functions above return these. They need no import."]
    for result in sorted(results, key=lambda it: it.__name__):
        if not any(result is value for value in everything):
            paragraphs += entry(result.__name__, result, is_result=True)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
