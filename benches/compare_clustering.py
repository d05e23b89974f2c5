"""Clustering beside scikit-learn, scikit-learn-intelex, bkmeans, PyGAD and SciPy, in one run.

python benches/compare_clustering.py [--data FOLDER] [suite] [optima] [operators]

The folder holds suite.csv, optima.csv and a NAME.npz for each set; see
docs/benchmarks/clustering.md. Without it the cases are generated, and gaps are to the best found.
"""

import compare_operators
import numpy as np
from kmeans_peers import (
    bkmeans,
    gap,
    geometric_mean,
    intelex,
    listed,
    load,
    measure,
    ours,
    run_parts,
    scikit_learn,
)
from sklearn.datasets import make_blobs
from tables import row, table


def cases(folder):
    if folder is None:
        for n, d, k in (500, 6, 20), (5000, 2, 100), (3000, 20, 30), (20_000, 10, 40):
            X = make_blobs(n, d, centers=3 * k, cluster_std=2, random_state=0)[0]
            yield f"{n:,} x {d}, k={k}", X, k, None
        return
    for case in listed(folder / "suite.csv"):
        name, k = case["dataset"], int(case["k"])
        yield f"{name}, k={k}", load(folder, name), k, float(case["hg_means"])


def suite(folder, seeds):
    contenders = {effort: ours(effort) for effort in ("fast", "normal", "thorough")} | {
        "scikit-learn, 1": scikit_learn(1),
        "intelex, 1": intelex(1),
        "scikit-learn, 10": scikit_learn(10),
        "intelex, 10": intelex(10),
        "bkmeans": bkmeans,
    }
    table("Milliseconds, gap", *contenders)
    times, ratios = [], []
    for name, X, k, reference in cases(folder):
        runs = [measure(contender, X, k, seeds) for contender in contenders.values()]
        reference = reference or min(run.inertia for run in runs)
        times.append([run.seconds for run in runs])
        ratios.append([run.inertia / reference for run in runs])
        row(name, *(f"{run.seconds * 1e3:,.1f}, {gap(run.inertia, reference)}" for run in runs))

    times, ratios = np.array(times), np.array(ratios)
    one_run, ten_runs = times[:, 3:5].min(axis=1), times[:, 5:7].min(axis=1)
    table(
        "Summary", "Milliseconds", "Speed against 1 run", "Against 10 runs", "Mean gap", "Worst gap"
    )
    for name, own, gaps in zip(contenders, times.T, ratios.T, strict=True):
        speeds = (f"{geometric_mean(peer / own):.2f}x" for peer in (one_run, ten_runs))
        row(
            name,
            f"{geometric_mean(own) * 1e3:.1f}",
            *speeds,
            gap(gaps.mean(), 1),
            gap(gaps.max(), 1),
        )


def optima(folder, seeds):
    contenders = {effort: ours(effort) for effort in ("fast", "normal", "thorough")}
    contenders["scikit-learn, 10"] = scikit_learn(10)
    known = [
        (load(folder, case["dataset"]), int(case["k"]), float(case["optimum"]))
        for case in listed(folder / "optima.csv")
    ]
    table("Contender", f"Runs at the proven optimum, of {len(known) * seeds}")
    for name, contender in contenders.items():
        hits = [
            contender(k, seed).fit(X).inertia_ <= optimum * (1 + 1e-4)
            for X, k, optimum in known
            for seed in range(seeds)
        ]
        row(name, f"{np.mean(hits):.1%}")


def operators(folder, seeds):
    compare_operators.classic()
    compare_operators.fitness()


if __name__ == "__main__":
    run_parts(__doc__, [suite, optima, operators], seeds=5, need_data=[optima])
