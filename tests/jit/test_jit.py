import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbbench
from gbbench.jit import kernel, routine
from gbbench.jit.disk_cache import KernelCache
from gbbench.jit.linking import _Fragment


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


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (_Fragment, "add_linking_library"),
        (_Fragment, "_optimize_functions"),
        (_Fragment, "_optimize_final_module"),
        (_Fragment, "_finalize_final_module"),
        (KernelCache, "load_overload"),  # Numba finds these two through `_cache`
        (KernelCache, "save_overload"),
    ],
)
def test_numba_still_calls_what_we_override(ours, name, monkeypatch, tmp_path):
    calls, override = [], vars(ours)[name]
    monkeypatch.setattr(ours, name, lambda *given: calls.append(name) or override(*given))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @routine
    def double(x):
        return 2 * x

    @routine
    def quadruple(x):
        return double(double(x))

    @kernel
    def outermost(x):
        return quadruple(x)

    assert outermost(3) == 12
    assert calls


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
