"""Small dtypes and columns of vectors give the result of the plain float32 matrix."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from speciate import GeneticKMeans, choose_k
from speciate.clustering.data import rows

VECTORS = (
    np.random.default_rng(0).normal(size=(90, 5)).astype("f4")
    + 9 * np.eye(5, dtype="f4")[np.arange(90) % 3]
)
FIXED = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 5)


def test_every_float16_is_widened_as_numpy_does_it():
    every = np.arange(2**16, dtype="u2").view("f2").reshape(-1, 4)
    block = rows.read_block(every, None, 0, None, "f4", cosine=False)
    np.testing.assert_array_equal(block.values, every.astype("f4"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("dtype", "width"), [("u1", 12), ("i1", 200), (">f2", 200)])
def test_small_dtypes_are_read_a_block_at_a_time(monkeypatch, dtype, width, metric):
    monkeypatch.setattr(rows, "_VALUES_PER_BLOCK", 40_000)
    rng, n = np.random.default_rng(0), 1_200_000 // width
    X = (
        rng.integers(100, size=(6, width))[np.arange(n) % 6] + rng.integers(27, size=(n, width))
    ).astype(dtype)
    model = GeneticKMeans(6, metric=metric, effort="fast", random_state=0)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size + 10 * n
    distances = cdist(X, model.cluster_centers_, "cosine" if metric == "cosine" else "sqeuclidean")
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), 1e-4)
    np.testing.assert_allclose(distances[np.arange(n), model.labels_], distances.min(1), 1e-4, 1e-6)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"embedding": list(VECTORS)}),
        pd.Series(list(VECTORS)),
        pd.Series(FIXED, dtype=pd.ArrowDtype(FIXED.type)),
        pd.DataFrame({"first": VECTORS[:, 0], "rest": list(VECTORS[:, 1:])}),
        pl.DataFrame({"embedding": VECTORS}),
        pl.Series(VECTORS).arr.to_list(),
        pa.table({"embedding": pa.chunked_array([FIXED[:7], FIXED[7:]])}),
        FIXED,
    ],
)
def test_columns_of_vectors(X):
    model, plain = (GeneticKMeans(3, random_state=0).fit(data) for data in (X, VECTORS))
    np.testing.assert_array_equal(model.cluster_centers_, plain.cluster_centers_, strict=True)
    np.testing.assert_array_equal(model.predict(X), plain.labels_)
    assert choose_k(X, range(2, 5), random_state=0).best_k == 3


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("missing", [None, np.empty(0, "f4")])
def test_a_missing_vector_has_no_cluster(metric, missing):
    labels = GeneticKMeans(3, metric=metric).fit_predict(pd.Series([missing, *VECTORS]).values)
    assert (labels[0], np.bincount(labels[1:]).tolist()) == (-1, [30] * 3)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (
            pd.DataFrame({"v": [[1, 2], [1, 2, 3]]}),
            "'v' needs vectors of 2 values, but row 1 has 3",
        ),
        (pl.DataFrame({"v": [[1], [2]], "text": ["a", "b"]}), "'text' contains neither"),
    ],
)
def test_an_invalid_column_is_named(X, cause):
    with pytest.raises(ValueError, match=cause):
        GeneticKMeans(1).fit(X)


def test_a_folder_of_vectors_stays_lazy_under_dask(tmp_path):
    for part in range(3):
        columns = {"embedding": VECTORS[30 * part :][:30], **dict.fromkeys("abcde", range(30))}
        pl.DataFrame(columns).write_parquet(tmp_path / f"{part}.parquet")
    frame = dd.read_parquet(tmp_path)
    # Dask would merge the partitions of a few columns.
    for used in ["a", "b"], ["embedding"]:
        model = GeneticKMeans(3, random_state=0).fit(frame[used])
        assert frame.assign(cluster=model.labels_).compute()["cluster"].nunique() == 3
    assert model.inertia_ == pytest.approx(GeneticKMeans(3).fit(VECTORS).inertia_)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_small_dtypes_work_with_init_and_choose_k_under_each_metric(dtype, metric):
    X = np.random.default_rng(0).normal(size=(400, 400)).astype(dtype)
    assert choose_k(X, range(3, 6), metric=metric, effort="fast", random_state=0).best_k < 6
    model = GeneticKMeans(3, metric=metric, init=X[:3], random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
