"""Where the bundled files are, and how to write a file without risking the old one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbbench.errors import InputError


def bundled(folder: str) -> Path:
    """The shipped `experiments` or `configs` folder: in the wheel, or beside a checkout."""
    package = Path(__file__).parent
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parent / folder


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that replaces `path` only if the block succeeds."""
    final = Path(path)
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {final}: the folder {final.parent} does not exist.")
    if final.is_dir():
        raise InputError(f"Cannot write {final}: it is a folder.")
    draft = final.with_name(f".{uuid.uuid4().hex[:12]}.{final.name}")
    try:
        yield draft
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
