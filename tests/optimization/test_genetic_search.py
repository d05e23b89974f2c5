import numpy as np
import pytest

from speciate import Optimizer, minimize, schedules

BOX = [(-5, 5)] * 3


def bowl(x):
    return float(np.sum((x - 1) ** 2)) - 100


def run(method="similarity", bounds=BOX, fun=bowl, generations=15, **options):
    sizes = {"population_size": 30, "max_generations": generations}
    return minimize(fun, bounds, 10_000, method, rng=0, **sizes | options)


@pytest.mark.parametrize("x0", [None, [0.1, 0.2, 0.3]])
def test_plain_evaluates_every_candidate_and_converges(x0):
    result = run("plain", generations=30, x0=x0)
    assert (result.nfev, result.nit, result.stop_reason) == (900, 30, "max_generations")
    assert not result.history["saved"].any()
    assert result.fun < -99.99


def test_similarity_saves_evaluations_and_refills_the_population():
    result = run(z=1.96)
    history = result.history
    assert history["population_size"].tolist() == [30] * 15
    assert history["evaluations"].sum() == result.nfev == 450 - history["saved"].sum()
    assert run(z=20).nfev < result.nfev < run(z=0.1).nfev
    assert result.fun == bowl(result.x) < -99.5


def test_without_confidence_nothing_is_dropped_from_a_random_generation():
    assert run(z=0, generations=1).history["x"].tolist() == (
        run("plain", generations=1).history["x"].tolist()
    )


def test_z_follows_its_schedule():
    assert run(z=schedules.linear(3, 0), generations=3).history["z"] == pytest.approx([3, 2, 1])


@pytest.mark.parametrize("keep", ["farther", "nearer"])
def test_keep_share_is_met(keep):
    history = run(keep_share=0.5, keep=keep, generations=5).history
    assert history["evaluations"].tolist() == [15] * 5
    assert len(set(history["z"])) == 5


def test_keep_decides_which_of_a_pair_is_evaluated():
    far, near = (run(keep=keep, generations=1).history["x"] for keep in ("farther", "nearer"))
    assert np.linalg.norm(far, axis=1).mean() > np.linalg.norm(near, axis=1).mean()


def test_only_the_printed_rule_depends_on_the_box_and_collapses():
    def moved(**options):
        return run(bounds=[(950, 1050)] * 3, fun=lambda x: bowl((x - 1000) / 10), **options)

    assert moved().history["evaluations"].tolist() == run().history["evaluations"].tolist()
    printed = run(as_printed=True).history
    assert printed["population_size"][1:].tolist() == printed["evaluations"][:-1].tolist()
    assert printed["population_size"][-1] < 10
    assert moved(as_printed=True).history["evaluations"][0] != printed["evaluations"][0]


def test_a_warm_start_replaces_the_random_generation():
    optimizer = Optimizer(BOX, method="plain", population_size=10, rng=0)
    for x in np.random.default_rng(0).uniform(3, 3.1, (10, 3)):
        optimizer.add(x, bowl(x))
    assert np.median([trial.x for trial in optimizer.ask(10)]) == pytest.approx(3.05, abs=0.1)


def test_constraints_and_fixed_parameters_hold():
    result = run(constraints=lambda x: x[0] > 2, bounds=[(-5, 5), (0, 0)])
    assert (result.history["x"][:, 0] > 2).all()
    assert result.x == pytest.approx([2, 0], abs=0.1)
    assert run(bounds=[(1, 1)]).nfev == 1


@pytest.mark.parametrize(
    "options",
    [{"keep": "both"}, {"keep_share": 0}, {"keep_share": 0.5, "z": 2}, {"z": lambda done: -1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        run(**options)
