"""The model's own loss, as a metric."""

from gbbench.data.dataset import CLASSIFICATION
from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric
from gbbench.registry import register


@register("metric", "loss")
class MeanLoss(Metric):
    """The mean of the model's own loss: for a likelihood, the negative log-likelihood."""

    tasks = ("regression", *CLASSIFICATION)

    def per_row(self, y: Array, prediction: Array) -> Array:
        raise InputError("The metric loss is taken from a gbbench model, not from predictions.")
