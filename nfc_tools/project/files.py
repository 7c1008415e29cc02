"""Which files are sources, and of what kind."""

import os
from itertools import filterfalse
from pathlib import Path

from msgspec import Struct

from nfc_tools.project import git
from nfc_tools.project.patterns import matches
from nfc_tools.project.settings import Language, Settings

_SOURCES: dict[str, Language] = {
    ".cu": "cuda",
    ".c": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++"), "c++"),
    **dict.fromkeys((".py", ".pyi"), "python"),
}
_HEADERS: dict[str, Language] = {
    ".cuh": "cuda",
    **dict.fromkeys((".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tpp"), "c++"),
}
# Folders that tools fill. Git may not have been told to ignore them, or there may be no git.
_TOOL_FOLDERS = {".git", ".hg", ".svn", ".tox", ".nox", "__pycache__", "node_modules", "CMakeFiles"}
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class SourceFile(Struct, frozen=True):
    # Absolute, with symlinked folders resolved. The file itself may be a symlink.
    path: Path
    language: Language
    is_header: bool = False


def classify(path: Path, settings: Settings, root: Path) -> SourceFile | None:
    language = language_of(name := str(path), settings, root)
    if language is None:
        return None
    is_header = language != "python" and _suffix(name) not in _SOURCES
    return SourceFile(path, language, is_header)


def language_of(path: str, settings: Settings, root: Path) -> Language | None:
    language = _SOURCES.get(suffix := _suffix(path)) or _HEADERS.get(suffix)
    for pattern, mapped in settings.languages.items():
        if matches((pattern,), Path(path), root):
            language = mapped
    return language


def _suffix(path: str) -> str:
    suffix = os.path.splitext(path)[1]
    return ".cpp" if suffix == ".C" else suffix.lower()


def files_below(folder: Path) -> list[Path]:
    return existing(names_below(folder))


def existing(names: list[str]) -> list[Path]:
    return list(map(Path, filter(os.path.isfile, names)))


def names_below(folder: Path) -> list[str]:
    """The project's own files: none that git ignores, in a submodule or in an environment.

    These are strings, and not looked at, since a hook lists them all to use a few. So some may
    have been deleted, or be no files.
    """
    listed = git.listed_files(folder) if git.top_level(folder) else []
    # Git lists nothing in a folder that it ignores, which a user who names that folder overrules.
    foreign = {str(folder).rstrip("/"): False}

    def is_in_foreign(path: str) -> bool:
        if (above := path.rpartition("/")[0]) not in foreign:
            foreign[above] = is_in_foreign(above) or _is_tool_folder(above)
        return foreign[above]

    return sorted(filterfalse(is_in_foreign, listed or _walk(folder)))


def _walk(top: Path) -> list[str]:
    found = []
    for folder, subfolders, names in os.walk(top, onerror=_raise):
        subfolders[:] = [name for name in subfolders if not _is_tool_folder(f"{folder}/{name}")]
        found += [os.path.join(folder, name) for name in names]
    return found


def _raise(error: OSError) -> None:
    raise error


def _is_tool_folder(folder: str) -> bool:
    return os.path.basename(folder) in _TOOL_FOLDERS or any(
        os.path.exists(f"{folder}/{marker}") for marker in _ENVIRONMENT_MARKERS
    )
