"""What a compile depended on: the files it read, and those it would have read had they existed."""

import codecs
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from nfc_tools.project.cache import digest
from nfc_tools.toolchain.commands import DEPENDENCY_FILE

_ENTERED_FILE = re.compile(rb'\n# 1 "((?:[^"\\\n]|\\.)*)" 1\b')
_MAKE_WORD = re.compile(rb"(?:\\[ #]|[^ \n])+")
# What -Wp,-v prints.
_SEARCH_LIST = re.compile(
    r'^(?:ignoring \w+ directory "(?P<ignored>.*)"|  as it is a non-system directory.*'
    r"|clang -cc1 version .*"
    r'|#include "\.\.\." search starts here:\n(?P<listed>(?:.*\n)*?)End of search list\.)\n',
    re.MULTILINE,
)
# A header's name reaches #include or __has_include from one of these, if through a macro too.
_DIRECTIVE = re.compile(rb"#[ \t]*(include|import|define|if|elif)((?:[^\n\\]+|\\\r?\n|\\)*)")
_HEADER_NAME = re.compile(rb'"([^"\n\0]+)"|<([^<>\s\0]+)>')
_COMPUTED_PROBE = re.compile(rb"__has_include(?:_next)?\s*\(\s*\w+\s*\(")
# Stands for the name in `#include MACRO`, which may be any that another file spells.
_ANY_NAME = ""


class Dependencies(Struct, frozen=True):
    read: tuple[str, ...]
    # A header may come to be shadowed by any of `names` in any of `folders`, or by one of `beside`.
    folders: tuple[str, ...]
    names: tuple[str, ...]
    beside: tuple[str, ...]


def split_search_list(log: str) -> tuple[str, list[str]]:
    """The log without the compiler's lists of include folders, and all the folders in them."""
    folders = []
    for found in _SEARCH_LIST.finditer(log):
        folders += [found["ignored"]] if found["ignored"] else []
        folders += [line[1:] for line in (found["listed"] or "").split("\n") if line[:1] == " "]
    return _SEARCH_LIST.sub("", log), list(dict.fromkeys(folders))


def files_read(scratch: Path) -> list[str]:
    """What the compiler's own files in `scratch` say that it read."""
    names: dict[bytes, None] = {}
    for preprocessed in sorted(scratch.glob("*.ii")):
        entered = dict.fromkeys(_ENTERED_FILE.findall(preprocessed.read_bytes()))
        names |= {codecs.decode(name, "unicode_escape").encode("latin-1"): None for name in entered}
    if (scratch / DEPENDENCY_FILE).exists():
        words = _MAKE_WORD.findall((scratch / DEPENDENCY_FILE).read_bytes().replace(b"\\\n", b" "))
        names |= {re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word): None for word in words[1:]}
    paths = map(os.fsdecode, names)
    return [path for path in paths if not path.startswith((str(scratch), "<"))]


class Snapshot:
    """The files as they were when first looked at. Sources share most headers, so this is quick."""

    def __init__(self) -> None:
        self._taken_ns = time.time_ns()
        self._digests: dict[str, str] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._mentions: dict[str, tuple[set[str], set[str]] | None] = {}

    def dependencies(
        self, read: Iterable[str], folders: Iterable[str], flags: Iterable[str]
    ) -> Dependencies | None:
        """None if the headers that were looked for cannot be told."""
        read, folders = tuple(dict.fromkeys(read)), tuple(folders)
        quoted, names = _header_names(os.fsencode(" ".join(flags)))
        names |= quoted
        beside: set[str] = set()
        homes: set[str] = set()
        for path in read:
            if path not in self._mentions:
                self._mentions[path] = _mentions(path)
            if (mentions := self._mentions[path]) is None:
                return None
            quoted, angled = mentions
            names |= quoted | angled
            beside.update(os.path.join(os.path.dirname(path), name) for name in quoted)
            if _ANY_NAME in quoted:
                homes.add(os.path.dirname(path))
            # A name that a macro pieced together stands in no file, but shows in the path.
            names.update(path[len(each) + 1 :] for each in folders if path.startswith(f"{each}/"))
        folders += tuple(sorted(homes))
        return Dependencies(read, folders, tuple(sorted(names)), tuple(sorted(beside)))

    def present(self, dependencies: Dependencies) -> list[str]:
        """The files that were read, and all that exist of those that might have been."""
        paths = list(dependencies.beside)
        by_first_part: dict[str, list[str]] = {}
        for name in dependencies.names:
            by_first_part.setdefault(name.partition("/")[0].lower(), []).append(name)
        for folder in dependencies.folders:
            for part in sorted(by_first_part.keys() & self._listing(folder)):
                paths += [os.path.join(folder, name) for name in by_first_part[part]]
        return [*dependencies.read, *filter(self.digest, paths)]

    def digest(self, path: str) -> str:
        """Of a file's content, and empty if there is no such file."""
        if path not in self._digests:
            try:
                content = Path(path).read_bytes() if os.path.isfile(path) else None
            except OSError:
                content = None
            self._digests[path] = "" if content is None else digest(content)
        return self._digests[path]

    def is_current(self, paths: Iterable[str]) -> bool:
        """Whether the files are untouched since this was taken, so a compiler saw them so too."""
        try:
            return all(os.stat(path).st_ctime_ns < self._taken_ns for path in paths)
        except OSError:
            return False

    def _listing(self, folder: str) -> frozenset[str]:
        # In lower case, since some file systems find a name in any case.
        if folder not in self._listings:
            names = os.listdir(folder) if os.access(f"{folder}/", os.R_OK) else []
            self._listings[folder] = frozenset(map(str.lower, ("", ".", "..", *names)))
        return self._listings[folder]


def _mentions(path: str) -> tuple[set[str], set[str]] | None:
    """The quoted and the angled header names in a file, or None if they cannot be told."""
    try:
        directives = _DIRECTIVE.findall(Path(path).read_bytes())
    except OSError:
        return None
    text = b"\n".join(rest for _, rest in directives)
    if _COMPUTED_PROBE.search(text):
        return None
    quoted, angled = _header_names(text)
    computed = (kind == b"include" and re.match(rb"[ \t]+\w", rest) for kind, rest in directives)
    if any(computed) or re.search(rb"__has_include\s*\(\s*\w", text):
        quoted.add(_ANY_NAME)
    return quoted, angled


def _header_names(text: bytes) -> tuple[set[str], set[str]]:
    found = _HEADER_NAME.findall(text)
    return (
        {os.fsdecode(quoted) for quoted, _ in found if quoted},
        {os.fsdecode(angled) for _, angled in found if angled},
    )
