"""The search looks beyond its first basin, and reports the minima that it finds."""

import numpy as np
import pytest

from speciate import Categorical, Integer, Optimizer, Real, least_squares, minimize

SEEDS = range(4)


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_deeper_of_two_bowls_wins_and_both_are_listed(dimension, seed):
    shallow, deep = np.full(dimension, 0.6), np.linspace(-3.5, -2, dimension)

    def bowls(x):
        return min(np.sum((x - shallow) ** 2), 2 * np.sum((x - deep) ** 2) - 0.3)

    result = minimize(bowls, [(-4, 4)] * dimension, rng=seed)
    assert [minimum.fun for minimum in result.minima] == pytest.approx([-0.3, 0], abs=1e-5)
    assert result.minima[1].x == pytest.approx(shallow, abs=1e-2)
    assert np.array_equal(result.minima[0].x, result.x)
    assert "the best of 2 local optima" in result.message


@pytest.mark.parametrize("seed", SEEDS)
def test_all_four_minima_of_himmelblau_are_found(seed):
    published = [(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)]
    result = minimize(
        lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2,
        [(-5, 5)] * 2,
        rng=seed,
    )
    found = sorted(minimum.x.tolist() for minimum in result.minima)
    assert np.array(found) == pytest.approx(np.array(sorted(published)), abs=1e-3)


def test_a_fit_lists_its_mirror_image():
    squares = np.array([3.9, 4, 4.1])
    fits = [least_squares(lambda p: p**2 - squares, [(-3, 5)], 150, rng=s) for s in range(20)]
    listed = [sorted(round(minimum.x[0], 4) for minimum in fit.minima) for fit in fits]
    assert all(roots in ([-2, 2], [-2], [2]) for roots in listed)
    assert listed.count([-2, 2]) >= 14
    fit = fits[listed.index([-2, 2])]
    assert fit.minima[1].sum_of_squares == pytest.approx(0.02, rel=1e-4)


@pytest.mark.parametrize("lowest", [0, 3])
@pytest.mark.parametrize("dimension", [1, 3])
def test_the_budget_is_not_spent_on_a_point_that_is_found(dimension, lowest):
    def bowl(x):
        return lowest + np.sum((x - 0.3) ** 2) + np.sum(x - 0.3) ** 2

    result = minimize(bowl, [(0, 1)] * dimension, 1000, rng=0)
    points = result.history["x"]
    assert np.mean(np.abs(points - 0.3).max(axis=1) < 1e-3) < 0.15
    assert np.histogramdd(points, [np.linspace(0, 1, 4)] * dimension)[0].min() > 0
    assert len(result.minima) == 1
    assert "a better one elsewhere" not in result.message


@pytest.mark.parametrize("batch", [1, 4])
def test_parameters_that_act_separately_are_searched_separately(batch):
    centre = np.array([1.7, -2.4, 0.3, 3.1])

    def ripples(x):
        return np.sum((x - centre) ** 2 / 4 + 3 - 3 * np.cos(5 * (x - centre)))

    values = []
    for seed in SEEDS:
        optimizer = Optimizer([(-5, 5)] * 4, rng=seed)
        while optimizer.nfev < 500:
            for trial in optimizer.ask(batch):
                optimizer.tell(trial, ripples(trial.x))
        values.append(optimizer.result.fun)
    assert np.median(values) < 1e-6


def test_plateaus_are_left():
    def stairs(x):
        return float(np.sum(np.floor(np.abs(x - [6.3, 1.2, -4.4]) / 1.5)))

    assert [minimize(stairs, [(-8, 8)] * 3, 100, rng=seed).fun for seed in SEEDS] == [0] * 4


def test_a_choice_that_is_best_only_elsewhere_is_mostly_found():
    bowls = {"a": (0.2, 0.0), "b": (0.85, -0.05), "c": (0.5, 0.4)}
    bounds = {"kind": Categorical(list(bowls)), "x": Real(0, 1), "n": Integer(0, 20)}

    def cost(p):
        centre, depth = bowls[p["kind"]]
        return depth + 9 * (p["x"] - centre) ** 2 + (p["n"] / 20 - centre) ** 2

    assert sum(minimize(cost, bounds, 200, rng=seed).fun < -0.0499 for seed in range(20)) >= 16


def test_a_category_of_very_many_choices_is_searched():
    costs = np.random.default_rng(0).permutation(180)
    bounds = {"part": Categorical(list(range(180))), "x": Real(-1, 1)}
    result = minimize(lambda p: costs[p["part"]] + (p["x"] - 0.4) ** 2, bounds, 400, rng=0)
    assert result.x == {"part": costs.argmin(), "x": pytest.approx(0.4, abs=1e-4)}
    assert Optimizer(bounds).space.dimension == 2


@pytest.mark.parametrize("outlier", [40, -40])
def test_outliers_do_not_spoil_a_noisy_search(outlier):
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)

        def sphere(x, rng=rng):
            return np.sum((x - 1) ** 2) + 0.01 * rng.normal() + outlier * (rng.random() < 0.1)

        result = minimize(sphere, [(-5, 5)] * 2, 250, rng=seed, noisy=True)
        errors.append(max(np.sum((result.x - 1) ** 2), abs(result.fun)))
    assert max(errors) < 0.05
