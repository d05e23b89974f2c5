"""The search for wide rows, and labelling through 16-bit matrix products."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from speciate import GeneticKMeans, choose_k


def embeddings(n, d, seed=0, dtype=np.float32):
    """Topics of uneven sizes that overlap, with a few strong directions."""
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(300, d))[np.minimum(rng.geometric(0.01, n), 299)]
    return ((0.6 * topics + rng.normal(size=(n, d))) / np.arange(1, d + 1) ** 0.3).astype(dtype)


def texts(n, words=4_000, seed=0):
    rng = np.random.default_rng(seed)
    used = (rng.zipf(1.3, (n, 12)) + 37 * rng.integers(100, size=(n, 1))) % words
    counts = sp.csr_array((np.ones(used.size), (np.arange(n).repeat(12), used.ravel())), (n, words))
    counts = counts.multiply(1 / np.sqrt(counts.power(2).sum(axis=1))[:, None]).tocsr()
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    return counts


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e6)])
def test_labels_and_inertia_are_exact(dtype, offset):
    X = embeddings(5_000, 211, dtype=dtype) + offset
    weights = np.random.default_rng(1).integers(3, size=len(X))
    model = GeneticKMeans(70, effort="fast", random_state=0).fit(X, sample_weight=weights)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert (squares[np.arange(len(X)), model.labels_] <= squares.min(axis=1) * (1 + 1e-6)).all()
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1), rel=1e-6)
    assert (model.predict(X) == model.labels_).all()


def test_near_ties_and_outliers_get_their_nearest_centre():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(64, 256))
    model = GeneticKMeans(64, init=centres).fit(centres)
    first, second = centres[rng.integers(64, size=(2, 600))]
    X = (first + second) / 2 + 1e-7 * (first - second)
    X[:50] *= 1e6
    assert (model.predict(X) == cdist(X, model.cluster_centers_).argmin(axis=1)).all()


@pytest.mark.parametrize("X", [embeddings(6_000, 192), texts(2_000)], ids=["dense", "sparse"])
def test_more_effort_is_no_worse_and_threads_change_no_bit(X):
    fast, again, normal = (
        GeneticKMeans(120, effort=effort, random_state=3, n_threads=threads).fit(X)
        for effort, threads in [("fast", 1), ("fast", 3), ("normal", 2)]
    )
    assert (fast.cluster_centers_ == again.cluster_centers_).all()
    assert normal.inertia_ < fast.inertia_ < KMeans(120, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("k", [20, 400])
def test_sparse_rows_end_as_low_as_dense_ones_at_any_k(k):
    X = texts(1_500, 2_000)
    sparse, dense = (GeneticKMeans(k, random_state=0).fit(data) for data in (X, X.toarray()))
    assert sparse.inertia_ < 1.005 * dense.inertia_
    assert sparse.inertia_ < KMeans(k, random_state=0).fit(X).inertia_


def test_tight_wide_clusters_are_all_found():
    rng = np.random.default_rng(0)
    groups = np.minimum(rng.geometric(0.08, 6_000), 40)
    X = 1e4 * rng.normal(size=(41, 200))[groups] + rng.normal(size=(6_000, 200))
    model = GeneticKMeans(len(set(groups)), effort="fast", random_state=0).fit(X)
    assert model.inertia_ < 1.01 * X.size


def test_a_refit_keeps_the_numbers_and_loses_nothing():
    X = embeddings(6_000, 192)
    first = GeneticKMeans(40, random_state=0).fit(X)
    again = GeneticKMeans(40, effort="fast", init=first.cluster_centers_, random_state=1).fit(X)
    assert again.inertia_ <= first.inertia_
    assert (again.labels_ == first.labels_).mean() > 0.7  # 0.025 under other numbers


def test_copies_of_rows_end_as_low_as_weights():
    X = embeddings(300, 400)
    copies = GeneticKMeans(100, random_state=0).fit(np.tile(X, (10, 1)))
    weighted = GeneticKMeans(100, random_state=0).fit(X, sample_weight=np.full(300, 10))
    assert copies.inertia_ < 1.015 * weighted.inertia_


def test_sparse_silhouettes_are_those_of_scikit_learn():
    X = texts(400)
    choice = choose_k(X, [5, 50], effort="fast", random_state=0)
    for k, model in choice.models.items():
        assert choice.scores[k] == pytest.approx(silhouette_score(X, model.labels_), abs=1e-6)
