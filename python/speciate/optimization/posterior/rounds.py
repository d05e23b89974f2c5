"""Choosing each round of the posterior's simulations, from the rounds that a run has logged."""

import math

import numpy as np

from speciate._core.posterior import Sampler
from speciate._validation import FloatArray
from speciate.optimization.fits.jacobian import has_stalled, surrogate_jacobian
from speciate.optimization.history import Evaluation
from speciate.optimization.posterior.noise import choose_noise_model, profile_depths
from speciate.optimization.space import Row, Space
from speciate.optimization.state import State

MAX_FIT_EVALUATIONS = 3_000  # The sampler gets at most so many of a fit's evaluations, the lowest.
MAX_FIT_NUMBERS = 30_000_000  # It gets fewer if their residuals would exceed this.
MIN_POINTS_TO_STALL = 8  # A fit has not stalled before this many times d + 1 evaluations.
MIN_ROUND_SIZE = 4
MIN_ROUNDS = 4  # Many workers make a round larger only if the budget allows this many.


def find_obstacle(state: State) -> str | None:
    """Return why a run can have no posterior, or None if it can have one."""
    history, space = state.history, state.space
    if history.best is None:
        return "no feasible point was found"
    if space.size == 1:
        return "every parameter is fixed"
    if not history.scoring.absolute_sigma and history.best.outcome.residuals.size <= space.n_free:
        return "there are too few residuals to estimate their noise"
    return None


def is_fit_finished(state: State) -> bool:
    """Say whether the best point is at a minimum, or within about a standard error of one."""
    history, status = state.history, state.search.status()
    n_points = (len(history.evaluations) - history.n_failures) / (state.space.dimension + 1)
    index = history.archive.best()
    if status.is_minimum or state.stop_reason or index is None:
        return True
    if n_points >= MIN_POINTS_TO_STALL and has_stalled(history):
        return True
    if n_points < 2 or not state.space.free_reals:
        return False
    jacobian, is_reliable = surrogate_jacobian(history, index)
    row = history.archived[index]
    return is_reliable and jacobian is not None and jacobian.relative_offset(state.space, row) <= 1


class Rounds:
    """The sampler after a run's rounds. It follows from the run's events, so it is never stored.

    Attributes
    ----------
    space : the parameters, with a box on which their prior is uniform.
    evaluations : those that the sampler has, in its order.
    """

    def __init__(self, state: State, max_evals: int) -> None:
        self.state, self._max_evals, history = state, max_evals, state.history
        self.space = Space(state.space.bounds)
        feasible = [entry for entry in history.evaluations if entry.is_feasible]
        fitted = [entry for entry in feasible if not entry.is_posterior] or feasible
        self.noise = noise = choose_noise_model(history, fitted)
        self.evaluations: list[Evaluation] = []
        self._n_seen = 0
        groups = [[noise.curves[name] for name in names] for names in noise.groups]
        self.sampler = Sampler(
            self.space.grid,
            self.space.axis_scales(),
            list(zip(groups, noise.min_levels, strict=True)),
            (history.scoring.absolute_sigma, noise.is_correlated, history.archive.is_noisy()),
            profile_depths(history, [0.96, 0.995]),
            state.seed,
            self._is_feasible if state.constraints else None,
        )

    @property
    def has_converged(self) -> bool:
        """Whether the last round was around a minimum, and agreed with the predictions."""
        return self.state.was_fit_finished and self.sampler.is_confirmed()

    @property
    def n_spent(self) -> int:
        """The number of evaluations in the rounds, and of the search's beyond `max_evals`."""
        return max(self.state.n_posterior, self.state.n_results - self._max_evals)

    def catch_up(self) -> None:
        """Give the sampler the evaluations that it lacks, one round at a time."""
        evaluations = self.state.history.evaluations
        for end in [*self.state.round_starts, len(evaluations)]:
            new = evaluations[self._n_seen : end]
            if not (self.evaluations or any(entry.is_feasible for entry in new)) or not new:
                continue
            # The order of a round's results must not depend on which worker was fastest.
            tests = sorted((entry for entry in new if entry.is_posterior), key=lambda e: e.row)
            new = [*self._lowest([entry for entry in new if not entry.is_posterior]), *tests]
            results = [(self.space.to_unit(entry.row), entry.outcome) for entry in new]
            self.sampler.update(results, len(tests) if self.evaluations else 0)
            self.evaluations += new
            self._n_seen = end

    def next_round(self, budget: int, n_workers: int, is_finished: bool) -> list[Row]:
        """Return the points to evaluate next, if any. `is_finished` refers to the fit."""
        self.catch_up()
        n_left = budget - self.n_spent
        is_current = self.state.was_fit_finished or not is_finished
        if (self.sampler.is_confirmed() and is_current) or n_left <= 0:
            return []
        least = max(self.space.dimension + 2, MIN_ROUND_SIZE)
        size = min(math.ceil(least / n_workers) * n_workers, max(least, budget // MIN_ROUNDS))
        if n_left < size + MIN_ROUND_SIZE:  # What would be left is too little for a test.
            size = n_left
        rows = [self.space.from_unit(np.array(unit)) for unit in self.sampler.propose(size)]
        return [row for row in dict.fromkeys(rows) if row not in self.state.history.by_row]

    def _lowest(self, evaluations: list[Evaluation]) -> list[Evaluation]:
        """Return the failures and the best successes, in their order, within the limits on size."""
        n_residuals = sum(map(len, self.noise.curves.values()))
        count = min(MAX_FIT_EVALUATIONS, MAX_FIT_NUMBERS // n_residuals)
        failures = [entry for entry in evaluations if entry.outcome.failure is not None]
        successes = [entry for entry in evaluations if entry.outcome.failure is None]
        successes.sort(key=lambda entry: (not entry.is_feasible, entry.outcome.value))
        kept = {*successes[:count], *failures[-MAX_FIT_EVALUATIONS:]}
        return [entry for entry in evaluations if entry in kept and not entry.violation]

    def _is_feasible(self, unit: FloatArray) -> bool:
        return not self.state.constraints.violation(self.space.from_unit(unit))
