"""Reading source files, and turning byte positions into the lines and columns people see."""

import codecs
import os
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from nfc_tools.errors import NfcError

MAX_FILE_BYTES = 16 * 2**20

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Unreadable(NfcError):
    """A file is no source text. The message gives the cause, and leaves the path to the caller."""


def read_source(path: Path | str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    return checked_source(content)


def checked_source(content: bytes) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise Unreadable(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; exclude it")
    if content.startswith(_WIDE_MARKS):
        raise Unreadable("is saved as UTF-16 or UTF-32, which compilers reject; save it as UTF-8")
    if b"\0" in content:
        raise Unreadable("is a binary file (it holds NUL bytes); exclude it")
    return content


def decode(content: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever their encoding."""
    return content.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Lines:
    """The lines of one file, for a tool that counts in bytes."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.starts = [0, *accumulate(map(len, content.splitlines(keepends=True)))]
        if content and not content.endswith((b"\n", b"\r")):
            self.starts.pop()

    def position(self, offset: int) -> tuple[int, int]:
        """The line and character column of a byte offset, as a `Finding` takes them."""
        line = bisect_right(self.starts, offset)
        before = self._content[self.starts[line - 1] : offset]
        return line, len(before.decode("utf-8-sig", "surrogateescape")) + 1

    def column(self, line: int, byte_column: int) -> int:
        """The character column of a byte column that counts from 1."""
        if not 1 <= line <= len(self.starts):
            return byte_column
        found_line, column = self.position(self.starts[line - 1] + max(byte_column, 1) - 1)
        return column if found_line == line else byte_column
