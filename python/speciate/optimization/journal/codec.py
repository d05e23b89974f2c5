"""Points and outcomes as the JSON values that a journal holds."""

import json
import math
from typing import Any

import numpy as np

from speciate.optimization.goal.numbers import Labelled, WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.fingerprint import content_text
from speciate.optimization.parameters import Categorical
from speciate.optimization.space import Point, Row, Space


class PointCodec:
    """Turns the points of one space into JSON values and back."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._labels = [
            labels_of(p) if isinstance(p, Categorical) else None for p in space.parameters
        ]
        self._places = [
            {json.dumps(label): at for at, label in enumerate(each or ())} for each in self._labels
        ]

    def encode(self, x: Point) -> list[Any] | dict[str, Any]:
        """Return `x` as JSON values."""
        if not isinstance(x, dict):
            return list(x.tolist())
        named = zip(x.items(), self._space.parameters, self._labels, strict=True)
        return {
            name: choices[parameter.index(value)] if choices else value  # type: ignore[union-attr]
            for (name, value), parameter, choices in named
        }

    def row_of(self, stored: Any) -> Row | None:
        """Return the point that was stored, or None if it lies outside the bounds."""
        space = self._space
        try:
            values = stored if space.names is None else [stored[name] for name in space.names]
            if any(self._places):
                pairs = zip(values, self._places, strict=True)
                values = [each[json.dumps(value)] if each else value for value, each in pairs]
            row = tuple(map(float, values))
        except (KeyError, TypeError, ValueError):
            return None
        return row if space.holds(row) else None

    def decode(self, stored: Any) -> Point | None:
        """Return that point if the search could ask for it today, on its steps and all."""
        space, row = self._space, self.row_of(stored)
        try:
            return None if row is None else space.point(space.row_of(space.point(row)))
        except ValueError:
            return None


def encode_outcome(outcome: Observation) -> dict[str, Any]:
    """Return the kind and the fields of the event that records `outcome`."""
    rest: dict[str, Any] = {"seconds": round(outcome.seconds, 6)}
    rest |= {"info": outcome.info} if outcome.info else {}
    if outcome.failure is not None:
        return {"event": "failure", "cause": outcome.failure} | rest
    if margins := outcome.constraints.tolist():
        names = outcome.constraint_names
        rest["constraints"] = dict(zip(names, margins, strict=True)) if names else margins
    value = with_nulls(outcome.returned) or outcome.value
    return {"event": "result", "value": value} | rest | {"labels": outcome.labels}


def decode_outcome(event: dict[str, Any], scoring: Scoring) -> Observation:
    """Return what a "result", "failure" or "check" event is worth under `scoring`."""
    value, info = event.get("value"), event.get("info")
    if event["event"] == "failure" or value is None:
        outcome = Observation(failure=event.get("cause", ""), info=info)
    elif (
        type(value) is float and scoring.kind is Kind.VALUE and not (info or "constraints" in event)
    ):
        outcome = Observation(value)  # Most are, and a long journal should load at once.
    else:
        if len(labels := event.get("labels") or ()) != np.size(value):
            labels = None
        numbers = Labelled(np.atleast_1d(value).astype(float), labels or None)
        # A program's constraints follow from its results, under today's limits.
        margins = () if scoring.named else event.get("constraints", ())
        try:
            outcome = scoring.read(Outcome(numbers, margins, info))
        except WrongKindError as error:
            outcome = Observation(failure=str(error), error=error)
    outcome.seconds = event["seconds"]
    return outcome


def labels_of(parameter: Categorical) -> list[Any]:
    """Return the JSON value that stands for each choice: itself where possible."""
    return [_label(index, choice) for index, choice in enumerate(parameter.choices)]


def _label(index: int, choice: Any) -> Any:
    plain = choice.item() if isinstance(choice, np.generic) else choice
    if isinstance(plain, str | int | None) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    return f"#{index} {content_text(plain)}"


def with_nulls(numbers: Any) -> Any:
    """Return an array as lists, with None for what JSON cannot hold."""
    return np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
