"""A fit's posterior, against closed forms and against quadrature on the real model."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats

from speciate import (
    Categorical,
    Integer,
    Outcome,
    Real,
    Share,
    calibrate,
    least_squares,
    load_journal,
    minimize,
)

T = np.linspace(0, 5, 24)
LINE_BOUNDS = {"a": (-10, 10), "b": (-10, 10)}


def line(p):
    return p["a"] + p["b"] * T


def noisy(exact, deviation, seed=0):
    return np.random.default_rng(seed).normal(exact, deviation)


def ends(fit, *args, **options):
    return fit.posterior.intervals(*args, **options)[["low", "high"]].to_numpy()


def assert_ends_agree(found, expected, tolerance=0.1):
    errors = abs(found - np.asarray(expected)) / np.ptp(expected, axis=-1, keepdims=True)
    assert errors.max() < tolerance, (found, expected)


def by_quadrature(log_density, axes):
    """Return each parameter's 95% interval, from the density on a grid."""
    grids = np.meshgrid(*axes, indexing="ij")
    density = log_density(*(grid[..., None] for grid in grids))
    weights = np.exp(density - density.max()).ravel()
    options = {"weights": weights, "method": "inverted_cdf"}
    return [np.quantile(grid.ravel(), [0.025, 0.975], **options) for grid in grids]


def unknown_noise(residuals):
    return -residuals.shape[-1] / 2 * np.log(np.sum(residuals**2, axis=-1))


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_line_has_the_textbook_intervals_and_bands(level, is_absolute):
    measured = noisy(1 + 2 * T, 0.3)
    measured[[3, -1]] = np.nan
    options = {"absolute_sigma": is_absolute, "posterior_evals": 50, "rng": 0}
    fit = calibrate(line, measured, LINE_BOUNDS, 0.3, max_evals=20, **options)

    design, is_known = np.c_[np.ones_like(T), T], ~np.isnan(measured)
    best, (squares,), *_ = np.linalg.lstsq(design[is_known], measured[is_known])
    variance = 0.3**2 if is_absolute else squares / 20
    covariance = variance * np.linalg.inv(design[is_known].T @ design[is_known])
    distribution = scipy.stats.norm() if is_absolute else scipy.stats.t(20)
    factors = np.array(distribution.interval(level))
    expected = best[:, None] + np.sqrt(np.diag(covariance))[:, None] * factors
    assert fit.posterior.converged
    assert fit.nfev - 20 == fit.posterior.nfev == fit.history["posterior"].sum() < 25
    assert_ends_agree(ends(fit, level), expected, 0.05)
    assert_ends_agree(ends(fit, level, method="profile"), expected, 0.01)
    for noise in False, True:
        deviations = np.sqrt(np.sum(design @ covariance * design, axis=1) + noise * variance)
        band = (design @ best)[:, None] + deviations[:, None] * factors
        assert_ends_agree(np.transpose(fit.posterior.bands(level, noise=noise)), band, 0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_posterior_agrees_with_quadrature_and_with_the_exact_profile(seed):
    def model(a, k):
        return a * (1 - np.exp(-k * T[1:12]))

    measured = noisy(model(2, 0.5), 0.08, seed)
    bounds = [(0.5, 20), Real(0.01, 5, log=True)]
    fit = least_squares(lambda p: model(*p) - measured, bounds, 40, rng=seed, posterior_evals=60)
    axes = [np.linspace(0.5, 20, 1500), np.geomspace(0.01, 5, 700)]
    assert fit.posterior.converged
    assert_ends_agree(
        ends(fit), by_quadrature(lambda *p: unknown_noise(model(*p) - measured), axes)
    )

    squares = np.sum((model(axes[0][:, None, None], axes[1][:, None]) - measured) ** 2, axis=-1)
    is_accepted = squares <= fit.sum_of_squares * (1 + scipy.stats.f.ppf(0.95, 1, 9) / 9)
    profile = [axis[is_accepted.any(axis=1 - index)][[0, -1]] for index, axis in enumerate(axes)]
    assert_ends_agree(ends(fit, method="profile"), profile, 0.05)


def test_each_series_has_its_own_noise_level():
    measured = pd.DataFrame({"fine": noisy(2 * T, 0.02), "coarse": noisy(2 * T, 1, 1)}, index=T)
    fit = calibrate(
        lambda p: np.c_[p[0] * T, p[0] * T],
        measured,
        [(0, 5)],
        max_evals=15,
        posterior_evals=40,
        rng=0,
    )

    def log_density(slope):
        return sum(unknown_noise(slope * T - column) for column in measured.to_numpy().T)

    assert_ends_agree(ends(fit), by_quadrature(log_density, [np.linspace(1.9, 2.1, 9000)]))
    np.testing.assert_allclose(fit.posterior.noise["level"], [0.02, 1], rtol=0.4)
    low, high = fit.posterior.bands(noise=True)
    assert high.index.equals(measured.index)
    assert ((high - low)["coarse"] > 20 * (high - low)["fine"]).all()


@pytest.mark.parametrize("is_absolute", [False, True])
def test_correlated_noise_agrees_with_the_dense_likelihood(is_absolute):
    lags = abs(np.subtract.outer(range(80), range(80)))
    measured = 3 + np.linalg.cholesky(0.75**lags) @ np.random.default_rng(1).normal(size=80)
    options = {"max_evals": 10, "posterior_evals": 30, "rng": 0, "absolute_sigma": is_absolute}
    fit, independent = (
        calibrate(
            lambda p: p[0] + 0 * measured, measured, [(0, 6)], 1, correlated_noise=choice, **options
        )
        for choice in (None, False)
    )

    def log_density(mean):
        terms = []
        for rho in np.sin(np.linspace(0, np.pi / 2, 32, endpoint=False)):
            root = np.linalg.cholesky(rho**lags)
            white = np.linalg.solve(root, (mean - measured).T).T
            term = -np.sum(white**2, axis=1) / 2 if is_absolute else unknown_noise(white)
            terms.append(term - np.log(np.diag(root)).sum())
        return np.logaddexp.reduce(terms)

    assert_ends_agree(ends(fit), by_quadrature(log_density, [np.linspace(0, 6, 1200)]))
    assert np.ptp(ends(fit)) > 2 * np.ptp(ends(independent))
    assert fit.posterior.noise["autocorrelation"].item() == pytest.approx(0.75, abs=0.15)


def test_an_undetermined_parameter_goes_to_the_bound_and_leaves_the_others_their_errors():
    def model(p):  # Any fast rate gives the same curve.
        return line(p) * (1 - np.exp(-p["rate"] * (T + 1)))

    measured = noisy(1 + 2 * T, 0.1, 2)
    bounds = LINE_BOUNDS | {"rate": Real(0.1, 1e4, log=True), "unused": (0, 1)}
    start = {"a": 1, "b": 2, "rate": 100}
    fit = calibrate(
        model,
        measured + 0.3 * (T == 0),
        bounds,
        max_evals=120,
        x0=start,
        posterior_evals=100,
        rng=0,
    )
    assert fit.posterior.open_ends == {"rate": ("upper",), "unused": ("lower", "upper")}
    profile = fit.posterior.intervals(method="profile")
    assert profile.loc["rate", "high"] == 1e4
    assert 0.2 < profile.loc["rate", "low"] < 10
    assert "to the bound" in fit.message
    assert [math.isfinite(error) for error in fit.stderr.values()] == [True, True, False, False]


def test_two_minima_get_their_shares():
    measured = noisy(4 * T, 0.2)

    def residuals(p):  # The minimum at -1 is half as wide as that at 2.
        return np.where(p[0] > 0, p[0], -2 * p[0]) ** 2 * T + p[1] - measured

    fit = least_squares(residuals, [(-3, 3), (-3, 3)], 120, rng=0, posterior_evals=60)
    assert fit.posterior.converged
    assert (fit.posterior.samples["x0"] > 0).mean() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize("kind", ["function", "outcome", "failure"])
def test_the_prior_is_zero_where_a_point_is_infeasible(kind):
    measured = noisy(1 + 2 * T, 0.3)
    limit = np.polyfit(T, measured, 1) @ [2, 1] + 0.02

    def margin(p):
        return limit - p["a"] - 2 * p["b"]

    def model(p):
        if kind == "outcome":
            return Outcome(line(p), [margin(p)])
        return line(p) * (math.nan if kind == "failure" and margin(p) < 0 else 1)

    constraints = [margin] if kind == "function" else []
    options = {"x0": [0, 1], "posterior_evals": 80, "constraints": constraints, "rng": 0}
    fit = calibrate(model, measured, LINE_BOUNDS, max_evals=40, **options)

    def log_density(a, b):
        is_feasible = margin({"a": a, "b": b})[..., 0] >= 0
        return np.where(is_feasible, unknown_noise(a + b * T - measured), -np.inf)

    axes = [np.linspace(0, 2, 400), np.linspace(1.6, 2.4, 400)]
    assert_ends_agree(ends(fit), by_quadrature(log_density, axes), 0.15)
    share = (margin(fit.posterior.samples) < -1e-3).mean()
    assert share <= (0.1 if kind == "failure" else 0)


def test_every_kind_of_parameter_is_sampled():
    curves = np.array([np.ones_like(T), np.sin(T), np.cos(2 * T)])
    shares = dict.fromkeys("uvw", Share())
    bounds = shares | {"n": Integer(0, 30), "form": Categorical(["flat", "steep"]), "fixed": 3.0}

    def model(p):
        slope = 0.01 * p["n"] + (p["form"] == "steep")
        return [p[name] for name in shares] @ curves + slope * T

    measured = noisy(model({"u": 0.5, "v": 0.3, "w": 0.2, "n": 12, "form": "flat"}), 0.1)
    fit = calibrate(model, measured, bounds, max_evals=80, posterior_evals=100, rng=0)

    def log_density(u, v, n):
        return unknown_noise(u + v * curves[1] + (1 - u - v) * curves[2] + 0.01 * n * T - measured)

    axes = [np.linspace(0.3, 0.85, 150), np.linspace(0.05, 0.45, 150), np.arange(31)]
    samples = fit.posterior.samples
    assert_ends_agree(ends(fit)[[0, 1, 3]], by_quadrature(log_density, axes), 0.15)
    np.testing.assert_allclose(samples[list(shares)].sum(axis=1), 1)
    assert set(samples["form"]) == {"flat"}
    assert set(samples["fixed"]) == {3}
    assert_ends_agree(ends(fit, method="profile")[2], ends(fit)[2], 0.15)


def test_a_noisy_simulator_gets_the_posterior_of_its_mean():
    measured, rng = noisy(1 + 2 * T, 0.3), np.random.default_rng(1)
    options = {"max_evals": 80, "posterior_evals": 60, "rng": 0}
    exact = calibrate(line, measured, LINE_BOUNDS, **options)
    fit = calibrate(
        lambda p: rng.normal(line(p), 0.05), measured, LINE_BOUNDS, noisy=True, **options
    )
    assert_ends_agree(ends(fit), ends(exact), 0.15)
    assert fit.sum_of_squares == pytest.approx(np.sum((fit.predicted - measured) ** 2))


def test_correlated_noise_in_a_quiet_series_is_not_hidden_by_a_loud_one():
    rng = np.random.default_rng(0)
    quiet = scipy.signal.lfilter([0.1], [1, -0.85], rng.normal(size=80))
    measured = {"loud": rng.normal(0, 5, 80), "quiet": quiet}
    fit = calibrate(
        lambda p: np.full((80, 2), p[0]), measured, [(-3, 3)], max_evals=10, posterior_evals=20
    )
    assert fit.posterior.noise.loc["quiet", "autocorrelation"] > 0.6


@pytest.mark.parametrize("max_evals", [4, 8, 20])
def test_an_unfinished_fit_is_finished_or_its_posterior_does_not_converge(max_evals):
    dose = np.geomspace(0.02, 1.1, 12)
    measured = noisy(210 * dose / (0.06 + dose), 10)

    def fit(**options):
        return least_squares(
            lambda p: p[0] * dose / (p[1] + dose) - measured, [(0, 1e4), (0, 100)], rng=0, **options
        )

    short, whole = (
        fit(max_evals=max_evals, posterior_evals=50),
        fit(x0=[210, 0.06], max_evals=40, posterior_evals=50),
    )
    assert short.nfev == max_evals + short.posterior.nfev <= max_evals + 50
    if short.posterior.converged:
        assert_ends_agree(ends(short), ends(whole))
    else:
        assert "has not converged" in short.message


def test_a_surrogate_that_is_not_confirmed_says_so():
    def rough(p):
        return line(p) + 0.3 * np.sin(300 * (p["a"] + p["b"] * T) ** 2)

    fit = calibrate(
        rough, noisy(1 + 2 * T, 0.3), LINE_BOUNDS, max_evals=30, posterior_evals=16, rng=0
    )
    assert not fit.posterior.converged
    assert fit.posterior.nfev == 16
    assert "The posterior has not converged" in fit.message


def test_an_exact_fit_has_narrow_intervals_around_the_truth():
    fit = calibrate(line, 1 + 2 * T, LINE_BOUNDS, max_evals=25, posterior_evals=30, rng=0)
    np.testing.assert_allclose(ends(fit), [[1, 1], [2, 2]], rtol=1e-4)


def decay(p):
    return p[0] * np.exp(-p[1] * T)


def fit_decay(**options):
    options = {"max_evals": 25, "posterior_evals": 40, "rng": 0} | options
    return calibrate(decay, noisy(decay([1, 2]), 0.15), [(0, 5), (0, 20)], **options)


def assert_same_posterior(first, second):
    pd.testing.assert_frame_equal(first.posterior.samples, second.posterior.samples)
    np.testing.assert_array_equal(first.posterior.bands(), second.posterior.bands())
    assert first.posterior.message == second.posterior.message


@pytest.mark.parametrize("n_before", [20, 25, 27, 29])
def test_a_run_that_is_stopped_and_resumed_gives_the_same_posterior(tmp_path, n_before):
    whole, journal = fit_decay(), tmp_path / "fit.journal"
    stopped = fit_decay(journal=journal, callback=lambda state: state.nfev == n_before)
    assert (stopped.posterior is None) == (n_before <= 25)
    assert whole.nfev > n_before
    for _ in range(2):  # The second call has nothing left to do.
        resumed = fit_decay(journal=journal)
        assert resumed.nfev == whole.nfev
        assert_same_posterior(resumed, whole)
    assert_same_posterior(load_journal(journal), whole)
    assert_same_posterior(pickle.loads(pickle.dumps(whole)), whole)


def test_a_posterior_can_be_added_to_a_finished_fit_without_changing_it(tmp_path):
    plain = fit_decay(journal=tmp_path / "fit.journal", posterior_evals=0)
    added = fit_decay(journal=tmp_path / "fit.journal")
    assert plain.posterior is None
    assert_same_posterior(added, fit_decay())
    assert (added.converged, added.cost) == (plain.converged, plain.cost)
    longer = fit_decay(journal=tmp_path / "fit.journal", max_evals=30)
    assert longer.nfev - longer.posterior.nfev == 30


def test_a_round_is_submitted_whole(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        fit = fit_decay(workers=pool, journal=tmp_path / "fit.journal")
    lines = (tmp_path / "fit.journal").read_text().splitlines()
    first = next(index for index, line in enumerate(lines) if '"round"' in line)
    assert all('"ask"' in line for line in lines[first + 1 : first + 3])
    assert_ends_agree(ends(fit), ends(fit_decay()), 0.2)


def test_requests_that_cannot_be_met_are_explained():
    with pytest.raises(ValueError, match="posterior_evals must be"):
        fit_decay(posterior_evals=-1)
    with pytest.raises(TypeError, match="posterior_evals"):
        minimize(sum, [(0, 1)], 5, posterior_evals=5)
    with pytest.raises(ValueError, match="at most 50 free parameters"):
        least_squares(lambda x: x, [(0, 1)] * 51, 5, posterior_evals=5)
    square = least_squares(lambda x: x - 0.3, [(0, 1)] * 2, 10, posterior_evals=5)
    assert square.posterior is None
    assert "too few residuals to estimate their noise" in square.message
    with pytest.raises(ValueError, match="level must be a probability"):
        fit_decay().posterior.intervals(95)
