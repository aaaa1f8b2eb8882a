import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LISTS = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
BOUNDS = {each.name: each.specifier for lines in LISTS for each in map(Requirement, lines)}


@pytest.mark.parametrize(
    ("name", "version"), [("sqlalchemy", "2.0.99"), ("catboost", "1.2.7"), ("pyarrow", "22.0.0")]
)
def test_a_version_that_is_known_to_fail_is_excluded(name, version):
    assert version not in BOUNDS[name]


def test_every_pin_is_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text().lower().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    assert [name for name in BOUNDS.keys() & pins.keys() if pins[name] not in BOUNDS[name]] == []
