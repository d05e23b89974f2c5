"""How often the statistical stop is right on BBOB's unimodal functions, and how late it comes."""

import argparse
import itertools

import cocoex
import numpy as np

from speciate import Optimizer

UNIMODAL = [1, 2, *range(5, 15)]


def run(function, dimension, instance, tol, budget):
    """Return whether it stopped, and the evaluations spent after the error fell to `tol`."""
    problem = cocoex.BareProblem("bbob", function, dimension, instance)
    optimizer = Optimizer([(-5, 5)] * dimension, rng=instance, tol=tol)
    while optimizer.nfev < budget * dimension and (trials := optimizer.ask()):
        optimizer.tell(trials[0], problem(trials[0].x))
    within = optimizer.result.history["best"] - problem.best_value() <= tol
    return optimizer.stop_reason == "tol", int(within.sum()), function


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--budget", type=int, default=150, help="evaluations per dimension")
    options = parser.parse_args()
    print("| Dimensions | tol | Runs | Stops | Right | Median delay | Wrong on |")
    print("|---" * 7 + "|")
    for dimension, tol in itertools.product([2, 5, 10], [1e-2, 1e-6]):
        cases = itertools.product(UNIMODAL, options.instances)
        runs = np.array([run(f, dimension, each, tol, options.budget) for f, each in cases])
        _, delays, functions = runs[runs[:, 0] == 1].T
        wrong = ", ".join(f"f{function}" for function in functions[delays == 0])
        print(
            f"| {dimension} | {tol:g} | {len(runs)} | {len(delays)} | {np.count_nonzero(delays)} "
            f"| {np.median(delays[delays > 0]):.0f} | {wrong} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
