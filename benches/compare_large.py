"""Clustering of large and unusual data beside scikit-learn, intelex and bkmeans.

python benches/compare_large.py [--data FOLDER] [PART ...]

The parts are suite, shapes, predict, k, growth and dask. Of these, suite and k need
the public data; see docs/benchmarks/clustering.md.
"""

import pickle
import threading
import time
from functools import partial

import numpy as np
import psutil
from kmeans_peers import (
    THREADS,
    Run,
    best_peer,
    bkmeans,
    gap,
    geometric_mean,
    load,
    measure,
    ours,
    run_parts,
    scikit_learn,
)
from scipy import sparse
from sklearn.preprocessing import normalize
from tables import row, seconds, table

from speciate import choose_k
from speciate.clustering.kmeans.problem import Problem

LARGE = {"skin": 25, "shuttle": 25, "birch3": 100, "pla85900": 1000, "intrusion": 50, "mnist": 100}
TOO_SLOW_FOR_BKMEANS = {"pla85900", "mnist"}


def against(run, peer):
    return (
        f"{run.seconds:.3f} s, {peer.seconds / run.seconds:.1f}x, {gap(run.inertia, peer.inertia)}"
    )


def suite(folder, seeds):
    table(
        "Set, k",
        "Peer (s)",
        "fast, against the peer",
        "normal, against the peer",
        "normal, against bkmeans",
        "Two threads against one: fast, normal",
    )
    speeds = []
    for name, k in LARGE.items():
        X = load(folder, name)
        peer = best_peer(X, k, 1 if name in TOO_SLOW_FOR_BKMEANS else seeds)
        fast, normal = (measure(ours(effort), X, k, seeds) for effort in ("fast", "normal"))
        alone = [
            measure(ours(effort, n_threads=1), X, k, seeds).seconds for effort in ("fast", "normal")
        ]
        breathing = (
            "not run"
            if name in TOO_SLOW_FOR_BKMEANS
            else against(normal, measure(bkmeans, X, k, 1)).split(" s, ")[1]
        )
        speeds.append(
            [
                peer.seconds / fast.seconds,
                peer.seconds / normal.seconds,
                alone[0] / fast.seconds,
                alone[1] / normal.seconds,
            ]
        )
        row(
            f"{name}, {k}",
            f"{peer.seconds:.2f}",
            against(fast, peer),
            against(normal, peer),
            breathing,
            "{:.2f}x, {:.2f}x".format(*speeds[-1][2:]),
        )
    means = [geometric_mean(column) for column in np.transpose(speeds)]
    row(
        "Geometric mean",
        "",
        f"{means[0]:.1f}x",
        f"{means[1]:.1f}x",
        "",
        "{:.2f}x, {:.2f}x".format(*means[2:]),
    )


def blobs(rng, n, d, k, spread, dtype="f8"):
    X = rng.standard_normal((n, d), dtype)
    centres = (spread * rng.normal(size=(k, d))).astype(dtype)
    for part in np.array_split(X, 1 + n // 100_000):
        part += centres[rng.integers(k, size=len(part))]
    return X


def documents(rng, n=20_000, length=60, vocabulary=30_000):
    words = rng.zipf(1.3, n * length) % vocabulary
    on_topic = (words + 997 * rng.integers(20, size=n).repeat(length)) % vocabulary
    words = np.where(rng.random(len(words)) < 0.3, on_topic, words).astype("i4")
    counts = sparse.csr_matrix((np.ones(len(words)), (np.arange(n).repeat(length), words)))
    return normalize(counts.log1p())


SHAPES = {
    "Uniform noise": (lambda rng: rng.random((150_000, 8)), 40),
    "Heavy tails": (lambda rng: rng.standard_t(1.5, (200_000, 5)), 30),
    "Unit-length embeddings": (lambda rng: normalize(blobs(rng, 30_000, 384, 300, 0.5, "f4")), 64),
    "Two clusters": (lambda rng: blobs(rng, 10**6, 12, 2, 0.5), 2),
    "Very many clusters": (lambda rng: rng.normal(size=(50_000, 2)), 5000),
    "Many clusters": (lambda rng: blobs(rng, 30_000, 32, 700, 1, "f4"), 500),
    "One column": (lambda rng: rng.lognormal(size=(500_000, 1)), 20),
    "Very wide": (lambda rng: blobs(rng, 4000, 3000, 30, 0.15, "f4"), 20),
    "Well separated": (lambda rng: blobs(rng, 300_000, 32, 10, 5), 10),
    "Sparse documents": (documents, 20),
}


def shapes(folder, seeds):
    table("Data", "Shape, k", "Peer (s)", "fast", "normal")
    for name, (make, k) in SHAPES.items():
        X = make(np.random.default_rng(7))
        peer = best_peer(X, k, 1 if k > 1000 else seeds)
        runs = (measure(ours(effort), X, k, seeds) for effort in ("fast", "normal"))
        row(
            name,
            "{:,} x {:,}, {:,}".format(*X.shape, k),
            f"{peer.seconds:.2f}",
            *(against(run, peer) for run in runs),
        )


def predict(folder, seeds):
    table("Columns, k, type", "`predict`, one row", "`predict`, a million", "`transform`, 200,000")
    for d, k, dtype in (2, 8, "f8"), (16, 100, "f8"), (64, 8, "f4"):
        X = np.random.default_rng(0).standard_normal((10**6, d), dtype)
        models = [contender(k, 0).fit(X[:3000]) for contender in (ours("fast"), scikit_learn(1))]
        cells = []
        for method, rows in ("predict", X[:1]), ("predict", X), ("transform", X[:200_000]):
            own, peer = (seconds(partial(getattr(m, method), rows)) for m in models)
            cells.append(f"{own * 1e3:.3g} ms, {peer / own:.1f}x")
        row(f"{d}, {k}, {X.dtype}", *cells)


def k(folder, seeds):
    table(
        "`choose_k`, 2 to 60",
        "Milliseconds",
        "Against separate fits",
        "Mean gap to them",
        "k found",
    )
    for name in "a3", "s4":
        X, ks, runs = load(folder, name), range(2, 61), []
        for seed in range(seeds):
            start = time.perf_counter()
            separate = [ours("normal")(k, seed).fit(X).inertia_ for k in ks]
            middle = time.perf_counter()
            choice = choose_k(X, ks, random_state=seed, n_threads=THREADS)
            took = time.perf_counter() - middle
            ratio = np.mean(
                np.divide([model.inertia_ for model in choice.models.values()], separate)
            )
            runs.append((took, (middle - start) / took, ratio, choice.best_k))
        took, speed, ratio, _ = np.median(runs, axis=0)
        row(
            name,
            f"{took * 1e3:.0f}",
            f"{speed:.1f}x",
            gap(ratio, 1),
            ", ".join(str(run[3]) for run in runs),
        )


def extra_memory(job):
    """The most that the resident memory rises by during `job`, sampled every 2 ms."""
    process, worker = psutil.Process(), threading.Thread(target=job)
    before = peak = process.memory_info().rss
    worker.start()
    while worker.is_alive():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)
    return peak - before


def growth(folder, seeds):
    X = blobs(np.random.default_rng(0), 10**7, 16, 100, 1.5, "f4")
    table(
        "16 columns, k=100",
        "1 million rows (s)",
        "10 million (s)",
        "Ratio",
        "Extra memory over the data's size",
    )
    for effort in "fast", "normal":
        memory = extra_memory(lambda effort=effort: ours(effort)(100, 0).fit(X))
        small, large = (measure(ours(effort), rows, 100, seeds).seconds for rows in (X[: 10**6], X))
        row(
            effort,
            f"{small:.2f}",
            f"{large:.2f}",
            f"{large / small:.1f}",
            f"{memory / X.nbytes:.2f}",
        )


def dask(folder, seeds):
    import dask.array as da
    from distributed import Client, LocalCluster

    X = blobs(np.random.default_rng(0), 4 * 10**6, 16, 150, 1.5, "f4")
    memory = measure(ours("normal"), X, 100, seeds)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=THREADS, **options) as cluster, Client(cluster) as client:
        chunks = client.scatter(np.split(X, 8))
        lazy = da.concatenate([da.from_delayed(chunk, (len(X) // 8, 16), "f4") for chunk in chunks])
        start = time.perf_counter()
        inertia = ours("normal", n_threads=None)(100, 0).fit(lazy).inertia_
        spread = Run(time.perf_counter() - start, inertia)
    problem = Problem.from_data(X[:1000], None, 100, None, THREADS)
    _, centres, totals = problem.assign(X[:100], with_means=True)
    totals = totals._replace(labels=[])
    table(
        "4 million x 16, k=100",
        "In memory (s)",
        "Dask (s)",
        "Gap",
        "Bytes to a worker, a pass",
        "Bytes from a chunk, a pass",
    )
    sizes = (f"{len(pickle.dumps(sent)):,}" for sent in (centres, totals))
    row(
        "8 chunks, 2 workers",
        f"{memory.seconds:.2f}",
        f"{spread.seconds:.2f}",
        gap(spread.inertia, memory.inertia),
        *sizes,
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        [suite, shapes, predict, k, growth, dask],
        seeds=3,
        need_data=[suite, k],
    )
