"""The optimiser's own time per evaluation beside lq-CMA-ES's, and over a long run."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cocoex
import numpy as np
import psutil
from solvers import SOLVERS, Done
from tables import row, table

import speciate

FUNCTIONS = [8, 10, 15, 21]


def through_minimize(f, start, budget, rng, *_):
    speciate.minimize(f, [(-5, 5)] * len(start), max_evals=budget, x0=start, rng=rng)


def seconds_per_evaluation(solver, function, dimension):
    problem = cocoex.BareProblem("bbob", function, dimension, 1)
    budget, inside = 100 * dimension, []

    def objective(x):
        if len(inside) == budget:
            raise Done
        began = time.perf_counter()
        value = problem(np.asarray(x, dtype=float))
        inside.append(time.perf_counter() - began)
        return value

    rng = np.random.default_rng(function)
    began = time.perf_counter()
    with contextlib.suppress(Done):
        solver(objective, rng.uniform(-4, 4, dimension), budget, rng, 1, False)
    return (time.perf_counter() - began - sum(inside)) / len(inside)


def compare():
    solvers = [SOLVERS["speciate"], through_minimize, SOLVERS["lq-CMA-ES"]]
    for solver in solvers:
        seconds_per_evaluation(solver, 1, 2)  # imports
    print("| Dimensions | `Optimizer` | `minimize` | lq-CMA-ES | lq-CMA-ES / `minimize` |")
    print("|---" * 5 + "|")
    for dimension in (2, 5, 10):
        times = [
            np.mean([seconds_per_evaluation(s, f, dimension) for f in FUNCTIONS]) for s in solvers
        ]
        cells = " | ".join(f"{1e6 * each:.0f} µs" for each in times)
        print(f"| {dimension} | {cells} | {times[2] / times[1]:.1f} |", flush=True)


def long_run():
    print(
        "\n| Dimensions | Evaluations | Time per evaluation | Memory per point |\n"
        + "|---" * 4
        + "|"
    )
    process, kept = psutil.Process(), []
    for dimension in (2, 10):
        problem = cocoex.BareProblem("bbob", 15, dimension, 1)
        optimizer = speciate.Optimizer([(-5, 5)] * dimension, rng=0)
        kept.append(optimizer)  # so that the next run cannot reuse its memory
        for end in (2_500, 5_000, 7_500, 10_000):
            first, began, memory = optimizer.nfev, time.perf_counter(), process.memory_info().rss
            while optimizer.nfev < end:
                (trial,) = optimizer.ask()
                optimizer.tell(trial, problem(trial.x))
            seconds, grown = time.perf_counter() - began, process.memory_info().rss - memory
            cells = f"{1e6 * seconds / (end - first):.0f} µs | {grown / (end - first) / 1e3:.1f} kB"
            print(f"| {dimension} | {first + 1:,} to {end:,} | {cells} |", flush=True)


def outputs():
    """Milliseconds a proposal with 10 parameters, and seconds to read a long journal."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.3, (11, 10))

    def bowls(x):
        return np.sum((x - centres) ** 2 + 0.1 * np.sin(5 * x + centres), axis=1)

    cases = {
        "10 constraints": (lambda x: speciate.Outcome(x.sum(), 3 - bowls(x)[1:]), {}),
        "3 objectives": (lambda x: bowls(x)[:3], {"objectives": True}),
    }
    table("Milliseconds", "To 250 runs", "To 1,000", "To 2,000")
    for name, (simulate, options) in cases.items():
        optimizer, ends = speciate.Optimizer([(-2, 2)] * 10, rng=0, **options), []
        for _ in range(2001):
            ends.append(time.perf_counter())
            (trial,) = optimizer.ask()
            optimizer.tell(trial, simulate(trial.x))
        row(name, *(f"{1e3 * each.mean():.1f}" for each in np.split(np.diff(ends), [250, 1000])))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal")
        speciate.minimize(sum, [(0, 1)] * 5, 1, journal=path)
        with path.open("a") as file:
            for number, x in enumerate(rng.random((99_999, 5)).tolist(), 2):
                ask = {"event": "ask", "id": number, "x": x}
                result = ask | {"event": "result", "value": sum(x), "seconds": 1.0}
                print(json.dumps(ask), json.dumps(result), sep="\n", file=file)
        began = time.perf_counter()
        command = [sys.executable, "-m", "speciate", "status", path]
        subprocess.run(command, check=True, capture_output=True)
        print(f"\n`speciate status` on 100,000 results: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["long_run", "compare", "outputs"]:
        globals()[part]()
