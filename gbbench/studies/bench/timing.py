"""One contestant on one case, measured in that contestant's own process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from gbbench.data.dataset import Dataset
from gbbench.metrics.base import default_metric
from gbbench.peers import Peer
from gbbench.registry import resolve
from gbbench.studies.bench.cases import Case, Entrant
from gbbench.studies.models import OURS, build_model, fit_arguments, score
from gbbench.studies.stopwatch import profiled, timed
from gbbench.workers.plugins import load_plugin

WARM_UP_ROWS = 500


@dataclass(frozen=True)
class Sample:
    seconds: float
    predict_seconds: float | None = None
    metric: str | None = None
    score: float | None = None
    peak_mib: float | None = None
    categories: int | None = None  # how many of the features are


def time_model(
    case: Case,
    peer: Entrant | None,
    threads: int,
    data: Path,
    plugins: list[Path],
    repeats: int,
    known_score: float | None,
) -> list[Sample]:
    """Warm up with a tiny fit, then time the case `repeats` times. No peer means gbbench.

    With a `known_score`, the other draws are not fitted again.
    """
    for plugin in plugins:
        load_plugin(plugin)
    (train, test), *others = joblib.load(data)
    stopping = {}
    if case.model.get("early_stopping_rounds"):
        valid, test = map(test.take, np.array_split(np.arange(len(test.y)), 2))
        stopping = {"eval_set": [(valid.X, valid.y)]}

    def fit(rows: Dataset, **changes: Any) -> Any:
        model = _model(case, peer, rows.task, n_jobs=threads, **changes)
        return model.fit(**fit_arguments(rows), **stopping)

    tiny = train.take(slice(None, None, len(train.y) // WARM_UP_ROWS + 1))
    if train.has_classes and len(np.unique(tiny.y)) < len(np.unique(train.y)):
        tiny = train
    warmed = fit(tiny, n_estimators=2)
    _predictor(warmed, tiny, case.timed)()

    with threadpool_limits(threads, user_api="blas"):
        if case.timed == "fit":
            timings = [profiled(partial(fit, train)) for _ in range(repeats)]
            model = timings[-1][0]
        else:
            model = fit(train)
            timings = [profiled(_predictor(model, test, case.timed)) for _ in range(repeats)]
        scored = test.take(np.arange(min(len(test.y), 100_000)))
        _, predict_seconds = timed(_predictor(model, scored, "predict"))
        metric = resolve("metric", case.metric or default_metric(test.task))
        more = others if case.timed == "fit" and not stopping and known_score is None else []
        scores = [score(fit(rows), held_out, metric) for rows, held_out in more]
    categories = int(np.count_nonzero(model.schema_.n_levels))
    found = fmean([score(model, scored, metric), *scores]) if known_score is None else known_score
    return [
        Sample(seconds, predict_seconds, metric.label, found, peak, categories)
        for _, seconds, peak in timings
    ]


def _model(case: Case, peer: Entrant | None, task: Any, **changes: Any) -> Any:
    if peer is None:
        return build_model(OURS, task, case.our_parameters() | changes)
    parameters = peer.model | peer.by_task.get(task, {}) | case.model | changes
    return build_model(peer.library, task, parameters)


def _predictor(model: Any, rows: Dataset, what: str) -> Callable[[], np.ndarray]:
    X = rows.X[:1] if what == "one row" else rows.X
    if what == "contributions":
        return partial(model.predict_contributions, X)
    if isinstance(model, Peer) and isinstance(X, np.ndarray):
        return partial(model.respond, X)  # the library alone, without the cost of our wrapper
    return partial(model.predict_proba if rows.has_classes else model.predict, X)
