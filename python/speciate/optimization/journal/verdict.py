"""The journal's "end" event: the result's fields that cannot be rebuilt from the evaluations."""

import math
from typing import Any

import numpy as np

from speciate.optimization.fits.diagnosis import covariance_to_correlation
from speciate.optimization.journal.codec import PointCodec, to_json_list
from speciate.optimization.result import build_minimum
from speciate.optimization.space import Space

_OF_THE_RUN = ("stop_reason", "success", "nit")
_OF_THE_POINT = ("converged", "message", "note", "at_bounds")


def encode_verdict(result: Any, space: Space) -> dict[str, Any]:
    """Return the fields of the "end" event: stop reason, minima and any standard errors."""
    fields, codec = {name: result[name] for name in _OF_THE_RUN + _OF_THE_POINT}, PointCodec(space)
    fields["minima"] = [{"x": codec.encode(each.x), "value": each.fun} for each in result.minima]
    if result.get("covariance") is not None:
        stderr = np.array(list(result.stderr.values()) if space.names else result.stderr)
        fields |= {"stderr": to_json_list(stderr), "covariance": to_json_list(result.covariance)}
        fields["open"] = np.flatnonzero(np.isinf(stderr)).tolist()
    return fields


def decode_verdict(event: dict[str, Any], result: Any, space: Space) -> dict[str, Any]:
    """Return the result fields in an "end" event. Omit those that describe another best point."""
    codec, fields = PointCodec(space), {name: event[name] for name in _OF_THE_RUN}
    minima = [
        (row, each["value"]) for each in event["minima"] if (row := codec.decode_row(each["x"]))
    ]
    if event["minima"] and not (
        minima and result.x is not None and minima[0][0] == space.parse_point(result.x)
    ):
        # The best point was a warm start's, or a mean under noise.
        return fields | {"message": f"The optimisation has ended. {result.note}"}
    fields |= {name: event[name] for name in _OF_THE_POINT}
    fields["minima"] = [build_minimum(space, row, value, "cost" in result) for row, value in minima]
    if "covariance" in event:
        stderr, covariance = (np.array(event[key], float) for key in ("stderr", "covariance"))
        stderr[event["open"]] = covariance[event["open"], event["open"]] = math.inf
        fields |= {"stderr": space.by_name(stderr), "covariance": covariance}
        fields["correlation"] = covariance_to_correlation(covariance)
    return fields
