import numpy as np
import pytest

from speciate import minimize, operators


@pytest.mark.parametrize("shape", [(50, 5), (2_000, 10)], ids=str)
@pytest.mark.parametrize("name", ["radius", "angle", "sub_objective", "threshold", "drop_out"])
def test_operator(benchmark, name, shape):
    population = np.random.default_rng(0).random(shape)
    benchmark(getattr(operators, name), population, population.mean(axis=0))


@pytest.mark.parametrize("method", ["plain", "similarity"])
def test_search(benchmark, method):
    result = benchmark(minimize, lambda x: x @ x, [(-5, 5)] * 5, 1_000, method, rng=0)
    assert result.nfev == 1_000
