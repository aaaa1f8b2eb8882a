"""Copy runs to MLflow from a process of its own, so that a slow or absent server holds up nothing.

The journal is the record. Whatever does not arrive is sent again by the next run of the study.
"""

import sys
from collections import deque
from dataclasses import replace
from functools import cache
from threading import Condition, Thread
from typing import Self

from gbbench.tracking import Run, Tracker, links
from gbbench.tracking.store import Store, mlflow_defaults
from gbbench.workers import serve
from gbbench.workers.local import LocalProcesses

RETRY_SECONDS = 2.0
# How long the end of a study waits for each next run: normally, and in an outage or after Ctrl-C.
PATIENCE, SHORT_PATIENCE = 60.0, 5.0


class Mirror:
    def __init__(self, study: str, enabled: bool = True, fork: bool = False) -> None:
        self._target = (study, Store.current())
        self.is_enabled = enabled
        self._waiting: deque[Run] = deque()
        self._changed = Condition()
        self._failures = 0  # in a row
        self._closed = False
        if enabled:
            self._process = LocalProcesses(1, 1, "gbbench.tracking", plug_ins=False, fork=fork)
            self._process.submit(_get_ready)
            Thread(target=self._deliver, daemon=True).start()

    def connect(self) -> None:
        """Ahead of the first run, while a core is still idle: a new store takes seconds to make."""
        if self.is_enabled and self._target[1].file:
            self._process.submit(_connect, self._target[1])

    def send(self, run: Run) -> None:
        if run.view:  # an earlier study of this name may have had other data or another metric
            run = replace(run, view=replace(run.view, family=run.key))
        if self.is_enabled:
            with self._changed:
                self._waiting.append(run)
                self._changed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if not self.is_enabled:
            return
        try:
            self._drain(interrupted=kind is KeyboardInterrupt)
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()
            self._process.close()
            if self._waiting:
                _say("some runs are not in MLflow yet. Run the same command again to send them.")

    def _drain(self, interrupted: bool) -> None:
        """Wait for as long as runs keep arriving, and give an outage one more try."""
        with self._changed:
            if interrupted:
                self._changed.wait_for(lambda: not self._waiting or self._failures, SHORT_PATIENCE)
                return
            while self._waiting:
                left = len(self._waiting)
                self._changed.wait(SHORT_PATIENCE if self._failures else PATIENCE)
                if len(self._waiting) == left:
                    return

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                call = self._process.submit(_log, *self._target, self._waiting[0])
            error = call.exception()
            with self._changed:
                if error and not self._failures and not self._closed:
                    _say(f"{error}\ngbbench: the work goes on, and its runs will follow.")
                self._failures = self._failures + 1 if error else 0
                if not error:
                    self._waiting.popleft()
                    links.offer(self._target[0], call.result())
                self._changed.notify_all()
                if error:
                    self._changed.wait_for(lambda: self._closed, RETRY_SECONDS)


def _say(message: str) -> None:
    print(f"gbbench: {message}", file=sys.stderr)


@mlflow_defaults()
def _get_ready() -> None:
    serve.load("mlflow.store.tracking.sqlalchemy_store")


@mlflow_defaults()
def _connect(store: Store) -> None:
    store.connect()


@cache
def _tracker(study: str, store: Store) -> Tracker:
    return Tracker(study, store)


def _log(study: str, store: Store, run: Run) -> str:
    (tracker := _tracker(study, store)).log(run)
    return tracker.page
