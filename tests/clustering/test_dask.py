"""Dask arrays, on a real cluster of two worker processes on loopback."""

import os
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

from speciate import GeneticKMeans, choose_k

UNEVEN = (0, 30_000, 7, 0, 19_993, 10_000)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    # By default a worker tries for half a minute to reach a dead one.
    patience = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with patience, LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_a_cluster_matches_memory_and_survives_a_lost_worker(
    client, blobs, tmp_path, assert_one_solution
):
    X = blobs(60_000, 4, k=12)
    weights = np.arange(len(X)) % 4
    expected = GeneticKMeans(15, scale="range", random_state=0).fit(X, sample_weight=weights)
    visits = str(tmp_path / "visits")

    def die_in_the_third_pass(chunk):
        if len(chunk) == 7:
            with open(visits, "a") as file:
                file.write(".")
            if os.path.getsize(visits) == 3:
                os._exit(1)
        return chunk

    lazy = (
        da.from_array(X, (UNEVEN, 2))
        .rechunk({1: -1})
        .map_blocks(die_in_the_third_pass, dtype=float)
    )
    model = GeneticKMeans(15, scale="range", random_state=0).fit(lazy, sample_weight=weights)
    assert os.path.getsize(visits) > 4
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=5e-3)

    seen = os.path.getsize(visits)
    results = model.labels_, model.predict(lazy), model.transform(lazy)
    assert os.path.getsize(visits) == seen
    labels, predicted, distances = da.compute(*results)
    assert_one_solution(model, X, weights, np.ptp(X[weights > 0], axis=0))
    np.testing.assert_array_equal(labels, predicted)
    np.testing.assert_array_equal(labels, distances.argmin(axis=1))

    stored = pickle.dumps(model)
    assert len(stored) < 5000
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), labels)


@pytest.fixture
def local():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("local")
@pytest.mark.parametrize("kind", ["columns", "filtered", "sparse", "float32"])
def test_awkward_arrays_match_memory(kind, blobs):
    X = blobs(dtype="f4" if kind == "float32" else "f8")
    lazy = da.from_array(X, ((0, 250, 1, 349), 2 if kind == "columns" else 3))
    if kind == "filtered":
        X, lazy = X[X[:, 0] > 0], lazy[lazy[:, 0] > 0]
    if kind == "sparse":
        lazy = lazy.map_blocks(sparse.csr_array)
    weights = da.ones(len(X), chunks=100) * 2
    model = GeneticKMeans(5, random_state=0).fit(lazy, sample_weight=weights)
    assert model.inertia_ == pytest.approx(
        2 * GeneticKMeans(5, random_state=0).fit(X).inertia_, rel=1e-5
    )
    assert model.cluster_centers_.dtype == X.dtype
    np.testing.assert_array_equal(model.labels_.compute(), model.predict(X))


@pytest.mark.usefixtures("local")
def test_infinity_is_named_by_its_row_in_the_whole(blobs):
    X = blobs()
    X[431, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 431, column 1"):
        GeneticKMeans(3).fit(da.from_array(X, (100, 3)))


@pytest.mark.usefixtures("local")
def test_choose_k_on_a_dask_array(blobs):
    assert choose_k(da.from_array(blobs(k=4, spread=30), (100, 3)), range(2, 8)).best_k == 4
