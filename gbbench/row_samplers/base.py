"""Which rows a round learns from, and how much each counts."""

from typing import ClassVar

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component


class RowSampler(Component):
    """Weighs the rows anew for each round. Splits and leaves both go by those weights."""

    default_share: ClassVar[float] = 1.0  # `subsample`, where the user gives none

    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        """One weight a row, and 0 to leave it out. `share` is `subsample`.

        `gradient` and `hessian` have one entry a row, already times its sample weight. With several
        outputs they are the gradient's length and the Hessians' sum. In ranking an entry is a
        whole query, summed up in the same way.
        """
        raise InputError(
            f"The row sampler {self.label} must define weights(gradient, hessian, share, rng)."
        )
