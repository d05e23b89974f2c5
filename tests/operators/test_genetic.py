import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from speciate import operators

BOX = (-1.0, 3.0)
VARIATIONS = {
    "crossover": lambda p, **kw: operators.crossover(p, 1, **kw),
    "mutate": lambda p, **kw: operators.mutate(p, 1, **kw),
    "simulated_binary": lambda p, **kw: operators.simulated_binary_crossover(p, BOX, **kw),
    "polynomial": lambda p, **kw: operators.polynomial_mutation(p, BOX, **kw),
}
for_all_variations = pytest.mark.parametrize("vary", VARIATIONS.values(), ids=VARIATIONS)


def frequencies(indices, n):
    return np.bincount(indices, minlength=n) / len(indices)


def test_roulette_survival_probability_is_fitness_over_the_maximum():
    fitness, rng = np.array([2.0, 8.0, 0.0, 4.0, 6.0]), np.random.default_rng(0)
    kept = np.concatenate([operators.select(fitness, rng=rng) for _ in range(4000)])
    assert_allclose(np.bincount(kept) / 4000, fitness / 8, atol=0.025)
    assert np.count_nonzero(kept == 1) == 4000


@pytest.mark.parametrize(
    ("fitness", "kept"), [([0, -0.0, 0], [0, 1, 2]), ([1, np.inf, 9, np.inf], [1, 3]), ([5], [0])]
)
def test_roulette_at_zero_and_infinite_fitness(fitness, kept):
    assert operators.select(fitness, rng=0).tolist() == kept


@pytest.mark.parametrize("entrants", [1, 2, 5])
def test_tournament_follows_the_order_statistic(entrants):
    chosen = operators.select(
        [-np.inf, -7, -1, 0, 3], "tournament", size=200_000, tournament_size=entrants, rng=0
    )
    assert_allclose(frequencies(chosen, 5), np.diff(np.linspace(0, 1, 6) ** entrants), atol=0.004)


def test_rank_is_proportional_to_the_mean_rank():
    fitness = [3, -50, 3, 1e9, -2, 3]
    chosen = operators.select(fitness, "rank", size=400_000, rng=0)
    assert_allclose(frequencies(chosen, 6), stats.rankdata(fitness) / 21, atol=0.003)


@pytest.mark.parametrize("method", ["tournament", "rank"])
def test_selection_is_the_same_on_any_number_of_threads(method):
    fitness = np.random.default_rng(0).normal(size=100_000)
    one, three = (operators.select(fitness, method, rng=1, n_threads=n) for n in (1, 3))
    assert one.dtype == np.intp
    assert_array_equal(one, three)


def test_crossover_swaps_one_inclusive_segment_between_two_parents():
    population = np.arange(3000.0 * 6).reshape(-1, 3, 2)
    children = operators.crossover(population, 1, rng=0).reshape(-1, 2, 6).astype(int)
    assert (children % 6 == np.arange(6)).all()
    cut_points = set()
    for first, second in children // 6:
        assert (first != second).all()
        assert len({*first, *second}) == 2
        cut_points.add(tuple(np.flatnonzero(np.diff(first)).tolist()))
    # Every way to cut six genes in at most two places, and no other.
    assert cut_points == {
        (),
        *((a,) for a in range(5)),
        *((a, b) for b in range(5) for a in range(b)),
    }


@pytest.mark.parametrize("operator", [operators.crossover, operators.mutate])
@pytest.mark.parametrize(
    ("size", "rate", "count"), [(20, 0.4, 8), (28, 0.1, 3), (100, 0.07, 7), (9, 0, 0), (1, 1, 1)]
)
def test_offspring_counts_round_up(operator, size, rate, count):
    offspring = operator(np.ones((size, 3, 2), np.float32), rate, rng=0)
    assert (offspring.shape, offspring.dtype) == ((count, 3, 2), np.float32)


def test_mutation_changes_one_gene_by_equation_3():
    parent = np.array([2.0, -5.0, 0.1])
    change = operators.mutate(np.tile(parent, (5000, 1)), 1, rng=0) / parent - 1
    assert (np.count_nonzero(change, axis=1) == 1).all()
    steps = change.sum(axis=1)
    assert stats.kstest(abs(steps), stats.triang(0.5, scale=2).cdf).pvalue > 0.001
    assert np.mean(steps > 0) == pytest.approx(0.5, abs=0.03)


def test_mutation_moves_a_gene_at_zero_on_that_genes_scale():
    assert (operators.mutate(np.zeros((50, 1)), 1, rng=0) != 0).all()
    population = np.zeros((200, 1))
    population[0] = 1e-6
    assert 1e-6 < abs(operators.mutate(population, 1, rng=0)).max() <= 3e-6


def test_simulated_binary_spread_has_the_published_distribution():
    parents = np.tile([[0.4], [0.6]], (5000, 1))
    pairs = operators.simulated_binary_crossover(parents, (-1e6, 1e6), 1, eta=2, rng=0)
    pairs = pairs.reshape(-1, 2)
    assert_allclose(pairs.mean(axis=1), 0.5)
    spread = np.ptp(pairs, axis=1) / 0.2
    assert stats.kstest(spread, lambda b: np.where(b < 1, b**3 / 2, 1 - b**-3 / 2)).pvalue > 0.001


def test_polynomial_steps_have_the_published_distribution_truncated_at_the_bound():
    moved = operators.polynomial_mutation(np.full((8000, 1), 0.1), (0, 1), eta=3, rng=0)
    down = 0.1 - moved[moved < 0.1]
    assert len(down) == pytest.approx(4000, abs=200)
    assert stats.kstest(down, lambda s: (1 - (1 - s) ** 4) / (1 - 0.9**4)).pvalue > 0.001


@pytest.mark.parametrize(
    "operator", [operators.simulated_binary_crossover, operators.polynomial_mutation]
)
def test_bounded_operators_stay_inside_without_piling_up_on_the_edge(operator):
    bounds = np.array([(0, 1), (-1e9, -1e8), (5, 5)])
    population = np.random.default_rng(0).uniform(*bounds.T, size=(2001, 3))
    children = operator(population, bounds, 1, eta=0, rng=0)
    assert ((children[:, :2] > bounds[:2, 0]) & (children[:, :2] < bounds[:2, 1])).all()
    assert (children[:, 2] == 5).all()
    assert np.mean(children[:, :2] != population[:, :2]) > 0.45
    assert_array_equal(operator(population, bounds, 0, rng=0), population)


@for_all_variations
def test_result_depends_on_the_seed_alone_and_the_input_is_kept(vary):
    population = np.random.default_rng(0).uniform(*BOX, size=(30_000, 4))
    original = population.copy()
    expected = vary(population, rng=1, n_threads=1)
    assert_array_equal(population, original)
    assert not np.array_equal(vary(population, rng=2), expected)
    for layout in (np.asfortranarray(population), population.astype(">f8")):
        layout.flags.writeable = False
        assert_array_equal(vary(layout, rng=1, n_threads=3), expected)


@for_all_variations
@pytest.mark.parametrize(
    ("population", "cause"),
    [
        ([], "shape"),
        ([1, 2], "shape"),
        ([[1, np.nan]], r"NaN at index \[0, 1\]"),
        ([["a"]], "real"),
    ],
)
def test_invalid_populations_raise_a_clear_error(vary, population, cause):
    with pytest.raises(ValueError, match=cause):
        vary(population)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: operators.select([1, -1]), "but got -1"),
        (lambda: operators.select([1, np.nan]), "NaN"),
        (lambda: operators.select([1, np.nan], "rank"), "NaN at index 1"),
        (lambda: operators.select([]), "empty"),
        (lambda: operators.select([1], "best"), "method"),
        (lambda: operators.select([1], size=3), "size"),
        (lambda: operators.select([1], "rank", size=10**12), "size"),
        (lambda: operators.crossover([[1]], 1.5), "rate"),
        (lambda: operators.mutate([[1]], rng=-1), "rng"),
        (lambda: operators.mutate([[1]], n_threads=0), "n_threads"),
        (lambda: operators.polynomial_mutation([[2]], (0, 1)), "outside its bounds"),
        (lambda: operators.polynomial_mutation([[0]], (1, 0)), "low <= high"),
        (lambda: operators.polynomial_mutation([[0]], (0, np.inf)), "finite"),
        (lambda: operators.polynomial_mutation([[0]], [(0, 1)] * 2), "shape"),
    ],
)
def test_invalid_arguments_raise_a_clear_error(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("size", [1, 63, 64, 200])
def test_roulette_keeps_all_above_one_threshold(size):
    fitness = np.random.default_rng(size).random(size)
    for seed in range(9):
        kept = operators.select(fitness, rng=seed)
        np.testing.assert_array_equal(kept, np.flatnonzero(fitness >= fitness[kept].min()))


@pytest.mark.parametrize("operator", [operators.mutate, operators.crossover])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_no_child_of_a_large_population_inherits_nan_or_infinity(operator, bad):
    with pytest.raises(ValueError, match="population contains"):
        operator(np.tile([[1.0], [bad]], (60_000, 1)), rng=0)
