"""What `GeneticKMeans` finds, against exact optima, published values and scikit-learn."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris

from speciate import GeneticKMeans, population_limit

EFFORTS = ["fast", "normal", "thorough"]


def optimum_on_a_line(values, k):
    """Dynamic programming over the sorted values."""
    values = np.sort(values)
    costs = np.full((len(values) + 1,) * 2, np.inf)
    for start, stop in product(range(len(costs)), repeat=2):
        if start < stop:
            costs[start, stop] = values[start:stop].var() * (stop - start)
    best = costs[0]
    for _ in range(k - 1):
        best = (best[:, None] + costs).min(axis=0)
    return best[-1]


@pytest.mark.parametrize("seed", range(4))
def test_thorough_finds_the_exact_optimum_on_a_line(seed):
    values = np.random.default_rng(seed).lognormal(size=90)
    model = GeneticKMeans(9, effort="thorough", random_state=seed).fit(values[:, None])
    assert model.inertia_ == pytest.approx(optimum_on_a_line(values, 9), rel=1e-9)


@pytest.mark.parametrize(("k", "optimum"), [(3, 78.85144), (6, 39.03999), (10, 25.83405)])
def test_thorough_finds_the_published_optima_of_iris(k, optimum):
    model = GeneticKMeans(k, effort="thorough", random_state=0).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(optimum, rel=1e-6)


def test_wine_under_range_scaling():
    table = np.genfromtxt(Path(__file__).parents[2] / "examples/wine.csv", delimiter=",")[1:]
    X = table[:, ~np.isnan(table[0])]
    for seed in range(10):
        model = GeneticKMeans(3, scale="range", random_state=seed).fit(X)
        assert model.inertia_ == pytest.approx(48.954, abs=5e-4)


def test_the_default_beats_ten_runs_of_scikit_learn():
    X = load_digits().data
    peer = KMeans(40, n_init=10, random_state=0).fit(X)
    assert GeneticKMeans(40, random_state=0).fit(X).inertia_ < 0.995 * peer.inertia_


@pytest.mark.parametrize("seed", range(40))
def test_any_fit_describes_one_solution_without_empty_clusters(seed, assert_one_solution):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([5, 17, 300, 9000]), rng.choice([1, 2, 3, 5, 9, 17, 40])
    X = rng.standard_t(rng.choice([1, 30]), (n, d)) * 10.0 ** rng.integers(-3, 4, d)
    X = (X.round() if seed % 3 == 0 else X).astype(rng.choice(["f4", "f8"]))
    weights = rng.choice([0, 1e-3, 1, 50], n) + (np.arange(n) == 0) if seed % 2 else None
    distinct = len(np.unique((X if weights is None else X[weights > 0]) + 0.0, axis=0))
    k = rng.integers(1, min(distinct, 40) + 1)
    model = GeneticKMeans(k, effort=EFFORTS[seed // 2 % 2], random_state=seed)
    model.fit(X, sample_weight=weights)
    assert_one_solution(model, X, weights)
    assert np.bincount(model.labels_, weights, k).all()
    assert model.cluster_centers_.dtype == X.dtype
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("effort", EFFORTS)
def test_centres_of_small_data_are_the_means_of_their_rows(effort, blobs):
    X = blobs(spread=1)
    model = GeneticKMeans(12, effort=effort, random_state=0).fit(X)
    means = [X[model.labels_ == cluster].mean(axis=0) for cluster in range(12)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-12)


@pytest.mark.parametrize("scale", ["max", "range", "standard"])
def test_scaling_equals_clustering_the_scaled_table(scale, blobs, assert_one_solution):
    X = blobs(k=4) * [1e-4, 1, -1e5] + [0, 40, 0]
    divisor = {"max": abs(X).max(axis=0), "range": np.ptp(X, axis=0), "standard": X.std(axis=0)}
    model = GeneticKMeans(4, scale=scale, random_state=0).fit(X)
    assert_one_solution(model, X, divisor=divisor[scale])
    peer = KMeans(4, n_init=30, tol=0, random_state=0).fit(X / divisor[scale])
    assert model.inertia_ == pytest.approx(peer.inertia_, rel=1e-4)
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert np.square(model.transform(X).min(axis=1)).sum() == pytest.approx(model.inertia_)


@pytest.mark.parametrize("scale", [None, "max", "range", "standard"])
def test_constant_columns_change_nothing(scale, blobs):
    X = blobs()
    padded = np.column_stack([X, np.zeros(len(X)), np.full(len(X), -1e30)])
    plain, model = (GeneticKMeans(5, scale=scale, random_state=0).fit(Y) for Y in (X, padded))
    assert model.inertia_ == pytest.approx(plain.inertia_)
    assert (model.cluster_centers_[:, 3:] == [0, -1e30]).all()


def test_weights_equal_repeats_in_any_order(blobs):
    X, rng = blobs(spread=1), np.random.default_rng(0)
    counts = rng.integers(4, size=len(X))
    weighted = GeneticKMeans(15, random_state=1).fit(X, sample_weight=counts)
    repeated = GeneticKMeans(15, random_state=1).fit(rng.permutation(X.repeat(counts, axis=0)))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-12)


def test_the_result_is_no_worse_than_init(blobs):
    X = blobs(2000, spread=1)
    good = GeneticKMeans(60, effort="thorough", random_state=0).fit(X)
    alone = GeneticKMeans(60, effort="fast", random_state=1).fit(X)
    started = GeneticKMeans(60, effort="fast", init=good.cluster_centers_, random_state=1).fit(X)
    assert started.inertia_ <= good.inertia_ * (1 + 1e-6) < alone.inertia_


@pytest.mark.parametrize("value", [0.0, 1e300])
def test_a_useless_init_does_no_harm(value, blobs):
    X = blobs()
    model = GeneticKMeans(5, init=np.full((5, 3), value), random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(GeneticKMeans(5, random_state=0).fit(X).inertia_)


@pytest.mark.parametrize("n", [500, 50_000])
def test_history_falls_to_the_result(n, blobs):
    model = GeneticKMeans(30, random_state=0).fit(blobs(n, spread=1))
    history = model.history_
    assert {len(values) for values in history.values()} == {model.n_iter_}
    assert all(later <= earlier for earlier, later in pairwise(history["best_inertia"]))
    assert history["best_inertia"][0] > history["best_inertia"][-1] == model.inertia_
    assert (np.diff(history["seconds"]) > 0).all()
    assert model.stop_reason_ in ("converged", "budget")


def test_max_time_replaces_the_effort_and_the_population_obeys_its_limit(blobs):
    model = GeneticKMeans(8, effort="fast", max_time=0.5, random_state=0).fit(blobs(200, spread=1))
    assert model.stop_reason_ == "max_time"
    assert 2 < model.history_["population_size"].max() <= population_limit(2)


@pytest.mark.parametrize("n", [500, 50_000])
def test_no_time_at_all_still_gives_a_complete_result(n, blobs, assert_one_solution):
    X = blobs(n)
    model = GeneticKMeans(70, max_time=1e-9, random_state=0).fit(X)
    assert_one_solution(model, X)
    assert len(np.unique(model.labels_)) == 70


def test_the_progress_bar_goes_to_standard_error(blobs, capsys):
    GeneticKMeans(5, verbose=True).fit(blobs())
    out, err = capsys.readouterr()
    assert (out, "100%" in err, "inertia" in err) == ("", True, True)


@pytest.mark.parametrize("seed", range(8))
def test_a_refit_keeps_the_clusters_numbers(seed):
    rng = np.random.default_rng(seed)
    means = 6 * np.indices((3, 3)).reshape(2, -1).T
    old, new = means[rng.integers(9, size=(2, 500))] + rng.normal(size=(2, 500, 2))
    before = GeneticKMeans(9, random_state=seed).fit(old).cluster_centers_
    model = GeneticKMeans(9, init=before, random_state=seed).fit(new)
    assert model.predict(before).tolist() == list(range(9))


@pytest.mark.parametrize("scale", [None, "max", "range", "standard"])
def test_rounding_noise_is_a_constant(scale, blobs):
    X = blobs()
    noise = np.where(np.random.default_rng(0).random(len(X)) < 0.5, 1.1 * 3, 3.3)
    plain, noisy = (
        GeneticKMeans(4, scale=scale, random_state=0).fit(data) for data in (X, np.c_[X, noise])
    )
    assert noisy.inertia_ == pytest.approx(plain.inertia_)
