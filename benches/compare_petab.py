"""Seeds in which two published models from the PEtab collection are fitted, with no start point.

Bounds are logarithmic. A seed is solved once chi2 is at most 0.1 above the published optimum's.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
from tables import row, table

import speciate

BUDGETS = {"Boehm": 1000, "Bruno": 300}


def fit(problem, budget, seed, target, whole_budget):
    """Return the result, and the evaluations that it took to reach the target, or infinity."""
    chi2 = []

    def residuals(x):
        chi2.append(np.inf)  # This stays if the integrator raises an error.
        values = problem.residuals(x)
        chi2[-1] = values @ values
        return values

    def is_done(_):
        return not whole_budget and bool(chi2[-1] <= target)

    result = speciate.least_squares(residuals, problem.bounds(), budget, rng=seed, callback=is_done)
    solved = np.flatnonzero(np.array(chi2) <= target)
    return result, solved[0] + 1 if len(solved) else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that has fits/petab")
    parser.add_argument("--models", nargs="+", default=list(BUDGETS), choices=BUDGETS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--whole-budget", action="store_true", help="go on when solved, and list converged misses"
    )
    options = parser.parse_args()
    load = runpy.run_path(str(options.data / "fits/petab/petab_problem.py"))["Problem"]
    seeds, claims = range(options.first_seed, options.first_seed + options.seeds), []
    header = ["Model", "Budget", "Published chi2", "Solved", "Median evaluations", "Unsolved seeds"]
    if options.whole_budget:
        header.append("Converged but unsolved")
    table(*header)
    for name in options.models:
        problem, budget = load(name), BUDGETS[name]
        published = np.sum(problem.residuals(problem.best) ** 2)
        counts, unsolved = [], {}
        for seed in seeds:
            result, count = fit(problem, budget, seed, published + 0.1, options.whole_budget)
            counts.append(count)
            if count == np.inf:
                unsolved[seed] = result
        solved = f"{len(seeds) - len(unsolved)} of {len(seeds)}"
        median = f"{np.median(counts):.0f}".replace("inf", "missed")  # Over all seeds.
        cells = [name, str(budget), f"{published:.2f}", solved, median, str(list(unsolved))]
        if options.whole_budget:
            converged = [
                f"{name}, seed {seed}: chi2 {result.sum_of_squares:.2f}. {result.message}"
                for seed, result in unsolved.items()
                if result.converged
            ]
            cells.append(str(len(converged)))
            claims += converged
        row(*cells)
    print("", *claims, sep="\n")


if __name__ == "__main__":
    main()
