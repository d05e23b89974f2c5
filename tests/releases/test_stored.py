"""What a release stored opens whole. Each folder here was written by the release that names it."""

import json
import math
import pickle
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from speciate import Categorical, Integer, Real, least_squares, load_journal, load_model, minimize
from speciate.optimization.methods import adaptive

STORED = Path(__file__).parent / "0.1.0"
CALLS = runpy.run_path(str(STORED / "write.py"))


@pytest.fixture(params=["same search", "another search"])
def _any_search(request, monkeypatch):
    """Also run a test with a search that takes another path, as a later release's may."""
    if request.param == "another search":
        engine = adaptive.Engine
        monkeypatch.setattr(
            adaptive, "Engine", lambda old, seed, *rest: engine(old, seed + 1, *rest)
        )


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def finished(path):
    lines = [line for line in Path(path).read_text().splitlines() if line.endswith("}")]
    events = list(map(json.loads, lines[1:]))
    voided = [place for place, event in enumerate(events) if event["event"] == "discard"]
    events = events[max(voided, default=0) :]
    return [event for event in events if event["event"] in ("result", "failure")]


def assert_begins_with(history, stored):
    count = len(stored)
    values = [event.get("value", np.nan) for event in stored]
    costs = [np.square(value).sum() / 2 if isinstance(value, list) else value for value in values]
    np.testing.assert_allclose(history["value"][:count], costs, rtol=1e-15)
    assert history["id"][:count].tolist() == [event["id"] for event in stored]
    assert history["failure"][:count] == [event.get("cause") for event in stored]
    assert history["seconds"][:count].tolist() == [event["seconds"] for event in stored]


@pytest.mark.parametrize("name", ["adaptive", "similarity", "mixed", "fit"])
@pytest.mark.usefixtures("_any_search")
def test_a_journal_from_python_resumes(name):
    stored = finished(f"{name}.journal")
    for budget in (24, 30, 36):
        result = CALLS["run"](name, budget)
        assert (len(stored), result.nfev) == (24, budget)
        assert result.checks[0]["value"] == pytest.approx(result.checks[0]["recorded"])
        assert_begins_with(result.history, stored)
        assert not pd.DataFrame(list(result.history["x"])).duplicated().any()
    assert finished(f"{name}.journal")[:24] == stored
    if name == "mixed":
        fuels = {"#3 [1, 2]": (1, 2), "#4 sqrt": math.sqrt}
        expected = [fuels.get(event["x"]["fuel"], event["x"]["fuel"]) for event in stored]
        assert [x["fuel"] for x in result.history["x"][:24]] == expected
    else:
        assert result.history["x"][:24].tolist() == [event["x"] for event in stored]


def test_the_papers_method_goes_on_where_the_release_stopped():
    CALLS["run"]("similarity", 30)
    last = [each for each in Path("similarity.journal").read_text().splitlines() if "start" in each]
    assert json.loads(last[-1])["replayed"]


def test_a_version_1_journal_is_checked_with_noise_too_and_refused_for_another_objective():
    call = {"bounds": CALLS["BOX"], "max_evals": 24, "journal": "adaptive.journal"}
    with pytest.raises(ValueError, match="now gives"):
        minimize(lambda x: CALLS["booth"](x) + 1, **call)
    assert minimize(CALLS["booth"], **call, noisy=True).nfev == 24


@pytest.mark.usefixtures("_any_search")
def test_a_version_2_journal_with_every_kind_of_event_resumes():
    folder = Path(__file__).parent / "journal-2"
    stored = finished(shutil.copy(folder / "every_event.journal", "2.journal"))
    kept = [event for event in stored if "outage" not in event.get("cause", "")]
    result = runpy.run_path(str(folder / "write.py"))["run"]("2.journal", 16, shift=0.5)
    assert (len(stored), len(kept), result.nfev) == (20, 10, 16)
    assert_begins_with(result.history, kept)
    assert result.history["labels"] == ("inlet", "outlet", "wall")


@pytest.mark.skipif(sys.platform == "win32", reason="the program is a shell script")
def test_a_journal_from_the_command_resumes(speciate):
    stored = finished("program/problem.journal")
    best = min(stored, key=lambda event: event["value"])
    same = speciate("minimize", "program/problem.toml", "--json").json
    assert (same["nfev"], same["x"], same["fun"]) == (10, best["x"], best["value"])
    assert speciate("minimize", "program/problem.toml", "--json", "--max-evals", 13).status == 0
    now = finished("program/problem.journal")
    assert (len(now), now[:10]) == (13, stored)


def version_1_model(x):
    if x["tanks"] > 6:
        raise RuntimeError("diverged")
    return [x["rate"] - 0.5, x["tanks"] - 3, 0.0 if x["scheme"] == "rk4" else 1.0]


@pytest.mark.usefixtures("_any_search")
def test_a_journal_with_every_kind_of_event_and_a_torn_line_resumes():
    bounds = {
        "rate": Real(0.01, 10, log=True),
        "tanks": Integer(1, 8),
        "scheme": Categorical(["euler", "rk4", None]),
    }
    stored = finished("every_event.journal")
    result = least_squares(version_1_model, bounds, 30, rng=1, journal="every_event.journal")
    points = result.history["x"]
    assert (len(stored), result.nfev) == (20, 30)
    assert_begins_with(result.history, stored)
    assert points[:20] == [event["x"] for event in stored]
    assert not any(x in points[:20] for x in points[20:])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", CALLS["estimators"]())
def test_a_pickled_estimator_predicts_and_refits(name):
    expected = json.loads(Path("predictions.json").read_text())[name]
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    rows = CALLS["rows"](name.partition("-")[2], 75)
    assert model.get_params() == CALLS["estimators"]()[name].get_params()
    assert model.inertia_ == expected["inertia"]
    assert model.predict(rows[60:]).tolist() == expected["labels"]
    assert model.transform(rows[60:]).min(axis=1) == pytest.approx(expected["nearest"], rel=1e-5)
    assert model.score(rows[:60]) == pytest.approx(-expected["inertia"], rel=1e-5)
    assert len(model.fit(rows).labels_) == 75


def test_a_version_1_model_predicts_as_it_did():
    folder = Path(__file__).parent / "model-1"
    rows = pd.read_csv(folder / "rows.csv")
    for model in (
        load_model(folder / "model.json"),
        pickle.loads((folder / "model.pickle").read_bytes()),
    ):
        assert model.predict(rows).tolist() == rows["cluster"].tolist()
        np.testing.assert_allclose(model.transform(rows).min(axis=1), rows["distance"])
        assert model.centers_["kind"].nunique() == len(model.describe()) == 3


@pytest.mark.parametrize("name", ["adaptive", "similarity", "mixed", "fit", "every_event"])
def test_a_version_1_journal_is_read_without_its_objective(name):
    assert_begins_with(load_journal(f"{name}.journal").history, finished(f"{name}.journal"))


@pytest.mark.usefixtures("_any_search")
def test_a_version_3_journal_is_read_and_resumes():
    folder = Path(__file__).parent / "journal-3"
    stored = load_journal(shutil.copy(folder / "calibration.journal", "3.journal"))
    resumed = runpy.run_path(str(folder / "write.py"))["run"]("3.journal", 12)
    assert (stored.nfev, stored.stop_reason, resumed.nfev) == (8, "max_evals", 12)
    pd.testing.assert_frame_equal(resumed.to_frame()[:8], stored.to_frame())
    assert stored.info == {"peak": max(stored.predicted["height"])}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.usefixtures("_any_search")
def test_the_pickles_of_the_second_release_predict_and_go_on():
    folder = Path(__file__).parent / "0.2.0"
    stored = pickle.loads((folder / "estimators.pickle").read_bytes())
    for name, (fresh, rows) in runpy.run_path(str(folder / "write.py"))["ESTIMATORS"].items():
        model, labels = stored[name]
        assert (model.get_params(), model.predict(rows).tolist()) == (fresh.get_params(), labels)
    optimizer, best = pickle.loads((folder / "optimizer.pickle").read_bytes())
    assert (optimizer.best, optimizer.nfev) == (best, 6)
    assert [trial.id for trial in optimizer.pending + optimizer.ask()] == [6, 7, 8]


SECOND = Path(__file__).parent / "0.2.0"
SECOND_CALLS = runpy.run_path(str(SECOND / "write_results.py"))
SECOND_CONTENTS = json.loads((SECOND / "results.json").read_text())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_results_and_choices_of_k_hold_what_they_held():
    stored = pickle.loads((SECOND / "results.pickle").read_bytes())
    assert SECOND_CALLS["contents"](stored) == SECOND_CONTENTS
    assert len(stored["table"].describe()) == SECOND_CONTENTS["table"]["best_k"]


@pytest.mark.parametrize("name", SECOND_CALLS["RUNS"])
@pytest.mark.usefixtures("_any_search")
def test_a_journal_of_the_second_release_is_read_and_resumes(name):
    shutil.copy(SECOND / f"{name}.journal", ".")
    count, expected = SECOND_CALLS["N_STORED"], SECOND_CONTENTS["runs"][name]["frame"]
    # A journal rounds the durations.
    expected = expected | {"seconds": pytest.approx(expected["seconds"], abs=1e-6)}
    if name == "calibration":
        # The loss is computed again, and its last bit depends on the processor.
        expected["value"] = pytest.approx(expected["value"], rel=1e-14)
    loaded = SECOND_CALLS["plain"](load_journal(f"{name}.journal").to_frame())
    assert loaded == expected

    resumed = SECOND_CALLS["run"](name, count + 6).to_frame()
    assert len(resumed) == count + 6
    beginning = SECOND_CALLS["plain"](resumed[:count])
    # Later evaluations may dominate the stored ones, and so change which are on the front.
    assert beginning | {"front": None} == expected | {"front": None}
