"""Copied into each logged model, whose folder also holds gbbench for wherever none is installed."""

import atexit
import shutil
import sys
import tempfile
from importlib import import_module, util
from pathlib import Path


def _load_pyfunc(path: str) -> object:
    if not getattr(util.find_spec("gbbench"), "origin", None):  # a mere folder has none
        folder = tempfile.mkdtemp(prefix="gbbench-")  # the compile cache reads source files
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        shutil.unpack_archive(Path(path).parents[1] / "code" / "gbbench.zip", folder)
        sys.path.insert(0, folder)
    return import_module("gbbench.tracking.pyfunc")._load_pyfunc(path)
