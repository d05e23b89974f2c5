"""Resuming after the problem has changed, and from a journal that shows undeclared noise."""

import itertools
import json
import os
from types import SimpleNamespace

import numpy as np
import pytest

from speciate import Outcome, least_squares, load_journal, minimize, pareto
from speciate.optimization.execution import evaluate
from speciate.optimization.methods.adaptive import AdaptiveSearch

BOX = [(-4, 4)] * 2


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return tmp_path / "run.journal"


def bowl(x, shift=0.0):
    return np.cosh(x[0] - 1.3) + np.hypot(x[1] - 0.4, 0.7) + shift


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("entry", [least_squares, minimize])
def test_an_accepted_change_may_change_the_form_of_the_results(journal, entry, size):
    def model(x, size):
        if entry is minimize:
            return Outcome(bowl(x), x[0] + np.arange(size))
        return np.append(x - 1.5, np.full(size, 0.37))

    first = entry(model, BOX, 15, rng=0, journal=journal, args=2)
    options = {"rng": 0, "journal": journal, "args": size}
    accepted = entry(model, BOX, 45, accept_changes=True, **options)
    for result in (accepted, load_journal(journal), entry(model, BOX, 45, **options)):
        assert (result.nfev, result.nfail, result.success) == (45, 0, True)
        assert result.history["value"][:15].tolist() == first.history["value"].tolist()
        assert result.x == pytest.approx([1.3, 0.4] if entry is minimize else [1.5, 1.5], abs=0.05)
        assert len(result.to_frame()) == 45


def test_a_warm_start_of_the_new_objective_survives_an_accepted_change(journal):
    minimize(bowl, BOX, 5, rng=0, journal=journal)
    best = [1.3, 0.4]
    options = {"journal": journal, "args": 3.0, "warm_start": [(best, bowl(best, 3.0))]}
    for _ in range(2):
        assert minimize(bowl, BOX, 6, accept_changes=True, **options).x.tolist() == best


def test_an_unfinished_point_is_not_evaluated_if_a_new_constraint_forbids_it(journal):
    calls = []

    def objective(x):
        calls.append(x)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return bowl(x)

    minimize(objective, BOX, 20, rng=0, journal=journal)

    def is_far(x):
        return np.abs(x - calls[3]).max() - 0.01

    assert minimize(objective, BOX, 10, journal=journal, constraints=is_far).nfev == 10
    assert min(map(is_far, calls[4:])) >= 0


def test_a_loaded_journal_has_the_number_of_descents_to_each_minimum(journal):
    minimize(bowl, BOX, 5, rng=0, journal=journal)
    *lines, last = journal.read_text().splitlines()
    end = json.loads(last)
    for stored, expected in [({}, 1), ({"n_descents": 0}, 0), ({"n_descents": 3}, 3)]:
        minimum = {key: end["minima"][0][key] for key in ("x", "value")} | stored
        journal.write_text("\n".join([*lines, json.dumps(end | {"minima": [minimum]}), ""]))
        assert load_journal(journal).minima[0].n_descents == expected


@pytest.fixture
def _search_repeats_a_point(monkeypatch):
    """Make the search evaluate the centre twice, as it does when it suspects noise."""
    propose = AdaptiveSearch.propose

    def propose_centre(search, ticket):
        unit = propose(search, ticket)
        return 0 * unit if ticket in (0, 6) else unit

    monkeypatch.setattr(AdaptiveSearch, "propose", propose_centre)
    monkeypatch.setattr(AdaptiveSearch, "needs_repeat", lambda _, ticket: ticket == 6)


NOISY = {
    "value": (minimize, lambda x, noise: bowl(x) + noise),
    "constraint": (minimize, lambda x, noise: Outcome(bowl(x), [x[0] + noise])),
    "second objective": (pareto, lambda x, noise: [bowl(x), x @ x + noise]),
    "residual": (least_squares, lambda x, noise: [x[0] - 1, x[1] + noise, 0.37]),
}


@pytest.mark.usefixtures("_search_repeats_a_point")
@pytest.mark.parametrize("kind", NOISY)
def test_undeclared_noise_is_not_taken_for_a_change(journal, kind):
    entry, model = NOISY[kind]
    random = np.random.default_rng(0)

    def run(budget, **options):
        def objective(x):
            return model(x, 0.05 * random.normal())

        return entry(objective, BOX, budget, rng=0, journal=journal, **options)

    run(20)
    assert "fun_error" in load_journal(journal)
    assert "reproduced its recorded results" in run(25).message
    with pytest.raises(ValueError, match=r"the tag changed.*the objective is noisy"):
        run(25, tag="mesh 2")


@pytest.mark.usefixtures("_search_repeats_a_point")
def test_a_change_beyond_undeclared_noise_is_rejected_without_advice_on_noise(journal):
    random, shifts = np.random.default_rng(0), [0]

    def objective(x):
        return bowl(x, shifts[-1]) + 0.05 * random.normal()

    minimize(objective, BOX, 20, rng=0, journal=journal)
    shifts.append(9)
    with pytest.raises(ValueError, match=r"now gives .* to continue in this one\.$"):
        minimize(objective, BOX, 20, rng=0, journal=journal)


def test_a_warm_start_may_be_added_to_the_largest_budget(journal):
    options = {"warm_start": [([0, 0], bowl([0, 0]))], "callback": lambda _: True}
    assert [minimize(bowl, BOX, 10**6, journal=journal, **options).nfev for _ in range(2)] == [1, 2]


def test_a_slow_check_is_announced_without_a_journal(monkeypatch, capsys):
    clock, calls = itertools.count(0, 3), itertools.count()
    monkeypatch.setattr(evaluate, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    result = minimize(lambda x: x[0] if next(calls) < 1 else np.nan, BOX, 30, rng=0, verbose=True)
    assert result.stop_reason == "outage"
    assert "Repeating evaluation 1, to check" in capsys.readouterr().err
