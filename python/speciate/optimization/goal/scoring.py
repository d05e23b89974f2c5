"""How what an objective returns becomes an `Observation`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.numbers import Labels, WrongKindError, gaps_in, numbers_of
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome, margins_of, plain_info

MAX_OBJECTIVES = 4
# Beyond this, a constraint is as good as infinitely far, and sums of them cannot overflow.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Scoring:
    """A journal holds what was returned, so all but `kind` may change at no cost in simulations."""

    kind: Kind | None
    """Without one, a vector is residuals."""
    loss: Loss = field(default_factory=Loss)
    measured: Measured | None = None
    absolute_sigma: bool = False
    limits: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """The low and the high limit of notes that are constraints too, as a program's results are."""
    goals: dict[str, int] = field(default_factory=dict)
    """The notes that a program's objectives stand for: 1 to minimise, and -1 to maximise."""
    named: bool = False
    """Whether the notes are a program's named results, and its only source of constraints."""

    def read(self, returned: Any) -> Observation:
        """Return what an objective's result means."""
        outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
        info = plain_info(outcome.info)
        if self.measured:
            found = self._of_predictions(self.measured.arranged(outcome.value), self.measured)
        elif self.goals:
            found = self._of_numbers(
                np.array([sign * _note(info, name) for name, sign in self.goals.items()]), None
            )
        else:
            found = self._of_numbers(*numbers_of(outcome.value))
        constraints = self._margins(info) if self.limits else outcome.constraints
        if found.failure is None and not (isinstance(constraints, tuple) and not constraints):
            margins, found.constraint_names = margins_of(constraints)
            found.constraints = np.clip(margins, -_FARTHEST, _FARTHEST)
            if np.isnan(margins).any():
                found = Observation(
                    failure=f"{found.constraint(int(np.isnan(margins).argmax()))} is NaN"
                )
        found.info = info
        return found

    def plain_residuals(self, observation: Observation) -> FloatArray:
        """Return a fit's residuals, weighted by sigma but not yet softened by a loss."""
        return (
            self.measured.residuals(observation.returned) if self.measured else observation.returned
        )

    def _margins(self, info: Any) -> dict[str, float]:
        margins: dict[str, float] = {}
        for name, (low, high) in self.limits.items():
            margins |= {} if low is None else {f"{name} >= {low:.12g}": _note(info, name) - low}
            margins |= {} if high is None else {f"{name} <= {high:.12g}": high - _note(info, name)}
        return margins

    def _of_predictions(self, predictions: FloatArray, measured: Measured) -> Observation:
        if (is_lost := measured.is_known & ~np.isfinite(predictions)).any():
            count, where = np.count_nonzero(is_lost), measured.name_of(int(is_lost.argmax()))
            return Observation(failure=f"{count:,} predictions are not finite, such as {where}")
        return self._of_residuals(measured.residuals(predictions), predictions, measured.labels)

    def _of_residuals(
        self, residuals: FloatArray, returned: FloatArray, labels: Labels
    ) -> Observation:
        softened = self.loss.softened(residuals)
        with np.errstate(over="ignore"):
            cost = float(np.square(softened).sum()) / 2
        if math.isfinite(cost) and np.isfinite(residuals).all():
            return Observation(cost, softened, labels, returned)
        if gaps := gaps_in(residuals, labels):
            return Observation(failure=str(gaps), error=gaps)
        return _not_finite(residuals)

    def _of_numbers(self, numbers: FloatArray, labels: Labels) -> Observation:
        if not numbers.size:
            return Observation(failure="the result is masked")
        if self.kind is Kind.RESIDUALS or (self.kind is None and numbers.size > 1):
            return self._of_residuals(numbers, numbers, labels)
        if not np.isfinite(numbers).all():
            return _not_finite(numbers)
        if self.kind is Kind.OBJECTIVES:
            if not 2 <= numbers.size <= MAX_OBJECTIVES:
                raise WrongKindError(
                    f"there must be 2 to {MAX_OBJECTIVES} objectives, not {numbers.size:,}"
                )
            return Observation(
                float(numbers[0]), labels=labels, returned=numbers, objectives=numbers
            )
        if numbers.size > 1:
            raise WrongKindError(
                f"the objective must return one number, not {numbers.size:,}; least_squares takes "
                "residuals, pareto several objectives, and Outcome constraints"
            )
        return Observation(float(numbers[0]))


def _not_finite(numbers: FloatArray) -> Observation:
    return Observation(failure=f"the result is {'NaN' if np.isnan(numbers).any() else 'infinite'}")


def _note(info: Any, name: str) -> float:
    if name not in (info or ()):
        raise WrongKindError(f"there is no result named {name}")
    return math.nan if info[name] is None else float(info[name])
