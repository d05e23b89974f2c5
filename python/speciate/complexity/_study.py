"""Nopiah et al.'s experiment: the classic method's run time with and without P_max."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from speciate._population import population_limit
from speciate._validation import Seed, draw_seed, positive_number, whole_number
from speciate.complexity._fit import Fit, fit

if TYPE_CHECKING:
    from speciate.clustering.classic import ClassicGeneticKMeans

MIN_GENERATIONS = 10
# A run this long is not repeated: the disturbances that repeats remove are small beside it.
_LONG_RUN_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Run:
    """One half of a population study.

    Attributes
    ----------
    model : the fitted estimator.
    history : as the model's, but "seconds" adds up each generation's quickest time of all repeats.
    fit : the model of those seconds against the generation.
    """

    model: "ClassicGeneticKMeans"
    history: dict[str, NDArray[Any]] = field(repr=False)
    fit: Fit

    @property
    def peak_population(self) -> int:
        """The size of the largest generation."""
        return int(self.history["population_size"].max())

    @property
    def evaluations(self) -> int:
        """The number of fitness evaluations: the work done, which no clock disturbs."""
        return int(self.history["population_size"].sum())

    @property
    def seconds(self) -> float:
        """The time of all generations."""
        return float(self.history["seconds"][-1])

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain values, ready for JSON."""
        return {
            "generations": self.model.n_iter_,
            "stop_reason": self.model.stop_reason_,
            "peak_population": self.peak_population,
            "evaluations": self.evaluations,
            "seconds": self.seconds,
            "inertia": self.model.inertia_,
            "fit": self.fit.to_dict(),
            "history": {name: values.tolist() for name, values in self.history.items()},
        }


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The `limited` and `unlimited` runs from one seed, and the `limit` P_max. Prints as a table.

    The savings are percentages. They compare the generations that both runs reached.
    """

    limited: Run
    unlimited: Run
    limit: int

    @property
    def population_saved(self) -> float:
        """By how many percent the limit lowers the peak population."""
        return self._saved("population_size", np.max)

    @property
    def evaluations_saved(self) -> float:
        """By how many percent the limit lowers the number of fitness evaluations."""
        return self._saved("population_size", np.sum)

    @property
    def time_saved(self) -> float:
        """By how many percent the limit lowers the run time."""
        return self._saved("seconds", np.max)

    def _saved(self, name: str, total: Any) -> float:
        histories = self.limited.history[name], self.unlimited.history[name]
        shared = min(map(len, histories))
        limited, unlimited = (total(values[:shared]) for values in histories)
        return float(100 * (1 - limited / unlimited))

    def table(self) -> list[list[str]]:
        """Return the comparison as rows of text, the header first."""

        def row(name: str, cell: Any, saved: float | None = None) -> list[str]:
            share = "" if saved is None else f"{saved:.1f}%"
            return [name, cell(self.unlimited), cell(self.limited), share]

        return [
            ["", "No limit", f"P_max = {self.limit:,}", "Saved"],
            row("Generations", lambda run: f"{run.model.n_iter_:,}"),
            row("Peak population", lambda run: f"{run.peak_population:,}", self.population_saved),
            row("Evaluations", lambda run: f"{run.evaluations:,}", self.evaluations_saved),
            row("Seconds", lambda run: f"{run.seconds:.3g}", self.time_saved),
            row("Inertia", lambda run: f"{run.model.inertia_:.6g}"),
            row("Order", lambda run: run.fit.order),
            row("R^2", lambda run: f"{run.fit.r_squared:.4f}"),
        ]

    def remarks(self) -> list[str]:
        """Return sentences on the fitted models, and on how far to trust them."""
        sentences = [
            f"{name}, n generations take {run.fit.formula} seconds."
            for name, run in (("With no limit", self.unlimited), ("With P_max", self.limited))
        ]
        sizes = self.unlimited.history["population_size"]
        if crashes := np.count_nonzero((sizes[:-1] > self.limit) & (2 * sizes[1:] < sizes[:-1])):
            sentences.append(
                f"The unlimited population crashed to under half in {crashes:,} of its "
                "generations, so its order can differ with the seed."
            )
        if not (self.limited.fit.conclusive and self.unlimited.fit.conclusive):
            sentences.append("This run cannot settle the order: try more generations.")
        return sentences

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain values, ready for JSON."""
        return {
            "limit": self.limit,
            "population_saved_percent": self.population_saved,
            "evaluations_saved_percent": self.evaluations_saved,
            "time_saved_percent": self.time_saved,
            "limited": self.limited.to_dict(),
            "unlimited": self.unlimited.to_dict(),
        }

    def __repr__(self) -> str:
        rows = self.table()
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]
        return "\n".join([*map(str.rstrip, lines), "", *self.remarks()])


def population_study(
    X: Any,
    n_clusters: int = 3,
    *,
    population_size: int = 20,
    crossover_rate: float = 0.4,
    mutation_rate: float = 0.1,
    population_coefficient: float = 2.0,
    max_generations: int = 1000,
    scale: str | None = "max",
    proportional_offspring: bool = False,
    repeats: int = 3,
    rng: Seed = None,
    n_threads: int | None = 1,
    verbose: bool = False,
) -> Study:
    """Cluster `X` by the classic method with and without P_max, and fit each run's time.

    The defaults are the paper's settings. Parameters not listed are `ClassicGeneticKMeans`'s.

    Parameters
    ----------
    repeats : how often a run of under two seconds is timed. The seed makes every repeat do the
        same work, so each generation keeps its quickest time.
    rng : the seed of both runs.
    n_threads : one by default. With more, large generations are shared out and small ones are
        not, which bends the curves.
    """
    # Imported only now, so that `fit` and `measure` do not wait for scikit-learn.
    from speciate.clustering.classic import ClassicGeneticKMeans

    coefficient = positive_number("population_coefficient", population_coefficient)
    limit = population_limit(population_size, crossover_rate, mutation_rate, coefficient)
    whole_number("max_generations", max_generations, MIN_GENERATIONS)
    whole_number("repeats", repeats, 1)
    seed = draw_seed("rng", rng)

    def run(coefficient: float | None) -> Run:
        model = ClassicGeneticKMeans(
            n_clusters=n_clusters,
            population_size=population_size,
            crossover_rate=crossover_rate,
            mutation_rate=mutation_rate,
            population_coefficient=coefficient,
            max_generations=max_generations,
            scale=scale,
            random_state=seed,
            n_threads=n_threads,
            proportional_offspring=proportional_offspring,
            verbose=verbose,
        )
        with warnings.catch_warnings():
            # An empty cluster says nothing about run time.
            warnings.filterwarnings("ignore", "only .* centres are nearest|X has only")
            return _time(model, X, repeats)

    return Study(limited=run(coefficient), unlimited=run(None), limit=limit)


def _time(model: "ClassicGeneticKMeans", X: Any, repeats: int) -> Run:
    steps = np.diff(model.fit(X).history_["seconds"], prepend=0)
    if model.stop_reason_ == "exact":
        raise ValueError(
            f"there is nothing to study: the data has no more distinct rows than the "
            f"{model.n_clusters} clusters"
        )
    if model.n_iter_ < MIN_GENERATIONS:
        raise ValueError(
            f"the population outgrew memory after {model.n_iter_} generations, too few to fit: "
            "lower population_size"
        )
    for _ in range(repeats - 1 if steps.sum() < _LONG_RUN_SECONDS else 0):
        with warnings.catch_warnings(action="ignore"):  # The first run has given them.
            steps = np.minimum(steps, np.diff(model.fit(X).history_["seconds"], prepend=0))
    history = model.history_ | {"seconds": steps.cumsum()}
    generations = np.arange(1, len(steps) + 1)
    return Run(model, history, fit(generations, history["seconds"], cumulative=True))
