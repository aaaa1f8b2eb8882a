from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from gbbench.cli import build_app
from gbbench.errors import InputError
from gbbench.studies.reproduce import reproduce
from gbbench.tracking.store import Store

OWN = '''"""My idea.

It draws {draws} numbers.
"""
import time

from gbbench.studies.claims import Finding, claim, holds_if
from gbbench.studies.lab import Setup

class Settings(Setup):
    draws: int
    table: str = "draws"

def measure(lab, s):
    lab.record(s.table, round=range(s.draws), value=lab.rng.random(s.draws))

def clock(lab, s):
    lab.record("timing_now", now=str(time.time_ns()))

@claim("X01", "Draws are <b>small</b>.")
def small(t):
    """All are under 1."""
    values = next(table for name, table in t.items() if name != "timing_now")["value"]
    now = t["timing_now"]["now"][0]
    return Finding(holds_if(values.max() < 1), f"{len(values)} draws.", f"At {now}.")
'''

SIZED = """
from gbbench.studies.claims import Finding, by_size, claim, holds_if

def measure_each_size(lab, s):
    for train, _ in lab.splits():
        lab.record("rows", dataset=train.name, rows=len(train.y))

@claim("X03", "Tables are small.")
@by_size("rows")
def small(t):
    most = t["rows"]["rows"].max()
    return Finding(holds_if(most < 2000), f"Up to {most}.")
"""


@pytest.fixture(scope="module")
def tracking_uri(tmp_path_factory):
    """One store for the module, because making one takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('store') / 'mlflow.db'}"


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch, tracking_uri):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    write("experiments/mine.py", OWN)
    configure("")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def configure(extra):
    write("configs/experiments/mine.yaml", f"seeds: 3\ndraws: 4\nquick: {{seeds: 1}}\n{extra}")


def run(*names, workers=1, **options):
    return reproduce(names, workers=workers, progress=False, **options)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def verdicts(folder="results"):
    return dict(pl.read_csv(Path(folder, "claims.csv")).select("id", "verdict").iter_rows())


def latest_run(name):
    client = Store.current().connect()
    experiment = client.get_experiment_by_name("reproduce").experiment_id
    return client, client.search_runs([experiment], f"run_name = '{name}'")[0]


def test_the_worked_example_is_judged_drawn_and_logged():
    done = run("worked_example")
    assert not done.failures
    assert verdicts() == {"C02": "holds", "C03": "refuted"}
    assert "The MSE at the start is 456." in done.report.read_text()
    client, logged = latest_run("worked_example")
    assert logged.data.params["model.learning_rate"] == "0.5"
    assert {"code_version", "data_hash"} < set(logged.data.tags)
    description = logged.data.tags["mlflow.note.content"]
    assert "**C03, refuted:** For y = 50, 60, 80, 90, 110, the MSE before" in description
    curve = [point.value for point in client.get_metric_history(logged.info.run_id, "mse")]
    assert curve == pytest.approx([456, 191.5, 80.48], abs=0.01)
    artifacts = {each.path for each in client.list_artifacts(logged.info.run_id)}
    assert {"rounds.png", "rounds.pdf", "trees.csv"} < artifacts


def test_a_second_run_on_other_workers_changes_only_timings():
    run("mine", "gradient_view")
    before = contents("results")
    assert not run("mine", "gradient_view", workers=2).failures
    changed = {name for name, content in contents("results").items() if content != before[name]}
    timed = {"timings.csv", "mine/timing_now.csv", "mine/outcome.json"}
    assert changed == timed | {"README.md", "index.html"}


def test_each_size_gets_its_seeds_its_tables_and_its_verdict():
    write("experiments/sized.py", SIZED)
    config = "seeds: 2\ndatasets: [credit, diabetes]\nmore_sizes: {3000: 1, 9000: 1}"
    write("configs/experiments/sized.yaml", config)
    page = run("sized").report.read_text()
    rows = [(0, 1000, "credit", 1000), (0, 1000, "diabetes", 309)]
    expected = [*rows, *((1, *row[1:]) for row in rows), (0, 3000, "credit", 3000)]
    assert pl.read_csv("results/sized/rows.csv").rows() == expected
    assert "At 1,000 training rows, 2 seeds: credit and diabetes (309)." in page
    assert "No table gives about 9,000 training rows." in page
    assert "<p>At 3,000 rows. Up to 3000.</p>" in page
    ((_, _, verdict, evidence),) = pl.read_csv("results/claims.csv").rows()
    assert verdict == "refuted" and "\n" not in evidence
    assert "holds at 1,000 rows; refuted at 3,000 rows" in evidence and "Up to 3000." in evidence


def test_an_experiment_run_alone_keeps_the_others_and_a_users_files():
    write("experiments/other.py", OWN.replace("X01", "X02"))
    write("configs/experiments/other.yaml", "draws: 2")
    run("mine", "other")
    write("results/mine/notes.txt", "mine")
    configure("table: renamed")
    page = run("mine").report.read_text()
    assert verdicts() == {"X01": "holds", "X02": "holds"}
    assert "It draws 4 numbers." in page and "<b>" not in page
    files = set(contents("results/mine"))
    assert {"notes.txt", "renamed.csv"} < files and "draws.csv" not in files


@pytest.mark.parametrize("out", [None, Path("results")])
def test_a_quick_run_never_replaces_a_full_one(out):
    run("mine")
    before = contents("results")
    run("mine", quick=True, out=out)
    assert before.items() < contents("results").items()
    assert pl.read_csv("results/quick/claims.csv")["evidence"][0].startswith("4 draws.")


@pytest.mark.parametrize(
    "fault", ["lab.record(s.table", 'lab.record("timing', "values =", "import time"]
)
def test_a_failure_spares_the_others_and_its_own_earlier_results(fault):
    run("mine")
    before = contents("results/mine")
    write("experiments/mine.py", OWN.replace(fault, f"1 / 0; {fault}"))
    write("experiments/other.py", OWN.replace("X01", "X02"))
    write("configs/experiments/other.yaml", "draws: 2")
    result = CliRunner().invoke(build_app(), ["reproduce", "mine", "other", "--workers", "1"])
    assert result.exit_code == 1
    assert "mine FAILED" in result.output and "ZeroDivisionError" in result.output
    assert contents("results/mine") == before
    assert set(verdicts()) == {"X01", "X02"}
    assert "Failed in the last run: mine." in Path("results/README.md").read_text()
    assert latest_run("mine")[1].info.status == "FAILED"


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("tabel: x", "Did you mean 'table'"),
        ("train_rows: 0", "train_rows"),
        ("more_sizes: {5000: 0}", "more_sizes"),
        ("more_sizes: {5000: 2}", "defines no measure_each_size"),
        ("table: ../escape", "cannot name a file"),
        ("table: timing_draws", "Rename the table"),
    ],
)
def test_a_bad_config_is_named(extra, cause):
    configure(extra)
    done = run("mine")
    assert cause in done.failures["mine"]
    assert done.report is None and not contents("results")


def test_a_local_config_comes_before_the_shipped_one():
    write("configs/experiments/gradient_view.yaml", "points: 5\nreach: 1\nstep: 1e-5")
    run("gradient_view")
    assert len(pl.read_csv("results/gradient_view/gradients.csv")) == 4 * 5


def test_unknown_names_are_refused_before_any_work():
    with pytest.raises(InputError, match="Did you mean 'learning_rate'"):
        run("mine", "lerning_rate")
    write("experiments/bare.py", OWN)
    with pytest.raises(InputError, match=r"needs configs/experiments/bare\.yaml"):
        run("bare")
    assert not Path("results").exists()


@pytest.mark.parametrize("file", ["README.md", "claims.csv", "mine/draws.csv", "a/outcome.json"])
def test_someone_elses_files_are_never_overwritten(file):
    write(f"out/{file}", "precious")
    with pytest.raises(InputError, match="another --out"):
        run("mine", out=Path("out"))
    assert contents("out") == {file: b"precious"}


def test_results_survive_a_store_that_cannot_be_opened(monkeypatch, capsys):
    write("damaged.db", "not a database")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd() / 'damaged.db'}")
    assert not reproduce(["mine"], workers=1).failures
    assert verdicts() == {"X01": "holds"}
    assert "Going on without MLflow" in capsys.readouterr().err
