import sys

import pytest

from gbbench import registry
from gbbench.workers.plugins import load_plugin, neighbours

PLUGIN = """
import json
from beside_a import SIZE
from gbbench import Metric, register

@register("metric", "sized")
class Sized(Metric):
    size = SIZE

    def per_row(self, y, prediction):
        import beside_b.inner
"""


@pytest.fixture(autouse=True)
def nothing_left(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    registry._table.pop(("metric", "sized"), None)


def test_a_plug_in_gets_the_files_beside_it_and_not_those_beside_another(tmp_path):
    for size in (1, 2):
        (folder := tmp_path / str(size)).joinpath("beside_b").mkdir(parents=True)
        files = {"mine.py": PLUGIN, "beside_a.py": f"SIZE = {size}", "beside_b/inner.py": ""}
        for name, text in (files | {"json.py": "1 / 0", "unused.py": ""}).items():
            (folder / name).write_text(text)
        load_plugin(folder / "mine.py")
        assert (metric := registry.lookup("metric", "sized")).size == size
        assert neighbours(metric.__module__).keys() == {"beside_a.py", "beside_b/inner.py"}
