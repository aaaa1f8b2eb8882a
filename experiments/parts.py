"""Each part against plain gbtree.

One part at a time is switched on, on {datasets}, with at most {train_rows} training rows. Nothing
is tuned, so a part that wants another depth or penalty than gbtree's is at a loss. Test loss is
taken after early stopping, with at most {stopping.n_estimators} rounds. Time is that of a whole fit
of {timed_rounds} rounds on one thread. A part that needs many classes, or categories of many
levels, runs only on the tables that have them.
"""

from collections.abc import Iterator

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots, dots, facets
from gbbench.report.statistics import against, by_level, means, per_level, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, in_words, listed, question
from gbbench.studies.config import Config
from gbbench.studies.lab import Lab, Parameters, Setup, how_many_ran_out, ran_out, score
from gbbench.studies.stopwatch import Stopwatch

PLAIN = "gbtree"


class Part(Config):
    kind: str
    model: Parameters
    only: list[str] = []  # datasets; by default, all


class Settings(Setup):
    parts: dict[str, Part]
    stopping: Parameters
    timed_rounds: int


def arms(s: Settings, data: Dataset) -> Iterator[tuple[Parameters, Parameters]]:
    """The columns that name each fit, and its parameters."""
    for name, part in {PLAIN: Part(kind=PLAIN, model={}), **s.parts}.items():
        if data.name in part.only or not part.only:
            yield {"dataset": data.name, "kind": part.kind, "part": name}, part.model


def measure(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        for names, parameters in arms(s, train):
            model = lab.fit(train, **s.stopping | parameters)
            outcome = {"loss": score(model, test), "rounds": model.best_iteration_ + 1}
            lab.record("scores", **names, **outcome, ran_out=ran_out(model))


def clock(lab: Lab, s: Settings) -> None:
    for train, _ in lab.splits():
        for names, parameters in arms(s, train):
            if lab.seed == 0:  # so that no kernel is loaded on the clock
                lab.fit(train, **parameters, n_estimators=2)
            with (watch := Stopwatch(threads=1)).running():
                lab.fit(train, **parameters, n_estimators=s.timed_rounds)
            lab.record("timing_fits", **names, seconds=watch.cpu)


def ratios(table: pl.DataFrame, value: str) -> pl.DataFrame:
    scored = against(table, value, "part", PLAIN).with_columns(ratio=pl.col("change") + 1)
    return pl.concat(by_level(scored, "kind").values())


def plot(t: Tables) -> Figures:
    losses, times = ratios(t["scores"], "loss"), ratios(t["timing_fits"], "seconds")
    axis = f"test loss against {PLAIN}"
    look: Look = {"reference": 1, "xscale": "log", "xlabel": f"multiple of {PLAIN}'s"}
    means = [
        change_dots(losses, "part", title="Test loss", xlabel=axis),
        dots(ratios(t["scores"], "rounds"), "ratio", "part", title="Rounds to stop", **look),
    ]
    tables = facets(with_mean(losses), "part", change_dots, "dataset", xlabel=axis)
    timed = dots(times, "ratio", "part", title="Time for equal rounds", **look)
    return {
        "parts": figure(*means, size=(4.6, 3.6)),
        "parts_by_table": figure(*tables, columns=4, size=(3.6, 2.6)),
        "timing_parts": figure(timed, size=(4.6, 3.6)),
    }


def ablation(t: Tables, kind: str) -> Finding:
    losses = ratios(t["scores"], "loss").filter(kind=kind)
    by_part = per_level(losses, "change", "part")
    times = per_level(ratios(t["timing_fits"], "seconds").filter(kind=kind), "ratio", "part")
    sides = {
        "Lower": [part for part, change in by_part.items() if change.high < 0],
        "Higher": [part for part, change in by_part.items() if change.low > 0],
    }
    told = [f"{side} with {in_words(parts)}." for side, parts in sides.items() if parts]
    tables = {
        part: list(means(own, "change", "dataset").values())
        for part, own in by_level(losses, "part").items()
    }
    wins = (f"{part} {sum(c < 0 for c in each)} of {len(each)}" for part, each in tables.items())
    return answer(
        f"Test loss against {PLAIN}: {listed(by_part, '+.1%')}. "
        f"{' '.join(told) or 'No part differs clearly.'} Tables with a lower mean loss: "
        f"{', '.join(wins)}. {how_many_ran_out(losses)}",
        f"Time as a multiple of {PLAIN}'s: {listed(times, '.2f')}.",
    )


@question("Q27", "What do GOSS, minimal-variance sampling and the Bayesian bootstrap gain or cost?")
def row_samplers(t: Tables) -> Finding:
    """Means over the tables. The samplers that drop rows keep the same share as a uniform one."""
    return ablation(t, "row sampler")


@question(
    "Q28",
    "What do symmetric trees, random cuts, linear leaves and multi-output trees gain or cost?",
)
def trees(t: Tables) -> Finding:
    """Means over the tables, at gbtree's depth."""
    return ablation(t, "tree")


@question("Q29", "What do target statistics, crosses and projections gain or cost?")
def encoders(t: Tables) -> Finding:
    """Means over the tables. The time includes learning the encoder."""
    return ablation(t, "encoder")
