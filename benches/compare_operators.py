"""The classic method beside PyGAD, and the operators beside SciPy, NumPy and pymoo.

python benches/compare_operators.py [classic] [quality] [fitness] [variation]
"""

import argparse
import statistics
import time
import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine, make_blobs
from tables import row, seconds, table

from speciate import ClassicGeneticKMeans, operators

rng = np.random.default_rng(0)


def with_pygad(X, seed, batch):
    import pygad

    def one(_, genes, index):
        return 1 / cdist(genes.reshape(3, 2), X, "sqeuclidean").min(axis=0).sum()

    def many(_, genes, indices):
        return fitness_by_cdist(X, genes.reshape(-1, 3, 2))

    search = pygad.GA(
        num_generations=1000,
        sol_per_pop=62,
        num_parents_mating=20,
        num_genes=6,
        fitness_func=many if batch else one,
        fitness_batch_size=62 if batch else None,
        init_range_low=X.min(),
        init_range_high=X.max(),
        parent_selection_type="rws",
        crossover_type="two_points",
        mutation_num_genes=1,
        random_seed=seed,
        suppress_warnings=True,
    )
    search.run()
    return 1 / search.best_solution()[1], 62


def with_speciate(X, seed):
    model = ClassicGeneticKMeans(random_state=seed).fit(X)
    return model.inertia_, model.history_["population_size"].max()


def classic():
    X = make_blobs(1000, centers=3, center_box=(2, 12), random_state=0)[0]
    X /= abs(X).max(axis=0)
    searches = {
        "`ClassicGeneticKMeans`": with_speciate,
        "PyGAD, one `cdist` a chromosome": lambda X, seed: with_pygad(X, seed, False),
        "PyGAD, one `cdist` a generation": lambda X, seed: with_pygad(X, seed, True),
    }
    table("1,000 points, 1,000 generations", "Seconds", "Ratio", "Inertia", "Peak population")
    ours = None
    for name, search in searches.items():
        runs = []
        for seed in range(3):
            start = time.perf_counter()
            found = search(X, seed)
            runs.append((time.perf_counter() - start, *found))
        took, inertia, peak = map(statistics.median, zip(*runs, strict=True))
        ours = ours or took
        row(name, f"{took:.3f}", f"{took / ours:.0f}x", f"{inertia:.3f}", str(peak))


def quality():
    blobs = make_blobs(1000, centers=3, center_box=(2, 12), random_state=0)[0]
    table("Data, k=3, 50 seeds", "Best gap", "Median", "Worst", "Runs with an empty cluster")
    for name, X in (("Blobs", blobs), ("Iris", load_iris().data), ("Wine", load_wine().data)):
        best = KMeans(3, n_init=100, random_state=0).fit(X / abs(X).max(axis=0)).inertia_
        with warnings.catch_warnings(action="ignore"):
            models = [ClassicGeneticKMeans(random_state=seed).fit(X) for seed in range(50)]
        gaps = np.percentile([model.inertia_ / best - 1 for model in models], [0, 50, 100])
        empty = sum(len(set(model.labels_)) < 3 for model in models)
        row(f"{name}, {len(X):,} x {X.shape[1]}", *(f"{gap:.1%}" for gap in gaps), str(empty))


def fitness_by_cdist(X, population):
    squares = cdist(population.reshape(-1, X.shape[1]), X, "sqeuclidean")
    return 1 / squares.reshape(len(population), -1, len(X)).min(axis=1).sum(axis=1)


def fitness_by_cdist_loop(X, population):
    return 1 / np.array([cdist(c, X, "sqeuclidean").min(axis=0).sum() for c in population])


def fitness_by_product(X, population):
    centres = population.reshape(-1, X.shape[1])
    partial = (-2 * centres) @ X.T
    partial += np.einsum("ij,ij->i", centres, centres)[:, None]
    nearest = partial.reshape(len(population), -1, len(X)).min(axis=1)
    return 1 / (nearest.sum(axis=1) + np.vdot(X, X))


def fitness():
    table("Rows, columns, k", "Type", "Ours (ms)", "`cdist` (ms)", "Product (ms)", "Ratio")
    for d in (2, 16, 128):
        for n, k, dtype in ((1000, 3, "f8"), (10_000, 10, "f8"), (10_000, 10, "f4")):
            X, population = rng.random((n, d), dtype), rng.random((62, k, d), dtype)
            ours = operators.fitness(X, population)
            np.testing.assert_allclose(ours, fitness_by_cdist(X, population), rtol=1e-5)
            forms = operators.fitness, fitness_by_cdist, fitness_by_cdist_loop, fitness_by_product
            own, whole, loop, product = (
                1e3 * seconds(lambda form=form, X=X, p=population: form(X, p)) for form in forms
            )
            times = (f"{ms:.3g}" for ms in (own, min(whole, loop), product))
            row(f"{n:,}, {d}, {k}", X.dtype.name, *times, f"{min(whole, loop, product) / own:.1f}x")


def variation_pairs(p, d):
    """Each operator with vectorised NumPy that does the same, or pymoo's function for it."""
    from pymoo.operators.crossover.sbx import cross_sbx
    from pymoo.operators.mutation.pm import mut_pm

    population, values, box = rng.random((p, d)), rng.random(p), (np.zeros(d), np.ones(d))

    def tournament():
        a, b = rng.integers(p, size=(2, p))
        return np.where(values[a] > values[b], a, b)

    def rank():
        chances = np.arange(1, p + 1) / (p * (p + 1) / 2)
        return rng.choice(np.argsort(values), p, p=chances)

    def crossover():
        a, b = population[rng.integers(p, size=(2, p // 5))]
        start, end = np.sort(rng.integers(d, size=(2, p // 5, 1)), axis=0)
        swap = (np.arange(d) >= start) & (np.arange(d) <= end)
        return np.concatenate([np.where(swap, b, a), np.where(swap, a, b)])

    def mutate():
        m = p // 10
        mutants = population[rng.integers(p, size=m)]
        steps = (rng.random(m) + rng.random(m)) * (2 * rng.integers(2, size=m) - 1)
        mutants[np.arange(m), rng.integers(d, size=m)] *= 1 + steps
        return mutants

    eta, half = np.full((p // 2, 1), 15.0), np.full((p // 2, 1), 0.5)
    return {
        "`select`, roulette (NumPy)": (
            lambda: operators.select(values, rng=rng),
            lambda: np.flatnonzero(values > rng.random() * values.max()),
        ),
        "`select`, tournament (NumPy)": (
            lambda: operators.select(values, "tournament", rng=rng),
            tournament,
        ),
        "`select`, rank (NumPy)": (lambda: operators.select(values, "rank", rng=rng), rank),
        "`crossover` (NumPy)": (lambda: operators.crossover(population, 0.4, rng=rng), crossover),
        "`mutate` (NumPy)": (lambda: operators.mutate(population, 0.1, rng=rng), mutate),
        "`simulated_binary_crossover` (pymoo)": (
            lambda: operators.simulated_binary_crossover(population, (0, 1), 1, rng=rng),
            lambda: cross_sbx(
                population.reshape(2, -1, d), *box, eta, half, half, random_state=rng
            ),
        ),
        "`polynomial_mutation` (pymoo)": (
            lambda: operators.polynomial_mutation(population, (0, 1), rng=rng),
            lambda: mut_pm(
                population, *box, np.full(p, 20.0), np.full(p, 1 / d), False, random_state=rng
            ),
        ),
    }


def variation():
    shapes = (62, 6), (1000, 30), (100_000, 30)
    table("Operator (peer)", *(f"{p:,} x {d}" for p, d in shapes))
    columns = [variation_pairs(*shape) for shape in shapes]
    for name in columns[0]:
        times = [tuple(map(seconds, column[name])) for column in columns]
        row(name, *(f"{ours * 1e6:,.0f} µs, {peer / ours:.1f}x" for ours, peer in times))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classic, quality, fitness, variation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all")
    for name in parser.parse_args().parts or parts:
        parts[name]()
