"""Hypervolume of the front after 100 evaluations, beside NSGA-II after 1,000 and TPE after 300.

Objectives are scaled so that the front spans 0 to 1, and volumes are measured from 1.1. A figure is
a share of the true front's volume. For bbob-biobj, it is the volume itself.
"""

import argparse
from typing import NamedTuple

import numpy as np
from pymoo.indicators.hv import HV
from tables import row, table

import speciate


class Goals(NamedTuple):
    objectives: object
    bounds: list
    ideal: np.ndarray
    nadir: np.ndarray
    whole: float = 1.0

    def volume(self, values):
        scaled = (np.array(values) - self.ideal) / (self.nadir - self.ideal)
        return HV(ref_point=np.full(len(self.ideal), 1.1))(scaled) / self.whole


def classic():
    from pymoo.problems import get_problem

    for name in "zdt1", "zdt2", "zdt3", "zdt6", "dtlz2":
        problem = get_problem(name, n_var=5 if name == "zdt6" else 6)
        if name == "dtlz2":
            true = abs(np.random.default_rng(0).normal(size=(5000, 3)))
            true = np.vstack([np.eye(3), true / np.linalg.norm(true, axis=1, keepdims=True)])
        else:
            true = problem.pareto_front(1000)
        bounds = list(zip(problem.xl, problem.xu, strict=True))
        goals = Goals(problem.evaluate, bounds, true.min(axis=0), true.max(axis=0))
        yield name.upper(), goals._replace(whole=goals.volume(true))


def biobj(first, second, dimension, instances):
    """Two BBOB functions. The front's ends are their optima."""
    import cocoex

    pair = [
        cocoex.BareProblem("bbob", function, dimension, instance)
        for function, instance in zip((first, second), instances, strict=True)
    ]

    def objectives(x):
        return [each(np.ascontiguousarray(x)) for each in pair]

    ends = np.array([objectives(each.best_parameter()) for each in pair])
    return Goals(objectives, [(-5, 5)] * dimension, ends.min(axis=0), ends.max(axis=0))


def bbob_biobj():
    """The 55 pairs of that suite, with its first instance."""
    functions = [1, 2, 6, 8, 13, 14, 15, 17, 20, 21]
    return [biobj(a, b, 5, (2, 4)) for at, a in enumerate(functions) for b in functions[at:]]


def tuning(rng):
    """Other pairs of BBOB's functions, and generated fronts that may be curved or broken."""
    others = [3, 4, 7, 9, 10, 11, 12, 16, 18, 19, 22, 24]
    for _ in range(6):
        yield biobj(*rng.choice(others, 2), rng.choice([3, 5]), rng.choice(range(6, 16), 2, False))
    for count in 2, 3, 3, 3:
        d, power, waves = rng.integers(4, 8), rng.uniform(0.7, 3), rng.choice([0, 0, 2, 3])
        centre, bend = rng.uniform(-0.3, 0.8, d - count + 1).clip(0), rng.uniform(0, 0.3)

        def objectives(x, n=count - 1, power=power, waves=waves, centre=centre, bend=bend):
            shares = np.append(x[:n], 1) * np.append(1, np.cumprod(1 - x[:n]))
            off = np.sum((x[n:] - centre * (1 - bend * x[0])) ** 2 + x[n:] * (centre == 0))
            return shares ** (1 / power) * (1 + 2 * off + 0.4 * np.sin(np.pi * waves * x[0]) ** 2)

        yield Goals(objectives, [(0, 1)] * d, np.zeros(count), np.ones(count))


def ours(goals, budget, seed):
    return speciate.pareto(goals.objectives, goals.bounds, budget, seed).fun


def nsga2(goals, budget, seed):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    seen, (low, high) = [], np.transpose(goals.bounds).astype(float)

    class Recorded(Problem):
        def _evaluate(self, X, out):
            seen.extend(map(goals.objectives, X))
            out["F"] = np.array(seen[-len(X) :])

    problem = Recorded(len(low), len(goals.ideal), xl=low, xu=high)
    minimize(problem, NSGA2(pop_size=30), ("n_eval", budget), seed=seed)
    return seen[:budget]  # all that it saw, as for us, and not only its last population


def tpe(goals, budget, seed):
    import optuna

    def objectives(trial):
        x = [trial.suggest_float(str(at), *ends) for at, ends in enumerate(goals.bounds)]
        return list(goals.objectives(np.array(x)))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(directions=["minimize"] * len(goals.ideal), sampler=sampler)
    study.optimize(objectives, budget)
    return [trial.values for trial in study.trials]


SOLVERS = {"speciate": (ours, 100), "NSGA-II": (nsga2, 1000), "TPE": (tpe, 300)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="bbob-biobj has one seed a pair")
    parser.add_argument("--solvers", nargs="+", default=list(SOLVERS), choices=SOLVERS)
    options = parser.parse_args()
    named = dict(classic())
    table("Solver, evaluations", *named, "bbob-biobj")
    for name in options.solvers:
        solver, budget = SOLVERS[name]
        cases = [[(goals, seed) for seed in range(options.seeds)] for goals in named.values()]
        cases.append([(goals, seed) for seed, goals in enumerate(bbob_biobj())])
        volumes = (
            [goals.volume(solver(goals, budget, seed)) for goals, seed in each] for each in cases
        )
        row(f"{name}, {budget:,}", *(f"{np.mean(each):.3f}" for each in volumes))


if __name__ == "__main__":
    main()
