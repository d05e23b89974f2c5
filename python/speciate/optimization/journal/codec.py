"""Converting points, outcomes, parameters and scoring rules to a journal's JSON, and back."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.numbers import Labelled, WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.fingerprint import content_text
from speciate.optimization.parameters import Categorical, Integer, Parameter, Real, Share
from speciate.optimization.space import Point, Row, Space

#: The parameter classes, by their `type` in a journal or a problem file.
PARAMETER_TYPES: dict[str, Callable[..., Parameter]] = {
    "real": Real,
    "integer": Integer,
    "share": Share,
    "categorical": Categorical,
}


class PointCodec:
    """Converts the points of one search space to JSON values, and back."""

    def __init__(self, space: Space) -> None:
        self._space = space
        # For each parameter, the JSON values of its choices. Empty unless it is categorical.
        self._labels = [
            _choice_labels(parameter) if isinstance(parameter, Categorical) else []
            for parameter in space.parameters
        ]
        # The inverse of `_labels`. The keys are JSON text, so that 1 and True stay distinct.
        self._choice_indices = [
            {json.dumps(label): index for index, label in enumerate(labels)}
            for labels in self._labels
        ]

    def encode(self, x: Point) -> list[Any] | dict[str, Any]:
        """Return `x` as a JSON list, or as a JSON object if the parameters have names."""
        if not isinstance(x, dict):
            return list(x.tolist())
        encoded = dict(x)
        for name, parameter, labels in zip(x, self._space.parameters, self._labels, strict=True):
            if isinstance(parameter, Categorical):
                encoded[name] = labels[parameter.index(x[name])]
        return encoded

    def decode_row(self, stored: Any) -> Row | None:
        """Return a stored point as a tuple of floats, or None if it is invalid or out of bounds."""
        space = self._space
        try:
            values = stored if space.names is None else [stored[name] for name in space.names]
            if any(self._choice_indices):  # A categorical choice becomes its index.
                values = [
                    indices[json.dumps(value)] if indices else value
                    for value, indices in zip(values, self._choice_indices, strict=True)
                ]
            row = tuple(map(float, values))
        except (KeyError, TypeError, ValueError):
            return None
        return row if space.is_within_bounds(row) else None

    def decode(self, stored: Any) -> Point | None:
        """Return a stored point as the objective's `x`, or None if outside the search space."""
        row = self.decode_row(stored)  # a tuple of floats, which `point` makes an array or a dict
        if row is None:
            return None
        try:  # `parse_point` validates the point, including its step sizes.
            return self._space.point(self._space.parse_point(self._space.point(row)))
        except ValueError:
            return None


def encode_outcome(outcome: Observation) -> dict[str, Any]:
    """Return the journal's JSON record of an evaluation's `outcome`, without its id and point."""
    details: dict[str, Any] = {"seconds": round(outcome.seconds, 6)}
    if outcome.info:
        details["info"] = outcome.info
    if outcome.failure is not None:
        return {"event": "failure", "cause": outcome.failure, **details}
    if margins := outcome.constraints.tolist():  # A constraint holds if its margin is >= 0.
        names = outcome.constraint_names
        details["constraints"] = dict(zip(names, margins, strict=True)) if names else margins
    # `returned` is the raw vector of residuals, predictions or objectives, if there is one.
    value = to_json_list(outcome.returned) if outcome.returned.size else outcome.value
    return {"event": "result", "value": value, **details, "labels": outcome.labels}


def decode_outcome(event: dict[str, Any], scoring: Scoring) -> Observation:
    """Rebuild an evaluation's outcome from its journal record, under the current `scoring`."""
    value, info = event.get("value"), event.get("info")
    is_bare_number = type(value) is float and not info and "constraints" not in event
    if event["event"] == "failure" or value is None:
        outcome = Observation(failure=event.get("cause", ""), info=info)
    elif is_bare_number and scoring.kind is Kind.VALUE:
        outcome = Observation(value)  # A fast path for the most common case.
    else:
        labels = event.get("labels") or None  # a name for each entry of `value`
        if labels and len(labels) != np.size(value):
            labels = None
        numbers = Labelled(np.atleast_1d(value).astype(float), labels)
        # With `named` (an external program), constraints are recomputed from `info` and the limits.
        margins = () if scoring.named else event.get("constraints", ())
        try:
            outcome = scoring.read(Outcome(numbers, margins, info))
        except WrongKindError as error:
            outcome = Observation(failure=str(error), error=error)
    outcome.seconds = event["seconds"]
    return outcome


def _choice_labels(parameter: Categorical) -> list[Any]:
    """Return a JSON value for each choice: the choice itself if possible, or else "#INDEX TEXT"."""
    labels = []
    for index, choice in enumerate(parameter.choices):
        value = choice.item() if isinstance(choice, np.generic) else choice
        is_finite_float = isinstance(value, float) and math.isfinite(value)
        is_json_value = is_finite_float or isinstance(value, str | int | None)
        labels.append(value if is_json_value else f"#{index} {content_text(value)}")
    return labels


def to_json_list(array: FloatArray) -> Any:
    """Return an array as nested lists, with None for NaN and infinity, which JSON lacks."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def encode_result_type(scoring: Scoring) -> str:
    """Return the journal's name for what the objective returns, such as "residuals"."""
    if scoring.measured:  # a fit to measured data
        return "predictions"
    # `goals` picks the objectives from a program's named outputs. `kind` may be unset (None).
    return "named results" if scoring.goals else (scoring.kind or Kind.VALUE).value


def stored_result_type(problem: dict[str, Any]) -> str:
    """Return what a journal's objective returns. Before version 3, only `residuals` was stored."""
    old_kind = Kind.RESIDUALS if problem["residuals"] else Kind.VALUE
    return str(problem.get("returns", old_kind.value))


def encode_scoring(scoring: Scoring) -> dict[str, Any]:
    """Return the loss, limits, goals and measurements of `scoring` as JSON values."""

    def number_or_text(x: object) -> object:
        is_json_number = type(x) is int or (type(x) is float and math.isfinite(x))
        return x if is_json_number else str(x)

    fields: dict[str, Any] = {
        "loss": scoring.loss.name,
        "f_scale": scoring.loss.f_scale,
        "limits": {name: list(low_and_high) for name, low_and_high in scoring.limits.items()},
        "goals": scoring.goals,  # {result name: 1 to minimise, or -1 to maximise}
        "named": scoring.named,  # whether the objective is an external program
    }
    if measured := scoring.measured:
        fields |= {
            "measured": to_json_list(measured.values),
            "sigma": to_json_list(measured.sigma),
            "absolute_sigma": scoring.absolute_sigma,
            "shape": measured.shape,  # None if the measurements are named series
            # The x values, such as times, of each named series.
            "places": {name: list(map(number_or_text, x)) for name, x in measured.places.items()},
        }
    return fields


def decode_scoring(start_event: dict[str, Any]) -> Scoring:
    """Read a run's loss, goals and measurements from a journal. Old versions lack some keys."""
    stored = start_event.get("scoring", {})
    result_type = stored_result_type(start_event["problem"])
    measured = None
    if result_type == "predictions":
        kind = Kind.RESIDUALS
        values, sigma = np.array(stored["measured"], float), np.array(stored["sigma"], float)
        shape = None if stored["shape"] is None else tuple(stored["shape"])
        measured = Measured(values, sigma, shape, stored["places"])
    elif result_type == "named results":
        kind = Kind.OBJECTIVES if len(stored["goals"]) > 1 else Kind.VALUE
    else:
        kind = Kind(result_type)
    loss = Loss(stored.get("loss", "linear"), stored.get("f_scale", 1.0))
    optional_keys = stored.keys() & {"absolute_sigma", "limits", "goals", "named"}
    return Scoring(kind, loss, measured, **{key: stored[key] for key in optional_keys})


def encode_parameters(space: Space) -> list[Any] | dict[str, Any]:
    """Return the parameters as a JSON list, or as a JSON object if they have names."""
    encoded = [_encode_parameter(parameter) for parameter in space.parameters]
    return encoded if space.names is None else dict(zip(space.names, encoded, strict=True))


def _encode_parameter(parameter: Parameter) -> dict[str, Any]:
    if isinstance(parameter, Categorical):
        return {"type": "categorical", "choices": _choice_labels(parameter)}
    bounds = {"low": parameter.low, "high": parameter.high}
    if isinstance(parameter, Share):
        return {"type": "share", **bounds, "group": parameter.group}
    # Fields that were added later are omitted at their defaults, so that old journals still match.
    if isinstance(parameter, Real):
        step = {"step": parameter.step} if parameter.step else {}
        return {"type": "real", **bounds, "log": parameter.log, **step}
    log = {"log": True} if parameter.log else {}
    step = {"step": parameter.step} if parameter.step > 1 else {}
    return {"type": "integer", **bounds, **log, **step}


def decode_parameters(encoded: list[Any] | dict[str, Any]) -> Space:
    """Rebuild the search space from a journal. A choice that is not JSON comes back as text."""

    def decode(fields: dict[str, Any]) -> Parameter:
        arguments = {key: value for key, value in fields.items() if key != "type"}
        return PARAMETER_TYPES[fields["type"]](**arguments)

    if isinstance(encoded, dict):
        return Space({name: decode(fields) for name, fields in encoded.items()})
    return Space(list(map(decode, encoded)))
