"""The stored measurements, and the rule that picks the peer to beat."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl

from gbbench.errors import InputError
from gbbench.registry import lookup
from gbbench.report.tables import write_table
from gbbench.studies.bench.timing import Sample
from gbbench.studies.models import OURS

LOSS_TOLERANCE = 0.02


@dataclass(frozen=True)
class Measurement:
    """The medians of one contestant on one case, or the reason that it has none."""

    case: str
    threads: int
    contestant: str
    fingerprint: str
    machine: str
    repeats: int = 0
    seconds: float | None = None
    predict_seconds: float | None = None
    metric: str | None = None
    score: float | None = None
    peak_mib: float | None = None
    categories: int | None = None
    refused: str | None = None
    failed: str | None = None


def medians(samples: Sequence[Sample]) -> dict[str, Any]:
    def middle(key: str) -> float | None:
        values = [getattr(sample, key) for sample in samples]
        return None if None in values else median(values)

    numbers = {key: middle(key) for key in ("seconds", "predict_seconds", "score", "peak_mib")}
    return {
        "repeats": len(samples),
        "metric": samples[0].metric,
        "categories": samples[0].categories,
        **numbers,
    }


def loss_gap(one: Measurement, other: Measurement) -> float | None:
    """How much worse `one` scores than `other`, as a share. Negative is better."""
    if one.metric is None or one.score is None or not other.score:
        return None
    sign = -1 if lookup("metric", one.metric).greater_is_better else 1
    return sign * (one.score - other.score) / abs(other.score)


def fastest_peers(field: Sequence[Measurement]) -> tuple[Measurement, Measurement] | None:
    """The fastest peer of comparable loss, and the fastest whatever its loss.

    A peer is comparable unless its loss is worse than ours by more than the tolerance. Where none
    is, the fastest of all is the one to beat.
    """
    timed = sorted((each for each in field if each.seconds), key=lambda each: each.seconds or 0)
    ours = [each for each in timed if each.contestant == OURS]
    peers = [each for each in timed if each.contestant != OURS]
    if not peers:
        return None
    comparable = [
        peer for peer in peers if not ours or (loss_gap(peer, ours[0]) or 0) <= LOSS_TOLERANCE
    ]
    return (comparable or peers)[0], peers[0]


def read_measurements(path: Path) -> list[Measurement]:
    if not path.exists():
        return []
    foreign = InputError(f"{path} was not written by this benchmark; choose another --out.")
    try:
        table = pl.read_csv(path, infer_schema_length=None, glob=False)
    except pl.exceptions.PolarsError:
        raise foreign from None
    names = [field.name for field in fields(Measurement)]
    if table.columns[:5] != names[:5] or not set(table.columns) <= set(names):
        raise foreign
    return [Measurement(**row) for row in table.iter_rows(named=True)]


def write_measurements(measurements: Sequence[Measurement], path: Path) -> None:
    write_table(pl.DataFrame(map(asdict, measurements), infer_schema_length=None), path)
