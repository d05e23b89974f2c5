"""Hashes of an objective's code and arguments, which a journal stores to detect changes.

Equal hashes do not prove that the objective is unchanged, so `recheck.py` also evaluates it.
"""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from types import CodeType
from typing import Any

import numpy as np

_MAX_HASHED_BYTES = 2**30  # A larger array, such as a memory map, is identified by its shape alone.
_MAX_DEPTH = 8  # A container that is nested more deeply is identified by its type alone.


def digest(content: str | bytes) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 hash of `content`."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:32]


def describe_function(function: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, str]:
    """Return the function's name, a hash of its bytecode, and a hash of its extra arguments.

    Bytecode is used because, unlike source code, it is always available and has no comments.
    """
    arguments = list(args)
    while isinstance(function, functools.partial):
        arguments += [*function.args, *(value for _, value in sorted(function.keywords.items()))]
        function = function.func
    inner = inspect.unwrap(function)
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    # Mutable containers are left out, because the function may write a log or a cache to them.
    constants = [argument for argument in arguments if not _is_mutable_container(argument)]
    return {
        "name": _qualified_name(function),
        f"code ({sys.implementation.cache_tag})": digest(content_text(code)),  # per Python version
        "arguments": digest(content_text(constants)),
    }


def _is_mutable_container(value: object) -> bool:
    return isinstance(value, list | dict | set) or dataclasses.is_dataclass(value)


def _qualified_name(value: object) -> str:
    """Return the name of a function or class, or else the name of the value's type."""
    return str(getattr(value, "__qualname__", getattr(value, "__name__", type(value).__qualname__)))


def content_text(value: Any, depth: int = 0) -> str:
    """Return a text form of `value` that is the same in every process, unlike `repr`.

    Data is described by its content, except that an array above `_MAX_HASHED_BYTES` gives only its
    shape, and a container nested deeper than `_MAX_DEPTH` only its type's name. Any other
    object gives its name or its type's name. Journals identify the choices of a `Categorical` by
    this text, so it must never change.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | int | float | complex | range | None):
        return repr(value)
    if isinstance(value, Enum | Decimal | Fraction | date | timedelta):
        return str(value)
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if depth > _MAX_DEPTH or isinstance(value, type):
        return _qualified_name(value)
    if isinstance(value, CodeType):
        names = value.co_names, value.co_freevars
        return content_text([value.co_code, names, value.co_consts], depth)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return str(sorted(content_text(pair, depth + 1) for pair in value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        items = [content_text(item, depth + 1) for item in value]
        return f"[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
    if hasattr(type(value), "tocsr"):  # a SciPy sparse matrix
        matrix = value.tocsr()
        return content_text([matrix.shape, matrix.indptr, matrix.indices, matrix.data], depth)
    if hasattr(type(value), "__array__"):
        # Some arrays cannot be converted to NumPy, such as those on a GPU.
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            return _array_text(value, depth)
    return _qualified_name(value)


def _array_text(value: Any, depth: int) -> str:
    """Return `content_text` for an array: normally its dtype, shape and a hash of its data."""
    if getattr(value, "nbytes", 0) > _MAX_HASHED_BYTES:
        return str(value.shape)
    array = np.asarray(value)
    if array.dtype.hasobject:
        return content_text(array.tolist(), depth + 1)
    return f"{array.dtype}{array.shape} {digest(array.tobytes())}"
