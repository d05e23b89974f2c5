"""Nopiah et al.'s experiment: the classic method's run time with and without a population limit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, option_name
from speciate._population import population_limit
from speciate._validation import Seed, check_integer, check_positive, draw_seed
from speciate.complexity._fit import Fit, fit

if TYPE_CHECKING:
    from speciate.clustering.classic import ClassicGeneticKMeans

_MIN_GENERATIONS = 10


@dataclass(frozen=True, eq=False)
class Run:
    """One run of a population study: either with the population limit or without it.

    Attributes
    ----------
    model : the fitted estimator.
    history : the estimator's `history_`, except that "seconds" is the cumulative sum of each
        generation's shortest time over all repeats.
    fit : the model of that cumulative time as a function of the generation number.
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
        """The number of fitness evaluations, which measures the work without timing noise."""
        return int(self.history["population_size"].sum())

    @property
    def seconds(self) -> float:
        """The total time of all generations."""
        return float(self.history["seconds"][-1])

    def to_dict(self) -> dict[str, Any]:
        """Return the results as a dictionary that can be written as JSON."""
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
    """The `limited` and `unlimited` runs from the same seed, and the population `limit` P_max.

    It prints as a table. The savings compare only the generations that both runs reached.
    """

    limited: Run
    unlimited: Run
    limit: int

    @property
    def population_saved(self) -> float:
        """The percentage by which the limit reduces the peak population."""
        return self._percent_saved("population_size", np.max)

    @property
    def evaluations_saved(self) -> float:
        """The percentage by which the limit reduces the number of fitness evaluations."""
        return self._percent_saved("population_size", np.sum)

    @property
    def time_saved(self) -> float:
        """The percentage by which the limit reduces the run time."""
        return self._percent_saved("seconds", np.max)

    def _percent_saved(self, key: str, aggregate: Callable[[NDArray[Any]], float]) -> float:
        limited, unlimited = self.limited.history[key], self.unlimited.history[key]
        n_common = min(len(limited), len(unlimited))
        return float(100 * (1 - aggregate(limited[:n_common]) / aggregate(unlimited[:n_common])))

    def table(self) -> list[list[str]]:
        """Return the comparison of the two runs as rows of text. The first row is the header."""

        def row(label: str, cell: Callable[[Run], str], saved: float | None = None) -> list[str]:
            percentage = "" if saved is None else f"{saved:.1f}%"
            return [label, cell(self.unlimited), cell(self.limited), percentage]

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
        """Return sentences that give the fitted models and any reasons to doubt them."""
        sentences = [
            f"With no population limit, n generations take {self.unlimited.fit.formula} seconds.",
            f"With the population limit, n generations take {self.limited.fit.formula} seconds.",
        ]
        sizes = self.unlimited.history["population_size"]
        # Count the generations in which a population above P_max (`limit`) fell by more than half.
        n_collapses = np.count_nonzero((sizes[:-1] > self.limit) & (2 * sizes[1:] < sizes[:-1]))
        if n_collapses:
            sentences.append(
                f"With no population limit, the population fell by over half in {n_collapses:,} of "
                "the generations, so the run time's order of growth may depend on the seed."
            )
        if not (self.limited.fit.conclusive and self.unlimited.fit.conclusive):
            sentences.append("The run time's order of growth is unclear. Try more generations.")
        return sentences

    def to_dict(self) -> dict[str, Any]:
        """Return the results as a dictionary that can be written as JSON."""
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
        label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip()
            for label, *cells in rows
        ]
        return "\n".join([*lines, "", *self.remarks()])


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
    """Cluster `X` with and without the population limit P_max, and fit a model to each run's time.

    The defaults are the settings of Nopiah et al. See `ClassicGeneticKMeans` for other parameters.

    Parameters
    ----------
    repeats : how many times to time a run that takes less than two seconds. Every repeat does the
        same work, and the shortest time of each generation is kept.
    rng : the seed of both runs.
    n_threads : one by default. With more threads, only large generations run in parallel, which
        distorts the timings.
    """
    # This import is late so that `fit` and `measure` do not need to load scikit-learn.
    from speciate.clustering.classic import ClassicGeneticKMeans

    coefficient = check_positive("population_coefficient", population_coefficient)
    limit = population_limit(population_size, crossover_rate, mutation_rate, coefficient)
    check_integer("max_generations", max_generations, _MIN_GENERATIONS)
    check_integer("repeats", repeats, 1)
    seed = draw_seed("rng", rng)

    def run_with(coefficient: float | None) -> Run:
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
            # Hide the warnings about empty clusters, which do not affect the run time.
            warnings.filterwarnings("ignore", "Only .* centres are nearest")
            return _timed_run(model, X, repeats)

    return Study(limited=run_with(coefficient), unlimited=run_with(coefficient=None), limit=limit)


def _timed_run(model: "ClassicGeneticKMeans", X: Any, repeats: int) -> Run:
    """Fit `model` up to `repeats` times, and keep the shortest time of each generation."""
    durations = np.diff(model.fit(X).history_["seconds"], prepend=0)
    if model.stop_reason_ == "exact":
        raise ValueError(
            "There is no search to time, because the data has no more distinct rows than "
            f"clusters ({model.n_clusters}). Use more rows or fewer clusters."
        )
    if model.n_iter_ < _MIN_GENERATIONS:
        raise ValueError(
            f"The population reached the memory limit after {counted(model.n_iter_, 'generation')}"
            f", but fitting a curve to the run time needs {_MIN_GENERATIONS} generations. "
            f"Reduce {option_name('population_size')}."
        )
    if durations.sum() < 2:  # A run of more seconds has relatively little timing noise.
        for _ in range(repeats - 1):
            with warnings.catch_warnings(action="ignore"):  # The first run gave the same warnings.
                model.fit(X)
            durations = np.minimum(durations, np.diff(model.history_["seconds"], prepend=0))
    history = model.history_ | {"seconds": durations.cumsum()}
    generations = np.arange(1, len(durations) + 1)
    return Run(model, history, fit(generations, history["seconds"], cumulative=True))
