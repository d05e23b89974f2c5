"""Running evaluations on a Dask cluster, including one that dask-jobqueue starts through SLURM."""

import math
from concurrent.futures import Executor
from contextlib import ExitStack
from typing import Any


def connect(client_or_cluster: Any, cleanup: ExitStack) -> Executor:
    """Return an executor for a Dask client or cluster. A new client is added to `cleanup`."""
    from distributed import Client

    if client_or_cluster.asynchronous:
        raise ValueError(
            "workers is an asynchronous Dask client or cluster, but the optimisation must wait "
            "for results. Create it without asynchronous=True."
        )
    client: Any = client_or_cluster
    if not isinstance(client_or_cluster, Client):
        client = Client(client_or_cluster, set_as_default=False)  # type: ignore[no-untyped-call]
        cleanup.callback(client.close)
    cluster = client.cluster
    is_job_queue = hasattr(cluster, "job_script")  # as on every cluster of dask-jobqueue
    if is_job_queue and not (cluster.worker_spec or _adaptive(cluster) or client.nthreads()):
        raise ValueError(
            "The cluster passed as workers has requested no jobs, so no evaluation would start. "
            "First call cluster.scale(jobs=4) or cluster.adapt(maximum_jobs=4)."
        )
    executor: Executor = client.get_executor()
    return executor


def capacity(client: Any) -> int:
    """Return how many tasks to give a Dask cluster at once: normally one per thread."""
    threads_per_worker = list(client.nthreads().values()) or [1]  # Assume 1 until a worker is up.
    n_threads = sum(threads_per_worker)
    adaptive = _adaptive(client.cluster)
    if adaptive is None:
        return int(n_threads)
    # An adaptive cluster grows only while tasks are queued, so it gets up to twice as many.
    max_threads = max(threads_per_worker) * (adaptive.maximum or math.inf)
    return int(max(n_threads, min(2 * n_threads, max_threads)))


def _adaptive(cluster: object) -> Any:
    """Return the object that scales a cluster automatically, or None if there is none."""
    adaptive = getattr(cluster, "_adaptive", None)
    if adaptive is None or adaptive.periodic_callback is None:
        return None
    return adaptive
