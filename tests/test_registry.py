import pytest

from gbbench import InputError, Loss, register
from gbbench.registry import load_plugin, resolve


def test_a_name_a_mapping_and_an_instance_are_the_same_component():
    huber = resolve("loss", {"name": "huber", "delta": "2.5"})
    assert huber.spec == {"name": "huber", "delta": 2.5}
    assert resolve("loss", huber) is huber
    assert resolve("loss", huber.spec).delta == 2.5 != resolve("loss", "huber").delta


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(InputError, match="belongs to a built-in"):
        register("loss", "squared")(type("Mine", (Loss,), {}))


def test_a_component_of_another_kind_is_refused():
    with pytest.raises(InputError, match=r"gbbench\.Booster"):
        register("booster", "not_a_booster")(type("Mine", (Loss,), {}))
    with pytest.raises(InputError, match=r"gbbench\.Splitter"):
        resolve("splitter", resolve("loss", "squared"))


def test_a_broken_plug_in_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("1 / 0")
    with pytest.raises(InputError, match=r"mine\.py failed: ZeroDivisionError"):
        load_plugin(tmp_path / "mine.py")


def test_a_plug_in_that_is_edited_back_is_registered_again(tmp_path):
    text = "import gbbench\n@gbbench.register('metric', 'edited_back')\nclass M(gbbench.Metric):\n"
    for size in 1, 2, 1:
        (tmp_path / "mine.py").write_text(f"{text}    size: int = {size}\n")
        load_plugin(tmp_path / "mine.py")
        assert resolve("metric", "edited_back").size == size
