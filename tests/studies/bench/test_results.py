import pytest

from gbbench.errors import InputError
from gbbench.studies.bench.cases import Case
from gbbench.studies.bench.results import (
    Measurement,
    fastest_peers,
    read_measurements,
    write_measurements,
)
from gbbench.studies.bench.summary import headlines, summarise


def timed(contestant, seconds, score, case="a", metric="rmse"):
    return Measurement(case, 1, contestant, "v1", "here", 3, seconds, None, metric, score)


@pytest.mark.parametrize(
    ("metric", "quick_score", "slow_score", "rival"),
    [
        ("rmse", 0.5, 1.0, "quick"),
        ("rmse", 1.019, 1.0, "quick"),
        ("rmse", 1.021, 1.0, "slow"),
        ("rmse", 2.0, 2.0, "quick"),
        ("ndcg", 1.5, 1.0, "quick"),
        ("ndcg", 0.97, 1.0, "slow"),
    ],
)
def test_only_a_clearly_worse_loss_passes_over_a_faster_peer(
    metric, quick_score, slow_score, rival
):
    field = [
        timed("gbbench", 1, 1.0, metric=metric),
        timed("slow", 9, slow_score, metric=metric),
        timed("quick", 2, quick_score, metric=metric),
        Measurement("a", 1, "absent", "v1", "here", refused="cannot"),
    ]
    assert [peer.contestant for peer in fastest_peers(field)] == [rival, "quick"]


def test_the_summary_leads_with_the_worst_case_and_hides_no_faster_peer():
    cases = [
        Case(name="a", group="g", data="x"),
        Case(name="b", group="g", data="x", relative_to="a"),
    ]
    rows = summarise(
        cases,
        [
            *(timed("gbbench", 1, 1.0), timed("slow", 8, 1.0), timed("sloppy", 2, 1.5)),
            *(timed("gbbench", 4, 1.1, "b"), timed("slow", 2, 1.0, "b")),
        ],
    )
    assert [(row["case"], row["ratio"], row["ratio_at_any_loss"]) for row in rows] == [
        ("b", 0.5, 0.5),
        ("a", 8, 2),
    ]
    assert (rows[0]["relative_time"], rows[0]["worse_by_percent"]) == pytest.approx((4, 10))
    [line] = headlines(rows)
    assert "2.00x the fastest comparable" in line
    assert "1.00x the fastest at any loss" in line
    assert line.endswith("peer's: 1.")


def test_measurements_are_read_back_and_other_files_are_not_taken_for_them(tmp_path):
    path = tmp_path / "measurements.csv"
    stored = [timed("gbbench", 0.1, 1 / 3), Measurement("a", 1, "b", "v1", "here", failed="x, y")]
    write_measurements(stored, path)
    assert read_measurements(path) == stored
    path.write_text("height,weight\n1,2\n")
    with pytest.raises(InputError, match="another --out"):
        read_measurements(path)
