"""What a command may write over, found out before it starts to work."""

from collections.abc import Callable, Iterable
from pathlib import Path

from gbbench.errors import InputError
from gbbench.files import check_writable, is_stream


def check_output(
    out: Path,
    inputs: Iterable[str | Path | None],
    what: str,
    is_earlier: Callable[[Path], bool],
    force: bool,
) -> None:
    """Only an earlier output, which is `what`, is replaced without `force`. An input never is."""
    check_writable(out)
    if not out.is_file():
        return
    for path in (Path(given).expanduser() for given in inputs if given):
        if path.exists() and out.samefile(path):
            raise InputError(f"The output {out} is one of the inputs. Choose another name.")
    if not (force or is_stream(out) or out.stat().st_size == 0 or is_earlier(out)):
        raise InputError(
            f"{out} exists and is not {what}. Choose another name for --out, or pass --force."
        )
