"""The bytes of a file, or of the one file that is packed in it."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from gbbench.errors import InputError

MB = 10**6
# Past this size an archive may expand only so many times.
FREE_BYTES, MAX_RATIO = 128 * MB, 200
_KEPT_BYTES = 32 * MB  # a smaller content is unpacked only once
ZIP = b"PK\x03\x04"
DAMAGE = (OSError, EOFError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error)


class DataFile:
    """An archive is read through at once, so that damage or a bomb is found before any parsing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content: bytes | None = None
        with path.open("rb") as file:
            start = file.read(10)
            self.packing = next((name for name, sign in _SIGNS.items() if sign.match(start)), None)
            try:
                if self.packing == "zip" and _is_workbook(file):
                    self.packing = None
                if self.packing:
                    self._read_through(file, self.packing)
            except DAMAGE as error:
                problem = f"is a damaged {self.packing} file, or a locked one: {error}"
                raise InputError(f"{path} {problem:.200}.") from None

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        with self.path.open("rb") if self._content is None else io.BytesIO(self._content) as file:
            if self.packing and self._content is None:
                content = _OPENERS[self.packing](file)
                yield io.BytesIO(content.read()) if seekable else content
            else:
                yield file

    def _read_through(self, file: IO[bytes], packing: str) -> None:
        file.seek(0)
        content = _OPENERS[packing](file)
        start, size, kept = file.tell(), 0, []
        while chunk := content.read(MB):
            size += len(chunk)
            if size > max(FREE_BYTES, MAX_RATIO * (file.tell() - start)):
                raise InputError(
                    f"{self.path} expands past the limit of {FREE_BYTES // MB} MB and {MAX_RATIO} "
                    "times its size. If you trust it, unpack it first."
                )
            if size <= _KEPT_BYTES:
                kept.append(chunk)
        self._content = b"".join(kept) if size <= _KEPT_BYTES else None


def _is_workbook(file: IO[bytes]) -> bool:
    return "xl/workbook.xml" in ZipFile(file).namelist()


def is_hidden(path: PurePath) -> bool:
    """What systems leave beside data, such as __MACOSX, .DS_Store and _SUCCESS."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    if {"mimetype", "[Content_Types].xml"} & set(archive.namelist()):
        raise InputError(f"{file.name} is an office file other than xlsx. Save it as xlsx or CSV.")
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    notes = re.compile(r"(?i)(.*/)?(readme|licen[cs]e)[^/]*|.*\.(names|md|pdf)")
    tables = [name for name in names if not (is_hidden(PurePath(name)) or notes.fullmatch(name))]
    if len(names := tables or names) != 1:
        raise InputError(f"{file.name} holds {len(names)} files, not one: {names[:5]}. Unpack it.")
    member = archive.getinfo(names[0])
    # zipfile unpacks bzip2 and LZMA members without a bound on each step.
    if member.compress_type > 8:
        raise InputError(f"{file.name} is zipped by another method than deflate. Unpack it.")
    return archive.open(names[0])


_SIGNS = {
    "gzip": re.compile(b"\x1f\x8b"),
    "bz2": re.compile(rb"BZh\d(1AY&SY|\x17rE8P)"),
    "xz": re.compile(b"\xfd7zXZ"),
    "zip": re.compile(ZIP + b"|PK\x05\x06"),
}
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zip": _only_member,
}
