"""Links that open MLflow's interface on a table of runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from gbbench.tracking.store import Store

HOST = "127.0.0.1"
USUAL_PORT = 5000

_gathered: list[dict[str, str]] = []


def address(store: Store) -> str:
    """Of the store's server, or else where `gbbench ui` serves it or would."""
    if store.is_server:
        parts = urlsplit(store.uri.rstrip("/"))
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()  # with no password
    port = USUAL_PORT
    if store.file:
        with suppress(OSError, ValueError):
            port = int(_port_file(store.file).read_text())
    return f"http://{HOST}:{port}"


@contextmanager
def served_on(store: Store, port: int) -> Iterator[None]:
    """Let other commands know the port, for their links."""
    if not store.file:
        yield
        return
    _port_file(store.file).write_text(str(port))
    try:
        yield
    finally:
        _port_file(store.file).unlink(missing_ok=True)


def runs_page(experiment_id: str, view: str | None) -> str:
    """What follows the address. Without the workflow's type, the page is an empty one for GenAI."""
    page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{page}&viewStateShareKey={quote(view)}" if view else page


@contextmanager
def gathering() -> Iterator[dict[str, str]]:
    """The page of each study that logs a run meanwhile, by the study's name."""
    pages: dict[str, str] = {}
    _gathered.append(pages)
    try:
        yield pages
    finally:
        _gathered.pop()


def offer(study: str, page: str) -> None:
    for pages in _gathered:
        pages[study] = page


def _port_file(database: Path) -> Path:
    return Path(f"{database}.port")
