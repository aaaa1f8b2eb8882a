import errno
import os
import resource
import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbbench import files
from gbbench.data.readers.spool import spooled
from gbbench.data.rows import on_disk
from gbbench.errors import InputError
from gbbench.files import replacing


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


@contextmanager
def files_limited_to(size):
    """The system's own refusal to write more, as from a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 0o177), st.integers(0, 3), st.booleans())
def test_links_and_modes_outlast_a_write(tmp_path_factory, bits, n_links, fails):
    folder = tmp_path_factory.mktemp("links")
    chain = [folder / str(number) for number in range(n_links + 1)]
    chain[0].write_text("old")
    chain[0].chmod(0o600 | bits)
    for link, target in zip(chain[1:], chain, strict=False):
        link.symlink_to(target.name)
    try:
        with replacing(chain[-1]) as draft:
            draft.write_text("new")
            assert not draft.stat().st_mode & 0o077 & ~bits
            if fails:
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        pass
    assert chain[0].read_text() == ("old" if fails else "new")
    assert stat.S_IMODE(chain[0].stat().st_mode) == 0o600 | bits
    assert all(link.is_symlink() for link in chain[1:])
    assert sorted(folder.iterdir()) == chain


def test_a_link_may_point_at_a_file_yet_to_be_made(tmp_path):
    (tmp_path / "link").symlink_to("new")
    write(tmp_path / "link", "text")
    (tmp_path / "plain").touch()
    assert (tmp_path / "new").read_text() == "text"
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "lost").symlink_to("absent/new")
    with pytest.raises(InputError, match="absent does not exist"):
        write(tmp_path / "lost", "text")


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write(pipe, "text")
    assert (os.read(reader, 10), pipe.is_fifo()) == (b"text", True)
    os.close(reader)


def test_a_terminal_is_written_through():
    master, slave = os.openpty()
    write(os.ttyname(slave), "text")
    assert os.read(master, 10) == b"text"
    os.close(master), os.close(slave)


def test_a_descriptor_that_appends_keeps_what_it_has(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    with log.open("a") as file:
        write(f"/dev/fd/{file.fileno()}", "new")
    assert log.read_text() == "old new"


def test_a_full_disk_is_found_early_or_names_the_output(tmp_path):
    (out := tmp_path / "out").write_text("old")
    with files_limited_to(100), pytest.raises(InputError, match=f"Cannot write {out}"):
        files.check_writable(out)
    with files_limited_to(100), pytest.raises(OSError, match=f"'{out}'"):
        write(out, "x" * 200)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "fill", [lambda: on_disk((10**6,), np.uint8), lambda: spooled([pl.DataFrame(np.ones(10**4))])]
)
def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch, fill):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with files_limited_to(1000), pytest.raises(OSError, match=f"{tmp_path}.*TMPDIR") as caught:
        fill()
    assert caught.value.errno == errno.EFBIG


def test_an_array_on_disk_claims_its_room_at_once(monkeypatch):
    kept, opened = [], tempfile.TemporaryFile

    def keep(**options):
        file = opened(**options)
        kept.append(os.dup(file.fileno()))
        return file

    monkeypatch.setattr("gbbench.data.rows.TemporaryFile", keep)
    array = on_disk((1000, 1000), np.float32)
    assert os.fstat(kept[0]).st_blocks * 512 >= array.nbytes
    os.close(kept[0])


KILLED = """
import os, sys
from pathlib import Path
from gbbench.data.loading import load_dataset
from gbbench.data.rows import on_disk
from gbbench.files import replacing_slowly

held = load_dataset("t.csv", stream=True), on_disk((10,), float)
with replacing_slowly(Path("out")) as file:
    file.write(bytes(10**5))
    os.kill(os.getpid(), int(sys.argv[1]))
"""


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_process_leaves_no_temporary_files(tmp_path, end):
    (tmp_path / "t.csv").write_text("x,target\n1,0\n2,1\n")
    environment = os.environ | {"TMPDIR": ".", "PYTHONPATH": str(Path(files.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", KILLED, str(+end)], cwd=tmp_path, env=environment)
    assert (done.returncode, [*tmp_path.iterdir()]) == (-end, [tmp_path / "t.csv"])
