"""The finished evaluations: in order for users, and in Rust's archive for the models."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from speciate._core.optimization import Archive
from speciate._validation import FloatArray
from speciate.optimization.front import find_nondominated
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Row, Space


@dataclass(slots=True)
class Evaluation:
    """A point and its outcome."""

    row: Row
    outcome: Observation
    violation: float = 0.0
    """Above zero if the point breaks a cheap constraint."""
    generation: int = 0
    is_fresh: bool = True
    """False for the answer to a proposal that cost nothing: a repeat, or a forbidden point."""

    @property
    def is_feasible(self) -> bool:
        """Whether it is a success that breaks no constraint of either kind."""
        return self.outcome.failure is None and not (self.violation or self.outcome.violation)


@dataclass(frozen=True)
class Generation:
    """One finished generation."""

    z: float
    population_size: int
    evaluations: int


class History:
    """Every evaluation in the order of its arrival, and the best that obeys the constraints."""

    def __init__(self, space: Space, scoring: Scoring, noisy: bool) -> None:
        self.space, self.scoring = space, scoring
        self.evaluations: list[Evaluation] = []
        self.by_row: dict[Row, Evaluation] = {}
        """The best evaluation at each point."""
        self.best: Evaluation | None = None
        self.least_infeasible: Evaluation | None = None
        """The one that breaks the simulated constraints least, of those that break any."""
        self._front: list[int] = []
        self._n_sifted = self.n_failures = 0
        self.archive = Archive(space.grid, noisy)
        self.archived: list[Row] = []
        """The point at each place of the archive."""
        self.example: Observation | None = None
        """A success, whose residuals every other must match."""

    @property
    def kind(self) -> Kind | None:
        """What the results are, once that is known."""
        return self.scoring.kind

    @property
    def front(self) -> list[int]:
        """The places of the allowed evaluations that no other dominates."""
        later = range(self._n_sifted, len(self.evaluations))
        if new := [*self._front, *(at for at in later if self.evaluations[at].is_feasible)]:
            objectives = np.array([self.evaluations[at].outcome.objectives for at in new])
            self._front = [new[at] for at in find_nondominated(objectives)]
        self._n_sifted = len(self.evaluations)
        return self._front

    def conform(self, outcome: Observation) -> Observation:
        """Return a success in the order of the earlier ones. Refuse one that is unlike them."""
        if outcome.failure is not None or self.example is None:
            return outcome
        return outcome.reordered_like(self.example)

    def append(self, evaluation: Evaluation) -> None:
        """Add a finished evaluation that conforms."""
        outcome, kept = evaluation.outcome, evaluation
        if outcome.failure is None:
            self.example = outcome
            if self.kind is None:
                self.scoring = replace(self.scoring, kind=outcome.kind)
        if outcome.error:  # Its traceback would keep the objective's data alive.
            kept = replace(evaluation, outcome=replace(outcome, error=None))
        self.evaluations.append(kept)
        self.n_failures += outcome.failure is not None
        if outcome.value <= self.by_row.get(kept.row, kept).outcome.value:
            self.by_row[kept.row] = kept
        to_beat = self.best.outcome.value if self.best else math.inf
        if outcome.value < to_beat and evaluation.is_feasible:
            self.best = evaluation
        least = self.least_infeasible.outcome.violation if self.least_infeasible else math.inf
        if 0 < outcome.violation < least and not evaluation.violation:
            self.least_infeasible = evaluation

    def add_to_archive(self, evaluation: Evaluation) -> int:
        """Show an evaluation to the models, and return its place. Forbidden means failed."""
        outcome = Observation() if evaluation.violation else evaluation.outcome
        index = self.archive.add(self.space.to_unit(evaluation.row), outcome, evaluation.is_fresh)
        if index == len(self.archived):
            self.archived.append(evaluation.row)
        return index

    def columns(self, generations: list[Generation]) -> dict[str, Any]:
        """Return the `history` that `Optimizer.result` describes."""
        space, evaluations = self.space, self.evaluations
        points = [space.point(each.row) for each in evaluations]
        values = np.array([each.outcome.value for each in evaluations])
        values[np.isinf(values)] = math.nan
        allowed = np.array([each.is_feasible for each in evaluations], dtype=bool)
        sizes = np.array([each.population_size for each in generations], dtype=np.int64)
        spent = np.array([each.evaluations for each in generations], dtype=np.int64)
        columns = {
            "x": points if space.names else np.array(points).reshape(-1, len(space.parameters)),
            "value": values,
            "best": np.fmin.accumulate(np.where(allowed, values, math.nan)),
            "failure": [each.outcome.failure for each in evaluations],
            "feasible": allowed,
            "constraints": self._stacked("constraints"),
            "constraint_names": self.example and self.example.constraint_names,
            "info": [each.outcome.info for each in evaluations],
            "seconds": np.array([each.outcome.seconds for each in evaluations]),
            "generation": np.array([each.generation for each in evaluations], dtype=np.int64),
            "z": np.array([each.z for each in generations], dtype=np.float64),
            "population_size": sizes,
            "evaluations": spent,
            "saved": np.maximum(sizes - spent, 0),
        }
        if self.kind is Kind.OBJECTIVES:
            columns["objectives"] = self._stacked("objectives")
            columns["front"] = np.isin(np.arange(len(evaluations)), self.front)
        elif self.kind is Kind.RESIDUALS:
            columns["residuals"] = self._vectors(self.scoring.residuals_before_loss)
            columns["labels"] = self.example and self.example.labels
            if self.scoring.measured:
                columns["predictions"] = self._vectors(lambda outcome: outcome.returned)
        return columns

    def _stacked(self, name: str) -> FloatArray:
        """Return one short vector of each evaluation, and NaN for a failure."""
        table = np.full((len(self.evaluations), np.size(getattr(self.example, name, ()))), math.nan)
        for row, each in zip(table, self.evaluations if table.size else (), strict=False):
            row[:] = math.nan if each.outcome.failure is not None else getattr(each.outcome, name)
        return table

    def _vectors(self, pick: Callable[[Observation], FloatArray]) -> list[FloatArray | None]:
        """Return one long vector of each evaluation, without a copy, and None for a failure."""
        outcomes = (each.outcome for each in self.evaluations)
        views = [None if each.failure is not None else pick(each).view() for each in outcomes]
        for view in views:
            if view is not None:
                view.flags.writeable = False
        return views
