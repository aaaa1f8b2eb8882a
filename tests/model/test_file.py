"""Run this file as a script to write the fixtures of a new format version."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import GBRegressor, InputError, load
from gbbench.estimators import estimator_for
from gbbench.model.file import ARRAYS, VERSION
from gbbench.registry import components, is_built_in

HERE = Path(__file__).parent
BOOSTERS = {name: kind for name, kind in components("booster").items() if is_built_in(kind)}
del BOOSTERS["auto"]  # its file is that of gbtree with encoders; test_auto.py loads it
CASES = [(name, task) for name, kind in BOOSTERS.items() for task in kind.tasks]

ROW = np.arange(60)
X = pl.DataFrame(
    {
        "size": np.where(ROW % 11 == 0, np.nan, ROW * 7 % 23 / 4),
        "wide": 2**24 + ROW % 2,
        "kind": [["a", "b", "c", "d", None][at % 5] for at in ROW],
    }
)
SCORE = ROW * 7 % 23 / 8 + ROW % 2 + 2 * (ROW % 5 == 1)
GRADE = np.digitize(SCORE, [1.5, 3])
TARGETS = {
    "regression": SCORE,
    "binary": GRADE > 0,
    "multiclass": np.array(["low", "mid", "high"])[GRADE],
    "ranking": GRADE,
}


def fitted(booster, task):
    spec = {"name": "dart", "rate_drop": 0.5} if booster == "dart" else booster
    depth = {} if booster == "gblinear" else {"max_depth": 3}
    queries = {"qid": ROW // 10} if task == "ranking" else {}
    return estimator_for(task, booster=spec, n_estimators=4, **depth).fit(
        X, TARGETS[task], **queries
    )


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X)


def write_fixtures():
    folder, expected = HERE / f"version_{VERSION}", {}
    folder.mkdir(exist_ok=True)
    for booster, kind in BOOSTERS.items():
        for task in {kind.tasks[0], "multiclass"}.intersection(kind.tasks):
            model, name = fitted(booster, task), f"{booster}-{task}.gbb"
            model.save(folder / name)
            expected[name] = outputs(model)[:12].tolist()
    lines = (f" {json.dumps(name)}: {json.dumps(expected[name])}" for name in sorted(expected))
    (folder / "predictions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


FIXTURES = sorted(HERE.glob("version_*/*.gbb"))


@pytest.mark.parametrize(("booster", "task"), CASES)
def test_a_loaded_model_predicts_identically(tmp_path, booster, task):
    model = fitted(booster, task)
    model.save(first := tmp_path / "first.gbb")
    loaded = load(first)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(outputs(loaded), outputs(model), strict=True)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(list(loaded.staged_predict_raw(X)), list(model.staged_predict_raw(X)))
    loaded.save(second := tmp_path / "second.gbb")
    assert second.read_bytes() == first.read_bytes()


def test_every_kind_of_feature_survives_the_file(tmp_path):
    table = pd.DataFrame(
        {
            "number": ROW,
            "flag": ROW % 2 == 0,
            "day": ROW.astype("M8[D]"),
            "wait": ROW.astype("m8[s]"),
            "empty": None,
            "word": pd.Series(["é", "undecodable \udcff"] * 30, dtype=object),
        }
    )
    model = GBRegressor(n_estimators=1).fit(table, SCORE)
    model.save(path := tmp_path / "model.gbb")
    assert load(path).schema_ == model.schema_


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_predict_the_same(version):
    folder = HERE / f"version_{version}"
    expected = json.loads((folder / "predictions.json").read_text())
    assert {name.partition("-")[0] for name in expected} == set(BOOSTERS)
    for name, values in expected.items():
        assert_allclose(outputs(load(folder / name))[:12], values, 1e-12, 1e-12)


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    """A well-formed zip, whose checksums cannot give an edit away."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def edited(path, parts, header=None, **arrays):
    header = json.loads(parts["model.json"]) | (header or {})
    for name, value in arrays.items():
        arrays[name] = np.full(len(parts[name]) // 8, value, ARRAYS[name]).tobytes()
    path.write_bytes(zipped(parts | arrays | {"model.json": json.dumps(header)}))
    return path


def places(value):
    """Every (container, key) within a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD_NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 5, 64, 65_000, 2**31 - 1]
ODD_VALUES = [*ODD_NUMBERS, 2**70, 1e308, 0.5, None, True, "", "median", "softmax", [], [0], {}]


@st.composite
def edited_files(draw):
    parts = members(draw(st.sampled_from(FIXTURES)))
    if draw(st.booleans()):
        header = json.loads(parts["model.json"])
        container, key = draw(st.sampled_from(list(places(header))))
        container[key] = draw(st.sampled_from(ODD_VALUES))
        if draw(st.integers(0, 4)) == 4:
            del container[key]
        return zipped(parts | {"model.json": json.dumps(header)})
    name = draw(st.sampled_from([name for name in ARRAYS if parts.get(name)]))
    array = np.frombuffer(parts[name], ARRAYS[name]).copy()
    odd = [np.nan, np.inf, -1, 0, 1e308] if array.dtype.kind == "f" else ODD_NUMBERS
    array[draw(st.integers(0, len(array) - 1))] = np.array(draw(st.sampled_from(odd)))[None].astype(
        array.dtype
    )[0]
    return zipped(parts | {name: array.tobytes()[: draw(st.sampled_from([None, None, None, -8]))]})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=600)
@given(edited_files())
def test_an_edited_file_is_refused_or_safe_to_use(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "edited.gbb").write_bytes(content)
    with suppress(InputError):
        model = load(path)
        assert len(model.predict(X)) == len(outputs(model)) == len(X)
        assert np.isfinite(outputs(model)).all()
        stages = list(model.staged_predict_raw(X))
        assert len(stages) == model.n_rounds_
        assert np.isfinite(stages).all()
        assert len(model.feature_importances_) == X.width
        assert len(model.predict_contributions(X)) == len(X)
        assert len(model.nodes())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_a_changed_or_lost_byte_never_changes_a_prediction(tmp_path_factory, data):
    fixture = data.draw(st.sampled_from(FIXTURES))
    content = bytearray(fixture.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= data.draw(st.integers(1, 255))
    kept = data.draw(st.sampled_from([None, None, at]))
    (path := tmp_path_factory.getbasetemp() / "damaged.gbb").write_bytes(content[:kept])
    with suppress(InputError):
        assert_array_equal(outputs(load(path)), outputs(load(fixture)))


PLAIN = {"n_features": 3, "names": None, "typed": [], "layout": {}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": VERSION + 1}, "newer"),
        ({"link": {"name": "mine"}, "plugin": "my_loss.py"}, r"'mine' from my_loss\.py"),
        ({"start": []}, "damaged"),
        ({"features": PLAIN | {"names": ["a", "a", "b"]}}, "feature names"),
        ({"features": PLAIN | {"typed": [[3, "date", []]]}}, "feature types"),
        ({"features": PLAIN | {"typed": [[2, "category", []]]}}, "feature types"),
        ({"features": PLAIN | {"typed": [[2, "category", ["a", "a"]]]}}, "levels"),
    ],
)
def test_a_refusal_says_why(tmp_path, change, message):
    parts = members(HERE / "version_1" / "gbtree-regression.gbb")
    with pytest.raises(InputError, match=message):
        load(edited(tmp_path / "model.gbb", parts, change))


@pytest.mark.parametrize(
    ("booster", "header", "each_round", "arrays"),
    [
        ("gbtree", {}, {}, {"values": 1e308}),
        ("gbtree", {}, {"weight": 1e200}, {"values": -1e200}),
        ("gbtree", {"start": [1e308]}, {}, {}),
        ("gbtree", {"link": {"name": "poisson"}}, {}, {"values": 200}),
        ("dart", {}, {"factor": 1e308}, {}),
        ("random_forest", {}, {"weight": 1e308}, {"values": 0}),
        ("gblinear", {}, {}, {"coefficients": 1e302}),
    ],
)
def test_numbers_that_would_overflow_are_refused(tmp_path, booster, header, each_round, arrays):
    parts = members(HERE / "version_1" / f"{booster}-regression.gbb")
    rounds = [stored | each_round for stored in json.loads(parts["model.json"])["rounds"]]
    with pytest.raises(InputError, match="too large"):
        load(edited(tmp_path / "model.gbb", parts, header | {"rounds": rounds}, **arrays))


@pytest.mark.parametrize(
    ("parameters", "scale"),
    [({"learning_rate": 1e6}, 1), ({"loss": "gamma"}, 1), ({"booster": "gblinear"}, 1e-140)],
)
def test_a_fit_at_the_limits_still_loads(tmp_path, parameters, scale):
    features = scale * np.column_stack([ROW % 7, ROW % 2])
    model = GBRegressor(**parameters).fit(features, 1e99 * (SCORE + 1))
    model.save(path := tmp_path / "model.gbb")
    assert_array_equal(load(path).predict(features), model.predict(features))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model = fitted("gbtree", "regression")
    (path := tmp_path / "model.gbb").write_text("old")

    def fill_the_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


if __name__ == "__main__":
    write_fixtures()
