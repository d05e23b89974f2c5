"""The result of one evaluation, in the form that workers, the journal and the Rust core all use."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import Labels, WrongKindError

_EMPTY = np.empty(0)


class Kind(Enum):
    """What kind of result the objective returns. Journals store these values."""

    VALUE = "single values"
    RESIDUALS = "residuals"
    OBJECTIVES = "several objectives"


@dataclass(slots=True, eq=False)
class Observation:
    """The numbers from one evaluation, or the cause of its failure. Unused vectors are empty."""

    value: float = math.inf  # The objective, a fit's cost or `objectives[0]`. A failure has inf.
    residuals: FloatArray = field(default_factory=lambda: _EMPTY)  # After sigma and the loss.
    labels: Labels = None  # For each entry of `returned`, its pandas label or unmasked position.
    returned: FloatArray = field(default_factory=lambda: _EMPTY)
    """The raw residuals, objectives or predictions. A prediction that is not used may be NaN."""
    objectives: FloatArray = field(default_factory=lambda: _EMPTY)
    constraints: FloatArray = field(default_factory=lambda: _EMPTY)
    constraint_names: Labels = None
    info: dict[str, Any] | None = None
    failure: str | None = None  # The cause of the failure, or None if the evaluation succeeded.
    seconds: float = math.nan
    error: Exception | None = None  # The exception behind the failure. A journal does not store it.

    @property
    def kind(self) -> Kind:
        """Whether a successful evaluation has residuals, several objectives or a single value."""
        if self.residuals.size:
            return Kind.RESIDUALS
        return Kind.OBJECTIVES if self.objectives.size else Kind.VALUE

    @property
    def violation(self) -> float:
        """The total constraint violation: the sum of the magnitudes of negative `constraints`."""
        return abs(float(np.minimum(self.constraints, 0).sum())) if self.constraints.size else 0.0

    def constraint_name(self, index: int) -> str:
        """Return a constraint's name for messages, such as "the constraint stress"."""
        return f"the constraint {self.constraint_names[index] if self.constraint_names else index}"

    def reordered_like(self, reference: "Observation") -> Self:
        """Reorder the vectors of this observation so that their labels match those of `reference`.

        `labels` name the entries of `returned`, the raw residuals, predictions or objectives.
        Raise a WrongKindError if the two differ in their sizes or in their sets of labels.
        """
        vector_name = "objectives" if reference.objectives.size else "residuals"
        for name, size, expected in (
            (vector_name, self.returned.size, reference.returned.size),
            ("constraints", self.constraints.size, reference.constraints.size),
        ):
            if size != expected:
                raise WrongKindError(
                    f"The objective's number of {name} changed from {expected:,} to {size:,}."
                )
        if (self.labels, self.constraint_names) == (reference.labels, reference.constraint_names):
            self.labels = reference.labels  # Share them: they take more memory than the numbers.
            return self
        order = _match_labels(self.labels, reference.labels, f"index or mask of the {vector_name}")
        constraint_order = _match_labels(
            self.constraint_names, reference.constraint_names, "names of the constraints"
        )
        objectives = self.objectives[order] if self.objectives.size else _EMPTY
        returned = residuals = self.returned[order]
        if self.residuals is not self.returned:
            residuals = self.residuals[order] if self.residuals.size else _EMPTY
        return replace(
            self,
            value=float(objectives[0]) if objectives.size else self.value,
            residuals=residuals,
            labels=reference.labels or self.labels,
            returned=returned,
            objectives=objectives,
            constraints=self.constraints[constraint_order],
            constraint_names=reference.constraint_names or self.constraint_names,
        )


def _match_labels(labels: Labels, target: Labels, description: str) -> slice | NDArray[np.intp]:
    """Return the index that orders `labels` like `target`, or keeps the order if one is None."""
    if labels is None or target is None or labels == target:
        return slice(None)
    if sorted(labels) != sorted(target):
        raise WrongKindError(
            f"The {description} changed between evaluations. Keep the labels the same, or return a "
            "plain array, which is matched by position."
        )
    order = np.empty(len(labels), np.intp)
    order[np.argsort(target, kind="stable")] = np.argsort(labels, kind="stable")
    return order
