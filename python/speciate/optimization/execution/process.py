"""A process of its own for the objective, so that a crash or a hang costs one evaluation."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any

import cloudpickle
import psutil
from loky import ProcessPoolExecutor, process_executor

from speciate.optimization.execution.evaluate import Objective, timed_out
from speciate.optimization.execution.module_state import ModuleState
from speciate.optimization.goal.observation import Observation
from speciate.optimization.space import Point

PARENT_CHECK_SECONDS = 0.2
# The largest value in a module that is sent to a process of ours.
MAX_VALUE_BYTES = 2**28


def pack(objective: Objective, prepare: Callable[[], object] | None, is_prepared: bool) -> bytes:
    """Return all that a new process needs to evaluate as this one would.

    `prepare` is an executor's initializer. If it has run here, which `is_prepared` says, it runs
    there only for the sake of values that cannot travel.
    """
    # In a pool's spawned worker, this is the user's script, which a new process does not import.
    if getattr(script := sys.modules.get("__mp_main__"), "__name__", "") == "__mp_main__":
        cloudpickle.register_pickle_by_value(script)
    state = ModuleState(objective, MAX_VALUE_BYTES)
    return pickle.dumps((state, dumps((objective, prepare)), is_prepared))


def dumps(sent: object) -> bytes:
    """Return an objective as bytes. Lambdas and closures work."""
    try:
        return bytes(cloudpickle.dumps(sent))
    except Exception as error:
        raise ValueError(
            f"the objective cannot be sent to a worker process ({error}): open files, locks and "
            "connections inside it, or give a ThreadPoolExecutor as workers"
        ) from error


class WorkerProcess:
    """Evaluates one point at a time, in a process that is replaced after a crash or time-out.

    It is a pool of one, because ending a task of a shared pool would end all the others.
    """

    def __init__(self, packed_objective: bytes, timeout: float | None) -> None:
        self._packed = packed_objective
        self._timeout = timeout
        self._pool: Any = None
        self._pid: int | None = None
        # All that the process starts inherits this variable, even if it leaves its session.
        self._mark = f"SPECIATE_WORKER_{uuid.uuid4().hex.upper()}"
        self._closed = False
        self._lock = threading.Lock()

    def evaluate(self, number: int, x: Point) -> Observation:
        """Wait for one evaluation. Raises `BrokenExecutor` if no process can run it."""
        try:
            pool = self._ready_pool()
        except BrokenExecutor:
            # The process died while idle, which is not this point's fault.
            self._kill()
            pool = self._ready_pool()
        # The clock starts only now, so that imports do not count against the time-out.
        started = time.perf_counter()
        try:
            outcome: Observation = pool.submit(_evaluate, number, x).result(self._timeout)
            return outcome
        except TimeoutError:
            outcome = timed_out(self._timeout or 0.0)
        except BrokenExecutor as error:
            codes = str(error).partition("exit codes of the workers are {")[2].partition("}")[0]
            cause = f"the worker process crashed {codes and f'with {codes}'}".strip()
            outcome = Observation(failure=cause, seconds=time.perf_counter() - started)
        self._kill()
        return outcome

    def close(self) -> None:
        """End the process and all that it started. Any thread may call this."""
        self._closed = True
        self._kill()

    def _ready_pool(self) -> Any:
        with self._lock:
            if self._closed:
                raise BrokenExecutor("the worker process was closed")
            if self._pool is None:
                arguments = (os.getpid(), self._mark, self._packed)
                self._pool = ProcessPoolExecutor(
                    1, initializer=_begin, initargs=arguments, env={self._mark: "1"}
                )
            pool, loading = self._pool, self._pool.submit(_load)
        try:
            self._pid = loading.result()
        except Exception as error:
            raise BrokenExecutor(f"a worker could not load the objective: {error!r}") from error
        return pool

    def _kill(self) -> None:
        with self._lock:
            pool, pid, self._pool, self._pid = self._pool, self._pid, None, None
            if pool is not None:
                pool.shutdown(kill_workers=True)
                _kill_marked(self._mark)
            if pid is not None and sys.platform != "win32":
                # loky walks the process tree; the group also holds children whose parent is gone.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)


def _kill_marked(mark: str) -> None:
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if mark in (process := psutil.Process(pid)).environ():
                process.kill()


def evaluate_once(sent: bytes, timeout: float, number: int, x: Point) -> Observation:
    """Evaluate in a new process, made like this one. This gives a time-out to any executor."""
    try:
        objective, prepare = pickle.loads(sent)
        packed_objective = pack(objective, prepare, is_prepared=True)
    except Exception as error:
        raise BrokenExecutor(f"a worker could not load the objective: {error!r}") from error
    # Dask's workers are daemons, which Python denies children lest those be orphaned. Ours end
    # themselves with their parent.
    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False
    with contextlib.closing(WorkerProcess(packed_objective, timeout)) as process:
        return process.evaluate(number, x)


# The rest runs in the worker process.
_state: dict[str, Any] = {}


def _begin(parent: int, mark: str, packed_objective: bytes) -> None:
    # Ctrl-C in a terminal must reach the run alone: a simulator that it ended would be recorded
    # as a failure.
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setsid()
    # loky would take data that the objective keeps for a leak, and replace the process.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    _state["packed"] = packed_objective
    threading.Thread(target=_end_with, args=(parent, mark), daemon=True).start()


def _end_with(parent: int, mark: str) -> None:
    """Leave no simulator running once the run has been killed."""
    me = psutil.Process()
    while psutil.pid_exists(parent) and (sys.platform == "win32" or os.getppid() == parent):
        time.sleep(PARENT_CHECK_SECONDS)
    for child in me.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    _kill_marked(mark)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    me.kill()


def _load() -> int:
    if "packed" in _state:
        modules, sent, is_prepared = pickle.loads(_state.pop("packed"))
        modules.restore(is_new_process=True)
        _state["objective"], prepare = pickle.loads(sent)
        if prepare is not None and (not is_prepared or modules.missing()):
            prepare()
        # A private name most often holds a cache, which the objective fills again.
        if missing := [name for name in modules.missing() if "._" not in name]:
            warnings.warn(f"{', '.join(missing)} cannot be sent to a worker process", stacklevel=1)
    return os.getpid()


def _evaluate(number: int, x: Point) -> Observation:
    outcome: Observation = _state["objective"].evaluate(number, x)
    # The process will be killed, not asked to exit.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    return outcome
