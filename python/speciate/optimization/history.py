"""The finished evaluations: in their order of arrival, and in Rust's archive for the models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from speciate._core.optimization import Archive
from speciate._validation import FloatArray
from speciate.optimization.front import find_nondominated
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Row, Space

FEW_SUCCESSES = 2  # So few successes do not yet establish the form of a result.
PENALTY_GAP = 100  # Values are penalties if a result lies below them by so many times their range.


@dataclass(slots=True, eq=False)
class Evaluation:
    """A point and its outcome."""

    row: Row
    outcome: Observation
    violation: float = 0.0  # Above zero if the point violates a constraint function.
    generation: int = 0
    is_fresh: bool = True  # False if nothing was evaluated: the point was known or infeasible.
    id: int | None = None  # The trial's id, or None for an added result.
    is_repeat: bool = False  # Its point has been evaluated before.
    is_check: bool = False  # It repeats the trial `id`.
    is_outdated: bool = False  # It is a success from before the objective changed.
    is_posterior: bool = False  # It belongs to a round of the posterior, and not to the search.

    @property
    def is_feasible(self) -> bool:
        """Whether it is a success that violates no constraint of either kind."""
        return self.outcome.failure is None and not (self.violation or self.outcome.violation)


@dataclass(frozen=True)
class Generation:
    """One finished generation."""

    z: float
    population_size: int
    evaluations: int


class History:
    """Every evaluation, and the best ones."""

    def __init__(self, space: Space, scoring: Scoring, noisy: bool) -> None:
        self.space, self.scoring = space, scoring
        self.evaluations: list[Evaluation] = []  # All but the outdated ones.
        self.listed: list[Evaluation] = []  # All but the checks, for a result's `history`.
        self.by_row: dict[Row, Evaluation] = {}  # The lowest evaluation at each point.
        self.best: Evaluation | None = None  # The lowest feasible evaluation.
        self.least_infeasible: Evaluation | None = None  # By the constraints of its `Outcome`.
        self.n_failures = self.n_outdated = 0
        self.archive = Archive(space.grid, noisy)
        self.archived: list[Row] = []  # The point at each index of the archive.
        self.example: Observation | None = None  # A success, whose form all others must have.
        self.accepts_any_form = False  # Set from a change of the objective to its first success.
        self._longest_rejected = (0, 0)
        self._front: list[int] = []
        self._n_compared = 0  # How many evaluations `_front` takes into account.

    @property
    def kind(self) -> Kind | None:
        """What the results are, once that is known."""
        return self.scoring.kind

    @property
    def front(self) -> list[int]:
        """The indices of the feasible evaluations that no other dominates."""
        indices = self._front + [
            index
            for index, entry in enumerate(self.evaluations[self._n_compared :], self._n_compared)
            if entry.is_feasible
        ]
        if indices:
            objectives = np.array([self.evaluations[index].outcome.objectives for index in indices])
            self._front = [indices[position] for position in find_nondominated(objectives)]
        self._n_compared = len(self.evaluations)
        return self._front

    def successes(self) -> list[Evaluation]:
        """Return the successes that satisfy the constraint functions."""
        evaluations = self.evaluations
        return [
            entry for entry in evaluations if entry.outcome.failure is None and not entry.violation
        ]

    def conform(self, outcome: Observation) -> Observation:
        """Order a success's vectors like `example`. Raise a WrongKindError if its form differs."""
        if outcome.failure is not None or self.example is None or self.accepts_any_form:
            return outcome
        return outcome.reordered_like(self.example)

    def adopts_form(self, outcome: Observation) -> bool:
        """Take a success that does not conform, and say whether it is the earlier ones that failed.

        They may have been cut short, or be penalties that stand in for a simulation that failed.
        """
        example = self.example
        assert example is not None
        size = outcome.returned.size, outcome.constraints.size
        if size > (example.returned.size, example.constraints.size) and not outcome.violation:
            is_second = size <= self._longest_rejected
            self._longest_rejected = max(size, self._longest_rejected)
            if is_second or len(self.evaluations) - self.n_failures <= FEW_SUCCESSES:
                return True
        if outcome.returned.size < example.returned.size or outcome.value >= example.value:
            return False
        # Penalties lie close together, and far above a real value.
        values = [
            entry.outcome.value for entry in self.evaluations if entry.outcome.failure is None
        ]
        return min(values) - outcome.value > PENALTY_GAP * (max(values) - min(values))

    def append(self, evaluation: Evaluation) -> None:
        """Add a finished evaluation that conforms."""
        row, outcome = evaluation.row, evaluation.outcome
        if outcome.failure is None:
            self.example, self.accepts_any_form = outcome, False
            if self.scoring.kind is None:
                self.scoring = replace(self.scoring, kind=outcome.kind)
        if not evaluation.is_check:
            self.listed.append(evaluation)
        if evaluation.is_outdated:
            self.n_outdated += 1
            return
        self.evaluations.append(evaluation)
        self.n_failures += outcome.failure is not None
        evaluation.is_repeat = row in self.by_row
        if outcome.value <= self.by_row.get(row, evaluation).outcome.value:
            self.by_row[row] = evaluation
        lowest = self.best.outcome.value if self.best else math.inf
        if outcome.value < lowest and evaluation.is_feasible:
            self.best = evaluation
        least = self.least_infeasible.outcome.violation if self.least_infeasible else math.inf
        if 0 < outcome.violation < least and not evaluation.violation:
            self.least_infeasible = evaluation

    def add_to_archive(self, evaluation: Evaluation) -> int:
        """Pass an evaluation to the models, as a failure if infeasible, and return its index."""
        outcome = Observation() if evaluation.violation else evaluation.outcome
        index = self.archive.add(self.space.to_unit(evaluation.row), outcome, evaluation.is_repeat)
        if index == len(self.archived):
            self.archived.append(evaluation.row)
        return index

    def columns(self, generations: list[Generation]) -> dict[str, Any]:
        """Return the `history` that `Optimizer.result` describes."""
        space, evaluations, example = self.space, self.listed, self.example
        outcomes = [entry.outcome for entry in evaluations]
        points = [space.point(entry.row) for entry in evaluations]
        values = np.array([outcome.value for outcome in outcomes])
        values[np.isinf(values)] = math.nan
        is_feasible = np.array([entry.is_feasible for entry in evaluations], dtype=bool)
        is_outdated = np.array([entry.is_outdated for entry in evaluations], dtype=bool)
        sizes = np.array([entry.population_size for entry in generations], dtype=np.int64)
        spent = np.array([entry.evaluations for entry in generations], dtype=np.int64)
        columns = {
            "x": points if space.names else np.array(points).reshape(-1, len(space.parameters)),
            "value": values,
            "best": np.fmin.accumulate(np.where(is_feasible & ~is_outdated, values, math.nan)),
            "failure": [outcome.failure for outcome in outcomes],
            "feasible": is_feasible,
            "constraints": self._stack(outcomes, "constraints"),
            "constraint_names": example and example.constraint_names,
            "info": [outcome.info for outcome in outcomes],
            "seconds": np.array([outcome.seconds for outcome in outcomes]),
            "generation": np.array([entry.generation for entry in evaluations], dtype=np.int64),
            "z": np.array([entry.z for entry in generations], dtype=np.float64),
            "population_size": sizes,
            "evaluations": spent,
            "saved": np.maximum(sizes - spent, 0),
        }
        if is_outdated.any():
            columns["outdated"] = is_outdated
        if any(entry.is_posterior for entry in evaluations):
            columns["posterior"] = np.array([entry.is_posterior for entry in evaluations])
        if self.scoring.goals:
            columns["goals"] = dict(self.scoring.goals)
        if self.kind is Kind.OBJECTIVES:
            front = {self.evaluations[index] for index in self.front}
            columns["objectives"] = self._stack(outcomes, "objectives")
            columns["front"] = np.array([entry in front for entry in evaluations], dtype=bool)
        elif self.kind is Kind.RESIDUALS:
            vectors = list(map(_read_only_vector, outcomes))
            columns |= {"residuals": vectors, "labels": example and example.labels}
            columns["loss"] = self.scoring.loss.name
            if self.scoring.measured:
                columns["predictions"] = vectors
                columns["residuals"] = _Residuals(vectors, self.scoring.measured.residuals)
        return columns

    def _stack(self, outcomes: list[Observation], name: str) -> FloatArray:
        """Return a matrix of each outcome's vector `name`, with a row of NaN for a failure."""
        width = np.size(getattr(self.example, name, ()))
        table = np.full((len(outcomes), width), math.nan)
        for index, outcome in enumerate(outcomes if width else ()):
            if getattr(outcome, name).size == width:  # An outdated result may have another form.
                table[index] = getattr(outcome, name)
        return table


def _read_only_vector(outcome: Observation) -> FloatArray | None:
    if outcome.failure is not None:
        return None
    view = outcome.returned.view()
    view.flags.writeable = False
    return view


@dataclass(eq=False, repr=False)
class _Residuals(Sequence[Any]):
    """A calibration's residuals, computed on access so that only the predictions take memory."""

    predictions: list[FloatArray | None]
    compute: Callable[[FloatArray], FloatArray]

    def __len__(self) -> int:
        return len(self.predictions)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        vector = self.predictions[index]
        return None if vector is None else self.compute(vector)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
