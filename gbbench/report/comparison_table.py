"""A comparison's mean scores, dataset by dataset: as cells of text, and in LaTeX."""

import math
from typing import NamedTuple

import polars as pl

from gbbench.report.comparison_statistics import INAPPLICABLE, Standing

STAGES = {"default": "At the defaults", "tuned": "Tuned"}
DIGITS = 4
RULE = (
    "The mean test score and its standard deviation over the splits; the best is bold. All of a "
    f"dataset's numbers have the same decimals, which give its smallest mean {DIGITS} digits."
)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f'{{\\char"{ord(sign):X}}}' for sign in "\\~^[]*"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"±": r"$\pm$", "−": "$-$"}
)


class ScoreText(NamedTuple):
    text: str
    best: bool = False


def score_cells(scores: pl.DataFrame, stage: str) -> dict[str, dict[str, ScoreText]]:
    """For each dataset, with its metric, each method's "mean ± deviation"."""
    whole = pl.col("error").null_count() == 0
    means = scores.group_by("stage", "dataset", "metric", "method", maintain_order=True).agg(
        pl.when(whole).then(pl.mean("error")).alias("error"),
        mean=pl.when(whole).then(pl.mean("score")),
        spread=pl.std("score"),
        inapplicable=INAPPLICABLE.all(),
    )
    means = means.with_columns(
        best=pl.col("error") == pl.min("error").over("stage", "dataset"),
        smallest=pl.col("mean").abs().filter(pl.col("mean") != 0).min().over("dataset"),
    )
    cells: dict[str, dict[str, ScoreText]] = {}
    for row in means.filter(stage=stage).to_dicts():
        text = "n/a" if row["inapplicable"] else "failed"
        if row["mean"] is not None:
            decimals = max(0, DIGITS - 1 - math.floor(math.log10(row["smallest"] or 1)))
            numbers = (row[name] for name in ("mean", "spread") if row[name] is not None)
            text = " ± ".join(f"{number:,.{decimals}f}" for number in numbers).replace("-", "−")
        label = f"{row['dataset']} ({row['metric']})"
        cells.setdefault(label, {})[row["method"]] = ScoreText(text, bool(row["best"]))
    return cells


def latex_table(scores: pl.DataFrame, standings: dict[str, Standing]) -> str:
    methods = scores["method"].unique(maintain_order=True).to_list()

    def line(label: str, cells: list[ScoreText]) -> str:
        texts = [(text.translate(_LATEX), best) for text, best in cells]
        marked = [rf"\textbf{{{text}}}" if best else text for text, best in texts]
        return " & ".join([label.translate(_LATEX), *marked]) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", f"% {RULE}"]
    lines.append(rf"\begin{{tabular}}{{l{'r' * len(methods)}}}")
    for place, (stage, standing) in enumerate(standings.items()):
        lines += [r"\midrule" if place else r"\toprule"]
        lines += [line(STAGES[stage], [ScoreText(method) for method in methods]), r"\midrule"]
        for label, cells in score_cells(scores, stage).items():
            lines.append(line(label, list(cells.values())))
        ranks = dict(standing.leaderboard.select("method", "rank").iter_rows())
        texts = [f"{ranks[method]:.2f}" if method in ranks else "n/a" for method in methods]
        lines.append(line("Mean rank", list(map(ScoreText, texts))))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
