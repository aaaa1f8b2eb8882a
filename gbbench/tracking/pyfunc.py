"""A saved model in the form that `mlflow.pyfunc.load_model` reads, with no pickle."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gbbench
from gbbench.registry import load_plugin
from gbbench.tracking.store import configure_mlflow

_MODEL = "model.gbb"


def save_pyfunc(model_file: Path, folder: Path, plugins: Iterable[str | Path] = ()) -> Path:
    """Write an MLflow model into the new `folder`, with copies of the plug-in files it needs."""
    configure_mlflow()
    from mlflow.pyfunc import save_model

    with TemporaryDirectory() as scratch:
        files = Path(scratch) / "gbbench"
        files.mkdir()
        shutil.copyfile(model_file, files / _MODEL)
        for number, plugin in enumerate(plugins):
            shutil.copyfile(plugin, files / f"{number:03}_{Path(plugin).name}")
        # Naming the requirements spares the two seconds that MLflow takes to infer them.
        requirements = [f"gbbench=={gbbench.__version__}"]
        save_model(folder, loader_module=__name__, data_path=files, pip_requirements=requirements)
    return folder


class _Served:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self._estimator.predict(model_input)

    def get_raw_model(self) -> Any:
        return self._estimator


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name, with the folder that `save_pyfunc` filled."""
    for plugin in sorted(Path(path).glob("*.py")):
        load_plugin(plugin)
    return _Served(gbbench.load(Path(path) / _MODEL))
