import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbbench
from gbbench.jit import kernel


def run(code, folder, **environment):
    path = os.pathsep.join([str(folder), str(Path(gbbench.__file__).parents[1])])
    variables = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"} | environment
    done = subprocess.run(
        [sys.executable, "-c", code], env=variables, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), "compiling" in done.stderr


def test_an_edit_two_files_away_never_runs_stale(tmp_path):
    (tmp_path / "far.py").write_text("STEP = 1\n")
    (tmp_path / "near.py").write_text(
        "from gbbench.far import STEP\nfrom gbbench.jit import routine\n"
        "@routine\ndef step(x):\n    return x + STEP\n"
    )
    (tmp_path / "top.py").write_text(
        "from gbbench.jit import kernel\nfrom gbbench.near import step\n"
        "@kernel\ndef twice(x):\n    return step(step(x))\n"
    )
    code = (
        "import gbbench; gbbench.__path__.append('.'); import gbbench.top as t; print(t.twice(0))"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(code, tmp_path, **cache) == ("2", True)
    assert run(code, tmp_path, **cache) == ("2", False)
    (tmp_path / "far.py").write_text("STEP = 5\n")
    assert run(code, tmp_path, **cache) == ("10", True)


def test_an_edited_method_never_runs_stale_in_a_kernel_that_does_not_import_it(tmp_path):
    (tmp_path / "generic.py").write_text(
        "from gbbench.jit import kernel\nfrom gbbench.jit.references import by_reference\n"
        "@kernel\ndef ask(states):\n    return by_reference(states[0]).size()\n"
    )
    state = (
        "from typing import NamedTuple\nclass State(NamedTuple):\n    n: int\n    x: float\n"
        "    def size(self):\n        return self.n * {}\n"
    )
    code = "from generic import ask; from state import State; print(ask((State(2, 0.0), 1)))"
    for factor in 3, 4:
        (tmp_path / "state.py").write_text(state.format(factor))
        assert run(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))[0] == str(2 * factor)


FIT = """
import numpy as np, polars as pl
from gbbench import GBClassifier
rng = np.random.default_rng(0)
a = rng.normal(size=80)
b = np.where(a > 1, np.nan, rng.random(80))
X = pl.DataFrame({"a": a.round(1), "b": b, "k": list("abcd") * 20})
y = np.digitize(a + rng.normal(size=80), [-0.5, 0.5])
result = [
    GBClassifier(n_estimators=2, max_depth=3, subsample=0.9, splitter=splitter, **how)
    .fit(X, y).predict_raw(X)
    for splitter in ("hist", "exact")
    for how in ({}, {"reg_alpha": 0.1, "min_samples_leaf": 3}, {"booster": "random_forest"})
]
"""


def test_kernels_give_the_same_model_as_plain_python_with_its_bounds_checks(tmp_path):
    run(FIT + "np.save('plain.npy', result)", tmp_path, NUMBA_DISABLE_JIT="1")
    compiled = {}
    exec(FIT, compiled)
    np.testing.assert_allclose(np.load(tmp_path / "plain.npy"), compiled["result"], atol=1e-12)


def test_an_edit_to_a_users_routine_or_constant_never_runs_stale(tmp_path):
    near = (
        "import far\nfrom gbbench.jit import routine\n"
        "@routine\ndef step(x):\n    return x {} far.STEP\n"
    )
    (tmp_path / "top.py").write_text(
        "from gbbench.jit import kernel\nfrom near import step\n"
        "@kernel\ndef twice(x):\n    return step(step(x))\n"
    )
    code, cache = "import top; print(top.twice(0))", {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for sign, size, expected in [
        ("+", 1, ("2", True)),
        ("+", 1, ("2", False)),
        ("-", 1, ("-2", True)),
        ("-", 5, ("-10", True)),
    ]:
        (tmp_path / "near.py").write_text(near.format(sign))
        (tmp_path / "far.py").write_text(f"STEP = {size}\n")
        assert run(code, tmp_path, **cache) == expected


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_damaged_cache_file_is_compiled_again(tmp_path_factory, place, cut_short):
    def add_one(x):
        return x + 1

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
        kernel(add_one)(1)
        (file,) = folder.iterdir()
        content = bytearray(file.read_bytes())
        at = int(place * len(content))
        content[at] ^= 1
        file.write_bytes(content[:at] if cut_short else content)
        again, cached = kernel(add_one), kernel(add_one)
        assert again(1) == cached(1) == 2
        assert not again.stats.cache_hits and cached.stats.cache_hits
