"""The macros of the work tree, worked out when a proof first asks and then kept in the cache."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.project import Project
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.source.macros import Macros, MacroTable, is_private, label


class EncodedMacros:
    """A table in the form in which it is cached and sent to worker processes."""

    def __init__(self, encoded: Callable[[], bytes]) -> None:
        self._make = encoded
        self._encoded: bytes | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _already_encoded, (self.encoded(),)

    def encoded(self) -> bytes:
        with self._lock:
            if self._encoded is None:
                self._encoded = self._make()
            return self._encoded

    def seen_by(self, path: Path) -> Macros:
        table = _decoded(self.encoded())
        viewer: str | None = label(path)
        if not is_private(label(path), table.included_sources):
            viewer = None
        elif all(definition.owner != viewer for definition in table.definitions):
            viewer = "any source.cu"
        return _view(self.encoded(), viewer, threading.get_ident())


def _already_encoded(encoded: bytes) -> EncodedMacros:
    return EncodedMacros(lambda: encoded)


@lru_cache(maxsize=1)
def _decoded(encoded: bytes) -> MacroTable:
    return msgspec.msgpack.decode(encoded, type=MacroTable)


@lru_cache(maxsize=32)
def _view(encoded: bytes, viewer: str | None, _thread: int) -> Macros:
    """Most files see the same macros. A `Macros` works answers out in place, so in one thread."""
    return Macros(_decoded(encoded), viewer)


def work_tree_macros(project: Project, known: Mapping[Path, bytes]) -> EncodedMacros:
    """`known` holds files that are read already, or that differ from what is on disk."""
    return EncodedMacros(lambda: _encode(project, known))


def _encode(project: Project, known: Mapping[Path, bytes]) -> bytes:
    listed = _listing(project)
    contents = dict(known)
    for source in filter(None, map(project.classify, listed)):
        if source.language != "python" and source.path not in contents:
            contents[source.path] = _content(source.path)
    states = sorted((label(path), digest(content)) for path, content in contents.items())
    folders = sorted(
        {folder for path in known for folder in project.build_options(path).include_dirs}
    )
    key = digest("macros", code_digest("source"), states, folders, list(map(str, listed)))
    if cached := project.cache.get(key, tuple[dict[bytes, str], bytes]):
        further, encoded = cached
        if all(_state(Path(os.fsdecode(path))) == state for path, state in further.items()):
            return encoded

    from nfc_tools.source.macros_scan import MacroScan

    scan = MacroScan()
    by_name = defaultdict(list)
    for path in listed:
        by_name[path.name].append(path)
    # Included files that are no sources by name, or that git does not list; absent ones too.
    further = {}
    queue = list(contents)
    for path in queue:
        for name in scan.add(label(path), contents[path]):
            for header in _candidates(name, path.parent, folders, by_name):
                if header not in contents:
                    contents[header] = _content(header)
                    further[os.fsencode(header)] = digest(contents[header])
                    queue.append(header)
    encoded = msgspec.msgpack.encode(scan.table())
    project.cache.put(key, (further, encoded))
    return encoded


def _candidates(
    name: str, beside: Path, folders: Iterable[str], by_name: Mapping[str, list[Path]]
) -> list[Path]:
    if namesakes := by_name.get(os.path.basename(name)):
        return namesakes if "." in name else []
    return [
        Path(os.path.normpath(os.path.join(folder, name))) for folder in (str(beside), *folders)
    ]


def _listing(project: Project) -> list[Path]:
    try:
        return project.all_files
    except OSError:
        # Outside a repository, the folder around a file may hold anything.
        return []


def _state(path: Path) -> str:
    return digest(_content(path))


def _content(path: Path) -> bytes:
    try:
        return read_source(path) if os.path.isfile(path) else b""
    except Unreadable:
        return b""
