"""What one evaluation gave: the one type that goes from a worker, through the journal, to Rust."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import Labels, WrongKindError

_NONE = np.empty(0)


class Kind(Enum):
    """What the numbers that a search sees stand for."""

    VALUE = "single values"
    RESIDUALS = "residuals"
    OBJECTIVES = "several objectives"


@dataclass(slots=True, eq=False)
class Observation:
    """The finite numbers of one evaluation, or else why it failed. Absent vectors are empty."""

    value: float = math.inf
    """Infinite for a failure. For residuals, half their squares; for objectives, the first."""
    residuals: FloatArray = field(default_factory=lambda: _NONE)
    """As the search sees them: weighted, and softened by the loss."""
    labels: Labels = None
    """Which of `returned` is which: a Series' index, or the places that a mask left."""
    returned: FloatArray = field(default_factory=lambda: _NONE)
    """The vector as it came: residuals, objectives, or predictions, which may be NaN at gaps."""
    objectives: FloatArray = field(default_factory=lambda: _NONE)
    constraints: FloatArray = field(default_factory=lambda: _NONE)
    constraint_names: Labels = None
    info: dict[str, Any] | None = None
    failure: str | None = None
    seconds: float = math.nan
    error: Exception | None = None
    """What was raised, if the failure happened in this run."""

    @property
    def kind(self) -> Kind:
        """What a success holds."""
        if self.residuals.size:
            return Kind.RESIDUALS
        return Kind.OBJECTIVES if self.objectives.size else Kind.VALUE

    @property
    def violation(self) -> float:
        """The sum of the distances past its constraints."""
        return abs(float(np.minimum(self.constraints, 0).sum())) if self.constraints.size else 0.0

    def constraint(self, index: int) -> str:
        """Return what a message calls a constraint."""
        return f"the constraint {self.constraint_names[index] if self.constraint_names else index}"

    def arranged_like(self, other: "Observation") -> Self:
        """Return this success with its numbers in the order of another's, or refuse it."""
        what = "objectives" if other.objectives.size else "residuals"
        for name, own, due in (
            (what, self.returned, other.returned),
            ("constraints", self.constraints, other.constraints),
        ):
            if own.size != due.size:
                raise WrongKindError(
                    f"the number of {name} changed from {due.size:,} to {own.size:,}"
                )
        if (self.labels, self.constraint_names) == (other.labels, other.constraint_names):
            return self
        order = _order(self.labels, other.labels, f"the {what}' index or mask")
        limits = _order(self.constraint_names, other.constraint_names, "the constraints' names")
        objectives = self.objectives[order] if self.objectives.size else _NONE
        return replace(
            self,
            value=float(objectives[0]) if objectives.size else self.value,
            residuals=self.residuals[order] if self.residuals.size else _NONE,
            labels=other.labels or self.labels,
            returned=self.returned[order],
            objectives=objectives,
            constraints=self.constraints[limits],
            constraint_names=other.constraint_names or self.constraint_names,
        )


def _order(own: Labels, due: Labels, what: str) -> Any:
    """Return the index that puts numbers with `own` labels in the order of `due`."""
    if own is None or due is None or own == due:
        return slice(None)
    if sorted(own) != sorted(due):
        raise WrongKindError(
            f"{what} changed, so they cannot be compared with the others; "
            "a plain array is read by position"
        )
    order = np.empty(len(own), np.intp)
    order[np.argsort(due, kind="stable")] = np.argsort(own, kind="stable")
    return order
