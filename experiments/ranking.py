"""Learning to rank.

Four methods learn from {train_rows} generated rows in queries of 20, graded 0 to 4. Each picks its
rate and depth on held-out training queries, and is scored by NDCG@10 on new ones. A feature's
concordance is the ratio of pairs that it orders like their grades to pairs that it orders against
them, or the inverse if that is larger.
"""

from itertools import combinations

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.generators import INFORMATIVE_COLUMNS
from gbbench.report.plots import dots, scatter
from gbbench.report.statistics import by_level, gap, mean_interval, per_level
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, answer, listed, question, ranked
from gbbench.studies.lab import Lab, Parameters, Setup, score


class Settings(Setup):
    methods: dict[str, list[Parameters]]


def concordance(data: Dataset) -> np.ndarray:
    groups = np.asarray(data.groups)
    better, worse = np.nonzero((groups[:, None] == groups) & (data.y[:, None] > data.y))
    with_grades = (data.X[better] > data.X[worse]).sum(axis=0)
    against = (data.X[better] < data.X[worse]).sum(axis=0)
    return np.maximum(with_grades / against, against / with_grades)


def measure(lab: Lab, s: Settings) -> None:
    train, test = lab.split(s.datasets[0])
    models = {name: lab.fit_best(train, candidates) for name, candidates in s.methods.items()}
    lab.record("scores", method=list(models), ndcg=[score(each, test) for each in models.values()])
    gain = models["GBRank"].importance("gain")
    useful = np.arange(len(gain)) < INFORMATIVE_COLUMNS
    kind = np.where(useful, "informative", "noise")
    lab.record("features", feature=kind, concordance=concordance(train), gain=gain / gain.sum())


def plot(t: Tables) -> Figures:
    methods = dots(t["scores"], "ndcg", "method", xlabel="test NDCG@10", title="Methods")
    look = {"title": "GBRank's features", "ylabel": "share of gain"}
    features = scatter(t["features"], "concordance", "gain", "feature", **look)
    return {"ranking": figure(methods, features, size=(4.4, 3.0))}


@question("Q24", "For ranking: pointwise, GBRank, pairwise or LambdaMART, by NDCG?")
def best_ranker(t: Tables) -> Finding:
    """Test NDCG@10, and the paired lead of the best method over the second."""
    scores = ranked(per_level(t["scores"], "ndcg", "method"), descending=True)
    first, second, *_ = scores
    lead = gap(t["scores"], "ndcg", "method", first, second)
    outcome = f"{first} and {second} tie" if 0 in lead else f"{first} leads {second}"
    return answer(f"NDCG@10: {listed(scores, '.3f')}. Seed by seed, {outcome}: {lead:+.3f}.")


@question(
    "Q25",
    "Does a feature with a higher ratio of concordant to discordant pairs always get more weight "
    "in GBRank?",
)
def concordance_and_weight(t: Tables) -> Finding:
    """Pairs of informative features in which the more concordant one has the smaller gain."""
    shares = []
    for part in by_level(t["features"].filter(feature="informative"), "seed").values():
        pairs = combinations(part.sort("concordance")["gain"], 2)
        shares.append(np.mean([lower > higher for lower, higher in pairs]))
    return answer(
        f"{'No' if any(shares) else 'Here, yes'}: the order is reversed in "
        f"{mean_interval(shares):.0%} of the pairs of informative features."
    )
