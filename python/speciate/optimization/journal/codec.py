"""Converting points and outcomes to the JSON values in a journal, and back."""

import json
import math
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import Labelled, WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.fingerprint import content_text
from speciate.optimization.parameters import Categorical
from speciate.optimization.space import Point, Row, Space


class PointCodec:
    """Converts the points of one search space to JSON values, and back."""

    def __init__(self, space: Space) -> None:
        self._space = space
        # For each parameter, the JSON values of its choices. Empty unless it is categorical.
        self._labels = [
            choice_labels(parameter) if isinstance(parameter, Categorical) else []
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
            if any(self._choice_indices):
                values = [
                    indices[json.dumps(value)] if indices else value
                    for value, indices in zip(values, self._choice_indices, strict=True)
                ]
            row = tuple(map(float, values))
        except (KeyError, TypeError, ValueError):
            return None
        return row if space.is_within_bounds(row) else None

    def decode(self, stored: Any) -> Point | None:
        """Return a stored point, or None if the current bounds or step sizes do not permit it."""
        row = self.decode_row(stored)
        if row is None:
            return None
        try:  # `parse_point` validates the point, including its step sizes.
            return self._space.point(self._space.parse_point(self._space.point(row)))
        except ValueError:
            return None


def encode_outcome(outcome: Observation) -> dict[str, Any]:
    """Return the "result" or "failure" event for `outcome`, without its id and point."""
    details: dict[str, Any] = {"seconds": round(outcome.seconds, 6)}
    if outcome.info:
        details["info"] = outcome.info
    if outcome.failure is not None:
        return {"event": "failure", "cause": outcome.failure, **details}
    if margins := outcome.constraints.tolist():
        names = outcome.constraint_names
        details["constraints"] = dict(zip(names, margins, strict=True)) if names else margins
    value = to_json_list(outcome.returned) if outcome.returned.size else outcome.value
    return {"event": "result", "value": value, **details, "labels": outcome.labels}


def decode_outcome(event: dict[str, Any], scoring: Scoring) -> Observation:
    """Return the outcome in a "result", "failure" or "check" event, scored with `scoring`."""
    value, info = event.get("value"), event.get("info")
    is_bare_number = type(value) is float and not info and "constraints" not in event
    if event["event"] == "failure" or value is None:
        outcome = Observation(failure=event.get("cause", ""), info=info)
    elif is_bare_number and scoring.kind is Kind.VALUE:
        outcome = Observation(value)  # A fast path for the most common case.
    else:
        labels = event.get("labels") or None
        if labels and len(labels) != np.size(value):
            labels = None
        numbers = Labelled(np.atleast_1d(value).astype(float), labels)
        # A program's constraints are recomputed from its named results, with the current limits.
        margins = () if scoring.named else event.get("constraints", ())
        try:
            outcome = scoring.read(Outcome(numbers, margins, info))
        except WrongKindError as error:
            outcome = Observation(failure=str(error), error=error)
    outcome.seconds = event["seconds"]
    return outcome


def choice_labels(parameter: Categorical) -> list[Any]:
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
