"""Fronts, against known ones and a brute-force test of dominance."""

import numpy as np
import pytest

from speciate import Categorical, Integer, Outcome, load_journal, pareto
from speciate.optimization.front import find_nondominated


def brute_force_front(values):
    return {tuple(a) for a in values if not any((b <= a).all() and (b < a).any() for b in values)}


@pytest.mark.parametrize("count", [2, 3, 4])
def test_dominance_matches_brute_force(count):
    values = np.random.default_rng(count).integers(8, size=(200, count)).astype(float)
    values = values[values.sum(axis=1) > 3 * count]
    assert sorted(map(tuple, values[find_nondominated(values)])) == sorted(
        brute_force_front(values)
    )


def distances(x):
    return [np.sum(x**2), 1e6 * np.sum((x - 1) ** 2)]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_front_between_two_bowls_is_the_line_between_them(workers):
    front = pareto(distances, [(-4, 4)] * 3, 50, rng=0, workers=workers)
    assert set(map(tuple, front.fun)) == brute_force_front(front.history["objectives"])
    assert front.fun == pytest.approx(np.array(list(map(distances, front.x))))
    assert np.median(np.ptp(front.x, axis=1)) < 0.04
    assert np.diff(np.sort([0, 1, *front.x.mean(axis=1)])).max() < 0.15


def test_a_front_obeys_constraints_among_mixed_parameters_and_resumes(tmp_path):
    def design(p):
        if p["n"] == 6:
            raise RuntimeError("diverged")
        worse = p["kind"] == "poor"
        return Outcome([p["x"] + worse, 1 - p["x"] + worse, abs(p["n"] - 3)], [p["x"] - 0.4])

    bounds = {"x": (0, 1), "n": Integer(1, 6), "kind": Categorical(["poor", "good"])}
    pareto(design, bounds, 20, rng=0, journal=tmp_path / "journal")
    front = pareto(design, bounds, 40, rng=0, journal=tmp_path / "journal")
    assert front.x == pareto(design, bounds, 40, rng=0).x == load_journal(tmp_path / "journal").x
    assert 0.4 <= front.x[0]["x"] < 0.45
    assert sum((x["n"], x["kind"]) == (3, "good") for x in front.x) > 15


def test_a_tolerance_ends_the_search():
    front = pareto(lambda x: [x[0], 1 - x[0]], [(0, 1)], 300, rng=0, tol=0.1)
    assert (front.stop_reason, front.nfev < 60) == ("tol", True)
    assert np.diff(front.fun[:, 0]).max() < 0.25


@pytest.mark.parametrize("count", [1, 5])
def test_the_number_of_objectives_is_checked_at_once(count):
    calls = []
    with pytest.raises(ValueError, match=f"2 to 4 objectives, but got {count}"):
        pareto(lambda x: calls.append(x) or np.ones(count), [(0, 1)])
    assert len(calls) == 1
