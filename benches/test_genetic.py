import numpy as np
import pytest

from speciate import ClassicGeneticKMeans, operators

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=3)
rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [2, 16, 128])
def test_fitness(benchmark, d, dtype):
    X, population = rng.random((10_000, d), dtype), rng.random((62, 10, d), dtype)
    assert benchmark(operators.fitness, X, population).shape == (62,)


@pytest.mark.parametrize("size", [62, 100_000])
@pytest.mark.parametrize("method", ["roulette", "tournament", "rank"])
def test_select(benchmark, method, size):
    assert benchmark(operators.select, rng.random(size), method, rng=0).max() < size


@pytest.mark.parametrize("shape", [(62, 6), (20_000, 32)], ids=str)
@pytest.mark.parametrize(
    ("operator", "argument"),
    [
        (operators.crossover, 0.4),
        (operators.mutate, 0.1),
        (operators.simulated_binary_crossover, (0, 1)),
        (operators.polynomial_mutation, (0, 1)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_variation(benchmark, operator, argument, shape):
    assert benchmark(operator, rng.random(shape), argument, rng=0).shape[1] == shape[1]


@pytest.mark.parametrize("n_rows", [1_000, 10_000])
def test_classic(benchmark, n_rows):
    model = benchmark(ClassicGeneticKMeans(random_state=0).fit, rng.random((n_rows, 2)))
    assert model.history_["population_size"].max() == 62
