"""Clustering of embeddings beside SuperKMeans, and of sparse text beside scikit-learn.

python benches/compare_vectors.py [--data FOLDER] [embeddings] [text]

docs/benchmarks/vectors.md says what FOLDER holds.
"""

import time

import numpy as np
from kmeans_peers import THREADS, Run, error_of, gap, listed, measure, ours, run_parts, scikit_learn
from sklearn.feature_extraction.text import TfidfVectorizer
from tables import PAUSE, row, table

EMBEDDINGS = {"banking77": 256, "minilm": 256, "gpt2": 1024, "multilingual": 2048}


def superkmeans(X, k, seeds, hierarchical):
    from superkmeans import SuperKMeans

    runs = []
    time.sleep(PAUSE)
    for seed in range(seeds):
        start = time.perf_counter()
        options = {"hierarchical": hierarchical, "sampling_fraction": 1.0, "n_threads": THREADS}
        model = SuperKMeans(k, X.shape[1], seed=seed, **options)
        centres = model.train(X)
        labels = model.assign_training_points(X, centres)
        runs.append((time.perf_counter() - start, error_of(X, centres, labels)))
    return Run(*np.median(runs, axis=0))


def against(run, peer):
    return f"{peer.seconds / run.seconds:.1f}x, {gap(run.inertia, peer.inertia)}"


def embedding_sets(folder):
    for name, k in EMBEDDINGS.items() if folder else ():
        yield name, np.load(folder / f"{name}.npy").astype("f4"), k
    rng = np.random.default_rng(0)
    X = 0.8 * rng.standard_normal((3_000, 128), "f4")[rng.integers(3_000, size=300_000)]
    yield "blobs", X + rng.standard_normal(X.shape, "f4"), 1024


def embeddings(folder, seeds):
    table(
        "Set", "Shape, k", "Flat (s)", "fast", "normal", "Hierarchical (s)", "With that `max_time`"
    )
    for name, X, k in embedding_sets(folder):
        runs = seeds if len(X) < 100_000 else 1
        flat, levels = (superkmeans(X, k, runs, each) for each in (False, True))
        row(
            name,
            f"{len(X):,} x {X.shape[1]}, {k:,}",
            f"{flat.seconds:.2f}",
            *(against(measure(ours(effort), X, k, runs), flat) for effort in ("fast", "normal")),
            f"{levels.seconds:.2f}",
            against(measure(ours("normal", max_time=levels.seconds), X, k, runs), levels),
        )


def text(folder, seeds):
    texts = [each["text"] for each in listed(folder / "banking77.csv")]
    X = TfidfVectorizer().fit_transform(texts)
    table("k", "scikit-learn (s)", "fast", "normal", "normal, against the matrix made dense")
    for k in (20, 77, 500, 1_000):
        peer = measure(scikit_learn(1), X, k, seeds)
        fast, normal = (measure(ours(effort), X, k, seeds) for effort in ("fast", "normal"))
        dense = measure(ours("normal"), X.toarray(), k, 1)
        cells = against(fast, peer), against(normal, peer), gap(normal.inertia, dense.inertia)
        row(f"{k:,}", f"{peer.seconds:.2f}", *cells)


if __name__ == "__main__":
    run_parts(__doc__, [embeddings, text], seeds=3, need_data=[text])
