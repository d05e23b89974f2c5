"""What identifies a problem, so that a journal's results never serve a different one."""

import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import math
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from speciate.optimization.space import Categorical, Parameter, Real, Space

_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)


def digest(content: str | bytes) -> str:
    """Return a short hash of `content`."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:32]


def describe_parameters(space: Space) -> list[Any] | dict[str, Any]:
    """Return the parameters as plain JSON values, by name if they have names."""
    described = [_describe_parameter(parameter) for parameter in space.parameters]
    return described if space.names is None else dict(zip(space.names, described, strict=True))


def labels(parameter: Categorical) -> list[Any]:
    """Return the JSON value that stands for each choice: itself where possible."""
    return [_label(index, choice) for index, choice in enumerate(parameter.choices)]


def describe_function(function: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, str]:
    """Return the function's name, and hashes of its source, its code and its fixed arguments.

    The source is the same under every Python version. The compiled code is what really runs,
    which differs from the source on disk once a module has been edited after its import.
    """
    arguments: list[Any] = [args]
    while isinstance(function, functools.partial):
        arguments += [function.args, function.keywords]
        function = function.func
    reached = _reachable(function)
    return {
        "name": _name(function),
        "source": digest(str(sorted(map(_source, reached)))),
        f"code ({sys.implementation.cache_tag})": digest(str(sorted(map(_content, reached)))),
        "arguments": digest(_content([each for each in arguments if each])),
    }


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return what differs between two descriptions of a problem, in words."""
    before, after = old["objective"], new["objective"]
    keys = [key for key in {**before, **after} if not key.startswith("code (")]
    found = [key for key in keys if before.get(key) != after.get(key)]
    if not found and any(before[key] != after[key] for key in before.keys() & after.keys()):
        found = ["source"]
    if _canonical(old["parameters"]) != _canonical(new["parameters"]):
        found.insert(0, "parameters")
    return found


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _describe_parameter(parameter: Parameter) -> dict[str, Any]:
    if isinstance(parameter, Categorical):
        return {"type": "categorical", "choices": labels(parameter)}
    ends = {"low": parameter.low, "high": parameter.high}
    if isinstance(parameter, Real):
        return {"type": "real", **ends, "log": parameter.log}
    return {"type": "integer", **ends}


def _label(index: int, choice: Any) -> Any:
    plain = choice.item() if isinstance(choice, np.generic) else choice
    if isinstance(plain, str | int | None) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    return f"#{index} {_content(plain)}"


def _name(value: Any) -> str:
    return str(getattr(value, "__qualname__", getattr(value, "__name__", type(value).__qualname__)))


def _content(value: Any, depth: int = 0) -> str:
    """Return text for plain data that is the same in every process; for the rest, its name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | int | float | complex | range | None):
        return repr(value)
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if depth > 8 or isinstance(value, type):
        return _name(value)
    if isinstance(value, CodeType):
        names = value.co_names, value.co_freevars
        return _content([value.co_code, names, value.co_consts], depth)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return str(sorted(_content(pair, depth + 1) for pair in value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        items = [_content(item, depth + 1) for item in value]
        return f"[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return _content(array.tolist(), depth + 1)
        return f"{array.dtype}{array.shape} {digest(array.tobytes())}"
    return _name(value)


def _reachable(root: Any) -> list[CodeType]:
    """Return the code of `root`, and of the user's own functions and methods that it may call."""
    codes: list[CodeType] = []
    classes: list[type] = []
    seen: dict[int, Any] = {}
    names = {"__call__", "__init__", "__post_init__"}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, type):
                classes += value.__mro__
            elif isinstance(value, FunctionType) and (value is root or _is_own(value.__code__)):
                codes.append(value.__code__)
                names.update(name for code in _nested(value.__code__) for name in code.co_names)
                waiting += _referents(value)
            waiting += _parts(value)
        if not waiting:
            # Only methods that are named, so that editing the one that starts the run is free.
            members = (item for each in classes for item in vars(each).items())
            waiting = [
                member for name, member in members if name in names and id(member) not in seen
            ]
    return codes


def _parts(value: Any) -> list[Any]:
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, functools.partial):
        return [value.func]
    if isinstance(value, property):
        return [value.fget]
    # Such as an instance of the user's class, or a function that was cached or compiled.
    return [type(value), inspect.getattr_static(value, "__wrapped__", None)]


def _referents(function: FunctionType) -> list[Any]:
    codes = _nested(function.__code__)
    steps = (step for code in codes for step in dis.get_instructions(code))
    found = [
        function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"
    ]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has not been assigned yet.
            found.append(cell.cell_contents)
    modules = [vars(each) for each in found if isinstance(each, ModuleType)]
    return found + [each.get(name) for each in modules for code in codes for name in code.co_names]


def _nested(code: CodeType) -> list[CodeType]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [code, *(deeper for each in inner for deeper in _nested(each))]


def _is_own(code: CodeType) -> bool:
    package = os.path.join(Path(__file__).parents[1], "")
    return not code.co_filename.startswith((*_LIBRARY_FOLDERS, package, "<frozen"))


def _source(code: CodeType) -> str:
    """Return the definition without comments or layout, or else its compiled form."""
    node = _definition(code)
    return _content(code) if node is None else ast.unparse(node)


def _definition(code: CodeType) -> Any:
    """Find the definition itself: the rest of a lambda's line is no part of it."""
    try:
        definitions = _definitions("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError, ValueError):
        return None
    on_line = definitions.get((code.co_name, code.co_firstlineno), [])
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if (a, c) != (b, d)]
    for node in on_line[::-1]:
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        if len(on_line) == 1 or all(start <= first and last <= end for first, last in spans):
            return node
    return None


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first_line = (node.decorator_list[0] if node.decorator_list else node).lineno
            found.setdefault((node.name, first_line), []).append(node)
    return found
