"""NaN is a missing value. The references are plain NumPy, and scikit-learn's silhouette."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, nan_euclidean_distances, silhouette_score

from speciate import GeneticKMeans, choose_k


def with_nan(X, fraction=0.25, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, np.nan, X).astype(
        X.dtype
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(300, 2, 4), (777, 19, 7), (40_000, 3, 5), (500, 300, 3)]
)
def test_only_observed_values_are_used(n, d, k, dtype, blobs):
    X, weights = with_nan(blobs(n, d, k=k).astype(dtype)), np.random.default_rng(1).random(n)
    model = GeneticKMeans(k, random_state=0).fit(X, sample_weight=weights)
    squares = np.nansum(np.square(X[:, None].astype(float) - model.cluster_centers_), axis=2)
    is_empty = np.isnan(X).all(axis=1)
    np.testing.assert_array_equal(model.labels_ == -1, is_empty)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(squares[range(n), model.labels_], squares.min(axis=1), 1e-4, 1e-6)
    np.testing.assert_allclose(model.transform(X), np.sqrt(squares), 1e-4, 1e-4)
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1), rel=1e-5)
    for cluster, centre in enumerate(model.cluster_centers_):
        members = model.labels_ == cluster
        mean = np.ma.average(np.ma.masked_invalid(X[members]), axis=0, weights=weights[members])
        np.testing.assert_allclose(centre, mean, atol=1e-4 if n < 2000 else 0.02)


def test_it_beats_mean_imputation(blobs):
    X = blobs(2000, 5, k=8)
    H, truth = with_nan(X), GeneticKMeans(8, random_state=0).fit_predict(X)
    ours, theirs = (
        adjusted_rand_score(truth, GeneticKMeans(8, random_state=0).fit_predict(data))
        for data in (H, np.where(np.isnan(H), np.nanmean(H, axis=0), H))
    )
    assert ours > theirs + 0.04


def test_threads_and_chunks_change_nothing(blobs):
    X = with_nan(blobs(50_000, 4, k=6))
    X[:9000, 0] = np.nan  # a whole chunk has nothing in this column
    one, three = (
        GeneticKMeans(6, scale="standard", random_state=0, n_threads=n).fit(X) for n in (1, 3)
    )
    np.testing.assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    lazy = GeneticKMeans(6, scale="standard", random_state=0).fit(da.from_array(X, (9000, 4)))
    assert lazy.inertia_ == pytest.approx(one.inertia_, rel=1e-3)
    np.testing.assert_array_equal(lazy.labels_.compute(), lazy.predict(X))


def test_a_dask_frame_stays_lazy_and_small_types_use_float32(blobs):
    frame = pd.DataFrame(with_nan(blobs()), columns=[*"abc"])
    model = GeneticKMeans(3, random_state=0).fit(dd.from_pandas(frame, npartitions=3))
    np.testing.assert_array_equal(model.labels_.compute(), model.predict(frame))
    for dtype in (np.uint8, np.int8, np.float16):
        X = (abs(blobs()) * 4).astype(dtype)
        small, single = (GeneticKMeans(3, random_state=0).fit(data) for data in (X, np.float32(X)))
        np.testing.assert_array_equal(small.cluster_centers_, single.cluster_centers_, strict=True)


def test_a_model_of_complete_rows_predicts_rows_with_missing_values():
    model = GeneticKMeans(2, init=[[0, 0], [9, 9]]).fit([[0, 0], [0, 1], [9, 9], [9, 8]])
    assert model.predict([[np.nan, 8], [1, np.nan], [np.nan, np.nan]]).tolist() == [1, 0, -1]


def test_an_empty_column_is_named():
    with pytest.raises(ValueError, match=r"Column 1 \(counting from 0\) contains only NaN"):
        GeneticKMeans(1).fit([[1, np.nan], [2, np.nan]])
    with pytest.raises(ValueError, match="only NaN, apart from any rows of zero weight"):
        GeneticKMeans(1).fit([[1, np.nan], [2, 3]], sample_weight=[1, 0])


def test_choosing_k(blobs):
    X = with_nan(blobs(500, 8, k=4), 0.1)
    choice = choose_k(X, range(2, 8), random_state=0)
    assert (choice.best_k, choice.clear) == (4, True)
    expected = silhouette_score(
        nan_euclidean_distances(X), choice.models[4].labels_, metric="precomputed"
    )
    assert choice.scores[4] == pytest.approx(expected, abs=1e-6)
