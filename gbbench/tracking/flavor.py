"""A packed model as the folder that `mlflow.pyfunc` loads, with no pickle.

`mlflow.pyfunc.save_model` is not used: it scans every installed package, which would add a quarter
of a second to each sweep, and copies a `uv.lock` in which gbbench may come from an index.
"""

import json
import platform
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import numpy as np
import yaml
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import ParamSchema, ParamSpec, Schema, TensorSpec

import gbbench
from gbbench.tracking.packing import CODE, DATA, Column, PackedModel, Tensor

METHOD = "predict_method"
_LOADER = "gbbench_loader"
_ENVIRONMENTS = {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}


def save_model(
    path: str | Path,
    mlflow_model: Model,
    packed: PackedModel,
    signature: ModelSignature | None = None,
    requirements: Sequence[str] | None = None,
) -> None:
    """MLflow's `Model.log` calls this by name."""
    folder, model = Path(path), mlflow_model
    loader = Path(__file__).with_name("loader.py").read_bytes()
    files = packed.files | {f"{CODE}/{_LOADER}.py": loader}
    texts = _environment(list(pinned_requirements() if requirements is None else requirements))
    if packed.example:
        model.saved_input_example_info, examples = _example(packed)
        texts |= examples
    for name, content in (files | {name: text.encode() for name, text in texts.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    _archive_package(folder / CODE / "gbbench.zip")

    model.signature = ModelSignature(
        signature.inputs if signature else _schema(packed.takes),
        (signature and signature.outputs) or _schema(packed.gives),
        ParamSchema([ParamSpec(METHOD, "string", "predict")]),
    )
    if packed.classes:
        model.metadata = {"classes": packed.classes} | (model.metadata or {})
    model.add_flavor(
        "python_function",
        loader_module=_LOADER,
        data=DATA,
        code=CODE,
        env=_ENVIRONMENTS,
        python_version=platform.python_version(),
    )
    model.model_size_bytes = sum(f.stat().st_size for f in folder.rglob("*") if f.is_file())
    model.save(folder / "MLmodel")


def pinned_requirements() -> list[str]:
    """What gbbench requires, at the versions installed here. It does not name gbbench itself."""
    from packaging.requirements import Requirement

    needed = map(Requirement, metadata.requires("gbbench") or ())
    names = [each.name for each in needed if not each.marker or each.marker.evaluate()]
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]


def _environment(requirements: list[str]) -> dict[str, str]:
    python = platform.python_version()
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    virtualenv = {"python": python, "build_dependencies": ["pip"]}
    virtualenv["dependencies"] = ["-r requirements.txt"]
    return {
        "requirements.txt": "\n".join(requirements) + "\n",
        _ENVIRONMENTS["conda"]: yaml.safe_dump(conda),
        _ENVIRONMENTS["virtualenv"]: yaml.safe_dump(virtualenv),
    }


def _example(packed: PackedModel) -> tuple[dict[str, str], dict[str, str]]:
    """Its entry in MLmodel, and its files: the rows, and a request that holds them."""
    plain, request = "input_example.json", "serving_input_example.json"
    entry = {"artifact_path": plain, "serving_input_path": request, "type": "ndarray"}
    rows: object = packed.example
    if packed.example_columns:
        entry |= {"type": "dataframe", "pandas_orient": "split"}
        rows = {"columns": packed.example_columns, "data": rows}
    form = "dataframe_split" if packed.example_columns else "inputs"
    return entry, {plain: json.dumps(rows), request: json.dumps({form: rows})}


def _schema(described: list[Column] | Tensor | None) -> Schema | None:
    if isinstance(described, Tensor):
        return Schema([TensorSpec(np.dtype(described.dtype), described.shape)])
    return Schema.from_json(json.dumps(list(map(asdict, described)))) if described else None


def _archive_package(file: Path) -> None:
    """As one file, since a server takes a request for each."""
    package = Path(gbbench.__file__).parent
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1, strict_timestamps=False) as zip_:
        for source in sorted(package.rglob("*.py")):
            if source.relative_to(package).parts[0] != "bundled":
                zip_.write(source, source.relative_to(package.parent))
