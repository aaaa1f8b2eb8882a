"""A text file as lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet

from gbbench.data.readers.archives import DataFile
from gbbench.errors import InputError

BLOCK_CHARACTERS = 2**23
MAX_LINE = 2**24
_HEAD_BYTES = 2**23
# Left to choose among all encodings, chardet misread 12 of 40 small Windows-1252 tables, and among
# those of the web 3 (København became Křbenhavn). So any others have to be named.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]


class TextFile:
    """Text that is not Unicode is taken to be in `code_page`, or else in Windows-1252."""

    def __init__(
        self, source: DataFile, encoding: str | None = None, code_page: str | None = None
    ) -> None:
        self.source, self.path = source, source.path
        with self._bytes() as file:
            head = file.read(_HEAD_BYTES)
        guess = chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
        found = guess["encoding"]
        if code_page and not _is_unicode(found or ""):
            found = code_page
        # A file that begins in ASCII may go on in UTF-8.
        self.encoding = encoding or (found if found and found != "ascii" else "utf-8")

    @property
    def code_page(self) -> str | None:
        return None if _is_unicode(self.encoding) else self.encoding

    def blocks(self, size: int = 0) -> Iterator[list[str]]:
        """Lists of whole lines of about `size` characters in all, without their line ends."""
        size = size or BLOCK_CHARACTERS
        with self._bytes() as file:
            try:
                text = io.TextIOWrapper(file, self.encoding)
            except LookupError:
                raise InputError(f"Unknown encoding {self.encoding!r}.") from None
            block = text.read(size).removeprefix("\ufeff")
            while block:
                block += (end := text.readline(MAX_LINE))
                if len(end) == MAX_LINE:
                    raise InputError(f"{self.path} has a line of over {MAX_LINE:,} characters.")
                following = text.read(size)
                yield (block.removesuffix("\n") if following else block.rstrip("\n")).split("\n")
                block = following

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        try:
            with self.source.open() as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self.encoding} text throughout. Set --encoding."
            ) from None


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("utf", "ascii"))
