"""The macros of the work tree, worked out when a proof first asks and then kept in the cache."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.project import Project
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.source.macros import Macros, MacroTable, MacroViews, label


class WorkTreeMacros:
    def __init__(self, project: Project, known: Mapping[Path, bytes]) -> None:
        """`known` holds files that are read already, or that differ from what is on disk."""
        self._project, self._known = project, known
        self._table: tuple[MacroViews, str] | None = None
        self._lock = threading.Lock()

    def digest(self) -> str:
        return self._loaded()[1]

    def seen_by(self, path: Path) -> Macros:
        return self._loaded()[0].seen_by(path)

    def _loaded(self) -> tuple[MacroViews, str]:
        with self._lock:
            if self._table is None:
                encoded = _encode(self._project, self._known)
                table = msgspec.msgpack.decode(encoded, type=MacroTable)
                self._table = MacroViews(table), digest(encoded)
            return self._table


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
