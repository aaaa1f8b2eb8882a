"""Tune one model on one dataset."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.tuning.mirror import Mirror
from gbbench.studies.tuning.settings import Source, read_study
from gbbench.workers.backends import open_executor
from gbbench.workers.local import can_fork

if TYPE_CHECKING:
    from gbbench.data.dataset import Dataset
    from gbbench.studies.sweeps.result import SweepResult

SWEEPS_FOLDER = Path("results/sweeps")


def sweep(
    config: Source | None = None,
    *,
    data: "Dataset | None" = None,
    out: str | os.PathLike[str] | None = SWEEPS_FOLDER,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    track: bool = True,
    progress: bool = True,
    **changes: Any,
) -> "SweepResult":
    """Run, resume or extend the sweep in `config`, a YAML file or a mapping.

    Further keywords replace keys of the config, and `data` replaces its `dataset`. Results go to
    `out`/<name>/; with `out=None` nothing is written. `track=False` leaves MLflow out.
    """
    settings = read_study(config or {}, SweepConfig, changes)
    folder = None if out is None else Path(out, settings.name)
    fork, drawing = can_fork(), "gbbench.report.style" if folder else ""  # workers draw the figures
    with (
        Mirror(f"sweep {settings.name}", track, fork) as mirror,
        open_executor(workers, scheduler, settings.parallel, threads, fork, drawing) as executor,
    ):
        from gbbench.studies.sweeps.run import run_sweep  # imported while the workers start

        return run_sweep(settings, data, folder, executor, mirror, progress, threads)
