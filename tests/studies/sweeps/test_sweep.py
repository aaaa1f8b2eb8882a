from dataclasses import replace

import numpy as np
import optuna
import polars as pl
import pytest
import yaml
from filelock import FileLock
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss, roc_auc_score

from gbbench import GBClassifier, InputError, Loss, load, replay, sweep
from gbbench.data.loading import load_dataset
from gbbench.data.splits import split_rows
from gbbench.files import bundled
from gbbench.studies.sweeps import result as result_module
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.importance import parameter_importance
from gbbench.studies.sweeps.plan import plan_sweep
from gbbench.studies.tuning.fitting import cross_validate
from gbbench.studies.tuning.settings import read_study

CONFIG = {
    "auto": False,
    "name": "small",
    "model": {"n_estimators": 30, "early_stopping_rounds": 3},
    "space": {"max_depth": {"low": 1, "high": 4}, "learning_rate": {"low": 0.1, "high": 1}},
    "folds": 2,
    "trials": 6,
    "parallel": 3,
}
DATA = load_dataset({"name": "synthetic_binary", "rows": 400, "columns": 6})
NUMBERS = load_dataset({"name": "friedman", "rows": 200})


def run(data=DATA, out=None, **changes):
    return sweep(CONFIG, data=data, out=out, workers=1, track=False, progress=False, **changes)


@pytest.fixture
def out(tmp_path, monkeypatch):
    """A folder for sweeps whose figures, the slow part, are not under test."""
    monkeypatch.setattr(result_module, "write_sweep_report", lambda *_: None)
    return tmp_path


@pytest.mark.parametrize(("metric", "oracle"), [("log_loss", log_loss), ("auc", roc_auc_score)])
def test_every_score_is_what_a_plain_script_gets(metric, oracle, out):
    result = run(metric=metric, out=out)
    splits = split_rows(DATA, SweepConfig(**CONFIG))

    def score(model, rows):
        return oracle(DATA.y[rows], model.predict_proba(DATA.X[rows])[:, 1])

    scores, rounds = [], []
    for train, valid in splits.folds:
        model = GBClassifier(**CONFIG["model"], **result.best_params, eval_metric=metric)
        model.fit(DATA.X[train], DATA.y[train], eval_set=[(DATA.X[valid], DATA.y[valid])])
        scores.append(score(model, valid))
        rounds.append(model.best_iteration_ + 1)
    assert result.best_score == pytest.approx(np.mean(scores))
    assert result.best_score == (max if metric == "auc" else min)(result.trials["score"])
    tuning = DATA.X[splits.tuning], DATA.y[splits.tuning]
    refit = GBClassifier(n_estimators=round(np.mean(rounds)), **result.best_params).fit(*tuning)
    assert result.test_score == pytest.approx(score(refit, splits.test))
    assert result.test_score == pytest.approx(score(load(out / "small/model.gbb"), splits.test))
    assert result.default_score == pytest.approx(score(GBClassifier().fit(*tuning), splits.test))


def test_the_test_rows_have_no_say_in_tuning():
    y = NUMBERS.y.copy()
    y[split_rows(NUMBERS, SweepConfig(**CONFIG)).test] = 1000
    clean, spoilt = run(NUMBERS), run(replace(NUMBERS, y=y))
    assert_frame_equal(clean.trials.drop("seconds"), spoilt.trials.drop("seconds"))
    assert clean.best_model == spoilt.best_model
    assert spoilt.test_score > 900


def test_the_folder_holds_what_the_docs_promise(tmp_path):
    result = run(out=tmp_path)
    folder = tmp_path / "small"
    figures = {f"{name}.png" for name in ("history", "importance", "slices", "maps", "time")}
    assert figures | {"index.html", "README.md"} <= {path.name for path in folder.iterdir()}
    table = pl.read_csv(folder / "trials.csv")
    assert table.columns[:5] == ["trial", "state", "score", "max_depth", "learning_rate"]
    assert table["max_depth"].dtype.is_integer()
    assert yaml.safe_load((folder / "best.yaml").read_text())["params"] == result.best_params
    study = optuna.load_study(study_name="small", storage=f"sqlite:///{folder}/study.db")
    assert (study.best_params, study.best_value) == (result.best_params, result.best_score)


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_extending_in_steps_gives_the_trials_of_one_run(sampler, out):
    for trials in (2, 14, 20, 5):
        stepped = run(out=out, trials=trials, sampler=sampler, pruning=True)
    whole = run(trials=20, sampler=sampler, pruning=True)
    assert_frame_equal(stepped.trials.drop("seconds"), whole.trials.drop("seconds"))
    assert stepped.test_score == whole.test_score
    assert whole.trials["learning_rate"].n_unique() == 20


def test_pruning_stops_only_trials_that_lag_and_leaves_the_others_alone():
    full, pruned = (run(trials=20, sampler="random", pruning=on).trials for on in (False, True))
    stopped = pruned["state"] == "PRUNED"
    assert stopped.any()
    assert pruned.filter(~stopped)["score"].equals(full.filter(~stopped)["score"])
    assert full.filter(stopped)["score"].mean() > full.filter(~stopped)["score"].mean()


def test_a_time_budget_ends_a_sweep_and_is_not_granted_twice(out):
    for _ in range(2):
        assert len(run(out=out, trials=None, timeout=1e-9).trials) == 1


def test_a_grid_tries_each_point_once_and_only_what_each_component_uses():
    space = {
        "booster": ["gbtree", "gblinear", {"name": "dart", "skip_drop": 0.5}],
        "booster.rate_drop": {"low": 0.1, "high": 0.3, "step": 0.1},
        "max_depth": {"low": 1, "high": 2},
    }
    trials = run(space=space, model={"n_estimators": 3}, sampler="grid", trials=None).trials
    dart = '{"name": "dart", "skip_drop": 0.5}'
    expected = [("gblinear", None, None), ("gbtree", None, 1), ("gbtree", None, 2)]
    expected += [(dart, rate, depth) for rate in (0.1, 0.2, 0.3) for depth in (1, 2)]
    assert sorted(trials.select(*space).rows(), key=str) == sorted(expected, key=str)
    assert set(trials["state"]) == {"COMPLETE"}


def test_a_loss_and_its_own_parameter_can_be_swept_together():
    space = {"loss": ["squared", "huber"], "loss.delta": {"low": 1, "high": 3}}
    trials = run(NUMBERS, space=space, trials=16).trials
    assert (trials["loss.delta"].is_null() == (trials["loss"] == "squared")).all()
    assert trials.filter(loss="huber")["score"].n_unique() > 1
    assert trials["loss.delta"].dtype.is_float()


def test_importance_finds_the_parameter_that_matters():
    space = {"reg_lambda": {"low": 1, "high": 1.01}, "n_estimators": {"low": 1, "high": 20}}
    importance = run(NUMBERS, model={}, space=space, trials=12).importance
    assert importance["n_estimators"] > 0.9
    assert sum(importance.values()) == pytest.approx(1)


def test_a_parameter_of_one_booster_takes_no_credit_for_the_choice_of_booster():
    trials = pl.DataFrame(
        {
            "max_depth": [2, None, 4, 6, None, 8] * 2,
            "booster": ["gbtree", "gblinear", "dart"] * 4,
            "score": [1.0, 9.0, 1.1, 1.2, 9.1, 1.0] * 2,
        }
    )
    assert parameter_importance(trials, ["max_depth", "booster"])["booster"] > 0.95


def test_none_is_a_choice_like_any_other(out):
    space = {"class_weight": [None, {0: 1, 1: 50}], "max_depth": [None, 2, 3]}
    result = run(space=space, sampler="grid", out=out)
    assert result.trials["class_weight"].to_list().count("null") == 3
    assert set(result.trials["max_depth"]) == {"null", "2", "3"}
    assert result.importance["class_weight"] > 0.9


def test_the_best_model_can_be_copied_out_of_its_file(out):
    result = run(space={"class_weight": [{0: 1, 1: 2}]}, trials=1, out=out)
    block = (out / "small/best.yaml").read_text().partition("\nmodel:")[2]
    assert yaml.safe_load(block) == result.best_model


def test_a_pandas_target_with_a_shuffled_index_is_taken_by_position():
    pd = pytest.importorskip("pandas")
    y = pd.Series(NUMBERS.y, index=np.arange(len(NUMBERS.y))[::-1])
    assert run(replace(NUMBERS, y=y), trials=1).best_score == run(NUMBERS, trials=1).best_score


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        ({"loss": "quantile", "loss.alpha": 0.9}, {"name": "quantile_loss", "alpha": 0.9}),
        ({"loss": "absolute"}, "mae"),
        ({"loss": "huber"}, "rmse"),
    ],
)
def test_the_default_metric_is_what_the_loss_aims_at(model, metric):
    assert plan_sweep(SweepConfig(model=model, space={}), NUMBERS).config.metric == metric


def test_a_long_curve_is_thinned_and_ends_at_the_score():
    outcome = cross_validate(
        plan_sweep(SweepConfig(**CONFIG), DATA).problem, "gbbench", {"n_estimators": 103}
    )
    steps, values = zip(*outcome.curves["log_loss"], strict=True)
    assert 25 <= len(steps) <= 50
    assert np.isfinite(values).all()
    assert (steps[-1], values[-1]) == (102, pytest.approx(outcome.score))


def test_ranking_is_tuned_towards_a_higher_score():
    result = run(load_dataset({"name": "synthetic_ranking", "rows": 600}), trials=3)
    assert result.metric == "ndcg"
    assert 0.5 < result.best_score == result.trials["score"].max() <= 1


def test_the_untuned_baseline_does_not_inherit_a_rate_meant_for_many_rounds():
    config = SweepConfig(model={"loss": "huber", "learning_rate": 0.001, "n_estimators": 9000})
    assert plan_sweep(config, NUMBERS).method.defaults == {"loss": "huber", "random_state": 0}


@pytest.mark.parametrize(
    ("loss", "task", "expected"),
    [
        (None, None, "multiclass"),
        ("poisson", None, "regression"),
        (None, "regression", "regression"),
    ],
)
def test_a_fixed_loss_settles_whether_whole_numbers_are_counts(loss, task, expected, tmp_path):
    pl.DataFrame({"x": NUMBERS.y, "y": np.arange(200) % 4}).write_csv(file := tmp_path / "a.csv")
    dataset = {"path": file, "target": "y", "task": task}
    config = SweepConfig(dataset=dataset, model={"loss": loss} if loss else {}, space={})
    assert plan_sweep(config).problem.data.task == expected


class Fragile(Loss):
    task = "regression"
    size: float = 0.0

    def value(self, y, raw):
        if self.size > 0.5:
            raise ArithmeticError("too big")
        return (raw - y) ** 2


def test_a_failing_trial_is_recorded_and_the_sweep_goes_on():
    trials = run(
        NUMBERS,
        model={"loss": Fragile, "n_estimators": 3},
        space={"loss.size": [0.1, 0.9]},
        sampler="grid",
    ).trials
    good, bad = trials.sort("loss.size").to_dicts()
    assert (good["state"], bad["state"], bad["score"]) == ("COMPLETE", "FAIL", None)
    assert "too big" in bad["error"]


def test_a_sweep_in_which_everything_failed_says_why_and_frees_its_name(out):
    with pytest.raises(InputError, match=r"Every trial failed.*too big"):
        run(NUMBERS, out, model={"loss": Fragile(size=1)})
    assert set(run(NUMBERS, out).trials["state"]) == {"COMPLETE"}


def test_a_change_under_the_same_name_is_refused_and_loses_nothing(out):
    def loss(power):
        scope = {"Loss": Loss, "__name__": "notebook"}
        body = f"task = 'regression'\n def value(self, y, raw): return (raw - y) ** {power}"
        exec(f"class Edited(Loss):\n {body}", scope)
        return {"loss": scope["Edited"], "n_estimators": 3}

    run(NUMBERS, out, model=loss(2))
    before = (out / "small/trials.csv").read_bytes()
    for data, power, changes, cause in [
        (NUMBERS, 2, {"seed": 1}, "seed"),
        (NUMBERS, 2, {"space": {"max_depth": [1]}}, "space"),
        (replace(NUMBERS, y=NUMBERS.y + 1), 2, {}, "data"),
        (NUMBERS, 4, {}, "plug-ins"),
    ]:
        with pytest.raises(InputError, match=f"changed: {cause}"):
            run(data, out, model=loss(power), **changes)
    run(NUMBERS, out, model=loss(2))
    assert (out / "small/trials.csv").read_bytes() == before


def test_a_second_driver_is_refused(out):
    (out / "small").mkdir()
    with FileLock(out / "small/.lock"), pytest.raises(InputError, match="already running"):
        run(out=out)


@pytest.mark.parametrize(
    ("file", "message"), [("README.md", "other files"), ("study.db", "Cannot read")]
)
def test_files_that_are_not_a_sweep_are_left_alone(file, message, out):
    (out / "small").mkdir()
    (out / "small" / file).write_text("mine " * 50)
    with pytest.raises(InputError, match=message):
        run(out=out)
    assert (out / "small" / file).read_text() == "mine " * 50


def test_a_trial_replays_to_the_same_score_but_not_on_other_data(out):
    trials = run(out=out).trials
    again = replay(out / "small", 4, data=DATA)
    assert again.matches
    assert again.outcome.score == trials["score"][4]
    with pytest.raises(InputError, match="data"):
        replay(out / "small", 4, data=DATA.take(slice(1, None)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"name": "../up"}, "at name"),
        ({"space": {"max_dept": [1]}}, "space.max_dept: .*Did you mean 'max_depth'"),
        ({"space": {"max_depth": 3}}, "space.max_depth: Give"),
        ({"space": {"max_depth": []}}, "space.max_depth"),
        ({"space": {"max_depth": {"low": 1.5, "high": 3}}}, "space.max_depth"),
        ({"space": {"subsample": {"low": 0.5, "high": 2}}}, "space.subsample"),
        ({"space": {"gamma": {"low": 2, "high": 1}}}, "space.gamma: low"),
        ({"space": {"gamma": {"low": 0, "high": 1, "log": True}}}, "space.gamma: a log"),
        ({"space": {"booster": ["gbtree", "drat"]}}, "Did you mean 'dart'"),
        ({"space": {"booster.rate_drop": [0.1]}}, "space.booster.rate_drop"),
        ({"model": {"booster": "gblinear"}}, "space.max_depth: the booster does not use"),
        ({"model": {"loss": "squared"}}, "squared"),
        ({"model": {"callbacks": [print]}}, "at model"),
        ({"sampler": "grid"}, "space.learning_rate: a grid needs"),
        ({"metric": "rmse"}, "metric: rmse"),
        ({"pruning": True, "folds": 1}, "pruning"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(out=tmp_path, **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "file", sorted(bundled("configs").glob("sweeps/*.yaml")), ids=lambda f: f.stem
)
def test_a_shipped_sweep_is_valid_and_is_its_boosters_default_space(file):
    config = read_study(file.stem, SweepConfig, {})
    plan = plan_sweep(config)
    assert plan.sampler.ask(0, []).keys() == config.space.keys()
    if file.stem != "default":
        bare = SweepConfig(model={"booster": file.stem})
        assert plan_sweep(bare, plan.problem.data).config.space == config.space


def test_a_sweep_does_not_pass_another_file_off_as_its_model(tmp_path):
    config = {"dataset": "diabetes", "space": {"max_depth": [1]}, "folds": 1, "trials": 1}
    config |= {"out": tmp_path, "workers": 1, "track": False, "progress": False}
    model = sweep(**config).folder / "model.gbb"
    model.write_bytes(b"mine")
    with pytest.raises(InputError, match="not this sweep's model"):
        sweep(**config)
    assert model.read_bytes() == b"mine"
