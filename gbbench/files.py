"""Where the bundled files are, and how to write a file without risking the old one."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from typing import IO

from gbbench.errors import InputError

_DRAFT_DIGITS = 12
# Whatever is behind these names, it is the shell's, and may be open for appending.
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


def bundled(folder: str) -> Path:
    """The shipped `experiments` or `configs` folder: in the wheel, or beside a checkout."""
    package = Path(__file__).parent
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parent / folder


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft whose content becomes that of `path` only if the block succeeds.

    A file is swapped in one step, behind any link to it, and keeps its mode and if possible its
    owner. A pipe or a device is sent the finished draft.
    """
    given = Path(path)
    _check_place(given)
    if is_stream(given):
        with TemporaryDirectory(prefix="gbbench-") as folder:
            yield (draft := Path(folder, given.name))
            with _naming(given), draft.open("rb") as source, given.open("ab") as stream:
                shutil.copyfileobj(source, stream)
        return
    final = given.resolve()
    # It ends in the given name, from which some writers take the format.
    draft = final.with_name(f".{uuid.uuid4().hex[:_DRAFT_DIGITS]}.{given.name[-50:]}")
    with _naming(given, draft):
        try:
            if final.exists():
                draft.touch(0o600)  # the old file may be private
            yield draft
            with suppress(FileNotFoundError, PermissionError):
                old = final.stat()
                draft.chmod(old.st_mode)
                os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Those that `replacing` left when it was killed. Nothing else may be writing there."""
    for draft in folder.glob(f".{'[0-9a-f]' * _DRAFT_DIGITS}.*"):
        draft.unlink()


@contextmanager
def replacing_slowly(path: Path) -> Iterator[IO[bytes]]:
    """`replacing` for long work. The draft has no name until the end, so a kill leaves nothing."""
    with _naming(path), TemporaryFile(dir=_draft_folder(path)) as file:
        yield file
        file.seek(0)
        with replacing(path) as draft, draft.open("wb") as copy:
            shutil.copyfileobj(file, copy)


def check_writable(path: Path) -> None:
    """Raise now, before the work, what `replacing(path)` would raise after it."""
    _check_place(path)
    try:
        with TemporaryFile(dir=_draft_folder(path)) as probe:
            probe.write(bytes(4096))  # a full disk still has room for an empty file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def filling_temporary_folder() -> Iterator[None]:
    """A failure to write in the block names the folder, and says how to choose another."""
    try:
        yield
    except OSError as error:
        advice = f"in the temporary folder {gettempdir()}. Point TMPDIR at a disk with room."
        raise OSError(error.errno, f"{error.strerror} {advice}") from None


def _check_place(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    with suppress(FileNotFoundError):
        path.stat()  # which refuses a loop of links, or a name that is too long
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or a device: written through, with no content to lose."""
    return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not path.is_file())


def _draft_folder(path: Path) -> Path:
    return Path(gettempdir()) if is_stream(path) else path.resolve().parent


@contextmanager
def _naming(path: Path, draft: Path | None = None) -> Iterator[None]:
    """A system error that names no file, or only the draft, names `path` instead."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename) in ("None", str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
