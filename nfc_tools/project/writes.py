"""Writes that either happen whole or do not happen."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nfc_tools.errors import NfcError


class NotWritten(NfcError):
    """A file was left as it was. The message gives the cause, and leaves the path to the caller."""


def replace_source(path: Path, old: bytes, new: bytes) -> None:
    """Put `new` in a file that still holds `old`, keeping its mode, owner and symlinks."""
    target = path.resolve()
    try:
        before = target.stat()
        if not os.access(target, os.W_OK):
            raise NotWritten("is read-only, so it was left as it was")
        with staged(target, new, durable=True) as draft:
            # Only root may give a file away, but any member may keep its group.
            for owner in (-1, before.st_uid):
                with suppress(PermissionError):
                    os.chown(draft, owner, before.st_gid)
            draft.chmod(stat.S_IMODE(before.st_mode))
            # Last of all, so that an edit has the least time to slip in unseen. Another run may
            # have made the same change.
            if target.read_bytes() not in (old, new):
                raise NotWritten("was edited during the run, so it was left alone; run nfc again")
    except OSError as error:
        raise NotWritten(f"cannot be written ({error.strerror}), and is unchanged") from None


def write_atomically(path: Path, content: bytes) -> None:
    with staged(path, content):
        pass


@contextmanager
def staged(path: Path, content: bytes, *, durable: bool = False) -> Iterator[Path]:
    """Yields a draft that holds `content`, and moves it to `path` unless the block raises."""
    draft = path.with_name(f".nfc-{os.urandom(8).hex()}.tmp")
    # A draft of a private source must not be readable by others before it gets that file's mode.
    mode = 0o600 if durable else 0o666
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
