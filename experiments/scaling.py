"""Time and memory.

From {base.rows} generated rows, {base.features} features, {base.trees} trees and depth
{base.depth}, one size changes at a time, and a power law is fitted to the time on one thread.
Streaming is measured in new processes, on a Parquet file of {streamed_rows} rows.
"""

import tempfile
from pathlib import Path

from gbbench.report.plots import dots, lines
from gbbench.report.statistics import exponents, over_seeds, per_level
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, above, answer, claim, listed, question
from gbbench.studies.lab import Lab, Parameters, Setup, seconds
from gbbench.threads import CORES


class Settings(Setup):
    base: dict[str, int]
    sizes: dict[str, list[int]]
    parallel: dict[str, Parameters]
    streamed_rows: int


def clock(lab: Lab, s: Settings) -> None:
    for factor, sizes in s.sizes.items():
        for size in sizes:
            n = s.base | {factor: size}
            data = lab.load({"name": "synthetic_binary", "columns": n["features"]}, n["rows"])
            shape: Parameters = {"n_estimators": n["trees"], "max_depth": n["depth"]}
            if factor == "leaves":
                shape |= {"max_leaves": size, "max_depth": 0, "grow_policy": "lossguide"}
            lab.record(
                "timing_fit", factor=factor, size=size, seconds=seconds(lab.fit, data, **shape)
            )
            if factor == "trees":
                taken = seconds(lab.fit(data, **shape).predict, data.X)
                lab.record("timing_predict", trees=size, seconds=taken)
    for name, job in s.parallel.items():
        data = lab.load("synthetic_binary", job["rows"])
        times = []
        for threads in (1, CORES):
            model = lab.model(data.task, **job["model"], n_jobs=threads)
            call = (
                (model.fit(data.X, data.y).predict, data.X)
                if job.get("predict")
                else (model.fit, data.X, data.y)
            )
            times.append(seconds(*call, wall=True))
        lab.record("timing_threads", job=name, threads=CORES, speed_up=times[0] / times[1])


def measure(lab: Lab, s: Settings) -> None:
    data = lab.load({"name": "synthetic_binary", "columns": s.base["features"]}, s.base["rows"])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.gbb")
        for trees in s.sizes["trees"]:
            lab.fit(data, n_estimators=trees, max_depth=s.base["depth"]).save(file)
            lab.record("model_size", trees=trees, kilobytes=file.stat().st_size / 1000)


def plot(t: Tables) -> Figures:
    logs = {"xscale": "log", "yscale": "log"}
    fits = [
        lines(part, "size", "seconds", xlabel=factor, title=f"Fit by {factor}", **logs)
        for (factor,), part in t["timing_fit"].group_by("factor", maintain_order=True)
    ]
    return {
        "timing_scaling": figure(
            *fits,
            lines(t["timing_predict"], "trees", "seconds", title="Prediction", **logs),
            lines(t["model_size"], "trees", "kilobytes", title="Model file", **logs),
            dots(
                t["timing_threads"], "speed_up", "job", reference=1, title="All cores against one"
            ),
            size=(3.6, 2.5),
        )
    }


@claim("C27", "Prediction time and model size grow with the number of trees.")
def more_trees_cost_more(t: Tables) -> Finding:
    """Both grow as the number of trees to a power above zero."""
    size = over_seeds(exponents(t["model_size"], "trees", "kilobytes"), "exponent")
    time = over_seeds(exponents(t["timing_predict"], "trees", "seconds"), "exponent")
    return Finding(
        above(0, size, time),
        f"The model file grows as trees to the power {size:.2f}. Time grows: {above(0, time)}.",
        f"Prediction time grows with the power {time:.2f}.",
    )


@question("Q14", "Is training time linear in rows? In trees? In leaves? In features and depth?")
def exponents_of_training(t: Tables) -> Finding:
    """The slope of log time on log size: 1 is linear."""
    powers = per_level(
        exponents(t["timing_fit"], "size", "seconds", "factor"), "exponent", "factor"
    )
    rising = [factor for factor, power in powers.items() if power.mean > 0]
    steep = [factor for factor, power in powers.items() if power.mean > 1.5]
    return answer(
        f"Time rises with {', '.join(rising) or 'nothing'}; the fitted exponent is above 1.5 for "
        f"{', '.join(steep) or 'none of them'}.",
        f"Exponents: {listed(powers, '.2f')}.",
    )


@question("Q15", "What runs in parallel, and how much does it gain?")
def gain_from_threads(t: Tables) -> Finding:
    """Wall time on one thread over wall time on all cores."""
    gains = per_level(t["timing_threads"], "speed_up", "job")
    return answer(
        f"Speed-ups on all cores were measured for: {'; '.join(gains)}.",
        f"On {t['timing_threads']['threads'][0]} threads: {listed(gains, '.2f')}.",
    )
