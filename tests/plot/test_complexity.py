import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from speciate import complexity
from speciate.plot.complexity import population, run_time


def test_a_study_is_drawn_with_the_unlimited_run_on_the_left():
    X = np.random.default_rng(0).random((30, 2))
    study = complexity.population_study(X, max_generations=100, rng=0)
    panels = zip(population(study).axes, run_time(study).axes, strict=True)
    for (sizes, times), run in zip(panels, (study.unlimited, study.limited), strict=True):
        assert_array_equal(sizes.lines[0].get_ydata(), run.history["population_size"])
        assert_array_equal(times.lines[0].get_ydata(), run.history["seconds"])
        assert run.fit.order in times.lines[1].get_label()


def test_many_timings_are_thinned_without_losing_a_spike():
    n = np.arange(1, 100_001)
    seconds = 1e-3 * n + 500 * (n == 31_415)
    (axes,) = run_time(complexity.fit(n, seconds, cumulative=False)).axes
    measured, model = axes.lines
    assert len(measured.get_xdata()) <= 4000
    assert measured.get_ydata().max() == seconds.max()
    assert_allclose(model.get_ydata(), 1e-3 * model.get_xdata(), rtol=0.01)


def test_other_results_are_rejected():
    with pytest.raises(TypeError, match="but got list"):
        run_time([1, 2])
