"""A temporary folder that goes when its owner does, even by kill -9."""

import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from tempfile import gettempdir
from typing import Self

# Its input closes when the owner ends, however it ends.
_JANITOR = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], True)"


class ScratchFolder:
    def __init__(self) -> None:
        self.path = Path(gettempdir(), f"gbbench-{uuid.uuid4().hex[:12]}")
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, self.path],
            stdin=subprocess.PIPE,
            start_new_session=True,  # out of reach of a signal to the owner's whole group
        )
        self.path.mkdir(0o700)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        with self._janitor:
            self._janitor.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
