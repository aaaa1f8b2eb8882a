"""What a check is: tests of a part, each of which says in plain words what it saw."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component

Test = Callable[[], str]  # returns what it saw, or raises


class CheckResult(NamedTuple):
    check: str
    status: Literal["ok", "warning", "FAILED"]
    detail: str


class Wrong(Exception):
    """The part would train wrongly."""


class Doubtful(Exception):
    """The part will usually train, but its author should look."""


class Check:
    def __init__(self, part: Component, data: object = None) -> None:
        self.part = part

    def tests(self) -> tuple[Sequence[Test], Sequence[Test]]:
        """Those whose failure the later ones would only repeat, and then the rest."""
        raise NotImplementedError

    def draw(self, stem: Path) -> Path | None:
        """Save a picture of the part, if there is one."""
        return None

    def results(self) -> Iterator[CheckResult]:
        basic, further = self.tests()
        for test in [*basic, *further]:
            yield (result := self._run(test))
            if result.status == "FAILED" and test in basic:
                return

    def _run(self, test: Test) -> CheckResult:
        try:
            with np.errstate(all="ignore"):
                return CheckResult(test.__name__, "ok", test())
        except Doubtful as doubt:
            return CheckResult(test.__name__, "warning", str(doubt))
        except (Wrong, InputError) as error:
            return CheckResult(test.__name__, "FAILED", str(error))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = ([frame for frame in frames if hasattr(self.part, frame.name)] or frames)[-1]
            place = f"{last.name} ({Path(last.filename).name}, line {last.lineno})"
            cause = f"{place} raised {type(error).__name__}: {error}"
            return CheckResult(test.__name__, "FAILED", cause)
