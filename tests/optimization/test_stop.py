"""The `tol` stop beside bounds, constraints and failures, where a coarse model misleads."""

import math

import numpy as np
import pytest

from speciate import Optimizer


def solve(objective, bounds, budget, batch=1, **options):
    optimizer = Optimizer(bounds, **options)
    while optimizer.nfev < budget and (trials := optimizer.ask(batch)):
        for trial in trials:
            optimizer.tell(trial, objective(trial.x))
    return optimizer.result


@pytest.mark.parametrize(
    ("objective", "bounds", "minimum"),
    [
        (lambda x: np.sum(x + 1 / x), [(0.1, 1000)] * 2, 4),
        (lambda x: np.log(x[0] / 0.01) ** 2, [(0.001, 1)], 0),
        (lambda x: np.abs(x - 1).sum(), [(0, 1000)] * 2, 0),
        (lambda x: np.sum((x - 1) ** 2), [(0, 1000)] * 2, 0),
        (lambda x: np.sum((x + 1) ** 2), [(-1e6, 0)] * 3, 0),
        (lambda x: abs(x[0] - 1) + (x[1] / 100 - 4) ** 2, [(0, 1000)] * 2, 0),
        (np.sum, [(0, 1)] * 5, 0),
        (lambda x: 1.0, [(0, 1)] * 2, 1),
    ],
)
@pytest.mark.parametrize("batch", [1, 4])
def test_the_stop_is_right_near_a_bound_and_on_it(objective, bounds, minimum, batch):
    for seed in range(4):
        result = solve(objective, bounds, 500, batch, rng=seed, tol=1e-3)
        assert result.stop_reason == "tol"
        assert result.fun - minimum <= 1e-3


def bowl(x):
    return np.sum((x - [0.9, 0.2, 1.1, -0.1]) ** 2)


def margins(x):
    return [-x[0] - x[1], -x[2] - x[3]]


MINIMUM_ON_THE_RIDGE = (1.1**2 + 1.0**2) / 2


@pytest.mark.parametrize(
    "constraint", [margins, lambda x: min(margins(x)), lambda x: min(margins(x)) >= 0]
)
def test_the_search_follows_the_ridge_between_two_limits(constraint):
    for seed in range(3):
        result = solve(bowl, [(-2, 2)] * 4, 150, rng=seed, tol=1e-4, constraints=constraint)
        assert result.fun - MINIMUM_ON_THE_RIDGE <= 1e-4


@pytest.mark.parametrize("batch", [1, 4])
def test_an_edge_of_failure_in_a_stretched_box_gives_no_false_stop(batch):
    centre = np.array([0.16, 5e-5, 3e-4])

    def objective(x):
        return np.sum((x / centre - 1) ** 2) if x[0] >= 0.3 else math.nan

    for seed in range(6):
        result = solve(objective, [(0, 1)] * 3, 150, batch, rng=seed, tol=1e-3)
        assert result.stop_reason != "tol" or result.fun - (0.3 / 0.16 - 1) ** 2 <= 1e-3


def test_failing_steps_are_no_evidence_of_convergence():
    def fails_outside(x):
        return bowl(x) if min(margins(x)) >= 0 else math.nan

    for seed in range(6):
        result = solve(fails_outside, [(-2, 2)] * 4, 300, rng=seed, tol=1e-4)
        assert result.stop_reason != "tol" or result.fun - MINIMUM_ON_THE_RIDGE <= 1e-4
