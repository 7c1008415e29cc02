"""Making the macro table of the work tree, and telling whether a cached one still holds."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.project import Project
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.source.macros import label
from nfc_tools.source.macros_calls import Questions
from nfc_tools.source.macros_scan import MacroScan


class _Stored(Struct):
    table: bytes
    questions: Questions
    # For each file that was looked at, absent ones too: its digest, and its footprint.
    files: dict[bytes, tuple[str, str]]


def encoded_table(project: Project, known: Mapping[Path, bytes]) -> bytes:
    given = {str(path): content for path, content in known.items()}
    listed = _listing(project)
    folders = sorted(
        {folder for path in known for folder in project.build_options(path).include_dirs}
    )
    sources = sorted({*filter(project.is_cpp, listed), *given})
    key = digest("macros", code_digest("source"), sources, folders, listed)

    def content_of(path: str) -> bytes:
        return given[path] if path in given else _content(path)

    stored = project.cache.get(key, _Stored)
    if stored and _still_holds(stored, content_of):
        return stored.table

    scan = MacroScan()
    # Included files that are no sources by name, or that git does not list, join the queue.
    digests = dict.fromkeys(sources, "")
    for path in (queue := list(sources)):
        digests[path] = digest(content := content_of(path))
        for name in scan.add(label(path), content):
            namesakes = project.names_ending_in(os.path.basename(name)) if listed else []
            for header in _candidates(name, path, folders, namesakes):
                if header not in digests:
                    digests[header] = ""
                    queue.append(header)
    table = msgspec.msgpack.encode(scan.table())
    if project.cache.enabled:
        questions, footprints = scan.footprints()
        files = zip(
            map(os.fsencode, queue), zip(digests.values(), footprints, strict=True), strict=True
        )
        project.cache.put(key, _Stored(table, questions, dict(files)))
    return table


def _still_holds(stored: _Stored, content_of: Callable[[str], bytes]) -> bool:
    """Most edits touch no macro, and a table takes a second to make in a large project."""
    for path, (state, footprint) in stored.files.items():
        content = content_of(os.fsdecode(path))
        if digest(content) != state and MacroScan.footprint(content, stored.questions) != footprint:
            return False
    return True


def _candidates(name: str, includer: str, folders: list[str], namesakes: list[str]) -> list[str]:
    if namesakes:
        return namesakes if "." in name else []
    beside = os.path.dirname(includer)
    return [os.path.normpath(os.path.join(folder, name)) for folder in (beside, *folders)]


def _listing(project: Project) -> list[str]:
    try:
        return project.all_names
    except OSError:
        # Outside a repository, the folder around a file may hold anything.
        return []


def _content(path: str) -> bytes:
    try:
        return read_source(path) if os.path.isfile(path) else b""
    except Unreadable:
        return b""
