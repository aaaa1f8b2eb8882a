"""Links by name: how raw scores become predictions, in terms that other formats know too."""

from collections.abc import Callable

import numpy as np

Array = np.ndarray


@np.errstate(over="ignore")
def sigmoid(raw: Array) -> Array:
    # NumPy's exp is vectorised; scipy.special.expit is several times slower.
    denominator = np.exp(-raw)
    denominator += 1.0
    return 1.0 / denominator


def softmax(raw: Array) -> Array:
    shares = np.exp(raw - raw.max(axis=1, keepdims=True))
    shares *= 1.0 / shares.sum(axis=1, keepdims=True)
    return shares


INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "log": np.exp,
    "logit": sigmoid,
    "half_logit": lambda raw: sigmoid(2 * raw),
    "multinomial_logit": softmax,
}
