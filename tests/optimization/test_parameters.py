"""Steps, log-scaled integers, shares, fixed values and partial starts."""

import numpy as np
import pytest

from speciate import Integer, Real, Share, least_squares, minimize


@pytest.mark.parametrize("method", ["adaptive", "similarity"])
def test_each_kind_takes_only_its_own_values(method):
    bounds = {
        "gauge": Real(0.1, 1.05, step=0.1),
        "cells": Integer(10, 10**6, log=True),
        "teeth": Integer(12, 61, step=4),
        "order": 2,
        "solver": "cg",
        **{name: Share(0.1, 0.6) for name in "abc"},
    }

    def cost(p):
        return abs(p["gauge"] - 0.3) + np.log10(p["cells"] / 300) ** 2 + (p["a"] - 0.5) ** 2

    frame = minimize(cost, bounds, 80, method, rng=0).to_frame()
    assert set(frame["gauge"]) <= {step / 10 for step in range(1, 11)}
    assert set(frame["teeth"]) <= set(range(12, 61, 4))
    assert (frame["cells"].dtype.kind, frame["order"].dtype.kind) == ("i", "i")
    assert frame["cells"].median() < 10**4
    assert set(frame["solver"]) == {"cg"}
    shares = frame[[*"abc"]].to_numpy()
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert 0.1 <= shares.min() <= shares.max() <= 0.6


def test_fitted_shares_have_the_errors_of_a_regression_without_the_last():
    rng = np.random.default_rng(0)
    spectra = rng.random((30, 3))
    mixed = spectra @ [0.2, 0.5, 0.3] + rng.normal(0, 0.01, 30)
    fit = least_squares(lambda x: spectra @ x - mixed, [Share()] * 3, 40, rng=0)
    design = spectra[:, :2] - spectra[:, 2:]
    x, (squares,), *_ = np.linalg.lstsq(design, mixed - spectra[:, 2])
    covariance = squares / 28 * np.linalg.inv(design.T @ design)
    assert fit.x[:2] == pytest.approx(x, abs=1e-4)
    assert fit.stderr == pytest.approx(np.sqrt([*np.diag(covariance), covariance.sum()]), 0.02)


def test_a_partial_start_is_completed():
    bounds = {"x": (0, 4), "y": (0, 4), "a": Share(), "b": Share(), "c": Share()}
    result = minimize(lambda _: 0, bounds, 1, x0={"y": 1, "a": 0.5})
    assert result.x == pytest.approx({"x": 2, "y": 1, "a": 0.5, "b": 0.25, "c": 0.25})


def test_a_relative_tolerance_goes_by_the_values_size():
    def run(size):
        return minimize(lambda x: size * (1 + np.sum(x**4)), [(-1, 2)] * 2, 300, rtol=1e-3, rng=0)

    for size in 1e-9, 1e9:
        assert (result := run(size)).stop_reason == "tol"
        assert result.fun < 1.001 * size


@pytest.mark.parametrize(
    ("bounds", "x0", "cause"),
    [
        ([Share(0.6), Share(0.6)], None, "sum to 1"),
        ([Share(), Share()], [0.5, 0.6], "sum to 1, but sum to 1.1"),
        ([Real(0, 1, step=0.25)], [0.3], "multiple of the step 0.25"),
    ],
)
def test_a_mistake_is_named(bounds, x0, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(sum, bounds, x0=x0)
