"""What one row weighs."""

from typing import NamedTuple

import numpy as np

# Scaled counts are told from weights that merely differ a great deal by being small.
_MOST_COPIES = 32


class RowUnit(NamedTuple):
    """The weight that counts as one row, wherever a default is stated in rows."""

    weight: float
    n_rows: float  # the table's, in this unit
    copies: np.ndarray  # how many rows each one stands for; empty if weights are only relative

    @classmethod
    def of(cls, weight: np.ndarray | None, n_rows: int) -> "RowUnit":
        """Whole numbers, or small multiples of the lightest weight, count repeats of their rows.

        Any other weights are relative, and their median is one row.
        """
        if weight is None:
            return cls(1.0, n_rows, np.zeros(0))
        if (weight == np.rint(weight)).all():
            return cls(1.0, float(weight.sum()), np.array(weight, float))
        lightest = float(weight.min(where=weight > 0, initial=np.inf))
        if weight.max() <= _MOST_COPIES * lightest:
            copies = np.rint(weight / lightest)
            if np.allclose(copies * lightest, weight, rtol=1e-6, atol=0):
                return cls(lightest, float(copies.sum()), copies)
        median = float(np.median(weight))
        return cls(median, float(weight.sum()) / median, np.zeros(0))
