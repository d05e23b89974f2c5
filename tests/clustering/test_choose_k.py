import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_score

from speciate import GeneticKMeans, choose_k


def grid_of_blobs(side, n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(side, size=(n, 2)) * 7.0 + rng.normal(size=(n, 2))


@pytest.mark.parametrize(("side", "n"), [(2, 100), (4, 3000), (3, 60_000)])
def test_the_true_k_is_found(side, n, assert_one_solution):
    X = grid_of_blobs(side, n)
    choice = choose_k(X, range(2, 21), random_state=0)
    assert (choice.best_k, choice.clear) == (side**2, True)
    assert list(choice.scores) == list(choice.models) == list(range(2, 21))
    assert_one_solution(choice.models[side**2], X)


def test_scores_and_models_match_separate_fits(blobs):
    X = blobs(1000, 6, k=7, spread=3)
    choice = choose_k(X, [12, 1, 7, 3, 7], random_state=0)
    assert choice.scores[1] == 0
    for k in (3, 7, 12):
        assert choice.scores[k] == pytest.approx(
            silhouette_score(X, choice.models[k].labels_), abs=1e-9
        )
        separate = GeneticKMeans(k, random_state=0).fit(X)
        assert choice.models[k].inertia_ == pytest.approx(separate.inertia_, rel=0.01)


@pytest.mark.parametrize("distribution", ["random", "standard_normal", "standard_exponential"])
@pytest.mark.parametrize("shape", [(500, 1), (1000, 2), (300, 10)])
def test_unimodal_noise_has_no_clear_clusters(distribution, shape):
    X = getattr(np.random.default_rng(0), distribution)(shape)
    choice = choose_k(X, range(2, 11), random_state=0)
    assert not choice.clear
    assert "no clear clusters, because " in choice.message


def test_the_end_of_the_range_is_pointed_out():
    assert (
        "largest k tried" in choose_k(grid_of_blobs(3, 500), range(2, 10), random_state=0).message
    )


def test_models_keep_the_feature_names_and_the_scale():
    frame = pd.DataFrame(grid_of_blobs(2, 200) * [1, 1e6], columns=["a", "b"])
    model = choose_k(frame, range(2, 7), scale="range", random_state=0).models[4]
    assert (list(model.feature_names_in_), model.scale, model.n_clusters) == (
        ["a", "b"],
        "range",
        4,
    )
    np.testing.assert_array_equal(model.predict(frame), model.labels_)


@pytest.mark.filterwarnings("ignore:Only .* distinct")
@pytest.mark.parametrize("distinct", [1, 4])
def test_few_distinct_rows(distinct):
    choice = choose_k(np.eye(distinct).repeat(30, axis=0), range(2, 8), random_state=0)
    assert (choice.best_k, choice.clear) == (max(distinct, 2), distinct > 1)


@pytest.mark.parametrize(
    ("ks", "cause"),
    [
        (5, "ks must list"),
        ([], "values of k to try, but got none"),
        ([0, 2], "Each k"),
        ([2, 601], "number of rows"),
        (range(1, 10**12), "but got more than 1,000"),
    ],
)
def test_bad_ranges_are_rejected(ks, cause, blobs):
    with pytest.raises(ValueError, match=cause):
        choose_k(blobs(), ks)


@pytest.mark.parametrize("seed", range(5))
def test_weights_and_rounding_do_not_make_noise_clear(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(200, 2))
    for weights in rng.lognormal(size=200), np.full(200, 100):
        assert not choose_k(noise, sample_weight=weights, random_state=0).clear
    for rounded in np.round(2 * rng.normal(size=(1000, 1))), rng.integers(5, size=(1000, 2)):
        assert not choose_k(rounded, range(2, 5 + seed * 2), random_state=0).clear


def test_one_outlier_does_not_hide_the_clusters(blobs):
    choice = choose_k(np.vstack([blobs(d=5, k=4), np.full(5, 300)]), random_state=0)
    assert (choice.best_k, choice.clear) == (5, True)


def test_groups_far_apart_are_resolved_at_every_k(blobs):
    X = blobs(900, 2, spread=20) + 1e9 * np.array([[0, 0], [1, 0], [0, 1]]).repeat(300, axis=0)
    model = choose_k(X, range(2, 16), random_state=0).models[15]
    assert model.inertia_ == pytest.approx(
        GeneticKMeans(15, random_state=0).fit(X).inertia_, rel=0.01
    )


def test_the_default_range_fits_a_small_table(blobs):
    assert list(choose_k(blobs(15), random_state=0).scores) == [2, 3, 4, 5]


def test_the_silhouette_of_sparse_and_of_many_rows_is_close(blobs):
    words = sparse.random_array((600, 5000), density=0.01, rng=0, format="csr")
    for X, size in (words, None), (blobs(20_000, 2, spread=2), 4000):
        choice = choose_k(X, [3], effort="fast", random_state=0)
        expected = silhouette_score(X, choice.models[3].labels_, sample_size=size, random_state=0)
        assert choice.scores[3] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_unrelated_columns_are_not_clear_unless_one_is_named(seed):
    rng = np.random.default_rng(seed)
    columns = {"tail": rng.lognormal(size=400), "flag": rng.integers(2, size=400)}
    frame = pd.DataFrame(columns | {"stars": rng.integers(3, size=400), "x": rng.normal(size=400)})
    choice = choose_k(frame, range(2, 13), scale="range", random_state=0)
    assert choice.lone_columns or not choice.clear
    frame = frame[["tail", "x"]].assign(two=frame["flag"] * 9 + rng.normal(size=400))
    choice = choose_k(frame, range(2, 13), scale="range", random_state=0)
    assert (choice.best_k, choice.lone_columns) == (2, ("two",))
    assert "divided mainly by one column: two" in choice.message


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "few", "offset"), [(3000, 300, [2.2, 0.9]), (50_000, 40, [30, 30])])
def test_a_group_beyond_empty_space_is_clear(n, few, offset, seed):
    X = np.random.default_rng(seed).random((n, 2)) * [1.3, 0.6]
    X[:few] += offset
    choice = choose_k(X, range(2, 6), random_state=seed)
    assert (choice.best_k, choice.clear) == (2, True)


def test_ties_are_named_and_the_winner_has_had_the_full_effort(blobs):
    X = np.random.default_rng(0).random((1500, 2))
    choice = choose_k(X, range(8, 16), random_state=0)
    best = choice.scores[choice.best_k]
    assert {*choice.ties, choice.best_k} == {
        k for k, s in choice.scores.items() if s > best - 0.015
    }
    assert "nearly the same for k =" in choice.message
    alone = GeneticKMeans(choice.best_k, random_state=0).fit(X)
    assert choice.models[choice.best_k].inertia_ <= 1.001 * alone.inertia_


def test_the_default_range_goes_on_to_many_clusters():
    assert choose_k(grid_of_blobs(5, 1500), effort="fast", random_state=0).best_k == 25


def test_every_column_that_separates_clusters_is_named():
    X = grid_of_blobs(2, 400) * [1, 1.3]
    assert choose_k(X, [4], random_state=0).lone_columns == ("column 0", "column 1")


def test_no_larger_k_is_suggested_than_there_are_distinct_rows():
    choice = choose_k(np.eye(4).repeat(30, axis=0), random_state=0)
    assert (choice.best_k, choice.clear) == (4, True)
    assert "larger one" not in choice.message


def test_the_message_names_a_higher_score_that_was_not_chosen():
    X = np.random.default_rng(0).integers(5, size=(400, 2)).astype(float)
    choice = choose_k(X, random_state=0)
    top_k = max(choice.scores, key=choice.scores.get)
    assert choice.best_k <= 10 < top_k
    assert f"{choice.scores[top_k]:.2f}, at k = {top_k}, but a k above 10" in choice.message
    assert "best k" not in choice.message
