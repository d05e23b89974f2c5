import numpy as np
import pytest

from speciate import complexity

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=3)


@pytest.mark.parametrize("steps", [1_000, 1_000_000])
def test_fit(benchmark, steps):
    n = np.arange(1.0, steps + 1)
    seconds = np.cumsum(1e-9 * n * np.random.default_rng(0).lognormal(0, 0.3, steps))
    assert benchmark(complexity.fit, n, seconds).degree == 2


def test_population_study(benchmark):
    X = np.random.default_rng(0).random((300, 2))
    assert benchmark(complexity.population_study, X, repeats=1, rng=0).limit == 62
