"""Evaluations to come within 1% of the best sum of squares, and standard errors beside NIST's."""

import argparse
import contextlib
import itertools
import json
import warnings
from pathlib import Path

import fits
import numpy as np
import scipy.optimize
from solvers import Done

import speciate

COMPARED = ["pinene", "gasoil", "methanol", "MGH09", "Rat43"]
BUDGET = 200


def ours(residuals, box, start, rng):
    optimizer = speciate.Optimizer(box, x0=start, rng=rng)
    while True:
        (trial,) = optimizer.ask()
        optimizer.tell(trial, residuals(trial.x))


def restarted_scipy(residuals, box, start, rng):
    others = (rng.uniform(*box.T) for _ in itertools.count())
    for point in itertools.chain([box.mean(axis=1) if start is None else start], others):
        with contextlib.suppress(ValueError, np.linalg.LinAlgError):  # residuals that overflow
            scipy.optimize.least_squares(residuals, point, bounds=box.T)


def evaluations(solver, fit, seed, random_start):
    """Return how many evaluations one run needs, or infinity if the budget is not enough."""
    rng = np.random.default_rng(seed)
    squares = []

    def counted(x):
        residuals = fit.residuals(x)
        squares.append(residuals @ residuals)
        if squares[-1] <= 1.01 * fit.best or len(squares) == BUDGET * len(fit.box):
            raise Done
        return residuals

    with contextlib.suppress(Done), warnings.catch_warnings(action="ignore"):
        solver(counted, fit.box, rng.uniform(*fit.box.T) if random_start else None, rng)
    return len(squares) if squares[-1] <= 1.01 * fit.best else np.inf


def compare_evaluations(problems, seeds):
    print("| Start | Solver |", " | ".join(problems), "| Geometric mean of the first five |")
    print("|---" * (len(problems) + 3) + "|")
    for start, solver in itertools.product(["random", "middle"], [ours, restarted_scipy]):
        cells, medians = [], []
        for fit in problems.values():
            counts = [evaluations(solver, fit, seed, start == "random") for seed in range(seeds)]
            misses = int(np.isinf(counts).sum())
            medians.append(np.median(counts))
            cells.append(f"{medians[-1]:.0f}" + (f" ({misses} missed)" if misses else ""))
        mean = np.exp(np.log(medians[: len(COMPARED)]).mean())
        name = "speciate" if solver is ours else "SciPy"
        print(f"| {start} | {name} |", " | ".join(cells), f"| {mean:.1f} |", flush=True)


def compare_errors(problems, certified):
    print("\n| Fit | Largest relative error of a parameter | Of a standard error |\n|---|---|---|")
    for name in fits.CURVES:
        fit = problems[name]
        bounds = [speciate.Real(*10.0**ends, log=True) for ends in fit.box]
        result = speciate.least_squares(
            lambda x, fit=fit: fit.residuals(np.log10(x)),
            bounds,
            max_evals=BUDGET * len(bounds),
            rng=0,
        )
        pairs = [(result.x, certified[name]["params"]), (result.stderr, certified[name]["sd"])]
        print(f"| {name} |", " | ".join(f"{np.abs(a / b - 1).max():.0e}" for a, b in pairs), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds fits/")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    folder = options.data / "fits"
    problems = {name: fits.load(name, folder) for name in [*fits.KINETICS, *fits.CURVES]}
    compare_evaluations(problems, options.seeds)
    compare_errors(problems, json.loads((folder / "nist_certified.json").read_text()))


if __name__ == "__main__":
    main()
