"""A progress bar on a terminal, and plain lines in a log."""

from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


class Meter:
    def __init__(
        self, title: str, total: float | None = None, done: int = 0, shown: bool = True
    ) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        self.is_live = shown and self._console.is_terminal
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            refresh_per_second=3,
            disable=not self.is_live,
        )
        self._task = self._bar.add_task(title, total=total, completed=done, status="")

    def advance(self, steps: int = 1, status: str = "", total: int | None = None) -> None:
        self._bar.update(self._task, advance=steps, status=status, total=total)

    def move_to(self, title: str, done: int, total: int, status: str = "") -> None:
        """Under another title, the count and the clocks start again."""
        if title != self._bar.tasks[0].description:
            self._bar.reset(self._task, description=title, total=total, status=status)
        self._bar.update(self._task, completed=done, total=total, status=status)

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True, emoji=False)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
