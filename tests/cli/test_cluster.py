import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WINE, "wine.csv")


def test_the_example_is_the_published_table():
    np.testing.assert_array_equal(pd.read_csv(WINE).iloc[:, 1:], load_wine().data)


def test_wine_reaches_the_best_known_inertia(speciate):
    result = speciate("cluster", "wine.csv", "-k", 3, "--json", "-o", "out.csv").json
    assert round(result["inertia"], 3) == 48.954
    assert (result["n_rows"], len(result["columns"])) == (178, 13)
    assert result["columns_not_used"] == {"cultivar": "not numbers"}
    assert result["sizes"] == sorted(result["sizes"], reverse=True)

    groups = pd.read_csv("out.csv").groupby("cluster")[result["columns"]]
    assert groups.size().tolist() == result["sizes"]
    np.testing.assert_allclose(groups.mean(), result["centers"])
    kept = [line.rpartition(",")[0] for line in Path("out.csv").read_text().splitlines()]
    assert kept == WINE.read_text().splitlines()


def test_the_order_of_clusters_does_not_depend_on_the_seed(speciate):
    Path("ties.csv").write_text("x\n" + "9\n9.5\n1\n1.5\n5\n5.5\n")
    for seed in range(4):
        result = speciate("cluster", "ties.csv", "-k", 3, "--seed", seed, "--json").json
        np.testing.assert_allclose(result["centers"], [[1.25], [5.25], [9.25]])


def test_summary(speciate):
    done = speciate(
        "cluster", "wine.csv", "-k", 3, "--columns", "ALCOHOL,proline", "--scale", "none"
    )
    assert "178 rows, 14 columns" in done.err
    assert "Columns used: alcohol, proline." in done.out
    assert "not scaled" in done.out
    assert done.out.splitlines()[-3].split() == ["rows", "69", "62", "47", "178"]


def test_a_large_summary_is_cut_short(speciate):
    done = speciate("cluster", "wine.csv", "-k", 70, "--effort", "fast")
    assert "use --json to see all" in done.out
    assert len(done.out.splitlines()) < 100


def test_auto_finds_the_groups_and_ignores_ids(speciate):
    X, truth = make_blobs(400, centers=5, n_features=3, cluster_std=0.3, random_state=1)
    frame = pd.DataFrame(X, columns=[*"xyz"]).assign(user_id=np.arange(400) * 7)
    frame.to_csv("blobs.csv")
    result = speciate("cluster", "blobs.csv", "-k", "auto", "--json", "-o", "out.parquet").json
    assert (result["n_clusters"], result["columns"]) == (5, [*"xyz"])
    assert result["k_choice"]["clear"]
    assert adjusted_rand_score(truth, pd.read_parquet("out.parquet")["cluster"]) == 1


def test_auto_goes_on_to_many_clusters(speciate):
    grid = np.indices((6, 6)).reshape(2, -1).T
    np.save("grid.npy", make_blobs(720, centers=grid, cluster_std=0.05, random_state=0)[0])
    assert speciate("cluster", "grid.npy", "--json").json["sizes"] == [20] * 36


def test_auto_says_when_there_are_no_clusters(speciate):
    np.save("noise.npy", np.random.default_rng(0).normal(size=(300, 4)))
    result = speciate("cluster", "noise.npy", "-k", "2-6", "--json").json
    assert not result["k_choice"]["clear"]
    assert list(result["k_choice"]["scores"]) == [*"23456"]
    assert result["k_choice"]["message"] in speciate("cluster", "noise.npy", "-k", "2-6").out


def test_classic_is_the_estimator(speciate):
    from speciate import ClassicGeneticKMeans

    result = speciate("cluster", "wine.csv", "-k", 3, "--classic", "--seed", 5, "--json").json
    model = ClassicGeneticKMeans(3, scale="range", random_state=5).fit(load_wine().data)
    assert result["inertia"] == model.inertia_


def test_the_report_stands_alone_and_keeps_names_as_text(speciate):
    frame = pd.read_csv(WINE).iloc[:, 1:4].set_axis(["<script>x</script>", "$a_{$", "=1"], axis=1)
    frame.to_csv("odd.csv", index=False)
    assert speciate("cluster", "odd.csv", "--seed", 12345, "--report", "page.html").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;x" in page
    assert "12345" in page
    assert page.count("src=") == page.count('src="data:image/svg+xml') == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "missing.csv: No such file"),
        (".", "folder without Parquet files"),
        ("wine.csv -k 0", "such as 2-40, but got '0'"),
        ("wine.csv -k 9-3", "such as 2-40, but got '9-3'"),
        ("wine.csv -k 500", "500 clusters from only 178 usable rows"),
        ("wine.csv --scale log", "'log' is not one of"),
        ("wine.csv --colums hue", "--columns"),
        ("wine.csv --columns hew", "Did you mean 'hue'"),
        ("wine.csv --column-weights hue", "--column-weights must be like"),
        ("wine.csv --column-weights cultivar=2", "--column-weights has a weight for"),
        ("wine.csv --gap hew=0", "Did you mean 'hue'"),
        ("wine.csv --save wine.csv", "it is an input"),
        ("wine.csv --init link.csv", "not a model"),
        ("wine.csv --classic", "such as -k 3"),
        ("wine.csv -k 3 --classic --effort fast", "cannot be combined with --effort"),
        ("wine.csv -k 3 --max-time nan", "--max-time"),
        ("wine.csv -k 3 --max-time 1e308", "--max-time"),
        ("wine.csv -o ./wine.csv", "it is an input"),
        ("wine.csv --report link.csv", "it is an input"),
        ("wine.csv -o out.csv --report out.csv", "another output"),
        ("wine.csv -o nowhere/out.csv", "does not exist"),
        ("wine.csv -o out.json", "must end in"),
        ("wine.csv --encoding klingon", "not a known encoding"),
        ("wine.csv --delimiter ab", "one character"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(speciate, arguments, cause):
    Path("link.csv").hardlink_to("wine.csv")
    done = speciate("cluster", *arguments.split())
    assert (done.status, done.out) == (2, "")
    (line,) = [line for line in done.err.splitlines() if not line.startswith("Read ")]
    assert line.startswith("Error: ")
    assert cause in line
    assert sorted(path.name for path in Path().iterdir()) == ["link.csv", "wine.csv"]
    assert Path("wine.csv").read_bytes() == WINE.read_bytes()
