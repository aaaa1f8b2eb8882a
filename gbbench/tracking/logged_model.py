"""A run's model as one of MLflow's logged models, with its dataset and its scores."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gbbench.tracking.values import MAX_VALUE, artifact_bytes

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import LoggedModel, Metric, RunInfo

    from gbbench.tracking.packing import PackedModel, TrainingData

NAME = "model"
_DIGEST = "gbbench.digest"
_MAX_NAME, _MAX_SCHEMA = 500, 2**20 - 1


class RunModels:
    """The models of one run. `runs:/ID/model` is the latest.

    A run of layout 1 has its one model among its artifacts instead.
    """

    def __init__(self, client: "MlflowClient", run: "RunInfo") -> None:
        self._client, self._run = client, run
        query = f"source_run_id = '{run.run_id}' AND name = '{NAME}'"
        self._logged = client.search_logged_models([run.experiment_id], query)  # the latest first
        self._is_artifact = any(file.path == NAME for file in client.list_artifacts(run.run_id))

    def holds(self, packed: "PackedModel") -> bool:
        from gbbench.tracking.packing import DATA, MODEL_FILE, digest_of

        if self._is_artifact:
            content = artifact_bytes(self._client, self._run.run_id, f"{NAME}/{DATA}/{MODEL_FILE}")
            return digest_of(content) == packed.digest
        return any(model.tags.get(_DIGEST) == packed.digest for model in self._logged[:1])

    def is_registered(self) -> bool:
        if not (self._is_artifact or self._logged):
            return False
        # A version may name no run.
        ids = [self._run.run_id, *(model.model_id for model in self._logged)]
        queries = [f"run_id = '{ids[0]}'", *(f"source_path LIKE '%{each}%'" for each in ids)]
        return any(map(self._client.search_model_versions, queries))

    def log(self, packed: "PackedModel", scores: Iterable["Metric"]) -> None:
        """Add the model, or complete it if it is there."""
        from mlflow.entities import LoggedModelOutput, Metric
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        client, run, data = self._client, self._run, packed.data
        is_held = self.holds(packed)
        if data:
            log_dataset(client, run.run_id, data)
        if self._is_artifact:
            if is_held:
                return
            get_artifact_repository(run.artifact_uri, client.tracking_uri).delete_artifacts(NAME)
        model = self._logged[0] if is_held else self._create(packed)
        if model.status != "READY":
            self._upload(model, packed)
            # Of several models, MLflow registers the one of the highest step.
            client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, len(self._logged))])
            client.finalize_logged_model(model.model_id, "READY")
        links = {"model_id": model.model_id}
        if data:
            links |= {"dataset_name": data.name[:_MAX_NAME], "dataset_digest": data.digest}
        linked = [Metric(each.key, each.value, each.timestamp, 0, **links) for each in scores]
        client.log_batch(run.run_id, linked)

    def _create(self, packed: "PackedModel") -> "LoggedModel":
        run, tags = self._run, {_DIGEST: packed.digest}
        return self._client.create_logged_model(
            run.experiment_id, NAME, run.run_id, tags, parameters(packed), packed.task
        )

    def _upload(self, model: "LoggedModel", packed: "PackedModel") -> None:
        from mlflow.models import Model

        from gbbench.tracking.flavor import save_model

        about = Model(
            model.artifact_location,
            self._run.run_id,
            model_uuid=model.model_id,
            model_id=model.model_id,
        )
        with TemporaryDirectory() as folder:
            save_model(folder, about, packed)
            self._client.log_model_artifacts(model.model_id, folder)


def parameters(packed: "PackedModel") -> dict[str, str]:
    return {key: text[:MAX_VALUE] for key, text in packed.settings.items()}


def log_dataset(client: "MlflowClient", run_id: str, data: "TrainingData") -> None:
    """With our own digest, since MLflow's ignores the rows after 10,000."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = {"uri": str(data.file)} if data.file else {"tags": {"mlflow.source.name": "gbbench"}}
    schema = json.dumps({"mlflow_colspec": list(map(asdict, data.columns))})
    dataset = Dataset(
        data.name[:_MAX_NAME],
        data.digest,
        "local" if data.file else "code",
        json.dumps(source),
        schema if data.columns and len(schema) <= _MAX_SCHEMA else None,
        json.dumps({"num_rows": data.rows}),
    )
    context = InputTag("mlflow.data.context", "training")
    client.log_inputs(run_id, [DatasetInput(dataset, [context])])


def how_to_load(run_id: str) -> str:
    return (
        "To load the model, with `MLFLOW_TRACKING_URI` naming this store:\n\n"
        f'```python\nmodel = mlflow.pyfunc.load_model("runs:/{run_id}/{NAME}")\n```'
    )
