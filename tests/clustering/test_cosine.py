"""`metric="cosine"`, against a plain spherical k-means."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

from speciate import GeneticKMeans, choose_k


def rays(n=600, d=12, k=5, noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(k, d))[rng.integers(k, size=n)] + noise * rng.normal(size=(n, d))
    return X * rng.lognormal(0, 2, size=(n, 1))


def spherical_inertia(X, k, seed):
    X = normalize(X)
    centres = X[np.random.default_rng(seed).choice(len(X), k, replace=False)]
    for _ in range(30):
        centres = normalize(np.eye(k)[(X @ centres.T).argmax(axis=1)].T @ X)
    return (1 - (X @ centres.T).max(axis=1)).sum()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: da.from_array(X, (250, -1))])
def test_every_figure_is_in_cosine_distances(form):
    X = rays()
    X[7] = 0
    kept, before = np.delete(X, 7, axis=0), X.copy()
    model = GeneticKMeans(9, metric="cosine", random_state=0).fit(form(X))
    model, labels = pickle.loads(pickle.dumps(model)), np.asarray(model.labels_)
    distances = cosine_distances(X, model.cluster_centers_)
    assert (before == X).all()
    assert np.linalg.norm(model.cluster_centers_, axis=1) == pytest.approx(1)
    assert (labels == np.where(X.any(axis=1), distances.argmin(axis=1), -1)).all()
    assert (np.asarray(model.predict(form(3 * X))) == labels).all()
    assert np.asarray(model.transform(form(X))) == pytest.approx(distances)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum() - 1)
    assert model.score(form(X)) == pytest.approx(-model.inertia_)
    assert model.inertia_ < min(spherical_inertia(kept, 9, seed) for seed in range(5))


def test_wide_rows_beat_plain_spherical_kmeans():
    X = rays(5_000, 256, 60, noise=2).astype(np.float32)
    model = GeneticKMeans(40, metric="cosine", effort="fast", random_state=0).fit(X)
    assert model.inertia_ < spherical_inertia(X, 40, 0)


@pytest.mark.parametrize(("size", "dtype"), [(1e-200, float), (1e200, float), (1e25, np.float32)])
def test_lengths_do_not_matter(size, dtype):
    plain, scaled = (
        GeneticKMeans(5, metric="cosine", random_state=0).fit((rays() * factor).astype(dtype))
        for factor in (1, size)
    )
    assert scaled.inertia_ == pytest.approx(plain.inertia_, rel=1e-5)


def test_opposite_rows_still_get_a_unit_centre():
    model = GeneticKMeans(1, metric="cosine").fit([[0.0, 2.0], [0.0, -5.0]])
    assert np.linalg.norm(model.cluster_centers_) == pytest.approx(1)
    assert model.inertia_ == pytest.approx(2)


def test_choose_k_finds_the_rays():
    choice = choose_k(rays(noise=0.2), range(2, 9), metric="cosine", random_state=0)
    assert (choice.best_k, choice.clear) == (5, True)
    assert choice.models[5].metric == "cosine"


@pytest.mark.parametrize(
    ("X", "settings", "cause"),
    [
        ([[1, 2], [np.nan, 1]], {}, "Row 1 contains NaN"),
        ([[0, 0], [0, 0]], {}, "needs a row with a direction"),
        ([[1, 2], [2, 1]], {"scale": "range"}, "cannot be combined with scale"),
        ([[1, 2], [2, 1]], {"metric": "l1"}, "metric"),
    ],
)
def test_errors_name_their_cause(X, settings, cause):
    with pytest.raises(ValueError, match=cause):
        GeneticKMeans(1, **{"metric": "cosine"} | settings).fit(X)


def test_a_refit_without_time_is_no_worse_than_its_start():
    X = sp.random(2_000, 1_000, 0.005, "csr", random_state=0)
    first = GeneticKMeans(100, metric="cosine", effort="fast", random_state=0).fit(X)
    again = GeneticKMeans(100, metric="cosine", init=first.cluster_centers_, max_time=1e-4).fit(X)
    assert again.inertia_ <= first.inertia_ * (1 + 1e-12)
