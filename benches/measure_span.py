"""Work over span: the most that any number of cores could speed a fit up by.

python benches/measure_span.py [CASE ...]

Work is the time of a fit on one thread. The fit then runs as it would on very many, but one task at
a time. Its span is what is left if every parallel loop takes only as long as its longest task.
"""

import sys
from functools import partial
from timeit import timeit

import numpy as np
from compare_large import blobs, documents
from sklearn.preprocessing import normalize
from tables import row, table

from speciate import GeneticKMeans
from speciate._core.clustering import time_off_span

CASES = {
    "Embeddings": (lambda rng: normalize(blobs(rng, 60_000, 768, 3_000, 0.5, "f4")), 1024, {}),
    "Embeddings in float16, cosine": (
        lambda rng: blobs(rng, 200_000, 384, 3_000, 0.5, "f4").astype("f2"),
        1024,
        {"metric": "cosine"},
    ),
    "Blobs": (lambda rng: blobs(rng, 300_000, 128, 3_000, 0.8, "f4"), 1024, {}),
    "Sparse documents": (lambda rng: documents(rng, 100_000), 200, {}),
    "Many rows": (lambda rng: blobs(rng, 10**7, 16, 100, 1.5, "f4"), 100, {}),
    "A million rows": (lambda rng: blobs(rng, 10**6, 16, 150, 1.5), 100, {}),
    "Many clusters": (lambda rng: blobs(rng, 100_000, 32, 700, 1, "f4"), 500, {}),
    "Very many clusters": (lambda rng: rng.normal(size=(100_000, 2)), 5_000, {}),
    "Size limits": (lambda rng: blobs(rng, 200_000, 8, 150, 1.5), 50, {"size_max": 4_200}),
}


def main():
    table("Data", "Shape, k", "Work (s)", "Span (s)", "Work over span")
    for name in sys.argv[1:] or CASES:
        make, k, options = CASES[name]
        X = make(np.random.default_rng(7))
        model = GeneticKMeans(k, random_state=0, n_threads=1, **options)
        work = timeit(partial(model.fit, X), number=1)
        time_off_span(True)
        span = timeit(partial(model.fit, X), number=1) - time_off_span(False)
        shape = "{:,} x {:,}, {:,}".format(*X.shape, k)
        row(name, shape, f"{work:.2f}", f"{span:.3f}", f"{work / span:.0f}")


if __name__ == "__main__":
    main()
