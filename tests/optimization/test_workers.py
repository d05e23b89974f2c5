import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

from speciate import minimize

BOX = [(-5, 5), (-5, 5)]
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and sleep(1)")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


@posix
def test_a_crash_or_a_hang_costs_one_evaluation_and_leaves_no_process(tmp_path):
    def simulate(x):
        if x[0] > 4.9 or x[0] < -4.9:
            child = subprocess.Popen(["sleep", "100"], start_new_session=True)
            (tmp_path / str(child.pid)).touch()
            orphan = ["sh", "-c", "sleep 100 & touch $!"]
            subprocess.run(orphan, cwd=tmp_path, start_new_session=True, check=True)
            child.wait() if x[0] > 0 else os.kill(os.getpid(), signal.SIGKILL)
        return float(x @ x)

    for start, cause in [(5, "timed out after 0.5 s"), (-5, "crashed with SIGKILL")]:
        result = minimize(simulate, BOX, 12, "plain", [start, 0], rng=0, workers=2, timeout=0.5)
        failed = [text for text in result.history["failure"] if text]
        assert (result.nfev, len(failed)) == (12, 1)
        assert cause in failed[0]
    children = [path.name for path in tmp_path.iterdir()]
    assert len(children) == 4
    eventually(lambda: all(map(has_ended, children)))


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("size", [1, 3])
def test_a_crash_in_the_users_process_pool_costs_only_its_own_point(size, tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(CRASHING)
    monkeypatch.syspath_prepend(tmp_path)
    from crashing import crash_on_the_right, set_offset

    setup = {"initializer": set_offset, "initargs": (7,)}
    with ProcessPoolExecutor(size, multiprocessing.get_context("fork"), **setup) as pool:
        result = minimize(crash_on_the_right, BOX, 25, "plain", [5, 0], rng=0, workers=pool)
    x, failures = result.history["x"], result.history["failure"]
    assert (result.nfev, result.stop_reason) == (25, "max_evals")
    assert ["crashed" in (cause or "") for cause in failures] == (x[:, 0] > 2).tolist()
    assert (result.history["value"] == 7 + x[:, 1])[x[:, 0] <= 2].all()
    assert 1 < result.nfail < 25


CRASHING = """
import os, time
def set_offset(value):
    global OFFSET
    OFFSET = value
def crash_on_the_right(x):
    time.sleep(0.01)
    return os._exit(1) if x[0] > 2 else OFFSET + x[1]
"""


def test_the_users_error_comes_back_from_a_process_with_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        minimize(lambda x: 1 // 0, BOX, 3, timeout=1e30)
    assert "in <lambda>" in str(caught.value.__cause__)


def test_an_objective_that_cannot_be_pickled_is_rejected():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent to a worker"):
        minimize(lambda x: lock.locked(), BOX, workers=2)


@pytest.mark.parametrize("method", ["adaptive", "similarity", "plain"])
def test_the_slowest_evaluation_holds_up_no_other(method):
    calls, others_done = itertools.count(), threading.Event()

    def simulate(x):
        if next(calls) == 1:
            return 1000 + others_done.wait(20)
        return float(x @ x)

    with ThreadPoolExecutor(3) as threads:
        result = minimize(
            simulate,
            BOX,
            70,
            method,
            rng=0,
            workers=threads,
            callback=lambda state: state.nfev == 69 and others_done.set(),
        )
    assert (result.nfev, result.nfail, result.history["value"][-1]) == (70, 0, 1001)


@pytest.mark.parametrize(("max_pending", "width"), [(None, 4), (2, 2)])
def test_an_executor_is_filled_and_not_shut_down(max_pending, width):
    together, threads_used = threading.Barrier(width, timeout=20), set()

    def simulate(x):
        threads_used.add(threading.get_ident())
        return together.wait() + x[0]

    with ThreadPoolExecutor(4) as threads:
        result = minimize(simulate, BOX, 12, workers=threads, max_pending=max_pending)
        assert (result.nfail, threads.submit(int).result()) == (0, 0)
    assert len(threads_used) >= width


def test_fast_failures_wait_for_a_slow_success():
    all_failed = threading.Event()
    with ThreadPoolExecutor(2) as threads:
        result = minimize(
            lambda x: all_failed.wait(20) if x[0] == 1 else 1 / 0,
            BOX,
            25,
            "plain",
            x0=[1, 1],
            workers=threads,
            callback=lambda state: state.nfail == 15 and all_failed.set(),
        )
    assert (result.nfev, result.fun) == (25, 1)


def test_a_hung_thread_is_left_behind():
    release = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        result = minimize(
            lambda x: release.wait() if x[0] == 1 else 0,
            BOX,
            5,
            x0=[1, 1],
            workers=thread,
            timeout=0.2,
        )
    release.set()
    assert result.history["failure"] == ["timed out after 0.2 s", *[None] * 4]


def test_a_lost_executor_ends_the_run_with_its_results():
    threads = ThreadPoolExecutor(1)
    result = minimize(
        sum, BOX, workers=threads, callback=lambda s: s.nfev == 4 and threads.shutdown()
    )
    assert (result.nfev, result.stop_reason, result.success) == (4, "workers_lost", False)


@posix
@pytest.mark.parametrize("ending", [signal.SIGINT, 9])
def test_ending_the_run_ends_its_simulators_and_records_no_failure(tmp_path, ending):
    script = """
import signal, subprocess, speciate
signal.signal(signal.SIGINT, signal.default_int_handler)
def simulate(x):
    if x[0] != 1:
        subprocess.run(["sh", "-c", "sleep 100 & touch $!.pid"], start_new_session=True)
        signal.pause()
    return 7.0
result = speciate.minimize(simulate, [(0, 2)], x0=[1], workers=2, journal="journal")
print(result.fun, result.nfev, result.stop_reason)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, start_new_session=True, **pipes
    ) as run:
        try:
            eventually(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        finally:
            os.killpg(run.pid, ending)
        assert run.communicate()[0] == (b"" if ending == 9 else b"7.0 1 interrupted\n")
    eventually(lambda: all(has_ended(path.stem) for path in tmp_path.glob("*.pid")))
    assert '"failure"' not in (tmp_path / "journal").read_text()


def test_a_dask_cluster_that_loses_a_worker_or_hangs(tmp_path):
    distributed = pytest.importorskip("distributed")

    def simulate(x):
        if len(list(tmp_path.iterdir())) >= 10:
            with contextlib.suppress(FileExistsError):
                (tmp_path / "lost").touch(exist_ok=False)
                os._exit(1)
        (tmp_path / f"{os.getpid()} {x.tolist()}").touch(exist_ok=False)
        return float(x @ x)

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        result = minimize(simulate, BOX, 40, rng=0, workers=client.get_executor())
        hung = minimize(
            lambda x: time.sleep(100 * (x[0] == 1)) or 0,
            BOX,
            2,
            x0=[1, 1],
            workers=client,
            timeout=0.5,
        )
    assert (result.nfev, result.nfail) == (40, 0)
    assert (tmp_path / "lost").exists()
    assert len({path.name.split()[0] for path in tmp_path.glob("* *")}) >= 2
    assert set(hung.history["failure"]) == {None, "timed out after 0.5 s"}


def test_an_adaptive_dask_cluster_grows():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        cluster.adapt(minimum=1, maximum=3, interval="20ms", target_duration="10ms")
        result = minimize(
            lambda x: time.sleep(0.1) or x[0],
            BOX,
            300,
            "plain",
            workers=client,
            callback=lambda _: len(client.nthreads()) == 3,
        )
    assert result.stop_reason == "callback"


def test_data_that_the_objective_keeps_is_loaded_once(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "1e6")
    kept = []

    def simulate(x):
        if not kept:
            kept.append(b"x" * 20_000_000)
            time.sleep(1.1)  # loky checks the memory use once a second.
        return os.getpid()

    result = minimize(simulate, BOX, 3, timeout=60)
    assert (result.nfail, len(set(result.history["value"]))) == (0, 1)
