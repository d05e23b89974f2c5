"""The default search: the Rust engine, with its population limit and its schedule for `z`."""

import math

import numpy as np

from speciate import schedules
from speciate._core.optimization import Engine
from speciate._population import population_limit
from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.goal.observation import Kind
from speciate.optimization.history import Evaluation, Generation
from speciate.optimization.methods.base import Basin, Search, Setup, Status
from speciate.optimization.methods.convergence import normal_quantile, required_steps
from speciate.optimization.methods.fitting import JacobianTracker

# Tuned on BBOB's instances 4 to 15, like rust/optimization/constants.rs.
DEFAULT_Z = 4.0


def default_population(dimension: int) -> int:
    """Return three times CMA-ES's usual population, since most candidates are not evaluated."""
    return 3 * (4 + int(3 * math.log(dimension)))


class AdaptiveSearch(Search):
    """`method="adaptive"`, which can propose a point while any number of results are pending."""

    def __init__(self, setup: Setup) -> None:
        options, dimension = setup.options, setup.options.space.dimension
        size = options.population_size or default_population(dimension)
        start = None if setup.start is None else setup.start.tolist()
        stop = None
        if options.tolerances:
            stop = (
                *options.tolerances,
                normal_quantile(options.confidence),
                required_steps(options.confidence, dimension),
            )
        archive, limit = setup.history.archive, population_limit(size)
        self.generations: list[Generation] = []
        self._engine = Engine(archive, setup.seed, start, size, limit, stop)
        self._setup, self._tracker = setup, JacobianTracker(setup)
        self._n_pending = 0
        self._schedule = schedules.resolve(DEFAULT_Z if options.z is None else options.z)
        self._z = self._schedule(0.0)

    def propose(self, ticket: int) -> FloatArray | None:
        self._z = self._schedule(self._setup.progress(len(self.generations)))
        unit = self._tracker.propose(ticket)
        if unit is None:
            unit = self._geometric_centre()
        if unit is None:
            margins = self._margins if self._setup.constraints else None
            unit = self._engine.propose(ticket, self._z, margins)
            self._collect_generations()
        self._n_pending += 1
        return unit

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        index = self._setup.history.add_to_archive(evaluation)
        self._engine.observe(index, ticket, evaluation.is_fresh)
        self._collect_generations()
        if ticket is not None:
            self._n_pending -= 1
        history, options = self._setup.history, self._setup.options
        if history.kind is Kind.RESIDUALS and not history.archive.is_noisy():
            self._tracker.observe(ticket, evaluation)
            n_left = (options.max_evals or math.inf) - len(history.evaluations) - self._n_pending
            self._tracker.update(self.status(), n_left)

    def has_converged(self) -> bool:
        has_tolerance = self._setup.options.tolerances is not None
        return has_tolerance and self.status().meets_stop and not self._tracker.is_busy

    def needs_repeat(self, ticket: int) -> bool:
        return self._engine.needs_repeat(ticket)

    def minima(self, best: int) -> list[Basin]:
        return [Basin(*fields) for fields in self._engine.minima(best)]

    def status(self) -> Status:
        return Status(*self._engine.status())

    def far_and_diverged_axes(self, index: int) -> tuple[list[int], list[int]]:
        return self._engine.far_and_diverged_axes(index)

    def jacobian(self) -> Jacobian | None:
        return None if self._setup.history.archive.is_noisy() else self._tracker.jacobian()

    def _geometric_centre(self) -> FloatArray | None:
        """Return the second point of a fit without `x0`, whose bounds often span decades."""
        history, space = self._setup.history, self._setup.options.space
        is_second = len(history.evaluations) == 1 and not self._n_pending
        if not is_second or self._setup.start is not None or history.kind is not Kind.RESIDUALS:
            return None
        unit = space.geometric_centre()
        row = space.from_unit(unit)
        is_new = not np.allclose(row, history.evaluations[0].row, atol=0)
        return unit if is_new and not self._setup.constraints.violation(row) else None

    def _margins(self, unit: FloatArray) -> list[float]:
        row = self._setup.options.space.from_unit(unit)
        return list(self._setup.constraints.margins(row).tolist())

    def _collect_generations(self) -> None:
        for candidates, evaluations in self._engine.take_generations():
            if len(self.generations) < self._setup.generation_limit:
                self.generations.append(Generation(self._z, candidates, evaluations))
