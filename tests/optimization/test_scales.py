"""Bounds that are far too wide cost neither the optimum nor its errors."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from speciate import Integer, Optimizer, least_squares, minimize

DOSES = np.geomspace(0.05, 20, 25)
TRUE = np.array([80, 1.3, 2e-9])
NOISE = np.random.default_rng(0).normal(size=25)


def response(doses, top, slope, affinity):
    with np.errstate(all="ignore"):
        return top / (1 + (affinity * 1e9 / doses) ** slope)


MEASURED = response(DOSES, *TRUE) + NOISE
EXPECTED, COVARIANCE = curve_fit(lambda d, *s: response(d, *TRUE * s), DOSES, MEASURED, [1, 1, 1])
BOXES = [
    [(0, 1e3)] * 3,
    [(0, 1e12)] * 3,
    [(-1e12, 1e12)] * 3,
    [(1, 200), (0.1, 5), (0, 1e-3)],
    [(1e-30, 1e30)] * 3,
]


@pytest.mark.parametrize("box", BOXES)
def test_a_good_start_finds_the_optimum(box):
    def squares(p):
        return np.sum((response(DOSES, *p) - MEASURED) ** 2)

    result = minimize(squares, box, 130, x0=TRUE * [1.2, 0.8, 1.3], rng=0)
    assert result.x == pytest.approx(TRUE * EXPECTED, rel=1e-3)


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("tol", [None, 1e-4])
def test_a_fit_keeps_its_errors(box, tol):
    def residuals(p):
        return response(DOSES, *p) - MEASURED

    fit = least_squares(residuals, box, 100, x0=TRUE * [1.2, 0.8, 1.3], rng=0, tol=tol)
    assert (fit.converged, fit.at_bounds) == (True, [])
    assert fit.x == pytest.approx(TRUE * EXPECTED, rel=1e-3, abs=0)
    assert fit.stderr == pytest.approx(TRUE * np.diag(COVARIANCE) ** 0.5, rel=0.03, abs=0)


@pytest.mark.parametrize("ends", [(0, 1e9), (-1e12, 1e12), (-1e7, 30), (1, 1e15)])
@pytest.mark.parametrize("start", [None, 1.0])
@pytest.mark.parametrize("dimension", [1, 3])
def test_the_stopping_test_does_not_depend_on_the_width_of_the_bounds(ends, start, dimension):
    x0 = start and [start] * dimension
    for seed in range(3):
        result = minimize(
            lambda x: np.sum((x - 2.345) ** 2), [ends] * dimension, x0=x0, tol=1e-4, rng=seed
        )
        assert (result.stop_reason, result.fun < 1e-4) == ("tol", True)


@pytest.mark.parametrize("x0", [[0, 0], [0, 4e4], [1e-8, 1e-8], [5e5, 3]])
def test_the_search_recovers_from_a_start_of_the_wrong_scale(x0):
    def bowl(x):
        return 1 + (x[0] / 3e-3 - 1) ** 2 + (x[1] / 5e4 - 1) ** 2

    result = minimize(bowl, [(-1e9, 1e9)] * 2, 300, x0=x0, rng=0)
    assert result.x == pytest.approx([3e-3, 5e4], rel=1e-4)


def test_a_narrow_line_far_from_zero_is_found():
    def dip(x):
        return (x[1] - 2) ** 2 - 1 / (1 + ((x[0] - 6563.2) / 0.5) ** 2)

    result = minimize(dip, [(0, 1e9)] * 2, 200, x0=[6563, 1.5], rng=0)
    assert result.x == pytest.approx([6563.2, 2], abs=1e-3)


def test_an_integer_may_have_wide_bounds():
    bounds = [Integer(-(10**9), 10**9), (0, 1e9)]
    result = minimize(
        lambda x: (x[0] - 47) ** 2 / 50 + (x[1] - 3) ** 2, bounds, 100, x0=[40, 2], rng=0
    )
    assert result.x == pytest.approx([47, 3], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_deeper_basin_is_sought_at_the_starts_scale(seed):
    def bowls(x):
        return min(np.sum((x - [2, 3]) ** 2), np.sum((x - [9, 12]) ** 2) - 1)

    assert minimize(bowls, [(0, 1e9)] * 2, x0=[2.5, 2.5], rng=seed).fun == pytest.approx(-1)


def test_a_series_as_the_start_is_read_by_name():
    bounds = {"a": (0, 5), "b": (0, 5)}
    assert Optimizer(bounds, x0=pd.Series({"b": 1, "a": 2})).ask()[0].x == {"a": 2, "b": 1}
    assert Optimizer(bounds, x0=pd.Series([1, 2])).ask()[0].x == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match=r"may only have the keys \[.a., .b.\], but got"):
        Optimizer(bounds, x0=pd.Series({"b": 1, "c": 2}))


@pytest.mark.parametrize(
    "bounds", [([0, 0, 0], [9, 9, 9]), (0, [9, 9, 9]), np.array([[0] * 3, [9] * 3])]
)
def test_scipys_order_of_bounds_is_read_as_meant(bounds):
    assert least_squares(lambda p: p - [1, 2, 3], bounds, 40, rng=0).x == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("bounds", [([0, 0], [7, 30]), ((0, 1), (7, 30)), [[0, 0], [7, 30]]])
def test_bounds_that_can_be_read_both_ways_are_rejected(bounds):
    with pytest.raises(ValueError, match="bounds is ambiguous"):
        least_squares(lambda p: p, bounds)
    assert least_squares(lambda p: p, [tuple(pair) for pair in bounds], 5).x[1] >= 7


HOURS = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def absorbed(rate, clearance, volume):
    """A drug's level after a dose by mouth. It hardly changes once `rate` is large."""
    with np.errstate(all="ignore"):
        rise = np.exp(-clearance * HOURS) - np.exp(-rate * HOURS)
        return 4 * rate / (volume * (rate - clearance)) * rise


def test_a_parameter_that_has_run_onto_a_plateau_is_not_called_converged():
    levels = absorbed(1.8, 0.05, 0.37)
    results = [
        minimize(lambda p: np.square(absorbed(*p) - levels).sum(), [(0, high)] * 3, 200,
                 x0=[2, 0.02, 0.09], rng=seed)
        for high in (1e3, 1e12) for seed in range(20)
    ]  # fmt: skip
    values = [result.fun for result in results if result.converged]
    assert len(values) > 20
    assert max(values) < 1e-6


def test_a_valley_that_flattens_out_is_not_listed_as_a_minimum():
    doses = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
    rates = 210 * doses / (0.06 + doses) + 10 * NOISE[:12]
    for seed in range(30):
        fit = least_squares(
            lambda p: p[0] * doses / (p[1] + doses) - rates, [(0, 1e6)] * 2, 200,
            x0=[300, 0.05], rng=seed,
        )  # fmt: skip
        assert len(fit.minima) == 1


@pytest.mark.parametrize("top", [3e-6, 1, 4e4])
def test_an_amplitude_that_starts_at_zero_hides_no_other_parameter(top):
    def pulse(p):
        return p[0] * np.exp(-np.square((np.log(DOSES) - p[1]) / p[2])) + p[3]

    true = [top, 0.7, 0.9, top / 5]
    for seed in range(3):
        fit = least_squares(
            lambda p: pulse(p) - pulse(true), [(-1e9, 1e9)] * 4, 80, x0=[0, 0.5, 1, 0], rng=seed
        )
        assert fit.x == pytest.approx(true, rel=1e-4)


@pytest.mark.parametrize("x0", [[400, 0, 0], [0, -40, 0], [0, 0, 0]])
def test_a_model_that_has_saturated_is_not_called_converged(x0):
    years = np.linspace(1800, 2000, 25)

    def misfit(p):
        with np.errstate(all="ignore"):
            return p[0] / (1 + np.exp(-p[1] - p[2] * years)) - 420 / (1 + np.exp(40 - years / 49))

    bounds = [(0, 1e9), (-1e9, 1e9), (-1e9, 1e9)]
    for seed in range(3):
        fit = least_squares(misfit, bounds, 150, x0=x0, rng=seed)
        assert fit.cost < 1e-3 or not (fit.converged or "do not determine" in fit.message)
        result = minimize(lambda p: misfit(p) @ misfit(p), bounds, 150, x0=x0, rng=seed, tol=1)
        assert result.fun < 10 or not (result.converged or result.success)
