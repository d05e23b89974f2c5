"""`calibrate`, against SciPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize

from speciate import Outcome, calibrate, least_squares, load_journal

T = np.linspace(0, 8, 25)
BOX, START = [(0, 10), (0, 3), (-2, 2)], [4, 0.3, 0.2]
SIGMA = 0.03 + 0.005 * T


def decay(p):
    return p[0] * np.exp(-p[1] * T) + p[2]


def two(p):
    return {"left": decay(p), "gone": p[0] - decay(p), "unused": T}


MEASURED = decay([5, 0.5, 0.3]) + SIGMA * np.random.default_rng(0).normal(size=25)
MEASURED[[3, 17]] = np.nan
KNOWN = ~np.isnan(MEASURED)


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
@pytest.mark.parametrize("absolute_sigma", [False, True])
def test_parameters_and_errors_are_scipys(loss, absolute_sigma):
    measured = MEASURED + 0.4 * (np.arange(25) == 9)
    options = {"sigma": SIGMA, "loss": loss, "f_scale": 2, "absolute_sigma": absolute_sigma}
    fit = calibrate(decay, measured, BOX, max_evals=90, x0=[5, 0.45, 0.3], rng=0, **options)
    x, covariance = scipy.optimize.curve_fit(
        lambda _, *p: decay(p)[KNOWN],
        T[KNOWN],
        measured[KNOWN],
        [5, 0.5, 0.3],
        method="trf",
        ftol=1e-14,
        **options | {"sigma": SIGMA[KNOWN]},
    )
    errors = np.sqrt(np.diag(covariance))
    assert abs(fit.x - x).max() < 0.01 * errors.min()
    assert fit.stderr == pytest.approx(errors, 0.02)
    assert fit.correlation == pytest.approx(covariance / np.outer(errors, errors), abs=0.02)
    assert fit.fun == pytest.approx(((decay(fit.x) - measured) / SIGMA)[KNOWN])


def test_the_jacobian_and_the_sensitivities_are_the_models_own():
    fit = least_squares(lambda p: (decay(p) - MEASURED)[KNOWN], BOX, 40, x0=START, rng=0)
    falling = np.exp(-fit.x[1] * T)
    exact = np.column_stack([falling, -fit.x[0] * T * falling, T**0])[KNOWN]
    assert fit.jac == pytest.approx(exact, abs=0.01)
    assert fit.sensitivity == pytest.approx(0.01 * fit.x * np.sqrt((exact**2).mean(axis=0)), 0.01)


def test_a_model_that_misses_a_part_of_the_curve_is_noticed():
    right, wrong = (
        calibrate(decay, MEASURED + wave * np.sin(2 * T), BOX, max_evals=40, rng=0)
        for wave in (0, 0.3)
    )
    assert "too small" in wrong.message
    assert "too small" not in right.message
    assert wrong.autocorrelation > 0.5 > abs(right.autocorrelation)


COLUMNS = {"left": MEASURED, "gone": 5 - MEASURED[::-1] ** 0 * decay([5, 0.5, 0.3])}
FRAME = pd.DataFrame(COLUMNS, T)


@pytest.mark.parametrize(
    ("measured", "model", "sigma"),
    [
        (COLUMNS, two, {"gone": 2, "left": np.ones(25)}),
        (pl.DataFrame(COLUMNS), two, [1, 2]),
        (
            FRAME,
            lambda p: pd.DataFrame(two(p), T).iloc[::-1, ::-1],
            pd.Series({"gone": 2, "left": 1}),
        ),
        (FRAME, lambda p: Outcome(pd.DataFrame(two(p)).to_numpy()[:, :2]), FRAME * 0 + [1, 2]),
    ],
)
def test_every_form_of_table_gives_the_same_residuals(measured, model, sigma):
    fit = calibrate(model, measured, BOX, sigma, max_evals=1, x0=START)
    expected = np.concatenate(
        [two(START)["left"] - MEASURED, (two(START)["gone"] - COLUMNS["gone"]) / 2]
    )
    assert fit.fun == pytest.approx(expected[~np.isnan(expected)])
    assert np.asarray(fit.predicted["gone"]) == pytest.approx(two(START)["gone"])


def test_other_measurements_and_weights_cost_no_simulation(tmp_path):
    calls, path = [], tmp_path / "journal"

    def model(p):
        calls.append(p)
        return decay(p)

    first = calibrate(model, MEASURED, BOX, max_evals=20, rng=0, journal=path)
    corrected = np.where(KNOWN, MEASURED, decay([5, 0.5, 0.3]))
    again = calibrate(model, corrected, BOX, SIGMA, max_evals=20, rng=0, journal=path)
    costs = [np.sum(((decay(x) - corrected) / SIGMA) ** 2) / 2 for x in first.history["x"]]
    assert len(calls) == 20 + len(again.checks) <= 23
    assert again.history["value"] == pytest.approx(costs)
    assert load_journal(path).cost == pytest.approx(min(costs))
    with pytest.raises(ValueError, match="25 predictions for 24"):
        calibrate(model, corrected[1:], BOX, journal=path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"measured": MEASURED[:-1]}, r"shape \(25,\), but measured has the shape \(24,\)"),
        (
            {"measured": {"other": MEASURED}, "model": two},
            "must predict 'other', but it returned 'left', 'gone', 'unused'",
        ),
        ({"measured": MEASURED * np.nan}, "finite numbers"),
        ({"sigma": [1, 2]}, "sigma must be one number"),
        ({"sigma": SIGMA * T}, "above zero"),
        ({"loss": "l1"}, "loss must be"),
    ],
)
def test_a_mistake_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(**{"model": decay, "measured": MEASURED, "bounds": BOX} | change)


def test_a_fit_from_a_fair_guess_needs_fewer_evaluations_than_scipy():
    def residuals(p):
        calls.append(np.sum((found := (decay(p) - MEASURED)[KNOWN]) ** 2))
        return found

    calls, counts = [], []
    best = 2 * scipy.optimize.least_squares(residuals, START).cost
    counts.append(np.argmax(np.array(calls) < 1.0001 * best))
    calls.clear()
    least_squares(residuals, BOX, 30, x0=START, rng=0)
    assert 0 < np.argmax(np.array(calls) < 1.0001 * best) < counts[0]


def test_an_index_is_matched_through_rounding_and_rejected_where_it_is_ambiguous():
    steps = np.full(30, 0.1).cumsum()
    fit = calibrate(
        lambda p: pd.Series(p * steps, steps), pd.Series([6, 0.6], [3, 0.3]), [(0, 9)], max_evals=8
    )
    assert fit.x == pytest.approx([2], 1e-3)
    with pytest.raises(ValueError, match="not in the order of their index"):
        calibrate(lambda p: pd.Series(p * steps[:3]), pd.Series([3, 1, 2]).sort_values(), [(0, 9)])


def test_series_in_a_dict_are_matched_by_their_own_index():
    def curves(p):
        return {name: pd.Series(values, T) for name, values in two(p).items()}

    true = curves([5, 0.5, 0.3])
    measured = {"left": true["left"].iloc[::-1], "gone": true["gone"].iloc[::2]}
    sigma = {name: pd.Series(SIGMA, T) for name in measured}
    fit = calibrate(curves, measured, BOX, max_evals=60, x0=START, sigma=sigma, rng=0)
    assert fit.x == pytest.approx([5, 0.5, 0.3], 1e-5)
    assert fit.predicted["gone"].index.tolist() == T[::2].tolist()
    with pytest.raises(Exception, match="does not contain 100"):
        calibrate(curves, {"left": true["left"].set_axis(T + 100)}, BOX, max_evals=9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda x: {"Conc": T}}, "must predict 'conc', but it returned 'Conc'"),
        ({"model": lambda x: {"conc": T[:3]}}, "25 values under 'conc', .* but have 3"),
        ({"model": lambda a, b, c: T}, "the one argument x .* holds all the parameters.$"),
        ({"sigma": [1, 2]}, "but got 2 values for 25 measurements"),
        ({"sigma": "wide"}, "but got 'wide'"),
        ({"sigma": {"conc": T}}, "is 0 for conc at index 0"),
    ],
)
def test_an_error_says_what_was_found(change, message):
    arguments = {"model": lambda x: {"conc": T}, "measured": {"conc": T}, "bounds": BOX}
    with pytest.raises(ValueError, match=message):
        calibrate(**arguments | change)


def test_a_type_error_inside_the_model_is_an_ordinary_failure():
    with pytest.raises(TypeError, match="positional argument"):
        calibrate(lambda x: (lambda a, b: T)(x), T, BOX, max_evals=2)


def test_a_printed_fit_is_short():
    def model(x):
        return Outcome({"conc": x["V"] * x["F"] * T}, info={})

    fit = calibrate(
        model, pd.DataFrame({"conc": T + SIGMA}), {"V": (0, 2), "F": (0, 2)}, rng=0, max_evals=60
    )
    assert len(str(fit).splitlines()) < 50
    assert "stderr: V: inf" in str(fit)
    assert "V, F: their standard errors are infinite" in fit.message
    assert len(fit.history["x"]) == 60


def test_none_in_a_dict_omits_a_start_value():
    fit = calibrate(
        lambda x: x["a"] * T, T, {"a": (0, 1), "b": (0, 1)}, max_evals=1, x0={"a": None, "b": 0.2}
    )
    assert fit.x == {"a": 0.5, "b": 0.2}
