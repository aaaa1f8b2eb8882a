import numpy as np

from gbbench import Loss, register


@register("loss", "my_loss")
class MyLoss(Loss):
    """|error| ** power: between the absolute loss at 1 and the squared loss at 2."""

    task = "regression"
    power: float = 1.5

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.abs(raw - y) ** self.power
