"""What the default search achieves, against known optima and SciPy."""

import math

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, curve_fit, rosen
from scipy.stats import ortho_group

from speciate import Categorical, Integer, Optimizer, Real

SEEDS = range(5)


def solve(objective, bounds, budget, batch=1, **options):
    return finish(Optimizer(bounds, **options), objective, budget, batch)


def finish(optimizer, objective, budget, batch=1):
    while optimizer.nfev < budget and (trials := optimizer.ask(batch)):
        for trial in trials:
            optimizer.tell(trial, objective(trial.x))
    return optimizer.result


def sphere(x):
    return float(np.sum((x - 1) ** 2))


def ellipsoid(x, rotation=ortho_group.rvs(5, random_state=0)):  # noqa: B008
    return float(np.logspace(0, 6, 5) @ (rotation @ (x - 1)) ** 2)


@pytest.mark.parametrize(
    ("objective", "dimension", "budget"),
    [
        (sphere, 1, 20),
        (sphere, 10, 80),
        (ellipsoid, 5, 200),
        (rosen, 3, 250),
        (lambda x: float(np.sum(x + 5)), 6, 50),
        (lambda x: float(np.abs(x - 1).sum()), 3, 400),
    ],
)
@pytest.mark.parametrize("batch", [1, 4])
def test_unimodal_minima_are_found_precisely(objective, dimension, budget, batch):
    values = [solve(objective, [(-5, 5)] * dimension, budget, batch, rng=s).fun for s in SEEDS]
    assert np.median(values) < 1e-7


def test_the_size_of_the_values_does_not_matter():
    for size in (1e-100, 1e100):
        result = solve(lambda x, size=size: size * rosen(x), [(-5, 5)] * 2, 150, rng=0)
        assert result.x == pytest.approx([1, 1], abs=1e-4)


def test_the_search_leaves_local_minima():
    def rastrigin(x):
        return float(np.sum((x - 2.2) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 2.2))))

    assert np.median([solve(rastrigin, [(-5, 5)] * 2, 600, rng=s).fun for s in SEEDS]) < 1e-8


@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_parameters(seed):
    bounds = {
        "rate": Real(1e-6, 1e2, log=True),
        "cells": Integer(1, 60),
        "shift": (-1, 1),
        "scheme": Categorical(["upwind", "central", "weno", "quick"]),
    }

    def error(x):
        smooth = (math.log10(x["rate"]) + 3) ** 2 + (x["shift"] - 0.01 * x["cells"]) ** 2
        return smooth + (x["cells"] - 17) ** 2 / 50 + (x["scheme"] != "weno")

    x = solve(error, bounds, 150, rng=seed).x
    assert (x["cells"], x["scheme"]) == (17, "weno")
    assert (x["rate"], x["shift"]) == pytest.approx((1e-3, 0.17), rel=1e-3)


@pytest.mark.parametrize(
    "constraint",
    [
        LinearConstraint([1, 1, 1, 1], -np.inf, 2),
        NonlinearConstraint(lambda x: x @ x, 0.9, 1),
        {"type": "ineq", "fun": lambda x, limit: limit - x, "args": (0.5,)},
        lambda x: x.sum() <= 2,
        lambda x: x @ x <= 1,
    ],
)
def test_an_optimum_on_a_constraint_is_reached(constraint):
    # Under each, the feasible point nearest to the sphere's centre is (0.5, 0.5, 0.5, 0.5).
    result = solve(sphere, [(-5, 5)] * 4, 120, rng=0, constraints=constraint)
    assert result.history["value"].min() >= 1 - 1e-12
    assert result.fun < 1 + 1e-4


def test_failures_steer_the_search_away():
    def half_fails(x):
        return math.nan if x.sum() < 1 else sphere(x)

    for seed in SEEDS:
        result = solve(half_fails, [(-5, 5)] * 4, 150, rng=seed)
        assert result.fun < 1e-8
        assert result.nfail < 30


def test_random_failures_only_cost_their_evaluations():
    rng = np.random.default_rng(0)
    flaky = solve(lambda x: math.nan if rng.random() < 0.3 else rosen(x), [(-5, 5)] * 2, 300, rng=0)
    assert flaky.fun < 1e-6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warm_start_carries_on_where_a_run_ended(seed):
    earlier = solve(ellipsoid, [(-5, 5)] * 5, 80, rng=seed).history
    optimizer = Optimizer([(-5, 5)] * 5, rng=seed + 100)
    for x, value in zip(earlier["x"], earlier["value"], strict=True):
        optimizer.add(x, value)
    result = finish(optimizer, ellipsoid, 160)
    assert result.fun < 1e-7
    assert len(np.unique(result.history["x"], axis=0)) == 160


def test_noise_is_averaged_out():
    regrets, scores = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        noisy = lambda x, rng=rng: sphere(x) + rng.normal()  # noqa: E731
        result = solve(noisy, [(-5, 5)] * 2, 200, rng=seed, noisy=True)
        assert result.fun > result.history["value"].min() + 1
        regrets.append(sphere(result.x))
        scores.append((result.fun - sphere(result.x)) / result.fun_error)
    assert np.median(regrets) < 0.15
    assert np.median(np.abs(scores)) < 2


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize(("objective", "dimension"), [(sphere, 3), (ellipsoid, 5), (rosen, 2)])
def test_the_stop_comes_early_and_is_right(objective, dimension, tol):
    for seed in SEEDS:
        result = solve(lambda x: 7 + objective(x), [(-5, 5)] * dimension, 500, rng=seed, tol=tol)
        assert result.stop_reason == "tol"
        assert result.fun - 7 <= tol
        assert "95% confidence" in result.message


def test_more_confidence_takes_more_evidence():
    def counts(confidence):
        options = {"tol": 1e-3, "confidence": confidence}
        return [solve(rosen, [(-5, 5)] * 2, 500, rng=seed, **options).nfev for seed in range(15)]

    assert 1.1 * np.median(counts(0.9)) < np.median(counts(0.999)) < 100


def test_the_stop_applies_to_the_genetic_methods():
    result = solve(sphere, [(-5, 5)] * 2, 5000, rng=0, tol=1e-2, method="plain")
    assert result.stop_reason == "tol"
    assert result.fun <= 1e-2


TIMES = np.linspace(0, 4, 30)


def decay(times, size, rate, floor):
    return size * np.exp(-rate * times) + floor


MEASURED = decay(TIMES, 200, 0.7, 5) + np.random.default_rng(0).normal(size=30)


@pytest.mark.parametrize("budget", [50, 600])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_fit_and_its_errors_match_scipy(seed, budget):
    bounds = {"size": Real(1, 1e4, log=True), "rate": Real(1e-2, 1e2, log=True), "floor": (-50, 50)}
    result = solve(lambda x: decay(TIMES, **x) - MEASURED, bounds, budget, rng=seed)
    expected, covariance = curve_fit(decay, TIMES, MEASURED, [200, 1, 0])
    assert list(result.x.values()) == pytest.approx(expected, rel=1e-3)
    assert list(result.stderr.values()) == pytest.approx(np.diag(covariance) ** 0.5, rel=0.03)
    assert result.covariance == pytest.approx(covariance, rel=0.06)
    assert np.array_equal(result.fun, decay(TIMES, **result.x) - MEASURED)
    assert result.sum_of_squares == pytest.approx(result.fun @ result.fun) == 2 * result.cost


@pytest.mark.parametrize("seed", SEEDS)
def test_parameters_that_the_data_do_not_determine_are_named(seed):
    bounds = {"a": (1, 30), "b": (1, 30), "rate": (0, 5), "unused": (0, 1)}
    result = solve(
        lambda x: decay(TIMES, x["a"] * x["b"], x["rate"], 5) - MEASURED, bounds, 150, rng=seed
    )
    _, covariance = curve_fit(lambda t, a, r: decay(t, a, r, 5), TIMES, MEASURED, [200, 1])
    assert "do not determine a, b, unused:" in result.message
    assert result.stderr["a"] == result.stderr["b"] == result.stderr["unused"] == math.inf
    assert result.stderr["rate"] == pytest.approx(covariance[1, 1] ** 0.5, rel=0.1)


def test_as_many_residuals_as_parameters_give_no_errors():
    result = solve(lambda x: x - 1, [(-5, 5)] * 2, 20, rng=0)
    assert result.cost < 1e-12
    assert "too few residuals" in result.message
    assert np.isinf(result.stderr).all()


@pytest.mark.parametrize("ends", [(0, 1e6), (-1e6, 1e6)])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_good_start_is_kept_in_a_very_wide_box(seed, ends):
    def residuals(x):
        with np.errstate(all="ignore"):
            return decay(TIMES, *x) - decay(TIMES, 2, 1, 0.5)

    result = solve(residuals, [ends] * 3, 100, rng=seed, x0=[1, 2, 1])
    assert result.x == pytest.approx([2, 1, 0.5], rel=1e-4)


@pytest.mark.filterwarnings("error")
def test_errors_on_a_vast_range_do_not_overflow():
    result = solve(lambda x: x[0] / 1e200 - np.array([1, 2, 3]), [(0, 1e201)], 30, rng=0)
    assert result.stderr == pytest.approx([1e200 / 3**0.5], rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_estimate_on_a_bound_is_within_its_error(seed):
    rng = np.random.default_rng(seed)
    result = solve(lambda x: x.sum() + rng.normal(), [(-2, 2)] * 3, 200, rng=seed, noisy=True)
    assert abs(result.fun - result.x.sum()) < 4 * result.fun_error < 2
