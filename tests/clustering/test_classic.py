import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from speciate import ClassicGeneticKMeans, population_limit
from speciate.clustering import classic

# Columns in very different units, one of them negative, as in the paper's heteroscaled data.
X = make_blobs(300, centers=[(2, -8), (8, -8), (5, -2)], cluster_std=0.5, random_state=0)[0]
X *= [1e4, 1e-3]


def fit(data=X, weights=None, **parameters):
    model = ClassicGeneticKMeans(**{"random_state": 0, "max_generations": 300} | parameters)
    return model.fit(data, sample_weight=weights)


@pytest.mark.filterwarnings("ignore")
def test_passes_every_scikit_learn_check():
    results = check_estimator(ClassicGeneticKMeans(), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_comes_near_the_optimum_in_the_space_of_the_largest_magnitudes():
    optimum = KMeans(3, n_init=10, random_state=0).fit(X / abs(X).max(axis=0)).inertia_
    ratios = [fit(random_state=seed, max_generations=1000).inertia_ / optimum for seed in range(7)]
    assert min(ratios) >= 1
    assert np.median(ratios) < 1.1


@pytest.mark.parametrize(
    ("scale", "divisor"),
    [(None, 1), ("max", abs(X).max(axis=0)), ("range", np.ptp(X, axis=0)), ("standard", X.std(0))],
)
def test_attributes_and_history_describe_one_solution(scale, divisor):
    model = fit(scale=scale)
    squares = cdist(X / divisor, model.cluster_centers_ / divisor, "sqeuclidean")
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    best, seconds = model.history_["best_inertia"], model.history_["seconds"]
    assert_allclose([model.inertia_, best[-1], -model.score(X)], squares.min(axis=1).sum())
    assert (np.diff(best) <= 0).all()
    assert (np.diff(seconds) > 0).all()
    assert (model.n_iter_, len(best), model.stop_reason_) == (300, 300, "max_generations")


def test_the_papers_settings_start_at_20_and_peak_at_62():
    sizes = fit(max_generations=1000).history_["population_size"]
    assert (sizes[0], sizes.max()) == (20, 62)


def test_without_the_limit_it_grows_by_at_most_the_11_offspring():
    sizes = fit(population_coefficient=None, max_generations=1000).history_["population_size"]
    assert np.diff(sizes).max() == 11
    assert sizes.max() > 1000


@pytest.mark.filterwarnings("ignore:only")
@pytest.mark.parametrize("proportional", [False, True])
def test_no_settings_exceed_the_limit_or_lose_the_fittest(proportional):
    rng = np.random.default_rng(0)
    for _ in range(40):
        settings = int(rng.integers(10, 60)), *rng.random(2).round(1), rng.uniform(0.3, 3)
        model = ClassicGeneticKMeans(
            3, *settings, 40, "max", 0, proportional_offspring=proportional
        )
        history = model.fit(X).history_
        assert history["population_size"].max() <= population_limit(*settings)
        assert (np.diff(history["best_inertia"]) <= 0).all()


def test_exponential_growth_stops_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(classic, "MAX_POPULATION_VALUES", 6 * 5000)
    with pytest.warns(ConvergenceWarning, match="5,000 chromosomes"):
        model = fit(population_coefficient=None, proportional_offspring=True)
    assert model.stop_reason_ == "memory"
    assert 5000 / 1.55 < model.history_["population_size"].max() <= 5000


def test_a_seed_gives_the_same_bits_on_any_number_of_threads():
    data = np.random.default_rng(0).random((20_000, 4))
    one, three = (fit(data, n_threads=n, max_generations=30) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert_array_equal(one.history_["best_inertia"], three.history_["best_inertia"])
    assert fit(data, random_state=1, max_generations=30).inertia_ != one.inertia_


def test_weights_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(4, size=len(X))
    weighted, repeated = fit(weights=counts), fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("convert", [np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_other_containers_give_the_same_centres(convert):
    assert_array_equal(fit(convert(X)).cluster_centers_, fit().cluster_centers_)


@pytest.mark.filterwarnings("ignore:only")
@pytest.mark.parametrize("scale", [None, "max", "standard"])
def test_rows_scored_as_sparse_give_the_dense_result(monkeypatch, scale):
    monkeypatch.setattr(classic, "_SMALL_DENSE_VALUES", 0)
    rows = sparse.random_array((200, 30), density=0.05, random_state=0)
    weights = np.arange(200) % 3
    options = {"weights": weights, "scale": scale, "max_generations": 15}
    found, dense = fit(rows, **options), fit(rows.toarray(), **options)
    assert_allclose(found.history_["best_inertia"], dense.history_["best_inertia"])
    assert_allclose(found.cluster_centers_, dense.cluster_centers_)


@pytest.mark.filterwarnings("ignore:only")
def test_a_sparse_matrix_of_80_gigabytes_stays_sparse():
    rows = sparse.eye_array(10**6, 10**4, format="csr")
    model = fit(rows, max_generations=1, population_size=3)
    assert model.inertia_ == pytest.approx(-model.score(rows))


def test_constant_and_all_zero_columns_keep_their_value_and_add_no_distance():
    model = fit(np.column_stack([X, np.zeros(300), np.full(300, -7.0)]), max_generations=1000)
    assert (model.cluster_centers_[:, 2:] == [0, -7]).all()
    assert sorted(np.bincount(model.labels_)) == [100, 100, 100]


def test_float32_pairs_far_from_the_origin():
    data = np.float32([[0], [0.1], [1], [1.1]]) + np.float32(1e4)
    model = fit(data, n_clusters=2)
    assert model.labels_[0] == model.labels_[1] != model.labels_[2] == model.labels_[3]
    assert_array_equal(model.predict(data.astype(float)), model.labels_)


def test_too_few_distinct_rows_end_at_once_with_zero_inertia():
    with pytest.warns(ConvergenceWarning, match="9 distinct"):
        model = fit(np.resize(X[:9], (17, 2)), n_clusters=10)
    assert (model.inertia_, model.n_iter_, model.stop_reason_) == (0, 1, "exact")


def test_an_empty_cluster_is_reported():
    with pytest.warns(ConvergenceWarning, match="of the 40 centres"):
        fit(n_clusters=40, max_generations=1)


def test_pipeline_grid_search_and_pickle_on_a_frame():
    frame = pd.DataFrame(X, columns=["kurtosis", "damage"])
    pipeline = make_pipeline(StandardScaler(), ClassicGeneticKMeans(random_state=0, scale=None))
    grid = {"classicgenetickmeans__n_clusters": [1, 3]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=2).fit(frame)
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    assert model[-1].feature_names_in_.tolist() == ["kurtosis", "damage"]
    assert np.bincount(model.predict(frame)).tolist() == [100, 100, 100]


def test_ctrl_c_ends_a_long_generation_and_leaves_the_model_unfitted():
    model = ClassicGeneticKMeans(100, population_size=20_000, n_threads=1)
    timer = threading.Timer(0.4, _thread.interrupt_main)
    data = np.random.default_rng(0).random((500_000, 2))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(data)
    finally:
        timer.cancel()
    assert not hasattr(model, "n_features_in_")


def test_the_progress_bar_is_shown_only_on_request(capsys):
    fit()
    assert capsys.readouterr() == ("", "")
    fit(verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"n_clusters": 301}, "number of rows"),
        ({"population_size": 0}, "population_size"),
        ({"population_size": 10**6}, "too large"),
        ({"crossover_rate": 1.1}, "crossover_rate"),
        ({"mutation_rate": "0.1"}, "mutation_rate"),
        ({"population_coefficient": 0}, "population_coefficient"),
        ({"population_coefficient": 0.05}, "no room"),
        ({"max_generations": 0}, "max_generations"),
        ({"scale": "unit"}, "scale"),
        ({"proportional_offspring": "no"}, "proportional_offspring"),
        ({"random_state": -1}, "random_state"),
        ({"data": [[1, np.nan]] * 3}, "NaN in row 0, column 1"),
        ({"data": np.broadcast_to(1.0, (2**15, 2**14))}, "using GeneticKMeans"),
        ({"weights": np.zeros(300)}, "sample_weight"),
    ],
)
def test_bad_input_is_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**parameters)
