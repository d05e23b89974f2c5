"""Coresets, sparse matrices and mapped files."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from speciate import GeneticKMeans
from speciate.clustering.data.rows import LocalRows
from speciate.clustering.search.sampling import draw_sample


@pytest.mark.parametrize(("n", "d"), [(200_000, 4), (20_000, 1000)])
def test_rare_outliers_get_their_own_centres(n, d, blobs, assert_one_solution):
    X = blobs(n, d, k=4, dtype=np.float32)
    rare = np.arange(12) * 997 + 1
    X[rare] = np.random.default_rng(0).normal(size=(12, d)) * np.repeat([1e9, 1e6, 1e4], 4)[:, None]
    model = GeneticKMeans(16, effort="fast", random_state=0).fit(X)
    assert_one_solution(model, X)
    assert model.inertia_ == pytest.approx(n * d, rel=0.02)


def test_a_sample_estimates_weighted_sums_without_bias():
    rng = np.random.default_rng(0)
    X, weights = rng.random((20_000, 1)), rng.lognormal(0, 2, 20_000)
    # A total that is far too low makes the sample overflow, and be cut down.
    rows = LocalRows(X, weights, None, X.dtype)
    samples = [draw_sample(rows, 200, 10.0, seed) for seed in range(100)]
    assert {len(sample.values) for sample in samples} == {300}
    estimate = np.mean([sample.weights @ sample.values for sample in samples])
    assert estimate == pytest.approx((weights @ X).item(), rel=0.02)


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_a_coreset_ends_no_higher_than_scikit_learn(effort, blobs):
    X = blobs(100_000, 3, k=60)
    peer = KMeans(40, n_init=1, random_state=0).fit(X)
    assert GeneticKMeans(40, effort=effort, random_state=0).fit(X).inertia_ < peer.inertia_


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_wide_data_recover_their_clusters(effort, blobs, assert_one_solution):
    X = blobs(4000, 1200, k=30, spread=0.5, dtype=np.float32)
    model = GeneticKMeans(30, effort=effort, random_state=0).fit(X)
    assert_one_solution(model, X)
    assert model.inertia_ == pytest.approx((4000 - 30) * 1200, rel=2e-3)


@pytest.mark.parametrize("scale", [None, "max", "range", "standard"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "int64"])
def test_sparse_equals_dense(scale, form, blobs):
    X = np.maximum(blobs(d=12), 0)
    weights = np.random.default_rng(0).integers(3, size=len(X))
    matrix = sparse.csr_array(X).asformat("csr" if form == "int64" else form)
    if form == "int64":
        matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    dense, model = (
        GeneticKMeans(5, scale=scale, random_state=0).fit(Y, sample_weight=weights)
        for Y in (X, matrix)
    )
    assert model.inertia_ == pytest.approx(dense.inertia_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.transform(matrix), model.transform(X), rtol=1e-7)


def test_sparse_rows_far_from_the_origin(blobs, assert_one_solution):
    X = blobs() + 1e9
    model = GeneticKMeans(5, random_state=0).fit(sparse.csr_array(X))
    assert_one_solution(model, X)
    np.testing.assert_allclose(
        model.transform(sparse.csr_array(X)), cdist(X, model.cluster_centers_)
    )


def test_repeated_sparse_entries_are_added_up_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 3.0, 9.0], [0, 0, 0, 1], [0, 2, 3, 4]), shape=(3, 2))
    assert GeneticKMeans(2, random_state=0).fit(X).inertia_ == 0
    assert X.nnz == 4


@pytest.mark.parametrize("n", [3000, 40_000])
def test_a_wide_sparse_matrix_stays_sparse(n):
    rng = np.random.default_rng(0)
    topics = rng.integers(6, size=n)
    words = np.column_stack(
        [topics[:, None] * 20 + rng.integers(20, size=(n, 10)), rng.integers(50_000, size=(n, 5))]
    )
    X = sparse.csr_array(
        (np.ones(words.size, "f4"), (np.arange(n).repeat(15), words.ravel())), (n, 50_000)
    )
    tracemalloc.start()
    model = GeneticKMeans(6, scale="max", random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert len(set(zip(topics, model.labels_, strict=True))) == 6
    assert model.cluster_centers_.dtype == np.float32


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("i2", "C"), ("f8", "F")])
def test_a_mapped_file_equals_the_array(dtype, order, blobs, tmp_path, monkeypatch):
    monkeypatch.setattr("speciate.clustering.data.rows._VALUES_PER_BLOCK", 50_000)
    X = (10 * blobs(60_000, spread=20)).astype(dtype, order=order)
    weights = np.arange(len(X)) % 3
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    expected, model = (
        GeneticKMeans(5, scale="standard", random_state=0).fit(Y, sample_weight=weights)
        for Y in (X, mapped)
    )
    assert model.inertia_ == pytest.approx(expected.inertia_)
    np.testing.assert_array_equal(model.predict(mapped), model.labels_)


@pytest.mark.parametrize(("dtype", "code"), [("f4", -99), ("f8", -999), ("f4", -9999), ("f4", 1e9)])
def test_one_dominant_direction_does_not_hide_the_clusters(dtype, code, blobs):
    X = blobs(12_000, 300, k=39, spread=10, dtype=dtype) / 10
    X[::50] = code
    model = GeneticKMeans(40, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(0.01 * 300 * 12_000 * 49 / 50, rel=0.01)


def test_a_column_of_timestamps_in_a_sparse_matrix(blobs, assert_one_solution):
    X = np.maximum(blobs(), 0) + np.array([0, 0, 1.7e9])
    model = GeneticKMeans(8, random_state=0).fit(sparse.csr_array(X))
    assert_one_solution(model, X)
    X[:5, 2] = 0
    np.testing.assert_allclose(
        model.transform(sparse.csr_array(X)), cdist(X, model.cluster_centers_)
    )


@pytest.mark.parametrize("max_time", [None, 1e-9])
def test_a_coreset_does_not_lose_a_good_init(max_time):
    X = np.random.default_rng(0).random((30_000, 8))
    good = GeneticKMeans(30, random_state=0).fit(X)
    model = GeneticKMeans(
        30, effort="fast", max_time=max_time, init=good.cluster_centers_, random_state=0
    )
    assert model.fit(X).inertia_ <= good.inertia_
