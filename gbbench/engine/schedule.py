"""A learning rate that changes from round to round."""

from collections.abc import Callable, Sequence

from gbbench.registry import checked
from gbbench.settings import ScheduledRate

# A schedule may reach 0, where limits on a step would be 0 x infinity. This moves no score.
_LEAST_RATE = 1e-100


def as_schedule(
    rates: float | Sequence[float] | Callable[[int], float],
) -> Callable[[int], float] | None:
    """Each round's checked rate, from a list or a function. None for one number."""
    if isinstance(rates, int | float):
        return None
    rate_of = rates if callable(rates) else rates.__getitem__

    def schedule(index: int) -> float:
        return max(checked(f"learning_rate({index})", ScheduledRate, rate_of(index)), _LEAST_RATE)

    return schedule
