"""Clustering under size limits, beside k-means-constrained.

python benches/compare_sizes.py [--data FOLDER] [cases] [million]

docs/benchmarks/clustering.md says what FOLDER holds.
"""

import numpy as np
from joblib import parallel_config
from kmeans_peers import THREADS, gap, listed, load, measure, ours, run_parts
from tables import row, table


def k_means_constrained(k, seed):
    from k_means_constrained import KMeansConstrained

    return KMeansConstrained(k, random_state=seed, n_jobs=THREADS)


def limited(contender, limits):
    """The small fit that warms up has two clusters, and could not meet the limits."""
    return lambda k, seed: contender(k, seed).set_params(**(limits if k > 2 else {}))


def cases(folder, seeds):
    table("Set, k", "Sizes", "Peer (s)", "fast", "normal")
    for case in listed(folder / "sized.csv"):
        X, k = load(folder, case["dataset"]), int(case["k"])
        limits = {name: int(case[name]) for name in ("size_min", "size_max")}
        theirs = measure(limited(k_means_constrained, limits), X, k, 1)
        runs = (
            measure(limited(ours(effort), limits), X, k, seeds) for effort in ("fast", "normal")
        )
        row(
            f"{case['dataset']}, {k}",
            "{size_min:,} to {size_max:,}".format(**limits),
            f"{theirs.seconds:.2f}",
            *(
                f"{theirs.seconds / run.seconds:.0f}x, {gap(run.inertia, theirs.inertia)}"
                for run in runs
            ),
        )


def million(_folder, _seeds):
    rng = np.random.default_rng(0)
    X = 1.5 * rng.normal(size=(150, 8))[rng.integers(150, size=10**6)] + rng.normal(size=(10**6, 8))
    limits = {"size_min": 9_500, "size_max": 10_500}
    free, sized = (
        measure(each, X, 100, 1) for each in (ours("normal"), limited(ours("normal"), limits))
    )
    table("1,000,000 x 8, k=100", "Without limits (s)", "With (s)", "Gap")
    row(
        "9,500 to 10,500",
        f"{free.seconds:.2f}",
        f"{sized.seconds:.2f}",
        gap(sized.inertia, free.inertia),
    )


if __name__ == "__main__":
    with parallel_config(max_nbytes=None):  # The peer cannot read the arrays that joblib would map.
        run_parts(__doc__, [cases, million], seeds=3, need_data=[cases])
