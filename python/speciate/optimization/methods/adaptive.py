"""The default search. Its steps and its stop are in Rust; P_max and Z are decided here."""

import math

import numpy as np

from speciate import schedules
from speciate._core.optimization import Engine
from speciate._population import population_limit
from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.goal.observation import Kind
from speciate.optimization.history import Evaluation, Generation
from speciate.optimization.methods.base import Search, Setup
from speciate.optimization.methods.convergence import quantile, window
from speciate.optimization.methods.fitting import JacobianKeeper

# Tuned on BBOB's instances 4 to 15, like the numbers in rust/optimization/tuning.
DEFAULT_Z = 4.0


def default_population(dimension: int) -> int:
    """Return three times CMA-ES's usual population, since most candidates cost nothing."""
    return 3 * (4 + int(3 * math.log(dimension)))


class AdaptiveSearch(Search):
    """`method="adaptive"`, which never waits for a result."""

    def __init__(self, setup: Setup) -> None:
        options, dimension = setup.options, setup.options.space.dimension
        size = options.population_size or default_population(dimension)
        start = None if setup.start is None else setup.start.tolist()
        stop = None
        if options.tolerances:
            stop = (
                *options.tolerances,
                quantile(options.confidence),
                window(options.confidence, dimension),
            )
        archive, limit = setup.history.archive, population_limit(size)
        self.generations: list[Generation] = []
        self._engine = Engine(archive, setup.seed, start, size, limit, stop)
        self._setup, self._keeper = setup, JacobianKeeper(setup)
        self._n_out = 0
        self._schedule = schedules.resolve(DEFAULT_Z if options.z is None else options.z)
        self._z = self._schedule(0.0)

    def propose(self, ticket: int) -> FloatArray | None:
        self._z = self._schedule(self._setup.progress(len(self.generations)))
        unit = self._keeper.propose(ticket)
        if unit is None:
            unit = self._second_guess()
        if unit is None:
            margins = self._margins if self._setup.constraints else None
            unit = self._engine.propose(ticket, self._z, margins)
            self._collect_generations()
        self._n_out += 1
        return unit

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        index = self._setup.history.add_to_archive(evaluation)
        self._engine.observe(index, ticket, evaluation.is_fresh)
        self._collect_generations()
        self._n_out -= ticket is not None
        history, options = self._setup.history, self._setup.options
        if history.kind is Kind.RESIDUALS and not options.noisy:
            self._keeper.observe(ticket, evaluation)
            n_left = (options.max_evals or math.inf) - len(history.evaluations) - self._n_out
            is_stopping = self._engine.status()[1]
            self._keeper.review(is_stopping or self.is_settled(), is_stopping, n_left)

    def has_converged(self) -> bool:
        return self._engine.status()[1] and not self._keeper.is_busy

    def minima(self) -> list[tuple[int, bool]]:
        return [m[:2] for m in self._engine.minima()]

    def is_settled(self) -> bool:
        return self._engine.status()[0]

    def drift(self, index: int) -> tuple[list[int], list[int]]:
        return self._engine.far_and_diverged_axes(index)

    def finds_new_basins(self) -> bool:
        return True

    def needs_repeat(self, ticket):
        return self._engine.needs_repeat(ticket)

    def jacobian(self) -> Jacobian | None:
        return self._keeper.jacobian()

    def _second_guess(self) -> FloatArray | None:
        """Return a fit's second point if it has no start: bounds often span decades."""
        history, space = self._setup.history, self._setup.options.space
        is_due = self._setup.start is None and len(history.evaluations) == 1 and not self._n_out
        if not is_due or history.kind is not Kind.RESIDUALS:
            return None
        row = space.from_unit(unit := space.geometric_centre())
        is_new = not np.allclose(row, history.evaluations[0].row, atol=0)
        return unit if is_new and not self._setup.constraints.violation(row) else None

    def _margins(self, unit: FloatArray) -> list[float]:
        row = self._setup.options.space.from_unit(unit)
        return list(self._setup.constraints.margins(row).tolist())

    def _collect_generations(self) -> None:
        for candidates, evaluations in self._engine.take_generations():
            if len(self.generations) < self._setup.generation_limit:
                self.generations.append(Generation(self._z, candidates, evaluations))
