"""Where evaluations run: in the caller's thread, in local processes, or on an executor."""

import math
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from numbers import Number
from typing import Any, TypeAlias

from speciate._validation import check_integer
from speciate.optimization.execution import dask_clusters
from speciate.optimization.execution.evaluate import Initializer, Objective, failed, timed_out
from speciate.optimization.goal.observation import Observation
from speciate.optimization.options import Options
from speciate.optimization.space import Point

MAX_PROCESSES = 512
MAX_PENDING = 10_000
#: How often an executor's size is read again. It also bounds the delay of Ctrl-C on Windows.
POLL_SECONDS = 0.5
MAX_VALUE_BYTES = 2**20  # The largest module-level value that is sent with an executor's tasks.
_VALID_WORKERS = (
    "an integer, a concurrent.futures.Executor, a submitit executor, or a Dask client or cluster"
)

#: Evaluates the objective, given the evaluation's number and its point.
Task: TypeAlias = Callable[[int, Point], Observation]
#: A finished evaluation's number and outcome. The number is -n if it repeated evaluation n.
Finished: TypeAlias = tuple[int, Observation]


def start_workers(
    objective: Objective, options: Options, isolate: bool
) -> "_SerialWorker | _ParallelWorkers":
    """Return the workers for `options.workers`. With `isolate`, even one worker is a process."""
    workers: Any = options.workers
    timeout = None if options.timeout is None else min(options.timeout, threading.TIMEOUT_MAX)
    if isinstance(workers, type):
        raise ValueError(
            f"workers must be an executor, but got the class {workers.__name__}. "
            f"Pass an instance, such as {workers.__name__}(4)."
        )
    size = options.max_pending
    if size is not None:
        size = check_integer("max_pending", size, 1, MAX_PENDING)
    if _is_instance(workers, "submitit", "Executor"):
        from speciate.optimization.execution.submitit_jobs import SubmititJobs

        if size is None:
            raise ValueError(
                "A submitit executor has no number of workers. Pass the number of jobs that may "
                "be queued or running at once, such as max_pending=20."
            )
        return _ParallelWorkers(objective, timeout, size, SubmititJobs(workers))
    is_dask_cluster = _is_instance(workers, "distributed.deploy", "Cluster")
    if is_dask_cluster or _is_instance(workers, "distributed", "Client"):
        with ExitStack() as cleanup:
            executor = dask_clusters.connect(workers, cleanup)
            parallel = _ParallelWorkers(objective, timeout, size, executor)
            parallel.cleanup = cleanup.pop_all()
        return parallel
    if isinstance(workers, Executor):
        return _ParallelWorkers(objective, timeout, size, workers)
    if callable(workers):
        raise ValueError(
            f"workers must be {_VALID_WORKERS}, but got a function. A map-like function, as in "
            "SciPy, is not supported."
        )
    if not isinstance(workers, Number):
        raise ValueError(f"workers must be {_VALID_WORKERS}, but got {workers!r:.80}.")
    if size is not None:
        raise ValueError("max_pending applies only if workers is an executor or a cluster.")
    n_workers = process_count("workers", workers)
    if n_workers == 1 and timeout is None and not isolate:
        return _SerialWorker(objective)
    return _ParallelWorkers(objective, timeout, n_workers)


def _is_instance(value: object, module: str, class_name: str) -> bool:
    """Test for a class of an optional package. If that is not imported, it has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def process_count(name: str, workers: object) -> int:
    """Return the number of processes that the option `name` asks for. -1 means one per core."""
    try:
        return _cpu_count() if workers == -1 else check_integer(name, workers, 1, MAX_PROCESSES)
    except ValueError:
        expected = f"an integer from 1 to {MAX_PROCESSES}, or -1 for one per core"
        raise ValueError(f"{name} must be {expected}, but got {workers!r}.") from None


class _SerialWorker:
    """Has the methods of `_ParallelWorkers`, and evaluates in the caller's thread, in `wait`."""

    def __init__(self, objective: Objective) -> None:
        self.running: list[tuple[int, Point]] = []
        self._objective = objective
        self._outcomes: list[Observation] = []

    def capacity(self) -> int:
        return 1

    def submit(self, number: int, x: Point) -> None:
        self.running.append((number, x))

    def wait(self) -> None:
        self._outcomes.append(self._objective.evaluate(*self.running[0]))

    def pop_finished(self) -> Finished | None:
        if not self._outcomes:
            return None
        number, _ = self.running.pop()
        return number, self._outcomes.pop()

    def close(self) -> None:
        pass


class _ParallelWorkers:
    """Runs `size` evaluations at once on the user's executor, or else in local processes.

    `size` defaults to the executor's own. `submit` and `pop_finished` raise `BrokenExecutor` if it
    has broken. The exception is a `ProcessPoolExecutor`, which one crash breaks permanently. Local
    processes then take over its evaluations, and there a crash fails only its own.
    """

    def __init__(
        self, objective: Objective, timeout: float | None, size: int | None, executor: Any = None
    ) -> None:
        # The number, point and submission time of each evaluation that has not been popped.
        self.running: dict[Future[Observation], tuple[int, Point, float]] = {}
        self.cleanup = ExitStack()  # Closes what was opened for this run, such as a Dask client.
        self._objective, self._timeout, self._executor = objective, timeout, executor
        self._capacity = size or _executor_size(executor)
        self._next_poll = math.inf if size else time.monotonic() + POLL_SECONDS
        self._finished: deque[Future[Observation]] = deque()
        self._any_finished = threading.Event()
        if executor is None:
            self._use_local_processes()
        else:
            self._task = _make_task(executor, objective, timeout)

    def capacity(self) -> int:
        """Return how many evaluations may run at once. It is polled, since a cluster may resize."""
        if time.monotonic() > self._next_poll:
            self._capacity = _executor_size(self._executor)
            self._next_poll = time.monotonic() + POLL_SECONDS
        return self._capacity

    def submit(self, number: int, x: Point) -> None:
        try:
            future = self._executor.submit(_OpaqueCall(self._task, number, x))
        except BrokenExecutor as error:
            self._recover(error)
            return self.submit(number, x)
        except Exception as error:
            raise BrokenExecutor(f"The executor accepts no more tasks ({error}).") from error
        self.running[future] = number, x, time.perf_counter()
        future.add_done_callback(self._on_done)

    def wait(self) -> None:
        """Block until an evaluation finishes, but for at most `POLL_SECONDS`."""
        if not self._finished:
            self._any_finished.wait(POLL_SECONDS)
        self._any_finished.clear()

    def pop_finished(self) -> Finished | None:
        """Remove and return one finished evaluation, or return None if there is none."""
        while self._finished:
            future = self._finished.popleft()
            if future not in self.running:  # It was submitted again, after its pool broke.
                continue
            number, x, submit_time = self.running.pop(future)
            try:
                return number, future.result()
            except CancelledError as error:
                raise BrokenExecutor(
                    "The executor passed as workers cancelled an evaluation, as it may when it is "
                    "shut down. Keep it open until the optimisation ends, and run again."
                ) from error
            except BrokenExecutor as error:
                self._recover(error)
                self.submit(number, x)
            except Exception as error:  # For example, Dask gives up a task that kills its workers.
                return number, failed(error, time.perf_counter() - submit_time)
        return None

    def close(self) -> None:
        """Cancel the running evaluations. The user's executor is not shut down."""
        for future in self.running:
            future.cancel()
        self.cleanup.close()

    def _on_done(self, future: Future[Observation]) -> None:
        self._finished.append(future)
        self._any_finished.set()

    def _recover(self, error: BrokenExecutor) -> None:
        """Move the running evaluations of a broken process pool, or else raise `error`."""
        is_pool = isinstance(self._executor, ProcessPoolExecutor)
        if not (is_pool and isinstance(error, BrokenProcessPool)):
            raise error
        self._use_local_processes()
        lost, self.running = self.running, {}
        for number, x, _ in lost.values():
            self.submit(number, x)

    def _use_local_processes(self) -> None:
        from speciate.optimization.execution.process import LocalProcesses, pickle_setup

        initializer = _get_initializer(self._executor)
        setup = pickle_setup(self._objective, initializer, initializer_has_run=False)
        self._executor = LocalProcesses(self._capacity, setup, self._timeout)
        self._task = self._executor.evaluate
        self.cleanup.callback(self._executor.close)


class _OpaqueCall:
    """A task with its arguments hidden, so that Dask neither inspects them nor caches by them."""

    __name__ = "speciate"

    def __init__(self, task: Task, number: int, x: Point) -> None:
        self._call = partial(task, number, x)
        self._unique_token = uuid.uuid4().hex

    def __call__(self) -> Observation:
        return self._call()

    def __dask_tokenize__(self) -> str:
        return self._unique_token


def _make_task(executor: Executor, objective: Objective, timeout: float | None) -> Task:
    """Return the function to submit to the user's executor, which has no timeout of its own.

    A timeout is enforced by evaluating in a new thread (on a thread pool) or in a new process (on
    other executors). A task that leaves this process also carries the user's module-level values.
    """
    initializer = _get_initializer(executor)
    if isinstance(executor, ThreadPoolExecutor):
        if timeout is None:
            return objective.evaluate
        return partial(_evaluate_in_new_thread, objective, initializer, timeout)
    from speciate.optimization.execution.module_state import ModuleState
    from speciate.optimization.execution.process import evaluate_in_new_process, pickle_for

    task: Task = objective.evaluate
    if timeout is not None:
        try:
            pickled = pickle_for(executor, (objective, initializer))
        except ValueError:  # The initializer's arguments hold a queue, a lock or the like.
            pickled = pickle_for(executor, (objective, None))  # None: no initializer
        task = partial(evaluate_in_new_process, pickled, timeout)
    modules = ModuleState(objective, MAX_VALUE_BYTES)
    modules.mark_replaceable()  # A later run on the same pool may send other values.
    return partial(modules.restore_and_call, task)


def _get_initializer(executor: Any) -> Initializer | None:
    """Return an executor's initializer with its arguments bound. No public API gives it."""
    if hasattr(executor, "_create_worker_context"):  # a thread pool, from Python 3.14 on
        return executor._create_worker_context().initialize  # type: ignore[no-any-return]
    initializer = getattr(executor, "_initializer", None)
    return partial(initializer, *executor._initargs) if initializer else None


def _evaluate_in_new_thread(
    objective: Objective, initializer: Initializer | None, timeout: float, number: int, x: Point
) -> Observation:
    """Evaluate with a timeout. A thread cannot be killed, so one that times out is left running."""
    outcomes: list[Observation] = []
    is_initialized = threading.Event()

    def initialize_and_evaluate() -> None:
        try:
            if initializer is not None:  # The new thread lacks the pool's thread-local data.
                initializer()
            is_initialized.set()
            outcomes.append(objective.evaluate(number, x))
        except Exception as error:
            outcomes.append(failed(error, seconds=0.0))
            is_initialized.set()

    thread = threading.Thread(target=initialize_and_evaluate, daemon=True)
    thread.start()
    is_initialized.wait(timeout)  # The initializer and the evaluation each get the full timeout.
    thread.join(timeout)
    return outcomes[0] if outcomes else timed_out(timeout)


def _executor_size(executor: Executor) -> int:
    """Return an executor's number of workers, or the number of cores if it does not reveal that."""
    dask_client = getattr(executor, "_client", None)
    if hasattr(dask_client, "nthreads"):
        try:
            return dask_clusters.capacity(dask_client)
        except Exception:  # If the cluster is gone, the next submission reports that.
            return 1
    size = getattr(executor, "_max_workers", None) or getattr(executor, "num_workers", None)
    return size if isinstance(size, int) else _cpu_count()


def _cpu_count() -> int:
    from loky import cpu_count  # This respects CPU affinity and a container's limits.

    return int(cpu_count())
