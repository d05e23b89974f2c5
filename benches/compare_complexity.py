"""How often `complexity.fit` names the right order of simulated timings, beside two usual rules.

python benches/compare_complexity.py [--runs 200] [--seed 0]
"""

import argparse

import numpy as np

from speciate import complexity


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
    """A polynomial whose lower terms add up to at most the leading one at the largest size."""
    shares = rng.random(degree) * rng.dirichlet(np.ones(degree)) if degree else np.empty(0)
    return 10 ** rng.uniform(-5, 1) * np.polyval([1, *shares * lower_terms], sizes / sizes[-1])


def running_total(steps, noise, lower_terms):
    def simulate(rng, degree):
        n = np.arange(1.0, steps + 1)
        return n, np.cumsum(cost(rng, n, degree - 1, lower_terms) * NOISES[noise](rng, steps))

    return simulate


def independent(sizes, noise, lower_terms):
    def simulate(rng, degree):
        n = sizes * 10.0 ** rng.integers(1, 5)
        return n, cost(rng, n, degree, lower_terms) * rng.lognormal(0, noise, len(n))

    return simulate


def scenarios():
    for lower, suffix in ((False, ""), (True, ", lower terms")):
        for steps in (10, 20, 50, 200, 1000, 10_000):
            yield f"total of {steps:,} steps, normal{suffix}", running_total(steps, "normal", lower)
        for noise in list(NOISES)[1:]:
            yield f"total of 500 steps, {noise}{suffix}", running_total(500, noise, lower)
        for count, noise in ((4, 0.05), (5, 0.05), (5, 0.3), (8, 0.1), (8, 0.3)):
            name = f"{count} doubling sizes, {noise:.0%}{suffix}"
            yield name, independent(2.0 ** np.arange(count), noise, lower)
        for count, noise in ((6, 0.05), (20, 0.02), (20, 0.3), (200, 0.3)):
            name = f"{count} even sizes, {noise:.0%}{suffix}"
            yield name, independent(np.arange(1.0, count + 1), noise, lower)


def degree_by_bic(n, seconds):
    def bic(degree):
        errors = seconds - np.polynomial.Polynomial.fit(n, seconds, degree)(n)
        return len(n) * np.log(np.mean(errors**2)) + degree * np.log(len(n))

    return min(range(1, min(6, len(n) - 1)), key=bic)


def degree_by_slope(n, seconds):
    return round(np.polyfit(np.log(n), np.log(seconds), 1)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each degree and scenario")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("| Timings | Linear | Quadratic | Cubic | Undecided | Wrong | BIC | Log-log slope |")
    print("|---|" + "--:|" * 7)
    for name, simulate in scenarios():
        outcomes = []
        for degree in (1, 2, 3):
            for _ in range(options.runs):
                timings = simulate(rng, degree)
                fit = complexity.fit(*timings)
                right = fit.order == ("O(n)", "O(n^2)", "O(n^3)")[degree - 1]
                rules = degree_by_bic(*timings) == degree, degree_by_slope(*timings) == degree
                outcomes.append((right, not fit.conclusive, fit.conclusive and not right, *rules))
        table = np.reshape(outcomes, (3, options.runs, -1))
        shares = [*table[..., 0].mean(axis=1), *table[..., 1:].mean(axis=(0, 1))]
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    main()
