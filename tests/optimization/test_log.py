"""A pickle, a resumed journal and `load_journal` are folds over the same events, and agree."""

import json
import math
import os
import pickle
import tempfile
import tracemalloc
from concurrent.futures import Executor, Future
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speciate import (
    Categorical,
    Integer,
    Optimizer,
    Outcome,
    calibrate,
    least_squares,
    load_journal,
    minimize,
    pareto,
)
from speciate.optimization.goal.observation import Observation
from speciate.optimization.methods.adaptive import AdaptiveSearch

BOX = [(-4, 4)] * 2
MIXED = {"a": (-4, 4), "n": Integer(0, 9), "c": Categorical(["p", None, 2.5])}
KINDS = {
    "value": (minimize, lambda a, n: (a - 1) ** 2 + n / 7),
    "constraints": (minimize, lambda a, n: Outcome(a + n / 7, {"g": a + 1}, {"n": n})),
    "residuals": (least_squares, lambda a, n: [a - 1, n / 7, 0.3]),
    "objectives": (pareto, lambda a, n: [a * a + n / 7, (a - 1) ** 2]),
}


@pytest.fixture(autouse=True)
def _no_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


class Shuffler(Executor):
    """Holds back some results until the next submission, so that they arrive out of order."""

    _max_workers = 3

    def __init__(self, seed, n_delayed):
        self.random, self.n_delayed, self.held = np.random.default_rng(seed), n_delayed, []

    def submit(self, task):
        future = Future()
        self.held.append((future, task))
        self.random.shuffle(self.held)
        self.n_delayed -= 1
        while len(self.held) > (2 if self.n_delayed > 0 else 0):
            done, finished = self.held.pop()
            done.set_result(finished())
        return future


def reopened(optimizer, seed=None):
    """Return a pickled copy. With another seed, its search takes another path."""
    stored = pickle.loads(pickle.dumps(optimizer.__getstate__()))
    if seed is not None:
        stored["options"] = pickle.dumps(pickle.loads(stored["options"]) | {"rng": seed})
    copy = Optimizer.__new__(Optimizer)
    copy.__setstate__(stored)
    return copy


def assert_same_results(result, expected, skipped=0):
    columns = ["seconds", "id", "front"]
    frames = [r.to_frame().drop(columns=columns, errors="ignore") for r in (result, expected)]
    assert frames[0].to_csv(index=False) == frames[1][skipped:].to_csv(index=False)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    kind=st.sampled_from(list(KINDS)),
    method=st.sampled_from(["adaptive", "similarity"]),
    seed=st.integers(0, 1000),
    has_warm_start=st.booleans(),
    diverges=st.booleans(),
    cut=st.integers(10, 70),
)
def test_after_any_prefix_the_pickle_the_resume_and_load_journal_agree(
    kind, method, seed, has_warm_start, diverges, cut
):
    entry, model = KINDS[kind]
    method = "adaptive" if entry is pareto else method
    calls = []

    def objective(x):
        calls.append(x)
        return 1 / 0 if x["n"] % 4 == 3 else model(x["a"], x["n"])

    warm = [({"a": 3.5, "n": 9, "c": None}, model(3.5, 9))] * has_warm_start
    search = {"method": method, "x0": {"a": 0.5, "n": 2}, "rng": seed}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "journal"

        def run(budget, **options):
            options = search | {"journal": path, "warm_start": warm, "verify": False} | options
            return entry(objective, MIXED, budget, **options)

        run(14, workers=Shuffler(seed, 11))
        run(32, workers=Shuffler(seed, 12), retry_failed=True)
        lines = path.read_text().splitlines(keepends=True)[:cut]
        path.write_text("".join(lines))

        # Make the journal's calls on an optimizer. Its ids count from 0, and the journal's from 1.
        original = Optimizer(MIXED, objectives=entry is pareto, **search)
        for number, line in enumerate(map(json.loads, lines[1:])):
            if line["event"] == "start":
                original.plan(max_evals=line["max_evals"] + len(warm))
                if number == 0 and warm:
                    original.add(*warm[0])
            elif line["event"] == "ask":
                (trial,) = original.ask()
                assert (trial.id + 1, trial.x) == (line["id"], line["x"])
            elif line["event"] == "retry":
                original.retry_failed()
            elif line["event"] in ("result", "failure"):
                value = model(line["x"]["a"], line["x"]["n"])
                original.tell(line["id"] - 1, value, failure=line.get("cause"))

        new_seed = seed + diverges
        copy, loaded = reopened(reopened(original, new_seed)), load_journal(path)
        pending = {trial.id + 1: trial.x for trial in original.pending}
        assert {trial.id + 1: trial.x for trial in copy.pending} == pending
        assert loaded.pending == list(pending)
        assert_same_results(copy.result, original.result)
        assert_same_results(loaded, original.result, skipped=len(warm))
        resumed = run(1, rng=new_seed)
        assert_same_results(resumed, original.result)
        assert resumed.history["id"][len(warm) :].tolist() == loaded.history["id"].tolist()
        for result in (copy.result, resumed, *([] if warm else [loaded])):
            np.testing.assert_equal(
                (result.x, result.fun), (original.result.x, original.result.fun)
            )

        # Both continue with the pending trials, and then with the same new points and ids.
        budget = loaded.nfev + len(pending) + 4
        calls.clear()
        continued = run(budget, rng=new_seed)
        copy.plan(max_evals=budget + len(warm))
        trials, ids = copy.pending, []
        for x in calls:
            trial = trials.pop(0) if trials else copy.ask()[0]
            assert trial.x == x
            copy.tell(trial, math.nan if x["n"] % 4 == 3 else model(x["a"], x["n"]))
            ids.append(trial.id + 1)
        assert continued.history["id"][len(warm) + loaded.nfev :].tolist() == ids
        assert (continued.nfev, load_journal(path).pending) == (budget, [])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_point_that_the_search_repeated_with_other_values_opens_and_resumes(tmp_path, seed):
    noise, path = np.random.default_rng(0), tmp_path / "journal"
    propose = AdaptiveSearch.propose

    def sometimes_the_centre(search, ticket):
        unit = propose(search, ticket)
        return 0 * unit if ticket % 3 == 0 else unit

    def objective(x):
        return x @ x + 0.1 * noise.normal()

    with (
        mock.patch.object(AdaptiveSearch, "propose", sometimes_the_centre),
        mock.patch.object(AdaptiveSearch, "needs_repeat", lambda _, ticket: ticket % 3 == 0),
    ):
        first = minimize(objective, BOX, 15, rng=0, journal=path)
        optimizer = Optimizer(BOX, rng=0)
        for trial in optimizer.ask(10)[:-1]:
            optimizer.tell(trial, objective(trial.x))
        assert_same_results(reopened(optimizer, seed).result, optimizer.result)
        assert_same_results(load_journal(path), first)
        resumed = minimize(objective, BOX, 20, rng=seed, journal=path)
    assert len(set(first.history["value"][~first.history["x"].any(axis=1)])) > 2
    assert resumed.history["value"][:15].tolist() == first.history["value"].tolist()
    assert resumed.nfev == 20


def test_a_released_pickle_that_had_already_restarted_opens_whole():
    results = [((1.0, 2.0), Observation(5.0)), ((3.0, 0.0), Observation(failure="crash"))]
    calls = [
        ("_plan", (30, None), None),
        ("_reopen", ({1: (0.5, 0.5), 2: (2.0, 2.0)}, 4, [(3.0, 0.0)]), None),
        ("_restart", (results, None), None),
        ("_tell", (2, Observation(8.0)), None),
        ("_reason_to_stop", (), None),
    ]
    optimizer = Optimizer.__new__(Optimizer)
    optimizer.__setstate__({"options": Optimizer(BOX).__getstate__()["options"], "calls": calls})
    trials = optimizer.pending + optimizer.ask()
    assert [(trial.id, trial.x.tolist()) for trial in trials] == [(1, [0.5, 0.5]), (4, [3, 0])]
    assert (optimizer.nfev, optimizer.best[1]) == (3, 5)


@pytest.mark.parametrize("start", [[-3, -3], [3, 3]])
@pytest.mark.parametrize(
    "penalty",
    [
        lambda x: 1e6,
        lambda x: 1e6 - x.sum(),
        lambda x: Outcome(1e6, [-1]),
        lambda x: Outcome(1e6, {"mesh": -1, "solver": -1}),
    ],
)
def test_a_penalty_of_another_form_is_a_failure_even_if_it_comes_first(tmp_path, start, penalty):
    def design(x):
        if x.sum() < 0:
            return penalty(x)
        return Outcome(x @ x, {"width": x[0] - 1, "height": x[1] - 2})

    path = tmp_path / "journal"
    result = minimize(design, BOX, 70, x0=start, rng=0, journal=path)
    assert result.fun == pytest.approx(5, abs=0.05)
    has_failed = np.isnan(result.history["value"])
    assert has_failed.tolist() == (result.history["x"].sum(axis=1) < 0).tolist()
    assert_same_results(load_journal(path), result)
    assert_same_results(minimize(design, BOX, 70, x0=start, rng=0, journal=path), result)


def test_an_outcome_that_only_marks_infeasible_points_does_not_displace_plain_values():
    def design(x):
        return Outcome(1e6, [-1]) if x[0] < 0 else (x[0] - 1) ** 2 + x[1] ** 2

    assert minimize(design, BOX, 50, x0=[3, 3], rng=0).fun < 0.01


@pytest.mark.parametrize("kind", ["plain", "robust", "labelled", "calibration"])
def test_long_residuals_are_held_once(kind):
    t = np.linspace(0, 1, 5_000)
    measured = 2 * np.exp(-t)

    def fit(budget):
        options = {"max_evals": budget, "method": "plain", "rng": 0}
        if kind == "calibration":
            return calibrate(lambda p: p[0] * np.exp(p[1] * t), measured, BOX, 0.5, **options)
        wrap = pd.Series if kind == "labelled" else np.asarray
        options["loss"] = "huber" if kind == "robust" else "linear"
        return least_squares(lambda p: wrap(p[0] * np.exp(p[1] * t) - measured), BOX, **options)

    fit(3)  # This does the imports.
    tracemalloc.start()
    try:
        result = fit(60)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.8 * 60 * t.nbytes
    x, sigma = result.history["x"][-1], 0.5 if kind == "calibration" else 1
    expected = (x[0] * np.exp(x[1] * t) - measured) / sigma
    for history in (result.history, pickle.loads(pickle.dumps(result)).history):
        np.testing.assert_array_equal(history["residuals"][-1], expected)
