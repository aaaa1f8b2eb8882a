"""Choosing where calls run, from a command's options."""

from gbbench.errors import InputError
from gbbench.workers.executor import Executor
from gbbench.workers.local import LocalProcesses


def open_executor(
    workers: int | None = None,
    scheduler: str | None = None,
    most: int | None = None,
    threads: int | None = None,
    fork: bool = False,
    preload: str = "",
) -> Executor:
    """Dask at `scheduler`, or `workers` local processes, up to `most`, with room for `threads`.

    By default there are enough of either to fill the cores. Local workers have imported the
    estimators, and the module `preload`.
    """
    for name, number in (("workers", workers), ("threads", threads)):
        if number is not None and number < 1:
            raise InputError(f"The number of {name} must be at least 1, not {number}.")
    if scheduler is not None:
        if workers is not None:
            raise InputError("Give either a number of workers or a scheduler, not both.")
        try:
            from gbbench.workers.cluster import Cluster
        except ModuleNotFoundError as error:
            raise InputError("A scheduler needs Dask: pip install 'gbbench[cluster]'.") from error
        return Cluster(scheduler, threads or 1)

    from gbbench.threads import CORES  # it loads NumPy: see `can_fork`

    if threads and threads > CORES:
        raise InputError(f"Cannot give a fit {threads} threads on {CORES} cores.")
    count = workers or CORES // (threads or 1)
    count = min(count, most or count)
    if count == 1:
        return Executor()
    modules = f"gbbench.estimators {preload}"
    return LocalProcesses(count, threads or max(1, CORES // count), modules, fork=fork)
