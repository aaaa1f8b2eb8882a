"""The run of `gbbench train`, and the model that is logged with it."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from gbbench import InputError, load
from gbbench.cli import build_app
from gbbench.data.readers.spec import DataSpec
from gbbench.studies.predict import predict_file
from gbbench.studies.train import train
from gbbench.tracking.pyfunc import _load_pyfunc


def gbbench(line):
    return CliRunner().invoke(build_app(), line.split(), catch_exceptions=False).output


def test_runs_have_every_setting_and_one_key_for_their_scores(client, linked):
    said = [
        gbbench(f"train {data} --set n_estimators=3 --out m.gbb") for data in ("credit", "diabetes")
    ]
    view, runs = linked(client, "train")
    assert [run.data.tags["metric"] for run in runs] == ["rmse", "log_loss"]
    assert {"metrics.`score`", "tags.`metric`"} <= set(view["selectedColumns"])
    for run, output in zip(runs, reversed(said), strict=True):
        score = f"{run.data.metrics['score']:.5g}"
        assert f"{run.data.tags['metric']} {score}" in output
        assert score in run.data.tags["mlflow.note.content"]
        assert f"runs:/{run.info.run_id}/model" in run.data.tags["mlflow.note.content"]
    assert runs[0].data.metrics["constant_score"] == pytest.approx(77, rel=0.1)  # the target's SD
    params = runs[0].data.params
    assert params.keys() == load("m.gbb").settings_.keys()
    assert (params["booster"], params["loss"], params["subsample"]) == ("gbtree", "squared", "1.0")


def write_table(dates, separator=",", decimal=".", header=True, pad=""):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 365, 120), "D")
    size, share, town = rng.random(120), rng.integers(1, 99, 120), rng.integers(0, 3, 120)
    table = {
        "day": pad + days.strftime(dates),
        "size": [f"{x:.3f}".replace(".", decimal) if x > 0.1 else "?" for x in size],
        "share": [f"{x}%" for x in share],
        "town": np.array([pad + "Oslo", pad + "Rome", ""])[town],
        "y": (days.day_of_year + 300 * size + 3 * share + 100 * town).astype(int),
    }
    pd.DataFrame(table).to_csv("t.csv", sep=separator, header=header, index=False)


def served_and_expected(**options):
    spec = DataSpec.of("t.csv", target=-1, **options)
    train(spec, Path("model.gbb"), {"n_estimators": 5}, holdout=0)
    predict_file(Path("model.gbb"), DataSpec.of("t.csv", **options), Path("p.csv"))
    expected = pl.read_csv("p.csv")["prediction"].to_numpy()
    Path("p.csv").unlink()
    return _load_pyfunc("."), expected


@settings(derandomize=True, max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y-%m-%d"]),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.booleans(),
    st.sampled_from(["", " "]),
)
def test_the_logged_model_reads_a_frame_as_predict_reads_its_file(
    tmp_path, monkeypatch, dates, marks, header, pad
):
    monkeypatch.chdir(tmp_path)
    write_table(dates, *marks, header, pad)
    served, expected = served_and_expected(header=header)
    frame = pd.read_csv("t.csv", sep=marks[0], header=0 if header else None)
    np.testing.assert_array_equal(served.predict(frame), expected)
    # Alone, a row may not show whether its day or its month comes first.
    alone = [served.predict(frame[row : row + 1]).item() for row in range(6)]
    np.testing.assert_array_equal(alone, expected[:6])


def test_a_model_of_a_typed_file_takes_every_format_of_request(client, as_requests):
    import mlflow
    from mlflow.pyfunc.scoring_server import infer_and_parse_data

    hours = np.tile([-0.5, 2, 30, np.nan], 30)
    X = pd.DataFrame({"wait": pd.to_timedelta(hours, "h"), "n": pd.array([1, 2, None] * 40)})
    X.assign(y=np.nan_to_num(hours) + np.arange(120) % 3 / 7).to_parquet("t.parquet")
    gbbench("train t.parquet --target y --set n_estimators=5 --holdout 0 --out m.gbb")
    served = mlflow.pyfunc.load_model(
        mlflow.search_logged_models(["1"], output_format="list")[0].model_uri
    )
    for request in as_requests(X):
        asked = infer_and_parse_data(request, served.metadata.get_input_schema())
        np.testing.assert_array_equal(served.predict(asked), load("m.gbb").predict(X))


def test_the_logged_model_takes_typed_frames_and_names_a_bad_cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("%d/%m/%Y")
    served, expected = served_and_expected()
    frame = pd.read_csv("t.csv", na_values="?")
    typed = frame.assign(day=pd.to_datetime(frame["day"], dayfirst=True), spare=object())
    for X in (typed.astype({"town": "category"}), frame.astype(object), pl.read_csv("t.csv")):
        np.testing.assert_array_equal(served.predict(X), expected)
    frame.loc[4, "day"] = "soon"
    with pytest.raises(InputError, match="row 5: column 'day' holds 'soon'"):
        served.predict(frame)
