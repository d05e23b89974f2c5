"""Encoding and decoding the parameters and scoring rules in a journal's "start" event."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.codec import choice_labels, to_json_list
from speciate.optimization.parameters import Categorical, Integer, Parameter, Real, Share
from speciate.optimization.space import Space

#: The parameter classes, by their `type` in a journal or a problem file.
PARAMETER_TYPES: dict[str, Callable[..., Parameter]] = {
    "real": Real,
    "integer": Integer,
    "share": Share,
    "categorical": Categorical,
}


def encode_result_type(scoring: Scoring) -> str:
    """Return the journal's name for what the objective returns, such as "residuals"."""
    if scoring.measured:
        return "predictions"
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
        "goals": scoring.goals,
        "named": scoring.named,
    }
    if measured := scoring.measured:
        fields |= {
            "measured": to_json_list(measured.values),
            "sigma": to_json_list(measured.sigma),
            "absolute_sigma": scoring.absolute_sigma,
            "shape": measured.shape,
            "places": {name: list(map(number_or_text, x)) for name, x in measured.places.items()},
        }
    return fields


def decode_scoring(start_event: dict[str, Any]) -> Scoring:
    """Return the scoring rules in a "start" event, with defaults for what old versions lack."""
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
    """Return one parameter's type and its bounds or choices as a JSON object."""
    if isinstance(parameter, Categorical):
        return {"type": "categorical", "choices": choice_labels(parameter)}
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
    """Invert `encode_parameters`. A choice that JSON could not hold comes back as its label."""

    def decode(fields: dict[str, Any]) -> Parameter:
        arguments = {key: value for key, value in fields.items() if key != "type"}
        return PARAMETER_TYPES[fields["type"]](**arguments)

    if isinstance(encoded, dict):
        return Space({name: decode(fields) for name, fields in encoded.items()})
    return Space(list(map(decode, encoded)))
