"""The one executor: this process, local worker processes, or a Dask cluster.

Whichever runs a call, it finds the driver's plug-ins registered, and a fit that leaves `n_jobs`
unset takes only its worker's share of the cores.
"""

from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from itertools import islice
from typing import Any, Self, TypeVar

Result = TypeVar("Result")
# Straight-line code that yields a future whenever it must wait for one.
Job = Generator[Future[Any], None, Result]


class WorkerDied(RuntimeError):
    """Every worker that tried this call died."""


def first_done(futures: Collection[Future[Any]]) -> set[Future[Any]]:
    """Wait for any of them, in short spells: once Polars is imported, Ctrl-C ends no other wait."""
    while not (done := wait(futures, 0.2, FIRST_COMPLETED).done):
        pass
    return done


def any_of(futures: Collection[Future[Any]]) -> Future[None]:
    """Done as soon as one of them is, for a job that waits for several."""
    first: Future[None] = Future()

    def settle(_: Future[Any]) -> None:
        with suppress(InvalidStateError):
            first.set_result(None)

    for future in futures:
        future.add_done_callback(settle)
    return first


class Call(Future[Result]):
    """A future whose `result` gives way to Ctrl-C."""

    def result(self, timeout: float | None = None) -> Result:
        if timeout is None and not self.done():
            first_done([self])
        return super().result(timeout)


class Executor:
    """Runs each call at once, in this process. Its subclasses send calls elsewhere."""

    @property
    def capacity(self) -> int:
        """How many calls can run at the same time."""
        return 1

    def share(self, value: Any) -> Any:
        """Send a large value to each worker once. Pass what this returns in its place."""
        return value

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def drive(self, jobs: Iterable[Job[Any]]) -> None:
        """Run jobs to their ends, enough of them at a time to keep every worker busy."""
        unstarted = iter(jobs)
        waiting: dict[Future[Any], Job[Any]] = {}
        while True:
            ready = list(islice(unstarted, int(len(waiting) < 2 * self.capacity)))
            if not ready and not waiting:
                return
            if not ready:
                ready = [waiting.pop(future) for future in first_done(waiting)]
            for job in ready:
                if (future := next(job, None)) is not None:
                    waiting[future] = job

    def close(self) -> None:
        """Stop at once, dropping whatever is unfinished."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
