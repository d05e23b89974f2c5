"""Simulations to an allowed point within 1% of the optimum, beside COBYLA, COBYQA and SLSQP.

Everyone works on the unit box, from the same random start. Peers that stop begin again.
"""

import argparse
import contextlib
import warnings
from functools import cache, partial

import designs
import numpy as np
import scipy.optimize
from solvers import Done
from tables import row, table

from speciate import Optimizer, Outcome

BUDGET = 500
# Peers end on their constraints, to within rounding on either side.
SLACK = 1e-6


def ours(simulate, start, rng):
    optimizer = Optimizer([(0, 1)] * len(start), x0=start, rng=rng)
    while True:
        (trial,) = optimizer.ask()
        optimizer.tell(trial, Outcome(*simulate(trial.x)))


def peer(method, simulate, start, rng):
    once = cache(lambda x: simulate(np.clip(x, 0, 1)))
    # As we do, the peer begins at the better of the start and the middle.
    middle = np.full(len(start), 0.5)
    rank = {x: (-np.minimum(once(x)[1], 0).sum(), once(x)[0]) for x in map(tuple, (start, middle))}
    start = np.array(min(rank, key=rank.__getitem__))
    radius = {"COBYLA": {"rhobeg": 0.25}, "COBYQA": {"initial_tr_radius": 0.25}}.get(method, {})
    while True:
        size = abs(once(tuple(start))[0]) or 1  # SLSQP's first step needs a value of about 1.
        scipy.optimize.minimize(
            lambda x, size=size: once(tuple(x))[0] / size,
            start,
            method=method,
            bounds=[(0, 1)] * len(start),
            constraints={"type": "ineq", "fun": lambda x: np.array(once(tuple(x))[1])},
            options={"maxiter": 10 * BUDGET, **radius},
        )
        start = rng.random(len(start))


SOLVERS = {"speciate": ours} | {each: partial(peer, each) for each in ("COBYLA", "COBYQA", "SLSQP")}


def simulations(solver, design, seed, budget=BUDGET, within=0.01):
    """Return how many one run needs, or infinity if the budget is not enough."""
    rng, (low, high) = np.random.default_rng(seed), np.transpose(design.bounds)
    solved = []

    def counted(x):
        value, margins = design.simulate(low + x * (high - low))
        solved.append(min(margins) >= -SLACK and value <= design.best + within * abs(design.best))
        if solved[-1] or len(solved) == budget:
            raise Done
        return value, margins

    with contextlib.suppress(Done), warnings.catch_warnings(action="ignore"):
        solver(counted, rng.random(len(low)), rng)
    return len(solved) if solved[-1] else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--solvers", nargs="+", default=list(SOLVERS), choices=SOLVERS)
    options = parser.parse_args()
    table("Problem", "Parameters, constraints", *options.solvers)
    medians = []
    for name, design in designs.reported():
        runs = [
            [simulations(SOLVERS[each], design, seed) for seed in range(options.seeds)]
            for each in options.solvers
        ]
        medians.append(np.median(runs, axis=1))
        shape = f"{len(design.bounds)}, {len(design.simulate(np.mean(design.bounds, 1))[1])}"
        row(name, shape, *(f"{each:.0f}".replace("inf", "missed") for each in medians[-1]))
    medians = np.array(medians)
    medians = np.column_stack([medians, medians[:, 1:].min(axis=1, initial=np.inf)])
    if len(options.solvers) == 1:
        return
    table("Solver", "Solved", "Our runs over its runs, where both solve")
    for name, own in zip([*options.solvers, "The best peer on each"], medians.T, strict=True):
        both = np.isfinite(own + medians[:, 0])
        ratio = np.exp(np.log(medians[both, 0] / own[both]).mean())
        row(name, str(np.isfinite(own).sum()), f"{ratio:.2f}")


if __name__ == "__main__":
    main()
