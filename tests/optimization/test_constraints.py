"""Searches in a box that is mostly infeasible, and constraints that are easy to get wrong."""

import functools
import time
import warnings

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from speciate import Integer, minimize

WEIGHTS = np.cos(np.arange(24))


def bowl(x):
    return float(np.sum((x - 0.3) ** 2))


@pytest.mark.parametrize(
    ("bounds", "constraint", "x0", "least"),
    [
        ([(0, 1)] * 10, lambda x: 1 - x.sum(), None, 0.4),
        ([(-5, 5)] * 4, LinearConstraint(np.ones(4), 4 - 1e-4, 4 + 1e-4), [2, 0, 1, 1], 1.96),
    ],
)
def test_a_small_feasible_region_gets_the_whole_budget(bounds, constraint, x0, least):
    result = minimize(bowl, bounds, 150, rng=0, x0=x0, constraints=constraint)
    assert (result.nfev, result.stop_reason) == (150, "max_evals")
    assert result.fun == pytest.approx(least, abs=1e-3)


@pytest.mark.parametrize(
    "constraint",
    [
        lambda x: 3 - x.sum(),
        LinearConstraint(np.full(24, 0.1), 0.3, 0.3),
        {"type": "eq", "fun": lambda x: x.sum() - 3},
    ],
)
def test_three_of_many_are_chosen(constraint):
    result = minimize(
        lambda x: x @ WEIGHTS, [Integer(0, 1)] * 24, 40, rng=0, constraints=constraint
    )
    assert len(np.unique(result.history["x"], axis=0)) == 40
    assert result.history["x"].sum(axis=1).max() == result.x.sum() == 3


def test_an_equality_may_constrain_the_integers_of_a_mixed_problem():
    bounds = [Integer(0, 9), Integer(0, 9), (0, 1)]
    result = minimize(bowl, bounds, 40, rng=0, constraints=LinearConstraint([1, 1, 0], 8, 8))
    assert set(result.history["x"][:, :2].sum(axis=1)) == {8}
    with pytest.raises(ValueError, match="equality"):
        minimize(bowl, bounds, 40, constraints=LinearConstraint([1, 0, 1], 8, 8))


@pytest.mark.parametrize(("size", "reason"), [(4, "exhausted"), (17, "no_point_found")])
def test_only_an_enumerated_space_is_called_exhausted(size, reason):
    bounds = [Integer(0, 1)] * size
    result = minimize(bowl, bounds, 50, rng=0, x0=[0] * size, constraints=lambda x: 1 - x.sum())
    assert (result.nfev, result.stop_reason) == (size + 1, reason)
    assert result.success == (reason == "exhausted")


def test_zero_for_false_is_warned_of():
    with pytest.warns(UserWarning, match="only the numbers 0 and 1"):
        minimize(bowl, [(-1, 1)] * 2, 20, rng=0, constraints=lambda x: int(x.sum() <= 0))
    with warnings.catch_warnings(action="error"):
        minimize(bowl, [(-1, 1)] * 2, 20, rng=0, constraints=lambda x: x.sum() <= 0)


@pytest.mark.parametrize(
    ("seconds", "noticed"),
    [(0.02, pytest.warns), (600, functools.partial(pytest.raises, ValueError))],
)
def test_a_simulation_behind_the_constraints_is_noticed_early(monkeypatch, seconds, noticed):
    simulate = functools.cache(lambda *x: (bowl(np.array(x)), 1 - sum(x)))
    monkeypatch.setattr(time, "perf_counter", lambda: seconds * simulate.cache_info().misses)
    limit = {"constraints": lambda x: simulate(*x)[1]}
    with noticed(match="return them from the objective"):
        minimize(lambda x: simulate(*x)[0], [(-1, 1)] * 2, 4, "plain", rng=0, **limit)
