"""Random convex problems with a known minimum: false convergence and inactive constraints."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import special_ortho_group

from speciate import Integer, Outcome, minimize

SEEDS = range(4)


class Polyhedral:
    """Minimise the largest of some planes, within half-spaces that cut off its free minimum."""

    def __init__(self, seed, dimension, n_integers=0):
        rng = np.random.default_rng(seed)
        rotation = special_ortho_group.rvs(dimension, random_state=rng)
        axes = rng.uniform(0.5, 3, (dimension, 1)) * rotation
        self.slopes = np.vstack([axes, -rng.uniform(0.5, 2, (dimension, 1)) * axes])
        self.apex = rng.uniform(-1.5, 1.5, dimension)
        self.normals = rng.uniform(0.2, 1, (2, dimension)) * rng.choice([-1, 1], dimension)
        self.offsets = self.normals @ self.apex + rng.uniform(0.1, 0.6, 2)
        self.bounds = [Integer(-4, 4)] * n_integers + [(-4, 4)] * (dimension - n_integers)
        self.n_integers = n_integers

    def value(self, x):
        return 5 + np.max(self.slopes @ (x - self.apex))

    def margins(self, x):
        return self.normals @ x - self.offsets

    def minimum(self, fixed=()):
        """Solve the linear program in (x, t), with the first parameters at the `fixed` values."""
        planes = np.c_[self.slopes, -np.ones(len(self.slopes))]
        solution = linprog(
            np.r_[np.zeros(len(self.apex)), 1],
            A_ub=np.vstack([planes, np.c_[-self.normals, np.zeros(2)]]),
            b_ub=np.r_[self.slopes @ self.apex, -self.offsets],
            bounds=[(value, value) for value in fixed]
            + [(-4, 4)] * (len(self.apex) - len(fixed))
            + [(None, None)],
        )
        return 5 + solution.fun if solution.success else math.inf

    def minimum_near(self, x):
        """Return the lowest value with the integer, if there is one, within a step of `x`'s."""
        if not self.n_integers:
            return self.minimum()
        return min(self.minimum([x[0] + step]) for step in (-1, 0, 1) if abs(x[0] + step) <= 4)


@pytest.mark.parametrize(
    ("n_integers", "options", "failure_rate"),
    [
        pytest.param(0, {}, 0, id="plain"),
        pytest.param(1, {}, 0, id="integer"),
        pytest.param(0, {"rtol": 1e-3}, 0, id="rtol"),
        pytest.param(1, {"rtol": 1e-3}, 0, id="integer-rtol"),
        pytest.param(0, {"rtol": 1e-3}, 0.15, id="rtol-failures"),
    ],
)
@pytest.mark.parametrize("is_one_margin", [False, True])
def test_convergence_at_a_kink_is_true(n_integers, options, failure_rate, is_one_margin):
    excesses = []
    for seed in SEEDS:
        problem, rng = Polyhedral(seed, 3 + seed % 2, n_integers), np.random.default_rng(seed)

        def design(x, problem=problem, rng=rng):
            if rng.random() < failure_rate:
                return math.nan
            margins = problem.margins(x)
            return Outcome(problem.value(x), [margins.min()] if is_one_margin else margins)

        result = minimize(design, problem.bounds, 130, rng=seed, **options)
        excess = result.fun / problem.minimum_near(result.x) - 1
        assert result.feasible
        assert excess <= options.get("rtol", 1e-4) or not result.converged, (seed, result.message)
        excesses.append(excess)
    assert np.median(excesses) < 0.05


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-3}])
@pytest.mark.parametrize("n_integers", [0, 1])
def test_a_smooth_constrained_minimum_is_found_and_called_converged(options, n_integers):
    n_converged = 0
    for seed in SEEDS:
        # The minimum is the projection of `centre` onto the plane x[1] + x[2] = 1.
        centre = np.r_[2, np.random.default_rng(seed).uniform(1, 2, 2)]
        minimum = 5 + (centre[1] + centre[2] - 1) ** 2 / 2

        def design(x, centre=centre):
            return Outcome(5 + np.sum((x - centre) ** 2), [1 - x[1] - x[2]])

        bounds = [Integer(-4, 4) if n_integers else (-4, 4), (-4, 4), (-4, 4)]
        result = minimize(design, bounds, 150, rng=seed, **options)
        assert result.fun == pytest.approx(minimum, rel=1e-3)
        n_converged += result.converged
    assert n_converged >= len(SEEDS) - 1


@pytest.mark.parametrize("kind", ["smooth", "kinked", "rippled", "integer", "failing"])
def test_a_constraint_that_never_binds_does_not_change_the_search(kind):
    for seed in range(12 if kind == "kinked" else 4):
        problem = Polyhedral(seed, 2 + seed % 3, n_integers=int(kind == "integer"))

        def value(x, problem=problem):
            if kind == "kinked":
                return problem.value(x)
            if kind == "failing" and x[0] < problem.apex[0] - 0.2:
                return math.nan
            offset = problem.slopes @ (x - problem.apex)
            return offset @ offset - (3 * np.cos(4 * offset).sum() if kind == "rippled" else 0)

        def constrained(x, value=value):
            return Outcome(value(x), {"norm": 70 - x @ x, "first": x[0] + 4.5})

        plain = minimize(value, problem.bounds, 60, rng=seed)
        result = minimize(constrained, problem.bounds, 60, rng=seed)
        np.testing.assert_array_equal(result.history["x"], plain.history["x"])
        assert (result.fun, result.converged) == (plain.fun, plain.converged)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_integer_changes_even_if_a_real_must_change_with_it_to_stay_feasible(seed):
    # Along the constraint the value falls as n rises, but n + 1 alone is infeasible.
    def cost(x):
        return (x[0] - 9) ** 2 + 0.5 * (x[1] - 9) ** 2

    result = minimize(
        cost,
        [Integer(0, 10), (0, 10)],
        120,
        x0=[1, 8],
        constraints=[lambda x: 10 - x[0] - x[1]],
        rng=seed,
    )
    assert result.fun == pytest.approx(min(cost([n, min(9, 10 - n)]) for n in range(11)), rel=1e-4)
