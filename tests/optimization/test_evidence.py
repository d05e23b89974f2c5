"""The evidence for convergence: counts of local searches, plateaus, and one verdict for a fit."""

import re

import numpy as np
import pytest
import scipy.optimize

from speciate import Real, calibrate, least_squares, minimize

SEEDS = range(5)


def descents_in_message(result):
    """Return how many local searches ended at the best point, and how many there were."""
    if "Only 1 local search has run" in result.message:
        return 1, 1
    counts = re.search(r"(\d+) of (\d+) local searches ended there", result.message)
    assert counts, result.message
    return int(counts[1]), int(counts[2])


def test_every_local_search_of_a_convex_function_ends_at_its_minimum():
    for seed in SEEDS:
        result = minimize(lambda x: np.sum(np.cosh(x - 0.8)), [(-2, 3)] * 2, 150, rng=seed)
        (minimum,) = result.minima
        assert descents_in_message(result) == (minimum.n_descents, minimum.n_descents)
        assert "deeper basins" not in result.message


def test_local_searches_are_counted_for_each_minimum():
    def tilted_wells(x):
        return (x[0] ** 2 - 1) ** 2 + 0.2 * x[0] + (x[1] - 0.3) ** 2

    n_with_both = 0
    for seed in SEEDS:
        result = minimize(tilted_wells, [(-2, 2.5)] * 2, 200, rng=seed)
        counts = [minimum.n_descents for minimum in result.minima]
        at_best, in_all = descents_in_message(result)
        assert min(counts) >= 1
        assert at_best == counts[0]
        assert in_all >= sum(counts)  # A search may have paused without showing a minimum.
        n_with_both += len(counts) == 2
    assert n_with_both >= len(SEEDS) - 1


def test_a_stop_on_a_plateau_is_not_convergence():
    for seed in SEEDS:
        result = minimize(lambda x: np.floor(x @ x), [(-3, 4)] * 2, 500, tol=1e-3, rng=seed)
        assert (result.stop_reason, result.converged) == ("tol", False)
        assert "plateau" in result.message
        assert "Converged" not in result.message


TIMES = np.linspace(0.5, 10, 25)
NOISE = 0.02 * np.random.default_rng(7).normal(size=len(TIMES))


def intermediate(times, size, rise, fall):
    return size * (1 - np.exp(-rise * times)) * np.exp(-fall * times)


MEASURED = intermediate(TIMES, 3, 0.9, 0.25) + NOISE
RATES = [Real(0.1, 100, log=True), Real(1e-2, 1e6, log=True), Real(1e-3, 10, log=True)]


def residuals(p):
    return intermediate(TIMES, *p) - MEASURED


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-3}])
def test_the_plateau_of_a_saturated_rate_is_not_a_fits_minimum(options):
    # Above a rise of 100 the residuals do not depend on it: that is half of its range.
    best = scipy.optimize.least_squares(residuals, [3, 0.9, 0.25])
    n_solved = 0
    for seed in SEEDS:
        fit = least_squares(residuals, RATES, 150, x0=[2, 3e4, 0.1], rng=seed, **options)
        is_solved = fit.cost <= 1.002 * best.cost
        assert is_solved or not fit.converged, fit.message
        assert is_solved or "do not determine" not in fit.message
        n_solved += is_solved
    assert n_solved >= len(SEEDS) - 1


@pytest.mark.parametrize("rtol", [0.3, 1e-2, 1e-4])
@pytest.mark.parametrize("budget", [16, 24, 200])
def test_a_fit_with_rtol_gives_one_verdict(rtol, budget):
    best = scipy.optimize.least_squares(residuals, [3, 0.9, 0.25])
    for seed in SEEDS:
        fit = least_squares(residuals, [(0.5, 9), (0.1, 5), (0, 1)], budget, rtol=rtol, rng=seed)
        denies = "Not converged" in fit.message or "not reached its minimum" in fit.message
        assert ("Converged" in fit.message, denies) == (fit.converged, not fit.converged)
        assert not (fit.converged and "was not confirmed" in fit.message), fit.message
        assert fit.cost * (1 - rtol) <= best.cost or not fit.converged
        assert fit.stop_reason == "tol" or budget < 200


@pytest.mark.parametrize("seed", range(3))
def test_two_equally_good_minima_of_a_fit_are_both_listed(seed):
    hours = np.array([0.25, 0.5, 1, 2, 4, 5, 7, 9, 12, 24])

    def model(p):  # Exchanging the two rates, and scaling the volume, gives the same curve.
        uptake, loss, volume = p
        return uptake / volume / (uptake - loss) * (np.exp(-loss * hours) - np.exp(-uptake * hours))

    measured = model([1.8, 0.06, 0.1]) + np.random.default_rng(0).normal(0, 0.5, len(hours))
    bounds = [Real(0.01, 5, log=True), Real(0.011, 4, log=True), Real(1e-4, 2, log=True)]
    first, second = calibrate(model, measured, bounds, max_evals=300, rng=seed).minima[:2]
    np.testing.assert_allclose(first.x[:2], second.x[1::-1], rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_point_beside_a_fixed_penalty_is_not_converged_unless_it_is_the_minimum(seed):
    def cost(x):  # The minimum is 2 at (1, 1), on a curved boundary.
        return x[0] + x[1] if x[0] * x[1] >= 1 else 1e6

    result = minimize(cost, [(0.01, 1.6)] * 2, 300, x0=[1.5, 0.9], rtol=1e-5, rng=seed)
    assert result.fun < 2.2
    assert result.fun <= 2 * (1 + 1e-5) or not result.converged


def test_parameters_without_effect_are_named():
    bounds = dict.fromkeys("abcd", (0, 1))
    result = minimize(lambda p: 1 + (p["a"] - 0.8) ** 2 + (p["c"] - 0.2) ** 2, bounds, 150, rng=0)
    assert "large changes of b, d left the value the same" in result.message
    assert result.at_bounds == []
