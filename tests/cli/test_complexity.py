import numpy as np
import pytest

from speciate import ClassicGeneticKMeans
from speciate.clustering import classic

X = np.random.default_rng(0).lognormal(size=(60, 2)).round(4)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "segments.csv"
    lines = [f"{row + 1},{a},{b}" for row, (a, b) in enumerate(X)]
    path.write_text("\n".join(["id,kurtosis,<b>damage", *lines]))
    return path


def test_json_holds_the_runs_that_the_options_ask_for(speciate, table):
    options = "-k 2 --generations 80 --population-size 10 --coefficient 3 --scale none --seed 4"
    result = speciate("complexity", table, "--json", *options.split()).json
    model = ClassicGeneticKMeans(2, 10, 0.4, 0.1, 3, 80, None, 4).fit(X)
    assert (result["n_rows"], result["columns"]) == (60, ["kurtosis", "<b>damage"])
    assert result["limit"] == result["limited"]["peak_population"] == 47
    assert result["limited"]["inertia"] == pytest.approx(model.inertia_)
    assert result["unlimited"]["generations"] == 80


def test_summary_and_report(speciate, table, tmp_path):
    done = speciate("complexity", table, "--generations", "200", "--report", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert done.status == 0
    for text in (done.out, page):
        assert "P_max = 62" in text
        assert "Columns not used: id" in text
    assert page.count("<img") == 2
    assert "<b>damage" not in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [("-k 61", "number of rows"), ("--generations 2", "--generations"), ("--columns x", "'x'")],
)
def test_a_mistake_ends_with_its_cause(speciate, table, options, cause):
    done = speciate("complexity", table, *options.split())
    assert (done.status, done.out) == (2, "")
    assert cause in done.err.splitlines()[-1]


@pytest.mark.filterwarnings("ignore")
def test_a_run_too_short_to_fit_advises_the_flag(speciate, table, monkeypatch):
    monkeypatch.setattr(classic, "MAX_POPULATION", 50)
    options = "--coefficient 0.5 --crossover-rate 1 --mutation-rate 1"
    done = speciate("complexity", table, *options.split())
    assert done.err.rstrip().endswith("Reduce --population-size.")


def test_an_empty_cell_gets_advice(speciate, table):
    table.write_text(table.read_text() + "\n61,,1")
    assert "leave out the column with --exclude" in speciate("complexity", table).err
