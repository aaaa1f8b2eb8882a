"""What a process runs with: the version of the code, and environment variables."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import gbbench


@cache
def code_version() -> str:
    """The release and a hash of the package's source, which tells edited checkouts apart."""
    digest = hashlib.sha256()
    package = Path(gbbench.__file__).parent
    for file in sorted(package.rglob("*.py")):
        if file.relative_to(package).parts[0] != "bundled":
            digest.update(file.read_bytes())
    return f"{gbbench.__version__}+{digest.hexdigest()[:12]}"


@contextmanager
def environment_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set, for a block or a decorated function, those variables that the user has not."""
    added = {key: value for key, value in defaults.items() if key not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for key in added:
            os.environ.pop(key, None)
