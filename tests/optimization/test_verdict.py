"""A result's claims are true: convergence, bounds, success and standard errors."""

import math

import numpy as np
import pytest
from scipy.optimize import curve_fit, rosen

from speciate import Categorical, Integer, least_squares, minimize

SEEDS = range(3)
TIMES = np.linspace(0, 6, 40)
NOISE = np.random.default_rng(1).normal(size=40)


@pytest.mark.parametrize("budget", [10, 25, 40, 60, 90, 130, 200, 400])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_convergence_is_claimed_only_when_it_is_true(budget, offset):
    for seed in SEEDS:
        result = minimize(lambda x: offset + rosen(x), [(-3, 3)] * 3, budget, rng=seed)
        assert result.fun - offset < 1e-4 or not result.converged
        assert ("more evaluations may improve" in result.message) != result.converged
        assert result.converged or budget < 400


def test_parameters_on_a_bound_are_named():
    bounds = {
        "a": (0, 1),
        "b": (-3, 2),
        "c": (0, 9),
        "n": Integer(1, 5),
        "k": Categorical(["x", "y"]),
    }
    result = minimize(lambda p: p["a"] - p["b"] + (p["c"] - 4) ** 2 + p["n"], bounds, 150, rng=0)
    assert result.at_bounds == ["a", "b", "n"]
    assert "a is on its lower bound. b is on its upper bound." in result.message
    fit = least_squares(lambda p: p[0] + p[1] * TIMES - 3 * TIMES, [(-9, 9), (0, 2)], 60, rng=0)
    assert (fit.at_bounds, fit.converged) == ([1], True)


def test_a_run_that_mostly_failed_is_no_success():
    rng = np.random.default_rng(0)
    result = minimize(
        lambda x: rosen(x) if rng.random() < 0.35 else math.nan, [(-3, 3)] * 4, 80, rng=0
    )
    assert (result.stop_reason, result.success) == ("max_evals", False)
    assert f"Most evaluations failed: {result.nfail} of 80" in result.message


def three_rates(t, a, b, c, d, e, f):
    return a * np.exp(-b * t) + c * np.exp(-d * t) + e * np.exp(-f * t)


def two_rates(t, a, b, c, d):
    return a * np.exp(-b * t) + c * np.exp(-d * t)


@pytest.mark.parametrize(
    ("model", "true", "noise"),
    [(two_rates, [2, 0.4, 3, 1.1], 1e-3), (three_rates, [1, 0.3, 2, 1.2, 3, 4], 1e-6)],
)
@pytest.mark.parametrize("budget", [12, 25, 40, 70, 120, 400])
def test_errors_are_right_or_absent(model, true, noise, budget):
    measured = model(TIMES, *true) + noise * NOISE
    expected = np.diag(curve_fit(model, TIMES, measured, true)[1]) ** 0.5
    box = [(0.6 * value, 1.6 * value) for value in true]
    for seed in SEEDS:
        fit = least_squares(lambda p: model(TIMES, *p) - measured, box, budget, rng=seed)
        assert "do not determine" not in fit.message
        if np.isnan(fit.stderr).all() and budget < 400:
            assert "no standard errors" in fit.message
        else:
            assert fit.stderr == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("digits", [4, 6, 8])
def test_a_simulator_that_prints_few_digits_gets_errors(digits):
    def model(t, size, rate):
        return size * np.exp(-rate * t)

    def printed(p):
        return np.array([float(f"{value:.{digits}g}") for value in model(TIMES, *p)]) - measured

    measured = model(TIMES, 5, 0.7) + 0.05 * NOISE
    expected = np.diag(curve_fit(model, TIMES, measured, [5, 0.7])[1]) ** 0.5
    for seed in SEEDS:
        fit = least_squares(printed, [(0, 10), (0, 2)], 100, rng=seed)
        assert fit.stderr == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("noisy", [False, True])
def test_very_many_residuals_fit_as_few_do(noisy):
    times, rng = np.linspace(0, 6, 20_000), np.random.default_rng(0)
    measured = two_rates(times, 2, 0.2, 3, 2) + 0.1 * rng.normal(size=len(times))
    expected, covariance = curve_fit(two_rates, times, measured, [2, 0.2, 3, 2])
    box = [(0, 5), (0, 0.8), (0, 5), (1, 4)]
    fit = least_squares(lambda p: two_rates(times, *p) - measured, box, 80, rng=0, noisy=noisy)
    stderr = np.diag(covariance) ** 0.5
    assert (np.abs(fit.x - expected) < (0.2 if noisy else 0.02) * stderr).all()
    assert fit.fun == pytest.approx(two_rates(times, *fit.x) - measured, abs=1e-5)
    assert fit.stderr == pytest.approx(stderr, rel=0.05)


def test_nearly_collinear_columns_have_the_errors_of_the_exact_solution():
    years = np.arange(1985.0, 2025)
    design, measured = np.vander(years, 4), 0.012 * (years - 1920) ** 2 + 0.4 * NOISE
    q, r = np.linalg.qr(design)
    variance = np.square(measured - q @ (q.T @ measured)).sum() / 36
    exact = np.sqrt(variance * np.square(np.linalg.inv(r)).sum(axis=1))
    box, start = [(-1e9, 1e9)] * 4, [-2e-4, 1, -2e3, 2e6]
    fits = [
        least_squares(lambda p: design @ p - measured, box, 200, x0=start, rng=s) for s in range(5)
    ]
    errors = [fit.stderr for fit in fits if not np.isnan(fit.stderr).all()]
    assert len(errors) >= 3
    np.testing.assert_allclose(np.median(errors, axis=0), exact, rtol=0.05)
    np.testing.assert_allclose(errors / exact, 1, rtol=0.25)


def test_a_warm_start_from_other_data_is_not_used():
    def fit(top, **options):
        def residuals(p):
            return p[0] * np.exp(-p[1] * TIMES) - top * (np.exp(-TIMES) + 0.01 * NOISE)

        return least_squares(residuals, [(0, 9)] * 2, 60, rng=0, **options)

    first = fit(5)
    stale = fit(6.5, warm_start=first)
    assert (stale.cost, len(stale.checks)) == (pytest.approx(fit(6.5).cost), 1)
    assert "warm start's values do not match this objective" in stale.message
    assert fit(5, warm_start=first).success


def test_a_constant_objective_is_called_so():
    assert "gave the same value" in minimize(lambda x: 1e9, [(0, 1)] * 2, 20, rng=0).message
    assert "same value" not in minimize(rosen, [(0, 1)] * 2, 20, rng=0).message


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: max(0.0, (x - 2) @ (x - 2) - 1),
        lambda x: round((x - 1) @ (x - 1), 4),
        lambda x: np.square(np.round(2 * np.cumsum(x - 1))).sum(),
    ],
)
def test_the_stop_comes_on_the_lowest_plateau(objective):
    results = [minimize(objective, [(-5, 5)] * 3, 800, tol=1e-3, rng=seed) for seed in range(8)]
    assert [(result.stop_reason, result.fun) for result in results] == [("tol", 0)] * 8


def decay(top, rate):
    return top * np.exp(-rate * TIMES) - (50 * np.exp(-0.6 * TIMES) + NOISE)


def test_rounded_output_gives_all_errors_right_or_none():
    measured = -decay(0, 0)
    covariance = curve_fit(lambda t, a, b: a * np.exp(-b * t), TIMES, measured, [50, 0.6])[1]
    for seed in range(12):
        fit = least_squares(
            lambda p: np.round(decay(*p) + measured) - measured, [(0, 900), (0, 2)], 90, rng=seed
        )
        is_right = fit.stderr == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.25)
        assert is_right or np.isnan(fit.stderr).all()


def test_a_valley_is_one_minimum_of_a_fit_and_is_named_otherwise():
    bounds = [(1, 100), (0.1, 10), (0, 2)]
    for seed in range(20):
        fit = least_squares(lambda p: decay(p[0] * p[1], p[2]), bounds, 200, rng=seed)
        assert len(fit.minima) == 1
        result = minimize(lambda p: (p[0] * p[1] - 50) ** 2 + 1, bounds[:2], 200, rng=seed)
        assert ("one flat valley" in result.message) == (len(result.minima) > 1)


def test_a_parameter_indistinguishable_from_its_bound_is_named():
    for seed in range(8):
        fit = least_squares(
            lambda p: decay(*p[:2]) + p[2] + 1, [(0, 1e12)] * 3, 120, x0=[40, 0.5, 1], rng=seed
        )
        assert fit.at_bounds == [2]


def test_the_edge_of_a_failing_region_is_named():
    for seed in SEEDS:
        result = minimize(
            lambda x: x @ x if x[0] > 1 else math.nan, [(-1, 5)] * 2, 120, x0=[3, 3], rng=seed
        )
        assert result.fun < 1.1
        assert "edge of a region where evaluations fail" in result.message


@pytest.mark.parametrize("maximum", [45, 80])
def test_an_active_constraint_is_reported(maximum):
    limit = [lambda p: maximum - p[0]]
    fit = least_squares(lambda p: decay(*p), [(0, 100), (0, 2)], 80, constraints=limit, rng=0)
    assert ("boundary of the feasible region" in fit.message) == (maximum < 50)
