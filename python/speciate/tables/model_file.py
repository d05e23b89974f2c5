"""A model as JSON, which holds numbers and names and never code. See docs/formats/model.md."""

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
from speciate.tables.features import Category, Feature, Place, spans
from speciate.tables.model import TableModel

FORMAT, VERSION = "speciate-model", 1
_MAX_BYTES = 2**30


def document_of(model: TableModel) -> dict[str, Any]:
    """Return a model as plain lists and dicts."""
    features = [{"kind": feature.kind} | asdict(feature) for feature in model.features]
    heading = {"format": FORMAT, "version": VERSION, "release": __version__}
    return heading | asdict(model) | {"features": features}


def model_of(document: Any) -> TableModel:
    """Return the model that a document describes, or say what is wrong with it."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("this is not a model that speciate saved")
    if document.get("version") != VERSION:
        raise ValueError(
            f"the model has format version {document.get('version')!r}, and this release reads "
            f"{VERSION}; upgrade speciate"
        )
    model: TableModel = _read(TableModel, document, "model")
    by_feature: list[list[Any]] = [
        model.separation,
        model.weights,
        *(each.cells for each in model.clusters),
    ]
    if not (model.features and model.clusters) or set(map(len, by_feature)) != {
        len(model.features)
    }:
        raise ValueError("the model is damaged: it lacks features or clusters")
    points = [model.origin, model.factor, model.mean, *(each.center for each in model.clusters)]
    is_empty = any(isinstance(each, Category) and not each.categories for each in model.features)
    is_empty |= any(isinstance(each, Place) and each.narrowing <= 0 for each in model.features)
    if model.metric not in (None, "cosine"):
        raise ValueError(f"the model's metric, {model.metric!r}, is not known; upgrade speciate")
    if is_empty or set(map(len, points)) != {spans(model.features)[-1].stop}:
        raise ValueError("the model is damaged: its centres do not fit its features")
    return model


def _read(kind: Any, value: Any, where: str) -> Any:
    """Return `value` as the type `kind`, which is one of those that the model's fields have."""
    options = get_args(kind)
    if kind == Feature:
        name = value.get("kind") if isinstance(value, dict) else None
        kind = next((each for each in options if each.kind == name), None)
    elif isinstance(kind, types.UnionType):
        return None if value is None else _read(options[0], value, where)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        hints = get_type_hints(kind)
        return kind(
            *(
                _read(hints[each.name], value.get(each.name), f"{where}.{each.name}")
                for each in fields(kind)
            )
        )
    if (container := get_origin(kind)) and isinstance(value, list | tuple):
        if container is list or Ellipsis in options or len(value) == len(options):
            return container(_read(options[0], item, where) for item in value)
    elif kind is float and type(value) in (int, float) and abs(value) < math.inf:
        return float(value)
    elif kind in (int, str) and type(value) is kind:
        return value
    raise ValueError(f"the model is damaged: {where} cannot be {str(value)[:40]}")


def is_model_file(path: Path) -> bool:
    """Say whether a file starts as a saved model does."""
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(100)


def save(model: TableModel, path: str | os.PathLike[str]) -> None:
    """Write a model, whole or not at all. No file but an earlier model is replaced."""
    path = Path(path)
    if path.exists() and path.stat().st_size and not is_model_file(path):
        raise ValueError(f"cannot write {path}: it exists, and is not a model; choose another name")
    text = json.dumps(document_of(model), indent=1, allow_nan=False)
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="ascii")


def load(path: str | os.PathLike[str]) -> TableModel:
    """Read a model."""
    check_bytes(Path(path).stat().st_size, _MAX_BYTES, str(path))
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: this is not a model that speciate saved ({error})") from None
    try:
        return model_of(document)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path}: {error}") from None
