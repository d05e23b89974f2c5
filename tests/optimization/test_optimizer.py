"""The ask/tell contract, which holds whatever the objective does."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeResult

from speciate import Categorical, Integer, Optimizer, Real, population_limit, schedules
from speciate._messages import command_spelling
from speciate.optimization.optimizer import Trial

BOX = [(-5, 5)] * 3


def sphere(x):
    return float(np.sum((x - 1) ** 2))


def rugged(x):
    return float(np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * (x - 0.3))))


def run(optimizer, objective, budget, batch=1):
    while optimizer.nfev < budget and (trials := optimizer.ask(batch)):
        for trial in trials:
            optimizer.tell(trial, objective(trial.x))
    return optimizer.result


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    method=st.sampled_from(["adaptive", "adaptive", "similarity"]),
    size=st.sampled_from([1e-300, 1.0, 1e300]),
    failures=st.sampled_from([0, 0.3, 0.9]),
    outputs=st.sampled_from([1, 3]),
    is_repeatable=st.booleans(),
)
def test_any_results_in_any_order_give_new_feasible_points(
    seed, method, size, failures, outputs, is_repeatable
):
    rng = np.random.default_rng(seed)
    bounds = {"a": Real(1e-3, 1, log=True), "n": Integer(0, 4), "c": Categorical(["x", "y", "z"])}
    optimizer = Optimizer(bounds, method=method, rng=seed, constraints=lambda x: x["n"] != 2)
    asked, waiting, values = [], [], {}
    may_repeat = method == "adaptive"  # It evaluates a point again to test for noise.
    for _ in range(50):
        trials = optimizer.ask(int(rng.integers(4)))
        for trial in trials:
            assert may_repeat or tuple(trial.x.values()) not in asked
            asked.append(tuple(trial.x.values()))
        waiting += trials
        rng.shuffle(waiting)
        for _ in range(min(len(waiting), 2)):
            trial = waiting.pop()
            point = tuple(trial.x.values())
            if is_repeatable and point in values:
                may_repeat = False
            else:
                value = size * rng.integers(-2, 3, outputs) * rng.random()
                values[point] = math.nan if rng.random() < failures else value
            optimizer.tell(trial, values[point])
    if is_repeatable:
        assert len(asked) - len(set(asked)) <= 5  # Only while the first repeat is pending.
        assert "noisy" not in optimizer.result.message
    assert all(1e-3 <= a <= 1 and n in (0, 1, 3, 4) and c in "xyz" for a, n, c in asked)
    assert {trial.id for trial in optimizer.pending} == {trial.id for trial in waiting}
    assert optimizer.result.nfev == len(asked) - len(waiting)


def test_the_path_depends_on_the_seed_alone():
    def path(look=False, **options):
        optimizer = Optimizer(BOX, **options)
        for _ in range(10):
            run(optimizer, rugged, optimizer.nfev + 30, batch=3) if look else None
        return run(optimizer, rugged, 300, batch=3).history["x"]

    assert np.array_equal(path(rng=1), path(rng=1, max_evals=300, look=True))
    assert not np.array_equal(path(rng=1), path(rng=2))


def test_the_result_is_what_the_best_point_returned():
    result = run(Optimizer(BOX, rng=0), lambda x: math.nan if x[0] > 1.5 else rugged(x), 600)
    history = result.history
    assert isinstance(result, OptimizeResult)
    assert result.fun == rugged(result.x) == np.nanmin(history["value"]) == history["best"][-1]
    assert result.nfail == (history["x"][:, 0] > 1.5).sum() > 0
    assert [failure is not None for failure in history["failure"]] == list(history["x"][:, 0] > 1.5)
    assert len(history["z"]) == len(history["saved"]) == result.nit
    assert history["evaluations"].sum() <= result.nfev
    assert history["saved"].sum() > 0


def test_x0_comes_first_and_exactly():
    x0 = [0.1, -4.9, 1 / 3]
    assert Optimizer(BOX, x0=x0).ask(3)[0].x.tolist() == x0


def test_changing_a_trial_changes_nothing():
    optimizer = Optimizer(BOX, x0=[1, 2, 3])
    (trial,) = optimizer.ask()
    trial.x[:] = 99
    optimizer.tell(trial, 1.0)
    assert optimizer.result.x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("bounds", "size"), [([Integer(1, 4), Integer(0, 5)], 24), ([(2, 2)], 1), ([Integer(0, 1)], 2)]
)
def test_a_finite_space_is_visited_once(bounds, size):
    result = run(Optimizer(bounds, rng=0), sphere, 100, batch=3)
    assert result.nfev == len(np.unique(result.history["x"], axis=0)) == size
    assert result.stop_reason == "exhausted"


def test_generations_obey_their_limits():
    z = schedules.linear(4, 1)
    optimizer = Optimizer([(-5, 5)] * 2, rng=0, z=z, population_size=8, max_generations=900)
    result = run(optimizer, rugged, 10_000)
    history = result.history
    assert (result.nit, result.stop_reason, optimizer.ask()) == (900, "max_generations", [])
    assert history["population_size"].max() == population_limit(8)
    assert history["z"][[0, -1]] == pytest.approx([4, 1], abs=0.02)
    optimizer.plan(max_generations=901)
    assert optimizer.ask()


def test_failed_points_are_retried_only_on_request():
    optimizer = Optimizer(BOX, rng=0)
    first, second = optimizer.ask(2)
    optimizer.tell(first, None, failure="timed out")
    optimizer.tell(second.id, 5.0)
    assert optimizer.retry_failed() == 1
    (again,) = optimizer.ask()
    assert np.array_equal(again.x, first.x)
    optimizer.tell(again, 1.0)
    assert optimizer.retry_failed() == 0
    assert optimizer.result.history["failure"] == ["timed out", None, None]


def test_without_a_success_the_result_says_so():
    result = run(Optimizer(BOX, rng=0), lambda x: math.inf, 20)
    assert (result.success, result.x, result.nfail) == (False, None, 20)
    assert "No evaluation has succeeded" in result.message


def test_an_added_point_that_violates_a_constraint_is_never_the_result():
    optimizer = Optimizer(BOX, rng=0, constraints=lambda x: x[0] <= 0)
    optimizer.add([1, 1, 1], 0.0)
    assert run(optimizer, sphere, 20).x[0] <= 0


def test_a_rejected_result_leaves_the_trial_pending():
    optimizer = Optimizer(BOX, rng=0)
    first, second = optimizer.ask(2)
    optimizer.tell(first, [1.0, 2.0])
    for wrong, cause in [
        ([1, 2, 3], "changed from 2 to 3"),
        ("1.0", "a real number"),
        (1j, "a real number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            optimizer.tell(second, wrong)
    optimizer.tell(second, [0.0, 1.0])
    assert optimizer.result.cost == 0.5
    with pytest.raises(ValueError, match="already has a result"):
        optimizer.tell(second, [0.0, 1.0])


def test_an_error_in_a_constraint_reaches_the_caller_and_loses_no_trial():
    broken = False

    def constraint(x):
        return 1 / 0 if broken else 1.0

    optimizer = Optimizer(BOX, x0=[0, 0, 0], rng=0, constraints=constraint)
    run(optimizer, sphere, 10)
    broken = True
    with pytest.raises(ZeroDivisionError):
        optimizer.ask()
    broken = False
    assert run(optimizer, sphere, 50).fun < 1e-8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "cma"}, "method must be one of"),
        ({"confidence": 95}, "probability such as 0.95"),
        ({"tol": -1}, "tol must be"),
        ({"z": -1}, "z must be"),
        ({"population_size": 1}, "population_size"),
        ({"max_evals": 10**7}, "max_evals"),
        ({"keep": "nearer"}, "only to method='similarity'"),
        ({"x0": [0, 0]}, "must have 3 values"),
        ({"x0": [0, 0, 0], "constraints": lambda x: x[0] - 1}, "x0 violates a constraint"),
        ({"constraints": LinearConstraint([1, 1, 1], 1, 1)}, "equality"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "2 columns for 3"),
        ({"constraints": NonlinearConstraint(np.sum, 20, 30)}, "No point was found"),
        ({"constraints": lambda x: None}, "must return True, False or numbers"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        Optimizer(BOX, **options).ask()


@pytest.mark.parametrize(
    ("options", "template"),
    [
        ({"x0": [0, 0]}, "^{} must have 3 values"),
        ({"x0": [0, 0, 0], "constraints": lambda x: x[0] - 1}, "^{} violates a constraint"),
        ({"constraints": NonlinearConstraint(np.sum, 20, 30)}, "give a feasible point as {}"),
    ],
)
def test_the_start_point_is_x0_in_python_and_start_in_a_problem_file(options, template):
    with pytest.raises(ValueError, match=template.format("x0")):
        Optimizer(BOX, **options).ask()
    with command_spelling({}), pytest.raises(ValueError, match=template.format("start")):
        Optimizer(BOX, **options).ask()


def test_a_trial_of_another_optimizer_is_rejected():
    ours, other = Optimizer(BOX, x0=[1, 2, 3]), Optimizer(BOX, x0=[3, 2, 1])
    (mine,), (foreign,) = ours.ask(), other.ask()
    for wrong in (foreign, Trial(0, foreign.x)):
        with pytest.raises(ValueError, match="not the point that this optimizer asked for"):
            ours.tell(wrong, 1.0)
    ours.tell(Trial(0, mine.x), 2.0)
    assert ours.result.fun == 2


@pytest.mark.parametrize("method", ["adaptive", "similarity"])
@pytest.mark.parametrize("objective", [rugged, lambda x: x - 1 if x[0] < 3 else math.nan])
def test_a_pickled_optimizer_continues_as_the_original(method, objective):
    options = {"constraints": lambda x: x[1] < 4, "z": schedules.linear(3, 1), "tol": 1e-300}
    original = Optimizer(BOX, method=method, x0=[4, 0, 0], **options, rng=np.random.default_rng(0))
    original.plan(max_evals=80)
    original.add([1.5, 2, 2], objective(np.array([1.5, 2, 2])))
    run(original, objective, 25, batch=3)
    original.retry_failed()
    out = original.ask(2)
    twin = copy.deepcopy(pickle.loads(pickle.dumps(original)))
    for optimizer in (original, twin):
        for trial in pickle.loads(pickle.dumps(out)):
            optimizer.tell(trial, objective(trial.x))
    np.testing.assert_equal(run(twin, objective, 70).history, run(original, objective, 70).history)


def test_a_pickle_from_a_search_that_took_another_path_loses_nothing():
    original = Optimizer(BOX, method="plain", rng=0)
    run(original, sphere, 10)
    (out,), state = original.ask(), original.__getstate__()
    state["options"] = Optimizer(BOX, method="plain", rng=1).__getstate__()["options"]
    (twin := Optimizer.__new__(Optimizer)).__setstate__(state)
    twin = copy.copy(twin)
    twin.tell(out, 0.0)
    points = run(twin, sphere, 30).history["x"]
    assert points[:11].tolist() == [*original.result.history["x"].tolist(), out.x.tolist()]
    assert len(np.unique(points, axis=0)) == 30


def test_threads_share_an_optimizer():
    optimizer = Optimizer(BOX, rng=0)

    def work(_):
        (trial,) = optimizer.ask()
        optimizer.tell(trial, rugged(trial.x))
        return trial.id if optimizer.result.nfev else None

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(work, range(120))) == list(range(120))
    assert len(np.unique(optimizer.result.history["x"], axis=0)) == 120
