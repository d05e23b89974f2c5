"""How `TableKMeans` handles missing values, outliers, Booleans, categories and locations."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from speciate import GeneticKMeans, TableKMeans

NUMBERS = ["age", "income", "visits"]


def fitted(frame, k=3, **options):
    return TableKMeans(k, random_state=0, **options).fit(frame)


def test_the_groups_are_found_and_explained(shop):
    model = fitted(shop, "auto")
    assert (model.n_clusters_, model.k_choice_.clear) == (3, True)
    assert model.labels_.tolist() == shop["group"].map("abc".index).tolist()
    assert model.columns_not_used_ == {"customer_id": "an id", "group": "not numbers"}
    np.testing.assert_allclose(model.centers_, shop.groupby("group")[NUMBERS].mean())
    np.testing.assert_allclose(model.overall_, shop[NUMBERS].mean())
    about = model.describe()
    assert about["rows"].tolist() == [120, 80, 40]
    assert about["stability"].min() > 0.99
    rich, everyone = shop.query("group == 'c'")["income"].mean(), shop["income"].mean()
    assert about["description"][2].startswith(
        f"High income ({rich:,.0f} vs {everyone:,.0f} overall)"
    )
    assert "group = c (100% vs 17% overall)" in about["description"][2]
    distances = model.transform(shop)
    assert [rows[0] for rows in model.typical_rows_] == distances.argmin(axis=0).tolist()
    assert -model.score(shop) == pytest.approx(model.inertia_)
    scaled = shop[NUMBERS] / np.ptp(shop[NUMBERS], axis=0)
    between = scaled.groupby(model.labels_).transform("mean").var()
    np.testing.assert_allclose(model.separation_, between / between.sum())


def test_clusters_in_data_without_clusters_are_less_stable():
    cloud = np.random.default_rng(0).normal(size=(300, 6))
    assert fitted(cloud, 5).describe()["stability"].max() < 0.75


@pytest.mark.parametrize("scale", ["range", "standard", "max", None])
def test_other_scales_are_those_of_the_array_estimator(shop, scale):
    expected = GeneticKMeans(5, scale=scale, random_state=0).fit(shop[NUMBERS])
    model = fitted(shop, 5, scale=scale)
    assert model.inertia_ == expected.inertia_
    assert -model.score(shop) == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("gap", [None, "NA", "?", "-", ":", "", " n/a ", -999, -9999.0])
def test_every_spelling_of_a_missing_value_gives_the_same_clusters(shop, gap):
    is_missing = np.random.default_rng(1).random((240, 3)) < 0.2
    with_nan = shop[NUMBERS].mask(is_missing)
    model, expected = fitted(shop[NUMBERS].astype(object).mask(is_missing, gap)), fitted(with_nan)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.labels_ == -1, is_missing.all(axis=1))
    assert f"{is_missing.sum()} missing values" in model.notes_[0]
    np.testing.assert_allclose(model.centers_, with_nan.groupby(model.labels_).mean().loc[0:], 1e-6)


@pytest.mark.parametrize(
    ("rest", "value", "count", "is_code"),
    [
        ((1, 60), -200, 5, True),
        ((1, 60), 9999, 4, True),
        ((1, 60), -1, 9, True),
        ((-5, 5), -99.9, 1, True),
        ((-900, 900), -999, 3, False),
        ((100, 900), 999, 9, False),
        ((-0.9, 3), -1, 9, False),
        ((1, 60), 0, 30, False),
    ],
)
def test_a_missing_value_code_must_stand_apart_from_the_other_values(rest, value, count, is_code):
    frame = pd.DataFrame({"x": np.r_[np.linspace(*rest, 100), [value] * count]})
    assert np.count_nonzero(fitted(frame, 2).labels_ < 0) == count * is_code
    assert (fitted(frame, 2, not_gaps=[value]).labels_ >= 0).all()
    assert np.count_nonzero(fitted(frame, 2, gaps=value).labels_ < 0) == count


@pytest.mark.parametrize("word", ["12 kg", "unknown", np.inf])
def test_text_in_a_numeric_column_is_reported(shop, word):
    shop["visits"] = shop["visits"].astype(object)
    shop.loc[17, "visits"] = word
    with pytest.raises(ValueError, match=f"row 17, column 'visits' contains '{word}'"):
        fitted(shop)
    assert "1 missing value " in fitted(shop, gaps=[word]).notes_[0]


def test_outliers_and_discrete_columns_do_not_dominate(shop):
    rng = np.random.default_rng(2)
    shop.loc[[5, 9], "age"] *= [100, -100]
    shop = shop.assign(
        letter=rng.random(240) < 0.5, till=rng.choice([1, 2, 3], 240, p=[0.45, 0.1, 0.45]),
        tax=np.where(rng.random(240) < 0.5, 0.1 * 3, 0.3),
    )  # fmt: skip
    model = fitted(shop)
    assert adjusted_rand_score(shop["group"], model.labels_) > 0.95
    assert adjusted_rand_score(shop["group"], fitted(shop, scale="range").labels_) < 0.5
    assert model.columns_ == [*NUMBERS, "letter", "till"]
    assert "age (rows 5, 9)" in model.notes_[0]
    assert np.flatnonzero(model.is_far(shop)).tolist() == [5, 9]


def test_a_small_distant_group_is_found():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[:25] += 40
    model = fitted(X, range(2, 5))
    assert (model.describe()["rows"].tolist(), model.k_choice_.clear) == ([19_975, 25], True)


def test_a_separate_group_is_chosen_although_halving_the_large_one_has_less_inertia():
    X = np.random.default_rng(0).random((2000, 2)) * [4, 1]
    X[:100] = X[:100] / 4 + [1.5, 3.4]
    model = fitted(X, "auto", scale=None)
    assert (model.describe()["rows"].tolist(), model.k_choice_.clear) == ([1900, 100], True)
    assert fitted(X, 2, scale=None).inertia_ < model.inertia_


def test_a_weight_of_two_is_two_such_columns(shop):
    twice = fitted(shop.assign(again=shop["age"]), 5)
    assert fitted(shop, 5, column_weights={"AGE": 2}).inertia_ == pytest.approx(
        twice.inertia_, 1e-3
    )


@pytest.mark.parametrize("east", [10, 177])
def test_latitude_and_longitude_are_one_location(east):
    places = np.random.default_rng(0).random((600, 2)) * [1, 8] + [60, east]
    flat = KMeans(5, n_init=10, random_state=0).fit(places * [1, np.cos(np.radians(60.5))])
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    model = fitted(pd.DataFrame(places, columns=["start_lat", "start_lng"]), 5)
    angles = haversine_distances(np.radians(places), np.radians(model.centers_)).min(axis=1)
    assert np.square(np.degrees(angles)).sum() < 1.01 * flat.inertia_
    assert model.describe()["description"][0].startswith("Around 60.")


def test_categories_form_clusters_when_named_or_alone(shop):
    shop["size"] = shop["group"].map({"a": "S", "b": "M", "c": "L"})
    shop.loc[np.flatnonzero(shop["group"] == "a")[:6], "size"] = ["s ", "s", "M", "M", "M", None]
    for model in fitted(shop[["group", "size"]]), fitted(shop, categories=["size"]):
        assert model.centers_["size"].tolist() == ["S", "M", "L"]
        sizes = shop["size"].str.strip().str.upper()
        expected = pd.crosstab(model.labels_, sizes, normalize="index")[[*"SML"]]
        np.testing.assert_allclose(model.category_shares_["size"], expected, atol=1e-9)
    assert fitted(shop, columns=["size", "age"]).columns_ == ["size", "age"]


def test_pandas_polars_and_their_types_agree(shop):
    shop["member"] = shop["group"] == "b"
    shop.loc[3, "income"] = np.nan
    expected = fitted(shop, 6, categories="group")
    nullable = shop.convert_dtypes().astype({"group": "category"}).set_index(shop.index[::-1])
    polars = pl.from_pandas(shop)
    for frame in nullable, polars, polars.cast({"group": pl.Categorical}).lazy():
        model = fitted(frame, 6, categories="group")
        np.testing.assert_array_equal(model.labels_, expected.labels_)
        np.testing.assert_array_equal(expected.predict(frame), expected.labels_)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_every_scikit_learn_check():
    results = check_estimator(TableKMeans(2), on_fail=None)
    assert [check["check_name"] for check in results if check["status"] == "failed"] == []


def test_it_is_a_scikit_learn_estimator(shop):
    model = pickle.loads(pickle.dumps(clone(fitted(shop)).fit(shop)))
    np.testing.assert_array_equal(model.predict(shop), model.labels_)
    pipeline = make_pipeline(TableKMeans(3), LogisticRegression()).fit(shop, shop["group"])
    assert pipeline.score(shop, shop["group"]) == 1
    array = shop[NUMBERS].to_numpy()
    np.testing.assert_array_equal(
        fitted(array, exclude=[0]).predict(array), fitted(array[:, 1:]).labels_
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": "many"}, "n_clusters must be"),
        ({"k": 0}, "n_clusters must be"),
        ({"k": 241}, "241 clusters from only 240 usable rows"),
        ({"columns": ["incme"]}, "Did you mean 'income'"),
        ({"columns": []}, "columns is empty"),
        ({"exclude": [*NUMBERS, "group"]}, "no column to cluster.*with columns="),
        ({"scale": "log"}, "scale must be one of"),
        ({"column_weights": {"age": -1}}, "The weight of column 'age'"),
        ({"init": [[1, 2]]}, "init must be"),
        ({"k": "auto", "max_time": 1}, "a fixed number of clusters, such as n_clusters=3"),
    ],
)
def test_mistakes_are_named(shop, options, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(shop, **options)


def test_a_column_that_is_missing_in_a_cluster_is_described_as_missing(shop):
    shop.loc[shop["group"] == "c", "visits"] = np.nan
    shop["deck"] = np.where(np.arange(240) < 6, shop["group"], None)
    model = fitted(shop)
    assert model.centers_["visits"].isna().tolist() == [False, False, True]
    assert "visits missing (100% vs 17% overall)" in model.describe()["description"][2]
    assert "deck" not in "".join(model.describe()["description"])


def test_a_missing_value_can_be_declared_for_one_column(shop):
    shop.loc[:4, ["age", "visits"]] = 0
    assert (
        fitted(shop, gaps={"Age": 0})
        .notes_[0]
        .startswith("Found 5 missing values in 5 rows: 5 in age.")
    )


@pytest.mark.filterwarnings("error")
def test_text_columns_are_used_if_they_outnumber_the_boolean_ones(shop):
    frame = shop[["group"]].assign(again=shop["group"] * 2, odd=np.arange(240) % 2 == 1)
    model = fitted(frame, "auto")
    assert (model.columns_, max(model.k_choice_.scores)) == (["group", "again", "odd"], 6)


def test_a_distant_group_of_locations_is_not_clipped_and_zero_zero_is_missing():
    places = np.random.default_rng(0).random((2000, 2)) + np.array([47, 8])
    places[:20], places[20:23] = [-33.9, 151.2], 0
    model = fitted(pd.DataFrame(places, columns=["lat", "lon"]), 2)
    assert model.centers_.loc[1].tolist() == pytest.approx([-33.9, 151.2])
    assert np.flatnonzero(model.labels_ < 0).tolist() == [20, 21, 22]


def test_a_refit_measures_as_its_model_did_and_can_be_cloned(shop):
    old = fitted(shop, 5, scale="standard", column_weights={"age": 4})
    again = clone(TableKMeans(init=old, random_state=0)).fit(shop)
    assert again.inertia_ == pytest.approx(old.inertia_, rel=0.01)


def test_a_tick_box_is_a_fraction_of_all_rows(shop):
    frame = shop[["group"]].assign(
        again=shop["group"], pie=np.where(np.arange(240) % 4, None, "Pie")
    )
    model = fitted(frame)
    expected = frame["pie"].notna().groupby(model.labels_).mean()
    np.testing.assert_allclose(model.category_shares_["pie"]["Pie"], expected)


def test_all_columns_with_invalid_text_are_reported_at_once(shop):
    shop = shop.astype(object)
    shop.loc[3, ["age", "visits"]] = "ask"
    with pytest.raises(ValueError, match=r"column 'age' contains 'ask'.*with errors: visits"):
        fitted(shop)


def test_a_uniform_column_does_not_dominate_long_tailed_ones():
    rng = np.random.default_rng(0)
    spending = rng.lognormal(size=(900, 1)) * rng.lognormal(0, 0.3, size=(900, 8))
    frame = pd.DataFrame(spending).add_prefix("shop ").assign(cohort=rng.integers(4, size=900))
    assert fitted(frame, 2).separation_["cohort"] < 0.05
    assert "from cohort alone" in fitted(frame, 2, scale="range").notes_[-1]


def test_a_column_that_is_mostly_zero_keeps_its_other_values():
    frame = pd.DataFrame({"solar": np.r_[np.zeros(970), 1, 2, 3, np.linspace(100, 300, 27)]})
    assert fitted(frame, 2).centers_["solar"][1] == pytest.approx(200, abs=10)


def test_t_without_f_is_not_boolean(shop):
    shop["parents"] = np.where(np.arange(240) % 20, "T", "A")
    assert "parents" in fitted(shop).columns_not_used_


def test_many_scores_marked_as_categories_are_not_left_out_for_one_measurement():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=90)
    frame = pd.DataFrame(
        {name: pd.Categorical((groups + shift) % 3) for shift, name in enumerate("abcd")}
    )
    model = TableKMeans(3, random_state=0).fit(frame.assign(age=rng.normal(40, 9, 90)))
    assert model.columns_ == [*"abcd", "age"]
    assert len(set(zip(groups, model.labels_, strict=True))) == 3


@pytest.mark.parametrize(("count", "is_code"), [(30, False), (900, True)])
def test_minus_one_beside_a_short_scale_is_a_code_if_it_outnumbers_the_rest(count, is_code):
    frame = pd.DataFrame({"score": np.r_[np.arange(180) % 9, [-1] * count]})
    assert np.count_nonzero(fitted(frame, 2).labels_ < 0) == count * is_code


def test_several_rankings_are_measurements_and_one_count_is_not():
    rng = np.random.default_rng(0)
    ranks = {name: rng.permutation(44) + 1 for name in ("luck", "wit", "speech")}
    model = fitted(pd.DataFrame({"seq": range(1, 45), **ranks, "phone": 0}), 2)
    assert model.columns_not_used_ == {"seq": "row numbers", "phone": "constant"}


def test_a_refit_goes_on_without_a_column_that_is_empty_now(shop):
    first = fitted(shop, column_weights={"visits": 2})
    with pytest.warns(UserWarning, match="only missing values in this table: visits"):
        second = fitted(shop.assign(visits=np.nan), init=first)
    assert "visits" in second.columns_not_used_
    assert np.mean(second.labels_ == first.labels_) > 0.9


def test_a_dict_of_single_values_is_rejected_clearly():
    with pytest.raises(ValueError, match="a list per column"):
        TableKMeans(1).fit({"age": 3})
