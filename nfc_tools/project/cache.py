"""Results kept between runs, under keys made from content.

The cache is disposable: an entry that is missing, damaged or cannot be written only costs time. It
lives outside the repository, so that a checkout cannot bring its own results or machine code.
"""

import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from nfc_tools.project.writes import write_atomically

T = TypeVar("T")

_DAY = 24 * 60 * 60
_KEPT_FOR = 14 * _DAY
_PACKAGE = Path(__file__).parent.parent


def digest(*parts: object) -> str:
    """A key for `parts`: bytes, or values whose `repr` says all about them (so no sets)."""
    import hashlib

    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:40]


@cache
def code_digest(*packages: str) -> str:
    """Stands in a key for the version of nfc's own code in these subpackages, data files too.

    A version number would not do: installs from git differ under one number.
    """
    contents = []
    for package in packages:
        for folder, subfolders, names in os.walk(_PACKAGE / package):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            contents += [Path(folder, name).read_bytes() for name in sorted(names)]
    return digest(*contents)


def default_folder() -> Path:
    if chosen := os.environ.get("NFC_CACHE_DIR"):
        return Path(chosen).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("nfc")


class Cache:
    """With no folder it remembers nothing. Safe to share between threads, processes and runs."""

    def __init__(self, folder: Callable[[], Path] | None) -> None:
        """`folder` is asked only if the cache comes to be used."""
        self._folder = folder
        self.enabled = folder is not None

    @cached_property
    def _entries(self) -> Path | None:
        if self._folder is None:
            return None
        # A subfolder of our own, since pruning deletes, and users choose the folder.
        entries = self._folder() / "nfc-entries"
        _prune(entries)
        return entries

    def get(self, key: str, kind: type[T]) -> T | None:
        content = self.get_bytes(key)
        if content is None:
            return None
        try:
            return msgspec.msgpack.decode(content, type=kind)
        except msgspec.DecodeError:
            return None

    def put(self, key: str, value: object) -> None:
        # A value that quotes bytes that are not UTF-8 goes uncached.
        with suppress(UnicodeEncodeError):
            self.put_bytes(key, msgspec.msgpack.encode(value))

    def get_bytes(self, key: str) -> bytes | None:
        if self._entries is None:
            return None
        entry = f"{self._entries}/{key[:2]}/{key}"
        try:
            with open(entry, "rb") as file:
                checksum, content = file.read(4), file.read()
                written = os.fstat(file.fileno()).st_mtime
        except OSError:
            return None
        if time.time() - written > _DAY:
            with suppress(OSError):
                os.utime(entry)
        return content if checksum == _checksum(key, content) else None

    def put_bytes(self, key: str, content: bytes) -> None:
        if self._entries is None:
            return
        entry = self._entries / key[:2] / key
        with suppress(OSError):
            if not entry.parent.is_dir():
                entry.parent.mkdir(parents=True, exist_ok=True)
                # Some CI systems can only keep a cache that lies inside the checkout.
                if not (ignore := self._entries / ".gitignore").exists():
                    ignore.write_text("*\n")
            write_atomically(entry, _checksum(key, content) + content)


def _prune(entries: Path) -> None:
    """Delete the entries that have gone unused for two weeks. Looks once a day."""
    stamp = entries / "pruned"
    now = time.time()
    with suppress(OSError):
        if stamp.exists() and now - stamp.stat().st_mtime < _DAY:
            return
        stamp.touch()
        for entry in entries.glob("??/*"):
            if now - entry.stat().st_mtime > _KEPT_FOR:
                entry.unlink()


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4)
