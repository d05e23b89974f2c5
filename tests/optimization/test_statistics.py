"""How well a fit matches its data, and the report that records it."""

import base64
import math
import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score, root_mean_squared_error

from speciate import Optimizer, Outcome, calibrate, load_journal, minimize, pareto, plot
from speciate.optimization.goal.loss import Loss
from speciate.report.calibration import format_to_error

T = np.linspace(0, 5, 30)
BOUNDS = {"size": (0, 10), "rate": (0, 3)}
MEASURED = np.random.default_rng(0).normal(3 * np.exp(-0.7 * T), 0.05)


def decay(p):
    return p["size"] * np.exp(-p["rate"] * T)


def test_statistics_agree_with_scikit_learn_and_scipy():
    options = {"max_evals": 40, "absolute_sigma": True, "rng": 0}
    fit = calibrate(decay, MEASURED, BOUNDS, 0.05, **options)
    chi2 = np.sum((fit.predicted - MEASURED) ** 2) / 0.05**2
    expected = {
        "n": 30,
        "dof": 28,
        "rmse": root_mean_squared_error(MEASURED, fit.predicted),
        "r2": r2_score(MEASURED, fit.predicted),
        "aic": chi2 + 4,
        "chi2": chi2,
        "p_value": scipy.stats.chi2.sf(chi2, 28),
    }
    assert fit.statistics == pytest.approx(expected)
    assert "worse than" not in fit.message
    assert (
        "far worse than sigma allows"
        in calibrate(decay, MEASURED, BOUNDS, 0.003, **options).message
    )


def test_a_budget_given_as_sigma_shows_in_the_message():
    message = calibrate(decay, MEASURED, BOUNDS, 40, max_evals=30).message
    assert "budget of 30" in message
    assert "sigma was given as 40" in message


def test_absolute_sigma_needs_sigma():
    with pytest.raises(ValueError, match="absolute_sigma=True needs sigma"):
        calibrate(decay, MEASURED, BOUNDS, absolute_sigma=True)


@pytest.mark.parametrize("form", ["frame", "rows", "series", "dict"])
def test_held_out_values_are_scored_and_not_fitted(tmp_path, form):
    measured = pd.DataFrame({"a": MEASURED, "b": 2 * MEASURED + (T > 4)}, index=T)
    mask = pd.DataFrame({"b": T > 4, "a": T > 4}, index=T)
    holdout = {"frame": mask, "rows": T > 4, "series": mask["a"][::-1], "dict": dict(mask)}[form]

    def model(p):
        return np.c_[decay(p), 2 * decay(p)]

    options = {"max_evals": 30, "rng": 0}
    fit = calibrate(model, measured, BOUNDS, holdout=holdout, journal=tmp_path / "j", **options)
    without = calibrate(model, measured.mask(mask), BOUNDS, **options)
    assert (fit.x, fit.statistics) == (without.x, without.statistics)
    actual, predicted = measured[T > 4], fit.predicted[T > 4]
    assert fit.holdout_statistics == pytest.approx(
        {
            "n": actual.size,
            "rmse": math.sqrt(np.mean((actual - predicted).to_numpy() ** 2)),
            "r2": r2_score(actual, predicted, multioutput="variance_weighted"),
        }
    )
    assert load_journal(tmp_path / "j").holdout_statistics == fit.holdout_statistics


@pytest.mark.parametrize("holdout", [[3, 4, 5], np.ones(30, bool), T, "last"])
def test_a_wrong_holdout_is_refused(holdout):
    with pytest.raises(ValueError, match="holdout"):
        calibrate(decay, MEASURED, BOUNDS, holdout=holdout)


@pytest.mark.parametrize("form", [np.array, lambda values: {"y": values}, pd.Series])
def test_a_first_simulation_that_ends_early_is_a_failure(form):
    def model(p):
        values = decay(p)
        return form(values[values > 0.01])

    fit = calibrate(model, form(MEASURED), BOUNDS, max_evals=80, rng=0)
    assert fit.history["failure"][0]
    assert fit.x == pytest.approx({"size": 3, "rate": 0.7}, rel=0.03)


@pytest.mark.parametrize("name", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
def test_a_loss_can_be_inverted(name):
    loss, residuals = Loss(name, 2), np.linspace(-9, 9, 19)
    np.testing.assert_allclose(loss.invert(loss.transform(residuals)), residuals)


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9))
def test_rounding_keeps_what_the_error_resolves(value, error):
    assert abs(float(format_to_error(value, error)) - value) <= 0.051 * error


def test_an_estimate_has_only_its_meaningful_digits():
    cases = [(3.026880, 0.0283), (15766.5, 2900), (1.2345678e-7, 3e-10), (1e-5, 4e-4), (0, 0.5)]
    texts = ["3.027", "15800", "1.2346e-07", "1.0e-05", "0.00"]
    assert [format_to_error(*case) for case in cases] == texts


def read_report(result, path):
    """Return the report's tables by title, and the text of its figures."""
    result.report(path)
    page = BeautifulSoup(path.read_text(), "html.parser")
    tables = {}
    for title in page("h2")[1:]:
        rows = title.find_next("table")("tr")
        tables[title.text] = {
            row.find(["th", "td"]).text: [c.text for c in row("td")] for row in rows
        }
    images = [base64.b64decode(image["src"].partition(",")[2]).decode() for image in page("img")]
    return tables, " ".join(re.findall(r">([^<]+)</text>", " ".join(images)))


def test_the_report_of_a_calibration_is_a_whole_record(tmp_path):
    days = pd.date_range("2020-01-01", periods=30, freq="W", name="day")
    measured = pd.Series(MEASURED, days, name="<b>flow</b>")
    fit = calibrate(
        lambda p: Outcome(decay(p), {"slow": 2 - p["rate"]}),
        measured,
        BOUNDS | {"unused": (0, 1)},
        0.05,
        max_evals=60,
        holdout=T > 4,
        posterior_evals=40,
        constraints=[lambda p: 8 - p["size"]],
        rng=0,
    )
    tables, labels = read_report(fit, tmp_path / "fit.html")
    estimates = tables["Estimates with 95% intervals"]
    assert estimates["rate"][1] == f"{fit.x['rate']:.3f}"
    assert estimates["unused"][4] == "from bound to bound"
    assert tables["How well it fits"]["values"][1:] == ["24", "6"]
    margins = [
        float(row[1])
        for row in list(tables["Constraints (a margin of 0 or more is feasible)"].values())[1:]
    ]
    assert margins == pytest.approx([2 - fit.x["rate"], 8 - fit.x["size"]], rel=1e-4)
    assert (tables["Settings"]["sigma"], tables["Settings"]["max_evals"]) == (["0.05"], ["60"])
    assert "<b>flow</b>" in tables["The measured series"]
    for label in "day", "Mar", "held out", "95% band with noise", "unused":
        assert label in labels
    assert plot.fit_curves(fit).axes[0].get_xlabel() == "day"


def test_every_result_has_a_report_that_replaces_only_a_report(tmp_path):
    optimizer = Optimizer([(0, 1)] * 9)
    empty = optimizer.result
    for trial in optimizer.ask(3):
        optimizer.tell(trial, sum(trial.x) if trial.id else math.nan)
    minimize(sum, [(0, 1)], 5, journal=tmp_path / "run.journal")
    front = pareto(lambda x: (x[0], 1 - x[0]), [(0, 1)], 8)
    for result in empty, optimizer.result, front, load_journal(tmp_path / "run.journal"):
        tables, _ = read_report(result, tmp_path / "report.html")
        assert "seed" in tables["Settings"]
        assert max(len(row) for table in tables.values() for row in table.values()) <= 7
    before = (tmp_path / "run.journal").read_bytes()
    with pytest.raises(ValueError, match="not a report"):
        front.report(tmp_path / "run.journal")
    assert (tmp_path / "run.journal").read_bytes() == before
