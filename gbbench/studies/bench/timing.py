"""One contestant on one case, measured in that contestant's own process."""

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from gbbench.data.dataset import Dataset
from gbbench.metrics import default_metric
from gbbench.peers import Peer, make_peer
from gbbench.registry import load_plugin, resolve
from gbbench.studies.bench.cases import Case, Entrant

WARM_UP_ROWS = 500
SHORTEST_TIMING = 0.05  # seconds; a quicker call is made again and again


@dataclass(frozen=True)
class Sample:
    seconds: float
    predict_seconds: float | None = None
    metric: str | None = None
    score: float | None = None
    peak_mib: float | None = None


def time_model(
    case: Case, peer: Entrant | None, threads: int, data: Path, plugins: list[Path], repeats: int
) -> list[Sample]:
    """Warm up with a tiny fit, then time the case `repeats` times. No peer means gbbench."""
    for plugin in plugins:
        load_plugin(plugin)
    train, test = joblib.load(data)
    stopping = {}
    if case.model.get("early_stopping_rounds"):
        valid, test = map(test.take, np.array_split(np.arange(len(test.y)), 2))
        stopping = {"eval_set": [(valid.X, valid.y)]}

    def fit(rows: Dataset, **changes: Any) -> Any:
        model = _model(case, peer, rows.task, n_jobs=threads, **changes)
        queries = {"qid": rows.groups} if rows.task == "ranking" else {}
        return model.fit(rows.X, rows.y, **queries, **stopping)

    tiny = train.take(np.arange(min(WARM_UP_ROWS, len(train.y))))
    warmed = fit(tiny, n_estimators=2)
    _predictor(warmed, tiny, case.timed)()

    with threadpool_limits(threads, user_api="blas"):
        if case.timed == "fit":
            timings = [measure(partial(fit, train)) for _ in range(repeats)]
            model = timings[-1][0]
        else:
            model = fit(train)
            timings = [measure(_predictor(model, test, case.timed)) for _ in range(repeats)]
        scored = test.take(np.arange(min(len(test.y), 100_000)))
        prediction, predict_seconds = _stopwatch(_predictor(model, scored, "predict"))
    metric = resolve("metric", case.metric or default_metric(test.task))
    y = np.searchsorted(model.classes_, scored.y) if _has_classes(test) else scored.y
    if test.task == "binary" and prediction.ndim == 2:
        prediction = prediction[:, 1]
    score = metric(y, prediction.astype(float), None, scored.groups)
    return [
        Sample(seconds, predict_seconds, metric.label, score, peak) for _, seconds, peak in timings
    ]


def _model(case: Case, peer: Entrant | None, task: Any, **changes: Any) -> Any:
    if peer is None:
        from gbbench.estimators import estimator_for

        return estimator_for(task, **case.model | case.ours | changes)
    parameters = peer.model | peer.by_task.get(task, {}) | case.model | changes
    return make_peer(peer.library, task, **parameters)


def _has_classes(data: Dataset) -> bool:
    return data.task in ("binary", "multiclass")


def _predictor(model: Any, rows: Dataset, timed: str) -> Callable[[], np.ndarray]:
    X = rows.X[:1] if timed == "one row" else rows.X
    if timed == "contributions":
        return partial(model.predict_contributions, X)
    if isinstance(model, Peer) and isinstance(X, np.ndarray):
        return partial(model.respond, X)  # the library alone, without the cost of our wrapper
    return partial(model.predict_proba if _has_classes(rows) else model.predict, X)


def _stopwatch(call: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return call(), perf_counter() - start


def measure(call: Callable[[], Any]) -> tuple[Any, float, float | None]:
    """The call's result, its seconds, and the most memory that it added, in MiB."""
    before = _reset_peak_memory()
    result, spent = _stopwatch(call)
    peak = None if before is None else _peak_memory() - before
    times = [spent]
    while spent < SHORTEST_TIMING:
        times.append(_stopwatch(call)[1])
        spent += times[-1]
    return result, median(times), peak


def _reset_peak_memory() -> float | None:
    """Return freed memory to Linux, or a fit could hide in it, and restart the high-water mark."""
    if sys.platform != "linux":
        return None
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_memory()


def _peak_memory() -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024
