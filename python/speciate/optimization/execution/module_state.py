"""Copying module-level values, such as `model.TARGET = 5`, to a worker process.

Pickle sends a function by name, and the worker imports its module again. Anything that the user
assigned after the import would be lost. So the values in the user's modules are sent as well, and
they replace the worker's values where the two differ.
"""

import contextlib
import hashlib
import importlib.util
import inspect
import io
import os
import pickle
import site
import sys
import sysconfig
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np
import psutil

_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_LIBRARY_PREFIXES = tuple(os.path.join(folder, "") for folder in _FOLDERS)
#: From an installed library, only public values of these types are sent.
_DATA_TYPES = (int, float, complex, str, np.number, np.ndarray, os.PathLike, tuple, list, dict)
_EXCLUDED_PACKAGES = {"speciate", "__main__", "__mp_main__"}
_ABSENT = object()

#: The attribute names that lead from a module to a value, such as ("Kiln", "loss").
AttributePath: TypeAlias = tuple[str, ...]

_restored_ids: set[str] = set()  # The `ModuleState` objects whose values this process already has.
#: By module name and path, the digest of each value that came from a `ModuleState`.
_replaceable_digests: dict[tuple[str, AttributePath], str] = {}
_restore_lock = threading.RLock()


class _Snapshot(NamedTuple):
    digest: str  # The hash of `pickled`, or the name of the value's type if there is no pickle.
    pickled: bytes | None  # None if the value is too large or cannot be pickled.


class ModuleState:
    """A snapshot of the user's modules, and of public data in the libraries `objective` uses."""

    def __init__(self, objective: object, max_value_bytes: int) -> None:
        """Pickle module-level values for a worker, whose own imports would lack later changes."""
        self._id = uuid.uuid4().hex
        self._max_value_bytes = max_value_bytes
        self._source_pid = os.getpid()
        self._numpy_error_settings = np.geterr()
        self._modules: dict[str, dict[AttributePath, _Snapshot]] = {}
        referenced = _referenced_modules(objective)
        for name, module in list(sys.modules.items()):
            file = _source_file(name, module)
            if file is None:
                continue
            is_user_module = not file.startswith(_LIBRARY_PREFIXES) and "site-packages" not in file
            if is_user_module or name in referenced:  # Of a library, send only public data.
                self._modules[name] = {
                    path: _take_snapshot(value, max_value_bytes)
                    for path, value in _walk_values(module)
                    if is_user_module or (isinstance(value, _DATA_TYPES) and path[-1][0] != "_")
                }
        # If this process is itself a worker, pass on the values of modules it has not yet imported.
        for finder in sys.meta_path:
            if isinstance(finder, _RestoreOnImport):
                self._modules = finder._state._modules | self._modules
        _restored_ids.add(self._id)  # This process has the values, so `restore` skips it.

    def mark_replaceable(self) -> None:
        """Note that a worker may overwrite these module-level values with a later run's values."""
        # Otherwise a forked worker would take the values it inherits for its own, and keep them.
        for name, snapshots in self._modules.items():
            for path, snapshot in snapshots.items():
                _replaceable_digests[name, path] = snapshot.digest

    def restore(self, is_new_process: bool) -> None:
        """Copy the sender's module-level values into this worker, once. Later imports get them too.

        Unless the process is new, it keeps the values that it set itself, as in an initializer.
        """
        with _restore_lock:
            if self._id in _restored_ids:
                return
            _restored_ids.add(self._id)
            if is_new_process:
                np.seterr(**self._numpy_error_settings)
            self._set_values(self._modules.keys() & sys.modules.keys(), overwrite=is_new_process)
            finders = [hook for hook in sys.meta_path if not isinstance(hook, _RestoreOnImport)]
            sys.meta_path[:] = [_RestoreOnImport(self), *finders]  # replaces an earlier run's hook

    def restore_and_call(self, function: Callable[..., Any], *args: object) -> Any:
        """In an executor's worker, set the caller's values and then return `function(*args)`."""
        self.restore(is_new_process=False)
        return function(*args)

    def unsent_names(self) -> list[str]:
        """Name the sender's module-level values that were not pickled and seem absent here."""
        # Without a pickle, `digest` is the name of the value's type, so only that is compared.
        names = []
        for name in sorted(self._modules.keys() & sys.modules.keys()):
            for path, (digest, pickled) in self._modules[name].items():
                if pickled is None and type(_lookup(sys.modules[name], path)).__name__ != digest:
                    names.append(".".join((name, *path)))
        return names

    def _set_values(self, module_names: Iterable[str], overwrite: bool) -> None:
        """Copy the sender's values into these modules, and with `overwrite` over local changes."""
        # Select all before setting any. Selecting may import a module again, and that import may
        # read the values of another module.
        updates = {name: list(self._values_to_set(name, overwrite)) for name in module_names}
        for name, values in updates.items():
            for path, pickled in values:
                try:
                    module = sys.modules[name]
                    setattr(_lookup(module, path[:-1]), path[-1], pickle.loads(pickled))
                    _replaceable_digests[name, path] = self._digest(_lookup(module, path))
                except Exception as error:
                    dotted = ".".join((name, *path))
                    warnings.warn(f"A worker could not set {dotted}: {error!r}.", stacklevel=1)

    def _values_to_set(self, name: str, overwrite: bool) -> Iterator[tuple[AttributePath, bytes]]:
        """Yield (attribute path, pickle) for the sender's values in module `name` that differ here.

        Without `overwrite`, values that this process has changed since the import are skipped.
        """
        module = sys.modules[name]
        fresh_copy = None
        for path, (wanted_digest, pickled) in self._modules[name].items():
            current = _lookup(module, path)
            if pickled is None:  # The value was too large or could not be pickled.
                continue
            digest = self._digest(current)
            has_source_pid = str(self._source_pid).encode() in pickled
            if digest == wanted_digest or _is_per_process_path(current, has_source_pid):
                continue
            # A value is not this process's own change if it was sent by an earlier run, is a
            # function or class from the source, or equals the value after a fresh import.
            is_replaceable = overwrite or _replaceable_digests.get((name, path)) == digest
            if not (is_replaceable or _is_definition(current, name, path)):
                if fresh_copy is None:
                    fresh_copy = _import_fresh_copy(module)
                if self._digest(_lookup(fresh_copy, path)) != digest:
                    continue
            yield path, pickled

    def _digest(self, value: object) -> str:
        """Return the hash of the value's pickle, or its type's name if it has no pickle."""
        return "" if value is _ABSENT else _take_snapshot(value, self._max_value_bytes).digest


class _RestoreOnImport:
    """An import hook that sets a module's values when a worker first imports that module."""

    def __init__(self, state: ModuleState) -> None:
        self._state = state
        self._import_depth = 0
        self._imported_names: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find a module, and make its import end by setting the globals that the parent sent."""
        if name not in self._state._modules:
            return None
        hooks = [hook for hook in sys.meta_path if hook is not self and hasattr(hook, "find_spec")]
        spec = next(filter(None, (hook.find_spec(name, path, target) for hook in hooks)), None)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        loader = spec.loader

        def execute_and_restore(module: ModuleType) -> None:
            del loader.exec_module  # Remove this patch, which exposes the loader's own method.
            self._import_depth += 1
            try:
                loader.exec_module(module)
                self._imported_names.append(name)
            finally:
                self._import_depth -= 1
            # Wait for the outermost import, since unpickling may need a class from any nested one.
            if self._import_depth == 0:
                names, self._imported_names = self._imported_names, []
                self._state._set_values(names, overwrite=True)

        loader.exec_module = execute_and_restore  # type: ignore[method-assign]
        return spec


def _source_file(name: str, module: object) -> str | None:
    """Return a module's .py file, or None for the standard library, speciate and `__main__`."""
    package = name.partition(".")[0]
    is_excluded = package in sys.stdlib_module_names or package in _EXCLUDED_PACKAGES
    if is_excluded or not issubclass(type(module), ModuleType):
        return None
    # `getattr` would trigger the import of a lazily loaded module.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) and file.endswith(".py") else None


def _walk_values(owner: Any, path: AttributePath = ()) -> Iterator[tuple[AttributePath, object]]:
    """Yield a module's globals, class attributes and default arguments, each with its path.

    `owner` is the module, or in a recursive call the class that `path` leads to.
    """
    is_class = bool(path)
    module_name = owner.__module__ if is_class else owner.__name__
    skipped_prefixes = "_" if is_class else ("__", "@")  # pytest adds globals that start with @
    for name, value in list(vars(owner).items()):
        if not isinstance(name, str) or name.startswith(skipped_prefixes):
            continue
        value_path = (*path, name)
        is_function = type(value) is FunctionType
        if not _is_definition(value, module_name, value_path):
            # A class's descriptors, such as properties, are not data.
            if not is_class or is_function or not hasattr(type(value), "__get__"):
                yield value_path, value
        elif is_function:
            for attribute in ("__defaults__", "__kwdefaults__"):
                if defaults := getattr(value, attribute):
                    yield (*value_path, attribute), defaults
        else:
            yield from _walk_values(value, value_path)


def _is_definition(value: Any, module_name: str, path: AttributePath) -> bool:
    """Say whether `value` is the function or class that the module's source defines at `path`."""
    if not issubclass(type(value), type | FunctionType):
        return False
    return (value.__module__, value.__qualname__) == (module_name, ".".join(path))


def _lookup(owner: object, path: AttributePath) -> object:
    """Follow a chain of attribute names from `owner`. Return `_ABSENT` if one is missing."""
    for name in path:
        owner = getattr(owner, name, _ABSENT)
    return owner


def _is_per_process_path(value: object, has_source_pid: bool) -> bool:
    """Say whether `value` is a temporary folder or a file name that belongs to this process.

    A worker keeps such a value, rather than take the one that its parent sent. `has_source_pid`
    says whether the parent's value contains the parent's PID.
    """
    if not isinstance(value, str | os.PathLike):
        return isinstance(value, tempfile.TemporaryDirectory)
    path = os.fsdecode(value)
    if os.path.dirname(path) == tempfile.gettempdir() and os.path.isdir(path):
        # The folder was created after this process started, to within a second.
        return bool(os.path.getctime(path) >= psutil.Process().create_time() - 1)
    return has_source_pid and str(os.getpid()) in path


def _import_fresh_copy(module: ModuleType) -> ModuleType:
    """Execute a module's source in a new module object, to see its values just after an import."""
    copy = ModuleType(module.__name__)
    with contextlib.suppress(Exception):
        spec: Any = module.__spec__
        # If the module is still being imported, executing it could start the optimisation again.
        if not getattr(spec, "_initializing", False):
            copy = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(copy)
    return copy


class _LimitedBuffer(io.BytesIO):
    """A buffer that raises OverflowError rather than grow beyond `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self._max_bytes = max_bytes

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._max_bytes:
            raise OverflowError
        return super().write(data)


def _take_snapshot(value: object, max_bytes: int) -> _Snapshot:
    """Pickle and hash a value. If it is a file, too large or unpicklable, keep only its type."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        if not isinstance(value, np.memmap | io.IOBase):
            buffer = _LimitedBuffer(max_bytes)
            cloudpickle.dump(value, buffer)
            return _Snapshot(hashlib.sha256(buffer.getbuffer()).hexdigest(), buffer.getvalue())
    return _Snapshot(digest=type(value).__name__, pickled=None)


def _referenced_modules(objective: object) -> set[str]:
    """Return the names of the modules that the objective's pickle refers to."""
    names = set()

    class ModuleRecorder(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            """Record the module of each module, class or function that is being pickled."""
            if inspect.ismodule(value):
                names.add(value.__name__)
            elif isinstance(value, type | FunctionType):
                names.add(value.__module__)
            return super().reducer_override(value)

    with contextlib.suppress(Exception), open(os.devnull, "wb") as devnull:
        ModuleRecorder(devnull).dump(objective)
    return names
