"""The accuracy and the cost of `posterior_evals`, against long chains and against three peers."""

import argparse
import contextlib
import json
import runpy
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
from posterior_problems import ends, error, nist_fits, tuning_fits
from tables import row, table

import speciate

ACCURACY = 0.1
MAX_CHAIN_RUNS = 200_000
# Boehm's 95% profile intervals, from exact profiles of the real model.
BOEHM = [
    [0.0189, 0.0391],
    [1e-5, 8.1e-4],
    [0.0031, 0.0111],
    [0.0127, 0.0214],
    [1.5, 1e5],
    [13200, 19000],
]


def low_and_high(result, **options):
    return result.posterior.intervals(**options)[["low", "high"]].to_numpy().T


def lmfit_runs(fit):
    """Return the runs of `conf_interval` from the best point, or NaN if it fails."""
    import lmfit

    parameters, calls = lmfit.Parameters(), []
    for index, (value, (low, high)) in enumerate(zip(fit.best, fit.bounds, strict=True)):
        parameters.add(f"p{index}", value, min=low, max=high)

    def residuals(values):
        calls.append(1)
        return fit.residuals(np.array(values))

    minimizer = lmfit.Minimizer(residuals, parameters, nan_policy="propagate")
    result = minimizer.leastsq()
    calls.clear()
    with contextlib.suppress(ValueError, lmfit.minimizer.MinimizerException):
        lmfit.conf_interval(minimizer, result, sigmas=[0.95])
        return len(calls)
    return np.nan


def emcee_runs(fit, true):
    """Return the runs after which emcee's intervals first stay accurate while the run doubles."""
    import emcee

    size = len(fit.best)
    moves = [(emcee.moves.DEMove(), 0.5), (emcee.moves.StretchMove(), 0.5)]
    sampler = emcee.EnsembleSampler(4 * size, size, fit.log_density, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    start, n_steps, n_accurate = fit.near_best(4 * size, np.random.default_rng(0)), 16, 0
    while 4 * size * n_steps < 2 * MAX_CHAIN_RUNS:
        start = sampler.run_mcmc(start, n_steps - sampler.iteration, skip_initial_state_check=True)
        n_accurate = n_accurate + 1 if error(ends(sampler.get_chain()), true) <= ACCURACY else 0
        if n_accurate == 3:
            return 4 * size * n_steps // 2
        n_steps = round(n_steps * 2**0.5)
    return np.nan


def pyvbmc_runs(fit, true):
    """Return PyVBMC's runs and its error. It is told the best point and the true intervals."""
    from pyvbmc import VBMC

    def log_density(x):
        return max(float(fit.log_density(np.reshape(x, (1, -1)))[0]), -1e6)

    np.random.seed(0)  # noqa: NPY002 (PyVBMC draws from the global generator.)
    low, high = np.transpose(fit.bounds)[:, None]
    solver = VBMC(log_density, fit.best[None], low, high, *true[:, None], {"display": "off"})
    posterior, result = solver.optimize()
    return result["func_count"], error(ends(posterior.sample(20_000)[0][:, None]), true)


def cached(path, compute):
    if path is None:
        return compute()
    if not path.exists():
        path.write_text(json.dumps(np.asarray(compute()).tolist()))
    return np.array(json.loads(path.read_text()))


def accuracy(options):
    fits = tuning_fits() if options.tuning else nist_fits(options.data)
    table("Fit", "Parameters", "Error", "Converged", "Runs", "lmfit", "emcee", "PyVBMC (error)")
    runs, ratios = [], {"lmfit": [], "emcee": [], "PyVBMC": []}
    for name, fit in fits:
        size = len(fit.best)

        def stored(kind, compute, name=name):
            return cached(options.cache and options.cache / f"{name}{kind}.json", compute)

        true, own = stored("", fit.true_ends), []
        for seed in range(options.seeds):
            result = speciate.least_squares(
                fit.residuals,
                fit.bounds,
                40 * (size + 1),
                x0=fit.start,
                rng=seed,
                posterior_evals=25 * size,
            )
            posterior = result.posterior
            own.append((error(low_and_high(result), true), posterior.converged, posterior.nfev))
        errors, converged, counts = np.transpose(own)
        runs += own
        peers, cells = {}, ["", "", ""]
        if not options.tuning:
            peers["lmfit"] = stored(" lmfit", lambda fit=fit: lmfit_runs(fit))
            peers["emcee"] = stored(" emcee", lambda fit=fit, true=true: emcee_runs(fit, true))
            cells[:2] = (f"{count:,.0f}".replace("nan", "failed") for count in peers.values())
        if name in options.pyvbmc:
            count, its_error = stored(" PyVBMC", lambda fit=fit, true=true: pyvbmc_runs(fit, true))
            peers["PyVBMC"], cells[2] = count, f"{count:.0f} ({its_error:.2f})"
        for peer, count in peers.items():
            if np.median(errors) <= ACCURACY and np.isfinite(count):
                ratios[peer].append(count / np.median(counts))
        share = f"{converged.sum():.0f} of {options.seeds}"
        row(name, str(size), f"{np.median(errors):.2f}", share, f"{np.median(counts):.0f}", *cells)
    errors, converged, _ = np.transpose(runs)
    is_accurate = errors <= ACCURACY
    n_false = (converged * ~is_accurate).sum()
    print(
        f"\n{is_accurate.sum()} of {len(runs)} are accurate. Of the rest, {n_false:.0f} converged."
    )
    for peer, values in ratios.items():
        if values:
            ratio = np.exp(np.log(values).mean())
            print(f"{peer} takes {ratio:.0f} times our runs, on {len(values)} fits.")


def coverage(_options):
    times, true = np.linspace(0, 6, 80), np.array([3, 0.7, 0.5])

    def model(p):
        return p[0] * np.exp(-p[1] * times) + p[2]

    table("AR(1) coefficient", "Posterior", "Profile", "Standard errors", "Converged")
    for rho in 0, 0.4, 0.7:
        counts = []
        for seed in range(200):
            innovations = np.random.default_rng([seed, 22]).normal(0, 0.1, 180)
            noise = scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], innovations)[100:]
            bounds = [(0, 10), (0, 3), (-2, 2)]
            fit = speciate.calibrate(
                model, model(true) + noise, bounds, max_evals=30, posterior_evals=75, rng=seed
            )
            wald = fit.x + 1.96 * np.outer([-1, 1], fit.stderr)
            intervals = low_and_high(fit), low_and_high(fit, method="profile"), wald
            shares = [np.mean((low <= true) & (true <= high)) for low, high in intervals]
            counts.append([*shares, fit.posterior.converged])
        row(str(rho), *(f"{share:.1%}" for share in np.mean(counts, axis=0)))


def boehm(options):
    petab = runpy.run_path(str(options.data / "fits/petab/petab_problem.py"))
    table("Solver's rtol", "Seed", "Runs", "Largest error, in logarithms", "Open ends")
    for rtol in 1e-8, 1e-3:
        problem = petab["Problem"]("Boehm", rtol=rtol)
        for seed in range(options.seeds):
            settings = {"absolute_sigma": True, "posterior_evals": 300, "rng": seed}
            fit = speciate.calibrate(
                problem.predict,
                problem.y,
                problem.bounds(),
                problem.sigma,
                max_evals=1000,
                **settings,
            )
            largest = error(np.log(low_and_high(fit, method="profile")), np.log(BOEHM).T)
            runs = f"{fit.posterior.nfev}{'' if fit.posterior.converged else ', not converged'}"
            row(str(rtol), str(seed), runs, f"{largest:.3f}", str(fit.posterior.open_ends))


def hymod_discharge(p, rain, evaporation):
    """Return HYMOD's daily runoff in mm: a probability-distributed store, and linear reservoirs."""
    c_max, b, alpha, k_slow, k_quick = p
    soil, slow, quick, flows = 0.0, 0.0, [0.0] * 3, []
    for wet, dry in zip(rain, evaporation, strict=True):
        level = c_max * (1 - max(1 - (b + 1) * soil / c_max, 0) ** (1 / (b + 1)))
        stored = c_max / (b + 1) * (1 - (1 - min((level + wet) / c_max, 1)) ** (b + 1))
        excess = max(wet - (stored - soil), 0)
        soil = max(stored * (1 - dry * (b + 1) / c_max), 0)
        slow = (1 - k_slow) * (slow + (1 - alpha) * excess)
        flow = alpha * excess
        for index in range(3):
            quick[index] = (1 - k_quick) * (quick[index] + flow)
            flow = k_quick / (1 - k_quick) * quick[index]
        flows.append(flow + k_slow / (1 - k_slow) * slow)
    return np.array(flows)


def hymod(options):
    days = pd.read_csv(
        options.data / "fits/hymod.csv", sep=";", index_col=0, parse_dates=True, dayfirst=True
    )
    rain, evaporation, discharge = (days.iloc[:, index] for index in range(3))
    measured = discharge.where(days.index.year > 2012)  # The first year is the warm-up.
    holdout, inputs = days.index.year > 2014, (rain.tolist(), evaporation.tolist())
    bounds = [(1, 500), (0.1, 2), (0.1, 0.99), (0.001, 0.1), (0.1, 0.99)]

    def model(p):  # in litres per second, from 1.783 km²
        return hymod_discharge(p.tolist(), *inputs) * 1.783e6 / 86_400

    table("Seed", "R² of the fit", "Runs", "Converged", "Held-out days in the 90% band")
    for seed in range(options.seeds):
        settings = {"max_evals": 200, "holdout": holdout, "posterior_evals": 125, "rng": seed}
        fit = speciate.calibrate(model, measured, bounds, **settings)
        share = measured.between(*fit.posterior.bands(0.9, noise=True))[holdout].mean()
        runs, converged = str(fit.posterior.nfev), str(fit.posterior.converged)
        row(str(seed), f"{fit.statistics['r2']:.4f}", runs, converged, f"{share:.1%}")


def own_time(_options):
    x = np.linspace(0, 10, 1000)

    def peaks(p):  # A baseline, and three Gaussian peaks at most.
        return p[0] + sum(a * np.exp(-(((x - b) / c) ** 2)) for a, b, c in p[1:].reshape(-1, 3))

    table(
        "Parameters", "Noise", "Posterior's runs", "Its seconds", "ms for each", "ms for all runs"
    )
    for size, noise in (4, 0.1), (10, 0.1), (10, 0.5), (10, 1.0):
        true = np.array([1, 2, 3, 1, 1.5, 5, 1.2, 1, 7.2, 0.9])[:size]
        measured = np.random.default_rng(0).normal(peaks(true), noise)
        bounds, times = list(zip(true * 0.3, true * 1.7, strict=True)), [time.perf_counter()]
        fit = speciate.calibrate(
            peaks,
            measured,
            bounds,
            max_evals=10 * size,
            x0=true,
            posterior_evals=25 * size,
            rng=0,
            callback=lambda _, times=times: times.append(time.perf_counter()),
        )
        end, n_runs = time.perf_counter(), fit.posterior.nfev
        seconds = end - times[10 * size]
        figures = f"{1e3 * seconds / n_runs:.0f}", f"{1e3 * (end - times[1]) / fit.nfev:.0f}"
        row(str(size), str(noise), str(n_runs), f"{seconds:.1f}", *figures)


PARTS = {part.__name__: part for part in (accuracy, coverage, boehm, hymod, own_time)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {list(PARTS)}")
    parser.add_argument("--data", type=Path, help="the folder that has fits/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tuning", action="store_true", help="synthetic fits in place of NIST's")
    parser.add_argument("--pyvbmc", nargs="*", default=[], help="the fits on which PyVBMC runs")
    parser.add_argument("--cache", type=Path, help="a folder for the true ends and the peers' runs")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        for part in options.parts:
            PARTS[part](options)


if __name__ == "__main__":
    main()
