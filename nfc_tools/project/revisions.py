"""Revisions, read from git's object store. Nothing here writes to the repository or its index."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import digest
from nfc_tools.project.git import GitError, git
from nfc_tools.project.settings import SETTINGS_FILES, Settings, parse_settings

PLAIN, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"

_RAW_DIFF = ("-r", "-z", "--raw", "--no-abbrev", "--find-renames", "--ignore-submodules=none")


class Entry(Struct, frozen=True):
    mode: str
    # Names the content in a `Store`.
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode in (PLAIN, EXECUTABLE)


class Change(Struct, frozen=True):
    """One file on both sides. Paths start at the top of the repository."""

    path: str
    old_path: str
    old: Entry | None
    new: Entry | None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in (self.old, self.new) if entry]


class Commit(Struct, frozen=True):
    id: str
    parents: tuple[str, ...]
    message: str


class Store:
    """The content of git's objects, and of files that are not in git yet. Threads may share one."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._contents: dict[str, bytes | None] = {}
        self._lock = threading.Lock()

    def add(self, content: bytes, mode: str = PLAIN) -> Entry:
        entry = Entry(mode, f"loose-{digest(content)}")
        self._contents[entry.id] = content
        return entry

    def load(self, ids: Iterable[str]) -> None:
        """Read many objects with one call of git."""
        with self._lock:
            wanted = [each for each in dict.fromkeys(ids) if each not in self._contents]
            if not wanted:
                return
            output = git(self.top, "cat-file", "--batch", stdin="\n".join([*wanted, ""]).encode())
            start = 0
            for each in wanted:
                header_end = output.index(b"\n", start)
                size = output[start:header_end].rpartition(b" ")[2]
                start = header_end + 1
                self._contents[each] = output[start : start + int(size)] if size.isdigit() else None
                start += int(size) + 1 if size.isdigit() else 0

    def has(self, object_id: str) -> bool:
        self.load([object_id])
        return self._contents[object_id] is not None

    def read(self, object_id: str) -> bytes:
        self.load([object_id])
        if (content := self._contents[object_id]) is None:
            raise GitError(f"git lacks the object {object_id[:9]}; fetch the whole history")
        return content

    def commits(self, ids: Sequence[str]) -> list[Commit]:
        """From the objects themselves, since a shallow clone hides parents from `git log`."""
        self.load(ids)
        found = []
        for each in ids:
            header, _, message = self.read(each).decode(errors="replace").partition("\n\n")
            parents = [line[7:] for line in header.split("\n") if line.startswith("parent ")]
            found.append(Commit(each, tuple(parents), message))
        return found


class Revision:
    """The files of a commit, the index or the work tree."""

    def __init__(self, store: Store, list_files: Callable[[], dict[str, Entry]]) -> None:
        self.store = store
        self._list_files = list_files

    @classmethod
    def of_commit(cls, store: Store, commit: str | None) -> "Revision":
        """With None, the empty revision that stands before a root commit."""
        return cls(store, lambda: _tree(store.top, commit) if commit else {})

    @cached_property
    def files(self) -> dict[str, Entry]:
        return self._list_files()

    def after(self, changes: Sequence[Change]) -> "Revision":
        def list_files() -> dict[str, Entry]:
            gone = {change.old_path for change in changes if change.old}
            files = {path: entry for path, entry in self.files.items() if path not in gone}
            return files | {change.path: change.new for change in changes if change.new}

        return Revision(self.store, list_files)

    def read(self, path: str) -> bytes:
        return self.store.read(self.files[path].id)

    def contents(self, paths: Iterable[str]) -> dict[str, bytes]:
        entries = {path: self.files[path] for path in paths if self.files[path].is_file}
        self.store.load(entry.id for entry in entries.values())
        return {path: self.store.read(entry.id) for path, entry in entries.items()}

    def settings(self, root: Path) -> Settings | None:
        """The revision's own settings for the project at `root`, if it has any."""
        for name in SETTINGS_FILES:
            path = (root / name).relative_to(self.store.top).as_posix()
            if path in self.files and self.files[path].is_file:
                found = parse_settings(Path(path), self.read(path))
                if found is not None:
                    return found
        return None

    def write(self, folder: Path, paths: Iterable[str], edited: Mapping[str, bytes]) -> None:
        """Make `folder` hold these files, none executable, and nothing that it held before.

        Links come last, so that no write goes through one. A submodule is a link to its checkout.
        """
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        links = [path for path, entry in self.files.items() if not entry.is_file]
        for path, content in self.contents(paths).items():
            _place(folder, path).write_bytes(edited.get(path, content))
        self.store.load(self.files[path].id for path in links if self.files[path].mode == SYMLINK)
        for path, place in [(path, _place(folder, path)) for path in links]:
            is_submodule = self.files[path].mode == SUBMODULE
            place.symlink_to(
                self.store.top / path if is_submodule else os.fsdecode(self.read(path))
            )


def _place(folder: Path, path: str) -> Path:
    if path.startswith("/") or not {"..", ".git"}.isdisjoint(PurePosixPath(path.lower()).parts):
        raise NfcError(f"the revision holds a path that git would not check out: {path}")
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    return folder / path


def _tree(top: Path, commit: str) -> dict[str, Entry]:
    files = {}
    for line in git(top, "ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")[:-1]:
        details, _, path = line.partition(b"\t")
        mode, _, object_id = details.decode().split()
        files[os.fsdecode(path)] = Entry(mode, object_id)
    return files


def changes_between(top: Path, pairs: Sequence[tuple[str | None, str]]) -> list[list[Change]]:
    """For each old and new commit, what differs. An old one of None stands before a root commit."""
    lines = "".join(f"{new} {old or ''}".strip() + "\n" for old, new in pairs)
    output = git(
        top, "diff-tree", "--stdin", "--root", "--always", *_RAW_DIFF, stdin=lines.encode()
    )
    found: list[list[Change]] = []
    fields = iter(output.split(b"\0")[:-1])
    for field in fields:
        if field.startswith(b":"):
            found[-1].append(_change(field, fields))
        else:
            found.append([])
    return found


def staged_changes(top: Path, base: str | None) -> list[Change]:
    return _against(top, base, "--cached", "--ita-invisible-in-index")


def work_tree_changes(store: Store, base: str | None, untracked: Sequence[str]) -> list[Change]:
    """What differs on disk from `base`, with the `untracked` files as added ones."""
    top = store.top
    changes = _against(top, base)
    changes += [Change(path, path, None, Entry(_mode(top / path), "0")) for path in untracked]
    # Git gives no id for a file whose time stamp it does not know, edited or not.
    unknown = [each for each in changes if each.new and not each.new.id.strip("0")]
    paths = [each.path for each in unknown if each.new and each.new.is_file]
    quoted = ["".join(f"\\{byte:03o}" for byte in os.fsencode(path)) for path in paths]
    listing = "".join(f'"{path}"\n' for path in quoted).encode()
    output = git(top, "hash-object", "--stdin-paths", stdin=listing) if paths else b""
    ids = dict(zip(paths, output.decode().split(), strict=True))

    def settled(change: Change) -> Change | None:
        old, new, file = change.old, change.new, top / change.path
        if new is None or new.id.strip("0") or new.mode == SUBMODULE:
            return change
        content = os.fsencode(os.readlink(file)) if new.mode == SYMLINK else file.read_bytes()
        is_equal = old is not None and (
            ids[change.path] == old.id
            if new.is_file
            else old.mode == SYMLINK and content == store.read(old.id)
        )
        new = Entry(new.mode, old.id) if old and is_equal else store.add(content, new.mode)
        is_unchanged = new == old and change.path == change.old_path
        return None if is_unchanged else Change(change.path, change.old_path, old, new)

    # A file that was only taken out of the index is both deleted and untracked.
    gone = {each.path: each.old for each in changes if each.new is None}
    merged = {
        each.path: Change(each.path, each.old_path, each.old or gone.get(each.path), each.new)
        for each in changes
    }
    return list(filter(None, map(settled, merged.values())))


def _mode(file: Path) -> str:
    return SYMLINK if file.is_symlink() else EXECUTABLE if file.stat().st_mode & 0o100 else PLAIN


def _against(top: Path, base: str | None, *options: str) -> list[Change]:
    tree = base or git(top, "hash-object", "-t", "tree", "--stdin").decode().strip()
    fields = iter(git(top, "diff-index", *options, *_RAW_DIFF, tree, "--").split(b"\0")[:-1])
    return [_change(field, fields) for field in fields]


def _change(header: bytes, paths: Iterator[bytes]) -> Change:
    old_mode, new_mode, old_id, new_id, status = header[1:].decode().split()
    old_path = path = os.fsdecode(next(paths))
    if status == "U":
        raise NfcError(f"{path} has an unresolved conflict; resolve it first")
    if status.startswith("R"):
        path = os.fsdecode(next(paths))
    old, new = (
        Entry(mode, object_id) if int(mode) else None
        for mode, object_id in ((old_mode, old_id), (new_mode, new_id))
    )
    return Change(path, old_path, old, new)
