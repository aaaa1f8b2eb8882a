"""MLflow stores absolute paths to artifacts. These are mended after a folder is moved or copied."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

ARTIFACTS = "mlartifacts"
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_LOCAL_PATH = re.compile(rf"(?:file://)?(?P<root>/(?:.*/)?{ARTIFACTS})/(?P<experiment>[^/]+)")


def follow_move(file: Path) -> None:
    """Point the database `file` at the artifacts beside it."""
    root = file.with_name(ARTIFACTS)
    with closing(sqlite3.connect(file, timeout=20)) as database, database:
        for table, column in _PATH_COLUMNS:
            elsewhere = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) != 1"
            for row, old in database.execute(elsewhere, [f"{root.as_uri()}/"]).fetchall():
                if (found := _LOCAL_PATH.match(old)) and _has_moved(found, root):
                    new = root.as_uri() + old[found.end("root") :]
                    database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [new, row])


def _has_moved(path: re.Match[str], root: Path) -> bool:
    """An experiment has no folder before its first artifact, and then it moves too."""
    old = Path(unquote(path["root"]), path["experiment"])
    return (root / path["experiment"]).is_dir() or not old.is_dir()
