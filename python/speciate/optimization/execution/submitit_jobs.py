"""Running each evaluation as one job of a submitit executor, which sends it to SLURM."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError

import submitit

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.goal.observation import Observation

FILE_POLL_SECONDS = 0.5  # How often to look for a job's result file.
SCHEDULER_POLL_SECONDS = 30.0  # The least time between questions to SLURM, which all users share.


class SubmititJobs:
    """Submits jobs, and returns a `Future` for each. submitit's own `Job` can only be polled."""

    def __init__(self, executor: submitit.Executor) -> None:
        for name in ("nodes", "tasks_per_node", "ntasks_per_node"):
            if (executor.parameters.get(name) or 1) > 1:
                raise ValueError(
                    f"The submitit executor passed as workers has {name}="
                    f"{executor.parameters[name]}, so each job would run its evaluation several "
                    f"times. Set {name}=1, and ask for more cores with cpus_per_task."
                )
        if executor._delayed_batch is not None:
            raise ValueError(
                "The submitit executor passed as workers is inside executor.batch(), which holds "
                "its jobs back. Start the optimisation outside that block."
            )
        self._executor = executor
        self._next_query = time.monotonic() + SCHEDULER_POLL_SECONDS
        self._lock = threading.Lock()

    def submit(self, task: Callable[[], Observation]) -> Future[Observation]:
        """Submit one job. Cancelling the returned future cancels the job."""
        job = self._executor.submit(task)
        future: Future[Observation] = Future()

        def cancel_job(future: Future[Observation]) -> None:
            if future.cancelled():
                job.cancel(check=False)

        future.add_done_callback(cancel_job)
        # Each job has a thread, because submitit waits 15 s for the result of a job that has died.
        threading.Thread(target=self._watch, args=(job, future), daemon=True).start()
        return future

    def _watch(self, job: submitit.Job[Observation], future: Future[Observation]) -> None:
        with contextlib.suppress(InvalidStateError):  # The future may be cancelled at any time.
            try:
                while not self._has_ended(job):
                    time.sleep(FILE_POLL_SECONDS)
                    if future.cancelled():
                        return
                future.set_result(_read_result(job))
            except Exception as error:
                future.set_exception(error)

    def _has_ended(self, job: submitit.Job[Observation]) -> bool:
        """Look for the job's result. SLURM is needed only to learn of a job that died without."""
        with self._lock:
            if not isinstance(job, submitit.SlurmJob):
                return job.done()
            if time.monotonic() >= self._next_query:
                self._next_query = time.monotonic() + SCHEDULER_POLL_SECONDS
                return job.done()  # One call of sacct updates the cached states of all jobs.
        return job.paths.result_pickle.exists() or job.watcher.is_done(job.job_id, mode="cache")


def _read_result(job: submitit.Job[Observation]) -> Observation:
    """Return the outcome of a job that has ended, or raise an `EvaluationError` if it has none."""
    try:
        outcome = job.result()
    except submitit.core.utils.UncompletedJobError:  # Its text is the job's whole log.
        cause = f"The job {job.job_id} ended without a result, in the state {job.state}"
        if log := (job.stderr() or "").strip():
            cause += f": {log.splitlines()[-1][-300:]}"  # at most 300 characters
        raise EvaluationError(f"{cause} (see {job.paths.stderr}).") from None
    if outcome.failure and outcome.failure.startswith("SystemExit"):
        # submitit exits from a job that SLURM pre-empts, after putting it back in the queue. The
        # evaluation has failed by then, so nothing would read the second result.
        job.cancel(check=False)
    return outcome
