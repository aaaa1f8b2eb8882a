"""The benchmark's tables: a row for each case and thread count, worst ratio first."""

import platform
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import polars as pl

from gbbench.files import replacing
from gbbench.report.pages import Page
from gbbench.report.statistics import rounded
from gbbench.report.tables import write_table
from gbbench.studies.bench.cases import Case
from gbbench.studies.bench.results import LOSS_TOLERANCE, Measurement, fastest_peers, loss_gap
from gbbench.studies.models import OURS
from gbbench.threads import CORES

LIBRARIES = ("numpy", "numba", "xgboost", "xgboost-cpu", "lightgbm", "catboost", "scikit-learn")
SECTIONS = {
    "Training": ["fit"],
    "Prediction and SHAP": ["predict", "one row", "contributions"],
    "Whole processes": ["process"],
}
Row = dict[str, Any]


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = [f"Python {platform.python_version()}"]
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return f"{processor}, {CORES} cores, {platform.system()}; {', '.join(versions)}"


def summarise(cases: Sequence[Case], measurements: Sequence[Measurement]) -> list[Row]:
    by_name = {case.name: case for case in cases}
    fields = defaultdict(list)
    for each in measurements:
        fields[each.case, each.threads].append(each)
    timed = {
        (each.case, each.threads): each
        for each in measurements
        if each.contestant == OURS and each.seconds
    }
    rows = []
    for (name, threads), ours in timed.items():
        case = by_name[name]
        rival, fastest = fastest_peers(fields[name, threads]) or (None, None)
        gap = loss_gap(ours, rival) if rival else None
        reference = timed.get((case.relative_to or "", threads))
        rows.append(
            {
                "case": name,
                "group": case.group,
                "timed": case.timed,
                "categories": ours.categories,
                "threads": threads,
                "seconds": ours.seconds,
                "peer": rival and rival.contestant,
                "peer_seconds": rival and rival.seconds,
                "ratio": _times(rival, ours),
                "ratio_at_any_loss": _times(fastest, ours),
                "metric": ours.metric,
                "score": ours.score,
                "peer_score": rival and rival.score,
                "worse_by_percent": None if gap is None else 100 * gap,
                "peak_mib": ours.peak_mib,
                "peer_peak_mib": rival and rival.peak_mib,
                "relative_to": case.relative_to,
                "relative_time": _times(ours, reference),
            }
        )
    return sorted(rows, key=lambda row: row["ratio"] or float("inf"))


def _times(one: Measurement | None, other: Measurement | None) -> float | None:
    return one.seconds / other.seconds if one and other and one.seconds and other.seconds else None


def headlines(rows: Sequence[Row]) -> list[str]:
    training = [row for row in rows if row["timed"] == "fit" and row["ratio"]]
    lines = []
    for threads in sorted({row["threads"] for row in training}):
        these = [row for row in training if row["threads"] == threads]
        mean, at_any_loss = (
            geometric_mean(row[key] for row in these) for key in ("ratio", "ratio_at_any_loss")
        )
        worse = sum((row["worse_by_percent"] or 0) > 1 for row in these)
        lines.append(
            f"Training on {_threads(threads)}: {mean:.2f}x the fastest comparable peer, by "
            f"geometric mean over {len(these)} cases ({at_any_loss:.2f}x the fastest at any loss). "
            f"Lowest: {these[0]['ratio']:.2f}x, on {these[0]['case']}. "
            f"Cases where our loss is over 1% worse than that peer's: {worse}."
        )
    return lines


def by_group(rows: Sequence[Row]) -> list[dict[str, object]]:
    """Training by group and thread count, and again for the tables that have categories."""
    groups = defaultdict(list)
    for row in rows:
        if row["timed"] == "fit" and row["ratio"]:
            groups[row["group"], row["threads"]].append(row)

    def mean(these: Sequence[Row]) -> str:
        return f"{geometric_mean(row['ratio'] for row in these):.2f}x" if these else ""

    def loss(these: Sequence[Row]) -> str:
        shares = [max(1 + (row["worse_by_percent"] or 0) / 100, 1e-9) for row in these]
        return f"{geometric_mean(shares) - 1:+.1%}"

    return [
        {
            "Group": group,
            "Threads": threads,
            "Cases": len(these),
            "Ratio": mean(these),
            "With categories": mean([row for row in these if row["categories"]]),
            "Lowest": f"{these[0]['ratio']:.2f}x, {these[0]['case']}",
            "Worse by": loss(these),
        }
        for (group, threads), these in sorted(groups.items())
    ]


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{rounded(seconds * scale, digits=3)} {unit}"


def displayed(row: Row) -> dict[str, str]:
    """One row as people read it. In each pair, ours comes first."""

    def shown(pattern: str, *keys: str) -> str:
        return " / ".join(pattern.format(row[key]) for key in keys if row[key] is not None)

    is_outrun = row["ratio_at_any_loss"] != row["ratio"]
    return {
        "Case": row["case"],
        "Ratio": shown("{:.1f}x", "ratio"),
        "At any loss": shown("{:.1f}x", "ratio_at_any_loss") if is_outrun else "",
        "gbbench": duration(row["seconds"]),
        "Peer's time": duration(row["peer_seconds"]),
        "Peer": row["peer"] or "",
        "Held-out score": f"{row['metric'] or ''} {shown('{:.4g}', 'score', 'peer_score')}".strip(),
        "Worse by": shown("{:+.1f}%", "worse_by_percent"),
        "Peak MiB": shown("{:.0f}", "peak_mib", "peer_peak_mib"),
    }


def one_line(row: Row) -> str:
    cells = displayed(row)
    rival = "{Ratio:>6}  {Peer} {Peer's time}".format_map(cells)
    if cells["Worse by"]:
        rival += f", our loss {cells['Worse by']}"
    ours = f"{row['case']:<23} {_threads(row['threads']):<11}{cells['gbbench']:>8}"
    return f"{ours}  {rival if row['peer'] else cells['Held-out score']}"


def write_summary(
    rows: Sequence[Row], measurements: Sequence[Measurement], machine: str, folder: Path
) -> None:
    page = Page("Benchmark")
    page.text(f"Measured with gbbench bench on {machine}.")
    for line in headlines(rows):
        page.text(line)
    if failed := sorted(
        {f"{each.contestant} on {each.case}" for each in measurements if each.failed}
    ):
        page.text(f"Failed, and so absent from the ratios: {', '.join(failed)}.")
    page.text(
        "The ratio is the peer's median time over ours. The peer is the fastest whose held-out "
        f"score is at most {LOSS_TOLERANCE:.0%} worse than ours; where a faster one is left out, "
        "the ratio to it stands under “At any loss”. In each pair of figures, ours comes first."
    )
    if means := by_group(rows):
        page.heading("Training, by group")
        page.table(means)
    for title, kinds in SECTIONS.items():
        section = [row for row in rows if row["timed"] in kinds]
        for threads in sorted({row["threads"] for row in section}):
            page.heading(f"{title}, {_threads(threads)}")
            page.table(displayed(row) for row in section if row["threads"] == threads)
    if relative := [row for row in rows if row["relative_time"]]:
        page.heading("Our time against our own")
        page.table(
            {
                "Case": row["case"],
                "Threads": row["threads"],
                "Takes": f"{row['relative_time']:.2f}x",
                "The time of": row["relative_to"],
            }
            for row in sorted(relative, key=lambda row: (row["case"], row["threads"]))
        )
    page.heading("Every contestant")
    page.table(
        {
            "Case": each.case,
            "Threads": each.threads,
            "Contestant": each.contestant,
            "Time": duration(each.seconds),
            "Predicting the held-out rows": duration(each.predict_seconds),
            "Held-out score": each.score,
            "Peak MiB": each.peak_mib and round(each.peak_mib),
            "Note": each.refused or (each.failed and f"Failed: {each.failed}"),
        }
        for each in measurements
    )
    with replacing(folder / "bench.md") as draft:
        draft.write_text(page.markdown(), encoding="utf-8")
    write_table(pl.DataFrame(rows, infer_schema_length=None), folder / "bench.csv")
