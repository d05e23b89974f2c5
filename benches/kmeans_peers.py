"""The k-means contenders, all on two threads, and the public data sets."""

import argparse
import csv
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from tables import PAUSE
from threadpoolctl import threadpool_limits

from speciate import GeneticKMeans

THREADS = 2


class Run(NamedTuple):
    seconds: float
    inertia: float


def ours(effort, **options):
    options = {"effort": effort, "n_threads": THREADS} | options
    return lambda k, seed: GeneticKMeans(k, random_state=seed, **options)


def scikit_learn(n_init):
    return lambda k, seed: KMeans(k, n_init=n_init, random_state=seed)


def intelex(n_init):
    from sklearnex.cluster import KMeans

    return lambda k, seed: KMeans(k, n_init=n_init, random_state=seed, n_jobs=THREADS)


def bkmeans(k, seed):
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=seed)


def measure(contender, X, k, seeds):
    """The median time of a whole fit and the median inertia, after a small fit to warm up."""
    runs = []
    with threadpool_limits(THREADS):
        time.sleep(PAUSE)
        contender(2, 0).fit(X[:200])
        for seed in range(seeds):
            model, start = contender(k, seed), time.perf_counter()
            model.fit(X)
            seconds = time.perf_counter() - start
            runs.append((seconds, error_of(X, model.cluster_centers_, model.labels_)))
    return Run(*np.median(runs, axis=0))


def error_of(X, centres, labels):
    """The sum of squares in float64, whatever a contender claims for it."""
    centres, labels = np.asarray(centres, float), np.asarray(labels)
    if sparse.issparse(X):
        X = X.tocoo()
        own = X.data @ (X.data - 2 * centres[labels[X.row], X.col])
        return own + (centres**2).sum(axis=1)[labels].sum()
    parts = [slice(start, start + 2**12) for start in range(0, len(labels), 2**12)]
    return sum(((np.asarray(X[rows]) - centres[labels[rows]]) ** 2).sum() for rows in parts)


def best_peer(X, k, seeds):
    """The better of single runs of scikit-learn and intelex, for time and inertia separately."""
    runs = [measure(peer(1), X, k, seeds) for peer in (scikit_learn, intelex)]
    return Run(*np.min(runs, axis=0))


def load(folder, name):
    return np.load(folder / f"{name}.npz")["X"].astype("f4" if name == "mnist" else "f8")


def listed(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def gap(inertia, reference):
    return f"{inertia / reference - 1:+.2%}"


def run_parts(description, parts, seeds, need_data):
    """Call the parts that the command line names, or all, with its folder and seeds."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=seeds)
    arguments = parser.parse_args()
    for name in arguments.parts or by_name:
        if arguments.data or by_name[name] not in need_data:
            by_name[name](arguments.data, arguments.seeds)
