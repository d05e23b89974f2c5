"""Constraints that come out of the simulation."""

import itertools

import numpy as np
import pytest
import scipy.optimize

from speciate import Categorical, Integer, Optimizer, Outcome, Real, minimize


def in_disc(x):
    return Outcome(x[0] + x[1], {"disc": 1 - np.sum((x - 3) ** 2)}, {"norm": np.hypot(*x)})


@pytest.mark.parametrize("seed", range(6))
def test_a_convex_design_ends_where_slsqp_does(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 6)
    target, centres = rng.uniform(-2, 2, d), rng.uniform(-0.3, 0.3, (3, d))

    def value(x):
        return np.sum((x - target) ** 2)

    def margins(x):
        return 0.7 - np.sum((x - centres) ** 2, axis=1)

    limit = {"type": "ineq", "fun": margins}
    peer = scipy.optimize.minimize(value, np.zeros(d), constraints=limit, tol=1e-12)
    result = minimize(
        lambda x: Outcome(value(x), margins(x)), [(-3, 3)] * d, 18 * d, x0=[3] * d, rng=seed
    )
    assert result.feasible
    assert margins(result.x).min() >= 0
    assert result.fun == pytest.approx(peer.fun, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"rtol": 1e-4}])
def test_the_best_feasible_point_is_returned_with_its_info(options):
    result = minimize(in_disc, [(-5, 5)] * 2, 70, rng=0, **options)
    assert result.fun == pytest.approx(6 - np.sqrt(2), 1e-3)
    assert result.info == {"norm": np.hypot(*result.x)}
    assert 0 <= result.constraints["disc"] < 1e-2
    assert (result.stop_reason == "tol") == ("rtol" in options)
    frame = result.to_frame()
    assert frame["value"].min() < frame.query("feasible")["value"].min() == result.fun
    assert ((frame["disc"] >= 0) == frame["feasible"]).all()


@pytest.mark.parametrize("method", ["similarity", "plain"])
def test_the_papers_methods_return_a_feasible_point(method):
    assert minimize(in_disc, [(1, 5)] * 2, 100, method, rng=0).constraints["disc"] >= 0


def test_no_feasible_point_is_no_success():
    result = minimize(in_disc, [(-2, 2)] * 2, 25, rng=0)
    assert (result.feasible, result.success, result.converged) == (False, False, False)
    assert result.x.tolist() == [2, 2]
    assert "disc" in result.message


def test_a_mixed_design_ends_at_the_best_of_all():
    strength = {"steel": 2.0, "alloy": 3.0, "wood": 0.5}

    def truss(p):
        price = p["bars"] * (p["size"] * {"steel": 1, "alloy": 1.9, "wood": 0.4}[p["stuff"]] + 0.3)
        return Outcome(price, [p["bars"] * p["size"] * strength[p["stuff"]] - 21])

    bounds = {
        "bars": Integer(1, 8),
        "size": Real(0.5, 4, step=0.25),
        "stuff": Categorical([*strength]),
    }
    points = itertools.product(range(1, 9), np.arange(0.5, 4.1, 0.25), strength)
    runs = [truss(dict(zip(bounds, point, strict=True))) for point in points]
    best = min(run.value for run in runs if run.constraints[0] >= 0)
    assert minimize(truss, bounds, 70, rng=0).fun == pytest.approx(best)


def test_nan_is_a_failure_and_false_is_a_violation():
    optimizer = Optimizer([(0, 1)], rng=0)
    for x, constraints in enumerate([[np.nan], [False], [True], [0.0]]):
        optimizer.add([x / 4], Outcome(x, constraints))
    assert optimizer.result.history["feasible"].tolist() == [False, False, True, True]
    assert (optimizer.result.fun, optimizer.result.nfail) == (2, 1)


def test_a_journal_keeps_constraints_and_notices_a_changed_limit(tmp_path):
    def design(x):
        return Outcome(x[0], [x[0] - limit], {"at": x})

    limit, path = 0.3, tmp_path / "journal"
    minimize(design, [(0, 1)], 6, rng=0, journal=path)
    resumed = minimize(design, [(0, 1)], 12, rng=0, journal=path)
    assert resumed.history["info"] == minimize(design, [(0, 1)], 12, rng=0).history["info"]
    limit = 0.4
    with pytest.raises(ValueError, match="constraint"):
        minimize(design, [(0, 1)], 12, rng=0, journal=path)


@pytest.mark.parametrize("flatten", [lambda margin: min(margin, 0), lambda margin: margin >= 0])
def test_a_flat_margin_is_approached_and_gives_no_false_stop(flatten):
    def design(x):
        return Outcome(x @ x, [flatten(x.sum() - 1)])

    result = minimize(design, [(0, 1)] * 2, 60, x0=[0.9, 0.6], tol=1e-4, rng=0)
    assert result.fun < (0.5002 if result.converged else 0.55)


def test_integers_on_a_constraint_converge():
    def design(x):
        return Outcome(x @ [3, 5], [x[0] * x[1] - 97.5])

    results = [minimize(design, [Integer(1, 40)] * 2, 150, rtol=1e-3, rng=s) for s in range(5)]
    assert sum(result.stop_reason == "tol" for result in results) >= 4
    assert np.median([result.fun for result in results]) <= 78  # the global minimum is 77


def test_a_warm_start_from_before_a_tighter_limit_is_not_used():
    earlier = minimize(lambda x: Outcome(x[0], x - 0.3), [(0, 1)], 10, rng=0)
    result = minimize(lambda x: Outcome(x[0], x - 0.6), [(0, 1)], 5, warm_start=earlier, rng=0)
    assert result.x[0] >= 0.6
    assert "values do not match this objective" in result.message
