"""Weights, size limits, the cosine metric and vectors, against `GeneticKMeans` and plain NumPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from speciate import GeneticKMeans, TableKMeans, load_model


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(0, 0.5, (300, 3)), columns=["east", "north", "demand"])
    frame.loc[:9, "north"] = frame.loc[0, "east"] = np.nan
    frame.to_csv("shops.csv", index=False)
    return frame


@pytest.fixture
def texts():
    rng, topic = np.random.default_rng(0), np.arange(120) % 3
    vectors = (rng.normal(size=(120, 8)) + 9 * np.eye(8)[topic]) * rng.lognormal(size=(120, 1))
    frame = pd.DataFrame(
        {
            "text": [f"note {row}" for row in range(120)],
            "stars": rng.random(120),
            "topic": np.array([*"abc"])[topic],
        }
    )
    frame["embedding"] = list(vectors.astype("f4"))
    Path("texts").mkdir()
    for part in range(12):
        frame[10 * part :][:10].to_parquet(f"texts/part-{part}.parquet", index=False)
    return frame


def test_territories_of_equal_demand(speciate, shops):
    even = shops["demand"][1:].sum() / 5
    limits = "--size-min", 0.98 * even, "--size-max", 1.02 * even
    result = speciate(
        "cluster",
        "shops.csv",
        "-k",
        5,
        "--weights",
        "Demand",
        *limits,
        "--scale",
        "none",
        "-o",
        "out.csv",
        "--json",
    ).json
    groups = pd.read_csv("out.csv").groupby("cluster")
    assert result["columns_not_used"] == {"demand": "the weights"}
    assert (result["n_unclustered"], result["sizes"]) == (1, groups.size().tolist())
    assert result["cluster_weights"] == pytest.approx(groups["demand"].sum().tolist())
    assert result["cluster_weights"] == pytest.approx([even] * 5, 0.02)
    inertia = 0
    for (_, rows), centre in zip(groups, result["centers"], strict=True):
        cells = np.ma.masked_invalid(rows[["east", "north"]])
        assert np.ma.average(cells, 0, rows["demand"]).tolist() == pytest.approx(centre)
        inertia += ((cells - centre) ** 2).sum(axis=1) @ rows["demand"]
    assert result["inertia"] == pytest.approx(inertia)


def test_each_cluster_keeps_its_own_limit_in_the_command_and_in_python(speciate, shops):
    speciate("cluster", "shops.csv", "-k", 3, "--size-max", "20:200:80", "-o", "out.csv")
    labels = TableKMeans(3, size_max=[20, 200, 80], random_state=0).fit_predict(shops)
    assert np.bincount(labels).tolist() == [20, 200, 80]
    np.testing.assert_array_equal(pd.read_csv("out.csv")["cluster"], labels)


def test_weights_count_as_repeated_rows(shops):
    shops["demand"] = np.arange(300) % 3
    weighted = TableKMeans(3, scale=None, weights="demand", effort="thorough", random_state=0).fit(
        shops
    )
    repeated = shops.loc[shops.index.repeat(shops["demand"]), ["east", "north"]]
    assert weighted.inertia_ == pytest.approx(
        GeneticKMeans(3, effort="thorough").fit(repeated).inertia_, 1e-3
    )
    assert weighted.describe()["weight"].sum() == 300


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_a_folder_of_embeddings(speciate, texts, metric):
    outputs = "-o", "out.parquet", "--save", "model.json", "--report", "out.html"
    result = speciate("cluster", "texts", "-k", 3, "--metric", metric, *outputs, "--json").json
    assert (result["columns"], result["columns_not_used"]["stars"]) == (
        ["embedding"],
        "beside vectors",
    )
    out, vectors = pd.read_parquet("out.parquet"), np.stack(texts["embedding"])
    assert out["text"].tolist() == texts["text"].tolist()
    centres = [centre for (centre,) in result["centers"]]
    distances = cdist(vectors, centres, "cosine" if metric == "cosine" else "sqeuclidean")
    assert result["inertia"] == pytest.approx(distances.min(axis=1).sum(), 1e-4)
    for labels in out["cluster"], load_model("model.json").predict(texts):
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))
    assert speciate("predict", "model.json", "texts", "--json").json["sizes"] == result["sizes"]
    assert (
        speciate("cluster", "texts", "--init", "model.json", "--json").json["inertia"]
        <= result["inertia"] * 1.0001
    )


def test_cosine_on_plain_columns_chooses_k_and_skips_zero_rows(texts):
    rows = np.vstack([np.zeros(8), *texts["embedding"]])
    model = TableKMeans(metric="cosine", random_state=0).fit(rows)
    assert (model.labels_[0], np.bincount(model.labels_[1:]).tolist()) == (-1, [40] * 3)
    assert model.transform(rows[1:]) == pytest.approx(cdist(rows[1:], model.centers_, "cosine"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("shops.csv --size-max 100", "--size-max needs a fixed number of clusters"),
        (
            "shops.csv -k 2 --size-max 100",
            "could hold at most 200 rows, but there are 300 rows",
        ),
        ("shops.csv -k 2 --size-max 1,000", "--size-max must be one size"),
        ("shops.csv -k 2 --size-min=", "--size-min must be one size"),
        ("shops.csv -k 2 --size-min=-5", "--size-min must be at least 0"),
        ("shops.csv -k 2 --column-weights east=-1", "must be above zero"),
        ("shops.csv -k 2 --delimiter ;", "check the delimiter (--delimiter)"),
        ("shops.csv -k 2 --classic --effort fast", "cannot be combined with --effort."),
        ("texts --weights text", "for --weights, because it holds text"),
        ("shops.csv --weights north", "row 2 has a missing value."),
        ("shops.csv --metric cosine", "shops.csv has a missing value in row 2"),
        ("shops.csv --metric cosine --scale range", "cannot be combined with --scale"),
        ("texts -o texts/out.parquet", "a part of texts"),
    ],
)
def test_a_mistake_names_its_cause(speciate, shops, texts, arguments, cause):
    done = speciate("cluster", *arguments.split())
    assert done.status == 2
    assert cause in done.err


def test_vectors_survive_a_text_file_and_empty_or_short_ones_are_detected(speciate, texts):
    speciate("cluster", "texts", "-k", 3, "-o", "out.csv", "--save", "model.json")
    texts.to_csv("pandas.csv", index=False)
    for file in "out.csv", "pandas.csv":
        assert speciate("cluster", file, "-k", 3, "--json").json["columns"] == ["embedding"]
    texts.at[5, "embedding"] = np.empty(0, "f4")
    assert TableKMeans(3).fit_predict(texts["embedding"])[5] == -1
    assert load_model("model.json").predict(texts.assign(embedding=None)).tolist() == [-1] * 120
    texts.at[7, "embedding"] = np.ones(3, "f4")
    with pytest.raises(ValueError, match="vectors of 8 values, but row 7 has 3"):
        TableKMeans(3).fit(texts)


def test_a_model_remembers_its_weights(shops):
    model = TableKMeans(3, weights="demand", random_state=0).fit(shops := shops.dropna())
    assert model.score(shops) == pytest.approx(-model.inertia_)
    assert TableKMeans(init=model).fit(shops).inertia_ == pytest.approx(model.inertia_, 0.01)


def test_the_summary_explains_its_terms(speciate, shops):
    summary = speciate("cluster", "shops.csv", "-k", 2, "--columns", "east,north").out
    for text in "bootstrap stability", "demand (not named in --columns)", "1 in east, 10 in north":
        assert text in summary
    assert summary.count("count any header rows") == 1
