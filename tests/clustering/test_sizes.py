"""`size_min` and `size_max`, against SciPy's assignment and against trying every partition."""

import itertools

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from speciate import GeneticKMeans


def lopsided(n, d=2, seed=0):
    return np.random.default_rng(seed).lognormal(size=(n, d))


def plain_inertia(X, labels, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    groups = [labels == label for label in set(labels)]
    return sum(
        weights[members]
        @ ((X[members] - np.average(X[members], 0, weights[members])) ** 2).sum(axis=1)
        for members in groups
    )


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_equal_sizes_are_the_best_assignment_to_their_means(form):
    X = lopsided(240)
    model = GeneticKMeans(6, size_min=40, size_max=40, random_state=0).fit(form(X))
    costs = cdist(X, model.cluster_centers_, "sqeuclidean").repeat(40, axis=1)
    assert (np.bincount(model.labels_) == 40).all()
    assert model.inertia_ == pytest.approx(plain_inertia(X, model.labels_))
    assert model.inertia_ == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-4)
    assert (model.predict(X) == costs.argmin(axis=1) // 40).all()


@pytest.mark.parametrize("seed", range(3))
def test_limits_for_each_cluster_reach_the_optimum(seed):
    X, low, high = lopsided(8, seed=seed), [1, 4, 2], [1, 5, 3]
    every = map(np.array, itertools.product(range(3), repeat=8))
    feasible = [y for y in every if np.bincount(y).tolist() in ([1, 4, 3], [1, 5, 2])]
    model = GeneticKMeans(3, size_min=low, size_max=high, random_state=seed).fit(X)
    assert model.inertia_ == pytest.approx(min(plain_inertia(X, y) for y in feasible))


@pytest.mark.parametrize(("n", "slack"), [(150, 0.02), (3_000, 0.001), (30_000, 0.05)])
def test_limits_on_weights_hold_at_any_thread_count(n, slack):
    X, weights = lopsided(n), lopsided(n, 1, seed=1).ravel()
    weights[::9] = 0
    low, high = weights.sum() / 7 * (1 + slack * np.array([-1, 1]))
    first, second = (
        GeneticKMeans(
            7, size_min=low, size_max=high, effort="fast", random_state=0, n_threads=threads
        ).fit(X, sample_weight=weights)
        for threads in (1, 3)
    )
    loads = np.bincount(first.labels_, weights)
    assert low <= loads.min() <= loads.max() <= high
    assert first.inertia_ == pytest.approx(plain_inertia(X, first.labels_, weights))
    assert (first.labels_ == second.labels_).all()


def test_limits_that_do_not_bind_change_nothing():
    free, limited = (
        GeneticKMeans(4, size_max=limit, random_state=0).fit(lopsided(300)) for limit in (None, 299)
    )
    assert (free.labels_ == limited.labels_).all()


def test_equal_rows_are_divided_among_clusters():
    X = np.repeat([[0.0], [1.0], [5.0]], [10, 1, 1], axis=0)
    assert np.bincount(GeneticKMeans(3, size_max=4).fit_predict(X)).tolist() == [4, 4, 4]


def test_the_cosine_metric_supports_limits():
    X = lopsided(201, 3)
    X[5] = 0
    model = GeneticKMeans(4, metric="cosine", size_max=50, random_state=0).fit(X)
    kept, labels = np.delete(X, 5, axis=0), np.delete(model.labels_, 5)
    distances = cdist(kept, model.cluster_centers_, "cosine")[np.arange(200), labels]
    assert np.bincount(model.labels_ + 1).tolist() == [1, 50, 50, 50, 50]
    assert model.inertia_ == pytest.approx(distances.sum())


@pytest.mark.parametrize(
    ("limits", "weights", "cause"),
    [
        ({"size_min": 3}, None, "2 clusters would need at least 6 rows, but there are 5 rows"),
        ({"size_max": 2.9}, None, "could hold at most 4 rows"),
        ({"size_min": 9}, [2, 2, 2, 2, 2], "at least a total weight of 18"),
        ({"size_min": 2.2, "size_max": 2.8}, None, "No integer lies between"),
        ({"size_min": [1, 3], "size_max": 2}, None, "for cluster 1"),
        ({"size_max": [1, 2, 3]}, None, "one for each of the 2 clusters"),
        ({"size_min": -1}, None, "at least 0, but contains -1"),
        ({"size_max": 8}, [1, 1, 9, 1, 1], "row has a weight of 9"),
        ({"size_max": 5}, [2, 2, 2, 2, 2], "No assignment .* was found"),
    ],
)
def test_limits_that_cannot_hold_name_their_cause(limits, weights, cause):
    with pytest.raises(ValueError, match=cause):
        GeneticKMeans(2, **limits).fit(lopsided(5), sample_weight=weights)


def test_rows_must_be_in_memory():
    with pytest.raises(ValueError, match="rows in memory"):
        GeneticKMeans(2, size_max=2).fit(da.ones((4, 1)))


@pytest.mark.parametrize("size_max", [150, [60, 250, 120, 200]])
def test_clusters_keep_the_numbers_and_limits_of_their_starts(size_max):
    init = np.array([[0.0, 0], [9, 0], [0, 9], [9, 9]])
    X = init.repeat([200, 100, 150, 50], axis=0) + np.random.default_rng(0).normal(size=(500, 2))
    model = GeneticKMeans(4, size_max=size_max, init=init, random_state=0).fit(X)
    assert (np.bincount(model.labels_) <= size_max).all()
    assert (linear_sum_assignment(cdist(init, model.cluster_centers_))[1] == range(4)).all()
    assert model.inertia_ == pytest.approx(plain_inertia(X, model.labels_))


@pytest.mark.parametrize("seed", range(6))
def test_cities_that_fill_most_of_a_territory_are_placed(seed):
    rng = np.random.default_rng(seed)
    people = 1 / (2.5 + np.arange(1000))
    X = rng.normal(size=(20, 2))[rng.integers(20, size=1000)] + rng.normal(0, 0.1, (1000, 2))
    even = people.sum() / 12
    model = GeneticKMeans(12, size_min=0.99 * even, size_max=1.01 * even, random_state=0)
    assert np.bincount(model.fit_predict(X, sample_weight=people), people) == pytest.approx(
        even, 0.01
    )
