import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from speciate import ClassicGeneticKMeans, complexity
from speciate.clustering import classic
from speciate.clustering.kmeans import progress

X = np.random.default_rng(0).lognormal(size=(100, 2)) * [3, 1e-6]


@pytest.fixture
def study(monkeypatch):
    """A study on a clock that counts a microsecond for each evaluation."""
    now, survive = [0.0], classic.genetic.classic_survive

    def counted(population, *rest):
        now[0] += 1e-6 * len(population)
        return survive(population, *rest)

    monkeypatch.setattr(classic.genetic, "classic_survive", counted)
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    return complexity.population_study(X, rng=0, repeats=2)


def test_the_limit_makes_time_linear_and_saves_most_of_it(study):
    assert (study.limit, study.limited.peak_population) == (62, 62)
    assert study.limited.fit.order == "O(n)"
    assert study.unlimited.fit.degree >= 2
    assert study.unlimited.seconds == pytest.approx(1e-6 * study.unlimited.evaluations)
    assert study.time_saved == pytest.approx(study.evaluations_saved)
    assert study.time_saved > 85


def test_the_runs_are_the_estimators_from_the_same_seed(study):
    sizes = ClassicGeneticKMeans(population_coefficient=None, random_state=0).fit(X).history_
    assert_array_equal(study.unlimited.history["population_size"], sizes["population_size"])
    assert study.population_saved == pytest.approx(100 - 6200 / sizes["population_size"].max())


def test_prints_as_a_table_and_converts_to_json(study):
    peak = next(line for line in str(study).splitlines() if line.startswith("Peak population"))
    saved = f"{study.population_saved:.1f}%"
    assert peak.split()[2:] == [f"{study.unlimited.peak_population:,}", "62", saved]
    assert study.limited.fit.formula in str(study)
    assert len(json.loads(json.dumps(study.to_dict()))["limited"]["history"]["seconds"]) == 1000


def test_a_run_cut_short_is_compared_over_its_own_generations(monkeypatch):
    monkeypatch.setattr(classic, "MAX_POPULATION", 5000)
    with pytest.warns(UserWarning, match="5,000 chromosomes"):
        study = complexity.population_study(X, proportional_offspring=True, repeats=1, rng=0)
    work = study.limited.history["population_size"][: study.unlimited.model.n_iter_].sum()
    assert study.evaluations_saved == pytest.approx(100 - 100 * work / study.unlimited.evaluations)


@pytest.mark.filterwarnings("ignore")
def test_a_run_too_short_to_fit_advises_the_python_argument(monkeypatch):
    monkeypatch.setattr(classic, "MAX_POPULATION", 50)
    with pytest.raises(ValueError, match=r"needs 10 generations\. Reduce population_size\.$"):
        complexity.population_study(
            X, population_coefficient=0.5, crossover_rate=1, mutation_rate=1, rng=0
        )


def test_warnings_about_empty_clusters_are_hidden(recwarn):
    options = {"n_clusters": 40, "max_generations": 10}
    with pytest.warns(ConvergenceWarning):
        ClassicGeneticKMeans(**options, random_state=0).fit(X)
    complexity.population_study(X, **options, rng=0)
    assert not recwarn


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (X[:3], {}, "no search to time"),
        (X, {"max_generations": 3}, "max_generations"),
        (X, {"population_coefficient": None}, "population_coefficient"),
        (X, {"repeats": 0}, "repeats"),
    ],
)
def test_invalid_input_raises_a_clear_error(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        complexity.population_study(data, **options)
