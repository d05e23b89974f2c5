"""Where evaluations run: in the caller's thread, in local processes, or on any executor."""

import contextlib
import math
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeAlias

from speciate._validation import whole_number
from speciate.optimization.execution.evaluate import Objective, failed, timed_out
from speciate.optimization.goal.observation import Observation
from speciate.optimization.options import Options
from speciate.optimization.space import Point

MAX_PROCESSES = 512
MAX_PENDING = 10_000
# How often a cluster's size is read again, and how soon Ctrl-C is seen on Windows.
POLL_SECONDS = 0.5
# The largest value in a module that is sent to an executor, where it goes with every task.
MAX_VALUE_BYTES = 2**20

Task: TypeAlias = Callable[[int, Point], Observation]


class Workers(Protocol):
    """Runs evaluations. `submit` and `take` raise `BrokenExecutor` if it can run no more."""

    def capacity(self) -> int:
        """Return how many evaluations may be out at once."""

    def submit(self, number: int, x: Point) -> None:
        """Start an evaluation."""

    def wait(self) -> None:
        """Wait for an evaluation to end, or for a short while."""

    def take(self) -> tuple[int, Observation] | None:
        """Return an evaluation that has ended, if there is one."""

    def close(self) -> None:
        """Give up the evaluations that are still out."""


def start_workers(objective: Objective, options: Options, isolate: bool) -> Workers:
    """Return the workers that `options` describe. `isolate` demands processes."""
    workers: Any = options.workers
    timeout = options.timeout and min(options.timeout, threading.TIMEOUT_MAX)
    max_pending = options.max_pending
    if isinstance(workers, type):
        raise ValueError(f"workers must be an executor, not its class: {workers.__name__}(4), say")
    if hasattr(workers, "get_executor"):  # A Dask client.
        workers = workers.get_executor()
    if hasattr(workers, "submit"):
        size = partial(_size_of, workers)
        if max_pending is not None:
            size = partial(int, whole_number("max_pending", max_pending, 1, MAX_PENDING))
        given = _OnExecutor(workers, _task_for(workers, objective, timeout), size)
        if not isinstance(workers, ProcessPoolExecutor):
            return given
        prepare = _initializer_of(workers)
        return _WithSpare(given, lambda: _InProcesses(objective, size(), timeout, prepare))
    if max_pending is not None:
        raise ValueError("max_pending applies only when workers is an Executor")
    if callable(workers):
        raise ValueError("workers must be a count or a concurrent.futures.Executor, not a map")
    count = _cores() if workers == -1 else whole_number("workers", workers, 1, MAX_PROCESSES)
    if count == 1 and timeout is None and not isolate:
        return _InCaller(objective)
    return _InProcesses(objective, count, timeout)


class _InCaller:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._next: list[tuple[int, Point]] = []
        self._ended: list[tuple[int, Observation]] = []

    def capacity(self) -> int:
        return 1

    def submit(self, number: int, x: Point) -> None:
        self._next.append((number, x))

    def wait(self) -> None:
        number, x = self._next.pop()
        self._ended.append((number, self._objective.evaluate(number, x)))

    def take(self) -> tuple[int, Observation] | None:
        return self._ended.pop() if self._ended else None

    def close(self) -> None:
        pass


class _OnExecutor:
    def __init__(self, executor: Any, task: Task, size: Callable[[], int]) -> None:
        self._executor, self._task, self._size = executor, task, size
        self._capacity, self._sized_at = size(), time.monotonic()
        self._out: dict[Future[Observation], tuple[int, float]] = {}
        self._ended: deque[Future[Observation]] = deque()
        self._any_ended = threading.Event()

    def capacity(self) -> int:
        if time.monotonic() - self._sized_at > POLL_SECONDS:
            self._capacity, self._sized_at = self._size(), time.monotonic()
        return self._capacity

    def submit(self, number: int, x: Point) -> None:
        try:
            future = self._executor.submit(_Call(self._task, number, x))
        except BrokenExecutor:
            raise
        except Exception as error:
            raise BrokenExecutor(f"the executor takes no more work: {error}") from error
        self._out[future] = number, time.perf_counter()
        future.add_done_callback(self._on_end)

    def wait(self) -> None:
        if not self._ended:
            self._any_ended.wait(POLL_SECONDS)
        self._any_ended.clear()

    def take(self) -> tuple[int, Observation] | None:
        if not self._ended:
            return None
        future = self._ended.popleft()
        number, submitted = self._out.pop(future)
        try:
            return number, future.result()
        except CancelledError as error:
            raise BrokenExecutor("the executor cancelled an evaluation") from error
        except BrokenExecutor:
            raise
        except Exception as error:  # Such as a point that kept killing Dask's workers.
            return number, failed(error, time.perf_counter() - submitted)

    def close(self) -> None:
        for future in self._out:
            future.cancel()

    def _on_end(self, future: Future[Observation]) -> None:
        self._ended.append(future)
        self._any_ended.set()


class _WithSpare:
    """The user's `ProcessPoolExecutor`, which one crash breaks for good, with all its evaluations.

    Those then start again in processes of our own, where a crash costs no other point.
    """

    def __init__(self, given: Workers, spare: Callable[[], Workers]) -> None:
        self._workers, self._spare = given, spare
        self._out: dict[int, Point] = {}

    def capacity(self) -> int:
        return self._workers.capacity()

    def submit(self, number: int, x: Point) -> None:
        try:
            self._workers.submit(number, x)
        except BrokenProcessPool:
            self._switch()
            self._workers.submit(number, x)
        self._out[number] = x

    def wait(self) -> None:
        self._workers.wait()

    def take(self) -> tuple[int, Observation] | None:
        try:
            if ended := self._workers.take():
                del self._out[ended[0]]
        except BrokenProcessPool:
            self._switch()
            return None
        return ended

    def close(self) -> None:
        self._workers.close()

    def _switch(self) -> None:
        self._workers = self._spare()
        for number, x in self._out.items():
            self._workers.submit(number, x)


class _InProcesses(_OnExecutor):
    """One thread waits on each process."""

    def __init__(
        self, objective: Objective, count: int, timeout: float | None, prepare: Any = None
    ) -> None:
        from speciate.optimization.execution.process import WorkerProcess, pack

        packed = pack(objective, prepare, is_prepared=False)
        self._processes = [WorkerProcess(packed, timeout) for _ in range(count)]
        self._idle = list(self._processes)
        super().__init__(ThreadPoolExecutor(count), self._evaluate, lambda: count)

    def close(self) -> None:
        for process in self._processes:
            process.close()
        self._executor.shutdown(cancel_futures=True)

    def _evaluate(self, number: int, x: Point) -> Observation:
        process = self._idle.pop()
        try:
            return process.evaluate(number, x)
        finally:
            self._idle.append(process)


class _Call:
    """A task with its arguments inside, where Dask neither searches them nor caches by them."""

    __name__ = "speciate"

    def __init__(self, task: Task, number: int, x: Point) -> None:
        self._call, self._token = partial(task, number, x), uuid.uuid4().hex

    def __call__(self) -> Observation:
        return self._call()

    def __dask_tokenize__(self) -> str:
        return self._token


def _task_for(executor: Any, objective: Objective, timeout: float | None) -> Task:
    prepare = _initializer_of(executor)
    if isinstance(executor, ThreadPoolExecutor):
        if timeout is None:
            return objective.evaluate
        return partial(_evaluate_or_abandon, objective, prepare, timeout)
    from speciate.optimization.execution.module_state import ModuleState
    from speciate.optimization.execution.process import evaluate_once

    task: Task = objective.evaluate
    if timeout is not None:
        # As the executor would send it: by name, a script's function sees what an initializer set.
        by_name = isinstance(executor, ProcessPoolExecutor)
        try:
            sent = _pickled((objective, prepare), by_name)
        except ValueError:  # An initializer's queues and locks cannot be sent again.
            sent = _pickled((objective, None), by_name)
        task = partial(evaluate_once, sent, timeout)
    return partial(_with_modules, ModuleState(objective, MAX_VALUE_BYTES).claim(), task)


def _pickled(sent: object, by_name: bool) -> bytes:
    from speciate.optimization.execution.process import dumps

    if by_name:
        with contextlib.suppress(Exception):
            return pickle.dumps(sent)
    return dumps(sent)


def _with_modules(modules: Any, task: Task, number: int, x: Point) -> Observation:
    modules.restore(is_new_process=False)
    return task(number, x)


def _initializer_of(executor: Any) -> Callable[[], object] | None:
    """Return what prepares an executor's workers, for which `Executor` has no public name."""
    if hasattr(executor, "_create_worker_context"):  # Threads, from Python 3.14 on.
        return executor._create_worker_context().initialize  # type: ignore[no-any-return]
    initializer = getattr(executor, "_initializer", None)
    return initializer and partial(initializer, *executor._initargs)


def _evaluate_or_abandon(
    objective: Objective, prepare: Any, timeout: float, number: int, x: Point
) -> Observation:
    # A thread cannot be ended, so a late one is left behind, which frees the executor's own.
    ended: list[Observation] = []
    is_ready = threading.Event()

    def evaluate() -> None:
        try:
            if prepare is not None:  # What it keeps for each thread is not in this new one.
                prepare()
            is_ready.set()
            ended.append(objective.evaluate(number, x))
        except Exception as error:
            ended.append(failed(error, 0.0))
            is_ready.set()

    thread = threading.Thread(target=evaluate, daemon=True)
    thread.start()
    is_ready.wait(timeout)
    thread.join(timeout)
    return ended[0] if ended else timed_out(timeout)


def _size_of(executor: Any) -> int:
    """Return an executor's number of workers, for which `Executor` has no public name."""
    if hasattr(client := getattr(executor, "_client", None), "nthreads"):
        try:
            return _size_of_cluster(client)
        except Exception:  # The next submission reports a cluster that is gone.
            return 1
    size = getattr(executor, "_max_workers", None) or getattr(executor, "num_workers", None)
    return size if isinstance(size, int) else _cores()


def _size_of_cluster(client: Any) -> int:
    threads = list(client.nthreads().values()) or [1]
    adaptive = getattr(client.cluster, "_adaptive", None)
    if adaptive is None or adaptive.periodic_callback is None:
        return int(sum(threads))
    # It grows only while tasks wait.
    most = max(threads) * (adaptive.maximum or math.inf)
    return int(max(sum(threads), min(2 * sum(threads), most)))


def _cores() -> int:
    from loky import cpu_count

    return int(cpu_count())
