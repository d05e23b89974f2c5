"""Random problems for budgets of 30 to 100 evaluations, on which the search is tuned.

Every function takes points of the unit box in its last axis, so that its minimum can be found by
dense sampling. No published figure uses these problems.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize

from speciate import Categorical, Integer, Optimizer, Outcome

TARGETS = np.logspace(-0.75, -4.25, 8)  # Regrets, as fractions of the median value's regret.


class Problem(NamedTuple):
    value: Callable
    dimension: int
    budget: int
    margins: Callable | None = None
    levels: tuple = ()  # The first parameters are discrete. A negative count means a category.
    noise: float = 0
    batch: int = 1
    padding: int = 0  # The number of further parameters, which have little or no effect.


def wells(rng, d):
    count = rng.integers(3, 8)
    centres, depths = rng.uniform(0.1, 0.9, (count, d)), rng.uniform(0.3, 1, count)
    rates = np.exp(rng.uniform(0.5, 4.5, (count, d))) * 2 / d
    is_gaussian = rng.random() < 0.6

    def value(x):
        squares = ((x[..., None, :] - centres) ** 2 * rates).sum(axis=-1)
        return -(np.exp(-squares) if is_gaussian else 1 / (1 + 3 * squares)) @ depths

    return value


def waves(rng, d):
    frequencies = rng.normal(size=(12, d)) * rng.uniform(2, 9, d) * np.sqrt(2 / d)
    phases, centre = rng.uniform(0, 7, 12), rng.uniform(0.3, 0.7, d)
    return lambda x: np.cos(x @ frequencies.T + phases).sum(-1) + 24 * ((x - centre) ** 2).mean(-1)


def ripples(rng, d):
    centre, height = rng.uniform(0.2, 0.8, d), 10 ** rng.uniform(-2, -1)
    rotation = np.eye(d) if rng.random() < 0.6 else np.linalg.qr(rng.normal(size=(d, d)))[0]
    frequency, power = rng.uniform(20, 80), rng.choice([0.5, 1, 1])

    def value(x):
        y = (x - centre) @ rotation
        return (y**2).mean(-1) ** power + height * (1 - np.cos(frequency * y)).mean(-1)

    return value


def bowl(rng, d):
    centre, bend = rng.uniform(0.15, 0.85, d), rng.uniform(-1.5, 1.5, d)
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.exp(rng.uniform(-0.8, 0.8, d))

    def value(x):
        y = (x - centre) @ axes
        return (np.expm1(bend * y) ** 2 / bend**2).sum(-1)

    return value


def any_function(rng, makers=(wells, wells, waves, ripples), most=6):
    d = int(rng.integers(2, most + 1))
    return Problem(rng.choice(makers)(rng, d), d, min(20 * d, 100))


def multimodal(rng):
    return any_function(rng)


def batches(rng):
    return any_function(rng, (wells, waves, ripples, bowl))._replace(batch=rng.choice([4, 8]))


def noisy(rng):
    problem = any_function(rng, (wells, waves, bowl, bowl), 5)
    return problem._replace(noise=10 ** rng.uniform(-2, -0.6), budget=problem.budget + 20)


def sparse(rng):
    return any_function(rng, (wells, waves, bowl), 5)._replace(padding=rng.integers(15, 70))


def constrained(rng):
    problem = any_function(rng, (wells, waves, bowl), 5)
    d = problem.dimension
    limits = [rng.choice([waves, bowl])(rng, d) for _ in range(rng.integers(1, 4))]
    levels = [np.quantile(g(rng.random((200, d))), rng.uniform(0.3, 0.7)) for g in limits]

    def margins(x):
        return np.stack([level - g(x) for g, level in zip(limits, levels, strict=True)], axis=-1)

    return problem._replace(margins=margins)


def nonconvex(rng):
    """A linear or concave objective. All local minima are on the constraints or the bounds."""
    d = int(rng.integers(2, 10))
    slope, bend = rng.normal(size=d), rng.choice([0, 0, 2]) * rng.random(d)
    count = rng.integers(1, d + 2)
    centres, weights = rng.random((count, d)), rng.normal(size=(count, d))
    weights *= rng.random((count, d)) < 3 / d
    weights[np.arange(count), rng.integers(d, size=count)] = 1

    def quadratics(x):
        return ((x[..., None, :] - centres) ** 2 * weights).sum(axis=-1)

    levels = np.quantile(quadratics(rng.random((200, d))), 1 - 0.1 ** (1 / count), axis=0)
    return Problem(
        lambda x: x @ slope - (x - 0.5) ** 2 @ bend, d, 25 * d, lambda x: quadratics(x) - levels
    )


def mixed(rng):
    choices, n_integers, n_reals = rng.integers(2, 7), rng.integers(3), rng.integers(1, 4)
    d, shared = n_integers + n_reals, rng.choice([0, 0.5, 0.9])
    common = rng.choice([bowl, bowl, waves])(rng, d)
    own, offsets = [bowl(rng, d) for _ in range(choices)], rng.uniform(0, 0.3, choices)

    def value(x):
        choice = (x[..., 0] * choices).astype(int)
        values = [f(x[..., 1:]) + offset for f, offset in zip(own, offsets, strict=True)]
        return shared * common(x[..., 1:]) + (1 - shared) * np.choose(choice, values)

    return Problem(value, d + 1, 30 + 10 * d, levels=(-choices, *rng.integers(4, 25, n_integers)))


def minimum_and_scale(problem, rng):
    """Return the lowest feasible value, and how far the median value is above it."""
    points, n = rng.random((20_000, problem.dimension)), len(problem.levels)
    levels = np.abs(problem.levels)
    points[:, :n] = (np.floor(points[:, :n] * levels) + 0.5) / levels
    values = problem.value(points)
    median = np.median(values)
    if problem.margins:
        values[problem.margins(points).min(axis=1) < 0] = np.inf
    lowest = values.min()
    for start in points[np.argsort(values)[:8]]:
        bounds = [(x, x) for x in start[:n]] + [(0, 1)] * (len(start) - n)
        limits = {"type": "ineq", "fun": problem.margins} if problem.margins else ()
        end = scipy.optimize.minimize(
            problem.value, start, method="SLSQP", bounds=bounds, constraints=limits, tol=1e-10
        )
        lowest = min(lowest, end.fun if end.success else np.inf)
    return lowest, abs(median - lowest)


def regrets(problem, lowest, scale, rng):
    """Return the scaled regret of the best point after half the budget, and after all of it."""
    d, levels = problem.dimension, problem.levels
    kinds = [Integer(0, n - 1) if n > 0 else Categorical(list(range(-n))) for n in levels]
    kinds += [(0, 1)] * (d - len(levels) + problem.padding)
    names = [f"x{index}" for index in range(len(kinds))]
    bounds = {names[index]: kinds[index] for index in rng.permutation(len(kinds))}
    minor_effect = rng.choice([0, 0, 0.01]) * scale / max(problem.padding, 1)

    def true(point):
        x = np.array([point[name] for name in names], float)
        x[: len(levels)] = (x[: len(levels)] + 0.5) / np.abs(levels)
        value = problem.value(x[:d]) + minor_effect * ((x[d:] - 0.4) ** 2).sum()
        return value, problem.margins(x) if problem.margins else ()

    optimizer, found = Optimizer(bounds, rng=rng, noisy=problem.noise > 0), []
    for budget in problem.budget // 2, problem.budget:
        while optimizer.nfev < budget:
            for trial in optimizer.ask(problem.batch):
                value, margins = true(trial.x)
                optimizer.tell(
                    trial, Outcome(value + problem.noise * scale * rng.normal(), margins)
                )
        result = optimizer.result if problem.noise else optimizer.summary
        found.append((true(result.x)[0] - lowest) / scale if result.feasible else np.inf)
    return np.array(found)


KINDS = {f.__name__: f for f in (multimodal, batches, noisy, sparse, constrained, nonconvex, mixed)}


def small_budgets(rng):
    """Yield the share of targets that is reached on each of some new problems."""
    for make in [multimodal, *KINDS.values()] * 8:
        problem = make(rng)
        yield np.mean(regrets(problem, *minimum_and_scale(problem, rng), rng)[:, None] <= TARGETS)
