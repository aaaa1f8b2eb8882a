"""The model file: an uncompressed zip of `model.json` and little-endian arrays.

Kernels index with these arrays unchecked, so loading checks everything first. It runs no code from
the file. The layout is in docs/reference.md.
"""

import json
import math
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

from gbbench.data.dataset import Task
from gbbench.data.encoding.features import MAX_LEVELS, Feature
from gbbench.data.encoding.schema import MAX_FEATURES, Schema
from gbbench.data.encoding.values import Kind
from gbbench.data.offsets import Offset
from gbbench.errors import InputError
from gbbench.files import replacing
from gbbench.losses.base import Loss
from gbbench.model.ensemble import Combine, Model, Round
from gbbench.model.learnt import Learnt, describe_loss, with_learnt
from gbbench.model.linear import owners
from gbbench.model.overflow import check_range
from gbbench.model.stored_encoders import StoredEncoding, describe_encoding, restored_encoding
from gbbench.registry import components, is_built_in, resolve
from gbbench.trees.tree import NODE, TERM, Tree

FORMAT, VERSION = "gbbench model", 2
NODE_FIELDS = {
    "left": "<i4",
    "feature": "<i4",
    "threshold": "<f8",
    "set_start": "<i4",
    "set_size": "<i4",
    "missing_left": "u1",
    "gain": "<f8",
    "cover": "<f8",
}
STORED_TERM = np.dtype([("feature", "<i4"), *((name, "<f8") for name in (TERM.names or ())[1:])])
ARRAYS: dict[str, Any] = {
    **NODE_FIELDS,
    "values": "<f8",
    "terms": STORED_TERM,
    "categories": "<u4",
    "coefficients": "<f8",
    "means": "<f8",
    "encoders": "u1",
}


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _StoredRound(_Stored):
    trees: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]]  # nodes, set words, output
    terms: list[NonNegativeInt] = []  # by tree, if any has linear leaves: how many a value has
    linear: bool
    weight: NonNegativeFloat
    dropped: list[NonNegativeInt]
    factor: NonNegativeFloat | list[NonNegativeFloat]
    error: float | None


class _StoredSchema(_Stored):
    n_features: int = Field(ge=1, le=MAX_FEATURES, strict=True)
    names: list[str] | None
    typed: list[tuple[NonNegativeInt, Kind, tuple[str, ...]]]  # position, kind, levels
    layout: dict[str, Any]


class _Header(_Stored):
    format: str
    version: int
    task: Task
    features: _StoredSchema
    classes: list[bool | int | float | str] | None
    class_dtype: str = Field(pattern=r"^(bool|u?int\d\d?|float\d\d|str|object|)$")
    link: dict[str, Any]
    learnt: dict[str, Learnt] = {}
    n_targets: int = Field(default=1, ge=1)
    plugin: str | None  # the file that defined the link, if it is not built in
    combine: Combine
    start: list[float] = Field(min_length=1)
    needs_margin: bool = False
    offset: Offset | None = None
    encoding: StoredEncoding | None = None
    leaf_width: int = Field(ge=1)
    rounds: list[_StoredRound] = Field(min_length=1)
    about: dict[str, Any]


def save_model(path: str | os.PathLike[str], model: Model, about: dict[str, Any]) -> None:
    """`about` is whatever else the caller wants back, in JSON's types."""
    trees, classes = model.members.trees, model.classes
    if classes is not None and not all(isinstance(c, int | float | str) for c in classes.tolist()):
        raise InputError("Only labels that are text, numbers or booleans can be saved.")
    check_range(model)  # so that nothing is written that cannot be read
    link, learnt = describe_loss(model)
    encoding, states = describe_encoding(model.encoding) if model.encoding else (None, b"")
    header = _Header(
        format=FORMAT,
        version=VERSION,
        task=model.task,
        features=_describe_schema(model.schema),
        classes=None if classes is None else classes.tolist(),
        class_dtype="" if classes is None else _dtype_name(classes),
        link=link,
        learnt=learnt,
        n_targets=model.n_targets,
        plugin=_origin(type(model.loss)),
        combine=model.combine,
        start=model.start.tolist(),
        needs_margin=model.needs_margin,
        offset=model.offset,
        encoding=encoding,
        leaf_width=trees[0].values.shape[1] if trees else 1,
        rounds=[_describe_round(round_) for round_ in model.rounds],
        about=about,
    )
    arrays = {
        **{name: [tree.nodes[name] for tree in trees] for name in NODE_FIELDS},
        "values": [tree.values for tree in trees],
        "terms": [t.terms[t.nodes["left"] == 0] for t in trees if t.terms is not None],
        "categories": [tree.categories for tree in trees],
        "coefficients": [r.coefficients for r in model.rounds if r.coefficients is not None],
        "means": [model.means] if model.means.any() else [],
        "encoders": [np.frombuffer(states, np.uint8)],
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal models make equal files.
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header.model_dump()))
        for name, parts in arrays.items():
            content = b"".join(part.astype(ARRAYS[name], copy=False).tobytes() for part in parts)
            archive.writestr(zipfile.ZipInfo(name), content)


def _dtype_name(labels: np.ndarray) -> str:
    return "str" if labels.dtype.kind in "UT" else labels.dtype.name


def _origin(link: type) -> str | None:
    file = getattr(sys.modules.get(link.__module__), "__file__", None)
    return None if is_built_in(link) or file is None else Path(file).name


def _describe_schema(schema: Schema) -> _StoredSchema:
    return _StoredSchema(
        n_features=schema.n_features,
        names=schema.names,
        typed=[(at, feature.kind, feature.levels) for at, feature in schema.typed.items()],
        layout=schema.layout,
    )


def _describe_round(round_: Round) -> _StoredRound:
    widths = [0 if tree.terms is None else tree.terms.shape[-1] for tree in round_.trees]
    return _StoredRound(
        trees=[(len(tree.nodes), len(tree.categories), tree.output) for tree in round_.trees],
        terms=widths if any(widths) else [],
        linear=round_.coefficients is not None,
        weight=round_.weight,
        dropped=round_.dropped.tolist(),
        factor=np.asarray(round_.factor, float).tolist(),
        error=round_.error,
    )


def load_model(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    with Path(path).open("rb") as file:
        try:
            header, arrays = _read(zipfile.ZipFile(file))
            return _assemble(header, arrays), header.about
        except InputError as error:
            raise InputError(f"Cannot load {path}. {error}") from None
        except Exception as error:  # zipfile, json and pydantic each have many ways to refuse
            cause = " ".join(str(error).split())[:160] or type(error).__name__
            raise InputError(f"{path} is damaged or is not a gbbench model: {cause}") from None


def _read(archive: zipfile.ZipFile) -> tuple[_Header, dict[str, np.ndarray]]:
    _require(all(m.compress_type == zipfile.ZIP_STORED for m in archive.infolist()), "compression")
    stored = json.loads(archive.read("model.json"))
    _require(stored["format"] == FORMAT and stored["version"] >= 1, "format")
    if stored["version"] > VERSION:
        raise InputError(
            f"It has format version {stored['version']}, newer than this gbbench reads "
            f"({VERSION}). Upgrade gbbench."
        )
    absent = ["means"] if stored["version"] == 1 else []
    absent += [] if "terms" in archive.namelist() else ["terms"]
    absent += [] if stored.get("encoding") else ["encoders"]
    arrays = {
        name: np.frombuffer(b"" if name in absent else archive.read(name), dtype)
        for name, dtype in ARRAYS.items()
    }
    return _Header.model_validate(stored), arrays


def _require(sound: Any, what: str) -> None:
    if not np.all(sound):
        raise ValueError(f"invalid {what}")


def _schema(stored: _StoredSchema) -> Schema:
    width, names = stored.n_features, stored.names
    _require(names is None or len(set(names)) == len(names) == width, "feature names")
    for position, kind, levels in stored.typed:
        has_levels = kind in ("category", "ordinal")
        _require(position < width and has_levels == bool(levels), "feature types")
        _require(len(set(levels)) == len(levels) <= MAX_LEVELS, "levels")
    typed = {position: Feature(kind, levels) for position, kind, levels in stored.typed}
    return Schema(width, names, typed, stored.layout)


def _link(header: _Header) -> Loss:
    if header.link["name"] not in components("loss"):
        source = f" from {header.plugin}" if header.plugin else ""
        raise InputError(
            f"It needs the plug-in loss {header.link['name']!r}{source}. "
            "Register that first, or pass --plugin FILE.py."
        )
    return with_learnt(resolve("loss", header.link), header.learnt)


def _assemble(header: _Header, arrays: dict[str, np.ndarray]) -> Model:
    schema, n_outputs = _schema(header.features), len(header.start)
    classes = None if header.classes is None else np.array(header.classes, header.class_dtype)
    link = _link(header)
    if header.task in ("binary", "multiclass"):
        n_classes = len(header.classes or ())
        _require(n_classes == 2 if header.task == "binary" else n_classes >= 2, "classes")
    else:
        _require(classes is None and (link.task != "multiclass" or header.n_targets > 1), "classes")
    _require(header.combine != "median" or n_outputs == 1, "number of outputs")
    encoding = None
    if header.encoding:
        encoding = restored_encoding(header.encoding, arrays["encoders"], schema)
    n_levels = (encoding.schema(schema) if encoding else schema).n_levels
    means = arrays["means"].copy() if len(arrays["means"]) else np.zeros(len(n_levels))
    _require(len(means) == len(n_levels) and (np.abs(means) < 1e300).all(), "means")
    _require(not means[n_levels > 0].any(), "means")
    _require(not header.needs_margin or header.combine in ("sum", "running_mean"), "margin")
    start = np.array(header.start)
    model = Model(
        schema, header.task, classes, link, header.combine, start, means, header.needs_margin
    )
    model.offset, model.n_targets, model.encoding = header.offset, header.n_targets, encoding
    _require(n_outputs == model.n_outputs, "number of outputs")
    trees = iter(_trees(header, arrays, n_levels))
    shape = (sum(r.linear for r in header.rounds), n_outputs, len(owners(n_levels)) + 1)
    _require(np.isfinite(arrays["coefficients"]), "coefficients")
    coefficients = iter(arrays["coefficients"].reshape(shape).copy())
    for index, stored in enumerate(header.rounds):
        _require(max(stored.dropped, default=-1) < index, "dropped rounds")
        _require(np.shape(stored.factor) in ((), (len(stored.dropped),)), "factors")
        _require(len(stored.trees) or stored.linear, "round")
        model.append(
            Round(
                [next(trees) for _ in stored.trees],
                next(coefficients) if stored.linear else None,
                stored.weight,
                np.array(stored.dropped, np.int64),
                np.array(stored.factor) if isinstance(stored.factor, list) else stored.factor,
                stored.error,
            )
        )
    if header.task == "multiclass" and link.defines("class_probabilities"):
        _require(model.response(start[:, None]).shape[1] == n_classes, "classes")
    check_range(model)
    return model


def _trees(header: _Header, arrays: dict[str, np.ndarray], n_levels: np.ndarray) -> list[Tree]:
    listed = [tree for stored in header.rounds for tree in stored.trees]
    n_nodes = sum(size for size, _, _ in listed)
    _require([len(arrays[name]) == n_nodes for name in NODE_FIELDS], "number of nodes")
    _require(len(arrays["categories"]) == sum(words for _, words, _ in listed), "categories")
    nodes = np.zeros(n_nodes, NODE)
    for name in NODE_FIELDS:
        nodes[name] = arrays[name]
    values = arrays["values"].reshape(n_nodes, header.leaf_width).copy()
    _require(np.isfinite(values), "leaf values")
    _require(np.isfinite(nodes["gain"] + nodes["cover"]) & ~np.isnan(nodes["threshold"]), "numbers")
    _require((nodes["feature"] >= 0) & (nodes["feature"] < len(n_levels)), "feature numbers")
    is_inner = nodes["left"] != 0
    _require((nodes["set_size"] != 0) == (is_inner & (n_levels[nodes["feature"]] > 0)), "splits")
    trees, first, first_word = [], 0, 0
    for size, n_words, output in listed:
        own, words = slice(first, first + size), slice(first_word, first_word + n_words)
        _require(output + header.leaf_width <= len(header.start), "outputs")
        _check_shape(nodes[own], n_words)
        trees.append(Tree(nodes[own], arrays["categories"][words].copy(), values[own], output))
        first, first_word = own.stop, words.stop
    widths = [width for each in header.rounds for width in each.terms or [0] * len(each.trees)]
    _add_terms(trees, widths, arrays["terms"])
    return trees


def _add_terms(trees: list[Tree], widths: list[int], stored: np.ndarray) -> None:
    """Only those of leaves are stored."""
    low, centre, high, first = stored["low"], stored["centre"], stored["high"], 0
    _require(
        np.isfinite(stored["slope"] * (high - low)) & (low <= centre) & (centre <= high), "terms"
    )
    for tree, width in zip(trees, widths, strict=True):
        if width:
            is_leaf, features = tree.nodes["left"] == 0, tree.nodes["feature"]
            shape = *tree.values[is_leaf].shape, width
            own = stored[first : first + math.prod(shape)].reshape(shape)
            _require(np.isin(own["feature"], features[~is_leaf]), "features of terms")
            tree.terms, first = np.zeros((*tree.values.shape, width), TERM), first + own.size
            tree.terms[is_leaf] = own
    _require(first == len(stored), "number of terms")


def _check_shape(nodes: np.ndarray, n_words: int) -> None:
    """Breadth-first order, in which the k-th inner node's children are 2k + 1 and 2k + 2."""
    inner, left, cover = np.flatnonzero(nodes["left"]), nodes["left"], nodes["cover"]
    _require(len(nodes) == 2 * len(inner) + 1, "tree")
    _require((left[inner] == 2 * np.arange(len(inner)) + 1) & (left[inner] > inner), "tree")
    _require((cover >= 0).all() and (cover[inner] == cover[1::2] + cover[2::2]).all(), "covers")
    start, size = nodes["set_start"].astype(np.int64), np.abs(nodes["set_size"].astype(np.int64))
    _require((start >= 0) & (start + size <= n_words), "categories")
