"""submitit and dask-jobqueue, on their local back ends and on imitations of SLURM's commands."""

import os
import re
import signal
import sys
import threading
from pathlib import Path

import pytest

from speciate import minimize

submitit = pytest.importorskip("submitit")
INTERRUPT_HANDLER = signal.getsignal(signal.SIGINT)
dask_jobqueue = pytest.importorskip("dask_jobqueue.local")
signal.signal(signal.SIGINT, INTERRUPT_HANDLER)  # Importing dask-jobqueue replaces it.
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the back ends need POSIX")

MANUAL = (Path(__file__).parents[2] / "docs" / "running.md").read_text("utf-8")
BOX = [(-1, 1)]
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a shell script on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


def recipe(language, word):
    """Return a recipe of the manual. `test_docs` skips those marked python3, which need SLURM."""
    blocks = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    (block,) = [block for block in blocks if word in block]
    return block


def run_recipe(code, **names):
    names |= {"minimize": minimize, "simulate": lambda x: float(os.getpid()), "bounds": BOX}
    exec(code.replace("max_evals=200", "max_evals=2"), names)
    result = names["result"]
    assert (result.nfev, result.nfail) == (2, 0)
    assert result.fun != os.getpid()


def test_the_submitit_recipe():
    run_recipe(recipe("python3", "submitit").replace('cluster="slurm"', 'cluster="local"'))


def test_the_dask_jobqueue_recipe():
    def local_cluster(**options):
        return dask_jobqueue.LocalCluster(**options, scheduler_options=ON_LOOPBACK, nanny=False)

    code = recipe("python3", "SLURMCluster").replace("from dask_jobqueue import SLURMCluster", "")
    run_recipe(code.replace("maximum_jobs=20", "maximum_jobs=1"), SLURMCluster=local_cluster)


def test_the_srun_recipe(install, speciate):
    install("srun", 'shift 2; exec "$@"')
    install("python3", f'exec "{sys.executable}" -S "$@"')
    Path("simulate.py").write_text("import sys; print(sys.argv[1])")
    Path("fit.toml").write_text(recipe("toml", "srun") + "[parameters]\nrate = [1, 2]")
    result = speciate("minimize", "fit.toml", "--max-evals", 1, "--json").json
    assert result["fun"] == result["x"]["rate"]


def test_a_job_queue_without_jobs_is_refused():
    cluster = dask_jobqueue.LocalCluster(cores=1, memory="1GB", scheduler_options=ON_LOOPBACK)
    with cluster, cluster.get_client() as client:
        for workers in cluster, client:
            with pytest.raises(ValueError, match=r"cluster\.scale"):
                minimize(sum, BOX, 2, workers=workers)


@pytest.fixture
def slurm(install, monkeypatch):
    """A SLURM executor whose jobs are numbered from 1, and never start."""
    install("srun", "")
    install("sbatch", "echo >> submitted; echo Submitted batch job $(grep -c '' submitted)")
    install("sacct", r"echo >> queries; printf 'JobID|State\n1|OUT_OF_MEMORY\n2|PENDING\n'")
    install("scancel", 'echo "$1" >> cancelled')
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)
    monkeypatch.setattr(submitit.SlurmJob, "watcher", type(submitit.SlurmJob.watcher)())
    return submitit.AutoExecutor("jobs", cluster="slurm")


def test_a_killed_job_fails_and_the_others_are_cancelled_on_exit(slurm, monkeypatch):
    monkeypatch.setattr("speciate.optimization.execution.submitit_jobs.SCHEDULER_POLL_SECONDS", 0)
    failures = []

    def interrupt(result):
        failures.append(result.failure)
        raise KeyboardInterrupt

    result = minimize(sum, BOX, 2, "plain", workers=slurm, max_pending=2, callback=interrupt)
    assert (result.stop_reason, result.nfail) == ("interrupted", 1)
    assert "The job 1 ended without a result, in the state OUT_OF_MEMORY" in failures[0]
    assert Path("cancelled").read_text().split() == ["2"]


def test_results_arrive_without_a_question_to_the_scheduler(slurm, monkeypatch):
    monkeypatch.setattr("speciate.optimization.execution.submitit_jobs.SCHEDULER_POLL_SECONDS", 1e9)
    submit = slurm.submit

    def submit_and_finish_later(task):
        job = submit(task)

        def finish():
            with submitit.core.utils.temporary_save_path(job.paths.result_pickle) as path:
                submitit.core.utils.cloudpickle_dump(("success", task()), path)

        threading.Timer(0.1, finish).start()
        return job

    def pre_empted_at_one(x):
        return sys.exit(-1) if x[0] == 1 else 0.0

    monkeypatch.setattr(slurm, "submit", submit_and_finish_later)
    result = minimize(pre_empted_at_one, BOX, 2, x0=[1], workers=slurm, max_pending=1)
    assert (result.nfev, result.nfail) == (2, 1)
    assert Path("cancelled").read_text().split() == ["1"]
    assert not Path("queries").exists()


def test_workers_that_cannot_work_are_refused_before_any_submission(slurm):
    class Queue:
        def submit(self, task):
            pytest.fail("A task was submitted.")

    with pytest.raises(ValueError, match="workers must be an integer, a concurrent"):
        minimize(sum, BOX, 2, workers=Queue(), max_pending=2)
    with pytest.raises(ValueError, match="max_pending=20"):
        minimize(sum, BOX, 2, workers=slurm)
    with pytest.raises(ValueError, match="batch"), slurm.batch():
        minimize(sum, BOX, 2, workers=slurm, max_pending=2)
    slurm.update_parameters(tasks_per_node=4)
    with pytest.raises(ValueError, match="tasks_per_node=4"):
        minimize(sum, BOX, 2, workers=slurm, max_pending=2)
    assert not Path("submitted").exists()
