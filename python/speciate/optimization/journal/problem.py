"""What a "start" event says of the parameters, and of what results are worth."""

import math
from typing import Any

import numpy as np

from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.codec import labels_of, with_nulls
from speciate.optimization.parameters import Categorical, Integer, Parameter, Real, Share
from speciate.optimization.space import Space


def returns_of(scoring: Scoring) -> str:
    """Return what a journal calls the results."""
    if scoring.measured:
        return "predictions"
    return "named results" if scoring.goals else (scoring.kind or Kind.VALUE).value


def describe_scoring(scoring: Scoring) -> dict[str, Any]:
    """Return all that `read_scoring` needs beside the kind of results."""

    def plain(place: Any) -> Any:
        is_number = type(place) is int or (type(place) is float and math.isfinite(place))
        return place if is_number else str(place)

    found: dict[str, Any] = {"loss": scoring.loss.name, "f_scale": scoring.loss.f_scale}
    found |= {
        "limits": {name: list(ends) for name, ends in scoring.limits.items()},
        "goals": scoring.goals,
        "named": scoring.named,
    }
    if measured := scoring.measured:
        found |= {
            "measured": with_nulls(measured.values),
            "sigma": with_nulls(measured.sigma),
            "absolute_sigma": scoring.absolute_sigma,
            "shape": measured.shape,
            "places": {name: list(map(plain, rows)) for name, rows in measured.places.items()},
        }
    return found


def read_scoring(start: dict[str, Any]) -> Scoring:
    """Return the scoring that a "start" event describes."""
    stored, returns, measured = start.get("scoring", {}), returns_in(start["problem"]), None
    if returns == "predictions":
        values, sigma = (np.array(stored[key], float) for key in ("measured", "sigma"))
        shape = stored["shape"] and tuple(stored["shape"])
        kind, measured = Kind.RESIDUALS, Measured(values, sigma, shape, stored["places"])
    elif returns == "named results":
        kind = Kind.OBJECTIVES if len(stored["goals"]) > 1 else Kind.VALUE
    else:
        kind = Kind(returns)
    loss = Loss(stored.get("loss", "linear"), stored.get("f_scale", 1.0))
    others = stored.keys() & {"absolute_sigma", "limits", "goals", "named"}
    return Scoring(kind, loss, measured, **{key: stored[key] for key in others})


def returns_in(problem: dict[str, Any]) -> str:
    """Return `returns_of` for a problem in a journal of any version."""
    return str(
        problem.get("returns", (Kind.RESIDUALS if problem["residuals"] else Kind.VALUE).value)
    )


def read_parameters(described: Any) -> Space:
    """Return the inverse of `describe_parameters`. A choice that is no JSON value is its label."""
    kinds: dict[str, Any] = {
        "real": Real,
        "integer": Integer,
        "share": Share,
        "categorical": Categorical,
    }

    def read(fields: dict[str, Any]) -> Any:
        return kinds[fields["type"]](**{key: each for key, each in fields.items() if key != "type"})

    if isinstance(described, dict):
        return Space({name: read(each) for name, each in described.items()})
    return Space(list(map(read, described)))


def describe_parameters(space: Space) -> list[Any] | dict[str, Any]:
    """Return the parameters as plain JSON values, by name if they have names."""
    described = [_describe_parameter(parameter) for parameter in space.parameters]
    return described if space.names is None else dict(zip(space.names, described, strict=True))


def _describe_parameter(parameter: Parameter) -> dict[str, Any]:
    if isinstance(parameter, Categorical):
        return {"type": "categorical", "choices": labels_of(parameter)}
    ends = {"low": parameter.low, "high": parameter.high}
    if isinstance(parameter, Share):
        return {"type": "share", **ends, "group": parameter.group}
    # What earlier versions could not say is left out unless it is used, so their journals match.
    if isinstance(parameter, Real):
        return {"type": "real", **ends, "log": parameter.log} | (
            {"step": parameter.step} if parameter.step else {}
        )
    return (
        {"type": "integer", **ends}
        | ({"log": True} if parameter.log else {})
        | ({"step": parameter.step} if parameter.step > 1 else {})
    )
