"""Evaluations to finish a fit from a given start, beside DFO-LS: NIST's 27 fits, and wide ones."""

import argparse
import contextlib
import warnings
from pathlib import Path

import nist
import numpy as np
import wide_fits
from compare_fits import ours
from solvers import Done
from tables import row, table


def dfo_ls(residuals, box, start, rng):
    import dfols

    low, high = box.T
    if start is None:
        # As we do, it begins at the better of the middle and the middle by ratio.
        by_ratio = np.where(
            low * high > 0, np.sign(low) * np.sqrt(abs(low * high)), (low + high) / 2
        )
        guesses = [(low + high) / 2, by_ratio]
        start = guesses[
            np.nan_to_num([np.sum(residuals(x) ** 2) for x in guesses], nan=np.inf).argmin()
        ]
    while True:
        # It would move a start that is within its first radius of a bound.
        room = np.min(np.minimum(start - low, high - start) / (high - low))
        with contextlib.suppress(ValueError, np.linalg.LinAlgError):  # residuals that overflow
            dfols.solve(
                residuals,
                start,
                bounds=(low, high),
                rhobeg=np.clip(room, 1e-6, 0.1),
                rhoend=1e-10,
                maxfun=100 * (len(box) + 1),
                scaling_within_bounds=True,
                do_logging=False,
            )
        start = rng.uniform(low, high)


def evaluations(solver, residuals, box, start, enough, seed, budget=100):
    """Return how many bring the squares down to `enough`, or infinity past `budget` (d + 1)."""
    squares, seen = [], {}

    def counted(x):
        if (key := x.astype("f4").tobytes()) in seen and len(squares) <= 2:  # its chosen guess
            return seen[key]
        seen[key] = found = residuals(x)
        squares.append(found @ found)
        if squares[-1] <= enough or len(squares) == budget * (len(box) + 1):
            raise Done
        return found

    with contextlib.suppress(Done), warnings.catch_warnings(action="ignore"):
        solver(counted, np.array(box), start, np.random.default_rng(seed))
    return len(squares) if squares[-1] <= enough else np.inf


def reference_fits(folder, seeds):
    problems = {path.stem: nist.load(path) for path in sorted(folder.glob("*.dat"))}
    table("Start", "Solved, of 27", "By DFO-LS", "Our runs over its runs", "Unsolved")
    for label, start in {"Far": 0, "Near": 1, "None": None}.items():
        counts = []
        for each in problems.values():
            # Lanczos1's certified sum is at the level of rounding.
            enough, x0 = (
                max(1.0001 * each.squares, 1e-20),
                None if start is None else each.starts[start],
            )
            case = each.residuals, each.box, x0, enough
            runs = [evaluations(ours, *case, seed) for seed in range(seeds)]
            counts.append([np.median(runs), evaluations(dfo_ls, *case, 0)])
        is_solved = np.isfinite(counts := np.array(counts))
        ratio = np.exp(np.log(np.divide(*counts[is_solved.all(axis=1)].T)).mean())
        unsolved = np.array(list(problems))[~is_solved[:, 0]]
        row(label, *map(str, is_solved.sum(axis=0)), f"{ratio:.2f}", ", ".join(unsolved))


def wide(seeds):
    table("Fit", "Parameters", "speciate", "DFO-LS", "Ratio")
    ratios = []
    for make, d in wide_fits.REPORTED:
        cases = [wide_fits.posed(make, d, np.random.default_rng(seed)) for seed in range(seeds)]
        own, other = (
            np.median([evaluations(solver, *case, 0, budget=15) for case in cases])
            for solver in (ours, dfo_ls)
        )
        if np.isinf(own) and np.isinf(other):
            row(make.__name__, str(d), "missed", "missed", "")
            continue
        ratios.append(own / other)
        row(make.__name__, str(d), f"{own:.0f}", f"{other:.0f}", f"{ratios[-1]:.2f}")
    row("Geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds fits/nist")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.data:
        reference_fits(options.data / "fits" / "nist", options.seeds)
    wide(options.seeds)


if __name__ == "__main__":
    main()
