"""How often speciate ends at least as low as Optuna's GP sampler, egobox, PyBADS and DYCORS.

A pair is one problem, seed and peer. Scores within 1e-6 of the problem's scale are a tie, which
counts. Every solver starts at the centre of the same shifted box (except egobox with categories),
and is told whether there is noise. Peers that stop begin again. Each peer runs on the kinds of
problem that it supports.
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats.qmc import LatinHypercube
from surrogate_problems import KINDS, SLACK, Run
from tables import row, table

TIE = 1e-6


def ours(run):
    from speciate import Categorical, Integer, Optimizer, Outcome, Real

    makers = {
        "r": Real,
        "i": lambda low, high: Integer(int(low), int(high)),
        "c": lambda low, high: Categorical(range(int(high) + 1)),
    }
    space = {f"x{i}": makers[t](run.low[i], run.high[i]) for i, t in enumerate(run.types)}
    noisy, is_front = bool(run.problem.noise), run.n_objectives > 1
    optimizer = Optimizer(
        space, rng=run.seed, max_evals=run.budget, noisy=noisy, objectives=is_front
    )
    while run.left and (trials := optimizer.ask(min(run.problem.batch, run.left))):
        for trial in trials:
            output = run.evaluate([trial.x[name] for name in space])
            if run.n_constraints:
                optimizer.tell(trial, Outcome(output[0], output[1:]))
            else:
                optimizer.tell(trial, output if is_front else output[0])
    return [optimizer.result.x[name] for name in space] if noisy else None


def optuna_gp(run):
    import optuna
    from optuna import distributions

    makers = {
        "r": distributions.FloatDistribution,
        "i": lambda low, high: distributions.IntDistribution(int(low), int(high)),
        "c": lambda low, high: distributions.CategoricalDistribution(range(int(high) + 1)),
    }
    space = {f"x{i}": makers[t](run.low[i], run.high[i]) for i, t in enumerate(run.types)}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(
        seed=run.seed,
        deterministic_objective=not run.problem.noise,
        # Only finished trials count, so the default of 10 would make two batches of 8 random.
        n_startup_trials=10 if run.problem.batch == 1 else 8,
    )
    study = optuna.create_study(directions=["minimize"] * run.n_objectives, sampler=sampler)
    centre = [x if t == "r" else int(x) for x, t in zip(run.centre, run.types, strict=True)]
    study.enqueue_trial(dict(zip(space, centre, strict=True)))
    while run.left:
        for trial in [study.ask(space) for _ in range(min(run.problem.batch, run.left))]:
            output = run.evaluate([trial.params[name] for name in space])
            for index, margin in enumerate(output[run.n_objectives :]):
                trial.set_constraint(str(index), -margin)
            study.tell(trial, list(output[: run.n_objectives]))
    return [study.best_params[name] for name in space] if run.problem.noise else None


def egobox(run):
    import egobox as egx

    makers = {
        "r": lambda low, high: egx.XSpec(egx.XType.FLOAT, [low, high]),
        "i": lambda low, high: egx.XSpec(egx.XType.INT, [low, high]),
        "c": lambda low, high: egx.XSpec(egx.XType.ENUM, [high + 1]),
    }
    space = [makers[t](run.low[i], run.high[i]) for i, t in enumerate(run.types)]
    size, batch, rng = len(space), run.problem.batch, np.random.default_rng(run.seed)
    # Its documentation advises KPLS above 9 parameters, which also allows a small design.
    options = {"gp_config": egx.GpConfig(kpls_dim=3 if size > 9 else None)}
    n_design = batch * int(np.ceil(np.clip(size + 1, 5, 10) / batch))
    if run.n_constraints:
        specs = [egx.CstrSpec.geq(0, tol=SLACK)] * run.n_constraints
        options |= {"cstr_specs": specs, "cstr_infill": True}
    while run.left > 0:
        design = run.scaled(LatinHypercube(size, seed=rng).random(n_design))
        if not run.outputs:
            design[0] = run.centre
        # Release 1.0 panics on a given design with categories, so there it draws its own.
        options |= {"n_doe": n_design} if run.labels else {"x_doe": design}
        if run.n_objectives > 1:
            solver = egx.Belfegor(space, run.n_objectives, **options)
        else:
            solver = egx.Egor(space, qei_config=egx.QEiConfig(batch), **options)
        solver.minimize(
            lambda points: np.array([run.evaluate(x) for x in points]),
            max_iters=max(1, int(np.ceil((run.left - n_design) / batch))),
            seed=int(rng.integers(2**31)),
            stop_on_error=True,
        )


def pybads(run):
    from pybads import BADS

    rng, start = np.random.default_rng(run.seed), run.centre
    options = {"display": "off", "show_tips": False, "uncertainty_handling": False}
    # A shift can make both bounds positive, which it would take for a logarithmic scale.
    options["nonlinear_scaling"] = False
    options["fun_eval_start"] = min(len(start), 16)  # The default takes most of a small budget.
    bounds = [run.low, run.high] * 2  # The hard ones, and the plausible ones.
    if run.problem.noise:
        # It is told the noise at the optimum, and spends nothing on estimating the final value.
        options |= {"uncertainty_handling": True, "noise_final_samples": 0}
        options["noise_size"] = float(run.problem.noise(run.best))
    results = []
    while run.left > 1:
        limits = {"max_fun_evals": run.left, "random_seed": int(rng.integers(2**31))}
        solver = BADS(lambda x: run.evaluate(x)[0], start, *bounds, options=options | limits)
        results.append(solver.optimize())
        start = run.scaled(rng.random(len(start)))
    return min(results, key=lambda result: result["fval"])["x"]


def dycors(run):
    from poap.controller import SerialController
    from pySOT import experimental_design, optimization_problems, strategy, surrogate

    problem, size = optimization_problems.OptimizationProblem(), len(run.low)
    problem.dim, problem.lb, problem.ub = size, run.low, run.high
    problem.int_var = np.flatnonzero(run.types == "i")
    problem.cont_var = np.flatnonzero(run.types == "r")
    np.random.seed(run.seed)  # noqa: NPY002 (pySOT draws from the global generator.)
    # The usual design, or the smallest possible one where that would take most of the budget.
    if 4 * (size + 1) <= run.budget:
        design = experimental_design.SymmetricLatinHypercube(size, 2 * (size + 1))
    else:
        design = experimental_design.LatinHypercube(size, size + 1)
    controller = SerialController(lambda x: run.evaluate(x)[0])
    controller.strategy = strategy.DYCORSStrategy(
        run.budget,
        problem,
        design,
        surrogate.RBFInterpolant(size, run.low, run.high),
        asynchronous=False,
        batch_size=run.problem.batch,
        extra_points=run.centre[None],
        extra_vals=np.full((1, 1), np.nan),
    )
    controller.run()


PEERS = {
    "Optuna": (optuna_gp, set(KINDS)),
    "egobox": (egobox, set(KINDS) - {"noise"}),
    "PyBADS": (pybads, {"multimodal", "noise", "few of many"}),
    "DYCORS": (dycors, {"multimodal", "batches", "mixed", "few of many"}),
}
LEFT_OUT = {
    # One run would take over 90 seconds.
    "egobox": {"Levy-4 in 30", "Hartmann-6 in 50", "Hartmann-3 in 100"},
    # It is meant for up to about 20 parameters, and here one poll would take the budget.
    "PyBADS": {"Hartmann-6 in 50", "Hartmann-3 in 100"},
    # It has no categories, and its smallest design in 100 parameters exceeds the budget.
    "DYCORS": {"Five methods", "Branin variants", "Hartmann-3 in 100"},
}


def score(solver, name, problem, seed):
    run = Run(name, problem, seed)
    return float(run.score(solver(run)))


def peer_scores(kind, name, seed, options):
    """Return the score of each peer that runs on the problem, from the cache if it is there."""
    problem, scores = KINDS[kind][name], {}
    for peer in options.peers:
        solver, kinds = PEERS[peer]
        if kind not in kinds or name in LEFT_OUT.get(peer, ()):
            continue
        label = f"{peer}, {name}, budget {problem.budget}, seed {seed}"
        path = options.cache and options.cache / f"{label}.json"
        if path and path.exists():
            scores[peer] = json.loads(path.read_text())
        elif not options.cached_only:
            start = time.process_time()
            with warnings.catch_warnings(action="ignore"):
                scores[peer] = score(solver, name, problem, seed)
            print(f"{label}: {scores[peer]:.3g} in {time.process_time() - start:.0f} s", flush=True)
            if path:
                path.write_text(json.dumps(scores[peer]))
    return scores


def report(pairs, by_problem):
    pairs["same"] = pairs.ours <= pairs.theirs + pairs.tie
    pairs["half"] = pairs.halved <= pairs.theirs + pairs.tie
    for column in "Kind", "Peer":
        table(column, "Pairs", "At least as low, same budget", "With half the budget")
        for label, group in [*pairs.groupby(column, sort=False), ("All", pairs)]:
            row(label, str(len(group)), f"{group.same.mean():.0%}", f"{group.half.mean():.0%}")
    if by_problem:
        table("Median regret, or minus hypervolume", "speciate", "Half the budget", *PEERS)
        for name, group in pairs.groupby("problem", sort=False):
            own = group.drop_duplicates("seed")[["ours", "halved"]].median()
            theirs = group.groupby("Peer").theirs.median().reindex(list(PEERS))
            row(name, *("" if np.isnan(value) else f"{value:.3g}" for value in [*own, *theirs]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--by-problem", action="store_true", help="also print median regrets")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' scores")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--cached-only", action="store_true", help="run no peer")
    mode.add_argument("--peers-only", action="store_true", help="only fill the cache")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    elif options.cached_only or options.peers_only:
        parser.error("--cached-only and --peers-only need a folder. Give one with --cache.")
    pairs = []
    for seed, kind in itertools.product(range(options.seeds), options.kinds):
        for name, problem in KINDS[kind].items():
            scores = peer_scores(kind, name, seed, options)
            if options.peers_only or not scores:
                continue
            own = {
                "ours": score(ours, name, problem, seed),
                "halved": score(ours, name, problem._replace(budget=problem.budget // 2), seed),
                "tie": TIE * Run(name, problem, seed).scale(),
            }
            case = {"Kind": kind, "problem": name, "seed": seed, **own}
            pairs += [{**case, "Peer": peer, "theirs": value} for peer, value in scores.items()]
    if pairs:
        report(pd.DataFrame(pairs), options.by_problem)
    elif not options.peers_only:
        parser.error("No peer has a score for these problems, so there is nothing to compare.")


if __name__ == "__main__":
    main()
