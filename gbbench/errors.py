"""The error that users can fix, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data, parameters or files. The message names the cause."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    if nearest := get_close_matches(str(name).lower(), choices, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {nearest[0]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(choices) or 'none'}.")
