"""What is recorded about a run, as plain data."""

import re
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from gbbench.tracking.packing import PackedModel


@dataclass(frozen=True)
class View:
    """The table and the charts that a link opens with."""

    metrics: Sequence[str]
    params: Sequence[str] = ()
    sort_by: str | None = None  # one of the metrics
    ascending: bool = True
    tags: Sequence[str] = ()
    curves: Sequence[str] = ()  # charted first
    against: Sequence[str] = ()  # metrics or params, each charted against `sort_by`
    family: str | None = None  # a parent's key, to show that run and its children alone


@dataclass(frozen=True)
class Run:
    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)  # None is left out
    # Values at steps 0, 1, 2..., or by step.
    curves: Mapping[str, Sequence[float] | Mapping[int, float]] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)
    artifacts: Sequence[Path] = ()  # files, stored under their own names
    model: "PackedModel | None" = None  # `mlflow.pyfunc` loads it as "model"
    status: Literal["RUNNING", "FINISHED", "FAILED", "KILLED"] = "FINISHED"
    parent: str | None = None  # the key of a run that was logged earlier
    key: str = field(default_factory=lambda: uuid.uuid4().hex)  # one key is one MLflow run
    started: float = field(default_factory=time.time)
    ended: float | None = None  # by default, the time of logging
    view: View | None = None
    description: str = ""  # Markdown, shown at the top of the run's page

    def stopped_by(self, error: BaseException) -> "Run":
        return replace(self, status="KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")


def literal(value: object) -> str:
    """Markdown that shows a user's text as it is, for a description."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
