import pytest

from gbbench import InputError
from gbbench.studies.config import Config, read_config, read_yaml


class Inner(Config):
    low: float
    log: bool = False


class Outer(Config):
    name: str
    trials: int = 1
    space: dict[str, list[float] | Inner] = {}


def write(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "config.yaml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = write(tmp_path, "name: größe\r\n\r\nspace: {a: {low: 1e-2, log: yes}}\r\n", encoding)
    assert read_config(path, Outer) == Outer(name="größe", space={"a": Inner(low=0.01, log=True)})


def test_scalars_mean_what_people_expect(tmp_path):
    path = write(tmp_path, "a: [1e-2, 1E3, no, on, 2024-01-02, true, False, null]")
    assert read_yaml(path) == {"a": [0.01, 1000.0, "no", "on", "2024-01-02", True, False, None]}


@pytest.mark.filterwarnings("error")
def test_numbers_keep_their_yaml_1_1_meaning_and_letters_stay_text(tmp_path):
    path = write(tmp_path, "y: [042, 1:30, 1_000, 1e-2, n, openml:61]")
    assert read_yaml(path) == {"y": [34, 90, 1000, 0.01, "n", "openml:61"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\ntrails: 3", "Unknown key 'trails'. Did you mean 'trials'"),
        ("name: a\ntrials: many", "at trials: .*integer.*'many'"),
        ("trials: 3", "at name: Field required"),
        ("name: a\nspace: {x: {low: 1, lg: true}}", "at space.x: .*Did you mean 'log'"),
        ("name: a\nspace: {x: {low: wide}}", "at space.x.low: "),
        ("name: a\nspace: {x: {log: true}}", "at space.x.low: Field required"),
        ("name: a\n1: 2", "Unknown key '1'"),
        ("name: a\nname: b", "line 2: the key 'name' appears twice"),
        ("name: a\nspace:\n\tx: 1", "line 3"),
        ("<<: {trials: 2}\nname: a\nname: b", "line 3: the key 'name' appears twice"),
        ("", "key: value"),
        ("name: !!python/object/apply:os.getcwd []", "line 1"),
        ("name: &loop [*loop]", "nested more than"),
        ("name: " + "[" * 1000 + "]" * 1000, "nested more than"),
        (f"a: &a [{'1,' * 99}]\nb: &b [{'*a,' * 99}]\nc: [{'*b,' * 99}]", "more than 100,000"),
    ],
    ids=range(15),
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_config(write(tmp_path, text), Outer)
