"""How often `complexity.fit` names the right order of simulated timings, beside two usual rules.

python benches/compare_complexity.py [--runs 100] [--seed 0]
"""

import argparse
from functools import partial
from itertools import chain

import numpy as np
from tables import row, table

from speciate import complexity

LOWER_TERMS = {"Pure": 0, "Small": 0.2, "Large": 1}


def normal(rng, n):
    return np.maximum(rng.normal(1, 0.3, n), 0.01)


def drifting(rng, n):
    wander = rng.normal(0, 0.3, n)
    for step in range(1, n):
        wander[step] = 0.7 * wander[step - 1] + np.sqrt(1 - 0.7**2) * wander[step]
    return np.exp(wander)


NOISES = {
    "normal": normal,
    "uniform": lambda rng, n: 1 + 0.3 * np.sqrt(3) * rng.uniform(-1, 1, n),
    "log-normal": lambda rng, n: rng.lognormal(0, 0.3, n),
    "normal, 2% of steps 10x": lambda rng, n: normal(rng, n) * (1 + 9 * (rng.random(n) < 0.02)),
    "autocorrelated (0.7)": drifting,
}


def cost(rng, sizes, degree, lower_terms):
    """A polynomial whose lower terms end at up to `lower_terms` times the leading one."""
    shares = rng.random(degree) * rng.dirichlet(np.ones(degree)) if degree else np.empty(0)
    return 10 ** rng.uniform(-5, 1) * np.polyval([1, *shares * lower_terms], sizes / sizes[-1])


def running_total(steps, noise, rng, degree, lower_terms):
    n = np.arange(1.0, steps + 1)
    return n, np.cumsum(cost(rng, n, degree - 1, lower_terms) * NOISES[noise](rng, steps))


def independent(sizes, noise, rng, degree, lower_terms):
    n = sizes * 10.0 ** rng.integers(1, 5)
    return n, cost(rng, n, degree, lower_terms) * rng.lognormal(0, noise, len(n))


def scenarios():
    for steps in (10, 20, 50, 200, 1000, 10_000):
        yield f"Total of {steps:,} steps, normal", partial(running_total, steps, "normal")
    for noise in list(NOISES)[1:]:
        yield f"Total of 500 steps, {noise}", partial(running_total, 500, noise)
    for count, noise in ((5, 0.05), (5, 0.3), (8, 0.1)):
        sizes = 2.0 ** np.arange(count)
        yield f"{count} doubling sizes, {noise:.0%}", partial(independent, sizes, noise)
    for count, noise in ((4, 0.05), (20, 0.3)):
        sizes = np.arange(1.0, count + 1)
        yield f"{count} even sizes, {noise:.0%}", partial(independent, sizes, noise)


def degree_by_bic(n, seconds):
    def bic(degree):
        errors = seconds - np.polynomial.Polynomial.fit(n, seconds, degree)(n)
        return len(n) * np.log(np.mean(errors**2)) + degree * np.log(len(n))

    return min(range(1, min(6, len(n) - 1)), key=bic)


def degree_by_slope(n, seconds):
    return round(np.polyfit(np.log(n), np.log(seconds), 1)[0])


def scores(simulate, rng, lower_terms, runs):
    outcomes = []
    for degree, order in enumerate(("O(n)", "O(n^2)", "O(n^3)"), 1):
        for _ in range(runs):
            timings = simulate(rng, degree, lower_terms)
            fit = complexity.fit(*timings)
            rules = degree_by_bic(*timings) == degree, degree_by_slope(*timings) == degree
            outcomes.append((fit.order == order, fit.conclusive and fit.order != order, *rules))
    right, wrong, bic, slope = 100 * np.mean(outcomes, axis=0)
    return f"**{right:.1f}**, {wrong:.1f}", f"{bic:.0f}, {slope:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each degree and cell")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    table("Timings", *(c for name in LOWER_TERMS for c in (f"{name}: right, wrong", "BIC, slope")))
    for name, simulate in scenarios():
        pairs = (scores(simulate, rng, lower, options.runs) for lower in LOWER_TERMS.values())
        row(name, *chain.from_iterable(pairs))


if __name__ == "__main__":
    main()
