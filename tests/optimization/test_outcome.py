"""What an objective returns is read as meant, or rejected before the budget is spent."""

import numpy as np
import pandas as pd
import pytest

from speciate import least_squares, minimize

BOX = [(-4, 4), (-4, 4)]
HOURS = np.linspace(0, 3, 12)
MEASURED = 1.5 - 0.5 * HOURS + 0.1 * np.cos(5 * HOURS)
BEST = np.polyfit(HOURS, MEASURED, 1)[::-1]


def misfit(x):
    return x[0] + x[1] * HOURS - MEASURED


def fit(residuals, budget=40, **options):
    return least_squares(residuals, BOX, budget, x0=[-3, 0], rng=0, **options)


def test_a_masked_value_is_a_failure():
    result = minimize(lambda x: np.ma.sqrt(x[0]) + 1, BOX, 20, x0=[-3, 0], rng=0)
    assert result.history["failure"][0] == "the result is masked"
    assert result.fun >= 1


@pytest.mark.parametrize("form", [lambda masked: masked, list])
def test_masked_residuals_are_left_out(form, tmp_path):
    spoilt = np.ma.masked_less(np.where(HOURS > 2.5, -999, 0.0), -1)
    kept = HOURS <= 2.5
    for budget in (20, 40):
        result = fit(lambda x: form(spoilt + misfit(x)), budget, journal=tmp_path / "journal")
    assert result.fun.tolist() == misfit(result.x)[kept].tolist()
    assert result.x == pytest.approx(np.polyfit(HOURS[kept], MEASURED[kept], 1)[::-1], abs=1e-3)


@pytest.mark.parametrize(
    "short",
    [
        lambda whole: whole[:3] / 100,
        lambda whole: np.ma.masked_where(HOURS > 1, whole / 100),
        lambda whole: pd.Series(whole[:5] / 100),
    ],
)
@pytest.mark.parametrize("first", [range(1), range(6), range(3, 6)])
def test_a_short_vector_is_the_failure_whenever_it_comes(short, first, tmp_path):
    calls = []

    def residuals(x):
        calls.append(x)
        return short(misfit(x)) if len(calls) - 1 in first else misfit(x)

    for budget in (20, 40):
        result = fit(residuals, budget, journal=tmp_path / "journal")
        assert np.flatnonzero(np.isnan(result.history["value"])).tolist() == list(first)
        assert result.nfail == len(first)
    assert result.x == pytest.approx(BEST, abs=1e-3)


def test_one_long_vector_or_another_mask_among_many_is_the_failure():
    calls = []

    def residuals(x):
        calls.append(x)
        hidden = {6: [], 8: [5]}.get(len(calls), [0])
        return np.ma.masked_where(np.isin(np.arange(12), hidden), misfit(x))

    failures = fit(residuals, 12).history["failure"]
    assert [index for index, cause in enumerate(failures) if cause] == [5, 7]
    assert "mask of the residuals changed" in failures[7]


@pytest.mark.parametrize("index", [list("abcdefghijkl"), range(12), HOURS])
def test_a_series_is_read_by_its_index(index, tmp_path):
    random, journal = np.random.default_rng(0), tmp_path / "journal"

    def shuffled(x):
        return pd.Series(misfit(x), index).sample(frac=1, random_state=random)

    fit(shuffled, 6, journal=journal)
    result = fit(shuffled, 6, warm_start=fit(shuffled, 30, journal=journal))
    order = [list(map(str, index)).index(label) for label in result.history["labels"]]
    for x, residuals in zip(result.history["x"], result.history["residuals"], strict=True):
        assert residuals.tolist() == misfit(x)[order].tolist()
    assert result.x == pytest.approx(BEST, abs=1e-3)


@pytest.mark.parametrize(
    ("entry", "objective", "runs", "message"),
    [
        (minimize, misfit, 1, "least_squares"),
        (minimize, lambda x: {"cost": 1.0}, 1, "but got {'cost'"),
        (minimize, lambda x: "1.5", 1, "but got '1.5'"),
        (minimize, lambda x: (1.5, [1, 2]), 1, "must be a real number"),
        (least_squares, lambda x: misfit(x) + np.r_[0, np.nan, [0] * 10], 1, "at index 1. If a m"),
        (
            least_squares,
            lambda x: pd.Series([1, None, 3, 4, 5], [*"vwxyz"], "Int64"),
            1,
            "at index w",
        ),
        (
            least_squares,
            lambda x: misfit(x) * np.r_[1, np.nan, np.nan, [1] * 9],
            3,
            "at index 1, 2. If",
        ),
        (
            least_squares,
            lambda x: np.where(HOURS == 0, np.nan, misfit(x)),
            10,
            "at index 0. If a m",
        ),
        (least_squares, lambda x: [x[0], np.nan], 10, "measurement is missing"),
    ],
)
def test_an_obvious_mistake_is_raised_early(entry, objective, runs, message):
    calls = []
    with pytest.raises(ValueError, match=message):
        entry(lambda x: calls.append(x) or objective(x), BOX, rng=0)
    assert len(calls) == runs


@pytest.mark.parametrize(
    "diverged",
    [
        lambda whole: np.where(HOURS > 1, np.nan, whole),
        lambda whole: np.where(HOURS > 2.5, np.nan, whole),
        lambda whole: np.append(whole[:-2], [np.inf, np.nan]),
        lambda whole: whole * np.nan,
        lambda whole: whole * 1j,
        lambda whole: [],
    ],
)
def test_a_simulation_that_diverges_at_its_first_point_goes_on(diverged):
    result = fit(lambda x: diverged(misfit(x)) if x.tolist() == [-3, 0] else misfit(x))
    assert (result.nfev, result.nfail) == (40, 1)
