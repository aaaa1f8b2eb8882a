import gzip
import os
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss

from gbbench import GBClassifier, GBRanker, load
from gbbench.cli import main
from gbbench.data.loading import load_dataset
from gbbench.data.readers import parquet, text, training_file
from gbbench.tracking.store import Store

CREDIT = load_dataset("credit")
TABLE = CREDIT.X.with_columns(risk=pl.Series(["good", "bad"]).gather(CREDIT.y))
QUICK = "--set n_estimators=5 --no-track"
PLUGIN = """
from gbbench import Loss, register

@register("loss", "cli_doubled")
class Doubled(Loss):
    def value(self, y, raw):
        return (2 * raw - y) ** 2

    def inverse_link(self, raw):
        return 2 * raw
"""


@pytest.fixture
def gbbench(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds credit.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    TABLE.write_csv("credit.csv")

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["gbbench", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return stop.value.code if fails else "".join(capsys.readouterr())

    return run


def test_two_commands_give_the_estimators_predictions(gbbench):
    said = gbbench(f"train credit.csv --target risk --out m.gbb {QUICK}")
    assert "4,454 rows, 13 features" in said
    assert "Validation: log_loss" in said
    gbbench("predict m.gbb credit.csv --out p.csv")
    model = GBClassifier(n_estimators=5).fit(CREDIT.X, TABLE["risk"])
    written = pl.read_csv("p.csv")
    assert written.columns == ["prediction", "probability_bad", "probability_good"]
    assert_array_equal(written["prediction"], model.predict(CREDIT.X))
    assert_array_equal(written.drop("prediction"), model.predict_proba(CREDIT.X))
    gbbench("predict m.gbb credit --out p.parquet")
    assert pl.read_parquet("p.parquet").equals(written)


def test_the_default_is_auto_and_identifiers_do_no_harm(gbbench):
    rng = np.random.default_rng(0)
    is_test = np.arange(len(TABLE)) % 4 == 0
    # Sorted by outcome, so that the row number gives the training labels away.
    for name, part in [
        ("train", TABLE.filter(~is_test).sort("risk")),
        ("test", TABLE.filter(is_test)),
    ]:
        notes = [f"note {n}" for n in rng.integers(10**4, size=len(part))]
        part.with_row_index("id").with_columns(note=pl.Series(notes)).write_csv(f"{name}.csv")
    assert "Booster: auto" in gbbench("train train.csv --target risk --out m.gbb --no-track")
    gbbench("predict m.gbb test.csv --out p.csv")
    assert load("m.gbb").n_rounds_ < 500
    X = CREDIT.X.cast({pl.String: pl.Categorical}).to_pandas()
    peer = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[~is_test], CREDIT.y[~is_test])
    ours = log_loss(CREDIT.y[is_test], pl.read_csv("p.csv")["probability_bad"])
    assert ours < 1.02 * log_loss(CREDIT.y[is_test], peer.predict_proba(X[is_test]))


def test_the_validation_score_is_that_of_the_saved_model(gbbench):
    TABLE.head(3000).write_csv("train.csv")
    TABLE.slice(3000).write_csv("valid.csv", separator=";")
    stopping = "--set early_stopping_rounds=3 --set learning_rate=0.5"
    said = gbbench(
        f"train train.csv --target risk --valid valid.csv {stopping} --out m.gbb --no-track"
    )
    score = log_loss(TABLE["risk"][3000:], load("m.gbb").predict_proba(TABLE[3000:]))
    assert f"log_loss {score:.5g} on 1,454 rows" in said


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_streaming_gives_the_same_model_and_predictions(gbbench, monkeypatch, form):
    TABLE.with_columns(w=pl.int_range(pl.len()) % 3).write_parquet("credit.parquet")
    pl.read_parquet("credit.parquet").write_csv("credit.csv")
    train = f"train credit.{form} --target risk --weight w --set subsample=0.8 {QUICK}"
    gbbench(f"{train} --no-stream --out loaded.gbb")
    gbbench(f"predict loaded.gbb credit.{form} --out loaded.csv")
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50_000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 10_000)
    monkeypatch.setattr(training_file, "STREAM_CELLS", 20_000)
    gbbench(f"{train} --stream --out streamed.gbb")
    gbbench(f"predict streamed.gbb credit.{form} --out streamed.csv")
    assert Path("streamed.gbb").read_bytes() == Path("loaded.gbb").read_bytes()
    assert Path("streamed.csv").read_bytes() == Path("loaded.csv").read_bytes()


def test_ranking_from_libsvm(gbbench):
    data = load_dataset({"name": "synthetic_ranking", "rows": 300, "columns": 6})
    X = data.X.astype(float).round(2)
    dump_svmlight_file(X, data.y, "rank.txt", query_id=data.groups)
    assert "Validation: ndcg" in gbbench(f"train rank.txt --out m.gbb {QUICK}")
    gbbench("predict m.gbb rank.txt --out p.csv")
    model = GBRanker(n_estimators=5).fit(X, data.y, qid=data.groups)
    assert_allclose(pl.read_csv("p.csv")["prediction"], model.predict(X), atol=1e-6)


def test_a_loss_settles_whether_whole_numbers_are_classes(gbbench):
    Path("n.csv").write_text("x,y\n" + "1,0\n2,1\n3,2\n" * 5)
    assert "Task: multiclass" in gbbench(f"train n.csv --target y --out m.gbb {QUICK}")
    said = gbbench(f"train n.csv --target y --set loss=poisson --out m.gbb {QUICK}")
    assert "Task: regression" in said


def test_labels_come_back_as_written_but_never_as_formulae(gbbench):
    Path("l.csv").write_text("x,y\n" + "1,+\n2,007\n3,=SUM(A1)\n" * 5)
    gbbench(f"train l.csv --target y --out m.gbb {QUICK}")
    gbbench("predict m.gbb l.csv --out p.csv")
    assert pl.read_csv("p.csv")["prediction"].head(3).to_list() == ["+", "007", "'=SUM(A1)"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train credit.csv --target risky --out old.gbb", "Did you mean 'risk'"),
        ("train credit.csv --target risk --set depth --out old.gbb", "KEY=VALUE"),
        ("train credit.csv --target risk --set max_dept=3 --out old.gbb", "'max_depth'"),
        ("train credit.csv --target risk --set random_state=-1 --out old.gbb", "random_state"),
        ("train credit.csv --target risk --set loss=huber --out old.gbb", "huber"),
        ("train credit.csv --target risk --stream --set splitter=exact --out old.gbb", "hist"),
        ("train credit.csv --target risk --out credit.csv", "one of the inputs"),
        ("train credit.csv --target risk --out late.csv", "is not a model"),
        ("train credit.csv --target risk --out absent/m.gbb", "does not exist"),
        ("predict m.gbb credit.csv --out credit.csv", "one of the inputs"),
        ("predict m.gbb credit.csv --out m.gbb", "one of the inputs"),
        ("predict m.gbb late.csv --out old.csv", "line 4456"),
        ("predict credit.csv late.csv --out old.csv", "not a gbbench model"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(gbbench, monkeypatch, line, cause):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100_000)
    GBClassifier(n_estimators=1).fit(CREDIT.X, CREDIT.y).save("m.gbb")
    Path("late.csv").write_text(TABLE.write_csv() + "1,2\n")
    Path("old.gbb").write_bytes(Path("m.gbb").read_bytes())
    Path("old.csv").write_text("prediction\n1\n")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    message = gbbench(line, fails=True)
    assert cause in message
    assert "\n" not in message
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    "content",
    [
        b"Age,risk\n30,good\n",
        b"prediction,checked by\n1,Ann\n",
        b"\n\nnotes",
        b"PAR1 cut short",
        b"PK\x03\x04\xff\x00",
    ],
)
@pytest.mark.parametrize("name", ["mine.csv", "mine.gbb"])
def test_only_force_replaces_a_file_of_another_kind(gbbench, name, content):
    Path("s.csv").write_text("x,target\n1,0\n2,1\n")
    gbbench(f"train s.csv {QUICK} --out m.gbb")
    for command in ("predict m.gbb s.csv", f"train s.csv {QUICK}"):
        Path(name).write_bytes(content)
        assert "--force" in gbbench(f"{command} --out {name}", fails=True)
        assert Path(name).read_bytes() == content
        gbbench(f"{command} --out {name} --force")
        assert Path(name).read_bytes() != content


def test_earlier_outputs_are_replaced_but_not_by_each_other(gbbench):
    Path("s.csv").write_text('x,target\n1,"a,\nb"\n2,c\n')
    pl.read_csv("s.csv").write_parquet("s.parquet")
    for _ in range(2):
        gbbench(f"train s.csv {QUICK} --out m.gbb")
        gbbench(f"train s.csv {QUICK} --out other.gbb")
        gbbench("predict m.gbb s.csv --out p.csv")
        gbbench("predict m.gbb s.csv --out p.parquet")
    for out in ("other.gbb", "s.parquet"):
        assert "--force" in gbbench(f"predict m.gbb s.csv --out {out}", fails=True)
    assert "--force" in gbbench("train s.csv --out p.csv", fails=True)
    assert "one of the inputs" in gbbench("predict m.gbb s.csv --out s.csv --force", fails=True)


@pytest.mark.parametrize("out", ["/proc/m.gbb", "m" * 300, "loop"])
def test_an_unwritable_model_is_found_before_the_data_is_read(gbbench, out):
    Path("loop").symlink_to("loop")
    assert out in gbbench(f"train absent.csv --out {out}", fails=True)


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_is_one_plain_line_said_once(gbbench):
    Path("s.csv").write_text("x,target\n" + "1,0\n1,1\n" * 20)
    lines = gbbench("train s.csv --out m.gbb --no-track").splitlines()
    assert "Warning: No number of rounds clearly beat a constant, so the model is one." in lines
    assert len(set(lines)) == len(lines)
    assert not any(".py" in line for line in lines)


def test_a_model_trained_with_a_separator_predicts_without_it(gbbench):
    Path("s.txt").write_text("a:1:0\nb:2:1\n")
    gbbench(f"train s.txt --separator : --target -1 {QUICK} --out m.gbb")
    assert "Wrote 2 predictions" in gbbench("predict m.gbb s.txt --out p.csv")


def in_new_process(code):
    tree = str(Path(training_file.__file__).parents[3])
    environment = os.environ | {"PYTHONPATH": tree}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


def test_the_run_has_curves_importance_and_a_model_that_brings_its_plugin(gbbench):
    Path("doubled.py").write_text(PLUGIN)
    options = "--plugin doubled.py --set loss=cli_doubled --set n_estimators=5"
    gbbench(f"train credit.csv --target Price --drop risk {options} --out m.gbb")
    client = Store.current().connect()
    (run,) = client.search_runs([client.get_experiment_by_name("train").experiment_id])
    curve = client.get_metric_history(run.info.run_id, "valid/loss")
    assert [point.step for point in curve] == [0, 1, 2, 3, 4]
    assert curve[-1].value == run.data.metrics["score"]
    assert run.data.params["loss"] == "cli_doubled"
    importance = pl.read_csv(client.download_artifacts(run.info.run_id, "importance.csv"))
    assert importance["feature"][0] == "Amount"

    done = in_new_process(
        "import sys, gbbench.cli\n"
        "sys.argv[1:] = 'predict m.gbb credit.csv --out p.csv'.split()\n"
        "try: gbbench.cli.main()\n"
        "except SystemExit as stop: print(stop.code)\n"
        "import mlflow, pandas\n"
        "mlflow.set_tracking_uri('sqlite:///mlflow.db')\n"
        f"model = mlflow.pyfunc.load_model('runs:/{run.info.run_id}/model')\n"
        "print(model.predict(pandas.read_csv('credit.csv'))[0])"
    )
    refusal, prediction = done.stdout.splitlines()
    assert "'cli_doubled' from doubled.py" in refusal
    assert float(prediction) == load("m.gbb").predict(TABLE)[0]


def test_a_tracking_failure_keeps_the_model(gbbench, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unsupported://store")
    assert "not logged" in gbbench("train concrete --set n_estimators=2 --out m.gbb")
    assert load("m.gbb").n_rounds_ == 2


def test_predict_avoids_the_slow_imports(gbbench):
    gbbench(f"train credit.csv --target risk --out m.gbb {QUICK}")
    done = in_new_process(
        "import sys, gbbench.cli\n"
        "line = 'predict m.gbb credit.csv --out p.csv'\n"
        "gbbench.cli.build_app()(line.split(), standalone_mode=False)\n"
        "print({'sklearn', 'pandas', 'mlflow', 'matplotlib', 'optuna'} & set(sys.modules))"
    )
    assert done.stdout.splitlines() == ["Wrote 4,454 predictions to p.csv", "set()"]


def test_a_category_too_rare_to_learn_is_not_called_new(gbbench):
    Path("t.csv").write_text("x,y\n" + "".join(f"k{max(n, 25)},{n % 2}\n" for n in range(50)))
    gbbench(f"train t.csv --target y --out m.gbb {QUICK}")
    said = gbbench("predict m.gbb t.csv --out p.csv")
    assert "'x': 24 rows have a category that was absent or too rare in training" in said


def test_predictions_are_gzipped_if_so_named(gbbench):
    gbbench(f"train credit.csv --target risk --out m.gbb {QUICK}")
    for out in ("p.csv", "p.csv.gz", "p.csv.gz"):
        gbbench(f"predict m.gbb credit.csv --out {out}")
    assert gzip.decompress(Path("p.csv.gz").read_bytes()) == Path("p.csv").read_bytes()
    for other in (gzip.compress(b"a,b\n1,2\n"), gzip.compress(b""), b"\x1f\x8b damaged"):
        Path("p.csv.gz").write_bytes(other)
        assert "--force" in gbbench("predict m.gbb credit.csv --out p.csv.gz", fails=True)


@pytest.mark.parametrize("suffix", [".bz2", ".XZ", ".zst", ".zip", ".tar.gz", ".parquet.gz"])
def test_other_compression_is_refused_before_the_work(gbbench, suffix):
    assert f"as {suffix}." in gbbench(f"predict m.gbb credit.csv --out p{suffix}", fails=True)
