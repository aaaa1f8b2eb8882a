"""A run's model, in the form that `mlflow.pyfunc.load_model` reads, with no pickle."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import gbbench
from gbbench.tracking.values import artifact_bytes

if TYPE_CHECKING:
    from mlflow import MlflowClient

MODEL_FILE = "model.gbb"
_LOADER = "gbbench.tracking.pyfunc"


def log(client: "MlflowClient", run_id: str, model: Path, plugins: Iterable[Path]) -> None:
    """Log a model file as "model", with copies of the plug-in files that it needs."""
    from mlflow.pyfunc import save_model

    with TemporaryDirectory() as scratch:
        files, folder = Path(scratch, "gbbench"), Path(scratch, "model")
        files.mkdir()
        shutil.copyfile(model, files / MODEL_FILE)
        for number, plugin in enumerate(plugins):
            shutil.copyfile(plugin, files / f"{number:03}_{Path(plugin).name}")
        # Naming the requirements spares the two seconds that MLflow takes to infer them.
        requirements = [f"gbbench=={gbbench.__version__}"]
        save_model(folder, loader_module=_LOADER, data_path=files, pip_requirements=requirements)
        client.log_artifacts(run_id, str(folder), folder.name)


def is_registered(client: "MlflowClient", run_id: str) -> bool:
    if not client.list_artifacts(run_id, "model"):
        return False
    queries = f"run_id = '{run_id}'", f"source_path LIKE '%{run_id}%'"  # a version may name no run
    return any(client.search_model_versions(query) for query in queries)


def holds(client: "MlflowClient", run_id: str, model: Path) -> bool:
    return artifact_bytes(client, run_id, f"model/data/gbbench/{MODEL_FILE}") == model.read_bytes()


def how_to_load(run_id: str) -> str:
    return (
        "To load the model, with `MLFLOW_TRACKING_URI` naming this store:\n\n"
        f'```python\nmodel = mlflow.pyfunc.load_model("runs:/{run_id}/model")\n```'
    )
