"""Named results, measured tables and `speciate status`."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from speciate import load_journal, minimize

COOLING = Path(__file__).parents[2] / "examples" / "cooling"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the program is awk")
BOX = """command = ["awk", '''BEGIN {
    print "area = " {w} * {h}
    print "Edge: " {w} + {h}; print "top Edge: 1"
}''']
max_evals = 25
[parameters]
w = [0.5, 9]
h = { low = 0.5, high = 9, start = 1 }
[results]
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(COOLING, tmp_path / "cooling"))


def test_a_named_result_is_maximised_under_a_limit_that_may_change(speciate):
    Path("box.toml").write_text(BOX + 'area = { goal = "maximize" }\nEdge = { high = 6 }')
    assert "The highest area is" in speciate("minimize", "box.toml").out
    assert speciate("status", "box.toml", "--json").json["info"]["area"] == pytest.approx(9, 1e-3)
    runs = load_journal("box.journal").to_frame()
    Path("box.toml").write_text(BOX + 'area = { goal = "maximize" }\nEdge = { high = 99 }')
    for command in "status", "minimize":
        again = speciate(command, "box.toml", "--json").json
        assert (again["nfev"], again["info"]["area"]) == (25, runs["area"].max())
    Path("box.toml").write_text(BOX + 'area = { goal = "maximize" }\nEdge = { high = 0.1 }')
    assert speciate("minimize", "box.toml").status == 1


def test_two_goals_give_a_front(speciate):
    Path("box.toml").write_text(BOX + 'area.goal = "maximize"\nEdge.goal = "minimize"')
    front = speciate("minimize", "box.toml", "--json").json
    assert np.median([abs(x["w"] - x["h"]) for x in front["x"]]) < 0.3
    speciate("status", "box.journal", "-o", "runs.parquet", "--report", "front.html")
    assert pd.read_parquet("runs.parquet")["front"].sum() == len(front["x"]) > 10
    assert "The Pareto front: no goal" in Path("front.html").read_text()


def test_a_measured_table_is_matched_on_its_x_column_however_it_is_saved(speciate, monkeypatch):
    fit = speciate("minimize", "problem.toml", "--max-evals", 10, "--json").json
    monkeypatch.setattr(sys, "argv", ["", *map(str, fit["x"].values())])
    runpy.run_path("simulate.py")
    curves, measured = pd.read_csv("curves.csv"), pd.read_csv("measured.csv")
    squares = sum(
        (
            ((np.interp(measured["time"], curves["time"], curves[name]) - measured[name]) / sigma)
            ** 2
        ).sum()
        for name, sigma in [("core", 1), ("surface", 2)]
    )
    assert fit["sum_of_squares"] == pytest.approx(squares)
    assert fit["x"] == pytest.approx({"conduction": 0.012, "convection": 0.05}, 0.02)
    other = measured.rename(columns=str.upper).iloc[::-1, ::-1]
    Path("measured.csv").write_text("Rig 3\n\n" + other.to_csv(sep=";", decimal=",", index=False))
    again = speciate("minimize", "problem.toml", "--max-evals", 10, "--json", "--report", "a.html")
    assert again.json["sum_of_squares"] == pytest.approx(squares)
    assert "Measured and predicted" in Path("a.html").read_text()


def test_a_run_can_be_read_while_it_goes_on(speciate, capsys):
    seen = []

    def objective(x):
        if len(seen) == 7:
            before = Path("run.journal").read_bytes()
            seen.append(speciate("status", "run.journal", "--json", "-o", "runs.csv").json)
            assert Path("run.journal").read_bytes() == before
        else:
            seen.append(x @ x)
        return x @ x

    result = minimize(objective, [(-1, 2)] * 2, 40, rng=0, journal="run.journal", verbose=True)
    assert (seen[7]["fun"], seen[7]["pending"], seen[7]["stop_reason"]) == (
        min(seen[:7]),
        [8],
        None,
    )
    assert pd.read_csv("runs.csv")["value"].tolist() == pytest.approx(seen[:7])
    assert f"/40 best {result.fun:.5g}" in capsys.readouterr().err
    loaded = load_journal("run.journal")
    assert (loaded.message, loaded.converged) == (result.message, result.converged)
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame(), atol=1e-6)


def test_status_overwrites_no_other_file(speciate):
    minimize(sum, [(0, 1)], 3, journal="run.journal")
    for target in "run.journal", "measured.csv":
        before = Path(target).read_bytes()
        assert speciate("status", "run.journal", "-o", target).status == 2
        assert Path(target).read_bytes() == before


def test_a_misspelt_result_ends_the_command_after_three_evaluations(speciate):
    Path("box.toml").write_text(BOX + 'aera = { goal = "maximize" }')
    assert "The result aera could not be read" in speciate("minimize", "box.toml").err
    assert len(list(Path("box.runs").glob("0*"))) == 3


def test_the_table_of_a_front_has_a_point_that_only_a_check_evaluated(speciate):
    Path("box.toml").write_text(BOX + 'area.goal = "maximize"\nEdge.goal = "minimize"')
    speciate("minimize", "box.toml", "--max-evals", 4)
    journal = Path("box.journal")
    journal.write_text(journal.read_text().replace('"Edge": ', '"Edge": 1'))
    printed = speciate("minimize", "box.toml", "--max-evals", 4, "--accept-changes").out
    front = speciate("status", "box.journal", "--json").json
    assert len(re.findall(r"^ *000\d ", printed, re.M)) == len(front["x"]) > 0


def test_a_nested_sweep_costs_one_evaluation_and_is_fitted_with_group_by(speciate):
    text = """command = ["awk", '''BEGIN {
        print "vg,vd,id"
        for (vg = 1; vg <= 2; vg += 0.5) for (vd = 0; vd <= 2; vd++) print vg "," vd "," {k}*vg*vd
    }''']
    max_evals = 8
    parameters.k = [1, 9]
    [measured]
    file = "sweeps.csv"
    x = "vd"
    """
    Path("sweeps.csv").write_text("vg,vd,id\n1,0.5,1.5\n1,2,6\n1.5,1,4.5\n")
    Path("fet.toml").write_text(text)
    assert "name it as group_by" in speciate("minimize", "fet.toml").err
    assert len(list(Path("fet.runs").glob("0*"))) == 1
    Path("fet.toml").write_text(text + 'group_by = "vg"')
    assert speciate("minimize", "fet.toml", "--json").json["x"]["k"] == pytest.approx(3, 1e-3)
    assert list(load_journal("fet.journal").predicted) == ["id (vg = 1)", "id (vg = 1.5)"]


def test_a_problem_file_gives_intervals_and_scores_its_held_out_rows(speciate):
    Path("line.toml").write_text("""command = ["awk", '''BEGIN {
        print "t,y"; for (t = 0; t <= 9; t++) printf "%d,%.12f\\n", t, {slope} * t
    }''']
    max_evals = 8
    posterior_evals = 12
    parameters.slope = [0, 5]
    measured = { file = "line.csv", x = "t", holdout = "check", sigma = 0.5, absolute_sigma = true }
    """)
    t = np.arange(10)
    data = pd.DataFrame({"t": t, "y": np.random.default_rng(0).normal(2 * t, 0.5), "check": t // 8})
    data.to_csv("line.csv", index=False)
    printed = speciate("minimize", "line.toml", "--report", "line.html").out
    assert "Estimates with 95% intervals" in printed
    assert "line.csv" in Path("line.html").read_text()
    fit = speciate("status", "line.toml", "--json").json
    slope, error = t[:8] @ data["y"][:8] / 140, 0.5 / np.sqrt(140)
    interval = fit["posterior"]["profile_intervals"]["slope"]
    assert list(interval.values()) == pytest.approx(slope + 1.96 * error * np.r_[-1:2], rel=1e-3)
    assert (fit["statistics"]["n"], fit["holdout_statistics"]["n"]) == (8, 2)
