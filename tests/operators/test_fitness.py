import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from speciate import operators


def reference_fitness(X, population, weights=1):
    return [1 / np.sum(weights * cdist(X, c, "sqeuclidean").min(axis=1)) for c in population]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_equals_a_plain_reference_on_any_shape(dtype, tolerance, offset):
    rng = np.random.default_rng(0)
    for _ in range(25):
        n, p, k, d = (int(high ** rng.random()) for high in (3000, 40, 20, 150))
        X = (rng.normal(size=(n, d)) + offset).astype(dtype)
        population = (rng.normal(size=(p, k, d)) + offset).astype(dtype)
        weights = rng.random(n)
        assert_allclose(
            operators.fitness(X, population), reference_fitness(X, population), tolerance
        )
        weighted = operators.fitness(X, population, sample_weight=weights)
        assert_allclose(weighted, reference_fitness(X, population, weights), tolerance)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_float32_values_whose_squares_need_float64(size):
    X, population = np.float32([[1], [4]]) * size, np.float32([[[2]]]) * size
    assert_allclose(operators.fitness(X, population), [0.2 / size**2], rtol=1e-6)


def test_layout_type_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    X, population = rng.integers(99, size=(20_000, 3)), rng.uniform(0, 99, (30, 4, 3))
    expected = operators.fitness(X.astype(float), population, n_threads=1)
    for same in (X, np.asfortranarray(X), X.astype(">f4"), X.tolist()):
        assert_array_equal(operators.fitness(same, population, n_threads=3), expected)


@pytest.mark.filterwarnings("error")
def test_a_perfect_chromosome_has_infinite_fitness_and_is_selected():
    fitness = operators.fitness([[1, 2]], [[[0, 2]], [[1, 2]]])
    assert fitness.tolist() == [1, np.inf]
    assert operators.select(fitness).tolist() == [1]


def test_no_offspring_have_no_fitness():
    none = operators.mutate(np.ones((4, 3, 2)), 0)
    assert operators.fitness(np.ones((5, 2)), none).shape == (0,)


@pytest.mark.parametrize(
    ("X", "population", "weights", "cause"),
    [
        ([[0], [np.nan]], [[[0], [1]]], None, r"X contains NaN at index \[1, 0\]"),
        ([[0], [np.inf]], [[[0]]], [1, 0], "X contains infinity"),
        ([[0]], [[[0], [np.nan]]], None, "population contains NaN"),
        ([[1e200]], [[[0]]], None, "overflows"),
        (np.empty((0, 1)), [[[0]]], None, "empty"),
        ([[0, 1]], [[[0]]], None, r"shape \(chromosomes, centres, 2\)"),
        ([[0]], [[[0]]], [1, 1], "sample_weight has shape"),
        ([[0]], [[[0]]], [-1], "negative"),
    ],
)
def test_invalid_input_raises_a_clear_error(X, population, weights, cause):
    with pytest.raises(ValueError, match=cause):
        operators.fitness(X, population, sample_weight=weights)
