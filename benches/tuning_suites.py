"""Print the score, from 0 to 100, of one seed's tuning problems: `tuning_suites.py Bbob 7`."""

import sys
from functools import partial

import cocoex
import compare_designs
import compare_fronts
import designs
import numpy as np
import scipy.optimize
import wide_fits
from tuning_problems import small_budgets

from speciate import Optimizer


def best_values(objective, bounds, budget, enough, **options):
    """Return the lowest value after each evaluation."""
    optimizer, best = Optimizer(bounds, **options), [np.inf]
    while len(best) <= budget and best[-1] > enough and (trials := optimizer.ask()):
        optimizer.tell(trials[0], objective(trials[0].x))
        best.append(optimizer.best[1] if optimizer.best else np.inf)
    return np.array(best[1:] + best[-1:] * (budget + 1 - len(best)))


def bbob(rng, dimensions=(2, 2, 2, 2, 5), functions=range(1, 25)):
    """Yield the share of targets reached at 10, 50 and 100 evaluations a dimension."""
    for dimension in dimensions:
        for function in functions:
            problem = cocoex.BareProblem("bbob", function, dimension, rng.integers(4, 16))
            start, least = rng.uniform(-4, 4, dimension), problem.best_value()
            box, budget = [(-5, 5)] * dimension, 100 * dimension
            best = best_values(problem, box, budget, least + 1e-8, x0=start, rng=rng) - least
            marks = best[np.array([10, 50, 100, 100, 100]) * dimension - 1]
            yield np.mean(marks[:, None] <= np.logspace(2, -8, 51))


def basins(rng):
    """The same on the functions with many basins, which are all that global searches change."""
    return bbob(rng, (2, 2, 2, 2, 5), range(15, 25))


TIMES = np.linspace(0.1, 10, 30)
# Each has a size and rates that are all above zero.
CURVES = [
    (3, lambda p, t: p[0] * np.exp(-p[1] * t / 3) + p[2]),
    (2, lambda p, t: p[0] * t / (p[1] + t)),
    (3, lambda p, t: p[0] / (1 + np.exp(-p[1] * (t - 3 * p[2])))),
    (3, lambda p, t: p[0] * t ** p[1] / (p[2] ** p[1] + t ** p[1])),
    (4, lambda p, t: p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t / 10)),
    (3, lambda p, t: p[0] * (np.exp(-p[1] * t / 5) - np.exp(-p[2] * t))),
    (4, lambda p, t: p[0] * np.exp(-(((t - 3 * p[1]) / 2 / p[2]) ** 2)) + p[3]),
    (4, lambda p, t: p[0] * np.exp(-p[1] * t / 5) * np.cos(p[2] * t / 2 + p[3])),
    (5, lambda p, t: (p[0] + p[1] * t + p[2] * t**2) / (1 + p[3] * t + p[4] * t**2 / 9)),
    (3, lambda p, t: p[0] * (1 - np.exp(-((t / 4 / p[1]) ** p[2])))),
    (2, lambda p, t: p[0] * np.log1p(p[1] * t / 20)),
    (4, lambda p, t: p[0] * np.tanh(p[1] * (t - 4 * p[2]) / 2) + p[3] * t / 5),
    (
        6,
        lambda p, t: sum(
            a / (1 + ((t - at - b) / c) ** 2) for at, (a, b, c) in ((2, p[:3]), (6, p[3:]))
        ),
    ),
    (5, lambda p, t: p[0] * t ** p[1] * np.exp(-p[2] * t / 2) + p[3] * np.sin(p[4] * t / 3)),
]


def left(count, size):
    """The share of a logarithmic budget, of 100 evaluations a parameter, that is left."""
    return 1 - np.log(min(count, 100 * size) / size) / np.log(100)


def fits(rng):
    """Yield what is left once the best fit near the true parameters is matched."""
    wide = [make(rng, rng.integers(10, 25)) for make in wide_fits.TUNING]
    narrow = [
        (partial(curve, t=TIMES), np.exp(rng.uniform(-0.7, 0.7, size)))
        for size, curve in CURVES * 5
    ]
    for model, true in narrow + wide:
        exact, size = model(true), len(true)
        measured = exact + 10 ** rng.uniform(-3, -1) * exact.std() * rng.normal(size=len(exact))
        highs = true * 10 ** rng.uniform(0.5, 1.3, size)

        def residuals(p, model=model, measured=measured):
            with np.errstate(all="ignore"):
                return model(p) - measured

        enough = 1.0001 * scipy.optimize.least_squares(residuals, true, bounds=(0, highs)).cost
        # A good guess, a poor one, or none.
        spread = rng.choice([0.2, 0.4, 1, 0]) if size < 10 else 0.4
        start = true * np.exp(rng.uniform(-spread, spread, size)) if spread else None
        bounds, budget = [(0, high) for high in highs], min(40 * size, 150)
        best = best_values(residuals, bounds, budget, enough, x0=start, rng=rng)
        yield left(np.sum(best > enough) + 1, size)


def constrained(rng):
    """Yield what is left once an allowed point is near the optimum."""
    for design in [*designs.TUNING.values(), *(designs.generated(rng) for _ in range(9))]:
        size, within = len(design.bounds), rng.choice([1e-2, 1e-2, 1e-3])
        count = compare_designs.simulations(compare_designs.ours, design, rng, 15 * size, within)
        yield left(min(count, 25 * size), size)


def fronts(rng):
    """Yield the hypervolume after 100 evaluations."""
    for goals in compare_fronts.tuning(rng):
        yield goals.volume(compare_fronts.ours(goals, 100, rng))


if __name__ == "__main__":
    suites = {"Bbob": bbob, "Basins": basins, "Small": small_budgets, "Fits": fits}
    suites |= {"Designs": constrained, "Fronts": fronts}
    print(100 * np.mean(list(suites[sys.argv[1]](np.random.default_rng(int(sys.argv[2]))))))
