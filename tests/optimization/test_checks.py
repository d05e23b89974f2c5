"""Evaluating known points again: on resuming, and when evaluations begin to fail."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from speciate import Outcome, least_squares, load_journal, minimize, pareto

BOX = [(-5, 5), (-5, 5)]


class Rig:
    """A simulator that raises `error` from its call number `breaks_at` on."""

    def __init__(self, shift=0.0, breaks_at=None, error=OSError, noise=0.0, seed=0):
        self.shift, self.breaks_at, self.error, self.noise = shift, breaks_at, error, noise
        self.calls, self.random = [], np.random.default_rng(seed)

    def __call__(self, x):
        self.calls.append(x.tolist())
        if self.breaks_at is not None and len(self.calls) > self.breaks_at:
            raise self.error("no licence")
        value = np.cosh(x[0] - 1.3) + np.hypot(x[1] - 0.4, 0.7) + self.shift
        return value + self.noise * self.random.normal()


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return tmp_path / "run.journal"


@pytest.fixture
def run(journal):
    def run(rig, max_evals=12, bounds=BOX, **options):
        return minimize(rig, bounds, max_evals, "plain", rng=0, journal=journal, **options)

    return run


@pytest.mark.parametrize("budget", [12, 15])
def test_a_resume_costs_one_check_which_is_recorded_and_reported(run, journal, budget):
    first, rig = run(Rig()), Rig()
    result = run(rig, budget)
    assert (first.checks, result.nfev, len(rig.calls)) == ([], budget, budget - 11)
    (check,) = result.checks
    assert rig.calls[0] == check["x"].tolist() == first.x.tolist()
    assert check["value"] == check["recorded"] == first.fun
    assert "after 1 extra evaluation reproduced" in result.message
    events = list(map(json.loads, journal.read_text().splitlines()[1:]))
    assert [entry["id"] for entry in events if entry["event"] == "check"] == [check["id"]]


def test_a_rejection_shows_both_values(run):
    first = run(Rig())
    with pytest.raises(ValueError, match=f"gave {first.fun:g}, and now gives {first.fun + 2:g}"):
        run(Rig(shift=2))


def test_a_rejection_names_the_python_arguments(run):
    run(Rig())
    with pytest.raises(ValueError, match=r"pass accept_changes=True to .* set noisy=True\.$"):
        run(Rig(shift=2))


def test_checks_stay_within_new_bounds_and_constraints(run):
    best, rig = run(Rig(), 30).x, Rig()
    limits = {"bounds": [(-5, best[0] - 0.01), (-5, 5)], "constraints": lambda x: x[1] < 0}
    assert len(run(rig, 1, **limits).checks) == 3
    assert (np.array(rig.calls) < [best[0], 0]).all()
    with pytest.raises(ValueError, match="differ in name or number"):
        run(rig, bounds=BOX * 2, accept_changes=True)


def test_resuming_checks_the_journals_points_as_well_as_the_warm_start(run):
    known = {"warm_start": [([1, 1], -9.0)]}
    run(Rig(), **known)
    assert [check["id"] > 0 for check in run(Rig(), **known).checks] == [False, True]
    with pytest.raises(ValueError, match="does not match this problem"):
        run(Rig(shift=1), **known)


@pytest.mark.parametrize("budget", [12, 16])
def test_an_accepted_change_is_what_later_checks_compare_with(run, journal, budget):
    first = run(Rig())
    accepted = run(Rig(shift=50), budget, accept_changes=True)
    assert "the older results stay in the history" in accepted.message
    for result in (accepted, load_journal(journal), run(Rig(shift=50), budget, tag="tidied")):
        assert (result.nfev, result.fun) == (budget, Rig(shift=50)(result.x))
        assert result.fun <= first.fun + 50
        assert result.history["value"][:12].tolist() == first.history["value"].tolist()
        assert result.to_frame()["outdated"].tolist() == [True] * 12 + [False] * (budget - 12)
    with pytest.raises(ValueError, match="does not match this problem"):
        run(Rig(shift=60), budget)


@pytest.mark.parametrize("offset", [-4, 4])
def test_after_an_accepted_change_the_search_finds_the_new_minimum(journal, offset):
    def moved(x):
        return (x[0] + 2) ** 2 + (x[1] - 3) ** 2 + offset

    minimize(Rig(), BOX, 40, rng=0, journal=journal)
    result = minimize(moved, BOX, 100, rng=0, journal=journal, accept_changes=True)
    assert result.x == pytest.approx([-2, 3], abs=1e-2)
    assert len(minimize(moved, BOX, 1, warm_start=result).history["x"]) == 60 + 1


def test_after_an_accepted_change_a_front_has_only_new_values(journal):
    def objectives(x, shift):
        return x[0] ** 2 + shift, (x[0] - 1) ** 2 + x[1] ** 2

    pareto(objectives, BOX, 20, rng=0, journal=journal, args=0)
    front = pareto(objectives, BOX, 30, rng=0, journal=journal, args=3, accept_changes=True)
    for result in (front, load_journal(journal)):
        assert result.fun.tolist() == [list(objectives(x, 3)) for x in result.x]
        assert not result.history["front"][:20].any()


@pytest.mark.parametrize("entry", [minimize, least_squares])
@pytest.mark.parametrize("error", [-0.4, -0.002, 0.002, 0.4])
def test_a_warm_start_from_a_coarser_model_gives_the_true_minimum(entry, error):
    def model(x, error=0.0):
        residuals = np.array([x[0] - 1 + error, 2 * (x[1] + 2), 1 + error])
        return residuals if entry is least_squares else residuals @ residuals / 2

    coarse = entry(model, BOX, 60, rng=0, args=error)
    fine = entry(model, BOX, 60, rng=1, warm_start=coarse)
    assert np.array_equal(fine.fun, model(fine.x))
    assert fine.x == pytest.approx([1, -2], abs=5e-4)
    assert "The warm start's values" in fine.message


def test_a_warm_start_with_rounded_values_still_guides_the_search():
    earlier = minimize(Rig(), BOX, 12, "plain", rng=0).history
    typed = [(x, float(f"{y:.3g}")) for x, y in zip(earlier["x"], earlier["value"], strict=True)]
    result = minimize(Rig(), BOX, 1, rng=0, warm_start=typed)
    assert (len(result.history["x"]), result.fun) == (13, Rig()(result.x))


def test_a_warm_start_from_looser_limits_gives_a_feasible_result():
    earlier = minimize(lambda x: Outcome(x[0], x - 0.1), [(0, 1)], 10, rng=0)
    result = minimize(lambda x: Outcome(x[0], x - 0.7), [(0, 1)], 25, warm_start=earlier, rng=0)
    assert 0.7 <= result.fun < 0.71


def test_without_checks_only_a_visible_change_is_rejected(run):
    run(Rig())
    rig = Rig(shift=1)
    assert "without repeating any" in run(rig, verify=False).message
    assert not rig.calls
    with pytest.raises(ValueError, match=r"the tag changed.*verification is turned off"):
        run(rig, verify=False, tag="mesh 2")
    with pytest.raises(ValueError, match="does not match this problem"):
        run(rig)


def test_a_check_that_fails_or_is_interrupted_leaves_the_journal_as_it_was(run, journal):
    run(Rig())
    content = journal.read_bytes()
    with pytest.raises(ValueError, match=r"was not resumed.*no licence") as caught:
        run(rig := Rig(breaks_at=0), 500)
    assert (len(rig.calls), type(caught.value.__cause__)) == (2, OSError)
    result = run(Rig(breaks_at=0, error=KeyboardInterrupt), 500)
    assert (result.success, result.stop_reason) == (False, "interrupted")
    assert "before the journal's results were confirmed" in result.message
    assert journal.read_bytes() == content


def test_a_check_has_the_same_workers_and_time_out_and_a_second_try(run):
    release, rig, hangs = threading.Event(), Rig(), []

    def simulate(x):
        assert threading.current_thread() is not threading.main_thread()
        return release.wait() if hangs and hangs.pop() else rig(x)

    with ThreadPoolExecutor(2) as threads:
        run(simulate, workers=threads)
        hangs.append(True)
        checks = run(simulate, workers=threads, timeout=0.5).checks
    release.set()
    assert [entry["failure"] for entry in checks] == ["timed out after 0.5 s", None]


@pytest.mark.parametrize("seed", range(8))
def test_noise_is_allowed_for_and_hides_no_large_or_visible_change(run, seed):
    run(Rig(noise=0.3, seed=seed), 60, noisy=True)
    assert run(Rig(noise=0.3, seed=100 + seed), 60, noisy=True).nfev == 60
    with pytest.raises(ValueError, match="now gives"):
        run(Rig(shift=8, noise=0.3, seed=seed), 60, noisy=True)
    with pytest.raises(ValueError, match=r"the tag changed.*the objective is noisy"):
        run(Rig(noise=0.3), 60, noisy=True, tag="mesh 2")


def test_one_outlier_does_not_hide_a_change(run):
    run(Rig(noise=0.1), 40, noisy=True)
    rig = Rig(shift=3, noise=0.1, seed=1)
    with pytest.raises(ValueError, match="does not match this problem"):
        run(lambda x: rig(x) + 80 * (len(rig.calls) == 2), 40, noisy=True)


@pytest.mark.parametrize("method", ["adaptive", "plain"])
@pytest.mark.parametrize("budget", [20, 60])
def test_an_outage_stops_the_run_and_resuming_discards_its_failures(journal, method, budget):
    options = {"bounds": BOX, "max_evals": budget, "method": method, "rng": 0}
    stopped = minimize(rig := Rig(breaks_at=13), journal=journal, **options)
    assert (stopped.success, stopped.stop_reason) == (False, "outage")
    assert len(rig.calls) == min(budget, 23) + 3
    assert "no licence" in stopped.message
    assert f"leaves {budget - 13} evaluations" in stopped.message
    unchecked = minimize(Rig(breaks_at=0), journal=journal, verify=False, **options)
    assert unchecked.stop_reason == "outage"
    resumed, uninterrupted = minimize(Rig(), journal=journal, **options), minimize(Rig(), **options)
    assert resumed.history["x"].tolist() == uninterrupted.history["x"].tolist()
    assert not any(minimize(Rig(), BOX, 1, warm_start=stopped).history["failure"])


def test_an_outage_among_many_workers_loses_no_result(run):
    with ThreadPoolExecutor(6) as threads:
        stopped = run(Rig(breaks_at=25), 200, workers=threads)
        resumed = run(Rig(), 60, workers=threads)
    assert (stopped.stop_reason, resumed.nfev, resumed.nfail) == ("outage", 60, 0)
    assert stopped.nfev < 60
    worked = stopped.history["x"][np.isfinite(stopped.history["value"])].tolist()
    assert resumed.history["x"][: len(worked)].tolist() == worked


def test_results_that_are_cut_short_from_some_run_on_are_an_outage():
    calls = []
    result = least_squares(lambda x: calls.append(x) or np.ones(3 - (len(calls) > 8)), BOX, rng=0)
    assert (result.stop_reason, result.nfev) == ("outage", 18)


@pytest.mark.parametrize("method", ["adaptive", "plain"])
@pytest.mark.parametrize(
    "fails",
    [
        lambda x, _: x @ x > 0.5,
        lambda x, _: x[0] > 0,
        lambda x, random: x.any() and random.random() < 0.5,
    ],
    ids=["most of the box", "beyond the best point", "by chance"],
)
def test_a_healthy_search_among_failures_goes_on(method, fails):
    rig = Rig()
    result = minimize(
        lambda x: np.nan if fails(x, rig.random) else rig(x), BOX, 120, method, [0, 0], rng=0
    )
    assert (result.nfev, result.stop_reason) == (120, "max_evals")
    assert len(result.checks) <= 12
