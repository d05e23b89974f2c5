"""Saved models, new rows and refits, in Python and through the command."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speciate import TableKMeans, load_model, minimize
from speciate.tables.model_file import from_document


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    shop["member"] = shop["group"] == "b"
    shop.loc[[4, 8], ["age", "income", "visits", "member"]] = [np.nan, np.nan, np.nan, False]
    shop.to_csv("shop.csv", index=False)


@pytest.mark.parametrize("k", [4, "auto"])
def test_the_command_and_python_agree(speciate, shop, k):
    result = speciate(
        "cluster",
        "shop.csv",
        "-k",
        k,
        "--exclude",
        "member",
        "--seed",
        3,
        "--json",
        "-o",
        "out.csv",
    ).json
    model = TableKMeans(k, exclude="member", random_state=3).fit(shop)
    assert pd.read_csv("out.csv")["cluster"].fillna(-1).tolist() == model.labels_.tolist()
    assert Path("out.csv").read_text().splitlines()[5].endswith("False,")
    assert (result["n_rows"], result["n_unclustered"], result["gaps"]["age"]) == (240, 2, 2)
    assert result["descriptions"] == model.describe()["description"].tolist()
    assert result["centers"] == model.centers_.to_numpy().tolist()


def test_a_saved_model_gives_the_same_results(speciate, shop):
    model = TableKMeans(5, categories=["group"], random_state=0).fit(shop)
    model.save("model.json")
    loaded, shuffled = load_model("model.json"), shop.iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(loaded.transform(shuffled), model.transform(shop))
    pd.testing.assert_frame_equal(loaded.describe(), model.describe())
    assert speciate("predict", "model.json", "shop.csv", "-o", "out.xlsx").status == 0
    assert (
        pd.read_excel("out.xlsx", engine="openpyxl")["cluster"].tolist() == model.labels_.tolist()
    )


def test_new_rows(speciate):
    speciate("cluster", "shop.csv", "-k", 3, "--categories", "group", "--save", "model.json")
    Path("new.csv").write_text(
        "Visits;Group;Income;Age;member\n9;new;25000;55,5;TRUE\n2;a;-999;30;false\n"
        "9;a;90000;20;FALSE\n5;c;9000000;40;FALSE\n?;;;;\n"
    )
    result = speciate("predict", "model.json", "new.csv", "--json", "-o", "out.parquet").json
    written = pd.read_parquet("out.parquet")
    assert written["cluster"].fillna(-1).tolist() == [1, 0, 2, 2, -1]
    assert written["far"][:4].tolist() == [False, False, True, True]
    assert (result["far_rows"], result["sizes"]) == ([4, 5], [1, 1, 2])
    assert "'new'" in speciate("predict", "model.json", "new.csv").out
    Path("new.csv").write_text("visits,age\n1,2\n")
    assert (
        "no column 'income', which the model needs"
        in speciate("predict", "model.json", "new.csv").err
    )


def test_a_refit_keeps_the_numbers_when_the_sizes_change(speciate, shop):
    old = TableKMeans(3, random_state=0).fit(shop)
    old.save("old.json")
    new = shop.drop(index=np.flatnonzero(shop["group"] == "a")[20:]).dropna()
    expected = new["group"].map("abc".index).tolist()
    for init in (old, old.centers_, "old.json"):
        assert TableKMeans(init=init).fit_predict(new).tolist() == expected
    new.to_csv("new.csv", index=False)
    assert (
        speciate("cluster", "new.csv", "--init", "old.json", "--json").json["sizes"]
        == np.bincount(expected).tolist()
    )


def test_no_output_destroys_what_the_command_could_not_have_written(speciate, shop):
    shop.to_csv("other.csv")
    Path("page.html").write_text("<p>Mine</p>")
    minimize(lambda x: x[0], [(0, 1)], 3, journal="run.txt")
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet in ("Sheet1", "Sheet2"):
            shop.assign(cluster=0).to_excel(book, sheet_name=sheet)
    for name in ("other.csv", "page.html", "run.txt", "book.xlsx"):
        before = Path(name).read_bytes()
        for option in ("-o", "--report", "--save"):
            assert "the file exists" in speciate("cluster", "shop.csv", "-k", 2, option, name).err
        for option in ("-o", "--table"):
            assert (
                "the file exists" in speciate("fatigue", "shop.csv", "--slope", 5, option, name).err
            )
        with pytest.raises(ValueError, match="it exists"):
            TableKMeans(2).fit(shop).save(name)
        assert Path(name).read_bytes() == before
    for k in (2, 3):
        outputs = ("-o", "out.xlsx", "--report", "out.html", "--save", "out.json")
        assert speciate("cluster", "shop.csv", "-k", k, *outputs).status == 0
    assert (
        max(row[-1] or 0 for row in list(openpyxl.load_workbook("out.xlsx").active.values)[1:]) == 2
    )


def test_advice_names_only_the_options_that_the_caller_has(speciate, shop):
    TableKMeans(3).fit(shop).save("model.json")
    shop = shop.astype(object)
    shop.loc[3, "age"] = "ask"
    shop.to_csv("bad.csv", index=False)
    with pytest.raises(ValueError, match=r"with gaps=, or leave out the column with exclude=\."):
        TableKMeans(3).fit(shop)
    error = speciate("cluster", "bad.csv").err
    assert "with --gap, or leave out the column with --exclude." in error
    assert speciate("predict", "model.json", "bad.csv").err.endswith(" Correct the cell.\n")
    assert "Leave out -k," in speciate("cluster", "shop.csv", "-k", 2, "--init", "model.json").err


STORED = json.loads((Path(__file__).parents[1] / "releases" / "model-1" / "model.json").read_text())


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from([None, [], {}, "x", 1, -1.5, [1], np.nan, True]))
def test_a_corrupt_model_is_rejected_or_usable(data, value):
    document = node = json.loads(json.dumps(STORED))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], list | dict) and node[key] and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    node[key] = value
    try:
        model = from_document(document)
    except ValueError as error:
        outcome = "model" in str(error)
    else:
        outcome = list(model.decode(model.clusters[0].center)) == model.columns
    assert outcome


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: TableKMeans(size_min=50).fit(t), "^size_min needs a fixed"),
        (lambda t: TableKMeans(column_weights=[1, 2]).fit(t), "^column_weights must be a dict"),
        (lambda t: TableKMeans(init="k-means++").fit(t), "^init must be .* no file named"),
        (lambda t: TableKMeans(weights="group").fit(t), "for weights, because it holds text"),
        (lambda t: TableKMeans(weights="w").fit(t.assign(w=-1)), "row 0 has a negative value"),
        (lambda t: TableKMeans().fit("shop.csv"), "not a path"),
        (lambda t: TableKMeans(2).fit(t).predict(t.iloc[0]), "For one row"),
        (lambda t: TableKMeans(2).fit(t).predict(t.assign(age="old")), r"Correct the cell\.$"),
    ],
)
def test_a_mistake_gets_advice_that_applies(shop, call, message):
    with pytest.raises(ValueError, match=message):
        call(shop)
