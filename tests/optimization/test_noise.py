"""Noisy constraints, noisy fronts and undeclared noise, judged by the noise-free functions."""

import numpy as np
import pytest

from speciate import Integer, Outcome, least_squares, load_journal, minimize, pareto

SEEDS = range(5)
NOISE_NOTE = "The objective is noisy"


def n_repeats(result):
    return result.nfev - len(np.unique(result.history["x"], axis=0))


def can_area(x):
    radius, height = x
    return 2 * np.pi * radius * (radius + height)


def can_margin(x):
    radius, height = x
    return np.pi * radius**2 * height / 10 - 1


SMALLEST_CAN = 3 * (2 * np.pi * 10**2) ** (1 / 3)  # With a volume of 10, at height = 2 radius.


@pytest.mark.parametrize("noisy", [True, False])
def test_a_noisy_constraint_holds_in_the_mean(noisy):
    results = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)

        def can(x, rng=rng):
            return Outcome(can_area(x), {"volume": can_margin(x) + 0.08 * rng.normal()})

        results.append(minimize(can, [(0.5, 2.5), (1, 4)], 120, noisy=noisy, rng=seed))
    margins = np.array([can_margin(result.x) for result in results])
    reported = np.array([result.constraints["volume"] for result in results])
    assert all(result.feasible for result in results)
    # The lowest evaluation that seems feasible has a true margin of about -0.12.
    assert np.median(margins) >= 0
    assert margins.min() > -0.04
    assert np.median(np.abs(reported - margins)) < 0.04
    assert np.median([can_area(result.x) for result in results]) < 1.08 * SMALLEST_CAN


def test_a_constraint_that_only_noise_satisfies_is_not_feasible():
    n_feasible = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)

        def design(x, rng=rng):
            return Outcome(x[0], [-0.1 - 0.2 * x @ x + 0.1 * rng.normal()])

        result = minimize(design, [(-1, 1)] * 2, 100, noisy=True, rng=seed)
        assert result.history["feasible"].any()
        assert result.success == result.feasible
        assert ("No point is feasible in the mean" in result.message) != result.feasible
        n_feasible += result.feasible
    assert n_feasible <= 1


def two_distances(x):
    return np.array([np.sum((x - [0, 0.5]) ** 2), np.sum((x - [1, 0.5]) ** 2)])


def test_a_noisy_front_has_estimated_means_and_not_lucky_values():
    sigma, biases, scores, offsets = 0.1, [], [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)

        def objectives(x, rng=rng):
            return two_distances(x) + sigma * rng.normal(size=2)

        front = pareto(objectives, [(-1, 2)] * 2, 120, noisy=True, rng=seed)
        errors = front.fun - [two_distances(x) for x in front.x]
        assert front.fun_error.shape == front.fun.shape
        assert front.history["front"].sum() == len(front.x) >= 3
        biases.append(errors.mean())
        scores.append(np.median(np.abs(errors) / front.fun_error))
        offsets.append(np.median(np.abs(front.x[:, 1] - 0.5)))  # The true front has x[1] = 0.5.
    # The nondominated evaluations are too low by about one sigma.
    assert np.median(biases) > -0.4 * sigma
    assert np.median(scores) < 2
    assert np.median(offsets) < 0.15


def bowl(x):
    return 3 + np.sum([1, 2, 4][: len(x)] * (x - 0.7) ** 2)


@pytest.mark.parametrize("sigma", [0.01, 0.3])
def test_undeclared_noise_is_found_and_no_lucky_value_is_reported(sigma):
    errors, scores, regrets = [], [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        result = minimize(
            lambda x, rng=rng: bowl(x) + sigma * rng.normal(), [(-2, 3)] * 3, 150, rng=seed
        )
        assert NOISE_NOTE in result.message
        assert "noisy=True" in result.message
        assert (result.nfev, len(result.minima)) == (150, 1)
        errors.append(result.fun - bowl(result.x))
        scores.append(abs(errors[-1]) / result.fun_error)
        regrets.append(bowl(result.x) - 3)
    # The lowest evaluation is too low by over two sigma.
    assert np.median(np.abs(errors)) < 0.8 * sigma
    assert np.median(scores) < 3
    assert np.median(regrets) < sigma


def test_undeclared_noise_on_integers_gives_no_convergence_to_a_lucky_value():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)

        def cost(x, rng=rng):
            return bowl(x / 10) + 0.3 * rng.normal()

        result = minimize(cost, [Integer(0, 40)] * 3, 150, rng=seed)
        assert NOISE_NOTE in result.message or not result.converged


def test_undeclared_noise_is_found_in_a_fit():
    times = np.linspace(0, 3, 12)
    for seed in SEEDS:
        rng = np.random.default_rng(seed)

        def residuals(p, rng=rng):
            return p[0] * np.exp(-p[1] * times) - 4 * np.exp(-times) + 0.05 * rng.normal(size=12)

        fit = least_squares(residuals, [(1, 9), (0.1, 3)], 80, rng=seed)
        assert NOISE_NOTE in fit.message
        assert fit.x == pytest.approx([4, 1], rel=0.1)


@pytest.mark.parametrize(
    ("objective", "bounds"),
    [
        (bowl, [(-2, 3)] * 3),
        (bowl, [Integer(-5, 5), (-2, 3), (-2, 3)]),
        (lambda x: np.sum(np.exp(x) - 2 * x) + (x[0] - x[1] ** 2) ** 2, [(-2, 3)] * 2),
        (lambda x: Outcome(can_area(x), [can_margin(x)]), [(0.5, 2.5), (1, 4)]),
    ],
)
def test_a_smooth_objective_is_not_evaluated_twice_at_a_point(objective, bounds):
    for seed in SEEDS:
        result = minimize(objective, bounds, 100, rng=seed)
        assert n_repeats(result) == 0
        assert "fun_error" not in result


def test_a_rough_but_repeatable_objective_costs_at_most_one_repeat():
    def rough(x):
        return bowl(x) + 0.05 * np.sin(1e7 * (x @ [1, 0.618]))

    repeats = []
    for seed in SEEDS:
        result = minimize(rough, [(-2, 3)] * 2, 100, rng=seed)
        assert NOISE_NOTE not in result.message
        assert result.fun == rough(result.x) == result.history["value"].min()
        repeats.append(n_repeats(result))
    assert max(repeats) == 1


def test_a_lucky_value_is_not_reported_with_a_small_error():
    def mean(x):
        return (x - 1) ** 2 @ [1, 10, 100, 1000]

    scores = []
    for seed in range(14):
        noise = np.random.default_rng(seed).normal
        result = minimize(
            lambda x, noise=noise: noise(mean(x), 0.1), [(-5, 5)] * 4, 150, rng=seed, noisy=True
        )
        scores.append((result.fun - mean(result.x)) / result.fun_error)
    assert np.abs(scores).max() < 4


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_journal_gives_the_same_estimate_as_its_run(tmp_path, is_declared):
    noise = np.random.default_rng(0).normal

    def design(x):
        return Outcome(noise((x[0] ** 2 - 1) ** 2 + x[1] ** 2, 0.05), [noise(x[1] - 0.2, 0.05)])

    options = {"noisy": is_declared, "confidence": 0.8, "journal": tmp_path / "run.journal"}
    result = minimize(design, [(-2, 2)] * 2, 120, rng=0, **options)
    loaded = load_journal(options["journal"])
    for field in "x", "fun", "fun_error", "constraints", "message":
        np.testing.assert_equal(loaded[field], result[field])
