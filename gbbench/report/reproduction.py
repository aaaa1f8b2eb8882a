"""The results folder of `gbbench reproduce`: a subfolder an experiment, and one report on all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from gbbench.errors import InputError
from gbbench.files import replacing
from gbbench.report.pages import Page, anchor, bold, escaped, link
from gbbench.report.tables import write_table

TITLE = "Claims about gradient boosting, measured"
CONCLUSION_FILE = "outcome.json"
CLAIM_COLUMNS = ("id", "experiment", "verdict", "evidence")
TIMING_COLUMNS = ("id", "experiment", "timings")
_BRACKETS = "Brackets and bands are 95% intervals over seeds, unless stated otherwise."
_QUICK = "Results of a quick run, on few seeds and small data, only show it works."
# What tells a file of ours from a user's file of the same name.
_MARKS = {
    "README.md": TITLE,
    "index.html": TITLE,
    "claims.csv": ",".join(CLAIM_COLUMNS),
    "timings.csv": ",".join(TIMING_COLUMNS),
}

FileStem = Annotated[str, Field(pattern=r"^[\w-]+$")]


class Judgement(BaseModel):
    id: str
    statement: str
    rule: str
    verdict: str
    evidence: str
    timings: str

    @property
    def lines(self) -> list[str]:
        """Of the evidence. The first sums up the others."""
        return self.evidence.split("\n")


class Conclusion(BaseModel):
    """All that the report needs of one experiment, so that another can be rerun alone."""

    format: Literal[1] = 1
    name: FileStem
    title: str
    method: list[str]
    quick: bool
    seeds: int
    data_hash: str
    judgements: list[Judgement]
    figures: list[FileStem]
    tables: list[FileStem]
    timing_tables: list[FileStem]

    @property
    def files(self) -> list[str]:
        drawings = [f"{name}.{kind}" for name in self.figures for kind in ("png", "pdf")]
        return [*drawings, *(f"{name}.csv" for name in self.tables + self.timing_tables)]

    def description(self) -> str:
        """Markdown for its run in MLflow, which folds away all but the first few lines."""
        verdicts = [
            f"**{escaped(j.id)}, {j.verdict}:** {escaped(j.statement)}" for j in self.judgements
        ]
        evidence = [f"{j.id}: {j.evidence} {j.timings}" for j in self.judgements]
        notes = f"{self.title}. {_BRACKETS} The figures and tables are among the artifacts."
        plain = [*[_QUICK] * self.quick, *evidence, notes]
        return "\n\n".join([*verdicts, *map(escaped, plain)])


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def conclusions(self) -> list[Conclusion]:
        """In the order of their first claims."""
        found = [_read(path) for path in self.folder.glob(f"*/{CONCLUSION_FILE}")]
        return sorted(found, key=lambda each: ([one.id for one in each.judgements], each.name))

    def has_full_run(self) -> bool:
        return any(not conclusion.quick for conclusion in self.conclusions())

    def reserve(self, names: Sequence[str]) -> None:
        """Before any work, refuse a folder in which we would overwrite someone else's files."""
        self.conclusions()
        for name in (*_MARKS, *names):
            path = self.folder / name
            if name in _MARKS:
                foreign = path.exists() and _MARKS[name].encode() not in path.read_bytes()
            else:
                foreign = (
                    path.exists() and any(path.iterdir()) and not (path / CONCLUSION_FILE).exists()
                )
            if foreign:
                raise InputError(f"{path} is not from gbbench reproduce. Choose another --out.")
        self.folder.mkdir(parents=True, exist_ok=True)

    def store(self, conclusion: Conclusion, files: Mapping[str, bytes]) -> list[Path]:
        """Replace one experiment's files. Any that a user put beside them stay."""
        folder = self.folder / conclusion.name
        folder.mkdir(exist_ok=True)
        record = folder / CONCLUSION_FILE
        earlier = _read(record).files if record.exists() else []
        files = {CONCLUSION_FILE: f"{conclusion.model_dump_json(indent=1)}\n".encode(), **files}
        for name, content in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
        for name in set(earlier) - set(files):
            (folder / name).unlink(missing_ok=True)
        return [folder / name for name in files]

    def write_report(self, failed: Sequence[str] = ()) -> Path | None:
        """Write both tables and both pages from all that is stored, and return the HTML one."""
        conclusions = self.conclusions()
        if not conclusions:
            return None
        pairs = _by_id(conclusions)
        claims = [(one.id, its.name, one.verdict, _evidence(one)) for its, one in pairs]
        timings = [(one.id, its.name, one.timings) for its, one in pairs if one.timings]
        write_table(pl.DataFrame(claims, CLAIM_COLUMNS, orient="row"), self.folder / "claims.csv")
        write_table(
            pl.DataFrame(timings, TIMING_COLUMNS, orient="row"), self.folder / "timings.csv"
        )
        page = Page(TITLE)
        _summary(page, conclusions, failed)
        for conclusion in conclusions:
            _section(page, conclusion)
        return page.write(self.folder)


def _read(path: Path) -> Conclusion:
    try:
        return Conclusion.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            f"{path} is damaged or from another version. Delete its folder, or use another --out."
        ) from None


def _by_id(conclusions: Sequence[Conclusion]) -> list[tuple[Conclusion, Judgement]]:
    pairs = [(each, judgement) for each in conclusions for judgement in each.judgements]
    return sorted(pairs, key=lambda pair: pair[1].id)


def _evidence(judgement: Judgement) -> str:
    """Measured times stay out, so that claims.csv changes only when a conclusion does."""
    elsewhere = "The measured times, which depend on the machine, are in timings.csv."
    return " ".join([*judgement.lines, *[elsewhere] * bool(judgement.timings)])


def _summary(page: Page, conclusions: Sequence[Conclusion], failed: Sequence[str]) -> None:
    pairs = _by_id(conclusions)
    counts = Counter(judgement.verdict for _, judgement in pairs)
    page.text(
        f"Verdicts: {', '.join(f'{verdict} {count}' for verdict, count in counts.most_common())}.",
        "Each is computed from its experiment's tables, by the rule stated with it.",
        _BRACKETS,
        "Loss is RMSE for regression and log loss for classification; a change in it is relative,",
        "and a change in an error rate is in percentage points. The table is also in",
        link("claims.csv", "claims.csv"),
    )
    if any(conclusion.quick for conclusion in conclusions):
        page.text(bold(_QUICK))
    if failed:
        page.text(
            bold(f"Failed in the last run: {', '.join(failed)}."), "Earlier results are kept."
        )
    page.table(
        {
            "Id": link(judgement.id, f"#{anchor(conclusion.title)}"),
            "Claim or question": judgement.statement,
            "Verdict": bold(judgement.verdict),
            "Evidence": f"{judgement.lines[0]} {judgement.timings}",
        }
        for conclusion, judgement in pairs
    )


def _section(page: Page, conclusion: Conclusion) -> None:
    def links(*files: str) -> list[str]:
        return [link(file, f"{conclusion.name}/{file}") for file in files]

    page.heading(conclusion.title)
    for name in conclusion.figures:
        page.figure(f"{conclusion.name}/{name}.png", conclusion.title, f"({name}.png)")
    for paragraph in conclusion.method:
        page.text(paragraph)
    for judgement in conclusion.judgements:
        page.heading(f"{judgement.id}: {judgement.statement}", level=3)
        if judgement.rule:
            page.text("Method:" if judgement.verdict == "answered" else "Rule:", judgement.rule)
        page.text(bold(f"{judgement.verdict.capitalize()}."), judgement.lines[0])
        for line in judgement.lines[1:]:
            page.text(line)
        if judgement.timings:
            page.text(f"On this machine: {judgement.timings}")
    page.text(
        f"Experiment {conclusion.name}{', quick' * conclusion.quick}.",
        f"Seeds: {conclusion.seeds}. Files:",
        *links("settings.yaml", *(f"{name}.csv" for name in conclusion.tables)),
        *links(*(f"{name}.pdf" for name in conclusion.figures)),
    )
    if conclusion.timing_tables:
        tables = (f"{name}.csv" for name in conclusion.timing_tables)
        page.text("These tables depend on the machine:", *links(*tables))
