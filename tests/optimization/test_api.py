import dataclasses
import inspect
import os
import pickle
import signal
import threading
import time
from unittest import mock

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

from speciate import Categorical, Integer, Optimizer, Real, least_squares, minimize
from speciate.optimization.options import Options

ENTRIES = minimize, least_squares
BOX = [(-5, 5), (-5, 5)]
METHODS = ["adaptive", "similarity", "plain"]


def bowl(x):
    return float((x[0] - 1) ** 2 + (x[1] + 2) ** 2)


def recording(function):
    def recorded(x):
        recorded.calls.append(x.copy())
        return function(x)

    recorded.calls = []
    return recorded


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [1, 7, 93])
def test_the_budget_is_spent_exactly_on_new_points_within_the_bounds(method, budget):
    fun = recording(lambda x: float(x.sum()))
    result = minimize(fun, BOX, budget, method, rng=0)
    assert isinstance(result, OptimizeResult)
    assert len({tuple(x) for x in fun.calls}) == len(fun.calls) == result.nfev == budget
    assert np.abs(fun.calls).max() <= 5
    assert result.fun == result.x.sum() == min(x.sum() for x in fun.calls)
    assert (result.success, result.stop_reason) == (True, "max_evals")
    assert result.history["id"].tolist() == list(range(1, budget + 1))


@pytest.mark.parametrize("entry", [minimize, least_squares, Optimizer])
def test_every_argument_reaches_the_options(entry):
    names = set(inspect.signature(entry).parameters) - {"fun", "residuals", "bounds", "args"}
    names -= {"loss", "f_scale", "correlated_noise", "objectives"}  # These go into the scoring.
    with (
        mock.patch.object(Options, "__init__", side_effect=LookupError) as options,
        pytest.raises(LookupError),
    ):
        entry(*([BOX] if entry is Optimizer else [bowl, BOX]), **{name: name for name in names})
    assert options.call_args.kwargs == {name: name for name in names}


def test_the_signatures_agree_with_each_other_and_with_the_options():
    first, second = (list(inspect.signature(f).parameters.values()) for f in ENTRIES)
    assert first[1:] == second[1:-4]
    defaults = {arg.name: arg.default for arg in first[2:] if arg.name != "args"}
    defaults["posterior_evals"] = 0  # Only a fit has this option.
    assert defaults == {field.name: field.default for field in dataclasses.fields(Options)[2:]}


def test_the_objective_runs_in_the_callers_thread_and_may_change_its_argument():
    def spoiling(x, shift):
        assert threading.current_thread() is threading.main_thread()
        value = bowl(x) + shift
        x[:] = 99
        return value

    result = minimize(spoiling, BOX, 20, args=(3,), rng=0)
    assert (result.nfail, result.fun) == (0, bowl(result.x) + 3)


@pytest.mark.parametrize("method", METHODS)
def test_a_small_space_ends_once_every_point_is_known(method):
    bounds = {"n": Integer(1, 3), "kind": Categorical(["a", "b"]), "fixed": Real(2, 2)}
    result = minimize(lambda x: x["n"] + (x["kind"] == "a"), bounds, 50, method, rng=0)
    assert (result.nfev, result.stop_reason) == (6, "exhausted")
    assert result.x == {"n": 1, "kind": "b", "fixed": 2.0}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("fail", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: np.nan, "NaN"),
        (lambda: -np.inf, "infinite"),
        (lambda: None, "None"),
        (lambda: exec("raise SystemExit(3)"), "SystemExit: 3"),
    ],
)
def test_failures_are_recorded_and_the_search_goes_on(method, fail, cause):
    result = minimize(lambda x: fail() if x[0] < 0 else bowl(x), BOX, 80, method, [-1, 0], rng=0)
    failed = result.history["x"][:, 0] < 0
    assert (result.nfev, result.nfail) == (80, failed.sum())
    assert [cause in (text or "") for text in result.history["failure"]] == failed.tolist()
    assert result.fun < 1


def test_the_users_own_error_is_raised_when_nothing_works():
    fun = recording(lambda x: {}["licence"])
    with pytest.raises(KeyError, match="licence") as caught:
        minimize(fun, BOX, rng=0)
    assert len(fun.calls) == 15
    assert "All of the first 15 evaluations failed" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError, match=r"first 4 evaluations failed.*NaN"):
        minimize(lambda x: np.nan, BOX, 4, rng=0)


def test_least_squares_returns_the_residuals_of_its_point():
    buffer = np.empty(3)

    def residuals(x):
        buffer[:] = x[0] - 1, x[1] + 2, 0.5
        return buffer[:2] if x[0] > 4 else buffer

    result = least_squares(residuals, BOX, 60, x0=[0, 0], rng=0)
    assert result.fun.tolist() == [result.x[0] - 1, result.x[1] + 2, 0.5]
    assert result.sum_of_squares == 2 * result.cost == pytest.approx(0.25, abs=0.1)


def test_a_warm_start_is_free_and_only_its_best_is_repeated():
    earlier = minimize(bowl, BOX, 30, rng=0)
    fun = recording(bowl)
    pairs = zip(earlier.history["x"], earlier.history["value"], strict=True)
    result = minimize(fun, BOX, 10, rng=0, warm_start=pairs)
    assert len(fun.calls) - len(result.checks) == result.nfev == 10
    assert result.checks[0]["x"].tolist() == earlier.x.tolist()
    assert len({tuple(x) for x in result.history["x"]}) == 40
    assert result.fun <= earlier.fun


def line(x):
    return [x[0] - 1, x[1] + 2, 0.5]


def test_a_warm_start_comes_from_any_result():
    fit, plain = least_squares(line, BOX, 12, rng=0), minimize(bowl, BOX, 12, rng=0)
    for entry, function, earlier in [(least_squares, line, fit), (minimize, bowl, plain)]:
        fun = recording(function)
        result = entry(fun, BOX, 5, rng=0, warm_start=earlier)
        assert result.history["value"][:12].tolist() == earlier.history["value"].tolist()
        assert len(fun.calls) - len(result.checks) == 5
        assert len(np.unique(result.history["x"], axis=0)) == 17
    narrow = minimize(bowl, [(0, 5), (-5, 5)], 1, rng=0, warm_start=plain)
    assert len(narrow.history["x"]) == 1 + (plain.history["x"][:, 0] >= 0).sum()
    scipys = OptimizeResult(x=np.array([1.0, -2]), fun=0.0)
    assert minimize(bowl, BOX, 1, rng=0, warm_start=scipys).fun == 0
    with pytest.raises(ValueError, match="must have 3 values"):
        minimize(bowl, [*BOX, (0, 1)], warm_start=plain)


def test_costs_without_residuals_give_a_fit_its_first_point():
    earlier = least_squares(line, BOX, 12, rng=0)
    pairs = zip(earlier.history["x"], earlier.history["value"], strict=True)
    result = least_squares(line, BOX, 4, rng=1, warm_start=pairs)
    assert (result.history["value"][0], result.nfail) == (earlier.cost, 0)
    assert "pass its whole result as warm_start" in result.message
    assert minimize(bowl, BOX, 1, warm_start=earlier).fun == bowl(earlier.x)


@pytest.mark.parametrize("stop", [lambda: True, lambda: next(iter(()))])
def test_a_callback_sees_every_evaluation_and_can_stop(stop):
    seen = []

    def callback(state):
        seen.append((state.nfev, state.fun))
        return stop() if state.nfev == 12 else 7

    result = minimize(bowl, BOX, callback=callback, rng=0)
    assert seen == list(enumerate(result.history["best"], 1))
    assert (result.nfev, result.stop_reason) == (12, "callback")


@pytest.mark.parametrize(
    "form",
    [
        lambda see: lambda *, intermediate_result: see(intermediate_result.x),
        lambda see: lambda xk: see(xk),
        lambda see: lambda xk, convergence=None: see(xk + 0 * convergence),
        lambda see: lambda xk, state: see((xk + state.x) / 2),
        lambda see: lambda x, f, context: see(x + (f - bowl(x))),
        lambda see: lambda state, log=see: log(state.x),
    ],
)
def test_scipys_callbacks_get_what_they_expect(form):
    seen = []
    result = minimize(bowl, BOX, 6, rng=0, callback=form(seen.append))
    assert (len(seen), seen[-1].tolist()) == (6, result.x.tolist())


@pytest.mark.parametrize(
    "form",
    [
        lambda points: points.append,
        lambda points: lambda x: points.append(x.copy()),
        lambda points: lambda x: points.append([x[0], x[-1]]),
        lambda points: lambda p: points.append(2 * p - p[:]),
        lambda points: lambda x: points.append(x.tolist()),
        lambda points: lambda x: points.append(x.x + 0 * x["nfev"]),
    ],
)
def test_a_callback_with_any_name_can_use_its_argument_as_the_point(form):
    points = []
    result = minimize(bowl, BOX, 9, rng=0, callback=form(points))
    assert [bowl(x) for x in np.array(points)] == result.history["best"].tolist()


def test_a_callbacks_point_has_named_parameters_and_is_nan_until_a_success():
    seen = []
    bounds, start = {"a": (0, 1), "fun": (2, 3)}, {"a": 0}
    result = minimize(lambda p: 1 / p["a"], bounds, 4, x0=start, rng=0, callback=seen.append)
    assert (seen[0].x, np.isnan(seen[0]["a"])) == (None, True)
    assert (seen[-1]["a"], seen[-1]["fun"]) == (result.x["a"], result.fun)
    assert pickle.loads(pickle.dumps(seen))[-1].x == result.x
    assert "nfev: 4" in repr(seen[-1])


def test_bounds_that_fit_two_forms_are_rejected_even_with_a_start():
    with pytest.raises(ValueError, match="bounds is ambiguous"):
        least_squares(line, [[-1, 3], [4, 8]], x0=[0, 5])
    with pytest.raises(ValueError, match="bounds is ambiguous"):
        least_squares(line, np.array([[-1, 3], [4, 8]]))
    assert least_squares(line, [[-5, 5], [-5, 5]], 3).nfev == 3


def test_max_time_starts_no_further_evaluation():
    result = minimize(lambda x: time.sleep(0.03) or bowl(x), BOX, max_time=0.02, rng=0)
    assert (result.nfev, result.stop_reason, result.success) == (1, "max_time", True)


def test_ctrl_c_keeps_the_best_result():
    fun = recording(lambda x: bowl(x) if len(fun.calls) < 9 else signal.raise_signal(signal.SIGINT))
    result = minimize(fun, BOX, rng=0)
    assert (result.nfev, result.stop_reason, result.success) == (8, "interrupted", False)
    assert result.fun == min(map(bowl, fun.calls[:8]))


def test_ctrl_c_waits_until_a_result_is_recorded(tmp_path, monkeypatch):
    fun, handler = recording(bowl), signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(
        os, "fsync", lambda _: len(fun.calls) == 5 and signal.raise_signal(signal.SIGINT)
    )
    result = minimize(fun, BOX, rng=0, journal=tmp_path / "journal")
    assert (result.nfev, len(result.history["value"]), result.stop_reason) == (5, 5, "interrupted")
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    "option",
    [
        {"max_evals": 0},
        {"max_evals": 10**7},
        {"workers": 0},
        {"workers": map},
        {"timeout": -1},
        {"max_time": "1h"},
        {"callback": 3},
        {"callback": lambda: None},
        {"max_pending": 2},
        {"warm_start": [1, 2]},
        {"warm_start": [([9, 9], 1.0)]},
        {"method": "best1bin"},
    ],
)
def test_a_bad_option_is_named_before_anything_is_spent_or_written(option, tmp_path):
    fun = recording(bowl)
    with pytest.raises(ValueError, match=next(iter(option))):
        minimize(fun, BOX, journal=tmp_path / "journal", **option)
    assert not fun.calls
    assert not list(tmp_path.iterdir())


def test_least_squares_takes_the_options_in_the_order_of_minimize():
    result = least_squares(lambda x: x - 1, [(-2, 2)] * 2, 5, "plain", [1, 1], 7)
    assert (result.cost, result.seed, result.nfev) == (0, 7, 5)
