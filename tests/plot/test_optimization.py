import numpy as np
import pytest

from speciate import Categorical, Integer, Optimizer, Outcome, Real, least_squares, minimize
from speciate.optimization.api import optimize
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.options import Options
from speciate.optimization.space import Space
from speciate.plot.optimization import optimization_history, parameter_traces, z_profile
from speciate.plot.style import to_svg

BOUNDS = {
    r"$\rate$": Real(0.01, 10, log=True),
    "n": Integer(1, 5),
    "kind": Categorical(["$a^$", 2]),
}


@pytest.fixture(scope="module")
def result():
    def residuals(x):
        return [x[r"$\rate$"] - 1, np.nan if x["n"] == 5 else x["n"]]

    return least_squares(residuals, BOUNDS, 80, method="similarity", rng=0)


def test_history_shows_values_failures_and_the_best(result):
    tried, best, failed = optimization_history(result).axes[0].lines
    assert (len(tried.get_xdata()), len(failed.get_xdata())) == (80 - result.nfail, result.nfail)
    assert best.get_xydata()[-1].tolist() == [80, result.sum_of_squares]


def test_history_names_a_robust_loss():
    fit = least_squares(lambda x: [x[0] - 1, 5], [(0, 3)], 5, rng=0, loss="cauchy")
    (axes,) = optimization_history(fit).axes
    assert axes.get_ylabel() == "Total cauchy loss"
    assert axes.lines[1].get_ydata()[-1] == pytest.approx(np.log1p(fit.fun**2).sum())


def test_history_shows_a_maximised_goal_with_its_own_sign():
    options = Options(Space([(1, 3)]), Scoring(Kind.VALUE, goals={"gain": -1}), 8, rng=0)
    result = optimize(lambda _, x: Outcome(None, info={"gain": x[0]}), {}, options)
    (axes,) = optimization_history(result).axes
    gains = result.history["x"][:, 0]
    tried, best = axes.lines
    assert (axes.get_ylabel(), tried.get_ydata().tolist()) == ("gain", gains.tolist())
    assert set(best.get_ydata()) == set(np.maximum.accumulate(gains))


@pytest.mark.parametrize("bounds", [BOUNDS, None])
def test_traces_keep_names_as_text(result, bounds):
    figure = parameter_traces(result, bounds)
    assert figure.axes[0].lines[-1].get_ydata()[-1] == result.x[r"$\rate$"]
    assert figure.axes[0].get_yscale() == ("log" if bounds else "linear")
    assert len(figure.axes) == 3
    assert rb"$\rate$" in to_svg(figure)


def test_the_z_profile_counts_what_was_saved(result):
    upper, lower = z_profile(result).axes
    assert upper.lines[0].get_ydata().tolist() == result.history["z"].tolist()
    high, _, low = lower.patches[1].get_data()
    assert (high - low).tolist() == result.history["saved"].tolist()


def test_a_large_result_is_thinned():
    result = minimize(lambda x: x.sum(), [(-1, 1)] * 30, 4100, "plain", rng=0)
    figure = parameter_traces(result)
    assert len(figure.axes) == 24
    assert len(figure.axes[0].lines[0].get_xdata()) <= 4000


@pytest.mark.parametrize("draw", [parameter_traces, z_profile])
def test_an_empty_result_is_rejected(draw):
    with pytest.raises(ValueError, match="to draw"):
        draw(Optimizer([(0, 1)]).result)
