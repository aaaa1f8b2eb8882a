"""Every command that logs runs ends with the link to them."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


def print_links(context: typer.Context) -> None:
    context.with_resource(_printing_links())


@contextmanager
def _printing_links() -> Iterator[None]:
    from gbbench.tracking.links import address, gathering
    from gbbench.tracking.store import Store

    with gathering() as pages:
        yield
    if pages:
        store = Store.current()
        print("In MLflow:" if store.is_server else "In MLflow, while `gbbench ui` runs:")
        for study, page in pages.items():
            print(f"  {study}: {address(store)}{page}")
