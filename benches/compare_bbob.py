"""The share of BBOB's 51 targets (1e2 to 1e-8) that each optimiser reaches within a budget."""

import argparse
import contextlib

import cocoex
import numpy as np
from solvers import SOLVERS, Done

TARGETS = np.logspace(2, -8, 51)
MARKS = (10, 20, 50, 100, 300, 1000)


def errors(solver, function, dimension, instance, options):
    """Return the lowest noise-free error after each evaluation of one run."""
    problem = cocoex.BareProblem("bbob", function, dimension, instance)
    optimum, budget = problem.best_value(), options.budget * dimension
    rng = np.random.default_rng([function, dimension, instance, options.seed])
    seen = []

    def objective(x):
        error = problem(np.asarray(x, dtype=float)) - optimum
        seen.append(error)
        if len(seen) == budget or error <= TARGETS[-1]:
            raise Done
        return optimum + error * (1 + options.noise * rng.normal())

    start = rng.uniform(-4, 4, dimension)
    with contextlib.suppress(Done):
        SOLVERS[solver](objective, start, budget, rng, options.workers, options.noise > 0)
    return np.minimum.accumulate(seen + [np.inf] * (budget - len(seen)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--dimensions", nargs="+", type=int, default=[2, 5, 10])
    parser.add_argument("--instances", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--budget", type=int, default=100, help="evaluations per dimension")
    parser.add_argument("--workers", type=int, default=1, help="points that speciate asks at once")
    parser.add_argument("--noise", type=float, default=0, help="relative to the error")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--functions", action="store_true", help="add each function's share")
    options = parser.parse_args()

    marks = [mark for mark in MARKS if mark <= options.budget]
    print("| Solver | Dimensions |", " | ".join(f"{mark} x dim" for mark in marks), "|")
    print("|---" * (2 + len(marks)) + "|")
    for solver in options.solvers:
        for dimension in options.dimensions:
            runs = [
                [errors(solver, function, dimension, each, options) for each in options.instances]
                for function in range(1, 25)
            ]
            shares = 100 * (np.array(runs)[..., None] <= TARGETS).mean(axis=(1, 3))
            cells = [f"{shares[:, mark * dimension - 1].mean():.1f}" for mark in marks]
            print(f"| {solver} | {dimension} |", " | ".join(cells), "|", flush=True)
            if options.functions:
                print(" ".join(f"f{n}: {share:.0f}" for n, share in enumerate(shares[:, -1], 1)))


if __name__ == "__main__":
    main()
