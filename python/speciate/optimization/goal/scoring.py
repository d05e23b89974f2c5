"""Converting an objective's return value to an `Observation`."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from speciate._messages import listed
from speciate._validation import FloatArray
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.numbers import Labels, WrongKindError, extract_numbers
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome, extract_constraints, info_to_json

MAX_OBJECTIVES = 4
_MAX_STORED_RESIDUALS = 1_000
_MAX_MARGIN = 1e100  # Constraint values are clipped to this magnitude, so sums cannot overflow.


@dataclass(frozen=True, eq=False)
class Scoring:
    """The rules that turn an objective's return value into a value to minimise, and constraints.

    A journal stores the raw return values, so every field but `kind` can change between runs.
    """

    kind: Kind | None  # If None, the first result decides, and a vector is read as residuals.
    loss: Loss = field(default_factory=Loss)
    measured: Measured | None = None
    absolute_sigma: bool = False
    limits: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """The (low, high) limits on an external program's named results, which come in `info`."""
    goals: dict[str, int] = field(default_factory=dict)
    """The named results that are objectives, with the sign 1 to minimise or -1 to maximise."""
    named: bool = False  # Whether `info` has a program's results, and all constraints are `limits`.
    correlated_noise: bool | None = None  # Whether a posterior's noise is AR(1). None tests for it.

    def read(self, returned: Any) -> Observation:
        """Convert an objective's return value to its cost and constraints g >= 0, or a failure."""
        outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
        info = info_to_json(outcome.info)
        if self.measured:  # a calibration, in which the objective returns predictions
            predictions = self.measured.align_predictions(outcome.value)
            observation = self._score_predictions(predictions, self.measured)
        elif self.goals:  # The objectives are entries of `info`. The sign -1 maximises one.
            objectives = [sign * _named_result(info, name) for name, sign in self.goals.items()]
            observation = self._score_numbers(np.array(objectives), labels=None)
        else:
            observation = self._score_numbers(*extract_numbers(outcome.value))
        constraints = self._limit_margins(info) if self.limits else outcome.constraints
        is_unconstrained = isinstance(constraints, tuple) and not constraints
        if observation.failure is None and not is_unconstrained:
            margins, observation.constraint_names = extract_constraints(constraints)
            observation.constraints = np.clip(margins, -_MAX_MARGIN, _MAX_MARGIN)
            if np.isnan(margins).any():
                name = observation.constraint_name(int(np.isnan(margins).argmax()))
                observation = Observation(failure=f"{name} is NaN")
        observation.info = info
        return observation

    def residuals_before_loss(self, observation: Observation) -> FloatArray:
        """Return a fit's residuals, divided by sigma but not transformed by the loss."""
        if self.measured:  # The objective returned predictions, and not the residuals themselves.
            return self.measured.residuals(observation.returned)
        return observation.returned

    def with_residuals(self, observation: Observation, residuals: FloatArray) -> Observation:
        """Return a fit's observation as if the objective's result had given these `residuals`."""
        returned = self.loss.invert(residuals)
        if self.measured:
            fitted, changes = self.measured.is_fitted, returned
            returned = observation.returned.copy()
            returned[fitted] = self.measured.values[fitted] + self.measured.sigma[fitted] * changes
        cost = float(residuals @ residuals) / 2
        return replace(observation, value=cost, residuals=residuals, returned=returned)

    def curves(self, n_residuals: int) -> dict[str, list[int]]:
        """Return the positions among the residuals of each series that has fitted values."""
        if not self.measured:
            return {"": list(range(n_residuals))}
        is_fitted = self.measured.is_fitted
        positions = np.cumsum(is_fitted) - 1
        parts = {name: part for name, _, part in self.measured.series() if is_fitted[part].any()}
        return {name: positions[part][is_fitted[part]].tolist() for name, part in parts.items()}

    def compact(self, observation: Observation) -> Observation:
        """Return an equal observation that holds a long vector only once, as `returned`."""
        is_long = observation.returned.size > _MAX_STORED_RESIDUALS
        if not (is_long and (self.measured or self.loss.is_robust)):
            return observation
        values = {key.name: getattr(observation, key.name) for key in fields(observation)}
        compact = _CompactObservation(**values)
        compact.scoring = self
        del compact.residuals
        return compact

    def _limit_margins(self, info: dict[str, Any] | None) -> dict[str, float]:
        """Return how far a program's outputs, `info`, are inside their limits (< 0: outside)."""
        margins = {}
        for name, (low, high) in self.limits.items():
            if low is not None:
                margins[f"{name} >= {low:.12g}"] = _named_result(info, name) - low
            if high is not None:
                margins[f"{name} <= {high:.12g}"] = high - _named_result(info, name)
        return margins

    def _score_predictions(self, predictions: FloatArray, measured: Measured) -> Observation:
        """Score predictions by their residuals. Each measured value needs a finite prediction."""
        is_invalid = measured.is_fitted & ~np.isfinite(predictions)
        if is_invalid.any():
            count = np.count_nonzero(is_invalid)
            first = measured.value_name(int(is_invalid.argmax()))
            return Observation(failure=f"{count:,} predictions are not finite, such as {first}")
        return self._score_residuals(measured.residuals(predictions), predictions, measured.labels)

    def _score_residuals(
        self, residuals: FloatArray, returned: FloatArray, labels: Labels
    ) -> Observation:
        """Return an observation whose value is half the total loss, or a failure if not finite."""
        # `returned` is the objective's raw vector, which a journal stores, and `labels` name it.
        transformed = self.loss.transform(residuals)
        with np.errstate(over="ignore"):
            cost = float(np.square(transformed).sum()) / 2
        if math.isfinite(cost) and np.isfinite(residuals).all():
            return Observation(value=cost, residuals=transformed, labels=labels, returned=returned)
        if error := _partial_nan_error(residuals, labels):
            return Observation(failure=str(error), error=error)
        return _nonfinite_failure(residuals)

    def _score_numbers(self, numbers: FloatArray, labels: Labels) -> Observation:
        """Read `numbers` as `self.kind` says. If that is None, several numbers are residuals."""
        if not numbers.size:  # `extract_numbers` has removed the masked entries.
            return Observation(failure="the result is masked")
        if self.kind is Kind.RESIDUALS or (self.kind is None and numbers.size > 1):
            return self._score_residuals(residuals=numbers, returned=numbers, labels=labels)
        if not np.isfinite(numbers).all():
            return _nonfinite_failure(numbers)
        if self.kind is Kind.OBJECTIVES:
            if not 2 <= numbers.size <= MAX_OBJECTIVES:
                raise WrongKindError(
                    f"There must be 2 to {MAX_OBJECTIVES} objectives, but got {numbers.size:,}."
                )
            first = float(numbers[0])  # An observation's `value` is its first objective.
            return Observation(first, labels=labels, returned=numbers, objectives=numbers)
        if numbers.size > 1:
            raise WrongKindError(
                f"The objective must return one number, but it returned {numbers.size:,} numbers. "
                "Use least_squares for residuals, pareto for trade-offs, or Outcome for "
                "constraints."
            )
        return Observation(float(numbers[0]))


class _CompactObservation(Observation):
    """An observation whose `residuals` were deleted, and are computed whenever they are read."""

    scoring: Scoring

    def __getattr__(self, name: str) -> FloatArray:
        if name != "residuals":
            raise AttributeError(name)
        return self.scoring.loss.transform(self.scoring.residuals_before_loss(self))


def _partial_nan_error(residuals: FloatArray, labels: Labels) -> WrongKindError | None:
    """Return an error if some residuals are NaN and the rest finite, as from missing data."""
    is_nan = np.isnan(residuals)
    if is_nan.all() or not is_nan.any() or np.isinf(residuals).any():
        return None
    names = [labels[index] if labels else str(index) for index in np.flatnonzero(is_nan)]
    # A diverging simulation gives NaN too, but usually in a block at one end of the vector. The
    # more the pattern looks like that, the more such errors it takes to abort.
    max_repeats = 3 if np.any(is_nan[1:] & is_nan[:-1]) else 1
    if len(names) >= residuals.size / 4 or is_nan[0] or is_nan[-1]:
        max_repeats = 10
    return WrongKindError(
        f"The result is NaN in {len(names):,} of {residuals.size:,} residuals, "
        f"at index {listed(names)}",
        max_repeats,
        advice="If a measurement is missing, leave its residual out, or mask it.",
    )


def _nonfinite_failure(numbers: FloatArray) -> Observation:
    return Observation(failure=f"the result is {'NaN' if np.isnan(numbers).any() else 'infinite'}")


def _named_result(info: dict[str, Any] | None, name: str) -> float:
    """Look up a program's named result in `info`, where None stands for a non-finite number."""
    if info is None or name not in info:
        raise WrongKindError(f"The program gave no result named {name}.")
    return math.nan if info[name] is None else float(info[name])
