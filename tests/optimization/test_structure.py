"""Problems whose structure the search must use: shares, few important parameters, categories."""

import numpy as np
import pytest
import scipy.optimize

from speciate import Categorical, Real, Share, minimize

SEEDS = range(3)


@pytest.mark.parametrize("n_absent", [0, 4])
def test_many_shares_are_searched_as_well_as_reals_with_a_linear_constraint(n_absent):
    count, as_shares, as_reals = 12, [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        weights, recipe = rng.uniform(1, 5, count), rng.uniform(0.2, 2, count)
        recipe[rng.permutation(count)[:n_absent]] = 0
        recipe /= recipe.sum()

        def error(shares, weights=weights, recipe=recipe):
            """Return 0 at the recipe and 1 at equal shares."""
            return weights @ (shares - recipe) ** 2 / (weights @ (1 / count - recipe) ** 2)

        bounds = {f"part{index}": Share() for index in range(count)}
        result = minimize(lambda p: error(np.array([*p.values()])), bounds, 90, rng=seed)
        assert sum(result.x.values()) == pytest.approx(1)
        assert min(result.x.values()) >= 0
        as_shares.append(result.fun)
        total = scipy.optimize.LinearConstraint(np.ones(count - 1), ub=1)
        box = [(0, 1)] * (count - 1)
        result = minimize(
            lambda x: error(np.r_[x, 1 - x.sum()]), box, 90, constraints=total, rng=seed
        )
        as_reals.append(result.fun)
    assert np.median(as_shares) < max(10 * np.median(as_reals), 1e-4)
    assert max(as_shares) < 1e-2


def few_of_many(seed, dimension, minor_weight):
    """Return an objective with a minimum of 0, in which three parameters matter most."""
    rng = np.random.default_rng(seed)
    centre, important = rng.uniform(-3, 3, dimension), rng.permutation(dimension)[:3]

    def objective(x):
        a, b, c = (x - centre)[important]
        return a**2 + 2 * (b + a / 2) ** 2 + 3 * c**2 + minor_weight * np.sum((x - centre) ** 2)

    return objective


def test_three_of_sixty_parameters_are_optimised_before_a_gradient_would_be_known():
    values = [minimize(few_of_many(s, 60, 0), [(-5, 5)] * 60, 60, rng=s).fun for s in SEEDS]
    assert np.median(values) < 1e-3


def test_parameters_with_small_effects_are_not_left_out_for_good():
    values = []
    for seed in SEEDS:
        result = minimize(few_of_many(seed, 13, 1e-3), [(-5, 5)] * 13, 170, rng=seed)
        assert result.fun < 1e-4 or not result.converged
        values.append(result.fun)
    assert np.median(values) < 3e-3  # The minor parameters add 0.03 at the centre of the box.


def test_a_category_that_needs_other_real_values_is_found():
    # At another solvent's best settings, acetone is the worst. At its own, it is the best.
    solvents = {
        "water": (0.45, 0.5, 1.0),
        "ethanol": (0.55, 0.4, 1.1),
        "toluene": (0.4, 0.6, 1.2),
        "acetone": (0.9, 0.1, 0.8),
    }

    def impurity(p):
        heat, flow, floor = solvents[p["solvent"]]
        return floor + 20 * (p["heat"] - heat) ** 2 + 30 * (p["flow"] - flow) ** 2

    bounds = {"solvent": Categorical([*solvents]), "heat": Real(0, 1), "flow": Real(0, 1)}
    values = [minimize(impurity, bounds, 120, rng=seed).fun for seed in SEEDS]
    assert np.median(values) == pytest.approx(0.8, abs=1e-3)
