"""Finding or making the MLflow experiment of a study."""

import uuid
from itertools import count
from typing import TYPE_CHECKING

from gbbench.tracking.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

DESCRIPTION_TAG = "mlflow.note.content"
_REPRODUCE = (
    "A run for each experiment of `gbbench reproduce`. Its description gives the claims and their "
    "verdicts, and its artifacts the figures and tables."
)
# By the first word of a study's name.
_DESCRIPTIONS = {
    "train": "A run for each `gbbench train`. Quote `score`, on validation rows, by the run's "
    "`metric`. `constant_score` is that of a constant prediction.",
    "sweep": "Quote the parent run's `test_score`: a trial's `score` chose it, and so flatters it. "
    "The parent, named after the sweep, has the report and the best model.",
    "compare": "A parent run for each `gbbench compare` of this name, with the report, and a child "
    "for each method, dataset and split. `score` is measured on test rows, and `default_score` "
    "likewise before tuning. Scores compare only within a dataset.",
    "reproduce": _REPRODUCE,
    "reproduce-quick": f"{_REPRODUCE} These runs are `--quick`, so their verdicts mean little.",
}
_SHARED = "Runs of gbbench. The description of each says what it holds and which score to quote."


def open_experiment(client: "MlflowClient", store: Store, study: str) -> str:
    """The id of the experiment that the user chose, or else of the one named after the study."""
    from mlflow.exceptions import MlflowException

    wanted = store.experiment or study
    own = None if store.experiment else _DESCRIPTIONS.get(study.partition(" ")[0])
    # A deleted experiment keeps its name, so its successor takes a number.
    names = (wanted if n == 1 else f"{wanted} ({n})" for n in count(1))
    name = next(names)
    while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
        name = next(names)
    if found:
        if own and DESCRIPTION_TAG not in found.tags:
            client.set_experiment_tag(found.experiment_id, DESCRIPTION_TAG, own)
        return found.experiment_id
    location = store.artifacts and f"{store.artifacts}/{uuid.uuid4().hex[:12]}"
    tags = {"mlflow.experimentKind": "custom_model_development", DESCRIPTION_TAG: own or _SHARED}
    try:
        return client.create_experiment(name, location, tags)
    except MlflowException:
        if found := client.get_experiment_by_name(name):  # another process was first
            return found.experiment_id
        raise
