"""Threads, forks, signals and memory."""

import os
import sys
import threading

import numpy as np
import pytest

from speciate import GeneticKMeans

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


@pytest.mark.parametrize(
    ("n", "d", "k"), [(3000, 2, 50), (9000, 40, 60), (100_000, 5, 20), (3000, 900, 60)]
)
def test_one_seed_gives_the_same_bits_at_any_thread_count(n, d, k, blobs):
    X = blobs(n, d, spread=1)
    first, *others = (
        GeneticKMeans(k, effort="fast", random_state=3, n_threads=threads).fit(X)
        for threads in (1, 2, 5)
    )
    for other in others:
        assert other.inertia_ == first.inertia_
        np.testing.assert_array_equal(other.cluster_centers_, first.cluster_centers_)


@on_linux
def test_fit_fork_and_fit_again(run_python):
    assert "equal" in run_python("""
        import os, signal, numpy as np
        from speciate.clustering.search.fit import find_clusters
        X = np.random.default_rng(0).random((50_000, 8))
        fit = lambda: find_clusters(X, 20, effort="fast", random_state=0, n_threads=2).inertia_
        before = fit()
        if os.fork() == 0:
            signal.alarm(100)
            print("equal" if fit() == before else "different", flush=True)
            os._exit(0)
        os.wait()
    """)


@on_linux
@pytest.mark.parametrize("limit", ["1", "affinity"])
def test_the_default_thread_count_honours_limits(limit, run_python):
    script = f"""
        import glob, os, numpy as np
        from speciate.clustering.search.fit import find_clusters
        if {limit == "affinity"}:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        find_clusters(np.random.default_rng(0).random((50_000, 8)), 20, effort="fast")
        print(sum("speciate" in open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
    """
    assert (
        run_python(script, env=os.environ | {"OMP_NUM_THREADS": "1" if limit == "1" else "8"})
        == "1"
    )


@on_linux
def test_ctrl_c_reaches_into_one_long_step(run_python):
    # The one call would take many minutes, so only a cancelled kernel ends before the time-out.
    assert "interrupted" in run_python("""
        import signal, numpy as np
        from speciate._core.clustering import Population
        X = np.random.default_rng(0).random((5000, 8))
        population = Population(X, None, np.ones(8), (20, 2, 0, None, None, 2))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            population.breed(10**14, None)
        except KeyboardInterrupt:
            print("interrupted")
    """)


def test_other_python_threads_run_during_a_kernel(blobs):
    X = blobs(200_000, 16)
    model = GeneticKMeans(500, effort="fast").fit(X[:1000])
    events, go = [], threading.Event()
    other = threading.Thread(target=lambda: go.wait() and events.append("other"))
    other.start()
    interval = sys.getswitchinterval()
    # With no forced switches, the other thread gets its turn only if the kernel lets go.
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(100):
            if not events:
                model.predict(X)
        events.append("main")
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert events == ["other", "main"]


CAPPED = """
    import resource, numpy as np
    from speciate.clustering.search.fit import find_clusters
    find_clusters(np.random.default_rng(0).random((20_000, 2)), 9, effort="fast", n_threads=2)
    X = {rows}
    used = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmData" in line)
    resource.setrlimit(resource.RLIMIT_DATA, (used * 1024 + 150 * 2**20,) * 2)
    print(len(set(find_clusters(X, {k}, effort="fast", random_state=0, n_threads=2).labels_)))
"""


@on_linux
def test_large_k_holds_no_table_of_rows_by_centres(run_python):
    # Such a table would take 1.2 GB in float32.
    rows = "np.random.default_rng(0).random((50_000, 2))"
    assert run_python(CAPPED.format(rows=rows, k=6000)) == "6000"


@on_linux
@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_mapped_file_larger_than_the_memory_allowed(dtype, run_python, tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (1_000_000, 64))
    mapped[:, 0] = np.arange(len(mapped)) % 7
    mapped.flush()
    rows = f"np.load({str(tmp_path / 'rows.npy')!r}, mmap_mode='r')"
    assert run_python(CAPPED.format(rows=rows, k=7)) == "7"
