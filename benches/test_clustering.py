import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from speciate import GeneticKMeans, choose_k

pytestmark = pytest.mark.benchmark(max_time=0.3, min_rounds=3)


def blobs(n, d):
    return make_blobs(n, d, centers=40, cluster_std=2, random_state=0)[0]


@pytest.mark.parametrize("effort", ["fast", "normal", "thorough"])
@pytest.mark.parametrize(("n", "d"), [(300, 4), (5000, 2), (100_000, 16), (5000, 1000)])
def test_fit(benchmark, n, d, effort):
    model = benchmark(GeneticKMeans(30, effort=effort, random_state=0).fit, blobs(n, d))
    benchmark.extra_info["inertia"] = model.inertia_
    assert len(np.unique(model.labels_)) == 30


def test_fit_sparse(benchmark):
    X = sparse.random_array((20_000, 5000), density=0.005, format="csr", rng=0)
    assert benchmark(GeneticKMeans(10, effort="fast", random_state=0).fit, X).labels_.max() == 9


@pytest.mark.parametrize("method", ["predict", "transform"])
@pytest.mark.parametrize("n", [1, 200_000])
def test_apply(benchmark, method, n):
    model = GeneticKMeans(30, random_state=0).fit(blobs(1000, 16))
    assert len(benchmark(getattr(model, method), blobs(n, 16))) == n


def test_choose_k(benchmark):
    assert benchmark(choose_k, blobs(5000, 16), range(2, 61), random_state=0).best_k == 40
