import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_ndtr
from typer.testing import CliRunner

from gbbench import Loss, RankingLoss, registry
from gbbench.cli import build_app
from gbbench.errors import InputError
from gbbench.losses.distributions import Gaussian
from gbbench.registry import components, is_built_in
from gbbench.studies.checks.loss import LossCheck

PLUGIN = """
import numpy as np
from gbbench import Loss, register

@register("loss", "tilted")
class Tilted(Loss):
    "Squared error, scaled."
    direction: float = 1.0

    def value(self, y, raw):
        return (raw - y) ** 2 / 2

    def gradient_hessian(self, y, raw):
        return self.direction * (raw - y), np.ones(len(y))
"""


def problems(loss):
    return {f.check: f for f in LossCheck(loss).results() if f.status != "ok"}


def mine(base=Loss, task="regression", **methods):
    methods = {"value": lambda y, raw: (raw - y) ** 2 / 2} | methods
    return type(
        "Mine", (base,), {k: staticmethod(f) for k, f in methods.items()} | {"task": task}
    )()


@pytest.mark.parametrize("name", [n for n, loss in components("loss").items() if is_built_in(loss)])
def test_built_in_losses_pass(name):
    found = problems(components("loss")[name]())
    if name == "negative_binomial":  # e^1000 is no float, as a mean or as a dispersion
        found = {check: each for check, each in found.items() if "raw=1000" not in each.detail}
    assert found == {}


@pytest.mark.parametrize(
    ("methods", "check", "words"),
    [
        ({"gradient_hessian": lambda y, raw: (y - raw, 1)}, "sign", "wrong sign"),
        ({"gradient_hessian": lambda y, raw: (2 * (raw - y), 1)}, "gradient", "2 times"),
        ({"gradient_hessian": lambda y, raw: (raw - y, 3)}, "hessian", "3 times"),
        ({"gradient_hessian": lambda y, raw: (raw * np.nan, 1)}, "shape", "gradient is not finite"),
        ({"value": lambda y, raw: np.mean((raw - y) ** 2)}, "shape", "one value a row"),
        ({"value": lambda y, raw: raw.missing}, "shape", "AttributeError"),
        ({"value": lambda y, raw: (raw - y) ** 2 / y.var()}, "independence", "that row alone"),
        ({"value": lambda y, raw: np.log(np.cosh(raw - y))}, "extremes", "not finite"),
        ({"value": lambda y, raw: raw - y}, "start", "no minimum"),
        ({"start_value": lambda y, weight: y.mean()}, "start", "weights"),
        ({"leaf_value": lambda y, raw, weight: np.mean(raw - y)}, "fit", "does not help"),
        ({"task": "binary", "inverse_link": lambda raw: raw}, "link", "probabilities"),
        (
            {
                "base": RankingLoss,
                "task": "ranking",
                "gradient_hessian": lambda y, raw, groups: (y - 1, 1),
            },
            "sign",
            "wrong sign",
        ),
    ],
)
def test_a_mistake_is_put_in_words(methods, check, words):
    found = problems(mine(**methods))
    assert next(iter(found)) == check
    assert found[check].status == "FAILED"
    assert words in found[check].detail


class Censored(Loss):
    link_name = "log"

    def value(self, y, raw, event, exposure):
        z = np.log(y / exposure) - raw
        return np.where(event, z**2 / 2, -log_ndtr(-z))


class Distance(Loss):
    n_outputs = 2

    def value(self, y, raw):
        return np.sqrt(1 + ((raw - y) ** 2).sum(axis=1))


class Parity(Loss):
    """Squared error, and a penalty on the gap between two groups' mean scores."""

    rowwise = False
    slip: float = 1.0
    total: bool = False

    def value(self, y, raw, sex):
        gap = raw[sex == 1].mean() - raw[sex == 0].mean()
        return (np.mean((raw - y) ** 2) + gap**2) / 2 * (len(y) if self.total else 1)

    def gradient_hessian(self, y, raw, sex):
        lean = np.where(sex == 1, 1 / sex.mean(), -1 / (1 - sex.mean()))
        return raw - y + self.slip * np.mean(lean * raw) * lean, 1 + lean**2 / len(y)


class NoValue(Loss):
    rowwise = False
    way: float = 1.0

    def gradient_hessian(self, y, raw):
        return self.way * (raw - y), np.ones(len(y))


class LearntScale(Loss):
    hidden: bool = False
    _scale = scale = 1.0

    def update(self, y, raw, index):
        setattr(self, "_scale" if self.hidden else "scale", float(np.std(y - raw)))

    def value(self, y, raw):
        return np.log1p(((raw - y) / (self.scale * self._scale)) ** 2)


class Overconfident(Gaussian):
    """Its scale follows the training errors down, so only new rows show the harm."""

    rowwise = False
    defaults = {"learning_rate": 0.3}


@pytest.mark.parametrize(
    ("loss", "failed"),
    [
        (Censored(), None),
        (Distance(), None),
        (components("loss")["quantile"](alpha=[0.1, 0.5, 0.9]), None),
        (Parity(), None),
        (Parity(total=True), None),
        (Parity(slip=-1), "gradient"),
        (NoValue(), None),
        (NoValue(way=-1), "fit"),
        (LearntScale(), None),
        (LearntScale(hidden=True), "saving"),
        (mine(update=lambda y, raw, index: raw.sort()), "update"),
        (Overconfident(), "fit"),
    ],
    ids=repr,
)
def test_columns_whole_tables_hooks_and_targets(loss, failed, monkeypatch):
    components("loss")
    monkeypatch.setitem(registry._table, ("loss", loss.label), type(loss))
    found = [check for check, result in problems(loss).items() if result.status == "FAILED"]
    assert found == ([failed] if failed else [])


def test_a_users_own_rows_replace_the_made_up_ones():
    def value(y, raw, dose):
        return np.log(dose - 100) * (raw - y) ** 2

    assert problems(mine(value=value))["shape"].status == "FAILED"
    check = LossCheck(mine(value=value), {"name": "concrete", "columns": "dose=water"})
    assert {result.status for result in check.results()} == {"ok"}


def test_a_forgotten_link_and_a_far_overflow_are_warnings():
    assert problems(mine(value=lambda y, raw: np.exp(raw) - y * raw))["link"].status == "warning"
    naive = mine(task="binary", value=lambda y, raw: np.log1p(np.exp(raw)) - y * raw)
    assert [result.status for result in problems(naive).values()] == ["warning"]


def test_the_commands_take_a_plug_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in registry.KINDS:  # found once only, so they must be in the table that is restored
        components(kind)
    monkeypatch.setattr(registry, "_table", {**registry._table})
    (tmp_path / "tilted.py").write_text(PLUGIN)

    def run(*arguments):
        return CliRunner().invoke(build_app(), [*arguments, "--plugin", "tilted.py"])

    assert run("check", "tilted").exit_code == 0
    assert (tmp_path / "results/checks/tilted.png").read_bytes().startswith(b"\x89PNG")
    wrong = run("check", "tilted", "--set", "direction=-1")
    assert (wrong.exit_code, "wrong sign" in wrong.output) == (1, True)
    misspelt = run("check", "tiltd").exception
    assert isinstance(misspelt, InputError)
    assert "Did you mean 'tilted'" in str(misspelt)

    listed = run("list").output
    for words in ("[regression, plug-in] Squared error", "direction=1.0", "delta=1.0", "rate_drop"):
        assert words in listed


def test_an_installed_package_offers_a_loss_through_an_entry_point(tmp_path):
    (tmp_path / "my_losses.py").write_text(PLUGIN)
    (metadata := tmp_path / "my_losses-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my-losses\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[gbbench.plugins]\nmine = my_losses\n")
    code = f"import sys; sys.path.append({str(tmp_path)!r}); from gbbench.cli import main; main()"
    assert b"tilted" in subprocess.check_output([sys.executable, "-c", code, "list", "loss"])
