"""Saving and loading a model as JSON, which holds data and no code. See docs/formats/model.md."""

import json
import math
import os
import types
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from speciate._core import __version__
from speciate.io.limits import check_bytes
from speciate.io.write.atomic import atomic_path
from speciate.tables.features import CategoricalFeature, Feature, LocationFeature
from speciate.tables.model import TableModel

_FORMAT = "speciate-model"
_VERSION = 1
_MAX_BYTES = 2**30
_NOT_A_MODEL = "This is not a model that was saved by speciate."


def to_document(model: TableModel) -> dict[str, Any]:
    """Convert a model to plain lists and dicts, ready to be written as JSON."""
    features = [{"kind": feature.kind} | asdict(feature) for feature in model.features]
    header = {"format": _FORMAT, "version": _VERSION, "release": __version__}
    return header | asdict(model) | {"features": features}


def from_document(document: object) -> TableModel:
    """Convert parsed JSON to a model. Raise a ValueError if it is not a valid model."""
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError(_NOT_A_MODEL)
    if document.get("version") != _VERSION:
        raise ValueError(
            f"The model has format version {document.get('version')!r}, but this release reads "
            f"only version {_VERSION}. Upgrade speciate."
        )
    model: TableModel = _parse_as(TableModel, document, "model")
    features, clusters = model.features, model.clusters
    lengths = {len(model.separation), len(model.weights)}
    lengths |= {len(cluster.cells) for cluster in clusters}
    if not features or not clusters or lengths != {len(features)}:
        raise ValueError("The model is corrupt: it lacks features or clusters. Fit it again.")
    if model.metric not in (None, "cosine"):
        raise ValueError(f"The model uses the unknown metric {model.metric!r}. Upgrade speciate.")
    has_invalid_feature = any(
        (isinstance(feature, CategoricalFeature) and not feature.categories)
        or (isinstance(feature, LocationFeature) and feature.narrowing <= 0)
        for feature in features
    )
    points = [model.origin, model.factor, model.mean, *(cluster.center for cluster in clusters)]
    n_coordinates = sum(feature.width for feature in features)
    if has_invalid_feature or any(len(point) != n_coordinates for point in points):
        raise ValueError(
            "The model is corrupt: its centres do not match its features. Fit it again."
        )
    return model


def _parse_as(annotation: Any, value: Any, path: str) -> Any:
    """Recursively convert a JSON `value` to the type `annotation`, or raise a ValueError.

    `path` is the value's position in the document, such as "model.clusters.reach".
    """
    arguments = get_args(annotation)
    if annotation == Feature:  # The "kind" key selects the class.
        kind = value.get("kind") if isinstance(value, dict) else None
        annotation = next((cls for cls in arguments if cls.kind == kind), None)
    elif isinstance(annotation, types.UnionType):  # All other unions have the form `T | None`.
        return None if value is None else _parse_as(arguments[0], value, path)
    if is_dataclass(annotation) and isinstance(annotation, type) and isinstance(value, dict):
        hints = get_type_hints(annotation)
        names = [field.name for field in fields(annotation)]
        parsed = [_parse_as(hints[name], value.get(name), f"{path}.{name}") for name in names]
        return annotation(*parsed)
    container = get_origin(annotation)
    if container and isinstance(value, list | tuple):
        allows_any_length = container is list or Ellipsis in arguments
        if allows_any_length or len(value) == len(arguments):
            return container(_parse_as(arguments[0], item, path) for item in value)
    elif annotation is float and type(value) in (int, float) and abs(value) < math.inf:
        return float(value)
    elif annotation in (int, str) and type(value) is annotation:
        return value
    raise ValueError(f"The model is corrupt: {path} has the invalid value {str(value)[:40]}.")


def is_model_file(path: Path) -> bool:
    """Return whether the first bytes of a file identify it as a saved model."""
    with path.open("rb") as file:
        return f'"{_FORMAT}"'.encode() in file.read(100)


def save(model: TableModel, path: str | os.PathLike[str]) -> None:
    """Write a model atomically. An existing file is replaced only if it is empty or a model."""
    path = Path(path)
    if path.exists() and path.stat().st_size and not is_model_file(path):
        raise ValueError(f"Cannot write {path}: it exists and is not a model. Choose another name.")
    text = json.dumps(to_document(model), indent=1, allow_nan=False)
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="ascii")


def load(path: str | os.PathLike[str]) -> TableModel:
    """Read a model from a JSON file. Raise a ValueError that names the file if it is invalid."""
    check_bytes(Path(path).stat().st_size, _MAX_BYTES, str(path))
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {_NOT_A_MODEL} A model is a JSON file.") from error
    try:
        return from_document(document)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path}: {error}") from None
