"""Telling other people's code from the project's own. Submodules are left out anyway."""

import os
import re

from nfc_tools.project import git
from nfc_tools.project.project import Project

_VENDOR_FOLDER = re.compile(
    r"(third|3rd)[-_]?party|_?vendor(ed)?|_?deps|dependencies|submodules|extern(al|als)?", re.I
)
_ATTRIBUTES = ("linguist-vendored", "linguist-generated")


def vendored_patterns(project: Project) -> list[str]:
    names = [os.path.relpath(file.path, project.root) for file in project.sources]
    found = {}
    for name in names:
        parts = name.split("/")[:-1]
        depth = next((i for i, part in enumerate(parts, 1) if _VENDOR_FOLDER.fullmatch(part)), 0)
        if depth:
            found[name] = literal_pattern("/".join(parts[:depth])) + "/"
    marked = _marked(project, [name for name in names if name not in found])
    return sorted({*found.values(), *covering_patterns(marked, names)})


def covering_patterns(chosen: list[str], everything: list[str]) -> list[str]:
    """Few patterns that match all the `chosen` relative paths, and no other of `everything`."""
    mixed = {folder for name in set(everything) - set(chosen) for folder in _folders(name)}
    patterns = set()
    for name in chosen:
        folder = next((folder for folder in _folders(name) if folder not in mixed), None)
        patterns.add(literal_pattern(folder) + "/" if folder else literal_pattern(name))
    return sorted(patterns)


def literal_pattern(name: str) -> str:
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", name)


def _folders(name: str) -> list[str]:
    """The folders that hold a relative path, the outermost first."""
    return [name[: slash.start()] for slash in re.finditer("/", name)]


def _marked(project: Project, names: list[str]) -> list[str]:
    if not git.top_level(project.root):
        return []
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    fields = git.git(project.root, "check-attr", "-z", "--stdin", *_ATTRIBUTES, stdin=listing)
    parts = fields.split(b"\0")[:-1]
    pairs = zip(parts[::3], parts[2::3], strict=True)
    return [os.fsdecode(name) for name, value in pairs if value in (b"set", b"true")]
