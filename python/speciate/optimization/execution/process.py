"""Evaluating in a separate process, so that a crash or a hang fails only one evaluation."""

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
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import cloudpickle
import loky
import psutil

from speciate.optimization.execution.evaluate import Initializer, Objective, timed_out
from speciate.optimization.execution.module_state import ModuleState
from speciate.optimization.goal.observation import Observation
from speciate.optimization.space import Point

MAX_VALUE_BYTES = 2**28  # The largest module-level value that is sent to a worker process.


def pickle_setup(
    objective: Objective, initializer: Initializer | None, initializer_has_run: bool
) -> bytes:
    """Pickle what a new process needs to evaluate as this one would, for `_load_objective`.

    If the executor's `initializer` has already run here, its effects are among the module-level
    values that are sent. It then runs again only if some of those values cannot be pickled.
    """
    # In a spawned pool worker, __mp_main__ is the user's script, which a new process cannot import.
    script = sys.modules.get("__mp_main__")
    if getattr(script, "__name__", "") == "__mp_main__":  # Otherwise it is an alias of __main__.
        cloudpickle.register_pickle_by_value(script)
    modules = ModuleState(objective, MAX_VALUE_BYTES)
    return pickle.dumps((modules, _cloudpickle((objective, initializer)), initializer_has_run))


def pickle_for(executor: Executor, value: object) -> bytes:
    """Pickle `value` as the executor itself would, or else with cloudpickle."""
    # Plain pickle sends a function by name, so it sees the globals that the initializer has set.
    if isinstance(executor, ProcessPoolExecutor):
        with contextlib.suppress(Exception):
            return pickle.dumps(value)
    return _cloudpickle(value)


def _cloudpickle(value: object) -> bytes:
    """Pickle a value that holds the objective. Unlike pickle, this supports lambdas."""
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ValueError(
            f"The objective cannot be sent to a worker process ({error}). Create files, locks and "
            "connections inside the objective, or pass a ThreadPoolExecutor as workers."
        ) from error


class LocalProcesses(ThreadPoolExecutor):
    """Worker processes, and as many threads to wait for them. Submit `evaluate` to it."""

    def __init__(self, size: int, pickled_setup: bytes, timeout: float | None) -> None:
        super().__init__(size)
        self._processes = [WorkerProcess(pickled_setup, timeout) for _ in range(size)]
        self._idle = list(self._processes)

    def evaluate(self, number: int, x: Point) -> Observation:
        """Evaluate `x` in an idle process."""
        process = self._idle.pop()
        try:
            return process.evaluate(number, x)
        finally:
            self._idle.append(process)

    def close(self) -> None:
        """Kill the processes, and wait for the threads."""
        for process in self._processes:
            process.close()
        self.shutdown(cancel_futures=True)


class WorkerProcess:
    """Evaluates one point at a time, in a process that is replaced after a crash or a timeout.

    Each has its own pool of one process, because killing a task breaks the whole of a shared pool.
    """

    def __init__(self, pickled_setup: bytes, timeout: float | None) -> None:
        self._pickled_setup, self._timeout = pickled_setup, timeout
        self._pool: loky.ProcessPoolExecutor | None = None  # One process, started on first use.
        self._pid: int | None = None
        # All descendants of the process inherit this environment variable, so they can be found.
        self._marker = f"SPECIATE_WORKER_{uuid.uuid4().hex.upper()}"
        self._closed = False
        self._lock = threading.Lock()

    def evaluate(self, number: int, x: Point) -> Observation:
        """Evaluate `x` and wait for it. Raise `BrokenExecutor` if no process can be started."""
        try:
            pool = self._ensure_started()
        except BrokenExecutor:
            # The process may have died while idle, which must not count as a failure of `x`.
            self._kill()
            pool = self._ensure_started()
        # The clock starts only now, so that imports do not count against the timeout.
        start_time = time.perf_counter()
        try:
            outcome: Observation = pool.submit(_evaluate, number, x).result(self._timeout)
            return outcome
        except TimeoutError:
            outcome = timed_out(self._timeout or 0.0)
        except BrokenExecutor as error:
            # loky gives the exit code only in the text of its error.
            code = str(error).partition("exit codes of the workers are {")[2].partition("}")[0]
            cause = "the worker process crashed" + (f" with {code}" if code else "")
            outcome = Observation(failure=cause, seconds=time.perf_counter() - start_time)
        self._kill()
        return outcome

    def close(self) -> None:
        """Kill the process and its descendants, and start no more. Any thread may call this."""
        self._closed = True
        self._kill()

    def _ensure_started(self) -> loky.ProcessPoolExecutor:
        """Return the one-process pool, after starting it and loading the objective if necessary."""
        with self._lock:
            if self._closed:
                raise BrokenExecutor("The worker cannot evaluate: its optimisation has ended.")
            if self._pool is None:
                arguments = (os.getpid(), self._marker, self._pickled_setup)
                self._pool = loky.ProcessPoolExecutor(
                    1, initializer=_initialize_worker, initargs=arguments, env={self._marker: "1"}
                )
            pool = self._pool
            loading = pool.submit(_load_objective)
        try:
            self._pid = loading.result()
        except Exception as error:
            raise BrokenExecutor(f"A worker could not load the objective: {error!r}.") from error
        return pool

    def _kill(self) -> None:
        """Kill the process and its descendants. The next evaluation starts a new process."""
        with self._lock:
            pool, self._pool = self._pool, None
            pid, self._pid = self._pid, None
            if pool is not None:
                pool.shutdown(kill_workers=True)
                _kill_orphans(self._marker, pid)


def _kill_orphans(marker: str, pid: int | None) -> None:
    """Kill a worker's descendants that have left its process tree, and then the worker's group."""
    for other in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(other)
            if marker in process.environ():
                process.kill()
    if pid is not None and sys.platform != "win32":  # These may have cleared their environment.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def evaluate_in_new_process(pickled: bytes, timeout: float, number: int, x: Point) -> Observation:
    """In an executor's worker, evaluate `x` in a child process that is killed after `timeout`."""
    try:
        objective, initializer = pickle.loads(pickled)
        setup = pickle_setup(objective, initializer, initializer_has_run=True)
    except Exception as error:
        raise BrokenExecutor(f"A worker could not load the objective: {error!r}.") from error
    # Dask's workers are daemons, which Python forbids to have children because those could be
    # orphaned. This child exits when its parent does, so the rule can be lifted.
    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False
    with contextlib.closing(WorkerProcess(setup, timeout)) as process:
        return process.evaluate(number, x)


# The rest of this file runs in the worker process.

#: Holds "pickled_setup" until the objective is loaded, and "objective" afterwards.
_worker_state: dict[str, Any] = {}


def _initialize_worker(parent_pid: int, marker: str, pickled_setup: bytes) -> None:
    """Shield a new worker process from Ctrl-C, store its setup, and tie its life to its parent."""
    # If Ctrl-C reached the objective, the interrupted evaluation would be recorded as a failure.
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setsid()  # A new session gets no signals from the terminal.
    # loky would mistake data that the objective caches for a memory leak, and restart the process.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    _worker_state["pickled_setup"] = pickled_setup
    threading.Thread(target=_exit_with_parent, args=(parent_pid, marker), daemon=True).start()


def _exit_with_parent(parent_pid: int, marker: str) -> None:
    """Wait until the parent process is gone, and then kill this process and its descendants."""
    worker = psutil.Process()
    while psutil.pid_exists(parent_pid) and (sys.platform == "win32" or os.getppid() == parent_pid):
        time.sleep(0.2)
    for child in worker.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    _kill_orphans(marker, worker.pid)
    worker.kill()


def _load_objective() -> int:
    """In a worker, unpickle the parent's module-level values and objective once. Return the PID."""
    if "pickled_setup" in _worker_state:
        modules, functions, initializer_has_run = pickle.loads(_worker_state.pop("pickled_setup"))
        modules.restore(is_new_process=True)
        _worker_state["objective"], initializer = pickle.loads(functions)
        # If the initializer ran in the parent, it is needed only for values that were not sent.
        if initializer is not None and (not initializer_has_run or modules.unsent_names()):
            initializer()
        # A private name usually holds a cache, which the objective fills again.
        if names := [name for name in modules.unsent_names() if "._" not in name]:
            warnings.warn(
                "A worker process lacks these module-level values, which are too large or cannot "
                f"be pickled: {', '.join(names)}. If the objective needs them, create them in it.",
                stacklevel=1,
            )
    return os.getpid()


def _evaluate(number: int, x: Point) -> Observation:
    """Evaluate `x` and flush the output, since a worker process is killed without a clean exit."""
    outcome: Observation = _worker_state["objective"].evaluate(number, x)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    return outcome
