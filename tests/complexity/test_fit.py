import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from speciate import complexity

ORDERS = {0: "O(1)", 1: "O(n)", 2: "O(n^2)", 3: "O(n^3)", 5: "O(n^5)"}
DOUBLING = 1000 * 2.0 ** np.arange(6)


def noisy(values, noise=0.05, seed=0):
    return values * np.random.default_rng(seed).lognormal(0, noise, len(values))


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("overhead", [0, 0.3])
def test_finds_the_order_of_95_percent_of_runs_with_30_percent_noise(degree, overhead):
    rng, right = np.random.default_rng(degree), 0
    for _ in range(60):
        n = np.arange(1, rng.integers(100, 2000))
        steps = ((n / n[-1]) ** (degree - 1) + overhead) * rng.normal(1, 0.3, len(n))
        fit = complexity.fit(n, np.cumsum(steps))
        right += fit.order == ORDERS[degree] and fit.degree == degree and fit.cumulative
    assert right >= 57


def test_a_handful_of_noisy_timings_with_lower_terms_seldom_gets_a_wrong_order():
    rng, x, wrong = np.random.default_rng(0), DOUBLING[:5] / DOUBLING[4], 0
    for degree in [1, 2, 3] * 50:
        cost = np.polyval([1, *0.2 * rng.random(degree) / degree], x)
        fit = complexity.fit(DOUBLING[:5], cost * rng.lognormal(0, 0.3, 5))
        wrong += fit.conclusive and fit.degree != degree
    assert wrong <= 7


def test_a_few_numbered_steps_are_a_running_total():
    steps = np.arange(1, 9)
    seconds = noisy(steps, 0.1).cumsum()
    fit = complexity.fit(steps, seconds)
    assert (fit.cumulative, fit.order) == (True, "O(n^2)")
    assert not complexity.fit(100 * steps, seconds).cumulative


@pytest.mark.parametrize("degree", ORDERS)
def test_a_handful_of_timings_predicts_a_run_ten_times_larger(degree):
    fit = complexity.fit(DOUBLING[:5], noisy(3e-7 * DOUBLING[:5] ** degree))
    assert (fit.order, fit.degree, fit.conclusive, fit.note) == (ORDERS[degree], degree, True, "")
    assert fit.predict(160_000) == pytest.approx(3e-7 * 160_000.0**degree, rel=0.15)


def test_coefficients_predictions_and_r_squared_agree():
    n = np.arange(1, 301)
    seconds = 2 + np.cumsum(noisy(0.01 + 1e-4 * n, 0.3))
    fit = complexity.fit(n, seconds)
    assert_allclose(fit.coefficients, [5e-5, 0.01, 2], rtol=0.15)
    assert_allclose(fit.predict(n), np.polyval(fit.coefficients, n))
    assert fit.r_squared == pytest.approx(r2_score(seconds, fit.predict(n)))
    assert json.loads(json.dumps(fit.to_dict()))["terms"] == ["n^2", "n", "1"]


@pytest.mark.parametrize(
    ("coefficients", "formula"),
    [([0.5, -0.5, 0], "0.5 n^2 - 0.5 n"), ([7], "7"), ([1e-3, 0, 1, 900], "0.001 n^3 + 1 n + 900")],
)
def test_operation_counts_are_recovered_exactly(coefficients, formula):
    fit = complexity.fit(range(12), np.polyval(coefficients, range(12)))
    assert_allclose(fit.coefficients, coefficients, atol=1e-9)
    assert str(fit).endswith(f"seconds = {formula}, R^2 = 1.0000")


@pytest.mark.parametrize(
    "disturbance",
    [
        lambda n: 1 + 500 * (n == 990),
        lambda n: 1 + 30 * (n < 10),
        lambda n: 1 - 0.6 * np.exp(-n / 40),
        lambda n: 1 + 0.15 * n / 1000,
        lambda n: 1 + 0.8 * (n > 470),
        lambda n: 1 + ((n > 600) & (n < 750)),
    ],
    ids=["pause", "cold start", "ramp", "drift", "slower half", "temporary slowdown"],
)
def test_a_disturbed_linear_run_stays_linear(disturbance):
    n = np.arange(1, 1001)
    assert complexity.fit(n, np.cumsum(noisy(disturbance(n), 0.1))).order == "O(n)"


def test_data_that_outgrow_a_cache_stay_linear_at_the_slower_rate():
    sizes = 1e5 * 2.0 ** np.arange(7)
    fit = complexity.fit(sizes, sizes * [1.5, 1.4, 1.4, 1.35, 1.4, 2.2, 3.6] * 1e-10)
    assert fit.order == "O(n)"
    assert "jumps by a factor of" in fit.note
    assert fit.predict(1e8) == pytest.approx(3.6e-2, rel=0.2)


def test_a_coarse_clock_shuffled_rows_and_repeated_sizes():
    n = np.arange(1, 5001)
    assert complexity.fit(n, np.round(noisy(1e-6 * n).cumsum() * 64) / 64).order == "O(n^2)"
    sizes = np.random.default_rng(0).permutation(np.repeat(DOUBLING, 30))
    fit = complexity.fit(sizes, noisy(sizes**2, 0.3))
    assert (fit.order, fit.cumulative) == ("O(n^2)", False)


@pytest.mark.parametrize(
    ("sizes", "cost", "order", "degree"),
    [
        (np.arange(10.0, 28, 2), lambda n: 1e-7 * 1.6**n, "exponential", None),
        (np.arange(1.0, 201), lambda n: 1.05**n, "exponential", None),
        (10.0 ** np.arange(2, 8), lambda n: n * np.log(n), "O(n log n)", 1),
        (10.0 ** np.arange(1, 8), np.log, "O(log n)", 0),
        (4.0 ** np.arange(2, 10), lambda n: n**1.5, "O(n^1.5)", 2),
    ],
)
def test_says_when_no_polynomial_fits(sizes, cost, order, degree):
    fit = complexity.fit(sizes, noisy(cost(sizes), 0.03))
    assert (fit.order, fit.degree) == (order, degree)
    assert "No polynomial fits" in str(fit)
    assert fit.predict(1.2 * sizes[-1]) == pytest.approx(cost(1.2 * sizes[-1]), rel=0.2)


def test_an_exponential_running_total():
    n = np.arange(1, 101)
    seconds = noisy(1.1**n, 0.3).cumsum()
    assert complexity.fit(n, seconds).order == "exponential"


@pytest.mark.parametrize(
    ("sizes", "seconds", "reason"),
    [
        ([1000, 1020, 1040, 1060], [1.0, 1.1, 1.02, 1.09], "do not determine"),
        ([10, 20, 30], [1.0, 3.4, 4.6], "do not determine"),
        (DOUBLING, 1 / DOUBLING, "No polynomial fits"),
        (np.arange(1, 61), 2 + 1.5 * np.sin(np.arange(60) / 5), "No polynomial fits"),
    ],
)
def test_reports_an_inconclusive_fit(sizes, seconds, reason):
    fit = complexity.fit(sizes, seconds)
    assert not fit.conclusive
    assert fit.order == "unclear" or " or " in fit.order
    assert reason in str(fit)


@pytest.mark.parametrize(
    ("sizes", "seconds", "cause"),
    [
        ([1, 2, 2], [1, 2, 3], "3 different sizes"),
        ([1, 2, 3], [1, 2], "equal lengths, not 3 and 2"),
        ([1, 2, 3], [1, np.nan, 3], "seconds contains NaN"),
        ([1, -2, 3], [1, 2, 3], r"sizes\[1\] is -2"),
        ([1, 2, 3], [0, 0, 1], "above zero"),
        ([[1, 2, 3]], [1, 2, 3], "1-D"),
    ],
)
def test_invalid_timings_raise_a_clear_error(sizes, seconds, cause):
    with pytest.raises(ValueError, match=cause):
        complexity.fit(sizes, seconds)


@pytest.mark.filterwarnings("error")
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(st.integers(1, 10**12), st.floats(1e-9, 1e9), min_size=3, max_size=30),
    st.sampled_from([1e-3, 60.0]),
)
def test_any_timings_get_a_finite_fit_whose_order_ignores_the_unit(timings, unit):
    sizes, seconds = list(timings), np.array(list(timings.values()))
    fit = complexity.fit(sizes, seconds)
    assert np.isfinite(fit.predict(sizes)).all()
    assert complexity.fit(sizes, seconds * unit).order == fit.order
