"""Methods x datasets x repeated splits, each at its defaults and tuned with an equal budget."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.tuning.mirror import Mirror
from gbbench.studies.tuning.settings import Source, read_study
from gbbench.workers.backends import open_executor
from gbbench.workers.local import can_fork

if TYPE_CHECKING:
    from gbbench.data.dataset import Dataset
    from gbbench.studies.comparisons.run import ComparisonResult


def compare(
    config: Source | None = None,
    *,
    data: "Sequence[Dataset]" = (),
    out: str | os.PathLike[str] | None = "results/comparisons",
    workers: int | None = None,
    threads: int = 1,
    scheduler: str | None = None,
    track: bool = True,
    progress: bool = True,
    **changes: Any,
) -> "ComparisonResult":
    """Run the comparison in `config`, a YAML file or a mapping, computing only what is new.

    Further keywords replace keys of the config, and `data` is added to its `datasets`. Results go
    to `out`/<name>/; with `out=None` nothing is written. `track=False` leaves MLflow out.
    Each fit gets `threads`. With more than one, waiting for a busy core counts in its time.
    """
    settings = read_study(config or {}, ComparisonConfig, changes)
    folder = None if out is None else Path(out, settings.name)
    fork = can_fork()
    with (
        Mirror(f"compare {settings.name}", track, fork) as mirror,
        open_executor(workers, scheduler, threads=threads, fork=fork) as executor,
    ):
        from gbbench.studies.comparisons.run import run_comparison  # while the workers start

        return run_comparison(settings, data, folder, executor, mirror, progress, threads)
