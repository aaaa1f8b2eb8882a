"""Time and memory.

From {base.rows} generated rows, {base.features} features, {base.trees} trees and depth
{base.depth}, one size changes at a time, and a power law is fitted to the time on one thread.
Streaming is measured once, reading included, on a Parquet file of {streamed_rows} rows. Peak memory
is known on Linux only, and counts mapped pages that the system could drop.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbbench.data.loading import load_dataset
from gbbench.report.plots import dots, lines
from gbbench.report.statistics import Interval, by_level, exponents, over_seeds, per_level
from gbbench.report.style import Figures, Look, Panel, figure
from gbbench.studies.claims import Finding, Tables, above, answer, claim, compound, listed, question
from gbbench.studies.lab import Lab, Parameters, Setup, score
from gbbench.studies.stopwatch import profiled, seconds
from gbbench.threads import CORES


class Settings(Setup):
    base: dict[str, int]
    sizes: dict[str, list[int]]
    parallel: dict[str, Parameters]
    streamed_rows: int


def clock(lab: Lab, s: Settings) -> None:
    grow_each_size(lab, s)
    use_all_cores(lab, s)
    if lab.seed == 0:
        stream_and_load(lab, s)


def grow_each_size(lab: Lab, s: Settings) -> None:
    for factor, sizes in s.sizes.items():
        for size in sizes:
            n = s.base | {factor: size}
            data = lab.load({"name": "synthetic_binary", "columns": n["features"]}, n["rows"])
            shape: Parameters = {"n_estimators": n["trees"], "max_depth": n["depth"]}
            if factor == "leaves":
                shape |= {"max_leaves": size, "max_depth": 0, "grow_policy": "lossguide"}
            taken = seconds(lab.fit, data, **shape)
            lab.record("timing_fit", factor=factor, size=size, seconds=taken)
            if factor == "trees":
                taken = seconds(lab.fit(data, **shape).predict, data.X)
                lab.record("timing_predict", trees=size, seconds=taken)


def use_all_cores(lab: Lab, s: Settings) -> None:
    for name, job in s.parallel.items():
        data = lab.load("synthetic_binary", job["rows"])
        models = [lab.fit(data, **job["model"], n_jobs=threads) for threads in (1, CORES)]
        apart = np.ptp([model.predict_raw(data.X) for model in models], axis=0).max()
        calls = {"fit": lambda m, d: m.fit(d.X, d.y), "predict": lambda m, d: m.predict(d.X)}
        for step, call in calls.items():
            alone, together = (seconds(call, model, data, wall=True) for model in models)
            found = {"threads": CORES, "speed_up": alone / together, "difference": apart}
            lab.record("timing_threads", job=name, step=step, **found)


def stream_and_load(lab: Lab, s: Settings) -> None:
    def fit(file: Path, stream: bool) -> Any:
        return lab.fit(load_dataset(file, "y", stream=stream), n_estimators=s.base["trees"])

    data = lab.load("synthetic_binary", s.streamed_rows)
    table = pl.DataFrame(data.X.astype(float)).with_columns(y=data.y)
    with tempfile.TemporaryDirectory() as folder:
        table.write_parquet(file := Path(folder, "table.parquet"))
        for way, stream in (("streamed", True), ("loaded", False)):
            model, taken, peak = profiled(partial(fit, file, stream))
            loss = score(model, replace(data, X=table.drop("y")))
            lab.record(
                "timing_streaming", way=way, seconds=taken, peak_mib=peak or np.nan, loss=loss
            )


def measure(lab: Lab, s: Settings) -> None:
    data = lab.load({"name": "synthetic_binary", "columns": s.base["features"]}, s.base["rows"])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.gbb")
        for trees in s.sizes["trees"]:
            lab.fit(data, n_estimators=trees, max_depth=s.base["depth"]).save(file)
            lab.record("model_size", trees=trees, kilobytes=file.stat().st_size / 1000)


def power(table: pl.DataFrame, size: str, cost: str) -> Interval:
    return over_seeds(exponents(table, size, cost), "exponent")


def plot(t: Tables) -> Figures:
    def growth(table: pl.DataFrame, size: str, cost: str, what: str) -> Panel:
        title = f"{what}: power {power(table, size, cost).mean:.2f}"
        return lines(table, size, cost, title=title, xscale="log", yscale="log")

    panels = [
        growth(part.rename({"size": factor}), factor, "seconds", f"Fit by {factor}")
        for factor, part in by_level(t["timing_fit"], "factor").items()
    ]
    memory: Look = {"title": "Memory", "xlabel": "peak MiB", "reference": 0}
    panels += [
        growth(t["timing_predict"], "trees", "seconds", "Prediction"),
        growth(t["model_size"], "trees", "kilobytes", "Model file"),
        dots(t["timing_threads"], "speed_up", "job", "step", reference=1, title="All cores"),
        dots(t["timing_streaming"], "peak_mib", "way", **memory),
    ]
    return {"timing_scaling": figure(*panels, size=(3.6, 2.5))}


@claim("C27", "Prediction time and model size grow with the number of trees.")
def more_trees_cost_more(t: Tables) -> Finding:
    """Both grow as the number of trees to a power above zero."""
    size = power(t["model_size"], "trees", "kilobytes")
    time = power(t["timing_predict"], "trees", "seconds")
    return compound(
        {"prediction time grows": above(0, time), "model size grows": above(0, size)},
        f"The model file grows as trees to the power {size:.2f}.",
        f"Prediction time grows with the power {time:.2f}.",
    )


@question("Q14", "Is training time linear in rows? In trees? In leaves? In features and depth?")
def exponents_of_training(t: Tables) -> Finding:
    """The slope of log time on log size: 1 is linear."""
    slopes = exponents(t["timing_fit"], "size", "seconds", "factor")
    powers = per_level(slopes, "exponent", "factor")
    steep = [factor for factor in powers if powers[factor].mean > 1.5]
    others = [factor for factor in powers if factor not in steep]
    return answer(
        f"Time is at most about linear (an exponent up to 1.5) in {', '.join(others) or 'nothing'}"
        + (f", and steeper in {', '.join(steep)}." if steep else "."),
        f"Exponents: {listed(powers, '.2f')}.",
    )


@question("Q15", "What runs in parallel, and how much does it gain?")
def gain_from_threads(t: Tables) -> Finding:
    """Wall time on one thread over wall time on all cores."""
    runs = t["timing_threads"]
    fit, predict = (
        per_level(runs.filter(step=step), "speed_up", "job") for step in ("fit", "predict")
    )
    return answer(
        f"On all cores, raw scores differ from one thread's by at most "
        f"{runs['difference'].to_numpy().max():g} ({', '.join(fit)}).",
        f"Speed-up on {runs['threads'][0]} threads, fitting: {listed(fit, '.2f')}. "
        f"Predicting: {listed(predict, '.2f')}.",
    )


@question("Q16", "What if the data does not fit in memory?")
def streaming(t: Tables) -> Finding:
    """The same fit on a file that is read in batches, and on one that is loaded whole."""
    streamed, loaded = t["timing_streaming"].to_dicts()
    costs = "{way} {seconds:.2f} s and {peak_mib:.0f} MiB"
    return answer(
        f"A file can be streamed in batches. The training loss is then {streamed['loss']:g}, "
        f"against {loaded['loss']:g} when it is loaded whole.",
        f"Time and added peak memory: {costs.format(**streamed)}, {costs.format(**loaded)}.",
    )
